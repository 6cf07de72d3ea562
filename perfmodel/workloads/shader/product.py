"""What a kernel's matrix instructions multiply, and the trips that a whole product then needs."""

from collections.abc import Callable

from perfmodel.core.numerics import Scalar, larger
from perfmodel.operators.shader.code import ShaderCode
from perfmodel.operators.shader.loops import Body, Loop, loops_in
from perfmodel.operators.shader.wave_plan import wave_plan

INPUT_BYTES = {"fp64": 8, "fp32": 4, "tf32": 4, "fp16": 2, "fp8": 1, "int8": 1, "fp4": 0.5, "int4": 0.5}
"""By the types that matrix instructions have."""


def wave_operations(code: ShaderCode, trips_of: Callable[[int], Scalar], body: Body | None = None) -> Scalar:
    """Return the operations of one wave's matrix instructions, with two for each multiply-add."""
    own = wave_plan(code).body if body is None else body
    looped = (
        trips_of(each.number) * wave_operations(code, trips_of, each.body) for each in own if isinstance(each, Loop)
    )
    return sum(looped, float(_own_operations(code, own)))


def _own_operations(code: ShaderCode, body: Body) -> int:
    steps = (code.instructions[each].kind.matrix for each in body if not isinstance(each, Loop))
    return sum(each.operations for each in steps if each is not None)


def main_loop(code: ShaderCode) -> int | None:
    """Return the number of the loop whose own instructions multiply most, if any does."""
    found = {loop.number: _own_operations(code, loop.body) for loop, _ in loops_in(wave_plan(code).body)}
    return max(found, key=found.__getitem__) if any(found.values()) else None


def main_trips(code: ShaderCode, other_trips: Callable[[int], Scalar], operations: Scalar) -> Scalar:
    """Return the trips at which a wave makes `operations`. Unrolling and peeled trips are so accounted for."""
    main = main_loop(code)
    without, with_one = (
        wave_operations(code, lambda loop, trips=trips: trips if loop == main else other_trips(loop))  # type: ignore[misc]
        for trips in (0.0, 1.0)
    )
    return larger(operations - without, 0.0) / larger(with_one - without, 1.0)


def input_bytes(code: ShaderCode) -> float:
    return next(INPUT_BYTES[step.dtype] for each in code.instructions if (step := each.kind.matrix) is not None)
