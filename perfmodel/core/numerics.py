"""Steps and maxima whose gradients stay finite and useful in float32.

A model calls these hundreds of times. `jax.jit` on them lets JAX trace, batch and differentiate each only once.
"""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from perfmodel.core.monotonic import FALLS, RISES, monotonic

Scalar = Array | float

# Compiled division can land a few float32 ulps above an exact quotient, which `ceil` would round up.
_ROUNDING_SLACK = 4e-7
_TINY = 1e-12


@jax.jit
def larger(first: Scalar, second: Scalar) -> Array:
    """`jnp.maximum`, but a tie's gradient goes to `second`. Sharing it costs two divisions, which XLA won't fuse."""
    return jnp.where(first > second, first, second)


@jax.jit
def smaller(first: Scalar, second: Scalar) -> Array:
    """`jnp.minimum`: the one that `larger` does not take, so a tie's gradient goes to `first`."""
    return jnp.where(first <= second, first, second)


@jax.jit
def materialise(value: Scalar) -> Array:
    """`value` unchanged, for one that many expressions use. It changes speed, never results.

    XLA's CPU compiler copies cheap arithmetic into every loop that needs it, and a backward pass has hundreds
    of loops. It never copies a division, so dividing by a 1 that it cannot see makes it store the value, and
    its cotangent, once. Where to use it is found by timing: see docs/benchmarks.md.
    """
    return _STORED.bind(jnp.asarray(value, jnp.result_type(value, float)))


def _divided_by_one(value: Array) -> Array:
    """The divisor is 1 for any finite `value`, but not a constant that the compiler may fold."""
    return jax.lax.div(value, value * 0 + 1)


# A primitive, as only then can JAX be told that it is linear: a cotangent then hides its own 1, and needs no value.
_STORED = Primitive("stored")
_STORED.def_impl(_divided_by_one)
_STORED.def_abstract_eval(lambda value: value)
ad.deflinear2(_STORED, lambda cotangent, _: [_STORED.bind(cotangent)])
batching.defvectorized(_STORED)
mlir.register_lowering(_STORED, mlir.lower_fun(_divided_by_one, multiple_results=False))


def summed_once(value: Scalar) -> Scalar:
    """`materialise` for the cotangent alone: for a value that is cheap to work out again, but has many uses."""
    return _with_stored_tangent(value) if isinstance(value, jax.core.Tracer) else value


@jax.custom_jvp
def _with_stored_tangent(value: Array) -> Array:
    return value


_with_stored_tangent.defjvp(lambda values, tangents: (_with_stored_tangent(*values), materialise(*tangents)))


@jax.custom_jvp
def _with_trend(stepped: Array, trend: Array) -> Array:
    """The value of `stepped` with the slope of `trend`, since a staircase has no slope of its own."""
    return stepped


@_with_trend.defjvp
def _with_trend_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    return _with_trend(*primals), tangents[1]


@jax.jit
def ceil_with_slope(ratio: Scalar) -> Array:
    """max(1, ceil(ratio)): how many tiles, waves or passes it takes. The gradient is that of max(1, ratio).

    >>> float(ceil_with_slope(2.1)), *(float(jax.grad(ceil_with_slope)(each)) for each in (2.1, 0.4))
    (3.0, 1.0, 0.0)
    """
    ratio = larger(ratio, 1.0)
    return _with_trend(jnp.ceil(ratio * (1 - _ROUNDING_SLACK)), ratio)


@jax.jit
def round_down(ratio: Array) -> Array:
    """floor(ratio), with the gradient of `ratio`."""
    return _with_trend(jnp.floor(ratio * (1 + _ROUNDING_SLACK)), ratio)


def largest(*values: Scalar) -> Array:
    return functools.reduce(larger, values[1:], jnp.asarray(values[0]))


@jax.custom_jvp
def largest_element(values: Array) -> Array:
    """`jnp.max`, with a gradient that is safe under XLA.

    That of `jnp.max` divides by the number of elements that equal the result. XLA may work the elements out a second
    time with other rounding, and the number is then zero.
    """
    return jnp.max(values)


@largest_element.defjvp
def _largest_element_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    most = largest_element(primals[0])
    weights = jnp.where(primals[0] >= most - 1e-6 * jnp.abs(most), 1.0, 0.0)
    return most, (weights * tangents[0]).sum() / larger(weights.sum(), 1.0)


def smallest(*values: Scalar) -> Array:
    return functools.reduce(smaller, values[1:], jnp.asarray(values[0]))


