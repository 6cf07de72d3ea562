"""Decides which axis of a network's inputs is the batch, and which inputs all samples share."""

from collections.abc import Mapping, Sequence

from perfmodel.core.errors import InputError
from perfmodel.operators.graph.axis_uses import AxisUses
from perfmodel.operators.graph.graph import Batch, Node, Tensor


class Inputs:
    """The main input is the first that has a named batch, or else the first of several axes that is not broadcast."""

    def __init__(self, nodes: Sequence[Node], sources: Sequence[Tensor], named_axes: Mapping[Tensor, int]) -> None:
        self._nodes, self._weights = nodes, [each for each in sources if each.role in ("weight", "buffer")]
        self._all = [each for each in sources if each.role == "input" and each.shape]
        self._broadcast = _broadcast_inputs(nodes, self._all) if len(self._all) > 1 else set()
        self._named = {each: named_axes[each] for each in self._all if each in named_axes}
        matrices = [each for each in self._all if len(each.shape) > 1]
        self._leading = [each for each in matrices if each not in self._broadcast] or matrices
        self._main = next(iter([*self._named, *self._leading, *self._all]), Tensor((), "bool"))

    def batch_along(self, axis: int, reason: str, doubt: str = "") -> Batch:
        if axis >= len(self._main.shape):
            raise InputError(f"batch_axis is {axis}, but the input {_described(self._main)} has no such axis.")
        return Batch(max(self._main.shape[axis], 1), self._main.name, axis, reason, doubt)

    def inferred_batch(self) -> Batch:
        """The batch is the axis that the file names so, or else the first along which no operator mixes elements."""
        main, shape = self._main, self._main.shape
        if main in self._named:
            return self.batch_along(self._named[main], "as the file names it")
        uses = AxisUses(self._nodes, main, self._weights)
        if len(shape) < 2 and 0 not in uses.rows - uses.mixed:
            return Batch(1, main.name)
        later = sorted((uses.rows | uses.samples) - uses.mixed - {0})
        others = [each for each in self._leading if each is not main]
        if 0 in uses.mixed or self._is_one_step(uses, later, others):
            later = [axis for axis in later if axis in uses.samples] or later
            if not (axes := later or [axis for axis, size in enumerate(shape) if size == 1]):
                return Batch(1, main.name)
            axis, reason = axes[0], "since the operators take axis 0 for steps or features"
            rivals = [each for each in axes if shape[each] != shape[axis]]
            doubt = f"axes {axis} and {rivals[0]} of {_described(main)} could each be the batch" if rivals else ""
        else:
            axis, doubt = 0, ""
            reason = f"as is usual, though the operators would allow axis {later[0]} too" if later else ""
        if not doubt and (unlike := [each for each in others if shape[axis] not in each.shape]):
            doubt = f"the inputs {_described(main)} and {_described(unlike[0])} do not agree on a batch"
        return self.batch_along(axis, reason, doubt)

    def _is_one_step(self, uses: AxisUses, later: Sequence[int], others: Sequence[Tensor]) -> bool:
        """Whether a first axis of one element is a single step of a model whose steps come first."""
        if self._main.shape[0] != 1 or later != [1] or 1 not in uses.samples or len(self._main.shape) != 3:
            return False
        recurs_once = any(node.op == "steps" and node.output.shape[node.detail] == 1 for node in self._nodes)
        return recurs_once or any(each.shape[0] > 1 and each.shape[1] == self._main.shape[1] for each in others)

    def growing(self, batch: Batch) -> list[Tensor]:
        """All inputs but those that are broadcast along the batch, such as a table of positions or one mask for all."""

        def is_shared(each: Tensor) -> bool:
            if each is self._main or each in self._named or each not in self._broadcast or batch.axis is None:
                return False
            return bool(self._named and each.shape[0] == 1) or batch.size not in each.shape[: batch.axis + 1]

        return [each for each in self._all if not is_shared(each)]


def _described(tensor: Tensor) -> str:
    return f"{tensor.name} {list(tensor.shape)}".lstrip()


def _broadcast_inputs(nodes: Sequence[Node], inputs: Sequence[Tensor]) -> set[Tensor]:
    """Return the inputs from which alone comes a tensor that is repeated to match one that comes from other inputs."""
    origins: dict[Tensor, Tensor | None] = {each: each for each in inputs}
    """None for a tensor that comes from several."""
    repeated, found = set[Tensor](), set[Tensor | None]()
    for node in nodes:
        if not (read := [each for each in node.inputs if each in origins]):
            continue
        own = {origins[each] for each in read}
        origins |= dict.fromkeys(node.outputs, origins[read[0]] if len(own) == 1 else None)
        if node.kind in ("view", "cast") and (node.op == "expand" or node.inputs[0] in repeated):
            repeated.add(node.output)
        elif node.op == "reshape" and (1, *node.inputs[0].shape) == node.output.shape:
            repeated.add(node.output)  # as JAX broadcasts to a batch of one
        elif len(own) > 1:
            lesser = _lesser_operands(node, origins, repeated)
            found |= {origins[each] for each in read if each in lesser} - {origins[e] for e in read if e not in lesser}
    return {each for each in inputs if each in found}


def _lesser_operands(node: Node, origins: Mapping[Tensor, Tensor | None], repeated: set[Tensor]) -> Sequence[Tensor]:
    """Of a node that joins several inputs, the operands that say less of the batch than the others do."""
    if node.kind == "attention":
        return node.inputs[3:]
    if node.op == "gates":  # a recurrence's first state, and its product
        return node.inputs[::2]
    if node.kind in ("pointwise", "copy"):
        is_pointwise = node.kind == "pointwise"
        return [each for each in node.inputs if each in repeated or (is_pointwise and each.shape != node.output.shape)]
    first, second = [*(origins.get(each) for each in node.inputs), None][:2]
    if first is None or second is None:
        return ()
    if node.kind == "gather":  # a table in which all of another input is looked up
        return node.inputs[:1] if node.inputs[1].elements == second.elements else ()
    if node.op == "matmul" and node.detail.count == 1 and 2 in (ranks := {len(first.shape), len(second.shape)}):
        return [node.inputs[len(second.shape) == 2]] if max(ranks) > 2 else ()  # one matrix for a whole stack
    return ()
