"""The operators that mix a layer's tokens: attention of each kind, and recurrences."""

from typing import NamedTuple

from perfmodel.core.dtypes import result_bytes
from perfmodel.core.numerics import Scalar, smaller
from perfmodel.operators.kinds import Attention, Recurrence
from perfmodel.operators.latent import with_latent_cache
from perfmodel.workloads.llm.layers import Heads, Layer
from perfmodel.workloads.llm.shard import Shard


class Tokens(NamedTuple):
    decoding: bool
    batch: Scalar
    new: Scalar
    cached: Scalar
    """For each sequence."""
    block: Scalar | None = None
    """In a block of a paged cache."""


def attention_operators(shard: Shard, tokens: Tokens, heads: Heads) -> dict[str, Attention]:
    """Every kind is plain attention to the entries that a query sees. An indexer first scores all of them.

    A chunk is taken as a window, which is the most that its last query sees.
    """
    decoding, batch, new, cached, block = tokens
    ratio = heads.compressed.ratio if heads.compressed else 1
    seen: Scalar | None = heads.window
    if heads.compressed is not None:
        entries = (cached + new / 2) / ratio if ratio else 0.0
        seen = (heads.window or 0) + (smaller(entries, heads.indexer.top_k) if heads.indexer else entries)
    elif heads.indexer is not None:
        seen = float(heads.indexer.top_k)
    product_type = shard.types.inputs if result_bytes(shard.types.inputs) > 2 else "bf16"
    layer = Attention(
        decoding, shard.own_sequences(batch), new, cached if seen is None else smaller(cached, seen - 1.0),
        heads.queries / shard.tp, shard.kv_heads(heads), (heads.dim + (heads.value_dim or heads.dim)) / 2,
        product_type, shard.types.cache, seen, block_tokens=block, fused=shard.fuses_attention,
    )  # fmt: skip
    named = {}
    if heads.indexer is not None and heads.indexer.heads:
        # Every device runs all of its heads. They have no values, so half the depth gives their one product.
        named["indexer"] = layer._replace(
            cached_tokens=cached / ratio, q_heads=float(heads.indexer.heads), kv_heads=1.0,
            head_dim=heads.indexer.dim / 2, window=None if ratio == 1 else (cached + new / 2) / ratio + 1,
            latent_elements=float(heads.indexer.dim), kv_dtype="fp8" if heads.indexes_in_fp8 else layer.kv_dtype,
        )  # fmt: skip
    if (latent := heads.latent) is not None:
        layer = with_latent_cache(layer, float(latent.kv_rank), float(latent.rope_dim), float(latent.value_dim))
    elif heads.compressed is not None:
        layer = layer._replace(latent_elements=float(heads.dim))
    return named | {"attention": layer}


def recurrence_operator(shard: Shard, tokens: Tokens, layer: Layer) -> Recurrence:
    assert layer.recurrent is not None
    sequences, mixer = shard.own_sequences(tokens.batch), layer.recurrent
    own_tokens = sequences * tokens.new / shard.tp
    tensor_bytes = own_tokens * ((mixer.projected + mixer.inner) * result_bytes(shard.types.inputs))
    state_bytes = sequences * shard.state_bytes(layer)
    return Recurrence(state_bytes, tensor_bytes, own_tokens * float(mixer.ops_per_token), chunked=not tokens.decoding)
