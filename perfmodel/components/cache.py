"""One level of cache. `engine/mappers/hierarchy.py` joins the levels."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from perfmodel.core.fields import quantity
from perfmodel.core.numerics import Scalar, ceil_with_slope, larger, smaller
from perfmodel.core.part import Part

KIB = 1024
BANK_BYTES = 4
_ALL_HIT_BELOW = 0.25
_EUCLID_STEPS = 24
"""Enough for 2^16 banks, as the 25th Fibonacci number is larger."""


class Cache(Part):
    """Sizes and rates are for one instance, and cycles are the cores'. The latency is a hit's, from load to use.

    Without `shared_by_cores` one instance serves the die, and without `holds_writes` it holds them.
    """

    size_kib: Array = quantity("size", "cache", 1e-3, 1e10)
    line_bytes: Array = quantity("shape", "cache lines", 1, 2**20)
    ways: Array = quantity("count", "cache ways", 1, 2**16)
    latency_cycles: Array = quantity("delay", "cache hits", 0, 1e7)
    bytes_per_cycle: Array = quantity("rate", "cache ports", 1e-3, 1e8)
    shared_by_cores: Array | None = quantity("count", "cores on one cache", 1, 2**20, default=None)
    edge_width: Array | None = quantity("shape", "spread of a cache's edge", 0, 4, default=None)
    holds_writes: Array | None = quantity("count", "write-back (0 passes writes on)", 0, 1, default=None)
    write_cost: Array | None = quantity("loss", "port time of a written byte", 0.01, 1e3, default=None)
    idle_cycles: Array | None = quantity("delay", "extra latency of a clocked-down cache", 0, 1e7, default=None)
    foreign_gb_s: Array | None = quantity("loss", "traffic of other tenants into a cache", 0, 1e6, default=None)
    banks: Array | None = quantity("count", "cache banks", 1, 2**16, default=None)
    lines_per_cycle: Array | None = quantity("count", "lines looked up at once", 1, 2**16, default=None)


def sharers(cache: Cache, cores: Scalar) -> Array:
    """How many of a die's `cores` use one instance."""
    return jnp.asarray(cores) if cache.shared_by_cores is None else smaller(cache.shared_by_cores, cores)


def die_bytes_per_cycle(cache: Cache, cores: Scalar) -> Array:
    return cache.bytes_per_cycle * cores / sharers(cache, cores)


def miss_share(cache: Cache, distance_bytes: Scalar) -> Array:
    """Return the share of accesses that miss, if `distance_bytes` of other data pass between two uses of a line.

        r(D) = (1 + x / sqrt(1 + x^2)) / 2,   x = ln(D / C) / w - 2,   w = 1 / (4 ways) + edge_width
        m    = max(r(D) - r(C / 4), 0) / (1 - r(C / 4)),   and at least 1 - C / D

    Under LRU a set that gets one line more than its ways misses on all of them, so misses rise from none at D = C
    to all at D = C (1 + 1 / ways). r is that ramp with its corners rounded. Its tails fall off slowly, so that a size
    that is far off still has a gradient. But nothing misses below C / 4, and no more than C bytes can hit.
    `edge_width` is empirical, for hashing and other replacement rules. Every workload takes its misses from here.
    """
    per_width = 1 / (0.25 / cache.ways + (0.0 if cache.edge_width is None else cache.edge_width))
    fullness = larger(distance_bytes, 1.0) / (cache.size_kib * KIB)
    ramp, start = _ramp(jnp.log(fullness) * per_width - 2), _ramp(math.log(_ALL_HIT_BELOW) * per_width - 2)
    return larger(larger(ramp - start, 0.0) / (1 - start), 1 - 1 / fullness)


def _ramp(place: Scalar) -> Array:
    """This form of the tail subtracts no near-equal numbers, so it stays positive and monotonic in float32."""
    root = jnp.sqrt(1 + place * place)
    tail = 0.5 / (root * (root + jnp.where(place < 0, -place, place)))
    return jnp.where(place < 0, tail, 1 - tail)


def crowded_bytes(cache: Cache, distance_bytes: Scalar, own_ns_per_byte: Scalar) -> Scalar:
    """D (1 + F t): while our D bytes pass at t each, other tenants bring in theirs at a rate F, and use each once.

    So on a shared machine a slow pointer chase keeps far less of the cache than a stream does.
    """
    return distance_bytes if cache.foreign_gb_s is None else distance_bytes * (1 + cache.foreign_gb_s * own_ns_per_byte)


def fetched_bytes(cache: Cache, lane_bytes: Scalar, stride_bytes: Scalar | None, lanes: Scalar) -> Array:
    """What a lane's access moves as whole lines: its stride, up to a line. Lanes on one address share one line."""
    if stride_bytes is None:
        return jnp.asarray(lane_bytes, dtype=float)
    return smaller(larger(stride_bytes, cache.line_bytes / lanes), larger(cache.line_bytes, lane_bytes))


def bank_conflicts(banks: Scalar, stride_bytes: Scalar) -> Array:
    """How many of `banks` lanes fall on the busiest bank: gcd(stride in words, banks). One address is broadcast."""
    words, count = (jnp.round(each).astype(jnp.int32) for each in (stride_bytes / BANK_BYTES, banks))

    def euclid(pair: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], None]:
        first, second = pair
        return (jnp.where(second > 0, second, first), jax.lax.rem(first, jnp.maximum(second, 1))), None

    # `jnp.gcd` loops until it is done, and a tape holds only loops of a fixed length.
    (divisor, _), _ = jax.lax.scan(euclid, tuple(jnp.broadcast_arrays(words, count)), length=_EUCLID_STEPS)
    return jnp.where(words == 0, 1, divisor).astype(jnp.result_type(float))


def access_cycles(cache: Cache, lanes: Scalar, lane_bytes: Scalar, stride_bytes: Scalar | None) -> Array:
    """How long one instruction holds the cache nearest to the core. Without a stride, its lanes are contiguous.

    max(lanes x bytes / rate, lanes / banks x conflicts, ceil(lines touched / lines per cycle))
    """
    cycles = lanes * lane_bytes / cache.bytes_per_cycle
    if stride_bytes is not None and cache.banks is not None:
        cycles = larger(cycles, lanes / cache.banks * bank_conflicts(cache.banks, stride_bytes))
    if cache.lines_per_cycle is not None:
        lines = lanes * fetched_bytes(cache, lane_bytes, stride_bytes, lanes) / cache.line_bytes
        cycles = larger(cycles, ceil_with_slope(lines / cache.lines_per_cycle))
    return cycles
