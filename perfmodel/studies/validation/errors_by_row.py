"""The result of comparing predictions with a table, row by row and in summary."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from perfmodel.core.presentable import Presentable
from perfmodel.formats.tables.measurements import Measurements, commands
from perfmodel.formats.traces.calls import COMMAND, WHOLE_CALL

WORST_ROWS = 10


@dataclass(frozen=True, repr=False)
class Validation(Presentable):
    """The result of `validate`. Its table has the rows, and its plot the errors against each input.

    Errors are |predicted / measured - 1| in percent, in the measured column's own quantity. The keys of the command's
    JSON, such as `median_error_pct`, `p90_error_pct` and `coverage_90`, are all attributes.
    """

    table: str
    chip: str
    workload: str
    software: list[str]
    target: str
    """The measured column."""
    where: list[str]
    rows: int
    """The rows compared. With `skipped`, `filtered` and `unmeasured`, they are all of the table's."""
    skipped: int
    """Rows that the chip cannot run."""
    filtered: int
    """Rows that `where` left out."""
    skipped_lines: list[int]
    median_error_pct: float
    p90_error_pct: float
    bias_pct: float
    """The median of the signed errors."""
    roofline_median_error_pct: float
    roofline_p90_error_pct: float
    coverage_90: float
    """The share of rows inside their 90% interval."""
    held_out: list[str]
    """From `calibrate`: the columns whose values were held out of the fit together."""
    worst: list[dict[str, Any]]
    notes: list[str]
    columns: Mapping[str, np.ndarray] = field(repr=False)
    """For each compared row: `line`, the inputs, `measured`, `predicted`, `low`, `high`, `roofline`, `error_pct`.

    An input that a row leaves out is NaN.
    """
    read_as: dict[str, str] = field(default_factory=dict)
    """For each column that was used, the input that it gave or the quantity that it measures."""
    unused_columns: list[str] = field(default_factory=list)
    defaults: dict[str, Any] = field(default_factory=dict)
    """The arguments that neither a column nor the caller gave, with the values that they took."""
    interval_ratio: float = 1.0
    """The median of the intervals' high / low."""
    unmeasured: int = 0
    """Rows without a result, such as those that say OOM. A note lists them."""
    by_command: dict[str, dict[str, float]] = field(default_factory=dict)
    """From a profiler's trace: a call's mean `measured_s` and `predicted_s`, in all and for each kind of command."""

    def summary(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "columns"}


RESULT_COLUMNS = ("line", "measured", "predicted", "low", "high", "roofline", "error_pct")


@dataclass(frozen=True)
class RowResults:
    """An entry for each of the measurements, in ln time."""

    runnable: np.ndarray
    log_ratio: np.ndarray
    roofline_log_ratio: np.ndarray
    below: np.ndarray
    above: np.ndarray


def figures_of_merit(columns: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The model's and the roofline's errors, and the intervals' coverage and width, from `Validation.columns`."""
    measured, figures = columns["measured"], {}
    for prefix, predicted in (("", columns["predicted"]), ("roofline_", columns["roofline"])):
        errors_pct = np.percentile(100 * np.abs(predicted / measured - 1), [50, 90]).tolist()
        figures[f"{prefix}median_error_pct"], figures[f"{prefix}p90_error_pct"] = errors_pct
    figures["interval_ratio"] = float(np.median(columns["high"] / columns["low"]))
    return figures | {"coverage_90": float(np.mean((columns["low"] <= measured) & (measured <= columns["high"])))}


def summarised(
    chip: str, software: list[str], data: Measurements, results: RowResults, held_out: list[str], notes: list[str]
) -> Validation:
    runnable, sign, lines = results.runnable, -1 if data.target.is_rate else 1, np.array(data.table.lines)
    measured, log_ratio = data.measured[runnable], results.log_ratio[runnable]

    def in_column_units(log_ratios: np.ndarray) -> np.ndarray:
        return measured * np.exp(sign * log_ratios.astype(float))

    ends = in_column_units(log_ratio - results.below[runnable]), in_column_units(log_ratio + results.above[runnable])
    predicted, roofline = in_column_units(log_ratio), in_column_units(results.roofline_log_ratio[runnable])
    inputs = {
        name: np.array(["" if each is None else str(each) for each in values])[runnable]
        for name, values in data.texts.items()
    }
    inputs |= {name: values[runnable] for name, values in data.numbers.items()}
    by_command = {}
    if kinds := commands(data.table):
        inputs[COMMAND] = np.array([each or WHOLE_CALL for each in kinds])[runnable]
        for kind in dict.fromkeys(inputs[COMMAND].tolist()):
            own, seconds = inputs[COMMAND] == kind, data.target.scale
            times_s = {"measured_s": measured[own].mean() * seconds, "predicted_s": predicted[own].mean() * seconds}
            by_command[kind] = {name: float(each) for name, each in times_s.items()}
    columns = {"line": lines[runnable], **inputs, "measured": measured, "predicted": predicted}
    columns |= {"low": np.minimum(*ends), "high": np.maximum(*ends), "roofline": roofline}
    columns["error_pct"] = 100 * (predicted / measured - 1)
    worst = np.argsort(-np.abs(log_ratio), kind="stable")[:WORST_ROWS]
    return Validation(
        table=data.table.place,
        chip=chip,
        workload=data.kind.name,
        software=software,
        target=data.target.column,
        where=list(data.where),
        rows=int(runnable.sum()),
        skipped=int((~runnable).sum()),
        filtered=data.filtered,
        skipped_lines=lines[~runnable].tolist(),
        bias_pct=float(np.median(columns["error_pct"])),
        held_out=held_out,
        worst=[_row_of(columns, row) for row in worst],
        notes=[*data.notes, *notes],
        columns=columns,
        read_as=dict(data.read_as),
        unused_columns=[name for name in data.table.columns if name not in data.read_as],
        defaults=dict(data.defaults),
        unmeasured=data.unmeasured,
        by_command=by_command,
        **figures_of_merit(columns),
    )


def _row_of(columns: Mapping[str, np.ndarray], row: int) -> dict[str, Any]:
    """Return a row without the inputs that it leaves out."""
    cells = {name: values[row].item() for name, values in columns.items()}
    return {name: cell for name, cell in cells.items() if name in RESULT_COLUMNS or not _is_nan(cell)}


def _is_nan(cell: object) -> bool:
    return isinstance(cell, float) and math.isnan(cell)
