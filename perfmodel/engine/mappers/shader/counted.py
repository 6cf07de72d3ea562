"""A wave known by its counts of instructions, not their order."""

from perfmodel.components import issue
from perfmodel.core.numerics import larger, smaller
from perfmodel.engine.demand import Mapped
from perfmodel.engine.mappers.accesses import traffic_of
from perfmodel.engine.mappers.hierarchy import DRAM, Hierarchy
from perfmodel.engine.mappers.shader.timings import Timer, busy_cycles
from perfmodel.engine.mappers.waves import Wave, map_waves, pool_of
from perfmodel.hardware.machine import Machine
from perfmodel.operators.probes import Accesses, swept
from perfmodel.operators.shader.launches import CountedShader


def map_counted(machine: Machine, shader: CountedShader) -> Mapped:
    """Instructions come in groups of `independent`, and each group waits for the one before it.

    One takes max(its slot, its latency / independent), and a VLIW's vector operations share slots as far as they pack.
    """
    needs, threads, counts, independent, footprint_bytes = shader
    pool = pool_of(machine.chip, needs, "a shader")
    hierarchy = Hierarchy(machine, swept(footprint_bytes / machine.chip.dies, machine.units.cores))
    timer, packing = Timer(pool, hierarchy), issue.bundles_per_operation(pool.issue, independent)
    timings = {kind: timer.timing(kind) for kind in counts}
    busy = busy_cycles(timings, counts)
    busy["vector"] *= packing
    span = sum(
        counts[kind] * larger(timing.slot * (packing if "vector" in timing.busy else 1.0), timing.latency / independent)
        for kind, timing in timings.items()
    )
    accesses = [
        Accesses(each, kind.lane_bytes, kind.name == "store")
        for kind, each in counts.items()
        if "cache" in timings[kind].busy
    ]
    load_waits = sum(each.number for each in accesses if not each.writes) / independent
    traffic = traffic_of(hierarchy, accesses, needs.wave_size)
    wave = Wave(span, busy, traffic, hierarchy.reads[DRAM] * load_waits)
    mapped = map_waves(pool, hierarchy, wave, threads)
    filled_share = smaller(1 / (packing * pool.issue.vliw_slots), 1.0)
    return mapped._replace(metrics={"wave_cycles": span, "filled_slot_share": filled_share, **mapped.metrics})
