"""A sweep's picture: the front with the chip as it is, and for each axis the best objective and what limits it."""

import itertools
import math
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from perfmodel.engine.commands import RESOURCES
from perfmodel.hardware.chip import origin_of
from perfmodel.report import units
from perfmodel.report.groups import grouped
from perfmodel.report.study_summary import BEST_SHOWN
from perfmodel.studies.designs.evaluator import Columns, joined, rows_of
from perfmodel.studies.designs.goal import Goal, Objective
from perfmodel.studies.designs.study import Study
from perfmodel.studies.results.pareto import front_rows
from perfmodel.studies.results.tally import SAMPLE_POINTS, Tally

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import SubFigure

MOST_TICKS = 6
PANELS_ACROSS = 4
INFEASIBLE = "not feasible"
MOST_DOTS = 20_000
_LOG_BEYOND = 200
_INK, _GREY = "#1f3b5c", "#dddddd"
_PALE = ("#9ecae9", "#a1d99b", "#c5b0d5", "#ffbb78", "#f7b6d2", "#c49c94", "#ff9896", "#dbdb8d", "#8c6d31", "#7b4173")


def plot_sweep(study: Study, tally: Tally, summary: Mapping[str, Any], path: Path) -> None:
    """Drawn from the tally: its best designs, its front and its random sample of the points."""
    from matplotlib.figure import Figure

    paths, second = [*study.choices, *study.axes], _second_objective(study) if summary["designs"] else None
    down = math.ceil(len(paths) / PANELS_ACROSS)
    across, heights = math.ceil(len(paths) / down), [4.4] * (second is not None) + [2.3 * down + 1]
    figure = Figure(figsize=(max(3 * across, 8), sum(heights) + 0.3), layout="constrained")
    parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    known = joined([tally.sample, tally.front, tally.best])
    if second is not None:
        _draw_front(parts[0].add_subplot(), study, second, known, summary)
    _draw_axes(parts[-1], study, _with_choices(study, known), len(tally.sample["fits"]), down, across)
    work, points = " + ".join(dict.fromkeys(job.workload.name for job in study.variants[0].jobs)), summary["points"]
    drawn = "" if points <= SAMPLE_POINTS else f", of which the best and a random {SAMPLE_POINTS:,} are drawn"
    figure.suptitle(f"{work} on {origin_of(study.chip).name}: {points:,} designs{drawn}", parse_math=False)
    figure.savefig(path, dpi=110)


def _second_objective(study: Study) -> Objective | None:
    """A study with only one is drawn against its cost."""
    first, *others = study.goal.objectives
    return next(iter(others), Objective("cost_usd") if "cost_usd" in set(study.metrics) - {first.metric} else None)


