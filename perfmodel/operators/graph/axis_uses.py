"""Follows each axis of an input through a graph, to find those along which samples never meet."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from perfmodel.operators.graph.graph import MATRIX_KINDS, Node, Shape, Tensor


class _Run(NamedTuple):
    """An axis of the input, or a factor of it, that lies along `axis` of another tensor, `stride` positions apart."""

    source_axis: int
    axis: int
    stride: int
    size: int


class AxisUses:
    """What the operators do with the input's axes of more than one element.

    Only sure signs count: an axis that cannot be followed any further is in none of the sets.
    """

    def __init__(self, nodes: Sequence[Node], source: Tensor, weights: Sequence[Tensor]) -> None:
        self.mixed = set[int]()
        """Features that meet a weight, an image's channels and pixels, attention's tokens, or a recurrence's steps."""
        self.rows = set[int]()
        """Those that a product repeats its work along."""
        self.samples = set[int]()
        """Those that convolution, attention or a recurrence takes for its batch."""
        axes = {axis for axis, size in enumerate(source.shape) if size > 1}
        self._runs = {source: {_Run(axis, axis, 1, source.shape[axis]) for axis in axes}}
        self._weights, self._picks = set(weights), dict[Tensor, dict[int, Tensor]]()
        """For what comes from single positions along some axes, the slice that picked each."""
        self._softmaxed = set[Tensor]()
        for node in nodes:
            if len(source.shape) - len(self.mixed) < 2 and axes - self.mixed <= self.samples:
                break
            self._follow(node)

    def _follow(self, node: Node) -> None:
        if node.kind in ("view", "cast", "pointwise") and node.inputs and node.inputs[0] in self._weights:
            self._weights.update(node.outputs if node.inputs[0].elements >= node.output.elements else ())
        is_step = node.kind in ("view", "cast", "pointwise", "copy") and not self._softmaxed.isdisjoint(node.inputs[:1])
        self._softmaxed.update(node.outputs if node.op == "softmax" or is_step else ())
        if self._picks:
            self._follow_picks(node)
        if any(each in self._runs for each in node.inputs):
            runs = {run for run in self._results(node) if run.source_axis not in self.mixed}
            self._runs |= {node.output: runs} if runs else {}
            self._weights.discard(node.output)

    def _follow_picks(self, node: Node) -> None:
        """Where what comes from two positions is combined element by element, the axis is that of an unrolled loop."""
        picks = dict[int, Tensor]()
        for axis, pick in (item for each in node.inputs for item in self._picks.get(each, {}).items()):
            if picks.setdefault(axis, pick) is not pick and node.kind == "pointwise" and node.output.elements > 1:
                self.mixed.add(axis)
        self._picks |= {node.output: picks} if picks else {}

    def _along(self, tensor: Tensor, axes: Sequence[int]) -> set[int]:
        wanted = {axis % max(len(tensor.shape), 1) for axis in axes}
        return {run.source_axis for run in self._runs.get(tensor, ()) if run.axis in wanted}

    def _results(self, node: Node) -> Iterator[_Run]:
        first, shape = node.inputs[0], node.output.shape
        runs = self._runs.get(first, set())
        if node.op == "permute":
            yield from (run._replace(axis=node.detail.index(run.axis)) for run in runs)
        elif node.op == "reshape" and first.elements == node.output.elements:
            yield from (part for run in runs for part in _reshaped(run, first.shape, shape))
        elif node.op == "matmul":
            yield from self._product(node)
        elif node.kind == "gather" and len(node.inputs) > 1 and first not in self._runs:
            yield from self._unmoved(node.inputs[1], shape, 0)
        else:
            self._note_use(node, first)
            is_broadcast = node.kind == "pointwise" or node.op == "expand"
            for each in node.inputs[: 1 if node.kind in (*MATRIX_KINDS, "gather") else None]:
                yield from self._unmoved(each, shape, len(shape) - len(each.shape) if is_broadcast else 0)

    def _note_use(self, node: Node, first: Tensor) -> None:
        rank, shape = len(first.shape), node.output.shape
        if node.kind == "convolution" and node.inputs[1] not in self._runs:
            self.mixed |= self._along(first, range(1 if node.detail.count == 1 else 2, rank))
            self.samples |= self._along(first, [0])
        elif node.kind == "attention":
            tokens_axis = -3 if node.op == "tokens_first_attention" else -2
            for each in node.inputs[:3]:
                self.mixed |= self._along(each, [tokens_axis, -1])
                self.samples |= self._along(each, range(len(each.shape) + tokens_axis))
        elif node.op == "steps":
            self.mixed |= self._along(first, [node.detail])
            self.samples |= self._along(first, [axis for axis in range(rank - 1) if axis != node.detail])
        elif node.op == "slice" and len(shape) == rank:
            picked = self._along(first, [axis for axis in range(rank) if shape[axis] == 1])
            if picked:
                self._picks[node.output] = self._picks.get(first, {}) | dict.fromkeys(picked, node.output)

    def _unmoved(self, tensor: Tensor, shape: Shape, shift: int) -> Iterator[_Run]:
        """The runs along axes that keep their size. Where axes come or go, only those before the first change."""
        is_aligned = len(tensor.shape) + shift == len(shape)
        for run in self._runs.get(tensor, ()):
            first, axis = run.axis if is_aligned else 0, run.axis + shift
            if axis >= 0 and tensor.shape[first : run.axis + 1] == shape[first + shift : axis + 1]:
                yield run._replace(axis=axis)

    def _product(self, node: Node) -> Iterator[_Run]:
        """Its operands are [count, m, k] and [count, k, n], perhaps without the count."""
        left, right = node.inputs[:2]
        for own, other, summed, free in ((left, right, -1, -2), (right, left, -2, -1)):
            terms, rank = self._along(own, [summed]), len(own.shape)
            # Attention in pieces has a softmax of stacked scores, or the same tokens on both of their axes.
            is_attention = own in self._softmaxed and rank > 2 and other not in self._weights
            scores = self._along(own, [summed, free]) if is_attention else terms & self._along(own, [free])
            self.mixed |= terms if other in self._weights else scores
            self.samples |= self._along(own, range(rank - 2)) if is_attention or scores else set()
            self.rows |= self._along(own, [*range(rank - 2), free])
            yield from (run for run in self._runs.get(own, ()) if run.axis != rank + summed)


def _reshaped(run: _Run, shape: Shape, new_shape: Shape) -> Iterator[_Run]:
    start, stride = run.stride * math.prod(shape[run.axis + 1 :]), 1
    for axis in reversed(range(len(new_shape))):
        low, high = max(start, stride), min(start * run.size, stride * new_shape[axis])
        if high > low and not (high % low or low % stride or low % start):
            yield _Run(run.source_axis, axis, low // stride, high // low)
        stride *= new_shape[axis]
