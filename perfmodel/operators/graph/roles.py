"""Tells weights from inputs, where a model takes both as arguments."""

import re
from collections.abc import Iterable, Mapping, Sequence

from perfmodel.operators.graph.graph import Node, Tensor

Origins = dict[Tensor, Tensor | None]
"""The argument's array from which a tensor comes, or None once it has been through a product or a gather."""

_WEIGHT_NAME = re.compile(
    r"w[sqkvo]?_?\d*|w_\w+|(.*[._/])?(weights?|params?|parameters|kernels?|filters?|theta|bias(es)?)_?\d*",
    re.IGNORECASE,
)
_INPUT_NAME = re.compile(r"xs?_?\d*|inputs?(_\w+)?|batch|data|images?|imgs?|tokens|features|activations", re.IGNORECASE)
_MOST_NAMED = 6


def assign_roles(
    nodes: Sequence[Node], arguments: Mapping[str, Sequence[Tensor]], inputs: Iterable[Tensor] = ()
) -> list[str]:
    """Give each argument's arrays their roles, and return a note that says which were taken for weights.

    None of `inputs` is a weight. For the others, a usual name such as `params` or `x` decides, or else the first
    product that takes an array: a weight is the table of a gather, the kernel of a convolution, or the operand of a
    product that does not carry the data. So is every other array of the same argument, and every floating-point vector
    beside larger inputs.
    """
    leaves = [each for argument in arguments.values() for each in argument]
    weights, data = (
        {each for name, argument in arguments.items() if pattern.fullmatch(name) for each in argument}
        for pattern in (_WEIGHT_NAME, _INPUT_NAME)
    )
    data.update(inputs)
    weights = weights - data if len(weights) < len(leaves) else set()
    in_container = {each for argument in arguments.values() if len(argument) > 1 for each in argument}
    found = _weight_operands(nodes, leaves, weights, data, in_container)
    weights |= {each for argument in arguments.values() if not found.isdisjoint(argument) for each in argument} - data
    if any(len(each.shape) > 1 for each in leaves if each not in weights):
        weights |= {each for each in leaves if each.is_float and len(each.shape) <= 1} - data
    for leaf in leaves:
        leaf.role = "input" if leaf not in weights else "weight" if leaf.shape and leaf.is_float else "buffer"
        leaf.role = "weight" if leaf.role == "buffer" and leaf.dtype in ("int8", "int4") else leaf.role
    taken, others = (
        [name for name, argument in arguments.items() if any(each.role == role for each in argument)]
        for role in ("weight", "input")
    )
    advice = "To swap them, name the weights' argument params and the input's x."
    return [f"Taken for weights: {_listed(taken)}. Taken for inputs: {_listed(others)}. {advice}"] if taken else []


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return (", ".join(names[:_MOST_NAMED]) or "none") + more


def _weight_operands(
    nodes: Sequence[Node], leaves: Sequence[Tensor], named: set[Tensor], data: set[Tensor], in_container: set[Tensor]
) -> set[Tensor]:
    origins, decided, weights = Origins(zip(leaves, leaves, strict=True)), set[Tensor | None](), set[Tensor]()
    open_pairs, lead_of_left = list[tuple[Tensor, Tensor]](), 0
    """The products of two arguments that nothing tells apart; how many more others have their weight on the left."""
    for node in nodes:
        known = [origins[each] for each in node.inputs if each in origins]
        if node.kind in ("product", "convolution") or (node.kind == "gather" and len(node.inputs) > 1):
            if all(each in origins for each in node.inputs[:2]):  # beside a constant, the other operand is no weight
                left, right = (origins[each] for each in node.inputs[:2])
                sides = [each for each in _possible_weights(node, left, right, named, data) if each not in decided]
                sides = _likelier(sides, in_container)
                open_pairs += [(sides[0], sides[1])] if len(sides) == 2 else []
                weights.update(sides if len(sides) == 1 else ())
                lead_of_left += (sides == [left]) - (sides == [right]) if node.kind == "product" else 0
            decided.update(known)
            origins |= dict.fromkeys(node.outputs if known else ())
        elif node.op == "collect":  # a loop's carry comes from its first value alone
            origins[node.output] = origins.get(node.inputs[0])
        elif known:
            arrays = [each for each in known if each is not None]
            origin = max(arrays, key=lambda each: (each not in named, len(each.shape))) if None not in known else None
            origins |= dict.fromkeys(node.outputs, origin)
    return weights | {pair[lead_of_left <= 0] for pair in open_pairs}


def _possible_weights(
    node: Node, left: Tensor | None, right: Tensor | None, named: set[Tensor], data: set[Tensor]
) -> list[Tensor]:
    if node.kind == "gather":
        return [left] if left is not None and left.is_float and len(left.shape) == 2 else []
    if left in named or right in named:
        return [each for each in (left, right) if each in named][:1]
    if node.op == "triangular_solve":
        return []
    if node.op != "matmul":
        return [right] if right is not None else []
    if left is not None and right is not None and (node.detail.count > 1 or left is right):
        return []
    return [each for each in (left, right) if each is not None and each not in data]


def _likelier(sides: list[Tensor], in_container: set[Tensor]) -> list[Tensor]:
    """Of two arguments, the weight is the one that comes in a container, or the matrix beside a vector."""
    contained, matrices = [each for each in sides if each in in_container], [e for e in sides if len(e.shape) > 1]
    return next((each for each in (contained, matrices) if len(each) == 1), sides)
