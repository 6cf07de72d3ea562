"""Passes over arrays, by threads or by asynchronous copies: their demand, and its cost."""

from typing import Literal, NamedTuple

from perfmodel.chips import routes
from perfmodel.chips.chip import Chip, component_of
from perfmodel.chips.levels import access_levels
from perfmodel.chips.machine import Machine
from perfmodel.components import dram, issue, occupancy
from perfmodel.components.cache import KIB
from perfmodel.components.numerics import Scalar, indicator, larger, largest, queued, smaller
from perfmodel.components.occupancy import Needs
from perfmodel.engine.hierarchy import DRAM, Hierarchy, Locality, cold, holds_writes
from perfmodel.engine.program import Block, Command, Program, Stage, launch
from perfmodel.engine.shader.timings import Timer
from perfmodel.engine.traffic import Accesses, dma_source, pin_ns, served_ns, traffic_of
from perfmodel.engine.waves import Wave, kernel_program, pool_of

Mover = Literal["threads", "cp_async", "tma"]


class Streaming(NamedTuple):
    """Groups of lanes move `size_bytes` in all, and each lane has one element of each array in flight.

    A lane is a thread of a workgroup, or a stage of a block of asynchronous copies.
    """

    size_bytes: Scalar
    mover: Mover
    groups_per_core: Scalar
    lanes: Scalar
    element_bytes: Scalar
    read_streams: Scalar = 1.0
    write_streams: Scalar = 0.0
    loads: Scalar = 1.0
    """Of each lane. Those beyond `read_streams` hit in the first level."""
    lds_bytes: Scalar = 0.0
    passes_per_launch: Scalar = 1.0
    placement: str = "local"

    @property
    def streams(self) -> Scalar:
        return larger(self.read_streams + self.write_streams, 1.0)

    @property
    def group_bytes(self) -> Scalar:
        return self.lanes * self.element_bytes * self.streams

    @property
    def accesses(self) -> list[Accesses]:
        return [
            Accesses(self.read_streams, self.element_bytes, writes=False),
            Accesses(self.write_streams, self.element_bytes, writes=True),
        ]


class _Requesters(NamedTuple):
    """A core's own limit: the time for each group at idle latency, and how many groups it has in flight."""

    group_ns: Scalar
    groups: Scalar


def streaming_program(chip: Chip, demand: Streaming) -> Program:
    """A launch, then the bytes, shared evenly between the dies. The first byte's wait is part of the launch.

    The memory's part is `traffic.served_ns` on every chip. Threads run as waves where a chip describes its SIMDs.
    """
    machine = Machine(chip, demand.placement)
    hierarchy = Hierarchy(machine, _locality(machine, demand))
    as_waves = demand.mover == "threads" and chip.issue is not None
    program = _as_waves(hierarchy, demand) if as_waves else _as_requests(hierarchy, demand)
    return program._replace(
        rates={"bandwidth_gb_s": demand.size_bytes * 1e-9},
        valid=program.valid & (demand.read_streams + demand.write_streams > 0),
    )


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


def _as_requests(hierarchy: Hierarchy, demand: Streaming) -> Program:
    """Little's law for the groups that the cores have in flight, and for the bytes that the DMA engines have."""
    chip, machine = hierarchy.chip, hierarchy.machine
    by_threads, cores, reads = demand.mover == "threads", machine.units.cores, indicator(demand.read_streams)
    requesters = _workgroups(hierarchy, demand) if by_threads else _copies(hierarchy, demand)
    traffic = traffic_of(hierarchy, demand.accesses, demand.lanes, None, None if by_threads else demand.element_bytes)
    first_port = _first_port_ns(hierarchy, demand)
    first_ns = largest(0.0, *(each for port in first_port.values() for each in port.values()))

    # Times are for each of the die's groups.
    waiting_ns, in_flight = requesters.group_ns / cores, requesters.groups * cores
    dram_share = reads * hierarchy.reads[DRAM]
    if chip.dma is not None and chip.dram is not None:
        window = machine.loader.engines * chip.dma.in_flight_kib * KIB / demand.group_bytes
        round_trip_ns = routes.memory_path(chip, demand.placement, dram.STREAMING_ACCESS_BYTES).round_trip_ns
        waiting_ns, in_flight = larger(waiting_ns, dram_share * round_trip_ns / window), smaller(in_flight, window)
    group_ns = served_ns(chip, traffic, [larger(waiting_ns, first_ns)], dram_share / in_flight)
    traffic = traffic._replace(port_ns=first_port | traffic.port_ns)

    groups = hierarchy.locality.footprint_bytes / demand.group_bytes
    busy, level_ns = traffic.busy_ns(), traffic.level_ns()
    busy["dma"] = larger(busy.get("dma", 0.0), waiting_ns - first_ns)
    move = Command(groups * group_ns, {resource: groups * each for resource, each in busy.items()})
    busy_shares = {f"{name}_busy_share": level_ns[name] / group_ns for name in hierarchy.holding if name in level_ns}
    return Program(
        (
            launch(_launch_us(chip, demand)),
            Block("kernel", {"transfer": Stage(move=move, dram_bytes=groups * traffic.dram_bytes)}),
        ),
        groups * largest(pin_ns(chip, traffic.dram_bytes), *level_ns.values()),
        memory_bytes=demand.size_bytes,
        metrics=busy_shares | hierarchy.served_shares() if hierarchy.holding else {},
        valid=hierarchy.fits,
    )


