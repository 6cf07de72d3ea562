"""Time per byte and latency of each data path: DRAM, mesh, die-to-die links and DMA engines in series."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from perfmodel.components import dma, dram, niu, noc, routers, topology, torus, ucie
from perfmodel.components.floorplan import Floorplan
from perfmodel.core.numerics import Scalar, larger, smaller, smooth_max
from perfmodel.hardware.chip import Chip, component_of

PLACEMENTS = ("local", "interleaved")


class Route(NamedTuple):
    """Costs for one die while every die does the same."""

    ns_per_byte: Array
    busy_ns_per_byte: dict[str, Array]
    latency_ns: Scalar


def busy_ns(route: Route, size_bytes: Scalar) -> dict[str, Scalar]:
    return {resource: size_bytes * ns_per_byte for resource, ns_per_byte in route.busy_ns_per_byte.items()}


class MemoryPath(NamedTuple):
    """The way to DRAM, whoever makes the requests."""

    busy_ns_per_byte: dict[str, Array]
    round_trip_ns: Array
    queue_ns: Array
    """The Q of `dram.loaded_latency_ns`, for all queues on the way."""


def _ports(chip: Chip, network: noc.Noc) -> Array:
    """Cores that share a router share its port, and a router without a core brings none."""
    every = network.columns * network.rows
    return every if chip.compute is None else smaller(every, chip.compute.cores)


def spread_ns_per_byte(chip: Chip, dies: topology.Grid) -> Array:
    """Of the NoC, for what a die's cores send to, or fetch from, all routers of some dies alike."""
    network = component_of(chip, "noc", "this work")
    link, port = noc.uniform_link_load(network, dies), noc.port_share(network) / _ports(chip, network)
    crossing_share = noc.uniform_route_loads(network).crossing_share
    return noc.link_ns_per_byte(network) * routers.saturated(network, link, port, crossing_share)


def _from_edge_ns_per_byte(chip: Chip, network: noc.Noc, dies: topology.Grid) -> Array:
    """Of the NoC, for what a die's memory sends to the cores of some dies alike, through a port in each row."""
    link, port = noc.edge_link_load(network, dies), 1 / smaller(network.rows, _ports(chip, network))
    crossing_share = noc.from_edge_route_loads(network).crossing_share
    return noc.link_ns_per_byte(network) * routers.saturated(network, link, port, crossing_share)


def memory_path(chip: Chip, placement: str, access_bytes: Scalar) -> MemoryPath:
    """`local` data lies in the die's own stacks. `interleaved` data is spread over all dies' stacks, so each
    die reads 1 / dies of it from each. Writes are costed as reads. Q is the wait at half of the saturating load, so the
    NoC adds its own wait at half of its own. That is some ns too much where the NoC is far from limiting.
    """
    memory = component_of(chip, "dram", "this work")
    spread = topology.die_grid(chip.dies) if placement == "interleaved" else topology.one()
    busy = {"dram": dram.service_ns_per_byte(memory, access_bytes)}
    round_trip_ns, queue_ns = dram.idle_latency_ns(memory, access_bytes), dram.queueing_ns(memory, access_bytes)
    if chip.noc is not None:
        busy["noc"] = _from_edge_ns_per_byte(chip, chip.noc, spread)
        round_trip_ns += 2 * noc.latency_ns(chip.noc, noc.edge_mean_hops(chip.noc, spread))
        if routers.buffers(chip.noc) is not None:  # elsewhere, the fit of `dram.queue_ns` has taken this wait in
            queue_ns += routers.waiting_cycles(chip.noc, 0.5) / chip.noc.clock_ghz
    if chip.d2d is not None and placement == "interleaved":
        link_ns = ucie.useful_ns_per_byte(chip.d2d, writing=False, both_ways=True)
        busy["d2d"] = link_ns * topology.all_pairs_link_load(spread) / chip.dies
        round_trip_ns += 2 * ucie.latency_ns(chip.d2d) * topology.mean_hops(spread)
    if chip.io_die is not None:
        busy["d2d"] = larger(busy.get("d2d", 0.0), 1 / chip.io_die.link_gb_s)
    return MemoryPath(busy, round_trip_ns, queue_ns)


def with_dram_stretch(path: MemoryPath, factor: Scalar) -> MemoryPath:
    """The same path for traffic whose every byte holds the DRAM `factor` times as long."""
    return path._replace(busy_ns_per_byte=path.busy_ns_per_byte | {"dram": path.busy_ns_per_byte["dram"] * factor})


