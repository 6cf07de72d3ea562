"""Sweeps a study: evaluates every point, streams them to Parquet, and keeps the best and the front."""

import dataclasses
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from perfmodel.core.errors import InputError
from perfmodel.core.interrupts import interruptible
from perfmodel.core.presentable import Presentable
from perfmodel.formats.documents import PathLike
from perfmodel.formats.plugins import REGISTERED
from perfmodel.studies.designs.evaluator import Columns, joined
from perfmodel.studies.designs.study import Study
from perfmodel.studies.designs.study_file import load_study
from perfmodel.studies.results.confidence import with_margins
from perfmodel.studies.results.folder_lock import locked
from perfmodel.studies.results.part_store import PartStore
from perfmodel.studies.results.rejections import unbuildable_because
from perfmodel.studies.results.result_folder import ResultFolder
from perfmodel.studies.results.robustness import Draws, robustness
from perfmodel.studies.results.shortlist import distinct, leaders, ranked
from perfmodel.studies.results.summary import describe_study, study_context
from perfmodel.studies.results.tally import BEST_KEPT, LARGEST_FRONT, Tally, listed_front, merged
from perfmodel.studies.sweep.cluster import Cluster, Threads
from perfmodel.studies.sweep.part_runner import Done, PartRunner
from perfmodel.studies.sweep.parts import SweepPlan, plan_of

MOST_POINTS = 10**12
USUAL_POINTS_PER_S = 2e6
"""On two cores, for an estimate before anything is compiled."""
LONG_S = 60
_EXACT = "`perfmodel optimize --exact` proves the same best designs or front, usually in seconds."
PILOT_POINTS = 2**16
"""Of the sample on which a goal's confidence gets its margins."""
_TALLIES_MERGED_AT_ONCE = 32


@dataclasses.dataclass(frozen=True, repr=False)
class SweepResult(Presentable):
    """The result of `sweep`. Its table and its plot show the Pareto front or, with one objective, the best designs."""

    folder: Path | None
    """Where the results were written. `read_points(folder)` gives every design."""
    points: int
    """Designs evaluated."""
    fitting: int
    """Designs on which the work fits."""
    feasible: int
    """Designs that fit, can be built and meet the goal's limits."""
    best: list[dict[str, Any]]
    """Up to ten feasible designs, best first, with the columns of the Parquet files."""
    bottlenecks: dict[str, int]
    """How many feasible designs each resource limits."""
    points_per_s: float
    """The rate of evaluating designs and checking them against the limits and the front."""
    compile_s: float
    """The time spent compiling, which that rate leaves out."""
    write_s: float
    """The time spent writing, which it leaves out too."""
    resumed_points: int
    """Designs taken over from a run that was cut short."""
    front_points: int
    """Designs on the Pareto front."""
    front: list[dict[str, Any]]
    """Those designs, in the order of the first objective. Of a large front, a thousand that are evenly spread."""
    uncertainty: dict[str, Any] | None
    """How `designs` fare over draws of the uncertain parameters."""
    buildable_points: int = 0
    """Designs that fit and can be built."""
    designs: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    """The best, then good ones that differ from all before them."""
    best_within_standards: dict[str, Any] | None = None
    """The best design that needs no memory or link beyond today's standards."""
    objectives: list[str] = dataclasses.field(default_factory=list)
    """The columns that the goal minimises or maximises."""


Progress = Callable[[int, int], None]
Plotter = Callable[[Study, Tally, Mapping[str, Any], Path], None]


