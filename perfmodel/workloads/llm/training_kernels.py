"""The kernels of one micro-batch of training, as `graph` describes its own: forward, backward and recomputed."""

from collections.abc import Iterator
from typing import NamedTuple

from perfmodel.core.dtypes import element_bytes, result_bytes
from perfmodel.core.numerics import Scalar, smaller
from perfmodel.operators.graph.backward import gradient_sizes
from perfmodel.operators.graph.kernels import ATTENTION_GRADIENT_PASSES
from perfmodel.operators.graph.vector_work import NORM, SOFTMAX
from perfmodel.operators.graph_kernels import WIDEST_ALIGNMENT, FusedAttention, NetworkKernel, TiledProduct, Traffic
from perfmodel.software.terms import Software
from perfmodel.workloads.llm.layers import Heads, Layer, Matrix
from perfmodel.workloads.llm.shard import Shard

RESIDUAL_PASSES, RESIDUAL_GRADIENT_PASSES = 5, 8
"""For each part of a layer: its norm and its addition, forward and backward."""
SCORE_BYTES, SCORE_GRADIENT_BYTES, SAVED_SCORE_BYTES = 9, 11, 5
"""Of attention in pieces, for each score: a softmax, and dropout with its mask (Korthikanti et al., 2022)."""
LOGIT_BYTES, SAVED_LOGIT_BYTES = 28, 6
"""For each logit: its cast to 32 bits, the softmax, the loss, and their gradients."""
QUANTISING_BYTES = 4
"""For each element of an 8-bit product's operands: it is read in 16 bits, and written in both orders."""


class Named(NamedTuple):
    name: str
    dtype: str
    kernel: NetworkKernel
    is_attention: bool = False


class Seen(NamedTuple):
    """The keys that the queries of one sequence see."""

    most: Scalar
    mean: Scalar


def _causal(entries: Scalar, limit: float | None) -> Seen:
    """Queries see all earlier entries up to a limit, so only those before the limit see fewer than it."""
    most = entries if limit is None else smaller(entries, float(limit))
    return Seen(most, most * (1 - most / (2 * entries)))


def keys_seen(heads: Heads, tokens: Scalar) -> Seen:
    """Compressed attention sees its window, and an entry for every `ratio` tokens or the indexer's best of those."""
    top_k = heads.indexer.top_k if heads.indexer else None
    if heads.compressed is None:
        return _causal(tokens, top_k or heads.window)
    near = _causal(tokens, heads.window or 0)
    far = _causal(tokens / heads.compressed.ratio, top_k) if heads.compressed.ratio else Seen(0.0, 0.0)
    return Seen(near.most + far.most, near.mean + far.mean)


def keys_indexed(heads: Heads, tokens: Scalar, *, backward: bool) -> Seen:
    """An indexer scores every earlier entry. It is trained on those that it selects (DeepSeek-V3.2, 2025)."""
    assert heads.indexer is not None
    ratio = max(heads.compressed.ratio, 1) if heads.compressed else 1
    return _causal(tokens / ratio, heads.indexer.top_k if backward else None)


def attention_ops_per_token(heads: Heads, tokens: Scalar) -> Scalar:
    """Return the useful operations of one layer's attention, forward and backward, which takes twice as many."""
    total = 6 * heads.queries * (heads.dim + heads.value_width) * keys_seen(heads, tokens).mean
    if heads.indexer is not None and heads.has_index_keys:
        forward, backward = (keys_indexed(heads, tokens, backward=each).mean for each in (False, True))
        total += 2 * heads.indexer.heads * heads.indexer.dim * (forward + 2 * backward)
    return total


