"""Which NoC should all cores read and write DRAM on? Predicted bytes a cycle, beside the measured ones.

    PERFMODEL_REFERENCE=FOLDER python experiments/dram_noc_choice.py

Without the reference tables it prints the predictions alone. The presets were fitted to tables that hold these rows.
"""

import csv
import os
from pathlib import Path

import perfmodel as pm
from perfmodel.report.terminal import console, print_table

CHIPS = {"blackhole": ("blackhole_bursts.csv", 11, 10), "wormhole": ("wormhole_b0_bursts.csv", 8, 8)}
BURST = {"memory": "dram_interleaved", "txn_bytes": 8192, "txns_per_initiator": 256}


def measured(file: str, arguments: dict[str, object], size_bytes: float) -> str:
    if not (reference := os.environ.get("PERFMODEL_REFERENCE")):
        return "-"
    with Path(reference, "noc", file).open(newline="") as lines:
        (row,) = (row for row in csv.DictReader(lines) if all(row[name] == str(arguments[name]) for name in arguments))
    return f"{size_bytes / float(row['duration_cycles']):.0f}"


def main() -> None:
    rows = []
    for name, (file, width, height) in CHIPS.items():
        chip = pm.load_chip(name)
        for op in ("read", "write"):
            cases = [BURST | {"op": op, "noc": noc, "init_w": width, "init_h": height} for noc in (0, 1)]
            rates = [float(pm.predict(chip, pm.workload("noc-burst", **case)).bytes_per_cycle) for case in cases]
            seen = [measured(file, case, width * height * 8192 * 256) for case in cases]
            rows.append(
                (name, op, f"{rates[0]:.0f}", seen[0], f"{rates[1]:.0f}", seen[1], f"NoC {rates.index(max(rates))}")
            )
    print_table(console(), ("Chip", "", "NoC 0", "measured", "NoC 1", "measured", "Predicted best"), rows, "  rrrr")


if __name__ == "__main__":
    main()
