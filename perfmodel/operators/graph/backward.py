"""Turns a forward pass into a step of training: the loss's gradient, the backward pass and the optimiser."""

from collections.abc import Sequence
from typing import Any, TypeVar

from perfmodel.operators.graph.gradient_paths import needing_gradients, shares_of_trips
from perfmodel.operators.graph.graph import Carry, Flow, Kind, Node, Product, Tensor, Work
from perfmodel.operators.graph.vector_work import NORM, ONE_OP

Size = TypeVar("Size")
OPTIMIZER_STATES = {"none": 0, "sgd": 1, "adam": 2}
"""The values that each keeps for a parameter: SGD's momentum, or Adam's two moments."""
_OPTIMIZER_OPS_PER_STATE = 6.0
_KEEP_THEIR_RESULT = ("relu", "sigmoid", "logistic", "tanh", "exp", "sqrt", "rsqrt", "softmax", "log_softmax")
_PASS_THE_GRADIENT_ON = ("add", "sub", "sum", "bias", "cat", "concat", "concatenate", "stack")


def training_step(
    nodes: Sequence[Node], sources: Sequence[Tensor], outputs: Sequence[Tensor], optimizer: str
) -> tuple[list[Node], list[Tensor], list[Tensor]]:
    """Return the nodes, the optimiser's state, and the step's results."""
    forward = [part for node in nodes for part in _with_batch_statistics(node)]
    backward = _Backward(forward, sources, outputs)
    totals = {each: total for each in sources if (total := backward.total(each)) is not None}
    trained = [each for each in totals if each.role == "weight"]
    if not trained or not OPTIMIZER_STATES[optimizer]:
        return forward + backward.nodes, [], list(totals.values())
    gradients, of_inputs = [totals.pop(each) for each in trained], totals.values()
    count = sum(each.elements for each in gradients)
    states = [Tensor((count,), "fp32", "buffer") for _ in range(OPTIMIZER_STATES[optimizer])]
    updated = [Tensor((count,), each.dtype, "buffer") for each in (trained[0], *states)]
    work = Work(_OPTIMIZER_OPS_PER_STATE * len(states))
    step = Node(
        "optimizer", "pointwise", optimizer, (*trained, *gradients, *states), tuple(updated), work, backward=True
    )
    return [*forward, *backward.nodes, step], states, [*updated, *of_inputs]


def gradient_sizes(m: Size, n: Size, k: Size) -> tuple[tuple[Size, Size, Size], tuple[Size, Size, Size]]:
    """The m, n and k of the products that give the gradients of a product's left and right operands."""
    return (m, k, n), (k, n, m)


def with_dropout(nodes: Sequence[Node]) -> list[Node]:
    """In training, dropout runs, and keeps its mask."""
    return [
        node._replace(kind="pointwise", outputs=(node.output, node.output.like(dtype="bool")), detail=Work(4.0))
        if node.op == "dropout"
        else node
        for node in nodes
    ]


def _with_batch_statistics(node: Node) -> list[Node]:
    """In training, a batch norm first reads its whole input for each channel's mean and variance."""
    if node.op != "batch_norm":
        return [node]
    image = node.inputs[0]
    moments = Tensor((2, *image.shape[1:2]), "fp32")
    statistics = node._replace(kind="reduce", op="moments", inputs=(image,), outputs=(moments,), detail=Work(3.0))
    return [statistics, node._replace(inputs=(*node.inputs, moments))]


