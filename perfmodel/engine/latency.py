"""The time of one access or one message: in a chain of loads, among other traffic, or between two dies."""

from perfmodel.chips import routes
from perfmodel.chips.chip import Chip, component_of
from perfmodel.chips.machine import Machine
from perfmodel.components import dram, noc, ucie
from perfmodel.components.cache import KIB
from perfmodel.components.numerics import Scalar, largest, smaller, smooth_max
from perfmodel.engine.hierarchy import Hierarchy, Locality, cold
from perfmodel.engine.program import Block, Command, Program, Stage
from perfmodel.engine.traffic import Accesses, traffic_of


def dependent_load(machine: Machine, locality: Locality, stride_bytes: Scalar) -> Program:
    """One load of a lone thread. With a stride below the first level's line, the line's other loads hit there."""
    hierarchy, clock_ghz = Hierarchy(machine, locality), machine.units.clock_ghz
    cycles = least_cycles = hierarchy.load_cycles(None, alone=True)
    if first := next(iter(hierarchy.holding.values()), None):
        least_cycles = first.present * first.cache.latency_cycles
        cycles += first.present * (1 - smaller(stride_bytes / first.cache.line_bytes, 1.0)) * (least_cycles - cycles)
    latency_ns = cycles / clock_ghz
    return Program(
        (_waiting("load", latency_ns),),
        least_cycles / clock_ghz,
        metrics={"latency_cycles": cycles, "latency_ns": latency_ns, **hierarchy.served_shares()},
        valid=hierarchy.fits,
    )


def loaded_read(machine: Machine, bandwidth_gb_s: Scalar, read_share: Scalar, access_bytes: Scalar) -> Program:
    """One read from DRAM, which queues behind a stream of other traffic at the slowest part of their way.

    That traffic comes in contiguous accesses of one size. A chip with no cores has only its DRAM's latency.
    """
    chip, memory = machine.chip, component_of(machine.chip, "dram", "loaded-latency")
    hierarchy = Hierarchy(machine, cold(0.0))
    if chip.compute is None:
        idle_ns = routes.memory_path(chip, machine.placement, memory.burst_bytes).round_trip_ns
    else:
        idle_ns = hierarchy.load_cycles(None) / chip.compute.clock_ghz
    mix = [Accesses(read_share, KIB, writes=False), Accesses(1 - read_share, KIB, writes=True)]
    traffic = traffic_of(hierarchy, mix, 1.0, run_bytes=access_bytes)
    held_ns = largest(smooth_max(*traffic.memory_ns.values()), *traffic.level_ns().values())
    load = bandwidth_gb_s / chip.dies * held_ns / KIB
    latency_ns = dram.loaded_latency_ns(
        idle_ns, routes.memory_path(chip, machine.placement, access_bytes).queue_ns, load
    )
    return Program(
        (_waiting("read", latency_ns),),
        idle_ns,
        metrics={"latency_ns": latency_ns, "dram_load": load},
        valid=load <= 1,
    )


def die_message(chip: Chip, size_bytes: Scalar, crossings: Scalar, *, writing: bool, both_ways: bool) -> Program:
    """Between like routers of two dies, over all the rows of the mesh. A read first sends its request the other way."""
    link = component_of(chip, "d2d", "d2d-transfer")
    busy: dict[str, Scalar] = {"d2d": ucie.message_ns(link, size_bytes, writing=writing, both_ways=both_ways)}
    latency_ns = crossings * ucie.latency_ns(link)
    if chip.noc is not None:
        busy["noc"] = noc.message_ns(chip.noc, size_bytes / chip.noc.rows)
        latency_ns += noc.latency_ns(chip.noc, crossings * chip.noc.columns)
    wait_ns = latency_ns if writing else 2 * latency_ns
    transfer = Command(wait_ns + smooth_max(*busy.values()), busy | {"latency": wait_ns})
    return Program(
        (Block("transfer", {"transfer": Stage(exchange=transfer)}),),
        size_bytes / ucie.raw_gb_s(link),
        metrics={
            "latency_ns": wait_ns,
            "flit_efficiency": ucie.flit_efficiency(link),
            "protocol_efficiency": ucie.protocol_efficiency(link, writing=writing, both_ways=both_ways),
            "energy_pj_per_bit": ucie.energy_pj_per_bit(link),
            "link_edge_mm": ucie.edge_mm(link),
        },
        rates={"bandwidth_gb_s": size_bytes * 1e-9},
    )


def _waiting(name: str, latency_ns: Scalar) -> Block:
    return Block(name, {name: Stage(move=Command(latency_ns, {"latency": latency_ns}))})
