"""From a table of kernels to a program."""

from collections import Counter
from itertools import groupby
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from perfmodel.hardware.chip import Chip
from perfmodel.operators.graph.plan import Plan
from perfmodel.operators.graph_kernels import KernelRows, KernelTable, TiledProduct, Traffic
from perfmodel.operators.roofline import roofline_ns

_OWN_NAMES = ("launch", "sync")


def layer_names(plan: Plan) -> list[str]:
    """For each kernel. Those in a row under one name are one layer, and a name that comes again gets a number."""
    names, seen = list[str](), Counter(_OWN_NAMES)
    for name, run in groupby(kernel.name for kernel in plan.kernels):
        seen[name] += 1
        names += [name if seen[name] == 1 else f"{name} #{seen[name]}"] * len(list(run))
    return names


def at_batch(rows: KernelRows, batch: Any) -> Any:
    """The kernels, as one record of arrays."""
    return jax.tree.map(lambda fixed, per_sample: fixed + batch * per_sample, rows.fixed, rows.per_sample)


def without_idle_groups(table_rows: dict[str, KernelRows], batch: Any) -> dict[str, KernelRows]:
    """Where a grouped product has fewer rows than groups, only one group for each row runs and has its weights read.

    That is not linear in the batch, so the rows that are returned hold at this batch alone.
    """

    def adjusted(rows: KernelRows) -> KernelRows:
        products = at_batch(rows, batch)
        busy = jnp.clip(products.m, 1e-9, 1.0)
        factors = {"count": busy, "m": 1 / busy, "right_bytes": busy}
        changes = {key: getattr(rows.fixed, key) + (by - 1) * getattr(products, key) for key, by in factors.items()}
        return rows._replace(fixed=rows.fixed._replace(**changes))

    return {label: adjusted(rows) if label.startswith("grouped") else rows for label, rows in table_rows.items()}


def moved_bytes(kernels: Any) -> Any:
    """What a kernel reads and writes, with each tensor counted once."""
    if isinstance(kernels, Traffic):
        return kernels.size_bytes
    operand_bytes = kernels.left_bytes + kernels.right_bytes if isinstance(kernels, TiledProduct) else 0.0
    return kernels.beside.size_bytes + operand_bytes


def useful_operations(table: KernelTable) -> dict[str, Array]:
    """Of the matrix units, by the operands' type."""
    operations = dict[str, Array]()
    for label, rows in table.rows.items():
        if not isinstance(rows.fixed, Traffic):
            dtype, own = label.split()[-1], jnp.sum(rows.repeats * at_batch(rows, table.batch).operations)
            operations[dtype] = operations.get(dtype, 0.0) + own
    return operations


def table_roofline_ns(chip: Chip, table: KernelTable) -> Array:
    """The sum of each kernel's own, in which only what the chip cannot hold comes from DRAM."""
    total_ns = jnp.zeros(())
    for label, rows in table.rows.items():
        kernels = at_batch(rows, table.batch)
        operations = {} if isinstance(kernels, Traffic) else {label.split()[-1]: kernels.operations}
        total_ns += jnp.sum(rows.repeats * roofline_ns(chip, operations, moved_bytes(kernels), warm=True))
    return total_ns
