"""What `explain` says, as JSON values and in plain words."""

from collections.abc import Mapping
from dataclasses import asdict
from itertools import zip_longest
from typing import Any

from rich.console import Console

from perfmodel.core.fields import plain_number
from perfmodel.engine.budget_metrics import BUDGET_METRICS
from perfmodel.hardware.chip import QUANTITIES, Chip
from perfmodel.operators.program import Workload
from perfmodel.report import units
from perfmodel.report.terminal import console, print_inputs, print_notes, print_outcome, print_table
from perfmodel.studies.whatif.context import context, outcome
from perfmodel.studies.whatif.explain import LEAST_GAIN, explain

_UNITS = {"area_mm2": "mm2", "peak_power_w": "W of peak", "cost_usd": "USD"}


def explanation_report(chip: Chip, workload: Workload) -> dict[str, Any]:
    found = explain(chip, workload)
    return {
        **context(chip, workload),
        **outcome(chip, workload, found.prediction),
        "values": {path: plain_number(leaf) for path, leaf in chip.parameters().items()},
        "elasticity": found.elasticity,
        "ten_percent": {path: asdict(change) for path, change in found.ten_percent.items()},
        "counts": {path: {side: asdict(each) for side, each in sides.items()} for path, sides in found.counts.items()},
        "headroom": {path: asdict(change) for path, change in found.headroom.items()},
        "gain_per": found.gain_per,
        **{name: float(value) for name, value in found.prediction.metrics.items() if name in BUDGET_METRICS},
    }


def print_explanation(report: Mapping[str, Any], top: int) -> None:
    out = console()
    print_inputs(out, report)
    print_outcome(out, report)
    ranked = list(report["ten_percent"])[:top]
    rows = (
        (path, f"{report['elasticity'][path]:+.3f}", _in_words(report, path), _how_far(report, path)) for path in ranked
    )
    print_table(out, ("Parameter", "Elasticity", "What a change gives", "How far it helps"), rows, " r")

    def effect(path: str) -> float:
        return max(abs(change["time_change"]) for change in report["counts"][path].values())

    counts = sorted((path for path in report["counts"] if effect(path) >= LEAST_GAIN), key=effect, reverse=True)
    count_rows = (_count_row(report, path) for path in counts[:top])
    if counts:
        print_table(out, ("Count", "Now", "Elasticity", "One more", "One fewer", "How far it helps"), count_rows, " rr")
    _print_gains(out, report, top)
    hidden = len(report["elasticity"]) - len(ranked) - len(counts[:top])
    out.print(
        f"\nElasticity is d ln time / d ln value. {hidden} parameters with less effect, or at a bound, are in --json."
    )
    print_notes(out, report["notes"])


def _print_gains(out: Console, report: Mapping[str, Any], top: int) -> None:
    if any(report["gain_per"].values()):
        columns = [
            [f"{path} {100 * gain:.2g}%" for path, gain in gains.items()][:top] for gains in report["gain_per"].values()
        ]
        headers = [
            f"Time saved for each {_UNITS[price]} (of {units.number(report[price])})" for price in report["gain_per"]
        ]
        print_table(out, headers, zip_longest(*columns, fillvalue=""))


def _in_words(report: Mapping[str, Any], path: str) -> str:
    change, spec = report["ten_percent"][path], QUANTITIES[path]
    moved = change["value"] / report["values"][path] - 1
    return f"{100 * abs(moved):.2g}% {spec.changed(moved > 0)}: {units.time_change(change['time_change'])}"


def _count_row(report: Mapping[str, Any], path: str) -> tuple[str, ...]:
    sides = report["counts"][path]
    effects = (_effect(report, sides[side]) if side in sides else "-" for side in ("one_more", "one_fewer"))
    now, elasticity = units.number(report["values"][path]), f"{report['elasticity'][path]:+.3f}"
    return path, now, elasticity, *effects, _how_far(report, path)


def _effect(report: Mapping[str, Any], change: Mapping[str, Any]) -> str:
    fit = "" if change["fits"] == report["fits"] else ", fits" if change["fits"] else ", does not fit"
    return units.time_change(change["time_change"]) + fit


def _how_far(report: Mapping[str, Any], path: str) -> str:
    if path not in report["headroom"]:
        return "no further"
    change = report["headroom"][path]
    then = "" if change["bottleneck"] == report["bottleneck"] else f", then {change['bottleneck']} limits"
    value = change["value"] if QUANTITIES[path].is_count else float(f"{change['value']:.3g}")
    return f"to {units.number(value)}: {_effect(report, change)}{then}"
