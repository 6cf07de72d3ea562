"""Whether the winner stays the winner when the fitted and assumed parameters move within their ranges."""

import dataclasses
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from perfmodel.core.fit_record import log_offset
from perfmodel.core.sourced_value import SET_BY_USER, SourcedValue
from perfmodel.hardware.chip import QUANTITIES, Chip, figures_of, origin_of
from perfmodel.hardware.design_choices import DESIGN_CHOICES, natural_values
from perfmodel.hardware.die_area import die_area_mm2
from perfmodel.software.terms import work_kind_of
from perfmodel.studies.designs.evaluator import Columns
from perfmodel.studies.designs.study import VERDICTS, Study, Variant
from perfmodel.studies.whatif.trust import young_software
from perfmodel.tape.function import Taped

DRAWS = 256
TIE = 0.01
MOST_DECISIVE = 5


class Draws:
    """Every design of a study meets the same draws of its hardware, whatever its technology.

    Software stays as it is, since an architect plans for software that has matured.
    """

    def __init__(self, study: Study) -> None:
        self.study, self._drawn = study, dict[int, Columns]()
        self._fixed = {*study.axes, *study.derived}

    def parameters(self, variant: Variant) -> Columns:
        if id(variant.chip) not in self._drawn:
            self._drawn[id(variant.chip)] = parameter_draws(variant.chip, self._fixed)
        return self._drawn[id(variant.chip)]

    def outcomes(self, design: Mapping[str, Any]) -> Columns:
        return self._outcomes(design, self.parameters(self.study.variant_of(design)), DRAWS)

    def at_the_ends(self, design: Mapping[str, Any], paths: Sequence[str]) -> Columns:
        """Return two outcomes for each path: with it alone at the 5th and at the 95th percentile of its draws."""
        variant = self.study.variant_of(design)
        drawn, figures = self.parameters(variant), figures_of(variant.chip)
        values = {path: np.full(DRAWS, figures[path].value, np.float32) for path in drawn}
        for number, path in enumerate(paths):
            if path in drawn:
                rows = np.argsort(drawn[path])[[DRAWS // 20, -1 - DRAWS // 20]]
                for each in (name for name in drawn if path in (name, figures[name].inverse_of)):
                    values[each][2 * number : 2 * number + 2] = drawn[each][rows]
        return {name: each[: 2 * len(paths)] for name, each in self._outcomes(design, values, DRAWS).items()}

    def _outcomes(self, design: Mapping[str, Any], parameters: Columns, count: int) -> Columns:
        study, variant = self.study, self.study.variant_of(design)
        own = {path: np.full(count, design[path], np.float32) for path in study.axes}
        found = variant.on_tape.over(parameters | own)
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
        "parameters": len(draws.parameters(study.variant_of(designs[0]))),
        "decisive_assumptions": _decisive(draws, designs),
        "young_software": _under_young_software(study, designs[0]),
        "designs": [
            {
                "win_share": float(np.mean(regret <= TIE)),
                "p90_regret": float(np.quantile(regret, 0.9)),
                "feasible_share": draws.feasible_share(columns),
                "median": float(np.median(columns[metric])),
                "interval_90": np.quantile(columns[metric], [0.05, 0.95]).tolist(),
            }
            for regret, columns in zip(regrets, results, strict=True)
        ],
    }


def _decisive(draws: Draws, designs: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return the assumptions that alone would make the winner infeasible or beaten, the clearest first."""
    study, found = draws.study, dict[str, dict[str, Any]]()
    goal, variants = study.goal.as_stated, list(map(study.variant_of, designs))
    figures = {path: each for variant in reversed(variants) for path, each in figures_of(variant.chip).items()}
    every = [
        path for path in dict.fromkeys(p for v in variants for p in draws.parameters(v)) if not figures[path].inverse_of
    ]
    for paths in (every[start : start + DRAWS // 2] for start in range(0, len(every), DRAWS // 2)):
        results = [draws.at_the_ends(design, paths) for design in designs]
        costs = np.stack([np.where(goal.feasible(each), goal.costs(each)[0], np.inf) for each in results])
        own = goal.costs(results[0])[0]
        leads = (own - costs[1:].min(axis=0, initial=np.inf)) / np.maximum(np.abs(own), 1e-30)
        for row in np.flatnonzero((leads > TIE) | np.isinf(costs[0])).tolist():
            excess = {
                each.metric: abs(results[0][each.metric][row] / (each.bound or 1) - 1)
                for each in goal.enforced
                if not each.met(results[0])[row]
            }
            entry: dict[str, Any] = {"path": paths[row // 2], "end": ("low", "high")[row % 2]}
            entry["breaks"] = max(excess, key=excess.__getitem__, default="fits") if np.isinf(costs[0, row]) else None
            entry["winner"] = int(costs[:, row].argmin()) + 1 if np.isfinite(costs[:, row]).any() else None
            entry["margin"] = float(max(leads[row], *excess.values(), 0.0))
            if entry["margin"] >= found.get(entry["path"], entry)["margin"]:
                found[entry["path"]] = entry
    return sorted(found.values(), key=lambda each: -each["margin"])[:MOST_DECISIVE]


def _under_young_software(study: Study, design: Mapping[str, Any]) -> dict[str, float]:
    """Return the design's first objective under each profile that stands for young software on its chip."""
    variant, metric, found = study.variant_of(design), study.goal.objectives[0].metric, {}
    for name, chip in young_software(variant.chip, variant.jobs[0].workload).items():
        own = {path: np.float32(design[path]) for path in study.axes}
        found[name] = float(dataclasses.replace(variant, chip=chip).on_tape(own)[metric])
    return found


def parameter_draws(chip: Chip, fixed: set[str]) -> Columns:
    """A fit's parameters are drawn together, from its covariance. Any other has its value as its median, and a
    triangle on each side of that, in logarithms, which reaches to the end of its range. Software is not drawn.
    """
    figures, draw, origin = figures_of(chip), np.random.default_rng(0), origin_of(chip)
    ranged = {
        path: each
        for path, each in figures.items()
        if each.range and path not in fixed and each.inverse_of not in fixed and not work_kind_of(path)
    }
    drawn = {path: _about_its_value(path, figure) for path, figure in ranged.items()}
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


def _about_its_value(path: str, figure: SourcedValue) -> np.ndarray:
    """The quantiles are evenly spread, in an order that depends on the path alone.

    A tile or a width takes only values that are built, as the padding of others would slow every draw.
    """
    (low, high), value = figure.range or (0, 0), float(figure.value)
    signed = 2 * (np.random.default_rng(zlib.crc32(path.encode())).permutation(DRAWS) + 0.5) / DRAWS - 1
    reach, end = 1 - np.sqrt(1 - np.abs(signed)), np.where(signed < 0, low, high)
    if min(low, value) <= 0:
        return value + (end - value) * reach
    drawn, natural = value * (end / value) ** reach, natural_values(path, low, high)
    if figure.inverse_of or value not in (natural or ()):
        return drawn
    return np.array(natural)[np.abs(np.log(drawn[:, None] / np.array(natural))).argmin(axis=1)]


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
