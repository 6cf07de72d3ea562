"""Gives a table's columns their meaning for one workload: inputs, chip parameters, the measured value, labels."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np

from perfmodel.chips.chip import PARAMETERS, Chip
from perfmodel.components.fields import Quantity, Spec, specs
from perfmodel.engine.prediction import predict_trusted
from perfmodel.engine.program import Workload
from perfmodel.errors import InputError, all_faults, located, refuse_unknown, unknown_name
from perfmodel.formats.arguments import (
    arguments_to_rebuild,
    build_workload,
    read_arguments,
    required_arguments,
    workload_kind,
)
from perfmodel.formats.documents import as_table, as_text
from perfmodel.formats.tables import row_filter
from perfmodel.formats.tables.input_columns import Source, input_columns, look_alike_notes
from perfmodel.formats.tables.measured_column import BUS_BANDWIDTH, Predicted, Target, find_target, stem_and_unit
from perfmodel.formats.tables.table import ANY_NUMBER, Table, checked_column, column_name
from perfmodel.formats.tables.table_file import load_table
from perfmodel.formats.traces import transfer_list
from perfmodel.formats.units import split_number
from perfmodel.formats.values import read_value, spelling
from perfmodel.workloads.noc.flows import NocFlows

FRAMEWORK, DEVICE, CASE = "framework", "device", "case"
_MEASURED = Quantity("size", "measurement", 1e-30, 1e30)
_NOT_MEASURED = Target("time_s", "time_s", 1.0, "the time")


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


@dataclass(frozen=True)
class Measurements:
    """The chosen rows, every value checked."""

    table: Table
    kind: type[Workload]
    target: Target
    measured: np.ndarray
    """In the column's own unit."""
    numbers: Mapping[str, np.ndarray]
    """Numeric arguments and chip parameters."""
    texts: Mapping[str, list[Any]]
    """Choices, models and files."""
    arguments: Mapping[str, Any]
    beside: Path
    """Where files named in cells are found."""
    where: tuple[str, ...]
    filtered: int
    notes: tuple[str, ...]
    read_as: Mapping[str, str]
    """What each column that is used was read as."""
    defaults: Mapping[str, Any]
    """The arguments that are not given, and have a default that does not depend on others."""
    as_written: Table
    """All rows, under the author's own headings."""

    @cached_property
    def rows_as_written(self) -> list[int]:
        """Where each chosen row stands in `as_written`."""
        places = {line: row for row, line in enumerate(self.as_written.lines)}
        return [places[line] for line in self.table.lines]

    def every_row(self, argument: str) -> list[Any]:
        """An argument's value in each row: from its column, else as given for all rows, else its default."""
        return _every_row(self.kind, argument, {**self.numbers, **self.texts}, self.arguments, len(self.measured))

    @property
    def in_metric_units(self) -> np.ndarray:
        """Bus bandwidth is size / time x (n - 1) / n for n devices, and twice that in an all-reduce (nccl-tests)."""
        values = self.measured * self.target.scale
        if not self.target.meaning.startswith(BUS_BANDWIDTH):
            return values
        devices, passes = np.array(self.every_row("devices")), 1 + (np.array(self.every_row("op")) == "all_reduce")
        if (alone := np.flatnonzero(devices == 1)).size:
            raise InputError(
                f"{self.table.place}: {self.table.line(alone[0])}: one device has no bus bandwidth. "
                "Leave such rows out with --where 'devices>1'."
            )
        return values * devices / (passes * (devices - 1))


