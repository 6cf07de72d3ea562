"""A die's memory levels in front of its DRAM: which of them serves an access, and how long that takes."""

import jax.numpy as jnp
from jax import Array

from perfmodel.components import cache, dram, tlb
from perfmodel.core.numerics import Scalar, larger, smaller
from perfmodel.hardware import routes
from perfmodel.hardware.chip import cache_levels
from perfmodel.hardware.levels import AccessLevel, access_levels
from perfmodel.hardware.machine import Machine
from perfmodel.operators.probes import Locality

DRAM = "dram"


class Hierarchy:
    """A level gets what misses in all before it. As in an LRU stack, that share is the least of theirs."""

    def __init__(self, machine: Machine, locality: Locality, *, past_first: bool = False) -> None:
        self.machine, self.chip, self.locality = machine, machine.chip, locality
        self.levels = dict(list(access_levels(machine).items())[past_first:])
        self.holding = {name: level for name, level in self.levels.items() if level.holds_data}
        self.reads: dict[str, Scalar] = {}
        self.writes: dict[str, Scalar] = {}
        """The share that reaches each level, and then `DRAM`."""
        reads: Scalar = 1.0
        writes: Scalar = 1.0
        for name, level in self.levels.items():
            self.reads[name], self.writes[name] = reads, writes
            if level.holds_data and locality.distances:
                missing = self._miss_share(level)
                reads, writes = smaller(reads, missing), smaller(writes, 1 - holds_writes(level) * (1 - missing))
        self.reads[DRAM], self.writes[DRAM] = (0.0, 0.0) if self.chip.dram is None else (reads, writes)

    @property
    def fits(self) -> Array | bool:
        """Whether a chip without DRAM has room for the data in its shared SRAM."""
        if self.chip.dram is not None:
            return True
        return self.locality.footprint_bytes <= list(self.levels.values())[-1].cache.size_kib * cache.KIB

    def served_shares(self) -> dict[str, Scalar]:
        """The share of the reads that ends at each level, as metrics."""
        names = [*self.holding, DRAM]
        beyond = [*(self.reads[name] for name in names[1:]), 0.0]
        return {f"{name}_served_share": self.reads[name] - further for name, further in zip(names, beyond, strict=True)}

    def load_cycles(self, step_bytes: Scalar | None, *, alone: bool = False) -> Array:
        """The mean latency without queueing: the sum over levels of (share that reaches it) x (what it adds).

        Accesses move on by `step_bytes`, or at random without it. One thread `alone` leaves levels clocked down, and
        finds only half of a cache in two partitions near it. The DRAM's latency comes on top of that of a chip's
        `l0` to `l7`. On a chip with `[sram]` alone it is the whole round trip, as its kernels take it.
        """
        added, last_cycles = self._added_cycles()
        cycles, dram_cycles = jnp.zeros(()), jnp.zeros(())
        if self.chip.dram is not None:
            access_bytes = dram.STREAMING_ACCESS_BYTES if step_bytes is not None else 1.0
            path = routes.memory_path(self.chip, self.machine.placement, access_bytes)
            counted_cycles = 0.0 if cache_levels(self.chip) else last_cycles
            dram_cycles = larger(path.round_trip_ns * self.machine.units.clock_ghz - counted_cycles, 0.0)
        for name, level in self.holding.items():
            cycles += self.reads[name] * added[name]
            if alone and level.cache.idle_cycles is not None:
                cycles += self.reads[name] * level.cache.idle_cycles
            if alone and level.far_latency_cycles is not None:
                far_cycles = level.present * larger(level.far_latency_cycles - last_cycles, 0.0)
                cycles += smaller(self.reads[name], self._miss_share(level, crowding=2.0)) * far_cycles
                dram_cycles = larger(dram_cycles - far_cycles, 0.0)
        cycles += self.reads[DRAM] * dram_cycles
        if self.chip.tlb is not None:
            for distance_bytes, share in self.locality.distances:
                cycles += share * tlb.walk_cycles(self.chip.tlb, distance_bytes, step_bytes)
        return cycles

    def store_cycles(self) -> Scalar:
        """Until the first level that holds writes acknowledges one."""
        cycles: Scalar = 0.0
        passed_on: Scalar = 1.0
        for name, added in self._added_cycles()[0].items():
            cycles, passed_on = cycles + passed_on * added, passed_on * (1 - holds_writes(self.levels[name]))
        return cycles

    def _miss_share(self, level: AccessLevel, crowding: float = 1.0) -> Array:
        """With `crowding`, as if the level were that many times smaller."""
        (footprint_bytes, distances, cores, dependent), own = self.locality, level.cache
        own = level.for_one_reader if dependent and level.for_one_reader is not None else own
        sharers, missing = cache.sharers(own, cores), list[Array]()
        byte_cycles = own.latency_cycles / own.line_bytes if dependent else 1 / own.bytes_per_cycle
        for distance, share in distances:
            seen_bytes = crowding * smaller(distance * sharers, larger(footprint_bytes, distance))
            crowded_bytes = cache.crowded_bytes(own, seen_bytes, byte_cycles / self.machine.units.clock_ghz)
            missing.append(share * cache.miss_share(own, crowded_bytes))
        return jnp.where(level.present > 0, sum(missing), 1.0)

    def _added_cycles(self) -> tuple[dict[str, Scalar], Scalar]:
        """What each level adds to the latency of those before it, and their sum. None answers sooner than they do."""
        added, before = dict[str, Scalar](), jnp.zeros(())
        for name, level in self.holding.items():
            total = larger(before, level.present * level.cache.latency_cycles)
            added[name], before = total - before, total
        return added, before


def holds_writes(level: AccessLevel) -> Scalar:
    return 1.0 if level.cache.holds_writes is None else level.cache.holds_writes
