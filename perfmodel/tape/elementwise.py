"""JAX's element-wise primitives, as operations on one element."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from perfmodel.tape.elementary import exponential_less_one, logarithm_of_one_plus
from perfmodel.tape.operations import NotTapeableError, Row, Tape

Rule = Callable[..., Row]
"""From the tape and the operands' rows to the result's."""
_ROUND_TO_EVEN = 1
_LARGEST_MULTIPLIED_POWER = 16


def is_whole(dtype: Any) -> bool:
    return np.dtype(dtype).kind in "iu"


def _direct(kind: str) -> Rule:
    return lambda tape, *operands: tape(kind, *operands)


def _comparison(kind: str, *, swapped: bool = False) -> Rule:
    def compare(tape: Tape, *operands: Row) -> Row:
        numbers = [tape("float", each) if tape.is_test(each) else each for each in operands]
        return tape(kind, *(numbers[::-1] if swapped else numbers))

    return compare


def _truncated(tape: Tape, value: Row) -> Row:
    return tape("held", tape("select", tape("lt", value, tape.zero), tape("ceil", value), tape("floor", value)))


def _whole_power(tape: Tape, base: Row, exponent: int) -> Row:
    if exponent < 0:
        return tape("div", tape.one, _whole_power(tape, base, -exponent))
    if exponent < 2:
        return base if exponent else tape.one
    half = _whole_power(tape, base, exponent // 2)
    return tape("mul", tape("mul", half, half), base if exponent % 2 else tape.one)


def _power(tape: Tape, base: Row, exponent: Row) -> Row:
    known = float(tape.constants.get(exponent, math.nan))
    if known.is_integer() and abs(known) <= _LARGEST_MULTIPLIED_POWER:
        return _whole_power(tape, base, int(known))
    return tape("sqrt", base) if known == 0.5 else tape("pow", base, exponent)


def _inverse_hyperbolic_sine(tape: Tape, value: Row) -> Row:
    size = tape("abs", value)
    square = tape("mul", size, size)
    beyond = tape("div", square, tape("add", tape.one, tape("sqrt", tape("add", square, tape.one))))
    result = logarithm_of_one_plus(tape, tape("add", size, beyond))
    return tape("select", tape("lt", value, tape.zero), tape("neg", result), result)


def _hyperbolic_tangent(tape: Tape, value: Row) -> Row:
    """-(e^(-2|x|) - 1) / (e^(-2|x|) + 1), with the sign of x."""
    less_one = exponential_less_one(tape, tape("mul", tape("abs", value), tape.constant(-2)))
    negated = tape("div", less_one, tape("add", less_one, tape.constant(2)))
    return tape("select", tape("lt", value, tape.zero), negated, tape("neg", negated))


def _select(tape: Tape, which: Row, *cases: Row) -> Row:
    if tape.is_test(which):
        return tape("select", which, cases[-1], cases[0])
    return picked(tape, which, cases)


def picked(tape: Tape, index: Row, cases: Any) -> Row:
    """Return `cases[index]`, with an index beyond either end taken as that end."""
    chosen = cases[0]
    for place in range(1, len(cases)):
        chosen = tape("select", tape("le", tape.constant(place), index), cases[place], chosen)
    return chosen


_equal = _comparison("eq")
_RULES: dict[str, Rule] = {
    **{name: _direct(name) for name in "add sub mul div neg abs sqrt exp log floor ceil rem max min".split()},
    **dict.fromkeys(("stored", "copy", "copy_p", "real"), lambda tape, value: value),
    "add_any": _direct("add"),
    "stop_gradient": lambda tape, value: value if tape.is_test(value) else tape("held", value),
    "lt": _comparison("lt"),
    "le": _comparison("le"),
    "gt": _comparison("lt", swapped=True),
    "ge": _comparison("le", swapped=True),
    "lt_to": _comparison("lt"),
    "le_to": _comparison("le"),
    "eq": _equal,
    "ne": lambda tape, first, second: tape("not", _equal(tape, first, second)),
    "select_n": _select,
    "clamp": lambda tape, low, value, high: tape("min", tape("max", value, low), high),
    "square": lambda tape, value: tape("mul", value, value),
    "pow": _power,
    "rsqrt": lambda tape, value: tape("div", tape.one, tape("sqrt", value)),
    "exp2": lambda tape, value: tape("pow", tape.constant(2), value),
    "log2": lambda tape, value: tape("div", tape("log", value), tape.constant(math.log(2))),
    "expm1": exponential_less_one,
    "log1p": logarithm_of_one_plus,
    "tanh": _hyperbolic_tangent,
    "asinh": _inverse_hyperbolic_sine,
    "logistic": lambda tape, x: tape("div", tape.one, tape("add", tape.one, tape("exp", tape("neg", x)))),
    "is_finite": lambda tape, value: tape("lt", tape("abs", value), tape.constant(math.inf)),
    "sign": lambda tape, x: tape(
        "sub", tape("float", tape("lt", tape.zero, x)), tape("float", tape("lt", x, tape.zero))
    ),
}
_ON_TESTS: dict[str, Rule] = {
    **{name: _direct(name) for name in ("and", "or", "not")},
    "max": _direct("or"),
    "min": _direct("and"),
    "xor": _RULES["ne"],
}


def rule_for(name: str, params: Any, operand_type: Any, result_type: Any) -> Rule | None:
    """Return the rule of an element-wise primitive, or None for any other."""
    if name == "convert_element_type":
        return _conversion(np.dtype(operand_type), np.dtype(result_type))
    if name == "integer_pow":
        return functools.partial(_whole_power, exponent=params["y"])
    if name == "round" and params["rounding_method"] == _ROUND_TO_EVEN:
        return _direct("round")
    if name == "div" and is_whole(result_type):
        return lambda tape, first, second: tape("div", tape("sub", first, tape("rem", first, second)), second)
    return _ON_TESTS.get(name, _RULES.get(name)) if result_type == np.bool_ else _RULES.get(name)


def _conversion(old: np.dtype, new: np.dtype) -> Rule:
    if new not in (np.float32, np.int32, np.uint32, np.bool_):
        raise NotTapeableError(f"the type {new}")
    if old == np.bool_ != new:
        return _direct("float")
    if new == np.bool_ != old:
        return lambda tape, value: tape("not", tape("eq", value, tape.zero))
    return _truncated if is_whole(new) and not is_whole(old) else lambda tape, value: value
