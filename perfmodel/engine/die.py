"""Turns one die's share of an operator into commands."""

from typing import NamedTuple

import jax
from jax import Array

from perfmodel.chips.chip import Chip, component_of
from perfmodel.components import compute, dram, sram
from perfmodel.components.numerics import Scalar, any_of, computed_once, larger, slowest, smaller
from perfmodel.engine import routes
from perfmodel.engine.program import Chain, Command, Stage

ALL_REDUCE_ROUNDS = 2
"""A reduce-scatter, then an all-gather."""


class Work(NamedTuple):
    """One die's share of an operator."""

    matrix_ns: Scalar
    """At the hardware's rate, before the software's efficiency."""
    vector_ops: Scalar
    stored_bytes: Scalar
    """Read from DRAM and produced by no operator of the call, so it can be fetched early."""
    read_bytes: Scalar
    write_bytes: Scalar
    feed_bytes: Scalar
    """Moved between shared SRAM and the cores."""


class Die:
    """A chip's costs per byte and per operation, worked out once for all of a program's operators."""

    def __init__(self, chip: Chip, placement: str, access_bytes: Scalar = dram.STREAMING_ACCESS_BYTES) -> None:
        self.chip = chip
        self.memory = jax.tree.map(computed_once, routes.memory_route(chip, placement, access_bytes))
        self.feed = jax.tree.map(computed_once, routes.feed_route(chip))
        self.links = None if chip.d2d is None else jax.tree.map(computed_once, routes.exchange_route(chip))
        self.compute, self.sram, self.dma, self.dram = (
            component_of(chip, name, "this work") for name in ("compute", "sram", "dma", "dram")
        )
        self.share = computed_once(1 / chip.dies)
        self.working_bytes = computed_once(sram.working_bytes(self.sram, self.compute.cores))
        self.prefetch_bytes = computed_once(sram.prefetch_bytes(self.sram, self.compute.cores))
        self.transfer_wait_ns = computed_once(self.dma.setup_ns + self.memory.latency_ns)
        self.dispatch_ns = computed_once(chip.software.operator_us * 1e3 + self.feed.latency_ns)
        self.overlap_exponent = computed_once(self._overlap_exponent())

    def _overlap_exponent(self) -> Array:
        """The software's, falling to 1 (no overlap) as one step's 16-bit operands come to fill half a scratchpad."""
        step_bytes = 2 * (self.compute.tile_m + self.compute.tile_n) * self.compute.tile_k
        free_share = larger(1 - step_bytes / sram.buffer_bytes(self.sram), 0.0)
        return 1 + (self.chip.software.overlap_exponent - 1) * free_share

    def operator(self, work: Work) -> Stage:
        """Load, move and compute. A transfer of no bytes takes no time."""
        moved_bytes = work.read_bytes + work.write_bytes
        load_wait_ns, move_wait_ns = (any_of(size) * self.transfer_wait_ns for size in (work.stored_bytes, moved_bytes))
        turnaround_bytes = dram.turnaround_bytes(self.dram, work.read_bytes, work.write_bytes)
        early_bytes = smaller(work.stored_bytes + work.read_bytes, self.prefetch_bytes)
        # Dispatch and the transfers' waits run side by side, so only the longer counts as latency.
        waits_ns = larger(self.dispatch_ns, load_wait_ns + move_wait_ns)
        return Stage(
            load=self._transfer(work.stored_bytes, load_wait_ns),
            move=self._transfer(moved_bytes, move_wait_ns, turnaround_bytes * self.memory.busy_ns_per_byte["dram"]),
            compute=self._compute(work.matrix_ns, work.vector_ops, work.feed_bytes, waits_ns),
            prefetch_ns=load_wait_ns + early_bytes * self.memory.ns_per_byte,
            overlap_exponent=self.overlap_exponent,
            dram_bytes=work.stored_bytes + moved_bytes,
        )

    def elementwise(self, vector_ops: Scalar, feed_bytes: Scalar) -> Stage:
        """Vector work on data that a neighbouring operator moves anyway."""
        return Stage(compute=self._compute(0.0, vector_ops, feed_bytes, self.dispatch_ns))

    def all_reduce(self, size_bytes: Scalar) -> Stage:
        """Sum a buffer over the dies, and synchronise them. With no bytes it is a barrier; one die pays nothing."""
        if self.links is None:
            return Stage()
        several = any_of(self.chip.dies - 1)
        round_wait_ns = any_of(size_bytes) * (self.dma.setup_ns + self.links.latency_ns)
        wait_ns = several * (ALL_REDUCE_ROUNDS * round_wait_ns + self.dma.sync_ns + self.links.latency_ns)
        sent_bytes = several * ALL_REDUCE_ROUNDS * size_bytes
        busy = _busy_ns(self.links, sent_bytes) | {"latency": wait_ns}
        return Stage(exchange=Command(wait_ns + sent_bytes * self.links.ns_per_byte, busy))

    def launch(self) -> Chain:
        """The host starts the call."""
        launch_ns = self.chip.software.launch_us * 1e3
        return Chain("call", {"launch": Stage(host=Command(launch_ns, {"host": launch_ns}))})

    def _transfer(self, size_bytes: Scalar, wait_ns: Scalar, turnaround_ns: Scalar = 0.0) -> Command:
        busy = _busy_ns(self.memory, size_bytes)
        busy["dram"] += turnaround_ns
        return Command(computed_once(wait_ns + size_bytes * self.memory.ns_per_byte + turnaround_ns), busy)

    def _compute(self, matrix_ns: Scalar, vector_ops: Scalar, feed_bytes: Scalar, waits_ns: Scalar) -> Command:
        """A core does matrix and vector work in turn, while its operands stream in."""
        matrix_ns = matrix_ns * (1 / self.chip.software.compute_efficiency)
        vector_ns = compute.vector_ns(self.compute, vector_ops)
        busy = _busy_ns(self.feed, feed_bytes) | {"compute": matrix_ns, "vector": vector_ns, "latency": waits_ns}
        return Command(self.dispatch_ns + slowest(matrix_ns + vector_ns, feed_bytes * self.feed.ns_per_byte), busy)


def _busy_ns(route: routes.Route, size_bytes: Scalar) -> dict[str, Scalar]:
    return {resource: size_bytes * ns_per_byte for resource, ns_per_byte in route.busy_ns_per_byte.items()}
