"""Runs a tape on NumPy, with nothing to compile."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from perfmodel.tape.operations import ON_ARRAYS, ON_SCALARS, Tape

BLOCK_POINTS = 2**13
"""Longer arrays go through in blocks, whose intermediate values stay in the cache."""


class Interpreter:
    """For a `runnable` tape. An operation on values that all points share is done once."""

    def __init__(self, tape: Tape) -> None:
        """A slot is used again once its value is no longer needed, so memory does not grow with the tape."""
        rows = [row for row in tape.needed(tape.outputs) if len(tape.operations[row]) > 1]
        slots = {row: slot for slot, row in enumerate([*tape.inputs, *tape.constants])}
        last_use = {operand: row for row in rows for operand in tape.operations[row][1:]}
        last_use |= dict.fromkeys([*slots, *tape.outputs], -1)
        self._steps, free, size = list[tuple[Any, ...]](), list[int](), len(slots)
        for row in rows:
            kind, *operands = tape.operations[row]
            places = [slots[each] for each in operands]
            free += {slots[each] for each in operands if last_use[each] == row}
            slots[row], size = (free.pop(), size) if free else (size, size + 1)
            self._steps.append((kind, slots[row], *places, *[-1] * (3 - len(places))))
        self._rest = [*tape.constants.values(), *[None] * (size - len(tape.inputs) - len(tape.constants))]
        self._outputs = [slots[row] for row in tape.outputs]

    def __len__(self) -> int:
        return len(self._steps)

    def __call__(self, inputs: Sequence[Any], points: int | None = None) -> np.ndarray:
        """Return the outputs as float32: a vector, or outputs by points. Each input is a float32 or a vector."""
        with np.errstate(all="ignore"):
            if points is None:
                return np.array(self._run(inputs, ON_SCALARS), np.float32)
            results = np.empty((len(self._outputs), points), np.float32)
            for first in range(0, points, BLOCK_POINTS):
                block = slice(first, first + BLOCK_POINTS)
                found = self._run([each[block] if each.ndim else each for each in inputs], ON_ARRAYS)
                for result, values in zip(results, found, strict=True):
                    result[block] = values
            return results

    def _run(self, inputs: Sequence[Any], functions: dict[str, Any]) -> list[Any]:
        values = [*inputs, *self._rest]
        for kind, result, first, second, third in self._steps:
            if second < 0:
                values[result] = functions[kind](values[first])
            elif third < 0:
                values[result] = functions[kind](values[first], values[second])
            else:
                values[result] = functions[kind](values[first], values[second], values[third])
        return [values[slot] for slot in self._outputs]
