"""Branch and bound over one variant's grid: drop the boxes that the bounds rule out, and halve the others."""

from collections.abc import Callable

import numpy as np

from perfmodel.studies.exact.bounded_model import BoundedModel, Hopes
from perfmodel.studies.exact.grid import Boxes, Points, SortedGrid, volumes
from perfmodel.studies.exact.incumbents import Incumbents

BOXES_AT_ONCE = 2**13
PROBED_BOXES = 32
"""Of each batch. Each is halved across every axis, to learn which cut tightens the bounds of its neighbours most."""
_BATCH_WEIGHT, _LEAST_WORTH = 0.3, 0.01
_BRED_AT_ONCE = 2**11
_SEEN_OF_A_GENERATION = 2**8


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

    def evaluate(self, points: Points, remembered: int = 0) -> None:
        """Offer the points to the incumbents, and keep the first few."""
        columns, goal = self._model.at(points), self._best.goal
        costs, feasible = np.array(goal.costs(columns)), goal.feasible(columns)
        self._best.offer(self._variant, points[:, feasible], costs[:, feasible])
        self.evaluations += points.shape[1]
        if remembered:
            kept = np.insert(points[:, :remembered], 0, self._variant, axis=0)
            self.seen = np.hstack([self.seen, kept])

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

    def step(self) -> None:
        """Settle or halve one batch of boxes."""
        boxes = self._next_batch()
        sizes = volumes(boxes)
        if (is_small := sizes <= 2).any():  # evaluating both points costs less than bounding them
            self.evaluate(np.hstack([boxes[0][:, is_small], boxes[1][:, sizes == 2]]))
            self.settled += sizes[is_small].sum()
            boxes, sizes = boxes[..., ~is_small], sizes[~is_small]
        if not len(sizes):
            return
        hopes, objectives = self._hopes(boxes), len(self._best.goal.objectives)
        is_flat = ~(self._model.axes_of_objectives[:objectives] @ (boxes[0] != boxes[1]))
        is_settled = self._best.rule_out(hopes, is_flat)
        if (tied := np.flatnonzero(is_flat[0] & ~is_settled)).size:
            is_settled[tied] = self._best.tie_and_come_later(self._variant, boxes[..., tied], hopes.costs[:, tied])
        self.settled += sizes[is_settled].sum()
        if not is_settled.all():
            boxes = boxes[..., ~is_settled]
            self._waiting.append(self._grid.halves(boxes, self._axes_to_cut(boxes)))

    def _next_batch(self) -> Boxes:
        taken, count = list[Boxes](), 0
        while self._waiting and count < BOXES_AT_ONCE:
            last, room = self._waiting.pop(), BOXES_AT_ONCE - count
            self._waiting += [last[..., room:]] * (last.shape[2] > room)
            taken.append(last[..., :room])
            count += taken[-1].shape[2]
        return np.concatenate(taken, axis=2)

    def _hopes(self, boxes: Boxes) -> Hopes:
        self.evaluations += boxes.shape[2]
        hopes = self._model.over(boxes)
        return hopes._replace(costs=hopes.costs[: len(self._best.goal.objectives)])

    def _axes_to_cut(self, boxes: Boxes) -> np.ndarray:
        """Take the axis whose width, times what a unit of it was worth in the nearest probed box, is largest.

        A cut is worth the shares of the way to being ruled out by which it moves the two halves.
        """
        widths, (_, axes, count) = self._grid.widths(boxes), boxes.shape
        probes = min(PROBED_BOXES, -(-count // 8))
        groups, probed = np.arange(count) * probes // count, (2 * np.arange(probes) + 1) * count // (2 * probes)
        halves = self._grid.halves(np.repeat(boxes[..., probed], axes, axis=2), np.tile(np.arange(axes), probes))
        nearness = self._best.nearness(self._hopes(np.concatenate([halves, boxes[..., probed]], axis=2)))
        before, after = nearness[:, -probes:], nearness[:, :-probes].reshape(-1, probes, axes, 2)
        gains = (1 - after / np.minimum(before, -1e-6)[..., None, None]).sum(axis=(0, 3)).T
        gains = np.maximum(gains, 0)
        gains /= np.maximum(gains.max(axis=0), 1e-12)
        own = widths[:, probed]
        worth = gains / np.maximum(own, 1e-9) * own.max(axis=0)
        mean = worth.sum(axis=1, keepdims=True) / np.maximum((own > 0).sum(axis=1, keepdims=True), 1)
        worth = np.where(own > 0, worth, mean) + _BATCH_WEIGHT * mean + _LEAST_WORTH
        return (widths * worth.astype(np.float32)[:, groups]).argmax(axis=0)
