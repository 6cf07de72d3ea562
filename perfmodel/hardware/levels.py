"""The memory levels that a single access meets on its way from a core to DRAM, on any kind of chip."""

from typing import NamedTuple

from perfmodel.components.cache import Cache
from perfmodel.components.sram import MIB, Sram, as_cache, shared_cache
from perfmodel.core.errors import InputError
from perfmodel.core.numerics import Scalar, indicator
from perfmodel.hardware.chip import cache_levels
from perfmodel.hardware.machine import Machine


class AccessLevel(NamedTuple):
    """A level of `Machine.levels`, or the scratchpad in front of them, with what an access needs to know of it."""

    cache: Cache
    """Its size, lines and latency, in the terms of a cache."""
    resource: str
    """Its port's name in `resources_of`."""
    holds_data: bool = True
    """False for an SRAM whose latency the chip does not state. Bytes only pass through it."""
    present: Scalar = 1.0
    """0 for a shared SRAM of no size."""
    far_latency_cycles: Scalar | None = None
    """Of the half of a cache in two partitions that is further from a core."""
    for_one_reader: Cache | None = None
    """An L2 as a lone thread meets it. It takes cores on both sides to fill both partitions with copies."""


def access_levels(machine: Machine) -> dict[str, AccessLevel]:
    """From the core outwards: the chip's caches or else its scratchpad, and then its shared SRAM.

    With `sram.cache_ways`, the scratchpad and the shared SRAM are the caches `l1` and `l2`. Where a chip lists caches
    of its own, `[sram]` only repeats them for tiled kernels, and holds nothing more. Without DRAM, it holds everything.
    """
    chip, caches = machine.chip, cache_levels(machine.chip)
    if chip.dram is None and (chip.compute is None or chip.sram is None or chip.sram.shared_latency_cycles is None):
        raise InputError(
            "this work needs the component [dram], which this chip lacks. "
            "Add it to its file, or give sram.shared_latency_cycles to work from the shared SRAM."
        )
    if chip.compute is None:
        return {}
    levels = {name: AccessLevel(level, name) for name, level in caches.items()}
    if chip.sram is None:
        return levels
    near, far = ("l1", "l2") if is_sram_a_cache(machine) else ("scratchpad", "shared")
    shared = _shared(machine, chip.sram)
    if caches:
        return levels | {far: shared._replace(holds_data=chip.dram is None)}
    return {near: _scratchpad(chip.sram), far: shared}


def is_sram_a_cache(machine: Machine) -> bool:
    chip = machine.chip
    return chip.sram is not None and chip.sram.cache_ways is not None and not cache_levels(chip)


def _scratchpad(sram: Sram) -> AccessLevel:
    """As a cache it passes writes on, since it is not coherent with those of the other cores."""
    latency_cycles, rate = sram.scratchpad_latency_cycles, sram.scratchpad_bytes_per_cycle
    level = as_cache(
        sram,
        sram.scratchpad_mib,
        0.0 if latency_cycles is None else latency_cycles,
        1.0 if rate is None else rate,
        shared_by_cores=1.0,
        holds_writes=float(sram.cache_ways is None),
    )
    return AccessLevel(level, "scratchpad", holds_data=latency_cycles is not None)


def _shared(machine: Machine, sram: Sram) -> AccessLevel:
    """The way over a mesh and back comes on top of its latency."""
    clock_ghz, own_cycles = machine.units.clock_ghz, sram.shared_latency_cycles
    latency_cycles = (0.0 if own_cycles is None else own_cycles) + machine.feed_latency_ns * clock_ghz
    return AccessLevel(
        shared_cache(sram, latency_cycles, clock_ghz),
        "shared",
        holds_data=own_cycles is not None or sram.cache_ways is not None,
        present=1.0 if machine.chip.dram is None else indicator(sram.shared_mib * MIB),
        far_latency_cycles=sram.shared_far_latency_cycles,
        for_one_reader=as_cache(sram, sram.shared_mib, latency_cycles, sram.shared_gb_s / clock_ghz),
    )
