"""The graph that every importer writes and every pass rewrites: tensors, and nodes in the order in which they run."""

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from perfmodel.core.dtypes import DATA_TYPES

Shape = tuple[int, ...]
Role = Literal["input", "weight", "buffer", "result"]
"""A weight is one of the model's parameters. A buffer is any other constant, such as a mask or a running mean."""
Kind = Literal[
    "product", "convolution", "attention", "pointwise", "cast", "copy", "gather", "pool", "reduce", "norm", "view",
    "unknown",
]  # fmt: skip
MATRIX_KINDS = ("product", "convolution", "attention")

_OTHER_WIDTHS_BYTES = {"bool": 1, "int16": 2, "int32": 4, "int64": 8, "fp64": 8, "complex64": 8, "complex128": 16}


@dataclass(eq=False, slots=True)
class Tensor:
    shape: Shape
    dtype: str
    role: Role = "result"
    batched: bool = False
    """Whether it grows in proportion to the batch."""
    triangular: bool = False
    """Whether it is, or comes from, the mask of causal attention."""
    requires_grad: bool | None = None
    """For a source, whether training wants its gradient. Where the model does not say, it wants that of each weight."""
    name: str = ""
    """Of a source, in the model's own terms."""

    @property
    def wants_gradient(self) -> bool:
        return self.role == "weight" if self.requires_grad is None else self.requires_grad

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def width_bytes(self) -> float:
        return DATA_TYPES[self.dtype].size_bytes if self.dtype in DATA_TYPES else _OTHER_WIDTHS_BYTES[self.dtype]

    @property
    def is_float(self) -> bool:
        return "fp" in self.dtype or self.dtype == "bf16"

    def like(self, shape: Shape | None = None, dtype: str | None = None) -> "Tensor":
        """A new result with this tensor's shape and type, unless others are given."""
        return Tensor(self.shape if shape is None else shape, dtype or self.dtype, "result", self.batched)


class Product(NamedTuple):
    """`count` products of [m, k] and [k, n]. A convolution has one for each group, whose k covers all `taps`."""

    count: float  # type: ignore[assignment]
    m: float
    n: float
    k: float
    taps: float = 1.0

    @property
    def operations(self) -> float:
        return 2 * self.count * self.m * self.n * self.k


class Scores(NamedTuple):
    """Attention, for each of `heads` heads in the whole batch."""

    heads: float
    queries: float
    keys: float
    key_depth: float
    value_depth: float
    causal: bool = False

    @property
    def operations(self) -> float:
        """Masked scores count too, as they do in PyTorch's counter."""
        return 2 * self.heads * self.queries * self.keys * (self.key_depth + self.value_depth)


class Work(NamedTuple):
    """For each element of the result; in a reduction or a norm, for each element of the first input.

    A gather has one operation for each element of its table that it reads.
    """

    vector_ops: float = 0.0
    exponentials: float = 0.0


class Carry(NamedTuple):
    """Marks the `collect` that ends a loop's body. Its first input becomes its second in the next trip."""

    trips: int


class Node(NamedTuple):
    """One operator. A product's inputs are its two operands and then any bias, and attention's begin with the queries,
    keys and values. A gather's begin with its table. A view costs nothing, and its outputs lie in its first input,
    but a `collect` is a tensor of its own, into which its inputs were written.
    """

    name: str
    """Of the layer, in the model's own terms."""
    kind: Kind
    op: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    detail: Any = Work()
    """A `Product`, `Scores`, `Work` or `Carry`; a permutation's axes."""
    repeats: float = 1.0
    """The trips of the loops around it."""
    strided: bool = False
    """Whether its operands lie in different orders. For a convolution or a batch norm, whether channels come first."""
    backward: bool = False

    @property
    def output(self) -> Tensor:
        return self.outputs[0]


