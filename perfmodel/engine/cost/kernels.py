"""From a tiled kernel's demand to its commands' durations, and to how long it holds each resource."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from perfmodel.components import compute, dram
from perfmodel.core.numerics import (
    Scalar,
    closed_loop_time,
    indicator,
    is_zero,
    larger,
    largest,
    materialise,
    overlapped,
    smaller,
)
from perfmodel.engine.commands import Command, Stage
from perfmodel.engine.cost.throttling import Throttle, power_limit_w
from perfmodel.engine.demand import Demand
from perfmodel.hardware.machine import Machine, Waves
from perfmodel.hardware.resources import Resource
from perfmodel.hardware.routes import MemoryPath

ALL_REDUCE_ROUNDS = 2
"""A reduce-scatter, then an all-gather."""


class Usage(NamedTuple):
    """What adds up over operators, for the busiest die."""

    level_bytes: tuple[Scalar, ...]
    matrix_ns: Scalar = 0.0
    vector_ns: Scalar = 0.0
    wait_ns: Scalar = 0.0
    dram_ns: Scalar = 0.0
    dram_bytes: Scalar = 0.0
    copied_bytes: Scalar = 0.0
    """Over all dies: the DRAM that further copies of operands take."""
    matrix_ops: Scalar = 0.0
    exponentials: Scalar = 0.0
    power_ns: Scalar = 0.0
    """The least time that the power limit allows."""
    throttled_ns: Scalar = 0.0
    sent_bytes: Scalar = 0.0
    """Per die, of the buffers that are summed over the dies."""


def _stored(demand: Demand) -> Demand:
    """With the amounts that take most arithmetic worked out once, and not again for each of their uses."""
    names = ("level_bytes", "matrix_cycles", "read_bytes", "write_bytes")
    amounts = {name: getattr(demand, name) for name in names}
    return demand._replace(**jax.tree.map(lambda x: x if isinstance(x, float) else materialise(x), amounts))


class Costs:
    """A machine's cost of each unit of demand, worked out once for all of a program's operators."""

    def __init__(self, machine: Machine, resources: dict[str, Resource]) -> None:
        self.machine, software, units = machine, machine.chip.software, machine.units
        self._links = machine.exchange
        memory = machine.chip.dram
        self._turnaround_loss = 0.0 if memory is None else dram.turnaround_loss(memory, dram.STREAMING_ACCESS_BYTES)
        compute.vector_ops_per_cycle(units)  # it names what a chip without vector units lacks
        self._cycle_ns, self._vector_op_ns = resources["core"][""], resources["vector"]["vector"]
        self._exponential_ns = resources.get("exponential", {}).get("transcendental")
        limit_w = power_limit_w(machine.chip)
        self._throttle = None if limit_w is None else Throttle(machine, limit_w)
        self._level_ns_per_byte = [materialise(largest(*each.busy_ns_per_byte.values())) for each in machine.levels]
        self._dispatch_ns = materialise(software.operator_us * 1e3 + machine.feed_latency_ns)
        step_bytes = 2 * (units.tile_m + units.tile_n) * units.tile_k
        free_share = larger(1 - step_bytes / machine.buffer_bytes, 0.0)
        self._overlap_exponent = materialise(1 + (software.overlap_exponent - 1) * free_share)

    def operator(self, demand: Demand) -> tuple[Stage, Usage]:
        """An operator's commands, with the least time that the power limit allows them."""
        stage, usage = self._at_full_clock(demand := _stored(demand))
        if self._throttle is None or stage.compute is None:
            return stage, usage
        times_ns = stage.compute.duration_ns, stage.dispatch_ns
        least_ns = materialise(self._throttle.least_ns(demand, usage.dram_bytes, *times_ns))
        return stage._replace(least_ns=least_ns), usage._replace(power_ns=least_ns)

    def _at_full_clock(self, demand: Demand) -> tuple[Stage, Usage]:
        """A core does its matrix and vector work in turn, while its operands stream in through every level:

            compute    = work on the units, beside the exponentials
            feed       = bytes at each level / that level's rate
            load       = wait + early bytes / DRAM rate
            move       = wait + (other bytes + turnaround) / DRAM rate

        A transfer of no bytes takes no time. `schedule.place` overlaps compute and DRAM as a p-norm. Its exponent is
        the software's, and falls to 1 (no overlap) as one step's 16-bit operands come to fill a core's buffer.
        """
        matrix_ns, vector_ns = demand.matrix_cycles * self._cycle_ns, demand.vector_ops * self._vector_op_ns
        held_ns, dispatch_ns = demand.job_cycles * self._cycle_ns, self._dispatch_ns + demand.start_ns
        feed_ns = tuple(map(jnp.multiply, demand.level_bytes, self._level_ns_per_byte))
        units_ns = matrix_ns + vector_ns
        if self._exponential_ns is not None and not is_zero(demand.exponentials):
            exponent = self.machine.chip.software.exponential_overlap_exponent
            units_ns = overlapped(units_ns, demand.exponentials * self._exponential_ns, exponent)
        if self.machine.waves is not None:
            held_ns += self._stall_ns(self.machine.waves, units_ns + held_ns, demand)
        on_die = Command(units_ns + held_ns)
        stage = Stage(compute=on_die, feed_ns=feed_ns, dispatch_ns=dispatch_ns, overlap_exponent=self._overlap_exponent)
        usage = Usage(demand.level_bytes, matrix_ns, vector_ns, dispatch_ns + held_ns)
        usage = usage._replace(matrix_ops=demand.matrix_ops, exponentials=demand.exponentials)
        usage = usage._replace(copied_bytes=demand.copied_bytes)
        if demand.dram is None:
            return stage._replace(dispatch_ns=dispatch_ns + demand.pass_bytes * self._level_ns_per_byte[-1]), usage

        chip, (ns_per_byte, busy_ns_per_byte, wait_ns) = self.machine.chip, demand.dram
        moved_bytes = demand.read_bytes + demand.write_bytes
        load_wait_ns, move_wait_ns = indicator(demand.early_bytes) * wait_ns, indicator(moved_bytes) * wait_ns
        turnaround_bytes = dram.turnaround_bytes(self._turnaround_loss, demand.read_bytes, demand.write_bytes)
        turnaround_ns = turnaround_bytes * busy_ns_per_byte
        ahead_ns = wait_ns + smaller(demand.early_bytes + moved_bytes, self.machine.prefetch_bytes) * ns_per_byte
        far_pass_bytes, passes_ns = self._passes(demand, ns_per_byte)
        dram_bytes, weight = demand.early_bytes + moved_bytes + far_pass_bytes, self.machine.loader.task_weight
        return stage._replace(
            load=Command(load_wait_ns + demand.early_bytes * ns_per_byte),
            move=Command(move_wait_ns + moved_bytes * ns_per_byte + turnaround_ns),
            dispatch_ns=dispatch_ns + passes_ns,
            prefetch_ns=ahead_ns * demand.prefetches * chip.software.prefetch_share,
            move_weight=1.0 if weight is None else weight,
        ), usage._replace(
            level_bytes=tuple(each + demand.pass_bytes for each in demand.level_bytes),
            # Dispatch and the transfers' waits may run side by side, so only the longer counts as latency.
            wait_ns=larger(dispatch_ns, load_wait_ns + move_wait_ns) + held_ns,
            dram_ns=dram_bytes * busy_ns_per_byte + turnaround_ns,
            dram_bytes=dram_bytes,
        )

    def _passes(self, demand: Demand, dram_ns_per_byte: Scalar) -> tuple[Scalar, Scalar]:
        """Return the helper kernels' DRAM traffic, and their time.

        What stays on the chip passes its last level. Such kernels take `helper_ops_per_byte` on the cores meanwhile.
        """
        if is_zero(demand.pass_bytes):
            return 0.0, 0.0
        far_bytes, near_ns = demand.pass_bytes * demand.far_pass_share, largest(0.0, *self._level_ns_per_byte[-1:])
        own_ns = larger(near_ns, self.machine.chip.software.helper_ops_per_byte * self._vector_op_ns)
        return far_bytes, larger(
            far_bytes * dram_ns_per_byte + (demand.pass_bytes - far_bytes) * near_ns, demand.pass_bytes * own_ns
        )

    def _stall_ns(self, waves: Waves, busy_ns: Scalar, demand: Demand) -> Scalar:
        """Return how long SIMDs idle while their N waves wait for caches, by the law of `waves.kernel_program`:

            time = queued((U + W) / N, U, contention x W (N - 1) / N^2)

        A SIMD is busy for U. Its waves wait W in all, as each has one load of the widest kind in flight at a time.
        """
        levels = zip(self.machine.levels, demand.level_bytes, strict=True)
        byte_cycles = sum(level.added_cycles * size_bytes for level, size_bytes in levels)
        wait_ns, per_wave = byte_cycles * self._cycle_ns / waves.load_bytes, 1 / waves.resident
        queue_ns = waves.contention * wait_ns * per_wave * (1 - per_wave)
        return closed_loop_time((busy_ns + wait_ns) * per_wave, busy_ns, queue_ns) - busy_ns

    def all_reduce(self, size_bytes: Scalar, happens: Scalar = 1.0) -> tuple[Command | None, Usage]:
        """Sum a buffer over the dies, and synchronise them. With no bytes it is a barrier; one die pays nothing."""
        nothing = Usage((0.0,) * len(self.machine.levels))
        if (links := self._links) is None:
            return None, nothing
        loader, several = self.machine.loader, indicator(self.machine.chip.dies - 1) * happens
        round_wait_ns = indicator(size_bytes) * (loader.setup_ns + links.latency_ns)
        wait_ns = several * (ALL_REDUCE_ROUNDS * round_wait_ns + loader.sync_ns + links.latency_ns)
        sent_bytes = several * ALL_REDUCE_ROUNDS * size_bytes
        return Command(wait_ns + sent_bytes * links.ns_per_byte), nothing._replace(
            wait_ns=wait_ns, sent_bytes=sent_bytes
        )

    def level_busy_ns(self, usage: Usage) -> dict[str, Scalar]:
        """How long each cache level's port is held."""
        levels = zip(self.machine.levels, usage.level_bytes, strict=True)
        return {
            level.name: size_bytes * level.busy_ns_per_byte["cache"]
            for level, size_bytes in levels
            if "cache" in level.busy_ns_per_byte
        }

    def busy_ns(self, usage: Usage, to_dram: MemoryPath | None) -> dict[str, Scalar]:
        """How long each resource is held. A byte that meets a resource both on its way from DRAM and at a level's
        port holds it once, for the longer of the two times.
        """
        busy: dict[str, Scalar] = {"compute": usage.matrix_ns, "vector": usage.vector_ns, "sram": 0.0}
        charged: dict[str, Scalar] = {}

        def add(resource: str, held_ns: Scalar) -> None:
            busy[resource] = busy.get(resource, 0.0) + held_ns

        for level, size_bytes in zip(self.machine.levels, usage.level_bytes, strict=True):
            for resource, ns_per_byte in level.busy_ns_per_byte.items():
                add(resource, size_bytes * ns_per_byte)
                charged[resource] = ns_per_byte
        if "cache" in busy:
            busy["cache"] = largest(*self.level_busy_ns(usage).values())
        if to_dram is not None:
            window_ns_per_byte = to_dram.round_trip_ns / self.machine.in_flight_bytes
            for resource, ns_per_byte in to_dram.busy_ns_per_byte.items():
                ns_per_byte = larger(ns_per_byte, window_ns_per_byte) if resource == "dma" else ns_per_byte
                add(resource, usage.dram_bytes * larger(ns_per_byte - charged.get(resource, 0.0), 0.0))
            busy["dram"] = usage.dram_ns
        if self._links is not None:
            for resource, ns_per_byte in self._links.busy_ns_per_byte.items():
                add(resource, usage.sent_bytes * ns_per_byte)
        if self._exponential_ns is not None:
            busy["transcendental"] = usage.exponentials * self._exponential_ns
        if self._throttle is not None:
            busy["power"] = usage.power_ns
        return busy | {"latency": usage.wait_ns}
