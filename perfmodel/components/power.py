"""Energy for each operation and bit, leakage, and how the supply follows the clock."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from perfmodel.core.fields import quantity
from perfmodel.core.monotonic import EITHER, FALLS, RISES, monotonic
from perfmodel.core.numerics import Scalar, larger, materialise, smaller
from perfmodel.core.part import Part

LEAST_FREE_SHARE = 0.02
"""However much a chip leaks, this share of its limit is left for work, so that its time stays finite."""


def _energy(noun: str) -> Any:
    return quantity("shape", noun, 0, 1e6)


class Power(Part):
    """Figures hold at the nominal clock and pin rate."""

    matrix_pj_per_op: Array = _energy("energy of a bare 16-bit matrix operation")
    vector_pj_per_op: Array = _energy("energy of a bare vector operation")
    delivery_factor: Array = quantity("shape", "factor on an operation's energy for registers, wires and clock", 0, 1e4)
    sram_pj_per_bit: Array = _energy("energy of a bit of SRAM")
    hop_pj_per_byte: Array = _energy("energy of a byte over one hop")
    dram_pj_per_bit: Array = _energy("energy of a bit of DRAM")
    link_pj_per_bit: Array = _energy("energy of a bit to another device")
    static_w_per_mm2: Array = _energy("leakage and idle power for each mm2")
    nominal_clock_ghz: Array = quantity("shape", "clock at the nominal supply", 1e-4, 1e4)
    supply_slope: Array = quantity("shape", "rise of the supply with the clock", 0, 10)
    least_supply_share: Array = quantity("shape", "lowest supply, as a share of the nominal", 0.01, 1)
    nominal_pin_gbps: Array = quantity("shape", "pin rate at which the DRAM's energy holds", 1e-3, 1e5)
    pin_exponent: Array = quantity("shape", "growth of the DRAM's energy with its pin rate", 0, 3)
    limit_w: Array | None = quantity("rate", "power limit", 1e-3, 1e9, default=None)
    most_supply_share: Array = quantity("shape", "highest supply, as a share of the nominal", 1, 1e3, default=1.4)
    largest_package_w: Array = quantity("shape", "most power that a package takes", 1e-3, 1e9, default=2500)
    network_pj_per_bit: Array = quantity(
        "shape", "power of a network port, for each bit of its rate", 0, 1e6, default=120
    )
    wire_pj_per_bit_mm: Array = quantity("shape", "energy of a bit over a mm of the die", 0, 1e6, default=0)


def supply_share(power: Power, clock_ghz: Scalar) -> Array:
    """V / V0 = max(least, 1 + slope (f / f0 - 1)). Switching energy goes with its square, and leakage with itself."""
    return larger(1 + power.supply_slope * (clock_ghz / power.nominal_clock_ghz - 1), power.least_supply_share)


def highest_clock_ghz(power: Power, limit_w: Scalar, core_w: Scalar, other_w: Scalar, static_w: Scalar) -> Array:
    """The highest clock whose supply v keeps work of a given pace within the limit L, or that has the least supply:

        core power x v^2 + other power + leakage x v = L

    The powers are those at the nominal supply.
    """
    free_w = larger(limit_w - other_w, LEAST_FREE_SHARE * limit_w)
    share = 2 * free_w / (static_w + jnp.sqrt(static_w**2 + 4 * core_w * free_w + 1e-6))
    rise = (larger(share, power.least_supply_share) - 1) / larger(power.supply_slope, 1e-3)
    return power.nominal_clock_ghz * jnp.where(power.supply_slope > 0, larger(1 + rise, 1e-3), 1e6)


class Supply(NamedTuple):
    """A die's power limit and leakage, and its supply as the line V / V0 = at_zero + per_ghz x f above its least."""

    limit_w: Scalar
    static_w: Scalar
    at_zero: Scalar
    per_ghz: Scalar
    least: Scalar
    most_static_share: Scalar
    """Of the limit. Leakage beyond it would leave nothing for work, even at the least supply."""


def supply(power: Power, limit_w: Scalar, nominal_static_w: Scalar) -> Supply:
    at_zero, per_ghz = 1 - power.supply_slope, power.supply_slope / power.nominal_clock_ghz
    least = larger(at_zero, power.least_supply_share)
    return Supply(limit_w, nominal_static_w, at_zero, per_ghz, least, (1 - LEAST_FREE_SHARE) / least)


