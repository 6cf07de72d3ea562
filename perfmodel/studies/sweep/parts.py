"""A sweep's points, cut into parts that can be evaluated in any order and anywhere."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from perfmodel.core.errors import InputError, located
from perfmodel.studies.designs.chunks import CPU_CHUNK_POINTS
from perfmodel.studies.designs.space import MOST_STEPS, Axis, FullGrid, Sample, Space, Span
from perfmodel.studies.designs.study import Study

PART_POINTS = 2**20


class SweepPart(NamedTuple):
    number: int
    variant: int
    first_index: int
    points: int


@dataclass(frozen=True)
class SweepPlan:
    """Variants follow one another. A sample is shared evenly between them, and each takes its first points."""

    study: Study
    space: Space
    """Of one variant."""
    points: int

    @property
    def part_points(self) -> int:
        """Fewer in a short sweep, which touching a large part's memory for the first time would slow.

        In a grid they are whole rows, so that no chunk is evaluated for two parts.
        """
        most = min(PART_POINTS, 2**17) if self.points < 2**23 else PART_POINTS
        row_points = self.space.split(CPU_CHUNK_POINTS // 2)[1].points if isinstance(self.space, FullGrid) else 1
        whole = row_points * (CPU_CHUNK_POINTS // row_points)
        return most - most % whole if most >= 4 * whole else most

    def parts(self) -> Iterator[SweepPart]:
        number = 0
        for variant in range(len(self.study.variants)):
            points = self._points_of(variant)
            for first in range(0, points, self.part_points):
                yield SweepPart(number, variant, first, min(self.part_points, points - first))
                number += 1

    def _points_of(self, variant: int) -> int:
        each, rest = divmod(self.points, len(self.study.variants))
        return each + (variant < rest)


def plan_of(study: Study) -> SweepPlan:
    variants = len(study.variants)
    if study.sample is not None:
        points, seed = study.sample
        return SweepPlan(study, Sample(dict(study.axes), math.ceil(points / variants), seed), points)
    with located(f"{study.place}: [vary]"):
        grid = FullGrid({path: _grid_values(path, axis, study.steps.get(path)) for path, axis in study.axes.items()})
    return SweepPlan(study, grid, variants * grid.points)


def _grid_values(path: str, axis: Axis, steps: int | None) -> tuple[float, ...]:
    if not isinstance(axis, Span):
        return axis
    if steps is not None:
        return axis.steps(steps)
    if axis.whole and abs(axis.stop - axis.start) < MOST_STEPS and not axis.logarithmic:
        return axis.steps(MOST_STEPS)
    raise InputError(f"{path} needs steps for a full grid. Add steps = ..., or take a sample with --samples.")
