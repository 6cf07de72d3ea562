"""A chip's power, from how busy its parts are."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from perfmodel.components import cache, compute, dram, noc, power, topology, ucie
from perfmodel.components.sram import ACCUMULATOR_BYTES
from perfmodel.core.numerics import Scalar, larger, materialise, smaller
from perfmodel.hardware import die_area
from perfmodel.hardware.chip import Chip, cache_levels, component_of

W_PER_PJ_PER_NS = 1e-3
ON_THE_CORES_SUPPLY = ("cores", "sram")
REGISTER_SHARE = 0.1
"""The energy of a byte of an accumulator, against one of SRAM. It is assumed."""
HOP_MM = 1.5
"""Wire that takes as much energy as a router does. It is about the length of a tile in FlooNoC."""


class Prices(NamedTuple):
    """In nJ. The first four hold at the nominal supply, and go with its square."""

    matrix_op: Scalar
    """Of 16 bits, with its operands. Narrower ones cost in proportion."""
    vector_op: Scalar
    sram_byte: Scalar
    dram_byte_on_die: Scalar
    """A byte of DRAM is also written to SRAM and read again."""
    dram_byte: Scalar
    """In the DRAM, and over the mesh from the die's edge."""
    shared_byte_hops: Scalar


def by_supply(parts_w: Mapping[str, Scalar]) -> tuple[Scalar, Scalar]:
    on_cores, others = (
        [each for name, each in parts_w.items() if (name in ON_THE_CORES_SUPPLY) == own] for own in (True, False)
    )
    return sum(on_cores), sum(others)


