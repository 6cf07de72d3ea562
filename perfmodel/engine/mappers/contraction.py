"""Maps matrix products, alone or as a batch of experts."""

from typing import NamedTuple

import jax.numpy as jnp

from perfmodel.components import compute, sram
from perfmodel.core.dtypes import element_bytes, result_bytes
from perfmodel.core.numerics import Scalar, ceil_with_slope, is_zero, larger, materialise, smaller, summed_once
from perfmodel.engine.demand import Demand, DramCost
from perfmodel.engine.mappers.rates import Rates
from perfmodel.engine.residency import Residency, spilled_bytes
from perfmodel.operators.kinds import Contraction
from perfmodel.software.terms import Software

SOURCE_BYTES = 2
"""Helper kernels read and write 16-bit values."""
BLOCK_SCALED_START_SHARE, BLOCK_SCALED_PASS_SHARE = 0.5, 0.7
"""Quantising to 8 bits first finds the whole tensor's largest value. 4-bit types scale each block by itself, which
saves one helper kernel of two and 2 bytes of 7 for each value."""


class ProductInputs(NamedTuple):
    batch: Scalar
    m: Scalar
    n: Scalar
    k: Scalar
    m_share: Scalar
    n_share: Scalar
    k_share: Scalar
    """1 / dies for the side that the dies share out, and 1 for the others."""
    may_split_rows: float
    input_width_bytes: Scalar
    weight_width_bytes: Scalar
    output_width_bytes: float
    input_share: Scalar
    output_share: Scalar
    input_room_bytes: Scalar
    output_room_bytes: Scalar
    missing_share: Scalar
    remote_share: Scalar
    cold_share: Scalar
    ragged: float
    cycles_per_op: Scalar
    slowdown: Scalar
    energy_share: Scalar
    epilogue_ops: float
    conversion_ops: Scalar
    helper_us: Scalar
    input_passes: Scalar
    pass_room_bytes: Scalar
    prefetches: Scalar
    dram: DramCost | None


def bind(rates: Rates, kept: Residency, product: Contraction) -> ProductInputs:
    software, shares = rates.software, list[Scalar]((1.0, 1.0, 1.0))
    shares[2 if product.split == "depth" else 1] = rates.per_die
    helper_us, input_passes = _helpers(software, product)
    prefix = "" if product.experts == "no" else "moe_"
    return ProductInputs(
        product.batch, product.m, product.n, product.k, shares[0], shares[1], shares[2],
        may_split_rows=float(product.split == "fastest"),
        input_width_bytes=element_bytes(product.input_dtype),
        weight_width_bytes=product.stored_bytes or element_bytes(product.weight_dtype),
        output_width_bytes=result_bytes(product.dtype),
        input_share=product.input_share,
        output_share=product.output_share,
        input_room_bytes=rates.room_bytes(kept, product.inputs),
        output_room_bytes=rates.room_bytes(kept, product.outputs),
        missing_share=kept.missing_share,
        remote_share=kept.remote_share,
        cold_share=kept.cold_share,
        ragged=float(product.ragged),
        cycles_per_op=rates.cycles_per_op(product.dtype)
        if product.passes is None
        else rates.cycles_in_passes(product.dtype, product.passes),
        slowdown=rates.slowdown(f"{prefix}compute_efficiency", product.dtype),
        energy_share=rates.energy_share(product.dtype),
        epilogue_ops=product.epilogue_ops,
        conversion_ops=rates.conversion_ops(product.weight_dtype, product.dtype),
        helper_us=helper_us,
        input_passes=input_passes,
        pass_room_bytes=kept.activation_bytes,
        prefetches=float(product.experts != "first"),
        dram=rates.dram_cost(f"{prefix}memory_efficiency", product.weight_dtype),
    )  # fmt: skip


