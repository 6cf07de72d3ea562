"""What a sweep remembers of the points that stream past, in bounded memory."""

import numpy as np

from perfmodel.engine.program import RESOURCES
from perfmodel.studies.evaluator import Columns
from perfmodel.studies.space import Goal

BEST_KEPT = 10
SAMPLE_POINTS = 100_000


class Tally:
    """Counts, the best designs that fit and meet the limits, and a random sample of all points for the plot."""

    def __init__(self, goal: Goal, total_points: int) -> None:
        self._goal = goal
        self._sample_share = min(1.0, SAMPLE_POINTS / total_points)
        self._random = np.random.default_rng(0)
        self._samples: list[Columns] = []
        self._bottlenecks = np.zeros(len(RESOURCES), dtype=np.int64)
        self.best: Columns = {}
        self._seen = 0
        self.fitting = 0

    def add(self, columns: Columns) -> None:
        feasible = columns["fits"] & np.isfinite(columns[self._goal.metric])
        for metric, limit in self._goal.limits:
            feasible &= columns[metric] <= limit
        self.fitting += int(np.count_nonzero(columns["fits"]))
        self._bottlenecks += np.bincount(columns["bottleneck"][feasible], minlength=len(RESOURCES))
        self._keep_best(columns, feasible)
        due = round(self._seen * self._sample_share)
        self._seen += len(feasible)
        size = round(self._seen * self._sample_share) - due
        self._samples.append(
            _rows(columns | {"feasible": feasible}, self._random.choice(len(feasible), size, replace=False))
        )

    @property
    def feasible(self) -> int:
        return int(self._bottlenecks.sum())

    @property
    def bottlenecks(self) -> dict[str, int]:
        """How many feasible designs each resource limits, most first."""
        counts = zip(RESOURCES, self._bottlenecks.tolist(), strict=True)
        return {resource: count for resource, count in sorted(counts, key=lambda entry: -entry[1]) if count}

    @property
    def sample(self) -> Columns:
        return _joined(self._samples)

    def _cost(self, columns: Columns) -> np.ndarray:
        return -columns[self._goal.metric] if self._goal.maximize else columns[self._goal.metric]

    def _keep_best(self, columns: Columns, feasible: np.ndarray) -> None:
        """Of equal designs, the earlier stays."""
        cost = self._cost(columns)
        if self.best and len(self.best["fits"]) == BEST_KEPT:
            feasible = feasible & (cost < self._cost(self.best)[-1])
        rows = np.flatnonzero(feasible)
        if len(rows) > BEST_KEPT:
            rows = rows[cost[rows] <= np.partition(cost[rows], BEST_KEPT - 1)[BEST_KEPT - 1]]
        merged = _joined([self.best, _rows(columns, rows)]) if self.best else _rows(columns, rows)
        self.best = _rows(merged, np.argsort(self._cost(merged), kind="stable")[:BEST_KEPT])


def _rows(columns: Columns, rows: np.ndarray) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def _joined(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
