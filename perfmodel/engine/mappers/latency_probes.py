"""Maps one access or one message: in a chain of loads, among other traffic, or between two dies."""

from perfmodel.components import noc, ucie
from perfmodel.components.cache import KIB
from perfmodel.core.numerics import smaller
from perfmodel.engine.demand import Flow, Mapped, Use
from perfmodel.engine.mappers.accesses import traffic_of
from perfmodel.engine.mappers.hierarchy import Hierarchy
from perfmodel.hardware import routes
from perfmodel.hardware.chip import component_of
from perfmodel.hardware.machine import Machine
from perfmodel.operators.probes import Accesses, DependentLoad, DieMessage, LoadedRead, cold


def map_dependent_load(machine: Machine, load: DependentLoad) -> Mapped:
    """With a stride below the first level's line, the line's other loads hit there."""
    hierarchy = Hierarchy(machine, load.locality)
    cycles = least_cycles = hierarchy.load_cycles(None, alone=True)
    if first := next(iter(hierarchy.holding.values()), None):
        least_cycles = first.present * first.cache.latency_cycles
        hitting = first.present * (1 - smaller(load.stride_bytes / first.cache.line_bytes, 1.0))
        cycles += hitting * (least_cycles - cycles)
    wait = (Use("core", cycles, "latency"),)
    return Mapped(
        (Flow("move", wait),),
        (Use("core", least_cycles),),
        metrics={"latency_cycles": cycles, **hierarchy.served_shares()},
        time_metrics={"latency_ns": wait},
        valid=hierarchy.fits,
    )


def map_loaded_read(machine: Machine, read: LoadedRead) -> Mapped:
    """A chip with no cores has only its DRAM's latency."""
    chip, memory = machine.chip, component_of(machine.chip, "dram", "loaded-latency")
    hierarchy = Hierarchy(machine, cold(0.0))
    if chip.compute is None:
        idle = Use("delay", 1e-3 * routes.memory_path(chip, machine.placement, memory.burst_bytes).round_trip_ns)
    else:
        idle = Use("core", hierarchy.load_cycles(None))
    mix = [Accesses(read.read_share, KIB, writes=False), Accesses(1 - read.read_share, KIB, writes=True)]
    ports, to_dram = traffic_of(hierarchy, mix, 1.0, run_bytes=read.access_bytes)
    flow = Flow("move", (idle,), tuple(ports.values()), to_dram, items_per_ns=read.bandwidth_gb_s / chip.dies / KIB)
    return Mapped((flow,), (idle,))


def map_die_message(machine: Machine, message: DieMessage) -> Mapped:
    """It runs over all the rows of the mesh. A read first sends its request the other way."""
    (size_bytes, crossings, writing, both_ways), mesh = message, machine.chip.noc
    link, trips = component_of(machine.chip, "d2d", "d2d-transfer"), 1 if writing else 2
    waits, busy = (
        [Use("d2d_crossing", trips * crossings)],
        [Use("d2d", ucie.wire_bytes(link, size_bytes, writing, both_ways))],
    )
    if mesh is not None:
        busy.append(Use("noc", noc.message_cycles(mesh, size_bytes / mesh.rows)))
        waits.append(Use("noc", trips * noc.latency_cycles(mesh, crossings * mesh.columns), "latency"))
    return Mapped(
        (Flow("exchange", tuple(waits), tuple(busy)),),
        (Use("d2d", size_bytes / (ucie.raw_gb_s(link) * ucie.wire_ns_per_byte(link))),),
        metrics={
            "flit_efficiency": ucie.flit_efficiency(link),
            "protocol_efficiency": ucie.protocol_efficiency(link, writing=writing, both_ways=both_ways),
            "energy_pj_per_bit": ucie.energy_pj_per_bit(link),
            "link_edge_mm": ucie.edge_mm(link),
        },
        time_metrics={"latency_ns": tuple(waits)},
    )
