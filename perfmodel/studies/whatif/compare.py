"""Puts chips side by side on the same work, and attributes the difference in time to their parameters."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import numpy as np

from perfmodel.core.presentable import Presentable
from perfmodel.engine.prediction import Prediction, predict_on_host
from perfmodel.hardware.budget import can_change
from perfmodel.hardware.chip import Chip
from perfmodel.operators.program import Workload
from perfmodel.studies.whatif.variants import predict_variants

ORDERS = 32


@dataclass(frozen=True, repr=False)
class Comparison(Presentable):
    """One chip against the first, as `compare` lists them. Its table and its plot show the attribution."""

    prediction: Prediction
    """On this chip."""
    time_ratio: float
    """Its time over the first chip's."""
    attribution: dict[str, float]
    """Each differing parameter's part of ln(time_ratio), largest first."""
    structure: float
    """The rest of it, from components and choices that the two do not share."""


def compare(chips: Sequence[Chip], workload: Workload) -> list[Comparison]:
    """Return an entry for each chip, with the Shapley values of the parameters in which it differs from the first."""
    predictions = [predict_on_host(chip, workload) for chip in chips]
    comparisons = []
    for chip, prediction in zip(chips, predictions, strict=True):
        ratio, parts = float(prediction.time_s / predictions[0].time_s), _shapley_values(chips[0], chip, workload)
        comparisons.append(Comparison(prediction, ratio, parts, float(np.log(ratio)) - sum(parts.values())))
    return comparisons


def _shapley_values(first: Chip, other: Chip, workload: Workload) -> dict[str, float]:
    """All that is not a shared parameter changes as one more, so that neither chip's structure is favoured."""
    ours, theirs = (jax.device_get(chip.parameters()) for chip in (first, other))
    differing = (path for path in ours if path in theirs and ours[path] != theirs[path])
    paths = [path for path in differing if can_change(first, path)]
    if not paths:
        return {}
    # Each order is paired with its reverse, which makes the result exact wherever parameters interact only in pairs.
    places = np.random.default_rng(0).random((ORDERS // 2, len(paths) + 1)).argsort(axis=1)
    places = np.vstack([places, len(paths) - places])
    changed = places[:, None, :] < np.arange(len(paths) + 2)[None, :, None]
    columns = {path: np.where(changed[..., at], theirs[path], ours[path]).ravel() for at, path in enumerate(paths)}
    as_first, as_other = (predict_variants(chip, workload, columns).time_s.astype(float) for chip in (first, other))
    times_s = np.where(changed[..., -1].ravel(), as_other, as_first).reshape(ORDERS, -1)
    values = np.take_along_axis(np.diff(np.log(times_s)), places, axis=1).mean(axis=0)[:-1].tolist()
    return dict(sorted(zip(paths, values, strict=True), key=lambda each: -abs(each[1])))
