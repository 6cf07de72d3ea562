"""The designs in the plane of two metrics, with the front."""

from typing import Any

import numpy as np

from perfmodel.report.live.study_view import StudyView
from perfmodel.report.page.parts import Chart, Section, chart, hover, layer, number_axis, short, tooltip
from perfmodel.report.study_summary import best_designs
from perfmodel.studies.designs.evaluator import rows_of
from perfmodel.studies.designs.goal import Goal, Objective
from perfmodel.studies.designs.goal_table import described_goal
from perfmodel.studies.results.pareto import front_rows
from perfmodel.studies.results.stored_results import StoredStudy

DOTS = 2000
FRONT_MARKS = 1000
"""Both are for all of a page's planes together."""
_KINDS = {
    "front": "#1f66ad",
    "best": "#d9480f",
    "baseline": "#111111",
    "baseline, not feasible": "#777777",
    "feasible": "#a9c9e8",
    "not feasible": "#d9d9d9",
}


def front_section(results: StoredStudy, view: StudyView | None) -> Section:
    """A study with one objective has no front of its own, so it gets its sample's, against a limit or the cost."""
    goal = described_goal(results.summary["study"]["goal"])
    first, *others = goal.objectives
    if others:
        charts = {
            "front" + f"-{number}" * (number > 1): _plane(
                results, view, goal, each, results.summary["front"], len(others)
            )
            for number, each in enumerate(others, 1)
        }
        return Section("The front", ["No design beats these in every objective. Point at one to read it."], charts)
    beside = [Objective(each.metric, not each.upper) for each in goal.limits]
    beside += [Objective(name) for name in ("cost_usd", "area_mm2", results.summary["study"]["vary"][-1][0])]
    usable = (each for each in beside if each.metric != first.metric and results.sample.get(each.metric) is not None)
    other = next((each for each in usable if results.sample[each.metric].dtype.kind == "f"), first)
    sample, rows = results.sample, np.flatnonzero(results.sample["feasible"])
    designs = [_row(sample, row) for row in rows[front_rows(Goal((first, other)).costs(rows_of(sample, rows)))]]
    text = (
        f"The study has one objective. This is its front against {other.metric} among {len(sample['fits']):,} stored "
        "designs; name both as objectives for the whole front. Point at a design to read it."
    )
    return Section("The front", [text], {"front": _plane(results, view, goal, other, designs, 1)})


def _plane(
    results: StoredStudy, view: StudyView | None, goal: Goal, other: Objective, front: list[dict[str, Any]], planes: int
) -> Chart:
    (summary, sample), x, y = results, other.metric, goal.objectives[0].metric
    names = list(dict.fromkeys([*(path for path, _ in summary["study"]["vary"]), *goal.metrics, x, "bottleneck"]))
    front = front[:: max(-(-len(front) * planes // FRONT_MARKS), 1)]
    kinds = [
        *(("front", each) for each in front),
        ("baseline" if summary["baseline"]["feasible"] else "baseline, not feasible", summary["baseline"]),
        ("best", best_designs(summary)[0]),
    ]
    marks: list[Any] = [
        {"x": short(each[x]), "y": short(each[y]), "kind": kind, "fragment": view and view.fragment(each)}
        | hover(each, names)
        for kind, each in kinds
    ]
    shown = np.ones(len(sample[x]), bool)
    for name, key in ((x, "x"), (y, "y")):
        values = [each[key] for each in marks]
        shown &= (sample[name] >= min(values) / 3) & (sample[name] <= max(values) * 3)
    state = np.where(sample["feasible"], "feasible", "not feasible")
    dots = [
        {"x": short(sample[x][row]), "y": short(sample[y][row]), "kind": state[row]}
        for row in np.random.default_rng(0).permutation(np.flatnonzero(shown))[: DOTS // planes]
    ]
    place = {key: number_axis(key, name, (each[key] for each in marks + dots)) for key, name in (("x", x), ("y", y))}
    drawn = [kind for kind in _KINDS if kind in {each["kind"] for each in marks + dots}]
    place["color"] = {"field": "kind", "title": None, "scale": {"domain": drawn, "range": [*map(_KINDS.get, drawn)]}}
    layers = [
        layer({"type": "circle", "size": 14, "opacity": 0.8, "aria": False}, dots, **place),
        layer(
            {"type": "circle", "size": 55, "opacity": 1, "cursor": "pointer"},
            marks[:-2],
            **place,
            tooltip=tooltip(names),
        ),
        layer({"type": "square", "size": 120, "opacity": 1}, marks[-2:], **place, tooltip=tooltip(names)),
    ]
    return chart(f"{y} against {x}", layers)


def _row(sample: dict[str, np.ndarray], row: int) -> dict[str, Any]:
    return {name: values[row : row + 1].tolist()[0] for name, values in sample.items()}
