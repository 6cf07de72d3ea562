"""Reads a table from a sheet of an .xlsx workbook."""

import dataclasses
import io
import warnings
import zipfile
from typing import Any

from perfmodel.core.errors import InputError, quoted, unknown_name
from perfmodel.formats.tables.layout import ROWS_SEARCHED, Row, find_header, table_from_rows
from perfmodel.formats.tables.number_marks import with_plain_numbers
from perfmodel.formats.tables.table import Table, check_size
from perfmodel.formats.tables.typed_cells import without_emphasis

LARGEST_UNPACKED_BYTES = 128 * 2**20
_SHEET_ROWS = 2**20
"""A sheet may have this many, however few of them hold anything."""


class _Number(str):
    """A cell that the sheet stores as a number, so that its point is a decimal point whatever other cells show."""


def table_from_workbook(data: bytes, sheet: str | None) -> Table:
    """Without `sheet`, read the one visible sheet that holds a table. A formula gives its value when last saved."""
    sheets = _sheets(data, sheet)
    headers = {name: header for name, rows in sheets.items() if (header := find_header(rows[:ROWS_SEARCHED]))}
    if len(headers) > 1:
        raise InputError(f"has tables on several sheets: {', '.join(map(quoted, headers))}. Choose one with --sheet.")
    if not headers:
        raise InputError("has no sheet with a header and rows of numbers below it.")
    ((name, header),) = headers.items()
    table = table_from_rows(sheets[name], header)
    texts = {column: ["" if isinstance(c, _Number) else c for c in cells] for column, cells in table.columns.items()}
    columns = {
        column: [typed or str(stored) for typed, stored in zip(cells, table.columns[column], strict=True)]
        for column, cells in with_plain_numbers(texts, "\t").items()
    }
    notes = [f"Read from the sheet {quoted(name)}."] * (len(sheets) > 1)
    return dataclasses.replace(table, columns=columns, notes=(*notes, *table.notes))


def _sheets(data: bytes, wanted: str | None) -> dict[str, list[Row]]:
    import openpyxl

    try:
        if sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(data)).infolist()) > LARGEST_UNPACKED_BYTES:
            raise InputError(f"unpacks to more than the limit of {LARGEST_UNPACKED_BYTES // 2**20} MiB. Use CSV.")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no values
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = {each.title: each for each in book.worksheets}
            if wanted is not None and wanted not in sheets:
                raise unknown_name("sheet", wanted, sheets)
            names = [wanted] if wanted else [name for name, each in sheets.items() if each.sheet_state == "visible"]
            return {name: _rows(sheets[name]) for name in names}
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever the ZIP and XML layers raise for a damaged file
        raise InputError(f"is not a valid .xlsx workbook: {quoted(str(error))}. Save it as .xlsx or CSV.") from None


def _rows(sheet: Any) -> list[Row]:
    sheet.reset_dimensions()  # some writers state a wrong size, which would cut the table short
    rows = list[Row]()
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = [_cell(value) for value in values]
        while cells and not cells[-1]:
            cells.pop()
        check_size(max(len(rows), line - _SHEET_ROWS), len(cells))
        if cells:
            rows.append(Row(line, cells))
    margin = min((next(place for place, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    return [Row(row.line, row.cells[margin:]) for row in rows]


def _cell(value: object) -> str:
    return (
        _Number(value)
        if isinstance(value, int | float)
        else ""
        if value is None
        else without_emphasis(str(value), is_markdown=False)
    )
