"""Properties of work that runs as waves, on four RDNA dies with every rate, size and delay up to 30 times off."""

from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import perfmodel as pm
from perfmodel.engine.budget_metrics import BUDGET_METRICS
from perfmodel.hardware.chip import QUANTITIES
from perfmodel.software.terms import work_kind_of
from tests.engine.test_physics import (
    assert_gradients_match_differences,
    log_time_gradient,
    predict_variants,
    scaled_designs,
)
from tests.tape.agreement import assert_tape_gives

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
CHIP = pm.load_chip(EXPERIMENTS / "chips" / "rdna-chiplets.toml").replace({"power.limit_w": 1e9})
"""Under a power limit, a larger part leaks more, and can then be slower."""
BASE = {
    path: float(leaf) for path, leaf in CHIP.parameters().items() if work_kind_of(path) in (None, "stream", "shader")
}
MORE_IS_BETTER = [path for path in BASE if QUANTITIES[path].kind in ("rate", "size", "efficiency")]
MORE_IS_BETTER += ["issue.lanes", "occupancy.wave_slots", "occupancy.barriers", "lds.banks", "dram.stacks"]
LESS_IS_BETTER = [path for path in BASE if QUANTITIES[path].kind in ("delay", "loss")]
COUNTS = {
    "dies": st.integers(1, 8),
    "compute.cores": st.integers(1, 200),
    "issue.lanes": st.sampled_from([8, 16, 32]),
    "occupancy.wave_slots": st.integers(8, 32),
}
SIZES_KIB = st.integers(0, 22).map(lambda power: 1.3 * 2**power)
CASES = {
    "shader": (
        pm.workload(
            "shader", file=EXPERIMENTS / "kernels" / "convolution.s", placement="interleaved", trips=1, vgprs=1,
            working_set_kib=1, reuse_kib=8, workgroup_size=1, stride_bytes=4,
        ),
        {
            "trips": st.integers(1, 40), "workgroup_size": st.integers(1, 1024), "grid_size": st.integers(1, 10**8),
            "vgprs": st.integers(1, 128), "working_set_kib": SIZES_KIB, "stride_bytes": st.sampled_from([0, 4, 512]),
        },
    ),
    "stream": (
        pm.workload("stream", placement="interleaved"),
        {"read_streams": st.integers(0, 4), "workgroup_size": st.integers(1, 1024), "working_set_kib": SIZES_KIB},
    ),
    "roofline": (pm.workload("roofline", mads_per_element=0, dtype="int32"), {"mads_per_element": st.integers(0, 512)}),
    "pointer-chase": (pm.workload("pointer-chase", working_set_kib=1), {"working_set_kib": SIZES_KIB}),
}  # fmt: skip
each_case = pytest.mark.parametrize("name", CASES)
designs = scaled_designs(BASE, 1.5, COUNTS)


def drawn_work(data, name):
    work, arguments = CASES[name]
    return work.replace(data.draw(st.fixed_dictionaries(arguments)))


@each_case
@given(design=designs, data=st.data())
def test_finite_never_below_the_roofline_and_never_over_used(name, design, data):
    work = drawn_work(data, name)
    result = jax.tree.map(lambda leaf: leaf[0], predict_variants(CHIP, work, design, []))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result))
    assert result.time_s >= result._roofline_s * (1 - 1e-5)
    shares = [value for key, value in result.metrics.items() if key.endswith("_share") and key not in BUDGET_METRICS]
    assert all(-1e-6 <= share <= 1 + 1e-5 for share in shares)
    lane_cycles = {
        "shader": 225 * getattr(work, "grid_size", 0),
        "roofline": getattr(work, "mads_per_element", 0) * 2**25,
    }
    lanes_hz = design["dies"] * design["compute.cores"] * 2 * design["issue.lanes"] * design["compute.clock_ghz"] * 1e9
    assert result.time_s >= lane_cycles.get(name, 0) / lanes_hz * (1 - 1e-5)
    if name != "pointer-chase":
        assert result.dram_bytes / result.time_s <= design["dies"] * 128e9 * design["dram.pin_rate_gbps"]


@each_case
@given(design=designs, data=st.data(), factor=st.sampled_from([1.05, 2, 30]))
def test_a_better_part_is_never_slower(name, design, data, factor):
    better = [(path, min(design[path] * factor, QUANTITIES[path].high)) for path in MORE_IS_BETTER]
    better = [(path, np.ceil(value) if QUANTITIES[path].is_count else value) for path, value in better]
    better += [(path, design[path] / factor) for path in LESS_IS_BETTER]
    base_s, *times_s = predict_variants(CHIP, drawn_work(data, name), design, better).time_s
    assert [path for (path, _), time_s in zip(better, times_s, strict=False) if time_s > base_s * (1 + 2e-5)] == []


@each_case
@given(design=designs, data=st.data(), free=st.booleans())
def test_gradients_are_finite(name, design, data, free):
    if free:
        design |= {path: 0 for path in BASE if QUANTITIES[path].low == 0}
    slopes = jax.device_get(log_time_gradient(CHIP.replace(design), drawn_work(data, name)))
    assert [path for path, slope in slopes.items() if not np.isfinite(slope)] == []


@each_case
@given(design=designs, data=st.data())
def test_gradients_of_rates_and_delays_match_finite_differences(name, design, data):
    assert_gradients_match_differences(CHIP, drawn_work(data, name), design)


@each_case
@settings(max_examples=10)
@given(design=designs, data=st.data())
def test_the_tape_equals_xla(name, design, data):
    work, changed = drawn_work(data, name), CHIP.replace(design)
    expected = jax.tree.map(lambda leaf: leaf[0], predict_variants(CHIP, work, design, []))
    assert_tape_gives(changed, work, expected, log_time_gradient(changed, work))


def test_one_kernel_has_a_gradient_in_every_part_of_the_chiplets():
    arguments = {"trips": 2, "workgroup_size": 256, "vgprs": 64, "grid_size": 2**24, "working_set_kib": 2**20}
    slopes = log_time_gradient(CHIP, CASES["shader"][0].replace(arguments))
    slower = [
        "issue.vector_latency_cycles",
        "l2.latency_cycles",
        "noc.hop_cycles",
        "d2d.stack_latency_ns",
        "dram.latency_ns",
    ]
    faster = ["l2.bytes_per_cycle", "noc.flit_bytes", "d2d.lane_rate_gbps", "dram.pin_rate_gbps"]
    assert [path for path in slower if not slopes[path] * BASE[path] > 1e-4] == []
    assert [path for path in faster if not slopes[path] < 0] == []
