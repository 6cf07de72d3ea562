"""The arguments that name a language model, and those that change its shape."""

from collections.abc import Iterator
from typing import Any

import equinox as eqx
from jax import Array

from perfmodel.core.fields import quantity
from perfmodel.core.numerics import Scalar
from perfmodel.operators.program import Workload
from perfmodel.workloads.llm.decoder import Decoder
from perfmodel.workloads.llm.resized import Sizes, resized


def _size(noun: str, most: int) -> Any:
    return quantity("count", noun, 1, most, default=None, kw_only=True)


class ModelWorkload(Workload):
    """Work on a decoder. A size that is left out is the model's own."""

    model: Decoder = eqx.field(static=True)
    hidden: Array | None = _size("elements of the model's width", 2**20)
    intermediate: Array | None = _size("columns of each feed-forward network, or of each expert", 2**22)
    layers: Array | None = _size("layers", 2**12)
    experts: Array | None = _size("routed experts in a layer", 2**16)
    kv_heads: Array | None = _size("heads of keys and values", 2**12)

    @property
    def _overrides(self) -> Sizes:
        return Sizes(*(getattr(self, name) for name in Sizes._fields))

    @property
    def decoder(self) -> Decoder:
        """The model with the given sizes."""
        return resized(self.model, self._overrides)

    @property
    def exact_decoder(self) -> Decoder:
        """The same in plain numbers, for concrete arguments."""
        return resized(self.model, Sizes(*(None if each is None else round(float(each)) for each in self._overrides)))

    def sizes(self) -> dict[str, Any]:
        return self._own_sizes() | super().sizes()

    def _own_sizes(self) -> dict[str, int]:
        """Return the model's value of each size that can be changed. One in which its layers differ has none."""
        model, layers = self.model, [layer for layer, _, _ in self.model.layer_kinds]
        found = {"hidden": model.hidden, "layers": model.depth}
        if model.experts is not None:
            found |= {"intermediate": model.experts.width, "experts": model.experts.number}
        elif len(widths := {layer.ffn.width for layer in layers if layer.ffn}) == 1:
            found["intermediate"] = widths.pop()
        heads = [layer.heads for layer in layers if layer.heads]
        if len({each.kv for each in heads}) == 1 and not any(each.latent or each.compressed for each in heads):
            found["kv_heads"] = heads[0].kv
        return found

    def size_metrics(self) -> dict[str, Scalar]:
        """Where a size is given, the number of parameters is a metric, so that a study can hold it fixed."""
        return {} if (decoder := self.decoder) is self.model else {"model_parameters": decoder.parameters * 1.0}

    def _size_rules(self) -> Iterator[tuple[Any, str]]:
        lacks = {
            "intermediate": "has no single feed-forward width",
            "experts": "is dense",
            "kv_heads": "has a latent cache, or no single number of KV heads",
        }
        for name, reason in lacks.items():
            if getattr(self, name) is not None and name not in self._own_sizes():
                yield True, f"{name} cannot be changed, as this model {reason}."
        if self.experts is not None and (routed := self.model.experts) is not None:
            yield self.experts < routed.top_k, f"experts must be at least the {routed.top_k} that each token picks."
        if (kv_heads := self.kv_heads) is not None:
            for queries in {layer.heads.queries for layer, _, _ in self.model.layer_kinds if layer.heads}:
                # An optimiser passes through fractions on its way.
                is_uneven = (kv_heads > queries) | ((kv_heads % 1 == 0) & (queries % kv_heads != 0))
                yield is_uneven, f"kv_heads must divide the model's {queries} query heads."
