"""Gives every tensor the type in which it would run, and adds the casts of mixed precision."""

import dataclasses
from collections.abc import Sequence

from perfmodel.core.dtypes import element_bytes
from perfmodel.operators.graph.graph import MATRIX_KINDS, Network, Node, Tensor

MIXED = {"amp_fp16": "fp16", "amp_bf16": "bf16"}
_IN_FP32 = frozenset(
    """acos asin cosh cumprod cumsum erfinv exp expm1 group_norm layer_norm linalg_vector_norm log log10
    log1p log2 log_softmax logsumexp norm pow prod reciprocal rsqrt sinh softmax softplus sum tan""".split()
)
"""The operators that PyTorch's autocast runs in 32 bits on a GPU, as its documentation lists them."""
_TAKE_HALVES = ("softmax", "log_softmax", "sum", "prod", "cumsum", "cumprod", "norm", "linalg_vector_norm")
"""Of those, the ones that read 16 bits and write 32, with no cast before them."""


def with_types(network: Network, nodes: Sequence[Node], dtype: str | None) -> tuple[list[Node], dict[Tensor, Tensor]]:
    """Return the nodes on tensors of their own, which later passes may change, and each old tensor's new one."""
    typing = _Typing(dtype)
    for tensor in network.sources:
        typing.of(tensor)
    for node in nodes:
        typing.add(node)
    return typing.nodes, typing.tensors


class _Typing:
    def __init__(self, dtype: str | None) -> None:
        self.nodes, self.tensors, self._narrow_weights = list[Node](), dict[Tensor, Tensor](), dict[Tensor, Tensor]()
        self._half, self._weights = MIXED.get(dtype or ""), "fp32" if dtype in MIXED else dtype
        is_weight_only = self._weights is not None and element_bytes(self._weights) < 1
        self._activations = "bf16" if is_weight_only else self._weights

    def of(self, tensor: Tensor, dtype: str | None = None) -> Tensor:
        if tensor not in self.tensors:
            is_matrix = tensor.role == "weight" and len(tensor.shape) > 1
            asked = dtype or (self._weights if is_matrix else self._activations)
            self.tensors[tensor] = dataclasses.replace(
                tensor, dtype=asked if asked and tensor.is_float else tensor.dtype
            )
        return self.tensors[tensor]

    def add(self, node: Node) -> None:
        inputs, result_type = [self.of(each) for each in node.inputs], None
        if node.kind == "view" and node.inputs[0].is_float:
            result_type = inputs[0].dtype
        elif self._half is not None:
            inputs, result_type = self._autocast(node, inputs, self._half)
        outputs = tuple(self.of(each, result_type) for each in node.outputs)
        if node.kind == "cast" and inputs[0].dtype == outputs[0].dtype:
            node = node._replace(kind="view", op="update")
            inputs = inputs[:1]
        self.nodes.append(node._replace(inputs=tuple(inputs), outputs=outputs))

    def _autocast(self, node: Node, inputs: list[Tensor], half: str) -> tuple[list[Tensor], str | None]:
        """Products run in 16 bits, and weights stay in 32. Most other operators take the type of their widest input."""
        floats = [each for each in inputs if each.is_float and each.shape]
        if node.kind in MATRIX_KINDS:
            return [self._cast(node, each, half) for each in inputs], half
        if node.op in _IN_FP32:
            return inputs if node.op in _TAKE_HALVES else [self._cast(node, each, "fp32") for each in inputs], "fp32"
        if not floats:
            return inputs, None
        if node.kind == "cast" and node.op != "type_as" and node.inputs[0].is_float:
            return inputs, node.output.dtype
        leading = floats[-1:] if node.op == "type_as" else floats[:1] if node.op == "batch_norm" else floats
        return inputs, max(leading, key=lambda each: each.width_bytes).dtype

    def _cast(self, user: Node, tensor: Tensor, dtype: str) -> Tensor:
        """Autocast keeps a weight's cast for the rest of the pass, and repeats any other for each use."""
        if not tensor.is_float or tensor.dtype == dtype:
            return tensor
        if tensor in self._narrow_weights:
            return self._narrow_weights[tensor]
        result = tensor.like(dtype=dtype)
        self.nodes.append(Node(user.name, "cast", "cast", (tensor,), (result,), repeats=user.repeats))
        self._narrow_weights |= {tensor: result} if tensor.role == "weight" else {}
        return result
