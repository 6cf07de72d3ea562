"""The 90% interval of a prediction: scatter, fit uncertainty, distance from the data, and assumed parameters' ranges.

The four add in quadrature, in ln time, on each side of the prediction. Every effect comes from the exact model run
with a parameter moved, so an assumption counts even where its gradient is zero, and nothing more is compiled.
A network's unknown operators can only make it slower, so what they could cost is added to the upper end alone.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from perfmodel.core.errors import warn
from perfmodel.core.fit_record import log_offset
from perfmodel.core.presentable import Presentable
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.engine.prediction import predict_on_host
from perfmodel.hardware.budget import can_change
from perfmodel.hardware.chip import QUANTITIES, Chip, figures_of, origin_of
from perfmodel.operators.program import Workload
from perfmodel.software.terms import work_kind_of
from perfmodel.studies.whatif.details import most_missing_s
from perfmodel.studies.whatif.transfer import distance_from_data, scatter_and_transfer
from perfmodel.studies.whatif.trust import (
    matching_record,
    outside_calibration,
    provenance_notes,
    scatter_of,
    young_software,
)
from perfmodel.studies.whatif.variants import Setting, log_times_of

Z_90 = 1.645
"""Nine in ten normal values lie within this many standard deviations."""
LEAST_EFFECT = 0.002
"""In ln time. Smaller effects are neither named nor recorded."""
_STEPS = (0.01, 0.1)
"""The least and most by which a fitted parameter's logarithm moves to find a slope."""

LogTimes = Callable[[Sequence[Setting]], np.ndarray]
"""Gives ln time under each setting of a chip's parameters, along a first axis."""


@dataclass(frozen=True)
class Assumption:
    """What one parameter's range does to the time. Changes are relative: 0.08 is 8% more."""

    path: str
    range: tuple[float, float]
    time_change_at_low: float
    time_change_at_high: float


@dataclass(frozen=True, repr=False)
class Interval(Presentable):
    """The result of `interval`. Its table and its plot show the assumptions that widen it."""

    time_s: float
    """The prediction."""
    low_s: float
    """One in twenty measurements should be shorter."""
    high_s: float
    """One in twenty should be longer."""
    scatter: float
    """What the errors on held-out measurements would add to the time on their own, as a share of it."""
    fit: float
    """The same for the uncertainty of the fitted parameters."""
    assumptions: float
    """The same for the ranges of the assumed parameters."""
    widest: list[Assumption]
    """The assumptions that widen it, most first."""
    warnings: list[str]
    """Why the interval may be too narrow, such as inputs outside the calibrated range, and inputs without effect."""
    transfer: float = 0.0
    """What the distance from the measured chip would add on its own."""
    unknown_operators: float = 0.0
    """What a network's unknown operators could add to the time, as a share of it."""


class Widths(NamedTuple):
    """In ln time, for each row."""

    scatter: float
    fit: np.ndarray
    at_ends: dict[str, np.ndarray]
    """For each parameter with a range, the change at its low and its high end."""
    untested: dict[str, np.ndarray]
    """The squares of its changes down and up, less what the measured rows have already been through."""
    transfer: float

    @property
    def assumed_squares(self) -> np.ndarray:
        return sum(self.untested.values(), np.zeros((2, *self.fit.shape)))

    def below_and_above(self, lead_of_roofline: np.ndarray | float) -> np.ndarray:
        """Another chip may run far slower than predicted, but not faster than its roofline, which is so far below."""
        squares = self.scatter**2 + self.fit**2 + self.assumed_squares
        below, above = np.sqrt(squares + self.transfer**2)
        return np.stack([np.minimum(below, np.maximum(lead_of_roofline, np.sqrt(squares[0]))), above])


def interval(chip: Chip, workload: Workload) -> Interval:
    """The range in which nine in ten measurements of `workload` on this concrete chip should fall."""
    prediction = predict_on_host(chip, workload)
    time_s = float(prediction.time_s)
    warn(provenance_notes(chip))
    found = widths(chip, workload, partial(log_times_of, chip, workload))
    below, above = found.below_and_above(
        math.log(max(time_s, 1e-30) / max(float(prediction._roofline_s), 1e-30))
    ).tolist()
    figures, squares = (
        figures_of(chip),
        {
            # Away from the data, those that the transfer covers are still the ones worth pinning down.
            path: float((found.at_ends[path] ** 2).max() if found.transfer else each.sum())
            for path, each in found.untested.items()
        },
    )
    widest = [
        Assumption(path, figures[path].range or (0, 0), *np.expm1(found.at_ends[path]).tolist())
        for path in sorted(squares, key=squares.__getitem__, reverse=True)
        if squares[path] > LEAST_EFFECT**2
    ]
    scatter, fit, assumptions = (
        float(np.expm1(width)) for width in (found.scatter, found.fit, np.sqrt(found.assumed_squares[1]))
    )
    missing_s = most_missing_s(chip, workload, time_s)
    low_s, high_s = time_s * float(np.exp(-below)), (time_s + missing_s) * float(np.exp(above))
    high_s = max([high_s, *_under_young_software(chip, workload)])
    return Interval(
        time_s, low_s, high_s, scatter, fit, assumptions, widest,
        provenance_notes(chip) + origin_of(chip).retired_notes + outside_calibration(chip, workload),
        math.expm1(found.transfer), missing_s / max(time_s, 1e-30),
    )  # fmt: skip


