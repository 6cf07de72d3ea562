"""Copies of a tape, without what its outputs or its consumer do not need."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from perfmodel.tape.cancelling import Cancelling
from perfmodel.tape.elementary import exponential, logarithm
from perfmodel.tape.operations import TRANSPARENT, Row, Tape


def runnable(tape: Tape, outputs: Sequence[Row] | None = None) -> Tape:
    """Return the tape as `interpreter` and `native` take it, without marks, and with only operations that IEEE 754
    defines to the bit. Both then give the very same results, so a caller may pass from one to the other.
    """
    result = Tape()
    rules = {"exp": partial(exponential, result), "log": partial(logarithm, result)}
    return _copied(tape, tape.outputs if outputs is None else outputs, result, rules, with_calls=False)


def with_sums_cancelled(tape: Tape, outputs: Sequence[Row]) -> Tape:
    """Return the tape as `enclosure` takes it: with only the marks of monotonic calls, and with its sums rewritten."""
    cancelling = Cancelling(result := Tape())
    return _copied(
        tape, outputs, result, {kind: partial(cancelling.sum, kind) for kind in ("add", "sub")}, with_calls=True
    )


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


def _copied(
    tape: Tape, outputs: Sequence[Row], result: Tape, rules: Mapping[str, Callable[..., Row]], *, with_calls: bool
) -> Tape:
    """`rules` stand in for some kinds of operation."""
    new = {row: result.input() for row in tape.inputs}
    for row in tape.needed(outputs, with_calls=with_calls):
        kind, *operands = tape.operations[row]
        if row in new:
            continue
        if kind == "constant":
            new[row] = result.constant(tape.constants[row])
        elif kind == "mark" and with_calls and (call := tape.calls[row]).signs:
            results = tuple(new[tape.operations[each][1]] for each in call.results)
            call = call._replace(arguments=tuple(new[each] for each in call.arguments), results=results)
            new.update(zip(tape.calls[row].results, result.marked(call), strict=True))
        elif kind in TRANSPARENT:
            new[row] = new[operands[0]]
        elif kind in rules:
            new[row] = rules[kind](*[new[each] for each in operands])
        else:
            new[row] = result(kind, *[new[each] for each in operands])
    result.outputs = [new[row] for row in outputs]
    return result
