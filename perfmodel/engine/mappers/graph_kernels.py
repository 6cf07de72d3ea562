"""Maps the kernels of a neural network: products and convolutions, attention without a cache, and plain traffic."""

from typing import Any, NamedTuple

import jax.numpy as jnp

from perfmodel.components import sram
from perfmodel.core.dtypes import element_bytes
from perfmodel.core.numerics import Scalar, ceil_with_slope, multiply_add, smaller, smallest
from perfmodel.engine.demand import Demand
from perfmodel.engine.mappers import attention, contraction
from perfmodel.engine.mappers.rates import Rates
from perfmodel.engine.residency import Residency, spilled_bytes
from perfmodel.operators.graph_kernels import FusedAttention, NetworkKernel, TiledProduct, Traffic
from perfmodel.operators.kinds import Contraction

HANDOVER = 0.25
"""A convolution runs wholly on the vector units once the matrix units would take this much longer."""
_NEVER_NS = 1e15


def look_up_rates(rates: Rates, dtype: str) -> None:
    """Call this before a scan over `demands`, as `rates` keeps what it works out, and must not keep a scan's values."""
    rates.dram_cost("memory_efficiency", dtype)
    rates.cycles_per_op(dtype)
    for efficiency in ("compute_efficiency", "attention_efficiency"):
        rates.slowdown(efficiency, dtype)


class Copies(NamedTuple):
    """Of all the weights, on every die."""

    fit: Any
    kept: Residency


def demands(rates: Rates, kept: Residency, copies: Copies, dtype: str, kernel: NetworkKernel) -> list[Demand]:
    """Return one for each way in which the dies may share out the kernel."""
    if isinstance(kernel, TiledProduct):
        count, m, n, k = kernel[:4]
        bound = contraction.bind(rates, kept, Contraction(m, n, k, dtype, dtype, count, split="fastest"))
        by_columns, *by_rows = contraction.splits(rates, bound)
        found = [_product_demand(rates, kept, dtype, kernel, by_columns)]
        for each in by_rows:
            own, weight_bytes = _product_demand(rates, copies.kept, dtype, kernel, each), kernel.right_bytes
            barred_ns = jnp.where(copies.fit, 0.0, _NEVER_NS) * kernel.right_is_weight
            copied_bytes = (rates.machine.chip.dies - 1) * weight_bytes * kernel.right_is_weight
            found.append(own._replace(start_ns=own.start_ns + barred_ns, copied_bytes=copied_bytes))
        return found
    if isinstance(kernel, FusedAttention):
        return [_attention_demand(rates, kept, dtype, kernel)]
    nothing = Demand((0.0,) * len(rates.machine.levels), rates.dram_cost("memory_efficiency", dtype))
    return [_with_traffic(rates, kept, nothing, kernel)]


def _with_traffic(rates: Rates, kept: Residency, own: Demand, traffic: Traffic) -> Demand:
    """The dies take equal shares, and every byte passes each level once.

    A kernel that handles single elements spends its time on addresses and on waiting for loads. Each such element holds
    the cores for as long as some vector operations would: `strided_element_ops`, and the like for the other kinds of
    element in `Traffic`. These terms are empirical, and do not shrink with faster memory.
    """
    software, per_die, cold_share = rates.software, rates.per_die, float(own.dram is not None)
    held_ops: Scalar = 0.0
    for access in ("strided", "reduced", "channel", "window"):
        held_ops = multiply_add(
            held_ops, getattr(software, f"{access}_element_ops"), getattr(traffic, f"{access}_elements")
        )
    warm_read_bytes, warm_write_bytes = traffic.warm_read_bytes * per_die, traffic.warm_write_bytes * per_die
    moved_bytes = (
        multiply_add(traffic.size_bytes - traffic.weight_bytes, kept.remote_share, traffic.weight_bytes) * per_die
    )
    return own._replace(
        level_bytes=tuple(each + moved_bytes for each in own.level_bytes),
        vector_ops=multiply_add(own.vector_ops, per_die, traffic.vector_ops),
        job_cycles=multiply_add(own.job_cycles, per_die * rates.cycles_per_vector_op, held_ops),
        exponentials=multiply_add(own.exponentials, per_die, traffic.exponentials),
        early_bytes=multiply_add(own.early_bytes, per_die * kept.missing_share, traffic.weight_bytes),
        read_bytes=multiply_add(own.read_bytes, per_die * cold_share, traffic.cold_read_bytes)
        + spilled_bytes(rates.machine, warm_read_bytes, kept.activation_bytes),
        write_bytes=multiply_add(own.write_bytes, per_die * cold_share, traffic.cold_write_bytes)
        + spilled_bytes(rates.machine, warm_write_bytes, kept.activation_bytes),
    )


