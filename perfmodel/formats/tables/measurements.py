"""Gives a table's columns their meaning for one workload: inputs, chip parameters, the measured value, labels."""

import math
import unicodedata
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from perfmodel.core.errors import InputError, all_faults, located, unknown_name
from perfmodel.core.fields import Quantity, Spec, specs
from perfmodel.engine.commands import CommandKind
from perfmodel.engine.prediction import predict_trusted
from perfmodel.formats.arguments import (
    arguments_to_rebuild,
    build_workload,
    read_arguments,
    required_arguments,
    workload_kind,
)
from perfmodel.formats.documents import as_table, as_text
from perfmodel.formats.models.model_config import load_model
from perfmodel.formats.tables import row_filter
from perfmodel.formats.tables.column_notes import look_alike_notes, shortened_number_notes, unused_number_notes
from perfmodel.formats.tables.input_columns import UNLIMITED, Source, input_columns, input_values, is_left_out
from perfmodel.formats.tables.measured_column import BUS_BANDWIDTH, Predicted, Target, find_target
from perfmodel.formats.tables.selection import DEVICE, Selection, chosen_rows
from perfmodel.formats.tables.short_rows import check_short_rows
from perfmodel.formats.tables.table import Table, checked_column, column_name, listed_lines, may_be_empty
from perfmodel.formats.tables.table_file import load_table
from perfmodel.formats.tables.tools.output import Wanted
from perfmodel.formats.tables.typed_cells import says_no_result
from perfmodel.formats.traces import transfer_list
from perfmodel.formats.traces.calls import COMMAND, WHOLE_CALL
from perfmodel.formats.values import read_value
from perfmodel.hardware.chip import PARAMETERS, Chip
from perfmodel.operators.program import Workload
from perfmodel.workloads.noc.flows import NocFlows

FRAMEWORK, CASE = "framework", "case"
_LOAD = ("concurrency", "arrival_rate")
"""A row of `llm-serving` needs only one of these."""
_MEASURED = Quantity("size", "measurement", 1e-30, 1e30)
_NOT_MEASURED = Target("time_s", "time_s", 1.0, "the time")


