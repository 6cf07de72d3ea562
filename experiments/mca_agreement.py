"""Issue cycles of the kernels' arithmetic blocks in wave32, beside llvm-mca's. docs/gpu.md explains the differences.

python experiments/mca_agreement.py
"""

import itertools
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import llvm_tools

import perfmodel as pm
from perfmodel.components.issue import VECTOR_CLASSES
from perfmodel.formats.amdgpu.assembly import load_kernel
from perfmodel.report.terminal import console, print_table
from perfmodel.studies.whatif.details import details_of

SHORTEST_BLOCK = 4
ARITHMETIC = (*VECTOR_CLASSES, "dual", "scalar")
SLOW_CLASSES = {"transcendental", "int_multiply", "int64", "fp64"}
PLAIN, TWO_RESULTS, SLOW = "full rate, one result each", "with a carry or a pair", "with a slower class"
_DRAIN = ["s_nop 15"] * 4


class Block(NamedTuple):
    instructions: list[str]
    category: str


def arithmetic_blocks(file: Path) -> list[Block]:
    """Runs of ALU instructions, between memory accesses, waits and branches."""
    blocks = []
    for name in llvm_tools.NAMES:
        kept = (each for each in load_kernel(file, Path(), name).instructions if "s_delay_alu" not in each.text)
        for arithmetic, group in itertools.groupby(
            kept, lambda each: each.kind.name in ARITHMETIC and each.flow == "on"
        ):
            if arithmetic and len(run := list(group)) >= SHORTEST_BLOCK:
                two_results = any(each.carries or each.kind.name == "dual" for each in run)
                slow = any(each.kind.name in SLOW_CLASSES for each in run)
                blocks.append(
                    Block([each.text for each in run], SLOW if slow else TWO_RESULTS if two_results else PLAIN)
                )
    return blocks


def issue_spans(chip: pm.Chip, blocks: list[Block], folder: Path) -> list[float]:
    """From each block's first issue to its last, inclusive. Idle cycles between them let one prediction time all."""
    file = folder / "blocks.s"
    file.write_text("\n".join(line for block in blocks for line in [*block.instructions, *_DRAIN]))
    cycles = iter(details_of(chip, pm.workload("shader", file=file, wave_size=32))["issue_cycles"])
    own = ([next(cycles) for _ in [*block.instructions, *_DRAIN]][: -len(_DRAIN)] for block in blocks)
    return [each[-1] - each[0] + 1 for each in own]


def ratios(target: str, folder: Path) -> dict[str, list[float]]:
    """Our span over llvm-mca's, for each block."""
    blocks, chip = arithmetic_blocks(llvm_tools.compiled(target, folder)), pm.load_chip(llvm_tools.PRESET_FOR[target])
    found: dict[str, list[float]] = {PLAIN: [], TWO_RESULTS: [], SLOW: []}
    for block, ours in zip(blocks, issue_spans(chip, blocks, folder), strict=True):
        found[block.category].append(ours / (llvm_tools.mca_issue_cycles(target, block.instructions)[-1] + 1))
    return found


def main(folder: Path) -> None:
    rows = [
        (
            target,
            name,
            str(len(each)),
            str(sum(abs(r - 1) <= 0.05 for r in each)),
            f"{min(each):.2f}",
            f"{max(each):.2f}",
        )
        for target in ("gfx1010", "gfx1030", "gfx1100")
        for name, each in ratios(target, folder).items()
    ]
    print_table(console(), ("Target", "Blocks", "Count", "Within 5%", "Least ratio", "Most"), rows, "  rrrr")


if __name__ == "__main__":
    if not llvm_tools.installed():
        sys.exit(f"This {llvm_tools.MISSING}")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
