"""A study's grid with each axis in rising order, and boxes in it."""

import numpy as np

from perfmodel.studies.designs.space import FullGrid

Points = np.ndarray
"""Axes by points: each point's place along each sorted axis."""
Boxes = np.ndarray
"""Two `Points` in one array: each box's first and its last."""


class SortedGrid:
    def __init__(self, grid: FullGrid) -> None:
        self.paths, self.points = list(grid.axes), grid.points
        self._orders = [np.argsort(values, kind="stable") for values in grid.axes.values()]
        self._values = [np.sort(np.array(values, np.float32)) for values in grid.axes.values()]
        self.sizes = np.array([len(each) for each in self._values], np.int32)
        self._spans = list(map(_spans, self._values))

    @property
    def whole(self) -> Boxes:
        return np.stack([np.zeros_like(self.sizes), self.sizes - 1])[..., None]

    @property
    def ends(self) -> list[tuple[float, float]]:
        return [(each[0], each[-1]) for each in self._values]

    def values(self, points: Points) -> list[np.ndarray]:
        return [values.take(places) for values, places in zip(self._values, points, strict=True)]

    def listed_places(self, points: Points) -> np.ndarray:
        """Return the places along the axes as the study lists them, which give the order of a sweep's points."""
        return np.array([order.take(places) for order, places in zip(self._orders, points, strict=True)])

    def earliest(self, boxes: Boxes) -> np.ndarray:
        """Return listed places that come no later than those of any point in each box."""
        is_ordered = np.array([len(set(np.diff(each))) < 2 for each in self._orders])
        first, last = map(self.listed_places, boxes)
        return np.where(is_ordered[:, None] | (first == last), np.minimum(first, last), 0)

    def widths(self, boxes: Boxes) -> np.ndarray:
        """Return axes by boxes: the share of each axis that a box spans, which is zero only for a single value."""
        return np.array(
            [spans.take(last) - spans.take(first) for spans, first, last in zip(self._spans, *boxes, strict=True)]
        )

    def halves(self, boxes: Boxes, axes: np.ndarray) -> Boxes:
        """Cut each box across one axis. Its two halves come next to each other."""
        each = np.arange(boxes.shape[2])
        middles, halves = (boxes[0, axes, each] + boxes[1, axes, each]) // 2, np.repeat(boxes, 2, axis=2)
        halves[1, axes, 2 * each], halves[0, axes, 2 * each + 1] = (
            middles,
            np.minimum(middles + 1, boxes[1, axes, each]),
        )
        return halves


def volumes(boxes: Boxes) -> np.ndarray:
    return np.prod(boxes[1] - boxes[0] + 1, axis=0, dtype=float)


def _spans(values: np.ndarray) -> np.ndarray:
    """Return a strictly rising position from 0 to 1 for each value, by its logarithm where all are positive."""
    scaled = np.log(values, dtype=float) if values[0] > 0 else values.astype(float)
    shares = (scaled - scaled[0]) / max(scaled[-1] - scaled[0], 1e-30)
    return (0.9 * shares + 0.1 * np.linspace(0, 1, len(values))).astype(np.float32)