class MicroBatch(NamedTuple):
    shard: Shard
    software: Software
    sequences: Scalar
    seq_len: Scalar
    fuses_attention: bool
    residual_share: Scalar
    """1 / tp with sequence parallelism, and otherwise 1."""
    cp: Scalar = 1.0
    """Devices that share out each sequence's tokens. Each takes early and late ones, so their attention is balanced."""

    @property
    def tokens(self) -> Scalar:
        """Those of one device."""
        return self.sequences * self.seq_len / self.cp

    def key_value_bytes(self, heads: Heads) -> Scalar:
        """Return the keys and values of the whole sequences, for one device's heads."""
        copies = 1.0 if heads.latent else self.shard.kv_heads(heads)
        return self.sequences * self.seq_len * copies * heads.entry_bytes(self.wide_type)

    @property
    def wide_type(self) -> str:
        return self.shard.types.cache

    @property
    def hidden_bytes(self) -> Scalar:
        return self.tokens * (self.shard.model.hidden * result_bytes(self.wide_type))

    def layer(self, layer: Layer, *, backward: bool) -> Iterator[Named]:
        """What lies between the products is one kernel, with the traffic of all that eager PyTorch would launch."""
        width_bytes, matrices = result_bytes(self.wide_type), layer.matrices(self.shard.model.hidden)
        parts = bool(layer.heads or layer.recurrent) + bool(layer.ffn)
        passes = parts * (RESIDUAL_GRADIENT_PASSES if backward else RESIDUAL_PASSES) * self.residual_share
        moved_bytes = passes * self.hidden_bytes
        for matrix in matrices:
            yield from self.products(matrix, layer, backward=backward)
            count, rows, inputs, outputs = self._sizes(matrix, layer)
            if matrix.split == "outputs":  # an activation, a rotation or a change of layout follows
                moved_bytes += (3 if backward else 2) * count * rows * outputs * width_bytes
            if element_bytes(self.shard.format_of(matrix).weights) < 2:
                cast = rows * outputs if backward else (rows + outputs) * inputs
                moved_bytes += count * cast * QUANTISING_BYTES
        if layer.heads is not None:
            yield from self._attention(layer.heads, backward=backward)
        scanned_ops = self.tokens / self.shard.tp * layer.recurrent.ops_per_token if layer.recurrent else 0.0
        yield self.traffic("norms_and_activations", moved_bytes, scanned_ops * (1 + backward))

    def traffic(self, name: str, moved_bytes: Scalar, further_ops: Scalar = 0.0) -> Named:
        moved_bytes = moved_bytes * (1 + self.software.training_traffic_loss)
        vector_ops = moved_bytes * (NORM.vector_ops / 4) + further_ops
        return Named(
            name, "bf16", Traffic(vector_ops, cold_read_bytes=0.6 * moved_bytes, cold_write_bytes=0.4 * moved_bytes)
        )

    def _sizes(self, matrix: Matrix, layer: Layer | None) -> tuple[Scalar, Scalar, Scalar, Scalar]:
        """Products, rows, inputs and outputs. Every expert takes as many tokens."""
        inputs, outputs = self.shard.shape(matrix, layer.heads if layer else None)
        if not (layer and layer.ffn and layer.ffn.experts and matrix.part == "experts"):
            return 1.0, self.tokens, inputs, outputs
        rows = self.tokens * self.shard.groups * (layer.ffn.experts.top_k / matrix.copies)
        return self.shard.held_experts(matrix.copies), rows, inputs, outputs

    def products(self, matrix: Matrix, layer: Layer | None, *, backward: bool) -> Iterator[Named]:
        count, m, k, n = self._sizes(matrix, layer)
        dtype = self.shard.format_of(matrix).weights
        for number, sizes in enumerate(gradient_sizes(m, n, k) if backward else [(m, n, k)]):
            yield Named(matrix.name, dtype, self._product(count, *sizes, dtype, with_weights=not number))

    def _product(
        self, count: Scalar, m: Scalar, n: Scalar, k: Scalar, dtype: str, *, with_weights: bool
    ) -> TiledProduct:
        written = Traffic(cold_write_bytes=count * m * n * result_bytes(dtype))
        left_bytes, right_bytes = (count * k * side * element_bytes(dtype) for side in (m, n))
        return TiledProduct(
            count, m, n, k, left_bytes, right_bytes, written, left_is_cold=1.0, right_is_cold=1.0,
            right_is_weight=float(with_weights), alignment=float(WIDEST_ALIGNMENT),
        )  # fmt: skip

    def _attention(self, heads: Heads, *, backward: bool) -> Iterator[Named]:
        count, dtype, length = self.sequences * heads.queries / self.shard.tp, self.wide_type, self.seq_len
        depths, queries = (float(heads.dim), float(heads.value_width)), length / self.cp
        if heads.indexer is not None and heads.has_index_keys:
            # Every device runs all of its heads. They have no values, so half the depth gives their one product.
            seen, half = keys_indexed(heads, length, backward=backward), heads.indexer.dim / 2
            yield self._fused("indexer", self.sequences * float(heads.indexer.heads), seen, (half, half), backward)
        if self.fuses_attention:
            yield self._fused("attention", count, keys_seen(heads, length), depths, backward)
            return
        for forward in ((queries, length, depths[0]), (queries, depths[1], length)):
            for m, n, k in gradient_sizes(*forward) if backward else [forward]:
                yield Named("attention", dtype, self._product(count, m, n, k, dtype, with_weights=False), True)
        scores = count * queries * length
        softmax = self.traffic(
            "softmax", scores * (SCORE_GRADIENT_BYTES if backward else SCORE_BYTES), scores * SOFTMAX.vector_ops
        )
        yield softmax._replace(is_attention=True)

    def _fused(self, name: str, heads: Scalar, seen: Seen, depths: tuple[float, float], backward: bool) -> Named:
        queries = self.seq_len / self.cp
        tensor_bytes = heads * queries * sum(depths) * result_bytes(self.wide_type) * (1 + backward)
        kernel = FusedAttention(
            heads, queries, seen.most, *depths,
            Traffic(cold_read_bytes=1.5 * tensor_bytes, cold_write_bytes=tensor_bytes / 2),
            visible_share=seen.mean / seen.most + 1 / (2 * self.seq_len),  # a query also sees itself
            passes=(ATTENTION_GRADIENT_PASSES if backward else 1.0) * (1 + self.software.training_attention_loss),
        )  # fmt: skip
        return Named(name, self.wide_type, kernel, True)

    def saved_bytes(self, layer: Layer, *, with_scores: bool) -> Scalar:
        """Of one layer, for its backward pass: the inputs of each norm and product, and of each activation."""
        parts, width_bytes = bool(layer.heads or layer.recurrent) + bool(layer.ffn), result_bytes(self.wide_type)
        total_bytes = 2 * parts * self.residual_share * self.hidden_bytes
        for matrix in (each for each in layer.matrices(self.shard.model.hidden) if each.split):
            count, rows, inputs, outputs = self._sizes(matrix, layer)
            total_bytes += count * rows * (inputs if matrix.split == "inputs" else outputs) * width_bytes
        if with_scores and layer.heads is not None and not self.fuses_attention:
            total_bytes += SAVED_SCORE_BYTES * self.tokens * self.seq_len * layer.heads.queries / self.shard.tp
        return total_bytes
