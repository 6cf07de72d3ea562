"""Gradients in counts and tiles point the way that real steps go."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import perfmodel as pm

DESIGNS = 200
CHOICES = {
    "dies": (1, 2, 4),
    "compute.cores": (8, 16, 32, 64),
    "compute.tile_m": (8, 16, 32, 64, 128),
    "dram.stacks": (1, 2, 3),
    "noc.flit_bytes": (128, 256, 512),
    "power.limit_w": (600, 1000, 2000),
}


@pytest.mark.parametrize("phase", ["prefill", "decode"])
def test_a_slope_has_the_sign_of_a_doubling_that_matters(phase):
    chip, work = pm.load_chip("rebel100"), pm.workload("llm-step", model="llama-3.1-8b", phase=phase, batch=8)
    draw = np.random.default_rng(0)
    designs = {path: jnp.asarray(draw.choice(values, DESIGNS), float) for path, values in CHOICES.items()}
    both = jax.jit(jax.vmap(jax.value_and_grad(lambda each: jnp.log(pm.predict(chip.replace(each), work).time_s))))
    log_time, slopes = both(designs)
    for path in ("compute.tile_m", "compute.cores", "dies"):
        real = (both(designs | {path: 2 * designs[path]})[0] - log_time) / np.log(2)
        before = log_time - both(designs | {path: jnp.maximum(designs[path] / 2, 1)})[0]
        # Where the steps up and down disagree, the design lies near a minimum, and there is no trend to follow.
        elasticity, has_trend = slopes[path] * designs[path], (abs(real) > 0.05) & (real * before >= 0)
        assert has_trend.sum() > 10 and np.mean((real * elasticity > 0)[has_trend]) > 0.9, path
    # One die shares nothing out, but its slope must still show what a second would bring.
    alone = (designs["dies"] == 1) & (real < -0.5)
    assert alone.sum() > 10 and np.all(elasticity[alone] < 0.5 * real[alone])
