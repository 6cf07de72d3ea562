"""Finds the header and the runs among the rows of a text file or a sheet, and accounts for every other row."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from perfmodel.core.errors import InputError
from perfmodel.formats.tables.table import (
    MOST_CELLS,
    ShortRow,
    Table,
    check_size,
    column_name,
    column_names,
    listed_lines,
)
from perfmodel.formats.tables.typed_cells import central_value, is_shortened, says_no_result, sides
from perfmodel.formats.units import split_number, split_unit

ROWS_SEARCHED = 200
_CELLS_SAMPLED = 10_000
_NUMBER = re.compile(r"[+-]?\.?\d[\d.,'\s]*([eE][+-]?\d+)?")
_SHEET_ERROR = re.compile(r"#(N/A|(DIV/0|VALUE|REF|NUM|NULL)!|NAME\?)")
_SUMMARY = re.compile(r"((grand |sub)?totals?|average|avg|(geo)?mean|median|sum|min|max|std|stdev)\W?", re.IGNORECASE)
_NO_UNIT = re.compile(r"[\W_]*|\W?(elements|count|n/a)\W?")


class Row(NamedTuple):
    line: int
    cells: list[str]
    """At least one, and the last is not empty."""
    width: int | None = None
    """The cells that a line of text has, with the empty ones at its end. A sheet's rows are never short."""

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#") and not _SHEET_ERROR.match(self.cells[0])

    @property
    def has_numbers(self) -> bool:
        return any(map(is_number, self.cells))

    @property
    def is_units(self) -> bool:
        """Whether it only gives the units of the header above it, or draws a line under it."""
        return all(_NO_UNIT.fullmatch(cell) or _is_unit(cell) for cell in self.cells)

    @property
    def names(self) -> set[str]:
        return set(map(column_name, self.cells)) - {""}


def is_number(cell: str) -> bool:
    if _NUMBER.fullmatch(cell) or _NUMBER.fullmatch(cell := central_value(cell)):
        return True
    return cell[:1].isdigit() and bool(split_number(cell)[1] or is_shortened(cell))


def holds_numbers(cells: Iterable[str]) -> bool:
    """Whether at least half of a column's distinct values are numbers, or sizes such as 3x3. Its start decides."""
    values = {cell for cell in itertools.islice(filter(None, cells), _CELLS_SAMPLED) if not says_no_result(cell)}
    return bool(values) and 2 * sum(is_number(sides(cell)[0]) for cell in values) >= len(values)


def find_header(rows: Sequence[Row]) -> Row | None:
    """Return the header of the first table, from a file's first rows.

    The main header is the last row of names above the first row of numbers that is as wide as most. What lies above
    it is a title, unless it is an earlier table with like names. A comment is a header only if no other row can be.
    """
    runs = [row for row in rows if row.has_numbers and not row.is_comment] or [row for row in rows if row.has_numbers]
    widths = Counter(len(row.cells) for row in runs)
    width = max(widths, key=lambda each: (widths[each], each), default=0)
    names = [row for row in rows if not row.has_numbers and len(row.cells) > 1]
    wide = [row for row in names if len(row.cells) >= width and (not row.is_units or row is names[0])]
    first = next((row for row in runs if wide and row.line > wide[0].line and len(row.cells) >= width), None)
    if first is None or width < 2:
        return wide[-1] if wide and width > 1 else None
    main = max((row for row in wide if row.line < first.line), key=lambda row: (not row.is_comment, row.line))
    for row, following in itertools.pairwise([*names, main]):
        if _alike(row, main) and any(row.line < run.line < following.line <= main.line for run in runs):
            return row
    return main


def table_from_rows(rows: Iterable[Row], header: Row) -> Table:
    """A later header with like names starts a further part of the table, whose columns are matched by name."""
    columns, headings, lines = dict[str, list[str]](), dict[str, str](), list[int]()
    (parts, left_out), short_rows = _parts(rows, header), dict[int, ShortRow]()
    for part_header, runs in parts:
        names = column_names(part_header.cells)
        check_size(len(lines) + len(runs), len({*columns, *names}))
        if wider := next((row for row in runs if len(row.cells) > len(names)), None):
            raise InputError(
                f"line {wider.line} has {len(wider.cells)} cells, but the header (line {part_header.line}) names "
                f"{len(names)}. A cell that holds the separator goes in quotes."
            )
        for place, (name, heading) in enumerate(zip(names, part_header.cells, strict=True)):
            cells = columns.setdefault(name, [""] * len(lines))
            cells.extend(row.cells[place] if place < len(row.cells) else "" for row in runs)
            headings.setdefault(name, heading or name)
        lines += [row.line for row in runs]
        short_rows |= _short_rows(runs, names, part_header.width)
        for cells in columns.values():
            cells.extend([""] * (len(lines) - len(cells)))
    if not lines:
        raise InputError(f"has no rows below the header (line {header.line}).")
    notes = [f"Not read, as {reason}: {listed_lines(sorted(each))}." for reason, each in left_out.items() if each]
    return Table(columns, lines, header.line, notes=tuple(notes), headings=headings, short_rows=short_rows)


