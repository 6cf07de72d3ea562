"""Reads CSV, TSV, Markdown tables and columns set apart by spaces, as people and spreadsheets save them."""

import csv
import dataclasses
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress

from perfmodel.core.errors import InputError
from perfmodel.formats.tables.layout import ROWS_SEARCHED, Row, find_header, is_number, table_from_rows
from perfmodel.formats.tables.number_marks import with_plain_numbers
from perfmodel.formats.tables.short_rows import FREE_TEXT
from perfmodel.formats.tables.table import Table, check_size, listed_lines
from perfmodel.formats.tables.typed_cells import says_no_result, without_emphasis

DELIMITERS = "\t;,|"
"""In the order preferred: a comma may also be part of a number."""
FORMULA_STARTS = ("=", "+", "-", "@")
"""An apostrophe before these keeps a cell text in a spreadsheet, and is not part of it."""
_FARTHEST_SHIFT = 16
"""How many columns to the left of a stray number are searched for the split."""
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_BEFORE_A_MARK, _THOUSANDS, _DECIMALS = map(re.compile, (r"[1-9]\d{0,2}", r"\d{3}(\.\d+)?", r"\d+"))


def table_from_text(text: str) -> Table:
    delimiter, header = _dialect(text)
    check_size(text.count("\n") - text.count("\n\n") - ROWS_SEARCHED, len(header.cells))
    table = table_from_rows(_rows(text, delimiter), header)
    notes = (*table.notes, *(_split_numbers(table) if delimiter == "," else ()))
    return dataclasses.replace(table, columns=with_plain_numbers(table.columns, delimiter), notes=notes)


def _dialect(text: str) -> tuple[str, Row]:
    """Return the delimiter that gives a header with the most rows of numbers below it, and that header."""
    found = []
    for delimiter in DELIMITERS:
        if header := find_header(rows := _first_rows(text, delimiter)):
            runs = sum(row.line > header.line and len(row.cells) > 1 and row.has_numbers for row in rows)
            found.append(((runs, len(header.cells)), delimiter, header))
    if found:
        return max(found, key=lambda each: each[0])[1:]
    if header := find_header(rows := _first_rows(text, " ")):  # a name or a cell with a space would shift the rest
        below = [row for row in rows if row.line > header.line and not row.is_comment]
        if below and all(len(row.cells) == len(header.cells) for row in below):
            return " ", header
    if first := next((row for row in _rows(text, ",") if not row.is_comment), None):
        return ",", first
    raise InputError("is empty. A table has a header, and a row for each run.")


def _first_rows(text: str, delimiter: str) -> list[Row]:
    rows = list[Row]()
    with suppress(InputError):  # the lines searched may end inside quotes
        rows.extend(itertools.islice(_rows(text[: 2**18], delimiter), ROWS_SEARCHED))
    return rows


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """Each row that holds anything, without the empty cells at its end."""
    line, guarded, is_markdown = 1, "'" in text, delimiter == "|"
    marked_up = is_markdown or "**" in text or "`" in text

    def lines() -> Iterator[str]:
        for number, each in enumerate(map(re.Match.group, _LINE.finditer(text)), 1):
            if number == 1 and re.fullmatch(r"sep=.\n", each):
                yield "\n"
            elif number == line and each.lstrip().startswith("#"):  # an open quote must not take in the rows below
                yield "#" + (each.replace('"', "") if each.count('"') % 2 else each).lstrip().removeprefix("#").lstrip(
                    " "
                )
            else:
                yield each.lstrip().removeprefix("|") if is_markdown else each

    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if marked_up:
                cells = [without_emphasis(cell, is_markdown=is_markdown) for cell in cells]
            if guarded:
                cells = [cell[cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) :] for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(line, cells, len(row))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line} is not valid CSV: {error}. Check its quotes.") from None


def _split_numbers(table: Table) -> list[str]:
    """Warn where a comma in an unquoted number seems to have pushed a row's cells into a column that may be empty."""
    columns, suspects = list(table.columns.values()), dict[int, tuple[str, str]]()
    for place, (name, cells) in enumerate(table.columns.items()):
        if not (place and (FREE_TEXT.fullmatch(name) or "" in cells or not all(map(is_number, cells)))):
            continue
        numeric = {cell: is_number(cell) for cell in set(cells)}
        numbers, empty = sum(map(numeric.__getitem__, cells)), cells.count("")
        words = len(cells) - numbers - empty - sum(map(says_no_result, cells))
        is_text = FREE_TEXT.fullmatch(name) or words >= numbers
        if not (numbers and (is_text or (place == len(columns) - 1 and empty >= numbers))):
            continue
        for row in (row for row, cell in enumerate(cells) if numeric[cell]):
            pairs = [(columns[left][row], columns[left + 1][row]) for left in range(place)[::-1][:_FARTHEST_SHIFT]]
            split = [(a, b) for a, b in pairs if _BEFORE_A_MARK.fullmatch(a) and _THOUSANDS.fullmatch(b)]
            # A number in a column of text can come from anywhere to its left. One in a sparse column may belong there.
            if split and (is_text or split[0] == pairs[0] or split[0][1].startswith("0")):
                suspects.setdefault(table.lines[row], split[0])
            elif is_text and all(map(_DECIMALS.fullmatch, pairs[0])):
                suspects.setdefault(table.lines[row], pairs[0])
    if not suspects:
        return []
    first, second = suspects[min(suspects)]
    return [
        f"Warning: on {listed_lines(sorted(suspects))}, a comma may have split a number: {first},{second} is read as "
        f"two cells, {first} and {second}. If it is one number, put it in quotes or remove the separator."
    ]
