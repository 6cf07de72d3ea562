"""Chooses how many designs one compiled call evaluates, from the memory that the call needs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax.extend.core import Jaxpr, jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr
from jax.stages import Compiled, Traced

from perfmodel.tape.fallback import QUICK_TO_COMPILE

CPU_CHUNK_POINTS = 2**15
"""Enough to hide the cost of a call; larger chunks were no faster."""
CPU_BLOCK_POINTS = 2**11
"""A call takes its points in blocks of this many, whose intermediate values stay in a core's own cache."""
CPU_CHUNK_BYTES = 2**28
"""Working memory of one call."""
ACCELERATOR_FACTOR = 8
"""An accelerator takes so many times the points, in so many times the memory."""
FEW_POINTS = 2**12
"""A sweep of no more than this waits only for the compiler."""
_ARRAYS_AT_ONCE = 32
"""A guess at how many of its largest arrays a call holds together. A poor guess costs a second compilation."""


class Chunk(NamedTuple):
    points: int
    compiled: Compiled
    working_bytes: int


def compiler_options(points: int) -> dict[str, Any]:
    """Every core already has a call of its own, so splitting a loop between them would only add waits."""
    if jax.default_backend() != "cpu":
        return {}
    for_many = {"xla_cpu_prefer_vector_width": 512, "xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
    return QUICK_TO_COMPILE if points <= FEW_POINTS else for_many


def compile_chunk(trace: Callable[[int], Traced], most_points: int, block_points: int | None = None) -> Chunk:
    """Compile the largest chunk that keeps within `CPU_CHUNK_BYTES`. `trace` traces the call for a number of points.

    The traced arrays give a first size, and the compiler's own count of its buffers corrects it. One correction is
    enough, as memory is linear in the points, up to `block_points` if the call takes them in blocks. What all points
    share comes on top, and a chunk has at least one.
    """
    factor = 1 if jax.default_backend() == "cpu" else ACCELERATOR_FACTOR
    points, allowed_bytes = min(most_points, factor * CPU_CHUNK_POINTS), factor * CPU_CHUNK_BYTES
    traced, block_points = trace(points), block_points or points
    program = traced.jaxpr.jaxpr
    guessed_bytes = _ARRAYS_AT_ONCE * _largest_array_bytes(program)
    if guessed_bytes > allowed_bytes:  # arrays that no output needs, such as a shader's timeline, are never computed
        guessed_bytes = _ARRAYS_AT_ONCE * _largest_array_bytes(dce_jaxpr(program, [True] * len(program.outvars))[0])
    if guessed_bytes > allowed_bytes:
        traced = trace(points := max(min(points, block_points) * allowed_bytes // guessed_bytes, 1))
    chunk = _compiled(traced, points, options := compiler_options(most_points))
    if chunk.working_bytes > allowed_bytes and points > 1:
        points = max(min(points, block_points) * allowed_bytes // chunk.working_bytes, 1)
        chunk = _compiled(trace(points), points, options)
    return chunk


def _compiled(traced: Traced, points: int, options: dict[str, Any]) -> Chunk:
    compiled = traced.lower().compile(options)
    memory = compiled.memory_analysis()
    return Chunk(points, compiled, memory.temp_size_in_bytes + memory.output_size_in_bytes if memory else 0)


def _largest_array_bytes(outermost: Jaxpr) -> int:
    """Of the arrays that a program computes, in any function or loop that it calls."""
    waiting, seen, arrays = [outermost], {outermost}, set[object]()
    while waiting:
        for equation in waiting.pop().eqns:
            arrays.update(result.aval for result in equation.outvars)
            inner = set(jaxprs_in_params(equation.params)) - seen
            seen |= inner
            waiting += inner
    return max(
        (each.size * each.dtype.itemsize for each in arrays if isinstance(each, jax.core.ShapedArray)), default=0
    )
