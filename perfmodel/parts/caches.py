"""Misses and latency of a hierarchy of caches."""

from collections.abc import Mapping

import jax.numpy as jnp

from perfmodel.components import cache
from perfmodel.components.cache import Cache
from perfmodel.core.errors import InputError
from perfmodel.core.numerics import larger, smaller
from perfmodel.formats.chips.chip_file import as_chip
from perfmodel.hardware.chip import Chip, cache_levels
from perfmodel.parts.shapes import Result, Values, floats


def cache_hierarchy(chip: Chip | str = "rx6900xt") -> dict[str, Cache]:
    """Return a chip's caches by name, from the core outwards. Change one with its `replace`.

    Args:
        chip: A chip, or its name or file. The default's four levels are fitted to measurements of RDNA 2.

    >>> {name: int(level.size_kib) for name, level in cache_hierarchy().items()}
    {'l0': 16, 'l1': 128, 'l2': 4096, 'l3': 131072}
    """
    if not (levels := cache_levels(as_chip(chip))):
        raise InputError("this chip has no caches [l0] to [l7]. The Radeons, such as rx5700xt, have them.")
    return levels


def cache_miss_share(level: Cache, distance_bytes: Values) -> Result:
    """Return the share of accesses that miss, at a reuse distance.

        m = (1 + x / sqrt(1 + x^2)) / 2,   x = ln(distance / size) / w - 2,   w = 1 / (4 x ways) + edge_width

    Under LRU, misses rise from none at the cache's size to all at size x (1 + 1 / ways). This is that ramp with rounded
    corners. It is then shifted so that nothing misses below a quarter of the size, and held to at least
    1 - size / distance. `edge_width` is empirical, and stands for hashing and for other rules of replacement.

    Args:
        level: The cache.
        distance_bytes: The other data that are touched between two uses of a line. In a loop, the working set.

    >>> [round(float(cache_miss_share(cache_hierarchy()["l2"], mib * 2**20)), 1) for mib in (1, 16)]
    [0.0, 1.0]
    """
    return cache.miss_share(level, floats(distance_bytes))


def cache_latency_cycles(levels: Mapping[str, Cache], distance_bytes: Values, memory_cycles: Values) -> Result:
    """Return the mean latency of a load, without queueing.

        T = sum over levels and the memory of (share that reaches it) x (latency that it adds)

    As in an LRU stack (Mattson et al., 1970), the share that reaches a level is the least miss share of those before
    it. The workload `pointer-chase` adds the TLB, clocked-down levels and other tenants' traffic.

    Args:
        levels: The caches from the core outwards, each with the latency of a hit in it.
        distance_bytes: As in `cache_miss_share`.
        memory_cycles: The latency of a load that misses them all.

    >>> round(float(cache_latency_cycles(cache_hierarchy(), 2**40, memory_cycles=800)))
    800
    """
    cycles, reaching, before = jnp.zeros(()), jnp.ones(()), jnp.zeros(())
    for level in levels.values():
        latency = larger(before, level.latency_cycles)
        cycles, before = cycles + reaching * (latency - before), latency
        reaching = smaller(reaching, cache_miss_share(level, distance_bytes))
    return cycles + reaching * larger(floats(memory_cycles) - before, 0.0)
