"""Properties of every workload, with each rate, size and delay from a thousandth to a thousand times Rebel100's.

The software is the H200's, in which every term is at work.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import perfmodel as pm
from perfmodel.hardware.chip import QUANTITIES
from tests.tape.agreement import assert_tape_gives

REBEL100, H200 = (
    {path: float(leaf) for path, leaf in pm.load_chip(name).parameters().items()} for name in ("rebel100", "h200")
)
BASE = REBEL100 | {path: value for path, value in H200.items() if path.startswith("software.") and value}
IDEAL = {
    path: float(leaf)
    for path, leaf in pm.load_chip("rebel100", software="ideal").parameters().items()
    if path.startswith("software.")
}
MORE_IS_BETTER = [path for path in BASE if QUANTITIES[path].kind in ("rate", "size", "efficiency")]
MORE_IS_BETTER += ["compute.cores", "dram.stacks", "dram.banks", "dma.engines", "d2d.modules", "d2d.lanes"]
LESS_IS_BETTER = [path for path in BASE if QUANTITIES[path].kind in ("delay", "loss")]
UNTHROTTLED = {"power.limit_w": QUANTITIES["power.limit_w"].high, "power.supply_slope": 0, "power.static_w_per_mm2": 0}

COUNTS = {
    "dies": st.integers(1, 16),
    "compute.cores": st.integers(1, 16_000),
    "dram.stacks": st.integers(1, 8),
    "dma.engines": st.integers(1, 32),
    "d2d.modules": st.integers(1, 8),
    "noc.columns": st.integers(1, 12),
    "noc.rows": st.integers(1, 12),
}


def scaled_designs(base, decades, counts=COUNTS):
    """One seed scales every parameter: drawing a hundred floats would take longer than the model does."""
    paths = [path for path in base if QUANTITIES[path].kind in ("rate", "size", "delay")]

    def scaled(seed):
        exponents = np.clip(np.random.default_rng(seed).normal(0, decades / 2, len(paths)), -decades, decades)
        return {
            path: float(np.clip(base[path] * 10**exponent, QUANTITIES[path].low, QUANTITIES[path].high))
            for path, exponent in zip(paths, exponents, strict=True)
        }

    return st.builds(
        lambda seed, drawn: base | scaled(seed) | drawn, st.integers(0, 2**32), st.fixed_dictionaries(counts)
    )


class Case(NamedTuple):
    work: pm.Workload
    arguments: dict
    least_work: Callable
    """Operations and DRAM bytes that no mapping avoids."""
    unit: str = "fp16"
    lasting: bool = False
    """Whether it runs again and again, so that what the chip holds need not be fetched."""


def llama_8b(batch, new_tokens, context_tokens):
    layers = 32 * 4096 * (6144 + 4096 + 3 * 14336)
    return 2 * layers * batch * new_tokens, layers + 4096 * 128256 + 131072 * batch * (context_tokens + new_tokens)


OPERATORS = [
    {"name": "a", "operations": 3e11, "weight_bytes": 2e8, "exchange_bytes": 1e6},
    {"name": "b", "bytes": 1e8, "write_bytes": 5e7, "access_bytes": 48, "vector_operations": 1e8},
    {"name": "c", "operations": 1e10, "dependencies": ["a", "b"]},
]
HEADS = {"q_heads": 32, "kv_heads": 8, "head_dim": 128}
CASES = {
    "decode": Case(
        pm.workload("llm-step", model="llama-3.1-8b", weight_dtype="fp8"),
        {"batch": st.integers(1, 1024), "new_tokens": st.just(1), "context_tokens": st.integers(0, 10**5)},
        llama_8b,
        "fp8",
    ),
    "prefill-interleaved": Case(
        pm.workload("llm-step", model="llama-3.1-8b", weight_dtype="fp8", phase="prefill", placement="interleaved"),
        {"batch": st.integers(1, 8), "new_tokens": st.integers(1, 32768), "context_tokens": st.integers(0, 8192)},
        llama_8b,
        "fp8",
    ),
    "serving-experts": Case(
        pm.workload("llm-serving", model="deepseek-v3", dtype="fp8", tp=1, pp=1, moe_ep=1),
        {"concurrency": st.integers(1, 512), **dict.fromkeys(("tp", "pp", "moe_ep"), st.sampled_from([1, 2, 8]))},
        lambda tp, moe_ep, **_: (0, 58 * 3 * 7168 * 2048 * 8 / max(tp, moe_ep)),
        "fp8",
    ),
    "gemm": Case(
        pm.workload("gemm", m=1, n=1, k=1),
        dict.fromkeys("mnk", st.integers(1, 65536)),
        lambda m, n, k: (2 * m * n * k, 2 * (m * k + k * n + m * n)),
    ),
    "attention-prefill": Case(
        pm.workload("attention-prefill", seq_len=1, **HEADS),
        {"batch": st.integers(1, 64), "seq_len": st.integers(1, 65536)},
        lambda batch, seq_len: (2 * batch * 32 * 128 * seq_len**2, 2 * batch * seq_len * 128 * (2 * 32 + 2 * 8)),
    ),
    "attention-decode": Case(
        pm.workload("attention-decode", kv_len=1, **HEADS),
        {"batch": st.integers(1, 1024), "kv_len": st.integers(1, 65536)},
        lambda batch, kv_len: (4 * batch * 32 * 128 * kv_len, 4 * batch * 8 * 128 * kv_len),
    ),
    "attention-latent-decode": Case(
        pm.workload("attention-latent", tokens=1, kv_dtype="fp8"),
        {"batch": st.integers(1, 1024), "tokens": st.integers(1, 65536), "heads": st.integers(1, 128)},
        lambda batch, tokens, heads: (2 * batch * heads * tokens * (576 + 512), batch * tokens * 576),
        "fp8",
    ),
    "attention-latent-prefill": Case(
        pm.workload("attention-latent", tokens=1, phase="prefill"),
        {"batch": st.integers(1, 64), "tokens": st.integers(1, 65536), "heads": st.integers(1, 128)},
        lambda batch, tokens, heads: (batch * heads * tokens**2 * 320, 2 * batch * tokens * (heads * 640 + 576)),
    ),
    "operators": Case(
        pm.workload("operators", operators=OPERATORS),
        {"repeats": st.integers(1, 100)},
        lambda repeats: (3.1e11 * repeats, 3.5e8 * repeats),
        lasting=True,
    ),
    "moe": Case(
        pm.workload("moe", tokens=1, hidden=4096, intermediate=14336, experts=8, top_k=2),
        {"tokens": st.integers(1, 65536)},
        lambda tokens: (2 * tokens * 6 * 4096 * 14336, min(2 * tokens, 8) * 6 * 4096 * 14336),
    ),
    "moe-power-law": Case(
        pm.workload("moe", tokens=1, hidden=2048, intermediate=768, experts=128, top_k=8, routing="power_law_1.01"),
        {"tokens": st.integers(1, 65536), "moe_ep": st.sampled_from([1, 2, 8, 128])},
        lambda tokens, moe_ep: (8 * tokens / moe_ep * 6 * 2048 * 768, 8 / moe_ep * 6 * 2048 * 768),
    ),
    "bulk-read": Case(
        pm.workload("bulk-read", stage_bytes=1, engine="tma", bytes_moved=10**9),
        {"stage_bytes": st.integers(1, 2**18), "stages": st.integers(1, 16)},
        lambda **_: (0, 1e9),
    ),
    "stream": Case(
        pm.workload("stream", working_set_kib=2**20),
        {"read_streams": st.integers(0, 4), "workgroup_size": st.integers(1, 1024)},
        lambda **_: (0, 2**30),
    ),
    "loaded-latency": Case(
        pm.workload("loaded-latency", bandwidth_gb_s=0),
        {"bandwidth_gb_s": st.floats(0, 4000, width=32), "read_fraction": st.floats(0, 1, width=32)},
        lambda **_: (0, 0),
    ),
    "collective": Case(
        pm.workload("collective", size_bytes=1, devices=2),
        {"size_bytes": st.integers(1, 10**10), "devices": st.integers(1, 72)},
        None,
    ),
    "d2d-transfer": Case(pm.workload("d2d-transfer", size_bytes=1), {"size_bytes": st.integers(1, 10**10)}, None),
}

ROWS = 192


@jax.jit
def predict_rows(chip, work, columns):
    return jax.vmap(lambda values: pm.predict(chip.replace(values), work))(columns)


@jax.jit
def log_time_gradient(chip, work):
    return jax.grad(lambda chip: jax.numpy.log(pm.predict(chip, work).time_s + 1e-18))(chip).parameters()


@pytest.fixture(scope="module", params=CASES)
def name(request):
    """The tests of one case run together, so that only its own compiled programs are in memory."""
    yield request.param
    predict_rows.clear_cache()
    log_time_gradient.clear_cache()


def predict_variants(chip, work, design, changes):
    """Row 0 is the design itself, then one row for each (path, value)."""
    columns = {path: np.full(ROWS, value, np.float32) for path, value in design.items()}
    for row, (path, value) in enumerate(changes, 1):
        columns[path][row] = value
    return jax.device_get(predict_rows(chip, work, columns))


def drawn_work(data, name):
    arguments = data.draw(st.fixed_dictionaries(CASES[name].arguments))
    return CASES[name].work.replace(arguments), arguments


def roofline_s(name, design, arguments):
    case = CASES[name]
    if name == "d2d-transfer":
        return arguments["size_bytes"] / (design["d2d.modules"] * 64 * design["d2d.lane_rate_gbps"] / 8 * 1e9)
    if name == "collective":  # beyond one node, a device sends through two ports
        leaves_node = arguments["devices"] > design["network.devices_per_node"]
        ports_gb_s = design["link.bandwidth_gb_s"] + leaves_node * design["network.bandwidth_gb_s"]
        return 2 * arguments["size_bytes"] * (1 - 1 / arguments["devices"]) / (ports_gb_s * 1e9)
    operations, size_bytes = case.least_work(**arguments)
    # Attention stays in bf16 when the weights are fp8, but is left out of that case's operations.
    ops_per_s = (
        design["compute.cores"] * design["compute.clock_ghz"] * 1e9 * design[f"compute.{case.unit}_ops_per_cycle"]
    )
    if case.lasting or case.work.name.startswith(("llm", "stream")):
        held_mib = design["sram.shared_mib"] + design["compute.cores"] * design["sram.scratchpad_mib"]
        size_bytes -= arguments.get("repeats", 1) * design["dies"] * held_mib * 2**20
    bytes_per_s = design["dram.stacks"] * 1024 * design["dram.pin_rate_gbps"] / 8 * 1e9
    return max(operations / ops_per_s, size_bytes / bytes_per_s) / design["dies"]


@given(design=scaled_designs(BASE, 3), data=st.data(), ideal=st.booleans())
def test_finite_never_below_the_roofline_and_never_over_used(chip, name, design, data, ideal):
    work, arguments = drawn_work(data, name)
    if ideal:
        design |= IDEAL
    result = predict_variants(chip, work, design, [])
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result))
    assert result.time_s[0] >= roofline_s(name, design, arguments) * (1 - 1e-5)
    assert result.time_s[0] >= result._roofline_s[0] * (1 - 1e-5)
    assert all(0 <= share[0] <= 1 for share in result.utilization.values())
    if "dram" in result.utilization:  # no traffic is lost in keeping it so
        peak_bytes_per_s = design["dies"] * design["dram.stacks"] * 128e9 * design["dram.pin_rate_gbps"]
        assert result.dram_bytes[0] / result.time_s[0] <= peak_bytes_per_s * result.utilization["dram"][0] * (1 + 1e-5)


@given(design=scaled_designs(BASE, 3), data=st.data(), factor=st.sampled_from([1.05, 2, 30]))
def test_below_the_power_limit_a_better_part_is_never_slower(chip, name, design, data, factor):
    """At the limit, a larger part's leakage takes from the work."""
    design |= UNTHROTTLED
    better = [(path, min(design[path] * factor, QUANTITIES[path].high)) for path in MORE_IS_BETTER]
    better = [(path, np.ceil(value) if QUANTITIES[path].is_count else value) for path, value in better]
    if name.startswith("serving"):  # more memory admits more requests, which then share each step
        better = [(path, value) for path, value in better if path not in ("dram.stacks", "dram.stack_capacity_gb")]
    better += [(path, design[path] / factor) for path in LESS_IS_BETTER]
    base_s, *times_s = predict_variants(chip, drawn_work(data, name)[0], design, better).time_s
    assert [path for (path, _), time_s in zip(better, times_s, strict=False) if time_s > base_s * (1 + 2e-5)] == []


