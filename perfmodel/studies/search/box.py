"""A study's numeric axes as the unit box in which the optimiser moves."""

import copy
from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.hardware.standards import Offer
from perfmodel.studies.designs.space import Axis, Span

_MOST_KNOTS = 64


class Box:
    """A range is logarithmic unless it reaches zero. A list's values are evenly spaced, and relaxed between them."""

    def __init__(self, axes: Mapping[str, Axis]) -> None:
        self.paths = list(axes)
        self._knots = [np.unique([axis.start, axis.stop] if isinstance(axis, Span) else axis) for axis in axes.values()]
        self._listed = [not isinstance(axis, Span) for axis in axes.values()]
        self.discrete = np.array([not isinstance(axis, Span) or axis.whole for axis in axes.values()], bool)
        self._offers: Mapping[str, Offer] = {}

    def within(self, offers: Mapping[str, Offer]) -> "Box":
        """With the same places, but whose designs take only values that are on offer, where an axis has any."""
        box = copy.copy(self)
        box._offers = offers
        return box

    @property
    def restricted(self) -> np.ndarray:
        return np.array([path in self._offers for path in self.paths])

    def values(self, place: Array) -> dict[str, Array]:
        """Differentiable, with counts relaxed."""
        values = {}
        for index, (path, knots) in enumerate(zip(self.paths, self._knots, strict=True)):
            along = _interpolated(place[index], _scaled(knots, knots))
            values[path] = jnp.exp(along) if knots[0] > 0 else along
        return values

    def designs(self, places: np.ndarray) -> np.ndarray:
        """The nearest real designs, as float32 values: whole counts, and only values that a list has."""
        designs = np.empty(places.shape, np.float32)
        for index, knots in enumerate(self._knots):
            share = np.clip(places[:, index], 0, 1)
            if self._listed[index]:
                designs[:, index] = knots[np.round(share * (len(knots) - 1)).astype(int)]
                continue
            along = np.interp(share, np.linspace(0, 1, len(knots)), _scaled(knots, knots))
            value = np.clip(np.exp(along) if knots[0] > 0 else along, knots[0], knots[-1])
            designs[:, index] = np.round(value) if self.discrete[index] else value
        for index in np.flatnonzero(self.restricted).tolist():
            designs[:, index] = self._nearest_offered(index, designs[:, index])
        return designs

    def _nearest_offered(self, index: int, values: np.ndarray) -> np.ndarray:
        offer, knots = self._offers[self.paths[index]], self._knots[index]
        options = knots if self._listed[index] else np.array([*knots, *offer.values], float)
        options = options[offer.has(options) & (knots[0] <= options) & (options <= knots[-1])]
        if not len(options):
            return values
        return np.where(offer.has(values), values, options[np.abs(values[:, None] - options).argmin(axis=1)])

    def places(self, designs: np.ndarray) -> np.ndarray:
        places = np.empty(designs.shape)
        for index, knots in enumerate(self._knots):
            scaled = _scaled(designs[:, index].astype(float), knots)
            places[:, index] = np.interp(scaled, _scaled(knots, knots), np.linspace(0, 1, len(knots)))
        return places

    def least_steps(self, places: np.ndarray) -> np.ndarray:
        """How far a discrete coordinate must move to reach its next value; zero for the others."""
        steps, designs = np.zeros(places.shape), self.designs(places)
        for index, knots in enumerate(self._knots):
            if self._listed[index]:
                steps[:, index] = 1 / max(len(knots) - 1, 1)
            elif self.discrete[index] and len(knots) > 1:
                one = np.log1p(1 / designs[:, index]) if knots[0] > 0 else 1.0
                steps[:, index] = one / np.ptp(_scaled(knots, knots))
        return steps


def _interpolated(share: Array, heights: np.ndarray) -> Array:
    """Interpolate between evenly spaced heights, without the traced index that `jnp.interp` would need.

    Of a long list, evenly spread entries give the trend.
    """
    kept = np.unique(np.linspace(0, len(heights) - 1, _MOST_KNOTS).round().astype(int))
    ends, rises = kept / max(len(heights) - 1, 1), np.diff(heights[kept])
    along = (share - ends[:-1]) / np.diff(ends)
    return heights[0] + (jnp.where(along < 0, 0, jnp.where(along < 1, along, 1)) * rises).sum()


def _scaled(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    return np.log(values) if knots[0] > 0 else values
