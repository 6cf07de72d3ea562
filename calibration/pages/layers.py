"""Whole layers on chips that no fit saw, and the speed-ups between such chips, as sums of measured kernels."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

PHASES = {"Decode": "kv_len", "Prefill": "seq_len"}
"""Each with the column of its attention's keys."""
LAYERS, PRODUCTS = 500, 4
FEWEST_ATTENTION_ROWS = 10
Results = Mapping[tuple[str, str], Mapping[str, Any]]
"""The columns of a validation, by its chip and its kernel."""
Shape = tuple[int, ...]
Rows = dict[Shape, np.ndarray]
"""The measured time, the predicted one and the roofline, by a shape that starts with its tokens."""


class Kernels(NamedTuple):
    products: Rows
    attention: Rows


def kernels_of(columns: Results, phase: str) -> dict[str, Kernels]:
    """Return, for each chip that has both kinds, the bf16 rows whose sizes could be those of a large model's layer."""
    found = {}
    for case in (case for case, kernel in columns if kernel == phase and (case, "GEMM") in columns):
        gemm, own = columns[case, "GEMM"], columns[case, phase]
        keys, sides = own[PHASES[phase]], np.stack([gemm["n"], gemm["k"]])
        is_usual = (own["head_dim"] == 128) & (keys >= 512) & (own["q_heads"] <= 16 * own["kv_heads"])
        tokens = own["batch"] * (keys if phase == "Prefill" else 1)
        found[case] = Kernels(
            _rows(gemm, [gemm["m"], *sides], ((sides >= 2048) & (sides <= 32768)).all(axis=0)),
            _rows(own, [tokens, keys, own["q_heads"], own["kv_heads"]], is_usual),
        )
    return found


def _rows(columns: Mapping[str, Any], sizes: Sequence[np.ndarray], is_kept: Any) -> Rows:
    for name in columns.keys() & {"dtype", "kv_dtype"}:
        is_kept = is_kept & (np.asarray(columns[name]) == "bf16")
    shapes = np.column_stack(sizes).astype(int)[is_kept].tolist()
    times = np.column_stack([columns[name] for name in ("measured", "predicted", "roofline")])[is_kept]
    return dict(zip(map(tuple, shapes), times, strict=True))


def layer_times(*chips: Kernels) -> np.ndarray | None:
    """Return chips by layers by the three times, for the same random layers of shapes that all these chips ran.

    A layer is a row of attention, and four products whose rows are within a factor of two of its tokens.
    """
    products, attention = (sorted(set.intersection(*map(set, kind))) for kind in zip(*chips, strict=True))
    near = {shape: [each for each in products if shape[0] / 2 <= each[0] <= 2 * shape[0]] for shape in attention}
    usable, draw = [shape for shape in attention if len(near[shape]) >= PRODUCTS], np.random.default_rng(0)
    if len(usable) < FEWEST_ATTENTION_ROWS:
        return None
    layers = []
    for shape in (usable[at] for at in draw.integers(len(usable), size=LAYERS)):
        picked = [near[shape][at] for at in draw.choice(len(near[shape]), PRODUCTS, replace=False)]
        layers.append([chip.attention[shape] + sum(chip.products[each] for each in picked) for chip in chips])
    return np.swapaxes(layers, 0, 1)


def speed_ups(kernels: Mapping[str, Kernels]) -> Iterator[np.ndarray]:
    """Yield, for each pair of chips that share enough shapes, layers by the ratios of their three times."""
    for pair in itertools.combinations(kernels.values(), 2):
        if (times := layer_times(*pair)) is not None:
            yield times[0] / times[1]
