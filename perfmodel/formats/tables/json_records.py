"""Reads JSON that has an object for each run: one object, a list of them, or one on each line."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from perfmodel.core.errors import InputError
from perfmodel.formats.documents import too_deep
from perfmodel.formats.tables.table import MOST_CELLS, Table, check_size, column_name, column_names, listed_lines

_SEARCHED_CHARACTERS = 2**16
_FIRST_OBJECT = re.compile(r'^[ \t]{0,80}(?:\[\s{0,200})?\{\s{0,200}"[^"\n]{0,200}"\s{0,200}:', re.MULTILINE)
_BETWEEN = re.compile(r"(?:[\s,\]]|\[(?=\s*+(?:[{\]]|\Z)))*+")
_LATER_OBJECT = re.compile(r"\n[ \t]{0,8}\{")


class Record(NamedTuple):
    line: int
    fields: dict[str, Any]


def holds_records(text: str) -> bool:
    return _FIRST_OBJECT.search(text[:_SEARCHED_CHARACTERS]) is not None


def is_mostly_json(text: str) -> bool:
    """Whether objects make up the text, and are not just a line above a table of another kind."""
    lines = [line for line in text[:_SEARCHED_CHARACTERS].split("\n") if line]
    return holds_records(text) and 2 * sum(line[0] in '{}[], \t"' for line in lines) >= len(lines)


def records_of(text: str, notes: list[str]) -> Iterator[Record]:
    """Yield each outermost object. `notes` gets the lines of other text, such as a log, and an unfinished last object.

    A list need not be closed, as a benchmark that was stopped leaves it open.
    """
    if text.count(",") > MOST_CELLS:
        raise InputError(f"is JSON past the limit of {MOST_CELLS:,} values. Is it the right file?")
    decoder, end, counted, line, records, others = json.JSONDecoder(), 0, 0, 1, 0, list[int]()
    while (between := _BETWEEN.match(text, end)) and (start := between.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        if text[start] != "{":
            others.append(line)
            check_size(len(others), 1)
            end = text.find("\n", start) + 1 or len(text)
            continue
        try:
            fields, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise too_deep() from None
        except ValueError as error:
            if not records or _LATER_OBJECT.search(text, start) or text.rstrip().endswith(("}", "]")):
                raise InputError(f"is not valid JSON: {error}. Restore or remove the run of line {line}.") from None
            notes.append(unfinished(line))
            break
        records += 1
        yield Record(line, fields)
    notes += [f"Not read, as text around the JSON: {listed_lines(others)}."] * bool(others)


def unfinished(line: int) -> str:
    return f"Line {line} is left out: the run stopped before it had written all of it."


def plain_fields(fields: Mapping[str, Any]) -> dict[str, str]:
    """Return the fields that hold one value each, as cells under their columns' names."""
    plain = {key: value for key, value in fields.items() if not isinstance(value, list | dict)}
    cells = ("" if value is None else str(value).strip() for value in plain.values())
    return dict(zip(column_names(list(plain)), cells, strict=True))


def table_from_records(records: Iterable[Record], notes: list[str]) -> Table:
    """Each key is a column. `notes` are those that `records_of` adds to."""
    columns, lines, keys = dict[str, list[str]](), list[int](), dict[str, None]()
    for line, fields in records:
        keys |= dict.fromkeys(fields)
        check_size(len(lines) + 1, len(keys))
        cells = plain_fields(fields)
        columns |= {name: [""] * len(lines) for name in cells if name not in columns}
        for name, column in columns.items():
            column.append(cells.get(name, ""))
        lines.append(line)
    if not columns:
        raise InputError('is JSON, but not a table. Each run needs an object of its own, as in {"m": 8, "time_us": 5}.')
    headings = {column_name(key): key for key in keys}
    if nested := [name for name in headings if name not in columns]:
        notes.append(f"Not read, as they hold lists or objects: {', '.join(nested)}.")
    return Table(columns, lines, lines[0], notes=tuple(notes), headings=headings)
