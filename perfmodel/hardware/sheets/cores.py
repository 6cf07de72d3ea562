"""The cores of a chip from a data sheet: their rates, their scratchpads and the shape of their tiles."""

import math

from perfmodel.components import compute
from perfmodel.components.cache import KIB
from perfmodel.components.sram import ACCUMULATOR_BYTES, MIB
from perfmodel.hardware.chip_distance import matrix_ops_per_cycle
from perfmodel.hardware.machine import Machine
from perfmodel.hardware.sheets.draft import Draft, around, power_of_two_below

ARRAYS_PER_CORE = 4
"""Square arrays of multiply-adds in a core, as in NVIDIA's SMs and Google's TensorCores."""
MOST_MATRIX_OPS_PER_VECTOR_OP = 32
"""The B200's ratio, which is the highest among the presets."""
SCRATCHPAD_SHARE_OF_SRAM = 0.25
"""The most that assumed scratchpads take of a main memory of SRAM."""


def add_cores(draft: Draft) -> None:
    sheet = draft.sheet
    if sheet.dies is None:
        draft.assume("dies", 1, None, "the sheet gives no dies, so the chip is modelled as one")
    else:
        draft.state("dies", sheet.dies, "dies", factor=1)
    draft.state("compute.cores", sheet.cores / sheet.die_count, "cores", factor=1)
    draft.state("compute.clock_ghz", sheet.clock_ghz, "clock_ghz")
    for unit, tflops in sheet.tflops.items():
        _state_rate(draft, unit, tflops, f"tflops.{unit}")
    if draft.like.issue is not None:
        _add_simds(draft)
        return
    _add_vector_units(draft)
    _add_scratchpad(draft)
    if draft.like.niu is None:  # a Tensix core's tiles are part of its instruction set
        _add_tiles(draft)


def _add_simds(draft: Draft) -> None:
    """The SIMDs are the template's. Where that has matrix instructions for a type, the sheet's rate is theirs."""
    sheet = draft.sheet
    for unit in sheet.tflops:
        if (path := f"issue.matrix_{unit}_ops_per_cycle") in draft.figures:
            draft.figures[path] = draft.figures.pop(f"compute.{unit}_ops_per_cycle")
    if sheet.vector_tflops is not None:
        _state_rate(draft, "vector", sheet.vector_tflops, "vector_tflops")
    if sheet.exponentials_per_cycle is not None:
        draft.state("compute.exponentials_per_cycle", sheet.exponentials_per_cycle, "exponentials_per_cycle")
    if sheet.scratchpad_kib is not None:
        draft.state("lds.size_kib", sheet.scratchpad_kib, "scratchpad_kib", factor=1.5)


def _state_rate(draft: Draft, unit: str, tflops: float, key: str) -> None:
    rate = 1e3 * tflops / (draft.sheet.cores * draft.sheet.clock_ghz)
    draft.state(f"compute.{unit}_ops_per_cycle", rate, key, f"{tflops:,g} TFLOPS")
    draft.tie(f"compute.{unit}_ops_per_cycle", "compute.clock_ghz")


def _add_vector_units(draft: Draft) -> None:
    """A core has the other chip's vector unit, unless that is too slow for its matrix unit, or faster than it."""
    sheet, matrix_ops = draft.sheet, draft.sheet.core_ops_per_cycle
    like_ops = float(compute.vector_ops_per_cycle(Machine(draft.like).units))
    if sheet.vector_tflops is not None:
        _state_rate(draft, "vector", sheet.vector_tflops, "vector_tflops")
    else:
        ops = min(max(like_ops, matrix_ops / MOST_MATRIX_OPS_PER_VECTOR_OP), matrix_ops)
        note = f"as on {draft.like_name}" if ops == like_ops else "in proportion to the matrix unit"
        draft.assume("compute.vector_ops_per_cycle", ops, around(ops, 2), note)
    path = "compute.exponentials_per_cycle"
    if sheet.exponentials_per_cycle is not None:
        draft.state(path, sheet.exponentials_per_cycle, "exponentials_per_cycle")
    elif path in draft.like_figures:
        rate = float(draft.like_figures[path].value) * draft["compute.vector_ops_per_cycle"] / like_ops
        draft.assume(path, rate, around(rate, 2), f"in proportion to the vector unit, as on {draft.like_name}")


