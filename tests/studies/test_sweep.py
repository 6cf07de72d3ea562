import json
import shutil
from collections import Counter

import jax
import numpy as np
import pyarrow.parquet as pq
import pytest

import perfmodel as pm
from perfmodel.studies.designs import chunks, evaluator
from perfmodel.studies.designs.study_file import load_study
from perfmodel.studies.sweep import parts
from perfmodel.studies.sweep.run import run_sweep

DECODE = {
    "chip": "rebel100",
    "software": "tuned",
    "workload": {"name": "llm-step", "model": "llama-3.1-70b", "context_tokens": 4096, "weight_dtype": "fp8"},
    "vary": {
        "dies": [1, 4, 8],
        "dram.pin_rate_gbps": {"from": 6.4, "to": 12.8, "steps": 7},
        "compute.cores": [2, 16],
        "workload.batch": {"from": 1, "to": 256, "steps": 9, "scale": "log"},
    },
    "goal": {"maximize": ["tokens_per_s"], "limits": {"time_s": 0.02}},
}
LINK = """
chip = "rebel100"
software = "tuned"
[workload]
name = "d2d-transfer"
[vary]
d2d.modules = [1, 2, 4]
"workload.size_bytes" = { from = "1KiB", to = "1GiB", steps = 5, scale = "log" }
"""


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """In parts and chunks that divide neither each other nor the grid."""
    traces, progress, chunk = [], [], evaluator.Evaluator._chunk
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "PART_POINTS", 100)
        patch.setattr(chunks, "CPU_CHUNK_POINTS", 32)
        patch.setattr(evaluator.Evaluator, "_chunk", lambda self, origin: traces.append(1) or chunk(self, origin))
        result = pm.sweep(DECODE, tmp_path_factory.mktemp("sweep"), progress=lambda done, total: progress.append(done))
    assert (len(traces), progress) == (1, [0, 100, 200, 300, 378])
    return result, pq.read_table(result.folder / "points").to_pylist()


def test_every_point_is_written_once_and_equals_predict(chip, swept):
    result, rows = swept
    assert result.points == len(rows) == len({tuple(row[path] for path in DECODE["vary"]) for row in rows}) == 378
    for row in rows[::7]:
        design = chip.replace({path: row[path] for path in list(DECODE["vary"])[:3]})
        step = pm.workload(
            "llm-step", model="llama-3.1-70b", context_tokens=4096, weight_dtype="fp8", batch=row["workload.batch"]
        )
        expected = pm.predict(design, step)
        assert (row["fits"], row["bottleneck"]) == (expected.fits, expected.bottleneck)
        for metric in ("time_s", *expected.metrics):
            assert row[metric] == pytest.approx(float(getattr(expected, metric)), rel=1e-5)


def test_the_summary_agrees_with_the_points(swept):
    result, rows = swept
    feasible = [row for row in rows if row["fits"] and row["build_share"] <= 1 and row["time_s"] <= 0.02]
    assert 10 < result.feasible == len(feasible) < result.fitting == sum(row["fits"] for row in rows) < 378
    assert result.bottlenecks == Counter(row["bottleneck"] for row in feasible)
    for best, row in zip(result.best, sorted(feasible, key=lambda row: -row["tokens_per_s"])[:10], strict=True):
        assert best == pytest.approx(row)


def test_a_grid_in_rows_gives_the_points_of_a_plain_vmap(chip, monkeypatch, tmp_path):
    rates, sizes = np.linspace(4, 32, 101), np.geomspace(64, 1e9, 37).round()
    monkeypatch.setattr(parts, "PART_POINTS", 1700)
    monkeypatch.setattr(chunks, "CPU_CHUNK_POINTS", 1200)
    work, vary = {"name": "d2d-transfer"}, {"d2d.lane_rate_gbps": rates, "workload.size_bytes": sizes}
    table = pq.read_table(pm.sweep({"chip": "rebel100", "workload": work, "vary": vary}, tmp_path).folder / "points")
    grid = [each.ravel() for each in np.meshgrid(rates, sizes, indexing="ij")]

    def time_s(rate, size):
        work = pm.workload("d2d-transfer", size_bytes=1).replace({"size_bytes": size})
        return pm.predict(chip.replace({"d2d.lane_rate_gbps": rate}), work).time_s

    for name, expected in zip([*vary, "time_s"], [*grid, jax.vmap(time_s)(*map(jax.numpy.array, grid))], strict=True):
        np.testing.assert_allclose(table[name], expected, rtol=1e-5)


def test_files_carry_a_format_version(swept):
    folder = swept[0].folder
    assert json.loads((folder / "summary.json").read_text())["format_version"] == 1
    assert pq.read_schema(folder / "points/part-000000.parquet").metadata[b"perfmodel.format_version"] == b"1"


