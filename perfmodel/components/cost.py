"""What a packaged chip costs to make, and to own. Test and margin are left out."""

import math
from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
from jax import Array

from perfmodel.core.fields import quantity
from perfmodel.core.numerics import Scalar, larger, smaller
from perfmodel.core.part import Part

MM2_PER_CM2, HOURS_A_YEAR = 100, 8766
_WORST_LOG_YIELD = -20.0
"""Keeps an absurd design's cost within float32."""


def _price(noun: str, **options: Any) -> Any:
    return quantity("shape", noun, 0, 1e9, **options)


class Cost(Part):
    wafer_usd: Array = _price("price of a wafer")
    wafer_mm: Array = quantity("shape", "diameter of a wafer", 10, 1e4)
    defects_per_cm2: Array = quantity("shape", "density of defects", 0, 100)
    clustering: Array = quantity("shape", "evenness of the defects", 0.1, 1e3)
    dram_usd_per_gb: Array = _price("price of a GB of DRAM")
    dram_usd_per_stack: Array = _price("price of a DRAM stack, beyond its capacity")
    stack_mm2: Array = _price("package area of a DRAM stack, if it lies in the package")
    package_usd: Array = _price("fixed price of a package")
    package_usd_per_mm2: Array = _price("price of the package under each mm2 of dies and stacks")
    bond_yield: Array = quantity("shape", "yield of bonding one die", 0.01, 1)
    package_defects_per_cm2: Array = quantity("shape", "density of the package's defects", 0, 100, default=0.005)
    cooling_usd_per_w: Array = _price("price of supplying and cooling a W", default=0.3)
    dram_rate_share: Array = quantity("shape", "share of DRAM's price that grows with its pin rate", 0, 1, default=0.4)
    network_usd_per_gb_s: Array = _price("price of a network port, its optics and its switches", default=20)
    node_usd_per_gb_s: Array = _price("price of a link's switches, for each doubling of a large node", default=0.5)
    fastest_pin_gbps: Array | None = quantity("shape", "fastest DRAM of this kind on sale", 1e-3, 1e5, default=None)
    largest_stack_gb: Array | None = quantity("shape", "largest stack of this kind on sale", 1e-4, 1e6, default=None)
    stack_bond_yield: Array = quantity("shape", "yield of bonding one DRAM stack", 0.01, 1, default=1)
    electricity_usd_per_kwh: Array = _price("price of electricity", default=0.1)
    power_usage_factor: Array = quantity("shape", "power of the facility for each W of the chip", 1, 100, default=1.3)
    service_years: Array = quantity("shape", "years of service", 1e-2, 1e3, default=4)
    design_usd_per_mm2: Array = _price("cost of designing a mm2", default=0)
    masks_usd: Array = _price("price of a set of masks", default=0)
    volume: Array | None = quantity("shape", "devices that share the cost of design and masks", 1, 1e12, default=None)


def good_die_usd(cost: Cost, area_mm2: Scalar) -> Array:
    """wafer / (dies per wafer x yield), with

        dies per wafer = pi r^2 / A - 2 pi r / sqrt(2 A),   yield = (1 + A D / alpha)^-alpha

    as in RapidChiplet (arXiv:2311.06081) and Chiplet Actuary (DAC 2022). No die is saved by spare cores or SRAM.
    """
    whole = math.pi * cost.wafer_mm**2 / (4 * area_mm2)
    dies = larger(whole - math.pi * cost.wafer_mm / jnp.sqrt(2 * area_mm2), whole / 10)
    log_yield = -cost.clustering * jnp.log1p(area_mm2 * cost.defects_per_cm2 / (MM2_PER_CM2 * cost.clustering))
    return cost.wafer_usd / dies * jnp.exp(-larger(log_yield, _WORST_LOG_YIELD))


def dram_usd(cost: Cost, stacks: Scalar, size_gb: Scalar, rate_ratio: Scalar) -> Array:
    """The price of its GB and its stacks x (1 + s (r^3 - 1) / 3), for pins at r times the nominal rate.

    That factor is assumed: slow parts are little cheaper, and ever fewer parts reach a higher rate.
    """
    at_nominal_usd = size_gb * cost.dram_usd_per_gb + stacks * cost.dram_usd_per_stack
    return at_nominal_usd * (1 + cost.dram_rate_share * (rate_ratio**3 - 1) / 3)


def package_usd(cost: Cost, area_mm2: Scalar) -> Array:
    """A fixed price, and one for the area under dies and stacks, of which a share exp(-A D) is good."""
    log_loss = smaller(area_mm2 * cost.package_defects_per_cm2 / MM2_PER_CM2, -_WORST_LOG_YIELD)
    return cost.package_usd + area_mm2 * cost.package_usd_per_mm2 * jnp.exp(log_loss)


def assembly_loss_share(dies: Scalar, bonds: Iterable[tuple[Scalar, Scalar]]) -> Array:
    """Of the price of a package's parts, as one failed bond loses them all. `bonds` are counts and yields by die."""
    return jnp.expm1(smaller(-dies * sum(count * jnp.log(each) for count, each in bonds), -_WORST_LOG_YIELD))


def owning_usd_per_hour(cost: Cost, made_usd: Scalar, power_w: Scalar, devices: Scalar, designed_mm2: Scalar) -> Array:
    """(cost to make + devices x (design + masks) / volume) / hours of service + power x usage factor x price.

    Without a volume, design and masks are left out. So are the maker's margin, the host, interest and staff.
    """
    if cost.volume is not None:
        made_usd += devices * (cost.design_usd_per_mm2 * designed_mm2 + cost.masks_usd) / cost.volume
    electricity_usd = power_w / 1e3 * cost.power_usage_factor * cost.electricity_usd_per_kwh
    return made_usd / (cost.service_years * HOURS_A_YEAR) + electricity_usd
