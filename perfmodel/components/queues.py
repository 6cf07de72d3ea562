"""Queues of requests."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from perfmodel.core.numerics import Scalar, larger, smaller

HALVINGS, Z_99 = 14, 2.326
_POISSON_STEPS = (0.01005, 0.1486, 0.436, 0.823, 1.279, 1.785, 2.33, 2.906)
"""The means from which a Poisson count reaches 1, 2, 3 and so on in one case of a hundred."""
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


def poisson_p99(mean: Scalar) -> Array:
    """Return the 99th percentile of a Poisson count. Each step is a short ramp, and above eight it is Cornish-Fisher's.

    >>> [float(poisson_p99(mean)) for mean in (0.0, 0.1, 1.0)]
    [0.0, 1.0, 4.0]
    """
    few = sum(jnp.clip((mean / step - 0.9) / 0.2, 0.0, 1.0) for step in _POISSON_STEPS)
    return larger(few, jnp.where(mean > _POISSON_STEPS[-1], mean + Z_99 * jnp.sqrt(mean + 1e-9) + 0.74, 0.0))


def settled_population(in_flight: Callable[[Array], Scalar], most: Scalar) -> tuple[Array, Array]:
    """Return the number R at which `in_flight(R)` = R, or `most` if that is less, and whether it is not.

    `in_flight` must not fall as R grows, and must be constant up to 1. Bisection of ln R comes near, and a step of
    Newton's method, with a slope over a tenth of R, then adds both precision and the gradient of the implicit function.
    """
    low, high = jnp.zeros(()), jnp.log(larger(jax.lax.stop_gradient(most), 1.0))
    for _ in range(HALVINGS):
        tried = jnp.exp(middle := (low + high) / 2)
        is_enough = in_flight(tried) <= tried
        low, high = jnp.where(is_enough, low, middle), jnp.where(is_enough, middle, high)
    tried = jnp.exp((low + high) / 2)
    found, further = in_flight(tried), in_flight(tried * (1 + _SLOPE_STEP))
    slope = jax.lax.stop_gradient(jnp.clip((further - found) / (tried * _SLOPE_STEP), 0.0, 0.98))
    root = jnp.where(found < 1, found, tried + (found - tried) / (1 - slope))
    root = larger(root, smaller(found, 1.0))
    return smaller(root, most), root <= most
