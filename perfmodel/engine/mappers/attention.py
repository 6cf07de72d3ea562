"""Maps fused attention. A *job* is what a core takes at a time: some queries against all their keys.

Every `software` term is empirical, and was shaped on TensorRT-LLM's kernels for the H200 and B200.
"""

from typing import NamedTuple

import jax.numpy as jnp

from perfmodel.components import compute, sram
from perfmodel.core.dtypes import element_bytes, result_bytes
from perfmodel.core.numerics import Scalar, ceil_with_slope, indicator, is_zero, larger, materialise, smaller
from perfmodel.engine.demand import Demand, DramCost
from perfmodel.engine.mappers.rates import Rates
from perfmodel.engine.residency import Residency, spilled_bytes
from perfmodel.operators.kinds import Attention

ROTARY_OPS = 3
"""For each element of a new query or key: two multiplications and an addition."""
USUAL_OPS_PER_EXPONENTIAL = 16
"""`softmax_ops_per_score` is for a core on which an exponential takes so many vector operations, as NVIDIA's."""
NO_WINDOW = 1e15


class AttentionInputs(NamedTuple):
    batch: Scalar
    new_tokens: Scalar
    cached_tokens: Scalar
    mean_keys: Scalar
    q_heads: Scalar
    kv_heads: Scalar
    head_dim: Scalar
    window: Scalar
    token_elements: Scalar
    """In the cache, for one token of one sequence."""
    latent: float
    key_bytes: Scalar
    """What the products read for one token of one sequence. Latent prefill reads expanded keys and values."""
    pass_share: Scalar
    score_passes: Scalar
    pass_room_bytes: Scalar
    query_width_bytes: float
    cache_width_bytes: float
    room_bytes: Scalar
    missing_share: Scalar
    remote_share: Scalar
    cold_share: Scalar
    cycles_per_op: Scalar
    slowdown: Scalar
    energy_share: Scalar
    conversion_ops: Scalar
    dram: DramCost | None


class _Split(NamedTuple):
    """The dies share out the work, and so the cache, evenly: by pairs of a sequence and a KV head, and within a pair
    by its keys in decode or its queries in prefill.
    """

    sequences: Scalar
    """The pairs in which the busiest die takes part, over the KV heads."""
    part: Scalar
    """Its mean share of each of those."""
    crosses_dies: Scalar
    """0 if each die has whole KV heads, which the products before and after leave where they are. Otherwise 1."""


def bind(rates: Rates, kept: Residency, layer: Attention) -> AttentionInputs:
    dtype, latent = layer.product_dtype, layer.latent_elements
    expanded_elements = 2 * layer.kv_heads * layer.head_dim
    token_elements = expanded_elements if latent is None else latent
    token_bytes = token_elements * element_bytes(layer.kv_dtype)
    expanded = latent is not None and not layer.decoding
    efficiency = "decode_memory_efficiency" if layer.decoding else "memory_efficiency"
    return AttentionInputs(
        layer.batch, layer.new_tokens, layer.cached_tokens, layer.mean_keys,
        layer.q_heads, layer.kv_heads, layer.head_dim,
        window=NO_WINDOW if layer.window is None else layer.window,
        token_elements=token_elements,
        latent=float(latent is not None),
        key_bytes=expanded_elements * element_bytes(dtype) if expanded else token_bytes,
        pass_share=layer.pass_share,
        score_passes=0.0 if layer.fused else rates.software.unfused_score_passes,
        pass_room_bytes=kept.activation_bytes,
        query_width_bytes=result_bytes(layer.dtype),
        cache_width_bytes=element_bytes(layer.kv_dtype),
        room_bytes=rates.room_bytes(kept, layer.tensors),
        missing_share=kept.missing_share,
        remote_share=kept.remote_share,
        cold_share=kept.cold_share,
        cycles_per_op=rates.cycles_per_op(dtype),
        slowdown=rates.slowdown("attention_efficiency", dtype),
        energy_share=rates.energy_share(dtype),
        conversion_ops=rates.conversion_ops(layer.kv_dtype, layer.kv_dtype),
        dram=rates.dram_cost(efficiency, layer.kv_dtype, layer.block_bytes),
    )  # fmt: skip


