"""How well the data determine the unknowns, from the fit linearised at its result. All is in ln(value + offset)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from perfmodel.hardware.chip import QUANTITIES
from perfmodel.studies.fitting.loss import OUTLIER_SCALE
from perfmodel.studies.fitting.unknowns import FreeParameter

Z_99 = 2.576
LEAST_NOISE = 0.005
"""No measurement is taken to repeat better than this."""
UNDETERMINED_WIDTH = 0.5
"""A larger standard deviation from the data alone leaves more than a factor of 3.6 either way."""
_VAGUE_WIDTH = 30.0
"""Stands in for no prior."""
TRADE_OFF_CORRELATION = 0.95
ALIKE_COSINE = 0.999
NEAR_BOUND = 0.005
NO_EFFECT = 1e-6


class Evidence(NamedTuple):
    """One table's rows at the result."""

    residuals: np.ndarray
    slopes: np.ndarray
    """Rows by all the unknowns."""
    groups: np.ndarray


@dataclass(frozen=True)
class TradeOff:
    parameters: tuple[str, str]
    correlation: float
    only_as: str | None
    """`product`, `ratio` or `combination` if the rows cannot tell the two apart at all."""


def information(table: Evidence, unknowns_per_row: float) -> np.ndarray:
    """J'J / s^2, with Huber's (1981) variance of a robust fit for s^2.

    Rows of one group tend to err together, and so count for less: s^2 grows by Kish's (1965) design effect.
    """
    excess = (table.residuals / OUTLIER_SCALE) ** 2
    pull, pull_slope = table.residuals / (1 + excess), (1 - excess) / (1 + excess) ** 2
    huber = np.mean(pull**2) / max(np.mean(pull_slope), 0.3) ** 2
    variance = max(huber, (1.4826 * np.median(np.abs(table.residuals))) ** 2, LEAST_NOISE**2)
    design_effect = max(np.sum(np.bincount(table.groups, pull) ** 2) / max(np.sum(pull**2), 1e-30), 1)
    return table.slopes.T @ table.slopes * (1 - unknowns_per_row) / (variance * design_effect)


def covariance(data_information: np.ndarray, unknowns: Sequence[FreeParameter]) -> np.ndarray:
    return np.linalg.inv(data_information + np.diag([each.prior_width**-2 for each in unknowns]))


def has_effect(slopes: np.ndarray) -> np.ndarray:
    return np.abs(slopes).max(axis=0, initial=0) > NO_EFFECT


def on_bound(unknown: FreeParameter, value: float) -> bool:
    spec = QUANTITIES[unknown.path]
    return (
        value < unknown.offset / 10
        or min(abs(unknown.log(value) - unknown.log(end)) for end in (spec.low, spec.high)) < NEAR_BOUND
    )


def diagnosed(data_information: np.ndarray, unknowns: Sequence[FreeParameter]) -> tuple[list[str], list[TradeOff]]:
    """The unknowns that the data alone leave open, and the pairs that trade off."""
    spread = np.linalg.inv(data_information + np.eye(len(unknowns)) / _VAGUE_WIDTH**2)
    widths, strengths = np.sqrt(np.diag(spread)), np.sqrt(np.diag(data_information))
    undetermined = [each.label for each, width in zip(unknowns, widths, strict=True) if width > UNDETERMINED_WIDTH]
    trade_offs = []
    for first, second in combinations(np.flatnonzero(strengths > 1 / UNDETERMINED_WIDTH).tolist(), 2):
        correlation = spread[first, second] / (widths[first] * widths[second])
        cosine = data_information[first, second] / (strengths[first] * strengths[second])
        only_as = None
        if abs(cosine) > ALIKE_COSINE and min(widths[first], widths[second]) > UNDETERMINED_WIDTH / 10:
            factors = abs(np.log(strengths[first] / strengths[second])) < 0.1
            factors &= unknowns[first].offset == unknowns[second].offset == 0
            only_as = ("product" if cosine > 0 else "ratio") if factors else "combination"
        if only_as or abs(correlation) > TRADE_OFF_CORRELATION:
            trade_offs.append(TradeOff((unknowns[first].label, unknowns[second].label), float(correlation), only_as))
    return undetermined, trade_offs


def scatter(residuals: np.ndarray, fit_widths: np.ndarray) -> float:
    """The half-width that, with each row's own fit uncertainty, holds nine in ten further rows.

    It is the residual of rank 0.9 (n + 1), as in conformal prediction. The fit's share may halve it at most.
    """
    rank = min(math.ceil(0.9 * (len(residuals) + 1)), len(residuals)) - 1
    net, gross = (np.sort(squares)[rank] for squares in (residuals**2 - fit_widths**2, residuals**2))
    return float(np.sqrt(max(net, gross / 4, LEAST_NOISE**2)))
