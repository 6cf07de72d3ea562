"""Laws that hold on every kind of chip, and the changes to a design that must not come free."""

import dataclasses
import functools
import math

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import perfmodel as pm
from perfmodel.hardware.chip import cache_levels
from perfmodel.hardware.machine import Machine

MIB = 2**20
KINDS = ("rebel100", "h200", "blackhole", "rx6900xt")
"""Dies with a mesh and managed SRAM; a GPU with an L2; a NoC of tiles; a GPU with four levels of cache."""
each_kind = pytest.mark.parametrize("kind", KINDS)
EXPERTS = {"tokens": 16384, "hidden": 4096, "intermediate": 14336, "experts": 8, "top_k": 2}
LARGE_GEMM = pm.workload("gemm", m=8192, n=8192, k=8192)


@functools.cache
def ideal(kind):
    return pm.load_chip(kind, software="ideal")


def predicted(chip, name, **arguments):
    return jax.tree.map(
        lambda leaf: np.asarray(leaf) if leaf.ndim else leaf.item(), pm.predict(chip, pm.workload(name, **arguments))
    )


def on_chip_bytes(chip):
    """Of one die."""
    cores, machine = float(chip.compute.cores), Machine(chip)
    caches = cache_levels(chip).values()
    cached_kib = sum(float(each.size_kib) * cores / float(each.shared_by_cores or cores) for each in caches)
    return (
        cached_kib * 1024 + float(machine.scratchpad_bytes) * cores + float(getattr(chip.sram, "shared_mib", 0)) * MIB
    )


def io_bound_bytes(chip, multiplications):
    """Each die moves w (2 x its multiplications / sqrt(S) - 2 S) for S elements of w bytes on the chip."""
    dies, elements = float(chip.dies), on_chip_bytes(chip) / 2
    return dies * 2 * (2 * multiplications / dies / math.sqrt(elements) - 2 * elements)


def with_memories_scaled(chip, factor):
    sizes = ("sram.shared_mib", "sram.scratchpad_mib", "lds.size_kib", *(f"l{n}.size_kib" for n in range(4)))
    return chip.replace({path: float(value) * factor for path, value in chip.parameters().items() if path in sizes})


@each_kind
@settings(max_examples=25)
@given(sides=st.tuples(*[st.integers(1, 2**15)] * 3), factor=st.sampled_from([1, 0.3, 0.1]))
def test_no_product_moves_less_than_the_io_bound(kind, sides, factor):
    chip, (m, n, k) = with_memories_scaled(ideal(kind), factor), sides
    compulsory_bytes = 2 * (m * k + k * n + m * n)
    found = predicted(chip, "gemm", m=m, n=n, k=k)
    assert found.dram_bytes >= max(compulsory_bytes, io_bound_bytes(chip, m * n * k)) * (1 - 1e-5)
    experts = predicted(chip, "moe", tokens=m, hidden=n, intermediate=k, experts=2, top_k=2)
    assert experts.dram_bytes >= max(2 * 6 * n * k, io_bound_bytes(chip, 6 * m * n * k)) * (1 - 1e-5)


@each_kind
@settings(max_examples=15)
@given(tokens=st.sampled_from([1, 16, 256, 4096, 16384]), width=st.sampled_from([8192, 14336, 28672]))
def test_experts_cost_what_their_products_cost(kind, tokens, width):
    """On one die, an expert gains only by its fused gate, and several also by filling each other's last wave."""
    chip, shape = ideal(kind).replace({"dies": 1}), {"hidden": 4096, "intermediate": width, "top_k": 1}
    one, four = (predicted(chip, "moe", tokens=each * tokens, experts=each, **shape).time_s for each in (1, 4))
    products_s = sum(predicted(chip, "gemm", m=tokens, n=n, k=k).time_s for n, k in ((2 * width, 4096), (4096, width)))
    assert one == pytest.approx(products_s, rel=0.1)
    assert 0.8 < four / (4 * one) < 1.01


@each_kind
@settings(max_examples=15)
@given(batch=st.integers(1, 256), context=st.integers(4096, 32768))
def test_a_models_operators_cost_what_they_cost_alone(kind, batch, context):
    """Within a step the activations stay on the chip, and without early fetches nothing else differs."""
    chip = ideal(kind).replace(
        {"dies": 1, "software.prefetch_share": 0, "sram.scratchpad_mib": 0.2} if kind != "rx6900xt" else {}
    )
    step = predicted(chip, "llm-step", model="llama-3.1-70b", batch=batch, context_tokens=context).time_by_operator_s
    alone = {
        "qkv": predicted(chip, "gemm", m=batch, n=10240, k=8192),
        "ffn_down": predicted(chip, "gemm", m=batch, n=8192, k=28672),
        "attention": predicted(
            chip, "attention-decode", batch=batch, kv_len=context + 1, q_heads=64, kv_heads=8, head_dim=128
        ),
    }
    assert {name: float(step[name]) / 80 for name in alone} == pytest.approx(
        {name: each.time_s for name, each in alone.items()}, rel=0.12
    )


