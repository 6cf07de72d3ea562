"""An offline HTML view with the model inside it, on which a design's parameters can be dragged."""

import base64
import gzip
import html
import json
import re
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any

from perfmodel.core.errors import InputError
from perfmodel.formats.atomic import check_writable, replacing
from perfmodel.formats.documents import FORMAT_VERSION
from perfmodel.hardware.chip import Chip
from perfmodel.operators.program import Workload
from perfmodel.report.live.contents import contents_of
from perfmodel.studies.results.result_folder import is_our_page

_FOLDER = Path(__file__).parent
_MODULES = ("tape.js", "elements.js", "diagram.js", "controls.js", "results.js", "view.js")
"""Each comes after those that it imports, so that they can be joined into one script."""


def live_view(variants: Sequence[dict[str, Any]]) -> str:
    """Return the view as a part of a page. Each variant is the `contents_of` a design, and the first is shown first."""
    packed = gzip.compress(json.dumps(variants, separators=(",", ":")).encode(), mtime=0)
    script = re.sub(r"^(import [^;]*;\n|export )", "", "\n".join(map(_source, _MODULES)), flags=re.MULTILINE)
    return Template(_source("view.html")).substitute(
        style=_source("style.css"), script=script, contents=base64.b64encode(packed).decode()
    )


def write_live_page(chip: Chip, workload: Workload, path: Path) -> None:
    check_writable(path, ".html")
    if path.exists() and not is_our_page(path):
        raise InputError(f"{path} exists and is not one of our pages. Choose another name.")
    page = _page(chip, workload)
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def live_frame(chip: Chip, workload: Workload) -> str:
    """Return the page in a frame of its own, which keeps it apart from a notebook's styles and from other views."""
    return (
        '<iframe title="What if" sandbox="allow-scripts allow-downloads" style="width: 100%; height: 44rem; border: 0" '
        f'srcdoc="{html.escape(_page(chip, workload))}"></iframe>'
    )


def _page(chip: Chip, workload: Workload) -> str:
    title, *inputs = (contents := contents_of(chip, workload))["lines"]
    return Template(_source("page.html")).substitute(
        format_version=FORMAT_VERSION,
        title=html.escape(title),
        inputs=html.escape(" ".join(inputs)),
        view=live_view([contents]),
    )


def _source(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")
