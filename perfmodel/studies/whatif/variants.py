"""Predicts a table of variants of one chip."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.stages import Traced

from perfmodel.chips.chip import Chip, leaves_by_path
from perfmodel.engine.compiling import for_one_design
from perfmodel.engine.prediction import Prediction, predict_trusted
from perfmodel.engine.program import Workload
from perfmodel.studies.designs.chunks import compile_chunk
from perfmodel.studies.designs.evaluator import Columns, joined, rows_of
from perfmodel.studies.designs.study import outcome_columns

_VERDICT = ("time_s", "fits", "bottleneck")
_SETTINGS_PER_CALL = 128


def predict_variants(
    chip: Chip, workload: Workload, columns: Mapping[str, np.ndarray], metrics: tuple[str, ...] = ()
) -> Columns:
    """`time_s`, `fits`, `bottleneck` and those of `metrics` that there are, for each row of chip parameters."""
    rows = len(next(iter(columns.values())))

    def trace(points: int) -> Traced:
        return _chunk.trace(chip, workload, {path: each[:points] for path, each in columns.items()}, metrics)

    points, compiled, _ = compile_chunk(trace, rows)
    padded = {path: np.pad(each, (0, -rows % points), "edge") for path, each in columns.items()}
    chunks = [
        jax.device_get(compiled(chip, workload, {path: each[at : at + points] for path, each in padded.items()}))
        for at in range(0, rows, points)
    ]
    return rows_of(joined(chunks), np.arange(rows))


@partial(jax.jit, static_argnums=3)
def _chunk(chip: Chip, workload: Workload, columns: dict[str, Array], metrics: tuple[str, ...]) -> dict[str, Array]:
    found = jax.vmap(lambda values: outcome_columns(predict_trusted(chip.replace(values), workload)))(columns)
    return {name: each for name, each in found.items() if name in (*_VERDICT, *metrics)}


def one_at_a_time(
    chip: Chip, workload: Workload, settings: Sequence[tuple[str, float]], metrics: tuple[str, ...]
) -> tuple[Prediction, list[dict[str, Any]]]:
    """The chip's own prediction, and one row for each setting of one parameter, with `slope`, d ln time / d value.

    One small program gives values and slopes alike, as compiling, and not running, is what a user waits for.
    """
    places = {path: place for place, path in enumerate(leaves_by_path(chip))}
    rows: list[dict[str, Any]] = []
    for start in range(0, len(settings) + 1, _SETTINGS_PER_CALL - 1):
        own = settings[start : start + _SETTINGS_PER_CALL - 1]
        # Each call ends with the chip as it is.
        padded = [(places[path], value) for path, value in own] + [(-1, 0.0)] * (_SETTINGS_PER_CALL - len(own))
        at, values = (np.array(each) for each in zip(*padded, strict=True))
        baseline, columns = jax.device_get(_in_turn(chip, workload, at, values))
        kept = {name: each.tolist() for name, each in columns.items() if name in (*_VERDICT, "slope", *metrics)}
        rows += [{name: each[row] for name, each in kept.items()} for row in range(len(own))]
    return baseline, rows


@for_one_design
def _in_turn(chip: Chip, workload: Workload, places: Array, values: Array) -> tuple[Prediction, dict[str, Array]]:
    leaves, structure = jax.tree.flatten(chip)

    def timed(leaves: Sequence[Array]) -> tuple[Array, Prediction]:
        prediction = predict_trusted(jax.tree.unflatten(structure, leaves), workload)
        return jnp.log(prediction.time_s), prediction

    def evaluate(setting: tuple[Array, Array]) -> tuple[Prediction, Array]:
        chosen = jnp.arange(len(leaves)) == setting[0]
        changed = jnp.where(chosen, setting[1], jnp.stack(leaves))
        _, slope, prediction = jax.jvp(lambda x: timed(jnp.unstack(x)), [changed], [chosen * 1.0], has_aux=True)
        return prediction, slope

    predictions, slopes = jax.lax.map(evaluate, (places, values))
    return jax.tree.map(lambda rows: rows[-1], predictions), outcome_columns(predictions) | {"slope": slopes}
