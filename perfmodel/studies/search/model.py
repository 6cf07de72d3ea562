"""One variant's model for the optimiser: exact designs and relaxed gradients, in lanes, with a count of both."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from perfmodel.core.numerics import larger
from perfmodel.hardware.totals import memory_capacity_bytes
from perfmodel.studies.designs.evaluator import Columns, joined
from perfmodel.studies.designs.goal import Goal
from perfmodel.studies.designs.study import VERDICTS, Study
from perfmodel.studies.search import scores
from perfmodel.studies.search.box import Box
from perfmodel.tape.function import Taped

LANES = 32
PENALTY = 12.0
"""On the square of a limit's logarithmic excess."""
_ADAM = optax.scale_by_adam(b1=0.7, b2=0.9)
_adam_start, _adam_step = Taped(_ADAM.init), Taped(lambda lane: _ADAM.update(*lane))
_USUAL_CALLS = 200


class Aim(NamedTuple):
    """What each lane minimises."""

    weights: np.ndarray
    """Lanes by objectives."""
    ideal: np.ndarray


class Model:
    def __init__(self, study: Study, variant: int, box: Box) -> None:
        self._study, self._number, self._variant, self._box = study, variant, study.variants[variant], box
        self._exact = Taped(lambda design: self._outcome(dict(zip(box.paths, design, strict=True))), calls=_USUAL_CALLS)
        self._loss = Taped(self._lane_loss, calls=_USUAL_CALLS)
        self._seen: list[Columns] = []
        self.evaluations = 0

    @property
    def seen(self) -> Columns:
        """Every real design evaluated so far."""
        self._seen = [joined(self._seen)]
        return self._seen[0]

    def exact(self, places: np.ndarray) -> Columns:
        designs = self._box.designs(places)
        found = self._exact.over(designs)
        columns = dict(zip(self._box.paths, designs.T, strict=True))
        columns |= {name: found[name] for name in (*self._study.metrics, scores.MEMORY, *VERDICTS)}
        columns["variant"] = np.full(len(designs), self._number, np.uint8)
        self._seen.append(columns)
        self.evaluations += len(designs)
        return columns

    def descend(
        self, places: np.ndarray, goal: Goal, aim: Aim, steps: int, rate: float, held: np.ndarray
    ) -> np.ndarray:
        """Adam on an augmented Lagrangian, whose multipliers rise while their limits are broken."""
        place, bounds = places.astype(np.float32), scores.bounds_of(goal)
        state, multipliers = _adam_start.over(place), np.zeros((LANES, len(bounds) + 1), np.float32)
        for step in range(steps):
            traced, leaves, varied = self._loss.traced_over((place, multipliers, aim.weights), aim.ideal, bounds)
            (_, pressure), gradient = traced.with_slopes(leaves, varied, (0,))
            direction, state = _adam_step.over((np.nan_to_num(gradient.T, posinf=0, neginf=0), state))
            length = rate * (0.03 + 0.97 * (1 + math.cos(math.pi * step / steps)) / 2)
            # Just inside the box, where a coordinate keeps its slope.
            place = np.where(held, place, np.clip(place - length * direction, 1e-6, 1 - 1e-6))
            multipliers = 0.8 * multipliers + 0.2 * np.nan_to_num(pressure, posinf=0)
        self.evaluations += steps * LANES
        return np.asarray(place, float)

    def _outcome(self, values: dict[str, Array]) -> dict[str, Array]:
        found = self._variant.outcome(values)
        capacity_bytes = larger(memory_capacity_bytes(self._variant.design(self._variant.completed(values)[0])[0]), 1.0)
        taken_bytes = found.get("memory_needed_bytes", 0.0) + found.get("memory_reserved_bytes", 0.0)
        return found | {scores.MEMORY: taken_bytes / capacity_bytes}

    def _lane_loss(self, lane: tuple[Array, Array, Array], ideal: Array, bounds: Array) -> tuple[Array, Array]:
        """Return the augmented Lagrangian, and the pressure of each limit."""
        (place, multipliers, weights), goal = lane, self._study.goal
        found = self._outcome(self._box.values(place))
        costs, excesses = scores.log_costs(goal, found, jnp), scores.log_excesses(goal, bounds, found, jnp)
        pressure = jnp.maximum(multipliers + PENALTY * excesses, 0)
        return scores.scalar_cost(costs, weights, ideal, jnp) + (pressure**2).sum() / (2 * PENALTY), pressure
