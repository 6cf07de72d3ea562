"""Finds the very front or optimum that a sweep of a study's grid would, without evaluating most of the grid."""

import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from perfmodel.core.errors import InputError
from perfmodel.core.fields import Quantity
from perfmodel.core.presentable import Presentable
from perfmodel.formats.documents import PathLike
from perfmodel.formats.values import read_value
from perfmodel.studies.designs.evaluator import Columns, joined, rows_of, usable_cores
from perfmodel.studies.designs.goal import Goal
from perfmodel.studies.designs.space import FullGrid
from perfmodel.studies.designs.study import VERDICTS, Study
from perfmodel.studies.exact.bounded_model import BoundedModel
from perfmodel.studies.exact.branching import Branching
from perfmodel.studies.exact.grid import SortedGrid
from perfmodel.studies.exact.incumbents import Incumbents
from perfmodel.studies.results.folder_lock import locked
from perfmodel.studies.results.rejections import unbuildable_because
from perfmodel.studies.results.result_folder import ResultFolder
from perfmodel.studies.results.robustness import Draws, robustness
from perfmodel.studies.results.shortlist import distinct, leaders, ranked
from perfmodel.studies.results.summary import describe_study, study_context
from perfmodel.studies.results.tally import BEST_KEPT, LEADERS_KEPT, Tally, listed_front, tally_of
from perfmodel.studies.sweep.parts import plan_of
from perfmodel.studies.sweep.run import with_confidence

Progress = Callable[[str, int, int], None]
_SECONDS = Quantity("delay", "seconds", 0, 1e9)
_BAR_STEPS = 10**6
_MOST_THREADS = 4
"""More would mostly wait for Python's lock."""


@dataclasses.dataclass(frozen=True, repr=False)
class ExactResult(Presentable):
    """The result of `optimize` with `exact`. Its table and its plot show the Pareto front, or else the best designs."""

    folder: Path | None
    """Where the results were written."""
    exact: bool
    """Whether the search ended, so that `front`, or with one objective `best`, is proved to be the grid's."""
    points: int
    """Designs in the grid."""
    settled_share: float
    """The share of them that were evaluated or ruled out."""
    evaluations: int
    """Designs evaluated, and boxes of designs bounded."""
    feasible: bool
    """Whether any design met the limits."""
    best: list[dict[str, Any]]
    """Up to ten feasible designs, best first, as `sweep` has them. With several objectives, they are from the front."""
    front_points: int
    """Designs on the Pareto front."""
    front: list[dict[str, Any]]
    """Those designs, as `sweep` lists them."""
    designs: list[dict[str, Any]]
    """The best, then good ones that differ from all before them, among those that were evaluated."""
    best_within_standards: dict[str, Any] | None
    """The best design that needs no memory or link beyond today's standards."""
    uncertainty: dict[str, Any] | None
    """How `designs` fare over draws of the uncertain parameters."""
    objectives: list[str]
    """The columns that the goal minimises or maximises."""


def run_exact(
    study: Study,
    out: PathLike | None,
    seconds: object = None,
    *,
    overwrite: bool = False,
    uncertainty: bool = True,
    progress: Progress | None = None,
) -> tuple[ExactResult, dict[str, Any]]:
    """Return the result, and the summary that is stored."""
    deadline = _deadline(seconds)
    if not study.axes:
        raise InputError(f"{study.place}: [vary] has only choices, so there is nothing to rule out. Use sweep.")
    plan = plan_of(dataclasses.replace(study, sample=None))
    assert isinstance(plan.space, FullGrid)
    described = describe_study(plan.study, plan.space.axes) | {"search": "exact"}
    with locked(out):
        folder = None if out is None else ResultFolder(Path(out), study, described, overwrite, {})
        draws = Draws(plan.study)
        study = with_confidence(plan, draws).study
        search = _Search(study, SortedGrid(plan.space), progress or (lambda *_: None), deadline)
        result, tally = _result(study, search, draws, uncertainty)
        summary = study_context(study, plan.space.axes, result.designs, result.best_within_standards, result.best)
        summary |= {"study": described} | {name: each for name, each in vars(result).items() if name != "folder"}
        summary["unbuildable_because"] = unbuildable_because(study, tally.sample)
        if folder is not None:
            folder.write_without_points([each.choices for each in study.variants], summary, tally)
            result = dataclasses.replace(result, folder=folder.path)
    return result, summary


class BareSearch:
    """An exact search that explains nothing, for a study with only numeric axes and no confidence.

    Its model starts to compile in the background when it is made, so make it early.
    """

    def __init__(self, study: Study, progress: Progress | None = None) -> None:
        space = plan_of(study).space
        assert isinstance(space, FullGrid)
        self.study, self._search = study, _Search(study, SortedGrid(space), progress or (lambda *_: None))
        self.model = self._search.models[0]

    def run(self, seconds: object = None) -> ExactResult:
        self._search.deadline = _deadline(seconds)
        return _result(self.study, self._search, Draws(self.study), uncertainty=False)[0]