@settings(max_examples=20)
@given(design=scaled_designs(BASE, 1), data=st.data())
def test_a_chip_that_may_clock_higher_is_never_slower_whatever_its_limit(chip, name, design, data):
    clocks = [("compute.clock_ghz", design["compute.clock_ghz"] * 1.2**step) for step in range(1, 8)]
    times_s = predict_variants(chip, drawn_work(data, name)[0], design, clocks).time_s[:8]
    assert (times_s[1:] <= times_s[:-1] * (1 + 2e-5)).all()


@given(design=scaled_designs(BASE, 3), data=st.data(), free=st.booleans())
def test_gradients_are_finite(chip, name, design, data, free):
    if free:
        design |= {path: 0 for path in BASE if QUANTITIES[path].low == 0}
    slopes = jax.device_get(log_time_gradient(chip.replace(design), drawn_work(data, name)[0]))
    assert [path for path, slope in slopes.items() if not np.isfinite(slope)] == []


@given(design=scaled_designs(BASE, 1.5, COUNTS | {"compute.cores": st.integers(1, 128)}), data=st.data())
def test_gradients_of_rates_and_delays_match_finite_differences(chip, name, design, data):
    """test_throttling.py has those at the power limit, whose closed form holds for a narrower range of clocks."""
    assert_gradients_match_differences(chip, drawn_work(data, name)[0], design | UNTHROTTLED)


