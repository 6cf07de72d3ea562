"""The second promise to the release cf3d688: every file that it stored or read still opens, whole.

Expected values are read from the files themselves. No predicted number is compared, since the model may change.
"""

import json
import shutil
import tomllib
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import perfmodel as pm
from perfmodel.core.model_version import MODEL_VERSION
from perfmodel.core.retired_terms import RETIRED
from perfmodel.engine.commands import RESOURCES
from perfmodel.formats.chips.chip_writer import write_chip
from perfmodel.hardware.chip import origin_of
from perfmodel.studies.designs.study_file import load_study
from perfmodel.studies.fitting.recipe_file import load_recipe
from perfmodel.studies.results.stored_results import read_results
from tests.release.surface import INPUTS, example_words

STORED = Path(__file__).with_name("stored")
FITTED, TABLE, STUDY = STORED / "fit" / "mine.toml", INPUTS / "made_up_runs.csv", INPUTS / "study.toml"
ADVICE = "Refit them with `perfmodel calibrate`"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_shown(entries, component, sheet, profile=None):
    for name, entry in entries.items():
        if isinstance(entry, dict):
            if (path := f"{component}.{name}") in RETIRED:
                kept = sheet["retired"].get(f"{path}@{profile}", {}).get("entry")
                assert entry["value"] == (kept or sheet["parameters"][RETIRED[path].successor])["value"], name
                continue
            shown = (sheet["parameters"] | sheet["choices"])[f"{component}.{name}"]
            assert {key: shown.get(key) for key in entry if key != "inverse_of"} == {
                key: value for key, value in entry.items() if key != "inverse_of"
            }, name


def test_a_fitted_chip_keeps_every_value_source_and_range(cli):
    document, sheet = tomllib.loads(FITTED.read_text()), cli.json("show", FITTED)
    components = ("compute", "sram", "dma", "dram", "noc", "d2d", "link", "area", "power", "cost")
    del document["area"]["other_mm2"]  # it is solved again, so that the die keeps its area
    assert sheet["totals"]["die_area_mm2"] == pytest.approx(320, rel=1e-5)
    for component in components:
        assert_shown(document[component], component, sheet)
    for name, profile in document["profiles"].items():
        assert_shown(profile, "software", cli.json("show", FITTED, "--software", name), name)
    tables = [table for fit in document["fits"] for table in fit["tables"]]
    assert [(each["sha256"], each["median_error_pct"]) for each in sheet["measurements"]] == [
        (each["sha256"], each["median_error_pct"]) for each in tables
    ]


def test_a_fitted_chip_is_written_again_with_its_fits_and_their_version(tmp_path):
    write_chip(chip := pm.load_chip(FITTED), again := tmp_path / FITTED.name)
    fits = tomllib.loads(FITTED.read_text())["fits"]
    assert tomllib.loads(again.read_text())["fits"] == [fit | {"model_version": 1} for fit in fits]
    assert origin_of(pm.load_chip(again)).figures == origin_of(chip).figures


def test_an_older_fit_still_widens_the_interval_and_advises_a_refit(cli):
    predicted = cli.json("predict", FITTED, *example_words("gemm")[1:])
    assert predicted["uncertainty"]["fit"] > 0 and predicted["uncertainty"]["scatter"] > 0
    validated = cli.json("validate", FITTED, "gemm", TABLE, "--where", "dtype=bf16")
    for result in (predicted, validated, cli.json("show", FITTED)):
        assert sum(ADVICE in note and "model version 1" in note for note in result["notes"]) == 1


def test_a_refit_records_todays_version_and_ends_the_advice(cli, tmp_path):
    options = ("--free=software.launch_us,software.compute_efficiency", "--where=dtype=bf16", "--starts=1", "--folds=2")
    cli.json("calibrate", FITTED, "gemm", TABLE, *options, "--out", out := tmp_path / "mine.toml")
    assert tomllib.loads(out.read_text())["fits"][-1]["model_version"] == MODEL_VERSION
    assert json.loads(out.with_suffix(".fit.json").read_text())["model_version"] == MODEL_VERSION
    assert ADVICE not in cli.text("predict", out, *example_words("gemm")[1:])