def requester_route(path: MemoryPath, in_flight_bytes: Scalar) -> Route:
    """The slowest part sets the saturated rate, and the bytes in flight over the round trip how near it they come."""
    busy = dict(path.busy_ns_per_byte)
    saturated_ns_per_byte = smooth_max(*busy.values())
    ns_per_byte = dram.sustained_ns_per_byte(saturated_ns_per_byte, path.round_trip_ns, path.queue_ns, in_flight_bytes)
    busy["dma"] = larger(busy.get("dma", 0.0), path.round_trip_ns / in_flight_bytes)
    return Route(ns_per_byte, busy, path.round_trip_ns)


def exchange_route(chip: Chip, engines: dma.Dma) -> Route:
    """Per byte of a buffer in shared SRAM, of which each die writes 1 / dies to each other die."""
    link = component_of(chip, "d2d", "an exchange between dies")
    dies = topology.die_grid(chip.dies)
    latency_ns = ucie.latency_ns(link) * topology.farthest_hops(dies)
    link_ns = ucie.useful_ns_per_byte(link, writing=True, both_ways=True)
    busy = {"d2d": link_ns * topology.all_pairs_link_load(dies) / chip.dies}
    if chip.noc is not None:
        busy["noc"] = spread_ns_per_byte(chip, dies)
        latency_ns += noc.latency_ns(chip.noc, topology.farthest_hops(topology.tiled(chip.noc.grid, dies)))
    sent_share = 1 - 1 / chip.dies
    window_ns = 2 * latency_ns / dma.in_flight_bytes(engines)
    busy["dma"] = sent_share * larger(dma.ns_per_byte(engines), window_ns)
    if chip.sram is not None:
        busy["sram"] = 2 * sent_share / chip.sram.shared_gb_s
    return Route(smooth_max(*busy.values()), busy, latency_ns)


def multicast_ns_per_byte(chip: Chip, cores: Scalar) -> Array:
    """Per byte that the cores of a NoC of tiles receive, when each row and each column of them shares its operand.

    Every core takes its part through its own ports. A full packet holds a port for its flits, for the reservation of
    a path along one side of the grid, and for an acknowledgement from each tile on it.
    """
    network, interface = (component_of(chip, name, "a multicast") for name in ("noc", "niu"))
    side, packet_bytes = jnp.sqrt(network.columns * network.rows), network.flit_bytes * network.packet_flits
    waiting_cycles = niu.reservation_cycles(interface, side) + interface.ack_cycles * side + interface.packet_gap_cycles
    return (
        (noc.link_ns_per_byte(network) + waiting_cycles / (network.clock_ghz * packet_bytes))
        * noc.port_share(network)
        / cores
    )


def interleaved_read_ns_per_byte(chip: Chip, page_bytes: Scalar) -> Array:
    """Of the busiest link, when all cores of a floorplan read pages that are spread over all DRAM banks."""
    network, interface, plan = (component_of(chip, name, "pages in DRAM") for name in ("noc", "niu", "floorplan"))
    page_ns = noc.message_ns(network, page_bytes) + interface.ack_cycles / network.clock_ghz
    return _interleaved_link_load(plan) * interface.dram_read_blocking * page_ns / page_bytes


@functools.cache
def _interleaved_link_load(plan: Floorplan) -> float:
    columns, rows = plan.live_lines
    pairs = [(bank[0], (x, y)) for bank in plan.live_banks for x in columns for y in rows]
    return float(torus.loads(plan.size, (torus.route(plan.size, 0, *pair) for pair in pairs)).max()) / len(pairs)


def with_request_limit(chip: Chip, path: MemoryPath, request_bytes: Scalar) -> MemoryPath:
    """The same path for requests of one size, of which each bank takes one in `niu.dram_read_cycles`."""
    network, interface, memory = (component_of(chip, name, "requests to DRAM") for name in ("noc", "niu", "dram"))
    plan = chip.floorplan
    banks = memory.stacks * (len(plan.live_banks) / plan.live_controllers if plan and plan.live_banks else 1.0)
    request_ns_per_byte = interface.dram_read_cycles / (network.clock_ghz * banks * request_bytes)
    busy = path.busy_ns_per_byte
    return path._replace(busy_ns_per_byte=busy | {"dram": smooth_max(busy["dram"], request_ns_per_byte)})
