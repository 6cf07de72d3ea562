"""Which tensors stay on the chip: activations between operators, and weights and caches between steps."""

from typing import NamedTuple

import jax.numpy as jnp

from perfmodel.chips.machine import Machine, Storage
from perfmodel.components.numerics import Scalar, computed_once, larger, smaller
from perfmodel.operators.kinds import Footprint

STREAMING_BYTES = 2.0**18
"""What a core keeps of its scratchpad for the slices of weights that stream through it."""
KEPT_UP_TO, LOST_FROM = 0.75, 1.15
"""A cache that is swept again and again keeps all of the data up to the first share of its size, and none from the
second. Both are empirical, from the L40S."""
PARTITIONED_KEPT_UP_TO, PARTITIONED_LOST_FROM = 0.4, 1.0
"""The same for a cache in two partitions, each of which copies what its cores read. From the H200 and B200."""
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
    """An operator's input and its output may each take half of the memory that all cores can reach. That is the shared
    SRAM or the last cache, and on a NoC of tiles also the cores' buffers.

    Without a footprint the work runs once, and starts cold. Otherwise, for L lasting bytes and A bytes of activations
    on a die, a memory that the software manages keeps

        min(L, max(shared - A, 0) + cores x max(scratchpad - 2 A - streaming room, 0))

    so weights take only the room that no operator could use for its tiles. An LRU cache keeps all of L while
    L + A is well within its size, and nothing once it is well beyond. A chip without DRAM holds everything, or the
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
        kept_share, local_share = _cached_share(lasting_bytes + live_bytes, machine.storage), 0.0
    else:
        local_bytes = machine.units.cores * larger(scratchpad_bytes - 2 * live_bytes - STREAMING_BYTES, 0.0)
        local_share = smaller(local_bytes / lasting_bytes, 1.0)
        kept_share = smaller((local_bytes + larger(shared_bytes - live_bytes, 0.0)) / lasting_bytes, 1.0)
    missing_share = 0.0 if chip.dram is None else computed_once(1 - footprint.warm_share * kept_share)
    kept = Residency(room_bytes, missing_share, computed_once(1 - footprint.warm_share * local_share))
    if footprint.one_run_bytes is None:
        return kept
    return kept._replace(cold_share=1 - _cached_share(footprint.one_run_bytes / chip.dies, machine.storage))


def _cached_share(swept_bytes: Scalar, storage: Storage) -> Scalar:
    kept_up_to = jnp.where(storage.partitioned, PARTITIONED_KEPT_UP_TO, KEPT_UP_TO)
    lost_from = jnp.where(storage.partitioned, PARTITIONED_LOST_FROM, LOST_FROM)
    beyond = swept_bytes / larger(storage.shared_bytes, 1.0) - kept_up_to
    return smaller(larger(1 - beyond / (lost_from - kept_up_to), 0.0), 1.0)


def spilled_bytes(machine: Machine, size_bytes: Scalar, room_bytes: Scalar) -> Scalar:
    """What of a tensor lies in DRAM, given its room on the chip.

    A managed memory keeps as much of it as fits. An LRU cache has lost the start of a larger tensor by the time that
    the next kernel reads it, and those reads then evict the rest, so of one twice its room it keeps nothing.
    """
    beyond_bytes = larger(size_bytes - room_bytes, 0.0)
    return smaller(2 * beyond_bytes, size_bytes) if machine.storage.evicts else beyond_bytes
