"""One variant's goal as two compiled loops: at points, and as bounds over boxes."""

from typing import NamedTuple

import numpy as np

from perfmodel.core.errors import InputError
from perfmodel.studies.designs.evaluator import Columns
from perfmodel.studies.designs.goal import Goal
from perfmodel.studies.designs.study import Variant
from perfmodel.studies.exact.grid import Boxes, Points, SortedGrid
from perfmodel.tape.enclosure import enclosure
from perfmodel.tape.function import Taped
from perfmodel.tape.native import NativeLoop
from perfmodel.tape.operations import Row, Tape
from perfmodel.tape.rewriting import runnable

MOST_STEPS = 1_000_000
_VERDICTS = ("fits", "within_standards")


class Hopes(NamedTuple):
    """The best that any point of each box could do. A NaN says nothing."""

    costs: np.ndarray
    """Objectives by boxes, where less is better."""
    limited: np.ndarray
    """The same for the enforced limits: the least of a metric with an upper limit, and minus the most of another."""
    may_fit: np.ndarray
    may_be_standard: np.ndarray


class BoundedModel:
    def __init__(self, variant: Variant, goal: Goal, grid: SortedGrid) -> None:
        self._grid, self._objectives = grid, len(goal.objectives)
        self._taped = Taped(
            lambda values: variant.outcome(dict(zip(grid.paths, values, strict=True))), most_steps=MOST_STEPS
        )
        traced, _ = self._taped.traced([np.float32(0)] * len(grid.paths))
        if (tape := traced.tape) is None:
            raise InputError(
                f"--exact needs bounds on the model, and cannot have them because of {traced.obstacle}. "
                "Use sweep, or optimize without --exact."
            )
        rows = traced.result_rows()
        wanted = [(each.metric, not each.maximize) for each in goal.objectives]
        wanted += [(each.metric, each.upper) for each in goal.enforced]
        self._names = [*dict.fromkeys(name for name, _ in wanted), *_VERDICTS]
        self._at_points = NativeLoop(runnable(tape, [rows[name] for name in self._names]))
        bounding, bounds = enclosure(tape, [rows[name] for name in self._names], grid.ends)
        ends = dict(zip(self._names, bounds, strict=True))
        hopes = [ends[name].low if is_least else bounding("neg", ends[name].high) for name, is_least in wanted]
        self._over_boxes = NativeLoop(runnable(bounding, [*hopes, *(ends[name].high for name in _VERDICTS)]))
        self.axes_of_objectives = np.array([_depends_on(tape, rows[each.metric]) for each in goal.objectives])
        """Objectives by axes: whether one enters the other at all."""

    def at(self, points: Points) -> Columns:
        """Return the columns that decide whether a point is feasible, and how good it is."""
        found = dict(zip(self._names, self._at_points(self._grid.values(points)), strict=True))
        return found | {name: found[name] > 0 for name in _VERDICTS}

    def whole_rows(self, points: Points) -> Columns:
        """Return the axes and every result. Those of `at` are the same to the bit."""
        return self.rows_at(dict(zip(self._grid.paths, self._grid.values(points), strict=True)))

    def rows_at(self, values: Columns) -> Columns:
        """The same for each axis's values, which need not lie on the grid."""
        return values | self._taped.over([values[path] for path in self._grid.paths])

    def over(self, boxes: Boxes) -> Hopes:
        found = self._over_boxes([*self._grid.values(boxes[0]), *self._grid.values(boxes[1])])
        return Hopes(found[: self._objectives], found[self._objectives : -2], found[-2] > 0, found[-1] > 0)


def _depends_on(tape: Tape, result: Row) -> np.ndarray:
    return np.isin(tape.inputs, tape.needed([result]))
