"""A chip's budget: what its dies need of their edges and their package, and what it costs to make."""

import dataclasses

import jax.numpy as jnp
from jax import Array

from perfmodel.components import cost, dram, topology, ucie
from perfmodel.core.numerics import Scalar, indicator, larger, largest, smaller
from perfmodel.hardware.chip import Chip, component_of
from perfmodel.hardware.die_area import d2d_links, io_dies_mm2, off_chip_gb_s, pin_ratio

_LEAST_OUTER_EDGES = 0.01
"""Keeps the edge share of a die with no outer edge finite."""

DEVICES_ON_A_BOARD = 8
BUDGET_COMPONENTS = ("area", "power", "cost")
"""They price the chip, and change a time only through the power limit."""


def is_budget(path: str) -> bool:
    component, _, name = path.partition(".")
    return component in BUDGET_COMPONENTS or (
        component == "io_die" and name not in ("link_gb_s", "latency_ns", "cache_share")
    )


def can_change(chip: Chip, path: str, *, power: bool = False) -> bool:
    """Whether a parameter can change a time on this chip or, with `power`, the power that it draws."""
    limited = chip.power is not None and chip.power.limit_w is not None
    return not is_budget(path) or ((power or limited) and not path.startswith("cost."))


def edge_share(chip: Chip, area_mm2: Scalar) -> Array:
    """What the PHYs need of the usable edges of the square die that is worst placed. Above 1 they do not fit.

    A link to a neighbour takes part of the one edge that faces it. DRAM and the links to other devices take only edges
    on the outside of the grid. I/O dies take those over: one beside the compute die has two sides for them, and gives
    that die a link in their place.
    """
    area, outer_edges = component_of(chip, "area", "a budget"), outer_edges_of(chip)
    outward_mm = 0.0 if chip.dram is None else chip.dram.stacks * chip.dram.stack_width_bits / 1024
    outward_mm *= area.dram_edge_mm_per_kpin
    if chip.link is not None:
        outward_mm += off_chip_gb_s(chip) / (1e3 * chip.dies) * area.link_edge_mm_per_tb_s
    io_share: Scalar = 0.0
    if (io := chip.io_die) is not None and io.attachment == "under":
        area_mm2 = io_dies_mm2(chip)
    elif io is not None:
        io_mm2 = io_dies_mm2(chip)
        io_share = outward_mm / (2 * jnp.sqrt(io.count * io_mm2))
        area_mm2, outward_mm = area_mm2 - io_mm2, io.link_gb_s / 1e3 * io.link_edge_mm_per_tb_s
    needed_mm = outward_mm / larger(outer_edges, _LEAST_OUTER_EDGES)
    if chip.d2d is not None:
        link_mm = indicator(chip.dies - 1) * ucie.edge_mm(chip.d2d)
        needed_mm = largest(needed_mm, link_mm, (outward_mm + d2d_links(chip) * link_mm) / 4)
    share = needed_mm / jnp.sqrt(area_mm2)
    return (share if io is None else larger(share, io_share)) / area.usable_edge_share


def largest_die_mm2(chip: Chip, die_mm2: Scalar) -> Scalar:
    """Of the pieces of silicon that `die_mm2` stands for."""
    joined, io_mm2 = component_of(chip, "area", "a budget").joined_dies, io_dies_mm2(chip)
    own_mm2 = (die_mm2 - io_mm2) / joined
    return own_mm2 if chip.io_die is None else larger(own_mm2, io_mm2 / chip.io_die.count)


def outer_edges_of(chip: Chip) -> Array:
    """Of the die that has the fewest."""
    return 4 - topology.most_neighbours(topology.die_grid(chip.dies))


def area_totals(chip: Chip, die_mm2: Scalar, devices: Scalar = 1.0) -> dict[str, Scalar]:
    return {"area_mm2": devices * chip.dies * die_mm2, "die_area_mm2": die_mm2, "edge_share": edge_share(chip, die_mm2)}


def package_mm2(chip: Chip, die_mm2: Scalar) -> Array:
    """Under the dies, and the stacks that lie in the package."""
    stacks_mm2 = 0.0 if chip.dram is None or chip.cost is None else chip.dram.stacks * chip.cost.stack_mm2
    is_stacked = chip.io_die is not None and chip.io_die.attachment == "under"
    return chip.dies * ((io_dies_mm2(chip) if is_stacked else die_mm2) + stacks_mm2)


def cost_parts_usd(chip: Chip, die_mm2: Scalar, peak_w: Scalar | None) -> dict[str, Scalar]:
    """Supply and cooling are sized for the power limit or, without one, the peak; up to what any package takes."""
    prices, dram_usd = component_of(chip, "cost", "a budget"), jnp.zeros(())
    if (memory := chip.dram) is not None:
        dram_usd = cost.dram_usd(prices, memory.stacks, dram.capacity_bytes(memory) / 1e9, pin_ratio(chip, memory))
    joined, io_mm2 = component_of(chip, "area", "a budget").joined_dies, io_dies_mm2(chip)
    parts: dict[str, Scalar] = {
        "dies": chip.dies * joined * cost.good_die_usd(prices, (die_mm2 - io_mm2) / joined),
        "dram": chip.dies * dram_usd,
        "package": cost.package_usd(prices, package_mm2(chip, die_mm2)),
    }
    bonds = [(joined, prices.bond_yield), *([] if memory is None else [(memory.stacks, prices.stack_bond_yield)])]
    if (io := chip.io_die) is not None:
        wafers = dataclasses.replace(prices, wafer_usd=io.wafer_usd, defects_per_cm2=io.defects_per_cm2)
        parts["io_dies"] = chip.dies * io.count * cost.good_die_usd(wafers, io_mm2 / io.count)
        bonds.append((io.count, io.bond_yield))
    parts |= {name: chip.dies * component.cost_usd() for name, component in (chip.custom or {}).items()}
    parts["assembly_loss"] = cost.assembly_loss_share(chip.dies, bonds) * sum(parts.values())
    if chip.power is not None and peak_w is not None:
        cooled_w = peak_w if chip.power.limit_w is None else chip.power.limit_w
        parts["cooling"] = prices.cooling_usd_per_w * smaller(cooled_w, chip.power.largest_package_w)
    return parts


def used_port_gb_s(chip: Chip, devices: Scalar) -> Scalar:
    """Of each device's network port. A system of one node needs none."""
    if chip.network is None or (isinstance(devices, float) and devices == 1):
        return 0.0
    return indicator(devices - chip.network.devices_per_node) * chip.network.bandwidth_gb_s


def cluster_usd(chip: Chip, devices: Scalar) -> Scalar:
    """For each device: its network port, and the further levels of switches in a node of over eight devices."""
    if chip.network is None or chip.link is None or (isinstance(devices, float) and devices == 1):
        return 0.0
    prices, joined = component_of(chip, "cost", "a budget"), smaller(devices, chip.network.devices_per_node)
    doublings = jnp.log2(larger(joined / DEVICES_ON_A_BOARD, 1.0))
    switches_usd = doublings * chip.link.bandwidth_gb_s * prices.node_usd_per_gb_s
    return switches_usd + used_port_gb_s(chip, devices) * prices.network_usd_per_gb_s
