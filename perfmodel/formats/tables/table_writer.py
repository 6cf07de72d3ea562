"""Writes a measurement table as CSV."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from perfmodel.formats.atomic import replacing
from perfmodel.formats.documents import FORMAT_VERSION
from perfmodel.formats.tables.delimited_text import FORMULA_STARTS


def write_table(rows: Sequence[Mapping[str, Any]], path: Path) -> None:
    write_rows([{**row, "format_version": FORMAT_VERSION} for row in rows], path, last="format_version")


def write_rows(rows: Sequence[Mapping[str, Any]], path: Path, last: str = "") -> None:
    """With only the rows' own columns, as for a part of a user's table."""
    names = sorted(dict.fromkeys(name for row in rows for name in row), key=lambda name: name == last)
    with replacing(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_cell, names))
        writer.writerows([_as_cell(row.get(name, "")) for name in names] for row in rows)


def _as_cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, int | float):
        return value
    return f"'{value}" if str(value).lstrip().startswith(FORMULA_STARTS) else str(value)
