"""What a table's columns mean: which one is the measurement, in what unit, and which ones are inputs."""

from pathlib import Path

import numpy as np
import pytest

import perfmodel as pm
from tests.formats.tables.test_tables import read

INPUTS = Path(__file__).parent / "inputs"
LLAMA = {"model": "llama-3.1-8b"}
ARGUMENTS = {
    "gemm": {"m": 64, "n": 64, "k": 64},
    "collective": {"size_bytes": 64, "devices": 8},
    "stream": {},
    "llm-step": LLAMA,
    "llm-batch": LLAMA,
    "llm-serving": LLAMA,
}


def columns(workload, *headings, target=None, **arguments):
    table = {heading: [2] for heading in headings}
    return read(table, workload, arguments=ARGUMENTS[workload] | arguments, target=target)


@pytest.mark.parametrize(
    ("heading", "metric", "value"),
    [
        *((each, "time_s", 2.0) for each in ("time_s", "Elapsed (s)", "t [s]", "seconds", "runtime_sec", "s/it")),
        *((each, "time_s", 2e-3) for each in ("latency_msec", "cublas_ms", "timeMs", "ms/iter", "time_ms_mean")),
        *((each, "time_s", 2e-6) for each in ("usec", "Time (microseconds)", "Latency (\u03bcs)", "TIME (\u039cS)")),
        *((each, "tokens_per_s", 2.0) for each in ("Throughput (tok/s)", "t/s", "Tokens/s", "tok_s", "tokens/sec")),
        *(
            (each, "tflops", 2.0)
            for each in ("TFLOP/s", "TOP/s", "TOPS", "TFlops", "TeraFLOPS", "tflops_per_s", "tflop_s")
        ),
        *((each, "bandwidth_gb_s", 2.0) for each in ("GB/s", "BW (GBps)", "aggregate_gb_per_s", "GBytes/sec")),
        ("it/s", "calls_per_s", 2.0),
        ("GFLOP/s", "tflops", 2e-3),
        ("PFLOPS", "tflops", 2e3),
        ("bytes_per_second", "bandwidth_gb_s", 2e-9),
        ("MiB/s", "bandwidth_gb_s", 2 * 2**20 / 1e9),
        ("B/clk", "bytes_per_cycle", 2.0),
    ],
)
def test_the_usual_spellings_of_a_unit(heading, metric, value):
    data = columns("gemm", heading)
    assert (data.target.metric, data.in_metric_units[0]) == (metric, pytest.approx(value))


@pytest.mark.parametrize(
    ("workload", "heading", "reason"),
    [
        *(("gemm", each, "a rate that gemm does not") for each in ("img/s", "samples_s", "widgets/s", "Gb/s", "QPS")),
        *(("gemm", each, "a point in time") for each in ("timestamp_s", "start_time_ns", "End (ms)", "created_at_ms")),
        *(("gemm", each, "a damaged unit") for each in ("Latency (\ufffds)", "Latency (?s)")),
        *(("gemm", each, "a factor in its unit") for each in ("time (1e-6 s)", "Time [x1000 ms]", "time (10 us)")),
        ("gemm", "ttft_ms", "a language model's time"),
        ("llm-batch", "Time to First Token (ms)", "about the prefill"),
        ("llm-serving", "mean_e2el_ms", "about whole requests"),
        ("llm-serving", "Total token throughput (tok/s)", "counts the prompts' tokens too"),
        ("llm-serving", "per_gpu_tok_s", "one share of the rate"),
        ("llm-batch", "tpot_ms", "about later tokens"),
        ("llm-batch", "ttft_ms", "about the prefill"),
        ("llm-step", "prefill_tokens_per_s", "about the prefill"),
    ],
)
def test_a_quantity_that_the_workload_does_not_predict_is_refused_even_by_name(workload, heading, reason):
    for target in (None, heading):
        with pytest.raises(pm.InputError, match=reason):
            columns(workload, heading, target=target)


