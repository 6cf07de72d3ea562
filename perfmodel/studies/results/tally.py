"""What a sweep remembers of its points, in bounded memory. Each part has a tally, and tallies merge."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from perfmodel.core.fields import plain_number
from perfmodel.engine.commands import RESOURCES
from perfmodel.studies.designs.evaluator import Columns, joined, rows_of
from perfmodel.studies.designs.goal import Goal
from perfmodel.studies.designs.study import Study
from perfmodel.studies.results.pareto import front_rows

BEST_KEPT = 10
LEADERS_KEPT = 256
"""From which the designs that differ from each other are chosen."""
SAMPLE_POINTS = 100_000
LARGEST_FRONT = 200_000
FRONT_ROWS_LISTED = 1000
TABLES = ("best", "best_standard", "front", "sample")


class Tally(NamedTuple):
    """Its tables also have the column `variant`."""

    best: Columns
    """Of the feasible designs, by the first objective. Of equals, the earlier comes first."""
    best_standard: Columns
    """The same, of those within the standards."""
    front: Columns
    """Empty for one objective."""
    sample: Columns
    """Of all points, at random."""
    counts: np.ndarray
    """The feasible designs that each resource limits; then those that fit and can be built, those that fit, and those
    dropped from too large a front."""

    @property
    def feasible(self) -> int:
        return int(self.counts[:-3].sum())

    @property
    def buildable(self) -> int:
        return int(self.counts[-3])

    @property
    def fitting(self) -> int:
        return int(self.counts[-2])

    @property
    def thinned(self) -> bool:
        return bool(self.counts[-1])

    @property
    def bottlenecks(self) -> dict[str, int]:
        """Most first."""
        counts = zip(RESOURCES, self.counts[:-3].tolist(), strict=False)
        return {resource: count for resource, count in sorted(counts, key=lambda entry: -entry[1]) if count}


def tally_of(goal: Goal, columns: Columns, sampled: np.ndarray) -> Tally:
    """`columns` are judged and have `variant`, and `sampled` are the rows for the sample."""
    rows = np.flatnonzero(columns["feasible"])
    costs = goal.costs({objective.metric: columns[objective.metric][rows] for objective in goal.objectives})
    front, dropped = _front(costs)
    by_resource = np.bincount(columns["bottleneck"][rows], minlength=len(RESOURCES))
    fits, standard = columns["fits"], columns["within_standards"][rows]
    counts = np.append(by_resource, [np.count_nonzero(fits & columns["buildable"]), np.count_nonzero(fits), dropped])
    best = best_standard = rows_of(columns, rows[leaders := _best(costs[0])])
    if not standard[leaders].all():
        best_standard = rows_of(columns, rows[standard][_best(costs[0][standard])])
    return Tally(best, best_standard, rows_of(columns, rows[front]), rows_of(columns, sampled), counts)


def merged(goal: Goal, tallies: Sequence[Tally]) -> Tally:
    """`tallies` are in the order of their points."""
    best, best_standard, front, sample = (joined([getattr(each, table) for each in tallies]) for table in TABLES)
    kept, dropped = _front(goal.costs(front))
    counts = np.sum([each.counts for each in tallies], axis=0)
    counts[-1] += dropped
    best, best_standard = (rows_of(each, _best(goal.costs(each)[0])) for each in (best, best_standard))
    return Tally(best, best_standard, rows_of(front, kept), sample, counts)


def plain_design(design: Mapping[str, Any], numbers: Iterable[str]) -> dict[str, Any]:
    """Its `numbers` and its verdict as JSON values, with the bottleneck by name."""
    return (
        {name: plain_number(design[name]) for name in numbers}
        | {
            "fits": bool(design["fits"]),
            "bottleneck": list(RESOURCES)[design["bottleneck"]],
        }
        | {name: bool(design[name]) for name in ("feasible", "buildable", "within_standards")}
    )


def as_rows(study: Study, columns: Columns) -> list[dict[str, Any]]:
    """With the choices by name."""
    numbers = [name for name, values in columns.items() if values.dtype.kind == "f"]
    designs = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return [{**study.variants[each["variant"]].choices, **plain_design(each, numbers)} for each in designs]


def listed_front(study: Study, tally: Tally) -> list[dict[str, Any]]:
    order = np.argsort(study.goal.costs(tally.front)[0], kind="stable")
    spread = np.linspace(0, len(order) - 1, min(len(order), FRONT_ROWS_LISTED)).round().astype(int)
    return as_rows(study, rows_of(tally.front, order[spread]))


def _best(cost: np.ndarray) -> np.ndarray:
    rows = np.arange(len(cost))
    if len(cost) > LEADERS_KEPT:
        rows = np.flatnonzero(cost <= np.partition(cost, LEADERS_KEPT - 1)[LEADERS_KEPT - 1])
    return rows[np.argsort(cost[rows], kind="stable")[:LEADERS_KEPT]]


def _front(costs: list[np.ndarray]) -> tuple[np.ndarray, int]:
    """Its rows, evenly thinned if they are too many, and how many that dropped."""
    rows = front_rows(costs) if len(costs) > 1 else np.zeros(0, int)
    if len(rows) <= LARGEST_FRONT:
        return rows, 0
    ordered = rows[np.argsort(costs[0][rows], kind="stable")]
    return np.sort(ordered[np.linspace(0, len(rows) - 1, LARGEST_FRONT).astype(int)]), len(rows) - LARGEST_FRONT
