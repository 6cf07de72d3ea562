"""Leave one chip out: each is made from its data sheet and the other chips' fits, and meets its own rows."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import more_chips
import numpy as np
from folders import HERE

import perfmodel as pm
from perfmodel.formats.chips.sheet_file import read_sheet
from perfmodel.hardware.chip import origin_of
from perfmodel.hardware.chip_distance import distance, relation
from perfmodel.hardware.sheets.whole_chip import nearest_lender, pooled_chip
from perfmodel.studies.validation.errors_by_row import RESULT_COLUMNS, Validation

SHEETS = HERE / "sheets"
KERNELS = {
    "GEMM": ("gemm", "gemm", ["dtype=bf16,fp8"]),
    "Prefill": ("attention-prefill", "attention_prefill", []),
    "Decode": ("attention-decode", "attention_decode", []),
}
CASES = {
    **{name: (name, ()) for name in ("gb200", "b300", "b200")},
    "b200, from the older chips": ("b200", ("gb200", "b300")),
    **{name: (name, ()) for name in ("h200", "a100", "l40s", "b60", "mi355x", "mi300x")},
}
"""The chip, and the further ones that are left out with it."""
FEWEST_SHARED_ROWS = 30


class Scored(NamedTuple):
    case: str
    nearest: str
    relation: str
    kernel: str
    result: Validation
    shared_rows: int
    """Those whose shape was also measured on the nearest chip. The next two are for these, in percent."""
    scaled_errors: np.ndarray | None
    """Of the nearest chip's measured time, scaled by the ratio of the two rooflines."""
    ratio_errors: np.ndarray | None
    """Of the predicted ratio of the two chips' times."""


def leave_each_out(measured: Mapping[str, pm.Chip], reference: Path) -> list[Scored]:
    """`measured` were each fitted to their own kernels alone."""
    scored, fitted = [], dict[tuple[str, str], Validation | None]()
    for case, (name, also) in CASES.items():
        others = {each: chip for each, chip in measured.items() if each not in (name, *also)}
        sheet = read_sheet(SHEETS / f"{name}.toml")
        like = nearest_lender(sheet, list(others.values()))
        chip = pooled_chip(sheet, like, list(others.values()))
        nearest = origin_of(like).name
        for kernel in KERNELS:
            if (result := _validated(chip, name, kernel, reference)) is None:
                continue
            if (nearest, kernel) not in fitted:
                fitted[nearest, kernel] = _validated(measured[nearest], nearest, kernel, reference)
            compared = _against(result, fitted[nearest, kernel])
            scored.append(Scored(case, nearest, relation(distance(chip, others[nearest])), kernel, result, *compared))
    return scored


def _validated(chip: pm.Chip, name: str, kernel: str, reference: Path) -> Validation | None:
    workload, stem, where = KERNELS[kernel]
    device = more_chips.SOURCES[name].device if name in more_chips.SOURCES else f"{name}_sxm"
    path = reference / ("chips" if name in more_chips.SOURCES else "workloads") / f"{stem}.csv"
    if f"\n{device}," not in path.read_text():
        return None
    return pm.validate(chip, workload, path, where=[f"device={device}", *where])


def _against(own: Validation, other: Validation | None) -> tuple[int, np.ndarray | None, np.ndarray | None]:
    def places(result: Validation) -> dict[tuple[object, ...], int]:
        inputs = sorted(set(result.columns) - set(RESULT_COLUMNS))
        return {shape: row for row, shape in enumerate(zip(*(result.columns[name] for name in inputs), strict=True))}

    if other is None:
        return 0, None, None
    theirs = places(other)
    pairs = [(row, theirs[shape]) for shape, row in places(own).items() if shape in theirs]
    if len(pairs) < FEWEST_SHARED_ROWS:
        return len(pairs), None, None
    here, there = np.array(pairs).T
    ratios = {name: own.columns[name][here] / other.columns[name][there] for name in RESULT_COLUMNS[1:-1]}
    scaled, predicted = (100 * np.abs(ratios[name] / ratios["measured"] - 1) for name in ("roofline", "predicted"))
    return len(pairs), scaled, predicted