def _helpers(software: Software, product: Contraction) -> tuple[Scalar, Scalar]:
    """The time that the helper kernels before a product take to start, and their passes over its input.

    Tokens are gathered before the experts and scattered after them, and only activated and quantised in between.
    Within a step, the kernel before does a part of the quantising.
    """
    if product.experts != "no":
        start_us, moe_passes = (product.helper_share * each for each in (software.moe_us, software.moe_hidden_passes))
        if product.experts == "second":
            return 0.0, software.moe_intermediate_share * moe_passes
        return start_us * (1 + product.batch / software.moe_experts_per_start), moe_passes
    if product.quantises == "no":
        return 0.0, 0.0
    start, passes = (BLOCK_SCALED_START_SHARE, BLOCK_SCALED_PASS_SHARE)
    start, passes = (start, passes) if element_bytes(product.input_dtype) < 1 else (1.0, 1.0)
    share = software.quantize_step_share if product.quantises == "in a step" else 1.0
    return share * start * software.quantize_8bit_us, share * passes * software.quantize_8bit_passes


def splits(rates: Rates, row: ProductInputs) -> list[ProductInputs]:
    """Return the ways in which the dies may share out a product. A model's own layout fixes most of them."""
    if _is(row.may_split_rows, 0) or rates.machine.exchange is None:
        return [row]
    assert _is(row.may_split_rows, 1), "a program's products either all have a fixed split, or none has"
    return [row, row._replace(m_share=rates.per_die, n_share=1.0)]


def demands(rates: Rates, row: ProductInputs) -> list[Demand]:
    """Return the demand of each split. If it is free, every die has a `local` copy of the operand that is not split."""
    found = [demand(rates, each) for each in splits(rates, row)]
    if len(found) == 1 or rates.machine.placement != "local":
        return found
    whole_bytes = row.m * row.input_width_bytes, row.n * row.weight_width_bytes
    depth = (rates.machine.chip.dies - 1) * row.batch * row.k
    return [each._replace(copied_bytes=depth * size) for each, size in zip(found, whole_bytes, strict=True)]


def demand(rates: Rates, row: ProductInputs) -> Demand:
    """The dies share out whole rows, columns or terms, and the one with the most sets the time.

    At each level the mapper keeps whichever of a block of results, the left operand and the right operand leaves the
    least to fetch through that level's port: see `sram.product_reread_bytes`. A level's traffic holds only its own
    port, so the least traffic at each is also the least time. Operands that lie on the chip cost the DRAM nothing.

    Before the product, helper kernels may take a fixed time and make some passes over its input.
    """
    m, n, k = die_sizes(row)
    left_bytes, right_bytes = summed_once(m * k * row.input_width_bytes), summed_once(k * n * row.weight_width_bytes)
    results = row.batch * m * n * row.output_share
    input_bytes, weight_bytes = row.batch * left_bytes, row.batch * right_bytes
    output_bytes = results * row.output_width_bytes

    def reread_bytes(capacity: sram.Capacity, inputs: Scalar, weights: Scalar) -> Scalar:
        return sram.product_reread_bytes(capacity, m, n, left_bytes, right_bytes, inputs, weights)

    *ports, beyond = rates.capacities
    least_bytes = input_bytes + weight_bytes * row.remote_share + output_bytes
    far_input_bytes = spilled_bytes(rates.machine, input_bytes * row.input_share, row.input_room_bytes) * row.cold_share
    far_weight_bytes = summed_once(weight_bytes * row.missing_share)
    # Every expert reads its own rows again, even where it shares them with others.
    each_input_bytes = far_input_bytes if _is(row.input_share, 1) else far_input_bytes / row.input_share
    found = Demand(
        level_bytes=tuple(least_bytes + reread_bytes(each, input_bytes, weight_bytes) for each in ports),
        dram=row.dram,
        matrix_cycles=smaller(matrix_cycles(rates, row, m, n, k), _vector_kernel_cycles(rates, row, m, n, k)),
        matrix_ops=row.batch * m * n * k * (2 * row.energy_share),
        vector_ops=results * row.epilogue_ops + row.batch * k * n * row.conversion_ops,
        early_bytes=far_weight_bytes,
        read_bytes=each_input_bytes + reread_bytes(beyond, each_input_bytes, far_weight_bytes),
        write_bytes=spilled_bytes(rates.machine, output_bytes, row.output_room_bytes) * row.cold_share,
        start_ns=row.helper_us * 1e3,
        prefetches=row.prefetches,
    )
    if is_zero(row.input_passes):
        return found
    source_bytes = SOURCE_BYTES * row.batch * row.m * row.k * rates.per_die
    far_share = rates.far_share(source_bytes, row.pass_room_bytes)
    return found._replace(pass_bytes=row.input_passes * source_bytes, far_pass_share=far_share)


