"""Branch and bound over one variant's grid: drop the boxes that the bounds rule out, and halve the others."""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from perfmodel.studies.exact.bounded_model import BoundedModel, Hopes
from perfmodel.studies.exact.grid import Boxes, Points, SortedGrid, halves, open_axes, points_in, volumes
from perfmodel.studies.exact.incumbents import Incumbents

BOXES_AT_ONCE = 2**13
LARGEST_LISTED = 12
"""Evaluating so many points costs less than bounding the parts of their box."""
PROBED_BOXES = 32
"""Of each batch. Each is halved across every axis, to learn which cut tightens the bounds of its neighbours most."""
_BATCH_WEIGHT, _LEAST_WORTH = 0.3, 0.01
_BRED_AT_ONCE = 2**11
_SEEN_OF_A_GENERATION = 2**8


class _Outcome(NamedTuple):
    """Of one batch of boxes."""

    halves: Boxes
    settled: float
    evaluations: int
    candidates: tuple[Points, np.ndarray]
    """Feasible points that the incumbents do not beat, and their costs."""


class Branching:
    """It goes depth first, so its memory does not grow with the grid."""

    def __init__(self, model: BoundedModel, variant: int, grid: SortedGrid, best: Incumbents) -> None:
        self._model, self._variant, self._grid, self._best = model, variant, grid, best
        self._draw, self._waiting = np.random.default_rng(variant), [grid.whole]
        self.settled, self.evaluations = 0.0, 0
        """The points that are accounted for, and the points and boxes that were evaluated."""
        self.seen = np.zeros((1 + len(grid.paths), 0), np.int32)
        """Some of the designs that were evaluated: for each, its variant and then its point."""

    @property
    def is_done(self) -> bool:
        return not self._waiting

    def _candidates(self, points: Points) -> tuple[Points, np.ndarray]:
        columns, goal = self._model.at(points), self._best.goal
        rows = np.flatnonzero(goal.feasible(columns))
        costs = np.array(goal.costs(columns)).take(rows, axis=1)
        is_kept = ~self._best.beat(costs)
        return points[:, rows[is_kept]], costs[:, is_kept]

    def evaluate(self, points: Points, remembered: int) -> None:
        """Offer the points to the incumbents, and keep the first few."""
        self._best.offer(self._variant, *self._candidates(points))
        self.evaluations += points.shape[1]
        self.seen = np.hstack([self.seen, np.insert(points[:, :remembered], 0, self._variant, axis=0)])

    def breed(self, is_late: Callable[[], bool]) -> None:
        """Find good designs by evolution, as the bounds rule out only what such designs beat."""
        sizes, draw = self._grid.sizes[:, None], self._draw
        shape = len(sizes), int(min(_BRED_AT_ONCE, self._grid.points // 8 + 1))
        parents = draw.integers(sizes, size=shape, dtype=np.int32)
        self.evaluate(parents, _BRED_AT_ONCE)
        for _ in range(max(2 * (self._grid.points.bit_length() - _BRED_AT_ONCE.bit_length()), 1)):
            if is_late():
                return
            if (found := self._best.designs[1:]).size:
                parents = found
            first = draw.integers(parents.shape[1], size=shape[1])
            near = np.clip(first + draw.integers(-8, 9, shape[1]), 0, parents.shape[1] - 1)
            children = np.where(draw.random(shape) < 0.25, parents[:, near], parents[:, first])
            steps = np.ceil(sizes ** draw.random(shape) * draw.random(shape)) * draw.choice([-1, 1], shape)
            moved = draw.random(shape) < draw.uniform(1, 4, shape[1]) / len(sizes)
            children = np.clip(children + moved * steps, 0, sizes - 1).astype(np.int32)
            self.evaluate(children, _SEEN_OF_A_GENERATION)

    def step(self, pool: Executor, threads: int) -> None:
        """Settle or halve a batch of boxes on each thread. All meet the same incumbents, so a run can be repeated."""
        batches = [self._next_batch() for _ in range(threads) if self._waiting]
        outcomes = list((pool.map if len(batches) > 1 else map)(self._searched, batches))
        for each in reversed(outcomes):
            self._waiting += [each.halves] * bool(each.halves.size)
            self.settled += each.settled
            self.evaluations += each.evaluations
        self._best.offer(self._variant, *map(np.hstack, zip(*(each.candidates for each in outcomes), strict=True)))

    def _searched(self, boxes: Boxes) -> _Outcome:
        hopes, sizes, evaluations = self._hopes(boxes), volumes(boxes), boxes.shape[2]
        is_open = boxes[0] != boxes[1]
        is_flat = np.array([~is_open[axes].any(axis=0) for axes in self._model.axes_of_objectives[: len(hopes.costs)]])
        is_settled = self._best.rule_out(hopes, is_flat)
        if (tied := np.flatnonzero(is_flat[0] & ~is_settled)).size:
            is_settled[tied] = self._best.tie_and_come_later(self._variant, boxes[..., tied], hopes.costs[:, tied])
        is_listed = ~is_settled & (sizes <= LARGEST_LISTED)
        points = points_in(boxes.compress(is_listed, axis=2), sizes[is_listed])
        if (boxes := boxes.compress(~(is_settled | is_listed), axis=2)).size:
            axes, probing = self._axes_to_cut(boxes)
            boxes, evaluations = halves(boxes, axes), evaluations + probing
        return _Outcome(
            boxes, sizes[is_settled | is_listed].sum(), evaluations + points.shape[1], self._candidates(points)
        )

    def _next_batch(self) -> Boxes:
        taken, count = list[Boxes](), 0
        while self._waiting and count < BOXES_AT_ONCE:
            last, room = self._waiting.pop(), BOXES_AT_ONCE - count
            self._waiting += [last[..., room:]] * (last.shape[2] > room)
            taken.append(last[..., :room])
            count += taken[-1].shape[2]
        return np.concatenate(taken, axis=2)

    def _hopes(self, boxes: Boxes) -> Hopes:
        hopes = self._model.over(boxes)
        return hopes._replace(costs=hopes.costs[: len(self._best.goal.objectives)])

    def _axes_to_cut(self, boxes: Boxes) -> tuple[np.ndarray, int]:
        """Take the axis whose width, times what a unit of it was worth in the nearest probed box, is largest.

        A cut is worth the shares of the way to being ruled out by which it moves the two halves. The number of boxes
        that were bounded for this is returned too.
        """
        axes, count = open_axes(boxes), boxes.shape[2]
        widths, probes = self._grid.widths(boxes, axes), min(PROBED_BOXES, -(-count // 8))
        groups, probed = np.arange(count) * probes // count, (2 * np.arange(probes) + 1) * count // (2 * probes)
        cut = halves(np.repeat(boxes.take(probed, axis=2), len(axes), axis=2), np.tile(axes, probes))
        nearness = self._best.nearness(self._hopes(np.concatenate([cut, boxes[..., probed]], axis=2)))
        before, after = nearness[:, -probes:], nearness[:, :-probes].reshape(-1, probes, len(axes), 2)
        gains = (1 - after / np.minimum(before, -1e-6)[..., None, None]).sum(axis=(0, 3)).T
        gains = np.maximum(gains, 0)
        gains /= np.maximum(gains.max(axis=0), 1e-12)
        own = widths[:, probed]
        worth = gains / np.maximum(own, 1e-9) * own.max(axis=0)
        mean = worth.sum(axis=1, keepdims=True) / np.maximum((own > 0).sum(axis=1, keepdims=True), 1)
        worth = np.where(own > 0, worth, mean) + _BATCH_WEIGHT * mean + _LEAST_WORTH
        return axes[(widths * worth.astype(np.float32).take(groups, axis=1)).argmax(axis=0)], nearness.shape[1]
