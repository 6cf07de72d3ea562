"""llama-bench, of github.com/ggml-org/llama.cpp, as Markdown, CSV, JSON or JSON lines.

A test runs one sequence. With `n_depth` tokens already cached, it takes in a prompt of `n_prompt` tokens and then makes
`n_gen` decode steps. Its rate counts the tokens of both. Markdown names it as in `pp512+tg128 @ d4096`, and has a
column for a setting only where that is not the default.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from perfmodel.core.errors import InputError, quoted
from perfmodel.formats.documents import as_text
from perfmodel.formats.tables.delimited_text import table_from_text
from perfmodel.formats.tables.json_records import plain_fields
from perfmodel.formats.tables.tools.output import Output, Tool, cut_short, number
from perfmodel.formats.tables.typed_cells import says_no_result
from perfmodel.formats.values import spelling
from perfmodel.workloads.llm.decoder import Decoder

USUAL_PASS_TOKENS = 512
"""The default of `n_ubatch`, the most tokens of a prompt that go through the model at once."""
_TYPE_BYTES = {"fp32": 4, "fp16": 2, "bf16": 2}
_FULL_NAMES = {
    "model": "model_type", "size": "model_size", "params": "model_n_params", "backend": "backends", "t_s": "avg_ts",
    "ngl": "n_gpu_layers", "nkvo": "no_kv_offload", "ot": "tensor_buft_overrides", "embd": "embeddings",
    "ncmoe": "n_cpu_moe", "fa": "flash_attn", "gpu_info": "device",
}  # fmt: skip
_READ = {"n_prompt", "n_gen", "n_depth", "type_k", "type_v", "avg_ts", "stddev_ts", "avg_ns", "stddev_ns", "flash_attn"}
_BACKENDS = {"cuda": "cuda", "rocm": "rocm", "hip": "rocm", "vulkan": "vulkan", "metal": "metal", "mtl": "metal"}
_GGUF_NAMES = {
    "q4_0": "q4_0",
    "q8_0": "q8_0",
    "q4_k - medium": "q4_k_m",
    "q4_k_m": "q4_k_m",
    "mxfp4 moe": "mxfp4",
    "mxfp4": "mxfp4",
}
_SWITCHES = {
    "n_cpu_moe": "some of their experts ran on the CPU",
    "no_kv_offload": "their KV cache was in the host's memory",
    "tensor_buft_overrides": "--override-tensor moved some of their weights",
    "embeddings": "they computed embeddings",
}
_CONSULTED = frozenset({"model_size", "model_n_params", "n_batch", "n_ubatch", "n_gpu_layers", *_SWITCHES})
_OFF = ("", "0", "false", "none")
_TEST = re.compile(r"(?:pp ?(\d+))?\s?\+?\s?(?:tg ?(\d+))?(?:\s?@\s?d(\d+))?", re.IGNORECASE)
_FILE_TYPE = re.compile(r"\b(?:all )?(B?F16|F32|[IT]?Q\d|MXFP\d|NVFP\d|unknown).*", re.IGNORECASE)
_LOG_LINE = re.compile(r"\s*(?:[\w-]+|Device \d+):\s")
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) ?(|MiB|GiB|M|B)")
_AMOUNT_UNITS = {"": 1, "MiB": 2**20, "GiB": 2**30, "M": 1e6, "B": 1e9}


class _Result(NamedTuple):
    line: int
    fields: dict[str, str]

    def counts(self) -> tuple[int, ...]:
        """Return the tokens of the prompt, those generated, and those already cached."""
        if "test" not in self.fields:
            cells = self.fields.get("n_prompt", ""), self.fields.get("n_gen", ""), self.fields.get("n_depth") or "0"
        elif found := _TEST.fullmatch(self.fields["test"]):
            cells = found[1] or "0", found[2] or "0", found[3] or "0"
        else:
            raise InputError(f"line {self.line} has the test {quoted(self.fields['test'])}, not one such as pp512.")
        return tuple(int(number(self.line, cell)) for cell in cells)

    def tokens_per_s(self) -> float:
        """Return the mean rate, or 0 if the test gave none. A console's encoding may have garbled the ± after it."""
        is_time = "avg_ts" not in self.fields
        cell = self.fields.get("avg_ns" if is_time else "avg_ts", "")
        mean = 0.0 if says_no_result(cell) else number(self.line, re.split(r"[\s±]", cell)[0])
        return sum(self.counts()[:2]) * 1e9 / mean if is_time and mean else mean

    def amount(self, name: str) -> float:
        """Return the model's bytes or parameters, which Markdown gives with a unit, or 0 if they are not stated."""
        found = _AMOUNT.fullmatch(self.fields.get(name, ""))
        return float(found[1]) * _AMOUNT_UNITS[found[2]] if found else 0.0

    def setting(self, name: str, default: int) -> int:
        cell = self.fields.get(name, "")
        return default if not cell or cell.startswith("-") else int(number(self.line, cell))


