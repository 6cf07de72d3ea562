"""Intervals widen with the distance from the measured chip, and power can be what is measured."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import perfmodel as pm
from perfmodel.formats.chips.library_files import population_spread
from perfmodel.studies.whatif.transfer import scatter_and_transfer

HALF_WIDTHS = population_spread()["half_widths"]
GEMM = {"m": 512, "n": 4096, "k": 4096}


@given(st.floats(0, 0.5), st.floats(0, 3), st.floats(0, 3))
def test_the_width_starts_at_the_scatter_and_grows_with_the_distance(scatter, near, further):
    def whole(distance):
        return math.hypot(*scatter_and_transfer(scatter, distance))

    assert whole(0) == pytest.approx(scatter, abs=1e-6)
    assert whole(near) <= whole(near + further) + 1e-9 <= HALF_WIDTHS[-1] + 1e-6
    assert whole(math.inf) == pytest.approx(HALF_WIDTHS[-1])


def test_another_design_forgets_a_scatter_that_was_one_chips_own():
    assert math.hypot(*scatter_and_transfer(3.0, math.inf)) == pytest.approx(HALF_WIDTHS[-1])


def test_a_fitted_chip_its_sibling_and_another_design_have_ever_wider_intervals():
    h200, work = pm.load_chip("h200"), pm.workload("gemm", **GEMM)
    other = h200.replace({"compute.cores": 16, "compute.fp16_ops_per_cycle": 32768, "sram.scratchpad_mib": 2})
    own, sibling, far = (pm.interval(each, work) for each in (h200, h200.replace({"compute.cores": 100}), other))
    ratios = [each.high_s / each.low_s for each in (own, sibling, far)]
    assert own.transfer < 0.01 < sibling.transfer < far.transfer
    assert ratios[0] < ratios[1] <= 1.8 < 2.5 < ratios[2]


def test_the_plain_roofline_fetches_everything_though_the_harness_leaves_it_in_the_cache(write):
    table = write("runs.csv", "framework,m,n,k,latency_us\ntrtllm,1,1024,1024,3\n")
    moved_bytes = 2 * (1024 * 1024 + 2 * 1024)
    assert pm.validate("h200", "gemm", table).columns["roofline"] == pytest.approx([moved_bytes / 4814.3e3], rel=1e-3)


@pytest.mark.parametrize("target", ["power_w", "energy_j"])
def test_a_fit_to_power_or_energy_finds_the_energy_of_the_dram(write, target):
    """The rows are made up by a chip whose DRAM takes 3.5 pJ a bit."""
    chip, sides = pm.load_chip("h200"), (4096, 6144, 8192, 12288, 16384)
    made_up = chip.replace({"power.dram_pj_per_bit": 3.5})
    values = [float(pm.predict(made_up, pm.workload("gemm", m=1, n=side, k=side)).metrics[target]) for side in sides]
    table = write(
        "runs.csv",
        f"m,n,k,{target}\n" + "".join(f"1,{n},{n},{value}\n" for n, value in zip(sides, values, strict=True)),
    )
    assert pm.validate(chip, "gemm", table, target=target).bias_pct > 10
    recipe = {"starts": 1, "folds": 0, "chips": {"h200": {"free": ["power.dram_pj_per_bit"]}}}
    result = pm.calibrate(recipe | {"tables": [{"workload": "gemm", "file": str(table), "target": target}]})
    assert result.parameters["power.dram_pj_per_bit"].value == pytest.approx(3.5, rel=0.05)


MISSED = pytest.mark.xfail(strict=True, reason="the error is 14%, as the model throttles this card too early")


@pytest.mark.parametrize("figure", ["time_s", pytest.param("energy_j", marks=MISSED)])
def test_time_and_energy_follow_the_clock_as_an_a100s_do(reference, figure):
    """No fit saw these runs."""
    study = runpy.run_path(str(Path(__file__).parents[2] / "experiments" / "core_clock.py"))
    measured, _ = study["usable_runs"](reference / "chips" / "core_clock.csv")
    predicted = study["predicted_runs"](study["pcie_card"](pm.load_chip("a100")), measured)
    assert np.median(abs(study["ratio_errors_pct"](measured, predicted, figure, -1))) <= 10
