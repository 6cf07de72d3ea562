"""One forward pass as blocks of operators."""

import functools
from typing import NamedTuple

import jax.numpy as jnp

from perfmodel.core.dtypes import element_bytes, result_bytes, wider
from perfmodel.core.numerics import Scalar, indicator, larger, smaller
from perfmodel.operators.experts import GATE_OPS, ExpertBatch, expected_largest, missed_share
from perfmodel.operators.kinds import (
    Collective,
    Contraction,
    DieSum,
    Elementwise,
    ExpertExchange,
    Footprint,
    Gather,
    HostCopy,
    Launch,
    Overhead,
)
from perfmodel.operators.program import Block, Operator
from perfmodel.workloads.common import reserved_tokens
from perfmodel.workloads.llm.layers import Heads, Layer, Matrix
from perfmodel.workloads.llm.mixers import Tokens, attention_operators, recurrence_operator
from perfmodel.workloads.llm.shard import Shard, is_one

NORM_OPS = 6
"""For each element: sum the dies' parts, add the residual, square, accumulate, and scale twice."""
TOKEN_BYTES = 4
INDEXER_HELPERS = 10
"""The small kernels of sparse attention, which norm, rotate and quantise the indexer's inputs, and select the keys."""
PIPELINE = "pipeline"
"""The block that hands a pass from one stage to the next."""
_LAYER_GAPS, _PREFILL_GAPS, _DECISION = Overhead("layer"), Overhead("prefill layer"), Overhead("decision")

Named = dict[str, Operator | list[Operator]]


class ExpertTraffic(NamedTuple):
    """How a server's experts differ from a kernel that is timed alone on random tokens. Both terms are empirical."""

    skew: Scalar | None = None
    helper_share: Scalar = 1.0


UNIFORM = ExpertTraffic()


def footprint_of(shard: Shard, tokens: Tokens, dies: Scalar) -> Footprint:
    """A device's weights and its cache after the pass, and the activations of the widest operator on one die."""
    model, sequences = shard.model, shard.own_sequences(tokens.batch)
    row_bytes = (model.hidden + model.widest / (dies * shard.tp)) * result_bytes(shard.types.inputs)
    cache_bytes = sequences * shard.cache_bytes(reserved_tokens(tokens.cached + tokens.new, tokens.block))
    return Footprint(shard.weight_bytes + cache_bytes, sequences * tokens.new * row_bytes)


