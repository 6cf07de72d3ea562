"""Distances and link loads on a two-dimensional mesh under XY routing, in closed form.

The same equations serve routers on a die, routers across a package, and the dies themselves.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from perfmodel.core.numerics import ceil_with_slope, larger, round_down, smaller

MOST_IN_TWO_ROWS = 8


class Grid(NamedTuple):
    columns: Array
    rows: Array


def one() -> Grid:
    return Grid(jnp.ones(()), jnp.ones(()))


def die_grid(dies: Array) -> Grid:
    """Up to eight dies lie in two rows, so that each has an outer edge for its DRAM: 2 x 2 for three or four, 4 x 2 for
    eight. More lie in the squarest grid that holds them.

    Where sites stay empty, distances and loads are those of the full grid, which is pessimistic.
    """
    columns = ceil_with_slope(larger(jnp.sqrt(dies), jnp.where(dies <= MOST_IN_TWO_ROWS, dies / 2, 0.0)))
    return Grid(columns, ceil_with_slope(dies / columns))


def most_neighbours(grid: Grid) -> Array:
    """Of the node that has the most. The rest of its four edges lie on the grid's outside."""
    return smaller(grid.columns - 1, 2.0) + smaller(grid.rows - 1, 2.0)


def tiled(inner: Grid, outer: Grid) -> Grid:
    """The mesh that `inner` forms when it continues across every site of `outer`."""
    return Grid(inner.columns * outer.columns, inner.rows * outer.rows)


def mean_hops(grid: Grid) -> Array:
    """Between two nodes drawn uniformly, possibly the same: (k^2 - 1) / 3k for each side k."""
    return (grid.columns - 1 / grid.columns + grid.rows - 1 / grid.rows) / 3


def farthest_hops(grid: Grid) -> Array:
    """Corner to corner. Routes have no diagonals, so this is 2 on a 2 x 2 grid."""
    return grid.columns + grid.rows - 2


def _pairs_across_middle(side: Array) -> Array:
    """Ordered pairs of a line's nodes that use its middle link one way: floor(k / 2) ceil(k / 2)."""
    return round_down(side * side / 4)


def all_pairs_link_load(grid: Grid) -> Array:
    """How many pairs' traffic the busiest link carries when every node sends to every node.

    Under XY routing, a link in a row carries that row's sources to all rows, and a link in a
    column carries all columns' sources to that column (Dally and Towles, 2004, chapter 3).
    """
    return larger(_pairs_across_middle(grid.columns) * grid.rows, _pairs_across_middle(grid.rows) * grid.columns)


def uniform_link_load(die: Grid, dies: Grid) -> Array:
    """Bytes on the busiest link for each byte that a die's routers send to all routers alike."""
    routers = die.columns * die.rows
    return all_pairs_link_load(tiled(die, dies)) / (routers * routers * dies.columns * dies.rows)


def edge_link_load(die: Grid, dies: Grid) -> Array:
    """Bytes on the busiest link for each byte that a die's memory sends to all routers alike.

    Memory enters through one port in each row, at the die's first column. In a row of K routers,
    the link after the j-th port carries j ports' traffic to the K - 1 - (j - 1) c routers beyond,
    c being a die's width; that is largest at j = ceil((K - 1) / 2c).
    """
    mesh = tiled(die, dies)
    ports = ceil_with_slope((mesh.columns - 1) / (2 * die.columns))
    along_row = ports * (mesh.columns - 1 - (ports - 1) * die.columns) / mesh.columns
    along_column = _pairs_across_middle(mesh.rows) / (mesh.rows * die.columns)
    return larger(along_row, along_column) / die.rows


def edge_mean_hops(die: Grid, dies: Grid) -> Array:
    """From a memory port (see `edge_link_load`) to a router, both drawn uniformly from the whole mesh."""
    mesh = tiled(die, dies)
    between_dies = die.columns * (dies.columns - 1 / dies.columns) / 3
    along_row = between_dies + (die.columns - 1) / (2 * dies.columns)
    return along_row + (mesh.rows - 1 / mesh.rows) / 3
