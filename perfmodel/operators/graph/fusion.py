"""Decides which nodes share a kernel, so that the values between them never reach memory."""

from collections.abc import Sequence

from perfmodel.operators.graph.graph import MATRIX_KINDS, Flow, Node, Tensor

_ELEMENT_BY_ELEMENT = ("pointwise", "cast", "copy", "gather")
_FUSIBLE = (*_ELEMENT_BY_ELEMENT, "reduce", "norm", "pool")
MOST_JOINED_IN_PLACE = 8
"""torch.compile writes a concatenation of more tensors to memory."""
LONGEST_ROW = 16384
"""A kernel can use a sum over so many neighbouring elements without reading them again."""


def kernels_of(nodes: Sequence[Node], flow: Flow, *, fuses: bool, epilogues: bool) -> list[list[int]]:
    """Return the nodes' positions, kernel by kernel, in the order in which the kernels run.

    With `fuses`, a node joins the kernels that make its inputs, as long as no other kernel has read from them yet. With
    `epilogues`, element-wise nodes also join the product before them.
    """
    kernels, owner = dict[int, list[int]](), dict[int, int]()
    """Each kernel goes by its first node's position."""
    closed = set[int]()
    for position, node in enumerate(nodes):
        makers = {owner[writer] for each in node.inputs if (writer := flow.writers.get(flow.storage(each))) is not None}
        if node.kind == "view":
            closed |= makers if node.op in ("collect", "update") else set()
            continue
        joined = [each for each in makers - closed if fuses and _can_join(node, nodes[kernels[each][-1]])]
        products = [each for each in joined if nodes[each].kind in MATRIX_KINDS]
        joined = [each for each in joined if each not in products]
        if (
            products
            and node.kind in _ELEMENT_BY_ELEMENT
            and nodes[max(products)].output.elements >= node.output.elements
        ):
            joined = [max(products)]
        head = max(joined, key=lambda each: len(kernels[each]), default=position)
        members = kernels.setdefault(head, [])
        for other in (each for each in joined if each != head):
            owner |= dict.fromkeys(kernels[other], head)
            members += kernels.pop(other)
        members.append(position)
        owner[position] = head
        closed |= makers - set(joined)
        is_wide_join = node.kind == "copy" and len(node.inputs) > MOST_JOINED_IN_PLACE and not epilogues
        if is_wide_join or not (_stays_open(node) or (epilogues and node.kind in MATRIX_KINDS)):
            closed.add(head)
    return sorted((sorted(members) for members in kernels.values()), key=lambda members: members[-1])


def _can_join(node: Node, last: Node) -> bool:
    """A window or a look-up needs all of its input in memory. Work on weights alone stays apart from the batch's."""
    is_alike = (node.repeats, node.backward) == (last.repeats, last.backward)
    is_step = node.name == "optimizer" or (node.output.batched and not last.output.batched)
    return node.kind in _FUSIBLE and node.kind != "gather" and is_alike and not is_step


def _stays_open(node: Node) -> bool:
    if node.kind == "reduce":
        return _sums_rows(node.inputs[0], node.output)
    return node.kind in _FUSIBLE


def _sums_rows(source: Tensor, result: Tensor) -> bool:
    kept = [size for size in result.shape if size != 1]
    is_trailing = [size for size in source.shape if size != 1][: len(kept)] == kept
    return is_trailing and source.elements <= LONGEST_ROW * result.elements
