"""A decoder with some of its sizes overridden by numbers that may be traced."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from perfmodel.core.numerics import larger, smaller
from perfmodel.workloads.llm.decoder import Decoder, LayerKind
from perfmodel.workloads.llm.layers import Heads, Layer, Matrix


class Sizes(NamedTuple):
    """Each is an array, a plain number, or None for the model's own."""

    hidden: Any = None
    intermediate: Any = None
    layers: Any = None
    experts: Any = None
    kv_heads: Any = None


@dataclasses.dataclass(frozen=True, eq=False)
class ResizedDecoder(Decoder):
    """Its layers keep their parts and formats, and its query heads keep their number and width.

    Layers of a kind that stands only at the start, such as the dense ones of DeepSeek, keep their number. The other
    kinds share the remaining layers in the model's own proportions, which is exact for whole periods of their pattern.
    """

    sizes: Sizes = Sizes()

    @property
    def depth(self) -> Any:
        return len(self.layers) if self.sizes.layers is None else self.sizes.layers

    @functools.cached_property
    def layer_kinds(self) -> list[LayerKind]:
        return [LayerKind(self._resized(layer), at, self._number_of(at)) for layer, at, _ in self._own_kinds]

    @functools.cached_property
    def mixer_kinds(self) -> list[tuple[Layer, Any]]:
        numbers = dict[Layer, Any]()
        for layer, places, _ in self._own_kinds:
            numbers[layer.mixer] = numbers.get(layer.mixer, 0) + self._number_of(places)
        return [(self._resized(mixer), number) for mixer, number in numbers.items()]

    @functools.cached_property
    def pooled_matrices(self) -> list[tuple[Matrix, Heads | None]]:
        """Traced widths cannot be compared, so only the copies of one kind of layer are joined."""
        return [
            (each.with_joined_width(number * each.joined_width), layer.heads)
            for layer, _, number in self.layer_kinds
            for each in layer.matrices(self.hidden)
        ]

    @functools.cached_property
    def widest(self) -> Any:
        return functools.reduce(_larger, self._written_widths() or [self.hidden])

    def remembering(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """An array cannot be the key of a cache."""
        return function

    def last_layer_alone(self) -> Decoder:
        return dataclasses.replace(self, layers=self.layers[-1:], sizes=self.sizes._replace(layers=None))

    def own_place(self, place: int) -> int:
        """Return the place of the model's own layer that stands for this one. Past the last, the pattern repeats."""
        leading = self._leading_layers
        return place if place < leading else leading + (place - leading) % (len(self.layers) - leading)

    @functools.cached_property
    def _leading_layers(self) -> int:
        places = self._own_kinds[0].places
        return len(places) if places[-1] + 1 == len(places) < len(self.layers) else 0

    def _number_of(self, places: tuple[int, ...]) -> Any:
        depth, leading = self.sizes.layers, self._leading_layers
        if depth is None:
            return float(len(places))
        if places[0] < leading:
            return float(min(depth, leading)) if isinstance(depth, int) else smaller(depth, float(leading))
        return (_larger(depth, leading) - leading if leading else depth) * len(places) / (len(self.layers) - leading)

    def _resized(self, layer: Layer) -> Layer:
        (heads, ffn, *_), sizes = layer, self.sizes
        if heads is not None and sizes.kv_heads is not None:
            heads = heads._replace(kv=sizes.kv_heads)
        if ffn is not None and ffn.experts is not None:
            given = {"number": sizes.experts, "width": sizes.intermediate}
            ffn = ffn._replace(experts=ffn.experts._replace(**{k: v for k, v in given.items() if v is not None}))
        elif ffn is not None and sizes.intermediate is not None and not self._has_experts:
            ffn = ffn._replace(width=sizes.intermediate)
        return layer._replace(heads=heads, ffn=ffn)

    @functools.cached_property
    def _has_experts(self) -> bool:
        return any(layer.ffn and layer.ffn.experts for layer, _, _ in self._own_kinds)


def resized(model: Decoder, sizes: Sizes) -> Decoder:
    """The parameters outside the matrices are mostly norms, so they are taken to grow with the width and the depth."""
    if all(each is None for each in sizes):
        return model
    hidden = model.hidden if sizes.hidden is None else sizes.hidden
    depth = model.depth if sizes.layers is None else sizes.layers
    vectors_a_layer = (model.small_parameters / model.hidden - 1) / model.depth
    # Sizes become floats, as a product of whole numbers can overflow JAX's 32 bits before it meets a traced one.
    own = {field.name: getattr(model, field.name) for field in dataclasses.fields(model)}
    changed = {"hidden": hidden * 1.0, "small_parameters": hidden * (1 + depth * vectors_a_layer), "sizes": sizes}
    return ResizedDecoder(**own | changed)


def _larger(first: Any, second: Any) -> Any:
    """Plain numbers stay plain, as float32 would round a count of bytes."""
    return max(first, second) if isinstance(first + second, int | float) else larger(first * 1.0, second * 1.0)
