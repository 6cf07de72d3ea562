"""JAX's primitives that move or reduce elements. An array is held as a NumPy array of rows."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from perfmodel.tape.elementwise import picked
from perfmodel.tape.operations import NotTapeableError, Row, Tape

Rows = np.ndarray
_REDUCTIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min", "and": "and", "or": "or"}
_SCATTERS = {"scatter": None, "scatter-add": "add", "scatter-mul": "mul", "scatter-max": "max", "scatter-min": "min"}


def each_element(rule: Callable[..., Row], *operands: Any) -> Rows:
    broadcast = np.broadcast_arrays(*operands)
    rows = [rule(*elements) for elements in zip(*(each.ravel().tolist() for each in broadcast), strict=True)]
    return np.array(rows, int).reshape(broadcast[0].shape)


def _broadcast(_: Tape, params: Any, rows: Rows) -> Rows:
    shape = np.ones(len(params["shape"]), int)
    shape[list(params["broadcast_dimensions"])] = rows.shape
    return np.broadcast_to(rows.reshape(shape), params["shape"])


def _reshape(_: Tape, params: Any, rows: Rows) -> Rows:
    return (rows if params["dimensions"] is None else rows.transpose(params["dimensions"])).reshape(params["new_sizes"])


def _slice(_: Tape, params: Any, rows: Rows) -> Rows:
    return rows[
        tuple(map(slice, params["start_indices"], params["limit_indices"], params["strides"] or [1] * rows.ndim))
    ]


def _pad(_: Tape, params: Any, rows: Rows, filler: Rows) -> Rows:
    if any(min(low, high) < 0 or between for low, high, between in params["padding_config"]):
        raise NotTapeableError("padding that crops or interleaves")
    return np.pad(rows, [ends[:2] for ends in params["padding_config"]], constant_values=filler)


def _iota(tape: Tape, params: Any) -> Rows:
    return each_element(tape.constant, np.indices(params["shape"])[params["dimension"]])


def _reduce(kind: str, tape: Tape, params: Any, rows: Rows) -> Rows:
    axes = list(params["axes"])
    moved = np.moveaxis(rows, axes, range(len(axes)))
    if not moved.size:
        empty = {"add": 0.0, "mul": 1.0, "max": -np.inf, "min": np.inf, "and": True, "or": False}[kind]
        return np.full(moved.shape[len(axes) :], tape.constant(empty))
    if tape.is_test(moved.flat[0]):
        kind = {"max": "or", "min": "and"}.get(kind, kind)
    terms = moved.reshape(-1, *moved.shape[len(axes) :])
    return functools.reduce(functools.partial(each_element, functools.partial(tape, kind)), terms)


def _cumsum(tape: Tape, params: Any, rows: Rows) -> Rows:
    order = slice(None, None, -1 if params["reverse"] else 1)
    sums = np.moveaxis(rows, params["axis"], 0)[order].copy()
    for place in range(1, len(sums)):
        sums[place] = each_element(functools.partial(tape, "add"), sums[place - 1], sums[place])
    return np.moveaxis(sums[order], 0, params["axis"])


def _dynamic_slice(tape: Tape, params: Any, rows: Rows, *starts: Rows) -> Rows:
    for axis, (start, size) in enumerate(zip(map(int, starts), params["slice_sizes"], strict=True)):
        places = range(rows.shape[axis] - size + 1)
        if start in tape.constants:
            first = min(max(int(tape.constants[start]), 0), places[-1])
            rows = rows[(slice(None),) * axis + (slice(first, first + size),)]
        else:
            windows = (rows.take(range(first, first + size), axis) for first in places)
            rows = each_element(lambda index, *cases: picked(tape, index, cases), start, *windows)
    return rows


def _dynamic_update_slice(tape: Tape, _: Any, rows: Rows, update: Rows, *starts: Rows) -> Rows:
    firsts = np.clip(_known(tape, np.array(starts, int)), 0, np.subtract(rows.shape, update.shape))
    (rows := rows.copy())[tuple(map(slice, firsts, firsts + update.shape))] = update
    return rows


def _known(tape: Tape, indices: Rows) -> np.ndarray:
    if any(row not in tape.constants for row in indices.flat):
        raise NotTapeableError("an index that depends on the inputs")
    return np.array([tape.constants[row] for row in indices.flat], int).reshape(indices.shape)


def _windows(
    shape: tuple[int, ...], window_axes: tuple[int, ...], operand_axes: list[int], rank: int
) -> Iterator[tuple[tuple[int, ...], tuple[int, ...], np.ndarray]]:
    """For each element of a gather's result or a scatter's updates, yield its place, that of its index vector, and its
    offset in the operand.
    """
    for place in np.ndindex(shape):
        offset = np.zeros(rank, int)
        offset[operand_axes] = [place[axis] for axis in window_axes]
        yield place, tuple(each for axis, each in enumerate(place) if axis not in window_axes), offset


def _gather(tape: Tape, params: Any, rows: Rows, indices: Rows) -> Rows:
    numbers, sizes = params["dimension_numbers"], params["slice_sizes"]
    kept = [axis for axis in range(rows.ndim) if axis not in numbers.collapsed_slice_dims]
    starts, last = np.zeros((*indices.shape[:-1], rows.ndim), int), np.subtract(rows.shape, sizes)
    starts[..., list(numbers.start_index_map)] = _known(tape, indices)
    if numbers.operand_batching_dims or (starts < 0).any() or (starts > last).any():
        raise NotTapeableError("a gather with a batch, or beyond its operand")
    shape = list(indices.shape[:-1])
    for axis, operand_axis in zip(numbers.offset_dims, kept, strict=True):
        shape.insert(axis, sizes[operand_axis])
    result = np.empty(shape, int)
    for place, vector, offset in _windows(result.shape, numbers.offset_dims, kept, rows.ndim):
        result[place] = rows[tuple(starts[vector] + offset)]
    return result


def _scatter(kind: str | None, tape: Tape, params: Any, rows: Rows, indices: Rows, updates: Rows) -> Rows:
    numbers, result = params["dimension_numbers"], rows.copy()
    if indices.shape == (1,) and rows.ndim == 1 and not updates.ndim and int(indices[0]) not in tape.constants:
        changed = updates if kind is None else each_element(functools.partial(tape, kind), rows, updates)
        hit = np.array([tape("eq", int(indices[0]), tape.constant(place)) for place in range(len(rows))])
        return each_element(functools.partial(tape, "select"), hit, changed, rows)
    kept = [axis for axis in range(rows.ndim) if axis not in numbers.inserted_window_dims]
    starts = np.zeros((*indices.shape[:-1], rows.ndim), int)
    starts[..., list(numbers.scatter_dims_to_operand_dims)] = _known(tape, indices)
    for place, vector, offset in _windows(updates.shape, numbers.update_window_dims, kept, rows.ndim):
        target = starts[vector] + offset
        if numbers.operand_batching_dims or (target < 0).any() or (target >= rows.shape).any():
            raise NotTapeableError("a scatter with a batch, or beyond its operand")
        update, at = int(updates[place]), tuple(target)
        result[at] = update if kind is None else tape(kind, int(result[at]), update)
    return result


RULES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "reshape": _reshape,
    "squeeze": lambda _, params, rows: rows.squeeze(tuple(params["dimensions"])),
    "transpose": lambda _, params, rows: rows.transpose(params["permutation"]),
    "rev": lambda _, params, rows: np.flip(rows, params["dimensions"]),
    "slice": _slice,
    "pad": _pad,
    "concatenate": lambda _, params, *parts: np.concatenate(parts, params["dimension"]),
    "stack": lambda _, params, *parts: np.stack(parts, params["axis"]),
    "unstack": lambda _, params, rows: list(np.moveaxis(rows, params["axis"], 0)),
    "split": lambda _, params, rows: np.split(rows, np.cumsum(params["sizes"])[:-1], params["axis"]),
    "iota": _iota,
    "cumsum": _cumsum,
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    **{name: functools.partial(_scatter, kind) for name, kind in _SCATTERS.items()},
    **{f"reduce_{name}": functools.partial(_reduce, kind) for name, kind in _REDUCTIONS.items()},
}
"""Each takes the tape, the primitive's parameters and its operands. It gives an array, or a list of its several."""
