"""Copies of a tape, without what its outputs or its consumer do not need."""

import copy
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from perfmodel.tape.elementary import exponential, logarithm
from perfmodel.tape.operations import TRANSPARENT, Row, Tape

_EXPANSIONS = {"exp": exponential, "log": logarithm}


def runnable(tape: Tape, outputs: Sequence[Row] | None = None) -> Tape:
    """Return the tape as `interpreter` and `native` take it, without marks, and with only operations that IEEE 754
    defines to the bit. Both then give the very same results, so a caller may pass from one to the other.
    """
    return _copied(tape, tape.outputs if outputs is None else outputs, {}, for_running=True)


def with_monotonic_calls(tape: Tape, outputs: Sequence[Row], fixed: Mapping[Row, Any] | None = None) -> Tape:
    """Return the tape without what only a gradient needs. The inputs in `fixed` become constants."""
    return _copied(tape, outputs, fixed or {}, for_running=False)


def hoisted(tape: Tape, varying: Collection[int]) -> tuple[Tape, Tape]:
    """Split a `runnable` tape, of which only the inputs at these places differ from point to point.

    The first part works out, from the other inputs, what all points share. The second takes that and then the varying
    inputs, and gives the outputs.
    """
    moving, rows = {tape.inputs[place] for place in varying}, tape.needed(tape.outputs)
    for row in rows:
        if not moving.isdisjoint(tape.operations[row][1:]):
            moving.add(row)
    used = [*(each for row in rows if row in moving for each in tape.operations[row][1:]), *tape.outputs]
    handed = [row for row in dict.fromkeys(used) if row not in moving and row not in tape.constants]
    once, loop = copy.copy(tape), Tape()
    once.inputs, once.outputs = [row for row in tape.inputs if row not in moving], handed
    new = {row: loop.input() for row in (*handed, *(tape.inputs[place] for place in sorted(varying)))}
    new |= {row: loop("lt", loop.zero, new[row]) for row in handed if tape.is_test(row)}
    new |= {row: loop.constant(value) for row, value in tape.constants.items()}
    for row in (row for row in rows if row in moving and row not in new):
        kind, *operands = tape.operations[row]
        new[row] = loop.append((kind, *[new[each] for each in operands]))
    loop.outputs = [new[row] for row in tape.outputs]
    return once, loop


def _copied(tape: Tape, outputs: Sequence[Row], fixed: Mapping[Row, Any], *, for_running: bool) -> Tape:
    result = Tape()
    new = {row: result.constant(fixed[row]) if row in fixed else result.input() for row in tape.inputs}
    for row in tape.needed(outputs, with_calls=not for_running):
        kind, *operands = tape.operations[row]
        if row in new:
            continue
        if kind == "constant":
            new[row] = result.constant(tape.constants[row])
        elif kind == "mark" and not for_running and (call := tape.calls[row]).signs:
            results = tuple(new[tape.operations[each][1]] for each in call.results)
            call = call._replace(arguments=tuple(new[each] for each in call.arguments), results=results)
            new.update(zip(tape.calls[row].results, result.marked(call), strict=True))
        elif kind in TRANSPARENT:
            new[row] = new[operands[0]]
        elif for_running and kind in _EXPANSIONS:
            new[row] = _EXPANSIONS[kind](result, new[operands[0]])
        else:
            new[row] = result(kind, *[new[each] for each in operands])
    result.outputs = [new[row] for row in outputs]
    return result