def _first_port_ns(hierarchy: Hierarchy, demand: Streaming) -> dict[str, dict[str, Scalar]]:
    """A group's time in the first level's port, as in `Traffic.port_ns`. That port is part of the core's own limit."""
    port_bytes = demand.lanes * demand.element_bytes * (demand.loads + demand.write_streams)
    return {
        name: {resource: port_bytes * each for resource, each in level.port_ns_per_byte.items()}
        for name, level in list(hierarchy.levels.items())[:1]
    }


def _workgroups(hierarchy: Hierarchy, demand: Streaming) -> _Requesters:
    """The N workgroups asked for are taken to be resident. Each lives for

        its threads' own cycles + a load's latency, if it reads + N x its bytes' time in the core's ports

    since it ends with its last byte, and shares the ports with the others. Stores are posted, so no thread waits
    for one.
    """
    latency_cycles = indicator(demand.read_streams) * hierarchy.load_cycles(demand.lanes * demand.element_bytes)
    burst_bytes = demand.lanes * smaller(demand.element_bytes, issue.WIDEST_ACCESS_BYTES) * demand.streams
    life_ns = (_thread_cycles(hierarchy.chip, demand) + latency_cycles) / hierarchy.machine.units.clock_ghz
    life_ns += demand.groups_per_core * burst_bytes * _crossing_ns_per_byte(hierarchy)
    return _Requesters(life_ns / demand.groups_per_core, demand.groups_per_core)


def _copies(hierarchy: Hierarchy, demand: Streaming) -> _Requesters:
    """Each block keeps its s stages outstanding, as far as the core's scratchpad has room.

    A request takes a load's latency. One by TMA is a single DMA transfer, so it also takes the engine's set-up and the
    time of its bytes in the core's ports. A block issues one request in `bulk_issue_cycles`, and a stage that comes
    back waits for that behind the others, as at a single server whose queueing time is (s - 1) / s of an issue.
    """
    machine, cycle_ns = hierarchy.machine, 1 / hierarchy.machine.units.clock_ghz
    request_ns = hierarchy.load_cycles(demand.element_bytes) * cycle_ns
    if demand.mover == "tma":
        request_bytes = smaller(demand.element_bytes, machine.scratchpad_bytes)
        request_ns += machine.loader.setup_ns + request_bytes * _crossing_ns_per_byte(hierarchy)
    blocks, stages = demand.groups_per_core, demand.lanes
    resident = smaller(blocks, machine.scratchpad_bytes / demand.group_bytes)
    issue_ns = hierarchy.chip.software.bulk_issue_cycles * cycle_ns / blocks
    return _Requesters(queued(request_ns / resident, stages * issue_ns, issue_ns * (stages - 1) / stages), resident)


def _crossing_ns_per_byte(hierarchy: Hierarchy) -> Scalar:
    """For one core's bytes to pass one DMA engine, as far as they do, and then the port of its first level."""
    chip, machine = hierarchy.chip, hierarchy.machine
    first = next(iter(hierarchy.levels.values()), None)
    port_ns = 0.0 if first is None else machine.units.cores * largest(0.0, *first.port_ns_per_byte.values())
    return port_ns if chip.dma is None else port_ns + hierarchy.reads[dma_source(machine)] / chip.dma.engine_gb_s


def _launch_us(chip: Chip, demand: Streaming) -> Scalar:
    launch_us = chip.software.stream_launch_us if demand.mover == "threads" else chip.software.bulk_launch_us
    return launch_us / demand.passes_per_launch


def _thread_cycles(chip: Chip, demand: Streaming) -> Scalar:
    """A thread's start and end and, if it reads, each further load and each store that follows the loads."""
    software = chip.software
    accesses = software.stream_load_cycles * (demand.loads - 1) + software.stream_store_cycles * demand.write_streams
    return software.stream_turnover_cycles + indicator(demand.read_streams) * accesses


def _as_waves(hierarchy: Hierarchy, demand: Streaming) -> Program:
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
    return kernel_program(
        chip, pool, hierarchy, wave, threads, _launch_us(chip, demand), endless=True, most_resident=most_resident
    )