def prefill_demands(rates: Rates, row: AttentionInputs) -> list[Demand]:
    """A job is one tile of rows of one query head: see `prefill_work`.

    Before the kernel come `prefill_passes` over the queries, keys and values. Dies that share a pair each read all of
    its keys, so they first exchange the new ones.
    """
    split, keys = _split(rates, row), row.cached_tokens + row.new_tokens
    depth = 2 * ceil_with_slope(row.head_dim * rates.per_tile_k) * rates.machine.units.tile_k
    scores = ScoreShape(row.batch * row.q_heads, row.new_tokens, row.cached_tokens + 1, keys, row.window, depth)
    work = prefill_work(rates, scores, row.cycles_per_op, row.slowdown)
    demand, input_bytes, token_bytes = _demand(rates, row, split, work, split.part, 1.0)
    helper_bytes = rates.software.prefill_passes * row.pass_share * input_bytes
    pass_bytes = helper_bytes + demand.pass_bytes
    far_bytes = helper_bytes * rates.far_share(input_bytes, row.pass_room_bytes) + demand.pass_bytes
    return [
        demand._replace(
            pass_bytes=pass_bytes,
            far_pass_share=far_bytes / larger(pass_bytes, 1.0),
            exchange_bytes=split.crosses_dies * token_bytes * row.new_tokens,
        )
    ]


class ScoreShape(NamedTuple):
    """The shape of attention over many queries, on a whole device."""

    heads: Scalar
    """Query heads, over all sequences."""
    queries: Scalar
    fewest_keys: Scalar
    most_keys: Scalar
    """That the first query and the last would see without the window."""
    window: Scalar
    depth: Scalar
    """Of both products together, padded to whole steps."""
    passes: Scalar = 1.0
    """The work, relative to that of a forward pass."""


def prefill_work(rates: Rates, scores: ScoreShape, cycles_per_op: Scalar, slowdown: Scalar) -> Demand:
    """Return what fused attention asks of a die's cores, in a language model or in a graph. It has no bytes yet.

        cycles = tail + (max(jobs x mean job - tail, 0) + jobs x prefill_job_cycles) / cores

    Tiles of scores wholly above the diagonal are skipped. The tail of list scheduling (Graham, 1966) is
    `prefill_tail_jobs` of the longest job, whose rows see every key. `prefill_us` comes before the kernel.
    """
    units, software = rates.machine.units, rates.software
    jobs = ceil_with_slope(scores.heads * ceil_with_slope(scores.queries * rates.per_tile_m) * rates.per_die)
    shortest, longest, in_window = (
        ceil_with_slope(keys * rates.per_tile_n)
        for keys in (scores.fewest_keys, scores.most_keys, scores.window + units.tile_m)
    )
    mean, longest = smaller((shortest + longest) / 2, in_window), smaller(longest, in_window)
    tail = software.prefill_tail_jobs * longest
    tiles = scores.passes * (larger(jobs * mean, tail) + tail * (units.cores - 1))
    short_rows = compute.short_tile_rows(units)
    tile_rows = smaller(ceil_with_slope(scores.queries / short_rows) * short_rows, units.tile_m)
    return _tile_work(rates, tiles, tile_rows, scores.depth, cycles_per_op, slowdown)._replace(
        start_ns=software.prefill_us * 1e3, job_cycles=jobs * software.prefill_job_cycles * rates.per_core
    )


def _tile_work(
    rates: Rates, tiles: Scalar, tile_rows: Scalar, depth: Scalar, cycles_per_op: Scalar, slowdown: Scalar
) -> Demand:
    """A tile of scores costs two products and a softmax."""
    units = rates.machine.units
    tile_cycles = 2 * tile_rows * units.tile_n * depth * cycles_per_op + compute.fill_cycles(units, depth)
    vector_ops = tiles * tile_rows * units.tile_n * _softmax_ops(rates)
    return Demand((), None, matrix_cycles=tiles * tile_cycles * rates.per_core * slowdown, vector_ops=vector_ops)


def decode_demands(rates: Rates, row: AttentionInputs) -> list[Demand]:
    """A library has several decode kernels, whose costs differ more than chips do.

    The query heads that share a KV head form one job, in a kernel for 16-bit caches or one for 8-bit caches. Outside
    `decode_least_group` to `decode_most_group` heads, each is a job of its own in a *single* kernel. That starts like
    the 16-bit kernel, sets a job up like the 8-bit one, and spends `decode_single_ops` on each key element. The pieces
    of a sequence are merged in

        decode_merge_us log2(1 + keys / decode_split_tokens)

    Unless each die has whole KV heads, the dies then sum their partial results.
    """
    units, software, split = rates.machine.units, rates.software, _split(rates, row)
    group = row.q_heads / row.kv_heads
    # Latent attention has a grouped kernel of its own.
    single = ((group < software.decode_least_group) | (group > software.decode_most_group)) & (row.latent == 0)
    narrow = row.cache_width_bytes <= 1
    start_us = jnp.where(narrow & ~single, software.decode_8bit_us, software.decode_us)
    job_cycles = jnp.where(narrow | single, software.decode_8bit_job_cycles, software.decode_job_cycles)
    heads, rows = jnp.where(single, row.q_heads, row.kv_heads), row.new_tokens * jnp.where(single, 1.0, group)
    jobs, keys, tile_rows = split.sequences * heads, row.cached_tokens + row.new_tokens, compute.short_tile_rows(units)
    mean_jobs, depth = (
        row.batch * heads * rates.per_die,
        2 * ceil_with_slope(row.head_dim * rates.per_tile_k) * units.tile_k,
    )
    tiles = materialise(mean_jobs * ceil_with_slope(rows / tile_rows) * ceil_with_slope(keys * rates.per_tile_n))
    work = _tile_work(rates, tiles, tile_rows, depth, row.cycles_per_op, row.slowdown)
    demand, _, _ = _demand(rates, row, split, work, 1.0, split.part)
    single_ops = jnp.where(single, software.decode_single_ops, 0.0) * mean_jobs * keys * row.head_dim
    merge_us = software.decode_merge_us * jnp.log2(1 + keys / software.decode_split_tokens)
    demand = demand._replace(
        vector_ops=demand.vector_ops + single_ops,
        start_ns=(start_us + merge_us) * 1e3,
        job_cycles=jobs * job_cycles * (1 + rows * row.head_dim / software.decode_query_elements) * rates.per_core,
        exchange_bytes=split.crosses_dies * jobs * rows * row.head_dim * sram.ACCUMULATOR_BYTES,
    )
    return [demand]


