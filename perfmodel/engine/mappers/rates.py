"""What all of a program's operators share: a machine's rates for each data type and class of kernel."""

import functools
from collections.abc import Callable

import jax

from perfmodel.components import compute, dram, sram
from perfmodel.core.dtypes import element_bytes
from perfmodel.core.numerics import Scalar, larger, materialise
from perfmodel.engine.demand import DramCost
from perfmodel.engine.residency import Residency, spilled_bytes
from perfmodel.hardware.machine import Machine
from perfmodel.hardware.routes import Route
from perfmodel.operators.kinds import Lifetime


class Rates:
    """Each is worked out once, so that the rows which use it hold the same traced value."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self.software, units = machine, machine.chip.software, machine.units
        self.per_die, self.per_core, self.per_tile_m, self.per_tile_n, self.per_tile_k = (
            1 / each for each in (machine.chip.dies, units.cores, units.tile_m, units.tile_n, units.tile_k)
        )
        blocks_bytes = machine.buffer_bytes, *(level.block_bytes for level in machine.levels)
        self.capacities = [jax.tree.map(materialise, sram.capacity(each)) for each in blocks_bytes]
        """On the cores' side of each level's port, and then of the DRAM's."""
        self.pull_cycles_per_byte = units.clock_ghz / machine.loader.engine_gb_s if machine.storage.evicts else None
        """Where each core fetches its own operands, and no DMA engine does that for it."""
        self.streaming_path = None if machine.chip.dram is None else machine.memory_path(dram.STREAMING_ACCESS_BYTES)
        self.cycles_per_op: Callable[[str], Scalar] = functools.cache(self._cycles_per_op)
        self.slowdown: Callable[[str, str], Scalar] = functools.cache(self._slowdown)
        self._dram_costs: Callable[[str, float], DramCost | None] = functools.cache(self._dram_cost)

    @property
    def cycles_per_vector_op(self) -> Scalar:
        """With all cores at work."""
        return self.per_core / compute.vector_ops_per_cycle(self.machine.units)

    def _cycles_per_op(self, dtype: str) -> Scalar:
        return self._fed(dtype, 1 / compute.ops_per_cycle(self.machine.units, dtype))

    def _fed(self, dtype: str, cycles: Scalar) -> Scalar:
        """The unit's own cycles, unless the scratchpad cannot give it its operands so fast."""
        units, port_bytes = self.machine.units, self.machine.operand_port_bytes
        if port_bytes is None:
            return cycles
        return larger(compute.operand_bytes_per_op(units, compute.unit_bits(units, dtype)) / port_bytes, cycles)

    def cycles_in_passes(self, dtype: str, passes: float) -> Scalar:
        """Return the cycles for each operation of a matrix unit that makes so many passes."""
        units = self.machine.units
        return self._fed(dtype, 1 / compute.ops_in_passes(units, passes))

    def _slowdown(self, efficiency: str, dtype: str) -> Scalar:
        """1 / the software term of that name, times the relative efficiency of a type that has not 16 bits."""
        bits, software = compute.unit_bits(self.machine.units, dtype), self.software
        relative = getattr(software, f"relative_{bits:.0f}bit_efficiency", 1.0)
        if efficiency == "attention_efficiency" and bits <= 8:
            relative = software.attention_8bit_efficiency
        return 1 / (getattr(software, efficiency) * relative)

    def energy_share(self, dtype: str) -> Scalar:
        """The energy of an operation on the unit that multiplies `dtype`, relative to a 16-bit one.

        Narrow types cost in proportion to their width. One of 32 bits costs what it does in the vector unit.
        """
        bits, chip = compute.unit_bits(self.machine.units, dtype), self.machine.chip
        if bits < 32 or chip.power is None or chip.issue is not None:
            return bits / 16
        return chip.power.vector_pj_per_op / larger(chip.power.matrix_pj_per_op, 1e-9)

    def conversion_ops(self, dtype: str, product_dtype: str) -> Scalar:
        """Vector work for each value that is narrower than the unit that multiplies it takes."""
        widened = 8 * element_bytes(dtype) < compute.unit_bits(self.machine.units, product_dtype)
        return self.software.widening_ops if widened else 0.0

    def dram_cost(self, efficiency: str, dtype: str, access_bytes: Scalar | None = None) -> DramCost | None:
        """Of streams of `dtype`, or of accesses of one size, under the software term of that name."""
        width_bytes = 0.0 if self.machine.page_elements is None else element_bytes(dtype)
        if access_bytes is None:
            return self._dram_costs(efficiency, width_bytes)
        return self._dram_cost(efficiency, width_bytes, access_bytes)

    def _dram_cost(self, efficiency: str, width_bytes: float, access_bytes: Scalar | None = None) -> DramCost | None:
        if self.streaming_path is None:
            return None
        path = self.streaming_path if access_bytes is None else self.machine.memory_path(access_bytes)
        route = self.machine.memory_route(path, getattr(self.software, efficiency), width_bytes)
        return jax.tree.map(materialise, dram_cost_of(self.machine, route))

    def far_share(self, size_bytes: Scalar, room_bytes: Scalar) -> Scalar:
        """Return the share of a helper kernel's passes over a tensor that reaches DRAM."""
        return spilled_bytes(self.machine, size_bytes, room_bytes) / larger(size_bytes, 1.0)

    def room_bytes(self, kept: Residency, lifetime: Lifetime) -> Scalar:
        """The most of a tensor that stays on a die."""
        return kept.activation_bytes if lifetime == "activation" or self.streaming_path is None else 0.0


def dram_cost_of(machine: Machine, route: Route) -> DramCost:
    return DramCost(route.ns_per_byte, route.busy_ns_per_byte["dram"], machine.loader.setup_ns + route.latency_ns)
