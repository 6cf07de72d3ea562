"""Walks a jaxpr into a tape: it inlines calls, unrolls scans, and takes arrays apart into their elements."""

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal, jaxpr_as_fun

from perfmodel.core.monotonic import signs_of
from perfmodel.tape import arrays
from perfmodel.tape.elementwise import is_whole, rule_for
from perfmodel.tape.operations import NotTapeableError, Row, Tape, TapeCall

Value = Any
"""A row for a scalar, and otherwise an array of rows."""
MOST_STEPS = 250_000
"""Elements of all primitives, with loops unrolled. Beyond it, compiling the loops is quicker than walking them."""
_INLINED = {"jit": "jaxpr", "pjit": "jaxpr", "closed_call": "call_jaxpr", "remat2": "jaxpr", "checkpoint": "jaxpr"}
_TYPES = frozenset(map(np.dtype, (np.float32, np.int32, np.uint32, np.bool_)))
_LARGEST_EXACT_INTEGER = 2**24


class _Step(NamedTuple):
    apply: Callable[..., Any]
    operands: list[int]
    has_several_results: bool
    """Its results take the next free slots."""


class _Plan(NamedTuple):
    """A jaxpr with each primitive's rule looked up, and each variable given a slot. It serves any number of walks."""

    constants: list[Any]
    steps: list[_Step]
    results: list[int]
    length: int


_PLANS: "weakref.WeakKeyDictionary[Any, _Plan]" = weakref.WeakKeyDictionary()


def flatten(jaxpr: Any, most_steps: int = MOST_STEPS) -> Tape:
    """Return the tape of a closed jaxpr. Its inputs and outputs are the elements of the jaxpr's, in order."""
    tape = Tape()
    if _plan(jaxpr).length + sum(each.size for each in jaxpr.in_avals) > most_steps:
        raise NotTapeableError("its length")
    arguments = [_input(tape, each) for each in jaxpr.in_avals]
    tape.outputs = elements(walk(tape, jaxpr, arguments))
    return tape


def _input(tape: Tape, aval: Any) -> Value:
    _check_type(aval)
    rows = [tape.input() for _ in range(math.prod(aval.shape))]
    return shaped([tape("lt", tape.zero, row) for row in rows] if aval.dtype == np.bool_ else rows, [aval])[0]


def _check_type(aval: Any) -> None:
    if getattr(aval, "dtype", None) not in _TYPES:
        raise NotTapeableError(f"the type of {aval}")


def elements(values: Sequence[Value]) -> list[Row]:
    return [row for value in values for row in ([value] if isinstance(value, int) else value.ravel().tolist())]


def shaped(rows: Sequence[Row], avals: Sequence[Any]) -> list[Value]:
    """The inverse of `elements`."""
    values, first = [], 0
    for aval in avals:
        size = math.prod(aval.shape)
        values.append(np.array(rows[first : first + size], int).reshape(aval.shape) if aval.shape else rows[first])
        first += size
    return values


def walk(tape: Tape, jaxpr: Any, arguments: Sequence[Value]) -> list[Value]:
    """Append what a jaxpr does to these arguments, and return its results."""
    return _walk(_plan(jaxpr), tape, *arguments)


def _walk(plan: _Plan, tape: Tape, *arguments: Value) -> list[Value]:
    slots = [
        tape.constant(each) if not each.ndim else arrays.each_element(tape.constant, each) for each in plan.constants
    ]
    slots += arguments
    for apply, operands, several in plan.steps:
        result = apply(tape, *[slots[each] for each in operands])
        if several:
            slots += result
        else:
            slots.append(result)
    return [slots[each] for each in plan.results]


def _plan(jaxpr: Any) -> _Plan:
    if (plan := _PLANS.get(jaxpr)) is None:
        _PLANS[jaxpr] = plan = _planned(getattr(jaxpr, "jaxpr", jaxpr), getattr(jaxpr, "consts", ()))
    return plan


def _planned(jaxpr: Any, consts: Sequence[Any]) -> _Plan:
    used = (*(var for equation in jaxpr.eqns for var in equation.invars), *jaxpr.outvars)
    literals = list({id(each): each for each in used if isinstance(each, Literal)}.values())
    constants = [*consts, *(each.val for each in literals)]
    held = [*jaxpr.constvars, *literals]
    slots = {id(var): slot for slot, var in enumerate([*held, *jaxpr.invars])}
    steps, length, free = [], sum(math.prod(each.shape) for each in _avals(held)), len(held) + len(jaxpr.invars)
    for equation in jaxpr.eqns:
        apply, own_length = _rule(jaxpr, equation)
        steps.append(_Step(apply, [slots[id(each)] for each in equation.invars], equation.primitive.multiple_results))
        for var in equation.outvars:
            slots[id(var)], free = free, free + 1
        length += own_length
    values = [_constant(value, var.aval) for value, var in zip(constants, held, strict=True)]
    return _Plan(values, steps, [slots[id(each)] for each in jaxpr.outvars], length)


