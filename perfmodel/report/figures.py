"""The plot that each chip, prediction and result draws of itself."""

import io
from collections.abc import Mapping
from functools import singledispatch
from pathlib import Path
from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from perfmodel.core.errors import InputError
from perfmodel.engine.prediction import Prediction
from perfmodel.formats.atomic import check_writable, replacing
from perfmodel.hardware.chip import Chip, origin_of
from perfmodel.hardware.totals import totals_on_host
from perfmodel.report import units
from perfmodel.report.fit_plot import draw_validation
from perfmodel.report.views import is_one_design, leading_designs
from perfmodel.studies.exact.search import ExactResult
from perfmodel.studies.fitting.recipe_runner import Calibration
from perfmodel.studies.fitting.suggest import Suggestion
from perfmodel.studies.search.optimize import OptimizeResult
from perfmodel.studies.sweep.run import SweepResult
from perfmodel.studies.validation.errors_by_row import Validation
from perfmodel.studies.whatif.compare import Comparison
from perfmodel.studies.whatif.explain import Explanation
from perfmodel.studies.whatif.interval import Interval

MOST_BARS = 12
_BLUE, _ORANGE = "#3b82c4", "#e8853a"


class ShownFigure(Figure):
    """A notebook displays it even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", dpi=110)
        return image.getvalue()


def plot(thing: Any, path: Any) -> Figure:
    if path is not None:
        if Path(path).suffix.lower() != ".png":
            raise InputError("plot writes a .png file. For another format, call savefig on the figure that it returns.")
        check_writable(Path(path), ".png")
    if isinstance(thing, Chip | Prediction) and not is_one_design(thing):
        raise InputError("plot draws one design, and this holds several. Plot the columns of to_frame() instead.")
    _draw(thing, figure := ShownFigure(figsize=(8, 4.2), layout="constrained"))
    if path is not None:
        with replacing(Path(path)) as temporary:
            temporary.write_bytes(figure._repr_png_())
    return figure


def _axes(figure: Figure, title: str, columns: int = 1, place: int = 1) -> Axes:
    axes = figure.add_subplot(1, columns, place)
    axes.set_title(title, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _bars(axes: Axes, values: Mapping[str, Any], quantity: str, colour: str = _BLUE, label: str = "") -> None:
    shown = list(values.items())[:MOST_BARS]
    axes.barh(range(len(shown)), [float(each) for _, each in shown], color=colour, label=label)
    axes.set_yticks(range(len(shown)), [name[-40:] for name, _ in shown], parse_math=False)
    axes.set_ylim(max(len(shown), 1) - 0.5, -0.5)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel(quantity, parse_math=False)


def _largest_first(values: Mapping[str, Any], scale: float) -> dict[str, float]:
    return {name: float(each) * scale for name, each in sorted(values.items(), key=lambda entry: -entry[1])}


@singledispatch
def _draw(thing: Any, figure: Figure) -> None:
    raise TypeError(f"{type(thing).__name__} has no plot")


@_draw.register
def _roofline(chip: Chip, figure: Figure) -> None:
    found = {name: float(each) for name, each in totals_on_host(chip).items()}
    peaks = {name.removesuffix("_peak_tflops"): each for name, each in found.items() if name.endswith("_peak_tflops")}
    if not peaks:
        raise InputError("a chip's plot is its roofline, which needs [compute].")
    axes, intensity = _axes(figure, f"The roofline of {origin_of(chip).name}"), np.geomspace(1, 1e4, 400)
    for dtype, peak in sorted(peaks.items(), key=lambda entry: -entry[1]):
        rates = np.minimum(peak, intensity * found.get("dram_peak_gb_s", np.inf) / 1e3)
        axes.loglog(intensity, rates, label=f"{dtype}: {units.number(peak)} TFLOPS")
    axes.set(xlabel="operations for each byte of DRAM traffic", ylabel="TFLOPS at the peak rates")
    axes.legend(frameon=False)


@_draw.register
def _time_and_resources(prediction: Prediction, figure: Figure) -> None:
    prediction = jax.device_get(prediction)
    unit, scale = units.time_unit(float(prediction.time_s))
    operators = _axes(figure, f"Where the {units.duration(float(prediction.time_s))} go", 2, 1)
    _bars(operators, _largest_first(prediction.time_by_operator_s, 1 / scale), f"time, {unit}")
    resources = _axes(figure, f"Limited by {prediction.bottleneck}", 2, 2)
    _bars(resources, _largest_first(prediction.utilization, 100), "busy, % of the time")


@_draw.register
def _assumptions(found: Interval, figure: Figure) -> None:
    axes = _axes(figure, f"90% interval: {units.duration(found.low_s)} to {units.duration(found.high_s)}")
    for end, colour in (("low", _BLUE), ("high", _ORANGE)):
        changes = {each.path: 100 * getattr(each, f"time_change_at_{end}") for each in found.widest}
        _bars(axes, changes, "change in time, %", colour=colour, label=f"at the {end} end of its range")
    axes.legend(frameon=False)


@_draw.register
def _elasticities(found: Explanation, figure: Figure) -> None:
    acting = {path: each for path, each in found.elasticity.items() if each}
    _bars(_axes(figure, "What each parameter is worth"), acting, "% of time for 1% more of the parameter")


@_draw.register
def _attribution(found: Comparison, figure: Figure) -> None:
    parts = sorted((found.attribution | {"structure": found.structure}).items(), key=lambda entry: -abs(entry[1]))
    axes = _axes(figure, f"{units.number(found.time_ratio)} times the first chip's time")
    _bars(axes, {name: 100 * np.expm1(part) for name, part in parts}, "change in time, %")


@_draw.register
def _errors(result: Validation | Calibration, figure: Figure) -> None:
    draw_validation(figure, result.tables[0] if isinstance(result, Calibration) else result)


@_draw.register
def _narrowing(found: Suggestion, figure: Figure) -> None:
    axes = _axes(figure, "What each run is expected to bring")
    axes.plot(100 * np.array([found.uncertainty, *(run["uncertainty"] for run in found.runs)]), "o-", color=_BLUE)
    axes.set(xlabel="runs measured", ylabel="what the parameters add to a 90% interval, %", ylim=(0, None))
    axes.locator_params("x", integer=True)


@_draw.register
def _designs(result: SweepResult | OptimizeResult | ExactResult, figure: Figure) -> None:
    if not (designs := leading_designs(result)):
        raise InputError("no design is feasible, so there is nothing to plot.")
    first, *others = result.objectives
    if not others:
        ranked = {f"#{rank}: {each['bottleneck']} limits": each[first] for rank, each in enumerate(designs, 1)}
        return _bars(_axes(figure, "The best designs"), ranked, first)
    axes = _axes(figure, "The Pareto front")
    for limit in dict.fromkeys(each["bottleneck"] for each in designs):
        own = [(each[others[0]], each[first]) for each in designs if each["bottleneck"] == limit]
        axes.plot(*zip(*own, strict=True), "o", markersize=4, label=f"{limit} limits")
    for name, set_scale in ((others[0], axes.set_xscale), (first, axes.set_yscale)):
        values = [each[name] for each in designs]
        set_scale("log" if 0 < 20 * min(values) < max(values) else "linear")
    axes.set_xlabel(others[0], parse_math=False)
    axes.set_ylabel(first, parse_math=False)
    axes.legend(frameon=False)
