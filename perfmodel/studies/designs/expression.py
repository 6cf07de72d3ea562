"""Arithmetic on a study's parameters and metrics. Python's parser reads it, and nothing in it is ever executed."""

import ast
import functools
import math
import operator
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import Array

from perfmodel.core.errors import InputError, quoted, unknown_name
from perfmodel.core.numerics import larger, smaller

LONGEST_TEXT = 400
_ROUNDING_SLACK = 4e-7
_LARGEST_FLOAT32 = 3.4e38


def _stepped(rounding: Callable[[Array], Array], nudge: float) -> Callable[[Array], Array]:
    """With the slope of its argument, so that `optimize` sees through it. A quotient that float32 leaves a hair from a
    whole number counts as that number."""
    return lambda x: jax.lax.stop_gradient(rounding(x + nudge * jnp.abs(x))) + (x - jax.lax.stop_gradient(x))


round_up, _round_down = _stepped(jnp.ceil, -_ROUNDING_SLACK), _stepped(jnp.floor, _ROUNDING_SLACK)
_OF_ONE: dict[str, Callable[[Array], Array]] = {
    "ceil": round_up, "floor": _round_down, "round": _stepped(jnp.round, 0.0), "abs": jnp.abs, "sqrt": jnp.sqrt,
    "exp": jnp.exp, "log": jnp.log, "log2": jnp.log2, "log10": jnp.log10,
}  # fmt: skip
_OF_SEVERAL: dict[str, Callable[[Array, Array], Array]] = {"min": smaller, "max": larger}
_SIGNS: dict[type, Callable[[Array], Array]] = {ast.USub: operator.neg, ast.UAdd: operator.pos}
_OPERATORS: dict[type, Callable[[Array, Array], Array]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.Pow: operator.pow, ast.Mod: operator.mod, ast.FloorDiv: lambda left, right: _round_down(left / right),
}  # fmt: skip
_ALLOWED = f"Use numbers, names, + - * / // % **, and {', '.join([*_OF_ONE, *_OF_SEVERAL])}."


@dataclass(frozen=True)
class Expression:
    """
    >>> float(parse("ceil(a.b / 4) - 1", ["a.b"])({"a.b": 18}))
    4.0
    """

    text: str
    names: tuple[str, ...]
    tree: ast.expr

    def __call__(self, values: Mapping[str, Any]) -> Array:
        return _value(self.tree, values)


def parse(text: object, known: Collection[str], what: str = "name") -> Expression:
    """`known` are the names that it may use, and `what` is what a message calls one."""
    if isinstance(text, bool) or not isinstance(text, str | int | float):
        raise InputError(f"an expression must be text, not {quoted(text)}.")
    if (text := str(text)) in known:  # a workload's label may hold a hyphen
        return Expression(text, (text,), ast.Name(text))
    if len(line := " ".join(text.split())) > LONGEST_TEXT:
        raise InputError(f"an expression may have {LONGEST_TEXT} characters, and {quoted(text)} has {len(line):,}.")
    try:
        tree = ast.parse(line, mode="eval").body
    except SyntaxError as error:
        _refuse(
            line, error.offset - 1 if error.offset else len(line), f"this is no expression ({error.msg}). {_ALLOWED}"
        )
    except (ValueError, RecursionError, MemoryError):
        _refuse(line, 0, f"this is no expression. {_ALLOWED}")
    return Expression(text, tuple(dict.fromkeys(_names(line, tree, known, what))), tree)


def _names(line: str, node: ast.expr, known: Collection[str], what: str) -> list[str]:
    """The names under a node, each of which is checked on the way."""
    column = len(line.encode()[: node.col_offset].decode())
    parts: list[ast.expr] = []
    match node:
        case ast.Name() | ast.Attribute() if (name := _dotted(node)) is not None:
            if name not in known:
                _refuse(line, column, str(unknown_name(what, name, known)))
            return [name]
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            if abs(number) > _LARGEST_FLOAT32 or math.isnan(number):
                _refuse(line, column, "this number is beyond float32's range.")
        case ast.UnaryOp(sign, operand) if type(sign) in _SIGNS:
            parts = [operand]
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            parts = [left, right]
        case ast.BinOp(left, ast.BitXor()):
            _refuse(line, line.index("^", len(line.encode()[: left.end_col_offset].decode())), "write a power as **.")
        case ast.Call(ast.Name(function), parts, []):
            if function not in _OF_ONE | _OF_SEVERAL:
                _refuse(line, column, str(unknown_name("function", function, [*_OF_ONE, *_OF_SEVERAL])))
            if len(parts) != 1 if function in _OF_ONE else len(parts) < 2:
                _refuse(
                    line, column, f"{function} takes {'one value' if function in _OF_ONE else 'two or more values'}."
                )
        case _:
            _refuse(line, column, f"this is not arithmetic. {_ALLOWED}")
    return [name for part in parts for name in _names(line, part, known, what)]


def _dotted(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute):
        return (start := _dotted(node.value)) and f"{start}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _refuse(line: str, column: int, cause: str) -> NoReturn:
    shown = "".join(each if each.isprintable() else "?" for each in line)
    raise InputError(f"at character {column + 1} of the expression, {cause}\n  {shown}\n  {' ' * column}^")


def _value(node: ast.expr, values: Mapping[str, Any]) -> Array:
    match node:
        case ast.Constant(int() | float() as number):
            return jnp.asarray(float(number))
        case ast.UnaryOp(sign, operand):
            return _SIGNS[type(sign)](_value(operand, values))
        case ast.BinOp(left, sign, right):
            return _OPERATORS[type(sign)](_value(left, values), _value(right, values))
        case ast.Call(ast.Name(function), arguments):
            given = [_value(each, values) for each in arguments]
            return _OF_ONE[function](*given) if function in _OF_ONE else functools.reduce(_OF_SEVERAL[function], given)
    return jnp.asarray(values[str(_dotted(node))], float)