def load_measurements(
    workload: object,
    source: Any,
    selection: Selection,
    beside: Path = Path(),
    chip: Chip | None = None,
    *,
    is_measured: bool = True,
) -> Measurements:
    """Read the runs of a workload, which is a name, or an object whose arguments hold where no column gives them.

    With `chip`, the rates that the workload does not predict on it are passed over for one that it does. Runs that are
    not measured yet need no measured column, and each takes a second.
    """
    kind = workload_kind(workload)
    options = {name: as_text(name, each) for name in ("encoding", "sheet") if (each := getattr(selection, name))}
    whole = load_table(source, beside, kind.name, **options)
    known: dict[str, Spec | None] = {**dict.fromkeys(read_arguments(kind)), **specs(kind), **PARAMETERS}
    needed, arguments = required_arguments(kind), as_table("arguments", selection.arguments)
    overridden = whole.implied & arguments.keys()
    whole = replace(whole, columns={name: cells for name, cells in whole.columns.items() if name not in overridden})
    if kind is NocFlows:  # its rows are the transfers themselves, so an argument for them all is one more column
        known, needed = {**specs(kind), **transfer_list.COLUMNS, **PARAMETERS}, list(transfer_list.REQUIRED)
        constants = [name for name in arguments if name in transfer_list.COLUMNS and name not in whole.columns]
        whole = replace(
            whole,
            columns={**whole.columns, **{name: [str(arguments.pop(name))] * len(whole.lines) for name in constants}},
        )
    conditions = row_filter.conditions(selection.where)
    with located(whole.place):
        table = _chosen_rows(whole, selection, conditions)
        inputs = input_columns(table, known, arguments)
        if both := [name for name in arguments if name in inputs]:
            raise InputError(f"{both[0]} is both a column and an argument. To pick rows, use --where {both[0]}=...")
        if isinstance(workload, Workload):
            arguments = {
                key: each for key, each in arguments_to_rebuild(workload).items() if key not in inputs
            } | arguments
        others = [name for name in table.columns if name not in {each.column for each in inputs.values()}]
        _refuse_missing_arguments(kind, table, [name for name in needed if name not in {*inputs, *arguments}], others)
        values: dict[str, Any] = {}
        with all_faults() as check:
            for name, (column, scale) in inputs.items():
                with check():
                    values[name] = checked_column(table, column, known[name], scale)
            target, measured = _NOT_MEASURED, np.ones(len(table.lines))
            doubts: Iterable[str] = ()
            if is_measured:
                predicted = _predicted(kind, values, arguments, Path(whole.place).parent, chip)
                target, doubts = find_target(table, others, selection.target, predicted)
                measured = np.array(checked_column(table, target.column, _MEASURED))
    numbers = {name: np.array(each) for name, each in values.items() if isinstance(known[name], Quantity)}
    texts = {name: each for name, each in values.items() if name not in numbers}
    defaulted = [name for name in specs(kind) if name not in {*inputs, *arguments}]
    labels = [name for name in others if name not in {target.column, FRAMEWORK, DEVICE, *selection.lookup}]
    notes = (
        *whole.notes,
        *((*doubts, *look_alike_notes(table, specs(kind), defaulted, labels)) if whole.headings else ()),
    )
    return Measurements(
        table, kind, target, measured, numbers, texts, arguments, Path(whole.place).parent,
        tuple(map(str, conditions)), len(whole.lines) - len(table.lines), notes,
        _read_as(table, kind, inputs, target, selection.lookup),
        {name: value for name in defaulted if (value := kind.__dataclass_fields__[name].default) is not None}, whole,
    )  # fmt: skip


def _chosen_rows(whole: Table, selection: Selection, conditions: list[row_filter.Condition]) -> Table:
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
    return _looked_up(table, as_table("lookup", selection.lookup))


def _with_units_from_cells(table: Table) -> Table:
    """A column without a unit in its name, whose cells all have one, is in the unit of its first cell."""
    headings = dict(table.headings)
    for name, heading in table.headings.items():
        cells = table.columns.get(name, [""])
        if stem_and_unit(heading)[1] is None and all(split_number(cell)[1] for cell in cells):
            headings[name] = f"{heading} ({split_number(cells[0])[1]})"
    return replace(table, headings=headings)


