"""Finds a study's best design with far fewer evaluations than a sweep. All that it reports is from the exact model."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, overload

import jax
import numpy as np

from perfmodel.core.errors import InputError
from perfmodel.core.fields import Quantity
from perfmodel.core.interrupts import interruptible
from perfmodel.core.presentable import Presentable
from perfmodel.formats.documents import PathLike
from perfmodel.formats.values import SEED, read_value
from perfmodel.hardware.standards import offers
from perfmodel.studies.designs.evaluator import Columns, joined, rows_of
from perfmodel.studies.designs.goal import Goal
from perfmodel.studies.designs.study import Study
from perfmodel.studies.designs.study_file import load_study
from perfmodel.studies.exact.search import ExactResult, run_exact
from perfmodel.studies.results.confidence import ROUNDS, with_margins
from perfmodel.studies.results.folder_lock import locked
from perfmodel.studies.results.rejections import unbuildable_because
from perfmodel.studies.results.result_folder import ResultFolder
from perfmodel.studies.results.robustness import Draws, robustness
from perfmodel.studies.results.shortlist import distinct, leaders, ranked
from perfmodel.studies.results.summary import describe_study, study_context
from perfmodel.studies.results.tally import Tally, listed_front, tally_of
from perfmodel.studies.search import limits, scores
from perfmodel.studies.search.box import Box
from perfmodel.studies.search.model import LANES, Aim, Model
from perfmodel.studies.search.stages import Search

EVALUATIONS = 16_000
_SETTINGS = {"evaluations": Quantity("count", "evaluations", 1000, 10**7), "seed": SEED}
_FINALISTS = 2
"""The variants that are polished."""
_FOR_MARGINS = 0.3
"""The share of the evaluations that a goal with a confidence spends on its tightened limits."""

Progress = Callable[[str, int, int], None]


@dataclasses.dataclass(frozen=True, repr=False)
class OptimizeResult(Presentable):
    """The result of `optimize`. Its table and its plot show the Pareto front, or else the best designs."""

    folder: Path | None
    """Where the results were written."""
    feasible: bool
    """Whether any design met the limits."""
    best: dict[str, Any]
    """Each varied and derived path's value. Empty if nothing is feasible."""
    objective: float | list[float] | None
    """The best design's value of the objective, or of each."""
    metrics: dict[str, Any]
    """Its other figures."""
    evaluations: int
    """Designs evaluated, with or without a gradient, those for `limits` included."""
    limits: list[dict[str, Any]]
    """For each limit, whether it binds, and what relaxing it would gain."""
    designs: list[dict[str, Any]]
    """The best, then the best of those unlike any before them."""
    front: list[dict[str, Any]]
    """With several objectives, the Pareto front of all the designs that were tried."""
    uncertainty: dict[str, Any] | None
    """How the best designs fare over draws of the uncertain parameters."""
    best_within_standards: dict[str, Any] | None = None
    """The best design that needs no memory or link beyond today's standards."""
    objectives: list[str] = dataclasses.field(default_factory=list)
    """The columns that the goal minimises or maximises."""


@overload
def optimize(
    study: PathLike | Mapping[str, Any], out: PathLike | None = None, *,
    evaluations: int = ..., seed: int = ..., overwrite: bool = ..., uncertainty: bool = ...,
) -> OptimizeResult: ...  # fmt: skip
@overload
def optimize(
    study: PathLike | Mapping[str, Any], out: PathLike | None = None, *,
    overwrite: bool = ..., uncertainty: bool = ..., exact: Literal[True], seconds: float | None = ...,
) -> ExactResult: ...  # fmt: skip
@interruptible()
def optimize(
    study: PathLike | Mapping[str, Any],
    out: PathLike | None = None,
    *,
    evaluations: int = EVALUATIONS,
    seed: int = 0,
    overwrite: bool = False,
    uncertainty: bool = True,
    exact: bool = False,
    seconds: float | None = None,
) -> OptimizeResult | ExactResult:
    """Find a study's best design by following the model's gradient, or with `exact` by branch and bound.

    Args:
        study: As in `sweep`. A range gives bounds, whatever its steps, and a list allows only its values.
        out: A folder for the results.
        evaluations: How many designs to try.
        seed: The seed of the random starts.
        overwrite: Whether to replace the results of a different study in that folder.
        uncertainty: Whether to test the best designs against draws of the uncertain parameters.
        exact: Whether to find and prove the very front or optimum of the grid that `sweep` would enumerate.
        seconds: With `exact`, the time after which to stop with the best so far, which is then not proved.
    """
    if exact:
        return run_exact(load_study(study), out, seconds, overwrite=overwrite, uncertainty=uncertainty)[0]
    if seconds is not None:
        raise InputError("seconds limits an exact search. Ask for that, or limit this one by its evaluations.")
    return run_optimize(load_study(study), out, evaluations, seed, overwrite=overwrite, uncertainty=uncertainty)[0]


