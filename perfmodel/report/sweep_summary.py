"""A sweep's summary in the terminal."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from perfmodel.formats.sweep_folder import PLOT, POINTS, SUMMARY
from perfmodel.report import units
from perfmodel.report.terminal import console, print_inputs, print_notes, print_table

BEST_SHOWN = 5


def print_sweep(summary: Mapping[str, Any], folder: Path) -> None:
    out = console()
    print_inputs(out, summary)
    goal = summary["study"]["goal"]
    limits = ", ".join(f"{name} <= {units.by_name(name, limit)}" for name, limit in goal["limits"].items())
    out.print(
        f"\n{summary['points']:,} designs at {summary['points_per_s']:,.0f} a second "
        f"(compiling {summary['compile_s']:.1f} s, writing {summary['write_s']:.1f} s)",
        style="bold",
    )
    meeting = f", and {summary['feasible']:,} of those meet {limits}" if limits else ""
    out.print(f"{summary['fitting']:,} fit in memory{meeting}.")
    if best := summary["best"][:BEST_SHOWN]:
        shares = (
            f"{name} {units.percent(count / summary['feasible'])}" for name, count in summary["bottlenecks"].items()
        )
        out.print(f"What limits them: {', '.join(shares)}.")
        order, (metric,) = ("Highest", goal["maximize"]) if "maximize" in goal else ("Lowest", goal["minimize"])
        metrics = [
            name for name in (metric, "time_s", "tokens_per_s", *goal["limits"], "bottleneck") if name in best[0]
        ]
        names = dict.fromkeys([*metrics, *(path for path, _ in summary["study"]["vary"])])
        rows = ((name, *(units.by_name(name, design[name]) for design in best)) for name in names)
        print_table(
            out, (f"{order} {metric}", *(f"#{rank + 1}" for rank in range(len(best)))), rows, " " + "r" * len(best)
        )
    else:
        out.print(
            "No design is feasible. Relax the limits, or give the chip more memory; `perfmodel predict` says how much."
        )
    out.print(f"\nWrote {POINTS}/, {SUMMARY} and {PLOT} in {folder}", soft_wrap=True)
    print_notes(out, summary["notes"])
