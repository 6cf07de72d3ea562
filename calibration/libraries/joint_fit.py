"""Fits terms across many chips at once, with deviations that they share by their tags.

    ln(term j on chip i) = its prior + sum over features f of x[i, f] (mean[f, j] + weight[f] x width[j] x u[f, j])

A feature is a tag that the chip has, or the logarithm of one of its traits. Each u has a standard normal prior, and the
rows have the Cauchy loss of `calibrate`. Several fits run side by side as lanes, which differ in the rows that count.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.linalg
import scipy.special

from perfmodel.core.fit_record import log_offset
from perfmodel.hardware.chip import QUANTITIES
from perfmodel.studies.fitting.unknowns import SOFTNESS
from perfmodel.studies.validation.batches import Batch, Compared, compare_row
from perfmodel.tape.function import Taped

NOISE = 0.1
"""Of a row, in ln time. The loss is quadratic up to about this far."""
OUTLIER_SCALES = (0.8, 0.8, 0.4, 0.4, *[0.15] * 26)
"""For each step. The first are wide, so that rows still pull when a prior is three times off."""
LONGEST_STEP = 1.0
LEAST_GAIN = 2e-4


class _Alike(NamedTuple):
    """The rows that share one tape, with a column for each leaf in which they differ."""

    places: np.ndarray
    traced: Any
    leaves: list[Any]
    columns: dict[int, np.ndarray]


class Model:
    """All batches' rows in turn, as a function of some parameters that each row has values of its own for."""

    def __init__(self, batches: Sequence[Batch], paths: Sequence[str]) -> None:
        def compared(values: jax.Array, chip: Any, rows: Any) -> Compared:
            return compare_row(chip.replace(dict(zip(paths, values, strict=True))), rows, rows.columns, rows.measured)

        taped, firsts = (
            Taped(compared, calls=len(OUTLIER_SCALES)),
            np.cumsum([0, *(len(each.places) for each in batches)]),
        )
        by_structure = dict[Any, list[int]]()
        for number, batch in enumerate(batches):
            by_structure.setdefault(jax.tree.structure((batch.chip, batch.rows)), []).append(number)
        self._groups, self.rows = list[_Alike](), int(firsts[-1])
        for structure, numbers in by_structure.items():
            own = [(len(batches[at].places), jax.tree.leaves((batches[at].chip, batches[at].rows))) for at in numbers]
            columns = [
                np.concatenate([np.broadcast_to(np.asarray(leaves[leaf], np.float32), count) for count, leaves in own])
                for leaf in range(structure.num_leaves)
            ]
            first = jax.tree.unflatten(structure, [each[0] for each in columns])
            traced, leaves = taped.traced(np.zeros(len(paths), np.float32), *first)
            varied = {place: each for place, each in enumerate(columns, 1) if np.ptp(each)}
            places = np.concatenate([np.arange(firsts[at], firsts[at + 1]) for at in numbers])
            self._groups.append(_Alike(places, traced, leaves, varied))

    def __call__(self, values: np.ndarray) -> tuple[Compared, np.ndarray]:
        """From lanes by rows by parameters, return the comparison and its slopes in those."""
        lanes, results, slopes = len(values), np.zeros((3, *values.shape[:2])), np.zeros(values.shape)
        for places, traced, leaves, columns in self._groups:
            varied = {place: np.tile(each, lanes) for place, each in columns.items()}
            found, own = traced.with_slopes(leaves, {0: values[:, places].reshape(-1, values.shape[2]), **varied}, (0,))
            results[:, :, places] = np.reshape(found[:3], (3, lanes, -1))
            slopes[:, places] = own.T.reshape(lanes, len(places), -1)
        return Compared(*np.nan_to_num(results)), np.nan_to_num(slopes)


class Problem(NamedTuple):
    model: Model
    paths: Sequence[str]
    chip_of_row: np.ndarray
    features: np.ndarray
    """Chips by features."""
    starts: np.ndarray
    """Chips by terms: the logarithms at u = 0."""
    scales: np.ndarray
    """Features by terms: weight x width."""
    is_free: np.ndarray
    """Chips by terms."""


class Solution(NamedTuple):
    effects: np.ndarray
    """Lanes by features by terms, in the logarithm."""
    compared: Compared
    """Lanes by rows."""
    covariance: np.ndarray
    """Of the first lane's effects: features by terms by features by terms."""


