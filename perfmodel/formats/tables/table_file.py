"""Loads a table from a file of any kind that we read, or from columns given in Python."""

import dataclasses
import hashlib
import os
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from perfmodel.core.errors import InputError, located, quoted
from perfmodel.formats.documents import as_text, decoded, read_bytes
from perfmodel.formats.tables.delimited_text import table_from_text
from perfmodel.formats.tables.json_records import is_mostly_json, records_of, table_from_records
from perfmodel.formats.tables.table import Table, check_size, column_names
from perfmodel.formats.tables.tools import benchmark_table
from perfmodel.formats.tables.tools.output import NO_WORKLOAD, Wanted
from perfmodel.formats.tables.workbook import table_from_workbook
from perfmodel.formats.traces import calls

LARGEST_TABLE_BYTES = 128 * 2**20
_ZIP, _GZIP, _PARQUET = b"PK\x03\x04", b"\x1f\x8b", b"PAR1"
_OTHER_KINDS = {
    b"\xd0\xcf\x11\xe0": "is an .xls workbook, or one with a password. Save the table as .xlsx or CSV.",
    _GZIP: "is compressed with gzip. Unpack it first.",
    b"GGUF": "is a model in GGUF, and not a table of runs. Give llama-bench's output for it.",
}
_HEAD_BYTES = 2**18
_TRACE = re.compile(rb'(\xef\xbb\xbf)?\s*(\{.*"traceEvents"\s*:|\[\s*\{[^{}]*"ph"\s*:\s*"[A-Za-z]")', re.DOTALL)
"""Chrome's trace format: an object with the events, or the list of them alone."""
_ENCODING_REMEDY = ", or name its encoding with --encoding: Excel on Windows writes cp1252, or in Korea cp949"


def load_table(
    table: Any,
    beside: Path = Path(),
    wanted: Wanted = NO_WORKLOAD,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """From a path, or from anything whose `items()` are columns, such as a dict of arrays or a DataFrame.

    Of a benchmark's own output, the rows that the `wanted` workload can run are read. `encoding` is that of a text
    file, and `sheet` names one of a workbook's.
    """
    if hasattr(table, "items") or hasattr(table, "__arrow_c_stream__"):
        with located("table"):
            found = _from_columns(table if hasattr(table, "items") else _arrow_columns(table))
        return dataclasses.replace(found, sha256=hashlib.sha256(repr(found.columns).encode()).hexdigest())
    if not isinstance(table, str | os.PathLike):
        raise InputError(f"a table is a path or a mapping of columns, not {quoted(table)}.")
    path = beside / os.path.expanduser(table)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    with located(path):
        if path.suffix.lower() in calls.SUFFIXES:
            found = calls.table_of_calls(path)
            return dataclasses.replace(found, place=str(path), sha256=hashlib.sha256(repr(found).encode()).hexdigest())
        _refuse_other_kinds(path)
        data = read_bytes(path, LARGEST_TABLE_BYTES)
        sha256 = hashlib.sha256(data).hexdigest()
        if data.startswith(_ZIP):
            found = table_from_workbook(data, sheet)
        elif sheet is not None:
            raise InputError("is not an .xlsx workbook, so it has no sheets. Leave out --sheet.")
        elif data.startswith(_PARQUET):
            found = _from_columns(_parquet_columns(data))
        else:
            text = decoded(data, encoding, _ENCODING_REMEDY if wanted.workload else "")
            del data
            found = _from_text(text, wanted)
    return dataclasses.replace(found, place=str(path), sha256=sha256)


def _refuse_other_kinds(path: Path) -> None:
    """Name a file that is no table by its first bytes, before its size or its encoding can be blamed."""
    head = b""
    with suppress(OSError, zlib.error):  # reading it says what is wrong
        if path.is_file():  # a pipe can be read only once
            with path.open("rb") as file:
                head = file.read(_HEAD_BYTES)
        if _TRACE.match(zlib.decompressobj(31).decompress(head, _HEAD_BYTES) if head.startswith(_GZIP) else head):
            raise InputError(
                "is a profiler's trace, such as PyTorch's, which lists one run's events and is not a table of runs. "
                "Give a table with each run's arguments and its time."
            )
    for start, fault in _OTHER_KINDS.items():
        if head.startswith(start):
            raise InputError(fault)


def _from_text(text: str, wanted: Wanted) -> Table:
    if (found := benchmark_table(text, wanted)) is not None:
        return found
    notes = list[str]()
    return table_from_records(records_of(text, notes), notes) if is_mostly_json(text) else table_from_text(text)


def _arrow_columns(table: Any) -> dict[str, list[str]]:
    import pyarrow as pa

    arrow = pa.table(table)
    column_names(arrow.column_names)
    check_size(arrow.num_rows, arrow.num_columns)
    return {name: _as_cells(_arrow_cells(each)) for name, each in zip(arrow.column_names, arrow.columns, strict=True)}


def _arrow_cells(column: Any) -> list[Any]:
    """Python's own types cannot hold nanoseconds, so times become text. A duration keeps its unit."""
    import pyarrow as pa

    if pa.types.is_duration(column.type):
        return [each and f"{each} {column.type.unit}" for each in column.cast(pa.int64()).to_pylist()]
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp(column.type.unit))  # in UTC, which needs no table of time zones
    try:
        return (column.cast(pa.string()) if pa.types.is_temporal(column.type) else column).to_pylist()
    except ValueError:  # nanoseconds inside a list or a struct, which can only be a label
        return [None] * len(column)


def _parquet_columns(data: bytes) -> dict[str, list[str]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        groups = [file.metadata.row_group(each) for each in range(file.num_row_groups)]
        check_size(sum(each.num_rows for each in groups), file.metadata.num_columns)
        if sum(each.total_byte_size for each in groups) > 4 * LARGEST_TABLE_BYTES:
            raise InputError(f"unpacks to more than the limit of {4 * LARGEST_TABLE_BYTES // 2**20} MiB.")
        return _arrow_columns(file.read())
    except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
        raise InputError(f"is not valid Parquet: {quoted(str(error))}.") from None


def _from_columns(table: Any) -> Table:
    given = list(table.items())
    try:
        lengths = {len(column) for _, column in given}
        check_size(max(lengths, default=0), len(given))
        cells = [_as_cells(_as_list(column)) for _, column in given]
    except TypeError:
        raise InputError("each column must be a list or an array, with a value for each run.") from None
    if len(lengths) != 1 or lengths == {0}:
        raise InputError("the columns must have the same number of rows, and at least one.")
    headings = [as_text("a column's name", name) for name, _ in given]
    names, lines = column_names(headings), list(range(1, max(lengths) + 1))
    return Table(dict(zip(names, cells, strict=True)), lines, headings=dict(zip(names, headings, strict=True)))


def _as_cells(values: list[Any]) -> list[str]:
    return ["" if value is None else str(value).strip() for value in values]


def _as_list(column: Any) -> list[Any]:
    if isinstance(column, str | dict):
        raise TypeError
    if getattr(getattr(column, "dtype", None), "kind", "") == "m":  # durations, whose list would lose their unit
        return [f"{each} ns" for each in np.asarray(column) / np.timedelta64(1, "ns")]
    return list(column.tolist() if hasattr(column, "tolist") else column)