@settings(max_examples=10)
@given(design=scaled_designs(BASE, 1.5, COUNTS | {"compute.cores": st.integers(1, 128)}), data=st.data())
def test_the_tape_equals_xla(chip, name, design, data):
    work, changed = drawn_work(data, name)[0], chip.replace(design)
    expected = jax.tree.map(lambda leaf: leaf[0], predict_variants(chip, work, design, []))
    assert_tape_gives(changed, work, expected, log_time_gradient(changed, work))


def assert_gradients_match_differences(chip, work, design):
    """Within 2% of the central difference, or between the one-sided ones where the step spans a corner."""
    smooth, step = [path for path in design if QUANTITIES[path].kind in ("rate", "delay")], 0.01
    slopes = jax.device_get(log_time_gradient(chip.replace(design), work))
    changes = [(path, design[path] * np.exp(side * step)) for path in smooth for side in (1, -1)]
    log_times = np.log(predict_variants(chip, work, design, changes).time_s.astype(float))
    noise = 1e-6 / step
    for index, path in enumerate(smooth):
        up, down = (log_times[1 + 2 * index] - log_times[0]) / step, (log_times[0] - log_times[2 + 2 * index]) / step
        elasticity = slopes[path] * design[path]
        central = elasticity == pytest.approx((up + down) / 2, rel=0.02, abs=noise)
        assert central or min(up, down) - noise <= elasticity <= max(up, down) + noise, path


