"""Files that the releases wrote keep their meaning. Expected values are those that each release itself reported."""

import json
import shutil
import tarfile
import tomllib
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import perfmodel as pm
from perfmodel.core.model_version import MODEL_VERSION
from perfmodel.core.retired_terms import RETIRED
from perfmodel.formats.chips.first_budget import LATER_PRICES
from perfmodel.hardware.buildability import unbuildable
from perfmodel.hardware.chip import figures_of, origin_of
from perfmodel.hardware.die_area import die_area_mm2
from perfmodel.studies.designs.study_file import load_study
from perfmodel.studies.results.stored_results import read_results
from tests.release.surface import FIT, INPUTS
from tests.release.test_stored_files import assert_profile_gives

pytestmark = pytest.mark.filterwarnings("ignore:.*(fitted with model version|Retired, and without effect)")
WRITTEN, TABLE = Path(__file__).with_name("written"), INPUTS / "made_up_runs.csv"
H200, SECOND = WRITTEN / "cf3d688/fitted_h200.toml", WRITTEN / "5cb67f9"
FACTS = {
    f"{path.parent.name}/{name}": facts
    for path in sorted(WRITTEN.glob("*/chips.json"))
    for name, facts in json.loads(path.read_text()).items()
}


@pytest.fixture(scope="module")
def chips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chips")
    for path in WRITTEN.glob("*/chips.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(folder / path.parent.name, filter="data")
    return folder


def die_of(chip):
    return {"die_area_mm2": pytest.approx(float(die_area_mm2(chip)), rel=1e-5), "buildable": not unbuildable(chip)}


def fitted_values(table, prefix=""):
    return {
        prefix + name: entry["value"]
        for name, entry in table.items()
        if isinstance(entry, dict) and entry.get("source") == "fitted"
    }


@pytest.mark.parametrize("name", FACTS)
def test_a_stored_chip_keeps_its_die_its_buildability_and_its_fitted_values(name, chips, tmp_path):
    document, chip = tomllib.loads((path := chips / f"{name}.toml").read_text()), pm.load_chip(path)
    assert die_of(chip) == FACTS[name]
    figures, profiles = figures_of(chip), origin_of(chip).own_profiles
    for component, table in document.items():
        fitted = fitted_values(table, f"{component}.") if isinstance(table, dict) else {}
        assert {path: figures[path].value for path in fitted} == pytest.approx(fitted)
    for profile, table in document.get("profiles", {}).items():
        for path, value in fitted_values(table, "software.").items():
            if (kept := origin_of(chip).retired.get(f"{path}@{profile}")) is None:
                assert profiles[profile].figures[RETIRED[path].successor if path in RETIRED else path].value == value
            else:
                assert kept["value"] == value
    chip.save(again := tmp_path / "again.toml")
    assert figures_of(loaded := pm.load_chip(again)) == figures and origin_of(loaded).retired == origin_of(chip).retired


def test_the_first_releases_h200_keeps_its_die_through_a_base_a_refit_and_a_later_release(chips, tmp_path):
    refitted = pm.calibrate(H200, "gemm", TABLE, **FIT | {"folds": 0})
    refitted.save(tmp_path / "refitted.toml")
    for source in (H200, {"base": str(H200)}, tmp_path / "refitted.toml", chips / "5cb67f9/saved-again.toml"):
        assert die_of(pm.load_chip(source)) == {"die_area_mm2": 814, "buildable": True}


def test_a_change_to_a_migrated_chip_outlasts_saving(tmp_path):
    larger = pm.load_chip(H200).replace({"compute.cores": 200})
    larger.save(tmp_path / "larger.toml")
    assert die_of(pm.load_chip(tmp_path / "larger.toml")) == {"die_area_mm2": die_area_mm2(larger), "buildable": False}


def test_a_file_written_by_hand_is_taken_as_it_stands(chips):
    stored = tomllib.loads((chips / "5cb67f9/atom.toml").read_text())
    by_hand = {
        component: {name: entry["value"] for name, entry in table.items() if f"{component}.{name}" not in LATER_PRICES}
        for component, table in stored.items()
        if isinstance(table, dict) and component not in ("dies", "software", "profiles")
    }
    assert pm.load_chip(by_hand).area.other_mm2 == by_hand["area"]["other_mm2"]
    with pytest.raises(pm.InputError, match="model_version must be a whole number"):
        pm.load_chip(by_hand | {"model_version": "new"})


@pytest.mark.parametrize("path", [WRITTEN.with_name("stored") / "fit/mine.toml", SECOND / "fit/mine.toml"])
def test_a_fitted_chips_error_on_its_own_table_rises_by_at_most_six_points(path, cli):
    (recorded,) = tomllib.loads(path.read_text())["fits"][-1]["tables"]
    assert cli.json("validate", path, "gemm", TABLE)["median_error_pct"] <= recorded["median_error_pct"] + 6


@pytest.mark.parametrize(("name", "document"), [("swept", "summary"), ("optimized", "summary"), ("fit", "mine.fit")])
def test_the_second_releases_results_open_and_report_with_their_version(name, document, cli, tmp_path):
    folder = shutil.copytree(SECOND / name, tmp_path / name)
    written, results = json.loads((folder / f"{document}.json").read_text()), read_results(folder)
    opened = results[0] if name == "fit" else results.summary
    assert opened | {"format_version": 1, "notes": opened["notes"][:-1]} == written
    page = Path(cli.json("report", folder)["page"]).read_text()
    assert f"Model version 3 computed these results. This is version {MODEL_VERSION}" in page


def test_the_second_releases_sweeps_keep_their_points_and_are_not_continued(cli, tmp_path):
    assert pm.read_points(SECOND / "swept").equals(pq.read_table(SECOND / "swept/points/part-000000.parquet"))
    folder = shutil.copytree(SECOND / "unfinished", tmp_path / "unfinished")
    message = " ".join(cli.refusal("sweep", INPUTS / "study.toml", "--out", folder).split())
    assert "an unfinished sweep of model version 3" in message
    assert (folder / "points/part-000000.parquet").exists()


def test_the_second_releases_profile_study_and_table_load_whole(cli):
    entries = tomllib.loads((SECOND / "profile.toml").read_text())["software"]
    numbers = {name: entry["value"] for name, entry in entries.items() if not isinstance(entry["value"], str)}
    assert_profile_gives(SECOND / "profile.toml", numbers)
    assert list(load_study(SECOND / "study.toml").axes) == list(
        tomllib.loads((SECOND / "study.toml").read_text())["vary"]
    )
    assert cli.json("validate", "rebel100", "gemm", SECOND / "suggested.csv")["rows"] == 4
