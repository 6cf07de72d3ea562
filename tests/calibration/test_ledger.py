"""The calibration refits what a change reaches, and nothing else."""

import importlib
import sys
from pathlib import Path

import pytest

import perfmodel as pm
from perfmodel.formats.chips.chip_writer import chip_text

CALIBRATION = Path(__file__).parents[2] / "calibration"
SIDES = (64, 256, 512, 1024, 2048, 4096)


@pytest.fixture
def ledger(monkeypatch):
    monkeypatch.syspath_prepend(CALIBRATION)
    yield importlib.import_module("ledger")
    for name, module in list(sys.modules.items()):
        if Path(getattr(module, "__file__", None) or "").is_relative_to(CALIBRATION):
            del sys.modules[name]


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Invented times: 20 us and the arithmetic at 700 TFLOPS."""
    monkeypatch.setenv("PERFMODEL_REFERENCE", str(tmp_path))
    (path := tmp_path / "workloads" / "gemm.csv").parent.mkdir()
    path.write_text("m,n,k,time_us\n" + "".join(f"{n},{n},{n},{20 + 2 * n**3 / 7e8:.2f}\n" for n in SIDES))
    return path


def test_a_fit_is_redone_only_when_its_problem_or_its_predictions_change(ledger, table, tmp_path, monkeypatch, capsys):
    def run(start="rebel100", forced=(), **changes):
        chip = {"start": pm.load_chip(start).replace(changes), "free": ["software.launch_us"]}
        recipe = {"starts": 1, "folds": 2, "chips": {"mine": chip}, "tables": [{"workload": "gemm", "file": table}]}
        book = ledger.Ledger(forced, tmp_path / "results")
        fitted = book.fit(ledger.Step("products", recipe, ("workloads",)))
        outcome = "fitted" if book.refitted else "checked" if "still holds" in capsys.readouterr().out else "kept"
        return outcome, fitted.chips["mine"], recipe

    outcome, first, recipe = run()
    assert outcome == "fitted" and chip_text(first) == chip_text(pm.calibrate(recipe).chip)
    outcome, again, _ = run()
    assert outcome == "kept" and chip_text(again) == chip_text(first)

    outcome, other, _ = run(**{"software.serving_request_us": 5})
    assert (outcome, other.software.serving_request_us, other.software.launch_us) == (
        "checked",
        5,
        first.software.launch_us,
    )
    monkeypatch.setattr(ledger, "model_digest", lambda workloads: "other source")
    assert [run()[0], run()[0], run(forced=["products"])[0]] == ["checked", "kept", "fitted"]

    assert run(**{"software.compute_efficiency": 0.5})[0] == "fitted"
    table.write_text(table.read_text().replace("20.00", "25.00"))
    sys.modules["digests"]._file_digest.cache_clear()
    assert run(**{"software.compute_efficiency": 0.5})[0] == "fitted"


def test_every_step_has_a_stored_result_that_a_fresh_clone_can_start_from(ledger):
    regenerate, stored_fit, more_chips = map(importlib.import_module, ("regenerate", "stored_fit", "more_chips"))
    stored = {
        path.stem: stored_fit.read_fit(path)
        for path in (CALIBRATION / "results").glob("*.json")
        if path.stem != "stamps"
    }
    for step in regenerate.STEPS:
        if step.startswith("library-"):
            assert (CALIBRATION / "results" / "scores" / f"{step}.json").exists()
            continue
        assert stored.pop(f"{step}-gemm" if step in more_chips.SOURCES else step).estimates
    assert {name.partition("-")[0] for name in stored} <= set(more_chips.SOURCES)
