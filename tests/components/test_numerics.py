import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from perfmodel.core.numerics import ceil_with_slope, materialise, overlapped, round_down, smooth_max


def test_exact_multiples_are_not_rounded_away():
    quotients = np.arange(1, 2000, dtype=np.float32)
    steps = jax.jit(
        lambda total, size: (
            ceil_with_slope(total / size),
            round_down(total / size),
            ceil_with_slope((total + 1) / size),
        )
    )
    for size in range(1, 305):
        up, down, one_over = steps(quotients * size, float(size))
        np.testing.assert_array_equal(up, quotients)
        np.testing.assert_array_equal(down, quotients)
        np.testing.assert_array_equal(one_over, quotients + 1)


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e15])
def test_norms_hold_at_any_scale(scale):
    assert smooth_max(scale, scale) == pytest.approx(scale * 2 ** (1 / 8), rel=1e-6)
    assert overlapped(3 * scale, 4 * scale, 2.0) == pytest.approx(5 * scale, rel=1e-6)
    assert overlapped(3 * scale, 4 * scale, 1.0) == pytest.approx(7 * scale, rel=1e-6)


def test_a_tie_shares_the_gradient():
    assert jax.grad(overlapped, (0, 1))(2.0, 2.0, 2.0) == pytest.approx((0.5**0.5, 0.5**0.5), rel=1e-6)
    assert jax.grad(smooth_max, (0, 1))(2.0, 2.0) == pytest.approx((2 ** (-7 / 8),) * 2, rel=1e-6)


def test_zero_times_have_finite_gradients():
    assert jax.grad(smooth_max, (0, 1))(0.0, 0.0) == (0, 0)
    assert jax.grad(overlapped, (0, 1, 2))(5.0, 0.0, 3.0) == pytest.approx((1, 0, 0))


def test_custom_derivatives_match_finite_differences_to_second_order():
    with jax.enable_x64(True):
        check_grads(lambda a, b: smooth_max(materialise(a * a), b), (jnp.array(1.1), jnp.array(1.3)), order=2)


def test_slowest_of_a_constant_stays_finite_when_compiled():
    assert jax.jit(lambda time: smooth_max(time, 0.0))(0.0) == 0
    assert jax.jit(lambda time: smooth_max(time, 1e6))(1.0) == pytest.approx(1e6)
