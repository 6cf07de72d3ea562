"""What the busiest device holds of a model: its weights, its KV cache and its recurrent state."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from perfmodel.core.dtypes import GGUF_TYPES, element_bytes, result_bytes
from perfmodel.core.numerics import Scalar, ceil_with_slope, larger, multiply_add, smaller
from perfmodel.workloads.llm.decoder import Decoder
from perfmodel.workloads.llm.layers import Format, Heads, Layer, Matrix


class RoundingOps(NamedTuple):
    smaller: Callable[[Any, Any], Any]
    larger: Callable[[Any, Any], Any]
    whole: Callable[[Any], Any]


TRACED = RoundingOps(smaller, larger, ceil_with_slope)
EXACT = RoundingOps(min, max, math.ceil)
"""For plain numbers, whose byte counts float32 would round."""
INT4_GROUP = 128
"""Weights of int4 that no checkpoint describes have a 16-bit scale for so many."""
_WIDE = Format("bf16", "bf16", 2.0)


class Types(NamedTuple):
    weights: str
    inputs: str
    """Of the products with the weights."""
    cache: str
    ffn_weights: str | None = None
    """Of the feed-forward networks and the experts, if not `weights`."""


class Shard(NamedTuple):
    """A pipeline stage has max(tp, ep) devices. Each group of `tp` shares out the heads and the dense networks'
    columns, and takes its part of the sequences. Each group of `ep` shares out the experts, and the groups
    their widths.
    """

    model: Decoder
    types: Types
    tp: Scalar = 1.0
    pp: Scalar = 1.0
    ep: Scalar = 1.0
    math: RoundingOps = TRACED
    fuses_attention: bool = True

    @property
    def stage_devices(self) -> Scalar:
        return self.math.larger(self.tp, self.ep)

    @property
    def groups(self) -> Scalar:
        """Those of a stage that each take their own sequences, and have a host of their own."""
        return 1.0 if is_one(self.ep) else self.stage_devices / self.tp

    def own_sequences(self, batch: Scalar) -> Scalar:
        return batch if is_one(self.ep) else self.math.whole(batch / self.groups)

    def kv_heads(self, heads: Heads) -> Scalar:
        """Where there are fewer than devices, each device keeps a whole one."""
        return heads.kv * 1.0 if is_one(self.tp) else self.math.whole(heads.kv / self.tp)

    def shape(self, matrix: Matrix, heads: Heads | None = None) -> tuple[Scalar, Scalar]:
        """Inputs and outputs on one device, of one expert if it has several."""
        inputs, outputs = matrix.inputs * 1.0, matrix.outputs * 1.0
        if matrix.part == "experts":
            return inputs, outputs * self.ep / self.stage_devices
        if matrix.split == "inputs":
            return inputs / self.tp, outputs
        if matrix.projects_keys and heads is not None:
            return inputs, (outputs - matrix.kv_outputs) / self.tp + matrix.kv_outputs / heads.kv * self.kv_heads(heads)
        return inputs, outputs / self.tp if matrix.split else outputs

    def held_experts(self, number: int) -> Scalar:
        return self.math.whole(number / self.ep)

    def format_of(self, matrix: Matrix) -> Format:
        """A type that is not the checkpoint's own applies to the matrices that the checkpoint quantises.

        GGUF's types apply to all but the routers, and Tenstorrent's block formats leave the head in bfp8.
        """
        (weights, inputs, _, ffn_weights), checkpoint = self.types, self.model.checkpoint
        weights = ffn_weights if ffn_weights and matrix.part in ("ffn", "experts") else weights
        asked = Format(weights, inputs, element_bytes(weights) + (weights == "int4") * 2 / INT4_GROUP)
        is_as_stored = checkpoint is not None and weights == checkpoint.main.weights
        if not is_as_stored and (element_bytes(weights) >= 2 or (weights in GGUF_TYPES and matrix.part != "router")):
            return asked
        if weights.startswith("bfp") and matrix.part == "lm_head":
            return Format("bfp8", inputs, element_bytes("bfp8"))
        if checkpoint is None:
            return _WIDE if matrix.part in ("embedding", "lm_head", "router", *self.model.unquantised) else asked
        if matrix.stored is None or not is_as_stored:
            return _WIDE if matrix.stored is None else asked
        return matrix.stored if inputs == checkpoint.main.inputs else matrix.stored._replace(inputs=inputs)

    def matrix_bytes(self, matrix: Matrix, heads: Heads | None = None) -> Scalar:
        """Of one expert if it has several."""
        inputs, outputs = self.shape(matrix, heads)
        return inputs * outputs * self.format_of(matrix).weight_bytes

    def _layers_bytes(self, *, experts: bool) -> Scalar:
        """Of all the model's layers: their routed experts, or else their other matrices."""
        return sum(
            self.matrix_bytes(matrix, heads) * (self.held_experts(matrix.copies) if experts else 1)
            for matrix, heads in self.model.pooled_matrices
            if (matrix.part == "experts") == experts
        )

    @property
    def expert_bytes(self) -> Scalar:
        return self._layers_bytes(experts=True) * self._layers_share

    @property
    def weight_bytes(self) -> Scalar:
        model, in_layers = self.model, self._layers_bytes(experts=False) + self._layers_bytes(experts=True)
        small_bytes = model.small_parameters * result_bytes(self.types.weights)
        head_bytes, embedding_bytes = self.matrix_bytes(model.lm_head), self.matrix_bytes(model.embedding)
        # In a pipeline, the two ends lie on different devices.
        ends_bytes = head_bytes + (0 if model.tied_embeddings else embedding_bytes * (self.pp < 1.5))
        return (in_layers + small_bytes) * self._layers_share + ends_bytes

    def _layer_cache_bytes(self, heads: Heads, tokens: Scalar) -> Scalar:
        """A window caps the entries, and every device needs the whole of a latent and of an indexer's keys."""
        entries = tokens if heads.window is None else self.math.smaller(tokens, heads.window)
        indexed = tokens
        if heads.compressed is not None:
            indexed = tokens / heads.compressed.ratio if heads.compressed.ratio else 0.0
            entries += indexed
        size_bytes = entries * heads.entry_bytes(self.types.cache) * (1.0 if heads.latent else self.kv_heads(heads))
        return size_bytes + indexed * heads.index_key_bytes(self.types.cache) if heads.has_index_keys else size_bytes

    def state_bytes(self, layer: Layer) -> Scalar:
        """Of one sequence."""
        return layer.recurrent.state_bytes(result_bytes(self.types.inputs)) / self.tp if layer.recurrent else 0.0

    def cache_bytes(self, tokens: Scalar) -> Scalar:
        """Of one sequence, with its recurrent state."""
        total_bytes: Scalar = 0.0
        for layer, layers in self.model.mixer_kinds:
            if layer.heads is not None and layer.heads.keys != "borrowed":
                total_bytes += layers * self._layer_cache_bytes(layer.heads, tokens)
            total_bytes = multiply_add(total_bytes, layers, self.state_bytes(layer))
        return total_bytes * self._layers_share

    @property
    def _layers_share(self) -> Scalar:
        layers = self.model.depth
        return 1.0 if is_one(self.pp) else self.math.whole(layers / self.pp) / layers


def is_one(degree: Scalar) -> bool:
    """Known before tracing, so that one device's program has none of the arithmetic of several."""
    return isinstance(degree, float) and degree == 1
