"""The output of llama-bench, vLLM and SGLang. The numbers are invented, and the layouts are the tools'."""

import csv
import gzip
import json
import math

import numpy as np
import pytest

import perfmodel as pm
from perfmodel.hardware.chip import origin_of
from tests.formats.tables.test_benchmark_output import OUTPUTS, read

LLAMA = {"model": "llama-3.1-8b"}
MARKDOWN, CSV = ((OUTPUTS / f"llama_bench.{suffix}").read_text() for suffix in ("md", "csv"))
TESTS = [
    {name: float(cell) if name[:2] in ("n_", "av") else cell for name, cell in row.items()} | {"samples_ns": [1, 2]}
    for row in csv.DictReader(CSV.splitlines())
]
PROMPT, STEPS, _ = TESTS
CLIENTS, ARRIVALS = map(json.loads, (OUTPUTS / "vllm_serve.jsonl").read_text().splitlines())
LOG = "ggml_vulkan: 0 = A GPU (driver) | uma: 0 | fp16: 1\n  Device 0: A GPU, compute capability 8.9, VMM: yes\n"


@pytest.fixture
def runs(write):
    def read_runs(content, workload="llm-step", where=(), **arguments):
        text = content if isinstance(content, str | bytes) else "".join(f"{json.dumps(each)}\n" for each in content)
        return read(write("output", text), workload, arguments=LLAMA | arguments, where=where)

    return read_runs


def inputs(data, *names):
    return [tuple(data.inputs_of(row).get(name) for name in names) for row in range(len(data.measured))]


def notes(data):
    return " ".join(data.notes)


@pytest.mark.parametrize(
    "content",
    [
        MARKDOWN,
        LOG + MARKDOWN.replace("9000.00", "**9000.00**").replace("pp512", "pp 512").replace("±", "\u252c\u2592"),
        MARKDOWN.replace("\n", "\r\n").encode("utf-16"),
        CSV,
        LOG + CSV + LOG,
        CSV.replace("n_prompt,n_gen,n_depth", "N Prompt,N Gen,N Depth").replace("avg_ts", "other"),
        TESTS,
        LOG + json.dumps(TESTS, indent=2),
        json.dumps(TESTS[:1], indent=2) + "\n" + json.dumps(TESTS[1:], indent=2).rstrip("]"),
    ],
    ids=range(9),
)
def test_llama_bench_in_each_of_its_formats(runs, content):
    """The 128 steps see 0 to 127 cached tokens beyond the depth, so 64 in the mean."""
    data = runs(content)
    assert inputs(data, "phase", "new_tokens", "context_tokens") == [
        ("prefill", 512, 0),
        ("decode", 1, 64),
        ("decode", 1, 8192 + 64),
    ]
    assert (data.target.metric, data.measured.tolist()) == ("tokens_per_s", pytest.approx([9000, 58, 54]))
    assert set(inputs(data, "weight_dtype", "kv_dtype")) == {("bf16", "fp16")}
    assert "=weight_dtype" not in notes(data) and "=batch" not in notes(data)


def test_llama_benchs_rate_is_compared_with_that_of_one_step():
    result = pm.validate("rtx4090", "llm-step", OUTPUTS / "llama_bench.csv", arguments=LLAMA, where="n_batch=2048")
    step = pm.workload("llm-step", **LLAMA, context_tokens=8256, kv_dtype="fp16", flash_attention=0)
    under_cuda = pm.load_chip("rtx4090", software="llama.cpp-cuda")
    assert result.columns["predicted"][2] == pytest.approx(1 / float(pm.predict(under_cuda, step).time_s), rel=1e-4)


@pytest.mark.parametrize(("name", "ours"), [("Q4_0", "q4_0"), ("Q4_K - Medium", "q4_k_m"), ("MXFP4 MoE", "mxfp4")])
def test_ggufs_types_the_backend_and_flash_attention_are_read(runs, name, ours):
    data = runs([STEPS | {"model_type": f"llama 8B {name}", "backends": "Vulkan", "flash_attn": True}])
    assert (data.every_row("weight_dtype"), data.every_row("flash_attention")) == ([ours], [1])
    assert data.table.columns["framework"] == ["llama.cpp-vulkan"]


def test_a_prompt_with_its_steps_is_a_request(runs):
    """640 tokens at 256 a second take 2.5 s. The prefill gives the first token, and each step one more."""
    both = MARKDOWN.replace("tg128 @ d8192 |   54.00", "pp512+tg128 @ d1024 | 256.00")
    data = runs(both, "llm-batch")
    assert inputs(data, "input_tokens", "prefix_tokens", "output_tokens") == [(512, None, 1), (1536, 1024, 129)]
    assert data.in_metric_units == pytest.approx([512 / 9000, 2.5])
    assert "1 of its results left out: tg has no prompt" in notes(data)
    assert "1 of its results left out: pp+tg times a whole request" in notes(runs(both))


