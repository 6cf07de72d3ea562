"""One die's share of a matrix product or of attention: its tiles, and the bytes that its tiling moves."""

from typing import Literal, NamedTuple

import jax.numpy as jnp
from jax import Array

from perfmodel.components import compute, sram
from perfmodel.components.dtypes import element_bytes, result_bytes, wider
from perfmodel.components.numerics import Scalar, whole_steps
from perfmodel.engine.die import Die, Work


class Matmul(NamedTuple):
    """[m, k] x [k, n], the right operand being the weights."""

    m: Scalar
    n: Scalar
    k: Scalar
    input_dtype: str
    weight_dtype: str
    split: Literal["outputs", "depth"] = "outputs"
    """Dies share out the outputs and each hold the whole of the other operand, or share out k and sum afterwards."""
    by_rows: Array | bool = False
    """Whether outputs are shared out by rows, not by columns."""
    kept_share: float = 1.0
    """Outputs that are left after a fused epilogue."""
    epilogue_ops: float = 0.0
    """Vector operations for each output kept."""

    @property
    def operations(self) -> Scalar:
        return 2 * self.m * self.n * self.k


def matmul_work(die: Die, product: Matmul, *, from_dram: bool) -> Work:
    """A die's SRAM sets how often operands come from DRAM, and a core's scratchpad how often from shared SRAM.

    With `from_dram`, input and output lie in DRAM. Otherwise they stay in shared SRAM as far as they fit.
    Cores that need the same slice at the same time are taken to share one read of it.
    """
    m, n, k = product.m, product.n, product.k
    tiles = whole_steps(m / die.compute.tile_m) * whole_steps(n / die.compute.tile_n)
    if product.split == "depth":
        k = k * die.share
    elif product.by_rows is False:
        tiles, n = tiles * die.share, n * die.share
    else:
        tiles = tiles * die.share
        m, n = jnp.where(product.by_rows, m * die.share, m), jnp.where(product.by_rows, n, n * die.share)
    dtype = wider(product.input_dtype, product.weight_dtype)
    outputs = m * n * product.kept_share
    input_bytes = m * k * element_bytes(product.input_dtype)
    weight_bytes = k * n * element_bytes(product.weight_dtype)
    output_bytes = outputs * result_bytes(dtype)
    input_passes, weight_passes = sram.operand_passes(die.working_bytes, m, n)
    input_feeds, weight_feeds = sram.operand_passes(sram.buffer_bytes(die.sram), m, n)
    spilled = 1.0 if from_dram else sram.spilled_share(die.sram, input_bytes + output_bytes)
    return Work(
        matrix_ns=compute.tiles_ns(die.compute, dtype, tiles, compute.padded_depth(die.compute, k)),
        vector_ops=outputs * product.epilogue_ops,
        stored_bytes=weight_bytes * weight_passes,
        read_bytes=spilled * input_bytes * input_passes,
        write_bytes=spilled * output_bytes,
        # The first pass over the weights goes from DRAM straight to the scratchpads.
        feed_bytes=input_bytes * input_feeds + weight_bytes * (weight_feeds - 1) + output_bytes,
    )


ROTARY_OPS = 3
"""For each element of a new query or key: two multiplications and an addition."""


class Attention(NamedTuple):
    """One causal layer: `new_tokens` of each sequence attend to `cached_tokens` and to each other."""

    batch: Scalar
    new_tokens: Scalar
    cached_tokens: Scalar
    q_heads: Scalar
    kv_heads: Scalar
    head_dim: Scalar
    dtype: str
    kv_dtype: str

    @property
    def mean_keys(self) -> Scalar:
        return self.cached_tokens + (self.new_tokens + 1) / 2

    @property
    def scores(self) -> Scalar:
        return self.batch * self.q_heads * self.new_tokens * self.mean_keys

    @property
    def operations(self) -> Scalar:
        return 4 * self.scores * self.head_dim

    @property
    def cache_bytes_per_token(self) -> Scalar:
        """Over the whole batch."""
        return 2 * self.batch * self.kv_heads * self.head_dim * element_bytes(self.kv_dtype)

    @property
    def query_bytes(self) -> Scalar:
        return self.batch * self.new_tokens * self.q_heads * self.head_dim * result_bytes(self.dtype)

    @property
    def input_bytes(self) -> Scalar:
        """The new queries, keys and values."""
        return self.query_bytes * (1 + 2 * self.kv_heads / self.q_heads)


def attention_work(die: Die, layer: Attention, *, from_dram: bool) -> Work:
    """Fused attention (Dao et al., 2022) with rotary embedding and the write to the cache. Scores never leave a core.

    The query heads that share a KV head form the rows of one matrix. A tile of scores costs two products, and
    tiles wholly above the diagonal are skipped. Keys and values are read again for each block of queries
    that the SRAM holds. Tiles and cache are shared evenly between dies and cores, along the sequence where
    there are too few heads; merging such partial results is taken to be free.
    """
    unit = die.compute
    rows = layer.new_tokens * (layer.q_heads / layer.kv_heads)
    first_row_tiles = whole_steps((layer.cached_tokens + 1) / unit.tile_n)
    last_row_tiles = whole_steps((layer.cached_tokens + layer.new_tokens) / unit.tile_n)
    tiles = layer.batch * layer.kv_heads * whole_steps(rows / unit.tile_m) * (first_row_tiles + last_row_tiles) / 2
    depth = 2 * compute.padded_depth(unit, layer.head_dim)

    block_bytes = rows * layer.head_dim * (result_bytes(layer.dtype) + sram.ACCUMULATOR_BYTES)
    token_bytes = layer.cache_bytes_per_token * die.share
    pass_bytes = token_bytes * layer.mean_keys
    input_bytes, output_bytes = layer.input_bytes * die.share, layer.query_bytes * die.share
    spilled = 1.0 if from_dram else sram.spilled_share(die.sram, input_bytes + output_bytes)
    rotated = layer.batch * layer.new_tokens * (layer.q_heads + layer.kv_heads) * layer.head_dim
    return Work(
        matrix_ns=compute.tiles_ns(unit, wider(layer.dtype, layer.kv_dtype), tiles * die.share, depth),
        vector_ops=(layer.scores * die.chip.software.softmax_ops_per_score + rotated * ROTARY_OPS) * die.share,
        stored_bytes=token_bytes * layer.cached_tokens,
        read_bytes=spilled * input_bytes + pass_bytes * (whole_steps(block_bytes / die.working_bytes) - 1),
        write_bytes=spilled * output_bytes + token_bytes * layer.new_tokens,
        feed_bytes=input_bytes
        + output_bytes
        + pass_bytes * (whole_steps(block_bytes / sram.buffer_bytes(die.sram)) - 1),
    )
