"""Tables as people type them: their names for columns, their cells, their short rows and their paths."""

import json
import math

import pytest

import perfmodel as pm
from perfmodel.studies.fitting.recipe_file import load_recipe
from tests.formats.tables.test_columns import INPUTS, LLAMA
from tests.formats.tables.test_tables import read


def numbers(data):
    return {name: values.tolist() for name, values in data.numbers.items()}


def test_trainings_usual_names():
    data = read(INPUTS / "training.csv", "llm-training", arguments=LLAMA)
    assert numbers(data) == {
        "devices": [8, 8],
        "seq_len": [4096] * 2,
        "micro_batch": [2, 2],
        "global_batch": [128, 256],
    }
    assert data.in_metric_units.tolist() == [5.9, 11.8]


@pytest.mark.parametrize(("name", "rates"), [("qps.csv", [1, 8, 24]), ("request_rate.csv", [1, 4, 12])])
def test_a_request_rate_is_the_rate_of_arrivals(name, rates):
    assert numbers(read(INPUTS / name, "llm-serving", arguments=LLAMA))["arrival_rate"] == rates


def test_qps_beside_clients_may_be_a_result_so_it_is_pointed_out():
    data = read({"clients": [8], "QPS": [3.1], "tpot_ms": [7]}, "llm-serving", arguments=LLAMA)
    assert numbers(data) == {"concurrency": [8]} and "qps" in data.notes[-1] and "arrival_rate" in data.notes[-1]


def test_an_unlimited_rate_leaves_the_clients_and_needs_them():
    table = {"Request rate (req/s)": [4, math.inf, math.inf], "concurrency": [None, 16, None], "tpot_ms": [7, 9, 30]}
    data = read(table, "llm-serving", arguments=LLAMA)
    assert [data.inputs_of(row) for row in range(2)] == [{"arrival_rate": 4}, {"concurrency": 16}]
    assert data.unmeasured == 1 and "needs a concurrency: line 3" in data.notes[0]


def test_one_column_gives_both_axes():
    shape = {"batch": 32, "in_channels": 64, "out_channels": 128, "height": 56, "width": 56}
    first = shape | {"kernel_h": 3, "kernel_w": 3, "stride_h": 1, "stride_w": 1, "padding_h": 1, "padding_w": 1}
    assert read(INPUTS / "conv.csv", "conv").inputs_of(0) == first


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"image_size": "56x28", "kernel": "(1, 7)"}, {"height": 56, "width": 28, "kernel_h": 1, "kernel_w": 7}),
        ({"width": 99, "kernel_size": 5}, {"width": 99, "kernel_w": 5}),
        (
            {"depth": 8, "H": 9, "W": 9, "stride": 2, "stride_d": 1},
            {"depth": 8, "height": 9, "width": 9, "stride_d": 1, "stride_h": 2, "stride_w": 2},
        ),
    ],
)
def test_a_column_for_all_axes_gives_those_that_the_input_has(columns, expected):
    table = {name: [cell] for name, cell in columns.items()} | {"time_us": [5]}
    assert read(table, "conv", arguments={"in_channels": 8, "out_channels": 8}).inputs_of(0) == expected


def test_every_unused_column_of_numbers_is_named_beside_the_defaults():
    table = {"Wie viele": [8, 16], "host": ["a", "b"], "Länge": ["4k", "8k"], "step_s": [5, 6], "std_ms": [1, 2]}
    note = read(table, "llm-training", arguments=LLAMA | {"tp": 1}).notes[-1]
    assert "were not used: wie_viele, länge, std_ms." in note
    assert "devices=1, seq_len=2048, global_batch," in note and "tp=" not in note


def test_a_bad_cell_under_a_usual_name_is_named_and_does_not_drop_the_column():
    with pytest.raises(pm.InputError, match="row 3, column bs"):
        read({"bs": [1, 8, "l6"], "time_ms": [5, 6, 7]}, "llm-step", arguments=LLAMA)


def test_shortened_numbers_bold_and_runs_without_a_result(write):
    text = (
        "| **m** | n | k | **time** |\n|--|--|--|--|\n| 4k | `1K` | 0.5k | **6.5 us** |\n| 8k | 1k | 512 | _27 us_ |\n"
        "| 16k | 1k | 512 | **OOM** |\n| 1M | 1k | 512 | \u2014 |\n| 2 | 2 | 2 | ~1 ms +/- 0.1 |\n"
    )
    data = read(write("runs.md", text))
    assert numbers(data) == {"m": [4096, 8192, 2], "n": [1024, 1024, 2], "k": [512, 512, 2]}
    assert data.in_metric_units == pytest.approx([6.5e-6, 27e-6, 1e-3])
    assert (data.table.lines, data.filtered, data.unmeasured) == ([3, 4, 7], 0, 2)
    assert "2 of the rows left out, as time has no result, but 'OOM', '\u2014': lines 5, 6." in data.notes
    assert "In column m, 4k is read as 4096, in powers of 1,024." in data.notes
    for where in ("m=4096,8k", "m>=4096", "m>=4k"):
        assert read(write("runs.md", text), where=where).table.lines == [3, 4]


