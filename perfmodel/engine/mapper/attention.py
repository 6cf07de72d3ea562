"""Maps fused attention. A *job* is what a core takes at a time: some queries against all their keys.

Every `software` term is empirical, and was shaped on TensorRT-LLM's kernels for the H200 and B200.
"""

from typing import NamedTuple

import jax.numpy as jnp

from perfmodel.components import compute, sram
from perfmodel.components.dtypes import element_bytes, result_bytes
from perfmodel.components.numerics import Scalar, computed_once, indicator, larger, round_down, smaller, whole_steps
from perfmodel.engine.demand import Demand, DramCost
from perfmodel.engine.mapper.rates import Rates
from perfmodel.engine.residency import Residency, spilled_bytes
from perfmodel.operators.kinds import Attention

ROTARY_OPS = 3
"""For each element of a new query or key: two multiplications and an addition."""
USUAL_OPS_PER_EXPONENTIAL, EXPONENTIAL_SHARE = 16, 0.8
"""Where an exponential takes as long as 16 vector operations, as on most NVIDIA GPUs, it is four fifths of the
softmax's cost. The share is empirical, from the B300 against the B200."""
QUERY_ELEMENTS_PER_SET_UP = 3000
"""A decode job with so many elements of queries takes twice as long to set up. It is empirical."""
NO_WINDOW = 1e15


class Bound(NamedTuple):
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


class _Heads(NamedTuple):
    """The dies share out whole KV heads, each with its query heads. Where each head has several dies, `ways` of them
    share its work. Dies that are left over stay idle.
    """

    share: Scalar
    """Of the heads, on the die with the most."""
    ways: Scalar
    per_way: Scalar


