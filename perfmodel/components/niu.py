"""Network interface units, multicast and blocking on a NoC of tiles. Links, flits and hops are in `noc`."""

import jax.numpy as jnp
from jax import Array

from perfmodel.components import noc
from perfmodel.core.fields import optional_delay, optional_loss, quantity
from perfmodel.core.numerics import Scalar, ceil_with_slope, larger
from perfmodel.core.part import Part

_MOST_CYCLES = 1e6


class Niu(Part):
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
    blocking_exponent: Array = quantity("efficiency", "independence of the links of a route", 1, 64, default=64)
    dram_read_cycles: Array = optional_delay("least time of a read at a DRAM endpoint", _MOST_CYCLES)
    dram_write_cycles: Array = optional_delay("least time of a write at a DRAM endpoint", _MOST_CYCLES)
    dram_whole_write_bytes: Array = quantity(
        "count", "bytes that a bank writes without reading first", 0, 2**20, default=0
    )
    dram_partial_write_cycles: Array = optional_delay("each smaller write at a bank", _MOST_CYCLES)
    dram_write_latency_cycles: Array = optional_delay("latency of a write to DRAM", _MOST_CYCLES)
    dynamic_channel_loss: Array = optional_loss("loss of a DRAM bank's rate to interleaved writers")
    address_cycles: Array = optional_delay("loading of a request's address registers", _MOST_CYCLES)
    l1_write_efficiency: Array = quantity("efficiency", "rate at which L1 supplies a write", 1e-4, 1, default=1)
    l1_read_efficiency: Array = quantity("efficiency", "rate at which L1 supplies a remote read", 1e-4, 1, default=1)
    blocking_onset_cycles: Array = quantity("size", "time that blocking takes to spread", 0, 1e7, default=0)
    drain_packets: Array = optional_loss("packets of other routes that a route's last packet waits for")


def packets(network: noc.Noc, size_bytes: Scalar) -> Array:
    return ceil_with_slope(size_bytes / (network.flit_bytes * network.packet_flits))


def reservation_cycles(niu: Niu, depth_hops: Scalar) -> Array:
    """Until a multicast's tree is reserved to its farthest tile. Retries after a failed attempt are not modelled."""
    return niu.reserve_cycles + niu.reserve_hop_cycles * depth_hops


def convoy_blocking(niu: Niu, ring_load: Scalar, reading: Array | bool) -> Array:
    """Return a + b L^q: the time that tiles lose when they visit the same targets in L1, over their ports' time.

    L is the load of the busiest x link plus that of the busiest y link, over a port's. They add because a blocked
    packet holds the links behind it. The form is empirical. For writes q is 1; for reads it is higher, and unsafe
    beyond the loads that were measured.
    """
    grown = jnp.exp(niu.read_blocking_exponent * jnp.log(larger(ring_load, 1e-6)))
    return jnp.where(
        reading,
        niu.read_blocking + niu.read_blocking_slope * grown,
        niu.write_blocking + niu.write_blocking_slope * ring_load,
    )


def after_onset(niu: Niu, blocked_cycles: Array) -> Array:
    """Return c^2 / (c + onset) for blocking of c cycles: queues take a while to spread, so a short run loses less."""
    return blocked_cycles * (blocked_cycles / (blocked_cycles + niu.blocking_onset_cycles + 1e-3))
