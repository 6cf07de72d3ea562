"""What a byte costs on each way through a chip: DRAM, mesh, die-to-die links and DMA engines in series."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from perfmodel.chips.chip import Chip, component_of
from perfmodel.components import dma, dram, noc, sram, topology, ucie
from perfmodel.components.numerics import Scalar, larger, slowest, smaller
from perfmodel.components.topology import Grid

PLACEMENTS = ("local", "interleaved")


class Route(NamedTuple):
    """Costs for one die while every die does the same."""

    ns_per_byte: Array
    busy_ns_per_byte: dict[str, Array]
    latency_ns: Scalar


class MemoryPath(NamedTuple):
    """The way to DRAM, whoever makes the requests."""

    busy_ns_per_byte: dict[str, Array]
    round_trip_ns: Array


def memory_path(chip: Chip, placement: str, access_bytes: Scalar) -> MemoryPath:
    """`local` data lies in the die's own stacks. `interleaved` data is spread over all dies' stacks, so each
    die reads 1 / dies of it from each. Writes are costed as reads.
    """
    memory = component_of(chip, "dram", "this work")
    spread = topology.die_grid(chip.dies) if placement == "interleaved" else _one_die()
    busy = {"dram": dram.service_ns_per_byte(memory, access_bytes)}
    round_trip_ns = dram.idle_latency_ns(memory, access_bytes)
    if chip.noc is not None:
        busy["noc"] = noc.link_ns_per_byte(chip.noc) * noc.edge_link_load(chip.noc, spread)
        round_trip_ns += 2 * noc.latency_ns(chip.noc, noc.edge_mean_hops(chip.noc, spread))
    if chip.d2d is not None and placement == "interleaved":
        link_ns = ucie.useful_ns_per_byte(chip.d2d, writing=False, both_ways=True)
        busy["d2d"] = link_ns * topology.all_pairs_link_load(spread) / chip.dies
        round_trip_ns += 2 * ucie.latency_ns(chip.d2d) * topology.mean_hops(spread)
    return MemoryPath(busy, round_trip_ns)


def with_dram_stretch(path: MemoryPath, factor: Scalar) -> MemoryPath:
    """The same path for traffic whose every byte holds the DRAM `factor` times as long."""
    return path._replace(busy_ns_per_byte=path.busy_ns_per_byte | {"dram": path.busy_ns_per_byte["dram"] * factor})


def requester_route(chip: Chip, path: MemoryPath, in_flight_bytes: Scalar, waits: Scalar = 1.0) -> Route:
    """The slowest part sets the saturated rate, and the bytes in flight over the round trip how near it they come."""
    memory, busy = component_of(chip, "dram", "this work"), dict(path.busy_ns_per_byte)
    ns_per_byte = dram.sustained_ns_per_byte(
        memory, slowest(*busy.values()), path.round_trip_ns, in_flight_bytes, waits
    )
    busy["dma"] = larger(busy.get("dma", 0.0), path.round_trip_ns / in_flight_bytes)
    return Route(ns_per_byte, busy, path.round_trip_ns)


def dma_route(chip: Chip, path: MemoryPath, efficiency: Scalar) -> Route:
    """Between DRAM and a die's SRAM, by the DMA engines. No more can be in flight than the buffers have room for."""
    engines, buffers, cores = (component_of(chip, name, "this work") for name in ("dma", "sram", "compute"))
    path = path._replace(busy_ns_per_byte=path.busy_ns_per_byte | {"dma": dma.ns_per_byte(engines)})
    in_flight_bytes = smaller(dma.in_flight_bytes(engines), sram.prefetch_bytes(buffers, cores.cores))
    return requester_route(chip, with_dram_stretch(path, 1 / efficiency), in_flight_bytes)


def exchange_route(chip: Chip) -> Route:
    """Per byte of a buffer in shared SRAM, of which each die writes 1 / dies to each other die."""
    link, engines, buffers = (component_of(chip, name, "an exchange between dies") for name in ("d2d", "dma", "sram"))
    dies = topology.die_grid(chip.dies)
    latency_ns = ucie.latency_ns(link) * topology.farthest_hops(dies)
    link_ns = ucie.useful_ns_per_byte(link, writing=True, both_ways=True)
    busy = {"d2d": link_ns * topology.all_pairs_link_load(dies) / chip.dies}
    if chip.noc is not None:
        busy["noc"] = noc.link_ns_per_byte(chip.noc) * noc.uniform_link_load(chip.noc, dies)
        latency_ns += noc.latency_ns(chip.noc, topology.farthest_hops(topology.tiled(chip.noc.grid, dies)))
    sent_share = 1 - 1 / chip.dies
    window_ns = 2 * latency_ns / dma.in_flight_bytes(engines)
    busy["dma"] = sent_share * larger(dma.ns_per_byte(engines), window_ns)
    busy["sram"] = 2 * sent_share / buffers.shared_gb_s
    return Route(slowest(*busy.values()), busy, latency_ns)


def feed_route(chip: Chip) -> Route:
    """Between a die's shared SRAM, banked over its routers, and its cores."""
    busy = {"sram": 1 / component_of(chip, "sram", "this work").shared_gb_s}
    latency_ns: Scalar = 0.0
    if chip.noc is not None:
        busy["noc"] = noc.link_ns_per_byte(chip.noc) * noc.uniform_link_load(chip.noc, _one_die())
        latency_ns = 2 * noc.latency_ns(chip.noc, noc.mean_hops(chip.noc))
    return Route(slowest(*busy.values()), busy, latency_ns)


def _one_die() -> Grid:
    return Grid(jnp.ones(()), jnp.ones(()))
