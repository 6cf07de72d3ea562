"""What `predict` reports of a concrete workload beyond its metrics, where that takes a run of the engine."""

from typing import Any

import jax

from perfmodel.components.occupancy import Pool
from perfmodel.engine.mappers.shader.listed import timed_wave
from perfmodel.engine.mappers.shader.wave_schedule import WaveSchedule
from perfmodel.hardware.chip import Chip
from perfmodel.hardware.machine import Machine
from perfmodel.operators.graph.precision import MIXED
from perfmodel.operators.graph.unknowns import MOST_PASSES, possible_operations
from perfmodel.operators.program import Workload
from perfmodel.operators.roofline import roofline_ns
from perfmodel.studies.whatif import occupancy_advice, wave_timeline
from perfmodel.studies.whatif.layer_times import layer_details
from perfmodel.tape.function import taped_with_labels
from perfmodel.workloads.graphs.graph import Graph
from perfmodel.workloads.shader.shader import Shader


def details_of(chip: Chip, workload: Workload, time_s: float = 0.0) -> dict[str, Any]:
    """Return a graph's layers, a shader's timeline, or what any other workload adds by itself."""
    if isinstance(workload, Graph):
        return layer_details(chip, workload, workload.plan(chip), int(workload.batch))
    if not isinstance(workload, Shader):
        return workload.details(chip, time_s)
    code, (pool, schedule) = workload.code, _scheduled(chip, workload)
    trips = {number: float(workload.trips_of(number)) for number in workload.loop_numbers()}
    timeline = wave_timeline.describe(code, jax.device_get(schedule), trips)
    return {"kernel": code.name, "target": code.target} | timeline | occupancy_advice.describe(pool)


@taped_with_labels
def _scheduled(chip: Chip, shader: Shader) -> tuple[Pool, WaveSchedule]:
    timed = timed_wave(Machine(chip, shader.placement), shader.demand(chip))
    return timed.pool, timed.schedule


def most_missing_s(chip: Chip, workload: Workload, time_s: float) -> float:
    """Return how much longer a graph's unknown operators could take than their bytes do.

    That is the larger of `MOST_PASSES` over their tensors, and the largest products that they could be, at half the
    peak rate. Training has three such products for each.
    """
    if not isinstance(workload, Graph):
        return 0.0
    dtype = MIXED.get(workload.dtype or "", workload.dtype)
    if not (operations := possible_operations(workload.batched_network, float(workload.batch), dtype)):
        return 0.0
    counted_s = time_s * sum(details_of(chip, workload)["unknown_operators"].values())
    products_s = 2e-9 * float(roofline_ns(chip, operations, 0.0)) * (3 if workload.phase == "training" else 1)
    return max(products_s, (MOST_PASSES - 1) * counted_s)