def _deadline(seconds: object) -> float:
    return time.monotonic() + (math.inf if seconds is None else float(read_value("seconds", seconds, _SECONDS)))


class _Search:
    def __init__(self, study: Study, grid: SortedGrid, progress: Progress, deadline: float = math.inf) -> None:
        self._study, self._grid, self.deadline, self._progress = study, grid, deadline, progress
        progress("Compiling", 0, 0)
        self.models, self._branchings = [BoundedModel(study.variants[0], study.goal, grid)], list[Branching]()
        self.points, self.is_proved = len(study.variants) * grid.points, True
        self._found = list[np.ndarray]()

    @property
    def evaluations(self) -> int:
        return sum(each.evaluations for each in self._branchings)

    def _is_late(self) -> bool:
        return time.monotonic() > self.deadline

    def run(self, goal: Goal, kept: int) -> tuple[Incumbents, float]:
        """Return the best designs for a goal with the study's limits, and the share of the grid that is settled."""
        best, branchings = Incumbents(goal, self._grid, kept), list[Branching]()
        for number, variant in enumerate(self._study.variants):
            if number and self._is_late():
                break
            if number == len(self.models):
                self._progress("Compiling", 0, 0)
                self.models.append(BoundedModel(variant, self._study.goal, self._grid))
            branchings.append(Branching(self.models[number], number, self._grid, best))
            branchings[-1].breed(self._is_late)
        self._branchings += branchings
        with ThreadPoolExecutor(threads := min(usable_cores(), _MOST_THREADS)) as pool:
            for branching in branchings:
                while not (branching.is_done or self._is_late()):
                    branching.step(pool, threads)
                    share = sum(each.settled for each in branchings) / self.points
                    text = f"Settled {share:.4%} of {self.points:,} designs"
                    self._progress(text, int(share * _BAR_STEPS), _BAR_STEPS)
        is_done = len(branchings) == len(self._study.variants) and all(each.is_done for each in branchings)
        self.is_proved &= is_done
        self._found.append(best.designs)
        return best, 1.0 if is_done else min(sum(each.settled for each in branchings) / self.points, 1 - 1e-15)

    def rows(self, order: Callable[[np.ndarray], np.ndarray]) -> Columns:
        """Return the best designs and a sample of the others that were evaluated, in the order of a sweep."""
        designs = np.hstack([*self._found, *(each.seen for each in self._branchings)])
        designs = designs[:, np.lexsort(order(designs)[::-1])]
        designs = designs[:, np.append(True, np.diff(designs).any(axis=0))]
        names, tables = [*self._grid.paths, *self._study.metrics, *VERDICTS], []
        for number, model in enumerate(self.models):
            found = model.whole_rows(designs[1:, designs[0] == number])
            tables.append(
                {name: found[name] for name in names} | {"variant": np.full(len(found["fits"]), number, np.uint8)}
            )
        return joined(tables)


def _result(study: Study, search: _Search, draws: Draws, uncertainty: bool) -> tuple[ExactResult, Tally]:
    """Where the winner is beyond the standards, a second search finds the best within them."""
    goal = study.goal
    best, settled_share = search.run(goal, BEST_KEPT if goal.confidence is None else LEADERS_KEPT)
    is_exact, columns = search.is_proved, goal.judged(search.rows(best.sweep_order))
    if not ranked(study, columns)["within_standards"][:1].all():
        inside = dataclasses.replace(goal, objectives=goal.objectives[:1], standard_only=True)
        search.run(inside, 1 if goal.confidence is None else LEADERS_KEPT)
        columns = goal.judged(search.rows(best.sweep_order))
    tally, candidates = tally_of(goal, columns, np.arange(len(columns["fits"]))), ranked(study, columns)
    leading = ranked(study, tally.front) if len(goal.objectives) > 1 else tally.best
    designs = distinct(study, draws, candidates)
    standard: Sequence[Any] = leaders(study, draws, rows_of(candidates, candidates["within_standards"]), 1)
    result = ExactResult(
        folder=None,
        exact=is_exact,
        points=search.points,
        settled_share=settled_share,
        evaluations=search.evaluations,
        feasible=bool(designs),
        best=leaders(study, draws, leading, BEST_KEPT) or designs[:1],
        front_points=len(tally.front["fits"]),
        front=listed_front(study, tally),
        designs=designs,
        best_within_standards=next(iter(standard), None),
        uncertainty=robustness(draws, designs) if uncertainty and designs else None,
        objectives=[each.metric for each in goal.objectives],
    )
    return result, tally
