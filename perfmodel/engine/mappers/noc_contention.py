"""Maps traffic on a NoC, by one law of contention for bursts, lists of flows, traces and synthetic patterns."""

import jax.numpy as jnp
from jax import Array

from perfmodel.components import dram, niu, noc, routers
from perfmodel.components.niu import Niu
from perfmodel.components.noc import Noc
from perfmodel.core.numerics import Scalar, indicator, larger, overlapped, smaller, smooth_max
from perfmodel.engine.demand import Flow, Mapped, Use
from perfmodel.hardware.chip import Chip, component_of
from perfmodel.hardware.machine import Machine
from perfmodel.operators.noc_traffic import (
    DramLoad,
    InOrder,
    IssuedRequests,
    Load,
    Multicasts,
    NocTraffic,
    PatternTraffic,
)

_WORK = "traffic on the NoC"
_TINY = 1e-9


def map_traffic(machine: Machine, demand: NocTraffic) -> Mapped:
    """Return one flow, which lasts until the last stream has ended. A stream takes

        start + latency + m + smooth_max(issue, links - m, DRAM - m)

    where m is the time of one transaction on a link, which nothing overlaps. So a lone packet takes exactly its
    documented time. A chip without `[niu]` has ideal interfaces.
    """
    chip = machine.chip
    network, interface = component_of(chip, "noc", _WORK), chip.niu or Niu()
    latency = (2 - demand.posted) * 2 * network.port_cycles + demand.hops * network.hop_cycles
    busy: dict[str, Scalar] = {"noc": link_cycles(network, interface, demand)}
    if demand.dram is not None:
        busy["dram"] = _bank_cycles(chip, interface, demand.dram)
        read_latency = component_of(chip, "dram", _WORK).latency_ns * network.clock_ghz
        latency += demand.dram.used * jnp.where(demand.reading > 0, read_latency, interface.dram_write_latency_cycles)

    message = smaller(noc.message_cycles(network, demand.own.txn_bytes), busy["noc"])
    overlapping = [larger(held - message, 0.0) for held in busy.values()]
    recorded: Scalar = 0.0
    start_cycles: Scalar = 0.0
    if (requests := demand.requests) is not None:
        loop = requests.loop
        if requests.recorded_cycles is None:
            busy["issue"] = _issue_cycles(network, interface, demand.own, requests, latency + message)
            overlapping += [busy["issue"], (requests.initiators - 1) * loop.skew_cycles]
            start_cycles = jnp.where(demand.posted > 0, loop.request_cycles, loop.start_cycles)
        else:
            busy["issue"] = recorded = requests.recorded_cycles
            start_cycles = loop.request_cycles
    latency += start_cycles
    in_turn = recorded + latency + message
    if demand.in_order is not None:  # one more stream, which is the reads in their order
        ending, hops = _in_order(network, demand.in_order)
        ends_cycles = jnp.min(latency - demand.hops * network.hop_cycles)
        shape = jnp.shape(in_turn)
        in_turn = jnp.append(in_turn, ending + hops * network.hop_cycles + ends_cycles)
        overlapping = [jnp.append(jnp.broadcast_to(each, shape), 0.0) for each in overlapping]
    flow = Flow(
        "exchange",
        (Use("noc", in_turn, ""),),
        tuple(Use("noc", each, "") for each in overlapping),
        included=tuple(Use("noc", held, part) for part, held in (busy | {"latency": latency}).items()),
    )
    return Mapped((flow,), (Use("noc", demand.roofline_bytes / network.flit_bytes),))


def _in_order(network: Noc, curve: InOrder) -> tuple[Array, Array]:
    """Return the end and the hops at these links' pace. The curve is straight between and beyond its points."""
    pace, paces = 1 / network.flit_bytes, curve.cycles_per_byte
    passed = jnp.clip(
        (pace - paces[:-1]) / larger(jnp.diff(paces), _TINY), 0, jnp.append(jnp.ones(len(paces) - 2), jnp.inf)
    )
    ending = curve.end_cycles[0] + (passed * jnp.diff(curve.end_cycles)).sum()
    return ending, curve.hops[0] + (smaller(passed, 1.0) * jnp.diff(curve.hops)).sum()


def map_pattern(machine: Machine, pattern: PatternTraffic) -> Mapped:
    """Return its traffic, with the NoC's saturating load and a packet's latency at the given one."""
    network = component_of(machine.chip, "noc", _WORK)
    flits = pattern.endless_packets * routers.packet_flits(network)
    saturation = flits / link_cycles(network, machine.chip.niu or Niu(), pattern.endless)
    cycles = noc.latency_cycles(network, pattern.traffic.hops) + routers.packet_cycles(network)
    cycles += routers.waiting_cycles(network, pattern.load / saturation)
    metrics = {"saturation": saturation, "latency_cycles": cycles}
    return map_traffic(machine, pattern.traffic)._replace(metrics=metrics, valid=pattern.load <= saturation)


