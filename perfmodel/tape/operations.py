"""The scalar operations of a tape, and the recorder that folds constants and merges repeats as it appends them."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

Row = int
"""The place of an operation on its tape, and so the name of its result."""
Operation = tuple[Any, ...]
"""Its kind, and then the rows of its operands. A number is a float32, and so is an integer. A comparison is a bool."""


class NotTapeableError(Exception):
    """The function has a primitive, a type or a length that a tape cannot hold. It then runs on XLA."""


def _larger(first: Any, second: Any) -> Any:
    return first if first > second else second


def _smaller(first: Any, second: Any) -> Any:
    return first if first <= second else second


def _power(base: Any, exponent: Any) -> Any:
    return np.power(base, exponent, dtype=np.float64).astype(np.float32)


def _remainder(dividend: Any, divisor: Any) -> Any:
    wide = np.asarray(dividend, np.float64)
    return (wide - np.trunc(wide / divisor) * divisor).astype(np.float32)


def _exponent(value: Any) -> Any:
    return (((value.view(np.int32) >> 23) & 255) - 127).astype(np.float32)


def _power_of_two(exponent: Any) -> Any:
    return ((exponent.astype(np.int32) + 127) << 23).view(np.float32)


ON_SCALARS: dict[str, Callable[..., Any]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv, "neg": operator.neg,
    "abs": abs, "sqrt": np.sqrt, "floor": np.floor, "ceil": np.ceil, "round": np.rint, "pow": _power, "rem": _remainder,
    "larger": _larger, "smaller": _smaller, "max": np.maximum, "min": np.minimum,
    "lt": operator.lt, "le": operator.le, "eq": operator.eq, "and": operator.and_, "or": operator.or_,
    "not": operator.invert, "select": lambda test, first, second: first if test else second,
    "float": lambda test: test.astype(np.float32), "exponent": _exponent, "power_of_two": _power_of_two,
    "exp": np.exp, "log": np.log,
}  # fmt: skip
"""What each kind computes. `larger` and `smaller` take their second operand where either is NaN, while `max` and `min`
give NaN. `exponent` is floor(log2 x), and `power_of_two` takes a whole number from -126 to 127."""
ON_ARRAYS = ON_SCALARS | {
    "larger": lambda first, second: np.where(first > second, first, second),
    "smaller": lambda first, second: np.where(first <= second, first, second),
    "select": np.where,
}
BOOLEAN = frozenset({"lt", "le", "eq", "and", "or", "not"})
TRANSPARENT = frozenset({"held", "mark"})
"""These give their first operand unchanged. No gradient passes `held`. A `mark` is the result of a `Call`."""
_COMMUTATIVE = frozenset({"add", "mul", "eq", "and", "or", "max", "min"})


class TapeCall(NamedTuple):
    """A function whose operations are on the tape, and of which more is known than those show."""

    jaxpr: Any
    arguments: tuple[Row, ...]
    results: tuple[Row, ...]
    """Its marks. Arrays among the arguments and results are listed element by element."""
    signs: tuple[int, ...] | None = None
    """For a monotonic function, how it follows each argument: see `monotonic`."""
    pullback: Callable[[], Any] | None = None
    """For one with a derivative of its own: gives the jaxpr from arguments and cotangents to theirs."""


class Tape:
    """Every operation follows its operands."""

    def __init__(self) -> None:
        self.operations = list[Operation]()
        self.constants = dict[Row, Any]()
        self.inputs = list[Row]()
        self.outputs = list[Row]()
        self.calls = dict[Row, TapeCall]()
        """By each of their marks."""
        self._rows = dict[Any, Row]()
        self.zero, self.one, self.false, self.true = map(self.constant, (0.0, 1.0, False, True))

    def append(self, operation: Operation) -> Row:
        self.operations.append(operation)
        return len(self.operations) - 1

    def input(self) -> Row:
        self.inputs.append(row := self.append(("input",)))
        return row

    def constant(self, value: Any) -> Row:
        is_test = isinstance(value, bool | np.bool_)
        value = np.bool_(value) if is_test else np.float32(value)
        key = (is_test, "nan" if value != value else float(value))
        if (row := self._rows.get(key)) is None:
            self._rows[key] = row = self.append(("constant",))
            self.constants[row] = value
        return row

    def is_test(self, row: Row) -> bool:
        return row in (self.false, self.true) or self.operations[row][0] in BOOLEAN

    def __call__(self, kind: str, *operands: Row) -> Row:
        """Return the row of this operation, which is appended unless its result is known or on the tape already."""
        if kind in _COMMUTATIVE and operands[0] < operands[1]:
            operands = operands[::-1]
        if (row := self._rows.get(operation := (kind, *operands))) is None:
            row = self._simplified(kind, operands)
            self._rows[operation] = row = self.append(operation) if row is None else row
        return row

    def _simplified(self, kind: str, operands: Sequence[Row]) -> Row | None:
        """Only 0 x and x - x can change a result, and only where x is not finite."""
        constants, first, last = self.constants, operands[0], operands[-1]
        if first in constants and last in constants and operands[len(operands) // 2] in constants:
            if kind in TRANSPARENT:
                return first
            with np.errstate(all="ignore"):
                return self.constant(ON_SCALARS[kind](*(constants[each] for each in operands)))
        match kind:
            case "mul":
                return last if last == self.zero else first if last == self.one else None
            case "add":
                return first if last == self.zero else None
            case "sub":
                return first if last == self.zero else self.zero if first == last else None
            case "div":
                return first if last == self.one else None
            case "select":
                return self._selected(*operands)
            case "and":
                return last if last == self.false else first if last in (self.true, first) else None
            case "or":
                return last if last == self.true else first if last in (self.false, first) else None
            case "larger" | "smaller" | "max" | "min":
                return first if first == last else None
            case "not":
                return self.operations[first][1] if self.operations[first][0] == "not" else None
        return None

    def _selected(self, test: Row, first: Row, second: Row) -> Row | None:
        if test in self.constants or first == second:
            return second if test == self.false else first
        if self.is_test(first):
            return self("or", self("and", test, first), self("and", self("not", test), second))
        if self.operations[test] == ("lt", second, first):
            return self("larger", first, second)
        return self("smaller", first, second) if self.operations[test] == ("le", first, second) else None

    def marked(self, call: TapeCall) -> tuple[Row, ...]:
        """Return marks for a call's results, which `call.results` gives as they were computed."""
        if all(each in self.constants for each in call.arguments) or any(map(self.is_test, call.results)):
            return call.results
        key = id(call.jaxpr), call.arguments
        if (first := self._rows.get(key)) is None:
            first, marks = len(self.operations), tuple(self.append(("mark", each)) for each in call.results)
            self._rows[key] = first
            self.calls |= dict.fromkeys(marks, call._replace(results=marks))
        return tuple(range(first, first + len(call.results)))

    def needed(self, rows: Iterable[Row], *, with_calls: bool = False) -> list[Row]:
        """Return, in order, the rows on which these depend. `with_calls` counts a monotonic call's arguments too."""
        wanted = bytearray(len(self.operations))
        for row in rows:
            wanted[row] = True
        for row in range(len(wanted) - 1, -1, -1):
            if wanted[row]:
                operation = self.operations[row]
                for operand in operation[1:]:
                    wanted[operand] = True
                if with_calls and operation[0] == "mark" and (call := self.calls[row]).signs:
                    for operand in (*call.arguments, *(self.operations[each][1] for each in call.results)):
                        wanted[operand] = True
        return [row for row, is_wanted in enumerate(wanted) if is_wanted]
