"""The `attention-prefill`, `attention-decode` and `attention-latent` workloads."""

import abc
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from perfmodel.core.errors import InputError
from perfmodel.core.fields import choice
from perfmodel.core.numerics import Scalar
from perfmodel.hardware.chip import Chip
from perfmodel.operators.kinds import Attention
from perfmodel.operators.latent import with_latent_cache
from perfmodel.operators.program import Program, Workload
from perfmodel.operators.roofline import roofline_ns
from perfmodel.workloads.common import (
    cache_block,
    count,
    data_placement,
    data_type,
    fuses_attention,
    rerun_footprint,
    reserved_tokens,
    single_kernel,
    warm_copies,
)


def _one_layer(chip: Chip, layer: Attention, copies: Scalar | None, placement: str) -> Program:
    cache_bytes = layer.cache_bytes_per_token * (layer.cached_tokens + layer.new_tokens)
    held_tokens = reserved_tokens(layer.cached_tokens + layer.new_tokens, layer.block_tokens)
    tensor_bytes = layer.input_bytes + layer.query_bytes
    reruns = rerun_footprint(copies, cache_bytes, tensor_bytes)
    return Program(
        single_kernel("attention", layer, reruns),
        roofline_ns(chip, {layer.product_dtype: layer.operations}, cache_bytes + tensor_bytes, warm=reruns is not None),
        memory_bytes=layer.cache_bytes_per_token * held_tokens + tensor_bytes,
        metrics={"kv_cache_bytes": cache_bytes},
        rates={"tflops": layer.operations * 1e-12},
        placement=placement,
    )


class _AttentionLayer(Workload):
    shape_arguments: ClassVar[tuple[str, ...]] = ("q_heads", "kv_heads", "head_dim")
    decoding: ClassVar[bool]

    q_heads: Array = count("query heads")
    kv_heads: Array = count("key and value heads")
    head_dim: Array = count("elements per head")
    batch: Array = count("sequences", default=1)
    dtype: str = data_type("type of the queries")
    kv_dtype: str = data_type("type of the KV cache")
    placement: str = data_placement()
    warm_copies: Array | None = warm_copies()
    flash_attention: int | None = fuses_attention()

    @abc.abstractmethod
    def _new_and_cached_tokens(self) -> tuple[Scalar, Scalar]: ...

    def _block_tokens(self) -> Scalar | None:
        return None

    def lower(self, chip: Chip) -> Program:
        new, cached = self._new_and_cached_tokens()
        layer = Attention(
            self.decoding, self.batch, new, cached, self.q_heads, self.kv_heads, self.head_dim, self.dtype,
            self.kv_dtype, tensors="external", block_tokens=self._block_tokens(), fused=self.flash_attention != 0,
        )  # fmt: skip
        program = _one_layer(chip, layer, self.warm_copies, self.placement)
        return program._replace(valid=jnp.remainder(self.q_heads, self.kv_heads) == 0)

    def check(self) -> None:
        if jnp.any(jnp.remainder(self.q_heads, self.kv_heads) != 0):
            raise InputError(
                f"q_heads ({self.q_heads.astype(int)}) must be a multiple of kv_heads ({self.kv_heads.astype(int)})."
            )


class AttentionPrefill(_AttentionLayer):
    """One layer of causal attention over whole prompts."""

    name: ClassVar[str] = "attention-prefill"
    decoding: ClassVar[bool] = False

    seq_len: Array = count("tokens per prompt", kw_only=True)

    def _new_and_cached_tokens(self) -> tuple[Scalar, Scalar]:
        return self.seq_len, 0.0


class AttentionDecode(_AttentionLayer):
    """One layer of attention for one new token of each sequence."""

    name: ClassVar[str] = "attention-decode"
    decoding: ClassVar[bool] = True

    kv_len: Array = count("tokens per sequence, the new one included", kw_only=True)
    kv_block_tokens: Array | None = cache_block()

    def _block_tokens(self) -> Scalar | None:
        return self.kv_block_tokens

    def _new_and_cached_tokens(self) -> tuple[Scalar, Scalar]:
        return 1.0, self.kv_len - 1


class AttentionLatent(Workload):
    """One layer of multi-head latent attention, without its projections. The default sizes are DeepSeek-V3's."""

    name: ClassVar[str] = "attention-latent"
    shape_arguments: ClassVar[tuple[str, ...]] = ("heads",)

    tokens: Array = count("tokens per prompt; in decode, per sequence with the new one")
    phase: str = choice("phase", ("decode", "prefill"), default="decode")
    heads: Array = count("query heads", default=128)
    batch: Array = count("sequences", default=1)
    head_dim: Array = count("elements of a query and a key, the rotary ones included", default=192)
    value_dim: Array = count("elements of a value", default=128)
    kv_rank: Array = count("elements of a token's latent", default=512)
    rope_dim: Array = count("rotary elements, which the cache holds beside the latent", least=0, default=64)
    kv_dtype: str = data_type("type of the cache")
    placement: str = data_placement()
    warm_copies: Array | None = warm_copies()

    def lower(self, chip: Chip) -> Program:
        decoding = self.phase == "decode"
        new, cached = (1.0, self.tokens - 1) if decoding else (self.tokens, 0.0)
        layer = Attention(
            decoding, self.batch, new, cached, self.heads, self.heads, self.head_dim, "bf16", self.kv_dtype,
            tensors="external",
        )  # fmt: skip
        layer = with_latent_cache(layer, self.kv_rank, self.rope_dim, self.value_dim)
        return _one_layer(chip, layer, self.warm_copies, self.placement)
