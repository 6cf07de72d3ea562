"""Which tensors stay on the chip: activations between operators, and weights and caches between steps."""

from typing import NamedTuple

import jax.numpy as jnp

from perfmodel.components import cache
from perfmodel.core.numerics import Scalar, is_zero, larger, materialise, smaller
from perfmodel.hardware.machine import Machine
from perfmodel.operators.kinds import Footprint

STREAMING_BYTES = 2.0**18
"""What a core keeps of its scratchpad for the slices of weights that stream through it."""
_UNLIMITED_BYTES = 1e30


class Residency(NamedTuple):
    activation_bytes: Scalar
    """The most of one activation that stays on a die."""
    missing_share: Scalar = 1.0
    """The share of the weights and caches that comes from DRAM."""
    remote_share: Scalar = 1.0
    """The share of them that is not in the scratchpad of the core that uses it."""
    cold_share: Scalar = 1.0
    """The share of the external tensors that is not left in a cache by the run before."""


def residency(machine: Machine, footprint: Footprint | None) -> Residency:
    """Return what stays on a die. In managed SRAM, an operator's input and its output may each take half of the memory
    that all cores can reach, which on a NoC of tiles includes the cores' buffers.

    Without a footprint the work runs once, and starts cold. Otherwise, for L lasting bytes and A bytes of activations
    on a die, a memory that the software manages keeps

        min(L, max(shared - A, 0) + cores x max(scratchpad - 2 A - streaming room, 0))

    so weights take only the room that no operator could use for its tiles. A cache follows `cache.miss_share` at a
    distance of L + A. A chip without DRAM holds everything, or the
    work does not fit.
    """
    chip, (shared_bytes, evicts, scratchpad_bytes, _) = machine.chip, machine.storage
    room_bytes = shared_bytes if chip.niu is None else shared_bytes + machine.prefetch_bytes
    room_bytes = _UNLIMITED_BYTES if chip.dram is None else room_bytes / 2
    if footprint is None:
        return Residency(room_bytes, float(chip.dram is not None))
    lasting_bytes, live_bytes = larger(footprint.lasting_bytes / chip.dies, 1.0), footprint.activation_bytes
    if footprint.one_run_bytes is not None and not evicts:  # managed SRAM is not filled by running a kernel
        return residency(machine, None)
    if evicts:
        kept_share, local_share = 1 - _miss_share(machine, lasting_bytes + live_bytes), 0.0
    else:
        local_bytes = machine.units.cores * larger(scratchpad_bytes - 2 * live_bytes - STREAMING_BYTES, 0.0)
        local_share = smaller(local_bytes / lasting_bytes, 1.0)
        kept_share = smaller((local_bytes + larger(shared_bytes - live_bytes, 0.0)) / lasting_bytes, 1.0)
    missing_share = 0.0 if chip.dram is None else materialise(1 - footprint.warm_share * kept_share)
    kept = Residency(room_bytes, missing_share, materialise(1 - footprint.warm_share * local_share))
    if footprint.one_run_bytes is None:
        return kept
    return kept._replace(cold_share=_miss_share(machine, footprint.one_run_bytes / chip.dies))


def _miss_share(machine: Machine, distance_bytes: Scalar) -> Scalar:
    """Of the die's last cache, for lines that come at its full rate, as a stream's do."""
    if (last := machine.storage.cache) is None:
        return 1.0
    ns_per_byte = 1 / (last.bytes_per_cycle * machine.units.clock_ghz)
    return cache.miss_share(last, cache.crowded_bytes(last, distance_bytes, ns_per_byte))


def spilled_bytes(machine: Machine, size_bytes: Scalar, room_bytes: Scalar) -> Scalar:
    """Return how much of a tensor lies in DRAM, given its room on the chip. An external tensor has none.

    A managed memory keeps as much of it as fits. In a cache, the rest of the tensor passes between the write of a line
    and its read.
    """
    if not machine.storage.evicts or machine.chip.dram is None or is_zero(room_bytes):
        return larger(size_bytes - room_bytes, 0.0)
    return size_bytes * jnp.where(room_bytes > 0, _miss_share(machine, size_bytes), 1.0)
