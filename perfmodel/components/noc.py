"""The network on a die: routers, links, flits and packets. Its geometry is in `topology`."""

import equinox as eqx
from jax import Array

from perfmodel.components.fields import quantity
from perfmodel.components.numerics import Scalar, whole_steps
from perfmodel.components.topology import Grid


class Noc(eqx.Module):
    """One die's mesh. Each link moves one flit a cycle each way, cut-through."""

    columns: Array = quantity("count", "mesh columns per die", 1, 4096)
    rows: Array = quantity("count", "mesh rows per die", 1, 4096)
    clock_ghz: Array = quantity("rate", "mesh clock", 1e-4, 1e4)
    flit_bytes: Array = quantity("size", "mesh link width", 1e-2, 1e6)
    packet_flits: Array = quantity("count", "data flits per packet", 1, 2**20)
    header_flits: Array = quantity("count", "header flits per packet", 0, 2**10)
    hop_cycles: Array = quantity("delay", "router hops", 0, 1e5)
    port_cycles: Array = quantity("delay", "mesh entry and exit", 0, 1e5)

    @property
    def grid(self) -> Grid:
        return Grid(self.columns, self.rows)


def latency_ns(noc: Noc, hops: Scalar) -> Array:
    """Until the head of a packet arrives on an idle mesh: (2 ports + hops x hop cycles) / clock."""
    return (2 * noc.port_cycles + hops * noc.hop_cycles) / noc.clock_ghz


def link_ns_per_byte(noc: Noc) -> Array:
    """Time per byte of a long stream on one link: (1 + header flits / data flits) / (flit x clock).

    Sharing is ideal: packets that block, and so hold the links behind them, are not modelled.
    """
    return (1 + noc.header_flits / noc.packet_flits) / (noc.flit_bytes * noc.clock_ghz)


def message_ns(noc: Noc, size_bytes: Scalar) -> Array:
    """How long one message holds a link: a cycle for each whole flit, and for each packet's header."""
    flits = whole_steps(size_bytes / noc.flit_bytes)
    return (flits + whole_steps(flits / noc.packet_flits) * noc.header_flits) / noc.clock_ghz
