"""`suggest`, and `calibrate` without `free`, on made-up runs whose true parameters are known."""

import csv
import itertools

import jax
import numpy as np
import pytest

import perfmodel as pm
from perfmodel.studies.fitting import experiment_design

SIZES = [2**power for power in range(10, 32)]
CANDIDATES = dict(zip(("devices", "size_bytes"), zip(*itertools.product((2, 4, 8), SIZES), strict=True), strict=True))
TRUE = {"software.collective_launch_us": 12.0, "software.collective_efficiency": 0.55}


def made_up_runs(chip, rows):
    columns = {name: np.array(each, float)[rows] for name, each in CANDIDATES.items()}
    work, true = pm.workload("collective", devices=2, size_bytes=1), chip.replace(TRUE)
    return columns | {"time_s": np.asarray(jax.vmap(lambda row: pm.predict(true, work.replace(row)).time_s)(columns))}


def test_the_expected_width_is_that_of_the_normal_posterior():
    """One parameter of variance 1, and two runs with the slopes 1 and 3 whose own errors do not count."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(experiment_design, "MISFIT", 0.0)
        picked = experiment_design.picked_runs(np.array([[1.0], [3.0]]), np.eye(1), np.eye(2), np.ones((1, 1)), 2)
    assert picked.rows == [1, 0]
    assert picked.widths == pytest.approx([1, (1 + 900) ** -0.5, (1 + 900 + 100) ** -0.5])


def test_suggested_runs_calibrate_the_others(chip):
    suggestion = pm.suggest(chip, "collective", CANDIDATES, runs=10)
    rows = [run["line"] - 1 for run in suggestion.runs]
    left = [suggestion.uncertainty, *(run["uncertainty"] for run in suggestion.runs)]
    assert len(set(rows)) == 10 and left == sorted(left, reverse=True) and left[-1] < left[0] / 2
    fit, others = pm.calibrate(chip, "collective", made_up_runs(chip, rows), folds=0), np.delete(np.arange(66), rows)
    assert fit.parameters["software.collective_efficiency"].value == pytest.approx(0.55, rel=0.1)
    before, after = (pm.validate(each, "collective", made_up_runs(chip, others)) for each in (chip, fit.chip))
    assert after.median_error_pct < 5 and before.median_error_pct > 20


def test_a_parameter_that_the_rows_cannot_show_is_kept(chip):
    fit = pm.calibrate(chip, "collective", made_up_runs(chip, [19, 20, 21, 42, 43, 64, 65]), folds=0, starts=1)
    assert fit.kept_at_prior["software.collective_launch_us"] == "the rows hardly depend on it"
    assert fit.chip.software.collective_launch_us == chip.software.collective_launch_us


@pytest.mark.parametrize(
    ("size_bytes", "is_like"), [(2**10, lambda size: size <= 2**20), (2**31, lambda size: size >= 2**26)]
)
def test_a_question_draws_the_first_run_to_its_own_regime(chip, size_bytes, is_like):
    question = {"name": "collective", "devices": 8, "size_bytes": size_bytes}
    assert is_like(
        pm.suggest(chip, "collective", CANDIDATES, runs=1, question=question).runs[0]["inputs"]["size_bytes"]
    )


def test_a_study_of_large_messages_asks_for_a_large_one(chip):
    work = {"name": "collective", "devices": 8, "size_bytes": 2**31}
    study = {"workload": work, "vary": {"link.bandwidth_gb_s": [100, 200, 400]}}
    assert pm.suggest(chip, "collective", CANDIDATES, runs=1, study=study).runs[0]["inputs"]["size_bytes"] >= 2**26


def test_the_command_writes_the_candidates_own_rows(cli, write, tmp_path):
    rows = [["Devices", "Size (KiB)", "who"], *([str(2 + n % 7), str(4**n), "=me"] for n in range(9))]
    table = write("candidates.csv", "\n".join(map(";".join, rows)))
    report = cli.json("suggest", "rebel100", "collective", table, "--runs", 3, "--out", tmp_path / "runs.csv")
    header, *written = csv.reader((tmp_path / "runs.csv").read_text().splitlines())
    assert header == rows[0] and written == [[*rows[run["line"] - 1][:2], "'=me"] for run in report["runs"]]
    words = "suggest", "rebel100", "collective", table
    assert "Ask for fewer runs" in cli.refusal(*words)
    assert "not the table of candidates" in cli.refusal(*words, "--out", table)
    assert "no uncertain parameter" in cli.refusal(*words, "--runs", 2, "--question", "d2d-transfer size_bytes=64")


def test_the_order_of_the_columns_changes_no_pick(chip):
    tables = CANDIDATES, dict(reversed(CANDIDATES.items()))
    first, second = ([run["line"] for run in pm.suggest(chip, "collective", each, runs=10).runs] for each in tables)
    assert first == second
