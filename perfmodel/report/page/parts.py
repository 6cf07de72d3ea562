"""What a page is made of. Users' text goes into values and titles only, never into a field's name or an expression."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from perfmodel.report import units

Chart = dict[str, Any]
"""A Vega-Lite specification."""


class PageTable(NamedTuple):
    headers: Sequence[str]
    rows: list[Any]
    align: str
    """An "r" in the place of each column of numbers."""


@dataclass(frozen=True)
class Section:
    heading: str
    text: Sequence[str] = ()
    charts: Mapping[str, Chart] = field(default_factory=dict)
    table: PageTable | None = None
    live_html: str = ""
    """The live view, which is our own markup."""


class Page(NamedTuple):
    title: str
    sections: list[Section]


def chart(title: str, layers: Sequence[Chart], width: int = 720, height: Any = 380) -> Chart:
    labels = {"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal", "labelLimit": 260}
    config = {"axis": labels | {"gridColor": "#eceff2"}, "legend": labels, "view": {"stroke": None}}
    return {"title": title, "width": width, "height": height, "layer": list(layers), "config": config}


def layer(mark: Chart, rows: Iterable[Mapping[str, Any]], **encoding: Any) -> Chart:
    return {"mark": mark, "data": {"values": list(rows)}, "encoding": encoding}


def number_axis(name: str, title: str, values: Iterable[float]) -> Chart:
    """Logarithmic where the values span more than a decade."""
    found = np.array(list(values), float)
    wide = len(found) and found.min() > 0 and found.max() > 10 * found.min()
    scale: Chart = ({"type": "log"} if wide else {"zero": False}) | {"nice": False, "padding": 14}
    axis = {"format": ",.7~g", "tickCount": 8}
    return {"field": name, "type": "quantitative", "title": title, "scale": scale, "axis": axis}


def hover(row: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """A row's fields for `tooltip(names)`."""
    return {f"t{place}": units.by_name(name, row[name]) for place, name in enumerate(names)}


def tooltip(names: Sequence[str]) -> list[Chart]:
    return [{"field": f"t{place}", "title": name} for place, name in enumerate(names)]


def short(value: float) -> float:
    """Enough digits to place a mark."""
    return float(f"{value:.5g}")
