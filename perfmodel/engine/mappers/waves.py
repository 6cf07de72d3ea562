"""From what one wave asks to the flow of a whole kernel: workgroups share cores, and cores share caches and DRAM."""

from typing import NamedTuple

from perfmodel.components import occupancy
from perfmodel.components.occupancy import Needs, Pool
from perfmodel.core.numerics import Scalar, ceil_with_slope, closed_loop_time, larger, largest, smaller
from perfmodel.engine.demand import Flow, Mapped, Use
from perfmodel.engine.mappers.accesses import LevelTraffic
from perfmodel.engine.mappers.hierarchy import Hierarchy
from perfmodel.hardware.chip import Chip, cache_levels, component_of

SIMD_UNITS = ("vector", "matrix", "transcendental", "scalar")
"""Each SIMD has one of these, and each core one of the others."""
_RESOURCE_OF = {"matrix": "compute", "scalar_cache": "scalar", "instruction_cache": "issue"}


class Wave(NamedTuple):
    """One wave, from its start until it retires. Cycles may be arrays, over the phases between its barriers."""

    span_cycles: Scalar
    """With the core to itself."""
    busy_cycles: dict[str, Scalar]
    """How long it holds each unit."""
    traffic: LevelTraffic
    dram_waits: Scalar
    """How often it waits for DRAM."""
    in_one_burst: bool = False
    """Whether it issues all of its work before it first waits, so that no other wave can hide that wait."""


def pool_of(chip: Chip, needs: Needs, needed_for: str) -> Pool:
    issue, slots, lds = (component_of(chip, name, needed_for) for name in ("issue", "occupancy", "lds"))
    first_cache = component_of(chip, next(iter(cache_levels(chip)), "l0"), needed_for)
    return Pool(slots, issue, lds, first_cache, needs)


def map_waves(
    pool: Pool,
    hierarchy: Hierarchy,
    wave: Wave,
    threads: Scalar,
    *,
    endless: bool = False,
    most_resident: Scalar = occupancy.NO_LIMIT,
) -> Mapped:
    """Each pool takes g workgroups, N at a time. One holds the busiest unit for D, and alone it lives for

        T = sum over phases of max(a wave's span, the workgroup's time on its busiest unit) + starts + turnover

    The pool needs ceil(g / N) T cycles by Little's law, and g D + (T - D) / N by throughput. `closed_loop_time` joins
    the two, with a queue of contention x (T - D) (N - 1) / N^2 for each workgroup. The dispatcher and the memory work
    beside the cores. An `endless` kernel is a stretch of a longer one, with no tail.
    """
    chip, unit = hierarchy.chip, hierarchy.machine.units
    waves, holds = pool.group_waves, occupancy.resident_groups(pool)
    groups = threads / pool.needs.workgroup_size
    die_groups = (groups if endless else ceil_with_slope(groups)) / chip.dies
    pool_groups = die_groups * pool.cores / unit.cores
    resident = larger(smaller(holds, most_resident), 1.0)
    if not endless:
        pool_groups = ceil_with_slope(pool_groups)
        resident = smaller(resident, pool_groups)

    per_unit = {name: waves / (pool.simds if name in SIMD_UNITS else pool.cores) for name in wave.busy_cycles}
    in_phases = {name: cycles * per_unit[name] for name, cycles in wave.busy_cycles.items()}
    held, span = {name: cycles.sum() for name, cycles in in_phases.items()}, wave.span_cycles
    if wave.in_one_burst:  # the last wave waits for the others' work first
        span += largest(0.0, *(held[name] - own for name, own in wave.busy_cycles.items()))
    busiest, alone = largest(*held.values()), largest(span, *in_phases.values()).sum()
    alone += pool.occupancy.wave_start_cycles * (waves - 1) + pool.occupancy.turnover_cycles
    slack = alone - busiest
    rounds = 1 / resident if endless else ceil_with_slope(pool_groups / resident) / pool_groups
    queue = pool.issue.contention * slack * (resident - 1) / resident**2
    cycles = closed_loop_time(alone * rounds, busiest if endless else busiest + slack / (resident * pool_groups), queue)

    # From here on, amounts are for each of a pool's workgroups.
    sharing = die_groups / pool_groups
    traffic = wave.traffic.times(sharing * waves)
    used = {
        name: Use("core", each * sharing * pool.cores / unit.cores, _RESOURCE_OF.get(name, name))
        for name, each in held.items()
    }
    levels = {next(iter(hierarchy.levels)): used["cache"]} | traffic.ports
    dispatch = Use("core", sharing / pool.occupancy.workgroups_per_cycle, "dispatch")
    flow = Flow(
        "compute",
        side_by_side=(Use("core", cycles), dispatch, *traffic.ports.values()),
        dram=traffic.dram._replace(waits=wave.dram_waits * rounds),
        included=(*used.values(), Use("core", slack * rounds, "latency")),
        items=pool_groups,
    )
    peaks = (
        used["vector"],
        used.get("matrix", used["vector"]),
        *levels.values(),
        *traffic.at_the_pins(chip.dram is not None),
    )
    return Mapped(
        (flow,),
        tuple(use._replace(amount=use.amount * pool_groups) for use in peaks),
        metrics={
            "waves_per_simd": occupancy.compiler_waves(pool),
            "resident_waves_per_simd": smaller(holds, most_resident) * waves / pool.simds,
            **hierarchy.served_shares(),
        },
        busy_metrics={f"{name}_busy_share": use for name, use in levels.items()},
        memory_bytes=hierarchy.locality.footprint_bytes * chip.dies,
        valid=(holds >= 1) & hierarchy.fits,
    )
