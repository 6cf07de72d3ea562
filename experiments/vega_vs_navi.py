"""Vega against Navi at the same clock, number of CUs and DRAM rate, beside AMD's claims at Hot Chips 31.

    python experiments/vega_vs_navi.py

Nothing was fitted to the claims. The kernels need clang-19, and are left out without it.
"""

import statistics
import tempfile
from pathlib import Path
from typing import Any

import llvm_tools

import perfmodel as pm
from perfmodel.hardware.totals import totals
from perfmodel.report.terminal import console, print_table

CHIPS = Path(__file__).with_name("chips")
SAME = {"compute.cores": 40, "compute.clock_ghz": 1.5}
SAME_DRAM_AS_NAVI = {"dram.pin_rate_gbps": 1.75}
INDEPENDENT = "v_add_f32 v0, v1, v2\nv_add_f32 v3, v4, v5\nv_add_f32 v6, v7, v8\n"
DEPENDENT = "s_add_i32 s0, s1, s2\nv_mul_f32 v0, v1, s0\nv_add_f32 v5, v4, v3\nv_sub_f32 v6, v7, v0\n"
GRIDS = {"2,560 threads": 2560, "a million threads": 2**20}


def metric(chip: pm.Chip, metric_name: str, workload: str, **arguments: Any) -> float:
    return float(getattr(pm.predict(chip, pm.workload(workload, **arguments)), metric_name))


def issue_rows(vega: pm.Chip, navi: pm.Chip, folder: Path) -> list[tuple[str, ...]]:
    rows = []
    for name, text, claim in (
        ("three independent", INDEPENDENT, "12, 3, 6"),
        ("four dependent", DEPENDENT, "16, 8, 9"),
    ):
        (file := folder / "shader.s").write_text(text)
        cases = (vega, 64), (navi, 32), (navi, 64)
        cycles = [metric(chip, "wave_issue_cycles", "shader", file=file, wave_size=size) for chip, size in cases]
        rows.append((f"Cycles for {name}: Vega, wave32, wave64", ", ".join(f"{each:g}" for each in cycles), claim))
    return list(rows)


def memory_rows(vega: pm.Chip, navi: pm.Chip) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [
        ("L0 bandwidth", f"{float(totals(navi)['l0_peak_gb_s'] / totals(vega)['l0_peak_gb_s']):.0f} times", "2 times")
    ]
    for name, size_kib, claim in (("L0", 8, "-21%"), ("L2", 1024, "-23%"), ("DRAM", 2**17, "-8%")):
        old, new = (metric(each, "latency_cycles", "pointer-chase", working_set_kib=size_kib) for each in (vega, navi))
        rows.append((f"{name} latency (assumed on both)", f"{new / old - 1:+.0%}", claim))
    return rows


def kernel_rows(vega: pm.Chip, navi: pm.Chip, folder: Path) -> list[tuple[str, ...]]:
    files = [llvm_tools.compiled(target, folder) for target in ("gfx900", "gfx1010")]
    rows: list[tuple[str, ...]] = []
    for label, threads in GRIDS.items():
        gains = {}
        for name in llvm_tools.NAMES:
            arguments = {"kernel": name, "grid_size": threads, "working_set_kib": 1024}
            arguments |= {"trips": 2, "workgroup_size": 256} if name == "convolution" else {"trips": 64}
            old, new = (
                metric(chip, "time_s", "shader", file=file, **arguments)
                for chip, file in zip((vega, navi), files, strict=True)
            )
            gains[name] = old / new
        worst, best = (f"{(name := pick(gains, key=gains.__getitem__))} {gains[name] - 1:+.0%}" for pick in (min, max))
        mean = f"{statistics.geometric_mean(gains.values()) - 1:+.0%} ({worst}, {best})"
        rows.append((f"Speed of {len(gains)} kernels in L2, {label}", mean, "+25%, in graphics"))
    return rows


def generation_rows(chips: dict[str, pm.Chip]) -> list[tuple[str, ...]]:
    """The share of the fp32 peak that a chain of multiply-adds reaches."""
    rows = []
    for label, threads in GRIDS.items():
        for independent in (1, 2, 4, 16):
            mix = {"vector": 10**5, "independent": independent, "grid_size": threads, "workgroup_size": 64}
            shares = (
                2e-7
                * threads
                / metric(chip, "time_s", "instruction-mix", **mix)
                / float(totals(chip)["fp32_peak_tflops"])
                for chip in chips.values()
            )
            rows.append((label, str(independent), *(f"{share:.0%}" for share in shares)))
    return rows


def main(folder: Path) -> None:
    sources = {"VLIW5": CHIPS / "vliw5.toml", "VLIW4": CHIPS / "vliw4.toml", "GCN": "vega64", "RDNA": "rx5700xt"}
    chips = {name: pm.load_chip(str(source), software="ideal").replace(SAME) for name, source in sources.items()}
    vega, navi = chips["GCN"].replace(SAME_DRAM_AS_NAVI), chips["RDNA"]
    rows = issue_rows(vega, navi, folder) + memory_rows(vega, navi)
    rows += kernel_rows(vega, navi, folder) if llvm_tools.installed() else []
    print_table(console(), ("Navi against Vega", "Model", "AMD"), rows)
    print_table(console(), ("Share of peak", "Independent", *chips), generation_rows(chips), " rrrrr")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
