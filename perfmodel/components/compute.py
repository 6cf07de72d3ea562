"""A die's cores: a matrix unit that works in tiles, and a vector unit."""

from typing import Any

from jax import Array

from perfmodel.core.dtypes import DATA_TYPES
from perfmodel.core.errors import InputError
from perfmodel.core.fields import choice, quantity
from perfmodel.core.numerics import Scalar
from perfmodel.core.part import Part

MATRIX_UNIT_BITS = {"fp32": 32, "tf32": 19, "fp16": 16, "fp8": 8, "int8": 8, "fp4": 4, "int4": 4}
DATAFLOWS = ("overlapped", "output-stationary", "weight-stationary")


def _matrix_rate(unit: str) -> Any:
    return quantity("rate", f"{unit} matrix units", 1e-3, 1e9, default=None)


class Compute(Part):
    """Rates are per core, and a multiply-add is two operations. The fp16 unit also serves bf16.

    On a chip with [issue], the rates follow from its SIMDs and matrix instructions unless they are given.
    """

    cores: Array = quantity("count", "cores per die", 1, 2**20)
    clock_ghz: Array = quantity("rate", "core clock", 1e-4, 1e4)
    tile_m: Array = quantity("count", "rows per matrix tile", 1, 2**18)
    tile_n: Array = quantity("count", "columns per matrix tile", 1, 2**18)
    tile_k: Array = quantity("count", "terms per matrix step", 1, 2**18)
    tile_fill_cycles: Array = quantity("delay", "pipeline fill per tile", 0, 1e6)
    vector_ops_per_cycle: Array | None = quantity("rate", "vector units", 1e-3, 1e8, default=None)
    fp32_ops_per_cycle: Array | None = _matrix_rate("fp32")
    fp16_ops_per_cycle: Array | None = _matrix_rate("fp16")
    fp8_ops_per_cycle: Array | None = _matrix_rate("fp8")
    int8_ops_per_cycle: Array | None = _matrix_rate("int8")
    fp4_ops_per_cycle: Array | None = _matrix_rate("fp4")
    int4_ops_per_cycle: Array | None = _matrix_rate("int4")
    exponentials_per_cycle: Array | None = quantity("rate", "exponential units", 1e-3, 1e8, default=None)
    short_tile_m: Array | None = quantity("count", "rows of the shortest matrix tile", 1, 2**18, default=None)
    tf32_ops_per_cycle: Array | None = _matrix_rate("tf32")
    dataflow: str | None = choice("what stays in the matrix array", DATAFLOWS, default=None)
    fp16_passes: Array | None = quantity("count", "passes over the mantissas at the fp16 rate", 1, 16, default=None)


def unit_for(compute: Compute, dtype: str) -> str:
    """The narrowest unit that multiplies `dtype`."""
    present = (unit for unit in DATA_TYPES[dtype].units if getattr(compute, f"{unit}_ops_per_cycle") is not None)
    return next(present, "vector")


def unit_bits(compute: Compute, dtype: str) -> float:
    """The width of the inputs of the unit that multiplies `dtype`."""
    return MATRIX_UNIT_BITS.get(unit_for(compute, dtype), 32)


def ops_per_cycle(compute: Compute, dtype: str) -> Array:
    """Of one core, on the unit that multiplies `dtype`."""
    return getattr(compute, f"{unit_for(compute, dtype)}_ops_per_cycle")


def ops_in_passes(compute: Compute, passes: float) -> Array:
    """Return the rate of a core that multiplies a slice of the mantissas at a time, and so trades precision for it.

    Tenstorrent's fidelities LoFi to HiFi4 take one to four passes (tt-isa-documentation, SrcASrcB).
    """
    if compute.fp16_passes is None:
        raise InputError("fidelity needs a matrix unit that multiplies in passes. Give the chip compute.fp16_passes.")
    return ops_per_cycle(compute, "fp16") * compute.fp16_passes / passes


def vector_ops_per_cycle(compute: Compute) -> Array:
    if compute.vector_ops_per_cycle is None:
        raise InputError("this work needs compute.vector_ops_per_cycle, or [issue], from which it follows.")
    return compute.vector_ops_per_cycle


def peak_ops_per_ns(compute: Compute, dtype: str) -> Array:
    """cores x clock x operations per cycle, for one die."""
    return compute.cores * compute.clock_ghz * ops_per_cycle(compute, dtype)


def fill_cycles(compute: Compute, terms: Scalar) -> Array:
    """What a tile of results with so many terms takes beyond its arithmetic: `tile_fill_cycles`, and

        output-stationary, tile_m x tile_n cells:    tile_m + tile_n - 2
        weight-stationary, tile_k x tile_n cells:    (2 tile_k + tile_n - 2) for every tile_k terms

    Those systolic arrays fill and drain for every fold, as in SCALE-Sim (Samajdar et al., 2020). One that is
    `overlapped`, as is the default, loads the next fold while it works on this one.
    """
    if compute.dataflow == "output-stationary":
        return compute.tile_fill_cycles + compute.tile_m + compute.tile_n - 2
    if compute.dataflow == "weight-stationary":
        return compute.tile_fill_cycles + terms / compute.tile_k * (2 * compute.tile_k + compute.tile_n - 2)
    return compute.tile_fill_cycles


def operand_bytes_per_op(compute: Compute, bits: float = 16) -> Array:
    """A tile takes tile_m + tile_n operands for every 2 tile_m tile_n operations, so a larger one needs fewer."""
    return bits / 16 * (1 / compute.tile_m + 1 / compute.tile_n)


def short_tile_rows(compute: Compute) -> Array:
    """The fewest rows of a tile: `tile_m`, unless the matrix unit also takes shorter tiles at its full rate."""
    return compute.tile_m if compute.short_tile_m is None else compute.short_tile_m
