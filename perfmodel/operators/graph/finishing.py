"""Completes an imported graph: which tensors grow with the batch, and which are causal masks."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from perfmodel.core.errors import InputError
from perfmodel.operators.graph.batch_axis import Inputs
from perfmodel.operators.graph.builder import Builder
from perfmodel.operators.graph.graph import Network, Node, Tensor, carries, without_unused

_TRIANGLES = ("tril", "triu", "trilu")
_COMPARISONS = ("ge", "le", "gt", "lt", "greater", "less", "greaterorequal", "lessorequal")
_COUNTERS = ("iota", "arange", "range")


def finished(
    name: str,
    built: Builder,
    sources: Sequence[Tensor],
    outputs: Sequence[Tensor],
    *,
    from_torch: bool = False,
    may_hold_gradients: bool = False,
    named_axes: Mapping[Tensor, int] | None = None,
) -> Network:
    """`sources` have their roles. `named_axes` are the axes of inputs that the file calls the batch."""
    nodes = built.nodes if from_torch else without_unused(built.nodes, outputs)
    if all(node.kind == "view" for node in nodes):
        raise InputError("the model computes nothing: its graph has no operator.")
    inputs = Inputs(nodes, sources, named_axes or {})
    batch = inputs.inferred_batch()
    _mark_batched(nodes, inputs.growing(batch), sources if may_hold_gradients else [])
    _mark_triangular(nodes)
    nodes = [_with_mask_as_causal(node) if node.kind == "attention" else node for node in nodes]
    parameters = sum(each.elements for each in sources if each.role == "weight")
    notes = tuple(dict.fromkeys(built.notes))
    return Network(
        name, tuple(nodes), tuple(sources), tuple(outputs), batch, parameters, from_torch, may_hold_gradients, notes
    )


def with_batch_axis(network: Network, axis: int | None) -> Network:
    """Return the network with its samples along this axis of its main input, on tensors of its own."""
    if axis is None:
        return network
    if (key := ("batch_axis", axis)) not in network.plans:
        copies = dict[Tensor, Tensor]()

        def copied(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
            copies.update({each: dataclasses.replace(each, batched=False) for each in tensors if each not in copies})
            return tuple(copies[each] for each in tensors)

        nodes = tuple(node._replace(inputs=copied(node.inputs), outputs=copied(node.outputs)) for node in network.nodes)
        sources, outputs = copied(network.sources), copied(network.outputs)
        inputs = Inputs(nodes, sources, {each: axis for each in sources if each.name == network.samples.input_name})
        batch = inputs.batch_along(axis, "as batch_axis says")
        _mark_batched(nodes, inputs.growing(batch), sources if network.may_hold_gradients else [])
        network.plans[key] = dataclasses.replace(
            network, nodes=nodes, sources=sources, outputs=outputs, samples=batch, plans={}
        )
    return network.plans[key]


def _with_mask_as_causal(attention: Node) -> Node:
    others = tuple(each for each in attention.inputs[3:] if not each.triangular)
    causal = attention.detail.causal or len(others) < len(attention.inputs[3:])
    return attention._replace(inputs=(*attention.inputs[:3], *others), detail=attention.detail._replace(causal=causal))


def _mark_batched(nodes: Sequence[Node], inputs: Sequence[Tensor], differentiated: Sequence[Tensor]) -> None:
    """Whatever depends on `inputs` grows with the batch, except the gradient of a weight, which sums over it.

    That is a product of two such tensors, or a scatter of one, whose result has the size of a weight among the
    `differentiated` sources. An operand that is filled with one number is a first state, or the gradient of a sum over
    the batch, and so grows too.
    """
    weights = [each for each in differentiated if each.role == "weight"]
    sizes = {math.prod(each.shape[stacked:]) for each in weights for stacked in range(1 + (len(each.shape) > 2))}
    filled, ends = {node.output for node in nodes if node.op in ("zeros", "new_zeros")}, carries(nodes)
    marked = list(inputs)
    while marked:
        for tensor in marked:
            tensor.batched = True
        for node in nodes:
            is_product = node.kind in ("product", "convolution")
            if weights and node.kind in ("view", "cast", "pointwise") and node.inputs and node.op != "collect":
                filled.update(node.outputs if all(each in filled or not each.shape for each in node.inputs) else ())
            for operand in filled.intersection(node.inputs[:2]) if is_product else ():
                operand.batched = True
            growing = [each.batched for each in node.inputs]
            if is_product:
                sums_batch = all(growing[:2]) and (node.op != "matmul" or node.detail.count == 1)
            else:
                sums_batch = node.op == "scatter_add" and not growing[0]
            for output in node.outputs if any(growing) else ():
                output.batched |= not (sums_batch and output.elements in sizes)
        marked = [end.inputs[1] for end in ends if end.inputs[0].batched and not end.inputs[1].batched]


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
