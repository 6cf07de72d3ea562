"""Maps passes over arrays, by threads or by asynchronous copies."""

from typing import NamedTuple

from perfmodel.components import cache, dram, issue, occupancy
from perfmodel.components.cache import KIB
from perfmodel.components.occupancy import Needs
from perfmodel.core.numerics import Scalar, closed_loop_time, indicator, larger, smaller
from perfmodel.engine.demand import Flow, Mapped, Use
from perfmodel.engine.mappers.accesses import dma_source, traffic_of
from perfmodel.engine.mappers.hierarchy import DRAM, Hierarchy, holds_writes
from perfmodel.engine.mappers.shader.timings import Timer
from perfmodel.engine.mappers.waves import Wave, map_waves, pool_of
from perfmodel.hardware import routes
from perfmodel.hardware.chip import Chip, component_of
from perfmodel.hardware.levels import access_levels
from perfmodel.hardware.machine import Machine
from perfmodel.operators.probes import Locality, Streaming, cold


class _Requesters(NamedTuple):
    """A core's own limit: the cycles for each group at idle latency, and how many groups it has in flight."""

    group_cycles: Scalar
    groups: Scalar


def map_stream(machine: Machine, demand: Streaming) -> Mapped:
    """The dies share the bytes evenly, and the first byte's wait is part of the launch.

    Threads run as waves where a chip describes its SIMDs.
    """
    hierarchy = Hierarchy(machine, _locality(machine, demand))
    as_waves = demand.mover == "threads" and machine.chip.issue is not None
    mapped = _as_waves(hierarchy, demand) if as_waves else _as_requests(hierarchy, demand)
    if demand.mover == "threads" and (traffic := mapped.flows[0].dram) is not None:
        traffic = traffic._replace(efficiency=machine.chip.software.stream_memory_efficiency)
        mapped = mapped._replace(flows=(mapped.flows[0]._replace(dram=traffic),))
    return mapped._replace(valid=mapped.valid & (demand.read_streams + demand.write_streams > 0))


def _locality(machine: Machine, demand: Streaming) -> Locality:
    """Copies read cold data. Threads make one of many passes, so a level keeps arrays that fit it.

    A core keeps to its own part of them if its first level holds writes, as a CPU's cache or a scratchpad does.
    A GPU's does not, and its workgroups land on any core.
    """
    die_bytes, cores = demand.size_bytes / machine.chip.dies, machine.units.cores
    first = next(iter(access_levels(machine).values()), None)
    if demand.mover != "threads" or first is None:
        return cold(die_bytes)
    return Locality(die_bytes, ((die_bytes / (1 + (cores - 1) * holds_writes(first)), 1.0),), cores)


def _as_requests(hierarchy: Hierarchy, demand: Streaming) -> Mapped:
    """Little's law for the groups that the cores have in flight, and for the bytes that the DMA engines have."""
    chip, machine = hierarchy.chip, hierarchy.machine
    by_threads, cores, reads = demand.mover == "threads", machine.units.cores, indicator(demand.read_streams)
    requesters = _workgroups(hierarchy, demand) if by_threads else _copies(hierarchy, demand)
    if by_threads and not machine.storage.evicts and chip.dma is not None:  # such a core has no threads, but DMA
        requesters = _Requesters(0.0, occupancy.NO_LIMIT)
    traffic = traffic_of(hierarchy, demand.accesses, demand.lanes)
    port_bytes = demand.lanes * demand.element_bytes * (demand.loads + demand.write_streams)
    first_port = {name: Use(level.resource, port_bytes) for name, level in list(hierarchy.levels.items())[:1]}
    first_cycles = port_bytes * _first_port_cycles_per_byte(hierarchy) / cores

    # Amounts are for each of the die's groups.
    waiting, in_flight = requesters.group_cycles / cores, requesters.groups * cores
    dram_share = reads * hierarchy.reads[DRAM]
    if chip.dma is not None and chip.dram is not None:
        window = machine.loader.engines * chip.dma.in_flight_kib * KIB / demand.group_bytes
        path = routes.memory_path(chip, machine.placement, dram.STREAMING_ACCESS_BYTES)
        round_trip_cycles = path.round_trip_ns * machine.units.clock_ghz
        waiting, in_flight = larger(waiting, dram_share * round_trip_cycles / window), smaller(in_flight, window)
    groups, ports = hierarchy.locality.footprint_bytes / demand.group_bytes, first_port | traffic.ports
    flow = Flow(
        "move",
        side_by_side=(Use("core", larger(waiting, first_cycles)), *traffic.ports.values()),
        dram=traffic.dram._replace(
            waits=dram_share / in_flight, request_bytes=None if by_threads else demand.element_bytes
        ),
        included=(*first_port.values(), Use("core", larger(waiting - first_cycles, 0.0), "dma")),
        items=groups,
    )
    peaks = *ports.values(), *traffic.at_the_pins(chip.dram is not None)
    return Mapped(
        (flow,),
        tuple(use._replace(amount=use.amount * groups) for use in peaks),
        metrics=hierarchy.served_shares() if hierarchy.holding else {},
        busy_metrics={f"{name}_busy_share": ports[name] for name in hierarchy.holding},
        memory_bytes=demand.size_bytes,
        valid=hierarchy.fits,
    )


