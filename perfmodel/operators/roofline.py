"""The plain roofline (Williams et al., 2009), which reports set beside the model."""

from collections.abc import Mapping, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.components import compute, dram, sram
from perfmodel.components.cache import KIB
from perfmodel.core.numerics import Scalar, larger, smaller
from perfmodel.hardware.chip import Chip, cache_levels, component_of
from perfmodel.hardware.machine import Machine
from perfmodel.operators.kinds import CountedOperator


def dram_roofline_ns(chip: Chip, size_bytes: Scalar) -> Array:
    return size_bytes / (chip.dies * dram.peak_gb_s(component_of(chip, "dram", "this work")))


def roofline_ns(chip: Chip, operations: Mapping[str, Scalar], size_bytes: Scalar, *, warm: bool = False) -> Array:
    """max(operations / their type's peak rate, bytes / pin rate). `warm` work need not fetch what the chip holds."""
    units = Machine(chip).units
    matrix_ns = sum(each / compute.peak_ops_per_ns(units, dtype) for dtype, each in operations.items()) / chip.dies
    if chip.dram is None:
        return matrix_ns
    return larger(matrix_ns, dram_roofline_ns(chip, size_bytes - _on_chip_bytes(chip) if warm else size_bytes))


def list_roofline_ns(chip: Chip, operators: Sequence[CountedOperator], repeats: Scalar) -> Array:
    """The sum of each operator's own. Runs after the first need not fetch the weights that the chip holds."""
    total_ns, all_weight_bytes = jnp.zeros(()), max(sum(each.weight_bytes for each in operators), 1.0)
    missing_share = 1 - (1 - 1 / repeats) * smaller(_on_chip_bytes(chip) / all_weight_bytes, 1.0)
    for dtype in dict.fromkeys(each.dtype for each in operators):
        amounts = [
            (each.operations, each.bytes + each.write_bytes, each.weight_bytes)
            for each in operators
            if each.dtype == dtype
        ]
        operations, moved_bytes, weight_bytes = jnp.asarray(np.array(amounts, float).T)
        total_ns += roofline_ns(chip, {dtype: operations}, moved_bytes + weight_bytes * missing_share).sum()
    return repeats * total_ns


def _on_chip_bytes(chip: Chip) -> Array:
    held_bytes = sum(level.size_kib * KIB for level in cache_levels(chip).values())
    if chip.sram is not None:
        held_bytes += sram.total_mib(chip.sram, Machine(chip).units.cores) * sram.MIB
    return chip.dies * held_bytes