@monotonic(RISES)
def closed_loop_time(unloaded: Scalar, saturated: Scalar, queue: Scalar) -> Array:
    """The time t for each item of a closed loop whose server makes it wait q rho / (1 - rho), at a load rho = y / t.

        t = (x + y + sqrt((x - y)^2 + 4 y q)) / 2

    x is the time without that wait, and y the server's own. The result is never below either.
    """
    spread = (unloaded - saturated) ** 2 + 4 * saturated * queue
    return (unloaded + saturated + jnp.sqrt(spread + (1e-7 * saturated) ** 2 + 1e-30)) / 2


@monotonic(RISES)
def smooth_max(*times: Scalar) -> Array:
    """Return a smooth maximum, the 8-norm: the time through parts in series that work at once.

    It is never below the largest, 9% above it where two tie, and 0.05% above where the second is half
    as large. The exponent is empirical: it rounds the corner, so that a part about to limit has a gradient.
    Terms are scaled by the largest first, as their eighth powers would leave float32's range.
    """
    return _eighth_norm(*times)


def _ratio(time: Scalar, per_scale: Array) -> Array:
    """Their product, which is at most 1. The idle bound keeps XLA from raising a constant time to a power by itself."""
    return jnp.minimum(time * per_scale, 2.0)


@jax.custom_jvp
def _eighth_norm(*times: Scalar) -> Array:
    scale = largest(*times, _TINY)
    per_scale = 1 / scale
    total = sum(_ratio(time, per_scale) ** 8 for time in times)
    return scale * jnp.sqrt(jnp.sqrt(jnp.sqrt(total)))


@_eighth_norm.defjvp
def _eighth_norm_jvp(times: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    """The slope in each term is (term / result)^7."""
    result = _eighth_norm(*times)
    per_result = 1 / larger(result, _TINY)
    return result, jnp.asarray(
        sum(_ratio(time, per_result) ** 7 * tangent for time, tangent in zip(times, tangents, strict=True))
    )


@monotonic(RISES, RISES, FALLS)
def overlapped(first: Scalar, second: Scalar, exponent: Scalar) -> Array:
    """(a^p + b^p)^(1/p): two activities in turn at p = 1, and perfectly overlapped as p grows.

    Either time may be zero.
    """
    return _p_norm(materialise(first), materialise(second), jnp.asarray(exponent, float))


def _p_norm_parts(first: Array, second: Array, exponent: Array) -> tuple[Array, ...]:
    """The norm, then for r = shorter / longer: r, ln r, r^p and ln(norm / longer).

    The outer logarithm and exponential have arguments within [1, 2] and [0, ln 2], where short series reach float32's
    precision in half of the time of XLA's general ones.
    """
    longer = larger(larger(first, second), _TINY)
    ratio = larger(smaller(first, second) / longer, _TINY)
    log_ratio = jnp.log(ratio)
    power = jnp.exp(exponent * log_ratio)
    odd = power / (2 + power)
    growth = 2 * odd * _series(odd * odd, [1 / (2 * n + 1) for n in range(7)]) * (1 / exponent)
    return longer * _series(growth, [1 / math.factorial(n) for n in range(9)]), ratio, log_ratio, power, growth


def _series(value: Array, coefficients: list[float]) -> Scalar:
    first, *rest = coefficients
    return first + value * _series(value, rest) if rest else first


@jax.custom_jvp
def _p_norm(first: Array, second: Array, exponent: Array) -> Array:
    return _p_norm_parts(first, second, exponent)[0]


@_p_norm.defjvp
def _p_norm_jvp(values: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    """The slope in a time t is (t / norm)^(p - 1)."""
    first, second, exponent = values
    norm, ratio, log_ratio, power, growth = _p_norm_parts(*values)
    longer_slope = norm / (larger(larger(first, second), _TINY) * (1 + power))
    shorter_slope, first_is_longer = longer_slope * power / ratio, first > second
    exponent_slope = norm * (power * log_ratio - growth * (1 + power)) / (exponent * (1 + power))
    return norm, (
        jnp.where(first_is_longer, longer_slope, shorter_slope) * tangents[0]
        + jnp.where(first_is_longer, shorter_slope, longer_slope) * tangents[1]
        + exponent_slope * tangents[2]
    )


def multiply_add(total: Scalar, factor: Scalar, amount: Scalar) -> Scalar:
    """total + factor x amount, with nothing traced where the amount is a plain zero, which XLA would not fold."""
    return total if is_zero(amount) else total + factor * amount


def is_zero(amount: Scalar) -> bool:
    """Whether it is known to be zero while tracing."""
    return isinstance(amount, float) and not amount


def indicator(amount: Scalar) -> Array:
    """Return 1 for an amount of one or more and 0 for none, to switch off a fixed cost when there is no work."""
    return jax.lax.stop_gradient(jnp.clip(amount, 0.0, 1.0))
