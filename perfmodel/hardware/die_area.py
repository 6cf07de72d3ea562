"""A die's area, counted from its parameters. Every design choice that takes silicon takes some here."""

import dataclasses
from collections.abc import Mapping

import jax.numpy as jnp
from jax import Array

from perfmodel.components import cache, compute, dma, dram, issue, routers, topology
from perfmodel.components.area import Area, phy_factor, speed_factor, with_wires_mm2
from perfmodel.components.cache import KIB
from perfmodel.components.io_die import IoDie
from perfmodel.components.noc import Noc
from perfmodel.components.sram import ACCUMULATOR_BYTES, MIB
from perfmodel.core.numerics import Scalar, indicator, larger, largest
from perfmodel.hardware.chip import Chip, cache_levels, component_of
from perfmodel.hardware.machine import Machine, units_of

NOMINAL_LANE_GBPS = 16.0
"""At which `area.d2d_mm2_per_klane` holds."""
_LINKS_PER_ROUTER = 4
IO_DIES = "io_dies"
"""The part of a die's area that lies on its I/O dies."""


def _matrix_units(chip: Chip) -> list[Scalar]:
    """The operations a cycle of each of a core's own matrix units, counted as 16-bit ones."""
    rates = {unit: getattr(chip.compute, f"{unit}_ops_per_cycle", None) for unit in compute.MATRIX_UNIT_BITS}
    return [rate * (compute.MATRIX_UNIT_BITS[unit] / 16) for unit, rate in rates.items() if rate is not None]


def _matrix_instructions(chip: Chip) -> list[Scalar]:
    """The same for the matrix instructions of a shader core."""
    bits = compute.MATRIX_UNIT_BITS | {"tf32": 32, "fp64": 64}
    rates = {unit: getattr(chip.issue, f"matrix_{unit}_ops_per_cycle", None) for unit in bits}
    return [rate * (bits[unit] / 16) for unit, rate in rates.items() if rate is not None]


def matrix_ops_per_cycle(chip: Chip) -> Scalar:
    """Of the largest of a core's own matrix units, as 16-bit operations."""
    return largest(0.0, *_matrix_units(chip))


def vector_ops_per_cycle(chip: Chip) -> Scalar:
    rate = getattr(units_of(chip), "vector_ops_per_cycle", None)
    return 0.0 if rate is None else rate


def core_logic_mm2(chip: Chip, unit: compute.Compute) -> Array:
    """One core at the nominal clock, without its scratchpad's cells: control, units, tile buffers, ports and wires.

    The types share the largest one's array, and each other adds `further_type_share` of one of its own. A tile's
    accumulators and one step's operands are held beside the array. Unless the scratchpad's port feeds the array, which
    then limits it, a path as wide as the array needs is priced too.
    """
    area, arrays = component_of(chip, "area", "a budget"), _matrix_units(chip) + _matrix_instructions(chip)
    matrix_ops = (1 - area.further_type_share) * largest(0.0, *arrays) + area.further_type_share * sum(arrays)
    vector_ops = vector_ops_per_cycle(chip)
    if (simd := chip.issue) is not None:  # lanes take their area even if no wave fills them
        filled = dataclasses.replace(simd, wave_size=simd.lanes)
        vector_ops = larger(vector_ops, issue.peak_ops_per_cycle(filled, "vector"))
    units_mm2 = (area.matrix_mm2_per_kop * matrix_ops + area.vector_mm2_per_kop * vector_ops) / 1e3
    if unit.exponentials_per_cycle is not None:
        units_mm2 += area.vector_mm2_per_kop * area.exponential_ops / 1e3 * unit.exponentials_per_cycle
    held_bytes = ACCUMULATOR_BYTES * unit.tile_m * unit.tile_n + 2 * (unit.tile_m + unit.tile_n) * unit.tile_k
    stated_bytes = getattr(chip.sram, "scratchpad_bytes_per_cycle", None)
    port_bytes = 0.0 if stated_bytes is None else stated_bytes
    has_only_dot_products = simd is not None and getattr(chip.compute, "fp16_ops_per_cycle", None) is None
    if Machine(chip).operand_port_bytes is None and not has_only_dot_products:  # those read the SIMDs' registers
        port_bytes += matrix_ops_per_cycle(chip) * compute.operand_bytes_per_op(unit)
    if simd is not None:
        port_bytes += 0.0 if simd.texture_bytes_per_cycle is None else simd.texture_bytes_per_cycle
        if (slots := chip.occupancy) is not None:
            scalar_bytes = 0.0 if slots.sgprs is None else 4 * slots.sgprs
            held_bytes += simd.simds * (slots.wave_slots * area.wave_state_bytes + scalar_bytes)
            held_bytes += slots.barriers * area.barrier_bytes
    if chip.lds is not None:
        port_bytes += chip.lds.banks * area.bank_bytes
    if chip.tlb is not None:
        held_bytes += chip.tlb.reach_mib * KIB / chip.tlb.page_kib * area.tlb_entry_bytes / unit.cores
    buffers_mm2 = held_bytes * (area.queue_mm2_per_mib / MIB) + port_bytes * (area.port_mm2_per_kib / KIB)
    return with_wires_mm2(area, area.core_mm2 + units_mm2 + buffers_mm2)


