"""The network on a die: routers, links, flits and packets. Geometry is in `topology` and `torus`."""

from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from perfmodel.components import topology
from perfmodel.components.fields import quantity
from perfmodel.components.numerics import Scalar, larger, whole_steps
from perfmodel.components.topology import Grid


class Noc(eqx.Module):
    """One die's mesh or, with `wraparound`, two opposed one-way tori. A link moves a flit a cycle, cut-through."""

    columns: Array = quantity("count", "mesh columns per die", 1, 4096)
    rows: Array = quantity("count", "mesh rows per die", 1, 4096)
    clock_ghz: Array = quantity("rate", "mesh clock", 1e-4, 1e4)
    flit_bytes: Array = quantity("size", "mesh link width", 1e-2, 1e6)
    packet_flits: Array = quantity("count", "data flits per packet", 1, 2**20)
    header_flits: Array = quantity("count", "header flits per packet", 0, 2**10)
    hop_cycles: Array = quantity("delay", "router hops", 0, 1e5)
    port_cycles: Array = quantity("delay", "mesh entry and exit", 0, 1e5)
    wraparound: Array | None = quantity("count", "wraparound (1 for tori)", 0, 1, default=None)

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


def _by_shape(noc: Noc, mesh: Scalar, tori: Callable[[], Scalar]) -> Array:
    return jnp.asarray(mesh) if noc.wraparound is None else jnp.where(noc.wraparound > 0.5, tori(), mesh)


def port_share(noc: Noc) -> Array:
    """Of a router's own traffic, on its busiest port: two tori give it two ports."""
    return _by_shape(noc, 1.0, lambda: 0.5)


def mean_hops(noc: Noc) -> Array:
    """Between two routers of a die, drawn uniformly. Each one-way ring of k routers takes (k - 1) / 2."""
    return _by_shape(noc, topology.mean_hops(noc.grid), lambda: (noc.columns + noc.rows - 2) / 2)


def uniform_link_load(noc: Noc, dies: Grid) -> Array:
    """As `topology.uniform_link_load`. On a ring every link carries the mean distance, and two tori take half each."""

    def tori() -> Array:
        whole = topology.tiled(noc.grid, dies)
        return larger((larger(whole.columns, whole.rows) - 1) / 2, 1.0) / (2 * noc.columns * noc.rows)

    return _by_shape(noc, topology.uniform_link_load(noc.grid, dies), tori)


def edge_link_load(noc: Noc, dies: Grid) -> Array:
    """As `topology.edge_link_load`. Of two tori, only the one that leaves the memory's column at once is used."""

    def tori() -> Array:
        whole = topology.tiled(noc.grid, dies)
        along_row = (dies.columns + 1) / 2 - 1 / noc.columns
        return larger(larger(along_row, (whole.rows - 1) / (2 * noc.columns)), 1.0) / noc.rows

    return _by_shape(noc, topology.edge_link_load(noc.grid, dies), tori)


def edge_mean_hops(noc: Noc, dies: Grid) -> Array:
    return _by_shape(
        noc, topology.edge_mean_hops(noc.grid, dies), lambda: (sum(topology.tiled(noc.grid, dies)) - 2) / 2
    )
