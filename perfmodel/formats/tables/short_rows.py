"""Rows with fewer cells than their header, which do not show which of their cells is missing."""

import re
from collections.abc import Collection

from perfmodel.core.errors import InputError
from perfmodel.formats.tables.layout import holds_numbers, is_number
from perfmodel.formats.tables.table import Table, listed_lines

FREE_TEXT = re.compile(r"(notes?|comments?|remarks?|description|label|tag)")
_REMEDY = "Write a separator for each empty cell, or remove the column that has none from the header."


def check_short_rows(
    whole: Table, used: Collection[str], optional: Collection[str], lines: Collection[int]
) -> list[str]:
    """Refuse short rows among `lines` whose cells may have slipped to the left, and return a warning for the others.

    A row may end before columns of text, and before those that are `optional`. If it ends before a column of numbers,
    it is refused where all rows do so, or where the missing cell could be that of a label ahead of a `used` column.
    """
    if not whole.short_rows:
        return []
    harmless = {name for name, cells in whole.columns.items() if name in optional or _holds_text(name, cells)}
    doubtful = {line: short for line, short in whole.short_rows.items() if not harmless.issuperset(short.lacking)}
    chosen = doubtful.keys() & lines
    rows = [(row, line) for row, line in enumerate(whole.lines) if line in chosen]
    if not rows:
        return []
    first = doubtful[rows[0][1]]
    if len(doubtful) == len(whole.lines):
        raise InputError(
            f"every row is shorter than {whole.header}, with {len(first.filled)} cells for "
            f"{len(first.filled) + len(first.lacking)} names, so it is not clear which column has none. {_REMEDY}"
        )
    for row, line in rows:
        filled = doubtful[line].filled
        last_used = max((place for place, name in enumerate(filled) if name in used), default=0)
        for label in (name for name in filled[:last_used] if name not in used):
            if is_number(whole.columns[label][row]):
                raise InputError(
                    f"line {line} is shorter than {whole.header}. It may lack {doubtful[line].lacking[-1]}, or it may "
                    f"lack {label}, which would shift the cells after that. {_REMEDY}"
                )
    return [
        f"Warning: the header has more cells than {listed_lines([line for _, line in rows])}. The last ones are taken "
        f"to be the ones that are missing, such as {first.lacking[-1]}."
    ]


def _holds_text(name: str, cells: list[str]) -> bool:
    return bool(FREE_TEXT.fullmatch(name)) or (any(cells) and not holds_numbers(cells))
