"""What each parameter is worth: elasticities from the model's derivatives, then exact changes to those that matter."""

from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from perfmodel.core.errors import InputError
from perfmodel.core.fields import plain_number
from perfmodel.core.presentable import Presentable
from perfmodel.engine.prediction import Prediction
from perfmodel.hardware.budget import can_change, is_budget
from perfmodel.hardware.chip import QUANTITIES, Chip
from perfmodel.operators.program import Workload
from perfmodel.studies.whatif.variants import columns_of, predict_variants, time_slopes

NUDGE = 0.1
"""The change quoted for a continuous parameter."""
LADDER = 2 ** (np.arange(1, 49) / 8)
"""Factors, up to 64, through which each parameter is pushed to see how far it helps."""
LEAST_GAIN = 1e-4
"""A smaller share of the time counts as no gain; float32's noise is not far below."""
NEARLY_ALL = 0.9
PRICES = ("area_mm2", "peak_power_w", "cost_usd")


@dataclass(frozen=True)
class Change:
    """The exact model's answer with one parameter at another value."""

    value: float
    time_change: float
    """Relative: -0.08 is 8% less time."""
    bottleneck: str
    fits: bool
    budget_change: dict[str, float]
    """What it adds to each of `PRICES` that the chip has."""


@dataclass(frozen=True, repr=False)
class Explanation(Presentable):
    """The result of `explain`. Each dict is keyed by parameter path. Its table and its plot rank the elasticities."""

    prediction: Prediction
    """On the chip as it is."""
    elasticity: dict[str, float]
    """d ln time / d ln value for every parameter, largest magnitude first."""
    ten_percent: dict[str, Change]
    """Each continuous parameter that matters and is not at its bound, moved 10% the helpful way or to the bound."""
    counts: dict[str, dict[str, Change]]
    """`one_more` and `one_fewer` of each count, where its bounds allow."""
    headroom: dict[str, Change]
    """How far each parameter helps: until the bottleneck changes, else until 90% of its gain is had."""
    gain_per: dict[str, dict[str, float]]
    """For `area_mm2`, `peak_power_w` and `cost_usd`, the share of the time that one unit saves on each parameter."""
    _explained: tuple[Chip, Workload] = field(compare=False)

    def write_page(self, path: Any) -> None:
        """Write the live page, on which the design's parameters can be dragged. A notebook displays the same view.

        Args:
            path: The `.html` file.
        """
        import_module("perfmodel.report.live").write_live_page(*self._explained, Path(path))

    def _repr_html_(self) -> str:
        try:
            return super()._repr_html_() + import_module("perfmodel.report.live").live_frame(*self._explained)
        except InputError:  # no page can hold this workload
            return super()._repr_html_()


def explain(chip: Chip, workload: Workload) -> Explanation:
    """Rank a concrete chip's parameters by their effect on the time of `workload`."""
    values = {path: plain_number(leaf) for path, leaf in chip.parameters().items()}
    varied = [path for path in values if can_change(chip, path)]
    prediction, slopes = time_slopes(chip, workload, varied)
    shares = (slopes / prediction.time_s).tolist()
    elasticity = dict.fromkeys(values, 0.0) | {
        path: share * values[path] + 0.0 for path, share in zip(varied, shares, strict=True)
    }
    # Factors of one product tie but for rounding. The rate among them is what an architect would change.
    ranked = sorted(values, key=lambda path: (-float(f"{abs(elasticity[path]):.4g}"), QUANTITIES[path].kind != "rate"))
    elasticity = {path: elasticity[path] for path in ranked}

    trials = {path: _trial_values(path, values[path], elasticity[path]) for path in varied if _is_tried(path)}
    changes = _changes(chip, workload, prediction, trials)
    ten_percent, counts, headroom = {}, {}, {}
    for path in (path for path in elasticity if path in trials):
        more, fewer, *ladder = changes[path]
        if QUANTITIES[path].is_count:
            sides = {"one_more": more, "one_fewer": fewer}
            counts[path] = {side: change for side, change in sides.items() if change.value != values[path]}
        else:
            helpful = more if elasticity[path] < 0 else fewer
            if abs(elasticity[path]) >= LEAST_GAIN and helpful.value != values[path]:
                ten_percent[path] = helpful
        if limit := _limit(ladder, prediction.bottleneck):
            headroom[path] = limit
    if chip.d2d is None:
        counts.pop("dies")
        headroom.pop("dies", None)
    steps = ten_percent | {path: sides["one_more"] for path, sides in counts.items() if "one_more" in sides}
    gain_per = {price: _gain_per(price, steps, prediction) for price in PRICES if price in prediction.metrics}
    return Explanation(prediction, elasticity, ten_percent, counts, headroom, gain_per, (chip, workload))


def _is_tried(path: str) -> bool:
    """Of the prices, only the power limit is a choice."""
    return not is_budget(path) or path == "power.limit_w"


def _gain_per(price: str, steps: dict[str, Change], baseline: Prediction) -> dict[str, float]:
    """Of the steps that save time and cost something."""
    least = LEAST_GAIN / 10 * float(baseline.metrics[price])
    gains = {
        path: -step.time_change / step.budget_change[price]
        for path, step in steps.items()
        if step.time_change <= -LEAST_GAIN and step.budget_change[price] > least
    }
    return dict(sorted(gains.items(), key=lambda each: -each[1]))


def _trial_values(path: str, value: float, elasticity: float) -> np.ndarray:
    """A step up, a step down, then the ladder in the helpful direction."""
    spec = QUANTITIES[path]
    upward = elasticity < 0 if elasticity else spec.kind not in ("delay", "loss")
    ladder = value * (LADDER if upward else 1 / LADDER)
    if spec.is_count:
        return np.clip([value + 1, value - 1, *np.round(ladder)], spec.low, spec.high)
    return np.clip([value * (1 + NUDGE), value * (1 - NUDGE), *ladder], spec.low, spec.high)


def _changes(
    chip: Chip, workload: Workload, baseline: Prediction, trials: dict[str, np.ndarray]
) -> dict[str, list[Change]]:
    """Return what each trial value of each parameter does."""
    settings = [{path: value} for path, values in trials.items() for value in values.tolist()]
    found = predict_variants(chip, workload, columns_of(chip, settings))
    prices = [price for price in PRICES if price in baseline.metrics]
    added = [found.metrics[price].astype(float) - float(baseline.metrics[price]) for price in prices]
    columns = found.time_s.astype(float) / float(baseline.time_s) - 1, found.bottleneck, found.fits, *added
    changes: dict[str, list[Change]] = {path: [] for path in trials}
    for setting, time_change, bottleneck, fits, *own in zip(settings, *(e.tolist() for e in columns), strict=True):
        ((path, value),) = setting.items()
        changes[path].append(Change(value, time_change, bottleneck, fits, dict(zip(prices, own, strict=True))))
    return changes


def _limit(ladder: list[Change], bottleneck: str) -> Change | None:
    best = min(change.time_change for change in ladder)
    if best > -LEAST_GAIN:
        return None
    lowest = next(index for index, change in enumerate(ladder) if change.time_change == best)
    helpful = [change for change in ladder[: lowest + 1] if change.time_change < 0]
    relieved = next((change for change in helpful if change.bottleneck != bottleneck), None)
    return relieved or next(change for change in helpful if change.time_change <= NEARLY_ALL * best)
