"""Software-managed SRAM: its size decides the tiling, and so how often operands are read."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from perfmodel.components.fields import quantity
from perfmodel.components.numerics import Scalar, larger, smaller, whole_steps

MIB = 2**20
ACCUMULATOR_BYTES = 4


class Sram(eqx.Module):
    """A scratchpad in each core, and one memory that a die's cores share."""

    scratchpad_mib: Array = quantity("size", "scratchpads", 1e-5, 1e5)
    shared_mib: Array = quantity("size", "shared SRAM", 0, 1e6)
    shared_gb_s: Array = quantity("rate", "shared SRAM", 1e-2, 1e8)


def total_mib(sram: Sram, cores: Scalar) -> Array:
    return sram.shared_mib + cores * sram.scratchpad_mib


def buffer_bytes(sram: Sram) -> Array:
    """Half a scratchpad. A core works in one half while DMA fills the other."""
    return sram.scratchpad_mib * (MIB / 2)


def prefetch_bytes(sram: Sram, cores: Scalar) -> Array:
    """What DMA can fill on one die while its cores work: the other half of every scratchpad."""
    return cores * buffer_bytes(sram)


def working_bytes(sram: Sram, cores: Scalar) -> Array:
    """What one die can hold of an operator at once: the shared SRAM and each core's working half."""
    return sram.shared_mib * MIB + cores * buffer_bytes(sram)


def operand_passes(capacity_bytes: Array, m: Scalar, n: Scalar) -> tuple[Array, Array]:
    """How often the left and right operands of [m, k] x [k, n] are read into a memory of this size.

    The memory holds a block of E = capacity / 4 accumulators while both operands stream past. The block is
    square, which minimises traffic (Hong and Kung, 1981), unless one side of the result is shorter than sqrt(E):

        left = ceil(n min(m, sqrt E) / E),  right = ceil(m min(n, sqrt E) / E)

    Room for the streaming slices themselves is ignored.
    """
    accumulators = capacity_bytes / ACCUMULATOR_BYTES
    side, inverse = jnp.sqrt(accumulators), 1 / accumulators
    return whole_steps(n * smaller(m, side) * inverse), whole_steps(m * smaller(n, side) * inverse)


def spilled_share(sram: Sram, live_bytes: Scalar) -> Array:
    """The share of an operator's inputs and outputs that shared SRAM cannot hold, and that goes through DRAM."""
    return larger(1 - sram.shared_mib * MIB / live_bytes, 0.0)