class Batch(NamedTuple):
    """Where a network's inputs have their samples."""

    size: int
    """As captured."""
    input_name: str = ""
    axis: int | None = None
    """Of that input. None if the inputs are one sample, without such an axis."""
    reason: str = ""
    doubt: str = ""
    """Why no other batch can be predicted until the user names the axis."""


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """An imported model. Two are equal if their graphs are, so that a second import compiles nothing."""

    name: str
    nodes: tuple[Node, ...]
    sources: tuple[Tensor, ...]
    """Its inputs, weights and buffers."""
    outputs: tuple[Tensor, ...]
    samples: Batch
    parameters: int
    from_torch: bool = False
    """Whether its nodes are the very operators that eager PyTorch would run."""
    may_hold_gradients: bool = False
    """Whether its nodes may include a backward pass, as a JAX function's can."""
    notes: tuple[str, ...] = ()
    plans: dict[Any, Any] = field(default_factory=dict)
    """What the passes have made of it so far."""

    @property
    def batch(self) -> int:
        """The one at which it was captured."""
        return self.samples.size

    @cached_property
    def digest(self) -> str:
        numbers = dict[Tensor, int]()

        def listed(tensors: Iterable[Tensor]) -> list[Any]:
            return [
                (numbers.setdefault(each, len(numbers)), each.shape, each.dtype, each.role, each.batched)
                for each in tensors
            ]

        nodes = [(*node[:3], listed(node.inputs), listed(node.outputs), *node[5:]) for node in self.nodes]
        masks = [number for each, number in numbers.items() if each.triangular]
        trained = [each.wants_gradient for each in self.sources]
        ends = listed(self.sources), listed(self.outputs), self.parameters, self.from_torch
        batch = self.batch, bool(self.samples.doubt)
        return hashlib.sha256(repr((nodes, masks, trained, ends, batch)).encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Network) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"Network({self.name!r}, {len(self.nodes):,} nodes, {self.digest[:16]})"


class Flow:
    """Which node writes each tensor's storage and which read it, looking through views."""

    def __init__(self, nodes: Sequence[Node], outputs: Iterable[Tensor]) -> None:
        self._storages, self._elements = dict[Tensor, Tensor](), dict[Tensor, int]()
        self.writers, self.readers = dict[Tensor, int](), dict[Tensor, list[int]]()
        """Positions among the nodes, by storage."""
        kept = list(outputs)
        for position, node in enumerate(nodes):
            if node.kind == "view" and node.op != "collect":
                for output in node.outputs:
                    self._storages[output] = self.storage(node.inputs[0])
                    self._elements[output] = min(output.elements, self.distinct_elements(node.inputs[0]))
                kept += node.inputs[1:] if node.op == "update" else ()
            elif node.kind == "view":
                kept += node.inputs
            else:
                self.writers |= dict.fromkeys(node.outputs, position)
                for storage in dict.fromkeys(map(self.storage, node.inputs)):
                    self.readers.setdefault(storage, []).append(position)
        self.kept = set(map(self.storage, kept))
        """What must reach memory whoever reads it: the network's results, a loop's, and writes into other tensors."""

    def storage(self, tensor: Tensor) -> Tensor:
        return self._storages.get(tensor, tensor)

    def distinct_elements(self, tensor: Tensor) -> int:
        """Fewer than its elements, where a view repeats them."""
        return self._elements.get(tensor, tensor.elements)

    def only_reader(self, tensor: Tensor) -> int | None:
        readers = self.readers.get(storage := self.storage(tensor), [])
        return readers[0] if len(readers) == 1 and storage not in self.kept else None


def carries(nodes: Sequence[Node]) -> list[Node]:
    return [node for node in nodes if isinstance(node.detail, Carry)]


def downstream(
    nodes: Sequence[Node], sources: Iterable[Tensor], passed_on: Callable[[Node], Iterable[Tensor]] | None = None
) -> set[Tensor]:
    """Return the sources and all that depends on them, in any trip of a loop. `passed_on` picks a node's outputs."""
    reached, ends = set(sources), carries(nodes)
    while True:
        for node in nodes:
            if not reached.isdisjoint(node.inputs):
                reached.update(node.outputs if passed_on is None else passed_on(node))
        if not (carried := {end.inputs[1] for end in ends if end.inputs[0] in reached} - reached):
            return reached
        reached |= carried


def without_unused(nodes: Sequence[Node], outputs: Iterable[Tensor], kinds: Sequence[str] | None = None) -> list[Node]:
    """Drop the nodes whose results nothing needs, not even a loop's next trip; with `kinds`, only nodes of those."""
    needed, ends = set(outputs), carries(nodes)
    while True:
        kept = []
        for node in reversed(nodes):
            if (kinds is not None and node.kind not in kinds) or not needed.isdisjoint(node.outputs):
                needed.update(node.inputs)
                kept.append(node)
        if not (carried := {end.output for end in ends if end.inputs[1] in needed} - needed):
            return kept[::-1]
        needed |= carried