def _short_rows(runs: Iterable[Row], names: list[str], header_width: int | None) -> dict[int, ShortRow]:
    """Where the header ends in a separator, as in Markdown, a row needs that one too."""
    width = min(header_width or 0, len(names) + 1)
    lengths = {row.line: len(row.cells) for row in runs if (row.width or width) < width and len(row.cells) < len(names)}
    kinds = {length: ShortRow(tuple(names[:length]), tuple(names[length:])) for length in set(lengths.values())}
    return {line: kinds[length] for line, length in lengths.items()}


def _parts(rows: Iterable[Row], header: Row) -> tuple[list[tuple[Row, list[Row]]], dict[str, list[int]]]:
    """Return each header with the runs below it, and the other lines by the reason for leaving them out."""
    parts, titles, comments, summaries = [(header, list[Row]())], list[int](), list[int](), list[int]()
    cells = 0
    for count, row in enumerate(rows, 1):
        if (cells := cells + len(row.cells)) > MOST_CELLS:  # rows that are wider than their header
            check_size(count - ROWS_SEARCHED, -(-cells // count))
        above, runs = parts[-1]
        if row.line <= header.line:
            titles += [row.line] * (row.line < header.line and (row.has_numbers or not row.is_comment))
        elif row.has_numbers or (len(row.cells) == 1 and not row.is_comment and not row.is_units):
            runs.append(row)
        elif _alike(row, above):
            parts.append((row, []))
        elif row.is_units and not row.is_comment:
            parts[-1] = (above if runs else _with_units(above, row), runs)
        elif not row.is_comment:
            runs.append(row)
    # Where every row starts with a #, as in "#1" and "#2", that is part of a label.
    has_plain_rows = any(not row.is_comment for _, runs in parts for row in runs)
    for above, runs in parts:
        if has_plain_rows:
            comments += [row.line for row in runs if row.is_comment]
            runs[:] = [row for row in runs if not row.is_comment]
        while len(runs) > 1 and len(above.cells) > 1 and len(runs[-1].cells) == 1 and not runs[-1].has_numbers:
            titles.append(runs.pop().line)
        summaries += (own := _summary_lines(runs))
        runs[:] = [row for row in runs if row.line not in own]
    reasons = {"text around the table": titles, "commented out": comments, "a summary of other rows": summaries}
    return [part for part in parts if part[1]], reasons


def _summary_lines(runs: Sequence[Row]) -> set[int]:
    """Rows headed Total, Mean or the like that lack a cell which all runs have, or a last one that is so headed."""
    headed = {row.line: row for row in runs if _SUMMARY.fullmatch(next(filter(None, row.cells)))}
    others = [row.cells for row in runs if row.line not in headed]
    if not (headed and others):
        return set()
    filled = [place for place, cells in enumerate(zip(*others, strict=False)) if all(cells)]
    gapped = {line for line, row in headed.items() if not all(row.cells[at:] and row.cells[at] for at in filled)}
    return set(headed) if list(headed) == [runs[-1].line] else gapped


def _alike(row: Row, header: Row) -> bool:
    """Whether a row of names is that header again, perhaps with other columns or in another order."""
    return row.cells == header.cells or len(row.names & header.names) >= max(2, len(row.names) / 2)


def _is_unit(cell: str) -> bool:
    stem, unit = split_unit(cell)
    return unit is not None and not stem


def _with_units(header: Row, units: Row) -> Row:
    cells = [
        f"{name} ({unit.strip('()[]')})" if _is_unit(unit) and split_unit(name)[1] != split_unit(unit)[1] else name
        for name, unit in zip(header.cells, itertools.chain(units.cells, itertools.repeat("")), strict=False)
    ]
    return header._replace(cells=cells)
