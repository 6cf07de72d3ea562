"""Properties of the memory probes on every kind of chip: SRAM as caches, managed SRAM, tiles, SIMDs and a CPU."""

import functools
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import perfmodel as pm
from perfmodel.engine.prediction import predict_trusted
from perfmodel.hardware.chip import QUANTITIES
from perfmodel.hardware.totals import totals
from perfmodel.software.terms import work_kind_of

ROOT = Path(__file__).parents[2]
EPYC = ROOT / "experiments" / "measured" / "epyc" / "chip.toml"
CHIPS = {"h200": "h200", "rebel100": "rebel100", "blackhole": "blackhole", "rx6900xt": "rx6900xt", "epyc": EPYC}
ON_THE_WAY = {
    "h200": ["sram.scratchpad_bytes_per_cycle", "dma.engine_gb_s", "dma.in_flight_kib", "sram.shared_gb_s"],
    "rebel100": ["sram.scratchpad_bytes_per_cycle", "sram.shared_gb_s", "noc.clock_ghz", "dma.engine_gb_s"],
    "blackhole": ["noc.clock_ghz", "dma.engine_gb_s", "dma.in_flight_kib"],
    "rx6900xt": [f"l{level}.bytes_per_cycle" for level in range(4)],
    "epyc": [*(f"l{level}.bytes_per_cycle" for level in (1, 2, 3)), "dma.engine_gb_s"],
}
LARGE_KIB = 2.0**22
# Both have far more in flight than any of these chips needs.
STREAM = pm.workload("stream", write_streams=0, element_bytes=256)
BULK_READ = pm.workload("bulk-read", stage_bytes=2**14, stages=16)
CHASE = pm.workload("pointer-chase", working_set_kib=1)
each_chip = pytest.mark.parametrize("name", CHIPS)


def probes(size_kib):
    return {
        "stream": STREAM.replace({"working_set_kib": size_kib}),
        "bulk-read": BULK_READ.replace({"bytes_moved": size_kib * 1024}),
        "pointer-chase": CHASE.replace({"working_set_kib": size_kib}),
    }


@functools.cache
def loaded(name, software=None):
    return pm.load_chip(CHIPS[name], software=software)


@functools.cache
def model(name):
    """A design, and for any design each probe's time, its roofline and the gradient of their sum, unthrottled."""
    chip = loaded(name) if loaded(name).power is None else loaded(name).replace({"power.limit_w": 1e9})
    design = {
        path: np.float32(value)
        for path, value in chip.parameters().items()
        if work_kind_of(path) in (None, "stream", "bulk-read") and not path.startswith(("area.", "power.", "cost."))
    }

    def total(design, size_kib):
        changed = chip.replace(design)
        results = {each: predict_trusted(changed, work) for each, work in probes(size_kib).items()}
        times_s = {each: (result.time_s, result._roofline_s) for each, result in results.items()}
        return sum(jax.numpy.log(result.time_s) for result in results.values()), times_s

    compiled = jax.jit(jax.grad(total, has_aux=True))
    return design, lambda design, size_kib: jax.device_get(compiled(design, np.float32(size_kib)))


def scaled(design, path, factor):
    return design | {path: np.float32(np.clip(design[path] * factor, QUANTITIES[path].low, QUANTITIES[path].high))}


@each_chip
def test_every_level_on_the_way_has_an_effect(name):
    design, run = model(name)
    usual = run(design, LARGE_KIB)[1]
    for path in (*ON_THE_WAY[name], "dram.pin_rate_gbps"):
        slow = run(scaled(design, path, 1e-3), LARGE_KIB)[1]
        assert [each for each in ("stream", "bulk-read") if slow[each][0] < 2 * usual[each][0]] == [], path
    for path in (path for path in design if path.startswith(("sram.", "l")) and path.endswith("latency_cycles")):
        slopes = [run(design, 2.0**power * 1.2)[0][path] * design[path] for power in range(2, 18)]
        assert path == "lds.latency_cycles" or max(slopes) > 0.2, path


@each_chip
@settings(max_examples=8)
@given(seed=st.integers(0, 2**16), power=st.integers(0, 22))
def test_finite_above_the_roofline_and_never_slower_with_more_bandwidth(name, seed, power):
    (design, run), size_kib, rng = model(name), 1.3 * 2**power, np.random.default_rng(seed)
    for path in [path for path in design if QUANTITIES[path].kind in ("rate", "size", "delay")]:
        design = scaled(design, path, 10 ** rng.uniform(-1, 1))
    slopes, times_s = run(design, size_kib)
    assert [path for path, slope in slopes.items() if not np.isfinite(slope)] == []
    assert all(np.inf > time_s >= roofline_s * (1 - 1e-5) > 0 for time_s, roofline_s in times_s.values())
    for path in (path for path in design if QUANTITIES[path].kind == "rate"):
        faster = run(scaled(design, path, 2), size_kib)[1]
        assert [each for each in times_s if faster[each][0] > times_s[each][0] * (1 + 2e-5)] == [], path


@pytest.mark.parametrize("name", ["h200", "rebel100", "blackhole", "rx6900xt"])
def test_equal_bytes_cost_a_stream_a_bulk_read_and_a_kernel_the_same(name):
    chip, works = loaded(name, "ideal"), probes(LARGE_KIB)
    kernel = pm.workload("operators", operators=[{"name": "read", "bytes": LARGE_KIB * 1024}])
    kernel_s = float(pm.predict(chip, kernel).time_s)
    assert kernel_s >= LARGE_KIB * 1024 / (1e9 * totals(chip)["dram_peak_gb_s"])
    found = {each: float(pm.predict(chip, works[each]).time_s) for each in ("stream", "bulk-read")}
    assert found == pytest.approx(dict.fromkeys(found, kernel_s), rel=0.03)
