"""Sweeps a trace of 128 reads, and loads and predicts traces of 100,000 and a million events. The traces are synthetic.

    python experiments/benchmarks/trace_speed.py

docs/benchmarks.md has the method and the current figures. Exits with 1 if a target is missed.
"""

import json
import random
import sys
import tempfile
from pathlib import Path

from checks import Check, report
from commands import PERFMODEL, run

TT_NPE_TRACES_PER_S = 1 / 0.011
"""At commit 1021603, on one core of another machine, parsing included. It is not run here."""
WORKERS = [(x, y) for x in (1, 2, 3, 4, 6, 7, 8, 9) for y in (1, 2, 3, 4, 5, 7, 8, 9)]
BANKS = [(0, 11), (0, 1), (0, 5), (0, 7), (5, 1), (5, 11), (5, 2), (5, 9), (5, 8), (5, 3), (5, 5), (5, 7)]
STUDY = """
chip = "wormhole"
workload = { name = "noc-trace", file = "128.json" }
[vary]
"noc.flit_bytes" = [16, 32, 64, 128]
"noc.hop_cycles" = { from = 2, to = 12, steps = 50 }
"noc.clock_ghz" = { from = 0.8, to = 2, steps = 50 }
"dram.pin_rate_gbps" = { from = 8, to = 20, steps = 50 }
"workload.size_scale" = [0.5, 1, 2, 4]
"""


def write_trace(path: Path, reads: int) -> Path:
    """Wormhole's cores read from each other and from DRAM, at random."""
    draw = random.Random(0)
    with path.open("w") as file:
        for number in range(reads):
            (sx, sy), (dx, dy) = draw.choice(WORKERS), draw.choice(WORKERS + BANKS)
            event = {"proc": "NCRISC", "noc": "NOC_0", "vc": -1, "sx": sx, "sy": sy, "dx": dx, "dy": dy}
            event |= {"num_bytes": 2048, "type": "READ", "timestamp": 2**42 + 20 * number, "kernel_start_delta": 0}
            file.write(("," if number else "[") + json.dumps(event) + "\n")
        file.write("]")
    return path


def main(folder: Path) -> bool:
    write_trace(folder / "128.json", 128)
    (folder / "study.toml").write_text(STUDY)
    command = [*PERFMODEL, "sweep", str(folder / "study.toml"), "--out", str(folder / "out"), "--json"]
    rate = json.loads(run(command, folder / "cache").output)["points_per_s"]
    small, large = (
        run(
            [
                *PERFMODEL,
                "predict",
                "wormhole",
                "noc-trace",
                f"file={write_trace(folder / 'long.json', reads)}",
                "replay=true",
            ],
            folder / "cache",
        )
        for reads in (10**5, 10**6)
    )
    return report(
        [
            Check("128 reads, designs/s", rate, at_least=100_000),
            Check("128 reads / tt-npe's recorded rate", rate / TT_NPE_TRACES_PER_S, at_least=1000),
            Check("10^5 events, whole command, s", small.wall_s),
            Check("10^6 events, whole command, s", large.wall_s),
            Check("10^6 / 10^5 events", large.wall_s / small.wall_s, at_most=11),
            Check("10^6 events, peak memory, GB", large.peak_gb, at_most=2),
        ]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch)))
