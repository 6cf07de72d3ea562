"""Chooses between interpreting a tape and compiling it."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from perfmodel.tape.interpreter import Interpreter
from perfmodel.tape.operations import Row, Tape
from perfmodel.tape.rewriting import hoisted, runnable

COMPILING_S, COMPILING_S_PER_OPERATION = 0.05, 4e-5
"""About what LLVM takes to load, and for each operation."""
_CALL_S, _POINT_S = 1e-6, 4e-10
"""About what NumPy takes for each operation on an array, and for each of its points."""


class Runner:
    """Interprets a tape until that has taken as long as compiling would, which at most doubles the best possible total.

    Both ways give the same results. A caller that knows of `calls` to come gets the compiled loop at once if they pay.
    """

    def __init__(self, tape: Tape, outputs: Sequence[Row] | None = None, calls: int = 1) -> None:
        self._tape, self._calls = runnable(tape, outputs), calls
        self._interpreter, self._spent_s = Interpreter(self._tape), 0.0
        self._loops: dict[tuple[int, ...], Callable[[Sequence[Any]], np.ndarray]] = {}

    def __call__(self, inputs: Sequence[Any], points: int | None = None) -> np.ndarray:
        """As `Interpreter` does."""
        varying = () if points is None else tuple(place for place, each in enumerate(inputs) if each.ndim)
        length = len(self._interpreter)
        ahead_s = 0.0 if points is None else self._calls * length * (_CALL_S + points * _POINT_S)
        if varying not in self._loops and self._spent_s + ahead_s > COMPILING_S + length * COMPILING_S_PER_OPERATION:
            self._loops[varying], self._spent_s = self._compiled(varying), 0.0
        if varying in self._loops:
            return self._loops[varying](inputs)
        started, results = time.perf_counter(), self._interpreter(inputs, points)
        self._spent_s += time.perf_counter() - started
        return results

    def _compiled(self, varying: tuple[int, ...]) -> Callable[[Sequence[Any]], np.ndarray]:
        from perfmodel.tape.native import NativeLoop

        if not varying:
            whole = NativeLoop(self._tape)
            return lambda inputs: whole(np.array(inputs, np.float32)[:, None])[:, 0]
        first, second = hoisted(self._tape, varying)
        once, loop = Interpreter(first), NativeLoop(second, len(first.outputs))
        return lambda inputs: loop([inputs[at] for at in varying], once([each for each in inputs if not each.ndim]))
