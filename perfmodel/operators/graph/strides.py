"""Follows each tensor's order in memory as PyTorch would, and adds the copies that it makes to change one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from perfmodel.operators.graph.graph import Node, Shape, Tensor

Strides = tuple[int, ...]


class Orders(NamedTuple):
    inputs_channels_last: bool
    convolutions_channels_last: bool
    norms_take_any: bool


def with_copies(nodes: Sequence[Node], batch: int, orders: Orders) -> list[Node]:
    """`batch` is the one that was captured."""
    layout = _Layout(batch, orders)
    for node in nodes:
        layout.add(node)
    return layout.nodes


def _dense(shape: Shape, order: Sequence[int] | None = None) -> Strides:
    """`order` lists the axes from the outermost."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order or range(len(shape))):
        strides[axis], step = step, step * max(shape[axis], 1)
    return tuple(strides)


def _channels_last(shape: Shape) -> Strides:
    return _dense(shape, (0, *range(2, len(shape)), 1) if len(shape) > 3 else None)


def _viewed(shape: Shape, strides: Strides, new_shape: Shape) -> Strides | None:
    """The strides of a reshape that needs no copy: one that splits or merges only axes which lie end to end."""
    runs = list[list[int]]()  # the elements and the innermost stride of each run of such axes, from the innermost
    for size, stride in zip(shape[::-1], strides[::-1], strict=True):
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1][0] *= size
        elif size != 1:
            runs.append([size, stride])
    found, left, stride = list[int](), 1, 1
    for size in new_shape[::-1]:
        if left == 1 and size != 1 and runs:
            left, stride = runs.pop(0)
        if not size or left % size:
            return None
        found.append(stride)
        left, stride = left // size, stride * size
    return tuple(found[::-1])


class _Layout:
    def __init__(self, batch: int, orders: Orders) -> None:
        self.nodes, self._strides = list[Node](), dict[Tensor, Strides]()
        self._batch, (self._in_inputs, self._channels_last, self._norms_take_any) = batch, orders

    def _of(self, tensor: Tensor) -> Strides:
        is_image = self._in_inputs and tensor.role == "input"
        return self._strides.get(tensor) or (_channels_last if is_image else _dense)(tensor.shape)

    def _lies_as(self, tensor: Tensor, strides: Strides) -> bool:
        return all(
            size == 1 or own == other for size, own, other in zip(tensor.shape, self._of(tensor), strides, strict=True)
        )

    def _order(self, tensor: Tensor) -> list[int]:
        strides = self._of(tensor)
        return sorted(range(len(strides)), key=lambda axis: -strides[axis] if strides[axis] else -math.inf)

    def _copied(self, user: Node, tensor: Tensor, strides: Strides) -> Tensor:
        if self._lies_as(tensor, strides):
            return tensor
        self._strides[result := tensor.like()] = strides
        self.nodes.append(
            Node(user.name, "copy", "contiguous", (tensor,), (result,), repeats=user.repeats, strided=True)
        )
        return result

    def add(self, node: Node) -> None:
        first, result = (node.inputs or node.outputs)[0], node.output
        if node.kind == "view":
            node = self._view(node, first, result)
        elif node.kind == "convolution":
            node = self._convolution(node, first, result)
        elif node.kind == "product":  # a library takes either order of a matrix, but no gaps between its elements
            inputs = (
                each
                if 1 in self._of(each)[-2:] or 1 in each.shape[-2:]
                else self._copied(node, each, _dense(each.shape))
                for each in node.inputs[:2]
            )
            node = node._replace(inputs=(*inputs, *node.inputs[2:]))
        elif node.kind == "attention" and len(result.shape) == 4:
            self._strides[result] = _dense(result.shape, (0, 2, 1, 3))
        elif node.kind == "norm" and not self._norms_take_any:
            node = node._replace(inputs=(self._copied(node, first, _dense(first.shape)), *node.inputs[1:]))
        elif node.kind in ("pointwise", "cast", "pool", "copy", "norm"):
            node = self._in_the_order_of_its_input(node, result)
        self.nodes.append(node)

    def _convolution(self, node: Node, image: Tensor, result: Tensor) -> Node:
        is_last = len(image.shape) > 3 and (self._channels_last or (self._order(image)[-1] == 1 < image.shape[1]))
        in_order = _channels_last if is_last else _dense
        self._strides[result] = in_order(result.shape)
        inputs = (self._copied(node, image, in_order(image.shape)), *node.inputs[1:])
        return node._replace(inputs=inputs, strided=not is_last)

    def _in_the_order_of_its_input(self, node: Node, result: Tensor) -> Node:
        """Only a kernel whose operands all lie alike, with none broadcast, moves several elements at a time."""
        alike = [each for each in node.inputs if len(each.shape) == len(result.shape)]
        if node.kind == "copy":  # it keeps no order but that of images with their channels last
            is_last = alike and all(self._lies_as(each, _channels_last(each.shape)) for each in alike)
            self._strides[result] = (_channels_last if is_last else _dense)(result.shape)
        elif alike:
            self._strides[result] = _dense(result.shape, self._order(max(alike, key=lambda each: each.elements)))
        if node.op == "batch_norm":
            return node._replace(strided=self._order(node.inputs[0])[-1] != 1)
        if node.kind not in ("pointwise", "cast"):
            return node
        operands = [each for each in node.inputs[: 1 if node.kind == "cast" else None] if each.elements > 1]
        is_plain = all(each.shape == result.shape and self._lies_as(each, self._of(result)) for each in operands)
        return node._replace(strided=not is_plain)

    def _view(self, node: Node, source: Tensor, result: Tensor) -> Node:
        strides, added = self._of(source), len(result.shape) - len(source.shape)
        if node.op == "permute":
            self._strides[result] = tuple(strides[axis] for axis in node.detail)
        elif node.op in ("slice", "update", "dropout", "detach", "steps") and not added:
            self._strides |= dict.fromkeys(node.outputs, strides)
        elif node.op == "expand":
            own = zip(source.shape, result.shape[added:], strides, strict=False)
            self._strides[result] = (0,) * added + tuple(stride * (size == new) for size, new, stride in own)
        elif node.op == "windows":
            self._strides[result] = (*strides, *[1] * added)[: len(result.shape)]
        elif node.op == "relabel":
            self._strides[result] = (_channels_last if node.detail and self._channels_last else _dense)(result.shape)
        elif node.op in ("reshape", "contiguous"):
            viewed = self._reshaped(source, result) if node.op == "reshape" else None
            if viewed is None and not self._lies_as(source, _dense(source.shape)):
                return node._replace(kind="copy", op="contiguous", inputs=(source,), strided=True)
            self._strides[result] = viewed or _dense(result.shape)
        return node

    def _reshaped(self, source: Tensor, result: Tensor) -> Strides | None:
        """A batch of one is taken as two, since a leading axis of one would hide the copy that any larger one needs."""
        merges = [each for each in source.shape if each > 1] != [each for each in result.shape if each > 1]
        stacks = len(result.shape) == 3 < len(source.shape) and source.shape[-2:] == result.shape[-2:]
        if (
            self._batch == 1
            and source.batched
            and source.shape[:1] == (1,)
            and (merges or (stacks and source.shape[1] > 1))
        ):
            doubled = (2 * result.shape[0], *result.shape[1:])
            return _viewed((2, *source.shape[1:]), self._of(source), doubled)
        return _viewed(source.shape, self._of(source), result.shape)
