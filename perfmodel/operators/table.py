"""Like records as a table whose rows a scan visits, so that compiling does not grow with their number."""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Record = TypeVar("Record")
MOST_SELECTED = 24
"""A column with more distinct traced values than this is stacked into an array, and not selected from."""


class _Column(NamedTuple):
    plain: np.ndarray
    """Each row's value, where that is a plain number."""
    traced: list[Array]
    which: np.ndarray
    """For each row, the position of its value in `traced`, or -1."""

    def at(self, row: Array) -> Any:
        """A selection fuses with the arithmetic that uses it, where a stacked column would be copied twice."""
        if len(self.traced) > MOST_SELECTED:
            return jnp.where(entry(self.which, row) < 0, entry(self.plain, row), self._stacked(row))
        traced = list(enumerate(self.traced))
        value = entry(self.plain, row) if (self.which < 0).any() else traced.pop()[1]
        for position, each in traced:
            value = jnp.where(entry(self.which == position, row), each, value)
        return value

    def _stacked(self, row: Array) -> Array:
        return jnp.stack(self.traced)[entry(np.maximum(self.which, 0), row)]


class RecordTable(Generic[Record]):
    """Records are pytrees of one structure, whose leaves are plain numbers or traced scalars.

    `rows` gives each record's place among `length` rows. The other rows repeat the first record, so that what is
    worked out for them is finite.
    """

    def __init__(self, records: Sequence[Record], rows: Sequence[int], length: int) -> None:
        first, self._structure = jax.tree.flatten(records[0])
        leaves = [first] * length
        for row, record in zip(rows, records, strict=True):
            leaves[row] = jax.tree.leaves(record)
        self._columns = [_column(values) for values in zip(*leaves, strict=True)]

    def at(self, row: Array) -> Record:
        """A column that is the same in every row stays what it was, so that the compiler can fold it."""
        return jax.tree.unflatten(self._structure, [column.at(row) for column in self._columns])


def _column(values: Sequence[Any]) -> _Column:
    traced = {id(value): value for value in values if isinstance(value, jax.Array)}
    positions = {key: position for position, key in enumerate(traced)}
    which = np.array([positions.get(id(value), -1) for value in values], np.int32)
    plain = [value for value in values if id(value) not in traced] or [0.0]
    filled = [plain[0] if id(value) in traced else value for value in values]
    return _Column(np.array(filled, float), list(traced.values()), which)


def entry(values: np.ndarray | Array, row: Array) -> Any:
    """A plain number if all rows have the same, so that the compiler can fold it."""
    if not isinstance(values, np.ndarray):
        return values[row]
    if (values == values[0]).all():
        return values[0].item()
    return jax.lax.dynamic_index_in_dim(jnp.asarray(values), row, keepdims=False, allow_negative_indices=False)
