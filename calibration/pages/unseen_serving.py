"""Serving runs that no fit saw: both latencies of each, on the presets as they ship."""

import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from converters.csv_rows import read_rows
from converters.serving_tables import HABITS

import perfmodel as pm
from perfmodel.hardware.chip import origin_of

MODELS = {
    "zhipuai/GLM-5": "glm-5",
    "deepseek-ai/DeepSeek-V3": "deepseek-v3",
    "moonshotai/Kimi-K2.5": "kimi-k2.5",
    "nvidia/Qwen3-32B-NVFP4": "qwen3-32b",
}


class Served(NamedTuple):
    """Rows of one table, chip and framework. The ratios are predicted / measured."""

    label: str
    chip: str
    software: str
    token_ratios: np.ndarray
    first_token_ratios: np.ndarray
    coverage: float
    skipped: int


def served_by(reference: Path) -> list[tuple[str, str]]:
    """Return each preset and profile that the rows need."""
    return sorted({_setting(row) for rows in _tables(reference).values() for row in rows})


def unseen_serving(reference: Path) -> list[Served]:
    return [
        _served(label, *setting, list(own))
        for label, rows in _tables(reference).items()
        for setting, own in itertools.groupby(sorted(rows, key=_setting), _setting)
    ]


def _tables(reference: Path) -> dict[str, list[dict[str, str]]]:
    folder = reference / "clusters"
    one_pool = read_rows(folder / "serving_experts.csv")
    tables = {
        name: [row for row in one_pool if row["model"].endswith(name)] for name in ("Kimi-K2.5", "GLM-5", "DeepSeek-V3")
    }
    return tables | {"Separate pools": read_rows(folder / "serving_disaggregated.csv")}


def _setting(row: dict[str, str]) -> tuple[str, str]:
    return row["device"].removesuffix("_sxm"), row["framework"]


def _arguments(row: dict[str, str]) -> dict[str, Any]:
    """Where attention is data-parallel, the experts are taken to be spread whole over all of a worker's devices."""
    given = {name: row[name] for name in ("dtype", "concurrency", "input_tokens", "output_tokens")}
    given |= HABITS | {"model": MODELS[row["model"]]}
    if "tp" in row:  # a tp of 16 or 64 is the product of moe_tp and moe_ep, which share 4 or 8 devices
        return given | {"tp": row["tp"] if int(row["tp"]) <= 8 else row["moe_ep"], "moe_ep": row["moe_ep"]}
    for theirs, ours in (("decode_", ""), ("prefill_", "prefill_")):
        tp, groups = int(row[f"{theirs}tp"]), int(row[f"{theirs}attention_dp"])
        given |= {f"{ours}tp": str(tp), f"{ours}workers": row[f"{theirs}num_workers"]}
        given[f"{ours}moe_ep"] = str(tp * groups) if groups > 1 else row[f"{theirs}moe_ep"]
    groups = int(row["decode_attention_dp"])
    return given | {"max_running": str(int(row["decode_batch"]) * groups)}


def _served(label: str, name: str, framework: str, rows: list[dict[str, str]]) -> Served:
    chip, found = pm.load_chip(name, software=framework), []
    for row in rows:
        work = pm.workload("llm-serving", **_arguments(row))
        if (prediction := pm.predict(chip, work)).fits:
            bounds, measured_s = pm.interval(chip, work), float(row["tpot_ms"]) / 1e3
            ratios = (float(prediction.metrics[each]) / float(row[each]) for each in ("tpot_ms", "ttft_ms"))
            found.append((*ratios, bounds.low_s <= measured_s <= bounds.high_s))
    token, first, inside = np.transpose(found)
    return Served(label, name, origin_of(chip).software(), token, first, float(inside.mean()), len(rows) - len(found))