@interruptible()
def sweep(
    study: PathLike | Mapping[str, Any],
    out: PathLike | None = None,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    uncertainty: bool = True,
) -> SweepResult:
    """Evaluate every design of a study, and find the best and the Pareto front.

    Args:
        study: A study file, an example's name, or a dict with a file's contents. In a dict, `chip` may be a `Chip` and
            `workload` a `Workload`.
        out: A folder for every design and the summary. A run that was cut short resumes from it.
        overwrite: Whether to replace the results of a different study in that folder.
        progress: Called with the designs done and their total.
        scheduler: The address of a Dask scheduler to run on.
        workers: The number of Dask workers to start here. The script then needs `if __name__ == "__main__":`.
        uncertainty: Whether to test the best designs against draws of the uncertain parameters.
    """
    cluster = None if scheduler is None and workers is None else Cluster(scheduler, workers)
    options: dict[str, Any] = {"overwrite": overwrite, "progress": progress, "uncertainty": uncertainty}
    return run_sweep(load_study(study), out, cluster=cluster, **options)[0]


def run_sweep(
    study: Study,
    out: PathLike | None,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    plot: Plotter | None = None,
    cluster: Cluster | None = None,
    uncertainty: bool = True,
    most_points: float = MOST_POINTS,
) -> tuple[SweepResult, dict[str, Any]]:
    """The result, and the summary that is stored with the points."""
    plan = plan_of(study)
    if plan.points > most_points:
        limit = f"The limit is {most_points:,.0f} points: see --max-points."
        raise InputError(f"{_estimate(plan, plan.points)} {limit} {_EXACT}")
    described = describe_study(study, plan.space.axes)
    with locked(out):
        begun = None if out is None else _begin(plan, Path(out), described, overwrite)
        draws = Draws(study)
        study = (plan := with_confidence(plan, draws)).study
        result, tally = _evaluate(plan, draws, begun, cluster or Threads(), progress or (lambda done, total: None))
        if uncertainty and result.designs:
            result = dataclasses.replace(result, uncertainty=robustness(draws, result.designs))
        summary = study_context(study, plan.space.axes, result.designs, result.best_within_standards, result.best)
        summary |= {"study": described, "keep": study.keep}
        summary["unbuildable_because"] = unbuildable_because(study, tally.sample)
        summary |= {name: value for name, value in vars(result).items() if name != "folder"}
        if tally.thinned:
            summary["notes"].append(f"The front had over {LARGEST_FRONT:,} designs, and was thinned evenly.")
        if begun is not None:
            begun.folder.finish(begun.store, summary, tally)
            if plot is not None:
                begun.folder.write_plot(lambda path: plot(study, tally, summary, path))
    return result, summary


def with_confidence(plan: SweepPlan, draws: Draws) -> SweepPlan:
    """Return the plan with its limits tightened, if its goal asks for a confidence."""
    if plan.study.goal.confidence is None:
        return plan
    pilot = _pilot(plan)
    return dataclasses.replace(plan, study=dataclasses.replace(plan.study, goal=with_margins(draws, lambda _: pilot)))


def advice_on_length(study: Study) -> str:
    """Return a sentence for a full grid whose sweep would take long, and otherwise nothing."""
    points = plan_of(study).points
    if study.sample is not None or points < LONG_S * USUAL_POINTS_PER_S:
        return ""
    return f"This sweep of {points:,} designs may take {points / USUAL_POINTS_PER_S / 60:,.0f} minutes. {_EXACT}"


def _pilot(plan: SweepPlan) -> Columns:
    """A sample of the sweep's points, or all of them. It is the same whenever the sweep is run or resumed."""
    study = dataclasses.replace(plan.study, axes=plan.space.axes, sample=(PILOT_POINTS, 0))
    pilot = plan if plan.points <= PILOT_POINTS else plan_of(study)
    runner = PartRunner(pilot, None)
    return joined([runner(part).tally.sample for part in pilot.parts()])


class _Begun(NamedTuple):
    folder: ResultFolder
    store: PartStore
    resumed: dict[int, int]
    """The points of each part that an earlier run left whole, by the part's number."""


