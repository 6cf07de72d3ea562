"""Studies with several workloads, choices and objectives; `optimize`; `compare`."""

import math

import numpy as np
import pyarrow.parquet as pq
import pytest

import perfmodel as pm
from perfmodel.studies.results.robustness import parameter_draws

SMALL, LARGE = {"m": 8, "n": 8192, "k": 8192}, {"m": 4096, "n": 4096, "k": 4096}
GEMM = {
    "chip": "rebel100",
    "software": "tuned",
    "workload": {"name": "gemm", "m": 512, "n": 8192, "k": 8192},
    "vary": {
        "compute.cores": {"from": 2, "to": 40},
        "compute.clock_ghz": {"from": 0.8, "to": 2.6, "steps": 40},
        "dram.pin_rate_gbps": {"from": 3, "to": 9.6, "steps": 40},
        "noc.flit_bytes": [64, 128, 256, 512],
    },
    "goal": {"minimize": ["time_s"], "limits": {"peak_power_w": 400, "cost_usd": 1e5}},
}


def test_weighted_workloads_and_choices_equal_their_predictions(chip, tmp_path):
    study = {
        "chip": "rebel100",
        "software": "tuned",
        "workloads": [{"name": "gemm", "label": "small", "weight": 30, **SMALL}, {"name": "gemm", **LARGE}],
        "vary": {"workload.dtype": ["bf16", "fp8"], "compute.cores": [4, 16, 32], "workload.small.m": [1, 64]},
        "goal": {"minimize": ["time_s", "area_mm2"], "limits": {"area_mm2": {"at_least": 1000, "at_most": 1500}}},
    }
    result = pm.sweep(study, tmp_path)
    rows = pq.read_table(tmp_path / "points").to_pylist()
    assert len(rows) == 12
    for row in rows:
        design, dtype = chip.replace({"compute.cores": row["compute.cores"]}), row["workload.dtype"]
        small = pm.predict(design, pm.workload("gemm", **SMALL | {"m": row["workload.small.m"]}, dtype=dtype))
        large = pm.predict(design, pm.workload("gemm", **LARGE, dtype=dtype))
        assert row["time_s"] == pytest.approx(float(30 * small.time_s + large.time_s), rel=1e-5)
        assert row["power_w"] * row["time_s"] == pytest.approx(float(30 * small.energy_j + large.energy_j), rel=1e-5)
        assert row["feasible"] == (row["compute.cores"] == 16)
    assert [(each["workload.dtype"], each["workload.small.m"]) for each in result.front] == [("fp8", 1)]


@pytest.fixture(scope="module")
def optimum():
    return pm.optimize(GEMM, evaluations=3000)


def test_optimize_matches_a_sweep_of_eighty_times_its_evaluations(optimum):
    swept = pm.sweep(GEMM)
    assert optimum.evaluations <= 3000 < swept.points / 80
    assert optimum.objective <= 1.005 * swept.best[0]["time_s"]


def test_what_optimize_reports_is_a_real_design_by_the_exact_model(chip, optimum):
    assert optimum.best["compute.cores"] % 1 == 0 and optimum.best["noc.flit_bytes"] in (64, 128, 256, 512)
    exact = pm.predict(chip.replace(optimum.best), pm.workload("gemm", m=512, n=8192, k=8192))
    assert optimum.objective == pytest.approx(float(exact.time_s), rel=1e-5)
    assert exact.peak_power_w <= 400.001


def test_a_limit_that_binds_is_worth_what_a_looser_sweep_gains(optimum):
    power, cost = optimum.limits
    assert (power["binds"], cost["binds"]) == (True, False)
    looser = pm.sweep(GEMM | {"goal": {"limits": {"peak_power_w": 440}}}).best[0]["time_s"]
    assert power["gain_if_relaxed"] == pytest.approx(1 - looser / optimum.objective, abs=0.015)


def test_the_winner_is_tested_against_the_uncertain_parameters(optimum):
    winner, *rivals = optimum.uncertainty["designs"]
    assert rivals and 0 < winner["win_share"] <= 1
    assert winner["interval_90"][0] < winner["interval_90"][1]
    drawn = parameter_draws(pm.load_chip("rebel100"), {"compute.clock_ghz"})
    assert "compute.clock_ghz" not in drawn and "dram.stacks" not in drawn
    low, high = np.percentile(drawn["cost.wafer_usd"], [5, 95])
    assert 12000 <= low < 14500 < 18500 < high <= 20000


LINK = """
chip = "rebel100"
[workload]
name = "d2d-transfer"
size_bytes = 1e8
[vary]
d2d.modules = [1, 2, 4]
d2d.lane_rate_gbps = { from = 4, to = 32 }
[goal]
"""


def test_the_cheapest_design_that_reaches_a_target(chip, cli, write, tmp_path):
    """Area grows with modules alone, so the target needs the fewest modules that reach it at the highest rate."""
    work = pm.workload("d2d-transfer", size_bytes=1e8)
    one_module = float(pm.predict(chip.replace({"d2d.modules": 1, "d2d.lane_rate_gbps": 32}), work).bandwidth_gb_s)
    study = write("s.toml", LINK + f"minimize = ['cost_usd']\nlimits.bandwidth_gb_s.at_least = {1.5 * one_module}")
    found = cli.json("optimize", study, "--out", tmp_path / "out", "--evaluations", 1000)
    assert found["best"]["d2d.modules"] == 2 and found["objective"] == found["metrics"]["cost_usd"]


def test_where_nothing_is_feasible_the_limit_at_fault_is_named(cli, write, tmp_path):
    study = write("s.toml", LINK + "limits = { area_mm2 = 5000, time_s = 1e-9 }")
    text = cli.text("optimize", study, "--out", tmp_path / "out", "--evaluations", 1000)
    assert "time_s <= 1 ns is at fault" in text and "area_mm2 <=" not in text


def test_compare_gives_each_change_its_part(chip):
    """A long transfer's time is nearly inverse to both parameters, and does not depend on the cores."""
    base = chip.replace({"d2d.modules": 1, "d2d.lane_rate_gbps": 8})
    other = base.replace({"d2d.modules": 2, "d2d.lane_rate_gbps": 12, "compute.cores": 4})
    same, changed = pm.compare([base, other], pm.workload("d2d-transfer", size_bytes=1e9))
    assert (same.time_ratio, same.attribution) == (1, {})
    expected = {"d2d.modules": -math.log(2), "d2d.lane_rate_gbps": -math.log(1.5), "compute.cores": 0}
    assert changed.attribution == pytest.approx(expected, abs=2e-3)
    assert changed.structure == pytest.approx(0, abs=1e-5)


def test_comparing_unlike_chips_either_way_round_gives_opposite_parts(cli):
    there, back = (
        cli.json("compare", *chips, "gemm", "m=64", "n=8192", "k=8192")["chips"][1]
        for chips in (("rebel100", "h200"), ("h200", "rebel100"))
    )
    assert sum(there["attribution"].values()) + there["structure"] == pytest.approx(np.log(there["time_ratio"]))
    assert there["attribution"]["dies"] == pytest.approx(-back["attribution"]["dies"], abs=0.02)
    assert "two or more chips" in cli.refusal("compare", "h200", "gemm", "m=1")
