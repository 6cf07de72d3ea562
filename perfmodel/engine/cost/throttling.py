"""The power limit: how long work must take at least, at the highest clock that the limit allows."""

import dataclasses
from collections.abc import Mapping

import jax

from perfmodel.components import power
from perfmodel.core.numerics import Scalar, largest, materialise, multiply_add
from perfmodel.engine.demand import Demand
from perfmodel.hardware.chip import Chip, component_of
from perfmodel.hardware.energy import Energy
from perfmodel.hardware.machine import Machine

_OFF_THE_CLOCK = ("sram", "dram", "dma", "noc", "d2d", "latency", "host", "link", "network")


def power_limit_w(chip: Chip) -> Scalar | None:
    return None if chip.power is None or chip.area is None else chip.power.limit_w


class Throttle:
    """One die's share of a chip's power limit, and its energy for each unit of demand."""

    def __init__(self, machine: Machine, limit_w: Scalar) -> None:
        chip = machine.chip
        energy = Energy(chip)
        figures = component_of(chip, "power", "a power limit")
        self._supply = jax.tree.map(materialise, power.supply(figures, limit_w / chip.dies, energy.nominal_static_w))
        self._prices = jax.tree.map(materialise, energy.prices)
        self._clock_ghz, self._nominal_ghz = machine.units.clock_ghz, figures.nominal_clock_ghz
        self._level_names = [level.name for level in machine.levels]

    def least_ns(self, demand: Demand, dram_bytes: Scalar, compute_ns: Scalar, dispatch_ns: Scalar) -> Scalar:
        """For a kernel that would take these times at the chip's own clock.

        The dispatch counts as its cycles at the nominal clock, so a chip that may clock higher is never slower.
        """
        prices = self._prices
        core_nj = multiply_add(dram_bytes * prices.dram_byte_on_die, prices.matrix_op, demand.matrix_ops)
        core_nj, other_nj = multiply_add(core_nj, prices.vector_op, demand.vector_ops), dram_bytes * prices.dram_byte
        for name, size_bytes in zip(self._level_names, demand.level_bytes, strict=True):
            if name != "multicast":
                core_nj += size_bytes * prices.sram_byte
            if name == "shared":
                other_nj = multiply_add(other_nj, size_bytes, prices.shared_byte_hops)
        cycles = compute_ns * self._clock_ghz + dispatch_ns * self._nominal_ghz
        return power.least_time_ns(self._supply, core_nj, other_nj, cycles)


def least_program_ns(
    chip: Chip, limit_w: Scalar, time_ns: Scalar, busy_shares: Mapping[str, Scalar], dram_gb_s: Scalar
) -> Scalar:
    """For work without kernels, which takes `time_ns` at the chip's own clock.

    Its energy is that of the shares of that time for which each resource and cache level is busy, and its cycles are
    those of the busiest part that follows the clock.
    """
    figures = component_of(chip, "power", "a power limit")
    clock_ghz = 0.0 if chip.compute is None else chip.compute.clock_ghz
    if chip.compute is None:  # no clock moves the supply
        figures = dataclasses.replace(figures, supply_slope=0.0, least_supply_share=1.0)
    energy = Energy(chip)
    core_w, other_w = energy.nominal_dynamic_w(busy_shares, dram_gb_s)
    supply = power.supply(figures, limit_w, chip.dies * energy.nominal_static_w)
    unclocked = (*_OFF_THE_CLOCK, *(chip.custom or ()))
    clocked_share = largest(0.0, *(share for name, share in busy_shares.items() if name not in unclocked))
    return power.least_time_ns(supply, core_w * time_ns, other_w * time_ns, clocked_share * time_ns * clock_ghz)