def _draw_front(axes: "Axes", study: Study, second: Objective, known: Columns, summary: Mapping[str, Any]) -> None:
    first, feasible, baseline = study.goal.objectives[0], rows_of(known, known["feasible"]), summary["baseline"]
    x, y, name = second.metric, first.metric, origin_of(study.chip).name
    front = rows_of(feasible, front_rows(Goal((first, second)).costs(feasible)))
    order, dots = np.argsort(front[x]), slice(None, None, -(-len(feasible[x]) // MOST_DOTS))
    axes.plot(feasible[x][dots], feasible[y][dots], ".", color="#c9d8e8", markersize=2, label="feasible designs")
    steps = "steps-pre" if second.maximize else "steps-post"
    axes.plot(front[x][order], front[y][order], ".-", color="#1f66ad", drawstyle=steps, label="Pareto front")
    marks = [(f"#{rank}", each, "o", "#d9480f") for rank, each in enumerate(summary["designs"][:BEST_SHOWN], 1)]
    marks.append((name if baseline["feasible"] else f"{name} (not feasible)", baseline, "D", "black"))
    for text, design, marker, colour in marks:
        axes.plot(design[x], design[y], marker, color=colour, markersize=8)
        offset = (8, -12) if design is baseline else (-20, 6)
        axes.annotate(text, (design[x], design[y]), offset, textcoords="offset points", weight="bold", parse_math=False)
    axes.margins(0.04, 0.08)
    axes.set_xlabel(x, parse_math=False)
    axes.set_ylabel(y, parse_math=False)
    axes.set_xscale(_scale(feasible[x]))
    axes.set_yscale(_scale(np.append(front[y], np.median(feasible[y]))))
    axes.grid(color=_GREY, linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, markerscale=2, loc="upper left" if first.maximize else "upper right")


def _draw_axes(figure: "SubFigure", study: Study, known: Columns, sampled: int, down: int, across: int) -> None:
    """The first `sampled` of the `known` designs are the random ones."""
    (metric, maximize), choices = study.goal.objectives[0], study.choices
    grid, label, scale = figure.add_gridspec(2 * down, across, height_ratios=[2, 1] * down), metric, 1.0
    if metric == "time_s":
        unit, scale = units.time_unit(float(np.median(known[metric])))
        label = f"time, {unit}"
    objective = np.where(known["feasible"], known[metric] / scale, np.nan)
    limiter = np.where(known["feasible"], known["bottleneck"], len(RESOURCES))
    first, bests = None, []
    for index, name in enumerate([*choices, *study.axes]):
        row, column = divmod(index, across)
        upper = figure.add_subplot(grid[2 * row, column], sharey=first)
        lower = figure.add_subplot(grid[2 * row + 1, column], sharex=upper)
        first = first or upper
        centres, groups = grouped(known[name])
        bests += _draw_best(upper, objective, groups, len(centres), maximize)
        _draw_limiters(lower, limiter[:sampled], groups[:sampled], centres)
        lower.set_xlabel(name, parse_math=False)
        if name in choices:
            names = [choices[name][int(each)][-16:] for each in centres]
            lower.set_xticks(range(len(centres)), names, parse_math=False)
        upper.tick_params(labelbottom=False)
        if column == 0:
            upper.set_ylabel(textwrap.fill(label, 16), parse_math=False)
            lower.set_ylabel("limited by")
    assert first is not None
    first.set_yscale(_scale(np.array(bests)))
    entries = {
        text: handle for axes in figure.axes[:2] for handle, text in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=max(4, 2 * across), frameon=False)


def _with_choices(study: Study, columns: Columns) -> Columns:
    """A choice is drawn as its place among its values."""
    return columns | {
        path: np.array([values.index(each.choices[path]) for each in study.variants])[columns["variant"]]
        for path, values in study.choices.items()
    }


def _draw_best(axes: "Axes", objective: np.ndarray, groups: np.ndarray, count: int, maximize: bool) -> list[float]:
    best = [
        float((np.fmax if maximize else np.fmin).reduce(objective[groups == each], initial=np.nan))
        for each in range(count)
    ]
    axes.plot(best, ".-", color=_INK, label="best drawn with this value")
    axes.grid(axis="y", color=_GREY, linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)
    return [each for each in best if math.isfinite(each)]


def _draw_limiters(axes: "Axes", limiter: np.ndarray, groups: np.ndarray, centres: np.ndarray) -> None:
    """The share of each group's designs that each resource limits. Groups are evenly spaced, whatever their values."""
    palette = itertools.cycle([*(f"C{index}" for index in (1, 8, 6, 0, 9, 2, 3, 4, 5, 7)), _INK, *_PALE])
    colours = itertools.islice(palette, len(RESOURCES))
    below, sizes = np.zeros(len(centres)), np.maximum(np.bincount(groups, minlength=len(centres)), 1)
    for index, (name, colour) in enumerate(zip([*RESOURCES, INFEASIBLE], [*colours, _GREY], strict=True)):
        if (shares := np.bincount(groups[limiter == index], minlength=len(centres)) / sizes).any():
            axes.bar(range(len(centres)), shares, bottom=below, width=0.9, color=colour, label=name)
            below += shares
    ticks = range(0, len(centres), math.ceil(len(centres) / MOST_TICKS))
    axes.set_xticks(
        ticks, [f"{centres[tick]:.0f}" if 100 <= centres[tick] < 1e5 else f"{centres[tick]:.3g}" for tick in ticks]
    )
    axes.set_yticks([0, 1], ["0", "100%"])
    axes.set_ylim(0, 1)


def _scale(values: np.ndarray) -> str:
    return "log" if len(values) and values.min() > 0 and values.max() > _LOG_BEYOND * values.min() else "linear"
