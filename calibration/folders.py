"""Where the calibration reads and writes."""

import os
from pathlib import Path

from perfmodel.core.errors import InputError
from perfmodel.formats.atomic import replacing

HERE = Path(__file__).resolve().parent
RECIPES, RESULTS = HERE / "recipes", HERE / "results"
BUILD = HERE / "build"
"""Converted tables, and the chips that one recipe hands to the next. Git ignores it, and it can be deleted."""
PACKAGE, DOCS = HERE.parent / "perfmodel", HERE.parent / "docs"
REFERENCE_VARIABLE = "PERFMODEL_REFERENCE"


def reference() -> Path:
    """Return the folder of the measurement tables, which are other people's and not part of this repository."""
    folder = os.environ.get(REFERENCE_VARIABLE)
    if not folder or not Path(folder, "workloads").is_dir():
        raise InputError(f"set {REFERENCE_VARIABLE} to the folder of the measurement tables: see docs/accuracy.md.")
    return Path(folder).resolve()


def write(path: Path, text: str) -> None:
    """Write the file whole or not at all, and leave it alone if it has this text already."""
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        with replacing(path) as temporary:
            temporary.write_text(text, encoding="utf-8")