def nominal_parts_mm2(chip: Chip) -> dict[str, Scalar]:
    """With the logic sized for the nominal clock."""
    area, parts = component_of(chip, "area", "a budget"), dict[str, Scalar]()
    if (unit := chip.compute) is not None:
        sram_kib, port_bytes = _on_die_memory(chip, area, unit)
        parts["cores"] = unit.cores * core_logic_mm2(chip, unit)
        if chip.occupancy is not None:  # a dispatcher is about as large as a core's control
            parts["cores"] += chip.occupancy.workgroups_per_cycle * area.core_mm2
        parts["sram"] = (sram_kib * area.sram_mm2_per_mib + port_bytes * area.port_mm2_per_kib) / KIB
    if chip.dma is not None:
        tracking_mm2 = dma.in_flight_bytes(chip.dma) * (area.tracked_share * area.queue_mm2_per_mib / MIB)
        parts["dma"] = chip.dma.engines * area.engine_share * area.core_mm2 + tracking_mm2
    if chip.noc is not None:
        parts["noc"] = _noc_mm2(chip, area, chip.noc, sum(parts.values()))
    if (memory := chip.dram) is not None:
        phy_mm2 = memory.stack_width_bits / 1024 * area.dram_mm2_per_kpin * phy_factor(area, pin_ratio(chip, memory))
        queued_bytes = (
            0.0 if memory.queue_bursts is None else memory.channels * memory.queue_bursts * memory.burst_bytes
        )
        parts["dram_phy"] = memory.stacks * (phy_mm2 + queued_bytes * (area.queue_mm2_per_mib / MIB))
    if (link := chip.d2d) is not None:
        phy_mm2 = link.lanes / 1024 * area.d2d_mm2_per_klane * phy_factor(area, link.lane_rate_gbps / NOMINAL_LANE_GBPS)
        parts["d2d_phy"] = d2d_links(chip) * link.modules * (phy_mm2 + link.credit_kib / KIB * area.queue_mm2_per_mib)
    if chip.link is not None:
        parts["link_phy"] = off_chip_gb_s(chip) / (1e3 * chip.dies) * area.link_mm2_per_tb_s
    parts |= {name: component.area_mm2() for name, component in (chip.custom or {}).items()}
    parts["other"] = area.other_mm2
    return parts if chip.io_die is None else _with_io_dies(chip, area, chip.io_die, parts)


def _with_io_dies(chip: Chip, area: Area, io: IoDie, parts: dict[str, Scalar]) -> dict[str, Scalar]:
    """The PHYs move as they are, and the last shared level's cells take their new node's area. Both sides get a link.

    Dies that lie under the compute die are at least as large as it is.
    """
    own, links_mm2, moved_mib = (
        dict(parts),
        io.link_gb_s / 1e3 * io.link_mm2_per_tb_s,
        io.cache_share * _last_level_mib(chip),
    )
    io_mm2 = own.pop("dram_phy", 0.0) + own.pop("link_phy", 0.0) + moved_mib * io.sram_mm2_per_mib
    io_mm2 += links_mm2 + io.count * io.other_mm2
    own |= {"sram": own.get("sram", 0.0) - moved_mib * area.sram_mm2_per_mib, "io_link": links_mm2}
    return own | {IO_DIES: larger(io_mm2, sum(own.values())) if io.attachment == "under" else io_mm2}


def _last_level_mib(chip: Chip) -> Scalar:
    if chip.compute is None:
        return 0.0
    if chip.sram is not None:
        return chip.sram.shared_mib
    sizes_kib = [
        each.size_kib * chip.compute.cores / cache.sharers(each, chip.compute.cores)
        for each in cache_levels(chip).values()
    ]
    return sizes_kib[-1] / KIB if sizes_kib else 0.0


def io_dies_mm2(chip: Chip) -> Scalar:
    """Of `die_area_mm2`, the part that lies on I/O dies."""
    return 0.0 if chip.io_die is None else nominal_parts_mm2(chip)[IO_DIES]


def for_its_clocks(chip: Chip, nominal_parts: Mapping[str, Scalar]) -> dict[str, Scalar]:
    """The parts with the cores and the NoC sized for the clocks that the chip states."""
    area, parts = component_of(chip, "area", "a budget"), dict(nominal_parts)
    for name, part in (("cores", chip.compute), ("noc", chip.noc)):
        if part is not None and chip.power is not None:
            parts[name] = parts[name] * speed_factor(area, part.clock_ghz / chip.power.nominal_clock_ghz)
    return parts


