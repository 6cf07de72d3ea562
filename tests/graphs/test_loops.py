"""A loop costs what its unrolled form does."""

import jax
import jax.numpy as jnp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import perfmodel as pm
from tests.graphs.models import onnx_text, shaped

WIDTH = 16
BODIES = {
    "layers": lambda shared, h, w, x: (jnp.tanh(h @ w), h.sum()),
    "shared weights": lambda shared, h, w, x: (jax.nn.relu(h @ shared) @ w, h),
    "recurrence": lambda shared, h, w, x: (state := jnp.tanh(x @ w + h @ shared), state),
    "a branch off the carry": lambda shared, h, w, x: (h @ w, (h @ shared) * x),
    "a frozen carry": lambda shared, h, w, x: (jax.lax.stop_gradient(h @ shared), h @ w),
}


def looped(body):
    def function(params, x, inputs):
        def trip(h, own):
            return body(params["shared"], h, *own)

        return jax.lax.scan(trip, x, (params["stacked"], inputs))

    return function


def unrolled(body):
    def function(params, x, inputs):
        others = []
        for w, own in zip(params["stacked"], inputs, strict=True):
            x, other = body(params["shared"], x, w, own)
            others.append(other)
        return x, others

    return function


def totals(work, chip, batch):
    """The matrix operations at this batch, and the exponentials of all kernels at the captured one."""
    plan = work.plan(chip)
    fixed, per_sample = plan.geometry["operations"]
    beside = [(getattr(each.captured, "beside", each.captured), each.repeats) for each in plan.kernels]
    return fixed + batch * per_sample, sum(each.exponentials * repeats for each, repeats in beside)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    body=st.sampled_from(sorted(BODIES)),
    trips=st.integers(1, 5),
    samples=st.sampled_from([1, 6, 7]),
    batch=st.integers(1, 99),
    phase=st.sampled_from(["inference", "training"]),
)
def test_a_loop_and_its_unrolled_form_cost_the_same(body, trips, samples, batch, phase, chip):
    params = {"shared": shaped(WIDTH, WIDTH), "stacked": shaped(trips, WIDTH, WIDTH)}
    inputs = params, shaped(samples, WIDTH), shaped(trips, samples, WIDTH)
    loop, plain = (
        pm.workload("graph", function=form(BODIES[body]), inputs=inputs, phase=phase) for form in (looped, unrolled)
    )
    assert int(loop.batch) == int(plain.batch) == samples
    assert totals(loop, chip, batch) == pytest.approx(totals(plain, chip, batch))


def layers(weights, x):
    return jax.lax.scan(lambda h, w: (jnp.tanh(h @ w), h), x, weights)


@pytest.mark.parametrize(
    ("function", "products"),
    [
        # Unlike the unrolled forms, which have 35 and 11, a scan runs its whole body in every trip.
        (jax.value_and_grad(lambda weights, x: layers(weights, x)[0].sum()), 36),
        (lambda weights, x: layers(weights, x)[1], 12),
    ],
)
def test_work_that_feeds_only_the_carry_counts(function, products, operations):
    work = pm.workload("graph", function=function, inputs=(shaped(12, 64, 64), shaped(8, 64)))
    assert operations(work, 5) == products * 2 * 5 * 64**2


def test_a_scanned_gradient_of_shared_weights_does_not_grow_with_the_batch():
    def loss(w, x):
        return (jax.lax.scan(lambda h, _: (jnp.tanh(h @ w), None), x, length=4)[0] ** 2).sum()

    network = pm.workload("graph", function=jax.grad(loss), inputs=(shaped(64, 64), shaped(8, 64))).network
    assert [each.batched for each in network.outputs] == [False]


@pytest.mark.parametrize("walk", [jax.lax.scan, "unrolled"])
def test_the_axis_that_a_recurrence_walks_is_not_the_batch(walk):
    def rnn(w, xs):
        def step(h, x):
            return jnp.tanh(h @ w + x), None

        state = jnp.zeros(xs.shape[1:])
        if walk != "unrolled":
            return walk(step, state, xs)[0]
        for x in xs:
            state = step(state, x)[0]
        return state

    assert int(pm.workload("graph", function=rnn, inputs=(shaped(8, 8), shaped(5, 3, 8))).batch) == 3


def test_an_onnx_scan_counts_what_feeds_only_its_state(operations):
    model = onnx_text(
        """g (float[4, 32] x, float[10, 4, 32] steps) => (float[10, 4, 32] before) {
            last, before = Scan <num_scan_inputs = 1, body = b (float[4, 32] h, float[4, 32] own) => (next, kept) {
                mixed = MatMul(h, w)
                next = Add(mixed, own)
                kept = Identity(h) }> (x, steps) }""",
        w=(32, 32),
    )
    assert operations(pm.workload("graph", file=model)) == 10 * 2 * 4 * 32**2 == 81_920


def test_an_onnx_loop_whose_carry_grows_is_unrolled(operations):
    model = onnx_text(
        """g (float[1, 64] x) => (float[?, 64] y) {
            trips = Constant <value = int64 {64}> ()
            y = Loop <body = b (int64 i, bool go, float[?, 64] rows) => (bool on, float[?, 64] more) {
                on = Identity(go)
                mixed = MatMul(rows, w)
                more = Concat <axis = 0> (mixed, x) }> (trips, , x) }""",
        w=(64, 64),
    )
    assert operations(pm.workload("graph", file=model)) == sum(range(65)) * 2 * 64**2 == 17_039_360
