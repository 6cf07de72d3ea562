"""Applies a user's choices to a table: new names for its columns, the rows to keep, and what its labels stand for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from perfmodel.core.errors import InputError, refuse_unknown, unknown_name
from perfmodel.formats.documents import as_table, as_text
from perfmodel.formats.tables import row_filter
from perfmodel.formats.tables.input_columns import UNLIMITED
from perfmodel.formats.tables.measured_column import stem_and_unit
from perfmodel.formats.tables.table import ANY_NUMBER, Table, checked_column, column_name
from perfmodel.formats.tables.typed_cells import central_value, says_no_result
from perfmodel.formats.units import split_number
from perfmodel.formats.values import spelling

DEVICE, MODEL_ID = "device", "model_id"


@dataclass(frozen=True)
class Selection:
    """Which rows of a table to use, and how its columns map onto a workload."""

    where: Any = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    """Their name to ours."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """The same for every row."""
    lookup: Mapping[str, Mapping[str, Mapping[str, Any]]] = field(default_factory=dict)
    """For a label column, the arguments that each of its values stands for."""
    target: str | None = None
    encoding: str | None = None
    sheet: str | None = None


def chosen_rows(whole: Table, selection: Selection, conditions: list[row_filter.Condition]) -> Table:
    """The table with its columns renamed, only the rows that meet the conditions, and its labels looked up."""
    given = as_table("columns", selection.columns)
    renames = _renames(whole, given)
    table = replace(
        whole,
        columns={renames.get(name, name): cells for name, cells in whole.columns.items()},
        headings={name: each for name, each in whole.headings.items() if name not in renames}
        | {column_name(ours): ours for ours in given.values() if whole.headings},
    )
    table = _with_units_from_cells(table)
    for condition in conditions:
        table = _filtered(table, condition._replace(columns=tuple(renames.get(c, c) for c in condition.columns)))
    if len(set(map(spelling, set(table.columns.get(DEVICE, ()))))) > 1:
        raise InputError(
            f"column {DEVICE} holds several devices: {row_filter.some_of(map(str.lower, table.columns[DEVICE]))}. "
            f"Pick one with --where {DEVICE}=NAME."
        )
    table = _looked_up(table, as_table("lookup", selection.lookup))
    if not table.headings and "model" not in table.columns and len(set(table.columns.get(MODEL_ID, ()))) > 1:
        raise InputError(
            f"holds runs of several models: {row_filter.some_of(table.columns[MODEL_ID])}. Pick one with --where "
            f"{MODEL_ID}=NAME, or read each row's own with --column {MODEL_ID}=model."
        )
    return table


def _with_units_from_cells(table: Table) -> Table:
    """A column without a unit in its name, whose cells all have one, is in the unit of its first cell."""
    headings = dict(table.headings)
    for name, heading in table.headings.items():
        units = (split_number(central_value(c))[1] for c in table.columns.get(name, ()) if not says_no_result(c))
        if stem_and_unit(heading)[1] is None and (first := next(units, "")) and all(units):
            headings[name] = f"{heading} ({first})"
    return replace(table, headings=headings)


def _renames(table: Table, columns: Mapping[str, Any]) -> dict[str, str]:
    renames = {column_name(theirs): column_name(as_text("a column", ours)) for theirs, ours in columns.items()}
    refuse_unknown("column", renames, table.columns)
    names = [renames.get(name, name) for name in table.columns]
    if repeated := [name for name in renames.values() if names.count(name) > 1]:
        raise InputError(f"renaming gives two columns named {repeated[0]}. Rename the other too.")
    return renames


def _filtered(table: Table, condition: row_filter.Condition) -> Table:
    refuse_unknown("column", condition.columns, table.columns)
    kept = row_filter.meeting(condition, table.columns.__getitem__, lambda column: _ordered(table, column))
    if not kept.any():
        column = condition.columns[0]
        raise InputError(f"no row has {condition}. Column {column} holds {row_filter.some_of(table.columns[column])}.")
    return table.of_rows(np.flatnonzero(kept).tolist())


def _ordered(table: Table, column: str) -> np.ndarray:
    """Return a column's numbers for a comparison. A run without a result is NaN, and so meets none."""
    cells = table.columns[column]
    words = {cell: math.inf for cell in set(cells) if cell.lower() in UNLIMITED}
    words |= {cell: math.nan for cell in set(cells) if says_no_result(cell) or not (cell or table.headings)}
    plain = replace(table, columns={column: ["0" if cell in words else cell for cell in cells]})
    return np.array(list(map(words.get, cells, checked_column(plain, column, ANY_NUMBER))))


def _looked_up(table: Table, lookup: Mapping[str, Any]) -> Table:
    columns = dict(table.columns)
    for label, entries in lookup.items():
        refuse_unknown("column", [label], table.columns)
        meanings = {
            value: as_table(f"lookup.{label}.{value}", each) for value, each in as_table(label, entries).items()
        }
        for row, cell in enumerate(table.columns[label]):
            if cell not in meanings:
                raise InputError(f"{table.line(row)}: {unknown_name(label, cell, meanings)}")
        for name in dict.fromkeys(name for meaning in meanings.values() for name in meaning):
            if name in columns:
                raise InputError(f"lookup.{label} gives {name}, which is a column already. Remove one.")
            columns[name] = [str(meanings[cell].get(name, "")) for cell in table.columns[label]]
    return replace(table, columns=columns)