def values_of(paths: Sequence[str], positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the parameters at logarithms that bend before their bounds, and their slopes in those."""
    offsets = np.array([log_offset(path, QUANTITIES[path].low) for path in paths])
    low, high = (np.log([getattr(QUANTITIES[path], end) for path in paths] + offsets) for end in ("low", "high"))
    below, above = (low - positions) / SOFTNESS, (positions - high) / SOFTNESS
    shifted = np.exp(positions + SOFTNESS * (np.logaddexp(0, below) - np.logaddexp(0, above)))
    return np.maximum(shifted - offsets, 0), shifted * (1 - scipy.special.expit(below) - scipy.special.expit(above))


def solve(problem: Problem, weights: np.ndarray) -> Solution:
    """Minimise each lane's loss by Levenberg and Marquardt's method. `weights` are lanes by rows."""
    lanes, shape = len(weights), problem.scales.shape
    position, damping = np.zeros((lanes, *shape)), np.full(lanes, 0.3)
    compared, slopes = _linearised(problem, position)
    for scale in OUTLIER_SCALES:
        steps = [
            _step(problem, *own, scale, damping[lane])
            for lane, own in enumerate(zip(position, compared.log_ratio, slopes, weights, strict=True))
        ]
        trial = position + np.array(steps)
        tried, tried_slopes = _linearised(problem, trial)
        loss, trial_loss = (
            _loss(at, np.asarray(found.log_ratio), weights, scale)
            for at, found in ((position, compared), (trial, tried))
        )
        is_lower = trial_loss < loss
        position[is_lower], slopes[is_lower] = trial[is_lower], tried_slopes[is_lower]
        compared.log_ratio[is_lower] = tried.log_ratio[is_lower]
        damping *= np.where(is_lower, 0.4, 6.0)
        if scale == OUTLIER_SCALES[-1] and (np.abs(loss - trial_loss) < LEAST_GAIN * loss).all():
            break
    _, curvature = _local(
        problem, position[0], np.asarray(compared.log_ratio)[0], slopes[0], weights[0], OUTLIER_SCALES[-1]
    )
    covariance = np.linalg.inv(curvature) * np.outer(problem.scales, problem.scales)
    return Solution(position * problem.scales, compared, covariance.reshape(*shape, *shape))


def _linearised(problem: Problem, position: np.ndarray) -> tuple[Compared, np.ndarray]:
    logs = problem.starts + problem.is_free * (problem.features @ (position * problem.scales))
    values, per_log = values_of(problem.paths, logs)
    compared, slopes = problem.model(values[:, problem.chip_of_row])
    return compared, slopes * (per_log * problem.is_free)[:, problem.chip_of_row]


def _loss(position: np.ndarray, residuals: np.ndarray, weights: np.ndarray, scale: float) -> np.ndarray:
    of_rows = (weights * np.log1p((residuals / scale) ** 2)).sum(axis=1) * (scale / NOISE) ** 2
    return (of_rows + (position**2).sum(axis=(1, 2))) / 2


def _local(
    problem: Problem, position: np.ndarray, residuals: np.ndarray, slopes: np.ndarray, weights: np.ndarray, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return one lane's gradient and Gauss-Newton curvature. Rows are first summed for each chip."""
    features, (count, terms) = problem.features, problem.scales.shape
    pulling = slopes * (weights / (1 + (residuals / scale) ** 2) / NOISE**2)[:, None]
    rows_of = [problem.chip_of_row == chip for chip in range(len(features))]
    by_chip = np.array([pulling[rows].T @ slopes[rows] for rows in rows_of]).reshape(len(features), -1)
    pairs = (features[:, :, None] * features[:, None, :]).reshape(len(features), -1)
    curvature = (pairs.T @ by_chip).reshape(count, count, terms, terms).swapaxes(1, 2).reshape(count * terms, -1)
    gradient = features[problem.chip_of_row].T @ (pulling * residuals[:, None]) * problem.scales + position
    return gradient.ravel(), curvature * np.outer(problem.scales, problem.scales) + np.eye(count * terms)


def _step(
    problem: Problem, position: np.ndarray, residuals: np.ndarray, slopes: np.ndarray, weights: np.ndarray,
    scale: float, damping: float,
) -> np.ndarray:  # fmt: skip
    gradient, curvature = _local(problem, position, residuals, slopes, weights, scale)
    curvature[np.diag_indices_from(curvature)] += damping * 10
    step = -scipy.linalg.cho_solve(scipy.linalg.cho_factor(curvature, check_finite=False), gradient).reshape(
        position.shape
    )
    return step * min(1, LONGEST_STEP / max(np.abs(problem.features @ (step * problem.scales)).max(), 1e-9))