@dataclass(frozen=True)
class Measurements:
    """The chosen rows, every value checked."""

    table: Table
    kind: type[Workload]
    target: Target
    measured: np.ndarray
    """In the column's own unit."""
    numbers: Mapping[str, np.ndarray]
    """Numeric arguments and chip parameters. NaN is an argument that its row leaves out."""
    texts: Mapping[str, list[Any]]
    """Choices, models and files."""
    arguments: Mapping[str, Any]
    build: Callable[[Mapping[str, Any]], Workload]
    """Makes the workload of some arguments, and finds each file from the folder of whatever named it."""
    where: tuple[str, ...]
    filtered: int
    unmeasured: int
    """Rows that were left out because they hold no result, or no load."""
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

    def inputs_of(self, row: int) -> dict[str, Any]:
        """The arguments and the chip's parameters that one row gives."""
        return _inputs_of({**self.texts, **self.numbers}, row)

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
    not measured yet need no measured column, and each takes a second. A path in a cell starts from the table's
    folder, and any other from `beside`.
    """
    kind, arguments = workload_kind(workload), as_table("arguments", selection.arguments)
    whole = _whole_table(workload, source, selection, beside)
    known: dict[str, Spec | None] = {**dict.fromkeys(read_arguments(kind)), **specs(kind), **PARAMETERS}
    needed = required_arguments(kind)
    if kind is NocFlows:  # its rows are the transfers themselves, so an argument for them all is one more column
        known, needed = {**specs(kind), **transfer_list.COLUMNS, **PARAMETERS}, list(transfer_list.REQUIRED)
        constants = [name for name in arguments if name in transfer_list.COLUMNS and name not in whole.columns]
        whole = replace(
            whole,
            columns={**whole.columns, **{name: [str(arguments.pop(name))] * len(whole.lines) for name in constants}},
        )
    conditions = row_filter.conditions(selection.where)
    with located(whole.place):
        table = chosen_rows(whole, selection, conditions)
        filtered, inputs = len(whole.lines) - len(table.lines), input_columns(table, known, arguments)
        if both := [name for name in arguments if name in inputs]:
            raise InputError(f"{both[0]} is both a column and an argument. To pick rows, use --where {both[0]}=...")
        if isinstance(workload, Workload):
            arguments = {
                key: each for key, each in arguments_to_rebuild(workload).items() if key not in inputs
            } | arguments
        others = [name for name in table.columns if name not in {each.column for each in inputs.values()}]
        _refuse_missing_arguments(kind, table, [name for name in needed if name not in {*inputs, *arguments}], others)
        written_as = {column_name(ours): column_name(theirs) for theirs, ours in selection.columns.items()}
        in_cells = [name for name, each in inputs.items() if written_as.get(each.column, each.column) in whole.columns]
        build = partial(
            build_workload, kind.name, beside=beside, folders=dict.fromkeys(in_cells, Path(whole.place).parent)
        )
        values: dict[str, Any] = {}
        with all_faults() as check:
            for name, each in inputs.items():
                with check():
                    optional = _is_optional(kind, name, table, inputs, arguments)
                    values[name] = input_values(table, each, known[name], optional=optional)
            target, doubts = _NOT_MEASURED, list[str]()
            if is_measured:
                predicted = _predicted(kind, table, values, arguments, build, chip)
                target, doubts = find_target(table, others, selection.target, predicted)
            rows, left_out = _measured_rows(table, target.column if is_measured else None, inputs, arguments)
            unmeasured, table = len(table.lines) - len(rows), table.of_rows(rows) if left_out else table
            measured = np.array(checked_column(table, target.column, _MEASURED)) if is_measured else np.ones(len(rows))
        read_as = _read_as(table, kind, inputs, target, selection.lookup)
        may_lack = [each.column for name, each in inputs.items() if may_be_empty(known[name])]
        used, may_lack = ([written_as.get(name, name) for name in names] for names in (read_as, may_lack))
        warnings = check_short_rows(whole, used, may_lack, table.lines)
    numbers = {name: np.array(each)[rows] for name, each in values.items() if isinstance(known[name], Quantity)}
    texts = {name: [each[row] for row in rows] for name, each in values.items() if name not in numbers}
    defaults = {name: _default(kind, name) for name in specs(kind) if name not in {*inputs, *arguments}}
    labels = [name for name in others if name not in {target.column, FRAMEWORK, DEVICE, *selection.lookup}]
    numeric_defaults = {name: value for name, value in defaults.items() if isinstance(known[name], Quantity)}
    notes = (
        *whole.notes,
        *warnings,
        *left_out,
        *shortened_number_notes(table, {inputs[name].column: known[name] for name in numbers}),
        *((*doubts, *look_alike_notes(table, specs(kind), defaults, labels)) if whole.headings else ()),
        *unused_number_notes(table, [name for name in labels if name not in read_as], numeric_defaults),
    )
    return Measurements(
        table, kind, target, measured, numbers, texts, arguments, build, tuple(map(str, conditions)), filtered,
        unmeasured, notes, read_as, {name: value for name, value in defaults.items() if value is not None}, whole,
    )  # fmt: skip


def _whole_table(workload: object, source: Any, selection: Selection, beside: Path) -> Table:
    """Load the table, without the columns that a benchmark only implies and that an argument overrides."""
    arguments = as_table("arguments", selection.arguments)
    given = frozenset({*arguments, *(arguments_to_rebuild(workload) if isinstance(workload, Workload) else ())})

    def model() -> Any:
        return load_model(arguments["model"], beside) if "model" in arguments else getattr(workload, "model", None)

    options = {name: as_text(name, each) for name in ("encoding", "sheet") if (each := getattr(selection, name))}
    whole = load_table(source, beside, Wanted(workload_kind(workload).name, given, model), **options)
    overridden = whole.implied & arguments.keys()
    return replace(whole, columns={name: cells for name, cells in whole.columns.items() if name not in overridden})


def _default(kind: type[Workload], argument: str) -> Any:
    return kind.__dataclass_fields__[argument].default


def _is_optional(
    kind: type[Workload], name: str, table: Table, inputs: Mapping[str, Source], given: Collection[str]
) -> bool:
    """Whether a row may leave an input out. In a table that someone typed, an empty cell is more often a slip."""
    if not table.headings:
        return name in specs(kind) and _default(kind, name) is None
    if name == "arrival_rate" and any(cell.lower() in UNLIMITED for cell in table.columns[inputs[name].column]):
        return True
    return name in _LOAD and {*inputs, *given}.issuperset(_LOAD)


def _measured_rows(
    table: Table, target: str | None, inputs: Mapping[str, Source], given: Collection[str]
) -> tuple[list[int], list[str]]:
    """Return the rows that can be compared, and a note for each reason for which others cannot."""
    reasons: dict[str, list[int]] = {}
    if target and (words := {cell for cell in set(table.columns[target]) if says_no_result(cell)}):
        rows = [row for row, cell in enumerate(table.columns[target]) if cell in words]
        reasons[f"{target} has no result, but {row_filter.some_of(words)}"] = rows
    if "arrival_rate" in inputs and "concurrency" not in given:
        loads = zip(*(table.columns[inputs[name].column] for name in _LOAD if name in inputs), strict=True)
        if rows := [row for row, cells in enumerate(loads) if all(map(is_left_out, cells))]:
            reasons["a run without a finite arrival_rate needs a concurrency"] = rows
    dropped = set[int]().union(*reasons.values())
    if len(dropped) == len(table.lines):
        raise InputError(f"no row can be compared, as {' and '.join(reasons)}.")
    notes = [
        f"{len(rows):,} of the rows left out, as {reason}: {listed_lines([table.lines[row] for row in rows])}."
        for reason, rows in reasons.items()
    ]
    return [row for row in range(len(table.lines)) if row not in dropped], notes


def _inputs_of(values: Mapping[str, Any], row: int) -> dict[str, Any]:
    own = {name: each[row] for name, each in values.items()}
    return {name: value for name, value in own.items() if not (isinstance(value, float) and math.isnan(value))}


def _every_row(
    kind: type[Workload], argument: str, values: Mapping[str, Any], arguments: Mapping[str, Any], rows: int = 1
) -> list[Any]:
    if argument in values:
        return list(values[argument])
    default = _default(kind, argument)
    return [
        read_value(argument, arguments[argument], specs(kind)[argument]) if argument in arguments else default
    ] * rows


def _predicted(
    kind: type[Workload],
    table: Table,
    values: Mapping[str, Any],
    arguments: Mapping[str, Any],
    build: Callable[[Mapping[str, Any]], Workload],
    chip: Chip | None,
) -> Predicted:
    def metrics() -> Collection[str]:
        if chip is None:
            return ()
        first = {name: each for name, each in _inputs_of(values, 0).items() if name not in PARAMETERS}
        with suppress(InputError):  # a row that cannot be predicted is named when it is compared
            return jax.eval_shape(predict_trusted, chip, build({**arguments, **first})).metrics
        return ()

    parts: list[str] | None = None
    if kind.name == "llm-step":
        phases = set(_every_row(kind, "phase", values, arguments))
        parts = list(phases) if len(phases) == 1 else []
    elif kind.name == "llm-batch":
        parts = ["request"] + ["prefill"] * (set(_every_row(kind, "output_tokens", values, arguments)) == {1})
    elif kind.name == "llm-serving":
        parts = ["decode"]
    return Predicted(kind.name, parts, table.usual_target or kind.usual_target, metrics)


def _read_as(
    table: Table, kind: type[Workload], inputs: Mapping[str, Source], target: Target, looked_up: Collection[str]
) -> dict[str, str]:
    labels = {FRAMEWORK: "the software's name"} | dict.fromkeys(looked_up, "a key of the lookup")
    labels |= {CASE: "the group of flows that run together"} if kind is NocFlows else {}
    labels |= {COMMAND: "the kind of command whose busy time was measured"} if commands(table) else {}
    used = {column: meaning for column, meaning in labels.items() if column in table.columns}
    given = {
        each.column: " and ".join(name for name in inputs if inputs[name].column == each.column)
        for each in inputs.values()
    }
    return given | used | {target.column: target.meaning}


def frameworks(table: Table) -> list[str] | None:
    """Each row's framework, spelled as in the first row that has it."""
    if FRAMEWORK not in table.columns:
        return None
    with located(table.place):
        names = [unicodedata.normalize("NFKC", name) for name in checked_column(table, FRAMEWORK, None)]
    first: dict[str, str] = {}
    return [first.setdefault(name.lower(), name) for name in names]


def commands(table: Table) -> list[str] | None:
    """Each row's kind of command, or "" for a whole call. None if the table has no column of those."""
    kinds = {kind.value.lower(): kind.value for kind in CommandKind} | {WHOLE_CALL: "", "": ""}
    cells = [cell.lower() for cell in table.columns.get(COMMAND, ())]
    if not any(map(kinds.get, cells)):
        return None
    if (row := next((row for row, cell in enumerate(cells) if cell not in kinds), None)) is not None:
        with located(f"{table.place}: {table.line(row)}"):
            raise unknown_name(
                "kind of command", table.columns[COMMAND][row], [WHOLE_CALL, *filter(None, kinds.values())]
            )
    return [kinds[cell] for cell in cells]


def _refuse_missing_arguments(kind: type[Workload], table: Table, missing: list[str], others: list[str]) -> None:
    if missing:
        raise InputError(
            f"{table.header} has no column {', '.join(missing)}, which {kind.name} needs."
            f" Its other columns are: {', '.join(others) or 'none'}. Rename one with --column THEIRS={missing[0]}, "
            f"or give {missing[0]}=VALUE for all rows."
        )
