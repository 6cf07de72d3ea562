"""The memory that a runtime keeps for itself, which whole models therefore cannot use."""

from typing import NamedTuple

from perfmodel.core.numerics import Scalar, indicator, smaller
from perfmodel.hardware.chip import Chip

GIB = 2.0**30
LARGEST_OVERHEAD_SHARE = 0.15
"""Of the usable memory. On a small device, software is taken to be set to smaller steps and buffers. It is assumed."""


class Reserve(NamedTuple):
    """available = U - min(overhead, 0.15 U),  with U = usable share x capacity

    That is vLLM's rule, whose `gpu_memory_utilization` is a share of all memory, and which subtracts the activations
    and what lies outside PyTorch from it. Other software has a share of 1. Fragmentation is not modelled.
    """

    usable_share: Scalar
    overhead_bytes: Scalar

    def available_bytes(self, capacity_bytes: Scalar) -> Scalar:
        usable_bytes = self.usable_share * capacity_bytes
        return usable_bytes - smaller(self.overhead_bytes, LARGEST_OVERHEAD_SHARE * usable_bytes)

    def least_capacity_bytes(self, needed_bytes: Scalar) -> Scalar:
        """Return the capacity that leaves so much available."""
        usable_bytes = smaller(needed_bytes + self.overhead_bytes, needed_bytes / (1 - LARGEST_OVERHEAD_SHARE))
        return usable_bytes / self.usable_share


NO_RESERVE = Reserve(1.0, 0.0)


def runtime_bytes(chip: Chip, devices: Scalar = 1.0) -> Scalar:
    """Return what the driver, the libraries and the compiled programs take of each device's DRAM.

    Among several devices, the buffers of the collectives take as much again: vLLM logs 1.79 GiB alone and 3.58 GiB with
    a second device (its pull request 10511). A chip without DRAM leaves all of this on its host.
    """
    return 0.0 if chip.dram is None else chip.software.runtime_gib * GIB * (1 + indicator(devices - 1))
