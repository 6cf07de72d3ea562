"""A table of text cells, whatever it was read from, and its columns as checked values."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from perfmodel.core.errors import InputError, all_faults, quoted
from perfmodel.core.fields import Flags, Index, Quantity, Spec
from perfmodel.formats.documents import as_text
from perfmodel.formats.tables.number_marks import Ambiguous, counts_in_thousands
from perfmodel.formats.tables.typed_cells import central_value, written_out
from perfmodel.formats.units import Unit, split_unit
from perfmodel.formats.values import parsed

MOST_ROWS = 1_000_000
MOST_COLUMNS = 1000
MOST_CELLS = 10_000_000
"""`validate` reads and compares a table at these limits in under 2 GB of memory."""
MOST_LINES_LISTED = 10
ANY_NUMBER = Quantity("size", "number", 0, float("inf"))


class ShortRow(NamedTuple):
    """The columns that a row has cells for, and those before which it ends."""

    filled: tuple[str, ...]
    lacking: tuple[str, ...]


@dataclass(frozen=True)
class Table:
    columns: Mapping[str, list[str]]
    lines: list[int]
    """Each row's line in the file, or its position counted from 1."""
    header_line: int = 0
    """0 for a table that has no lines."""
    implied: frozenset[str] = frozenset()
    """Columns that a benchmark's output does not state. An argument overrides them."""
    notes: tuple[str, ...] = ()
    place: str = "table"
    """How messages name it."""
    sha256: str = ""
    headings: Mapping[str, str] = field(default_factory=dict)
    """Each column's name as its author wrote it. Empty where the reader of a benchmark chose the names."""
    short_rows: Mapping[int, ShortRow] = field(default_factory=dict)
    """By line."""
    usual_target: str | None = None
    """The column in which a benchmark's reader puts the measurement, where it keeps several."""
    consulted: frozenset[str] = frozenset()
    """Labels that a benchmark's reader has taken into account."""

    def of_rows(self, rows: Sequence[int]) -> "Table":
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        return replace(self, columns=columns, lines=[self.lines[row] for row in rows])

    def heading(self, column: str) -> str:
        return self.headings.get(column, column)

    def line(self, row: int) -> str:
        return f"{'line' if self.header_line else 'row'} {self.lines[row]}"

    @property
    def name(self) -> str:
        """The file's name without its folder, as printable text."""
        return "".join(each if each.isprintable() else "?" for each in Path(self.place).name)

    @property
    def header(self) -> str:
        return f"the header (line {self.header_line})" if self.header_line else "the table"


@lru_cache(maxsize=4 * MOST_COLUMNS)
def column_name(text: Hashable) -> str:
    """The one spelling by which a column is known.

    >>> column_name(" Latency (µs) "), column_name("Bandwidth [GB/s]"), column_name("dram.pin_rate_gbps")
    ('latency_us', 'bandwidth_gb_s', 'dram.pin_rate_gbps')

    Bits are kept apart from bytes, so that they are never taken for them:

    >>> column_name("rate (Gb/s)"), column_name("size (Mb)")
    ('rate_gbit_s', 'size_mbit')
    """
    name = re.sub(r"\b([KGMT]i?)b\b", r"\1bit", unicodedata.normalize("NFKC", str(text)))
    return re.sub(r"[^\w.]+", "_", name.lower().replace("\u03bc", "u")).strip("_")


def column_names(header: Sequence[Hashable]) -> list[str]:
    names = [column_name(text) or f"column_{position}" for position, text in enumerate(header, 1)]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"the header has two columns named {quoted(repeated[0])}. Rename or remove one.")
    return names


def check_size(rows: int, columns: int) -> None:
    if rows > MOST_ROWS or columns > MOST_COLUMNS or rows * columns > MOST_CELLS:
        raise InputError(
            f"is past the limit of {MOST_ROWS:,} rows, {MOST_COLUMNS:,} columns or {MOST_CELLS:,} cells. "
            "If it is the right table, keep a sample of its rows."
        )


def listed_lines(lines: Sequence[int]) -> str:
    """
    >>> listed_lines([3]), listed_lines([3, 5])
    ('line 3', 'lines 3, 5')
    """
    shown = ", ".join(map(str, lines[:MOST_LINES_LISTED])) + ", ..." * (len(lines) > MOST_LINES_LISTED)
    return f"line{'s' * (len(lines) > 1)} {shown}"


def checked_column(table: Table, column: str, spec: Spec | None, scale: float = 1.0) -> list[Any]:
    """A column's values. Each distinct cell is read once, and each bad one is named with its first line."""
    cells, unit = table.columns[column], split_unit(table.heading(column))[1]
    values: dict[str, Any] = dict.fromkeys(cells)
    settled = counts_in_thousands(values) if isinstance(spec, Quantity) and spec.is_count and scale == 1 else {}
    with all_faults() as check:
        for cell in values:
            try:
                values[cell] = _value(column, settled.get(cell, cell), spec, unit, scale)
            except InputError as error:
                with check():
                    raise InputError(f"{table.line(cells.index(cell))}, column {column}: {error}") from None
    return [values[cell] for cell in cells]


def thousand_of(spec: Spec | None, unit: Unit | None) -> int | None:
    """Return what the k of `4k` stands for: 1,024 in a count or in bytes, and 1,000 in any other quantity.

    In a column of KiB or the like it is None, as `4k` could be 4 KiB or 4,096 KiB.
    """
    if unit is not None:
        return 1000 if unit.dimension != "size" else 1024 if unit.size == 1 else None
    return 1024 if spec is ANY_NUMBER or not isinstance(spec, Quantity) or spec.is_count else 1000


def _value(column: str, cell: str, spec: Spec | None, unit: Unit | None, scale: float) -> Any:
    if not cell and not may_be_empty(spec):
        raise InputError("the cell is empty. Fill it, or remove the row.")
    if spec is None:
        return as_text(column, cell)
    if isinstance(spec, Quantity):
        cell = cell.resolved(is_count=spec.is_count) if isinstance(cell, Ambiguous) else cell
        if not cell.replace(".", "").isdigit():
            cell = central_value(cell)
            cell = written_out(cell, thousand) if (thousand := thousand_of(spec, unit)) else cell
    value = parsed(column, cell, spec, unit)
    return spec.checked(column, value if scale == 1 else round(ANY_NUMBER.checked(column, value) * scale, 3))


def may_be_empty(spec: Spec | None) -> bool:
    return isinstance(spec, Flags) or (isinstance(spec, Index) and spec.optional)
