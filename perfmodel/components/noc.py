"""The network on a die: routers, links, flits and packets. Geometry is in `topology` and `torus`."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from perfmodel.components import topology
from perfmodel.components.topology import Grid
from perfmodel.core.fields import quantity
from perfmodel.core.numerics import Scalar, ceil_with_slope, larger, largest, smaller
from perfmodel.core.part import Part


class Noc(Part):
    """One die's mesh or, with `wraparound`, two opposed one-way tori. A link moves a flit a cycle, cut-through.

    With `virtual_channels` or `buffer_flits`, its routers have finite buffers: see `routers`.
    """

    columns: Array = quantity("count", "mesh columns per die", 1, 4096)
    rows: Array = quantity("count", "mesh rows per die", 1, 4096)
    clock_ghz: Array = quantity("rate", "mesh clock", 1e-4, 1e4)
    flit_bytes: Array = quantity("size", "mesh link width", 1e-2, 1e6)
    packet_flits: Array = quantity("count", "data flits per packet", 1, 2**20)
    header_flits: Array = quantity("count", "header flits per packet", 0, 2**10)
    hop_cycles: Array = quantity("delay", "router hops", 0, 1e5)
    port_cycles: Array = quantity("delay", "mesh entry and exit", 0, 1e5)
    wraparound: Array | None = quantity("count", "wraparound (1 for tori)", 0, 1, default=None)
    virtual_channels: Array | None = quantity("count", "virtual channels", 1, 2**10, default=None)
    buffer_flits: Array | None = quantity("count", "flits of buffer for each virtual channel", 1, 2**20, default=None)

    @property
    def grid(self) -> Grid:
        return Grid(self.columns, self.rows)


def latency_cycles(noc: Noc, hops: Scalar) -> Array:
    """Until the head of a packet arrives on an idle mesh: 2 ports + hops x hop cycles."""
    return 2 * noc.port_cycles + hops * noc.hop_cycles


def latency_ns(noc: Noc, hops: Scalar) -> Array:
    return latency_cycles(noc, hops) / noc.clock_ghz


def link_ns_per_byte(noc: Noc) -> Array:
    """Time per byte of a long stream on one link: (1 + header flits / data flits) / (flit x clock)."""
    return (1 + noc.header_flits / noc.packet_flits) / (noc.flit_bytes * noc.clock_ghz)


def message_cycles(noc: Noc, size_bytes: Scalar) -> Array:
    """How long one message holds a link: a cycle for each whole flit, and for each packet's header."""
    flits = ceil_with_slope(size_bytes / noc.flit_bytes)
    return flits + ceil_with_slope(flits / noc.packet_flits) * noc.header_flits


def message_ns(noc: Noc, size_bytes: Scalar) -> Array:
    return message_cycles(noc, size_bytes) / noc.clock_ghz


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
        return (larger(whole.columns, whole.rows) - 1) / (4 * noc.columns * noc.rows)

    return _by_shape(noc, topology.uniform_link_load(noc.grid, dies), tori)


def edge_link_load(noc: Noc, dies: Grid) -> Array:
    """As `topology.edge_link_load`. Of two tori, only the one that leaves the memory's column at once is used."""

    def tori() -> Array:
        whole = topology.tiled(noc.grid, dies)
        along_row = (dies.columns + 1) / 2 - 1 / noc.columns
        return larger(along_row, (whole.rows - 1) / (2 * noc.columns)) / noc.rows

    return _by_shape(noc, topology.edge_link_load(noc.grid, dies), tori)


def edge_mean_hops(noc: Noc, dies: Grid) -> Array:
    return _by_shape(
        noc, topology.edge_mean_hops(noc.grid, dies), lambda: (sum(topology.tiled(noc.grid, dies)) - 2) / 2
    )


class RouteLoads(NamedTuple):
    """What the longest route of a pattern meets on one die, for each byte that a router sends on that NoC."""

    x_link: Scalar
    y_link: Scalar
    receiving: Scalar
    joining: Scalar
    """All traffic that joins the route anywhere, with its own."""

    @property
    def busiest(self) -> Array:
        """Of its links and its two ports."""
        return largest(self.x_link, self.y_link, self.receiving, 1.0)

    @property
    def crossing_share(self) -> Array:
        """Of all that joins it, the share that does not pass its busiest place."""
        return larger(1 - self.busiest / self.joining, 0.0)


def _along_line(noc: Noc, routers: Array) -> tuple[Array, Array]:
    """Return the busiest link's load when k routers in a line or a ring each send a byte to all alike, and all that
    joins a route of k - 1 hops. On a ring, (k - 1) / k joins at each link after the first."""
    mean_distance = (routers - 1) / 2
    link = _by_shape(noc, topology.all_pairs_link_load(Grid(routers, jnp.ones(()))) / routers, lambda: mean_distance)
    return link, _by_shape(noc, mean_distance, lambda: mean_distance + (routers - 2) * (routers - 1) / routers)


def uniform_route_loads(noc: Noc) -> RouteLoads:
    """Every router sends to all alike. What stays with a route from one leg to the next joins it only once."""
    (x_link, x_joining), (y_link, y_joining) = _along_line(noc, noc.columns), _along_line(noc, noc.rows)
    turning = (1 - 1 / noc.columns) * (1 - 1 / noc.rows)
    return RouteLoads(x_link, y_link, 1.0, 1 / noc.columns + x_joining + y_joining - turning + 1 / noc.rows)


def neighbour_route_loads(noc: Noc) -> RouteLoads:
    """Every router sends to its neighbours alike: four on a mesh, and two on each torus."""
    link = _by_shape(noc, 0.25, lambda: 0.5)
    return RouteLoads(link, link, 1.0, 2 - link)


def transpose_route_loads(noc: Noc) -> RouteLoads:
    """In a square of side k, the router at (x, y) sends to that at (y, x). A whole row passes the link before the
    diagonal, and nothing else joins it."""
    link = smaller(noc.columns, noc.rows) - 1
    return RouteLoads(link, link, 1.0, larger(link, 1.0))


def from_edge_route_loads(noc: Noc) -> RouteLoads:
    """The memory's ports, one in each row of the first column, send to all routers alike. A row carries only its own
    port's bytes, and a column 1 / c of each port's."""
    y_link, y_joining = _along_line(noc, noc.rows)
    per_column = 1 / noc.columns
    return RouteLoads(1 - per_column, y_link * per_column, per_column, 1 + (y_joining + 1 / noc.rows - 1) * per_column)


def to_edge_route_loads(noc: Noc) -> RouteLoads:
    """Every router writes to all of the memory's ports alike, of which the first column has one in each row.

    A mesh routes along the row first, so every byte for another row travels in the memory's column: its middle link
    carries the load of a whole row of routers, c floor(r / 2) ceil(r / 2) / r. Of two tori, only the one that enters
    the memory's column last is used, so each column carries its own routers' bytes.
    """
    columns, rows = noc.columns, noc.rows
    y_link, y_joining = _along_line(noc, rows)
    on_mesh = columns * (y_joining + 1 / rows) + (columns - 1) / rows
    return RouteLoads(
        x_link=columns - 1,
        y_link=_by_shape(noc, columns * y_link, lambda: y_link),
        receiving=columns,
        joining=_by_shape(noc, on_mesh, lambda: y_joining + columns - 1 + 2 / rows),
    )
