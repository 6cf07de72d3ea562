import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import perfmodel as pm
from tests.graphs import models
from tests.graphs.models import shaped

H200 = pm.load_chip("h200")


def time_s(chip, work):
    return float(pm.predict(chip, work).time_s)


def graph(function, *inputs, **arguments):
    return pm.workload("graph", function=function, inputs=inputs, **{"dtype": "bf16"} | arguments)


@pytest.mark.parametrize("name", ["h200", "rebel100"])
def test_a_product_costs_what_gemm_does(name):
    chip, (m, n, k) = pm.load_chip(name), (8192, 16384, 16384)  # its weights are too large to stay on either chip
    as_graph = time_s(chip, graph(jnp.matmul, shaped(m, k), shaped(k, n)))
    assert as_graph == pytest.approx(time_s(chip, pm.workload("gemm", m=m, n=n, k=k)), rel=0.02)


def test_a_convolution_and_its_gradients_cost_what_conv_does():
    def convolve(x, w):
        return jax.lax.conv_general_dilated(x, w, (2, 2), [(1, 1)] * 2)

    chip = H200.replace({"sram.shared_mib": 0.5})  # so that neither keeps its weights
    sizes = {"batch": 64, "in_channels": 512, "out_channels": 1024, "height": 56, "width": 56, "dtype": "bf16"}
    sizes |= {f"{name}_{axis}": size for name, size in (("kernel", 3), ("stride", 2), ("padding", 1)) for axis in "hw"}
    work = graph(convolve, shaped(64, 512, 56, 56), shaped(1024, 512, 3, 3), phase="training", optimizer="none")
    forward, _, gradient = pm.predict(chip, work)._operator_times_s[1:-1]
    for own_s, direction in ((forward, "forward"), (gradient, "weight_gradient")):
        assert own_s == pytest.approx(time_s(chip, pm.workload("conv", **sizes, direction=direction)), rel=0.02)


@given(
    batch=st.integers(1, 512),
    clock_ghz=st.floats(0.5, 3),
    pin_gbps=st.floats(2, 12),
    shared_mib=st.floats(1, 256),
    cores=st.integers(2, 64),
)
def test_a_network_is_never_faster_than_its_roofline_nor_slower_with_faster_memory(
    from_jax, chip, batch, clock_ghz, pin_gbps, shared_mib, cores
):
    changes = {"compute.clock_ghz": clock_ghz, "sram.shared_mib": shared_mib, "compute.cores": cores}
    design, work = chip.replace(changes | {"power.limit_w": 1e5}), from_jax.replace({"batch": batch})
    slow, fast = (pm.predict(design.replace({"dram.pin_rate_gbps": each}), work) for each in (pin_gbps, 2 * pin_gbps))
    assert slow._roofline_s <= slow.time_s < np.inf
    assert fast.time_s <= slow.time_s * (1 + 1e-5)


