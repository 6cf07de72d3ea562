"""The results of a sweep or an optimisation, in words and in the terminal."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from perfmodel.report import units
from perfmodel.report.terminal import console, print_inputs, print_notes, print_table
from perfmodel.studies.designs.goal import Limit
from perfmodel.studies.designs.goal_table import described_goal
from perfmodel.studies.results.result_folder import FRONT, PLOT, POINTS, SUMMARY
from perfmodel.studies.search.limits import RELAXATION

BEST_SHOWN = 5
_ALWAYS_SHOWN = ("time_s", "tokens_per_s", "area_mm2", "power_w", "cost_usd")
_BROKEN = {
    "reticle": "have a die beyond the reticle",
    "edge": "have too little edge for their PHYs",
    "package": "exceed the largest package",
    "tile": "have a tile that does not fit its core",
    "power": "draw more than any package takes",
    "leakage": "leak more than their power limit",
    "cores'": "clock their cores beyond the process",
    "NoC's": "clock their NoC beyond the process",
}
_NONE_BUILDABLE = (
    "Nothing is feasible: no design that fits can be built. `perfmodel predict` gives the reasons for one, and "
    "allow_unbuildable = true in [goal] lets them compete."
)


def print_sweep(summary: Mapping[str, Any], folder: Path) -> None:
    out = console()
    print_inputs(out, summary)
    out.print(
        f"\n{summary['points']:,} designs at {summary['points_per_s']:,.0f} a second "
        f"(compiling {summary['compile_s']:.1f} s, writing {summary['write_s']:.1f} s)",
        style="bold",
    )
    if summary["resumed_points"]:
        out.print(f"{summary['resumed_points']:,} were taken over from a run that was cut short.")
    for sentence in findings(summary):
        out.print(sentence)
    _print_designs(out, summary)
    files = [f"{POINTS}/"] * (summary["keep"] == "all") + [FRONT] * bool(summary["front"]) + [SUMMARY]
    _print_end(out, summary, f"{', '.join(files)} and {PLOT}", folder)


def print_optimum(summary: Mapping[str, Any], folder: Path) -> None:
    out = console()
    print_inputs(out, summary)
    out.print(f"\n{what_was_done(summary)}", style="bold")
    _print_designs(out, summary)
    out.print()
    for sentence in findings(summary):
        out.print(sentence)
    _print_end(out, summary, " and ".join([FRONT] * bool(summary["front"]) + [SUMMARY]), folder)


def what_was_done(summary: Mapping[str, Any]) -> str:
    if "exact" not in summary:
        is_search = "evaluations" in summary
        return (
            f"An optimisation of {summary['evaluations']:,} evaluations."
            if is_search
            else f"A sweep of {summary['points']:,} designs."
        )
    evaluations = f"{summary['evaluations']:,} evaluations"
    if summary["exact"]:
        return f"Proved for all {summary['points']:,} designs, with {evaluations}."
    settled = f"{math.floor(summary['settled_share'] * 1e4) / 100:g}% of the {summary['points']:,} designs"
    return f"NOT PROVED: the time ran out after {evaluations}, with {settled} settled. These are the best so far."


def best_designs(summary: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
    return summary["designs"] if "designs" in summary else summary["best"]


def design_table(summary: Mapping[str, Any]) -> tuple[list[str], list[list[str]]]:
    """The best designs as columns, beside the chip as it is."""
    goal, best = described_goal(summary["study"]["goal"]), best_designs(summary)[:BEST_SHOWN]
    designs = {f"#{rank}": each for rank, each in enumerate(best, 1)}
    if (standard := summary.get("best_within_standards")) and standard not in best:
        designs["in standards"] = standard
    if "baseline" in summary:
        designs[summary["chip"]] = summary["baseline"]
    paths = [*(path for path, _ in summary["study"]["vary"]), *summary["study"].get("derive", ())]
    marks = [
        name for name in ("buildable", "within_standards") if not all(row.get(name, True) for row in designs.values())
    ]
    names = dict.fromkeys([*goal.metrics, *_ALWAYS_SHOWN, "bottleneck", "feasible", *marks, *paths])
    rows = [
        [name, *(units.by_name(name, each.get(name, "-")) for each in designs.values())]
        for name in names
        if name in best[0]
    ]
    metric, maximize = goal.objectives[0]
    rows[1:1] = _drawn_rows(summary, metric, len(best), len(designs))
    return [f"{'Highest' if maximize else 'Lowest'} {metric}", *designs], rows


def _drawn_rows(summary: Mapping[str, Any], metric: str, shown: int, columns: int) -> list[list[str]]:
    """Return each design's interval, and how often it is feasible. An older sweep drew other designs, if any."""
    if not summary.get("uncertainty") or ("points_per_s" in summary and summary.get("model_version", 0) < 4):
        return []
    drawn = summary["uncertainty"]["designs"][:shown]
    rows = {
        "  5% of draws below": [units.by_name(metric, each["interval_90"][0]) for each in drawn],
        "  5% of draws above": [units.by_name(metric, each["interval_90"][1]) for each in drawn],
        "feasible in draws": [f"{each['feasible_share']:.0%}" for each in drawn],
    }
    return [[label, *cells, *["-"] * (columns - len(cells))] for label, cells in rows.items()]


