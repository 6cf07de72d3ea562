"""How far apart two chips' hardware is, and so how little the measurements of one say about the other."""

import math
from collections.abc import Mapping

from perfmodel.components import cache, compute, dram
from perfmodel.components.cache import KIB
from perfmodel.components.sram import MIB
from perfmodel.hardware.chip import Chip, cache_levels
from perfmodel.hardware.machine import Machine

WEIGHTS = {
    "matrix_ops_per_cycle": 1.3,
    "scratchpad_bytes": 3.5,
    "cores": 0.5,
    "clock_ghz": 0.9,
    "bytes_per_op": 0.5,
    "shared_bytes": 0.45,
    "shared_levels": 0.6,
    "energy_per_op": 0.5,
    "exponentials_per_cycle": 0.15,
}
"""Chosen, and not fitted. The first two are the core's design, for which kernels are written. The scratchpad weighs
most, as a vendor changes it least from one part to the next."""
FARTHEST_SIBLING, FARTHEST_GENERATION = 0.5, 1.4
_LEAST_SHARED_BYTES = MIB
"""Added to each chip's, so that a chip without any has a logarithm."""


def distance(first: Chip, second: Chip) -> float:
    """sqrt(sum of (weight x ln(first's figure / second's))^2), over the figures in `WEIGHTS` that both chips have.

    A sibling lies at about 0.1 to 0.3, the next generation at about 1, and another design at 1.5 or more.
    """
    return distance_between(traits(first), traits(second))


def distance_between(ours: Mapping[str, float], theirs: Mapping[str, float]) -> float:
    return math.hypot(*(WEIGHTS[name] * math.log(ours[name] / theirs[name]) for name in ours if name in theirs))


def relation(apart: float) -> str:
    return (
        "a sibling"
        if apart <= FARTHEST_SIBLING
        else "a generation away"
        if apart <= FARTHEST_GENERATION
        else "another design"
    )


def matrix_ops_per_cycle(chip: Chip) -> float:
    """Of one core, on 16 bits. Without such a unit, its others count by their widths, or else its vector unit."""
    units = Machine(chip).units
    rates = {unit: getattr(units, f"{unit}_ops_per_cycle") for unit in compute.MATRIX_UNIT_BITS}
    if rates["fp16"] is not None:
        return float(rates["fp16"])
    others = [float(rate) * compute.MATRIX_UNIT_BITS[unit] / 16 for unit, rate in rates.items() if rate is not None]
    return max(others) if others else float(compute.vector_ops_per_cycle(units))


def die_ops_per_ns(chip: Chip) -> float:
    units = Machine(chip).units
    return matrix_ops_per_cycle(chip) * float(units.cores) * float(units.clock_ghz)


def shared_bytes(chip: Chip) -> float:
    """The largest on-chip level that cores share, over all dies."""
    return max(_shared_levels_bytes(chip), default=0.0)


def _shared_levels_bytes(chip: Chip) -> list[float]:
    cores = Machine(chip).units.cores
    sizes = [
        level.size_kib * KIB * cores / cache.sharers(level, cores)
        for level in cache_levels(chip).values()
        if cache.sharers(level, cores) > 1 or level.shared_by_cores is None
    ]
    if chip.sram is not None:
        sizes.append(chip.sram.shared_mib * MIB)
    return [float(chip.dies * size) for size in sizes]


def traits(chip: Chip) -> dict[str, float]:
    """The figures in `WEIGHTS` that a concrete chip has."""
    if chip.compute is None or not (chip.sram or chip.lds or cache_levels(chip)):
        return {}
    machine, dies, ops_per_ns = Machine(chip), float(chip.dies), die_ops_per_ns(chip)
    found = {
        "matrix_ops_per_cycle": matrix_ops_per_cycle(chip),
        "scratchpad_bytes": float(machine.scratchpad_bytes),
        "cores": dies * float(machine.units.cores),
        "clock_ghz": float(machine.units.clock_ghz),
        "shared_bytes": shared_bytes(chip) + _LEAST_SHARED_BYTES,
        "shared_levels": max(len(_shared_levels_bytes(chip)), 1),
    }
    if chip.dram is not None:
        found["bytes_per_op"] = float(dram.peak_gb_s(chip.dram)) / ops_per_ns
    elif chip.sram is not None:
        found["bytes_per_op"] = float(chip.sram.shared_gb_s) / ops_per_ns
    if chip.power is not None and chip.power.limit_w is not None:
        found["energy_per_op"] = float(chip.power.limit_w) / (dies * ops_per_ns)
    if machine.units.exponentials_per_cycle is not None:
        found["exponentials_per_cycle"] = float(machine.units.exponentials_per_cycle)
    return found
