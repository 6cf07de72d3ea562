"""The cost of the accesses that a shader or a probe states: how long they hold each level, and how fast they can go."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from perfmodel.chips import routes
from perfmodel.chips.chip import Chip
from perfmodel.chips.levels import is_sram_a_cache
from perfmodel.chips.machine import Machine
from perfmodel.components import cache, dram
from perfmodel.components.numerics import Scalar, larger, largest, queued, smooth_max
from perfmodel.engine.hierarchy import DRAM, Hierarchy

PAGE_ELEMENT_BYTES = 2
"""On a NoC of tiles, a probe's arrays lie in pages as a 16-bit tensor does."""


class Accesses(NamedTuple):
    """Some memory instructions of a group of lanes."""

    number: Scalar
    lane_bytes: Scalar
    writes: bool


class Traffic(NamedTuple):
    """What some accesses ask of the parts that a die's cores share."""

    port_ns: dict[str, dict[str, Scalar]]
    """For each level after the first, how long each resource of its port is held, with all instances at work."""
    memory_ns: dict[str, Scalar]
    """For the DRAM, and for the links and DMA engines on the way."""
    dram_bytes: Scalar

    def times(self, factor: Scalar) -> "Traffic":
        return jax.tree.map(lambda each: each * factor, self)

    def level_ns(self) -> dict[str, Scalar]:
        """For each level, the busiest resource of its port."""
        return {name: largest(*busy.values()) for name, busy in self.port_ns.items() if busy}

    def busy_ns(self) -> dict[str, Scalar]:
        """By resource. One that serves several levels is held for the longest of their times."""
        busy = dict(self.memory_ns)
        for port in self.port_ns.values():
            busy |= {resource: larger(busy.get(resource, 0.0), held_ns) for resource, held_ns in port.items()}
        return busy


def traffic_of(
    hierarchy: Hierarchy,
    accesses: Sequence[Accesses],
    lanes: Scalar,
    stride_bytes: Scalar | None = None,
    request_bytes: Scalar | None = None,
    run_bytes: Scalar = dram.STREAMING_ACCESS_BYTES,
) -> Traffic:
    """A level is asked for whole lines of the one before it. DRAM is asked for contiguous runs of `run_bytes`, or
    for single lines where the stride is longer than one.

    Ports and the way to DRAM cost what they cost a kernel. Where DRAM takes requests at a limited rate, each is for
    `request_bytes`, or else for one page.
    """
    chip, machine = hierarchy.chip, hierarchy.machine
    before: cache.Cache | None = None

    def moved_bytes(name: str) -> tuple[Scalar, Scalar]:
        """The bytes read from a level, and those written to it."""
        totals: list[Scalar] = [0.0, 0.0]
        for number, lane_bytes, writes in accesses:
            fetched = lane_bytes if before is None else cache.fetched_bytes(before, lane_bytes, stride_bytes, lanes)
            totals[writes] += number * lanes * fetched
        return hierarchy.reads[name] * totals[0], hierarchy.writes[name] * totals[1]

    port_ns, memory_ns = dict[str, dict[str, Scalar]](), dict[str, Scalar]()
    for place, (name, level) in enumerate(hierarchy.levels.items()):
        if place:
            read_bytes, write_bytes = moved_bytes(name)
            port_bytes = read_bytes + (1.0 if level.cache.write_cost is None else level.cache.write_cost) * write_bytes
            port_ns[name] = {resource: port_bytes * each for resource, each in level.port_ns_per_byte.items()}
        before = level.cache if level.holds_data else before
    read_bytes, write_bytes = moved_bytes(DRAM)
    if chip.dram is not None:
        if stride_bytes is not None and before is not None:
            run_bytes = jnp.where(stride_bytes > before.line_bytes, before.line_bytes, run_bytes)
        busy = _dram_path(machine, run_bytes, request_bytes).busy_ns_per_byte
        memory_ns = {resource: (read_bytes + write_bytes) * each for resource, each in busy.items()}
        if any(each.writes for each in accesses):
            mixed = dram.service_ns_per_byte(chip.dram, run_bytes, dram.mixing_of(read_bytes, write_bytes))
            memory_ns[DRAM] *= mixed / dram.service_ns_per_byte(chip.dram, run_bytes)
    if chip.dma is not None and chip.compute is not None:
        memory_ns["dma"] = sum(moved_bytes(dma_source(machine))) / (machine.loader.engines * chip.dma.engine_gb_s)
    return Traffic(port_ns, memory_ns, read_bytes + write_bytes)


def dma_source(machine: Machine) -> str:
    """The DMA engines carry the bytes that reach this level. Behind an L1 cache they are the cores' own ports."""
    return "l2" if is_sram_a_cache(machine) else DRAM


def served_ns(chip: Chip, traffic: Traffic, requesters_ns: Sequence[Scalar], dram_waits: Scalar) -> Array:
    """The time for each repeat of some traffic, whose requesters alone would take the slowest of `requesters_ns`:

        t = queued(smooth_max(requesters, each port), smooth_max(DRAM, links, DMA engines), waits x queueing time)

    The levels work beside the requesters, and the DRAM's queue comes last. `dram_waits` is how many waits for DRAM lie
    on the critical path of one repeat. This is Little's law with a queue, as in `dram.sustained_ns_per_byte`.
    """
    on_die_ns = smooth_max(*requesters_ns, *traffic.level_ns().values())
    queue_ns: Scalar = 0.0
    if chip.dram is not None:
        queue_ns = routes.memory_path(chip, "local", dram.STREAMING_ACCESS_BYTES).queue_ns * dram_waits
    return queued(on_die_ns, smooth_max(*traffic.memory_ns.values()), queue_ns) if traffic.memory_ns else on_die_ns


def pin_ns(chip: Chip, dram_bytes: Scalar) -> Scalar:
    """The roofline of one die's DRAM traffic."""
    return 0.0 if chip.dram is None else dram_bytes / dram.peak_gb_s(chip.dram)


def _dram_path(machine: Machine, run_bytes: Scalar, request_bytes: Scalar | None) -> routes.MemoryPath:
    chip = machine.chip
    if chip.dma is None or chip.compute is None:
        return routes.memory_path(chip, machine.placement, run_bytes)
    path = machine.memory_path(run_bytes)
    if machine.page_elements is None:
        return path
    page_bytes = machine.page_elements * PAGE_ELEMENT_BYTES
    return routes.with_request_limit(chip, path, page_bytes if request_bytes is None else request_bytes)
