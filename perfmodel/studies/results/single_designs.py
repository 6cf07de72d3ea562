"""Evaluates a study's designs one at a time, and finds the chip as it is its own best way to run the work."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from perfmodel.core.fields import plain_number
from perfmodel.hardware.chip import PARAMETERS, figures_of
from perfmodel.studies.designs.goal import Goal
from perfmodel.studies.designs.space import WORKLOAD_PREFIX, Axis, Span, some_values
from perfmodel.studies.designs.study import Study, Variant
from perfmodel.studies.results.tally import plain_design

TRIED_AT_ONCE = 64
"""Combinations of the workloads' arguments, after which the search for the baseline closes in on the best."""
_STEPS_OF_A_SPAN = 4096


class SingleDesigns:
    def __init__(self, study: Study) -> None:
        self.study = study

    def evaluate(self, variant: Variant, values: Mapping[str, Any]) -> dict[str, Any]:
        """A design's row, from a value for each axis. A derived parameter among `values` is not derived."""
        given = dict.fromkeys(variant.derived, np.nan) | dict(values)
        found = variant.on_tape({path: np.float32(value) for path, value in given.items()})
        return {**variant.choices, **values, **plain_design(self.study.goal.judged(found), self.study.metrics)}

    def baseline(self, axes: Mapping[str, Axis]) -> dict[str, Any]:
        """The chip's own parameters, with the workloads' arguments and choices among `axes` that suit it best.

        Where none is feasible, they are those that come nearest.
        """
        study, leaves = self.study, self.study.chip.parameters()
        own = {path: some_values(axis)[0] for path, axis in axes.items() if path in PARAMETERS}  # if the chip has none
        own |= {path: plain_number(leaves[path]) for path in (*axes, *study.derived) if path in leaves}
        free = {path: _values(axis) for path, axis in axes.items() if path.startswith(WORKLOAD_PREFIX)}
        found = (self._best_arguments(variant, own, free) for variant in _as_it_is(study))
        return min(found, key=lambda design: _rank(study.goal, design))

    def _best_arguments(
        self, variant: Variant, own: Mapping[str, Any], free: Mapping[str, np.ndarray]
    ) -> dict[str, Any]:
        """A coarse grid, and then finer ones between the best one's neighbours."""
        steps = max(int(TRIED_AT_ONCE ** (1 / max(len(free), 1)) + 1e-9), 4 if len(free) < 5 else 2)
        best: list[dict[str, Any]] = []
        while True:
            grid = {path: _spread(values, steps) for path, values in free.items()}
            points = (dict(zip(grid, each, strict=True)) for each in itertools.product(*grid.values()))
            tried = [*best, *(self.evaluate(variant, {**own, **point}) for point in points)]
            best = [min(tried, key=lambda design: _rank(self.study.goal, design))]
            nearer = {path: _between_neighbours(free[path], grid[path], best[0][path]) for path in free}
            if all(len(free[path]) in (len(grid[path]), len(nearer[path])) for path in free):
                return best[0]
            free = nearer


def _as_it_is(study: Study) -> Iterator[Variant]:
    """One variant for each combination of the workloads' choices."""
    own = {path: str(figure.value) for path, figure in figures_of(study.chip).items()}
    variants = {}
    for variant in study.variants:
        choices = {path: own.get(path, "-") if path in PARAMETERS else each for path, each in variant.choices.items()}
        variants[tuple(choices.values())] = (
            variant
            if variant.chip is study.chip and choices == variant.choices
            else dataclasses.replace(variant, chip=study.chip, choices=choices)
        )
    return iter(variants.values())


def _values(axis: Axis) -> np.ndarray:
    return np.unique(axis.steps(_STEPS_OF_A_SPAN) if isinstance(axis, Span) else axis)


def _spread(values: np.ndarray, count: int) -> list[float]:
    rows = np.unique(np.linspace(0, len(values) - 1, count).round().astype(int))
    return [plain_number(each) for each in values[rows]]


def _between_neighbours(values: np.ndarray, tried: list[float], best: float) -> np.ndarray:
    below, above = [each for each in tried if each < best], [each for each in tried if each > best]
    return values[(values > max(below, default=-np.inf)) & (values < min(above, default=np.inf))]


def _rank(goal: Goal, design: Mapping[str, Any]) -> tuple[Any, ...]:
    """Feasible designs come first, and then those that fit, by how far they break the limits."""
    broken = [each for each in goal.enforced if not each.met(design)]
    excess = sum(abs(design[each.metric] - each.bound) / (abs(each.bound) or 1) for each in broken)
    return not design["feasible"], not design["fits"], round(excess, 4), goal.costs(design)[0]
