"""Gives a chip of model version 1 the die that it had then. Today's equations count more parts, and set more limits."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax

from perfmodel.components import cache, dma, ucie
from perfmodel.components.cache import KIB
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.hardware import budget, buildability, die_area
from perfmodel.hardware.chip import QUANTITIES, Chip, cache_levels, figures_of
from perfmodel.hardware.energy import Energy

LATER_PRICES = tuple(
    f"area.{name}" for name in ("queue_mm2_per_mib", "further_type_share", "wire_share_per_mm", "link_mm2_per_kib_mm")
)
"""Of the parts that version 1 did not count."""
_OTHER, _EDGE = "area.other_mm2", "area.dram_edge_mm_per_kpin"
_LATER_LIMITS = {
    "package": "area.largest_package_mm2",
    "power": "power.largest_package_w",
    "cores'": "power.most_supply_share",
    "NoC's": "power.most_supply_share",
}
"""By the names that `buildability.needs` gives them."""
_MARGIN = 1.001
"""For float32's rounding, so that a chip on a limit stays within it."""


def keep_die_area(chip: Chip) -> dict[str, SourcedValue]:
    """Solve `area.other_mm2` for the die's earlier area.

    If the counted parts alone are too large, the prices that the file could not state shrink, and failing that all do.
    """
    if chip.area is None:
        return {}
    figures, die_mm2 = figures_of(chip), _first_die_mm2(jax.device_get(chip))
    note = f"solved for the die of {die_mm2:,.0f} mm2 that this chip had when it was stored"

    def excess_mm2(factor: float, paths: Sequence[str]) -> float:
        values = {path: factor * float(figures[path].value) for path in paths} | {_OTHER: 0.0}
        return float(die_area.die_area_mm2(jax.device_get(chip.replace(values)))) - die_mm2

    if (other_mm2 := -excess_mm2(1, ())) >= 0:
        return {_OTHER: _changed(figures[_OTHER], other_mm2, note)}
    from scipy.optimize import brentq

    every_price = [path for path in figures if path.startswith("area.") and "mm2_per" in path] + ["area.core_mm2"]
    shrunk = LATER_PRICES if excess_mm2(0, LATER_PRICES) < 0 else every_price
    if excess_mm2(0, shrunk) >= 0:  # components that were added to the file since then fill the die by themselves
        return {}
    factor = brentq(excess_mm2, 0, 1, (shrunk,), xtol=1e-7)
    changes = {path: _changed(figures[path], factor * float(figures[path].value), note) for path in shrunk}
    return changes | {_OTHER: _changed(figures[_OTHER], 0.0, note)}


def keep_buildability(chip: Chip) -> dict[str, SourcedValue]:
    """If the chip could be built then, move the limits that have since been added or tightened until it meets them.

    No figure can give a die inside a grid an outer edge, or make a tile fit its core, so those faults still show.
    """
    if chip.area is None:
        return {}
    figures, chip = figures_of(chip), jax.device_get(chip)
    die_mm2, note = die_area.die_area_mm2(chip), "set so that this chip can be built, as it could when it was stored"
    needs = buildability.needs(chip, die_mm2, None if chip.power is None else Energy(chip))
    if needs["reticle"].amount > needs["reticle"].most or _first_edge_share(chip, float(die_mm2)) > 1:
        return {}
    values = dict[str, float]()
    for name, path in _LATER_LIMITS.items():
        if name in needs and needs[name].amount > needs[name].most:
            values[path] = min(max(_MARGIN * float(needs[name].amount), values.get(path, 0)), QUANTITIES[path].high)
    if needs["edge"].amount > 1 and budget.outer_edges_of(chip) >= 1:
        values[_EDGE] = float(figures[_EDGE].value) / (_MARGIN * float(needs["edge"].amount))
    return {path: _changed(figures[path], value, note) for path, value in values.items()}


def _changed(figure: SourcedValue, value: float, note: str) -> SourcedValue:
    """The range is widened to hold the new value."""
    value = float(f"{value:.7g}")
    ends = figure.range and (min(figure.range[0], value), max(figure.range[1], value))
    return dataclasses.replace(figure, value=value, source="assumed", range=ends, note=note)


def _first_die_mm2(chip: Chip) -> float:
    """Version 1's equation: each part's count times its price, whatever the clocks."""
    assert chip.area is not None
    area, total_mm2 = chip.area, chip.area.other_mm2
    if (unit := chip.compute) is not None:
        matrix_mm2 = area.matrix_mm2_per_kop * die_area.matrix_ops_per_cycle(chip) / 1e3
        vector_mm2 = area.vector_mm2_per_kop * die_area.vector_ops_per_cycle(chip) / 1e3
        size_kib, port_bytes = _first_on_die_memory(chip)
        total_mm2 = total_mm2 + unit.cores * (area.core_mm2 + matrix_mm2 + vector_mm2)
        total_mm2 = total_mm2 + (size_kib * area.sram_mm2_per_mib + port_bytes * area.port_mm2_per_kib) / KIB
    parts_mm2: tuple[Any, ...] = (
        chip.noc and chip.noc.columns * chip.noc.rows * chip.noc.flit_bytes / KIB * area.router_mm2_per_kib,
        chip.dram and chip.dram.stacks * chip.dram.stack_width_bits / 1024 * area.dram_mm2_per_kpin,
        chip.d2d and die_area.d2d_links(chip) * chip.d2d.modules * chip.d2d.lanes / 1024 * area.d2d_mm2_per_klane,
        chip.link and chip.link.bandwidth_gb_s / (1e3 * chip.dies) * area.link_mm2_per_tb_s,
    )
    return max(float(total_mm2 + sum(each for each in parts_mm2 if each is not None)), 2e-3)


def _first_on_die_memory(chip: Chip) -> tuple[float, float]:
    """Return the KiB of SRAM, and the bytes a cycle out of what is shared."""
    assert chip.compute is not None
    cores, clock_ghz, size_kib, port_bytes = chip.compute.cores, chip.compute.clock_ghz, 0.0, 0.0
    if chip.sram is not None:
        size_kib += float(chip.sram.shared_mib + cores * chip.sram.scratchpad_mib) * KIB
        port_bytes += float(chip.sram.shared_gb_s / clock_ghz)
    if chip.dma is not None:
        port_bytes += 1 / float(dma.ns_per_byte(chip.dma) * clock_ghz)
    if chip.lds is not None:
        size_kib += float(cores * chip.lds.size_kib)
    if chip.issue is not None and chip.occupancy is not None:
        size_kib += float(cores * chip.issue.simds * chip.occupancy.vgpr_kib)
    for level in (*cache_levels(chip).values(), chip.scalar_cache, chip.instruction_cache):
        if level is not None:
            size_kib += float(level.size_kib * cores / cache.sharers(level, cores))
            port_bytes += float(cache.die_bytes_per_cycle(level, cores))
    return size_kib, port_bytes


def _first_edge_share(chip: Chip, die_mm2: float) -> float:
    """In version 1, the PHYs could take any of a die's four edges."""
    assert chip.area is not None
    pins = 0.0 if chip.dram is None else chip.dram.stacks * chip.dram.stack_width_bits
    links_mm = 0.0 if chip.d2d is None else die_area.d2d_links(chip) * ucie.edge_mm(chip.d2d)
    needed_mm = pins / 1024 * chip.area.dram_edge_mm_per_kpin + links_mm
    return float(needed_mm / (4 * die_mm2**0.5 * chip.area.usable_edge_share))
