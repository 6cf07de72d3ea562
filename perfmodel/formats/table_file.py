"""Reads a table of text cells: CSV as people and spreadsheets save it, or columns given in Python."""

import csv
import hashlib
import io
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perfmodel.components.fields import Index, Quantity, Spec
from perfmodel.errors import InputError, located, quoted
from perfmodel.formats.documents import as_text, decoded, read_bytes
from perfmodel.formats.values import read_value

LARGEST_TABLE_BYTES = 128 * 2**20
DELIMITERS = ",;\t"
ANY_NUMBER = Quantity("size", "number", 0, float("inf"))


@dataclass(frozen=True)
class Table:
    place: str
    """How messages name it."""
    sha256: str
    columns: Mapping[str, list[str]]
    lines: list[int]
    """Each row's line in the file, or its position counted from 1."""
    header_line: int = 0
    """0 for a table that came from Python."""
    decimal_commas: bool = False
    """Whether a comma in a number can only be a decimal mark."""

    def line(self, row: int) -> str:
        return f"{'line' if self.header_line else 'row'} {self.lines[row]}"

    @property
    def name(self) -> str:
        """The file's name without its folder, as printable text."""
        return "".join(each if each.isprintable() else "?" for each in Path(self.place).name)

    @property
    def header(self) -> str:
        return f"the header (line {self.header_line})" if self.header_line else "the table"


def column_name(text: object) -> str:
    """The one spelling by which a column is known.

    >>> column_name(" Latency (µs) "), column_name("Bandwidth [GB/s]"), column_name("dram.pin_rate_gbps")
    ('latency_us', 'bandwidth_gb_s', 'dram.pin_rate_gbps')

    Bits are kept apart from bytes, so that they are never taken for them:

    >>> column_name("rate (Gb/s)")
    'rate_gbit_s'
    """
    name = re.sub(r"\b([GMT]i?)b(?=/s)", r"\1bit", str(text)).lower().replace("\u00b5", "u").replace("\u03bc", "u")
    return re.sub(r"[^\w.]+", "_", name).strip("_")


def load_table(table: Any, beside: Path = Path()) -> Table:
    """From a path, or from anything whose `items()` are columns, such as a dict of arrays or a DataFrame."""
    if hasattr(table, "items"):
        return _from_columns(table)
    if not isinstance(table, str | os.PathLike):
        raise InputError(f"a table is a path or a mapping of columns, not {quoted(table)}.")
    path = beside / os.path.expanduser(table)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    with located(path):
        data = read_bytes(path, LARGEST_TABLE_BYTES)
        return _from_text(str(path), hashlib.sha256(data).hexdigest(), decoded(data))


def _from_text(place: str, sha256: str, text: str) -> Table:
    delimiter = max(DELIMITERS, key=lambda mark: _fields_in_header(text, mark))
    rows = _rows(text, delimiter)
    header_line, header = next(rows, (0, []))
    if not header:
        raise InputError("is empty. A table has a header, and a row for each run.")
    lines, cells = [], []
    for line, row in rows:
        if len(row) > len(header):
            raise InputError(
                f"line {line} has {len(row)} cells, but the header (line {header_line}) names {len(header)}. "
                "The header comes first, and a cell that holds the separator goes in quotes."
            )
        lines.append(line)
        cells.append(row + [""] * (len(header) - len(row)))
    if not cells:
        raise InputError(f"has no rows below the header (line {header_line}).")
    names = _names(header)
    columns = {name: list(column) for name, column in zip(names, zip(*cells, strict=True), strict=True)}
    return Table(place, sha256, columns, lines, header_line, decimal_commas=delimiter == ";")


def _fields_in_header(text: str, delimiter: str) -> int:
    try:
        return len(next(_rows(text[: 2**16], delimiter), (0, []))[1])
    except InputError:
        return 0


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds anything, without the empty cells at its end."""
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True), 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line} is not valid CSV: {error}. Check its quotes.") from None


def _names(header: list[Any]) -> list[str]:
    names = [column_name(text) or f"column_{position}" for position, text in enumerate(header, 1)]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"the header has two columns named {quoted(repeated[0])}. Rename or remove one.")
    return names


def _from_columns(table: Any) -> Table:
    with located("table"):
        given = list(table.items())
        try:
            cells = [[str(cell).strip() for cell in _as_list(column)] for _, column in given]
        except TypeError:
            raise InputError("each column must be a list or an array, with a value for each run.") from None
        lengths = {len(column) for column in cells}
        if len(lengths) != 1 or lengths == {0}:
            raise InputError("the columns must have the same number of rows, and at least one.")
        columns = dict(zip(_names([as_text("a column's name", name) for name, _ in given]), cells, strict=True))
    return Table("table", hashlib.sha256(repr(columns).encode()).hexdigest(), columns, list(range(1, max(lengths) + 1)))


def _as_list(column: Any) -> list[Any]:
    if isinstance(column, str):
        raise TypeError
    return list(column.tolist() if hasattr(column, "tolist") else column)


def checked_column(table: Table, column: str, spec: Spec | None, scale: float = 1.0) -> list[Any]:
    """A column's values. Each distinct cell is read once, and the first bad one is named with its line."""
    cells, values = table.columns[column], {}
    for cell in dict.fromkeys(cells):
        try:
            values[cell] = _value(table, column, cell, spec, scale)
        except InputError as error:
            raise InputError(f"{table.line(cells.index(cell))}, column {column}: {error}") from None
    return [values[cell] for cell in cells]


def _value(table: Table, column: str, cell: str, spec: Spec | None, scale: float) -> Any:
    if not cell and not (isinstance(spec, Index) and spec.optional):
        raise InputError("the cell is empty. Fill it, or remove the row.")
    if spec is None:
        return as_text(column, cell)
    if isinstance(spec, Quantity) and table.decimal_commas:
        if spec.is_count and re.fullmatch(r"\d{1,3}[.,]\d{3}", cell):
            raise InputError(f"{cell} may be a decimal or have a thousands separator. Write the whole number plainly.")
        cell = re.sub(r"^([+-]?\d+),(\d+([eE][+-]?\d+)?)$", r"\1.\2", cell)
    if scale != 1:
        return spec.checked(column, round(read_value(column, cell, ANY_NUMBER) * scale, 3))
    return read_value(column, cell, spec)
