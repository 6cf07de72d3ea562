"""What an operator asks of one die, once it is mapped. Time, utilisation and energy all follow from it."""

from typing import NamedTuple

from perfmodel.components.numerics import Scalar


class DramCost(NamedTuple):
    """What a byte of DRAM traffic costs a class of kernel, whose efficiency and size of access are its own."""

    ns_per_byte: Scalar
    busy_ns_per_byte: Scalar
    """Of the DRAM itself."""
    wait_ns: Scalar
    """For the first byte of a transfer."""


class Demand(NamedTuple):
    """For the die with the largest share. Cycles are those of its busiest core."""

    level_bytes: tuple[Scalar, ...]
    """Through the port of each of the machine's levels."""
    dram: DramCost | None
    """None on a chip without DRAM."""
    matrix_cycles: Scalar = 0.0
    """With padding and the kernel's efficiency."""
    matrix_ops: Scalar = 0.0
    """The useful ones, which take the energy, counted as 16-bit operations."""
    vector_ops: Scalar = 0.0
    exponentials: Scalar = 0.0
    job_cycles: Scalar = 0.0
    """For which the cores are held but do no arithmetic."""
    early_bytes: Scalar = 0.0
    """Weights and caches from DRAM, which wait for no other operator."""
    read_bytes: Scalar = 0.0
    write_bytes: Scalar = 0.0
    """Other DRAM traffic."""
    pass_bytes: Scalar = 0.0
    """DRAM traffic of helper kernels, which overlaps nothing: quantising, permuting, rotating."""
    start_ns: Scalar = 0.0
    """A serial wait before the operator, beyond its dispatch."""
    exchange_bytes: Scalar = 0.0
    """The size of a buffer that is then summed over the dies."""
    prefetches: Scalar = 1.0
    """0 if even the weights are not known until the operator before has ended."""
    copied_bytes: Scalar = 0.0
    """Over all dies: the DRAM that further copies of an external operand take, because every die reads all of it."""
