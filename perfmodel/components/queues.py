"""Queues of requests."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from perfmodel.core.numerics import Scalar, larger, smaller

HALVINGS = 10
_SLOPE_STEP = 0.1
_HIGHEST_LOAD = 0.999


def waiting_share(load: Scalar) -> Scalar:
    """Return the mean wait before a server with a fixed time, in units of that time: rho / (2 (1 - rho)).

    That is the Pollaczek-Khinchine formula for random arrivals. At a load of 1 or more it is large, but finite.

    >>> float(waiting_share(0.5))
    0.5
    """
    load = smaller(load, _HIGHEST_LOAD)
    return load / (2 * (1 - load))


def settled_population(in_flight: Callable[[Array], Array], most: Scalar) -> tuple[Array, Array]:
    """Return the number R at which `in_flight(R)` = R, or `most` if that is less, and whether it is not.

    `in_flight` must not fall as R grows, and must be constant up to 1. Bisection of ln R comes near, and a step of
    Newton's method, with a slope over a tenth of R, then adds both precision and the gradient of the implicit function.
    """

    def step(ends: Array, number: Array) -> tuple[Array, tuple[Array, Array]]:
        middle = ends.mean()
        tried = jnp.exp(middle) * jnp.where(number > HALVINGS, 1 + _SLOPE_STEP, 1.0)
        found = in_flight(tried)
        halved = ends.at[(found <= tried).astype(int)].set(middle)
        return jnp.where(number < HALVINGS, halved, ends), (tried, found)

    ends = jnp.stack([jnp.zeros(()), jnp.log(larger(jax.lax.stop_gradient(most), 1.0))])
    tried, found = jax.lax.scan(step, ends, jnp.arange(HALVINGS + 2))[1]
    slope = jax.lax.stop_gradient(jnp.clip((found[-1] - found[-2]) / (tried[-1] - tried[-2]), 0.0, 0.98))
    root = jnp.where(found[-2] < 1, found[-2], tried[-2] + (found[-2] - tried[-2]) / (1 - slope))
    root = larger(root, smaller(found[-2], 1.0))
    return smaller(root, most), root <= most