def _read(output: Output) -> None:
    results = [
        _Result(line, {_FULL_NAMES.get(name, name): cell for name, cell in fields.items()})
        for line, fields in _rows(output)
    ]
    model, output.consulted = output.wanted.model(), _CONSULTED
    output.overridable |= {"framework", "flash_attention"}
    parameters = model and _nearest_size(output, results, model)
    for result in results:
        if parameters and abs(result.amount("model_n_params") / parameters - 1) > 0.002:
            output.leave_out(f"they are of another model than the one with {parameters / 1e9:.3g} B parameters")
        elif reason := _not_on_the_device(result, model):
            output.leave_out(reason)
        else:
            _add(output, result)
    if re.search(r"found ([2-9]|\d\d) \w+ devices", output.text, re.IGNORECASE) or any(
        ", " in result.fields.get("device", "") for result in results
    ):
        output.notes.append("It saw several devices, and by default spreads the layers over them. If it did, give pp.")


def _rows(output: Output) -> Iterator[tuple[int, dict[str, str]]]:
    """Log messages may lie among a table's lines, and may hold its separator."""
    if not output.lines:
        yield from ((line, plain_fields(fields)) for line, fields in output.records)
        return
    kept = (line if re.search(r"[|\t,;]", line) and not _LOG_LINE.match(line) else "" for line in output.lines)
    table = table_from_text("\n".join(kept))
    output.notes += table.notes
    if table.short_rows:
        raise cut_short(min(table.short_rows))
    for row, line in enumerate(table.lines):
        yield line, {name: cells[row] for name, cells in table.columns.items()}


def _nearest_size(output: Output, results: list[_Result], model: Decoder) -> float:
    """Of the sizes of the models that were run, return the parameters of the one nearest to `model`."""
    nearest = min((each.amount("model_n_params") for each in results), key=lambda size: abs(size - model.parameters))
    if nearest and abs(nearest / model.parameters - 1) > 0.1:
        output.notes.append(
            f"Warning: it ran a model of {nearest / 1e9:.3g} B parameters, but {model.name} has "
            f"{model.parameters / 1e9:.3g} B."
        )
    return nearest


def _not_on_the_device(result: _Result, model: Decoder | None) -> str:
    """Say why the model's step is not what ran, if it is not. The head counts as one more layer to offload."""
    has_gpu = not re.fullmatch(r"((CPU|BLAS|ZenDNN|RPC),?)*", result.fields.get("backends", "a GPU"))
    if has_gpu and result.setting("n_gpu_layers", 2**30) <= (len(model.layers) if model else 0):
        return "n_gpu_layers left part of their model on the CPU"
    return next((why for name, why in _SWITCHES.items() if result.fields.get(name, "").lower() not in _OFF), "")


def _add(output: Output, result: _Result) -> None:
    if not (tokens_per_s := result.tokens_per_s()):
        output.leave_out("they have no rate")
    elif (run := _run(output, result, tokens_per_s)) and (types := _types(output, result)) is not None:
        labels = {name: cell for name, cell in result.fields.items() if name not in _READ}
        backends = result.fields.get("backends", "").lower()
        framework = "llama.cpp" + next((f"-{ours}" for theirs, ours in _BACKENDS.items() if theirs in backends), "")
        output.add_with_labels(result.line, labels, {"framework": framework, **types, **_attention(result), **run})


def _attention(result: _Result) -> dict[str, int]:
    """Markdown has the column only where flash attention is not at its default, which has long been off."""
    cell = result.fields.get("flash_attn", "0").lower()
    return {"flash_attention": int(cell not in (*_OFF, "off"))}


