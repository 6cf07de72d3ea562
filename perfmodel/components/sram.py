"""Software-managed SRAM: its size decides the tiling, and so how often operands are read."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from perfmodel.components.cache import KIB, Cache
from perfmodel.core.fields import quantity
from perfmodel.core.numerics import Scalar, larger, smaller, smallest
from perfmodel.core.part import Part

MIB = 2**20
ACCUMULATOR_BYTES = 4
CACHE_LINE_BYTES = 128.0
PLACEMENT_WAYS = 256.0
"""Software puts an array into the nearest memory that holds all of it. A cache of many ways has as sharp an edge."""
SLICE_TERMS = 256
_BLOCK_WASTE, _PANEL_WASTE, _WASTE_SLOPE = 0.32, 0.85, 2.0


class Sram(Part):
    """A scratchpad in each core, and one memory that a die's cores share.

    With `cache_ways` they are a GPU's L1 and L2. Latencies are from load to use, in the cores' cycles, and a probe's
    data stays only in an L2, or in a memory that has one. An L2 in two partitions has a `shared_far_latency_cycles`,
    and a `shared_distinct_share` below 1, as each partition keeps copies of the other's lines.
    """

    scratchpad_mib: Array = quantity("size", "scratchpads", 1e-5, 1e5)
    shared_mib: Array = quantity("size", "shared SRAM", 0, 1e6)
    shared_gb_s: Array = quantity("rate", "shared SRAM", 1e-2, 1e8)
    multicast_cores: Array | None = quantity(
        "count", "cores that one read of shared SRAM reaches", 1, 2**20, default=None
    )
    cache_ways: Array | None = quantity("count", "cache ways", 1, 2**16, default=None)
    scratchpad_latency_cycles: Array | None = quantity("delay", "scratchpad accesses", 0, 1e7, default=None)
    scratchpad_bytes_per_cycle: Array | None = quantity("rate", "scratchpad ports", 1e-3, 1e8, default=None)
    shared_latency_cycles: Array | None = quantity("delay", "shared SRAM accesses", 0, 1e7, default=None)
    shared_far_latency_cycles: Array | None = quantity("delay", "hits in the L2's far partition", 0, 1e7, default=None)
    shared_distinct_share: Array | None = quantity(
        "efficiency", "share of the L2 that holds no copies", 0.1, 1, default=None
    )
    shared_edge_width: Array | None = quantity("shape", "spread of the L2's edge", 0, 4, default=None)


def total_mib(sram: Sram, cores: Scalar) -> Array:
    return sram.shared_mib + cores * sram.scratchpad_mib


def as_cache(sram: Sram, size_mib: Scalar, latency_cycles: Scalar, bytes_per_cycle: Scalar, **more: Scalar) -> Cache:
    """Return one of the two memories in the terms of a cache."""
    line_bytes, ways = (1.0, PLACEMENT_WAYS) if sram.cache_ways is None else (CACHE_LINE_BYTES, sram.cache_ways)
    figures = larger(size_mib * MIB, 1.0) / KIB, line_bytes, ways, latency_cycles, bytes_per_cycle
    return Cache(*map(jnp.asarray, figures), **{name: jnp.asarray(value) for name, value in more.items()})


def shared_cache(sram: Sram, latency_cycles: Scalar, clock_ghz: Scalar) -> Cache:
    """Return the shared memory as a cache of the distinct data that it can hold."""
    edge = {} if sram.shared_edge_width is None else {"edge_width": sram.shared_edge_width}
    share = 1.0 if sram.shared_distinct_share is None else sram.shared_distinct_share
    return as_cache(sram, sram.shared_mib * share, latency_cycles, sram.shared_gb_s / clock_ghz, **edge)


def pooled_bytes(level_bytes: Scalar, buffers_bytes: Scalar) -> Array:
    """How much of their buffers the cores behind a level can join into one block of results.

    They share each slice of the operands only while the level holds it. A square block of side s needs two 16-bit
    slices of s x `SLICE_TERMS`, so S bytes serve a block of at most 4 (S / (4 `SLICE_TERMS`))^2 bytes. The depth of a
    slice, which is how far the cores may drift apart, is assumed.
    """
    return smaller(buffers_bytes, ACCUMULATOR_BYTES * (level_bytes * (1 / (4 * SLICE_TERMS))) ** 2)


class Capacity(NamedTuple):
    """A buffer's size, in the forms that the equations below need."""

    per_byte: Array
    side: Array
    """Of the largest square block of accumulators."""


def capacity(size_bytes: Scalar) -> Capacity:
    return Capacity(jnp.asarray(1 / size_bytes), jnp.sqrt(size_bytes / ACCUMULATOR_BYTES))


def _further_passes(blocks: Scalar, waste: float) -> Array:
    """P(x) - 1 for x blocks: none if one block is enough, and x + waste - 1 once the last is partly empty as a rule."""
    beyond = larger(blocks - 1, 0.0)
    return beyond + waste * smaller(beyond * _WASTE_SLOPE, 1.0)


def product_reread_bytes(
    buffer: Capacity,
    m: Scalar,
    n: Scalar,
    left_bytes: Scalar,
    right_bytes: Scalar,
    left_cost: Scalar,
    right_cost: Scalar,
) -> Array:
    """What [m, k] x [k, n] fetches into a buffer of S bytes beyond one pass over each operand, at the least.

    A pass over the left operand (A bytes) fetches `left_cost`, and one over the right (B bytes) `right_cost`. The
    buffer keeps one of three things while the rest streams past:

        a block of E = S / 4 results:   left x P(n min(m, sqrt E) / E) + right x P(m min(n, sqrt E) / E)
        a panel of the right operand:   left x P(B / S) + right
        a panel of the left operand:    left + right x P(A / S)

    The block is square, which minimises traffic (Hong and Kung, 1981), unless a side of the result is shorter. P(x) is
    x rounded up on average. Its two constants were chosen on an exhaustive search of tilings, which is simulated data.
    """
    per_result = ACCUMULATOR_BYTES * buffer.per_byte
    block = left_cost * _further_passes(n * smaller(m, buffer.side) * per_result, _BLOCK_WASTE)
    block += right_cost * _further_passes(m * smaller(n, buffer.side) * per_result, _BLOCK_WASTE)
    return smallest(
        block,
        left_cost * _further_passes(right_bytes * buffer.per_byte, _PANEL_WASTE),
        right_cost * _further_passes(left_bytes * buffer.per_byte, _PANEL_WASTE),
    )


def attention_reread_bytes(buffer: Capacity, queries: Scalar, width_bytes: Scalar, key_bytes: Scalar) -> Array:
    """What unmasked attention of one KV head fetches or spills beyond one pass, through a buffer of S bytes.

    Its queries have Q elements of w bytes, and its keys and values K bytes. The buffer keeps one of two things:

        queries with their 32-bit partial results:   K x max((w + 4) Q / S - 1, 0)
        keys and values, spilling partial results:   (w + 8) Q x max(K / S - 1, 0)
    """
    keeping_queries = key_bytes * larger(queries * (width_bytes + ACCUMULATOR_BYTES) * buffer.per_byte - 1, 0.0)
    keeping_keys = queries * (width_bytes + 2 * ACCUMULATOR_BYTES) * larger(key_bytes * buffer.per_byte - 1, 0.0)
    return smaller(keeping_queries, keeping_keys)
