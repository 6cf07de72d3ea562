"""Bounds what the operators that we do not know could cost."""

import math
from collections.abc import Iterable

from perfmodel.core.dtypes import DATA_TYPES
from perfmodel.operators.graph.graph import MATRIX_KINDS, Network, Node, Tensor

NEGLIGIBLE_SHARE = 0.05
"""Unknown operators matter if they could have more than this share of a network's operations or of its bytes."""
MOST_PASSES = 10
"""Assumed: an unknown operator may be as slow as so many passes over its tensors, as a sort or a composite is."""


def most_operations(node: Node) -> float:
    """Return a node's matrix operations. For an unknown one, return those of the largest product that it could be.

    Operands of a and b elements with a result of c allow at most 2 sqrt(a b c) (Loomis and Whitney, 1949). The operands
    are its two largest inputs of two axes or more. A single one counts twice if it or the result is a square matrix, as
    in a factorisation. Attention or a convolution can exceed the bound, as they reuse elements.
    """
    if node.kind != "unknown":
        return node.detail.operations if node.kind in MATRIX_KINDS else 0.0
    operands = sorted(each.elements for each in node.inputs if len(each.shape) > 1)[-2:]
    if len(operands) == 1 and any(map(_is_square, (*node.inputs, *node.outputs))):
        operands *= 2
    return 2 * math.sqrt(math.prod(operands) * max(each.elements for each in node.outputs)) * (len(operands) == 2)


def unknowns_that_matter(network: Network) -> dict[str, str]:
    """Return why, for each unknown operator that takes weights or could have a large share of the work."""
    if not (unknown := [node for node in network.nodes if node.kind == "unknown"]):
        return {}
    weights, varying = {each for each in network.sources if each.role == "weight"}, set[Tensor]()
    for node in network.nodes:
        if node.kind == "unknown" or any(each.role == "input" or each in varying for each in node.inputs):
            varying.update(node.outputs)
        elif not weights.isdisjoint(node.inputs):
            weights.update(node.outputs)
    reasons = dict[str, str]()
    for amount, reason in ((_bytes, "moves many of the graph's bytes"), (most_operations, "could be a large product")):
        own, whole = (sum(node.repeats * amount(node) for node in nodes) for nodes in (unknown, network.nodes))
        reasons |= {node.op: reason for node in unknown if own > NEGLIGIBLE_SHARE * whole and amount(node)}
    return reasons | {node.op: "takes weights" for node in unknown if not weights.isdisjoint(node.inputs)}


def possible_operations(network: Network, batch: float, dtype: str | None) -> dict[str, float]:
    """Return the most matrix operations that the unknown operators could have in a forward pass, by their type.

    `dtype` is the one that the network is run in, if it is not its own.
    """
    operations = dict[str, float]()
    for node in (each for each in network.nodes if each.kind == "unknown"):
        growth = batch / network.batch if node.output.batched else 1.0
        own = dtype or (node.output.dtype if node.output.dtype in DATA_TYPES else "fp32")
        operations[own] = operations.get(own, 0.0) + growth * node.repeats * most_operations(node)
    return operations


def _is_square(tensor: Tensor) -> bool:
    return len(tensor.shape) in (2, 3) and tensor.shape[-1] == tensor.shape[-2]


def _bytes(node: Node) -> float:
    tensors: Iterable[Tensor] = (*node.inputs[node.kind == "gather" :], *node.outputs) if node.kind != "view" else ()
    return sum(each.elements * each.width_bytes for each in tensors)
