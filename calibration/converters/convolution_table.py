"""Turns each launch shape of the convolution table into arguments for experiments/kernels/convolution.s."""

import csv
import math
from pathlib import Path

import numpy as np

IMAGE_SIDE, HALO, WORD_BYTES = 4096, 14, 4
WAVE_SIZE = LDS_BANKS = 32


def write_convolutions(reference: Path, path: Path) -> Path:
    """Every row is kept, with its own columns. The added ones follow from the launch shape, not from the time."""
    with (reference / "rdna" / "convolution_tuning.csv").open(newline="") as file:
        rows = [row | _arguments(row) for row in csv.DictReader(file)]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def _arguments(row: dict[str, str]) -> dict[str, object]:
    """A workgroup lasts as long as its slowest wave, so trips are rounded up.

    The halo's rows are read again one row of workgroups later, and the cores share out what passes in between.
    """
    width, height = int(row["block_x"]), int(row["block_y"])
    pitch_words = int(row["lds_bytes"]) // WORD_BYTES // (height * int(row["tile_y"]) + HALO)
    threads = np.arange(width * height)
    banks = (threads // width * pitch_words + threads % width) % LDS_BANKS
    conflicts = [np.bincount(banks[first : first + WAVE_SIZE]).max() for first in threads[::WAVE_SIZE]]
    return {
        "workgroup_size": width * height,
        "grid_size": math.ceil(IMAGE_SIDE / width) * math.ceil(IMAGE_SIDE / height) * width * height,
        "loop1_trips": math.ceil(1 + HALO / height),
        "loop2_trips": math.ceil(1 + HALO / width),
        "lds_conflicts": round(float(np.mean(conflicts)), 4),
        "working_set_kib": round((IMAGE_SIDE**2 + (IMAGE_SIDE + HALO) ** 2) * WORD_BYTES / 1024),
        "reuse_kib": round((2 * height + HALO) * IMAGE_SIDE * WORD_BYTES / 1024 / int(row["cus"]), 2),
    }
