"""The JSON that the benchmarks of vLLM (github.com/vllm-project/vllm) and SGLang (github.com/sgl-project/sglang) save.

Both write an object for each run, and their serving benchmarks share most keys.
"""

import math
from collections.abc import Mapping
from typing import Any

from perfmodel.core.errors import InputError
from perfmodel.formats.tables.json_records import plain_fields
from perfmodel.formats.tables.tools.output import Output, Tool, number

_TOTALS = ("completed", "total_input_tokens", "total_output_tokens")
_READ = {*_TOTALS, "request_rate", "max_concurrency", "backend"}
_OUR_NAMES = {"output_throughput": "output_tokens_per_s", "concurrency": "mean_concurrency"}
"""SGLang's `concurrency` is a result, the mean number of requests in flight."""
_SERVERS = {"vllm": "vllm", "sglang": "sglang", "trt": "trtllm", "tensorrt": "trtllm", "openai": "vllm"}
"""By the start of a `backend`. vLLM's benchmark calls its own server `openai` by default."""


def _serving(output: Output) -> None:
    """`vllm bench serve` and `sglang.bench_serving`. The lengths are the means over the completed requests."""
    output.usual_target, output.consulted = "mean_tpot_ms", frozenset({"num_prompts", "failed", "burstiness"})
    output.overridable |= {"framework", "requests_per_client", "length_ratio"}
    for line, record in output.records:
        fields = plain_fields(record)
        completed, input_tokens, output_tokens = (_number(line, fields, name) for name in _TOTALS)
        if not completed:
            output.leave_out("none of their requests completed")
        elif output_tokens <= completed:
            output.leave_out("their requests had one output token, and so no time for each further one")
        elif fields.get("request_rate") == "trace" or fields.get("ramp_up_strategy"):
            output.leave_out("their requests followed a trace or a ramp, and not one rate")
        else:
            if "mean_tpot_ms" not in fields:  # some versions of SGLang have only the time between tokens
                output.usual_target = "mean_itl_ms"
            backend = fields.get("backend", "").lower()
            cells = {
                "framework": next((ours for name, ours in _SERVERS.items() if backend.startswith(name)), backend)
                or "vllm",
                "input_tokens": max(round(input_tokens / completed), 1),
                "output_tokens": round(output_tokens / completed),
                **_load(output, line, fields),
            }
            cells |= {
                name: round(cells[name] / ((1 + ratio) / 2)) if name != "length_ratio" else ratio  # type: ignore[operator]
                for name in ("input_tokens", "output_tokens", "length_ratio")
                if (ratio := _length_ratio(line, record, cells["framework"] == "sglang")) < 1
            }
            labels = {
                _OUR_NAMES.get(name, name): "" if cell == "auto" else cell
                for name, cell in fields.items()
                if name not in _READ
            }
            output.add_with_labels(line, _server_settings(output, line, record.get("server_info")) | labels, cells)


def _length_ratio(line: int, record: Mapping[str, Any], is_sglang: bool) -> float:
    """Return the shortest length over the longest. SGLang's `random_range_ratio` is that, and vLLM's lists show it."""
    lengths = [each for each in record.get("output_lens") or () if isinstance(each, int) and each > 0]
    if len(lengths) > 1:
        return round(max(2 * sum(lengths) / len(lengths) / max(lengths) - 1, 0), 2)
    is_random = is_sglang and str(record.get("dataset_name", "")).startswith("random")
    return min(_number(line, plain_fields(record), "random_range_ratio", 1), 1) if is_random else 1.0


def _load(output: Output, line: int, fields: Mapping[str, str]) -> dict[str, object]:
    """Return the clients and the arrivals. At an infinite rate, a request starts as soon as there is room for it."""
    completed = _number(line, fields, "completed")
    requests = _number(line, fields, "num_prompts", completed + _number(line, fields, "failed", 0))
    if requests > completed:
        output.notes.append("Some requests failed. The lengths and times are those of the ones that completed.")
    limit = _number(line, fields, "max_concurrency", 0)
    if fields.get("request_rate", "").lower() not in ("", "inf", "infinity"):
        if _number(line, fields, "burstiness", 1) != 1:
            output.notes.append("Its burstiness is not 1, but requests are predicted to arrive as a Poisson process.")
        return {"concurrency": limit or "", "arrival_rate": _number(line, fields, "request_rate")}
    if not limit:
        output.notes.append("Where all requests were sent at once, each counts as one client.")
    clients = min(limit or math.inf, requests)
    return {"concurrency": clients, "arrival_rate": "", "requests_per_client": max(round(requests / clients), 1)}


