"""Picks the runs that most narrow some predictions, in a model that is linear in its uncertain parameters."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

ROW_NOISE = 0.1
"""In ln time: how far a run lies from any smooth trend."""
MISFIT, MISFIT_REACH, MISFIT_FEATURES = 0.12, 0.45, 128
"""The model's own error in ln time, and over what share of the inputs' spread it changes. Both are empirical, from the
GEMM tables of seven GPUs. It is approximated by so many random Fourier features (Rahimi and Recht, 2007)."""


class Picked(NamedTuple):
    rows: list[int]
    widths: list[float]
    """The targets' standard deviation from the parameters, as a root mean square: at first, and after each run."""


def picked_runs(
    slopes: np.ndarray, covariance: np.ndarray, inputs: np.ndarray, targets: np.ndarray | None, runs: int
) -> Picked:
    """Choose greedily by the fall in the targets' mean variance, which is Bayesian I-optimal design.

        gain of a run = j' C M C j / (s^2 + j' C j),   and then   C <- C - C j j' C / (s^2 + j' C j)

    j is the run's row of `slopes`, C the parameters' covariance, and M the mean of g g' over the rows g of `targets`,
    which by default are the candidates themselves (Chaloner and Verdinelli, 1995). That alone would repeat the most
    extreme runs, where the model's form is least right. So j and C also hold the model's own error, as a Gaussian
    process over the `inputs` (Kennedy and O'Hagan, 2001), and the runs spread out.
    """
    features = _misfit_features(inputs)
    rows, covariance = np.hstack([slopes, features]), block_diag(covariance, np.eye(MISFIT_FEATURES))
    of_parameters = _moments(np.pad(slopes if targets is None else targets, [(0, 0), (0, MISFIT_FEATURES)]))
    shifts = rows @ covariance
    weighted = shifts @ (_moments(rows) if targets is None else of_parameters)
    picked = Picked([], [_width(covariance, of_parameters)])
    for _ in range(runs):
        variances = ROW_NOISE**2 + np.einsum("ij,ij->i", shifts, rows)
        gains = np.einsum("ij,ij->i", weighted, shifts) / variances
        gains[picked.rows] = -np.inf
        picked.rows.append(best := int(gains.argmax()))
        overlaps = rows @ shifts[best] / variances[best]
        covariance -= np.outer(shifts[best], shifts[best] / variances[best])
        shifts, weighted = shifts - np.outer(overlaps, shifts[best]), weighted - np.outer(overlaps, weighted[best])
        picked.widths.append(_width(covariance, of_parameters))
    return picked


def _moments(rows: np.ndarray) -> np.ndarray:
    return rows.T @ rows / len(rows)


def _width(covariance: np.ndarray, moments: np.ndarray) -> float:
    return float(np.sqrt(max((covariance * moments).sum(), 0.0)))


def _misfit_features(inputs: np.ndarray) -> np.ndarray:
    """Every input that varies counts alike."""
    varying, draw = inputs[:, np.ptp(inputs, axis=0) > 0], np.random.default_rng(0)
    places = (varying - varying.mean(axis=0)) / (varying.std(axis=0) * np.sqrt(varying.shape[1]) * MISFIT_REACH)
    phases = places @ draw.normal(size=(varying.shape[1], MISFIT_FEATURES))
    return MISFIT * np.sqrt(2 / MISFIT_FEATURES) * np.cos(phases + draw.uniform(0, 2 * np.pi, MISFIT_FEATURES))
