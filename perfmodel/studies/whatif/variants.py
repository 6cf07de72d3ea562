"""Predicts a table of variants of one chip."""

from collections.abc import Mapping, Sequence

import numpy as np

from perfmodel.engine.prediction import TAPED, Prediction
from perfmodel.hardware.chip import Chip, leaves_by_path
from perfmodel.operators.program import Workload

Setting = Mapping[str, float]
"""New values for some of a chip's parameters."""


def predict_variants(chip: Chip, workload: Workload, columns: Mapping[str, np.ndarray]) -> Prediction:
    """Return the predictions, as arrays over the rows of these columns of chip parameters."""
    (traced, leaves), places = TAPED.traced(chip, workload.as_if_given()), _places(chip)
    return traced(leaves, {places[path]: values for path, values in columns.items()})


def columns_of(chip: Chip, settings: Sequence[Setting]) -> dict[str, np.ndarray]:
    """Return a row for each setting, in which the parameters that it leaves out have the chip's values."""
    leaves = leaves_by_path(chip)
    paths = dict.fromkeys(path for setting in settings for path in setting) or list(leaves)[:1]
    columns = {path: np.full(len(settings), np.asarray(leaves[path])) for path in paths}
    for row, setting in enumerate(settings):
        for path, value in setting.items():
            columns[path][row] = value
    return columns


def log_times_of(chip: Chip, workload: Workload, settings: Sequence[Setting]) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(predict_variants(chip, workload, columns_of(chip, settings)).time_s, dtype=float)


def time_slopes(chip: Chip, workload: Workload, paths: Sequence[str]) -> tuple[Prediction, np.ndarray]:
    """Return the prediction, and the derivative of its time in each of these parameters."""
    (traced, leaves), places = TAPED.traced(chip, workload.as_if_given()), _places(chip)
    return traced.with_slopes(leaves, {}, tuple(places[path] for path in paths))


def _places(chip: Chip) -> dict[str, int]:
    return {path: place for place, path in enumerate(leaves_by_path(chip))}