def die_sizes(row: ProductInputs) -> tuple[Scalar, Scalar, Scalar]:
    """m, n and k on the die with the most."""
    return _share(row.m, row.m_share), _share(row.n, row.n_share), _share(row.k, row.k_share)


def _is(value: Scalar, number: float) -> bool:
    """Whether a column holds this plain number in every row."""
    return isinstance(value, float) and value == number


def _share(size: Scalar, share: Scalar) -> Scalar:
    """A size that is not shared out is not rounded. On one die it still has its slope in the number of dies."""
    if _is(share, 1):
        return summed_once(size)
    return materialise(jnp.where(share < 1, ceil_with_slope(shared := size * share), shared))


def _vector_kernel_cycles(rates: Rates, row: ProductInputs, m: Scalar, n: Scalar, k: Scalar) -> Scalar:
    """A library's kernel for products of few rows pads nothing, and runs at `vector_kernel_efficiency` of the vector
    units' rate, which packed arithmetic can exceed. Its time and its energy still count as the matrix unit's.
    """
    efficiency = larger(rates.software.vector_kernel_efficiency, 1e-6)
    return row.batch * m * n * k * (2 * rates.cycles_per_vector_op / efficiency)


def matrix_cycles(
    rates: Rates, row: ProductInputs, m: Scalar, n: Scalar, k: Scalar, tile_m: Scalar | None = None
) -> Scalar:
    """Results are computed in whole tiles, and tiles in w = tiles / cores waves:

        cycles = (w tile(k) + (ceil(w) - w) x partial_wave_share x tile(k / (1 + k / split_depth_terms))) / efficiency
        tile(k) = 2 tile_m tile_n (k + tile_overhead_terms) / rate + fill

    The second term is the cost of idle cores in the last wave, which falls where a kernel splits long dot products
    among them. Such a tile also takes as long as its core needs to pull its operands. The software's terms are
    empirical. Ragged products fill their last tile by half on average, and less where most are shorter than a tile.
    A product of few rows takes tiles of `short_tile_m` rows at `narrow_tile_efficiency`, if that is faster.
    Rows stream through a weight-stationary array, so it pads none.
    """
    units, software = rates.machine.units, rates.software
    short_m = units.short_tile_m if tile_m is None else None
    tile_m, per_tile_m = (units.tile_m, rates.per_tile_m) if tile_m is None else (tile_m, 1 / tile_m)
    row_tiles = ceil_with_slope(m * per_tile_m)
    if not _is(row.ragged, 0):
        mean_tiles = m * per_tile_m
        row_tiles = jnp.where(row.ragged > 0, mean_tiles + 0.5 + 0.5 / (1 + mean_tiles), row_tiles)
    waves = row.batch * row_tiles * ceil_with_slope(n * rates.per_tile_n) * rates.per_core
    depth = ceil_with_slope(k * rates.per_tile_k) * units.tile_k
    split_depth = depth / (1 + depth * (1 / software.split_depth_terms))
    tile_rows = m / row_tiles if units.dataflow == "weight-stationary" else tile_m
    if short_m is not None:
        tile_rows = smaller(tile_rows, ceil_with_slope(m / short_m) * (short_m / software.narrow_tile_efficiency))
    term_cycles = 2 * tile_rows * units.tile_n * row.cycles_per_op
    busy, idle = (
        term_cycles * (terms + software.tile_overhead_terms) + compute.fill_cycles(units, terms)
        for terms in (depth, split_depth)
    )
    if rates.pull_cycles_per_byte is not None:
        pulled = smaller(m, tile_m) * row.input_width_bytes + units.tile_n * row.weight_width_bytes
        idle = larger(idle, pulled * split_depth * rates.pull_cycles_per_byte / row.slowdown)
    return (waves * busy + (ceil_with_slope(waves) - waves) * software.partial_wave_share * idle) * row.slowdown
