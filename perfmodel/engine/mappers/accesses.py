"""Maps the accesses of a shader or a probe onto the memory levels: the bytes that reach each, and DRAM."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp

from perfmodel.components import cache, dram
from perfmodel.core.numerics import Scalar
from perfmodel.engine.demand import DramTraffic, Use
from perfmodel.engine.mappers.hierarchy import DRAM, Hierarchy
from perfmodel.hardware.levels import is_sram_a_cache
from perfmodel.hardware.machine import Machine
from perfmodel.operators.probes import Accesses


class LevelTraffic(NamedTuple):
    """What some accesses ask of the parts that a die's cores share."""

    ports: dict[str, Use]
    """Of each level after the first, by the level's name."""
    dram: DramTraffic

    def times(self, factor: Scalar) -> "LevelTraffic":
        ports = {name: use._replace(amount=factor * use.amount) for name, use in self.ports.items()}
        sizes = {name: getattr(self.dram, name) for name in ("read_bytes", "write_bytes", "dma_bytes")}
        return LevelTraffic(ports, self.dram._replace(**{k: factor * v for k, v in sizes.items() if v is not None}))

    def at_the_pins(self, chip_has_dram: bool) -> tuple[Use, ...]:
        return (Use("dram_pins", self.dram.size_bytes),) * chip_has_dram


def traffic_of(
    hierarchy: Hierarchy,
    accesses: Sequence[Accesses],
    lanes: Scalar,
    stride_bytes: Scalar | None = None,
    run_bytes: Scalar = dram.STREAMING_ACCESS_BYTES,
) -> LevelTraffic:
    """Return the traffic of so many lanes. A level is asked for whole lines of the one before it. DRAM is asked for
    contiguous runs of `run_bytes`, or for single lines where the stride is longer than one.
    """
    before: cache.Cache | None = None

    def moved_bytes(name: str) -> tuple[Scalar, Scalar]:
        """The bytes read from a level, and those written to it."""
        totals: list[Scalar] = [0.0, 0.0]
        for number, lane_bytes, writes in accesses:
            fetched = lane_bytes if before is None else cache.fetched_bytes(before, lane_bytes, stride_bytes, lanes)
            totals[writes] += number * lanes * fetched
        return hierarchy.reads[name] * totals[0], hierarchy.writes[name] * totals[1]

    ports = dict[str, Use]()
    for place, (name, level) in enumerate(hierarchy.levels.items()):
        if place:
            (read_bytes, write_bytes), write_cost = moved_bytes(name), level.cache.write_cost
            ports[name] = Use(level.resource, read_bytes + (1.0 if write_cost is None else write_cost) * write_bytes)
        before = level.cache if level.holds_data else before
    read_bytes, write_bytes = moved_bytes(DRAM)
    if stride_bytes is not None and before is not None:
        run_bytes = jnp.where(stride_bytes > before.line_bytes, before.line_bytes, run_bytes)
    written = write_bytes if any(each.writes for each in accesses) else None
    dma_bytes = sum(moved_bytes(dma_source(hierarchy.machine) if hierarchy.levels else DRAM))
    return LevelTraffic(ports, DramTraffic(read_bytes, written, run_bytes, dma_bytes=dma_bytes))


def dma_source(machine: Machine) -> str:
    """The DMA engines carry the bytes that reach this level. Behind an L1 cache they are the cores' own ports."""
    return "l2" if is_sram_a_cache(machine) else DRAM
