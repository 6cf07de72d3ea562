"""The tape on small functions: against JAX, between its two ways of running, and where it must give up."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmodel.tape.flatten import flatten
from perfmodel.tape.function import Taped
from perfmodel.tape.interpreter import Interpreter
from perfmodel.tape.native import NativeLoop
from perfmodel.tape.rewriting import runnable


@jax.custom_jvp
def staircase(x):
    return jnp.ceil(x)


staircase.defjvps(lambda change, _, x: 3 * change)


def scanned(x, y):
    def step(carry, weight):
        return jnp.maximum(carry * weight + y, x), carry

    last, earlier = jax.lax.scan(step, x, jnp.array([0.5, -1.0, 2.0]), reverse=True)
    return last + (earlier * jnp.arange(3.0)).sum()


FUNCTIONS = {
    "arithmetic": lambda x, y: (x - y) * (x + 2) / (y * y + 1) - x**3,
    "roots and powers": lambda x, y: (
        jnp.sqrt(jnp.abs(x) + 1) + (jnp.abs(y) + 0.5) ** (x / 4) * jax.lax.rsqrt(y * y + 1)
    ),
    "exponentials": lambda x, y: jnp.exp(x / 3) + jnp.log1p(y * y) + jnp.expm1(-jnp.abs(y)) + jnp.log(x * x + 1),
    "steps": lambda x, y: jnp.floor(x) * y + jnp.ceil(y) * x + jnp.round(x * y) + x % 3,
    "choices": lambda x, y: jnp.where((x > y) & ~(y > 2), jnp.minimum(x, 1), jnp.clip(y, -1, x * x)),
    "arrays": lambda x, y: (jnp.stack([x, y, x * y])[::-1].cumsum().at[1].add(y) * jnp.arange(3.0)).max(),
    "traced index": lambda x, y: jnp.stack([x, y, x * y])[(x > y).astype(int) + (x > 0).astype(int)],
    "scan": scanned,
    "own derivative": lambda x, y: staircase(x * y) + jax.lax.stop_gradient(x) * y,
    "cancelling sums": lambda x, y: jnp.maximum(x + y * y, x + 1) - x,
}
each_function = pytest.mark.parametrize("name", FUNCTIONS)


def tape_of(function, inputs=2):
    return flatten(jax.make_jaxpr(function)(*np.ones(inputs, np.float32)))


@each_function
def test_values_and_slopes_are_those_of_jax(name):
    x, y = np.random.default_rng(0).uniform(-6, 6, (2, 500)).astype(np.float32)
    traced, leaves = Taped(FUNCTIONS[name]).traced(x[0], y[0])
    assert traced.obstacle == ""
    values, slopes = traced.with_slopes(leaves, {0: x, 1: y}, (0, 1))
    expected = jax.jit(jax.vmap(jax.value_and_grad(FUNCTIONS[name], (0, 1))))(x, y)
    np.testing.assert_allclose(values, expected[0], rtol=1e-5, atol=2e-5)
    np.testing.assert_allclose(slopes, expected[1], rtol=1e-5, atol=2e-5)


@each_function
def test_the_compiled_loop_gives_the_interpreters_very_bits(name):
    tape, odd = runnable(tape_of(FUNCTIONS[name])), [0, 1, -1, 0.5, 1e30, -1e30, np.inf, -np.inf, np.nan]
    inputs = np.hstack([np.random.default_rng(0).normal(0, 5, (2, 1001)), np.reshape(np.meshgrid(odd, odd), (2, -1))])
    inputs = inputs.astype(np.float32)
    np.testing.assert_array_equal(NativeLoop(tape)(inputs), Interpreter(tape)(list(inputs), inputs.shape[1]))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("exp", np.linspace(-87, 88, 20_001)),
        ("log", np.r_[np.geomspace(2e-38, 1e38, 20_001), np.linspace(0.5, 2, 20_001)]),
        ("expm1", np.r_[np.geomspace(1e-30, 80, 10_001), -np.geomspace(1e-30, 80, 10_001)]),
        ("tanh", np.r_[np.geomspace(1e-30, 80, 10_001), -np.geomspace(1e-30, 80, 10_001)]),
        ("log1p", np.r_[np.geomspace(1e-30, 1e30, 10_001), -np.geomspace(1e-30, 0.999, 10_001)]),
    ],
)
def test_elementary_functions_are_within_three_units_of_the_last_place(name, values):
    values = values.astype(np.float32)
    expected = getattr(np, name)(values.astype(float))
    np.testing.assert_allclose(Taped(getattr(jnp, name)).over(values), expected, rtol=3 * 2.0**-23)


def test_elementary_functions_at_their_ends():
    values = np.array([-np.inf, -1, 0, np.inf, np.nan], np.float32)
    np.testing.assert_array_equal(Taped(jnp.log).over(values), [np.nan, np.nan, -np.inf, np.inf, np.nan])
    np.testing.assert_array_equal(Taped(jnp.exp).over(values[[0, 2, 3, 4]]), [0, 1, np.inf, np.nan])


@pytest.mark.parametrize(
    ("function", "obstacle"),
    [
        (lambda x: jax.scipy.special.gammaln(x), "the primitive lgamma"),
        (lambda x: (x * jnp.arange(10**6, dtype=float)).max(), "its length"),
        (lambda x: x.astype(jnp.bfloat16).astype(float) * x, "the type of"),
    ],
)
def test_what_a_tape_cannot_hold_runs_on_xla(function, obstacle):
    values = np.array([0.7, 2.5, 9], np.float32)
    traced, leaves = Taped(function).traced(values[0])
    assert traced.obstacle.startswith(obstacle)
    found, slopes = traced.with_slopes(leaves, {0: values}, (0,))
    np.testing.assert_allclose([found, slopes[0]], jax.vmap(jax.value_and_grad(function))(values), rtol=1e-5)


@given(calls=st.lists(st.floats(-100, 100, width=32, allow_subnormal=False), min_size=1, max_size=3))
def test_a_function_gives_the_same_result_alone_and_among_many_points(calls):
    many = np.resize(np.array(calls, np.float32), 10_000)
    assert [SMOOTH(each) for each in many[: len(calls)]] == SMOOTH.over(many)[: len(calls)].tolist()


SMOOTH = Taped(lambda x: FUNCTIONS["exponentials"](x, x / 2))
