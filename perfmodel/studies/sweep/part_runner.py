"""Evaluates a sweep's parts and stores them, in this process or on a worker."""

import threading
import time
from typing import NamedTuple

import numpy as np

from perfmodel.studies.designs.evaluator import Evaluator
from perfmodel.studies.results.part_store import PartStore
from perfmodel.studies.results.tally import SAMPLE_POINTS, Tally, tally_of
from perfmodel.studies.sweep.parts import SweepPart, SweepPlan

_COMPILING = threading.Lock()


class Done(NamedTuple):
    part: SweepPart
    tally: Tally
    compile_s: float = 0.0
    evaluate_s: float = 0.0
    write_s: float = 0.0


class PartRunner:
    """Several threads may call it. It keeps the last two variants' compiled models, as parts come nearly in order."""

    def __init__(self, plan: SweepPlan, store: PartStore | None) -> None:
        self._plan, self._store = plan, store
        self._evaluators: dict[int, Evaluator] = {}

    def __call__(self, part: SweepPart, threads: int = 1, stop: threading.Event | None = None) -> Done:
        study, started = self._plan.study, time.perf_counter()
        evaluator = self._evaluator(part.variant)
        compiled = time.perf_counter()
        columns = evaluator.evaluate(part.first_index, part.points, threads, stop)
        columns = study.goal.judged(columns) | {"variant": np.full(part.points, part.variant, np.uint8)}
        tally = tally_of(study.goal, columns, self._sampled(part))
        evaluated = time.perf_counter()
        if self._store is not None:
            self._store.write(part.number, columns, tally)
        return Done(part, tally, compiled - started, evaluated - compiled, time.perf_counter() - evaluated)

    def _evaluator(self, variant: int) -> Evaluator:
        with _COMPILING:
            if variant not in self._evaluators:
                study, self._evaluators = self._plan.study, dict(list(self._evaluators.items())[-1:])
                self._evaluators[variant] = Evaluator(study.variants[variant], self._plan.space, study.metrics)
            return self._evaluators[variant]

    def _sampled(self, part: SweepPart) -> np.ndarray:
        """One at random from each of some equal stretches. They are the same whoever evaluates the part."""
        draw = np.random.default_rng(part.number)
        size = min(part.points, int(part.points * SAMPLE_POINTS / self._plan.points + draw.random()))
        edges = np.arange(size + 1) * part.points // max(size, 1)
        return edges[:-1] + (draw.random(size) * np.diff(edges)).astype(int)
