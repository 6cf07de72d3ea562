"""A prediction's area, power, energy and cost."""

from collections.abc import Mapping

from perfmodel.components import cost, power
from perfmodel.core.numerics import Scalar, larger, materialise, multiply_add, smaller
from perfmodel.hardware import budget, die_area
from perfmodel.hardware.buildability import build_share
from perfmodel.hardware.chip import Chip, cache_levels
from perfmodel.hardware.energy import ON_THE_CORES_SUPPLY, Energy, by_supply
from perfmodel.operators.program import Program

BUDGET_METRICS = (
    "area_mm2",
    "die_area_mm2",
    "edge_share",
    "power_w",
    "peak_power_w",
    "energy_j",
    "cost_usd",
    "usd_per_hour",
    "build_share",
)


def budget_metrics(
    chip: Chip,
    program: Program,
    time_s: Scalar,
    utilization: Mapping[str, Scalar],
    measures: Mapping[str, Scalar],
    matrix_ops_per_ns: Scalar | None,
) -> tuple[dict[str, Scalar], dict[str, dict[str, Scalar]]]:
    """Return those that the chip has components for, and the parts of its area, power and cost.

    Totals are for all devices. `measures` are the prediction's other metrics. The peak is what the chip
    would draw without its power limit.
    """
    if chip.area is None:
        return {}, {}
    parts_mm2, devices = die_area.nominal_parts_mm2(chip), program.devices * program.stages
    die_mm2 = materialise(die_area.total_mm2(clocked_mm2 := die_area.for_its_clocks(chip, parts_mm2)))
    parts: dict[str, dict[str, Scalar]] = {
        "area_mm2": {name: devices * chip.dies * each for name, each in clocked_mm2.items()}
    }
    metrics = budget.area_totals(chip, die_mm2, devices)
    port_gb_s = budget.used_port_gb_s(chip, devices)
    energy = None if chip.power is None else Energy(chip, parts_mm2)
    if chip.power is not None and energy is not None:
        busy = {name: measures.get(f"{name}_busy_share", 0.0) for name in cache_levels(chip)} | dict(utilization)
        dram_gb_s = measures.get("dram_bytes", 0.0) * (1e-9 / larger(time_s, 1e-15))
        core_w, other_w = by_supply(parts_w := energy.nominal_parts_w(busy, dram_gb_s, matrix_ops_per_ns))
        static_w = chip.dies * energy.nominal_static_w
        limit_w, clock_ghz = chip.power.limit_w if "power" in utilization else None, measures.get("sustained_clock_ghz")
        if limit_w is not None and clock_ghz is not None:  # work that waits for memory gives up clock, and no time
            clock_ghz = smaller(clock_ghz, power.highest_clock_ghz(chip.power, limit_w, core_w, other_w, static_w))
            metrics["sustained_clock_ghz"] = clock_ghz = materialise(clock_ghz)
        supply = 1.0 if clock_ghz is None else power.supply_share(chip.power, clock_ghz)
        static_w, dynamic_w = static_w * supply, core_w * supply**2 + other_w
        wanted_w = dynamic_w
        if limit_w is not None:
            dynamic_w = smaller(dynamic_w, larger(limit_w - static_w, 0.0))
        ports_w = multiply_add(0.0, chip.power.network_pj_per_bit * 8e-3, port_gb_s)
        power_w = devices * (static_w + ports_w) + program.devices * dynamic_w
        share = program.devices * dynamic_w / larger(wanted_w, 1e-20)
        parts["power_w"] = {
            name: share * each * (supply**2 if name in ON_THE_CORES_SUPPLY else 1.0) for name, each in parts_w.items()
        } | {"static": devices * static_w, "network": devices * ports_w}
        metrics |= {
            "power_w": power_w,
            "peak_power_w": devices * (energy.peak_w + ports_w),
            "energy_j": power_w * time_s,
        }
    if chip.cost is not None:
        peak_w = None if energy is None else energy.peak_w
        own_usd = budget.cost_parts_usd(chip, die_mm2, peak_w) | {"network": budget.cluster_usd(chip, devices)}
        parts["cost_usd"] = {name: devices * each for name, each in own_usd.items()}
        metrics["cost_usd"] = made_usd = devices * sum(own_usd.values())
        designed_mm2 = (die_mm2 - (io_mm2 := clocked_mm2.get(die_area.IO_DIES, 0.0))) / chip.area.joined_dies
        designed_mm2 += 0.0 if chip.io_die is None else io_mm2 / chip.io_die.count
        metrics["usd_per_hour"] = cost.owning_usd_per_hour(
            chip.cost, made_usd, metrics.get("power_w", 0.0), devices, designed_mm2
        )
    return metrics | {"build_share": build_share(chip, die_mm2, energy)}, parts
