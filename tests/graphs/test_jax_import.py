import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import primitives

import perfmodel as pm
from perfmodel.formats.graphs.jax_primitives import translation_of
from tests.graphs import models
from tests.graphs.models import shaped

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
        (lambda w, x: w @ x, (shaped(3, 8), shaped(8, 5)), 24, 5),
        (lambda a, b, c: a @ jnp.tanh(b @ c), (shaped(2, 3), shaped(3, 8), shaped(8, 5)), 30, 5),
        (lambda params, a: params @ a, (shaped(3, 8), shaped(8)), 24, 1),
        (lambda x: x @ CLOSED_OVER, (shaped(5, 8),), 24, 5),
        (lambda table, ids: table[ids], (shaped(100, 8), shaped(5, 7, dtype=jnp.int32)), 800, 5),
        (lambda q, k: jnp.einsum("bqd,bkd->bqk", q, k), (shaped(5, 7, 8), shaped(5, 9, 8)), 0, 5),
    ],
)
def test_weights_are_told_from_inputs(function, inputs, parameters, batch):
    work = graph(function, *inputs)
    assert (work.network.parameters, int(work.batch)) == (parameters, batch)


def test_the_notes_say_what_was_taken_for_weights_and_for_the_batch(operations):
    work = graph(lambda w, x: w @ x, shaped(3, 8), shaped(8, 5), batch=7)
    assert operations(work) == 2 * 3 * 8 * 7
    assert "Taken for weights: w. Taken for inputs: x." in work.notes()[0]
    assert "batch of 5 is taken from axis 1 of x" in work.notes()[1]


def test_no_gradient_passes_a_stop_gradient(operations):
    work = graph(lambda ws, x: jax.lax.stop_gradient(x @ ws[0]) @ ws[1], [shaped(8, 8)] * 2, shaped(4, 8))
    assert operations(work.replace({"phase": "training"})) == 3 * 2 * 4 * 8 * 8
    with pytest.raises(pm.InputError, match="nothing to train"):
        graph(lambda w, x: jax.lax.stop_gradient(x @ w) + 1, shaped(8, 8), shaped(4, 8), phase="training")


def test_a_write_through_an_index_moves_only_its_rows(chip):
    def decode(cache, place, new):
        return cache.at[:, place].set(new)

    work = graph(decode, shaped(4, 8192, 128), shaped(2, dtype=jnp.int32), shaped(4, 2, 128))
    assert sum(each.captured.size_bytes for each in work.plan(chip).kernels) == pytest.approx(2 * 4 * 1024, rel=0.01)


def sharded(x, w):
    mesh, spec = jax.sharding.AbstractMesh((4,), ("d",), (jax.sharding.AxisType.Auto,)), jax.sharding.PartitionSpec
    return jax.shard_map(jnp.matmul, mesh=mesh, in_specs=(spec("d"), spec()), out_specs=spec("d"))(x, w)


def ragged(x, w, sizes):
    return (jax.lax.ragged_dot(x, w, sizes) ** 2).sum()


RAGGED = shaped(32, 64), shaped(4, 64, 16), shaped(4, dtype=jnp.int32)


@pytest.mark.parametrize(
    ("function", "inputs", "products"),
    [
        (ragged, RAGGED, 1),
        (jax.grad(ragged, (0, 1)), RAGGED, 3),
        (sharded, (shaped(32, 64), shaped(64, 16)), 1),
        (lambda x, w: jax.lax.scaled_dot(x, w), (shaped(32, 64), shaped(64, 16)), 1),
        (jax.nn.scaled_matmul, (shaped(1, 32, 64), shaped(1, 16, 64), shaped(1, 32, 2), shaped(1, 16, 2)), 1),
    ],
)
def test_products_inside_other_primitives_count(function, inputs, products, operations):
    work = graph(function, *inputs)
    assert operations(work, 3 * int(work.batch)) == 3 * products * 2 * 32 * 64 * 16


def test_attention_by_cudnn_counts_both_passes(operations):
    """The public function asks for a GPU, so this calls the one inside it."""
    from jax._src.cudnn import fused_attention_stablehlo as cudnn

    def attend(q, k, v):
        settings = {"scale": 1.0, "seed": 0, "dropout_rate": 0.0, "variadic_args": (False, False), "layout": 0}
        settings |= {"mask_type": cudnn.MaskType.CAUSAL, "sliding_window_length": None}
        forward = cudnn._dot_product_attention_fwd_p_wrapper.bind
        unused = [jnp.zeros(0, q.dtype)] * 7
        result, sums = forward(q, k, v, *unused, is_training=True, **settings, **later)
        return cudnn._dot_product_attention_bwd_p_wrapper.bind(
            q, k, v, *unused, sums, result, result, **settings, **later
        )

    later = {"score_mod": None} if jax.__version_info__ >= (0, 11) else {}
    work = graph(attend, *[shaped(2, 128, 4, 64, dtype=jnp.bfloat16)] * 3)
    assert (int(work.batch), operations(work)) == (2, 3 * 4 * 2 * 4 * 128**2 * 64)


WALKED = "scan cond while jit remat2 call closed_call eval_jaxpr custom_jvp_call custom_jvp_call_jaxpr custom_vjp_call"
LEFT_UNKNOWN = """cholesky cholesky_update custom_linear_solve eig eigh hessenberg householder_product lu
    lu_pivots_to_permutation ormqr qr schur svd tridiagonal tridiagonal_solve
    after_all create_token dce_sink custom_lin get swap ragged_all_to_all"""


def test_the_installed_jax_has_no_primitive_that_we_have_not_met():
    """A release may split an old operator into new ones, as 0.12 did the gradient of tanh."""
    modules = primitives, jax.lax, jax.lax.linalg
    names = {getattr(module, name).name for module in modules for name in dir(module) if name.endswith("_p")}
    assert len(names) > 150
    assert {name for name in names if translation_of(name) is None} - {*WALKED.split(), *LEFT_UNKNOWN.split()} == set()


def test_the_gradient_of_a_gelu_layer_is_known_in_every_jax(chip):
    def loss(weights, x):
        return (jax.nn.gelu(x @ weights[0]) @ weights[1]).sum()

    plan = graph(jax.grad(loss), [shaped(64, 256), shaped(256, 64)], shaped(32, 64)).plan(chip)
    assert not any(kernel.is_unknown for kernel in plan.kernels)
    assert any({"tanh", "matmul"} <= set(kernel.ops) for kernel in plan.kernels)


def test_an_unknown_primitive_is_refused_only_where_it_could_matter():
    def opaque(*arrays):
        return jax.pure_callback(np.zeros_like, shaped(*arrays[0].shape), *arrays)

    weights, x = shaped(512, 512), shaped(64, 512)
    with pytest.raises(pm.InputError, match="pure_callback, which takes weights"):
        graph(lambda w, x: opaque(x @ w, w[0]), weights, x)
    with pytest.raises(pm.InputError, match="cholesky, which could be a large product"):
        graph(lambda x: jnp.linalg.cholesky(x), weights)
    small = graph(lambda w, x: opaque((x @ w).sum(1)), weights, x)
    assert "pure_callback" in small.notes_on(pm.load_chip("h200"))[0]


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
