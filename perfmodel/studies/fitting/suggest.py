"""Says what to measure next."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from perfmodel.core.errors import InputError
from perfmodel.core.fields import Quantity
from perfmodel.core.fit_record import with_profile
from perfmodel.core.interrupts import interruptible
from perfmodel.core.presentable import Presentable
from perfmodel.formats.arguments import as_workload, workload_kind
from perfmodel.formats.atomic import check_writable
from perfmodel.formats.chips.chip_file import ChipLike, as_chip
from perfmodel.formats.chips.profile_file import chip_running
from perfmodel.formats.documents import PathLike
from perfmodel.formats.tables.measurements import Measurements, Selection, load_measurements
from perfmodel.formats.tables.table_writer import write_rows
from perfmodel.formats.values import read_value
from perfmodel.hardware.chip import Chip, origin_of
from perfmodel.operators.program import Workload
from perfmodel.studies.designs.study_file import load_study
from perfmodel.studies.fitting.experiment_design import Picked, picked_runs
from perfmodel.studies.fitting.questions import study_slopes, workload_slopes
from perfmodel.studies.fitting.recipe import Recipe
from perfmodel.studies.fitting.selection import uncertain_unknowns
from perfmodel.studies.fitting.sensitivity import batch_slopes
from perfmodel.studies.fitting.uncertainty import has_effect
from perfmodel.studies.fitting.unknowns import FreeParameter
from perfmodel.studies.validation.batches import batches_of, compare, runnable_rows
from perfmodel.studies.whatif.interval import Z_90

_RUNS = Quantity("count", "runs", 1, 1000)
MOST_CANDIDATES = 50_000


@dataclass(frozen=True, repr=False)
class Suggestion(Presentable):
    """The result of `suggest`. Its table lists the runs, and its plot shows how the uncertainty falls with them.

    An uncertainty is what the parameters add to a 90% interval, as a share of the time: 0.3 is a factor of 1.3 each
    way. The model's own error comes on top, and no run removes that.
    """

    runs: list[dict[str, Any]]
    """In the order to measure them. Each has its `line` among the candidates, its `inputs` and its `predicted_s`. Its
    `uncertainty` is that expected once it and those before it are measured, and its `gain` the share it removes."""
    uncertainty: float
    """Before any of the runs."""
    question: str
    """What the uncertainty is of."""
    candidates: int
    """The rows that the runs were picked from."""
    skipped: int
    """Further rows, which do not fit on the chip."""
    notes: list[str]
    """Caveats."""
    _rows: list[dict[str, str]] = field(default_factory=list)

    def save(self, path: PathLike) -> None:
        """Write the runs as CSV, with the candidates' own columns. Add a measured one, and `calibrate` takes the file.

        Args:
            path: A `.csv` file, which is replaced if it exists.
        """
        check_writable(Path(path), ".csv")
        write_rows(self._rows, Path(path))


@interruptible()
def suggest(
    chip: ChipLike,
    workload: str | Workload,
    candidates: Any,
    *,
    runs: int = 24,
    question: Workload | Mapping[str, Any] | None = None,
    study: PathLike | Mapping[str, Any] | None = None,
    where: Mapping[str, Any] | Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    arguments: Mapping[str, Any] | None = None,
    software: PathLike | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Suggestion:
    """Pick, from runs that you could measure, the few that most narrow the chip's predictions.

    By default those are the predictions of all the candidates.

    Args:
        chip: A `Chip`, or anything that `load_chip` takes.
        workload: As in `validate`.
        candidates: A table, as in `validate`, but it needs no measured column. One that it has is not read.
        runs: How many to pick.
        question: A `Workload`, or a dict of its `name` and arguments, whose time is to be narrowed instead.
        study: A study, as in `sweep`, whose winner's objective and lead over its rivals are to be narrowed instead.
        where: As in `validate`.
        columns: As in `validate`.
        arguments: As in `validate`.
        software: As in `validate`.
        encoding: As in `validate`.
        sheet: As in `validate`.
    """
    if question is not None and study is not None:
        raise InputError("give only one question: a workload, or a study.")
    count, asked = int(read_value("runs", runs, _RUNS)), None if question is None else as_workload(question)
    chip = chip_running(as_chip(chip), software, workload_kind(workload).work_kind)
    designs = None if study is None else load_study(study, chip=chip)
    selection = Selection(where, columns or {}, arguments or {}, encoding=encoding, sheet=sheet)
    data = load_measurements(workload, candidates, selection, chip=chip, is_measured=False)
    batches = batches_of(chip, data, by_framework=software is None, new_profiles=True)
    usable = np.flatnonzero(runnable_rows(batches, data))
    notes, skipped = [*data.notes], len(data.measured) - len(usable)
    if len(usable) > MOST_CANDIDATES:
        notes.append(f"Of the {len(usable):,} rows that fit, a random {MOST_CANDIDATES:,} were considered.")
        usable = np.sort(np.random.default_rng(0).choice(usable, MOST_CANDIDATES, replace=False))
    if len(usable) < count:
        raise InputError(f"{data.table.place} has {len(usable):,} rows that the chip can run. Ask for fewer runs.")

    name = origin_of(chip).name
    unknowns = uncertain_unknowns(Recipe({name: chip}, (), ()), [(name, batch) for batch in batches])
    slopes, times_s = np.zeros((len(data.measured), len(unknowns))), np.zeros(len(data.measured))
    for batch in batches:
        slopes[batch.places] = batch_slopes(name, batch, unknowns)
        times_s[batch.places] = np.exp(np.asarray(compare(batch.chip, batch.rows).log_ratio, float))
    targets, subject = None, "the candidates' times"
    if asked is not None:
        targets, subject = workload_slopes(chip, asked, unknowns), f"the time of {asked!r}"
    elif designs is not None:
        targets, subject = study_slopes(designs, unknowns), f"the winner of {designs.place}, and its lead"
    if not (has_effect(slopes[usable]) & has_effect(slopes if targets is None else targets)).any():
        raise InputError(
            f"no uncertain parameter of these runs changes {subject}. Try runs of another workload or under the same "
            "software, or give the parameters in doubt a range in the chip's file."
        )
    if asked is not None or designs is not None:
        notes.append("Counts, prices and the software of other work are left out, and may widen the answer too.")
    picked = picked_runs(slopes[usable], _covariance(chip, unknowns), _places(data)[usable], targets, count)
    return _suggestion(data, usable, picked, times_s, subject, skipped, notes)


def _places(data: Measurements) -> np.ndarray:
    """Return the rows' inputs as coordinates: the logarithm of each number, and a number for each choice.

    They are in the order of their names, so that the order of a table's columns changes no pick.
    """
    numbers = (np.nan_to_num(each) for _, each in sorted(data.numbers.items()))
    logs = [np.log(each + (each.min() <= 0)) for each in numbers]
    choices = [np.unique(list(map(str, each)), return_inverse=True)[1] for _, each in sorted(data.texts.items())]
    return np.column_stack([np.zeros(len(data.measured)), *logs, *choices])


def _covariance(chip: Chip, unknowns: Sequence[FreeParameter]) -> np.ndarray:
    """Of the logarithms. A fitted parameter has that of its latest fit, and any other its prior's."""
    factor = np.diag([each.prior_width for each in unknowns])
    open_places = {
        with_profile(each.path, each.profile): place
        for place, each in enumerate(unknowns)
        if each.start.source == "fitted"
    }
    for fit in reversed(origin_of(chip).fits):
        joint = np.zeros((len(unknowns), len(fit.parameters)))
        for name, row in zip(fit.parameters, fit.spread, strict=True):
            if (place := open_places.pop(name, None)) is not None:
                factor[place], joint[place, : len(row)] = 0.0, row
        factor = np.hstack([factor, joint])
    for place in open_places.values():  # it was fitted on another chip, and has a range for this one
        if ends := (unknown := unknowns[place]).start.range:
            factor[place, place] = (unknown.log(ends[1]) - unknown.log(ends[0])) / (2 * Z_90)
    return factor @ factor.T


def _suggestion(
    data: Measurements,
    usable: np.ndarray,
    picked: Picked,
    times_s: np.ndarray,
    subject: str,
    skipped: int,
    notes: list[str],
) -> Suggestion:
    shares, rows = [math.expm1(Z_90 * width) for width in picked.widths], usable[picked.rows].tolist()
    runs = [
        {
            "line": data.table.lines[row],
            "inputs": {name: each[row].item() for name, each in data.numbers.items() if not np.isnan(each[row])}
            | {name: each[row] for name, each in data.texts.items()},
            "predicted_s": float(times_s[row]),
            "uncertainty": after,
            "gain": 1 - after / before,
        }
        for row, before, after in zip(rows, shares, shares[1:], strict=False)
    ]
    whole = data.as_written
    written = [
        {whole.heading(name): cells[data.rows_as_written[row]] for name, cells in whole.columns.items()} for row in rows
    ]
    return Suggestion(runs, shares[0], subject, len(usable), skipped, notes, written)