def _add_scratchpad(draft: Draft) -> None:
    sheet, path = draft.sheet, "sram.scratchpad_mib"
    if sheet.scratchpad_kib is not None:
        draft.state(path, sheet.scratchpad_kib / KIB, "scratchpad_kib", f"{sheet.scratchpad_kib:,g} KiB", factor=1.5)
        return
    growth = math.sqrt(draft.sheet.core_ops_per_cycle / matrix_ops_per_cycle(draft.like))
    size_mib = float(Machine(draft.like).scratchpad_bytes) / MIB * growth
    note = f"that of {draft.like_name}, times the square root of the ratio of their cores' matrix rates"
    if sheet.memory is not None and sheet.dram is None:
        most_mib = SCRATCHPAD_SHARE_OF_SRAM * sheet.memory.capacity_gb * 1e9 / MIB / sheet.cores
        size_mib, note = min((size_mib, note), (most_mib, "the scratchpads take a quarter of the SRAM"))
    draft.assume(path, size_mib, around(size_mib, 3), note)


def _add_tiles(draft: Draft) -> None:
    """Start from the other chip's tile, and change it only where it cannot suit this core.

    Its columns and terms span at least one of the core's arrays. Its rows are at most half the operations that the chip
    does while a byte of memory arrives, so that a product of one row waits for its weights and not for padding. Beside
    SRAM, which would leave it one row, only the short tile is held to that. It then shrinks until its results fit the
    scratchpad, and one step's operands a quarter of it.
    """
    sheet, like = draft.sheet, Machine(draft.like).units
    lent = {"tile_m": float(like.tile_m), "tile_n": float(like.tile_n), "tile_k": float(like.tile_k)}
    side = 2.0 ** round(math.log2(max(draft.sheet.core_ops_per_cycle / (2 * ARRAYS_PER_CORE), 1)) / 2)
    rows, columns, terms = lent["tile_m"], max(lent["tile_n"], side), max(lent["tile_k"], side)
    short_rows = float(compute.short_tile_rows(like))
    if sheet.memory is not None and sheet.memory.bandwidth_gb_s is not None:
        ops_per_byte = draft.sheet.core_ops_per_cycle * sheet.cores * sheet.clock_ghz / sheet.memory.bandwidth_gb_s
        short_rows = min(short_rows, few_rows := power_of_two_below(ops_per_byte / 2))
        rows = side if sheet.memory.standard is None else min(rows, few_rows)
    else:  # the weights lie on the chip, and arrive as fast as an array can take them
        rows = min(rows, side)
    room_bytes = draft["sram.scratchpad_mib"] * MIB
    while ACCUMULATOR_BYTES * rows * columns > room_bytes and rows * columns > 1:
        rows, columns = (rows, math.ceil(columns / 2)) if columns > rows else (math.ceil(rows / 2), columns)
    while 2 * (rows + columns) * terms > room_bytes / 4 and terms > 1:
        terms = math.ceil(terms / 2)
    for name, size in zip(lent, (rows, columns, terms), strict=True):
        note = f"as on {draft.like_name}" if size == lent[name] else "to suit the core's rate, scratchpad and memory"
        draft.assume(f"compute.{name}", size, around(size, 2), note)
    short_rows = min(short_rows, rows)
    note = f"as on {draft.like_name}, and no more than a tile's rows"
    draft.assume("compute.short_tile_m", short_rows, (short_rows / 2, min(2 * short_rows, rows)), note)