def _run(output: Output, result: _Result, tokens_per_s: float) -> dict[str, object]:
    """Return the arguments and the measurement of a test, or nothing if the other workload is the one for it.

    Decode steps are one step at their mean context. So are the passes of a prompt, where they were made shorter than
    usual, as each reads all the weights. A request's first token comes from its prefill, so n steps give n + 1.
    """
    prompt, steps, depth = result.counts()
    if output.workload == "llm-batch":
        if not prompt:
            output.leave_out("tg has no prompt, so read it with the workload llm-step")
            return {}
        tokens = {"input_tokens": depth + prompt, "output_tokens": steps + 1, "prefix_tokens": depth or ""}
        return {**tokens, "latency_s": (prompt + steps) / tokens_per_s}
    if prompt and steps:
        output.leave_out("pp+tg times a whole request, so read it with the workload llm-batch")
        return {}
    if not prompt:
        return {"phase": "decode", "new_tokens": 1, "context_tokens": depth + steps // 2, "tokens_per_s": tokens_per_s}
    most = min(result.setting(name, USUAL_PASS_TOKENS) or USUAL_PASS_TOKENS for name in ("n_batch", "n_ubatch"))
    new = min(prompt, most) if most < USUAL_PASS_TOKENS else prompt
    if new > max(most, result.setting("n_ubatch", USUAL_PASS_TOKENS)):
        output.notes.append("It takes in a long prompt in passes of n_ubatch tokens, which are predicted as one.")
    context = depth + (prompt - new) // 2
    return {"phase": "prefill", "new_tokens": new, "context_tokens": context, "tokens_per_s": tokens_per_s}


def _types(output: Output, result: _Result) -> dict[str, object] | None:
    """Return the types of the weights and the cache that the user did not give, or None if we lack one of them."""
    given, types = output.wanted.given, dict[str, object]()
    weights = "weight_dtype" if output.workload == "llm-step" else "dtype"
    for what, argument, stated, is_given in (
        ("weights are", weights, _weight_type(result), bool(given & {"weight_dtype", "dtype"})),
        ("KV cache is", "kv_dtype", _cache_type(result), "kv_dtype" in given),
    ):
        if is_given:
            output.notes.append(f"Results whose {what} {stated} are timed in the type that was given.")
        elif spelling(stated) in _TYPE_BYTES or stated.lower() in _GGUF_NAMES:
            types[argument] = _GGUF_NAMES.get(stated.lower(), spelling(stated))
        elif argument == weights and (own := _type_of_the_file(output, result)):
            types[argument] = own
        else:
            remedy = f"give {argument}" + ", or their GGUF file as the model" * (argument == weights)
            output.leave_out(f"their {what} {stated}, which we lack. To time them in one of our types, {remedy}")
            return None
    return types


def _type_of_the_file(output: Output, result: _Result) -> str:
    """Return the type under which the model's own file is timed, if that file has the size of the one that ran."""
    model = output.wanted.model()
    if model is None or model.checkpoint is None:
        return ""
    matrices = [*model.layer_matrices(), (model.embedding, 1), (model.lm_head, int(not model.tied_embeddings))]
    size_bytes = sum(
        each.inputs * each.outputs * each.copies * count * (each.stored.weight_bytes if each.stored else 2)
        for each, count in matrices
    )
    return model.checkpoint.main.weights if abs(result.amount("model_size") / size_bytes - 1) < 0.01 else ""


def _weight_type(result: _Result) -> str:
    """A file that is named for 16 bits can keep most weights in fewer, as that of gpt-oss does its experts."""
    if not (found := _FILE_TYPE.search(result.fields.get("model_type", ""))):
        return "of an unknown type"
    name = found[0].removesuffix(" (guessed)").removeprefix("all ")
    size_bytes, parameters = result.amount("model_size"), result.amount("model_n_params")
    if size_bytes and size_bytes < 0.8 * _TYPE_BYTES.get(spelling(name), 0) * parameters:
        return f"{name} in part, with {8 * size_bytes / parameters:.1f} bits each on average"
    return as_text("model_type", name)


def _cache_type(result: _Result) -> str:
    keys, values = (as_text(name, result.fields.get(name) or "f16") for name in ("type_k", "type_v"))
    return keys if keys == values or {keys, values} == {"f16", "bf16"} else f"{keys} and {values}"


_WORKLOADS = ("llm-step", "llm-batch")
_MARKDOWN = r"""\btest[ *"]*[|\t,;][ *"]*t/s[\s\S]{0,4000}?[|\t,;][ *"]*(?:pp|tg) ?\d"""
_CSV = r"^(?![ \t]*[\[{])(?=.*\bn[ _]prompt\b)(?=.*\bn[ _]gen\b)(?=.*\bavg[ _][nt]s\b)"
TOOLS = (
    Tool("llama-bench", f"{_MARKDOWN}|{_CSV}", _WORKLOADS, _read),
    Tool("llama-bench", frozenset({"n_prompt", "n_gen", "avg_ts"}), _WORKLOADS, _read),
)
