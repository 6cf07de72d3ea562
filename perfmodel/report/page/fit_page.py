"""The page of one or more calibrations."""

from collections.abc import Mapping, Sequence
from typing import Any

from perfmodel.report import units
from perfmodel.report.fit_summary import fit_findings, parameter_table, table_findings
from perfmodel.report.page.parts import (
    Chart,
    Page,
    PageTable,
    Section,
    chart,
    hover,
    layer,
    number_axis,
    short,
    tooltip,
)

DOTS = 4000
"""For all of a page's tables together."""


def fit_page(fits: Sequence[Mapping[str, Any]]) -> Page:
    tables, sections = [table for fit in fits for table in fit["tables"]], list[Section]()
    for number, table in enumerate(tables, 1):
        heading, *text = table_findings(table)
        errors = f"Error in %, median / 90th percentile: {units.errors(table)}."
        text += [f"{errors} The roofline's: {units.errors(table, 'roofline_')}.", *table["notes"]]
        sections.append(Section(heading, text, _charts(table, number, max(DOTS // len(tables), 1))))
    for fit in fits:
        headers, rows = parameter_table(fit)
        text = [*fit_findings(fit), *fit["notes"]]
        sections.append(Section(f"The parameters of {fit['chip']}", text, table=PageTable(headers, rows, " rr  ")))
    return Page(f"Calibration of {', '.join(fit['chip'] for fit in fits)}", sections)


def _charts(table: Mapping[str, Any], number: int, most: int) -> dict[str, Chart]:
    columns, names = table["sample"], [name for name in table["sample"] if name not in ("low", "high")]
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)][:most]
    dots = [
        {"x": short(row["measured"]), "y": short(row["predicted"]), "error": short(row["error_pct"])}
        | hover(row, names)
        for row in rows
    ]
    values = [each[key] for each in dots for key in "xy"]
    x, y = number_axis("x", f"measured {table['target']}", values), number_axis("y", "predicted", values)
    diagonal = [{"x": each, "y": each} for each in (min(values), max(values))]
    mark = {"type": "circle", "size": 30, "opacity": 0.6}
    parity = [
        layer({"type": "line", "color": "#9aa7b3", "strokeWidth": 1}, diagonal, x=x, y=y),
        layer(mark, dots, x=x, y=y, tooltip=tooltip(names)),
    ]
    error = {"field": "error", "type": "quantitative", "title": "error, %"}
    return {
        f"fit-{number}": chart("Predicted against measured", parity, 380, 300),
        f"errors-{number}": chart("The error", [layer(mark, dots, x=x, y=error, tooltip=tooltip(names))], 380, 300),
    }
