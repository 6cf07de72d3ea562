"""Costs a network's table of kernels, with one scan for each kind."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.components.numerics import Scalar, plus
from perfmodel.engine.cost import Usage
from perfmodel.engine.demand import Demand
from perfmodel.engine.interludes import Pricing
from perfmodel.engine.kernel_scan import Scanned, added, fastest, scan_rows
from perfmodel.engine.mapper import network
from perfmodel.engine.residency import residency
from perfmodel.engine.schedule import Placed, Queues, place
from perfmodel.operators.kinds import Footprint
from perfmodel.operators.network_kernels import KernelRows, KernelTable
from perfmodel.operators.table import entry


def scan_table(pricing: Pricing, table: KernelTable, footprint: Footprint | None) -> Scanned:
    """Like kernels are costed once, wherever they stand, so each starts with empty buffers."""
    totals, parts = (jnp.zeros(()), Usage((0.0,) * len(pricing.costs.machine.levels))), list[Placed]()
    kept = pricing.kept(footprint)
    copies = network.Copies(table.copies_fit, kept)
    if footprint is not None and pricing.machine.exchange is not None:
        on_every_die = footprint._replace(lasting_bytes=footprint.lasting_bytes * pricing.machine.chip.dies)
        copies = copies._replace(kept=residency(pricing.machine, on_every_die))
    for label, rows in sorted(table.rows.items()):
        network.look_up_rates(pricing.rates, dtype := label.split()[-1])
        step = partial(_step, pricing, partial(network.demands, pricing.rates, kept, copies, dtype), rows, table.batch)
        totals, placed = scan_rows(step, totals, len(rows.repeats))
        parts.append(placed)
    return Scanned(*totals, jax.tree.map(lambda *columns: jnp.concatenate(columns), *parts))


def _step(
    pricing: Pricing, demands: Callable[[Any], list[Demand]], rows: KernelRows, batch: Scalar, totals: Any, row: Array
) -> tuple[tuple[Array, Usage], Placed]:
    stage, used = fastest(pricing, demands(_kernel(rows, row, batch)))
    placed, repeats = place(stage, 0.0, Queues())[0], _entry(rows.repeats, row)
    usage = added(totals[1], repeats, used._replace(throttled_ns=placed.throttled_ns))
    return (totals[0] + repeats * placed.added_ns, usage), placed


def _kernel(rows: KernelRows, row: Array, batch: Scalar) -> Any:
    def size(fixed: Any, per_sample: Any) -> Scalar:
        return plus(_entry(fixed, row), batch, _entry(per_sample, row))

    return jax.tree.map(size, rows.fixed, rows.per_sample)


def _entry(column: Any, row: Array) -> Scalar:
    return entry(column, row) if isinstance(column, np.ndarray) else column[row]