def _begin(plan: SweepPlan, out: Path, described: Mapping[str, Any], overwrite: bool) -> _Begun:
    study = plan.study
    run = {"keep": study.keep, "part_points": plan.part_points, "metrics": list(study.metrics)}
    run |= {"components": list(REGISTERED.components)} if REGISTERED.components else {}  # they number the bottlenecks
    folder = ResultFolder(out, study, described, overwrite, run | {"version": version("perfmodel")})
    store = folder.store([each.choices for each in study.variants], keep_points=study.keep == "all")
    earlier = plan.parts() if folder.resuming else ()
    resumed = {part.number: part.points for part in earlier if store.is_whole(part.number)}
    remaining = plan.points - sum(resumed.values())
    if study.keep == "all" and remaining * _point_bytes(study) > (free := folder.free_bytes()):
        raise InputError(
            f"{_estimate(plan, remaining)} {out} has {free / 1e9:,.1f} GB free. Take fewer steps, a "
            "sample with --samples, or only the front and the best points with --keep front. " + _EXACT
        )
    folder.begin(store, resumed)
    return _Begun(folder, store, resumed)


def _evaluate(
    plan: SweepPlan, draws: Draws, begun: _Begun | None, pool: Cluster | Threads, report: Progress
) -> tuple[SweepResult, Tally]:
    study, tallies, points, (compile_s, evaluate_s, write_s) = plan.study, list[Tally](), 0, (0.0, 0.0, 0.0)
    report(0, plan.points)
    with closing(_all_parts(plan, begun, pool)) as parts:
        for done in parts:
            if len(tallies) == _TALLIES_MERGED_AT_ONCE:
                tallies = [merged(study.goal, tallies)]
            tallies.append(done.tally)
            compile_s += done.compile_s
            evaluate_s += done.evaluate_s
            write_s += done.write_s
            report(points := points + done.part.points, plan.points)
    tally, resumed_points = merged(study.goal, tallies), sum(begun.resumed.values()) if begun else 0
    candidates = ranked(study, joined([tally.best, tally.front, tally.sample]))
    # The sample stands in only where the leaders all fail the goal's confidence.
    best = leaders(study, draws, tally.best, BEST_KEPT) or leaders(study, draws, candidates, 1)
    result = SweepResult(
        folder=begun.folder.path if begun else None,
        points=plan.points,
        fitting=tally.fitting,
        feasible=tally.feasible,
        best=best,
        bottlenecks=tally.bottlenecks,
        points_per_s=(plan.points - resumed_points) * pool.workers / max(evaluate_s, 1e-9),
        compile_s=compile_s / pool.workers,
        write_s=write_s / pool.workers,
        resumed_points=resumed_points,
        front_points=len(tally.front["fits"]),
        front=listed_front(study, tally),
        uncertainty=None,
        buildable_points=tally.buildable,
        designs=distinct(study, draws, candidates),
        objectives=[each.metric for each in study.goal.objectives],
        best_within_standards=next(iter(leaders(study, draws, tally.best_standard, 1)), None),
    )
    return result, tally


def _all_parts(plan: SweepPlan, begun: _Begun | None, pool: Cluster | Threads) -> Generator[Done, None, None]:
    """In order, so that the results do not depend on where the parts ran or on how often the sweep was stopped."""
    store, resumed = (begun.store, begun.resumed) if begun else (None, {})
    runner, wanted = PartRunner(plan, store), (part for part in plan.parts() if part.number not in resumed)
    with closing(pool.run(runner, wanted)) as running:
        for part in plan.parts():
            yield Done(part, store.tally(part.number)) if store and part.number in resumed else next(running)
            if store and not store.has(part.number):
                raise InputError(f"a worker's files do not show in {store.unfinished.parent}. Give a shared folder.")


def _point_bytes(study: Study) -> int:
    return 4 * (len(study.axes) + len(study.metrics)) + 2


def _estimate(plan: SweepPlan, points: int) -> str:
    size_gb, hours = points * _point_bytes(plan.study) / 1e9, points / USUAL_POINTS_PER_S / 3600
    return (
        f"{plan.study.place}: its {points:,} points would take about {size_gb:,.1f} GB, "
        f"and {hours:,.{1 if hours > 1 else 3}f} hours on two cores."
    )
