"""Wormhole routers with finite buffers: what blocking takes of a NoC's rate, and how latency rises with its load.

The forms are empirical. They follow BookSim2's input-queued routers, which is simulated data, and their constants were
fitted to its 4 x 4 meshes: see `calibration/pages/simulators.py`. No silicon stands behind them.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from perfmodel.components.noc import Noc
from perfmodel.core.numerics import Scalar, ceil_with_slope, larger, smaller

USUAL_VIRTUAL_CHANNELS = 4.0
"""For a chip that states only its buffers. One that states only its channels has a packet of buffer in each."""
_CREDIT_CYCLES = 2
"""From a flit's leaving a buffer until the router before it may send another."""
_LONG_PACKET_FLITS = 16


class Constants(NamedTuple):
    blocking: float = 1.4
    port_loss: float = 0.26
    waiting_packets: float = 1.02
    waiting_growth: float = 0.56


FITTED = Constants()


def packet_flits(noc: Noc) -> Array:
    return noc.packet_flits + noc.header_flits


def buffers(noc: Noc) -> tuple[Scalar, Scalar] | None:
    """The virtual channels of a port, and the flits that each holds. None where the chip states neither."""
    if noc.virtual_channels is None and noc.buffer_flits is None:
        return None
    return (
        USUAL_VIRTUAL_CHANNELS if noc.virtual_channels is None else noc.virtual_channels,
        packet_flits(noc) if noc.buffer_flits is None else noc.buffer_flits,
    )


def saturated(noc: Noc, link: Scalar, port: Scalar, crossing_share: Scalar, constants: Constants = FITTED) -> Array:
    """The time for traffic whose busiest link and busiest port would, by themselves, take `link` and `port`:

        max(link, port x stall x (1 + a L / (L + 16))) x (1 + b g sqrt((L + T) / B) (1 + 4 / V^2) / 5)
        stall = 1 + max(T / B - 1, 0) max(1 - B / L, 0)

    for packets of L flits, V virtual channels of B flits, and credits that return in T = hop + 2 cycles. A port sends
    one packet at a time, so it stalls where a buffer is shorter than T. A packet that waits holds the links behind it,
    which costs only as far as other traffic crosses its route: g is that traffic's share.
    """
    if (stated := buffers(noc)) is None:
        return larger(link, port)
    (channels, depth), length, loop = stated, packet_flits(noc), noc.hop_cycles + _CREDIT_CYCLES
    stall = 1 + larger(loop / depth - 1, 0.0) * larger(1 - depth / length, 0.0)
    port_factor = stall * (1 + constants.port_loss * length / (length + _LONG_PACKET_FLITS))
    blocking = constants.blocking * jnp.sqrt((length + loop) / depth) * (1 + 4 / channels**2) / 5
    return larger(link, port * port_factor) * (1 + blocking * crossing_share)


def packet_cycles(noc: Noc) -> Array:
    """From the arrival of a lone packet's head to that of its tail: L + (ceil(L / B) - 1) max(T - B, 0)."""
    length = packet_flits(noc)
    if (stated := buffers(noc)) is None:
        return length
    return length + (ceil_with_slope(length / stated[1]) - 1) * larger(noc.hop_cycles + _CREDIT_CYCLES - stated[1], 0.0)


def waiting_cycles(noc: Noc, saturation_share: Scalar, constants: Constants = FITTED) -> Array:
    """The mean wait behind other packets at a share r of the saturating load: c L r / (1 - d r).

    It holds up to r = 0.9. Beyond 1 the queues grow without end, and it only goes on in a straight line.
    """
    easing = 1 - constants.waiting_growth * smaller(saturation_share, 1.0)
    return constants.waiting_packets * packet_flits(noc) * saturation_share / easing
