"""Turns a tape into one that bounds its results over a box of inputs, by interval arithmetic (Moore, 1966).

A number has a lowest and a highest value, and a test whether it surely and whether it possibly holds. A NaN bound
says nothing, so that a comparison with it is never sure. Where a result itself may be NaN, both of its bounds are.
The bounds use the tape's own float32 operations, which are monotonic, so they are not rounded outwards. Only sums that
were rewritten and functions that were declared monotonic can pass them, by rounding errors.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from perfmodel.core.monotonic import EITHER, RISES
from perfmodel.tape.flatten import elements, walk
from perfmodel.tape.operations import ON_SCALARS, Row, Tape, TapeCall
from perfmodel.tape.rewriting import with_sums_cancelled


class Bounds(NamedTuple):
    low: Row
    high: Row


def enclosure(tape: Tape, outputs: Sequence[Row], widest: Sequence[tuple[float, float]]) -> tuple[Tape, list[Bounds]]:
    """Return a tape whose inputs are the lowest of each input and then the highest, and the bounds of `outputs` on it.

    It holds for boxes within `widest`. What is settled there already, such as a sign, costs nothing in each box.
    """
    source = with_sums_cancelled(tape, outputs)
    encloser, lows, highs = _Encloser(), *zip(*widest, strict=True)
    known = dict(
        zip(source.inputs, map(Bounds, [*map(encloser.input, lows)], [*map(encloser.input, highs)]), strict=True)
    )
    for row in source.needed(source.outputs, with_calls=True):
        kind, *operands = source.operations[row]
        if kind == "constant":
            known[row] = Bounds(*[encloser.tape.constant(source.constants[row])] * 2)
        elif kind == "mark":
            call = source.calls[row]
            known[row] = encloser.call(call, [known[each] for each in call.arguments]) or known[operands[0]]
        elif operands:
            known[row] = encloser.operation(kind, [known[each] for each in operands], len({*operands}) == 1)
    return encloser.tape, [known[row] for row in source.outputs]


class _Encloser:
    """Appends bounds to a tape, and follows each row's value on the widest box, inside which every other lies."""

    def __init__(self) -> None:
        self.tape, self._values, self._signed = Tape(), list[Any](), set[Row]()
        self._nan = self.tape.constant(math.nan)

    def input(self, widest: float) -> Row:
        self._value(len(self.tape.operations) - 1)
        self._values.append(np.float32(widest))
        return self.tape.input()

    def _value(self, row: Row) -> Any:
        values, tape = self._values, self.tape
        while len(values) <= row:
            kind, *operands = tape.operations[len(values)]
            with np.errstate(all="ignore"):
                known = tape.constants[len(values)] if kind == "constant" else values[operands[0]]
                values.append(ON_SCALARS[kind](*(values[each] for each in operands)) if kind in ON_SCALARS else known)
        return values[row]

    def _is_positive(self, bounds: Bounds) -> bool:
        """Whether its lower bound is never negative. It may be zero, or unknown."""
        return bounds.low in self._signed or self._value(bounds.low) >= 0

    def _positive(self, low: Row, high: Row) -> Bounds:
        self._signed.add(low)
        return Bounds(low, high)

    def _is_known(self, row: Row) -> bool:
        return bool(np.isfinite(self._value(row)))

    def _extreme(self, kind: str, first: Row, second: Row) -> Row:
        """Return the "max" or "min", which is NaN if either is. One instruction does that if the first never is."""
        first, second = (second, first) if self._is_known(second) else (first, second)
        return self.tape({"max": "larger", "min": "smaller"}[kind] if self._is_known(first) else kind, first, second)

    def _unless(self, is_safe: Row, bounds: Bounds) -> Bounds:
        """Return the bounds, or none where a test fails. One that holds on the widest box holds in all."""
        if self._value(is_safe):
            return bounds
        return Bounds(*(self.tape("select", is_safe, each, self._nan) for each in bounds))

    def call(self, call: TapeCall, arguments: Sequence[Bounds]) -> Bounds | None:
        """Return a monotonic function's values at two corners, or None if its claim does not cover the box."""
        tape, signs = self.tape, call.signs or ()
        if len(call.results) > 1 or any(s == EITHER and e.low != e.high for s, e in zip(signs, arguments, strict=True)):
            return None
        floored = [
            each if sign == EITHER or self._value(each.low) >= 0
            else Bounds(tape("larger", each.low, tape.zero), self._extreme("max", each.high, tape.zero))
            for sign, each in zip(signs, arguments, strict=True)
        ]  # fmt: skip
        ends = []
        for side in (False, True):
            corner = [each[side == (sign == RISES)] for sign, each in zip(signs, floored, strict=True)]
            total = tape.zero
            for row in (row for row in corner if not self._is_known(row)):
                total = tape("add", total, row)
            is_finite = tape("lt", total, tape.constant(math.inf))  # a maximum inside would swallow a NaN
            ends.append(tape("select", is_finite, elements(walk(tape, call.jaxpr, corner))[0], self._nan))
        return Bounds(*ends)

    def operation(self, kind: str, operands: Sequence[Bounds], of_one_row: bool) -> Bounds:
        tape, first, last = self.tape, operands[0], operands[-1]
        if all(each.low == each.high for each in operands):
            return Bounds(*[tape(kind, *(each.low for each in operands))] * 2)
        match kind:
            case "add":
                bounds = Bounds(tape(kind, first.low, last.low), tape(kind, first.high, last.high))
                return self._positive(*bounds) if self._is_positive(first) and self._is_positive(last) else bounds
            case "sub":
                return Bounds(tape(kind, first.low, last.high), tape(kind, first.high, last.low))
            case "neg" | "not":
                return Bounds(tape(kind, first.high), tape(kind, first.low))
            case "mul":
                return self._product(*[self._size(first)] * 2) if of_one_row else self._product(first, last)
            case "div":
                return self._quotient(first, last)
            case "abs":
                return self._size(first)
            case "sqrt" | "log":
                bounds = Bounds(tape(kind, first.low), tape(kind, first.high))
                bounds = bounds if self._is_positive(first) else self._unless(tape("le", tape.zero, first.low), bounds)
                return self._positive(*bounds) if kind == "sqrt" else bounds
            case "floor" | "ceil" | "round" | "exp" | "float":
                bounds = Bounds(tape(kind, first.low), tape(kind, first.high))
                return self._positive(*bounds) if kind in ("exp", "float") or self._is_positive(first) else bounds
            case "and" | "or":
                return Bounds(tape(kind, first.low, last.low), tape(kind, first.high, last.high))
            case "lt" | "le":
                never = tape("le" if kind == "lt" else "lt", last.high, first.low)
                return self._test(tape(kind, first.high, last.low), never)
            case "eq":
                surely = tape("and", tape("le", first.high, last.low), tape("le", last.high, first.low))
                return self._test(
                    surely, tape("or", tape("lt", first.high, last.low), tape("lt", last.high, first.low))
                )
            case "select":
                return self._selection(*operands)
            case "larger" | "max" | "smaller" | "min":
                return self._maximum(kind, first, last)
            case "rem":
                return self._remainder(first, last)
        assert kind == "pow", kind
        return self._unless(tape("le", tape.zero, first.low), self._corners(kind, first, last))

    def _test(self, surely: Row, never: Row) -> Bounds:
        if self._value(surely) or self._value(never):
            return Bounds(*[self.tape.constant(self._value(surely))] * 2)
        return Bounds(surely, self.tape("not", never))

    def _size(self, value: Bounds) -> Bounds:
        tape = self.tape
        if self._is_positive(value):
            return value
        low = tape("larger", tape("larger", value.low, tape("neg", value.high)), tape.zero)
        return Bounds(low, self._extreme("max", value.high, tape("neg", value.low)))

    def _corners(self, kind: str, first: Bounds, second: Bounds) -> Bounds:
        low, *others = dict.fromkeys(self.tape(kind, one, other) for one in first for other in second)
        high = low
        for corner in others:
            low, high = self._extreme("min", low, corner), self._extreme("max", high, corner)
        return Bounds(low, high)

    def _product(self, first: Bounds, second: Bounds) -> Bounds:
        tape = self.tape
        if self._is_positive(first) and self._is_positive(second):
            return self._positive(tape("mul", first.low, second.low), tape("mul", first.high, second.high))
        factor, other = (first, second) if self._is_positive(first) else (second, first)
        if not self._is_positive(factor):
            return self._corners("mul", first, second)
        low = self._extreme("min", *(tape("mul", other.low, each) for each in factor))
        return Bounds(low, self._extreme("max", *(tape("mul", other.high, each) for each in factor)))

    def _quotient(self, dividend: Bounds, divisor: Bounds) -> Bounds:
        tape, is_above_zero = self.tape, self.tape("lt", self.tape.zero, divisor.low)
        if self._is_positive(dividend) and self._is_positive(divisor):
            bounds = Bounds(tape("div", dividend.low, divisor.high), tape("div", dividend.high, divisor.low))
            return self._positive(*self._unless(tape("or", is_above_zero, tape("lt", tape.zero, dividend.low)), bounds))
        return self._unless(
            tape("or", is_above_zero, tape("lt", divisor.high, tape.zero)), self._corners("div", dividend, divisor)
        )

    def _remainder(self, dividend: Bounds, divisor: Bounds) -> Bounds:
        """It is exact at a point, and otherwise known only to be no larger than the divisor."""
        tape = self.tape
        is_point = tape("and", tape("eq", *dividend), tape("eq", *divisor))
        exact, most = tape("rem", dividend.low, divisor.low), self._size(divisor)
        least = tape.zero if self._is_positive(dividend) else tape("neg", most.high)
        anywhere = self._unless(tape("lt", tape.zero, most.low), Bounds(least, most.high))
        return Bounds(*(tape("select", is_point, exact, each) for each in anywhere))

    def _selection(self, test: Bounds, first: Bounds, second: Bounds) -> Bounds:
        tape, ends = self.tape, []
        for kind, one, other in zip(("min", "max"), first, second, strict=True):
            if_unsure = (
                other if test.low == test.high else tape("select", test.high, self._extreme(kind, one, other), other)
            )
            ends.append(tape("select", test.low, one, if_unsure))
        return self._positive(*ends) if self._is_positive(first) and self._is_positive(second) else Bounds(*ends)

    def _maximum(self, kind: str, first: Bounds, second: Bounds) -> Bounds:
        """One operand's lower bound is one of the maximum too. Where the other is NaN, `larger` takes its second."""
        is_larger = kind in ("larger", "max")
        for below, above in ((first, second), (second, first)):
            if self._value(below.high) <= self._value(above.low):
                return above if is_larger else below
        low, high = (self._extreme("max" if is_larger else "min", *ends) for ends in zip(first, second, strict=True))
        if kind == "larger":
            low = self.tape(kind, first.low, second.low)
        elif kind == "smaller":
            high = self.tape(kind, first.high, second.high)
        signs = self._is_positive(first) and (kind != "larger" or self._is_known(first.low)), self._is_positive(second)
        return self._positive(low, high) if (any if is_larger else all)(signs) else Bounds(low, high)
