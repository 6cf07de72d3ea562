"""Routers, DRAM and systolic arrays: derivations, and the simulators' tables, which are no measurements."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest

import perfmodel as pm

MESH = {"noc.columns": 8, "noc.rows": 8, "noc.packet_flits": 4, "noc.header_flits": 0, "noc.buffer_flits": 16}
DECODE = {"q_heads": 32, "kv_heads": 8, "head_dim": 64, "kv_len": 4097, "batch": 64, "kv_dtype": "fp8"}


@pytest.fixture(scope="module")
def simulators():
    spec = importlib.util.spec_from_file_location(
        "simulators", Path(__file__).parents[2] / "calibration/pages/simulators.py"
    )
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def errors_pct(comparison):
    return np.percentile(100 * np.abs(comparison.ratios - 1), [50, 90])


def test_a_mesh_that_the_constants_did_not_see(simulators, reference):
    saturation, latency = simulators.noc_comparisons(reference)
    assert (errors_pct(saturation) <= (13, 33)).all() and (errors_pct(latency) <= (6, 20)).all()


def test_a_memory_that_the_constants_did_not_see(simulators, reference):
    assert (errors_pct(simulators.dram_comparison(reference)) <= (3, 12)).all()


def test_systolic_arrays(simulators, reference):
    assert simulators.systolic_comparison(reference).ratios == pytest.approx(1, rel=0.01)


def pattern(chip, changes=(), **arguments):
    return pm.predict(chip.replace(MESH | dict(changes)), pm.workload("noc-pattern", **arguments))


@pytest.mark.parametrize(("name", "busiest"), [("uniform", 2), ("to-dram", 16), ("from-dram", 1), ("transpose", 7)])
def test_saturation_stays_below_that_of_the_busiest_link_or_port(chip, name, busiest):
    assert 0.75 / busiest < pattern(chip, pattern=name).saturation <= 1.0001 / busiest


def test_channels_and_buffers_raise_the_saturation(chip):
    usual = pattern(chip).saturation
    assert pattern(chip, {"noc.virtual_channels": 1}).saturation < 0.7 * usual
    assert pattern(chip, {"noc.buffer_flits": 2}).saturation < 0.9 * usual


def test_latency_starts_at_that_of_an_idle_mesh_and_rises_until_the_load_does_not_fit(chip):
    """Two ports of 5 cycles, 5.25 hops of 4, and 4 flits."""
    idle, loaded, beyond = (pattern(chip, load=load) for load in (0, 0.3, 0.6))
    assert idle.latency_cycles == pytest.approx(35) and idle.latency_cycles < loaded.latency_cycles
    assert (bool(loaded.fits), bool(beyond.fits)) == (True, False)


def test_kernels_meet_the_routers_buffers(chip):
    work = pm.workload("gemm", m=8, n=2**16, k=2**14)
    assert pm.predict(chip.replace({"noc.buffer_flits": 2}), work).time_s > 1.5 * pm.predict(chip, work).time_s


def test_a_paged_cache_trades_bandwidth_against_memory(chip):
    """Blocks of one token are accesses of 64 bytes, which the activate window holds to 64 / 3.75 of 37.5 GB/s."""
    whole, small, large = (
        pm.predict(chip, pm.workload("attention-decode", **DECODE, **block))
        for block in ({}, {"kv_block_tokens": 1}, {"kv_block_tokens": 4096})
    )
    dram_s = [float(each.utilization["dram"] * each.time_s) for each in (whole, small, large)]
    assert dram_s[1] / dram_s[0] == pytest.approx(37.5 / (64 / 3.75), rel=0.02)
    assert dram_s[2] == pytest.approx(dram_s[0], rel=1e-3)
    assert large.memory_needed_bytes - whole.memory_needed_bytes == pytest.approx(64 * 4095 * 2 * 8 * 64, rel=1e-3)


def test_a_load_that_short_accesses_cannot_sustain_does_not_fit(chip):
    """In accesses of 32 bytes, 128 pseudo-channels carry at most 1,092 GB/s."""
    long, short = (
        pm.predict(chip, pm.workload("loaded-latency", bandwidth_gb_s=2000, access_bytes=size)) for size in (4096, 32)
    )
    assert (bool(long.fits), bool(short.fits)) == (True, False)
