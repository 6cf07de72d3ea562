"""A chip as its kernels meet it: units, memory levels and links. It is derived from a `Chip`, and never stored."""

import dataclasses
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from perfmodel.components import cache, dma, issue, noc, sram, topology
from perfmodel.components.cache import KIB, Cache
from perfmodel.components.compute import MATRIX_UNIT_BITS, Compute
from perfmodel.components.dma import Dma
from perfmodel.components.sram import MIB
from perfmodel.core.numerics import Scalar, indicator, larger, materialise, smaller
from perfmodel.hardware import routes
from perfmodel.hardware.chip import Chip, cache_levels, component_of
from perfmodel.hardware.routes import Route


class Level(NamedTuple):
    """A memory or a multicast between the cores' buffers and the DRAM. Its port carries all that nearer levels miss."""

    name: str
    block_bytes: Scalar
    """What the cores behind one instance can hold of an operator, with its help. It never falls from level to level."""
    busy_ns_per_byte: dict[str, Scalar]
    """For each resource on the way to the cores, with all instances at work."""
    added_cycles: Scalar = 0.0
    """What a cache adds to the latency of the levels before it."""


class Storage(NamedTuple):
    """What one die can keep from one operator to the next."""

    shared_bytes: Scalar
    """Within reach of every core."""
    evicts: bool
    """Whether that is an LRU cache, and not managed by the software."""
    scratchpad_bytes: Scalar
    """Of each core, if the software may keep data there."""
    cache: Cache | None = None
    """That memory, if it is a cache and the die has one."""


class Waves(NamedTuple):
    resident: Scalar
    """On each SIMD."""
    load_bytes: Scalar
    """What a die asks for when one wave on each SIMD issues its widest load."""
    contention: Scalar


def units_of(chip: Chip) -> Compute | None:
    """The cores, with the rates that follow from their SIMDs filled in, so that no rate is stated twice."""
    if chip.compute is None or chip.issue is None:
        return chip.compute
    kinds = {"vector": "vector", "fp32": "vector", "fp16": "packed"}
    by_unit: dict[str, Any] = {unit: issue.peak_ops_per_cycle(chip.issue, kind) for unit, kind in kinds.items()}
    matrix = {unit: getattr(chip.issue, f"matrix_{unit}_ops_per_cycle") for unit in MATRIX_UNIT_BITS}
    by_unit |= {unit: rate for unit, rate in matrix.items() if rate is not None}
    named = {f"{unit}_ops_per_cycle": rate for unit, rate in by_unit.items()}
    rates = {name: rate for name, rate in named.items() if getattr(chip.compute, name) is None}
    return dataclasses.replace(chip.compute, **rates)


