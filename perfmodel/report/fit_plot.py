"""A table's picture: predicted against measured, and the error against each input."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from perfmodel.formats.atomic import replacing
from perfmodel.report import units
from perfmodel.studies.validation.errors_by_row import RESULT_COLUMNS, Validation

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

PANELS_ACROSS = 4
MOST_POINTS = 5000
MOST_GROUPS = 24
_INK, _BLUE, _GREY = "#1f3b5c", "#3b82c4", "#b5b5b5"


def plot_validation(result: Validation, path: Path) -> None:
    from matplotlib.figure import Figure

    draw_validation(figure := Figure(layout="constrained"), result)
    with replacing(path) as temporary:
        figure.savefig(temporary, format="png", dpi=110)


def draw_validation(figure: "Figure", result: Validation) -> None:
    """The dots are a sample of the rows; the medians and bands come from all of them."""
    from matplotlib import rc_context

    columns = result.columns
    inputs = [name for name, values in columns.items() if name not in RESULT_COLUMNS and len(np.unique(values)) > 1]
    down = math.ceil((len(inputs) + 1) / PANELS_ACROSS)
    across = math.ceil((len(inputs) + 1) / down)
    drawn = np.random.default_rng(0).permutation(result.rows)[:MOST_POINTS]
    with rc_context({"text.parse_math": False}):
        figure.set_size_inches(max(3.8 * across, 8), 3.5 * down + 0.7)
        _draw_parity(figure.add_subplot(down, across, 1), result, drawn)
        for place, name in enumerate(inputs, 2):
            _draw_errors(figure.add_subplot(down, across, place), name, result, drawn)
        summary, which = result.summary(), "held-out rows" if result.held_out else "rows"
        figure.suptitle(
            f"{result.workload} on {result.chip}, {result.rows:,} {which}\n"
            f"error, % (median / p90): model {units.errors(summary)}, roofline {units.errors(summary, 'roofline_')}"
        )
        figure.draw_without_rendering()  # ticks are made when they are first drawn, and must stay text too


def _draw_parity(axes: "Axes", result: Validation, drawn: np.ndarray) -> None:
    measured, predicted, roofline = (result.columns[name][drawn] for name in ("measured", "predicted", "roofline"))
    axes.scatter(measured, roofline, color=_GREY, label="roofline", **_dots(drawn))
    axes.scatter(measured, predicted, color=_BLUE, label="model", **_dots(drawn))
    low, high = min(measured.min(), predicted.min()), max(measured.max(), predicted.max())
    axes.plot([low, high], [low, high], color=_INK, linewidth=0.8)
    axes.set(xlabel=f"measured {result.target}", ylabel="predicted")
    if high > 10 * low:
        axes.set(xscale="log", yscale="log", ylim=(low / 10, high * 10))
        for axis in (axes.xaxis, axes.yaxis):
            _plain_ticks(axis)
    for handle in axes.legend(loc="upper left", frameon=False, markerscale=1.5).legend_handles:
        if handle is not None:
            handle.set_alpha(1)


def _draw_errors(axes: "Axes", name: str, result: Validation, drawn: np.ndarray) -> None:
    values, errors = result.columns[name], result.columns["error_pct"]
    if values.dtype.kind == "f" and not (given := ~np.isnan(values)).all():  # some rows leave the input out
        values, errors, drawn = values[given], errors[given], np.arange(given.sum())[:MOST_POINTS]
    aside: np.ndarray | int = 0
    if values.dtype.kind != "f":
        aside = np.linspace(-0.25, 0.25, len(drawn))
        names, values = np.unique(values, return_inverse=True)
        axes.set_xticks(range(len(names)), [each[-24:] for each in names], rotation=20 if len(names) > 2 else 0)
        axes.set_xlim(-0.5, len(names) - 0.5)
    elif values.min() > 0 and values.max() > 10 * values.min():
        axes.set_xscale("log")
        _plain_ticks(axes.xaxis)
    axes.scatter(values[drawn] + aside, errors[drawn], color=_BLUE, **_dots(drawn))
    distinct, rank = np.unique(values, return_inverse=True)
    groups = rank * min(MOST_GROUPS, len(distinct), max(len(values) // 4, 2)) // len(distinct)
    centres = [np.median(values[groups == group]) for group in np.unique(groups)]
    low, middle, high = np.transpose(
        [np.percentile(errors[groups == each], [10, 50, 90]) for each in np.unique(groups)]
    )
    axes.errorbar(centres, middle, [middle - low, high - middle], fmt="o", color=_INK, markersize=3, linewidth=1)
    axes.axhline(0, color=_INK, linewidth=0.8)
    reach = 1.3 * max(np.percentile(np.abs(errors), 99), 1)
    axes.set(xlabel=name, ylabel="error, %: median, middle 80%", ylim=(max(-reach, -105), reach))


def _dots(drawn: np.ndarray) -> dict:
    return {"s": 12 if len(drawn) < 500 else 5, "alpha": 0.6 if len(drawn) < 500 else 0.2, "linewidths": 0}


def _plain_ticks(axis: "Axis") -> None:
    """matplotlib's own labels for a log scale are mathematics, which is off so that users' names stay text."""
    axis.set_major_formatter(lambda value, _: f"{value:g}")
    axis.set_minor_formatter(lambda value, _: "")