def _softmax_ops(rates: Rates) -> Scalar:
    """What a score holds up the matrix unit, in vector operations. Most of it goes with the time of an exponential."""
    units, ops = rates.machine.units, rates.software.softmax_ops_per_score
    if units.exponentials_per_cycle is None:
        return ops
    slowness = compute.vector_ops_per_cycle(units) / (USUAL_OPS_PER_EXPONENTIAL * units.exponentials_per_cycle)
    return ops * (1 + rates.software.softmax_exponential_share * (slowness - 1))


def _split(rates: Rates, row: AttentionInputs) -> _Split:
    if rates.machine.exchange is None:
        return _Split(row.batch, 1.0, 0.0)
    mean_pairs, dies = row.batch * row.kv_heads * rates.per_die, rates.machine.chip.dies
    pairs, left_over = ceil_with_slope(mean_pairs), ceil_with_slope(row.kv_heads * rates.per_die) * dies - row.kv_heads
    return _Split(materialise(pairs / row.kv_heads), mean_pairs / pairs, indicator(left_over))


def _demand(
    rates: Rates, row: AttentionInputs, split: _Split, work: Demand, query_share: Scalar, key_share: Scalar
) -> tuple[Demand, Scalar, Scalar]:
    """Return `work` with its traffic, then the die's input bytes, and its bytes of cache for a token of each sequence.

    At each level the mapper keeps a KV head's queries or its keys and values, whichever leaves less to fetch again: see
    `sram.attention_reread_bytes`. The die has these shares of each head's. Attention that is not fused also makes
    `unfused_score_passes` over its 32-bit scores in DRAM.
    """
    sequences, keys = split.sequences, row.cached_tokens + row.new_tokens
    queries, new_keys = (row.new_tokens * row.head_dim * each for each in (row.q_heads * query_share, row.kv_heads))
    output_bytes = sequences * queries * row.query_width_bytes
    input_bytes = output_bytes + sequences * 2 * new_keys * row.query_width_bytes
    token_bytes = sequences * row.token_elements * row.cache_width_bytes
    cached_bytes, appended_bytes = (token_bytes * key_share * each for each in (row.cached_tokens, row.new_tokens))
    head_key_bytes = row.key_bytes * keys * key_share / row.kv_heads
    # Masked blocks are skipped, so only this share of each further pass is made.
    passed_heads = sequences * row.kv_heads * row.mean_keys / keys
    *ports, beyond = (
        passed_heads * sram.attention_reread_bytes(each, queries / row.kv_heads, row.query_width_bytes, head_key_bytes)
        for each in rates.capacities
    )
    least_bytes = input_bytes + output_bytes + (cached_bytes + appended_bytes) * row.remote_share
    demand = work._replace(
        level_bytes=tuple(least_bytes + each for each in ports),
        dram=row.dram,
        matrix_ops=sequences * queries * row.mean_keys * key_share * (4 * row.energy_share),
        exponentials=sequences * queries * row.mean_keys * key_share / row.head_dim,
        vector_ops=work.vector_ops
        + sequences * (queries + new_keys) * ROTARY_OPS
        + cached_bytes * (row.conversion_ops / row.cache_width_bytes),
        early_bytes=cached_bytes * row.missing_share,
        read_bytes=spilled_bytes(rates.machine, input_bytes, row.room_bytes) * row.cold_share + beyond,
        write_bytes=spilled_bytes(rates.machine, output_bytes, row.room_bytes) * row.cold_share
        + appended_bytes * row.missing_share,
    )
    if not is_zero(row.score_passes):
        demand = demand._replace(pass_bytes=row.score_passes * sram.ACCUMULATOR_BYTES * demand.exponentials)
    return demand, input_bytes, token_bytes
