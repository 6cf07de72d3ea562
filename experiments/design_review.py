"""Lets `optimize` vary every design choice of Rebel100 at once, over wide ranges, to see whether the model cheats.

    python experiments/design_review.py [decode] [prefill] [experts] [mix]

It prints each winner, and marks the parameters that sit at an end of their range. experiments/README.md reviews them.
"""

import sys
from typing import Any

import perfmodel as pm
from perfmodel.cli import compile_cache
from perfmodel.hardware.design_choices import DESIGN_CHOICES

EVALUATIONS = 200_000
RANGES = {
    "dies": (1, 16),
    "compute.cores": (1, 512),
    "compute.clock_ghz": (0.25, 8),
    "compute.tile_m": (1, 1024),
    "compute.tile_n": (1, 2048),
    "compute.tile_k": (1, 1024),
    "compute.vector_ops_per_cycle": (8, 32768),
    "compute.fp16_ops_per_cycle": (64, 500_000),
    "compute.fp8_ops_per_cycle": (64, 1_000_000),
    "sram.scratchpad_mib": (1 / 64, 64),
    "sram.scratchpad_bytes_per_cycle": (16, 32768),
    "sram.shared_mib": (0.125, 1024),
    "sram.shared_gb_s": (128, 131_072),
    "dma.engines": (1, 256),
    "dma.engine_gb_s": (16, 8192),
    "dma.in_flight_kib": (4, 8192),
    "dram.stacks": (1, 12),
    "dram.pin_rate_gbps": (1.6, 20),
    "dram.stack_capacity_gb": (2, 128),
    "dram.queue_bursts": (4, 4096),
    "noc.columns": (1, 32),
    "noc.rows": (1, 32),
    "noc.clock_ghz": (0.25, 8),
    "noc.flit_bytes": (16, 8192),
    "noc.virtual_channels": (1, 64),
    "noc.buffer_flits": (1, 256),
    "d2d.modules": (1, 32),
    "d2d.lanes": (8, 256),
    "d2d.lane_rate_gbps": (2, 128),
    "d2d.credit_kib": (0.25, 512),
    "link.bandwidth_gb_s": (1, 2048),
    "power.limit_w": (50, 5000),
}
LLAMA = {"name": "llm-step", "model": "llama-3.1-70b", "weight_dtype": "fp8"}
DECODE, PREFILL = LLAMA | {"batch": 32, "context_tokens": 4096}, LLAMA | {"phase": "prefill", "new_tokens": 2048}
EXPERTS = {"name": "llm-serving", "model": "qwen3-235b-a22b", "dtype": "fp8", "concurrency": 64}
MIX = [PREFILL | {"label": "prefill"}, DECODE | {"label": "decode", "weight": 16}]
WORK: dict[str, tuple[dict[str, Any], dict[str, float]]] = {
    "decode": ({"workload": DECODE}, {"time_s": 0.025}),
    "prefill": ({"workload": PREFILL}, {"time_s": 0.25}),
    "experts": ({"workload": EXPERTS}, {"tpot_ms": 50, "ttft_ms": 1000}),
    "mix": ({"workloads": MIX}, {"decode.time_s": 0.025, "prefill.time_s": 0.25}),
}
"""Each with its limits."""
TECHNOLOGY = {"dram.standard": ["hbm3e", "hbm4"], "process": ["n4", "n2"]}
OBJECTIVE = "tokens_per_s / usd_per_hour"


def study(name: str) -> dict[str, Any]:
    work, limits = WORK[name]
    vary = TECHNOLOGY | {path: {"from": low, "to": high} for path, (low, high) in RANGES.items()}
    return {"chip": "rebel100", **work, "vary": vary, "goal": {"maximize": OBJECTIVE, "limits": limits}}


def main() -> None:
    compile_cache.enable()
    own = pm.load_chip("rebel100").parameters()
    of_one_device = {path for path in own if not path.startswith("network.")}
    if left_out := DESIGN_CHOICES.intersection(of_one_device).difference(RANGES):
        sys.exit(f"Give a range to {', '.join(sorted(left_out))}.")
    found = {
        name: pm.optimize(study(name), evaluations=EVALUATIONS, uncertainty=False) for name in sys.argv[1:] or WORK
    }
    designs = {name: each.designs[0] for name, each in found.items()}
    designs |= {f"{name}, standard": each.best_within_standards or {} for name, each in found.items()}
    print(f"{'':32}{'rebel100':>10}", *(f"{name:>18}" for name in designs))
    for path in TECHNOLOGY:
        print(f"{path:42}", *(f"{each.get(path, '-'):>17} " for each in designs.values()))
    for path, (low, high) in RANGES.items():
        values = (each.get(path, float("nan")) for each in designs.values())
        marked = (f"{value:17.4g}{' ' if 1.05 * low < value < high / 1.05 else '*'}" for value in values)
        print(f"{path:32}{float(own[path]):10.4g}", *marked)
    for metric in (OBJECTIVE, "time_s", "cost_usd", "power_w", "die_area_mm2", "build_share", "sustained_clock_ghz"):
        print(f"{metric:42.42}", *(f"{each.get(metric, float('nan')):17.4g} " for each in designs.values()))
    print(f"{'bottleneck':42}", *(f"{each.get('bottleneck', '-'):>17} " for each in designs.values()))


if __name__ == "__main__":
    main()
