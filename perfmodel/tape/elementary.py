"""Elementary functions as arithmetic on a tape, each within about an ulp of float32."""

import math
from collections.abc import Sequence

from perfmodel.tape.operations import Row, Tape

_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
"""ln 2 in two parts. The first has so few bits that its product with an exponent is exact (Cody and Waite, 1980)."""
_LEAST_EXPONENT, _MOST_EXPONENT = -87.0, 88.7228
"""Beyond these, an exponential is no normal float32."""
_LEAST_NORMAL = 2.0**-126


def _polynomial(tape: Tape, value: Row, coefficients: Sequence[float]) -> Row:
    total = tape.constant(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = tape("add", tape("mul", total, value), tape.constant(coefficient))
    return total


def _exponential_less_one(tape: Tape, small: Row) -> Row:
    """Taylor's series, for |x| <= ln(2) / 2."""
    higher = _polynomial(tape, small, [1 / math.factorial(n) for n in range(2, 8)])
    return tape("add", small, tape("mul", tape("mul", small, small), higher))


def exponential(tape: Tape, value: Row) -> Row:
    """exp(x) = 2^n exp(x - n ln 2), for the nearest whole n. What would not be a normal number is 0, as on XLA."""
    number = tape.constant
    within = tape("larger", tape("smaller", value, number(_MOST_EXPONENT)), number(_LEAST_EXPONENT))
    steps = tape("smaller", tape("round", tape("mul", within, number(1 / math.log(2)))), number(127))
    rest = tape("sub", tape("sub", value, tape("mul", steps, number(_LN2_HIGH))), tape("mul", steps, number(_LN2_LOW)))
    result = tape("mul", tape("add", _exponential_less_one(tape, rest), tape.one), tape("power_of_two", steps))
    return tape("select", tape("lt", value, number(_LEAST_EXPONENT)), tape.zero, result)


def logarithm(tape: Tape, value: Row) -> Row:
    """ln(x) = n ln 2 + 2 atanh(f / (2 + f)), where x = 2^n (1 + f) and 1 + f lies between sqrt(1/2) and sqrt(2).

    Above 1.2e38, the last factor of three in float32's range, it is only within 5e-6.
    """
    number = tape.constant
    steps = tape("smaller", tape("exponent", tape("mul", value, number(math.sqrt(2)))), number(126))
    excess = tape("sub", tape("mul", value, tape("power_of_two", tape("neg", steps))), tape.one)
    ratio = tape("div", excess, tape("add", excess, number(2)))
    square = tape("mul", ratio, ratio)
    series = tape("mul", square, _polynomial(tape, square, [2 / n for n in (3, 5, 7, 9)]))
    # 2 s = f - s f, so the leading term is exact and only a small correction is rounded.
    correction = tape("sub", tape("mul", steps, number(_LN2_LOW)), tape("mul", ratio, tape("sub", excess, series)))
    result = tape("add", tape("mul", steps, number(_LN2_HIGH)), tape("add", excess, correction))
    otherwise = tape("select", tape("le", tape.zero, value), number(-math.inf), number(math.nan))
    result = tape("select", tape("le", number(_LEAST_NORMAL), value), result, otherwise)
    return tape("select", tape("eq", value, number(math.inf)), value, result)


def exponential_less_one(tape: Tape, value: Row) -> Row:
    is_small = tape("lt", tape("abs", value), tape.constant(math.log(2) / 2))
    return tape("select", is_small, _exponential_less_one(tape, value), tape("sub", tape("exp", value), tape.one))


def logarithm_of_one_plus(tape: Tape, value: Row) -> Row:
    """ln(u) + (x - (u - 1)) / u, with u = 1 + x as rounded. The second term puts back what the rounding lost."""
    whole = tape("add", value, tape.one)
    lost = tape("div", tape("sub", value, tape("sub", whole, tape.one)), whole)
    return tape("add", tape("log", whole), tape("select", tape("le", tape("abs", lost), tape.one), lost, tape.zero))
