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
        return [values.take(places, mode="clip") for values, places in zip(self._values, points, strict=True)]

    def listed_places(self, points: Points) -> np.ndarray:
        """Return the places along the axes as the study lists them, which give the order of a sweep's points."""
        return np.array([order.take(places) for order, places in zip(self._orders, points, strict=True)])

    def earliest(self, boxes: Boxes) -> np.ndarray:
        """Return listed places that come no later than those of any point in each box."""
        is_ordered = np.array([len(set(np.diff(each))) < 2 for each in self._orders])
        first, last = map(self.listed_places, boxes)
        return np.where(is_ordered[:, None] | (first == last), np.minimum(first, last), 0)

    def widths(self, boxes: Boxes, axes: np.ndarray) -> np.ndarray:
        """Return these axes by boxes: the share of each that a box spans, which is zero only for a single value."""
        ends = (self._spans[axis].take(boxes[:, axis], mode="clip") for axis in axes)
        return np.array([last - first for first, last in ends])


def halves(boxes: Boxes, axes: np.ndarray) -> Boxes:
    """Cut each box across one axis. Its two halves come next to each other."""
    places, both = axes * boxes.shape[2] + np.arange(boxes.shape[2]), np.empty((*boxes.shape, 2), boxes.dtype)
    firsts, lasts = (each.take(places) for each in boxes)
    both[..., 0] = both[..., 1] = boxes
    both[1].put(2 * places, middles := (firsts + lasts) // 2)
    both[0].put(2 * places + 1, np.minimum(middles + 1, lasts))
    return both.reshape(*boxes.shape[:2], -1)


def open_axes(boxes: Boxes) -> np.ndarray:
    """Return the axes along which some box has more than one value."""
    return np.flatnonzero((boxes[0] != boxes[1]).any(axis=1))


def volumes(boxes: Boxes) -> np.ndarray:
    return np.prod(boxes[1] - boxes[0] + 1, axis=0, dtype=float)


def points_in(boxes: Boxes, sizes: np.ndarray) -> Points:
    """Return every point of some small boxes, given their volumes. The quotients are exact in float32."""
    counts = sizes.astype(int)
    points = np.repeat(boxes[0], counts, axis=1)
    rest = (np.arange(points.shape[1]) - np.repeat(np.cumsum(counts) - counts, counts)).astype(np.float32)
    for axis in open_axes(boxes):
        lengths = np.repeat((boxes[1, axis] - boxes[0, axis] + 1).astype(np.float32), counts)
        quotients = np.floor(rest / lengths)
        points[axis] += (rest - quotients * lengths).astype(points.dtype)
        rest = quotients
    return points


def _spans(values: np.ndarray) -> np.ndarray:
    """Return a strictly rising position from 0 to 1 for each value, by its logarithm where all are positive."""
    scaled = np.log(values, dtype=float) if values[0] > 0 else values.astype(float)
    shares = (scaled - scaled[0]) / max(scaled[-1] - scaled[0], 1e-30)
    return (0.9 * shares + 0.1 * np.linspace(0, 1, len(values))).astype(np.float32)