def test_a_prompt_in_short_passes_is_one_of_them_at_their_mean_context(runs):
    """Sixteen passes of 32 tokens follow 0, 32, ... 480 tokens."""
    assert inputs(runs([PROMPT | {"n_ubatch": 32}]), "new_tokens", "context_tokens") == [(32, 240)]
    long = runs([PROMPT | {"n_prompt": 4096}])
    assert inputs(long, "new_tokens", "context_tokens") == [(4096, 0)] and "predicted as one" in notes(long)


@pytest.mark.parametrize(
    ("change", "reason", "argument"),
    [
        ({"model_type": "llama 8B Q5_K - Medium"}, "weights are Q5_K - Medium, which we lack", "weight_dtype"),
        ({"model_type": "llama 8B IQ2_XS - 2.3125 bpw"}, "weights are IQ2_XS", "weight_dtype"),
        ({"model_type": "llama 8B F16", "model_size": 5 * 10**9}, "F16 in part, with 5.0 bits", "weight_dtype"),
        ({"type_k": "q5_1", "type_v": "q5_1"}, "KV cache is q5_1", "kv_dtype"),
        ({"type_v": "q4_0"}, "KV cache is f16 and q4_0", "kv_dtype"),
    ],
)
def test_a_type_that_we_lack_is_timed_as_another_only_if_the_user_says_so(runs, change, reason, argument):
    data = runs([PROMPT, STEPS | change])
    assert data.table.lines == [1] and reason in notes(data)
    with pytest.raises(pm.InputError, match=f"{reason}.* give {argument}"):
        runs([STEPS | change])
    told = runs([STEPS | change], **{argument: "int8"})
    assert told.every_row(argument) == ["int8"] and "timed in the type that was given" in notes(told)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"n_gpu_layers": 20}, "left part of their model on the CPU"),
        ({"n_cpu_moe": 4}, "experts ran on the CPU"),
        ({"no_kv_offload": True}, "KV cache was in the host's memory"),
        ({"model_type": "llama 70B BF16", "model_n_params": 70553706496}, "another model than the one with 8.03 B"),
    ],
)
def test_a_run_of_other_work_is_left_out(runs, change, reason):
    data = runs([STEPS | change, STEPS | {"n_gpu_layers": 33, "no_kv_offload": False}, STEPS | {"n_gpu_layers": -1}])
    assert data.table.lines == [2, 3] and reason in notes(data)


def test_a_model_of_another_size_gets_a_warning(runs):
    assert "it ran a model of 8.03 B parameters, but llama-3.1-70b has 70.6 B" in notes(
        runs(CSV, model="llama-3.1-70b")
    )


def test_serving_runs_with_clients_and_with_arrivals_in_one_file(cli, tmp_path):
    table = OUTPUTS / "vllm_serve.jsonl"
    report = cli.json("validate", "h200", "llm-serving", table, "model=llama-3.1-8b", "--plot", tmp_path / "fit.png")
    assert report["software"] == ["vllm"]
    chip, lengths = pm.load_chip("h200", software="vllm"), {"input_tokens": 2000, "output_tokens": 200}
    rows = sorted(report["worst"], key=lambda row: row["line"])
    for row, load, tpot_ms in zip(
        rows, ({"concurrency": 16, "requests_per_client": 12}, {"arrival_rate": 4}), (9.5, 7.2), strict=True
    ):
        assert {name: row[name] for name in row.keys() & report["read_as"]} == lengths | load
        predicted_s = float(pm.predict(chip, pm.workload("llm-serving", **LLAMA, **lengths, **load)).time_s)
        assert (row["measured"], row["predicted"]) == pytest.approx((tpot_ms, 1e3 * predicted_s), rel=1e-4)


@pytest.mark.parametrize(
    ("change", "load"),
    [
        ({"max_concurrency": None}, (200, None)),
        ({"max_concurrency": 512}, (200, None)),
        ({"request_rate": math.inf, "concurrency": 15.3}, (16, None)),
        ({"request_rate": 2.5}, (16, 2.5)),
    ],
)
def test_the_load_of_one_saved_result(runs, change, load):
    data = runs(json.dumps(CLIENTS | change | {"itls": [[0.01, 0.02]]}, indent=4), "llm-serving")
    assert inputs(data, "concurrency", "arrival_rate") == [load]


def test_lengths_are_means_over_the_requests_that_completed(runs):
    failed = CLIENTS | {"completed": 160, "total_input_tokens": 163_800, "total_output_tokens": 20_480}
    data = runs([failed, CLIENTS | {"completed": 0}, ARRIVALS | {"ramp_up_strategy": "linear"}], "llm-serving")
    assert inputs(data, "input_tokens", "output_tokens") == [(1024, 128)]
    assert all(each in notes(data) for each in ("Some requests failed", "none of their requests completed", "a ramp"))


