"""When do HBM4, a newer node and a separate I/O die each pay?

    python experiments/technology_choices.py

Each technology gets its own best design, by exact search, for each kind of work. experiments/README.md has the results.
"""

import perfmodel as pm

LLAMA = {"name": "llm-step", "model": "llama-3.1-70b", "weight_dtype": "fp8"}
WORK = {
    "Decode": (LLAMA | {"context_tokens": 4096}, {"workload.batch": [8, 16, 32, 48, 64, 96, 128]}, 0.025),
    "Prefill": (LLAMA | {"phase": "prefill", "new_tokens": 2048}, {}, 0.25),
}
VARY = {
    "dies": [1, 2, 4, 6],
    "dram.stacks": [1, 2, 3, 4],
    "compute.cores": [8, 16, 24, 32, 48, 64, 96],
    "compute.clock_ghz": [1.4, 1.7, 2.0, 2.3],
    "sram.shared_mib": [8, 32, 128],
    "noc.flit_bytes": [256, 512, 1024],
    "power.limit_w": [600, 1000, 1400],
}
DERIVE = {
    "noc.rows": "ceil(compute.cores / noc.columns)",
    "dma.engines": "8 * dram.stacks * dram.stack_width_bits / 1024",
}
TECHNOLOGIES = {
    "N4 and HBM3E": {},
    "HBM4": {"dram.standard": "hbm4"},
    "N3": {"process": "n3"},
    "N2": {"process": "n2"},
    "I/O dies beside": {"io_die.attachment": "beside"},
    "I/O dies under": {"io_die.attachment": "under"},
}
VOLUMES = {"": {}, ", 20,000 devices": {"cost.volume": 2e4}}
MERIT = "tokens_per_s / usd_per_hour"


def best_merit(work: str, changes: dict) -> float:
    workload, axes, most_s = WORK[work]
    chip = pm.load_chip("rebel100").replace({"sram.scratchpad_mib": 1, **changes})
    links = {"io_die.link_gb_s": [1200, 2400, 4800]} if "io_die.attachment" in changes else {}
    study = {"chip": chip, "workload": workload, "vary": VARY | axes | links, "derive": DERIVE}
    study["goal"] = {"maximize": MERIT, "limits": {"time_s": most_s}}
    return pm.optimize(study, exact=True, uncertainty=False).best[0][MERIT]


def main() -> None:
    columns = {
        work + label: [best_merit(work, technology | volume) for technology in TECHNOLOGIES.values()]
        for work in WORK
        for label, volume in VOLUMES.items()
    }
    print(f"| | {' | '.join(columns)} |")
    for place, name in enumerate(TECHNOLOGIES):
        print(f"| {name} | {' | '.join(f'{merits[place] / merits[0]:.2f}' for merits in columns.values())} |")


if __name__ == "__main__":
    main()
