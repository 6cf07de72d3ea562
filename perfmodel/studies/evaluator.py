"""Evaluates any run of a study's points with one compiled `jit(vmap(predict))`."""

import os
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jax import Array

from perfmodel.components.numerics import computed_once
from perfmodel.engine.prediction import Prediction, predict
from perfmodel.studies.space import Study

Columns = dict[str, np.ndarray]

CPU_CHUNK_POINTS = 2**15
"""Enough to hide the cost of a call; larger chunks were no faster."""
ACCELERATOR_CHUNK_POINTS = 2**20
OPERATORS_AT_FULL_CHUNK = 128
"""A longer list of operators gets smaller chunks, since each point holds arrays as long as the list."""


class Evaluator:
    """Compiles on construction. Columns are the axes, `time_s`, the metrics, `fits`, and `bottleneck` as an index."""

    def __init__(self, study: Study) -> None:
        self._study = study
        single = jax.eval_shape(predict, study.chip, study.workload)
        self.metrics = ["time_s", *single.metrics]
        self.chunk_points = min(points_per_chunk(single), study.space.points)
        self._compiled = jax.jit(self._chunk).lower(study.space.origin(0)).compile()

    def _chunk(self, origin: Array) -> dict[str, Array]:
        def row(values: dict[str, Array]) -> dict[str, Array]:
            result = predict(*self._study.design(values))
            return {
                "time_s": result.time_s,
                **result.metrics,
                "fits": result.fits,
                "bottleneck": result._bottleneck_index,
            }

        designs = self._study.space.designs(origin, self.chunk_points)
        designs = {path: computed_once(values) for path, values in designs.items()}
        return designs | jax.vmap(row)(designs)

    def buffers(self, points: int) -> Columns:
        """Room for `points` rows, to be used for one run after another."""
        names = [*self._study.space.axes, *self.metrics, "fits", "bottleneck"]
        return {name: np.empty(points, self._compiled.out_info[name].dtype) for name in names}

    def fill(self, buffers: Columns, first_index: int, points: int) -> Columns:
        """Evaluate `points` points from `first_index` into the start of `buffers`, and return that part."""

        def run(start: int) -> None:
            stop = min(start + self.chunk_points, points)
            for name, values in self._compiled(self._study.space.origin(first_index + start)).items():
                buffers[name][start:stop] = np.asarray(values)[: stop - start]

        with ThreadPoolExecutor(usable_cores() if jax.default_backend() == "cpu" else 2) as pool:
            list(pool.map(run, range(0, points, self.chunk_points)))
        return {name: values[:points] for name, values in buffers.items()}


def points_per_chunk(single: Prediction) -> int:
    """How many designs like `single` to evaluate in one call."""
    points = CPU_CHUNK_POINTS if jax.default_backend() == "cpu" else ACCELERATOR_CHUNK_POINTS
    return min(points, points * OPERATORS_AT_FULL_CHUNK // len(single._operators))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
