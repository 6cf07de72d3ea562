"""What a study recommends can be built, is set beside the chip at its best, and comes with its reasons."""

import json

import jax
import numpy as np
import pytest

import perfmodel as pm
from perfmodel.hardware.die_area import die_area_mm2
from perfmodel.studies.results.robustness import parameter_draws

STREAMING = {"name": "gemm", "m": 8, "n": 2**16, "k": 2**14}
DIES = {"chip": "rebel100", "set": {"power.limit_w": 1500}, "workload": STREAMING, "vary": {"dies": [2, 4, 8, 9]}}
PINS = DIES | {"vary": {"dram.pin_rate_gbps": {"from": 4, "to": 12, "steps": 9}, "d2d.modules": [3, 4]}}


def summary_of(run, study, folder, **options):
    run(study, folder, **options)
    return json.loads((folder / "summary.json").read_text())


def test_what_cannot_be_built_wins_only_where_the_study_allows_it(tmp_path):
    strict = pm.sweep(DIES)
    assert (strict.best[0]["dies"], strict.fitting, strict.buildable_points, strict.feasible) == (8, 4, 3, 3)
    allowed = summary_of(pm.sweep, DIES | {"goal": {"allow_unbuildable": True}}, tmp_path)
    assert (allowed["best"][0]["dies"], allowed["buildable"]) == (9, False) and "outer edge" in allowed["flags"][0]


def test_where_nothing_can_be_built_that_is_named(cli, write, tmp_path):
    study = write("s.toml", 'chip = "rebel100"\nworkload = { name = "d2d-transfer", size_bytes = 64 }\nvary.dies = [9]')
    assert "no design that fits can be built" in cli.text("sweep", study, "--out", tmp_path / "out")


@pytest.mark.parametrize(("run", "fastest"), [(pm.sweep, 9), (pm.optimize, 9.8)])
def test_a_winner_beyond_the_standards_is_marked_and_has_a_rival_within_them(run, fastest, tmp_path):
    found = summary_of(
        run, PINS, tmp_path, **({"evaluations": 2000, "uncertainty": False} if run is pm.optimize else {})
    )
    winner, standard = found["designs"][0], found["best_within_standards"]
    assert winner["dram.pin_rate_gbps"] == pytest.approx(12, rel=1e-3) and not winner["within_standards"]
    assert (standard["dram.pin_rate_gbps"], standard["d2d.modules"]) == pytest.approx((fastest, 4), rel=1e-3)
    assert "today's DRAM" in found["flags"][0]


def test_warnings_are_about_the_designs_that_are_reported(tmp_path):
    vary = {"dram.pin_rate_gbps": [4, 6, 16], "d2d.lane_rate_gbps": [16, 17]}
    goal = {"limits": {"dram.pin_rate_gbps": 7, "d2d.lane_rate_gbps": 16}}
    notes = " ".join(summary_of(pm.sweep, DIES | {"vary": vary, "goal": goal}, tmp_path)["notes"])
    assert "pin_rate" not in notes and "UCIe" not in notes


@pytest.fixture(scope="module")
def serving(tmp_path_factory):
    study = {
        "chip": "rebel100",
        "workload": {"name": "llm-step", "model": "llama-3.1-8b", "context_tokens": 4096},
        "vary": {
            "dram.stacks": [1, 2], "noc.flit_bytes": [256, 512], "dma.sync_ns": [200, 201],
            "workload.batch": {"from": 1, "to": 256}, "workload.kv_dtype": ["bf16", "fp8"],
        },
        "goal": {"maximize": "tokens_per_s", "limits": {"time_s": 0.008}},
    }  # fmt: skip
    folder = tmp_path_factory.mktemp("serving")
    return summary_of(pm.sweep, study, folder), pm.read_points(folder).to_pylist()


def test_the_baseline_runs_its_own_best_batch_and_choices(serving):
    summary, rows = serving
    own = [row for row in rows if (row["dram.stacks"], row["noc.flit_bytes"], row["dma.sync_ns"]) == (1, 256, 200)]
    best = max((row for row in own if row["feasible"]), key=lambda row: row["tokens_per_s"])
    assert summary["baseline"]["feasible"] and best["workload.batch"] < summary["best"][0]["workload.batch"]
    assert all(summary["baseline"][path] == best[path] for path in ("workload.batch", "workload.kv_dtype"))


def test_the_designs_shown_differ_and_say_why_they_win(serving):
    summary, _ = serving
    designs = summary["designs"]
    assert designs[0] == summary["best"][0] and len(designs) == len(summary["reasons"]) > 1
    outcomes = np.log(
        [[each[name] for name in ("tokens_per_s", "cost_usd", "area_mm2", "power_w")] for each in designs]
    )
    gaps = np.abs(outcomes[:, None] - outcomes).max(axis=2) + np.eye(len(designs))
    assert gaps.min() > 0.025
    assert "dram.stacks (2, not 1)" in summary["reasons"][0] and "limit on time_s" in summary["reasons"][0]
    assert any("dma.sync_ns is a property" in note for note in summary["notes"])


def test_every_draw_keeps_the_known_die(chip):
    areas_mm2 = jax.vmap(lambda each: die_area_mm2(chip.replace(each)))(parameter_draws(chip, set()))
    assert np.asarray(areas_mm2) == pytest.approx(320, rel=0.01)


@pytest.mark.parametrize("run", [pm.sweep, pm.optimize])
def test_limits_hold_with_the_stated_confidence(chip, run):
    vary = {"compute.cores": {"from": 2, "to": 48}, "compute.clock_ghz": {"from": 1, "to": 2.5, "steps": 16}}
    study = {"chip": "rebel100", "workload": {"name": "gemm", "m": 4096, "n": 4096, "k": 4096}, "vary": vary}
    study["set"] = {"power.limit_w": 2500}  # so that the area binds
    options = {"evaluations": 3000, "uncertainty": False} if run is pm.optimize else {}
    draws, work = parameter_draws(chip, set(vary)), pm.workload("gemm", m=4096, n=4096, k=4096)

    def share_within(goal):
        design = run(study | {"goal": goal}, **options).designs[0]
        own = chip.replace({path: design[path] for path in vary})
        return float(
            np.mean(jax.jit(jax.vmap(lambda each: pm.predict(own.replace(each), work).area_mm2))(draws) <= 2000)
        )

    assert share_within({"limits": {"area_mm2": 2000}}) < 0.8
    assert 0.9 <= share_within({"limits": {"area_mm2": 2000}, "confidence": 0.9}) < 0.99
