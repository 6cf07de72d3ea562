"""Minimises a `Problem` in all of its lanes at once: Adam on a wider loss to find a basin, then L-BFGS.

The loop runs on the host, so that the model is compiled once and progress can be shown. L-BFGS works in coordinates
whitened by the Gauss-Newton curvature, which it renews every few steps: unknowns that trade off would else stall it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from perfmodel.studies.fitting.loss import Local, Problem
from perfmodel.studies.fitting.unknowns import SOFTNESS, Coordinates

ADAM_STEPS = 20
ADAM_OUTLIER_SCALE = 0.5
"""Wide enough that rows still pull when a start is three times off."""
WHITENING_STEPS = 6
LONGEST_STEP = 1.0
"""In the logarithm of any unknown."""
DAMPING = 1e-5
"""Keeps the curvature factorable in float32 where two unknowns act alike."""
TOLERANCE, RELATIVE_TOLERANCE = 1e-4, 1e-7
"""A lane has converged when a Newton step would gain less than this much, plus this share of the loss."""
STALL_TOLERANCE, STALL_RELATIVE_TOLERANCE = 0.1, 0.01
"""The same for one that finds no lower point. At a corner of the model, Newton's step promises a false gain."""

_ADAM = optax.adam(optax.cosine_decay_schedule(0.2, ADAM_STEPS, alpha=0.1), b1=0.6, b2=0.9)
_LBFGS = optax.scale_by_lbfgs(memory_size=WHITENING_STEPS, scale_init_precond=False)


class Minimum(NamedTuple):
    """An entry for each lane."""

    positions: Array
    loss: np.ndarray
    converged: np.ndarray


def descend(problem: Problem, positions: Array, tick: Callable[[], None]) -> Array:
    state = _ADAM.init(positions)
    for _ in range(ADAM_STEPS):
        gradients = problem(positions, ADAM_OUTLIER_SCALE).gradient
        positions, state = _adam_step(problem.coordinates, positions, gradients, state)
        tick()
    return positions


def polish(problem: Problem, positions: Array, iterations: int, tick: Callable[[], None]) -> Minimum:
    """Each iteration tries one point in each lane, and a lane that does not gain enough there tries a nearer one."""
    lanes = _begin(positions, problem(positions))
    for _ in range(iterations):
        if np.asarray(lanes.done).all():
            break
        lanes = _advance(lanes, problem(lanes.trial))
        tick()
    return Minimum(lanes.position, np.asarray(lanes.local.loss), np.asarray(lanes.converged))


@jax.jit
def _adam_step(coordinates: Coordinates, positions: Array, gradients: Array, state: Any) -> tuple[Array, Any]:
    """A position may not go so far past a bound that it loses its slope."""
    updates, state = _ADAM.update(jnp.nan_to_num(gradients), state)
    low, high = coordinates.low[None] - SOFTNESS, coordinates.high[None] + SOFTNESS
    return jnp.clip(positions + updates, low, high), state


class _Search(NamedTuple):
    """L-BFGS since the last whitening."""

    anchor: Array
    factor: Array
    """The lower Cholesky factor of the curvature at `anchor`."""
    memory: Any
    direction: Array


class _Start(NamedTuple):
    position: Array
    local: Local
    search: _Search
    trial: Array
    done: Array
    converged: Array


def _continued(search: _Search, position: Array, local: Local) -> _Search:
    solve = jax.scipy.linalg.solve_triangular
    whitened = (position - search.anchor) @ search.factor
    step, memory = _LBFGS.update(solve(search.factor, local.gradient, lower=True), search.memory, whitened)
    return search._replace(memory=memory, direction=-solve(search.factor.T, step))


def _restarted(position: Array, local: Local) -> _Search:
    """Its first direction is Newton's."""
    factor = jnp.linalg.cholesky(local.curvature + DAMPING * jnp.diag(jnp.diag(local.curvature)))
    return _continued(_Search(position, factor, _LBFGS.init(position), position), position, local)


def _full_step(position: Array, search: _Search) -> Array:
    return position + search.direction * jnp.minimum(1, LONGEST_STEP / jnp.abs(search.direction).max())


def _either(first: Array, if_first: Any, otherwise: Any) -> Any:
    return jax.tree.map(lambda one, other: jnp.where(first, one, other), if_first, otherwise)


@jax.jit
@jax.vmap
def _begin(position: Array, local: Local) -> _Start:
    search = _restarted(position, local)
    return _Start(position, local, search, _full_step(position, search), ~jnp.isfinite(local.loss), jnp.zeros((), bool))


@jax.jit
@jax.vmap
def _advance(lane: _Start, tried: Local) -> _Start:
    step = lane.trial - lane.position
    expected_gain = -lane.local.gradient @ step
    accepted = (tried.loss <= lane.local.loss - 1e-4 * expected_gain) & jnp.isfinite(tried.gradient).all()
    position, local = _either(accepted, (lane.trial, tried), (lane.position, lane.local))
    newton, continued = _restarted(position, local), _continued(lane.search, position, local)

    tolerance, remaining = TOLERANCE + RELATIVE_TOLERANCE * local.loss, -local.gradient @ newton.direction / 2
    exhausted = ~accepted & ~(expected_gain > tolerance)
    stalled = exhausted & (lane.search.memory.count == 1)
    keep_on = accepted & (continued.memory.count <= WHITENING_STEPS) & (local.gradient @ continued.direction < 0)
    backtrack = ~accepted & ~exhausted
    search = _either(backtrack, lane.search, _either(keep_on, continued, newton))
    trial = jnp.where(backtrack, position + step / 4, _full_step(position, search))
    is_near = remaining < STALL_TOLERANCE + STALL_RELATIVE_TOLERANCE * local.loss
    converged = (remaining < tolerance) | (stalled & is_near)
    return _either(lane.done, lane, _Start(position, local, search, trial, converged | stalled, converged))
