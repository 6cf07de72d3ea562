"""Writes a graph, node by node, in the few forms that the passes know."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from perfmodel.core.errors import InputError
from perfmodel.operators.graph.graph import Carry, Kind, Node, Product, Scores, Shape, Tensor, Work
from perfmodel.operators.graph.unknowns import most_operations
from perfmodel.operators.graph.vector_work import NO_WORK, ONE_OP

MOST_NODES = 200_000
MOST_ELEMENTS = 10**15

Results = TypeVar("Results")
Labels = Sequence[Hashable]


class Builder:
    def __init__(self) -> None:
        self.nodes, self.notes = list[Node](), list[str]()
        self.name, self.repeats = "", 1.0
        """Those of the nodes that are added next."""
        self._repeating = set[Tensor]()
        """The views that repeat their elements, and so have no memory of their size."""

    def add(self, kind: Kind, op: str, inputs: Sequence[Tensor], *outputs: Tensor, detail: Any = NO_WORK) -> Tensor:
        """Return the first output."""
        if len(self.nodes) >= MOST_NODES:
            raise InputError(f"the graph has over {MOST_NODES:,} nodes, which is the limit. Predict it in parts.")
        if any(min(each.shape, default=0) < 0 or each.elements > MOST_ELEMENTS for each in (*inputs, *outputs)):
            raise InputError(f"{self.name} has a tensor with a negative size or over {MOST_ELEMENTS:.0e} elements.")
        self.nodes.append(
            Node(_printable(self.name or op), kind, _printable(op), tuple(inputs), outputs, detail, self.repeats)
        )
        return outputs[0]

    def costliest(self, branches: Sequence[Callable[[], Results]]) -> Results:
        """Build each branch of a condition, and keep the one with the most operations, or else the most results."""
        first, built, name = len(self.nodes), [], self.name
        for branch in branches:
            results, nodes = branch(), self.nodes[first:]
            del self.nodes[first:]
            operations = sum(each.repeats * most_operations(each) for each in nodes)
            elements = sum(each.repeats * each.output.elements for each in nodes if each.kind != "view")
            built.append(((operations, elements), nodes, results))
        if len({cost for cost, _, _ in built}) > 1:
            self.notes.append(f"Which branch {name} takes depends on the data. The costliest is counted.")
        _, nodes, results = max(built, key=lambda each: each[0])
        self.nodes += nodes
        return results

    def loop(
        self, trips: int, initial: Sequence[Tensor], body: Callable[[list[Tensor]], Sequence[Tensor]]
    ) -> list[Tensor]:
        """Build the body once, for all trips. It takes the carried tensors, and returns them and other results.

        Return the last of each carried tensor, and then the other results, stacked along a new first axis.
        """
        outer, self.repeats = self.repeats, self.repeats * trips
        before = [self.add("view", "collect", [each], each.like()) for each in initial]
        after = body(before)
        self.repeats = outer
        if changed := [
            (old.shape, new.shape) for old, new in zip(before, after, strict=False) if old.shape != new.shape
        ]:
            raise InputError(
                f"{self.name}: a tensor that this loop carries changes its shape, from {list(changed[0][0])} to"
                f" {list(changed[0][1])}. Export the loop unrolled, or with a tensor of its final size."
            )
        ends = zip(after, before, strict=False)
        last = [self.add("view", "collect", pair, pair[0].like(), detail=Carry(trips)) for pair in ends]
        stacked = (self.add("view", "collect", [each], each.like((trips, *each.shape))) for each in after[len(last) :])
        return [*last, *stacked]

    def steps(self, sequence: Tensor, axis: int) -> Tensor:
        """Mark the axis that a recurrence walks along, which therefore is not the batch's."""
        return self.add("view", "steps", [sequence], sequence.like(), detail=axis)

    def select(self, tensor: Tensor, axis: int) -> Tensor:
        """One position along an axis, without that axis."""
        before, after = tensor.shape[:axis], tensor.shape[axis:][1:]
        return self.view("reshape", self.view("slice", tensor, (*before, 1, *after)), (*before, *after))

    def detach(self, tensor: Tensor) -> Tensor:
        """The same values, through which no gradient passes."""
        return self.add("view", "detach", [tensor], tensor.like())

    def written_part(self, op: str, base: Tensor, elements: int, read: Sequence[Tensor], *, adds: bool) -> Tensor:
        """Write so many elements of `base` in place, and return them. The rest of it is not touched."""
        old = [self.view("slice", base, (elements,))] if adds else []
        return self.add("copy", op, [*read, *old], base.like((elements,)), detail=ONE_OP if adds else NO_WORK)

    def updated(self, op: str, base: Tensor, elements: int, read: Sequence[Tensor], *, adds: bool) -> Tensor:
        """Return `base` with so many elements changed. A compiler does so in place, unless `base` has to be made."""
        if base in self._repeating:
            return self.add("copy", op, [base, *read], base.like(), detail=ONE_OP if adds else NO_WORK)
        return self.add("view", "collect", [self.written_part(op, base, elements, read, adds=adds), base], base.like())

    def unpacked(self, packed: Tensor, shape: Shape, dtype: str) -> Tensor:
        """The matrix of narrow weights that is stored, several to an element, in `packed`."""
        if packed.role == "result":
            return self.add("cast", "unpack", [packed], Tensor(shape, dtype))
        packed.shape, packed.dtype, packed.role = shape, dtype, "weight"
        return packed

    def view(self, op: str, tensor: Tensor, shape: Shape) -> Tensor:
        """A `reshape`, a `slice`, an `expand` or overlapping `windows`."""
        made = tensor if shape == tensor.shape else self.add("view", op, [tensor], tensor.like(shape))
        if made is not tensor and (op == "expand" or tensor in self._repeating):
            self._repeating.add(made)
        return made

    def permute(self, tensor: Tensor, axes: Sequence[int]) -> Tensor:
        order = tuple(axis % len(tensor.shape) for axis in axes)
        if order == tuple(range(len(order))):
            return tensor
        return self.add("view", "permute", [tensor], tensor.like(tuple(tensor.shape[at] for at in order)), detail=order)

    def cast(self, tensor: Tensor, dtype: str) -> Tensor:
        return tensor if dtype == tensor.dtype else self.add("cast", "cast", [tensor], tensor.like(dtype=dtype))

    def contract(
        self, left: Tensor, right: Tensor, labels: tuple[Labels, Labels, Labels], dtype: str, *bias: Tensor
    ) -> Tensor:
        """A product, given a label for each axis of both operands and of the result, as in Einstein's notation."""
        sizes: dict[Hashable, int] = {}
        for label, size in (*zip(labels[0], left.shape, strict=True), *zip(labels[1], right.shape, strict=True)):
            sizes[label] = size if sizes.get(label, 1) == 1 else sizes[label]
        (left, on_left), (right, on_right) = (
            self._only_needed_axes(tensor, own, sizes, {*other, *labels[2]})
            for tensor, own, other in ((left, labels[0], labels[1]), (right, labels[1], labels[0]))
        )
        shared = [label for label in on_left if label in on_right]
        stacked, summed = [each for each in shared if each in labels[2]], [e for e in shared if e not in labels[2]]
        rows, columns = ([label for label in own if label not in shared] for own in (on_left, on_right))
        count, m, n, k = (math.prod(sizes[label] for label in part) for part in (stacked, rows, columns, summed))
        lead = (count,) * bool(stacked)
        left = self.view("reshape", self.permute(left, [*map(on_left.index, stacked + rows + summed)]), (*lead, m, k))
        right = self.permute(right, [*map(on_right.index, stacked + summed + columns)])
        operands = [left, self.view("reshape", right, (*lead, k, n)), *bias]
        result = self.add("product", "matmul", operands, Tensor((*lead, m, n), dtype), detail=Product(count, m, n, k))
        made = stacked + rows + columns
        result = self.view("reshape", result, tuple(sizes[label] for label in made))
        return self.permute(result, [*map(made.index, labels[2])])

    def _only_needed_axes(
        self, tensor: Tensor, labels: Labels, sizes: dict[Hashable, int], elsewhere: set[Hashable]
    ) -> tuple[Tensor, list[Hashable]]:
        """Without the axes that are broadcast, and summed over those that no other tensor has."""
        axes = zip(labels, tensor.shape, strict=True)
        kept = list(dict.fromkeys(label for label, size in axes if size == sizes[label] and label in elsewhere))
        shape = tuple(sizes[label] for label in kept)
        if math.prod(shape) < tensor.elements:
            return self.add("reduce", "sum", [tensor], tensor.like(shape), detail=ONE_OP), kept
        return self.view("reshape", tensor, shape), kept

    def matmul(self, left: Tensor, right: Tensor, dtype: str, *bias: Tensor) -> Tensor:
        """As NumPy's: leading axes are broadcast, and either operand may be a vector."""
        rows, columns = ["m"][: len(left.shape) - 1], ["n"][: len(right.shape) - 1]
        lead_left, lead_right = (range(2 - len(each.shape), 0) for each in (left, right))
        labels = (
            [*lead_left, *rows, "k"],
            [*lead_right, "k", *columns],
            [*max(lead_left, lead_right, key=len), *rows, *columns],
        )
        return self.contract(left, right, labels, dtype, *bias)

    def grouped_matmul(self, inputs: Sequence[Tensor], result: Tensor, groups: int, m: int, n: int, k: int) -> Tensor:
        """A product whose `m` rows are shared out among `groups` matrices of [k, n]. The shares are taken as equal."""
        return self.add("product", "grouped_matmul", inputs, result, detail=Product(groups, m / max(groups, 1), n, k))

    def triangular_solve(self, triangles: Tensor, sides: Tensor, result: Tensor) -> Tensor:
        """Substitution has the operations of a product with half of the square matrix's terms."""
        count, side = math.prod(result.shape[:-2]), triangles.shape[-1]
        sizes = Product(count, side, result.elements / max(count * side, 1), side / 2)
        return self.add("product", "triangular_solve", [triangles, sides], result, detail=sizes)

    def einsum(self, equation: str, operands: Sequence[Tensor], result: Tensor, path: Sequence[int] = ()) -> Tensor:
        """Contract the operands from left to right, or in the order of `path`.

        That lists pairs of positions, as opt_einsum does: both leave the list, and their product joins its end.
        """
        given, arrow, wanted = equation.replace(" ", "").partition("->")
        labels = [_labels(term, len(each.shape)) for term, each in zip(given.split(","), operands, strict=True)]
        once = "..." * ("..." in given) + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
        final = _labels(wanted if arrow else once, len(result.shape))
        tensor, own = operands[0], labels[0]
        if len(operands) == 1 and len(own) == len(final):
            return self.permute(tensor, [*map(own.index, final)])
        if len(operands) == 1:
            return self.add("reduce", "sum", operands, result, detail=ONE_OP)
        waiting, pairs = list(zip(operands, labels, strict=True)), zip(path[::2], path[1::2], strict=True)
        while len(waiting) > 1:
            first, second = sorted(next(pairs, (0, 1)))
            (right, on_right), (left, on_left) = waiting.pop(second), waiting.pop(first)
            later = {*final, *(label for _, others in waiting for label in others)}
            kept = [label for label in dict.fromkeys(on_left + on_right) if label in later] if waiting else final
            product = self.contract(left, right, (on_left, on_right, kept), result.dtype)
            waiting.insert(len(waiting) if path else 0, (product, kept))
        return waiting[0][0]

    def convolution(self, inputs: Sequence[Tensor], result: Tensor, groups: int, *, transposed: bool = False) -> Tensor:
        """Of [batch, channels, ...] with [outputs, inputs / groups, ...], whose first two axes a transposed one swaps.

        A transposed convolution is taken phase by phase, so that it multiplies none of the zeros of its stride.
        """
        image, weights = inputs[:2]
        if len(image.shape) < len(weights.shape):  # one image, without an axis for the batch
            inputs = [self.view("reshape", image, (1, *image.shape)), *inputs[1:]]
            made = self.convolution(inputs, result.like((1, *result.shape)), groups, transposed=transposed)
            return self.view("reshape", made, result.shape)
        taps = math.prod(weights.shape[2:])
        ins, outs = (weights.shape[0] // groups, weights.shape[1]) if transposed else (weights.shape[1], 0)
        outs = outs or weights.shape[0] // groups
        pixels = result.elements / max(groups * outs, 1)
        if transposed:
            source_pixels = image.elements / max(groups * ins, 1)
            phases = min(max(pixels / max(source_pixels, 1), 1), taps)
            product = Product(groups, source_pixels * phases, outs, ins * taps / phases, taps / phases)
        else:
            product = Product(groups, pixels, outs, ins * taps, taps)
        return self.add("convolution", "convolution", inputs, result, detail=product)

    def deformed(self, image: Tensor, offsets: Sequence[Tensor], filters: Tensor, result: Tensor) -> Tensor:
        """The image as a deformable convolution reads it: each tap of each result interpolates between four pixels."""
        samples = math.prod(filters.shape[2:]) * math.prod(result.shape[2:]) / max(math.prod(image.shape[2:]), 1)
        return self.add("pool", "deform", [image, *offsets], image.like(), detail=Work(4 * samples))

    def attention(self, inputs: Sequence[Tensor], result: Tensor, *, causal: bool) -> Tensor:
        """Of queries, keys and values of [..., tokens, depth], and any mask."""
        queries, keys, values = (each.shape for each in inputs[:3])
        scores = Scores(math.prod(result.shape[:-2]), queries[-2], keys[-2], queries[-1], values[-1], causal)
        return self.add("attention", "attention", inputs, result, detail=scores)


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)[1:-1]


def _labels(term: str, rank: int) -> list[Hashable]:
    before, ellipsis, after = term.partition("...")
    return [*before, *range(len(before) + len(after) - rank if ellipsis else 0, 0), *after]