class _Backward:
    """Gradients belong to storage, so views need none of their own. A node reads the tensors that it saved."""

    def __init__(self, forward: Sequence[Node], sources: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self.nodes, self._flow, self._parts = list[Node](), Flow(forward, outputs), dict[Tensor, list[Tensor]]()
        self._needing = needing_gradients(forward, sources, outputs)
        self._shares = shares_of_trips(forward, self._needing)
        self._node = Node("loss", "pointwise", "loss", (), ())
        for output in (each for each in outputs if each in self._needing):
            self._give(output, self._add("pointwise", [output], output, NORM))
        for self._node in reversed(forward):
            if self._node.kind == "view" and self._node.op in ("collect", "update"):
                self._through_loop()
            elif self._node.kind != "view" and (gradients := [*filter(None, map(self.total, self._node.outputs))]):
                self._differentiate(self._node, gradients[0])
        self._node = Node("gradients", "pointwise", "add", (), ())

    def total(self, storage: Tensor) -> Tensor | None:
        """Gradients of slices that together make up the tensor are joined, and any others added up."""
        if not (parts := self._parts.pop(storage, None)):
            return None
        node, self._node = self._node, self._node._replace(op="accumulate")
        whole = [each for each in parts if each.elements >= storage.elements]
        if slices := [each for each in parts if each.elements < storage.elements]:
            whole.append(self._add("copy", slices, storage, Work(), strided=True))
        total = whole[0]
        for part in whole[1:]:
            total = self._add("pointwise", [total, part], storage, ONE_OP)
        self._node = node
        return total

    def _add(self, kind: Kind, inputs: Sequence[Tensor], like: Tensor, detail: Any, strided: bool = False) -> Tensor:
        node, result = self._node, like.like()
        op = node.op if kind == "unknown" or node.op == "accumulate" else f"{node.op}_gradient"
        name = f"{node.name} (backward)"
        self.nodes.append(Node(name, kind, op, tuple(inputs), (result,), detail, node.repeats, strided, True))
        return result

    def _give(self, tensor: Tensor, gradient: Tensor) -> None:
        """An operand that was broadcast gets the sum of its copies' gradients."""
        if tensor not in self._needing:
            return
        elements = self._flow.distinct_elements(tensor)
        if gradient.elements > elements or (gradient.batched and not self._flow.storage(tensor).batched):
            summed = Tensor((elements,), tensor.dtype, batched=self._flow.storage(tensor).batched)
            gradient = self._add("reduce", [gradient], summed, ONE_OP)
        self._parts.setdefault(self._flow.storage(tensor), []).append(gradient)

    def _through_loop(self) -> None:
        """What a loop collects, or what is written into another tensor, has its share of that tensor's gradient."""
        if self._node.op == "collect":
            gradient, written = self.total(self._node.output), self._node.inputs
            if isinstance(self._node.detail, Carry):
                written, is_read_again = written[:1], written[1] in self._needing
                if gradient is None and is_read_again:  # it comes from the next trip alone
                    gradient = written[0].like()
        else:
            gradient = next(iter(self._parts.get(self._flow.storage(self._node.output), ())), None)
            written = tuple(
                each for each in self._node.inputs[1:] if self._flow.storage(each) not in self._flow.readers
            )
        for tensor in (each for each in written if gradient is not None and each in self._needing):
            assert gradient is not None
            self._give(tensor, self._sliced(gradient, tensor))

    def _sliced(self, gradient: Tensor, like: Tensor) -> Tensor:
        part = gradient.like(like.shape)
        self.nodes.append(Node(self._node.name, "view", "slice", (gradient,), (part,), backward=True))
        return part

    def _differentiate(self, node: Node, gradient: Tensor) -> None:
        wanted, op = [each for each in node.inputs if each in self._needing], node.op.lower()
        if node.kind in ("product", "convolution"):
            self._product(node, gradient)
        elif node.kind == "attention":
            self._add("attention", [*node.inputs[:3], gradient, node.output], node.inputs[0], node.detail)
            self.nodes[-1] = self.nodes[-1]._replace(outputs=tuple(each.like() for each in node.inputs[:3]))
            for tensor, own in zip(node.inputs, self.nodes[-1].outputs, strict=False):
                self._give(tensor, own)
        elif op in _PASS_THE_GRADIENT_ON and node.kind != "reduce":
            for tensor in wanted:
                self._give(tensor, self._sliced(gradient, tensor) if node.kind == "copy" else gradient)
        elif op == "batch_norm" or (node.kind == "norm" and op not in _KEEP_THEIR_RESULT):
            self._norm(node, gradient, wanted)
        elif node.kind in ("pointwise", "norm"):
            for tensor in wanted:
                result = self._add(
                    node.kind, [gradient, *self._saved(node, tensor)], node.output, node.detail, node.strided
                )
                self._give(tensor, result)
        else:
            saved = node.outputs[1:] if node.kind == "pool" else node.inputs if node.kind == "unknown" else ()
            kind: Kind = "copy" if node.kind in ("reduce", "gather") else node.kind
            for tensor in wanted[: 1 if node.kind == "cast" else None]:
                self._give(tensor, self._add(kind, [gradient, *saved], tensor, node.detail, node.strided))

    def _saved(self, node: Node, tensor: Tensor) -> Sequence[Tensor]:
        if node.op.lower() in _KEEP_THEIR_RESULT:
            return [node.output]
        if node.op == "dropout":
            return node.outputs[1:]
        return (
            [each for each in node.inputs if each is not tensor] if node.op.lower() in ("mul", "div") else node.inputs
        )

    def _norm(self, node: Node, gradient: Tensor, wanted: Sequence[Tensor]) -> None:
        """One pass over the gradient and the saved input for the scale and the shift, and one for the input."""
        source, sums = node.inputs[0], list[Tensor]()
        if scales := [each for each in wanted if each is not source]:
            sums.append(self._add("reduce", [gradient, source], scales[0], Work(4.0), node.strided))
            for scale in scales:
                self._give(scale, self._sliced(sums[0], scale))
        if source in wanted:
            inputs = [gradient, source, *sums * (node.kind != "norm")]
            self._give(source, self._add(node.kind, inputs, source, NORM))

    def _product(self, node: Node, gradient: Tensor) -> None:
        """Each operand's gradient takes as many operations as the product itself."""
        left, right, *biases = node.inputs
        count, m, n, k, taps = node.detail
        to_left, to_right = (Product(count, *each) for each in gradient_sizes(m, n, k))
        if node.kind == "convolution":  # each pixel of the input meets only the taps of its phase of the stride
            phases = min(max(left.elements * taps / (count * m * k), 1), taps)
            to_left = Product(count, m * phases, k / taps, n * taps / phases, taps / phases)
        if left in self._needing:
            self._operand_gradient(left, [gradient, right], to_left)
        if right in self._needing:
            self._operand_gradient(right, [left, gradient], to_right)
        for bias in (each for each in biases if each in self._needing):
            self._give(bias, gradient)

    def _operand_gradient(self, operand: Tensor, inputs: Sequence[Tensor], sizes: Product) -> None:
        gradient = self._add(self._node.kind, inputs, operand, sizes, self._node.strided)
        self.nodes[-1] = self.nodes[-1]._replace(repeats=round(self._node.repeats * self._shares.get(operand, 1.0)))
        self._give(operand, gradient)
