"""Tells weights from inputs, where a model takes both as arguments."""

from collections.abc import Sequence

from perfmodel.networks.graph import Node, Tensor

Origins = dict[Tensor, Tensor | None]
"""The argument's array from which a tensor comes, or None once it has been through a product or a gather."""


def assign_roles(nodes: Sequence[Node], arguments: Sequence[Sequence[Tensor]]) -> None:
    """Each argument is a list of its arrays, and the first product that takes an array decides its role.

    A weight is the table of a gather, the kernel of a convolution, or the operand of a product that does not carry the
    data. So is every other array of the same argument, and every floating-point vector beside larger inputs.
    """
    leaves = [each for argument in arguments for each in argument]
    in_container = {each for argument in arguments if len(argument) > 1 for each in argument}
    origins, decided, weights = Origins(zip(leaves, leaves, strict=True)), set[Tensor | None](), set[Tensor]()
    for node in nodes:
        known = [origins[each] for each in node.inputs if each in origins]
        if node.kind in ("product", "convolution") or (node.kind == "gather" and len(node.inputs) > 1):
            weight = _weight_operand(node, origins, in_container)
            weights |= {weight} if weight is not None and weight not in decided else set()
            decided.update(known)
            origins |= dict.fromkeys(node.outputs if known else ())
        elif node.op == "collect":  # a loop's carry comes from its first value alone
            origins[node.output] = origins.get(node.inputs[0])
        elif known:
            origin = None if None in known else max(filter(None, known), key=lambda each: len(each.shape))
            origins |= dict.fromkeys(node.outputs, origin)
    weights |= {each for argument in arguments if not weights.isdisjoint(argument) for each in argument}
    if any(len(each.shape) > 1 for each in leaves if each not in weights):
        weights |= {each for each in leaves if each.is_float and len(each.shape) <= 1}
    for leaf in leaves:
        leaf.role = "input" if leaf not in weights else "weight" if leaf.shape and leaf.is_float else "buffer"
        leaf.role = "weight" if leaf.role == "buffer" and leaf.dtype in ("int8", "int4") else leaf.role


def _weight_operand(node: Node, origins: Origins, in_container: set[Tensor]) -> Tensor | None:
    if not all(each in origins for each in node.inputs[:2]):  # one is a constant, so the other is no weight
        return None
    left, right = (origins[each] for each in node.inputs[:2])
    if node.kind == "gather":
        return left if left is not None and left.is_float and len(left.shape) == 2 else None
    if node.kind == "convolution":
        return right
    if left is None or right is None:
        return left or right
    if node.detail.count > 1 or left is right:
        return None
    is_on_the_left = (left in in_container and right not in in_container) or len(right.shape) == 1 < len(left.shape)
    return left if is_on_the_left else right