def least_time_ns(supply: Supply, core_nj: Scalar, other_nj: Scalar, cycles: Scalar) -> Array:
    """The time T at which work draws exactly the limit L, with the clock no higher than it then needs, f = cycles / T:

        (core energy x v^2 + other energy) / T + leakage x v = L,    v = `supply_share` at f

    Energies are those at the nominal supply. At the least supply the equation is linear in T. Above it, it is a cubic
    in 1 / T: replacing v^2 by its tangent 2 v - 1 leaves a quadratic, and one step of Newton's method corrects that to
    within 1% for supplies from 0.7 to 1.6 of the nominal. The clock that the chip is set to does not enter.
    """
    amounts = map(materialise, (core_nj, other_nj + 1e-6, supply.per_ghz * cycles))
    return _monotonic_time_ns(supply._replace(per_ghz=0.0), *amounts)


@monotonic(FALLS, RISES, EITHER, EITHER, EITHER, EITHER, RISES)
def _monotonic_time_ns(supply: Supply, core_nj: Array, other_nj: Array, slope: Array) -> Array:
    """The exact root is monotonic. That its approximation is too has been tested, and not proved."""
    static_w = smaller(supply.static_w, supply.most_static_share * supply.limit_w)
    return _least_time_ns(supply._replace(static_w=static_w), core_nj, other_nj, slope)


@jax.custom_jvp
def _least_time_ns(supply: Supply, core_nj: Array, other_nj: Array, slope: Array) -> Array:
    """The supply is v = at_zero + slope / T."""
    limit_w, static_w, at_zero, _, least, _ = supply
    free_w = larger(limit_w - static_w * at_zero, LEAST_FREE_SHARE * limit_w)
    linear = core_nj * (2 * at_zero - 1) + other_nj + static_w * slope
    # In units of the time at the least supply, which keeps the squares within float32's range.
    floor_ns = materialise((core_nj * least * least + other_nj) / (limit_w - static_w * least))
    per_unit = 1 / (floor_ns * free_w)
    half_linear, square = linear * per_unit / 2, 2 * (core_nj * per_unit) * (slope * per_unit) * free_w
    first_ns = floor_ns * larger(half_linear + jnp.sqrt(half_linear**2 + square + 1e-12), 1.0)
    rise = slope / first_ns
    share = at_zero + rise
    drawn_nj = core_nj * share * share + other_nj
    growth_nj = drawn_nj + rise * (2 * core_nj * share + static_w * first_ns)
    excess_nj = drawn_nj + (static_w * share - limit_w) * first_ns
    return jnp.where(share > least, larger(first_ns * (1 + excess_nj / growth_nj), floor_ns), floor_ns)


@_least_time_ns.defjvp
def _least_time_jvp(values: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    """The slopes of the exact root, by the implicit function theorem. They cost far less than those of its steps."""
    (supply, core_nj, _, slope), (change, core_change, other_change, slope_change) = values, tangents
    time_ns = materialise(_least_time_ns(*values))
    per_ns = 1 / time_ns
    share = materialise(larger(supply.at_zero + slope * per_ns, supply.least))
    follows_clock = share > supply.least
    nj_per_share = 2 * core_nj * share + supply.static_w * time_ns
    nj_per_slope = materialise(jnp.where(follows_clock, nj_per_share * per_ns, 0.0))
    ns_per_nj = 1 / (supply.limit_w - supply.static_w * share + nj_per_slope * slope * per_ns)
    excess_nj = (
        share * share * core_change + other_change + nj_per_slope * slope_change
        + nj_per_share * jnp.where(follows_clock, change.at_zero, change.least)
        + time_ns * (share * change.static_w - change.limit_w)
    )  # fmt: skip
    return time_ns, materialise(excess_nj) * ns_per_nj


def reach_factor(size_mib: Scalar) -> Array:
    """(1 + sqrt(S)) / 2 on the energy of a bit of SRAM, for a block as large as S MiB of it.

    Half of an access to 1 MiB is spent on the wires. That gives 7.6 and 8.2 pJ for 64 bits of 8 and 32 KiB, where
    Jouppi et al. (ISCA 2021, Table 2) have 7.5 and 8.5.
    """
    return (1 + jnp.sqrt(size_mib + 1e-9)) / 2


def dram_pj_per_byte(power: Power, pin_rate_gbps: Scalar) -> Array:
    """8 E0 (rate / nominal rate)^exponent. The exponent is empirical; without it faster pins would be free."""
    return 8 * power.dram_pj_per_bit * jnp.exp(power.pin_exponent * jnp.log(pin_rate_gbps / power.nominal_pin_gbps))