def test_the_command_writes_points_summary_and_plot_and_can_be_repeated(cli, write, tmp_path):
    study = write("link.toml", LINK)
    summary = cli.json("sweep", study, "--out", tmp_path)
    assert (summary["points"], summary["software"]) == (15, "tuned")
    assert summary["points_per_s"] > 0 < summary["compile_s"]
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")
    assert "Lowest time_s" in cli.text("sweep", study, "--out", tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {
        "link.toml",
        "points",
        "sample.parquet",
        "study-inputs.json",
        "summary.json",
        "sweep.png",
    }
    assert pq.read_table(tmp_path / "points").num_rows == 15


def test_a_sample_repeats_with_its_seed(cli, write, tmp_path):
    def sample(folder, seed):
        cli.text("sweep", write("link.toml", LINK), "--out", tmp_path / folder, "--samples", 500, "--seed", seed)
        return pq.read_table(tmp_path / folder / "points")

    first = sample("a", 1)
    assert first.num_rows == 500
    assert first == sample("b", 1) != sample("c", 2)


def test_a_study_with_nothing_feasible_says_so(cli, write, tmp_path):
    assert "No design is feasible" in cli.text(
        "sweep", write("s.toml", LINK + "[goal]\nlimits.time_s = 1e-12"), "--out", tmp_path
    )


def test_other_results_are_replaced_only_on_request_and_other_files_never(cli, write, tmp_path):
    study, out = write("link.toml", LINK), tmp_path / "out"
    cli.text("sweep", study, "--out", out)
    before = contents(out)
    other = ["sweep", study, "--out", out, "--set", "d2d.lane_rate_gbps=32"]
    assert "different study" in cli.refusal(*other)
    assert contents(out) == before
    assert cli.json(*other, "--overwrite")["set"] == {"d2d.lane_rate_gbps": 32}

    mine = write("mine/points/notes.txt", "keep")
    assert "not part of a sweep" in cli.refusal("sweep", study, "--out", tmp_path / "mine", "--overwrite")
    assert "is a file" in cli.refusal("sweep", study, "--out", mine)
    assert "cannot write" in cli.refusal("sweep", study, "--out", mine / "below")
    assert mine.read_text() == "keep"


def test_an_interrupted_sweep_leaves_earlier_results_whole(write, tmp_path):
    study, out = write("link.toml", LINK), tmp_path / "out"
    pm.sweep(study, out)
    before = contents(out)

    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pm.sweep(study, out, progress=interrupt)
    assert contents(out).items() >= before.items()


def test_a_plot_that_fails_does_not_cost_the_points(write, tmp_path):
    with pytest.raises(ZeroDivisionError):
        run_sweep(load_study(write("link.toml", LINK)), tmp_path, plot=lambda *_: 1 / 0)
    assert pq.read_table(tmp_path / "points").num_rows == 15


def test_results_larger_than_the_disk_are_refused(write, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path, usage=shutil.disk_usage: usage(path)._replace(free=10))
    with pytest.raises(pm.InputError, match="GB free"):
        pm.sweep(write("link.toml", LINK), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_heads_that_do_not_divide_are_marked():
    work = {"name": "attention-decode", "q_heads": 8, "head_dim": 64, "kv_len": 100}
    result = pm.sweep({"chip": "rebel100", "workload": work, "vary": {"workload.kv_heads": np.array([3, 4, 8, 16])}})
    assert [design["workload.kv_heads"] for design in result.best] == [4, 8]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("d2d.modules", "d2d.module", "Did you mean 'd2d.modules'"),
        ("workload.size_bytes", "size_bytes", "Did you mean 'workload.size_bytes'"),
        ("[1, 2, 4]", "[1, 2.5]", "whole number"),
        ("[1, 2, 4]", "[0, 1]", "greater than zero"),
        ("[1, 2, 4]", "[]", "must be a list"),
        ("d2d.modules = [1, 2, 4]", "d2d.flit_format = { from = 1, to = 2 }", "is a choice"),
        ("d2d.modules = [1, 2, 4]", "noc.hop_cycles = { from = 0, to = 4, steps = 3, scale = 'log' }", "reach zero"),
        ("steps = 5, ", "", "needs steps"),
        ("steps = 5", "steps = 0", "steps of workload.size_bytes"),
        ("steps = 5", "step = 5", "Did you mean 'steps'"),
        ("[vary]", "[varry]", "Did you mean 'vary'"),
        ('chip = "rebel100"', "", "lacks chip"),
        ("[vary]", "[set]\nd2d.modules = 2\n[vary]", "both set and varied"),
        ("[vary]", "[sample]\nseed = 2\n[vary]", "needs a number of points"),
        ("[vary]", "[goal]\nminimize = ['time']\n[vary]", "Did you mean 'time_s'"),
        ("[vary]", "[goal]\nminimize = ['time_s']\nmaximize = ['time_s']\n[vary]", "an objective twice"),
        ("[vary]", "[goal]\nlimits.time_s = { at_least = 2, at_most = 1 }\n[vary]", "cannot be at least 2"),
        ("[vary]", "[[workloads]]\nname = 'gemm'\n[vary]", "both [workload] and [[workloads]]"),
    ],
)
def test_a_bad_study_is_refused_before_anything_is_written(cli, write, tmp_path, old, new, message):
    refusal = cli.refusal("sweep", write("bad.toml", LINK.replace(old, new)), "--out", tmp_path / "out")
    assert "bad.toml" in refusal
    assert message in refusal
    assert not (tmp_path / "out").exists()