def test_a_k_is_a_thousand_in_a_rate_and_unclear_in_kib():
    assert read({"tokens_per_s": ["9.5k"]}, "llm-step", arguments=LLAMA).measured == [9500]
    with pytest.raises(pm.InputError, match="not '4k'"):
        read({"working_set_kib": ["4k"], "time_us": [5]}, "stream")
    with pytest.raises(pm.InputError, match="no row can be compared"):
        read({"batch": [64], "time_ms": ["CUDA out of memory"]}, "llm-step", arguments=LLAMA)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            (INPUTS / "short_rows.csv").read_text(),
            r"every row is shorter than the header \(line 1\), with 5 cells for 6",
        ),
        ("| m | n | k | time_us | runs |\n|-|-|-|-|-|\n| 8 | 8 | 8 | 5 |\n", "every row is shorter"),
        (
            "m,n,k,repeats,time_us,std_us\n8,8,8,10,205,3\n9,9,9,1650,20\n",
            "line 3 .* lack std_us, or it may lack repeats",
        ),
    ],
)
def test_a_short_row_whose_cells_may_have_slipped_is_refused(write, text, message):
    with pytest.raises(pm.InputError, match=message):
        read(write("runs.csv", text))


@pytest.mark.parametrize(
    ("text", "warned"),
    [
        ("m,n,k,time_us,notes\n8,8,8,5\n9,9,9,6\n", False),
        ("m,n,k,time_us,host\n8,8,8,5,a\n9,9,9,6\n", False),
        ("m,n,k,repeats,time_us,std_us\n8,8,8,10,5,\n9,9,9,10,6,\n", False),
        ("m,n,k,time_us,std_us\n8,8,8,5,1\n9,9,9,6\n", True),
    ],
)
def test_a_row_may_end_before_a_cell_that_nothing_else_can_be_taken_for(write, text, warned):
    data = read(write("runs.csv", text))
    assert (data.measured.tolist(), any("more cells than line 3" in note for note in data.notes)) == ([5, 6], warned)


def test_json_with_an_object_for_each_run_is_a_table(write):
    runs = [{"M": 1, "n": 2, "k": 3, "Time (us)": 6.5, "samples": [6, 7]}, {"k": 6, "n": 5, "M": 4, "Time (us)": 27}]
    for text in (json.dumps(runs, indent=1), "\n".join(map(json.dumps, runs))):
        data = read(write("runs.json", text))
        assert (numbers(data), data.measured.tolist()) == ({"m": [1, 4], "n": [2, 5], "k": [3, 6]}, [6.5, 27])
        assert data.notes == ("Not read, as they hold lists or objects: samples.",)


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """Each folder has a config.json, whose model takes the folder's name."""
    config = {"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 64, "num_attention_heads": 2}
    for name in ("here", "runs", "recipes"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text(json.dumps(config | {"intermediate_size": 8, "vocab_size": 8}))
    (tmp_path / "runs" / "steps.csv").write_text("batch,time_ms\n1,0.2\n8,0.22\n")
    (tmp_path / "runs" / "named.csv").write_text("file,time_ms\nconfig.json,0.2\n")
    monkeypatch.chdir(tmp_path / "here")
    return tmp_path


def model_of(data):
    return data.build({**data.arguments, **data.inputs_of(0)}).model.name


def test_a_path_starts_from_the_folder_of_whatever_names_it(folders):
    assert model_of(read("../runs/steps.csv", "llm-step", arguments={"model": "config.json"})) == "here"
    assert model_of(read("../runs/named.csv", "llm-step", columns={"file": "model"})) == "runs"
    start = '[chips.h200]\n[[tables]]\nworkload = "llm-step"\nfile = "../runs/steps.csv"\n'
    for line in (
        'arguments.model = "config.json"',
        'lookup.batch = {1.model = "config.json", 8.model = "config.json"}',
    ):
        (folders / "recipes" / "fit.toml").write_text(start + line)
        assert model_of(load_recipe("../recipes/fit.toml").datasets[0].data) == "recipes"


def test_a_file_on_the_command_line_starts_from_the_current_folder(cli, folders):
    (folders / "here" / "list.toml").write_text('[[operators]]\nname = "copy"\nbytes = 1e6\n')
    (folders / "runs" / "steps.csv").write_text("repeats,time_ms\n1,0.2\n8,0.22\n")
    assert cli.json("validate", "h200", "operators", "../runs/steps.csv", "file=list.toml")["rows"] == 2
