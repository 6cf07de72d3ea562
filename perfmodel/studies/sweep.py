"""Sweeps a study: evaluates every point, streams them to Parquet, and keeps the best."""

import dataclasses
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from perfmodel.components.fields import plain_number
from perfmodel.engine.program import RESOURCES
from perfmodel.formats.documents import PathLike
from perfmodel.formats.study_file import describe_study, load_study
from perfmodel.formats.sweep_folder import SweepFolder
from perfmodel.studies.context import context
from perfmodel.studies.evaluator import Columns, Evaluator
from perfmodel.studies.space import WORKLOAD_PREFIX, Study, some_values
from perfmodel.studies.tally import Tally

PART_POINTS = 2**20


@dataclasses.dataclass(frozen=True)
class SweepResult:
    """The figures of `summary.json`. The points themselves are the Parquet files in `folder / "points"`."""

    folder: Path | None
    points: int
    fitting: int
    feasible: int
    """Designs that fit and meet the goal's limits."""
    best: list[dict[str, Any]]
    """Up to ten feasible designs, best first, with the columns of the Parquet files."""
    bottlenecks: dict[str, int]
    points_per_s: float
    """Evaluated and on the host; compiling and writing apart."""
    compile_s: float
    write_s: float
    """Writing the Parquet files and keeping the summary."""


Progress = Callable[[int, int], None]
Plotter = Callable[[Study, Tally, Path], None]


def sweep(
    study: PathLike | Mapping[str, Any],
    out: PathLike | None = None,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> SweepResult:
    """Sweep a study: a TOML file, a shipped example's name, or the same contents as a dict.

    With `out`, every point is written there; results of a different study are replaced only with `overwrite`.
    `progress` is called with the points done and their total.
    """
    return run_sweep(load_study(study), out, overwrite=overwrite, progress=progress)[0]


def run_sweep(
    study: Study,
    out: PathLike | None,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    plot: Plotter | None = None,
) -> tuple[SweepResult, dict[str, Any]]:
    """The result, and the summary that is stored with the points."""
    total, described = study.space.points, describe_study(study)
    folder = None if out is None else SweepFolder(Path(out), described, overwrite)
    report = progress or (lambda done, total: None)
    report(0, total)
    started = time.perf_counter()
    evaluator = Evaluator(study)
    compile_s = time.perf_counter() - started

    buffers, tally = evaluator.buffers(min(total, PART_POINTS)), Tally(study.goal, total)
    evaluate_s = write_s = 0.0
    with nullcontext() if folder is None else folder.writing(total * sum(each.itemsize for each in buffers.values())):
        for part, first_index in enumerate(range(0, total, PART_POINTS)):
            points = min(PART_POINTS, total - first_index)
            started = time.perf_counter()
            columns = evaluator.fill(buffers, first_index, points)
            evaluated = time.perf_counter()
            tally.add(columns)
            if folder is not None:
                folder.write_part(part, columns)
            evaluate_s += evaluated - started
            write_s += time.perf_counter() - evaluated
            report(first_index + points, total)
        result = SweepResult(
            None if folder is None else folder.path, total, tally.fitting, tally.feasible, _as_rows(tally.best),
            tally.bottlenecks, total / evaluate_s, compile_s, write_s,
        )  # fmt: skip
        summary = _summary(study, result) | {"study": described}
        if folder is not None:
            folder.write_summary(summary)
    if folder is not None and plot is not None:
        folder.write_plot(partial(plot, study, tally))
    return result, summary


def _summary(study: Study, result: SweepResult) -> dict[str, Any]:
    stated = context(study.chip, study.workload, {path: some_values(axis) for path, axis in study.space.axes.items()})
    stated["arguments"] = {
        name: value for name, value in stated["arguments"].items() if WORKLOAD_PREFIX + name not in study.space.axes
    }
    return stated | {name: value for name, value in vars(result).items() if name != "folder"}


def _as_rows(columns: Columns) -> list[dict[str, Any]]:
    return [
        {name: plain_number(values[row]) for name, values in columns.items() if values.dtype.kind == "f"}
        | {"fits": True, "bottleneck": list(RESOURCES)[columns["bottleneck"][row]]}
        for row in range(len(columns["fits"]))
    ]