def run_optimize(
    study: Study,
    out: PathLike | None,
    evaluations: object,
    seed: object,
    *,
    overwrite: bool = False,
    uncertainty: bool = True,
    progress: Progress | None = None,
) -> tuple[OptimizeResult, dict[str, Any]]:
    """The result, and the summary that is stored."""
    given = {"evaluations": evaluations, "seed": seed}
    settings = {name: int(read_value(name, value, _SETTINGS[name])) for name, value in given.items()}
    if not study.axes:
        raise InputError(f"{study.place}: [vary] has only choices, so there is no gradient to follow. Use sweep.")
    described = describe_study(dataclasses.replace(study, sample=None), study.axes) | {"search": "optimize"}
    with locked(out):
        folder = None if out is None else ResultFolder(Path(out), study, described, overwrite, settings)
        study, result, tally = _optimum(study, settings, uncertainty, progress or (lambda *_: None))
        summary = study_context(study, study.axes, result.designs, result.best_within_standards)
        summary |= {"study": described, "seed": settings["seed"]}
        summary["unbuildable_because"] = unbuildable_because(study, tally.sample)
        summary |= {name: each for name, each in vars(result).items() if name != "folder"}
        summary |= {"fitting": tally.fitting, "buildable_points": tally.buildable}
        if folder is not None:
            folder.write_without_points([each.choices for each in study.variants], summary, tally)
            result = dataclasses.replace(result, folder=folder.path)
    return result, summary


def _optimum(
    study: Study, settings: Mapping[str, int], uncertainty: bool, progress: Progress
) -> tuple[Study, OptimizeResult, Tally]:
    """The study comes back with its limits tightened, if it asks for a confidence."""
    draws = Draws(study)
    goal, seen, count = _search(study, draws, settings["evaluations"], settings["seed"], progress)
    del seen[scores.MEMORY]
    study, seen = dataclasses.replace(study, goal=goal), goal.judged(seen)
    tally, candidates = tally_of(goal, seen, np.arange(len(seen["fits"]))), ranked(study, seen)
    designs = distinct(study, draws, candidates)
    standard = leaders(study, draws, rows_of(candidates, candidates["within_standards"]), 1)
    best, varied = designs[0] if designs else {}, [*study.choices, *study.axes]
    objectives = [best[each.metric] for each in goal.objectives if best]
    result = OptimizeResult(
        None, bool(best), {path: best[path] for path in (*varied, *study.derived) if best},
        objectives[0] if len(objectives) == 1 else objectives or None,
        {name: value for name, value in best.items() if name not in varied}, count, limits.limit_reports(goal, seen),
        designs, listed_front(study, tally), robustness(draws, designs) if uncertainty and designs else None,
        next(iter(standard), None), [each.metric for each in goal.objectives],
    )  # fmt: skip
    return study, result, tally


