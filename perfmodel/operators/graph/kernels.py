"""Describes each kernel by its shapes and its traffic, at any batch."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from perfmodel.core.dtypes import DATA_TYPES, wider
from perfmodel.operators.graph.graph import MATRIX_KINDS, Flow, Node, Tensor, Work
from perfmodel.operators.graph_kernels import WIDEST_ALIGNMENT, FusedAttention, NetworkKernel, TiledProduct, Traffic

ATTENTION_GRADIENT_PASSES = 2.5
"""The backward pass works the scores out again, and so has five products for the forward pass's two (Dao, 2023)."""


class GraphKernel(NamedTuple):
    name: str
    ops: tuple[str, ...]
    label: str
    """Its kind and its operands' type, as in `KernelTable`."""
    empty: NetworkKernel
    captured: NetworkKernel
    """At a batch of zero, and at the one that was captured. Every size is linear in the batch."""
    repeats: float
    is_unknown: bool
    reads: tuple[Tensor, ...]
    writes: tuple[Tensor, ...]
    """Storages."""


class Kernels:
    def __init__(self, nodes: Sequence[Node], flow: Flow, outputs: Sequence[Tensor]) -> None:
        self._nodes, self._flow, self._outputs = nodes, flow, set(map(flow.storage, outputs))

    def described(self, members: Sequence[int]) -> GraphKernel:
        """The kernel that runs the nodes at these positions."""
        nodes, flow, inside = [self._nodes[each] for each in members], self._flow, set(members)
        main = max(nodes, key=lambda node: (node.kind in MATRIX_KINDS, node.kind in ("norm", "pool", "reduce")))
        writes = [
            tensor
            for node in nodes
            for tensor in node.outputs
            if tensor in flow.kept or not inside.issuperset(flow.readers.get(tensor, [-1]))
        ]
        reads = dict[Tensor, dict[Tensor, int]]()
        for node in nodes:
            for place, tensor in enumerate(node.inputs):
                is_operand = node.kind in ("product", "convolution") and place < 2
                if flow.writers.get(storage := flow.storage(tensor)) not in inside and not is_operand:
                    is_table = node.kind == "gather" and not place
                    looked_up = round(node.output.elements * node.detail.vector_ops) if is_table else None
                    reads.setdefault(storage, {})[tensor] = looked_up or flow.distinct_elements(tensor)
        empty, captured = (self._record(nodes, main, reads, writes, share) for share in (0.0, 1.0))
        label = "traffic bf16"
        if main.kind in MATRIX_KINDS:
            types = (each.dtype if each.dtype in DATA_TYPES else "fp32" for each in main.inputs[:2])
            kind = "attention" if main.kind == "attention" else "grouped" if main.op == "grouped_matmul" else "product"
            label = f"{kind} {wider(*types)}"
        storages = dict.fromkeys(flow.storage(each) for node in nodes for each in node.inputs)
        return GraphKernel(
            main.name, tuple(dict.fromkeys(node.op for node in nodes)), label, empty, captured, main.repeats,
            main.kind == "unknown", tuple(each for each in storages if flow.writers.get(each) not in inside),
            tuple(writes),
        )  # fmt: skip

    def _record(
        self, nodes: list[Node], main: Node, reads: dict[Tensor, dict[Tensor, int]], writes: list[Tensor], share: float
    ) -> NetworkKernel:
        """At this share of the captured batch."""
        amounts = dict.fromkeys(Traffic._fields, 0.0)
        for node in (each for each in nodes if isinstance(each.detail, Work)):
            counted = node.inputs[0] if node.kind in ("reduce", "norm") else node.output
            amounts["vector_ops"] += node.detail.vector_ops * counted.elements * _growth(counted, share)
            if access := _access(node):
                each = node.detail.vector_ops if node.kind == "pool" else 1.0
                amounts[f"{access}_elements"] += each * counted.elements * _growth(counted, share)
            amounts["exponentials"] += node.detail.exponentials * counted.elements * _growth(counted, share)
        for storage, views in reads.items():
            is_gathered = any(node.kind == "gather" and node.inputs[0] in views for node in nodes)
            grows = next(node.output for node in nodes if node.kind == "gather") if is_gathered else None
            elements = sum(views.values()) if is_gathered else min(sum(views.values()), storage.elements)
            size_bytes = elements * storage.width_bytes * _growth(grows or next(iter(views)), share)
            amounts[f"{self._source(storage, main)}_bytes"] += size_bytes
        for tensor in writes:
            is_saved = not main.backward and any(self._nodes[at].backward for at in self._flow.readers.get(tensor, ()))
            warmth = "cold" if is_saved or tensor in self._outputs else "warm"
            amounts[f"{warmth}_write_bytes"] += tensor.elements * tensor.width_bytes * _growth(tensor, share)
        if main.kind == "attention":
            return _attention(main, Traffic(**amounts), share)
        if main.kind in MATRIX_KINDS:
            return self._product(main, Traffic(**amounts), share)
        return Traffic(**amounts)

    def _source(self, storage: Tensor, reader: Node) -> str:
        if storage.role in ("weight", "buffer"):
            return "weight"
        writer = self._flow.writers.get(storage)
        is_saved = reader.backward and writer is not None and not self._nodes[writer].backward
        return "cold_read" if storage.role == "input" or is_saved else "warm_read"

    def _product(self, node: Node, beside: Traffic, share: float) -> TiledProduct:
        """The operand that grows with the batch is the left one."""
        (left, right), (count, m, n, k, taps), result = node.inputs[:2], node.detail, node.output
        if (right.batched and not left.batched) or self._flow.storage(left).role == "weight":
            left, right, m, n = right, left, n, m
        if right.batched:
            count, k = (count * share, k) if result.batched else (count, k * share)
        else:
            m *= _growth(left, share)
        left_bytes, right_bytes = (
            self._flow.distinct_elements(each) * each.width_bytes * _growth(each, share) for each in (left, right)
        )
        sources = [self._source(self._flow.storage(each), node) for each in (left, right)]
        images = (each for each in (left, right, result) if each.batched or each is left)
        is_dense = node.strided and min(node.detail.n, node.detail.k / taps) > 1
        return TiledProduct(
            count, m, n, k, min(left_bytes, count * m * k * left.width_bytes), right_bytes, beside,
            left_is_cold=float(sources[0] != "warm_read"),
            right_is_cold=float(sources[1] == "cold_read"),
            right_is_weight=float(sources[1] == "weight"),
            convolves=float(node.kind == "convolution"),
            taps=taps if result.batched or not right.batched else 1.0,
            alignment=_alignment(node),
            is_gradient=float(node.backward),
            relayout_bytes=is_dense * sum(each.elements * each.width_bytes * _growth(each, share) for each in images),
        )  # fmt: skip


def _access(node: Node) -> str | None:
    """How a node takes its elements, if not as a stream."""
    if node.kind == "reduce":
        return "channel" if node.strided else "reduced"
    return "window" if node.kind == "pool" else "strided" if node.strided and node.op != "batch_norm" else None


def _alignment(node: Node) -> float:
    """A weight's gradient sums over the batch, so its rows are those of its result."""
    _, m, n, k, taps = node.detail
    is_summing = all(each.batched for each in node.inputs[:2]) and not node.output.batched
    return float(math.gcd(round(n), round(m if is_summing else k / taps), WIDEST_ALIGNMENT))


def _attention(node: Node, beside: Traffic, share: float) -> FusedAttention:
    heads, queries, keys, key_depth, value_depth, causal = node.detail
    return FusedAttention(
        heads * _growth(node.output, share), queries, keys, key_depth, value_depth, beside,
        visible_share=1 - (min(queries, keys) - 1) / (2 * keys) if causal else 1.0,
        passes=ATTENTION_GRADIENT_PASSES if node.backward else 1.0,
    )  # fmt: skip


def _growth(tensor: Tensor, share: float) -> float:
    return share if tensor.batched else 1.0