def test_the_servers_settings_come_from_sglangs_own_record_and_from_metadata(runs):
    server = {"tp_size": 8, "dp_size": 1, "kv_cache_dtype": "fp8_e4m3", "quantization": None, "padding": "x" * 3000}
    shared = server | {"dp_size": 4, "enable_dp_attention": True, "kv_cache_dtype": "auto"}
    records = [{"server_info": each} | CLIENTS | {"backend": "sglang-oai"} for each in (server, shared)]
    data = runs(records, "llm-serving")
    assert inputs(data, "tp", "moe_ep", "kv_dtype") == [(8, None, "fp8"), (2, 8, None)]
    assert data.table.columns["framework"] == ["sglang"] * 2
    assert runs(records, "llm-serving", tp=4).every_row("tp") == [4, 4]
    assert inputs(runs([CLIENTS | {"tensor-parallel-size": "2"}], "llm-serving"), "tp") == [(2,)]


def test_runs_of_several_models_are_not_taken_for_one(runs):
    records = [CLIENTS, ARRIVALS | {"model_id": "other/model"}]
    with pytest.raises(pm.InputError, match=r"several models: .* --where model_id=NAME"):
        runs(records, "llm-serving")
    assert runs(records, "llm-serving", where="model_id=other/model").measured.tolist() == [7.2]


def test_sglangs_single_batch_is_two_steps_or_one_batch(runs):
    """The 15 steps follow 1,024 to 1,038 tokens."""
    times = {"prefill_latency": 0.2, "median_decode_latency": 0.006, "total_latency": 0.29, "overall_throughput": 28690}
    record = {"run_name": "default", "batch_size": 8, "input_len": 1024, "output_len": 16} | times
    steps, whole = runs([record]), runs([record], "llm-batch")
    assert inputs(steps, "batch", "new_tokens", "context_tokens") == [(8, 1024, 0), (8, 1, 1031)]
    assert inputs(whole, "batch", "input_tokens", "output_tokens") == [(8, 1024, 16)]
    assert np.append(steps.in_metric_units, whole.in_metric_units) == pytest.approx([0.2, 0.006, 0.29])


def test_vllms_latency_needs_the_settings_that_it_does_not_save(runs):
    record = {"avg_latency": 0.7, "latencies": [0.69, 0.71], "percentiles": {"50": 0.7}}
    with pytest.raises(pm.InputError, match=r"Give input_tokens=\.\.\. output_tokens=\.\.\."):
        runs([record], "llm-batch", batch=8)
    assert runs([record], "llm-batch", batch=8, input_tokens=32, output_tokens=128).in_metric_units == [0.7]


def test_a_last_result_that_was_cut_off_is_left_out_and_any_other_is_refused(runs):
    whole = json.dumps(CLIENTS)
    data = runs(f"{whole}\n{whole[:90]}", "llm-serving")
    assert data.table.lines == [1] and "Line 2 is left out" in notes(data)
    with pytest.raises(pm.InputError, match=r"not valid JSON.* the run of line 2"):
        runs(f"{whole}\n{whole[:90]}\n{whole}", "llm-serving")


TRACE = json.dumps({"schemaVersion": 1, "deviceProperties": [{"id": 0}], "traceEvents": [{"ph": "X"}]}, indent=2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TRACE, "is a profiler's trace"),
        (gzip.compress(TRACE.encode()), "is a profiler's trace"),
        ('[{"name": "aten::mm", "ph": "X", "ts": 1, "dur": 2}]', "is a profiler's trace"),
        (gzip.compress(CSV.encode()), "is compressed with gzip"),
        (b"GGUF\x03\0\0\0", "is a model in GGUF"),
        ([CLIENTS], "measures the workload llm-serving"),
        ([{"elapsed_time": 9.0, "num_requests": 8, "total_num_tokens": 99}], "vllm bench throughput"),
        ('{"batch": [1, 2], "time_ms": [5, 6]}', "is JSON, but not a table"),
    ],
    ids=range(8),
)
def test_a_file_of_another_kind_is_named_for_what_it_is(runs, content, message):
    with pytest.raises(pm.InputError, match=message):
        runs(content)


def test_a_fit_records_the_inputs_that_only_some_rows_have(write):
    records = [CLIENTS | {"max_concurrency": clients} for clients in (8, 16)]
    records += [ARRIVALS | {"request_rate": rate} for rate in (2, 4)]
    table = write("serve.jsonl", "\n".join(map(json.dumps, records)))
    settings = {"free": ["software.serving_prefill_factor"], "starts": 1, "folds": 0, "iterations": 1}
    spans = (
        origin_of(pm.calibrate("h200", "llm-serving", table, arguments=LLAMA, **settings).chip)
        .fits[-1]
        .tables[0]
        .inputs
    )
    assert (spans["concurrency"], spans["arrival_rate"]) == ((8, 16), (2, 4))