def _search(study: Study, draws: Draws, evaluations: int, seed: int, progress: Progress) -> tuple[Goal, Columns, int]:
    """Returns the goal with its margins, every distinct design that the exact model saw, and the evaluations made.

    Every variant is screened and descends, and the best jump and are polished. Then the limits get their margins, and
    each is relaxed in turn. A winner beyond the standards gets a rival within them, and the rest is a last polish.
    """
    goal, box, draw = study.goal, Box(study.axes), np.random.default_rng(seed)
    searches = [Search(Model(study, number, box), box, draw) for number in range(len(study.variants))]
    budget = evaluations * (1 if goal.confidence is None else 1 - _FOR_MARGINS)

    def made() -> int:
        return sum(each.model.evaluations for each in searches)

    def rounds(share: float, among: int, of: float = budget) -> int:
        progress("Searching", made(), evaluations)
        return max(int(share * of / (LANES * among)), 1)

    def seen() -> Columns:
        return joined([each.model.seen for each in searches])

    def searched_for(tightened: Goal) -> Columns:
        for search in finalists if tightened != study.goal else ():
            search.descend(tightened, aim, rounds(_FOR_MARGINS / 2, ROUNDS * len(finalists), evaluations), rate=0.08)
            search.polish(tightened, aim, rounds(_FOR_MARGINS / 2, ROUNDS * len(finalists), evaluations))
        return seen()

    for search in searches:
        search.screen(rounds(0.04, len(searches)))
    aim = _aim(goal, searches, draw)
    for search in searches:
        search.descend(goal, aim, rounds(0.2, len(searches)), rate=0.12)
    aim = _aim(goal, searches, draw)
    in_order = sorted(searches, key=lambda each: each.best_rank(goal, aim))
    finalists = in_order[:_FINALISTS] if len(goal.objectives) == 1 else in_order
    for search in finalists:
        search.jump(goal, aim, rounds(0.2, len(finalists)), rate=0.12)
        search.polish(goal, aim, rounds(0.12, len(finalists)), lenient=True)
        search.polish(goal, aim, rounds(0.12, len(finalists)))
    if goal.confidence is not None:
        goal = with_margins(draws, searched_for)
    winner = min(finalists, key=lambda each: each.best_rank(goal, aim))
    factor = 1 + limits.RELAXATION if goal.feasible(winner.model.seen).any() else limits.DROPPED
    for index in range(len(goal.limits)):
        looser = limits.relaxed(goal, index, factor)
        winner.descend(looser, aim, rounds(0.08, len(goal.limits)), rate=0.05)
        winner.polish(looser, aim, rounds(0.14, len(goal.limits)))
    standard = dataclasses.replace(goal, standard_only=True)
    if goal.feasible(winner.model.seen).any() and winner.best_rank(standard, aim) > winner.best_rank(goal, aim):
        inside = winner.within(offers(jax.device_get(study.variants[searches.index(winner)].chip)))
        inside.enter(standard, aim, rounds(0.04, 1), rate=0.08)
        inside.polish(standard, aim, rounds(0.04, 1))
    winner.polish(goal, aim, max(evaluations - made(), 0) // LANES)
    keys = np.stack([(found := seen())["variant"], *(found[path] for path in box.paths)], axis=1)
    return goal, rows_of(found, np.sort(np.unique(keys, axis=0, return_index=True)[1])), made()


def _aim(goal: Goal, searches: list[Search], draw: np.random.Generator) -> Aim:
    """With several objectives, the lanes spread over the front, each objective scaled by its range so far."""
    if (count := len(goal.objectives)) == 1:
        return Aim(np.ones((LANES, 1)), np.zeros(1))
    seen = joined([each.model.seen for each in searches])
    costs = scores.log_costs(goal, seen)
    usable = goal.feasible(seen) if goal.feasible(seen).sum() > count else np.isfinite(costs).all(axis=1)
    ends = costs[usable][costs[usable].argmin(axis=0)] if usable.any() else np.eye(count)
    span = np.maximum(np.ptp(ends, axis=0), 0.05)
    weights = np.vstack([np.eye(count) + 1e-3, draw.dirichlet(np.ones(count), LANES)])[:LANES]
    return Aim(weights / span, ends.min(axis=0) - 0.05 * span)