@pytest.mark.parametrize("kv_dtype", ["bf16", "fp8"])
@pytest.mark.parametrize(("phase", "new", "cached"), [("decode", 1, 4095), ("prefill", 4096, 0)])
def test_latent_attention_alone_is_the_operator_of_a_model(phase, new, cached, kv_dtype):
    same = {"phase": phase, "batch": 4, "kv_dtype": kv_dtype}
    step = pm.workload("llm-step", model="deepseek-v3", tp=8, new_tokens=new, context_tokens=cached, **same)
    alone = pm.workload("attention-latent", heads=128 // 8, tokens=new + cached, **same)
    ours, theirs = (
        next(
            block.operators["attention"] for block in work.lower(ideal("h200")).blocks if "attention" in block.operators
        )
        for work in (alone, step)
    )
    ours, theirs = jax.tree.map(lambda leaf: leaf.item() if isinstance(leaf, jax.Array) else leaf, (ours, theirs))
    assert ours._replace(tensors="activation") == pytest.approx(theirs)


ON_THE_WAY = {
    "rebel100": ("dram.pin_rate_gbps", "noc.clock_ghz", "dma.engine_gb_s", "sram.shared_gb_s"),
    "h200": ("dram.pin_rate_gbps", "dma.engine_gb_s", "sram.shared_gb_s"),
    "blackhole": ("dram.pin_rate_gbps", "noc.clock_ghz", "dma.engine_gb_s"),
    "rx6900xt": ("dram.pin_rate_gbps", *(f"l{level}.bytes_per_cycle" for level in range(4))),
}
KERNELS = {
    "gemm": {"m": 2048, "n": 4096, "k": 4096},
    "moe": EXPERTS | {"tokens": 64},
    "attention-decode": {"batch": 8, "kv_len": 8193, "q_heads": 64, "kv_heads": 8, "head_dim": 128},
    "llm-step": {"model": "llama-3.1-70b"},
}


@each_kind
@pytest.mark.parametrize("name", KERNELS)
def test_no_level_or_link_on_the_way_is_without_effect(kind, name):
    chip, work = ideal(kind), pm.workload(name, **KERNELS[name])
    base_s, values = pm.predict(chip, work).time_s, chip.parameters()
    slowed = {
        path: pm.predict(chip.replace({path: float(values[path]) / 1000}), work).time_s for path in ON_THE_WAY[kind]
    }
    assert [path for path, time_s in slowed.items() if time_s < 2 * base_s] == []


def test_experts_with_little_sram_read_their_operands_again(chip):
    small = chip.replace({"sram.shared_mib": 0.5, "sram.scratchpad_mib": 0.5 / 16})
    multiplications = 3 * 2 * 16384 * 4096 * 14336
    assert predicted(small, "moe", **EXPERTS).dram_bytes >= 2 * 2 * multiplications / math.sqrt(MIB / 2) > 31.8e9


def test_without_an_l2_each_core_fetches_its_own_operands():
    """Blocks of 171 x 171 results in half a scratchpad read each operand 48 times: 12.9 GB, or 2.7 ms at the pins."""
    found = pm.predict(pm.load_chip("h200").replace({"sram.shared_mib": 0}), LARGE_GEMM)
    assert found.dram_bytes == pytest.approx(12.9e9, rel=0.03)
    assert 2.7e-3 < found.time_s < 4e-3
    assert found.utilization["sram"] == 0


def test_weights_that_fit_stay_on_the_chip(chip):
    step = pm.workload("llm-step", model="llama-3.2-1b", weight_dtype="fp8")
    usual, roomy = (pm.predict(chip.replace({"sram.shared_mib": size}), step) for size in (64, 1.7e9 / 4 / MIB))
    assert usual.dram_bytes > 0.6 * 1.24e9
    assert roomy.dram_bytes == 0
    assert roomy.time_s < 0.7 * usual.time_s


def test_a_chip_without_dram_runs_what_fits_its_sram(chip):
    step = pm.workload("llm-step", model="llama-3.2-1b", weight_dtype="fp8")
    bare = dataclasses.replace(chip, dram=None)
    small, large = (pm.predict(bare.replace({"sram.shared_mib": size}), step) for size in (64, 512))
    assert (small.fits, large.fits, large.dram_bytes) == (False, True, 0)
    with_dram = pm.predict(chip.replace({"sram.shared_mib": 512}), step)
    assert large.time_s == pytest.approx(float(with_dram.time_s), rel=0.02)
    slopes = jax.grad(lambda each: pm.predict(each, step).time_s)(bare)
    assert np.isfinite(jax.tree.leaves(slopes)).all()


def test_small_pages_meet_the_request_rate_of_blackholes_banks():
    """524,288 tiles on seven banks, each of which takes a read in 16.4 cycles at 1.35 GHz (tt-metal 55898, 57161)."""
    heads = {"q_heads": 32, "kv_heads": 8, "head_dim": 128}
    found = predicted(
        pm.load_chip("blackhole", software="tuned"), "attention-decode", batch=8, kv_len=32768, kv_dtype="bfp4", **heads
    )
    assert 910e-6 <= found.time_s < 1308e-6


def test_the_traced_program_does_not_grow_with_the_operators(chip):
    def equations(count):
        listed = [{"name": f"op{number}", "operations": 1e9 * number, "bytes": 1e6 + number} for number in range(count)]
        work = pm.workload("operators", operators=listed)
        return jax.jit(lambda each: pm.predict(each, work).time_s).lower(chip).as_text().count(" = stablehlo.")

    assert equations(400) <= equations(4) + 10
