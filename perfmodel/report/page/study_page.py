"""The page of a sweep or an optimisation."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from perfmodel.core.errors import InputError
from perfmodel.report import units
from perfmodel.report.live.study_view import StudyView, study_view
from perfmodel.report.page.bottleneck_map import map_section
from perfmodel.report.page.front_chart import front_section
from perfmodel.report.page.parts import Page, PageTable, Section, chart, hover, layer, number_axis, tooltip
from perfmodel.report.study_summary import best_designs, design_table, findings, what_was_done, why_they_win
from perfmodel.report.terminal import input_lines
from perfmodel.studies.results.stored_results import StoredStudy


def study_page(folder: Path, results: StoredStudy, axes: Sequence[str] | None) -> Page:
    summary = results.summary
    title, *inputs = input_lines(summary)
    sections = [Section("", [*inputs, what_was_done(summary), *findings(summary)])]
    if best_designs(summary):
        headers, rows = design_table(summary)
        text = ["The last column is the chip as it is.", *why_they_win(summary)]
        sections.append(Section("The best designs", text, table=PageTable(headers, rows, " " + "r" * len(headers))))
        view, what_if = _what_if(folder, summary)
        sections += [front_section(results, view), what_if, *_sensitivities(summary)]
    return Page(title, [*sections, map_section(results, axes), _assumptions(summary)])


def _what_if(folder: Path, summary: Mapping[str, Any]) -> tuple[StudyView | None, Section]:
    try:
        view = study_view(folder, summary)
    except InputError as error:
        return None, Section("What if", [f"This page has no live view: {error}"])
    text = ["It starts at #1. Drag a parameter, or click a design of the front to load it."]
    if derived := summary["study"].get("derive"):
        text.append(f"What the study derives does not follow here, so set it yourself: {', '.join(derived)}.")
    if not all(map(view.fragment, summary.get("front", ()))):
        text.append(f"Only designs with the {len(view.choices)} best combinations of choices can be loaded.")
    return view, Section("What if", text, live_html=view.html)


def _sensitivities(summary: Mapping[str, Any]) -> list[Section]:
    metric, slices = summary["sensitivity"]["metric"], summary["sensitivity"]["slices"]
    best, names = best_designs(summary)[0][metric], ["parameter", "value", metric, "bottleneck"]
    rows: list[Any] = [
        {"path": path, "x": each[metric] / best, "state": "feasible" if each["feasible"] else "not feasible"}
        | {"end": units.by_name(path, each["value"]) if place in (0, len(designs) - 1) else ""}
        | {"side": "lowest" if place == 0 else "highest"}
        | hover(each | {"parameter": path}, names)
        for path, designs in slices.items()
        for place, each in enumerate(designs)
        if best
    ]
    if not rows:
        return []
    ratios = {path: [row["x"] for row in rows if row["path"] == path] for path in slices if slices[path]}
    order = sorted(ratios, key=lambda path: min(ratios[path]) / max(max(ratios[path]), 1e-30))
    place = {
        "x": number_axis("x", f"{metric}, as a multiple of #1's", (row["x"] for row in rows)),
        "y": {"field": "path", "title": None, "scale": {"domain": order}},
    }
    colours = {"field": "state", "title": None, "scale": {"domain": ["feasible", "not feasible"]}}
    layers = [
        layer({"type": "line", "color": "#9aa7b3"}, rows, **place, detail={"field": "path"}),
        layer({"type": "circle", "size": 70, "opacity": 1}, rows, **place, color=colours, tooltip=tooltip(names)),
        *(
            layer(
                {"type": "text", "dy": up}, [row for row in rows if row["side"] == side], **place, text={"field": "end"}
            )
            for side, up in (("lowest", 12), ("highest", -11))
        ),
    ]
    text = "Each parameter alone moves from #1 over its range. Its lowest value is written below, its highest above."
    return [
        Section("Sensitivities", [text], {"sensitivities": chart("One change at a time", layers, 620, {"step": 44})})
    ]


def _assumptions(summary: Mapping[str, Any]) -> Section:
    rows = [
        (each["path"], units.number(each["value"]), span, each["source"], each["note"])
        for each in summary["assumptions"]
        for span in [" to ".join(map(units.number, each["range"]))]
    ]
    table = PageTable(("Parameter", "Value", "Plausible range", "Source", "Note"), rows, " rr  ")
    return Section("Assumptions", summary["notes"], table=table)
