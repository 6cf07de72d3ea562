"""Lists the public names of whichever perfmodel is installed, in sections."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
from click.testing import CliRunner

import perfmodel as pm
from perfmodel.cli import main
from perfmodel.hardware.chip import PARAMETERS

INPUTS = Path(__file__).parent / "inputs"
Sections = dict[str, set[str]]

GEMM = {"m": 512, "n": 4096, "k": 4096}
HEADS = {"q_heads": 32, "kv_heads": 8, "head_dim": 128}
REQUESTS = {"model": "llama-3.1-8b", "input_tokens": 128, "output_tokens": 16}
EXAMPLES: dict[str, tuple[str, dict[str, Any]]] = {
    "llm-step": ("rebel100", {"model": "llama-3.1-70b", "batch": 8}),
    "llm-batch": ("rebel100", REQUESTS),
    "llm-serving": ("h200", REQUESTS | {"concurrency": 4}),
    "gemm": ("rebel100", GEMM),
    "attention-prefill": ("h200", HEADS | {"seq_len": 1024}),
    "attention-decode": ("h200", HEADS | {"kv_len": 1024}),
    "moe": ("h200", {"tokens": 64, "hidden": 4096, "intermediate": 1024, "experts": 16, "top_k": 2}),
    "collective": ("h200", {"devices": 8, "size_bytes": 2**20}),
    "bulk-read": ("h200", {"stage_bytes": 4096}),
    "stream": ("rx6900xt", {}),
    "loaded-latency": ("h200", {"bandwidth_gb_s": 1000}),
    "pointer-chase": ("rx6900xt", {"working_set_kib": 1024}),
    "roofline": ("rx6900xt", {"mads_per_element": 4}),
    "instruction-mix": ("vega64", {"vector": 400, "loads": 8}),
    "shader": ("rx5700xt", {"file": INPUTS / "scale.s", "trips": 64}),
    "noc-burst": ("blackhole", {"op": "read", "memory": "dram_interleaved", "txn_bytes": 8192}),
    "noc-flows": ("blackhole", {"file": INPUTS / "flows.csv"}),
    "noc-trace": ("blackhole", {"file": INPUTS / "noc_trace.json"}),
    "noc-pattern": ("blackhole", {"size_bytes": 4096}),
    "d2d-transfer": ("rebel100", {"size_bytes": 4096}),
    "operators": ("rebel100", {"file": INPUTS / "operators.toml"}),
}
"""A chip and arguments for each workload."""
FIT = {"free": "software.launch_us,software.compute_efficiency", "where": ["dtype=bf16"], "starts": 1, "folds": 2}


def command_json(*words: object) -> dict[str, Any]:
    result = CliRunner().invoke(main, [*map(str, words), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def example_words(workload: str) -> list[str]:
    chip, arguments = EXAMPLES[workload]
    return [chip, workload, *(f"{name}={value}" for name, value in arguments.items())]


def key_paths(value: object, prefix: str = "") -> Iterator[str]:
    """Every key of a JSON value, as `outer/inner`. `*` stands for a parameter's path."""
    if isinstance(value, list):
        for each in value:
            yield from key_paths(each, prefix)
    elif isinstance(value, dict):
        for key, each in value.items():
            path = prefix + ("*" if key in PARAMETERS else key.replace(" ", "_"))
            yield path
            yield from key_paths(each, f"{path}/")


def declarations(_: Path) -> Sections:
    """What needs no prediction. A section `required ...` lists what a caller must give, so it may only shrink."""
    sections: Sections = {"python": set(pm.__all__), "commands": set(main.commands)}
    functions = {name: each for name in pm.__all__ if inspect.isfunction(each := getattr(pm, name))}
    methods = (pm.Chip.replace, pm.Chip.parameters, pm.Workload.replace, pm.Workload.exact_counts)
    for name, function in (functions | {each.__qualname__: each for each in methods}).items():
        parameters = inspect.signature(function).parameters.values()
        named = [each for each in parameters if each.kind is not each.VAR_KEYWORD]
        sections[f"signature {name}"] = {
            each.name if each.kind is each.KEYWORD_ONLY else f"{place}:{each.name}" for place, each in enumerate(named)
        }
        sections[f"required by {name}()"] = {each.name for each in named if each.default is each.empty}
    for name, command in main.commands.items():
        sections[f"flags {name}"] = {flag for each in command.params for flag in each.opts if flag.startswith("-")}
        sections[f"required by the command {name}"] = {each.name for each in command.params if each.required}

    listed = command_json("list")
    sections |= {key: set(listed[key]) for key in ("chips", "software", "workloads", "models", "studies")}
    sections["json list"] = set(listed) | {
        f"{key}/{inner}"
        for key in listed.keys() - {"format_version"}
        for each in listed[key].values()
        for inner in each
    }
    for name, workload in listed["workloads"].items():
        arguments = workload["arguments"]
        sections[f"arguments {name}"] = set(arguments) | {
            f"{argument}={option}" for argument, each in arguments.items() for option in each.get("options", ())
        }
        sections[f"required by the workload {name}"] = {key for key, each in arguments.items() if each["required"]}
    for path, spec in PARAMETERS.items():
        component, _dot, name = path.rpartition(".")
        options = (f"{name}={option}" for option in getattr(spec, "options", ()))
        sections.setdefault(f"parameters {component or 'chip'}", set()).update([name, *options])
    for name in listed["chips"]:
        sections[f"components {name}"] = {path.partition(".")[0] for path in pm.load_chip(name).parameters()}
    return sections