def why_they_win(summary: Mapping[str, Any]) -> list[str]:
    return [f"#{rank}: {reason}" for rank, reason in enumerate(summary.get("reasons", ())[:BEST_SHOWN], 1)]


def findings(summary: Mapping[str, Any]) -> list[str]:
    of_its_kind = _of_exact if "exact" in summary else _of_optimum if "evaluations" in summary else _of_sweep
    sentences = of_its_kind(summary)
    if causes := summary.get("unbuildable_because"):
        shares = (f"{units.percent(share)} {_BROKEN[name]}" for name, share in causes.items())
        sentences.append(f"Of the designs that cannot be built, {', '.join(shares)}.")
    if front := summary.get("front_points", len(summary.get("front", ()))):
        sentences.append(f"The front has {front:,} design{'s' * (front > 1)}.")
    if "margins" in summary:
        sentences.append(_of_confidence(summary))
    if uncertain := summary.get("uncertainty"):
        winner, metric = uncertain["designs"][0], described_goal(summary["study"]["goal"]).objectives[0].metric
        low, high = (units.by_name(metric, each) for each in winner["interval_90"])
        sentences.append(
            f"Over {uncertain['draws']} draws of {uncertain['parameters']} uncertain figures of the hardware, #1 "
            f"stays within 1% of the best of {len(uncertain['designs'])} designs in {winner['win_share']:.0%}, and "
            f"within {winner['p90_regret']:.1%} in nine of ten. Its {metric} spans {low} to {high}, and it is "
            f"feasible in {winner['feasible_share']:.0%}."
        )
        sentences += _of_the_doubts(uncertain, metric)
    sentences += [f"#1: {flag}" for flag in summary.get("flags", ())]
    if best_designs(summary) and "best_within_standards" in summary and not summary["best_within_standards"]:
        sentences.append("No feasible design was found within today's standards.")
    return sentences


def _of_the_doubts(uncertain: Mapping[str, Any], metric: str) -> list[str]:
    def outcome(each: Mapping[str, Any]) -> str:
        rival = f"#{each['winner']} wins" if each["winner"] else "none of these is feasible"
        return f"#1 breaks {each['breaks']}, and {rival}" if each["breaks"] else rival

    sentences = []
    if (decisive := uncertain.get("decisive_assumptions")) is not None:
        listed = "; ".join(f"a {each['end']} {each['path']} ({outcome(each)})" for each in decisive)
        sentences.append(
            f"These assumptions would each change the winner, the weightiest first: {listed}."
            if decisive
            else "No one assumption, at either end of its draws, changes the winner."
        )
    return sentences + [
        f"Those draws assume mature software. Under {name}, as measured on young software, its {metric} is "
        f"{units.by_name(metric, value)}."
        for name, value in uncertain.get("young_software", {}).items()
    ]


