"""Compares a chip's predictions with a table of measurements."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from perfmodel.core.errors import warn
from perfmodel.core.fields import plain_number, specs
from perfmodel.core.interrupts import interruptible
from perfmodel.formats.arguments import workload_kind
from perfmodel.formats.chips.chip_file import ChipLike, as_chip
from perfmodel.formats.chips.profile_file import chip_running
from perfmodel.formats.documents import PathLike
from perfmodel.formats.tables.measured_column import OWN_SCATTER, Target
from perfmodel.formats.tables.measurements import Measurements, Selection, load_measurements
from perfmodel.hardware.chip import PARAMETERS, Chip, origin_of
from perfmodel.operators.program import Workload
from perfmodel.studies.designs.space import WORKLOAD_PREFIX
from perfmodel.studies.validation.batches import Batch, compare, groups_of, numbers_of, runnable_rows
from perfmodel.studies.validation.errors_by_row import RowResults, Validation, summarised
from perfmodel.studies.whatif.interval import Widths, widths
from perfmodel.studies.whatif.trust import (
    calibration_notes,
    outside_calibration,
    provenance_notes,
    scatter_of,
    young_software,
)


@interruptible()
def validate(
    chip: ChipLike,
    workload: str | Workload,
    table: Any,
    *,
    where: Mapping[str, Any] | Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    arguments: Mapping[str, Any] | None = None,
    target: str | None = None,
    software: PathLike | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Validation:
    """Compare a chip's predictions with a table of measured runs.

    Args:
        chip: A `Chip`, or anything that `load_chip` takes.
        workload: The name of the work that ran, or a `Workload`, whose arguments hold where no column gives them.
        table: A file, a dict of columns or a DataFrame. Columns named like the workload's arguments are inputs, and the
            measured one has its unit in its name, as `latency_us` does.
        where: The rows to keep, as `{"dtype": "fp8"}` or as conditions such as `["m>=128"]`.
        columns: New names for columns, as `{"theirs": "ours"}`.
        arguments: The workload's arguments that are the same in every row.
        target: The measured column, where there are several.
        software: A profile to use in place of the one that a `framework` column would pick.
        encoding: That of a text file that is not UTF-8, such as `cp1252`.
        sheet: The sheet of a workbook, where several hold tables.
    """
    chip = chip_running(as_chip(chip), software, workload_kind(workload).work_kind)
    selection = Selection(where, columns or {}, arguments or {}, target=target, encoding=encoding, sheet=sheet)
    data = load_measurements(workload, table, selection, chip=chip)
    return validate_rows(chip, data, by_framework=software is None)


def validate_rows(chip: Chip, data: Measurements, *, by_framework: bool) -> Validation:
    groups, origin = groups_of(chip, data, by_framework=by_framework), origin_of(chip)
    runnable = runnable_rows((block for group in groups for block in group.blocks()), data)
    results, batches = RowResults(runnable, *np.zeros((4, len(runnable)))), [group.batch for group in groups]
    warn(notes := provenance_notes(chip))
    for block in (block for group in groups for block in group.blocks()):
        compared = compare(block.chip, block.rows)
        results.log_ratio[block.places] = compared.log_ratio
        results.roofline_log_ratio[block.places] = compared.roofline_log_ratio
        lead = np.asarray(compared.lead_of_roofline)
        results.below[block.places], results.above[block.places] = batch_widths(block).below_and_above(lead)
        for young in young_software(block.chip, block.rows.workload).values():
            later = compare(young, block.rows).log_ratio - compared.log_ratio + scatter_of(young, block.rows.workload)
            results.above[block.places] = np.maximum(results.above[block.places], later)
    for batch in batches:
        notes += origin_of(batch.chip).retired_notes
        notes += calibration_notes(batch.chip, batch.rows.workload)
        notes += outside_calibration(batch.chip, batch.rows.workload, _extremes(batch))
    if any(table.sha256 == data.table.sha256 for fit in origin.fits for table in fit.tables):
        notes.append("This chip was fitted to rows of this table. `perfmodel show` gives the errors on held-out rows.")
    software = list(dict.fromkeys(batch.software for batch in batches))
    result = summarised(origin.name, software, data, results, [], list(dict.fromkeys(notes)))
    return dataclasses.replace(result, defaults=result.defaults | _worked_out_defaults(batches, data))


def _worked_out_defaults(batches: Sequence[Batch], data: Measurements) -> dict[str, Any]:
    """Return the defaults that follow other arguments. One that differs between rows is given as its range."""
    taken: dict[str, set[Any]] = {}
    for batch in batches:
        workload, numbers = batch.rows.workload, numbers_of(batch.rows)
        for name in specs(workload):
            if name in workload.left_out - {*data.numbers, *data.texts} and getattr(workload, name) is not None:
                ends = (numbers[name].min(), numbers[name].max()) if name in numbers else ()
                taken.setdefault(name, set()).update(map(plain_number, ends) if ends else [getattr(workload, name)])
    return {name: min(each) if len(each) == 1 else _in_words(each) for name, each in taken.items()}


def _in_words(values: set[Any]) -> str:
    return " or ".join(sorted(values)) if isinstance(min(values), str) else f"{min(values)} to {max(values)}"


def batch_widths(batch: Batch) -> Widths:
    return widths(batch.chip, batch.rows.workload, batch.log_ratios, electrical_metric(batch.rows.target))


def electrical_metric(target: Target) -> str:
    return target.metric if target.metric in OWN_SCATTER else ""


def _extremes(batch: Batch) -> dict[str, list[float]]:
    return {
        name if name in PARAMETERS else WORKLOAD_PREFIX + name: [float(values.max()), float(values.min())]
        for name, values in numbers_of(batch.rows).items()
    }
