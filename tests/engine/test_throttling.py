"""The power limit, on kernels and on work without any."""

import dataclasses
import functools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

import perfmodel as pm
from perfmodel.components import power
from perfmodel.engine.timeline import timeline
from perfmodel.studies.results.stored_results import read_results

HEADS = {"q_heads": 32, "kv_heads": 8, "head_dim": 128}
CASES = {
    "gemm": ("rebel100", pm.workload("gemm", m=8192, n=8192, k=8192)),
    "decode": ("rebel100", pm.workload("llm-step", model="llama-3.1-8b", batch=8)),
    "prefill": ("h200", pm.workload("attention-prefill", seq_len=8192, **HEADS)),
    "shader": ("rx5700xt", pm.workload("roofline", mads_per_element=64)),
    "stream": ("rx6900xt", pm.workload("stream", working_set_kib=2**16)),
    "bulk-read": ("h200", pm.workload("bulk-read", stage_bytes=2**14, stages=8)),
}
each_case = pytest.mark.parametrize("name", CASES)
UNLIMITED_W, STEPS = 1e9, 48


@functools.cache
def limited(name):
    return pm.load_chip(CASES[name][0]).replace({"power.limit_w": UNLIMITED_W})


@jax.jit
def _over(chip, work, limits_w, clocks_ghz):
    def one(limit_w, clock_ghz):
        return pm.predict(chip.replace({"power.limit_w": limit_w, "compute.clock_ghz": clock_ghz}), work)

    return jax.vmap(one)(limits_w, clocks_ghz)


def under(name, limits_w, clock_factor=1.0):
    limits_w = np.broadcast_to(np.float32(limits_w), STEPS)
    clocks_ghz = np.full(STEPS, clock_factor * float(limited(name).compute.clock_ghz), np.float32)
    return jax.device_get(_over(limited(name), CASES[name][1], limits_w, clocks_ghz))


def least_leakage_w(name):
    chip, area_mm2 = limited(name), under(name, UNLIMITED_W).area_mm2[0]
    return float(area_mm2 * chip.power.static_w_per_mm2 * chip.power.least_supply_share)


@given(
    slope=st.floats(0, 1), least=st.floats(0.7, 1), share=st.floats(0.5, 1.6), core_share=st.floats(0, 1),
    leaking=st.floats(0, 0.5), decades=st.floats(2, 10),
)  # fmt: skip
def test_the_least_time_is_the_root_of_the_balance_of_power(chip, slope, least, share, core_share, leaking, decades):
    """The work is drawn so that the root lies at `share` of the nominal clock, with about 500 W."""
    figures = chip.replace({"power.supply_slope": slope, "power.least_supply_share": least}).power
    nominal_ghz, static_w = float(figures.nominal_clock_ghz), 500 * leaking
    cycles, dynamic_nj = share * nominal_ghz * 10**decades, (500 - static_w) * 10**decades
    core_nj, other_nj = core_share * dynamic_nj, (1 - core_share) * dynamic_nj

    def power_w(time_ns):
        supply = max(least, 1 + slope * (cycles / time_ns / nominal_ghz - 1))
        return (core_nj * supply**2 + other_nj) / time_ns + static_w * supply

    limit_w = power_w(10**decades)
    root_ns = brentq(lambda time_ns: power_w(time_ns) - limit_w, 1, 1e12)
    found_ns = power.least_time_ns(power.supply(figures, limit_w, static_w), core_nj, other_nj, cycles)
    assert found_ns == pytest.approx(root_ns, rel=0.01)


@each_case
@pytest.mark.parametrize("clock_factor", [0.5, 1, 3])
def test_power_is_never_above_the_limit_and_a_higher_limit_is_never_slower(name, clock_factor):
    free = under(name, UNLIMITED_W, clock_factor)
    limits_w = np.geomspace(1.05 * least_leakage_w(name), 2 * free.power_w[0], STEPS)
    found = under(name, limits_w, clock_factor)
    assert (found.power_w <= limits_w * (1 + 1e-5)).all()
    assert (np.diff(found.time_s) <= 1e-5 * found.time_s[1:]).all()
    assert (np.diff(found.sustained_clock_ghz) >= -1e-5).all()
    assert (found.time_s >= free.time_s * (1 - 1e-6)).all()


@each_case
def test_a_throttled_chip_still_pays_for_its_bytes(name):
    """`power_w` is capped, so this is what shows that the time is long enough for the energy."""
    chip, leakage_w = limited(name), least_leakage_w(name)
    found = under(name, limits_w := np.geomspace(1.05, 3, STEPS) * leakage_w)
    dram_j = found.dram_bytes * float(power.dram_pj_per_byte(chip.power, chip.dram.pin_rate_gbps)) * 1e-12
    assert ((limits_w - leakage_w) * found.time_s >= dram_j).all()