@pytest.mark.parametrize("heading", ["widgets_s", "compile_time_s", "min_time_s"])
def test_a_doubtful_column_is_read_only_by_name(heading):
    with pytest.raises(pm.InputError, match="no measured column"):
        columns("gemm", heading)
    assert columns("gemm", heading, target=heading).in_metric_units == [2]


@pytest.mark.parametrize(
    ("workload", "headings", "arguments"),
    [
        ("gemm", ["latency_msec", "timestamp_s"], {}),
        ("gemm", ["mean_ms", "p99_ms", "std_ms", "cpu_time_ms"], {}),
        ("collective", ["time_us", "algbw", "busbw"], {}),
        ("llm-serving", ["median_itl_ms", "median_ttft_ms", "duration_s", "throughput_tok_s"], {}),
        ("gemm", ["us/iter", "time_s"], {}),
        ("llm-serving", ["ms/token"], {}),
        ("llm-step", ["ttft_ms", "tpot_ms"], {"phase": "prefill"}),
        ("llm-step", ["tpot_ms", "ttft_ms"], {}),
        ("llm-batch", ["ttft_ms"], {"output_tokens": "1"}),
    ],
)
def test_of_several_columns_the_one_that_the_workload_predicts_is_taken(workload, headings, arguments):
    assert columns(workload, *headings[::-1], **arguments).target.column == headings[0].replace("/", "_")


def test_unix_time_is_no_duration_whatever_its_column_is_called():
    table = {"time_s": [1.79e9], "kernel_us": [5]}
    assert read(table, arguments=ARGUMENTS["gemm"]).target.column == "kernel_us"


def test_units_in_the_cells():
    data = read({"size": ["4 KiB", "1MB"], "time": ["6.1 us", "1.5ms"]}, "d2d-transfer")
    assert (data.numbers["size_bytes"].tolist(), data.in_metric_units) == ([4096, 1e6], pytest.approx([6.1e-6, 1.5e-3]))
    with pytest.raises(pm.InputError, match=r"row 2, column time_us: .*not '3 GB/s'"):
        read({"size_bytes": [8, 8], "time_us": ["1 ms", "3 GB/s"]}, "d2d-transfer")


def test_tokens_a_second_are_a_rate():
    data = read(INPUTS / "tok_per_s.csv", "llm-step", arguments=LLAMA)
    assert (data.target.metric, data.in_metric_units.tolist()) == ("tokens_per_s", [160, 620, 1150])


def test_the_first_tokens_time_is_not_a_later_ones(cli):
    report = cli.json("validate", "h200", "llm-serving", INPUTS / "ttft.csv", "model=llama-3.1-8b")
    row = report["worst"][0]
    work = pm.workload(
        "llm-serving", model="llama-3.1-8b", **{name: row[name] for name in report["read_as"] if name in row}
    )
    assert row["predicted"] == pytest.approx(float(pm.predict("h200", work).ttft_ms), rel=1e-4)


def test_bus_bandwidth_is_converted_as_nccl_tests_defines_it(cli):
    """Each of 8 devices sends 2 x 7/8 of the size in an all-reduce, and 7/8 in an all-gather."""
    time_s = float(pm.predict(pm.load_chip("h200"), pm.workload("collective", size_bytes=2**30, devices=8)).time_s)
    report = cli.json("validate", "h200", "collective", INPUTS / "busbw.csv")
    assert report["worst"][0]["predicted"] == pytest.approx(2**30 / time_s / 1e9 * 1.75, rel=1e-4)
    assert (report["worst"][0]["measured"], report["read_as"]["busbw_gb_s"]) == (470, "bus bandwidth, in GB/s")
    assert columns("collective", "busbw", op="AllGather").in_metric_units == pytest.approx([2 / 0.875])
    with pytest.raises(pm.InputError, match="one device has no bus bandwidth"):
        _ = columns("collective", "Bus BW (GB/s)", devices=1).in_metric_units


