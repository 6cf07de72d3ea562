import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import perfmodel as pm
from tests.networks import models
from tests.networks.models import shaped

CLOSED_OVER = np.ones((8, 3), np.float32)


def graph(function, *inputs, **arguments):
    return pm.workload("graph", function=function, inputs=inputs, **arguments)


def test_operations_and_parameters_follow_from_the_shapes(from_jax, operations):
    assert from_jax.exact_counts() == {"model_parameters": models.PARAMETERS}
    assert int(from_jax.batch) == models.BATCH
    assert operations(from_jax, 7) == 7 * models.OPERATIONS_PER_SAMPLE


def test_a_gradient_takes_two_more_products_for_each_and_sums_over_the_batch(from_jax, operations, chip):
    inputs = models.jax_weights(), shaped(models.BATCH, models.SIDE, models.SIDE, 3)
    by_jax = graph(jax.grad(lambda weights, x: (models.jax_network(weights, x) ** 2).sum()), *inputs)
    by_phase = from_jax.replace({"phase": "training"})
    expected = 9 * (3 * models.OPERATIONS_PER_SAMPLE - models.STEM_OPERATIONS)  # the images need no gradient
    assert operations(by_phase, 9) == expected
    assert operations(by_jax, 9) == pytest.approx(expected, rel=1e-3)
    assert by_jax.network.parameters == models.PARAMETERS
    assert not any(each.batched for each in by_jax.network.outputs if len(each.shape) > 1)


def test_a_scan_costs_what_its_unrolled_layers_do(operations, chip):
    stacked, x = shaped(6, 128, 128), shaped(8, 128)
    scanned = graph(lambda ws, x: jax.lax.scan(lambda x, w: (jax.jit(jnp.tanh)(x @ w), None), x, ws)[0], stacked, x)

    def unrolled(ws, x):
        for w in ws:
            x = jnp.tanh(x @ w)
        return x

    plain = graph(unrolled, [shaped(128, 128)] * 6, x)
    assert operations(scanned, 3) == operations(plain, 3) == 6 * 2 * 3 * 128**2
    assert scanned.network.parameters == plain.network.parameters == 6 * 128**2
    assert [kernel.repeats for kernel in scanned.plan(chip).kernels] == [6]


def test_a_recurrent_state_that_starts_at_zero_grows_with_the_batch(operations):
    def rnn(weights, xs):
        def step(state, x):
            return (state := jnp.tanh(x @ weights["in"] + state @ weights["state"])), state

        return jax.lax.scan(step, jnp.zeros((len(xs), 32)), xs.swapaxes(0, 1))[1]

    work = graph(rnn, {"in": shaped(16, 32), "state": shaped(32, 32)}, shaped(2, 10, 16))
    assert operations(work, 5) == 5 * 10 * 2 * (16 + 32) * 32


def test_a_condition_counts_its_costlier_branch_and_says_so(operations):
    work = graph(lambda x, w: jax.lax.cond(x.sum() > 0, lambda: x @ w @ w, lambda: x @ w), shaped(4, 8), shaped(8, 8))
    assert operations(work) == 2 * 2 * 4 * 8 * 8
    assert "costliest" in work.notes()[0]


@pytest.mark.parametrize(
    ("function", "inputs", "parameters", "batch"),
    [
        (lambda x, w, b: x @ w + b, (shaped(5, 8), shaped(8, 3), shaped(3)), 27, 5),
        (lambda w, x: x @ w, (shaped(8, 3), shaped(5, 8)), 24, 5),
        (lambda x: x @ CLOSED_OVER, (shaped(5, 8),), 24, 5),
        (lambda table, ids: table[ids], (shaped(100, 8), shaped(5, 7, dtype=jnp.int32)), 800, 5),
        (lambda q, k: jnp.einsum("bqd,bkd->bqk", q, k), (shaped(5, 7, 8), shaped(5, 9, 8)), 0, 5),
    ],
)
def test_weights_are_told_from_inputs(function, inputs, parameters, batch):
    work = graph(function, *inputs)
    assert (work.network.parameters, int(work.batch)) == (parameters, batch)


def test_an_equinox_model_needs_no_real_weights(operations):
    model = eqx.filter_eval_shape(eqx.nn.MLP, 8, 4, 16, 1, key=jax.random.key(0))
    work = graph(lambda model, x: jax.vmap(model)(x), model, shaped(5, 8))
    assert (work.network.parameters, operations(work, 2)) == (9 * 16 + 17 * 4, 2 * 2 * (8 * 16 + 16 * 4))


@pytest.mark.parametrize(
    ("image", "filters", "settings", "expected"),
    [
        ((2, 8, 50), (16, 8, 5), {}, 2 * 50 * 16 * 8 * 5),
        ((2, 8, 12, 12), (8, 1, 3, 3), {"feature_group_count": 8}, 2 * 144 * 8 * 9),
        ((2, 4, 6, 6, 6), (8, 2, 3, 3, 3), {"feature_group_count": 2}, 2 * 216 * 8 * 2 * 27),
        ((2, 8, 10, 10), (4, 8, 4, 4), {"lhs_dilation": (2, 2), "padding": [(2, 2)] * 2}, 2 * 100 * 8 * 4 * 16),
    ],
)
def test_convolutions_multiply_no_zeros(image, filters, settings, expected, operations):
    def convolve(x, w):
        return jax.lax.conv_general_dilated(x, w, (1,) * (len(image) - 2), **{"padding": "SAME"} | settings)

    assert operations(graph(convolve, shaped(*image), shaped(*filters)), 1) == expected


def test_what_cannot_be_followed_is_refused():
    with pytest.raises(pm.InputError, match="trips of a while loop"):
        graph(lambda x: jax.lax.while_loop(lambda x: x.sum() < 9, lambda x: x * 2, x), shaped(4))
    with pytest.raises(pm.InputError, match="computes nothing"):
        graph(lambda x: x.T, shaped(4, 2))
    with pytest.raises(pm.InputError, match="needs inputs"):
        pm.workload("graph", function=jnp.tanh)
