"""The shape of a decoder: a list of layers between an embedding and a head."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from perfmodel.workloads.llm.layers import Experts, Format, Heads, Layer, Matrix, Part


class Checkpoint(NamedTuple):
    """A quantised one. Its layers have each matrix's own format."""

    main: Format
    """Of most of the quantised weights."""
    cache: str | None = None
    head: Format | None = None
    embedding: Format | None = None


class LayerKind(NamedTuple):
    layer: Layer
    places: tuple[int, ...]
    number: Any
    """How many layers are of this kind. In a resized model it may be traced, as may the layer's sizes."""


@dataclass(frozen=True)
class Decoder:
    name: str
    hidden: int
    vocab: int
    layers: tuple[Layer, ...]
    small_parameters: int
    """All that are in no matrix: norms, biases, convolutions and further tables."""
    tied_embeddings: bool = False
    max_tokens: int | None = None
    unquantised: tuple[Part, ...] = ()
    """Parts that stay in 16 bits when the weights are narrower, beside the embedding, the head and the routers."""
    notes: tuple[str, ...] = ()
    checkpoint: Checkpoint | None = None
    unread_quantisation: str = ""
    """Why its checkpoint's types are not known, if they are not. It follows the model's name in a sentence."""

    @property
    def depth(self) -> Any:
        return len(self.layers)

    @functools.cached_property
    def _own_kinds(self) -> list[LayerKind]:
        places: dict[Layer, list[int]] = {}
        for place, layer in enumerate(self.layers):
            places.setdefault(layer, []).append(place)
        return [LayerKind(layer, tuple(each), len(each)) for layer, each in places.items()]

    @functools.cached_property
    def layer_kinds(self) -> list[LayerKind]:
        """Each distinct layer, with the places that it takes."""
        return self._own_kinds

    @functools.cached_property
    def mixer_kinds(self) -> list[tuple[Layer, Any]]:
        """Each distinct attention or recurrence, as a layer without other parts, and how many layers have it."""
        return list(Counter(layer.mixer for layer in self.layers).items())

    @functools.cached_property
    def pooled_matrices(self) -> list[tuple[Matrix, Heads | None]]:
        """The layers' matrices, with those that differ only in width joined side by side into one.

        A sum of weights or operations over these has few terms to compile, however many widths the layers have.
        One that projects keys and values comes with its heads.
        """
        widths = Counter[tuple[Matrix, Heads | None]]()
        for layer, _, number in self.layer_kinds:
            for each in layer.matrices(self.hidden):
                key = each.with_joined_width(0), layer.heads if each.projects_keys else None
                widths[key] += number * each.joined_width
        return [(each.with_joined_width(width), heads) for (each, heads), width in widths.items()]

    @property
    def embedding(self) -> Matrix:
        stored = self.checkpoint.embedding if self.checkpoint else None
        return Matrix("embedding", "embedding", self.vocab, self.hidden, "inputs", stored=stored)

    @property
    def lm_head(self) -> Matrix:
        stored = self.checkpoint.head if self.checkpoint and not self.tied_embeddings else self.embedding.stored
        return Matrix("lm_head", "lm_head", self.hidden, self.vocab, "outputs", stored=stored)

    @property
    def experts(self) -> Experts | None:
        return next((layer.ffn.experts for layer, _, _ in self.layer_kinds if layer.ffn and layer.ffn.experts), None)

    @functools.cached_property
    def widest(self) -> float:
        """The most activations that one product writes for a token, outside the experts and the head."""
        return max(self._written_widths(), default=self.hidden)

    def _written_widths(self) -> list[float]:
        matrices = (matrix for matrix, _ in self.layer_matrices() if matrix.part != "experts")
        return [each.outputs / 2 if "gate_up" in each.name else each.outputs for each in matrices]

    def layer_matrices(self) -> Iterator[tuple[Matrix, int]]:
        """Each with the number of layers that have it."""
        for layer, _, number in self.layer_kinds:
            yield from ((matrix, number) for matrix in layer.matrices(self.hidden))

    def remembering(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Cache a function of the layers' parts. Layers that differ in one part then share the others' operators."""
        return functools.cache(function)

    def last_layer_alone(self) -> "Decoder":
        return replace(self, layers=self.layers[-1:])

    def own_place(self, place: int) -> int:
        return place

    @property
    def parameters(self) -> int:
        in_layers = sum(layers * each.inputs * each.outputs * each.copies for each, layers in self.layer_matrices())
        return in_layers + self.vocab * self.hidden * (1 if self.tied_embeddings else 2) + self.small_parameters
