"""One variant's model for the optimiser: exact designs and relaxed gradients, in lanes, with a count of both."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from perfmodel.chips.figures import memory_capacity_bytes
from perfmodel.components.numerics import larger
from perfmodel.studies.designs.evaluator import Columns, joined
from perfmodel.studies.designs.goal import Goal
from perfmodel.studies.designs.study import VERDICTS, Study
from perfmodel.studies.search import scores
from perfmodel.studies.search.box import Box

LANES = 32
PENALTY = 12.0
"""On the square of a limit's logarithmic excess."""
_ADAM = optax.scale_by_adam(b1=0.7, b2=0.9)


class Aim(NamedTuple):
    """What each lane minimises."""

    weights: np.ndarray
    """Lanes by objectives."""
    ideal: np.ndarray


class Model:
    def __init__(self, study: Study, variant: int, box: Box) -> None:
        self._study, self._number, self._variant, self._box = study, variant, study.variants[variant], box
        self._exact = jax.jit(jax.vmap(lambda design: self._outcome(dict(zip(box.paths, design, strict=True)))))
        self._step = jax.jit(jax.vmap(self._lane_step, in_axes=(0, 0, 0, 0, 0, None, None, None)))
        self._seen: list[Columns] = []
        self.evaluations = 0

    @property
    def seen(self) -> Columns:
        """Every real design evaluated so far."""
        self._seen = [joined(self._seen)]
        return self._seen[0]

    def exact(self, places: np.ndarray) -> Columns:
        """`places` has whole sets of lanes."""
        designs = self._box.designs(places)
        found = joined([jax.device_get(self._exact(each)) for each in np.split(designs, len(designs) // LANES)])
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
        moving = np.broadcast_to(~held, places.shape).astype(np.float32)
        place, bounds = jnp.asarray(places, float), scores.bounds_of(goal)
        state, multipliers = jax.vmap(_ADAM.init)(place), jnp.zeros((LANES, len(bounds) + 1))
        for step in range(steps):
            length = rate * (0.03 + 0.97 * (1 + np.cos(np.pi * step / steps)) / 2)
            place, state, multipliers = self._step(place, state, multipliers, moving, *aim, bounds, np.float32(length))
        self.evaluations += steps * LANES
        return np.asarray(place, float)

    def _outcome(self, values: dict[str, Array]) -> dict[str, Array]:
        found = self._variant.outcome(values)
        capacity_bytes = larger(memory_capacity_bytes(self._variant.design(self._variant.completed(values)[0])[0]), 1.0)
        taken_bytes = found.get("memory_needed_bytes", 0.0) + found.get("memory_reserved_bytes", 0.0)
        return found | {scores.MEMORY: taken_bytes / capacity_bytes}

    def _lane_step(
        self, place: Array, state: optax.OptState, multipliers: Array, moving: Array, weights: Array, ideal: Array,
        bounds: Array, length: Array,
    ) -> tuple[Array, optax.OptState, Array]:  # fmt: skip
        def loss(place: Array) -> tuple[Array, Array]:
            goal, found = self._study.goal, self._outcome(self._box.values(place))
            costs, excesses = scores.log_costs(goal, found, jnp), scores.log_excesses(goal, bounds, found, jnp)
            pressure = jnp.maximum(multipliers + PENALTY * excesses, 0)
            return scores.scalar_cost(costs, weights, ideal, jnp) + (pressure**2).sum() / (2 * PENALTY), pressure

        gradient, pressure = jax.grad(loss, has_aux=True)(place)
        direction, state = _ADAM.update(jnp.nan_to_num(gradient, posinf=0, neginf=0), state)
        # Just inside the box, where a coordinate keeps its slope.
        moved = jnp.where(moving > 0, jnp.clip(place - length * direction, 1e-6, 1 - 1e-6), place)
        return moved, state, 0.8 * multipliers + 0.2 * jnp.nan_to_num(pressure, posinf=0)
