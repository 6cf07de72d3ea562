"""Completes an imported graph: which tensors grow with the batch, and which are causal masks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from perfmodel.errors import InputError
from perfmodel.networks.builder import Builder
from perfmodel.networks.graph import Network, Node, Tensor, without_unused

_TRIANGLES = ("tril", "triu", "trilu")
_COMPARISONS = ("ge", "le", "gt", "lt", "greater", "less", "greaterorequal", "lessorequal")
_COUNTERS = ("iota", "arange", "range")


def finished(
    name: str, built: Builder, sources: Sequence[Tensor], outputs: Sequence[Tensor], *, from_torch: bool = False
) -> Network:
    """`sources` have their roles. The batch is the leading axis of the first input with the most axes."""
    nodes = built.nodes if from_torch else without_unused(built.nodes, outputs)
    if all(node.kind == "view" for node in nodes):
        raise InputError("the model computes nothing: its graph has no operator.")
    inputs = [each for each in sources if each.role == "input" and each.shape]
    batch = max(max(inputs, key=lambda each: min(len(each.shape), 2)).shape[0], 1) if inputs else 1
    if inputs and all(len(each.shape) == 1 for each in inputs):
        batch = 1
    for tensor in inputs:
        tensor.batched = True
    _mark_batched(nodes, [] if from_torch else [each for each in sources if each.role == "weight"])
    _mark_triangular(nodes)
    nodes = [_with_mask_as_causal(node) if node.kind == "attention" else node for node in nodes]
    parameters = sum(each.elements for each in sources if each.role == "weight")
    notes = tuple(dict.fromkeys(built.notes))
    return Network(name, tuple(nodes), tuple(sources), tuple(outputs), batch, parameters, from_torch, notes)


def _with_mask_as_causal(attention: Node) -> Node:
    others = tuple(each for each in attention.inputs[3:] if not each.triangular)
    causal = attention.detail.causal or len(others) < len(attention.inputs[3:])
    return attention._replace(inputs=(*attention.inputs[:3], *others), detail=attention.detail._replace(causal=causal))


def _mark_batched(nodes: Sequence[Node], weights: Sequence[Tensor]) -> None:
    """Whatever depends on an input grows with the batch, except the gradient of one of `weights`, which sums over it.

    That is a product of two such tensors, or a scatter of one, whose result has the size of a weight. An operand that
    is filled with one number is the gradient of a sum over the batch, and so grows too.
    """
    sizes = {math.prod(each.shape[stacked:]) for each in weights for stacked in range(1 + (len(each.shape) > 2))}
    filled = set[Tensor]()
    for node in nodes:
        if weights and node.kind in ("view", "cast", "pointwise") and node.inputs:
            filled.update(node.outputs if all(each in filled or not each.shape for each in node.inputs) else ())
        for operand in filled.intersection(node.inputs[:2] if node.kind in ("product", "convolution") else ()):
            operand.batched = True
        growing = [each.batched for each in node.inputs]
        if node.kind in ("product", "convolution"):
            sums_batch = all(growing[:2]) and (node.kind == "convolution" or node.detail.count == 1)
        else:
            sums_batch = node.op == "scatter_add" and not growing[0]
        for output in node.outputs:
            output.batched = any(growing) and not (sums_batch and output.elements in sizes)


def is_triangle(values: Any) -> bool:
    """Whether a constant is a square mask with one value up to its diagonal, and others beyond."""
    side = values.shape[-1] if len(values.shape) > 1 else 0
    if side < 2 or math.prod(values.shape) != side**2:
        return False
    square = np.asarray(values).reshape(side, side)
    return bool(square[0, 0] != square[0, -1]) and np.array_equal(square == square[0, 0], np.tri(side, dtype=bool))


def _mark_triangular(nodes: Sequence[Node]) -> None:
    """A causal mask is a triangle, or a comparison of two counters, and whatever small steps are made from it."""
    counters = set[Tensor]()
    for node in nodes:
        op, counting = node.op.lower(), [each in counters for each in node.inputs]
        if op in _COUNTERS or (any(counting) and node.kind in ("view", "cast", "pointwise") and op not in _COMPARISONS):
            counters.update(node.outputs)
        compares = op in _COMPARISONS and counting == [True, True]
        inherits = any(each.triangular for each in node.inputs) and node.kind in ("view", "cast", "pointwise", "copy")
        for output in node.outputs:
            output.triangular |= op in _TRIANGLES or compares or inherits