def _first_port_cycles_per_byte(hierarchy: Hierarchy) -> Scalar:
    """Of one core. The first level's port is part of the core's own limit."""
    first, chip = next(iter(hierarchy.levels.values()), None), hierarchy.chip
    if first is None or (
        first.resource == "scratchpad" and getattr(chip.sram, "scratchpad_bytes_per_cycle", None) is None
    ):
        return 0.0
    cores = hierarchy.machine.units.cores
    return cores / cache.die_bytes_per_cycle(first.cache, cores)


def _workgroups(hierarchy: Hierarchy, demand: Streaming) -> _Requesters:
    """The N workgroups asked for are taken to be resident. Each lives for

        its threads' own cycles + a load's latency, if it reads + N x its bytes' time in the core's ports

    since it ends with its last byte, and shares the ports with the others. Stores are posted, so no thread waits
    for one.
    """
    latency_cycles = indicator(demand.read_streams) * hierarchy.load_cycles(demand.lanes * demand.element_bytes)
    burst_bytes = demand.lanes * smaller(demand.element_bytes, issue.WIDEST_ACCESS_BYTES) * demand.streams
    life = _thread_cycles(hierarchy.chip, demand) + latency_cycles
    life += demand.groups_per_core * burst_bytes * _crossing_cycles_per_byte(hierarchy)
    return _Requesters(life / demand.groups_per_core, demand.groups_per_core)


def _copies(hierarchy: Hierarchy, demand: Streaming) -> _Requesters:
    """Each block keeps its s stages outstanding, as far as the core's scratchpad has room.

    A request takes a load's latency. One by TMA is a single DMA transfer, so it also takes the engine's set-up and the
    time of its bytes in the core's ports. A block issues one request in `bulk_issue_cycles`, and a stage that comes
    back waits for that behind the others, as at a single server whose queueing time is (s - 1) / s of an issue.
    """
    machine, request = hierarchy.machine, hierarchy.load_cycles(demand.element_bytes)
    if demand.mover == "tma":
        request_bytes = smaller(demand.element_bytes, machine.scratchpad_bytes)
        request += machine.loader.setup_ns * machine.units.clock_ghz
        request += request_bytes * _crossing_cycles_per_byte(hierarchy)
    blocks, stages = demand.groups_per_core, demand.lanes
    resident = smaller(blocks, machine.scratchpad_bytes / demand.group_bytes)
    issuing = hierarchy.chip.software.bulk_issue_cycles / blocks
    return _Requesters(
        closed_loop_time(request / resident, stages * issuing, issuing * (stages - 1) / stages), resident
    )


def _crossing_cycles_per_byte(hierarchy: Hierarchy) -> Scalar:
    """For one core's bytes to pass one DMA engine, as far as they do, and then the port of its first level."""
    chip, machine, port = hierarchy.chip, hierarchy.machine, _first_port_cycles_per_byte(hierarchy)
    if chip.dma is None:
        return port
    return port + hierarchy.reads[dma_source(machine)] * machine.units.clock_ghz / chip.dma.engine_gb_s


def _thread_cycles(chip: Chip, demand: Streaming) -> Scalar:
    """A thread's start and end and, if it reads, each further load and each store that follows the loads."""
    software = chip.software
    accesses = software.stream_load_cycles * (demand.loads - 1) + software.stream_store_cycles * demand.write_streams
    return software.stream_turnover_cycles + indicator(demand.read_streams) * accesses


def _as_waves(hierarchy: Hierarchy, demand: Streaming) -> Mapped:
    """A wave issues `stream_instructions`, waits once for its loads and once for its stores, and spends its threads'
    own cycles besides. With `lds_bytes`, the hardware's limits decide how many workgroups are resident.
    """
    chip, reads = hierarchy.chip, indicator(demand.read_streams)
    wave_size = component_of(chip, "issue", "stream").wave_size
    pool = pool_of(chip, Needs(wave_size, demand.lanes, lds_bytes=demand.lds_bytes), "stream")
    load, store = (Timer(pool, hierarchy).vector_memory(name, demand.element_bytes) for name in ("load", "store"))
    arithmetic, instructions = issue.vector_timing(pool.issue, "vector", wave_size), chip.software.stream_instructions
    busy = {
        "vector": instructions * arithmetic.busy["vector"],
        "cache": demand.loads * load.busy["cache"] + demand.write_streams * store.busy["cache"],
    }
    span = instructions * arithmetic.slot + reads * load.latency + indicator(demand.write_streams) * store.latency
    traffic = traffic_of(hierarchy, demand.accesses, wave_size)
    wave = Wave(span + _thread_cycles(chip, demand), busy, traffic, reads * hierarchy.reads[DRAM], in_one_burst=True)
    threads = demand.size_bytes / (demand.element_bytes * demand.streams)
    most_resident = demand.groups_per_core * pool.cores + indicator(demand.lds_bytes) * occupancy.NO_LIMIT
    return map_waves(pool, hierarchy, wave, threads, endless=True, most_resident=most_resident)