@given(
    channels=st.tuples(st.integers(1, 64), st.integers(1, 64)),
    groups=st.sampled_from([1, 4, 32]),
    side=st.integers(7, 200),
    taps=st.integers(1, 7),
    stride=st.integers(1, 4),
    direction=st.sampled_from(["forward", "input_gradient"]),
)
def test_a_convolution_does_its_operations_and_beats_no_roofline(channels, groups, side, taps, stride, direction):
    ins, outs = (each * groups for each in channels)
    sizes = {"height": side, "width": side, "kernel_h": taps, "kernel_w": taps, "stride_h": stride, "stride_w": stride}
    work = pm.workload("conv", in_channels=ins, out_channels=outs, groups=groups, direction=direction, **sizes)
    prediction, results = pm.predict(H200, work), ((side - taps) // stride + 1) ** 2
    operations = float(prediction.tflops * prediction.time_s) * 1e12
    assert operations == pytest.approx(2 * results * outs * ins / groups * taps**2, rel=1e-4)
    assert prediction.time_s >= prediction._roofline_s


def test_a_convolution_that_cannot_exist_is_refused():
    with pytest.raises(pm.InputError, match=r"groups must divide in_channels(.|\n)*kernel_h must not exceed height"):
        pm.workload("conv", in_channels=6, out_channels=8, groups=4, height=2, kernel_h=3)


def test_gradients_in_the_hardware_equal_finite_differences_and_the_batch_has_one(from_jax):
    def log_time(pin_gbps, batch):
        chip = H200.replace({"dram.pin_rate_gbps": pin_gbps})
        return jnp.log(pm.predict(chip, from_jax.replace({"batch": batch})).time_s)

    both = jax.jit(jax.value_and_grad(log_time, (0, 1)))
    (_, (per_gbps, per_sample)), (above, _), (below, _) = (both(each, 4096.0) for each in (3.0, 3.03, 2.97))
    assert per_gbps == pytest.approx(float(above - below) / 0.06, rel=0.03)
    assert per_sample * 4096 == pytest.approx(1, abs=0.05)  # at a large batch the time is in proportion to it


def test_like_layers_fold_and_attention_keeps_its_scores_on_the_chip(from_jax, chip):
    plan = from_jax.plan(chip)
    attention = [kernel for kernel in plan.kernels if kernel.ops == ("attention",)]
    assert len(attention) == models.BLOCKS and len(plan.geometry["rows"]["attention bf16"].repeats) == 1
    values = 4 * models.BATCH * models.TOKENS * models.WIDTH + 1  # queries, keys, values, results, and the scale
    assert attention[0].captured.beside.size_bytes == 2 * values
    assert attention[0].captured.visible_share == (models.TOKENS + 1) / (2 * models.TOKENS)


def test_memory_follows_the_lifetimes_and_training_saves_every_layers_input(chip):
    def chain(weights, x):
        for each in weights:
            x = jax.nn.relu(x @ each)
        return x

    def activations(**arguments):
        work = graph(chain, [shaped(64, 64)] * 10, shaped(8, 64), **arguments)
        return work.plan(chip).geometry["peak_bytes"][-1, 1] / (64 * 2)

    assert activations() == 2
    assert 11 <= activations(phase="training") <= 2 * 10 + 3


def test_a_depthwise_convolution_is_not_padded_to_whole_tiles():
    sizes = {
        "in_channels": 256,
        "out_channels": 256,
        "height": 56,
        "width": 56,
        "kernel_h": 3,
        "kernel_w": 3,
        "batch": 64,
    }
    depthwise = pm.predict(H200, pm.workload("conv", **sizes, groups=256))
    assert depthwise.utilization["compute"] == 0
    assert depthwise.time_s < time_s(H200, pm.workload("conv", **sizes))


def test_a_slow_host_sets_the_time_of_a_small_batch(from_jax):
    chip = pm.load_chip("h200", software="torch-eager").replace({"software.host_operator_us": 200})
    prediction = pm.predict(chip, from_jax)
    assert prediction.bottleneck == "host"
    assert prediction.time_s == pytest.approx(len(from_jax.plan(chip).kernels) * 200e-6, rel=0.01)


def test_a_power_limit_that_slows_nothing_is_not_the_bottleneck():
    """Products and passes over memory take turns, so that neither's unit is held for as long as the power is."""
    work = graph(lambda x, w: jax.nn.relu(x @ w), shaped(2**18, 768), shaped(768, 1024))
    chip = pm.load_chip("rtx4090").replace({"power.limit_w": 380})
    found, cooler = pm.predict(chip, work), pm.predict(chip.replace({"power.limit_w": 200}), work)
    assert found.time_s == pytest.approx(time_s(chip.replace({"power.limit_w": 2000}), work), rel=0.01)
    assert found.utilization["power"] > found.utilization[found.bottleneck]
    assert cooler.bottleneck == "power" and cooler.time_s > 1.05 * found.time_s


def test_a_networks_fp32_convolutions_take_the_tf32_unit_and_its_other_products_do_not():
    def layers(params, x):
        return jax.lax.conv(x, params["filters"], (1, 1), "SAME").reshape(len(x), 256, -1).mT @ params["matrix"]

    shapes = {"filters": (256, 256, 3, 3), "matrix": (256, 1024)}
    weights = {name: jax.ShapeDtypeStruct(shape, np.float32) for name, shape in shapes.items()}
    work = pm.workload("graph", function=layers, inputs=(weights, jax.ShapeDtypeStruct((64, 256, 56, 56), np.float32)))
    h200, pixels = pm.load_chip("h200"), 64 * 56 * 56
    convolving_s, multiplying_s = (2 * pixels * 256 * outputs / 67e12 for outputs in (256 * 9, 1024))
    assert pm.predict(h200.replace({"software.tf32_products": "none"}), work).time_s > convolving_s + multiplying_s
    assert multiplying_s < pm.predict(h200, work).time_s < multiplying_s + convolving_s