def _constant(value: Any, aval: Any) -> Any:
    _check_type(aval)
    if isinstance(value, jax.core.Tracer):
        raise NotTapeableError("a value that a caller is tracing")
    array = np.asarray(value, aval.dtype)
    if is_whole(aval.dtype) and (array.astype(np.float32).astype(np.int64) != array).any():
        raise NotTapeableError(f"an integer beyond {_LARGEST_EXACT_INTEGER}")
    return array if array.ndim else array[()]


def _rule(enclosing: Any, equation: Any) -> tuple[Callable[..., Any], int]:
    """Return what the primitive appends to a tape, and about how many steps that takes."""
    name, params = equation.primitive.name, equation.params
    if name in _INLINED:
        plan = _plan(inner := params[_INLINED[name]])
        is_scalar = not any(each.aval.shape for each in equation.invars)
        if signs := is_scalar and signs_of(params.get("name", ""), len(equation.invars)):
            return functools.partial(
                _marked, plan, TapeCall(inner, (), (), signs), _avals(equation.outvars)
            ), plan.length
        return functools.partial(_walk, plan), plan.length
    if name == "custom_jvp_call":
        plan, pullback = _plan(params["call_jaxpr"]), functools.cache(functools.partial(_pullback, enclosing, equation))
        call = TapeCall(params["call_jaxpr"], (), (), pullback=pullback)
        return functools.partial(_marked, plan, call, _avals(equation.outvars)), plan.length
    if name == "scan":
        plan = _plan(params["jaxpr"])
        return _scan_rule(plan, equation), plan.length * params["length"]
    if name == "device_put":
        return (lambda tape, *operands: list(operands)), 1
    if not equation.outvars or equation.effects:
        raise NotTapeableError(f"the primitive {name}")
    _check_type(result := equation.outvars[0].aval)
    if rule := rule_for(name, params, equation.invars[-1].aval.dtype if equation.invars else None, result.dtype):
        if not result.shape:
            return rule, 1
        return (lambda tape, *operands: arrays.each_element(functools.partial(rule, tape), *operands)), result.size
    if name not in arrays.RULES:
        raise NotTapeableError(f"the primitive {name}")
    return functools.partial(_moved, arrays.RULES[name], params), result.size


def _avals(variables: Sequence[Any]) -> list[Any]:
    return [each.aval for each in variables]


def _value(rows: Any) -> Value:
    return rows if rows.ndim else int(rows)


def _moved(rule: Callable[..., Any], params: Any, tape: Tape, *operands: Value) -> Any:
    result = rule(tape, params, *map(np.asarray, operands))
    return list(map(_value, result)) if isinstance(result, list) else _value(result)


def _marked(plan: _Plan, call: TapeCall, avals: Sequence[Any], tape: Tape, *arguments: Value) -> list[Value]:
    results = tuple(elements(_walk(plan, tape, *arguments)))
    return shaped(tape.marked(call._replace(arguments=tuple(elements(arguments)), results=results)), avals)


def _pullback(enclosing: Any, equation: Any) -> Any:
    """Trace the transpose of a function's own derivative. An argument that is no float has no cotangent."""
    variables = [type(equation.outvars[0])(each.aval) for each in equation.invars]
    alone = enclosing.replace(
        constvars=[], invars=variables, outvars=equation.outvars, eqns=[equation.replace(invars=variables)],
        debug_info=enclosing.debug_info.with_unknown_names(),
    )  # fmt: skip
    function = jaxpr_as_fun(ClosedJaxpr(alone, []))

    def pulled(arguments: list[Any], cotangents: list[Any]) -> list[Any]:
        found = jax.vjp(function, *arguments)[1](cotangents)
        return [each if each.dtype == np.float32 else np.zeros(each.shape, np.float32) for each in found]

    shapes = (
        [jax.ShapeDtypeStruct(v.aval.shape, v.aval.dtype) for v in each] for each in (variables, equation.outvars)
    )
    return jax.make_jaxpr(pulled)(*shapes)


def _scan_rule(body: _Plan, equation: Any) -> Callable[..., list[Value]]:
    """Ranks tell the scanned arrays from the constants and the carry, as JAX's versions list them differently."""
    inner, length = equation.params["jaxpr"], equation.params["length"]
    carried = sum(var.aval.shape == aval.shape for var, aval in zip(equation.outvars, inner.out_avals, strict=True))
    unscanned = sum(var.aval.shape == aval.shape for var, aval in zip(equation.invars, inner.in_avals, strict=True))
    order = range(length)[:: -1 if equation.params["reverse"] else 1]
    shapes = [each.aval.shape for each in equation.outvars[carried:]]

    def scan(tape: Tape, *operands: Value) -> list[Value]:
        fixed, carry = operands[: unscanned - carried], operands[unscanned - carried : unscanned]
        stacked = [np.empty(shape, int) for shape in shapes]
        for trip in order:
            results = _walk(body, tape, *fixed, *carry, *(_value(each[trip]) for each in operands[unscanned:]))
            carry = tuple(results[:carried])
            for rows, value in zip(stacked, results[carried:], strict=True):
                rows[trip] = value
        return [*carry, *stacked]

    return scan