def _of_confidence(summary: Mapping[str, Any]) -> str:
    held = (Limit(each["metric"], each["held_to"], "at_most" in each) for each in summary["margins"])
    margins = f"designs were held to {', '.join(map(_limit, held))}" if summary["margins"] else "no margin was needed"
    return f"For the limits to hold in {summary['study']['goal']['confidence']:.0%} of the draws, {margins}."


def _of_sweep(summary: Mapping[str, Any]) -> list[str]:
    limits = ", ".join(map(_limit, described_goal(summary["study"]["goal"]).limits))
    meeting = f", and {summary['feasible']:,} of those meet {limits}" if limits else ""
    shares = (f"{name} {units.percent(count / summary['feasible'])}" for name, count in summary["bottlenecks"].items())
    none = "No design is feasible. Relax the limits, or give the chip more memory; `perfmodel optimize` says which."
    built = (
        ""
        if summary.get("buildable_points", summary["fitting"]) == summary["fitting"]
        else f", {summary['buildable_points']:,} of them can be built"
    )
    if summary["study"]["goal"].get("allow_unbuildable") and built:
        built = f" (only {summary['buildable_points']:,} can be built)"
    none = _NONE_BUILDABLE if _cannot_be_built(summary) else none
    return [
        f"{summary['fitting']:,} fit in memory{built}{meeting}.",
        f"What limits them: {', '.join(shares)}." if summary["best"] else none,
    ]


def _of_exact(summary: Mapping[str, Any]) -> list[str]:
    none = "No design is feasible." if summary["exact"] else "No feasible design was found so far."
    return (
        [] if summary["feasible"] else [f"{none} Without --exact, `perfmodel optimize` says which limit is at fault."]
    )


def _of_optimum(summary: Mapping[str, Any]) -> list[str]:
    goal = described_goal(summary["study"]["goal"])
    by_side = {(each["metric"], "at_most" in each): each for each in summary["limits"]}
    limits = [(_limit(each), by_side[each.metric, each.upper]) for each in goal.limits]
    if summary["feasible"]:
        return [
            f"{words} binds: relaxed by {RELAXATION:.0%}, it gives {units.percent(found['gain_if_relaxed'])} better "
            f"{goal.objectives[0].metric}."
            if found["binds"]
            else f"{words} does not bind."
            for words, found in limits
        ]
    if not summary["fitting"]:
        return ["Nothing is feasible: no design that was tried fits. Allow more memory, or less work."]
    if _cannot_be_built(summary):
        return [_NONE_BUILDABLE]
    faults = [
        f"{words} is at fault: the nearest is {units.by_name(found['metric'], found['nearest'])}."
        for words, found in limits
        if found["at_fault"]
    ]
    return ["Nothing feasible was found.", *(faults or ["No one limit is at fault: at least two must be relaxed."])]


def _cannot_be_built(summary: Mapping[str, Any]) -> bool:
    return (
        summary["fitting"]
        and summary.get("buildable_points") == 0
        and "allow_unbuildable" not in summary["study"]["goal"]
    )


def _limit(limit: Limit) -> str:
    return f"{limit.metric} {'<=' if limit.upper else '>='} {units.by_name(limit.metric, limit.value)}"


def _print_designs(out: Console, summary: Mapping[str, Any]) -> None:
    if best_designs(summary):
        headers, rows = design_table(summary)
        print_table(out, headers, rows, " " + "r" * len(headers[1:]))
        out.print()
        for sentence in why_they_win(summary):
            out.print(sentence)


def _print_end(out: Console, summary: Mapping[str, Any], files: str, folder: Path) -> None:
    out.print(f"\nWrote {files} in {folder}. For a page: perfmodel report {folder}", soft_wrap=True)
    print_notes(out, summary["notes"])