def test_every_rate_of_one_run_gives_the_same_error():
    """2 x 1000^3 operations in 20 us. A GEMM has no bandwidth, so that column is passed over."""
    shape = {"m": [1000], "n": [1000], "k": [1000]}
    rates = [{"time_us": [20]}, {"GB/s": [300], "TOP/s": [100]}, {"GOP/s": [1e5]}, {"it/s": [5e4]}]
    ratios = [1 + pm.validate("h200", "gemm", shape | each).bias_pct / 100 for each in rates]
    assert 1 / np.array(ratios[1:]) == pytest.approx(ratios[0], rel=1e-4)


def test_the_output_says_what_each_column_was_read_as(cli, write):
    text = cli.text("validate", "h200", "gemm", write("a.csv", "precision,m,n,k,host,time_ms\nfp8,64,64,64,a,1\n"))
    assert (
        "Measured: time_ms as the time, in ms\nInputs: m, n, k, precision as dtype\nDefaults: placement=local, "
        "activations_in=dram\nLabels, which change no prediction: host\n"
    ) in text


@pytest.mark.parametrize(("name", "dtype"), [("precision.csv", "fp8"), ("float16.csv", "fp16")])
def test_a_type_under_another_name(name, dtype):
    assert read(INPUTS / name).texts["dtype"] == [dtype]


def test_the_usual_spellings_of_a_choice(cli):
    types = ["torch.bfloat16", "Half", "float8_e4m3fn", "FP8-E5M2", "f32", "BFLOAT8_B", "\uff46\uff50\uff18"]
    table = {"dtype": types, "time_us": range(1, 8)}
    assert read(table, arguments=ARGUMENTS["gemm"]).texts["dtype"] == "bf16 fp16 fp8 fp8 fp32 bfp8 fp8".split()
    assert read(table, arguments=ARGUMENTS["gemm"], where="dtype=fp8").table.lines == [3, 4, 7]
    assert pm.workload("collective", size_bytes=8, devices=2, op="all-to-all").op == "alltoall"


def test_inputs_under_their_usual_names_are_read():
    table = {"tp_size": [2], "BS": [4], "kvCacheDtype": ["fp8_e4m3"], "time_ms": [9]}
    data = read(table, "llm-step", arguments=LLAMA)
    assert (data.numbers["tp"], data.numbers["batch"], data.texts, data.notes) == ([2], [4], {"kv_dtype": ["fp8"]}, ())
    data = read({"World Size": [4], "Message size (KiB)": [2], "time_ms": [9]}, "collective")
    assert (data.numbers["devices"], data.numbers["size_bytes"]) == ([4], [2048])


@pytest.mark.parametrize(
    ("workload", "labels", "advice"),
    [
        ("gemm", {"precision": ["mixed"]}, "--column precision=dtype"),
        ("gemm", {"precision": ["fp8"], "data_type": ["fp16"]}, "--column data_type=dtype"),
        ("gemm", {"fmt": ["float16"]}, "--column fmt=dtype"),
        ("llm-step", {"precision": ["fp8"]}, "--column precision=weight_dtype"),
        ("llm-step", {"num_gpus": [8]}, "--column num_gpus=tp"),
        ("llm-serving", {"batch_size": [8]}, "--column batch_size=concurrency"),
        ("gemm", {"batch_count": [16]}, "predicted for a batch of 1"),
        ("gemm", {"mean_us": [8]}, "time_ms is compared, and not mean_us"),
        ("gemm", {"iterations": [100]}, "not divided by iterations"),
        ("llm-serving", {"host": ["a"]}, "time_ms is taken for the time per output token"),
        ("gemm", {"status": ["ok", "OOM"]}, "--where status=VALUE"),
        ("gemm", {"GPU": ["A100", "H100"]}, "--where gpu=VALUE"),
    ],
)
def test_a_column_that_may_matter_but_is_not_read_is_named(workload, labels, advice):
    data = read(labels | {"time_ms": [1] * len(next(iter(labels.values())))}, workload, arguments=ARGUMENTS[workload])
    assert (data.numbers, data.texts) == ({}, {})
    assert advice in " ".join(data.notes)
