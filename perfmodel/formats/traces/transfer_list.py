"""Reads a list of NoC transfers from a table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from perfmodel.core.errors import InputError, did_you_mean, located, quoted
from perfmodel.core.fields import Choice, Index, Quantity, Spec
from perfmodel.formats.tables.table import Table, checked_column
from perfmodel.formats.tables.table_file import load_table
from perfmodel.workloads.noc.transfers import MECHANISMS, OPS, Transfers

MOST_FLOWS = 100_000
COLUMNS: dict[str, Spec] = {
    **{name: Index("coordinate") for name in ("src_x", "src_y", "dst_x", "dst_y")},
    "txn_bytes": Quantity("count", "bytes", 1, 2**31),
    "txns": Quantity("count", "transactions", 1, 2**31),
    "noc": Index("NoC", high=1),
    "op": Choice("operation", OPS),
    "mechanism": Choice("mechanism", MECHANISMS),
    "dst_x2": Index("coordinate", optional=True),
    "dst_y2": Index("coordinate", optional=True),
}
REQUIRED = ("src_x", "src_y", "dst_x", "dst_y", "txn_bytes")
_DEFAULTS = {"txns": 1, "noc": 0, "op": "write", "mechanism": "unicast", "dst_x2": None, "dst_y2": None}
_WORD_BYTES = 4


def load_transfers(source: Any, beside: Path) -> Transfers:
    """From a CSV file, a mapping of columns, or a list of mappings."""
    if isinstance(source, Transfers):
        return source
    if isinstance(source, list | tuple) and source and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        source = {name: [row.get(name, _DEFAULTS.get(name)) for row in source] for name in names}
        source = {name: ["" if cell is None else cell for cell in cells] for name, cells in source.items()}
    table = load_table(source, beside)
    with located(table.place):
        if len(cases := set(table.columns.get("case", ()))) > 1:
            raise InputError(f"holds {len(cases)} cases, such as {quoted(min(cases))}. Keep one, or use validate.")
        if missing := [name for name in REQUIRED if name not in table.columns]:
            raise InputError(
                f"{table.header} has no column {', '.join(missing)}.{did_you_mean(missing[0], list(table.columns))}"
            )
        values = {name: checked_column(table, name, spec) for name, spec in COLUMNS.items() if name in table.columns}
    return transfers_of(table, values, range(len(table.lines)))


def transfers_of(table: Table, values: Mapping[str, Any], rows: Sequence[int]) -> Transfers:
    """These rows of checked columns. A multicast without a second corner goes to one tile."""
    taken: dict[str, list[Any]] = {
        name: [values[name][row] for row in rows] if name in values else [_DEFAULTS[name]] * len(rows)
        for name in COLUMNS
    }
    if len(rows) > MOST_FLOWS:
        raise InputError(
            f"{table.place}: has more than {MOST_FLOWS:,} flows. Join those between the same tiles with txns."
        )
    for row, op, mechanism, size_bytes in zip(rows, taken["op"], taken["mechanism"], taken["txn_bytes"], strict=True):
        if op == "read" and mechanism != "unicast":
            raise InputError(f"{table.place}: {table.line(row)}: a read cannot be a multicast.")
        if op in ("inline_write", "atomic") and size_bytes > _WORD_BYTES:
            raise InputError(f"{table.place}: {table.line(row)}: an {op} carries at most {_WORD_BYTES} bytes.")
    for corner in ("dst_x", "dst_y"):
        taken[f"{corner}2"] = [
            first if other is None else other for first, other in zip(taken[corner], taken[f"{corner}2"], strict=True)
        ]
    taken["op"], taken["mechanism"] = list(map(OPS.index, taken["op"])), list(map(MECHANISMS.index, taken["mechanism"]))
    taken["number"] = [table.lines[row] for row in rows]
    columns = {name: np.array(each, np.int64) for name, each in taken.items()}
    return Transfers(columns, table.place, "line" if table.header_line else "row")