@pytest.mark.parametrize(("name", "document"), [("swept", "summary"), ("optimized", "summary"), ("fit", "mine.fit")])
def test_results_open_and_report_with_their_model_version(name, document, stored, cli):
    folder = stored / name
    written, results = json.loads((folder / f"{document}.json").read_text()), read_results(folder)
    opened = results[0] if name == "fit" else results.summary
    assert opened | {"format_version": 1, "notes": opened["notes"][:-1]} == written
    if name != "fit":
        assert results.sample["time_s"].tolist() == pq.read_table(folder / "sample.parquet")["time_s"].to_pylist()
    assert "Model version 1 computed these results" in Path(cli.json("report", folder)["page"]).read_text()


def test_an_older_sweep_keeps_its_bottlenecks_though_there_are_more_resources(stored, cli):
    names = pq.read_table(stored / "swept" / "sample.parquet")["bottleneck"].to_pylist()
    assert read_results(stored / "swept").sample["bottleneck"].tolist() == names
    page = Path(cli.json("report", stored / "swept")["page"]).read_text()
    assert {name for name, meaning in RESOURCES.items() if f"{name} is {meaning}" in page} == set(names)
    assert "cut short" in " ".join(cli.refusal("report", stored / "unfinished").split())


@pytest.mark.parametrize(("name", "held"), [("unfinished", "an unfinished sweep"), ("swept", "the results")])
def test_an_older_sweep_is_neither_continued_nor_lost(name, held, stored, cli):
    before = contents(stored)
    message = " ".join(cli.refusal("sweep", STUDY, "--out", stored / name).split())
    assert f"holds {held} of model version 1" in message and "another folder" in message and "--overwrite" in message
    assert contents(stored) == before


def test_overwriting_an_older_unfinished_sweep_takes_over_none_of_its_points(stored):
    result = pm.sweep(STUDY, stored / "unfinished", overwrite=True)
    assert (result.points, result.resumed_points) == (3 * 4, 0)
    assert read_results(stored / "unfinished").summary["model_version"] == MODEL_VERSION


def test_a_trace_opens_with_its_times(cli, monkeypatch):
    monkeypatch.chdir(STORED.parent)
    recorded = json.loads((STORED / "gemm.trace.json").read_text())
    opened = cli.json("trace", "stored/gemm.pftrace")
    opened["calls"] = [{key: call[key] for key in recorded["calls"][0]} for call in opened["calls"]]
    assert {key: opened[key] for key in recorded} == recorded


def assert_profile_gives(path, numbers):
    chip = pm.load_chip("h200", software=path)
    values, retired = chip.parameters(), origin_of(chip).in_use[0].retired
    for name, value in numbers.items():
        if (own := f"software.{name}") not in retired:
            assert values[RETIRED[own].successor if own in RETIRED else own] == pytest.approx(value), name


def test_a_profile_and_a_derived_chip_give_their_values():
    entries = tomllib.loads((INPUTS / "profile.toml").read_text())["software"]
    given = {name: entry["value"] if isinstance(entry, dict) else entry for name, entry in entries.items()}
    assert_profile_gives(INPUTS / "profile.toml", given)
    derived = pm.load_chip(INPUTS / "derived.toml").parameters()
    own = {"dies": 2, "dram.stacks": 2, "software.moe_us": 7}
    own |= {"software.launch_us": 10, "software.collective_launch_us": 20}
    assert {path: derived[path] for path in own} == own
    origin = origin_of(pm.load_chip(INPUTS / "derived.toml"))
    assert origin.retired == {"software.collective_direct_ramp_us@mpi": 3}
    assert "software.decode_spill_us" in origin.retired_notes[0]


def test_a_study_a_recipe_and_a_list_of_operators_load_whole(chip):
    study, recipe = load_study(STUDY), load_recipe(INPUTS / "recipe.toml")
    assert list(study.axes) == ["compute.cores", "dram.pin_rate_gbps"]
    assert study.variants[0].chip.software.tile_overhead_terms == 100
    assert (len(recipe.free), len(recipe.datasets[0].data.measured)) == (3, 16)
    times_s = pm.predict(chip, pm.workload("operators", file=INPUTS / "operators.toml")).time_by_operator_s
    assert times_s["lookup"] > 0 and times_s["mlp"] > 0
