"""The kernels of a neural network, and the table into which like ones fold. Sizes are for one device."""

from typing import Any, NamedTuple

import jax
from jax import Array

from perfmodel.core.numerics import Scalar, multiply_add
from perfmodel.operators.table import entry

WIDEST_ALIGNMENT = 128


class Traffic(NamedTuple):
    """A kernel without a matrix product, or what a product's kernel does beside that product.

    A warm tensor passes from one kernel to another, and stays on the chip if it fits. A cold one lies in DRAM: the
    network's inputs and results, and what training saves for the backward pass.
    """

    vector_ops: Scalar = 0.0
    exponentials: Scalar = 0.0
    weight_bytes: Scalar = 0.0
    warm_read_bytes: Scalar = 0.0
    cold_read_bytes: Scalar = 0.0
    warm_write_bytes: Scalar = 0.0
    cold_write_bytes: Scalar = 0.0
    strided_elements: Scalar = 0.0
    """Those that it moves one at a time, as its operands lie in different orders."""
    reduced_elements: Scalar = 0.0
    channel_elements: Scalar = 0.0
    """Those of a batch norm's sums in training, where images lie with their channels first."""
    window_elements: Scalar = 0.0
    """Those of all the windows that it pools."""

    @property
    def size_bytes(self) -> Scalar:
        reads = self.weight_bytes + self.warm_read_bytes + self.cold_read_bytes
        return reads + self.warm_write_bytes + self.cold_write_bytes


class TiledProduct(NamedTuple):
    """`count` products of [m, k] and [k, n]. A convolution is the product of its patches with its filters, and reads
    each pixel once however many patches hold it. The results are written by `beside`. Flags are 0 or 1.
    """

    count: Scalar  # type: ignore[assignment]
    m: Scalar
    n: Scalar
    k: Scalar
    left_bytes: Scalar
    right_bytes: Scalar
    beside: Traffic
    left_is_cold: Scalar = 0.0
    right_is_cold: Scalar = 0.0
    right_is_weight: Scalar = 1.0
    convolves: Scalar = 0.0
    taps: Scalar = 1.0
    """Of a convolution's filter."""
    is_gradient: Scalar = 0.0
    relayout_bytes: Scalar = 0.0
    """The images of a convolution that lie with their channels first."""
    alignment: Scalar = 1.0
    """The largest power of two that divides the length of every row of the operands and the result."""

    @property
    def operations(self) -> Scalar:
        return 2 * self.count * self.m * self.n * self.k


class FusedAttention(NamedTuple):
    """Attention of any queries to any keys, without a cache. `beside` reads the operands and writes the results."""

    heads: Scalar
    """Over the whole batch."""
    queries: Scalar
    keys: Scalar
    key_depth: Scalar
    value_depth: Scalar
    beside: Traffic
    visible_share: Scalar = 1.0
    """The share of the scores that a causal mask leaves."""
    passes: Scalar = 1.0
    """Its work, relative to that of the forward pass."""

    @property
    def operations(self) -> Scalar:
        scores = self.heads * self.queries * self.keys * self.visible_share * self.passes
        return 2 * scores * (self.key_depth + self.value_depth)


NetworkKernel = Traffic | TiledProduct | FusedAttention


class KernelRows(NamedTuple):
    """Distinct kernels of one kind and one type of operand. Each leaf is an array over them, or one number for all.

    At a batch of b, a kernel is `fixed` + b x `per_sample`, so that the batch can be traced.
    """

    fixed: Any
    per_sample: Any
    repeats: Any

    def at(self, row: Array, batch: Scalar) -> Any:
        """Return one row's kernel."""
        return jax.tree.map(
            lambda fixed, per_sample: multiply_add(entry(fixed, row), batch, entry(per_sample, row)),
            self.fixed,
            self.per_sample,
        )


class KernelTable(NamedTuple):
    rows: dict[str, KernelRows]
    """By a label that ends in the operands' type, such as "product bf16". Rows are numbered in the labels' order."""
    batch: Scalar
    copies_fit: Any = True
    """Whether every die has room for all of the weights, so that dies may share out a product's rows."""


class TableRow(NamedTuple):
    """An operator of a program that is a row of its `KernelTable`."""

    number: int
