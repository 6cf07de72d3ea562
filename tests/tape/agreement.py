"""Compares what the tape gives for a design with what XLA gave."""

import jax
import jax.numpy as jnp
import numpy as np

from perfmodel.engine.prediction import predict_trusted
from perfmodel.tape.function import Taped


def log_time_and_prediction(chip, work):
    prediction = predict_trusted(chip, work)
    return jnp.log(prediction.time_s + 1e-18), prediction


ON_TAPE = Taped(log_time_and_prediction, most_steps=10**6)


def assert_tape_gives(chip, work, expected, expected_slopes):
    """The slopes are those of ln time, by path."""
    (traced, leaves), (own_leaves, structure) = ON_TAPE.traced(chip, work), jax.tree.flatten(chip)
    assert traced.obstacle == ""
    (_, found), slopes = traced.with_slopes(leaves, {}, tuple(range(len(own_leaves))))
    assert (found.fits, found.bottleneck) == (expected.fits, expected.bottleneck)
    np.testing.assert_allclose(found.time_s, expected.time_s, rtol=2e-5)
    np.testing.assert_allclose(found._operator_times_s, expected._operator_times_s, atol=2e-5 * found.time_s)
    for name, value in (found.metrics | found.utilization).items():
        wanted = (expected.metrics | expected.utilization)[name]
        np.testing.assert_allclose(value, wanted, rtol=1e-4, atol=1e-5, err_msg=name)
    values, slopes = jax.device_get(chip.parameters()), jax.tree.unflatten(structure, slopes).parameters()
    misses = {path: (slopes[path] - each) * values[path] for path, each in jax.device_get(expected_slopes).items()}
    assert {path: miss for path, miss in misses.items() if not abs(miss) < 2e-4} == {}