def _under_young_software(chip: Chip, workload: Workload) -> list[float]:
    """Return the longest likely time under each profile that stands for young software: see `young_software`."""
    return [
        float(predict_on_host(each, workload).time_s) * math.exp(scatter_of(each, workload))
        for each in young_software(chip, workload).values()
    ]


def widths(chip: Chip, workload: Workload, log_times: LogTimes, electrical: str = "") -> Widths:
    """`log_times` gives ln time, up to a constant for each row.

    With `electrical`, it gives the logarithm of that metric.
    """
    matched = matching_record(chip, workload, electrical)
    figures = {
        path: figure
        for path, figure in figures_of(chip).items()
        if path in QUANTITIES
        and can_change(chip, path, power=bool(electrical))
        and work_kind_of(path) in (None, workload.work_kind)
    }
    probes = _fit_probes(chip, figures)
    ranges = {
        path: figure.range
        for path, figure in figures.items()
        if figure.range and path not in probes and figure.inverse_of not in figures
    }
    pairs = {path: [{path: end} for end in probe.ends] for path, probe in probes.items()}
    pairs |= {path: [_moved(figures, path, end) for end in ends] for path, ends in ranges.items()}
    found = log_times([{}, *(setting for pair in pairs.values() for setting in pair)])
    changes = dict(zip(pairs, np.nan_to_num(found[1:] - found[0]).reshape(-1, 2, *found.shape[1:]), strict=True))
    at_ends, fit_variance = {path: changes[path] for path in ranges}, _fit_variance(probes, changes, found.shape[1:])
    tested = matched[1].tested if matched else {}
    distance = distance_from_data(chip, workload)
    scatter, transfer = scatter_and_transfer(scatter_of(chip, workload, electrical), distance)
    # The errors on other chips, from which `transfer` comes, include those of the assumptions made for them, and the
    # whole spread of the software that was lent to them. So do those of a library's own fit.
    is_included = (bool(transfer) and distance < math.inf) or bool(matched and matched[1].includes_assumptions)
    total = math.hypot(scatter, transfer) * (is_included or bool(transfer))
    seen = {
        path: math.inf if is_included and work_kind_of(path) else max(tested.get(path, 0), total) for path in at_ends
    }
    untested = {
        path: np.maximum(np.maximum([-ends.min(axis=0), ends.max(axis=0)], 0) ** 2 - seen[path] ** 2, 0)
        for path, ends in at_ends.items()
    }
    return Widths(scatter, Z_90 * np.sqrt(fit_variance), at_ends, untested, transfer)


def _moved(figures: dict[str, SourcedValue], path: str, value: float) -> dict[str, float]:
    tied = (name for name, figure in figures.items() if figure.inverse_of == path and value > 0)
    return {path: value} | {name: float(figures[name].value) * float(figures[path].value) / value for name in tied}


class _Probe(NamedTuple):
    """Two values between which a fitted parameter's slope is taken."""

    fit: int
    """The place of its fit among the chip's."""
    spread: tuple[float, ...]
    """Its row of that fit's Cholesky factor."""
    ends: tuple[float, float]
    log_distance: float


def _fit_probes(chip: Chip, figures: dict[str, SourcedValue]) -> dict[str, _Probe]:
    """Return the parameters for which a fit's covariance accounts.

    A parameter belongs to its latest fit, unless a file has since given it an assumed range. One that the user has
    merely changed stays, since its error cancels that of any parameter that it traded off against.
    """
    origin, probes = origin_of(chip), {}
    open_paths = {path for path, figure in figures.items() if figure.source == "fitted" or not figure.range}
    paths = origin.names_in_fits(open_paths)
    for number, fit in reversed(list(enumerate(origin.fits))):
        for name, row in zip(fit.parameters, fit.spread, strict=True):
            if (path := paths.get(name, "")) in open_paths:
                open_paths.remove(path)
                spec, step = QUANTITIES[path], np.clip(np.linalg.norm(row), *_STEPS)
                offset = log_offset(path, spec.low)
                ends = (float(figures[path].value) + offset) * np.exp([-step, step]) - offset
                down, up = np.clip(ends, spec.low, spec.high).tolist()
                probes[path] = _Probe(number, row, (down, up), math.log((up + offset) / (down + offset)))
        open_paths -= {paths[name] for name in fit.borrowed if name in paths}
    return probes


def _fit_variance(probes: dict[str, _Probe], changes: dict[str, np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Return slopes' x covariance x slopes, summed over the fits."""
    moves = dict[tuple[int, int], np.ndarray]()
    for path, probe in probes.items():
        slope = (changes[path][1] - changes[path][0]) / probe.log_distance
        for column, entry in enumerate(probe.spread):
            moves[probe.fit, column] = moves.get((probe.fit, column), 0.0) + entry * slope
    return sum((each**2 for each in moves.values()), np.zeros(shape))
