"""Reverse-mode differentiation of a tape, by the same rules as JAX's, its functions' own derivatives included."""

from collections.abc import Iterator, Sequence

from perfmodel.tape.flatten import elements, shaped, walk
from perfmodel.tape.operations import Row, Tape

_WITHOUT_SLOPE = frozenset({"held", "floor", "ceil", "round", "float", "lt", "le", "eq", "and", "or", "not"})


def gradient(tape: Tape, result: Row, inputs: Sequence[Row]) -> list[Row]:
    """Append the operations that give d result / d input, and return their rows."""
    moving = set(inputs)
    for row, (kind, *operands) in enumerate(tape.operations[: result + 1]):
        if kind == "mark" and tape.calls[row].pullback:
            operands = list(tape.calls[row].arguments)
        if kind not in _WITHOUT_SLOPE and not moving.isdisjoint(operands):
            moving.add(row)
    cotangents = {result: tape.one}
    for row in sorted(moving.difference(inputs), reverse=True):
        for operand, amount in _passed_back(tape, row, cotangents, moving):
            cotangents[operand] = tape("add", cotangents.get(operand, tape.zero), amount)
    return [cotangents.get(row, tape.zero) for row in inputs]


def _passed_back(tape: Tape, row: Row, cotangents: dict[Row, Row], moving: set[Row]) -> Iterator[tuple[Row, Row]]:
    """Yield what the operation adds to the cotangent of each of its operands that moves with the inputs."""
    kind, *operands = tape.operations[row]
    if kind == "mark" and (call := tape.calls[row]).pullback:
        if row == call.results[0] and not cotangents.keys().isdisjoint(call.results):  # the others are complete by now
            jaxpr, given = (
                call.pullback(),
                [*call.arguments, *(cotangents.get(each, tape.zero) for each in call.results)],
            )
            amounts = elements(walk(tape, jaxpr, shaped(given, jaxpr.in_avals)))
            yield from (each for each in zip(call.arguments, amounts, strict=True) if each[0] in moving)
    elif (cotangent := cotangents.get(row, tape.zero)) != tape.zero:
        for place, operand in enumerate(operands):
            if operand in moving:
                yield operand, _scaled(tape, row, place, cotangent)


def _scaled(tape: Tape, row: Row, place: int, cotangent: Row) -> Row:
    """Return the cotangent times the slope of a row in one of its operands."""
    kind, *operands = tape.operations[row]
    first, last, own, other = operands[0], operands[-1], operands[place], operands[-1 - place]

    def where(test: Row, *, holds: bool) -> Row:
        return tape("select", test, *((cotangent, tape.zero) if holds else (tape.zero, cotangent)))

    match kind, place:
        case ("add" | "mark", _) | ("sub" | "rem", 0):
            return cotangent
        case "sub" | "neg", _:
            return tape("neg", cotangent)
        case "mul", _:
            return tape("mul", cotangent, other)
        case "div", _:
            return (
                tape("div", cotangent, last)
                if place == 0
                else tape("neg", tape("mul", tape("div", cotangent, last), row))
            )
        case "sqrt", _:
            return tape("mul", cotangent, tape("div", tape.constant(0.5), row))
        case "exp", _:
            return tape("mul", cotangent, row)
        case "log", _:
            return tape("div", cotangent, own)
        case "abs", _:
            return tape("select", tape("le", tape.zero, own), cotangent, tape("neg", cotangent))
        case "select", _:
            return where(first, holds=place == 1)
        case "larger", _:
            return where(tape("lt", last, first), holds=place == 0)
        case "smaller", _:
            return where(tape("le", first, last), holds=place == 0)
        case "max" | "min", _:  # a tie shares it
            share = tape("select", tape("eq", first, last), tape.constant(0.5), tape("float", tape("eq", own, row)))
            return tape("mul", cotangent, share)
        case "rem", _:
            return tape("mul", cotangent, tape("div", tape("sub", row, first), last))
        case "pow", 0:
            return tape("mul", cotangent, tape("mul", last, tape("pow", first, tape("sub", last, tape.one))))
    assert kind == "pow", kind
    return tape(
        "mul", cotangent, tape("mul", row, tape("log", tape("select", tape("eq", first, tape.zero), tape.one, first)))
    )
