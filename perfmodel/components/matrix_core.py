"""A SIMD's matrix instructions: RDNA's WMMA and CDNA's MFMA. Their rates are the `matrix_*` parameters of `Issue`."""

from typing import NamedTuple

from jax import Array

from perfmodel.components.issue import Issue, Timing, peak_ops_per_cycle
from perfmodel.core.numerics import larger, smaller

_WIDER = {"fp4": "fp8", "fp8": "fp16", "int4": "int8", "int8": "fp16", "fp16": "tf32", "tf32": "fp32"}
"""The type whose rate applies on a chip that has none for this one."""
_VECTOR_CLASS = {"fp64": "fp64", "fp32": "vector", "tf32": "vector"}


class MatrixStep(NamedTuple):
    """What one instruction multiplies, for its whole wave."""

    dtype: str
    """Of the inputs. `fp16` stands for bf16 too, and `fp4` for six bits."""
    operations: int
    """Two for each multiply-add. The zeros that a sparse instruction skips are not counted."""
    least_cycles: int = 0


def stated_rate(issue: Issue, dtype: str) -> Array | None:
    """Return a core's matrix operations a cycle for exactly this type, or None if it has no instruction for it."""
    return getattr(issue, f"matrix_{dtype}_ops_per_cycle")


def _matrix_rate(issue: Issue, dtype: str) -> Array | None:
    rate = stated_rate(issue, dtype)
    return _matrix_rate(issue, _WIDER[dtype]) if rate is None and dtype in _WIDER else rate


def matrix_timing(issue: Issue, step: MatrixStep) -> Timing:
    """Time one matrix instruction on one SIMD's share of a core's rate.

        cycles = max(operations x SIMDs / rate, least cycles)

    This gives the cycles of AMD's Matrix Instruction Calculator. The SIMD is held for `matrix_hold_cycles` of them, or
    for all, and does other vector work in the rest. An instruction that adds to the result may follow at once; further
    waits before other uses are the compiler's `s_nop`s. Without a rate for the type, that of the next wider type is
    taken, and failing that the SIMD's own.
    """
    rate, most_held = _matrix_rate(issue, step.dtype), issue.matrix_hold_cycles
    if rate is None:
        rate, most_held = peak_ops_per_cycle(issue, _VECTOR_CLASS.get(step.dtype, "packed")), None
    cycles = larger(step.operations * issue.simds / rate, step.least_cycles)
    held = cycles if most_held is None else smaller(cycles, most_held)
    latency = larger(cycles, issue.vector_latency_cycles)
    return Timing(larger(held, issue.cadence_cycles), latency, {"vector": held, "matrix": cycles})