def total_mm2(parts: Mapping[str, Scalar]) -> Array:
    return larger(sum(parts.values()), 1e-3)


def die_area_parts_mm2(chip: Chip) -> dict[str, Scalar]:
    return for_its_clocks(chip, nominal_parts_mm2(chip))


def die_area_mm2(chip: Chip) -> Array:
    return total_mm2(die_area_parts_mm2(chip))


def off_chip_gb_s(chip: Chip) -> Scalar:
    link = component_of(chip, "link", "a budget")
    return link.bandwidth_gb_s + (0.0 if link.host_gb_s is None else link.host_gb_s)


def pin_ratio(chip: Chip, memory: dram.Dram) -> Scalar:
    return 1.0 if chip.power is None else memory.pin_rate_gbps / chip.power.nominal_pin_gbps


def d2d_links(chip: Chip) -> Array:
    """All dies are alike, so each has the links of the one with most neighbours."""
    spare = component_of(chip, "area", "a budget").spare_d2d_links
    return topology.most_neighbours(topology.die_grid(chip.dies)) + indicator(chip.dies - 1) * spare


def _noc_mm2(chip: Chip, area: Area, network: Noc, spanned_mm2: Scalar) -> Array:
    """A router has a flit-wide leg for each link and for each of its cores, and buffers on the links and its port.

    Its crossbar grows with the square of its width, which doubles its area at a flit of 1 KiB. Links run from router
    to router across the square of what they join. Cores that share a router reach it over flit-wide wires of their own.
    """
    columns, rows, ports = network.columns, network.rows, _LINKS_PER_ROUTER + 1
    count = columns * rows
    sharing = 0.0 if chip.compute is None else larger(chip.compute.cores - count, 0.0)
    crossbar_mm2 = area.router_mm2_per_kib * (1 + network.flit_bytes / KIB)
    sides = rows * (1 - 1 / columns) + columns * (1 - 1 / rows) + sharing * (1 / columns + 1 / rows) / 4
    wires_mm2 = sides * jnp.sqrt(spanned_mm2 + 1e-9) * area.link_mm2_per_kib_mm
    flit_mm2 = ((count + sharing / ports) * crossbar_mm2 + wires_mm2) / KIB
    if (stated := routers.buffers(network)) is not None:
        channels, depth = stated
        flit_mm2 += count * ports * channels * (depth + area.channel_control_flits) * (area.queue_mm2_per_mib / MIB)
    return flit_mm2 * network.flit_bytes


def _ways_factor(area: Area, ways: Array) -> Array:
    return 1 + area.doubled_ways_share * jnp.log2(ways)


def _on_die_memory(chip: Chip, area: Area, unit: compute.Compute) -> tuple[Scalar, Scalar]:
    """KiB of SRAM, and bytes in a nominal cycle out of what is shared. A memory of no size has no port."""
    nominal_ghz = unit.clock_ghz if chip.power is None else chip.power.nominal_clock_ghz
    size_kib: Scalar = 0.0
    port_bytes: Scalar = 0.0
    if chip.sram is not None:
        size_kib += (chip.sram.shared_mib + unit.cores * chip.sram.scratchpad_mib) * KIB
        used = 1.0 if chip.dram is None else indicator(chip.sram.shared_mib * MIB)
        port_bytes += used * chip.sram.shared_gb_s / nominal_ghz
        if chip.sram.cache_ways is not None:
            size_kib *= _ways_factor(area, chip.sram.cache_ways)
        if chip.sram.multicast_cores is not None:
            port_bytes += chip.sram.multicast_cores * area.multicast_tap_bytes
    if chip.dma is not None:
        port_bytes += 1 / (dma.ns_per_byte(chip.dma) * nominal_ghz)
    if chip.lds is not None:
        size_kib += unit.cores * chip.lds.size_kib
    if chip.issue is not None and chip.occupancy is not None:
        size_kib += unit.cores * chip.issue.simds * chip.occupancy.vgpr_kib
    for level in (*cache_levels(chip).values(), chip.scalar_cache, chip.instruction_cache):
        if level is not None:
            instances = unit.cores / cache.sharers(level, unit.cores)
            lookup_bytes = area.lookup_bytes * (1.0 if level.lines_per_cycle is None else level.lines_per_cycle)
            lookup_bytes += 0.0 if level.banks is None else level.banks * area.bank_bytes
            size_kib += instances * level.size_kib * _ways_factor(area, level.ways)
            port_bytes += cache.die_bytes_per_cycle(level, unit.cores) + instances * lookup_bytes
    return size_kib, port_bytes
