"""`validate` on tables made from the model itself, so that every error is known."""

import numpy as np
import pytest

import perfmodel as pm
from perfmodel.studies.fitting import selection
from perfmodel.studies.fitting.recipe_file import single_recipe
from perfmodel.studies.fitting.recipe_runner import tables_of
from perfmodel.studies.validation import batches
from perfmodel.studies.validation import validate as validating

SIZES = [2**power for power in range(10, 30, 2)]
HEADER = "framework,op,devices,size_bytes,latency_us\n"


def time_us(chip, size_bytes, **arguments):
    return (
        float(pm.predict(chip, pm.workload("collective", size_bytes=size_bytes, devices=8, **arguments)).time_s) * 1e6
    )


@pytest.fixture(scope="module")
def h200():
    return pm.load_chip("h200")


@pytest.fixture
def table(h200, write):
    """Row i is predicted i x 10% too long."""
    rows = (f"nccl-9,all_reduce,8,{size},{time_us(h200, size) / (1 + row / 10)}\n" for row, size in enumerate(SIZES))
    return write("runs.csv", HEADER + "".join(rows))


def test_errors_the_roofline_and_the_worst_rows(h200, table):
    result = pm.validate(h200, "collective", table)
    assert (result.rows, result.skipped, result.software) == (10, 0, ["nccl"])
    assert (result.median_error_pct, result.p90_error_pct, result.bias_pct) == pytest.approx((45, 81, 45), abs=1e-3)
    assert result.columns["roofline"] == pytest.approx(np.array(SIZES) * 2 * 7 / 8 / 450e3, rel=1e-5)
    assert [row["line"] for row in result.worst] == list(range(11, 1, -1))


def test_each_rows_interval_is_the_one_that_predict_gives(h200, table):
    result = pm.validate(h200, "collective", table)
    found = [pm.interval(h200, pm.workload("collective", size_bytes=size, devices=8)) for size in SIZES]
    assert result.columns["low"] == pytest.approx([each.low_s * 1e6 for each in found], rel=1e-3)
    assert result.columns["high"] == pytest.approx([each.high_s * 1e6 for each in found], rel=1e-3)
    assert result.coverage_90 == np.mean([each.time_s / each.low_s >= 1 + row / 10 for row, each in enumerate(found)])


def test_a_rate_is_compared_as_a_rate_and_a_column_may_set_a_parameter(h200):
    rates = [225, 450, 900]
    exact = [1e6 / time_us(h200.replace({"link.bandwidth_gb_s": rate}), 10**9) for rate in rates]
    table = {"link.bandwidth_gb_s": rates, "bandwidth_gb_s": np.array(exact) * 1.25}
    result = pm.validate(h200, "collective", table, arguments={"size_bytes": "1GB", "devices": 8})
    assert result.columns["error_pct"] == pytest.approx([-20] * 3, abs=1e-3)
    assert any("link.bandwidth_gb_s = 900 is above" in note for note in result.notes)


def test_the_framework_picks_the_profile_row_by_row(h200, write, cli):
    own = pm.load_chip("h200", software="trtllm")
    rows = f"nccl-2,all_reduce,8,512,{time_us(h200, 512)}\ntrtllm-1,all_reduce,8,512,{time_us(own, 512)}\n"
    assert cli.json("validate", "h200", "collective", write("two.csv", HEADER + rows))["p90_error_pct"] < 1e-3
    words = ["validate", "h200", "collective", write("new.csv", HEADER + rows.replace("trtllm", "mpi"))]
    assert "line 3: column framework: no software profile matches 'mpi-1'" in cli.refusal(*words)
    assert cli.json(*words, "--software", "ideal")["software"] == ["ideal"]
    assert (
        cli.json(*words, "--where", "framework=nccl-2", "--set", "software.collective_launch_us=100")["bias_pct"] > 400
    )


def test_rows_that_cannot_run_are_counted_and_contradictions_are_refused(h200, write, cli):
    path = write("runs.csv", "working_set_gib,read_streams,write_streams,bandwidth_gb_s\n1,1,1,1\n500,1,1,4000\n")
    report = cli.json("validate", "h200", "stream", path)
    assert (report["rows"], report["skipped"], report["skipped_lines"]) == (1, 1, [3])
    assert "1 skipped, as they do not fit on the chip: line 3" in cli.text("validate", "h200", "stream", path)
    path.write_text(path.read_text().replace("500,1,1", "1,0,0"))
    assert "line 3: read_streams and write_streams are both zero" in cli.refusal("validate", "h200", "stream", path)


def test_the_plot_takes_names_as_text(table, write, cli, tmp_path):
    chip = write("mine.toml", 'base = "h200"\nname = "$\\\\frac$ [/bold]"')
    text = cli.text("validate", chip, "collective", table, "--plot", tmp_path / "plots/errors.png")
    assert "[/bold]" in text
    assert (tmp_path / "plots/errors.png").read_bytes().startswith(b"\x89PNG")
    assert "writes a PNG file" in cli.refusal("validate", chip, "collective", table, "--plot", table)


def test_a_long_table_is_compared_in_blocks_with_the_same_results(h200, table, monkeypatch):
    whole, lengths = pm.validate(h200, "collective", table), []
    monkeypatch.setattr(batches, "BLOCK_ROWS", 4)
    monkeypatch.setattr(
        validating, "compare", lambda chip, rows: lengths.append(len(rows.measured)) or batches.compare(chip, rows)
    )
    in_blocks = pm.validate(h200, "collective", table)
    assert set(lengths) == {4}
    for name in ("predicted", "low", "high", "roofline"):
        assert in_blocks.columns[name] == pytest.approx(whole.columns[name], rel=1e-5)


def test_blocks_choose_the_same_parameters_to_fit(h200, table, monkeypatch):
    recipe = single_recipe("h200", h200, {"workload": "collective", "file": table}, [], {})
    whole = selection.chosen_unknowns(recipe, tables_of(recipe))
    for module in (batches, selection):
        monkeypatch.setattr(module, "BLOCK_ROWS", 4)
    assert len(whole[0]) > 1 and selection.chosen_unknowns(recipe, tables_of(recipe)) == whole
