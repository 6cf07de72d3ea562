"""A network's layers, as a table and as a roofline plot."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console

from perfmodel.core.errors import InputError
from perfmodel.formats.atomic import replacing
from perfmodel.report import units
from perfmodel.report.terminal import print_table

MOST_LAYERS_SHOWN, MOST_LAYERS_LABELLED, LONGEST_LABEL = 15, 8, 48


def print_layers(out: Console, report: Mapping[str, Any]) -> None:
    shown, rest = report["layers"][:MOST_LAYERS_SHOWN], report["layers"][MOST_LAYERS_SHOWN:]
    if rest:
        totals = {key: sum(layer[key] for layer in rest) for key in ("time_s", "operations", "bytes")}
        shown = [*shown, {"name": f"{len(rest):,} others", "operators": [], **totals}]
    rows = (
        (
            layer["name"], ", ".join(layer["operators"][:4]), units.duration(layer["time_s"]),
            units.percent(layer["time_s"] / report["time_s"]),
            units.number(layer["operations"] / layer["time_s"] / 1e12),
            units.number(layer["bytes"] / layer["time_s"] / 1e9),
        )
        for layer in shown
    )  # fmt: skip
    print_table(out, ("Layer", "Operators", "Time", "Share", "TFLOPS", "GB/s"), rows, "  rrrr")
    if unknown := report["unknown_operators"]:
        shares = ((name, units.percent(share)) for name, share in unknown.items())
        print_table(out, ("Unknown operator", "Share of the time"), shares, " r")


def plot_roofline(report: Mapping[str, Any], path: Path) -> None:
    """Each layer with a matrix product is a disc whose area is its time. Like layers are one disc."""
    from matplotlib.figure import Figure

    alike = dict[tuple[int, int], list[Mapping[str, Any]]]()
    for layer in (each for each in report["layers"] if each["operations"]):
        alike.setdefault((layer["operations"], layer["bytes"]), []).append(layer)
    if not alike:
        raise InputError("this network has no matrix product, so it has no place on a roofline.")
    groups = sorted(alike.values(), key=lambda group: -sum(each["time_s"] for each in group))
    intensities, rates = np.array(
        [(g[0]["operations"] / g[0]["bytes"], g[0]["operations"] / g[0]["time_s"] / 1e12) for g in groups]
    ).T
    shares = np.array([sum(each["time_s"] for each in group) for group in groups]) / report["time_s"]
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    axes, dram_tb_s = figure.subplots(), (report["peak_dram_gb_s"] or np.inf) / 1e3
    ridges = [peak / dram_tb_s for peak in report["peak_tflops"].values() if np.isfinite(dram_tb_s)]
    span = np.geomspace(min([*intensities, *ridges]) / 3, max([*intensities, *ridges]) * 3, 400)
    for dtype, peak in report["peak_tflops"].items():
        axes.plot(
            span, np.minimum(peak, span * dram_tb_s), color="black", label=f"{dtype} peak, {units.number(peak)} TFLOPS"
        )
    axes.scatter(intensities, rates, 12 + 2500 * shares, alpha=0.45, edgecolors="white")
    for number, (group, share) in enumerate(zip(groups[:MOST_LAYERS_LABELLED], shares, strict=False), 1):
        axes.annotate(str(number), (intensities[number - 1], rates[number - 1]), ha="center", va="center", fontsize=9)
        more = f" and {len(group) - 1} like it" * (len(group) > 1)
        name = "..." * (len(group[0]["name"]) > LONGEST_LABEL) + group[0]["name"][-LONGEST_LABEL:]
        axes.plot([], [], " ", label=f"{number}. Layer {name}{more}: {units.percent(share)}".replace("$", r"\$"))
    axes.set(xscale="log", yscale="log", xlim=span[[0, -1]], ylabel="TFLOPS")
    axes.set_xlabel("operations for each byte of the layer's tensors (above the slope, they stay on the chip)")
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right center", fontsize=8, frameon=False, handlelength=1)
    title = f"{report['arguments']['network']} on {report['chip']}: {units.duration(report['time_s'])}"
    axes.set_title(f"{title}, of which these layers take {units.percent(shares.sum())}", parse_math=False)
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=110)
