"""How does the best design differ for a CNN, a vision transformer and an LLM? experiments/README.md has the answer.

python experiments/three_networks.py
"""

from jax_models import resnet50, vision_transformer

import perfmodel as pm
from perfmodel.cli import compile_cache

VARY = {
    "dies": [1, 2, 4],
    "compute.cores": [4, 8, 12, 16, 24, 32, 48, 64, 96],
    "compute.tile_n": [32, 64, 128, 256],
    "compute.vector_ops_per_cycle": [128, 256, 512, 1024, 2048],
    "sram.scratchpad_mib": [0.25, 1, 4],
    "sram.shared_mib": [2, 8, 32, 64, 128],
    "dram.stacks": [1, 2, 3, 4],
    "dram.pin_rate_gbps": [4.8, 6.4, 9.6],
    "noc.flit_bytes": [128, 256, 512, 1024],
}
FIXED = {"dram.stack_capacity_gb": 25.8}
DERIVED = {"noc.rows": "ceil(compute.cores / noc.columns)", "dma.engines": "8 * dram.stacks"}


def main() -> None:
    compile_cache.enable()
    works = {
        "ResNet-50": resnet50(batch=32),
        "ViT-B/16": vision_transformer(batch=32),
        "Llama-3.1-8B": pm.workload("llm-step", model="llama-3.1-8b", batch=8, context_tokens=4096),
    }
    chip, winners = pm.load_chip("rebel100").replace(FIXED), {}
    for name, work in works.items():
        goal = {"minimize": ["time_s * cost_usd"]}
        winners[name] = pm.sweep({"chip": chip, "workload": work, "vary": VARY, "derive": DERIVED, "goal": goal}).best[
            0
        ]
    print("", *winners, sep=" | ")
    for column in (*VARY, "die_area_mm2", "cost_usd", "time_s", "bottleneck"):
        print(column, *(each[column] for each in winners.values()), sep=" | ")
    for name, work in works.items():
        designs = (chip.replace({path: each[path] for path in (*VARY, *DERIVED)}) for each in winners.values())
        found = [pm.predict(design, work) for design in designs]
        ratios = (each.time_s * each.cost_usd / winners[name]["time_s * cost_usd"] for each in found)
        print(f"time x cost of {name}, over its best", *(f"{each:.2f}" for each in ratios), sep=" | ")


if __name__ == "__main__":
    main()