def _product_demand(
    rates: Rates, kept: Residency, dtype: str, kernel: TiledProduct, bound: contraction.ProductInputs
) -> Demand:
    """As `contraction.demand`, with the operands' own bytes. Dies that share out the columns then exchange them.

    A convolution of 16 bits or fewer whose images lie with their channels first makes `relayout_passes` over them, to
    turn them for the matrix unit and back.
    """
    count, m, n, k = kernel[:4]
    left_room_bytes, right_room_bytes = (
        jnp.where(is_cold > 0, rates.room_bytes(kept, "external"), kept.activation_bytes)
        for is_cold in (kernel.left_is_cold, kernel.right_is_cold)
    )
    is_weight, own_right_bytes = kernel.right_is_weight > 0, kernel.right_bytes * bound.n_share
    far_share = spilled_bytes(rates.machine, own_right_bytes, right_room_bytes) / own_right_bytes
    bound = bound._replace(
        input_width_bytes=kernel.left_bytes / (count * m * k),
        weight_width_bytes=kernel.right_bytes / (count * k * n),
        output_width_bytes=0.0,
        input_room_bytes=left_room_bytes,
        missing_share=jnp.where(is_weight, kept.missing_share, far_share),
        remote_share=jnp.where(is_weight, kept.remote_share, 1.0),
        prefetches=kernel.right_is_weight,
    )
    own = _with_best_mapping(rates, contraction.demand(rates, bound), bound, kernel, element_bytes(dtype) <= 2)
    if element_bytes(dtype) <= 2:
        own = own._replace(
            pass_bytes=multiply_add(0.0, rates.software.relayout_passes * rates.per_die, kernel.relayout_bytes)
        )
    if rates.machine.exchange is not None:
        # An all-gather moves half of what an all-reduce of the same buffer does.
        shared_bytes = kernel.beside.warm_write_bytes * kernel.right_is_weight / 2
        own = own._replace(exchange_bytes=jnp.where(bound.n_share < 1, shared_bytes, 0.0))
    return _with_traffic(rates, kept, own, kernel.beside)


def _with_best_mapping(
    rates: Rates, plain: Demand, bound: contraction.ProductInputs, kernel: TiledProduct, is_narrow: bool
) -> Demand:
    """A product with weights runs as `gemm` does. Libraries have more kernels for convolutions and stacks of small
    products, whose results are often narrow, and the quickest of these is taken:

        tiles as they are, or turned so that their shorter side lies along the columns
        turned tiles of `short_tile_m` columns, at `narrow_tile_efficiency`
        for a grouped convolution, the vector units at `direct_convolution_efficiency`

    A convolution pads its channels to `channel_multiple`, and runs at `convolution_efficiency` of a product's rate. Its
    gradients run at `convolution_gradient_efficiency` of that. Any product whose rows are no multiple of
    `channel_multiple` runs at `unaligned_efficiency`. Types of 32 bits need no such multiple. All terms are empirical.
    """
    software, units, convolves = rates.software, rates.machine.units, kernel.convolves > 0
    m, n, k = contraction.die_sizes(bound)
    least_row = software.channel_multiple if is_narrow else 1.0
    multiple = jnp.where(convolves, least_row, 1.0)
    depth = ceil_with_slope(k / (kernel.taps * multiple)) * kernel.taps * multiple
    turned = bound._replace(input_width_bytes=bound.weight_width_bytes, weight_width_bytes=bound.input_width_bytes)
    cycles = [contraction.matrix_cycles(rates, *each, depth) for each in ((bound, m, n), (turned, n, m))]
    if units.short_tile_m is not None:
        narrow = contraction.matrix_cycles(rates, turned, n, m, depth, units.short_tile_m)
        cycles.append(narrow / software.narrow_tile_efficiency)
    gradient = jnp.where(convolves & (kernel.is_gradient > 0), software.convolution_gradient_efficiency, 1.0)
    tiled = smallest(*cycles) / (jnp.where(convolves, software.convolution_efficiency, 1.0) * gradient)
    tiled = jnp.where(convolves | (kernel.count > 1), tiled, cycles[0])
    tiled = jnp.where(kernel.alignment < least_row, tiled / software.unaligned_efficiency, tiled)
    direct_ops = 2 * kernel.count * m * n * k
    busy, efficiency = direct_ops * rates.cycles_per_vector_op, software.direct_convolution_efficiency * gradient
    direct = jnp.where(convolves & (kernel.count > 1), busy / efficiency, 2 * tiled)
    # The work passes from one unit to the other over a short range, so that its energy does not jump.
    cycles_taken, direct_share = smaller(tiled, direct), jnp.clip((tiled / direct - 1) / HANDOVER, 0.0, 1.0)
    return plain._replace(
        matrix_cycles=(1 - direct_share) * cycles_taken,
        matrix_ops=(1 - direct_share) * plain.matrix_ops,
        vector_ops=plain.vector_ops + direct_share * direct_ops,
        job_cycles=direct_share * (cycles_taken - busy),
    )


def _attention_demand(rates: Rates, kept: Residency, dtype: str, kernel: FusedAttention) -> Demand:
    """The cores work as in a language model's prefill, but no rotary embedding and no cache come with it."""
    steps = sum(ceil_with_slope(each * rates.per_tile_k) for each in (kernel.key_depth, kernel.value_depth))
    scores = attention.ScoreShape(
        kernel.heads, kernel.queries, kernel.keys * (2 * kernel.visible_share - 1), kernel.keys, attention.NO_WINDOW,
        steps * rates.machine.units.tile_k, kernel.passes,
    )  # fmt: skip
    slowdown = rates.slowdown("attention_efficiency", dtype)
    width_bytes, passed_heads = (
        element_bytes(dtype),
        kernel.heads * kernel.visible_share * kernel.passes * rates.per_die,
    )
    key_bytes = kernel.keys * (kernel.key_depth + kernel.value_depth) * width_bytes
    *ports, beyond = (
        passed_heads * sram.attention_reread_bytes(each, kernel.queries * kernel.key_depth, width_bytes, key_bytes)
        for each in rates.capacities
    )
    own = attention.prefill_work(rates, scores, rates.cycles_per_op(dtype), slowdown)._replace(
        level_bytes=tuple(ports),
        dram=rates.dram_cost("memory_efficiency", dtype),
        matrix_ops=kernel.operations * rates.per_die * rates.energy_share(dtype),
        exponentials=passed_heads * kernel.queries * kernel.keys,
        read_bytes=beyond,
    )
    return _with_traffic(rates, kept, own, kernel.beside)
