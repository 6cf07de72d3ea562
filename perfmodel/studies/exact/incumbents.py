"""The best designs found so far, and which boxes they rule out."""

import numpy as np

from perfmodel.studies.designs.goal import Goal
from perfmodel.studies.exact.bounded_model import Hopes
from perfmodel.studies.exact.grid import Points, SortedGrid
from perfmodel.studies.results.pareto import front_rows

SLACK = 1e-5
"""The share by which a bound must clear a limit or a rival. It covers the rounding by which a bound can be passed."""
_RIVALS_AT_ONCE = 64
_TINY, _FARTHEST = 1e-30, 12.0


class Incumbents:
    """With one objective, the `kept` best feasible designs; with several, their front. Of equals, the earlier leads."""

    def __init__(self, goal: Goal, grid: SortedGrid, kept: int) -> None:
        self.goal, self._grid, self._kept = goal, grid, kept
        self._bounds = np.array([each.bound if each.upper else -each.bound for each in goal.enforced])[:, None]
        self.costs = np.zeros((len(goal.objectives), 0), np.float32)
        """Objectives by designs, in the order of the first."""
        self.designs = np.zeros((1 + len(grid.paths), 0), np.int32)
        """For each, its variant and then its point."""

    def offer(self, variant: int, points: Points, costs: np.ndarray) -> None:
        """Take in feasible designs, of which some may be here already."""
        if not points.size:
            return
        designs = np.hstack([self.designs, np.insert(points, 0, variant, axis=0)])
        costs = np.hstack([self.costs, costs])
        order = np.lexsort([*self.sweep_order(designs)[::-1], costs[0]])
        order = order[np.append(True, (designs[:, order[1:]] != designs[:, order[:-1]]).any(axis=0))]
        order = order[: self._kept] if len(costs) == 1 else order[front_rows(list(costs[:, order]))]
        self.costs, self.designs = costs.take(order, axis=1), designs.take(order, axis=1)

    def sweep_order(self, designs: np.ndarray) -> np.ndarray:
        """Return digits by designs, whose lexical order is that in which a sweep meets them."""
        return np.vstack([designs[0], self._grid.listed_places(designs[1:])])

    def rule_out(self, hopes: Hopes, is_flat: np.ndarray) -> np.ndarray:
        """Return which boxes surely hold nothing better. `is_flat` marks an objective that no point changes."""
        with np.errstate(invalid="ignore"):
            ruled_out = ~hopes.may_fit | (hopes.limited - SLACK * np.abs(hopes.limited) > self._bounds).any(axis=0)
            ruled_out |= self.beat(np.where(is_flat, hopes.costs, hopes.costs - SLACK * np.abs(hopes.costs)))
        return ruled_out | ~hopes.may_be_standard if self.goal.standard_only else ruled_out

    def tie_and_come_later(self, variant: int, boxes: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """Return which flat boxes can at best equal the last design kept, and come after it in a sweep."""
        if len(self.costs) > 1 or self.costs.shape[1] < self._kept:
            return np.zeros(boxes.shape[2], bool)
        digits = np.vstack([np.full(boxes.shape[2], variant), self._grid.earliest(boxes)])
        later = digits - self.sweep_order(self.designs[:, -1:])
        return (costs[0] >= self.costs[0, -1]) & (later[(later != 0).argmax(axis=0), np.arange(len(costs[0]))] > 0)

    def beat(self, costs: np.ndarray) -> np.ndarray:
        """Whether designs of these costs would be dropped. Every comparison with a NaN is false, so it never is."""
        own = self.costs
        if len(own) == 1 or not own.size:
            return costs[0] > (own[0, -1] if own.shape[1] >= self._kept else np.inf)
        if len(own) == 2:  # the front is a staircase, so only one design can be the rival
            rival = own.take(np.searchsorted(own[0], costs[0], "right") - 1, axis=1, mode="clip")
            return np.logical_and((rival <= costs).all(axis=0), (rival < costs).any(axis=0))
        open_rows, blocks = np.arange(costs.shape[1]), -(-own.shape[1] // _RIVALS_AT_ONCE)
        for rivals in (own[:, block::blocks, None] for block in range(blocks)):
            left = costs[:, None, open_rows]
            open_rows = open_rows[~((rivals <= left).all(axis=0) & (rivals < left).any(axis=0)).any(axis=0)]
        return np.isin(np.arange(costs.shape[1]), open_rows, invert=True)

    def nearness(self, hopes: Hopes) -> np.ndarray:
        """Return, for each limit and then for the rivals, the logarithm of how near each box is to being ruled out.

        It is zero where it is ruled out, and below that otherwise. It guides the search, and changes no result.
        """
        with np.errstate(all="ignore"):
            margins = [*(_logarithm(hopes.limited) - _logarithm(self._bounds))]
            costs, own = _logarithm(hopes.costs), _logarithm(self.costs[:, -1:] if len(self.costs) == 1 else self.costs)
            own = own[:, :: max(own.shape[1] // _RIVALS_AT_ONCE, 1)]
            if own.size:
                margins.append((costs[:, None] - own[..., None]).min(axis=0).max(axis=0))
            margins.append(np.where(hopes.may_fit, -np.inf, 0))
        return np.clip(np.nan_to_num(margins, nan=-np.inf), -_FARTHEST, 0)


def _logarithm(values: np.ndarray) -> np.ndarray:
    """Return a function that rises as the logarithm of a positive cost does, and of a negative one's inverse."""
    return np.sign(values) * np.log1p(np.abs(values, dtype=float) / _TINY)
