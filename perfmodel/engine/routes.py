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


def memory_route(chip: Chip, placement: str, access_bytes: Scalar) -> Route:
    """Between DRAM and a die's SRAM.

    `local` data lies in the die's own stacks. `interleaved` data is spread over all dies' stacks, so each
    die reads 1 / dies of it from each. The slowest part sets the saturated rate, and the DMA engines' bytes in
    flight over the whole round trip set how near it they come. No more can be in flight than the buffers
    have room for. Writes are costed as reads.
    """
    memory, engines, buffers, cores = (
        component_of(chip, name, "this work") for name in ("dram", "dma", "sram", "compute")
    )
    spread = topology.die_grid(chip.dies) if placement == "interleaved" else _one_die()
    busy = {
        "dram": dram.service_ns_per_byte(memory, access_bytes) / chip.software.memory_efficiency,
        "dma": dma.ns_per_byte(engines),
    }
    round_trip_ns = dram.idle_latency_ns(memory, access_bytes)
    if chip.noc is not None:
        busy["noc"] = noc.link_ns_per_byte(chip.noc) * topology.edge_link_load(chip.noc.grid, spread)
        round_trip_ns += 2 * noc.latency_ns(chip.noc, topology.edge_mean_hops(chip.noc.grid, spread))
    if chip.d2d is not None and placement == "interleaved":
        link_ns = ucie.useful_ns_per_byte(chip.d2d, writing=False, both_ways=True)
        busy["d2d"] = link_ns * topology.all_pairs_link_load(spread) / chip.dies
        round_trip_ns += 2 * ucie.latency_ns(chip.d2d) * topology.mean_hops(spread)
    in_flight_bytes = smaller(dma.in_flight_bytes(engines), sram.prefetch_bytes(buffers, cores.cores))
    ns_per_byte = dram.sustained_ns_per_byte(memory, slowest(*busy.values()), round_trip_ns, in_flight_bytes)
    busy["dma"] = larger(busy["dma"], round_trip_ns / in_flight_bytes)
    return Route(ns_per_byte, busy, round_trip_ns)


def exchange_route(chip: Chip) -> Route:
    """Per byte of a buffer in shared SRAM, of which each die writes 1 / dies to each other die."""
    link, engines, buffers = (component_of(chip, name, "an exchange between dies") for name in ("d2d", "dma", "sram"))
    dies = topology.die_grid(chip.dies)
    latency_ns = ucie.latency_ns(link) * topology.farthest_hops(dies)
    link_ns = ucie.useful_ns_per_byte(link, writing=True, both_ways=True)
    busy = {"d2d": link_ns * topology.all_pairs_link_load(dies) / chip.dies}
    if chip.noc is not None:
        busy["noc"] = noc.link_ns_per_byte(chip.noc) * topology.uniform_link_load(chip.noc.grid, dies)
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
        busy["noc"] = noc.link_ns_per_byte(chip.noc) * topology.uniform_link_load(chip.noc.grid, _one_die())
        latency_ns = 2 * noc.latency_ns(chip.noc, topology.mean_hops(chip.noc.grid))
    return Route(slowest(*busy.values()), busy, latency_ns)


def _one_die() -> Grid:
    return Grid(jnp.ones(()), jnp.ones(()))