class Machine:
    """One die, while every die does the like. Each part is worked out when it is first asked for."""

    def __init__(self, chip: Chip, placement: str = "local") -> None:
        self.chip, self.placement = chip, placement

    @cached_property
    def units(self) -> Compute:
        """Software that cuts every fp32 operand to TF32 multiplies fp32 at that unit's rate."""
        units = units_of(self.chip) or component_of(self.chip, "compute", "this work")
        if self.chip.software.tf32_products == "all" and units.tf32_ops_per_cycle is not None:
            return dataclasses.replace(units, fp32_ops_per_cycle=units.tf32_ops_per_cycle)
        return units

    @property
    def convolves_in_tf32(self) -> bool:
        """Whether convolutions of fp32 tensors run on the TF32 unit."""
        return self.chip.software.tf32_products != "none" and self.units.tf32_ops_per_cycle is not None

    @cached_property
    def scratchpad_bytes(self) -> Array:
        """Of one core: its scratchpad, else its LDS, else its first cache."""
        chip, caches = self.chip, list(cache_levels(self.chip).values())
        if chip.sram is None and chip.lds is not None:
            return chip.lds.size_kib * KIB
        if chip.sram is None and caches:
            return caches[0].size_kib * KIB / cache.sharers(caches[0], self.units.cores)
        return component_of(chip, "sram", "this work").scratchpad_mib * MIB

    @cached_property
    def buffer_bytes(self) -> Array:
        """Half a scratchpad. A core works in one half while the other is filled."""
        return self.scratchpad_bytes / 2

    @property
    def operand_port_bytes(self) -> Array | None:
        """What a scratchpad gives its matrix unit each cycle. A GPU's takes its operands from registers instead."""
        memory = self.chip.sram
        return None if memory is None or memory.cache_ways is not None else memory.scratchpad_bytes_per_cycle

    @cached_property
    def prefetch_bytes(self) -> Array:
        """What can be fetched ahead on one die: the other half of every scratchpad."""
        return self.units.cores * self.buffer_bytes

    @cached_property
    def loader(self) -> Dma:
        """The DMA engines. Without any, each core loads through its first cache, with a scratchpad in flight."""
        caches, unit = list(cache_levels(self.chip).values()), self.units
        if self.chip.dma is not None or not caches:
            engines = component_of(self.chip, "dma", "this work")
            if self.chip.sram is None or self.chip.sram.cache_ways is None or caches:
                return engines
            # Behind an L1, no core has more than one port of its own.
            return dataclasses.replace(engines, engines=smaller(engines.engines, unit.cores))
        core_gb_s = cache.die_bytes_per_cycle(caches[0], unit.cores) * unit.clock_ghz / unit.cores
        return Dma(unit.cores, core_gb_s, self.scratchpad_bytes / KIB, *jnp.zeros(2))

    @cached_property
    def waves(self) -> Waves | None:
        """On a chip with SIMDs, whose kernels are taken to fill every wave slot."""
        simd, slots = self.chip.issue, self.chip.occupancy
        if simd is None or slots is None:
            return None
        load_bytes = self.units.cores * simd.simds * simd.wave_size * issue.WIDEST_ACCESS_BYTES
        return Waves(slots.wave_slots, load_bytes, simd.contention)

    @property
    def in_flight_bytes(self) -> Array:
        """No more can be on its way from DRAM than the buffers have room for, or than the waves have asked for."""
        most_bytes = smaller(dma.in_flight_bytes(self.loader), self.prefetch_bytes)
        return most_bytes if self.waves is None else smaller(most_bytes, self.waves.resident * self.waves.load_bytes)

    @cached_property
    def levels(self) -> tuple[Level, ...]:
        """From the cores outwards: caches, a multicast, and the shared SRAM. Cores share a read through these alone."""
        chip, unit, levels = self.chip, self.units, list[Level]()

        def add(name: str, block_bytes: Scalar, busy: dict[str, Scalar], added_cycles: Scalar = 0.0) -> None:
            nearer_bytes = levels[-1].block_bytes if levels else self.buffer_bytes
            levels.append(Level(name, larger(block_bytes, nearer_bytes), busy, added_cycles))

        for name, level in cache_levels(chip).items():
            size_bytes, buffers_bytes = level.size_kib * KIB, cache.sharers(level, unit.cores) * self.buffer_bytes
            ns_per_byte = 1 / (cache.die_bytes_per_cycle(level, unit.cores) * unit.clock_ghz)
            added_cycles = larger(level.latency_cycles - sum(each.added_cycles for each in levels), 0.0)
            add(name, size_bytes + sram.pooled_bytes(size_bytes, buffers_bytes), {"cache": ns_per_byte}, added_cycles)
        if chip.niu is not None:
            add("multicast", self.prefetch_bytes, {"noc": routes.multicast_ns_per_byte(chip, unit.cores)})
        if chip.sram is not None:
            size_bytes = chip.sram.shared_mib * MIB
            # With no DRAM to pass data between the cores, the shared SRAM's port is their only way.
            present = 1.0 if chip.dram is None and not levels else indicator(size_bytes)
            if chip.sram.multicast_cores is not None:
                buffers_bytes = smaller(chip.sram.multicast_cores, unit.cores) * self.buffer_bytes
                add("multicast", sram.pooled_bytes(size_bytes, buffers_bytes), {"dma": self._delivery_ns_per_byte})
            busy: dict[str, Scalar] = {"sram": present / chip.sram.shared_gb_s}
            if chip.noc is not None:
                busy["noc"] = present * routes.spread_ns_per_byte(chip, topology.one())
            add("shared", size_bytes + sram.pooled_bytes(size_bytes, self.prefetch_bytes), busy)
        return tuple(levels)

    @property
    def _delivery_ns_per_byte(self) -> Array:
        """Of a multicast, which one core's engine asks for and every core's scratchpad takes in."""
        unit, port_bytes = self.units, component_of(self.chip, "sram", "a multicast").scratchpad_bytes_per_cycle
        return dma.ns_per_byte(self.loader) if port_bytes is None else 1 / (unit.cores * unit.clock_ghz * port_bytes)

    @cached_property
    def storage(self) -> Storage:
        chip, caches = self.chip, list(cache_levels(self.chip).values())
        whole_die = [level for level in caches if level.shared_by_cores is None]
        last = whole_die[-1] if whole_die else None
        if chip.sram is None:
            return Storage(0.0 if last is None else last.size_kib * KIB, True, 0.0, last)
        if chip.sram.cache_ways is None:
            return Storage(chip.sram.shared_mib * MIB, False, self.scratchpad_bytes)
        last = sram.shared_cache(chip.sram, 0.0, self.units.clock_ghz) if last is None else last
        return Storage(chip.sram.shared_mib * MIB, True, 0.0, last)

    @cached_property
    def feed_latency_ns(self) -> Scalar:
        """From a core to a router drawn at random, and back."""
        return 0.0 if self.chip.noc is None else 2 * noc.latency_ns(self.chip.noc, noc.mean_hops(self.chip.noc))

    @cached_property
    def exchange(self) -> Route | None:
        """The links between dies, if the chip has any."""
        if self.chip.d2d is None:
            return None
        return jax.tree.map(materialise, routes.exchange_route(self.chip, self.loader))

    @cached_property
    def page_elements(self) -> Scalar | None:
        """On a NoC of tiles, a tensor lies in DRAM in pages of one matrix tile, and each is a request of its own."""
        return None if self.chip.niu is None else self.units.tile_m * self.units.tile_n

    def memory_path(self, access_bytes: Scalar) -> routes.MemoryPath:
        """From DRAM into the buffers, for accesses of one size."""
        path = routes.memory_path(self.chip, self.placement, access_bytes)
        busy = path.busy_ns_per_byte | {"dma": dma.ns_per_byte(self.loader)}
        if self.page_elements is not None and self.chip.floorplan is not None:
            busy["noc"] = routes.interleaved_read_ns_per_byte(self.chip, 2 * self.page_elements)
        return path._replace(busy_ns_per_byte=busy)

    def memory_route(self, path: routes.MemoryPath, efficiency: Scalar, element_bytes: Scalar) -> Route:
        """For a kernel of this efficiency on DRAM, which streams elements of this size."""
        if self.page_elements is not None:
            path = routes.with_request_limit(self.chip, path, self.page_elements * element_bytes)
        return routes.requester_route(routes.with_dram_stretch(path, 1 / efficiency), self.in_flight_bytes)
