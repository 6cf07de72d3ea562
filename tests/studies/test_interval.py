"""The interval of a collective whose time is launch + link time, so that each part can be worked by hand."""

import math

import pytest

import perfmodel as pm

WORK = pm.workload("collective", op="all_gather", devices=2, size_bytes=9_000_000)
"""10 us on a link of 450 GB/s."""
CHIP = """
[link]
bandwidth_gb_s = { value = 450, range = [%s, 450] }
[software]
profile = "mine"
[profiles.mine]
collective_launch_us = { value = 10, range = [6, 20] }
"""
FIT = """
[[fits]]
parameters = ["link.bandwidth_gb_s", "software.collective_efficiency@mine"]
spread = [[0.04], [%s, 0.0]]
hardware = { "link.bandwidth_gb_s" = [300, 450] }
[[fits.tables]]
table = "runs.csv"
sha256 = "0"
workload = "collective"
software = "mine"
rows = 50
median_error_pct = 1
p90_error_pct = 1
roofline_median_error_pct = 1
roofline_p90_error_pct = 1
coverage_90 = 0.9
scatter = 0.1
inputs = { devices = [2, 4] }
choices = { op = ["all_gather"] }
tested = { "software.collective_launch_us" = %s }
"""


def fitted(write, loading=0.0, tested=1.0):
    text = (CHIP % 450).replace("value = 450,", 'value = 450, source = "fitted",') + FIT % (loading, tested)
    return pm.load_chip(write("fitted.toml", text))


def test_assumed_ranges_add_in_quadrature_on_each_side(write):
    found = pm.interval(pm.load_chip(write("chip.toml", CHIP % 150)), WORK)
    assert (found.time_s, found.low_s) == pytest.approx((20e-6, 16e-6), rel=1e-5)
    assert found.high_s == pytest.approx(20e-6 * math.exp(math.hypot(math.log(2), math.log(1.5))), rel=1e-5)
    assert [each.path for each in found.widest] == ["link.bandwidth_gb_s", "software.collective_launch_us"]
    assert (found.widest[1].time_change_at_low, found.widest[1].time_change_at_high) == pytest.approx(
        (-0.2, 0.5), rel=1e-5
    )


def test_scatter_and_fit_uncertainty_replace_an_assumption_that_rows_have_tested(write):
    found = pm.interval(fitted(write), WORK)
    width = math.hypot(0.1, 1.645 * 0.04 / 2)
    assert (found.low_s, found.high_s) == pytest.approx((20e-6 * math.exp(-width), 20e-6 * math.exp(width)), rel=1e-4)
    assert found.widest == []
    untested = pm.interval(fitted(write, tested=0.3), WORK)
    assert math.log1p(untested.assumptions) == pytest.approx(math.sqrt(math.log(1.5) ** 2 - 0.09), rel=1e-4)


def test_errors_of_parameters_that_trade_off_cancel(write):
    assert pm.interval(fitted(write, loading=-0.04), WORK).fit < 1e-3


def test_inputs_beyond_the_measured_ones_are_named(write):
    chip = fitted(write)
    assert pm.interval(chip, WORK).warnings == []
    assert pm.interval(
        chip.replace({"link.bandwidth_gb_s": 200}), WORK.replace({"devices": 8, "op": "alltoall"})
    ).warnings == [
        "Outside the calibrated range: link.bandwidth_gb_s = 200 is below every measured value (300 to 450).",
        "Outside the calibrated range: devices = 8 is above every measured value (2 to 4).",
        "Outside the calibrated range: op = alltoall was not measured (only all_gather).",
    ]


def test_rebel100_says_what_it_borrows_and_its_unknown_clock_leaves_its_peak_alone(cli):
    words = ["predict", "rebel100", "gemm", "m=8192", "n=8192", "k=8192", "--software", "tuned"]
    words += ["--set", "power.limit_w=2000"]
    report, text = cli.json(*words), cli.text(*words)
    assert report["interval_90_s"][0] < report["time_s"] < report["interval_90_s"][1]
    assert "dram.pin_rate_gbps = 9.375 is above every measured value (3.186 to 7.992)" in text
    assert "Assumes kernels as good as TensorRT-LLM's on an H200" in text
    assert "Not calibrated" in text
    assert report["widest_assumptions"][0]["path"] in text
    clock = next(each for each in report["widest_assumptions"] if each["path"] == "compute.clock_ghz")
    assert clock["time_change_at_low"] < 0.1