class Energy:
    """Each price is worked out when it is first asked for.

    Leakage and distances are those of the die sized for the nominal clock. A chip that may clock higher thus pays in
    area, and in its supply when it does, but is never slower under its limit.
    """

    def __init__(self, chip: Chip, nominal_parts_mm2: Mapping[str, Scalar] | None = None) -> None:
        self.chip, self.figures = chip, component_of(chip, "power", "a budget")
        self.die_mm2 = materialise(die_area.total_mm2(nominal_parts_mm2 or die_area.nominal_parts_mm2(chip)))

    @cached_property
    def prices(self) -> Prices:
        figures = self.figures
        vector_pj, sram_pj = figures.vector_pj_per_op * figures.delivery_factor, 8 * figures.sram_pj_per_bit
        # Without matrix units, products run on the SIMDs, two 16-bit operations to one of theirs.
        matrix_pj = vector_pj / 2
        if self.chip.issue is None:
            matrix_pj = figures.matrix_pj_per_op * figures.delivery_factor + self._operand_bytes_per_op() * sram_pj
        dram_hops_pj, shared_hops_pj = self._hops_pj_per_byte
        in_pj = matrix_pj, vector_pj, sram_pj, 2 * sram_pj, self._dram_pj_per_byte + dram_hops_pj, shared_hops_pj
        return Prices(*(each * W_PER_PJ_PER_NS for each in in_pj))

    def _operand_bytes_per_op(self) -> Scalar:
        """As bytes of a 1 MiB SRAM: operands that cross the core, and an accumulator read and written in each step."""
        if (unit := self.chip.compute) is None:
            return 0.0
        mm2_per_mib = larger(component_of(self.chip, "area", "a budget").sram_mm2_per_mib, 1e-3)
        core_mib = die_area.core_logic_mm2(self.chip, unit) / mm2_per_mib + getattr(
            self.chip.sram, "scratchpad_mib", 0.0
        )
        accumulated_bytes = REGISTER_SHARE * ACCUMULATOR_BYTES / unit.tile_k
        return compute.operand_bytes_per_op(unit) * power.reach_factor(core_mib) + accumulated_bytes

    @cached_property
    def _dram_pj_per_byte(self) -> Scalar:
        return 0.0 if self.chip.dram is None else power.dram_pj_per_byte(self.figures, self.chip.dram.pin_rate_gbps)

    @cached_property
    def _hops_pj_per_byte(self) -> tuple[Scalar, Scalar]:
        """From the die's edge, and from the shared SRAM, whose mean distances are 5/6 and 2/3 of the die's side.

        Every chip pays for those wires, and for the link to its I/O dies. On a NoC, half of a hop's energy also goes
        with the distance, so fewer routers bring nothing nearer.
        """
        side_mm, io = jnp.sqrt(self.die_mm2), self.chip.io_die
        side_pj = 8 * self.figures.wire_pj_per_bit_mm * side_mm
        from_edge_pj, from_shared_pj = (
            (0.0, 0.0) if io is None else (8 * io.pj_per_bit, 8 * io.pj_per_bit * io.cache_share)
        )
        if (network := self.chip.noc) is not None:
            half_hop_pj = self.figures.hop_pj_per_byte / 2 * power.supply_share(self.figures, network.clock_ghz) ** 2
            side_pj += half_hop_pj * side_mm / HOP_MM
            from_edge_pj += half_hop_pj * (network.columns + network.rows) / 2
            from_shared_pj += half_hop_pj * noc.mean_hops(network)
        return from_edge_pj + 5 / 6 * side_pj, from_shared_pj + 2 / 3 * side_pj

    @property
    def nominal_static_w(self) -> Array:
        """Of one die."""
        return self.die_mm2 * self.figures.static_w_per_mm2

    def nominal_dynamic_w(
        self, busy: Mapping[str, Scalar], dram_gb_s: Scalar, matrix_ops_per_ns: Scalar | None = None
    ) -> tuple[Scalar, Scalar]:
        """What goes with the square of the cores' supply, here at the nominal, and what has supplies of its own."""
        return by_supply(self.nominal_parts_w(busy, dram_gb_s, matrix_ops_per_ns))

    def nominal_parts_w(
        self, busy: Mapping[str, Scalar], dram_gb_s: Scalar, matrix_ops_per_ns: Scalar | None
    ) -> dict[str, Scalar]:
        return self._dynamic_parts_w(busy, dram_gb_s, matrix_ops_per_ns, 1.0)

    @cached_property
    def peak_w(self) -> Array:
        return materialise(sum(self.peak_parts_w().values()))

    def peak_parts_w(self) -> dict[str, Scalar]:
        """With the arithmetic, the DRAM and all links at their full rates at once."""
        chip = self.chip
        dram_gb_s = 0.0 if chip.dram is None else chip.dies * dram.peak_gb_s(chip.dram)
        supply = 1.0 if chip.compute is None else power.supply_share(self.figures, chip.compute.clock_ghz)
        parts_w = self._dynamic_parts_w(
            dict.fromkeys(("compute", "d2d", "link", *(chip.custom or ())), 1.0), dram_gb_s, None, supply
        )
        return parts_w | {"static": chip.dies * self.nominal_static_w * supply}

    def _dynamic_parts_w(
        self, busy: Mapping[str, Scalar], dram_gb_s: Scalar, matrix_ops_per_ns: Scalar | None, supply_share: Scalar
    ) -> dict[str, Scalar]:
        """Rate x energy for each part. `busy` has the share of the time that each resource and cache level works.

        `matrix_ops_per_ns` are one die's useful 16-bit operations, where they are known: a matrix unit that waits for
        its kernel or multiplies padding is held, but hardly switches. Every UCIe link is taken to be as busy as the
        busiest. Traffic between cores is not counted.
        """
        chip, figures, switching = self.chip, self.figures, supply_share**2
        shared_gb_s = 0.0 if chip.sram is None else chip.dies * busy.get("sram", 0.0) * chip.sram.shared_gb_s
        sram_gb_s, parts = 2 * dram_gb_s + shared_gb_s, dict[str, Scalar]()
        if (unit := chip.compute) is not None:
            core_cycles_per_ns, vector_share = unit.cores * unit.clock_ghz, busy.get("vector", 0.0)
            if matrix_ops_per_ns is None:
                matrix_ops_per_ns = busy.get("compute", 0.0) * die_area.matrix_ops_per_cycle(chip) * core_cycles_per_ns
                vector_share = smaller(vector_share + (0.0 if chip.issue is None else busy.get("compute", 0.0)), 1.0)
            vector_ops_per_ns = vector_share * die_area.vector_ops_per_cycle(chip) * core_cycles_per_ns
            die_w = matrix_ops_per_ns * self.prices.matrix_op + vector_ops_per_ns * self.prices.vector_op
            parts["cores"] = chip.dies * die_w * switching / W_PER_PJ_PER_NS
            for name, level in cache_levels(chip).items():
                level_gb_s = chip.dies * unit.clock_ghz * cache.die_bytes_per_cycle(level, unit.cores)
                sram_gb_s += busy.get(name, 0.0) * level_gb_s
        parts["sram"] = 8 * sram_gb_s * figures.sram_pj_per_bit * switching
        if chip.dram is not None:
            parts["dram"] = dram_gb_s * self._dram_pj_per_byte
        dram_hops_pj, shared_hops_pj = self._hops_pj_per_byte
        parts["wires" if chip.noc is None else "noc"] = dram_gb_s * dram_hops_pj + shared_gb_s * shared_hops_pj
        if chip.d2d is not None:
            columns, rows = topology.die_grid(chip.dies)
            wire_gb_s = 2 * (2 * columns * rows - columns - rows) * busy.get("d2d", 0.0) * ucie.raw_gb_s(chip.d2d)
            parts["d2d"] = 8 * wire_gb_s * ucie.energy_pj_per_bit(chip.d2d)
        if chip.link is not None:
            parts["link"] = 8 * busy.get("link", 0.0) * chip.link.bandwidth_gb_s * figures.link_pj_per_bit
        custom_w = {name: busy.get(name, 0.0) * each.busy_power_w() for name, each in (chip.custom or {}).items()}
        parts_w = {name: each * W_PER_PJ_PER_NS for name, each in parts.items()}
        return parts_w | {name: chip.dies * each for name, each in custom_w.items()}
