"""Network interface units, multicast and blocking on a NoC of tiles. Links, flits and hops are in `noc`."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from perfmodel.components import noc
from perfmodel.components.fields import optional_delay, optional_loss, quantity
from perfmodel.components.numerics import Scalar, larger, whole_steps

_MOST_CYCLES = 1e6


class Niu(eqx.Module):
    """Each tile has one for each NoC. Its four initiators share its ports, and never limit before those do."""

    packet_gap_cycles: Array = optional_delay("gap between packets", _MOST_CYCLES)
    ack_cycles: Array = optional_delay("handling of each acknowledgement", _MOST_CYCLES)
    reserve_cycles: Array = optional_delay("start of a path reservation", _MOST_CYCLES)
    reserve_hop_cycles: Array = optional_delay("reservation of each hop", _MOST_CYCLES)
    release_hop_cycles: Array = optional_delay("release of each reserved hop", _MOST_CYCLES)
    multicast_turn_share: Array = optional_loss("wait for each overlapping multicaster")
    write_blocking: Array = optional_loss("blocking among writers")
    write_blocking_slope: Array = optional_loss("blocking among writers, for each unit of link load")
    read_blocking: Array = optional_loss("blocking among readers")
    read_blocking_slope: Array = optional_loss("blocking among readers, for each unit of link load")
    read_blocking_exponent: Array = quantity("shape", "growth of blocking among readers", 1, 4, default=1)
    dram_read_blocking: Array = quantity("loss", "blocking on the way from DRAM", 1, 1e3, default=1)
    dram_write_blocking: Array = quantity("loss", "blocking on the way to DRAM", 1, 1e3, default=1)
    crossing_share: Array = quantity("loss", "wait of a route for all traffic that it meets", 0, 1, default=0)
    blocking_exponent: Array = quantity("efficiency", "independence of busy links and ports", 1, 64, default=64)
    dram_read_cycles: Array = optional_delay("least time of a read at a bank that initiators share", _MOST_CYCLES)
    dram_write_cycles: Array = optional_delay("least time of a write at a bank that initiators share", _MOST_CYCLES)
    dram_whole_write_bytes: Array = quantity(
        "count", "bytes that a bank writes without reading first", 0, 2**20, default=0
    )
    dram_partial_write_cycles: Array = optional_delay("each smaller write at a bank", _MOST_CYCLES)
    dram_write_latency_cycles: Array = optional_delay("latency of a write to DRAM", _MOST_CYCLES)
    dynamic_channel_loss: Array = optional_loss("loss of a DRAM bank's rate to interleaved writers")


def packets(network: noc.Noc, size_bytes: Scalar) -> Array:
    return whole_steps(size_bytes / (network.flit_bytes * network.packet_flits))


def reservation_cycles(niu: Niu, depth_hops: Scalar) -> Array:
    """Until a multicast's tree is reserved to its farthest tile. Retries after a failed attempt are not modelled."""
    return niu.reserve_cycles + niu.reserve_hop_cycles * depth_hops


def blocking(niu: Niu, initiators: Scalar, link_load: Scalar, *, reading: bool) -> Array:
    """The time that others add to an initiator's own, as a multiple of it: (1 - 1 / n) (a + b L^q).

    L is the load of the busiest x link plus that of the busiest y link, in units of one initiator's traffic. They add
    because a blocked packet holds the links behind it. The form is empirical. For writes q is 1; for reads it is
    higher, and unsafe beyond the loads that were measured.
    """
    if not reading:
        return (1 - 1 / initiators) * (niu.write_blocking + niu.write_blocking_slope * link_load)
    grown = jnp.exp(niu.read_blocking_exponent * jnp.log(larger(link_load, 1e-6)))
    return (1 - 1 / initiators) * (niu.read_blocking + niu.read_blocking_slope * grown)
