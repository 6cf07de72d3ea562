"""A folder of results is never mixed, never trusted when damaged, and never costs the user a file."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

import perfmodel as pm
from perfmodel.studies.designs.study_file import load_study
from perfmodel.studies.results import result_folder
from perfmodel.studies.results.part_store import PartStore
from perfmodel.studies.results.stored_results import read_results
from perfmodel.studies.results.summary import study_context
from perfmodel.studies.sweep import parts
from perfmodel.studies.sweep.part_runner import PartRunner

PART_POINTS = 2000
STUDY = {
    "chip": "rebel100",
    "workload": {"name": "d2d-transfer", "size_bytes": 65536},
    "vary": {"d2d.lane_rate_gbps": {"from": 4, "to": 32}, "workload.size_bytes": {"from": 64, "to": 1e9}},
    "sample": {"points": 4 * PART_POINTS},
}
SHORTER = STUDY | {"sample": {"points": PART_POINTS}}


@pytest.fixture(scope="module", autouse=True)
def small_parts_compiled_once():
    compiled, compile_anew = {}, PartRunner._evaluator

    def evaluator(self, variant):
        return compiled.get(self._plan.points) or compiled.setdefault(self._plan.points, compile_anew(self, variant))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "PART_POINTS", PART_POINTS)
        patch.setattr(PartRunner, "_evaluator", evaluator)
        patch.setattr("perfmodel.studies.sweep.run.study_context", context_once())
        yield


def context_once():
    found = study_context(study := load_study(STUDY), study.axes, [], None)
    return lambda *_: dict(found)


def stop_at_the_end(done, total):
    if done == total:
        raise KeyboardInterrupt


@pytest.fixture(scope="module")
def originals(tmp_path_factory, small_parts_compiled_once):
    folder = tmp_path_factory.mktemp("originals")
    pm.sweep(STUDY, folder / "finished")
    with pytest.raises(KeyboardInterrupt):
        pm.sweep(STUDY, folder / "unfinished", progress=stop_at_the_end)
    return folder


@pytest.fixture
def finished(originals, tmp_path):
    return shutil.copytree(originals / "finished", tmp_path / "finished")


@pytest.fixture
def unfinished(originals, tmp_path):
    return shutil.copytree(originals / "unfinished", tmp_path / "unfinished")


def tables(folder):
    return [pq.read_table(folder / name) for name in ("points", "sample.parquet")]


def zero_4_kib(path, at=None):
    data = path.read_bytes()
    at = len(data) // 2 if at is None else at
    path.write_bytes(data[:at] + bytes(len(data[at : at + 4096])) + data[at + 4096 :])


@pytest.mark.parametrize("second", [pm.sweep, pm.optimize])
def test_a_busy_folder_is_refused_even_to_overwrite(second, finished, tmp_path):
    refusals = []

    def intrude(done, total):
        with pytest.raises(pm.InputError, match="in use") as refusal:
            second(SHORTER, tmp_path / "out", overwrite=True)
        refusals.append(refusal)

    pm.sweep(STUDY, tmp_path / "out", progress=intrude)
    assert len(refusals) == 5
    assert tables(tmp_path / "out") == tables(finished)


def test_an_optimisation_holds_its_folder_while_it_searches(tmp_path, monkeypatch):
    monkeypatch.setattr("perfmodel.studies.search.optimize._search", lambda *_: pm.sweep(STUDY, tmp_path / "a/b"))
    with pytest.raises(pm.InputError, match="in use"):
        pm.optimize(STUDY, tmp_path / "a/b")
    assert not list(tmp_path.iterdir())


def test_a_worker_that_outlives_its_sweep_cannot_write_into_the_next(unfinished):
    marker = (unfinished / ".unfinished/study.json").read_bytes()
    stale = PartStore(unfinished / ".unfinished", unfinished / "points", ({},), marker)

    def write_late(done, total):
        with pytest.raises(pm.InputError, match="another sweep"):
            PartRunner(parts.plan_of(load_study(STUDY)), stale)(parts.SweepPart(3, 0, 0, PART_POINTS))

    pm.sweep(SHORTER, unfinished, overwrite=True, progress=write_late)
    assert [path.name for path in (unfinished / "points").iterdir()] == ["part-000000.parquet"]


def test_damaged_parts_and_tallies_are_run_again(unfinished, finished):
    zero_4_kib(unfinished / "points/part-000000.parquet", at=5000)
    zero_4_kib(unfinished / ".unfinished/tally-000001.npz")
    renamed = unfinished / "points/part-000002.parquet"
    renamed.write_bytes(renamed.read_bytes().replace(b"time_s", b"tame_s"))
    assert pm.sweep(STUDY, unfinished).resumed_points == PART_POINTS
    assert tables(unfinished) == tables(finished)


def test_a_damaged_marker_is_named_and_can_be_overwritten(unfinished, finished):
    zero_4_kib(unfinished / ".unfinished/study.json")
    with pytest.raises(pm.InputError, match=r"study.json is damaged.*--overwrite"):
        pm.sweep(STUDY, unfinished)
    assert pm.sweep(STUDY, unfinished, overwrite=True).resumed_points == 0
    assert tables(unfinished) == tables(finished)


def test_zeros_anywhere_in_a_part_are_refused_when_it_is_read(finished):
    assert pm.read_points(finished) == pq.read_table(finished / "points")
    whole = (part := finished / "points/part-000000.parquet").read_bytes()
    for at in range(0, len(whole), 997):
        part.write_bytes(whole)
        zero_4_kib(part, at)
        with pytest.raises(pm.InputError, match=r"part-000000.parquet is missing or damaged"):
            pm.read_points(finished)


def test_a_report_refuses_a_damaged_sample(finished):
    zero_4_kib(finished / "sample.parquet", at=5000)
    with pytest.raises(pm.InputError, match=r"sample.parquet is missing or damaged"):
        read_results(finished)


def test_points_are_read_whole_or_not_at_all(finished, unfinished):
    assert pm.read_points(finished, ["time_s"]).shape == (4 * PART_POINTS, 1)
    with pytest.raises(pm.InputError, match="Did you mean 'time_s'"):
        pm.read_points(finished, ["time"])
    (finished / "points/part-000003.parquet").unlink()
    with pytest.raises(pm.InputError, match=r"part-000003.parquet is missing"):
        pm.read_points(finished)
    with pytest.raises(pm.InputError, match="cut short"):
        pm.read_points(unfinished)


def test_results_without_checksums_open(finished):
    points, sample = tables(finished)
    for path in finished.rglob("*.parquet"):
        pq.write_table(pq.read_table(path), path, compression="lz4", write_page_checksum=False)
    assert pm.read_points(finished) == points
    np.testing.assert_array_equal(read_results(finished).sample["time_s"], sample["time_s"])


@pytest.mark.parametrize("keep", ["all", "front"])
@pytest.mark.parametrize("state", ["finished", "unfinished"])
def test_another_run_removes_its_own_files_and_no_others(state, keep, request):
    folder = request.getfixturevalue(state)
    mine = ["points/notes.txt", "points/part-000001.parquet.bak", "points/old/part-000000.parquet", "report.html"]
    (folder / "points/old").mkdir()
    for name in mine:
        (folder / name).write_text("mine")
    pm.sweep(SHORTER | {"keep": keep}, folder, overwrite=True)
    assert all((folder / name).read_text() == "mine" for name in mine)
    left = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()} - set(mine)
    assert left == {
        "summary.json",
        "sample.parquet",
        "study-inputs.json",
        *["points/part-000000.parquet"] * (keep == "all"),
    }


def test_our_report_of_the_earlier_results_goes_with_them(finished):
    (finished / "report.html").write_bytes(result_folder._OUR_PAGE)
    pm.sweep(SHORTER, finished, overwrite=True)
    assert not (finished / "report.html").exists()


def test_a_sweep_stopped_while_it_replaces_earlier_points_leaves_no_summary_and_resumes(finished, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "move", lambda *_: stop_at_the_end(0, 0))
        pm.sweep(SHORTER, finished, overwrite=True)
    assert not (finished / "summary.json").exists()
    assert pm.sweep(SHORTER, finished).resumed_points == PART_POINTS
    assert json.loads((finished / "summary.json").read_text())["points"] == tables(finished)[0].num_rows == PART_POINTS