@pytest.mark.parametrize(
    ("case", "arguments", "path", "factor", "least_slowdown"),
    [
        ("decode", {}, "dram.pin_rate_gbps", 0.5, 1.7),
        ("decode", {}, "dram.latency_ns", 10, 1.2),
        ("decode", {}, "dma.in_flight_kib", 0.05, 2),
        ("decode", {}, "dma.setup_ns", 10, 1.1),
        ("decode", {}, "noc.flit_bytes", 0.25, 1.7),
        ("decode", {}, "noc.hop_cycles", 20, 1.02),
        ("decode", {}, "d2d.stack_latency_ns", 200, 1.1),
        ("prefill-interleaved", {"new_tokens": 16}, "d2d.lane_rate_gbps", 0.5, 1.7),
        ("prefill-interleaved", {"new_tokens": 16}, "d2d.modules", 0.25, 3),
        ("gemm", dict.fromkeys("mnk", 8192), "compute.clock_ghz", 0.5, 1.9),
        ("gemm", dict.fromkeys("mnk", 8192), "compute.cores", 0.5, 1.9),
        ("gemm", dict.fromkeys("mnk", 8192), "sram.shared_gb_s", 0.02, 2),
        ("gemm", dict.fromkeys("mnk", 8192), "sram.scratchpad_mib", 0.002, 1.5),
        ("prefill-interleaved", {"new_tokens": 4096}, "sram.shared_mib", 0.01, 1.003),
        ("attention-prefill", {"seq_len": 8192}, "compute.vector_ops_per_cycle", 0.1, 2),
    ],
)
def test_each_component_moves_the_answer_where_it_should(unthrottled, case, arguments, path, factor, least_slowdown):
    chip = unthrottled
    work = CASES[case].work.replace(arguments)
    changed_s = pm.predict(chip.replace({path: REBEL100[path] * factor}), work).time_s
    assert changed_s > least_slowdown * pm.predict(chip, work).time_s
