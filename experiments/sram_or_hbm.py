"""At what model size does SRAM beat HBM? experiments/README.md has the conclusion.

    python experiments/sram_or_hbm.py

Rebel100 without DRAM, with HBM and little SRAM, and with both, each get their best design and number of devices for
decoding one sequence.
"""

import dataclasses
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import perfmodel as pm
from perfmodel.cli import compile_cache
from perfmodel.formats.chips.chip_writer import chip_text
from perfmodel.hardware.chip import origin_of, with_origin

SHAPES = [(1024, 12), (1536, 16), (2048, 20), (3072, 24), (4096, 32), (6144, 48), (8192, 80)]
"""The widths and layers of made-up decoders in Llama's proportions."""
BUDGETS_USD = (2_500, 10_000, 40_000, 160_000)
SHARED = {
    "dies": [1, 2, 4, 8],
    "compute.cores": [8, 16, 32, 64],
    "sram.scratchpad_mib": [0.5, 2, 4, 8, 16, 32],
    "sram.shared_mib": [4, 32, 128, 256, 448],
    "sram.shared_gb_s": [8192, 32768],
    "noc.flit_bytes": [256, 512, 1024],
    "workload.tp": [1, 2, 4, 8],
    "workload.pp": [1, 2, 3, 4, 6, 8, 12],
}
STACKS = {"dram.stacks": [1, 2, 4], "dram.stack_capacity_gb": [13, 37.581]}
LITTLE_SRAM = {"sram.scratchpad_mib": [0.25], "sram.shared_mib": [4]}
ENGINES = {"dma.engines": "8 * dram.stacks"}
DERIVED = {"noc.rows": "ceil(compute.cores / noc.columns)"}
TUNED = pm.load_chip("rebel100", software="tuned")
"""Under the default software, the cost of each layer would hide most of the difference between the memories."""


def config(width: int, layers: int) -> dict[str, Any]:
    sizes = {"hidden_size": width, "intermediate_size": width * 7 // 2, "num_hidden_layers": layers}
    heads = {"num_attention_heads": width // 64, "num_key_value_heads": 8}
    return {"model_type": "llama", "vocab_size": 32_000, "max_position_embeddings": 8192, **sizes, **heads}


def without_dram(folder: Path) -> Path:
    chip = TUNED
    origin = dataclasses.replace(origin_of(chip), fits=())
    (path := folder / "sram-only.toml").write_text(chip_text(with_origin(dataclasses.replace(chip, dram=None), origin)))
    return path


def fastest_for_each_budget(chip: str, model: Path, vary: dict[str, Any], derive: dict[str, str]) -> list[float]:
    workload = {"name": "llm-step", "model": str(model), "weight_dtype": "fp8", "context_tokens": 2048}
    goal = {"maximize": "tokens_per_s", "minimize": "cost_usd"}
    study = {"chip": chip, "workload": workload, "vary": SHARED | vary, "derive": DERIVED | derive, "goal": goal}
    front = pm.sweep(study).front
    return [
        max((row["tokens_per_s"] for row in front if row["cost_usd"] <= usd), default=np.nan) for usd in BUDGETS_USD
    ]


def main() -> None:
    compile_cache.enable()
    billions = []
    with tempfile.TemporaryDirectory() as folder:
        kinds: dict[str, tuple[Any, dict[str, Any], dict[str, str]]] = {
            "SRAM only": (str(without_dram(Path(folder))), {}, {}),
            "HBM, little SRAM": (TUNED, STACKS | LITTLE_SRAM, ENGINES),
            "both": (TUNED, STACKS, ENGINES),
        }
        rates: dict[str, list[list[float]]] = {kind: [] for kind in kinds}
        for width, layers in SHAPES:
            (model := Path(folder, f"{width}.json")).write_text(json.dumps(config(width, layers)))
            billions.append(pm.workload("llm-step", model=model).exact_counts()["model_parameters"] / 1e9)
            for kind, (chip, vary, derive) in kinds.items():
                rates[kind].append(fastest_for_each_budget(chip, model, vary, derive))
                print(f"{billions[-1]:.2f} billion, {kind}: {np.round(rates[kind][-1])} tokens/s", flush=True)
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    panels = figure.subplots(1, len(BUDGETS_USD), sharex=True, sharey=True)
    for place, (usd, axes) in enumerate(zip(BUDGETS_USD, panels, strict=True)):
        for (kind, found), style in zip(rates.items(), ("o-", ".-", "k:"), strict=True):
            axes.loglog(billions, np.array(found)[:, place], style, label=kind)
        axes.set_title(f"{usd:,} USD")
    panels[0].set_ylabel("tokens/s")
    panels[0].legend(fontsize="small", frameon=False)
    figure.supxlabel("parameters in fp8, billions", fontsize="medium")
    figure.suptitle("The fastest decode of one sequence for a budget")
    figure.savefig(Path(__file__).with_name("figures") / "sram.png", dpi=90)


if __name__ == "__main__":
    main()
