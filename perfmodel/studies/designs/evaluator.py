"""Evaluates any run of one variant's points with a compiled `jit(vmap(predict))`, on every local device."""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.stages import Traced

from perfmodel.core.numerics import materialise
from perfmodel.studies.designs.chunks import CPU_BLOCK_POINTS, compile_chunk, compiler_options
from perfmodel.studies.designs.layout import RowLayout, Values, laid_out
from perfmodel.studies.designs.space import FullGrid, Space
from perfmodel.studies.designs.study import VERDICTS, Variant

Columns = dict[str, np.ndarray]

WORKING_BYTES = 3 * 2**28
"""Of all the calls that run at once, however many cores there are."""


class Evaluator:
    """Compiles on construction. Columns are the numeric axes, the metrics and the `VERDICTS`.

    A chunk of a grid is some rows, each of which has every combination of the last axes: see `layout`. In a sample,
    each point is a row.
    """

    def __init__(self, variant: Variant, space: Space, metrics: Sequence[str]) -> None:
        self._variant, self._results = variant, [*metrics, *VERDICTS]
        self._space, (first_device, *other_devices) = space, jax.local_devices()
        self._block_points = CPU_BLOCK_POINTS if first_device.platform == "cpu" else None
        chunk = compile_chunk(lambda points: self._trace(points, first_device), space.points, self._block_points)
        self._chunk_points = self._row_count * self._layout.row.points
        self._compiled = [chunk.compiled] + [
            self._trace(chunk.points, device).lower().compile(compiler_options(space.points))
            for device in other_devices[: (space.points - 1) // self._chunk_points]
        ]
        self._room = threading.Semaphore(max(WORKING_BYTES // max(chunk.working_bytes, 1), len(self._compiled)))
        self._buffers = threading.local()

    def _trace(self, points: int, device: jax.Device) -> Traced:
        """Lay out a chunk of about so many points, and trace it."""
        self._rows, self._layout = self._space, RowLayout(FullGrid({}))
        if isinstance(self._space, FullGrid) and points < self._space.points:
            self._rows, self._layout = laid_out(self._space, self._variant.outcome, points, self._block_points)
        most_rows = points // self._layout.row.points
        blocks = -(-most_rows // max((self._block_points or points) // self._layout.row.points, 1))
        self._block_rows = -(-most_rows // blocks)
        self._row_count = blocks * self._block_rows
        # A new function for each layout, as JAX would take the bound method's earlier trace for this one.
        return jax.jit(partial(self._chunk)).trace(jax.device_put(self._rows.origin(0), device))

    def _chunk(self, origin: Array) -> tuple[Values, Values]:
        """The first axes for each row, and the results for each point."""

        def results(values: Values) -> Values:
            outcome = self._variant.outcome(values)
            return {name: outcome[name] for name in self._results}

        rows, of_row = self._rows.designs(origin, self._row_count), partial(self._layout.over_row, results)
        stored = jax.tree.map(materialise, rows)
        if self._block_rows == self._row_count:
            return rows, jax.vmap(of_row, axis_size=self._row_count)(stored)
        return rows, jax.lax.map(of_row, stored, batch_size=self._block_rows if self._block_rows > 1 else None)

    def evaluate(self, first_index: int, points: int, threads: int = 1, stop: threading.Event | None = None) -> Columns:
        """The columns are read-only, and last until this thread's next call. A set `stop` raises CancelledError."""
        first_row, skipped = divmod(first_index, self._layout.row.points)
        buffers = self._buffers_for(points)

        def run(number: int) -> None:
            compiled = self._compiled[(first_index // self._chunk_points + number) % len(self._compiled)]
            with self._room:
                if stop is not None and stop.is_set():
                    raise CancelledError
                first_axes, results = compiled(self._rows.origin(first_row + number * self._row_count))
                for path, values in first_axes.items():
                    buffers[path][number] = np.asarray(values)[:, None]
                for name, values in results.items():
                    self._layout.copy_in_order(np.asarray(values), buffers[name][number])

        threads = max(threads, len(self._compiled))
        with ThreadPoolExecutor(threads) as pool:  # it starts no thread unless it is used
            list((pool.map if threads > 1 else map)(run, range(-(-(skipped + points) // self._chunk_points))))
        return {name: values.ravel()[skipped : skipped + points] for name, values in buffers.items()}

    def _buffers_for(self, points: int) -> Columns:
        """This thread's arrays of chunks x rows x points. They begin with a row, so the last axes never change."""
        row, buffers = self._layout.row, vars(self._buffers)
        chunks = -(-(row.points - 1 + points) // self._chunk_points)
        if len(buffers.get("fits", ())) < chunks:
            shape, (_, results) = (chunks, self._row_count, row.points), self._compiled[0].out_info
            types = dict.fromkeys(self._space.axes, jnp.result_type(float))
            types |= {name: results[name].dtype for name in self._results}
            blocks: Columns = {}
            for kind in set(types.values()):  # one large block gets huge pages, which are far quicker to touch
                names = [name for name, own in types.items() if own == kind]
                blocks |= dict(zip(names, np.empty((len(names), *shape), kind), strict=True))
            buffers |= {name: blocks[name] for name in types}
            for path, values in row.columns().items():
                buffers[path][:] = values
        return buffers


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def rows_of(columns: Columns, rows: np.ndarray) -> Columns:
    """`rows` are indices, or a mask."""
    rows = np.flatnonzero(rows) if rows.dtype == bool else rows
    return {name: values.take(rows) for name, values in columns.items()}


def joined(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
