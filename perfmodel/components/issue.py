"""How a SIMD issues a wave's instructions. VLIW, GCN and RDNA differ in these figures, not in the rules."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from perfmodel.core.fields import quantity
from perfmodel.core.numerics import Scalar, ceil_with_slope, larger, largest
from perfmodel.core.part import Part

VECTOR_CLASSES = ("vector", "packed", "transcendental", "int_multiply", "int64", "fp64")
FILTERED_SAMPLE_BYTES = 16
"""Four texels of four bytes."""


def _cycles(noun: str) -> Any:
    return quantity("delay", noun, 1e-3, 1e5)


def _matrix_rate(dtype: str) -> Any:
    return quantity("rate", f"{dtype} matrix instructions of a core", 1e-3, 1e9, default=None)


WIDEST_ACCESS_BYTES = 16
"""Of one lane. A thread moves a larger element in a loop, whose accesses overlap."""


class Issue(Part):
    """A class's `_cycles` are for each pass of the lanes, and its latency runs from one issue to a dependent one."""

    simds: Array = quantity("count", "SIMDs per core", 1, 2**10)
    lanes: Array = quantity("count", "lanes per SIMD", 1, 2**12)
    wave_size: Array = quantity("count", "threads of a native wave", 1, 2**12)
    cadence_cycles: Array = _cycles("least gap between a wave's instructions")
    vliw_slots: Array = quantity("count", "operations in a bundle", 1, 64)
    dual_issue: Array = quantity("count", "pairing of simple operations (1 or 0)", 0, 1)
    vector_latency_cycles: Array = _cycles("vector latency")
    scalar_latency_cycles: Array = _cycles("scalar latency")
    packed_cycles: Array = _cycles("packed 16-bit issue")
    transcendental_cycles: Array = _cycles("transcendental unit's passes")
    transcendental_slot_cycles: Array = _cycles("hold of a transcendental on the SIMD")
    transcendental_latency_cycles: Array = _cycles("transcendental latency")
    int_multiply_cycles: Array = _cycles("integer multiply issue")
    int_multiply_latency_cycles: Array = _cycles("integer multiply latency")
    int64_cycles: Array = _cycles("64-bit shift issue")
    int64_latency_cycles: Array = _cycles("64-bit shift latency")
    fp64_cycles: Array = _cycles("fp64 issue")
    fp64_latency_cycles: Array = _cycles("fp64 latency")
    jump_cycles: Array = _cycles("taken branches")
    texture_bytes_per_cycle: Array = quantity("rate", "texture filters", 1e-3, 1e7)
    texture_latency_cycles: Array = quantity("delay", "filtering of a sample", 0, 1e6)
    contention: Array = quantity("loss", "queueing between workgroups", 0, 1)
    matrix_fp64_ops_per_cycle: Array | None = _matrix_rate("fp64")
    matrix_fp32_ops_per_cycle: Array | None = _matrix_rate("fp32")
    matrix_tf32_ops_per_cycle: Array | None = _matrix_rate("tf32")
    matrix_fp16_ops_per_cycle: Array | None = _matrix_rate("fp16")
    matrix_fp8_ops_per_cycle: Array | None = _matrix_rate("fp8")
    matrix_fp4_ops_per_cycle: Array | None = _matrix_rate("fp4")
    matrix_int8_ops_per_cycle: Array | None = _matrix_rate("int8")
    matrix_int4_ops_per_cycle: Array | None = _matrix_rate("int4")
    matrix_hold_cycles: Array | None = quantity(
        "delay", "hold of a matrix instruction on the SIMD", 1e-3, 1e5, default=None
    )


class Timing(NamedTuple):
    """One instruction of one wave, in cycles."""

    slot: Scalar
    """Until the wave may issue its next instruction."""
    latency: Scalar
    busy: dict[str, Scalar]
    """How long it holds each unit."""
    spread: Scalar = 0.0
    """From its first half to its last."""


def passes(issue: Issue) -> Array:
    """How often the lanes run for one native wave: 4 for GCN's 64 threads on 16 lanes, and 1 on RDNA."""
    return ceil_with_slope(issue.wave_size / issue.lanes)


def halves(issue: Issue, wave_size: Scalar) -> Array:
    """The native waves that one wave issues as: 2 for wave64 on RDNA."""
    return ceil_with_slope(wave_size / issue.wave_size)


def peak_ops_per_cycle(issue: Issue, kind: str) -> Array:
    """Of one core, at two for a multiply-add, for `vector`, `packed` or `fp64`."""
    single = 2 * issue.simds * issue.wave_size / passes(issue) * issue.vliw_slots
    if kind == "vector":
        return single * (1 + issue.dual_issue)
    return single * 2 / issue.packed_cycles if kind == "packed" else single / issue.fp64_cycles


def vector_timing(issue: Issue, kind: str, wave_size: Scalar) -> Timing:
    """An instruction of one of `VECTOR_CLASSES`, or `dual`: two simple ones written as one.

        slot = max(cadence, (halves - 1) x step + hold)

    A half keeps its unit for a step of passes x the class's cycles, and holds the SIMD for as long, unless it is a
    transcendental. With `dual_issue`, a pair or both halves of a simple instruction go at once. These rules give the
    diagrams of AMD's "RDNA Architecture" slides (2019). Register bank conflicts are not modelled.
    """
    count, each = halves(issue, wave_size), passes(issue)
    if kind in ("vector", "dual"):
        latency = issue.vector_latency_cycles
        step = each * (2 - issue.dual_issue) if kind == "dual" else each
    else:
        latency = issue.vector_latency_cycles if kind == "packed" else getattr(issue, f"{kind}_latency_cycles")
        step = each * getattr(issue, f"{kind}_cycles")
    spread = (count - 1) * step * (1 - issue.dual_issue if kind == "vector" else 1)
    hold = each * issue.transcendental_slot_cycles if kind == "transcendental" else step
    busy: dict[str, Scalar] = {"vector": spread + hold}
    if kind == "transcendental":
        busy = {"vector": count * hold, "transcendental": count * step}
    return Timing(larger(spread + hold, issue.cadence_cycles), latency, busy, spread)


def scalar_timing(issue: Issue) -> Timing:
    """A SIMD gets one scalar instruction in each cadence: from its own unit on RDNA, and in its turn on GCN."""
    return Timing(issue.cadence_cycles, issue.scalar_latency_cycles, {"scalar": issue.cadence_cycles})


def memory_timing(issue: Issue, wave_size: Scalar, latency: Scalar, busy: dict[str, Scalar]) -> Timing:
    """A vector instruction that is handed to other units. Its result comes once the slowest has passed all lanes."""
    return Timing(larger(halves(issue, wave_size), issue.cadence_cycles), latency + largest(*busy.values()), busy)


def texture_cycles(issue: Issue, wave_size: Scalar) -> Array:
    return wave_size * FILTERED_SAMPLE_BYTES / issue.texture_bytes_per_cycle


def dependent_cycles(producer: Timing, consumer: Timing) -> Array:
    """From an instruction's issue to that of one that reads its result. A half waits only for the same half."""
    return producer.latency + larger(producer.spread - consumer.spread, 0.0)


def bundles_per_operation(issue: Issue, independent: Scalar) -> Array:
    """Slot packing: 1 / (g (1 - (1 - 1 / g)^S)) for S slots, which is 1 for S = 1 and tends to 1 / S.

    Operations come in independent groups, whose sizes are geometric with mean g, and a group fills whole bundles.
    """
    further = jnp.log1p(-1 / larger(independent, 1 + 1e-6))
    return -1 / (independent * jnp.expm1(issue.vliw_slots * further))