def predictions(_: Path) -> Sections:
    """Each workload's metrics, resources and operators. Tracing finds them, so nothing is compiled."""
    sections: Sections = {}
    chips = {name: pm.load_chip(name) for name in {chip for chip, _arguments in EXAMPLES.values()}}
    for name, (chip, arguments) in EXAMPLES.items():

        def names(*inputs: Any) -> dict[str, Any]:
            found = pm.predict(*inputs)
            return {"metrics": found.metrics, "resources": found.utilization, "operators": found.time_by_operator_s}

        for kind, found in jax.eval_shape(names, chips[chip], pm.workload(name, **arguments)).items():
            sections[f"{kind} {name}"] = {each.replace(" ", "_") for each in found}
    return sections


def single_chip_commands(folder: Path) -> Sections:
    gemm, trace = example_words("gemm"), folder / "schedule.pftrace"
    return _json_keys(
        {
            "show": ["show", "rebel100"],
            "predict gemm": ["predict", *gemm, "--commands", "--trace", trace],
            "predict what does not fit": ["predict", *gemm, "--set", "dram.stack_capacity_gb=0.001"],
            **{f"predict {name}": ["predict", *example_words(name)] for name in ("llm-step", "shader", "noc-flows")},
            "explain": ["explain", *gemm],
            "compare": ["compare", INPUTS / "derived.toml", *gemm],
            "trace": ["trace", trace, "--out", folder / "calls.csv"],
        }
    )


def study_commands(folder: Path) -> Sections:
    study = INPUTS / "study.toml"
    return _json_keys(
        {
            "sweep": ["sweep", study, "--out", folder / "swept", "--uncertainty"],
            "optimize": ["optimize", study, "--out", folder / "optimized", "--evaluations", 1000],
            "report": ["report", folder / "swept"],
        }
    )


def table_commands(folder: Path) -> Sections:
    table = ["rebel100", "gemm", INPUTS / "made_up_runs.csv", "--where", "dtype=bf16"]
    fit = [f"--{name}={FIT[name]}" for name in ("free", "starts", "folds")]
    return _json_keys(
        {"validate": ["validate", *table], "calibrate": ["calibrate", *table, *fit, "--out", folder / "mine.toml"]}
    )


def measure_command(folder: Path) -> Sections:
    return _json_keys({"measure": ["measure", "--out", folder / "measured", "--seconds", 1, "--largest", "1MiB"]})


def python_results(_: Path) -> Sections:
    """The attributes of what each function returns, and of the records inside that."""
    chip, gemm, table = pm.load_chip("rebel100"), pm.workload("gemm", **GEMM), INPUTS / "made_up_runs.csv"
    explained, interval, fit = pm.explain(chip, gemm), pm.interval(chip, gemm), pm.calibrate(chip, "gemm", table, **FIT)
    results = {
        "predict": pm.predict(chip, gemm),
        "explain": explained,
        "explain.ten_percent": next(iter(explained.ten_percent.values())),
        "compare": pm.compare([chip, chip], gemm)[1],
        "interval": interval,
        "interval.widest": interval.widest[0],
        "validate": pm.validate(chip, "gemm", table, where=FIT["where"]),
        "calibrate": fit,
        "calibrate.parameters": next(iter(fit.parameters.values())),
        "sweep": pm.sweep(INPUTS / "study.toml"),
        "optimize": pm.optimize(INPUTS / "study.toml", evaluations=1000, uncertainty=False),
    }
    return {
        f"attributes {name}": {
            each for each in (*dir(result), *(field.name for field in dataclasses.fields(result))) if each[0] != "_"
        }
        for name, result in results.items()
    }


def _json_keys(commands: dict[str, list[Any]]) -> Sections:
    return {f"json {name}": set(key_paths(command_json(*words))) for name, words in commands.items()}


PARTS: dict[str, Callable[[Path], Sections]] = {
    part.__name__: part
    for part in (
        declarations,
        predictions,
        single_chip_commands,
        study_commands,
        table_commands,
        measure_command,
        python_results,
    )
}
"""Each takes a folder to write to."""
