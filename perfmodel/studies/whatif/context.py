"""What every result states beside its numbers: the inputs that it holds for, and its caveats."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from perfmodel.components.sram import MIB
from perfmodel.core.errors import InputError
from perfmodel.core.sourced_value import SET_BY_USER
from perfmodel.engine.prediction import Prediction, predict_on_host
from perfmodel.formats.arguments import arguments_of
from perfmodel.formats.documents import FORMAT_VERSION
from perfmodel.hardware.buildability import unbuildable
from perfmodel.hardware.chip import QUANTITIES, Chip, as_it_performs, figures_of, origin_of
from perfmodel.hardware.standards import outside_standards
from perfmodel.hardware.totals import memory_capacity_bytes
from perfmodel.operators.program import Workload
from perfmodel.studies.whatif.trust import calibration_notes, outside_calibration, young_software


def context(chip: Chip, workload: Workload, varied: Mapping[str, Sequence[float]] | None = None) -> dict[str, Any]:
    """`varied` holds values that a sweep gives to some paths."""
    origin, figures = origin_of(chip), figures_of(chip)
    notes = [
        *outside_standards(chip, varied),
        *origin.retired_notes,
        *workload.notes(),
        *workload.notes_on(chip),
        *calibration_notes(chip, workload),
        *outside_calibration(chip, workload, varied),
    ]
    return {
        "format_version": FORMAT_VERSION,
        "chip": origin.name,
        "software": origin.software(workload.work_kind),
        "set": {path: figure.value for path, figure in figures.items() if figure.note == SET_BY_USER},
        "workload": workload.name,
        "arguments": arguments_of(workload),
        "notes": notes,
    }


def outcome(chip: Chip, workload: Workload, prediction: Prediction) -> dict[str, Any]:
    """The headline of one concrete prediction. Work that doesn't fit comes with what would help."""
    if not math.isfinite(prediction.time_s):
        raise InputError(
            "these inputs give a time beyond float32's range. Bring the extreme ones nearer to real values."
        )
    result: dict[str, Any] = {
        "time_s": float(prediction.time_s),
        "fits": bool(prediction.fits),
        "bottleneck": prediction.bottleneck,
    }
    if chip.area is not None:
        result["flags"] = [] if float(prediction.build_share) <= 1 else unbuildable(chip)
    result["buildable"] = not result.get("flags")
    if "memory_needed_bytes" in prediction.metrics:
        performing, needed = jax.device_get(as_it_performs(chip)), float(prediction.memory_needed_bytes)
        capacity = float(memory_capacity_bytes(performing))
        available = capacity - float(prediction.metrics.get("memory_reserved_bytes", 0.0))
        result |= {"memory_needed_bytes": needed, "memory_capacity_bytes": capacity}
        result["memory_available_bytes"] = available
        if needed > available and not result["fits"]:
            enough = float(workload.reserve(performing).least_capacity_bytes(needed))
            result["would_fit_with"] = [*workload.ways_to_fit(chip), *_larger_memories(chip, enough, capacity)]
    return result


def under_measured_software(chip: Chip, workload: Workload) -> dict[str, float]:
    """Where the profile in use is an assumption, return the time under each that was fitted to such work."""
    return {
        name: float(predict_on_host(each, workload).time_s) for name, each in young_software(chip, workload).items()
    }


def _larger_memories(chip: Chip, needed_bytes: float, capacity_bytes: float) -> list[str]:
    """Return the settings that would each give the chip enough memory: more DRAM or, if it has none, more SRAM."""
    values, enough = chip.parameters(), {}
    if chip.dram is not None:
        paths = "dram.stacks", "dram.stack_capacity_gb"
        enough = {path: float(values[path]) * needed_bytes / capacity_bytes for path in paths}
    elif chip.sram is not None:
        missing_mib = (needed_bytes - capacity_bytes) / (MIB * float(chip.dies))
        enough = {"sram.shared_mib": float(chip.sram.shared_mib) + missing_mib}
    return [f"--set {path}={math.ceil(value)}" for path, value in enough.items() if value <= QUANTITIES[path].high]