class Forward:
    """Devices, and then their dies, split each layer as in Megatron-LM (Shoeybi et al., 2019): heads and feed-forward
    columns are shared out, and two all-reduces a layer sum the results. Where the experts spread over more devices
    than `tp`, tokens go to them and back by all-to-alls. The stages of a pipeline run in turn.
    """

    def __init__(self, shard: Shard, tokens: Tokens, dies: Scalar, traffic: ExpertTraffic = UNIFORM) -> None:
        self._shard, self._tokens, self._traffic = shard, tokens, traffic
        self._sequences = shard.own_sequences(tokens.batch)
        self._rows = self._sequences * tokens.new
        self._row_bytes = shard.model.hidden * result_bytes(shard.types.inputs)
        hidden_bytes = self._rows * self._row_bytes
        self._norm = Elementwise(self._rows * (shard.model.hidden * NORM_OPS), hidden_bytes, inputs=2)
        self._reduce: list[Operator] = [DieSum(hidden_bytes)]
        if not is_one(shard.tp):
            self._reduce.append(Collective("all_reduce", hidden_bytes, shard.tp))
        self.footprint = footprint_of(shard, tokens, dies)
        self.operations_by_type: dict[str, Scalar] = {}
        self.least_bytes: Scalar = 0.0
        """Useful operations, and weights and caches that are read, of one device of each pipeline stage."""
        self.experts_read: Scalar = 0.0
        remembering = shard.model.remembering
        self._attention = remembering(functools.partial(attention_operators, shard, tokens))
        self._recurrence = remembering(functools.partial(recurrence_operator, shard, tokens))
        self._product, self._experts_reached = remembering(self._new_product), remembering(self._reached)
        self.blocks = tuple(block._replace(footprint=self.footprint) for block in self._blocks())
        self._count_useful_work()

    @property
    def operations(self) -> Scalar:
        return sum(self.operations_by_type.values())

    def _blocks(self) -> list[Block]:
        shard, model = self._shard, self._shard.model
        launch: list[Operator] = [Launch(self._sequences), HostCopy(self._rows * TOKEN_BYTES, to_device=True)]
        looked_up = Gather(self._rows * model.hidden / shard.tp, shard.format_of(model.embedding).weights)
        # The Command Processor finds where each sequence's cache lies.
        blocks = [Block("call", {"launch": launch}), Block("input", {"embedding": [looked_up, _DECISION]})]
        for number, (layer, places, repeats) in enumerate(model.layer_kinds, 1):
            name = "layer" if len(model.layer_kinds) == 1 else f"layer kind {number}"
            blocks.append(Block(name, self._layer(layer, repeats), repeats * 1.0, places))
        if not is_one(shard.pp):
            sent = Collective("all_gather", 2 * self._rows * self._row_bytes, 2.0, shard.stage_devices)
            blocks.append(Block(PIPELINE, {"pipeline_send": sent}, shard.pp - 1))
        head: Named = {
            "output_reduce": self._reduce,
            "output_norm": self._norm,
            "lm_head": self._product(model.lm_head),
            "sync": [DieSum(), HostCopy(self._rows_of(model.lm_head) * TOKEN_BYTES, to_device=False)],
        }
        return [*blocks, Block("output", head)]

    def _layer(self, layer: Layer, repeats: Scalar) -> Named:
        """A layer begins with the sum of the one before (or of the embedding, which is split by vocabulary).

        Blocks start with empty buffers, so this order lets every all-reduce overlap a prefetch.
        """
        matrices, mixes = layer.matrices(self._shard.model.hidden), layer.heads or layer.recurrent
        named: Named = {
            "input_reduce": self._reduce,
            "attention_norm" if mixes else "ffn_norm": [
                _LAYER_GAPS if self._tokens.decoding else _PREFILL_GAPS,
                self._norm,
            ],
        }
        if layer.heads is not None:
            mixer = self._attention(layer.heads)
            mixing: Named = {**mixer}
            if "indexer" in mixer:
                mixing["indexer"] = [mixer["indexer"], *[_DECISION] * INDEXER_HELPERS]
            named |= self._mixer([each for each in matrices if each.part == "attention"], mixing, layer.heads)
        if layer.recurrent is not None:
            scan = self._recurrence(Layer(None, None, layer.recurrent))
            named |= self._mixer([each for each in matrices if each.part == "recurrence"], {"recurrence": scan}, None)
        if mixes and layer.ffn is not None:
            named |= {"attention_reduce": self._reduce, "ffn_norm": self._norm}
        for matrix in (each for each in matrices if each.part not in ("attention", "recurrence")):
            if matrix.part == "experts":
                named |= self._experts(layer, matrix, repeats)
            elif matrix.part == "router":
                named[matrix.name] = [self._product(matrix), _DECISION]
            else:
                named[matrix.name] = self._product(matrix)
        return named

    def _mixer(self, matrices: list[Matrix], mixing: Named, heads: Heads | None) -> Named:
        """The matrices whose inputs the devices share out come after the mixing, and the others before."""
        named = Named()
        for matrix in matrices:
            named |= mixing if matrix.split == "inputs" else {}
            named[matrix.name] = self._product(matrix, heads)
        return named

    def _rows_of(self, matrix: Matrix) -> Scalar:
        """Prefill needs logits for the last token of each sequence only, and expands the cached latents too.

        Decode folds the matrix that expands them into the queries and the results.
        """
        tokens = self._tokens
        if tokens.decoding or matrix.name not in ("lm_head", "kv_up"):
            return self._rows
        return self._sequences if matrix.name == "lm_head" else self._sequences * (tokens.cached + tokens.new)

    def _new_product(self, matrix: Matrix, heads: Heads | None = None) -> Contraction:
        (inputs, outputs), stored = self._shard.shape(matrix, heads), self._shard.format_of(matrix)
        activated = matrix.part == "ffn" and matrix.split == "outputs"
        return Contraction(
            self._rows_of(matrix), outputs, inputs, stored.inputs, stored.weights,
            split="depth" if matrix.split == "inputs" else "columns",
            output_share=0.5 if "gate_up" in matrix.name else 1.0,
            epilogue_ops=GATE_OPS if activated else float(matrix.part == "lm_head"),
            # 8-bit inputs have static scales, and the kernel before writes them.
            quantises="in a step" if element_bytes(stored.inputs) < 1 else "no",
            stored_bytes=stored.weight_bytes,
        )  # fmt: skip

    def _reached(self, number: int, top_k: int) -> tuple[Scalar, Scalar, Scalar]:
        """Return all tokens of the pass, the rows that the busiest device's experts take, and how many it reads.

        Each token picks k of E experts at random, and only those that some token reaches are read.

        The busiest device reads z deviations more than the mean, with z the expected largest of `ep` normal values.
        """
        shard = self._shard
        tokens, held = self._tokens.batch * self._tokens.new, shard.held_experts(number)
        missed = missed_share(tokens, top_k, number, self._traffic.skew)
        reached = held * (1 - missed)
        if not is_one(shard.ep):
            spread = jnp.sqrt(reached * missed + 1e-12) * expected_largest(shard.ep)
            reached = smaller(larger(reached + spread, 1.0), smaller(held, tokens * top_k))
        return tokens, larger(tokens * top_k / shard.ep, reached), reached

    def _experts(self, layer: Layer, matrix: Matrix, layers: Scalar) -> Named:
        """Their weights wait for the router, so they cannot be fetched early."""
        assert layer.ffn is not None and layer.ffn.experts is not None
        shard, (number, top_k, *_) = self._shard, layer.ffn.experts
        (tokens, rows, reached), (hidden, outputs) = self._experts_reached(number, top_k), shard.shape(matrix)
        types, matrices = shard.format_of(matrix), 2 + layer.ffn.gated
        batch = ExpertBatch(
            tokens, rows, reached, hidden, outputs / matrices,
            types.inputs, types.weights, gated=layer.ffn.gated, stored_bytes=types.weight_bytes,
            helper_share=self._traffic.helper_share,
        )  # fmt: skip
        self._count(layers, wider(types.inputs, types.weights), batch.operations, reached * batch.expert_bytes)
        self.experts_read = reached
        named: Named = {"experts": [*batch.contractions("activation")]}
        if is_one(shard.ep):
            return named
        # Within one group, every device has all of the tokens already.
        devices = 1 + indicator(shard.groups - 1) * (shard.ep - 1)
        dispatch, combine = (
            ExpertExchange(self._rows / shard.tp, hidden * width(types.inputs), float(top_k), devices, combines)
            for width, combines in ((element_bytes, False), (result_bytes, True))
        )
        return {"expert_dispatch": dispatch, **named, "expert_combine": combine}

    def _count_useful_work(self) -> None:
        """Count all but the experts, which `_experts` counts."""
        model = self._shard.model
        for matrix, heads in (*model.pooled_matrices, (model.lm_head, None)):
            if matrix.part != "experts":
                product = self._product(matrix, heads)
                self._count(1, product.dtype, product.operations, product.weight_bytes)
        for layer, layers in model.mixer_kinds:
            for each in self._attention(layer.heads).values() if layer.heads else ():
                keys = each.cached_tokens + each.new_tokens
                self._count(layers, each.product_dtype, each.operations, each.cache_bytes_per_token * keys)
            if layer.recurrent is not None:
                self.least_bytes += layers * self._recurrence(layer._replace(heads=None)).state_bytes

    def _count(self, layers: Scalar, dtype: str, operations: Scalar, least_bytes: Scalar) -> None:
        self.operations_by_type[dtype] = self.operations_by_type.get(dtype, 0.0) + layers * operations
        self.least_bytes += layers * least_bytes
