"""Whether the winner stays the winner when the fitted and assumed parameters move within their ranges."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from perfmodel.core.fit_record import log_offset
from perfmodel.core.sourced_value import SET_BY_USER, SourcedValue
from perfmodel.hardware.chip import QUANTITIES, Chip, figures_of, origin_of
from perfmodel.hardware.design_choices import DESIGN_CHOICES
from perfmodel.hardware.die_area import die_area_mm2
from perfmodel.studies.designs.evaluator import Columns
from perfmodel.studies.designs.study import VERDICTS, Study
from perfmodel.tape.function import Taped

DRAWS = 256
TIE = 0.01


class Draws:
    """Every design of a study meets the same draws."""

    def __init__(self, study: Study) -> None:
        self.study = study

    @cached_property
    def parameters(self) -> Columns:
        return parameter_draws(self.study.chip, {*self.study.axes, *self.study.derived})

    def outcomes(self, design: Mapping[str, Any]) -> Columns:
        study, variant = self.study, self.study.variant_of(design)
        own = {path: np.full(DRAWS, design[path], np.float32) for path in study.axes}
        found = variant.on_tape.over(self.parameters | own)
        return own | {name: found[name] for name in (*study.metrics, *VERDICTS)}

    def feasible_share(self, outcomes: Columns) -> float:
        return float(np.mean(self.study.goal.as_stated.feasible(outcomes)))


def robustness(draws: Draws, designs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The first design is the winner, and the others its rivals.

    Designs are compared by the first objective, whether or not a draw takes them past a limit: a design on a limit
    passes it about half of the time, which `feasible_share` shows.
    """
    study, results = draws.study, list(map(draws.outcomes, designs))
    costs = np.stack([study.goal.costs(each)[0].astype(float) for each in results])
    regrets = (costs - costs.min(axis=0)) / np.maximum(np.abs(costs.min(axis=0)), 1e-30)
    metric = study.goal.objectives[0].metric
    return {
        "draws": DRAWS,
        "parameters": len(draws.parameters),
        "designs": [
            {
                "win_share": float(np.mean(regret <= TIE)),
                "p90_regret": float(np.quantile(regret, 0.9)),
                "feasible_share": draws.feasible_share(columns),
                "interval_90": np.quantile(columns[metric], [0.05, 0.95]).tolist(),
            }
            for regret, columns in zip(regrets, results, strict=True)
        ],
    }


def parameter_draws(chip: Chip, fixed: set[str]) -> Columns:
    """A fit's parameters are drawn together, from its covariance. Any other is triangular over its range."""
    figures, draw, origin = figures_of(chip), np.random.default_rng(0), origin_of(chip)
    ranged = {
        path: each
        for path, each in figures.items()
        if each.range and path not in fixed and each.inverse_of not in fixed
    }
    drawn = {
        path: draw.triangular(low, float(figure.value), high, DRAWS)
        for path, figure in ranged.items()
        for low, high in [figure.range or (0, 0)]
        if low < high
    }
    fitted = origin.names_in_fits([path for path, figure in ranged.items() if figure.source == "fitted"])
    for fit in origin.fits:
        normals = draw.normal(size=(len(fit.parameters), DRAWS))
        for name, row in zip(fit.parameters, fit.spread, strict=True):
            if path := fitted.get(name):
                offset = log_offset(path, QUANTITIES[path].low)
                drawn[path] = (float(figures[path].value) + offset) * np.exp(
                    np.array(row) @ normals[: len(row)]
                ) - offset
    for path, figure in ranged.items():
        if figure.inverse_of in drawn:
            drawn[path] = float(figure.value) * float(figures[figure.inverse_of].value) / drawn[figure.inverse_of]
    within_bounds = {
        path: np.clip(np.round(each) if spec.is_count else each, spec.low, spec.high).astype(np.float32)
        for path, each in drawn.items()
        for spec in [QUANTITIES[path]]
    }
    return _held_to_the_known_die(chip, figures, within_bounds)


def _held_to_the_known_die(chip: Chip, figures: Mapping[str, SourcedValue], drawn: Columns) -> Columns:
    """Where the chip's own die is known, each draw's prices of area are scaled so that it keeps that area."""
    prices = [path for path in drawn if path.startswith("area.") and "_mm2" in path]
    changed = any(
        figures[path].note == SET_BY_USER for path in DESIGN_CHOICES.intersection(figures) - {"power.limit_w"}
    )
    if chip.area is None or changed or not prices or not figures["area.other_mm2"].note.startswith("solved for"):
        return drawn

    def scaled(values: Columns) -> Columns:
        def counted_mm2(own: Columns) -> Any:
            return die_area_mm2(chip.replace(own)) - chip.parameters()["area.other_mm2"]

        for _ in range(2):  # wires are not quite in proportion
            factor = counted_mm2({}) / counted_mm2(values)
            values = values | {path: values[path] * factor for path in prices}
        return values

    return Taped(scaled).over(drawn)