@pytest.mark.parametrize("name", ["shader", "stream", "bulk-read"])
def test_work_without_kernels_throttles_just_beyond_its_own_power(name):
    free = under(name, UNLIMITED_W)
    above, below = (under(name, share * free.power_w[0]) for share in (1.02, 0.7))
    assert (above.time_s[0], above.bottleneck[0]) == (free.time_s[0], free.bottleneck[0])
    assert above.metrics["sustained_clock_ghz"][0] == limited(name).compute.clock_ghz
    assert below.bottleneck[0] == "power" and below.time_s[0] > 1.02 * free.time_s[0]
    assert below.power_w[0] == pytest.approx(0.7 * free.power_w[0], rel=0.01)
    cycles = [each.sustained_clock_ghz[0] * each.time_s[0] for each in (free, below)]
    assert cycles[1] <= cycles[0] * (1 + 1e-5)
    assert sum(below.time_by_operator_s.values())[0] == pytest.approx(below.time_s[0], rel=1e-5)


def test_the_commands_of_throttled_work_fill_its_time():
    limit_w = 0.7 * float(under("bulk-read", UNLIMITED_W).power_w[0])
    blocks = timeline(limited("bulk-read").replace({"power.limit_w": limit_w}), CASES["bulk-read"][1])
    assert sum(each.repeats * each.length_s for each in blocks) == pytest.approx(
        under("bulk-read", limit_w).time_s[0], rel=1e-4
    )


@pytest.mark.parametrize("name", ["gemm", "decode", "shader"])
def test_a_limit_that_is_not_reached_changes_nothing(name):
    chip, work = limited(name), CASES[name][1]
    unlimited = pm.predict(dataclasses.replace(chip, power=dataclasses.replace(chip.power, limit_w=None)), work)
    found = under(name, 1.5 * float(unlimited.peak_power_w))
    expected = {"time_s": unlimited.time_s} | unlimited.metrics
    del expected["cost_usd"], expected["usd_per_hour"], expected["build_share"]  # the limit is paid for
    assert {key: getattr(found, key)[0] for key in expected} == pytest.approx(jax.tree.map(float, expected), rel=1e-5)
    assert found.bottleneck[0] == unlimited.bottleneck


def test_rebel100_at_6_ghz_throttles_to_its_600_w():
    factor = 6 / float(limited("gemm").compute.clock_ghz)
    free, found, usual = under("gemm", UNLIMITED_W, factor), under("gemm", 600, factor), under("gemm", 600)
    assert free.power_w[0] > 2 * 600 and found.power_w[0] == pytest.approx(600, rel=0.03)
    assert found.bottleneck[0] == "power" and found.sustained_clock_ghz[0] < 3
    assert found.time_s[0] > 1.8 * free.time_s[0] and found.time_s[0] > 0.75 * usual.time_s[0]


@pytest.mark.parametrize("name", ["gemm", "shader"])
def test_gradients_are_finite_and_equal_finite_differences(name):
    chip, work = limited(name), CASES[name][1]
    paths = ("power.delivery_factor", "power.static_w_per_mm2", "power.supply_slope", "dram.pin_rate_gbps")
    values = {path: float(chip.parameters()[path]) for path in (*paths, "compute.clock_ghz")}
    at = jax.jit(jax.value_and_grad(lambda chip: jax.numpy.log(pm.predict(chip, work).time_s)))
    for share in (0.35, 0.85, 3):  # at the least supply, above it, and without throttling
        values["power.limit_w"] = share * float(under(name, UNLIMITED_W).power_w[0])
        slopes = at(chip.replace(values))[1].parameters()
        assert all(np.isfinite(slope) for slope in slopes.values())
        assert (slopes["power.limit_w"] < 0) == (share < 1)
        for path, value in values.items():
            up, down = (at(chip.replace(values | {path: value * np.exp(step)}))[0] for step in (0.003, -0.003))
            assert float(slopes[path]) * value == pytest.approx(float(up - down) / 0.006, rel=0.02, abs=1e-3), (
                share,
                path,
            )


def test_a_sweep_names_power_as_a_bottleneck(tmp_path):
    work = {"name": "gemm", "m": 8192, "n": 8192, "k": 8192}
    study = {"chip": "rebel100", "workload": work, "vary": {"power.limit_w": [200, 300, 5000]}}
    pm.sweep(study, tmp_path)
    assert read_results(tmp_path).summary["bottlenecks"] == {"power": 2, "compute": 1}
