"""How the answer to a user's question depends on the uncertain parameters: a row of slopes for each of its parts."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from perfmodel.core.errors import InputError
from perfmodel.hardware.chip import Chip, origin_of
from perfmodel.operators.program import Workload
from perfmodel.software.terms import work_kind_of
from perfmodel.studies.designs.study import Study
from perfmodel.studies.fitting.sensitivity import ends_of, slopes_of
from perfmodel.studies.fitting.unknowns import FreeParameter
from perfmodel.studies.search.optimize import run_optimize
from perfmodel.studies.sweep.run import run_sweep
from perfmodel.studies.whatif.variants import log_times_of

SEARCH_EVALUATIONS = 4000


def workload_slopes(chip: Chip, workload: Workload, unknowns: Sequence[FreeParameter]) -> np.ndarray:
    """Return one row, for the logarithm of the workload's time."""
    return slopes_of(_in_use(chip, unknowns), partial(log_times_of, chip, workload))[None]


def study_slopes(study: Study, unknowns: Sequence[FreeParameter]) -> np.ndarray:
    """Return a row for the logarithm of the winner's first objective, and one for its ratio to each rival's."""
    designs, metric = _best_designs(study), study.goal.objectives[0].metric
    decided = {*study.axes, *study.derived}
    moved = {
        column: each
        for column, each in enumerate(_in_use(study.chip, unknowns))
        if each is not None and each.path not in decided
    }
    held, settings = study.chip.parameters(), 2 * len(moved)
    values = {each.path: np.full(settings, held[each.path], np.float32) for each in moved.values()}
    distances = np.zeros(len(moved))
    for place, each in enumerate(moved.values()):
        values[each.path][2 * place], values[each.path][2 * place + 1], distances[place] = ends_of(each)
    slopes = np.zeros((len(designs), len(unknowns)))
    for row, design in enumerate(designs if moved else ()):
        own = {path: np.full(settings, design[path], np.float32) for path in study.axes}
        found = np.asarray(study.variant_of(design).on_tape.over(values | own)[metric], float)
        logs = np.log(np.maximum(np.abs(found), 1e-30))
        slopes[row, list(moved)] = (logs[1::2] - logs[::2]) / distances
    return np.vstack([slopes[:1], slopes[1:] - slopes[:1]])


def _best_designs(study: Study) -> list[dict[str, Any]]:
    if study.axes:
        designs = run_optimize(study, None, SEARCH_EVALUATIONS, 0, uncertainty=False)[0].designs
    else:
        designs = run_sweep(dataclasses.replace(study, sample=None), None)[0].designs
    if not designs:
        raise InputError(f"{study.place}: no design is feasible, so it has no winner to narrow. Relax its limits.")
    return designs


def _in_use(chip: Chip, unknowns: Sequence[FreeParameter]) -> list[FreeParameter | None]:
    """A term of a profile that the question does not run under has no effect on its answer."""
    origin, present = origin_of(chip), chip.parameters()
    profiles = {each.path: (kind := work_kind_of(each.path)) and origin.software(kind) for each in unknowns}
    return [each if each.path in present and each.profile == profiles[each.path] else None for each in unknowns]