def _every_row(
    kind: type[Workload], argument: str, values: Mapping[str, Any], arguments: Mapping[str, Any], rows: int = 1
) -> list[Any]:
    if argument in values:
        return list(values[argument])
    default = kind.__dataclass_fields__[argument].default
    return [
        read_value(argument, arguments[argument], specs(kind)[argument]) if argument in arguments else default
    ] * rows


def _predicted(
    kind: type[Workload], values: Mapping[str, Any], arguments: Mapping[str, Any], beside: Path, chip: Chip | None
) -> Predicted:
    def metrics() -> Collection[str]:
        if chip is None:
            return ()
        first = {name: each[0] for name, each in values.items() if name not in PARAMETERS}
        with suppress(InputError):  # a row that cannot be predicted is named when it is compared
            return jax.eval_shape(
                predict_trusted, chip, build_workload(kind.name, {**arguments, **first}, beside)
            ).metrics
        return ()

    parts: list[str] | None = None
    if kind.name == "llm-step":
        phases = set(_every_row(kind, "phase", values, arguments))
        parts = list(phases) if len(phases) == 1 else []
    elif kind.name == "llm-batch":
        parts = ["request"] + ["prefill"] * (set(_every_row(kind, "output_tokens", values, arguments)) == {1})
    elif kind.name == "llm-serving":
        parts = ["decode"]
    return Predicted(kind.name, parts, kind.usual_target, metrics)


def _read_as(
    table: Table, kind: type[Workload], inputs: Mapping[str, Source], target: Target, looked_up: Collection[str]
) -> dict[str, str]:
    labels = {FRAMEWORK: "the software's name"} | dict.fromkeys(looked_up, "a key of the lookup")
    labels |= {CASE: "the group of flows that run together"} if kind is NocFlows else {}
    used = {column: meaning for column, meaning in labels.items() if column in table.columns}
    return {each.column: name for name, each in inputs.items()} | used | {target.column: target.meaning}


def frameworks(table: Table) -> list[str] | None:
    """Each row's framework, spelled as in the first row that has it."""
    if FRAMEWORK not in table.columns:
        return None
    with located(table.place):
        names = [unicodedata.normalize("NFKC", name) for name in checked_column(table, FRAMEWORK, None)]
    first: dict[str, str] = {}
    return [first.setdefault(name.lower(), name) for name in names]


def _renames(table: Table, columns: Mapping[str, Any]) -> dict[str, str]:
    renames = {column_name(theirs): column_name(as_text("a column", ours)) for theirs, ours in columns.items()}
    refuse_unknown("column", renames, table.columns)
    names = [renames.get(name, name) for name in table.columns]
    if repeated := [name for name in renames.values() if names.count(name) > 1]:
        raise InputError(f"renaming gives two columns named {repeated[0]}. Rename the other too.")
    return renames


def _filtered(table: Table, condition: row_filter.Condition) -> Table:
    refuse_unknown("column", condition.columns, table.columns)
    kept = row_filter.meeting(
        condition, table.columns.__getitem__, lambda column: np.array(checked_column(table, column, ANY_NUMBER))
    )
    if not kept.any():
        column = condition.columns[0]
        raise InputError(f"no row has {condition}. Column {column} holds {row_filter.some_of(table.columns[column])}.")
    rows = np.flatnonzero(kept).tolist()
    columns = {name: [cells[row] for row in rows] for name, cells in table.columns.items()}
    return replace(table, columns=columns, lines=[table.lines[row] for row in rows])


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


def _refuse_missing_arguments(kind: type[Workload], table: Table, missing: list[str], others: list[str]) -> None:
    if missing:
        raise InputError(
            f"{table.header} has no column {', '.join(missing)}, which {kind.name} needs."
            f" Its other columns are: {', '.join(others) or 'none'}. Rename one with --column THEIRS={missing[0]}, "
            f"or give {missing[0]}=VALUE for all rows."
        )
