"""Data-sheet totals that follow from a chip's parameters."""

from collections.abc import Mapping

from perfmodel.components import cache, compute, dram, issue, sram, ucie
from perfmodel.core.dtypes import DTYPE_NAMES
from perfmodel.core.numerics import Scalar
from perfmodel.hardware import budget, die_area
from perfmodel.hardware.chip import Chip, cache_levels
from perfmodel.hardware.energy import Energy
from perfmodel.hardware.machine import units_of
from perfmodel.tape.function import Taped


def totals(chip: Chip) -> dict[str, Scalar]:
    """Figures for the whole chip; those of UCIe are for one link, each way."""
    figures: dict[str, Scalar] = {}
    if (unit := units_of(chip)) is not None:
        figures["cores"] = chip.dies * unit.cores
        for dtype in DTYPE_NAMES:
            if compute.unit_for(unit, dtype) == dtype:
                figures[f"{dtype}_peak_tflops"] = chip.dies * compute.peak_ops_per_ns(unit, dtype) / 1e3
        if chip.issue is not None:
            fp64_ops = issue.peak_ops_per_cycle(chip.issue, "fp64")
            figures["fp64_peak_tflops"] = figures["cores"] * unit.clock_ghz * fp64_ops / 1e3
        if chip.sram is not None:
            figures["sram_mib"] = chip.dies * sram.total_mib(chip.sram, unit.cores)
        for name, level in cache_levels(chip).items():
            figures[f"{name}_peak_gb_s"] = chip.dies * cache.die_bytes_per_cycle(level, unit.cores) * unit.clock_ghz
    if chip.dram is not None:
        idle_ns = dram.idle_latency_ns(chip.dram, chip.dram.burst_bytes)
        queue_ns = dram.queueing_ns(chip.dram, chip.dram.burst_bytes)
        figures |= {
            "dram_capacity_gb": memory_capacity_bytes(chip) / 1e9,
            "dram_peak_gb_s": chip.dies * dram.peak_gb_s(chip.dram),
            "dram_saturated_gb_s": chip.dies / dram.service_ns_per_byte(chip.dram, dram.STREAMING_ACCESS_BYTES),
            "dram_idle_latency_ns": idle_ns,
            "dram_latency_at_90pct_load_ns": dram.loaded_latency_ns(idle_ns, queue_ns, 0.9),
        }
    if chip.d2d is not None:
        figures |= {
            "d2d_raw_gb_s": ucie.raw_gb_s(chip.d2d),
            "d2d_useful_gb_s": 1 / ucie.useful_ns_per_byte(chip.d2d, writing=True, both_ways=True),
            "d2d_latency_ns": ucie.latency_ns(chip.d2d),
            "d2d_pj_per_bit": ucie.energy_pj_per_bit(chip.d2d),
            "d2d_edge_mm": ucie.edge_mm(chip.d2d),
        }
    return figures | _budget_totals(chip)


totals_on_host = Taped(totals)
"""For a concrete chip, with nothing to compile."""


def _budget_totals(chip: Chip) -> dict[str, Scalar]:
    if chip.area is None:
        return {}
    die_mm2 = die_area.die_area_mm2(chip)
    figures = budget.area_totals(chip, die_mm2)
    groups: dict[str, Mapping[str, Scalar]] = {"die_area_mm2": die_area.die_area_parts_mm2(chip)}
    if chip.power is not None:
        groups["peak_power_w"] = Energy(chip).peak_parts_w()
        if chip.power.limit_w is not None:
            figures["power_limit_w"] = chip.power.limit_w
    if chip.cost is not None:
        peak_w = None if chip.power is None else sum(groups["peak_power_w"].values())
        groups["cost_usd"] = budget.cost_parts_usd(chip, die_mm2, peak_w)
    for total, parts in groups.items():
        figures |= {total: sum(parts.values())} | {f"{total}.{name}": each for name, each in parts.items()}
    return figures


def memory_capacity_bytes(chip: Chip) -> Scalar:
    """The DRAM's or, on a chip without any, all of the SRAM's."""
    if chip.dram is not None:
        return chip.dies * dram.capacity_bytes(chip.dram)
    if chip.sram is None or chip.compute is None:
        return 0.0
    return chip.dies * sram.total_mib(chip.sram, chip.compute.cores) * sram.MIB
