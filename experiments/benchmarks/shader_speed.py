"""Sweeps hardware parameters over a kernel of 200 instructions, beside llvm-mca on the same instructions.

    python experiments/benchmarks/shader_speed.py

docs/benchmarks.md has the method and the current figures. Exits with 1 if a target is missed.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from checks import Check, report
from commands import PERFMODEL, run

from perfmodel.formats.amdgpu.assembly import load_kernel

sys.path.append(str(Path(__file__).parents[1]))
import llvm_tools

INSTRUCTIONS = 200
PEER_RUNS = 40
STUDY = """
chip = "rx5700xt"
workload = { name = "shader", file = "kernel.s", wave_size = 32, lds_bytes = 8192 }
[vary]
"issue.vector_latency_cycles" = { from = 1, to = 10, steps = 10 }
"issue.lanes" = [8, 16, 32]
"lds.latency_cycles" = { from = 10, to = 100, steps = 10 }
"lds.banks" = [16, 32, 64]
"l2.latency_cycles" = { from = 100, to = 400, steps = 10 }
"l2.size_kib" = { from = 1024, to = 65536, steps = 7, scale = "log" }
"occupancy.wave_slots" = [4, 8, 16, 20]
"dram.pin_rate_gbps" = [10, 14, 18, 22]
"""


def write_kernel(folder: Path) -> Path:
    """The start of the tiled GEMM's loop: loads, LDS traffic, waits, a barrier and arithmetic."""
    gemm = load_kernel(llvm_tools.compiled("gfx1010", folder), Path(), "gemm")
    start = min(each.target for place, each in enumerate(gemm.instructions) if each.target and each.target < place)
    lines = [each.text for each in gemm.instructions[start:] if each.flow == "on"][:INSTRUCTIONS]
    assert len(lines) == INSTRUCTIONS
    (folder / "kernel.s").write_text("\n".join(lines) + "\n")
    return folder / "kernel.s"


def peer_rates(kernel: Path) -> tuple[float, float]:
    """Runs a second at its quickest; and evaluations a second in one run of many iterations, without its start-up."""

    def seconds(*options: str) -> float:
        start = time.perf_counter()
        command = [*llvm_tools.mca_command("gfx1010")[:-1], *options, str(kernel)]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    once_s = min(seconds("-iterations=1") for _ in range(PEER_RUNS))
    return 1 / once_s, 2000 / (seconds("-iterations=2001") - once_s)


def main(folder: Path) -> bool:
    runs_per_s, iterations_per_s = peer_rates(write_kernel(folder))
    (folder / "study.toml").write_text(STUDY)
    command = [*PERFMODEL, "sweep", str(folder / "study.toml"), "--out", str(folder / "out"), "--json"]
    summary = json.loads(run(command, folder / "cache").output)
    rate = summary["points_per_s"]
    return report(
        [
            Check("llvm-mca, runs/s", runs_per_s),
            Check("llvm-mca without its start-up, iterations/s", iterations_per_s),
            Check("Sweep, designs/s", rate),
            Check("Sweep, compile time, s", summary["compile_s"]),
            Check("Sweep / llvm-mca", rate / runs_per_s, at_least=1000),
            Check("Sweep / llvm-mca without its start-up", rate / iterations_per_s),
        ]
    )


if __name__ == "__main__":
    if not llvm_tools.installed():
        sys.exit(f"This {llvm_tools.MISSING}")
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch)))