def bind(rates: Rates, kept: Residency, layer: Attention) -> Bound:
    dtype, latent = layer.product_dtype, layer.latent_elements
    expanded_elements = 2 * layer.kv_heads * layer.head_dim
    token_elements = expanded_elements if latent is None else latent
    token_bytes = token_elements * element_bytes(layer.kv_dtype)
    expanded = latent is not None and not layer.decoding
    efficiency = "decode_memory_efficiency" if layer.decoding else "memory_efficiency"
    return Bound(
        layer.batch, layer.new_tokens, layer.cached_tokens, layer.mean_keys,
        layer.q_heads, layer.kv_heads, layer.head_dim,
        window=NO_WINDOW if layer.window is None else layer.window,
        token_elements=token_elements,
        latent=float(latent is not None),
        key_bytes=expanded_elements * element_bytes(dtype) if expanded else token_bytes,
        pass_share=layer.pass_share,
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


def prefill_demand(rates: Rates, row: Bound) -> Demand:
    """A job is one tile of rows of one query head. Tiles of scores wholly above the diagonal are skipped.

        cycles = tail + (max(jobs x mean job - tail, 0) + jobs x prefill_job_cycles) / cores

    The tail of list scheduling (Graham, 1966) is `prefill_tail_jobs` of the longest job, whose rows see every key.
    Before the kernel come `prefill_us`, and `prefill_passes` over the queries, keys and values. Dies that share a KV
    head share out its queries. Each reads all of its keys, and they first exchange the new ones.
    """
    units, software, heads = rates.machine.units, rates.software, _heads(rates, row)
    jobs = row.batch * row.q_heads * whole_steps(row.new_tokens * rates.per_tile_m) * heads.share * heads.per_way
    shortest = whole_steps((row.cached_tokens + 1) * rates.per_tile_n)
    longest = whole_steps((row.cached_tokens + row.new_tokens) * rates.per_tile_n)
    in_window = whole_steps((row.window + units.tile_m) * rates.per_tile_n)
    mean, longest = smaller((shortest + longest) / 2, in_window), smaller(longest, in_window)
    tiles = scheduled_tiles(rates, jobs, mean, longest)
    demand, input_bytes, token_bytes = _demand(rates, row, heads, tiles, units.tile_m, heads.per_way, 1.0)
    return demand._replace(
        start_ns=software.prefill_us * 1e3,
        pass_bytes=software.prefill_passes * row.pass_share * input_bytes,
        job_cycles=jobs * software.prefill_job_cycles * rates.per_core,
        exchange_bytes=indicator(heads.ways - 1) * token_bytes * row.new_tokens,
    )


def scheduled_tiles(rates: Rates, jobs: Scalar, mean: Scalar, longest: Scalar) -> Scalar:
    """The tiles of scores for which all cores are held, given those of the mean job and of the longest."""
    tail = rates.software.prefill_tail_jobs * longest
    return larger(jobs * mean, tail) + tail * (rates.machine.units.cores - 1)


def decode_demand(rates: Rates, row: Bound) -> Demand:
    """A library has several decode kernels, whose costs differ more than chips do.

    The query heads that share a KV head form one job, in a kernel for 16-bit caches or one for 8-bit caches. Outside
    `decode_least_group` to `decode_most_group` heads, each is a job of its own in a *single* kernel. That starts like
    the 16-bit kernel, sets a job up like the 8-bit one, and spends `decode_single_ops` on each key element. The pieces
    of a sequence are merged in

        decode_merge_us log2(1 + keys / decode_split_tokens)

    Dies that share a KV head share out its keys, and then sum their partial results.
    """
    units, software, heads = rates.machine.units, rates.software, _heads(rates, row)
    group = row.q_heads / row.kv_heads
    # Latent attention has a grouped kernel of its own.
    single = ((group < software.decode_least_group) | (group > software.decode_most_group)) & (row.latent == 0)
    narrow = row.cache_width_bytes <= 1
    start_us = jnp.where(narrow & ~single, software.decode_8bit_us, software.decode_us)
    job_cycles = jnp.where(narrow | single, software.decode_8bit_job_cycles, software.decode_job_cycles)
    jobs = row.batch * jnp.where(single, row.q_heads, row.kv_heads) * heads.share
    rows, keys = row.new_tokens * jnp.where(single, 1.0, group), (row.cached_tokens + row.new_tokens) * heads.per_way
    tile_rows = compute.short_tile_rows(units)
    tiles = computed_once(jobs * whole_steps(rows / tile_rows) * whole_steps(keys * rates.per_tile_n))
    demand, _, _ = _demand(rates, row, heads, tiles, tile_rows, 1.0, heads.per_way)
    merge_us = software.decode_merge_us * jnp.log2(1 + keys / software.decode_split_tokens)
    return demand._replace(
        vector_ops=demand.vector_ops + jnp.where(single, software.decode_single_ops, 0.0) * jobs * keys * row.head_dim,
        start_ns=(start_us + merge_us) * 1e3,
        job_cycles=jobs * job_cycles * (1 + rows * row.head_dim / QUERY_ELEMENTS_PER_SET_UP) * rates.per_core,
        exchange_bytes=indicator(heads.ways - 1) * jobs * rows * row.head_dim * sram.ACCUMULATOR_BYTES,
    )


def softmax_ops(rates: Rates) -> Scalar:
    """What a score holds up the matrix unit, in vector operations. Most of it goes with the time of an exponential."""
    units, ops = rates.machine.units, rates.software.softmax_ops_per_score
    if units.exponentials_per_cycle is None:
        return ops
    slowness = compute.vector_ops_per_cycle(units) / (USUAL_OPS_PER_EXPONENTIAL * units.exponentials_per_cycle)
    return ops * (1 + EXPONENTIAL_SHARE * (slowness - 1))


def _heads(rates: Rates, row: Bound) -> _Heads:
    dies, per_head = rates.machine.chip.dies, 1 / row.kv_heads
    ways = round_down(larger(dies * per_head, 1.0))
    return _Heads(computed_once(whole_steps(row.kv_heads * rates.per_die) * per_head), ways, 1 / ways)


def _demand(
    rates: Rates, row: Bound, heads: _Heads, tiles: Scalar, tile_rows: Scalar, query_share: Scalar, key_share: Scalar
) -> tuple[Demand, Scalar, Scalar]:
    """What both phases ask, then the die's input bytes, and its bytes of cache for one token of every sequence.

    A tile of scores costs two products. At each level the mapper keeps a KV head's queries or its keys and values,
    whichever leaves less to fetch again: see `sram.attention_reread_bytes`. The die has these shares of each head's.
    """
    units, sequences, keys = rates.machine.units, row.batch * heads.share, row.cached_tokens + row.new_tokens
    depth = 2 * whole_steps(row.head_dim * rates.per_tile_k) * units.tile_k
    tile_cycles = 2 * tile_rows * units.tile_n * depth * row.cycles_per_op + compute.fill_cycles(units, depth)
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
    demand = Demand(
        level_bytes=tuple(least_bytes + each for each in ports),
        dram=row.dram,
        matrix_cycles=tiles * tile_cycles * rates.per_core * row.slowdown,
        matrix_ops=sequences * queries * row.mean_keys * key_share * (4 * row.energy_share),
        exponentials=sequences * queries * row.mean_keys * key_share / row.head_dim,
        vector_ops=tiles * tile_rows * units.tile_n * softmax_ops(rates)
        + sequences * (queries + new_keys) * ROTARY_OPS
        + cached_bytes * (row.conversion_ops / row.cache_width_bytes),
        early_bytes=cached_bytes * row.missing_share,
        read_bytes=spilled_bytes(rates.machine, input_bytes, row.room_bytes) * row.cold_share + beyond,
        write_bytes=spilled_bytes(rates.machine, output_bytes, row.room_bytes) * row.cold_share
        + appended_bytes * row.missing_share,
        mean_share=rates.per_die * heads.ways / heads.share,
    )
    return demand, input_bytes, token_bytes
