"""How each kind of software turns a graph into kernels. `software.graph_rules` names one."""

from collections.abc import Sequence
from typing import NamedTuple

from perfmodel.operators.graph.graph import Node, Tensor, Work, downstream
from perfmodel.operators.graph.vector_work import ONE_OP


class Rules(NamedTuple):
    fuses: bool
    """Whether element-wise work and reductions share kernels, and convolutions get their channels last."""
    whole_graph: bool
    """Whether the compiler also writes the products. It then gives them epilogues, folds constants and batch norms,
    fuses attention that is written in pieces, and chooses layouts that need no copy."""


RULES = {"fusing": Rules(True, True), "torch-compile": Rules(True, False), "torch-eager": Rules(False, False)}


def inductor_turns_channels_last(nodes: Sequence[Node]) -> bool:
    """torch.compile does so unless grouped convolutions, which lose by it, do over a third of all convolving."""
    products = [node.detail for node in nodes if node.kind == "convolution"]
    grouped = sum(each.operations for each in products if each.count > 1 and each.k > each.taps)
    return 3 * grouped <= sum(each.operations for each in products)


def as_pytorch_launches(nodes: Sequence[Node], *, fuses: bool, training: bool) -> list[Node]:
    """Split the operators for which PyTorch on a GPU launches more than one kernel, or writes more than the result."""
    launched = list[Node]()
    for node in nodes:
        if node.kind == "convolution" and len(node.inputs) > 2:
            unbiased = node.output.like()
            launched.append(node._replace(inputs=node.inputs[:2], outputs=(unbiased,)))
            inputs = (unbiased, node.inputs[2])
            launched.append(node._replace(kind="pointwise", op="bias", inputs=inputs, detail=ONE_OP, strided=True))
        elif node.op == "group_norm":
            moments = Tensor(node.output.shape[:2], "fp32", batched=node.output.batched)
            reduced = node._replace(kind="reduce", op="moments", inputs=node.inputs[:1], outputs=(moments,))
            launched += [reduced._replace(detail=Work(3.0)), node._replace(inputs=(*node.inputs, moments))]
        elif node.op == "max_pool" and (training or not fuses):
            launched.append(node._replace(outputs=(node.output, node.output.like(dtype="int64"))))
        else:
            launched.append(node)
    return [node._replace(strided=node.strided and (not fuses or node.kind == "convolution")) for node in launched]


def with_constants_folded(nodes: Sequence[Node]) -> list[Node]:
    """What depends on no input is worked out once, by the compiler, and is then a constant itself."""
    varying = downstream(nodes, (each for node in nodes for each in node.inputs if each.role == "input"))
    if not varying:
        return list(nodes)
    kept = list[Node]()
    for node in nodes:
        if node.output in varying or node.kind in ("view", "unknown"):
            kept.append(node)
        else:
            for tensor in node.outputs:
                tensor.role = "buffer"
    return kept