def link_cycles(network: Noc, interface: Niu, demand: NocTraffic) -> Array:
    """Return the time for which the links and ports of its route keep a stream: the law of contention.

        links = p-norm(max(link + drain, port + convoy), s x crossing) + multicast

    The busiest link or port is the bound (Dally and Towles, 2004, chapter 3), and is the whole answer where all
    traffic on the route passes one place. The other terms are empirical, and all stand for a blocked packet that holds
    the links behind it:

    - Traffic that crosses the route elsewhere delays its last packet by up to `niu.drain_packets`. Where there is much
      of it, a share s, `niu.crossing_share`, sets the pace; p is `niu.blocking_exponent`.
    - Tiles that visit the same targets in L1 form a convoy, and lose `niu.convoy_blocking`, but no more than if
      all traffic on the NoC took turns.
    - On the way to and from DRAM, other processors' payload on the link counts `niu.dram_read_blocking` or
      `niu.dram_write_blocking` times, as far as there is crossing traffic for it to block.

    Those are fitted to silicon. A chip that states its routers' buffers takes `routers.saturated` for the maximum.
    """

    def held(load: Load) -> Array:
        gaps = larger(load.txns * niu.packets(network, load.txn_bytes) - 1, 0.0)
        return load.txns * noc.message_cycles(network, load.txn_bytes) + gaps * interface.packet_gap_cycles

    def payload(load: Load) -> Scalar:
        return load.txns * load.txn_bytes / network.flit_bytes

    reading, link = demand.reading > 0, held(demand.link)
    l1_efficiency = jnp.where(reading, interface.l1_read_efficiency, interface.l1_write_efficiency)
    if demand.dram is not None:
        blocking = jnp.where(reading, interface.dram_read_blocking, interface.dram_write_blocking)
        others = smaller(larger(payload(demand.link) - payload(demand.own), 0.0), payload(demand.crossing))
        link += niu.after_onset(interface, demand.dram.used * (blocking - 1) * others)
        l1_efficiency = jnp.where(reading & (demand.dram.used > 0), 1.0, l1_efficiency)
    port = larger(held(demand.sending) / l1_efficiency, held(demand.receiving))
    convoy = payload(demand.convoy) * niu.convoy_blocking(interface, demand.ring_load, reading)
    in_turn = larger(payload(demand.whole_noc) - larger(payload(demand.sending), payload(demand.receiving)), 0.0)
    port += niu.after_onset(interface, smaller(convoy, in_turn))
    crossing = held(demand.crossing)
    packet = smaller(
        noc.message_cycles(network, demand.crossing.txn_bytes), network.packet_flits + network.header_flits
    )
    link += smaller(crossing, interface.drain_packets * packet)
    share = (
        crossing / (crossing + larger(link, port) + _TINY) if demand.crossing_share is None else demand.crossing_share
    )
    busiest = routers.saturated(network, link, port, share)
    cycles = overlapped(busiest, interface.crossing_share * crossing, interface.blocking_exponent)
    if demand.multicasts is not None:
        cycles = _with_multicasts(network, interface, demand, demand.multicasts, cycles)
    return cycles * demand.served_share


def _with_multicasts(network: Noc, interface: Niu, demand: NocTraffic, trees: Multicasts, cycles: Array) -> Array:
    """Add the time for which trees are reserved and released, or held by acknowledgements that cross them.

    Acknowledgements also take their turn at the sender's NIU. Senders whose trees overlap take turns, and a linked
    chain keeps its tree even while it waits for the next request. The median sender waits for only
    `niu.multicast_turn_share` of the others.
    """
    packets, hop_cycles = (
        niu.packets(network, trees.txn_bytes),
        interface.reserve_hop_cycles + interface.release_hop_cycles,
    )
    reserving = packets * (trees.reserved * interface.reserve_cycles + trees.reserved_hops * hop_cycles)
    linking = packets * (trees.linked * interface.reserve_cycles + trees.linked_hops * hop_cycles)
    before_last = 1 - 1 / larger(demand.own.txns, 1.0)
    crossing = before_last * packets * trees.crossing_acks * interface.ack_cycles
    last_release = trees.own_hops * interface.release_hop_cycles
    acknowledging = packets * trees.own_acks * interface.ack_cycles
    request_cycles = 0.0 if demand.requests is None else demand.requests.loop.request_cycles
    idling = indicator(trees.linked - 1) * packets * trees.linked_txns * request_cycles
    cycles = smooth_max(cycles + smooth_max(reserving, crossing), acknowledging, idling)
    cycles += linking - last_release
    if not trees.median:
        return cycles
    senders = larger(larger(demand.link.txns, demand.receiving.txns) / larger(demand.own.txns, _TINY), 1.0)
    return cycles * (1 + interface.multicast_turn_share * (senders - 1)) / senders


def _bank_cycles(chip: Chip, interface: Niu, load: DramLoad) -> Array:
    """Return the slower of the bytes at a bank's rate and the requests at its endpoint's rate.

    A write too short to fill the bank's unit is taken to read it first, which is slow.
    """
    memory, network = component_of(chip, "dram", _WORK), component_of(chip, "noc", _WORK)
    cycles_per_byte = dram.service_ns_per_byte(memory, dram.STREAMING_ACCESS_BYTES) * network.clock_ghz * load.banks
    partial = jnp.where(load.bank.txn_bytes < interface.dram_whole_write_bytes, interface.dram_partial_write_cycles, 0)
    requests = load.reads * interface.dram_read_cycles + load.writes * larger(interface.dram_write_cycles, partial)
    # A transaction lies in one bank, however thinly the traffic is spread.
    size_bytes = load.used * larger(load.bank.txns, 1.0) * load.bank.txn_bytes
    return smooth_max(size_bytes * cycles_per_byte, requests) * (
        1 + interface.dynamic_channel_loss * indicator(load.interleaved_writers)
    )


def _issue_cycles(network: Noc, interface: Niu, own: Load, requests: IssuedRequests, round_trip_cycles: Array) -> Array:
    """Return the time from a processor's first request to its last. A barrier costs an issue and a round trip."""
    loop = requests.loop
    each = loop.request_cycles + loop.page_cycles + (1 - requests.stateful) * interface.address_cycles
    return (
        larger(own.txns * niu.packets(network, own.txn_bytes) - 1, 0.0) * each
        + (requests.targets - 1) * loop.target_cycles
        + requests.barriers * (loop.request_cycles + round_trip_cycles)
    )
