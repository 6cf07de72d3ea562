"""Recognises attention in its pieces: a product, a softmax and a product, with scales and masks between them."""

from collections.abc import Sequence

from perfmodel.operators.graph.graph import Flow, Node, Scores, Tensor, without_unused

MOST_STEPS_BETWEEN = 12
_GUARD_OPS = ("isnan", "eq", "logical_not", "any")


def with_fused_attention(nodes: Sequence[Node], outputs: Sequence[Tensor]) -> list[Node]:
    """The scores then never reach memory. Attention whose scores are also read elsewhere stays in pieces."""
    nodes = _without_guards(nodes, outputs)
    flow, replaced = Flow(nodes, outputs), dict[int, Node | None]()
    for position, node in enumerate(nodes):
        if node.op != "softmax":
            continue
        before, after = _path_back(nodes, flow, position), _path_on(nodes, flow, position)
        if before and after and replaced.keys().isdisjoint(members := [*before, position, *after]):
            replaced |= dict.fromkeys(members)
            replaced[after[-1]] = _attention([nodes[each] for each in members], flow)
    kept = (replaced.get(position, node) for position, node in enumerate(nodes))
    return without_unused([node for node in kept if node is not None], outputs, ("view",))


def _without_guards(nodes: Sequence[Node], outputs: Sequence[Tensor]) -> list[Node]:
    """Exporters follow a softmax with a test for rows that are wholly masked, which a fused kernel makes itself."""
    flow, kept = Flow(nodes, outputs), dict(enumerate(nodes))

    def writer(tensor: Tensor, ops: Sequence[str]) -> int | None:
        position = flow.writers.get(flow.storage(tensor))
        return position if position is not None and nodes[position].op in ops else None

    for position, node in enumerate(nodes):
        if node.op == "where" and writer(node.inputs[-1], ["softmax"]) is not None:
            test = node
            while (earlier := writer(test.inputs[0], _GUARD_OPS)) and flow.only_reader(nodes[earlier].output):
                test = kept.pop(earlier)
                kept[position] = node._replace(kind="view", op="reshape", inputs=node.inputs[-1:])
    return without_unused(list(kept.values()), outputs, ("view",))


def _is_step(node: Node, elements: int) -> bool:
    return (node.kind in ("pointwise", "cast") or node.op == "clone") and node.output.elements == elements


def _path_back(nodes: Sequence[Node], flow: Flow, position: int, steps: int = MOST_STEPS_BETWEEN) -> list[int]:
    """From the product that makes the scores to just before `position`; empty if there is none."""
    elements = nodes[position].output.elements
    for storage in map(flow.storage, nodes[position].inputs):
        writer = flow.writers.get(storage)
        if writer is None or storage.elements != elements or flow.only_reader(storage) is None:
            continue
        if nodes[writer].kind == "product":
            return [writer]
        if steps and _is_step(nodes[writer], elements) and (path := _path_back(nodes, flow, writer, steps - 1)):
            return [*path, writer]
    return []


def _path_on(nodes: Sequence[Node], flow: Flow, position: int) -> list[int]:
    """From just after the softmax to the product with the values; empty if there is none."""
    path, result = list[int](), nodes[position].output
    while len(path) < MOST_STEPS_BETWEEN:
        if (reader := flow.only_reader(result)) is None:
            break
        path.append(reader)
        node = nodes[reader]
        if node.kind == "product":
            return path if any(each.elements == result.elements for each in node.inputs[:2]) else []
        if not _is_step(node, result.elements):
            break
        result = node.output
    return []


def _attention(pieces: Sequence[Node], flow: Flow) -> Node:
    first, last, inside = pieces[0], pieces[-1], {each.output for each in pieces}
    scores_are_left = flow.storage(last.inputs[0]) in inside
    values, heads, keys = last.inputs[scores_are_left], last.detail.count, last.detail.k
    queries, value_depth = (last.detail.m, last.detail.n)[:: 1 if scores_are_left else -1]
    masks = [each for piece in pieces[1:-1] for each in piece.inputs if flow.storage(each) not in inside]
    causal = any(each.triangular for each in masks)
    scores = Scores(heads, queries, keys, first.detail.k, value_depth, causal)
    inputs = (*first.inputs[:2], values, *(each for each in masks if not each.triangular and each.elements > 1))
    return last._replace(kind="attention", op="attention", inputs=inputs, detail=scores)
