"""Reads the shipped templates that complete a data sheet: one for each memory standard, and one for UCIe."""

from pathlib import Path
from typing import Any

from perfmodel.core.sourced_value import SourcedValue
from perfmodel.formats.chips.figure_entries import FIGURE_KEYS, read_figures
from perfmodel.formats.documents import dotted, read_toml, shipped
from perfmodel.formats.migrations import migrate
from perfmodel.hardware.sheets.data_sheet import MemoryStandard

_FOLDER = Path(__file__).parents[2] / "hardware" / "sheets"
MEMORY_STANDARDS = shipped(_FOLDER / "memories")


def read_standard(name: str) -> MemoryStandard:
    entries = _entries(MEMORY_STANDARDS[name.lower()])
    usual, (slowest, fastest), largest = map(entries.pop, ("usual_pin_gbps", "pin_gbps", "largest_stack_gib"))
    return MemoryStandard(name.upper(), usual, (slowest, fastest), largest, read_figures(entries))


def read_die_links() -> dict[str, SourcedValue]:
    return read_figures(_entries(_FOLDER / "ucie.toml"))


def _entries(path: Path) -> dict[str, Any]:
    document = read_toml(path)
    migrate("sheet", document)
    base = _entries(path.with_stem(document.pop("base"))) if "base" in document else {}
    return base | dotted(document, FIGURE_KEYS)
