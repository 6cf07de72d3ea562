"""Arranges a grid's points in arrays so that a value is worked out only along the axes on which it depends."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Jaxpr, JaxprEqn, Var, jaxprs_in_params

from perfmodel.core.numerics import materialise
from perfmodel.studies.designs.space import FullGrid

Axes = frozenset[str]
Values = dict[str, Array]

SHORTEST_ROW = 32
LONG_ROW_WORK = 0.8
"""A row that outgrows a core's cache is worth it below this share of the arithmetic."""
FEWEST_LANES = 128
"""A shorter innermost loop leaves too much of the vector units idle."""
MOST_APART = 3
"""Each is a `vmap` of its own, which takes time to trace."""
LEAST_SAVING = 0.05
"""Of the arithmetic, for which an axis is set apart."""


@dataclass(frozen=True)
class RowLayout:
    """A row has every combination of a grid's last axes. Those `apart` each get a dimension, and the others share the
    innermost one, the *lanes*.
    """

    row: FullGrid
    apart: tuple[str, ...] = ()

    @property
    def lanes(self) -> FullGrid:
        return FullGrid({path: values for path, values in self.row.axes.items() if path not in self.apart})

    def work(self, operations: Mapping[Axes, int]) -> float:
        """Operations for each point, from `operations_by_axes`."""
        dimensions = [({path}, len(self.row.axes[path])) for path in self.apart]
        dimensions.append((set(self.lanes.axes), self.lanes.points))
        in_row = sum(
            count * math.prod(size for paths, size in dimensions if paths & axes) for axes, count in operations.items()
        )
        return in_row / self.row.points

    def over_row(self, outcome: Callable[[Values], Values], first_axes: Values) -> Values:
        """`outcome` at each point of one row, with a dimension for each axis that is apart, and then the lanes."""
        if not self.row.axes:
            return outcome(first_axes)
        lanes = self.lanes

        def mapped(own: Values, *apart: Array) -> Values:
            return outcome(first_axes | own | dict(zip(self.apart, apart, strict=True)))

        for place in (0, *range(len(self.apart), 0, -1)):
            mapped = jax.vmap(mapped, [0 if each == place else None for each in range(len(self.apart) + 1)])
        inputs = lanes.columns(), *(np.array(self.row.axes[path]) for path in self.apart)
        return mapped(*jax.tree.map(lambda each: materialise(jnp.asarray(each, float)), inputs))

    def copy_in_order(self, results: np.ndarray, rows: np.ndarray) -> None:
        """Write the `results` of `over_row` for some rows into an array of rows x points, in the grid's order."""
        if not self.apart:
            rows[:] = results.reshape(rows.shape)
            return
        shape = len(rows), len(self._order_of_runs), -1
        np.take(results.reshape(shape), self._order_of_runs, axis=1, out=rows.reshape(shape), mode="clip")

    @cached_property
    def _order_of_runs(self) -> np.ndarray:
        """The axes after the last one that is apart are already in order, so their points are copied as one run."""
        moved = list(self.row.axes)[: 1 + max(map(list(self.row.axes).index, self.apart))]
        paths = [*self.apart, *(path for path in moved if path not in self.apart)]
        sizes = [len(self.row.axes[path]) for path in paths]
        return np.arange(math.prod(sizes)).reshape(sizes).transpose([paths.index(path) for path in moved]).ravel()


def laid_out(
    grid: FullGrid, outcome: Callable[[Values], Any], chunk_points: int, block_points: int | None
) -> tuple[FullGrid, RowLayout]:
    """The grid of the first axes, which has a point for each row, and the layout of a row.

    A row stays within a block, unless a longer one saves much more arithmetic.
    """
    operations, longest = operations_by_axes(outcome, list(grid.axes)), max(chunk_points // 2, 1)
    short, long = (
        row_layout(grid.split(most)[1], operations) for most in (min(block_points or longest, longest), longest)
    )
    layout = long if long.work(operations) < LONG_ROW_WORK * short.work(operations) else short
    if layout.row.points < SHORTEST_ROW:
        return grid, RowLayout(FullGrid({}))
    return grid.split(layout.row.points)[0], layout


def row_layout(row: FullGrid, operations: Mapping[Axes, int]) -> RowLayout:
    """Sets apart the axis that saves most, again and again."""
    layout = RowLayout(row)
    while len(layout.apart) < MOST_APART:
        options = (RowLayout(row, (*layout.apart, path)) for path in layout.lanes.axes)
        wide = [each for each in options if each.lanes.points >= FEWEST_LANES]
        best = min(wide, key=lambda each: each.work(operations), default=layout)
        if best.work(operations) >= (1 - LEAST_SAVING) * layout.work(operations):
            break
        layout = best
    return layout


def operations_by_axes(outcome: Callable[[Values], Any], paths: Sequence[str]) -> Counter[Axes]:
    """How many operations of one design depend on each set of axes. It guides the layout, and changes no result."""
    return _traced(outcome, paths)[1]


def axes_of_results(results: Callable[[Values], list[Array]], paths: Sequence[str]) -> list[Axes]:
    """The axes on which each result depends."""
    return _traced(results, paths)[0]


def _traced(outcome: Callable[[Values], Any], paths: Sequence[str]) -> tuple[list[Axes], Counter[Axes]]:
    program = jax.make_jaxpr(lambda *values: outcome(dict(zip(paths, values, strict=True))))(*np.ones(len(paths)))
    return _followed(program.jaxpr, [frozenset({path}) for path in paths])


def _followed(program: Jaxpr, inputs: Sequence[Axes]) -> tuple[list[Axes], Counter[Axes]]:
    """The axes of each output, and the operations."""
    known, operations = dict(zip(program.invars, inputs, strict=True)), Counter[Axes]()

    def axes_of(values: Sequence[Any]) -> list[Axes]:
        return [known.get(each, frozenset()) if isinstance(each, Var) else frozenset() for each in values]

    for equation in program.eqns:
        outputs, own = _followed_through(equation, axes_of(equation.invars))
        known.update(zip(equation.outvars, outputs, strict=True))
        operations.update(own)
    return axes_of(program.outvars), operations


def _followed_through(equation: JaxprEqn, inputs: list[Axes]) -> tuple[list[Axes], Counter[Axes]]:
    """Calls and scans are entered, and a scan counts once for each step. What it carries is followed for one."""
    inner = list(jaxprs_in_params(equation.params))
    if [(len(each.invars), len(each.outvars)) for each in inner] == [(len(inputs), len(equation.outvars))]:
        outputs, operations = _followed(inner[0], inputs)
        steps = equation.params.get("length", 1)
        return outputs, Counter({axes: count * steps for axes, count in operations.items()})
    axes = frozenset[str]().union(*inputs)
    return [axes] * len(equation.outvars), Counter({axes: 1})
