"""A wave known by the list of its instructions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.components import cache, occupancy
from perfmodel.components.occupancy import Pool
from perfmodel.core.numerics import Scalar, ceil_with_slope, larger, smaller
from perfmodel.engine.demand import Mapped
from perfmodel.engine.mappers.accesses import traffic_of
from perfmodel.engine.mappers.hierarchy import DRAM, Hierarchy
from perfmodel.engine.mappers.shader.timings import Timer, busy_cycles
from perfmodel.engine.mappers.shader.wave_schedule import WaveSchedule, layout_of, repeats_of, wave_schedule
from perfmodel.engine.mappers.waves import Wave, map_waves, pool_of
from perfmodel.hardware.chip import Chip, component_of
from perfmodel.hardware.machine import Machine
from perfmodel.operators.probes import Accesses, Histogram, Locality
from perfmodel.operators.shader.code import LOADS, STORES
from perfmodel.operators.shader.launches import ListedShader, TiledShape
from perfmodel.operators.shader.wave_plan import wave_plan

DRIFT_TERMS = 64
"""How far along the sums of a product the workgroups that share an operand are apart."""


class TimedWave(NamedTuple):
    pool: Pool
    hierarchy: Hierarchy
    schedule: WaveSchedule
    issued_cycles: Array
    """When the last instruction's slot ends, after all trips."""
    wave: Wave


def map_listed(machine: Machine, listing: ListedShader) -> Mapped:
    timed = timed_wave(machine, listing)
    mapped = map_waves(timed.pool, timed.hierarchy, timed.wave, listing.threads)
    cycles = {"wave_issue_cycles": timed.issued_cycles, "wave_cycles": jnp.sum(timed.wave.span_cycles)}
    return mapped._replace(metrics={**cycles, **mapped.metrics})


def timed_wave(machine: Machine, listing: ListedShader) -> TimedWave:
    chip, code, plan, layout = machine.chip, listing.code, wave_plan(listing.code), layout_of(listing.code)
    pool, phases = pool_of(chip, listing.needs, "shader"), np.array([run.phase for run in layout.runs])
    repeats = repeats_of((run.passes for run in layout.runs), listing.trips_of)

    def in_phases(each_run: Array) -> Array:
        return jax.ops.segment_sum(repeats * each_run, phases, phases[-1] + 1, indices_are_sorted=True)

    def counted(marked_steps: np.ndarray) -> Array:
        starts = [run.steps[0] for run in layout.runs]
        return in_phases(jnp.asarray(np.add.reduceat(marked_steps.astype(float), starts)))

    counts = {kind: counted(layout.kind == place) for place, kind in enumerate(layout.kinds)}
    accesses = [
        Accesses(each.sum(), kind.lane_bytes, kind.name in STORES)
        for kind, each in counts.items()
        if kind.name in (*LOADS, *STORES)
    ]
    hierarchy = Hierarchy(machine, _locality(chip, listing, pool, accesses))
    timer = Timer(pool, hierarchy, listing.addressing)
    timings = {kind: timer.timing(kind, listing.constant_bytes) for kind in layout.kinds}
    schedule = wave_schedule(layout, timings, listing.trips_of)
    run_bytes = counted(np.ones(len(plan.steps))) * (code.code_bytes / len(code.instructions))
    fetching = timer.fetch(code.code_bytes, run_bytes)
    wave = Wave(
        in_phases(schedule.run_cycles) + fetching.latency,
        busy_cycles(timings, counts) | fetching.busy,
        traffic_of(hierarchy, accesses, pool.needs.wave_size, listing.addressing.stride_bytes),
        hierarchy.reads[DRAM] * counted(np.array([step.waits_for_load for step in plan.steps])).sum(),
    )
    return TimedWave(pool, hierarchy, schedule, (repeats * schedule.run_cycles)[:-1].sum(), wave)


def _locality(chip: Chip, listing: ListedShader, pool: Pool, accesses: list[Accesses]) -> Locality:
    needs, cores = pool.needs, component_of(chip, "compute", "shader").cores
    stride_bytes = listing.addressing.stride_bytes
    thread_bytes = sum(
        each.number * cache.fetched_bytes(pool.first_cache, each.lane_bytes, stride_bytes, needs.wave_size)
        for each in accesses
    )
    threads = ceil_with_slope(listing.threads / needs.workgroup_size) * needs.workgroup_size
    footprint_bytes = accessed_bytes = threads * thread_bytes / chip.dies
    if listing.product is not None:
        footprint_bytes = listing.product.size_bytes / chip.dies
    if listing.working_set_bytes is not None:
        footprint_bytes = listing.working_set_bytes / chip.dies
    distances: Histogram = ((footprint_bytes, 1.0),)
    if listing.reuse_bytes is not None:
        first_share = smaller(footprint_bytes / larger(accessed_bytes, 1.0), 1.0)
        reuse_bytes = smaller(listing.reuse_bytes, footprint_bytes)
        distances = ((footprint_bytes, first_share), (reuse_bytes, 1 - first_share))
    elif listing.product is not None:
        distances = _product_distances(listing.product, pool, cores, footprint_bytes, accessed_bytes)
    return Locality(footprint_bytes, listing.reuse or distances, cores)


def _product_distances(
    product: TiledShape, pool: Pool, cores: Scalar, size_bytes: Scalar, accessed_bytes: Scalar
) -> Histogram:
    """Workgroups that run together walk along the sums in step, and share the rows and columns of their tiles.

    Each such round reads its own once, from as far away as the whole product. The other reads follow within
    `DRIFT_TERMS`, which is assumed.
    """
    resident = larger(occupancy.resident_groups(pool), 1.0) / pool.cores
    together = smaller(cores * resident, product.tiles)
    sides = larger(together / product.tiles_in_a_row, 1.0) * product.tile_m + smaller(
        together * product.tile_n, product.n
    )
    far_bytes = product.tiles / together * sides * product.k * product.input_bytes + product.result_bytes
    far_share = smaller(far_bytes / larger(accessed_bytes, 1.0), 1.0)
    near_bytes = resident * (product.tile_m + product.tile_n) * smaller(product.k, DRIFT_TERMS) * product.input_bytes
    return (size_bytes, far_share), (smaller(near_bytes, size_bytes), 1 - far_share)
