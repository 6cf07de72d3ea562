"""`--where`: conditions that pick a table's rows."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from perfmodel.core.errors import InputError, quoted
from perfmodel.formats.documents import as_text
from perfmodel.formats.tables.table import column_name
from perfmodel.formats.tables.typed_cells import written_out
from perfmodel.formats.values import spelling

MOST_VALUES_LISTED = 12
_ORDERS: dict[str, Callable[[Any, Any], np.ndarray]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}


class Condition(NamedTuple):
    columns: tuple[str, ...]
    """One, or the two of a ratio."""
    sign: str
    values: tuple[str, ...]

    def __str__(self) -> str:
        return f"{'/'.join(self.columns)}{self.sign}{','.join(self.values)}"


def conditions(where: Any) -> list[Condition]:
    """From texts such as "dtype=bf16,fp8" and "q_heads/kv_heads<=32", or a mapping of columns to values.

    A row must meet them all, but several `=` on one column offer alternatives.
    """
    if isinstance(where, Mapping):
        where = [f"{name}={each}" for name, values in where.items() for each in _listed(values)]
    merged: dict[object, Condition] = {}
    for text in _listed(where):
        match = re.fullmatch(r"([^<>=!]+)(<=|>=|!=|==?|<|>)(.+)", as_text("a condition", text))
        if not match or (match[2] in _ORDERS and _number(match[3]) is None):
            raise InputError(f"expected COLUMN=VALUE, or one of != <= >= < > for the =, but got {quoted(text)}.")
        names = match[1].split("/", 1) if match[2] in _ORDERS else [match[1]]
        columns, sign = tuple(map(column_name, names)), match[2].replace("==", "=")
        key = columns if sign == "=" else len(merged)
        earlier = merged[key].values if key in merged else ()
        merged[key] = Condition(columns, sign, (*earlier, *(value.strip() for value in match[3].split(","))))
    return list(merged.values())


def meeting(
    condition: Condition, cells: Callable[[str], list[str]], numbers: Callable[[str], np.ndarray]
) -> np.ndarray:
    """Which rows meet it. Text is compared without regard to case or spelling, and numbers by value."""
    if condition.sign in _ORDERS:
        values, *divisors = map(numbers, condition.columns)
        with np.errstate(all="ignore"):
            return _ORDERS[condition.sign](
                values / divisors[0] if divisors else values, comparable(condition.values[0])
            )
    wanted, column = set(map(comparable, condition.values)), cells(condition.columns[0])
    matches = {cell: comparable(cell) in wanted for cell in set(column)}
    return np.array([matches[cell] for cell in column]) == (condition.sign == "=")


def comparable(cell: str) -> float | str:
    number = _number(cell)
    return spelling(cell) if number is None else number


def some_of(cells: Iterable[str]) -> str:
    values = sorted(set(cells))
    return ", ".join(map(quoted, values[:MOST_VALUES_LISTED])) + ", ..." * (len(values) > MOST_VALUES_LISTED)


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, list | tuple | set) else [values]


def _number(text: str) -> float | None:
    try:
        number = float(written_out(text, 1024))
    except ValueError:
        return None
    return number if np.isfinite(number) else None
