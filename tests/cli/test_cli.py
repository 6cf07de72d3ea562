import json
import os
import subprocess
import sys

import pytest

STEP = "predict rebel100 llm-step model=llama-3.1-70b weight_dtype=fp8 context_tokens=4096"


def python(*words, **environment):
    command = [sys.executable, *words]
    return subprocess.run(
        command, capture_output=True, text=True, check=True, env=os.environ | environment, timeout=300
    )


def test_letters_that_the_terminal_lacks_are_escaped(write):
    chip = write("chip.toml", 'base = "atom"\nname = "\uce69"')
    assert "\\uce69" in python("-m", "perfmodel", "show", chip, PYTHONIOENCODING="cp1252").stdout


@pytest.mark.parametrize("words", [["--help"], ["sweep", "--help"]])
def test_help_does_not_import_jax(words):
    result = python("-X", "importtime", "-m", "perfmodel", *words)
    assert "Usage: perfmodel" in result.stdout
    assert "click" in result.stderr
    assert "jax" not in result.stderr


def test_the_library_changes_no_jax_setting():
    script = "import jax; before = dict(jax.config.values); from perfmodel import *; print(before == jax.config.values)"
    assert python("-c", script).stdout.strip() == "True"


def test_compiled_models_are_kept_and_an_unusable_cache_is_no_error(tmp_path, write):
    study = 'chip = "rebel100"\nworkload = { name = "d2d-transfer", size_bytes = 1e6 }\nvary.d2d.modules = [1, 2]'
    words = ["-m", "perfmodel", "sweep", write("study.toml", study), "--out", tmp_path / "out", "--json"]
    cached = python(*words, PERFMODEL_CACHE_DIR=str(tmp_path / "cache"))
    assert any((tmp_path / "cache").iterdir())
    uncached = python(*words, PERFMODEL_CACHE_DIR=str(write("file", "") / "cache"))
    assert json.loads(uncached.stdout)["best"] == json.loads(cached.stdout)["best"]


def test_list_names_what_there_is(cli):
    listed = cli.json("list")
    assert "rebel100" in listed["chips"]
    assert listed["workloads"]["gemm"]["arguments"]["m"]["required"]
    shown = cli.text("list")
    assert all(name in shown for name in [*listed["workloads"], *listed["models"], *listed["studies"]])


def test_show_gives_values_sources_and_ranges(cli):
    parameters = cli.json("show", "rebel100", "--set", "dies=2")["parameters"]
    assert (
        parameters["dram.pin_rate_gbps"].items() >= {"value": 9.375, "source": "published", "range": [9.2, 9.6]}.items()
    )
    assert parameters["dies"].items() >= {"value": 2, "source": "assumed"}.items()
    shown = cli.text("show", "rebel100")
    assert all(path in shown for path, entry in parameters.items() if "replaced_by" not in entry)
    assert "9.2 to 9.6" in shown


def test_predict_reports_in_json_and_in_words(cli):
    report = cli.json(*STEP.split())
    assert (report["model_parameters"], report["kv_cache_bytes"]) == (70_553_706_496, 4097 * 327_680)
    assert (report["fits"], report["bottleneck"], report["software"]) == (True, "dram", "npu-compiler")
    assert report["dram_bytes"] / 4.8e12 < report["time_s"] == pytest.approx(1 / report["tokens_per_s"])
    text = cli.text(*STEP.split())
    assert f"Time: {report['time_s'] * 1e3:.4g} ms" in text
    assert "Not calibrated" in text
    assert cli.json(*STEP.split(), "--software", "ideal")["time_s"] < report["time_s"]


def test_each_remedy_for_a_model_that_does_not_fit_works(cli):
    words = [*STEP.split()[:-1], "batch=64", "context_tokens=4096"]
    report = cli.json(*words)
    assert not report["fits"]
    assert f"needs {report['memory_needed_bytes'] / 1e9:.1f} GB of memory, and the chip has 150.3 GB" in cli.text(
        *words
    )
    assert len(report["would_fit_with"]) == 8
    for remedy in report["would_fit_with"]:
        change = remedy.removesuffix(" or less").split()
        kept = [word for word in words if word.partition("=")[0] != change[-1].partition("=")[0]]
        assert cli.json(*kept, *change)["fits"], remedy


def test_a_misspelt_file_names_its_neighbour(cli, write):
    path = write("config.json", "{}").with_name("confg.json")
    assert "Did you mean 'config.json'" in cli.refusal("predict", "rebel100", "llm-step", f"model={path}")


def test_names_stay_text_and_commands_can_be_listed(cli, write):
    path = write("ops.json", json.dumps([{"name": "[/bold]:smile:", "bytes": 1e6}]))
    text = cli.text("predict", "rebel100", "operators", f"file={path}", "--commands")
    assert "[/bold]:smile:" in text
    assert "Task DMA" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("predcit rebel100", "Did you mean 'predict'"),
        ("show rebell100", "Did you mean 'rebel100'"),
        ("show missing.toml", "no chip at 'missing.toml'"),
        ("show rebel100 --software tunde", "Did you mean 'tuned'"),
        ("show rebel100 --set dram.pinrate_gbps=8", "Did you mean 'dram.pin_rate_gbps'"),
        ("show rebel100 --set dies", "expected NAME=VALUE"),
        ("show rebel100 --set dies=1.5", "dies counts dies, so it must be a whole number"),
        ("show rebel100 --set compute.clock_ghz=0", "compute.clock_ghz must be greater than zero"),
        ("show rebel100 --set noc.hop_cycles=-1", "noc.hop_cycles must not be negative"),
        ("show rebel100 --set d2d.lane_rate_gbps=nan", "d2d.lane_rate_gbps must be a finite number"),
        ("predict rebel100 llm_step", "Did you mean 'llm-step'"),
        ("predict rebel100 llm-step", "missing model"),
        ("predict rebel100 llm-step model=llama3.1-70b", "Did you mean 'llama-3.1-70b'"),
        (f"{STEP} bacth=8", "Did you mean 'batch'"),
        (f"{STEP} batch=0", "batch must be greater than zero"),
        (f"{STEP} batch=2.5", "batch counts sequences"),
        (f"{STEP} batch=1 batch=2", "batch is given twice"),
        (f"{STEP} placement=interleave", "Did you mean 'interleaved'"),
        (f"{STEP} dies=2", "Write --set dies=2"),
        ("explain rebel100 gemm m=1 n=inf k=1", "n must be a finite number"),
        ("predict rebel100 d2d-transfer size_bytes=1Gb", "Its unit may be"),
        ("predict rebel100 attention-decode q_heads=6 kv_heads=4 head_dim=8 kv_len=1", "multiple of kv_heads"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(cli, words, message):
    assert message in cli.refusal(*words.split())