def _server_settings(output: Output, line: int, server: Any) -> dict[str, str]:
    """Return the arguments that follow from SGLang's `server_info`. vLLM's results say nothing of the server.

    With data-parallel attention, `dp_size` groups share the `tp_size` devices, and the experts are spread over all.
    """
    settings = plain_fields(server) if isinstance(server, dict) else {}
    if "tp_size" not in settings:
        if not output.wanted.given & {"tp", "dtype", "weight_dtype"}:
            output.notes.append(
                "It does not record the server's devices or types. Give those as arguments, such as tp."
            )
        return {}
    tp, pp, ep, dp = (int(_number(line, settings, f"{name}_size", 1)) or 1 for name in ("tp", "pp", "ep", "dp"))
    if settings.get("enable_dp_attention") == "True":
        tp, ep, dp = max(tp // dp, 1), tp, 1
    degrees = {"tp": tp, "pp": pp, "moe_ep": ep, "workers": dp}
    found = {name: str(value) for name, value in degrees.items() if value > 1}
    limits = {"step_tokens": "chunked_prefill_size", "max_running": "max_running_requests"}
    found |= {ours: settings[theirs] for ours, theirs in limits.items() if settings.get(theirs, "").isdecimal()}
    found |= {"model_id": settings["model_path"]} if settings.get("model_path") else {}
    found |= {"kv_dtype": cache} if (cache := settings.get("kv_cache_dtype", "auto")) != "auto" else {}
    if settings.get("speculative_algorithm"):
        found["draft_tokens"] = settings.get("speculative_num_steps", "")
    if (quantisation := settings.get("quantization")) == "fp8":
        found["dtype"] = "fp8"
    elif quantisation and not output.wanted.given & {"dtype", "weight_dtype"}:
        output.notes.append(f"The server's quantization was {quantisation!r}. Give that checkpoint as model, or dtype.")
    return found


def _one_batch(output: Output) -> None:
    """`sglang.bench_one_batch` times a prefill and each decode step, and `bench_one_batch_server` only the whole."""
    output.overridable.add("framework")
    for line, record in output.records:
        fields = plain_fields(record)
        batch, prompt, generated = (_number(line, fields, name) for name in ("batch_size", "input_len", "output_len"))
        run = {"framework": "sglang", "run_name": fields.get("run_name", ""), "batch": batch}
        if output.workload == "llm-batch":
            latency_s = _number(line, fields, "total_latency" if "total_latency" in fields else "latency")
            output.add(line, **run, input_tokens=prompt, output_tokens=generated, latency_s=latency_s)
            continue
        prefill_s = _number(line, fields, "prefill_latency")
        output.add(line, **run, phase="prefill", new_tokens=prompt, context_tokens=0, latency_s=prefill_s)
        if generated > 1:
            step_s, context = _number(line, fields, "median_decode_latency"), prompt + generated // 2 - 1
            output.add(line, **run, phase="decode", new_tokens=1, context_tokens=context, latency_s=step_s)


def _latency(output: Output) -> None:
    """`vllm bench latency` saves its times in seconds, and none of its settings."""
    if missing := [name for name in ("batch", "input_tokens", "output_tokens") if name not in output.wanted.given]:
        raise InputError(
            "is output of vllm bench latency, which does not record its batch or its lengths. Give "
            f"{' '.join(f'{name}=...' for name in missing)}"
        )
    output.overridable.add("framework")
    for line, record in output.records:
        output.add(line, framework="vllm", latency_s=_number(line, plain_fields(record), "avg_latency"))


def _throughput(output: Output) -> None:
    raise InputError(
        "is output of vllm bench throughput, which records neither the requests' lengths nor how many ran at once. "
        "Use vllm bench serve with --save-result, or vllm bench latency."
    )


def _number(line: int, fields: Mapping[str, str], name: str, default: float | None = None) -> float:
    if fields.get(name):
        return number(line, fields[name])
    if default is None:
        raise InputError(f"line {line} lacks {name}, which the benchmark writes. Restore or remove the run.")
    return default


_ONE_BATCH = frozenset({"batch_size", "input_len", "output_len", "overall_throughput"})
TOOLS = (
    Tool("vLLM's or SGLang's serving benchmark", frozenset(_TOTALS), ("llm-serving",), _serving),
    Tool("SGLang's bench_one_batch", _ONE_BATCH | {"prefill_latency"}, ("llm-step", "llm-batch"), _one_batch),
    Tool("SGLang's bench_one_batch_server", _ONE_BATCH | {"latency"}, ("llm-batch",), _one_batch),
    Tool("vllm bench latency", frozenset({"avg_latency", "latencies", "percentiles"}), ("llm-batch",), _latency),
    Tool(
        "vllm bench throughput",
        frozenset({"elapsed_time", "total_num_tokens"}),
        ("llm-batch", "llm-serving"),
        _throughput,
    ),
)
