"""Finds the operators that a graph spells out in pieces, so that every way of writing a layer costs the same."""

from collections.abc import Sequence

from perfmodel.operators.graph.graph import Flow, Kind, Node, Tensor, Work, without_unused
from perfmodel.operators.graph.vector_work import NORM, SOFTMAX, pointwise_work

MOST_PIECES = 24
_SCALINGS = ("mul", "div", "add", "sub", "batch_norm")


def with_composites(nodes: Sequence[Node], outputs: Sequence[Tensor]) -> list[Node]:
    """Replace the pieces of each layer norm, softmax, GELU and SiLU, and each run of scales and shifts, by one node."""
    flow, replaced = Flow(nodes, outputs), dict[int, Node | None]()
    detached = {node.output: node.inputs[0] for node in nodes if node.op == "detach"}
    for position, node in enumerate(nodes):
        source = _only_activation(node, flow)
        if position in replaced or source is None:
            continue
        if found := _diamond(nodes, flow, position, source) or _scalings(nodes, flow, position):
            members, (kind, op, work) = found
            if not replaced.keys().isdisjoint(members):
                continue
            last, inside = nodes[members[-1]], {nodes[each].output for each in members}
            read = (each for member in members for each in nodes[member].inputs if not each.batched)
            constants = {flow.storage(each): each for each in read if flow.storage(each) not in inside}
            replaced |= dict.fromkeys(members)
            if source in detached and any(detached[source] in nodes[each].inputs for each in members):
                source = detached[source]  # as in a softmax that subtracts the maximum of a detached copy
            inputs = (source, *constants.values())
            replaced[members[-1]] = last._replace(kind=kind, op=op, inputs=inputs, detail=work)
    kept = (replaced.get(position, node) for position, node in enumerate(nodes))
    return without_unused([node for node in kept if node is not None], outputs, ("view",))


def _only_activation(node: Node, flow: Flow) -> Tensor | None:
    activations = {flow.storage(each): each for each in node.inputs if each.batched}
    is_piece = node.kind in ("pointwise", "reduce", "cast")
    return next(iter(activations.values())) if is_piece and len(activations) == 1 else None


Found = tuple[list[int], tuple[Kind, str, Work]]


def _diamond(nodes: Sequence[Node], flow: Flow, first: int, source: Tensor) -> Found | None:
    """The fewest pieces that all start from one tensor, end in one of its size, and make up a known operator."""
    reached, members = {flow.storage(source)}, list[int]()
    waiting = {each for each in flow.readers[flow.storage(source)] if each >= first}
    for _ in range(2 * MOST_PIECES):
        if not waiting or len(members) == MOST_PIECES:
            break
        waiting.remove(position := min(waiting))
        node = nodes[position]
        activations = {flow.storage(each) for each in node.inputs if each.batched}
        if node.kind not in ("pointwise", "reduce", "cast") or not activations <= reached:
            continue
        members.append(position)
        reached.add(node.output)
        waiting.update(flow.readers.get(node.output, ()))
        inner = (nodes[each].output for each in members[:-1])
        is_closed = all(each not in flow.kept and set(flow.readers.get(each, ())) <= set(members) for each in inner)
        is_whole = is_closed and len(activations) > 1 and node.output.elements == source.elements
        if is_whole and (named := _named([nodes[each] for each in members])):
            most = {"layer_norm": 2, "gelu": 1}.get(named[1], 0)
            tail = _following_scalings(nodes, flow, position)[:most]
            return members + [at for at in tail if named[1] != "gelu" or _is_by_scalar(nodes[at])], named
    return None


def _named(pieces: Sequence[Node]) -> tuple[Kind, str, Work] | None:
    ops, reduces = {each.op.lower() for each in pieces}, any(each.kind == "reduce" for each in pieces)
    if reduces and not ops.isdisjoint(("sqrt", "rsqrt")):
        return "norm", "layer_norm", NORM
    if reduces:
        return ("norm", "softmax", SOFTMAX) if "exp" in ops and not ops.isdisjoint(("div", "log")) else None
    name = "gelu" if ops & {"erf", "erfc", "tanh"} else "silu" if ops & {"logistic", "sigmoid"} else ""
    return ("pointwise", name, pointwise_work(name) or Work()) if name else None


def _is_scaling(node: Node) -> bool:
    activations = [each for each in node.inputs if each.batched]
    is_same_size = len(activations) == 1 and activations[0].elements == node.output.elements
    return node.kind == "pointwise" and node.op.lower() in _SCALINGS and is_same_size


def _is_by_scalar(node: Node) -> bool:
    return all(each.batched or each.elements == 1 for each in node.inputs)


def _following_scalings(nodes: Sequence[Node], flow: Flow, position: int) -> list[int]:
    found = list[int]()
    while (reader := flow.only_reader(nodes[position].output)) is not None and _is_scaling(nodes[reader]):
        if nodes[reader].output.elements != nodes[position].output.elements or len(found) == MOST_PIECES:
            break
        found.append(position := reader)
    return found


def _scalings(nodes: Sequence[Node], flow: Flow, first: int) -> Found | None:
    """A batch norm in inference is two to four of them."""
    members = [first, *_following_scalings(nodes, flow, first)] if _is_scaling(nodes[first]) else []
    if len(members) < 2 or any(each.triangular for member in members for each in nodes[member].inputs):
        return None
    return members, ("pointwise", "scale_and_shift", Work(2.0))


def with_biases(nodes: Sequence[Node], outputs: Sequence[Tensor], *, folding: bool) -> list[Node]:
    """Give each product the bias that is added to its result. With `folding`, also fold in batch norms and scales."""
    flow, nodes = Flow(nodes, outputs), list(nodes)
    ops = ("add", *("batch_norm", "scale_and_shift") * folding)
    for position, node in enumerate(nodes):
        if node.kind not in ("product", "convolution") or all(each.batched for each in node.inputs[:2]):
            continue
        result = node.output
        while (reader := flow.only_reader(result)) is not None and (after := nodes[reader]).op.lower() in ops:
            activations = [each for each in after.inputs if each.batched]
            sizes = {flow.distinct_elements(each) for each in after.inputs if not each.batched}
            channels = node.detail.count * (node.detail.n if node.inputs[0].batched else node.detail.m)
            if len(activations) != 1 or activations[0].elements != result.elements or max(sizes, default=0) != channels:
                break
            if len(node.inputs) == 2:
                nodes[position] = node._replace(inputs=(*node.inputs, Tensor((int(channels),), result.dtype, "weight")))
            nodes[reader], result = after._replace(kind="view", op="reshape", inputs=(activations[0],)), after.output
    return without_unused(nodes, outputs, ("view",))
