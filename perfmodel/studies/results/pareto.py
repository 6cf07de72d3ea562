"""The designs that no other beats in every objective. Equal designs all stay."""

from collections.abc import Sequence

import numpy as np

_PIVOTS = 12
_FEWEST_TO_THIN = 4096
_BLOCK = 512


def front_rows(costs: Sequence[np.ndarray]) -> np.ndarray:
    """Return the sorted indices of the non-dominated rows. `costs` has an array for each objective to minimise."""
    rows = _thinned(costs)
    costs = [each[rows] for each in costs]
    order = np.lexsort(costs[::-1])
    ordered = np.stack([each[order] for each in costs])
    is_new = np.append(True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0))[: len(order)]
    return np.sort(rows[order[_unbeaten(ordered[:, is_new])[np.cumsum(is_new) - 1]]])


def _thinned(costs: Sequence[np.ndarray]) -> np.ndarray:
    """A few good points beat most of the others, for far less than sorting them costs."""
    rows, draw = np.arange(len(costs[0])), np.random.default_rng(0)
    for _ in range(_PIVOTS):
        if len(rows) < _FEWEST_TO_THIN:
            break
        trial = draw.integers(len(rows), size=256)
        drawn = np.stack([each[trial] for each in costs])
        pivot = drawn[:, (drawn[:, :, None] <= drawn[:, None]).all(axis=0).sum(axis=1).argmax()]
        no_better, worse = np.ones(len(rows), bool), np.zeros(len(rows), bool)
        for each, value in zip(costs, pivot, strict=True):
            no_better &= each >= value
            worse |= each > value
        kept = np.flatnonzero(~(no_better & worse))
        rows, costs = rows[kept], [each[kept] for each in costs]
    return rows


def _unbeaten(points: np.ndarray) -> np.ndarray:
    """Objectives by distinct points, in lexical order, so that only an earlier point can beat a later one."""
    if len(points) == 2:
        return points[1] < np.append(np.inf, np.minimum.accumulate(points[1]))[:-1]
    kept, front = np.zeros(points.shape[1], bool), points[:, :0]
    for start in range(0, points.shape[1], _BLOCK):
        block = points[:, start : start + _BLOCK]
        beaten = (block[:, :, None] <= block[:, None]).all(axis=0).sum(axis=0) > 1
        for first in range(0, front.shape[1], 8 * _BLOCK):
            beaten |= (front[:, first : first + 8 * _BLOCK, None] <= block[:, None]).all(axis=0).any(axis=0)
        kept[start : start + _BLOCK] = ~beaten
        front = np.hstack([front, block[:, ~beaten]])
    return kept
