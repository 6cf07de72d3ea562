"""Which rows are held out of a fit together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from perfmodel.core.errors import InputError, located, refuse_unknown
from perfmodel.formats.tables.measurements import Measurements
from perfmodel.formats.tables.row_filter import comparable
from perfmodel.studies.fitting.recipe import Dataset, Settings

FEWEST_SHAPES = 4
"""A table with fewer of the workload's shapes is held out by all of its inputs, unless `hold_out` says otherwise."""
EACH_ROW = "line"


class Groups(NamedTuple):
    columns: tuple[str, ...]
    group: np.ndarray
    fold: np.ndarray
    """A number for each row."""


def grouped(datasets: Sequence[Dataset], settings: Settings) -> list[Groups]:
    """Groups are dealt out to the folds at random. Tables that share a group, such as a shape, share its fold."""
    columns = [_columns(dataset) for dataset in datasets]
    keys = [_keys(dataset.data, own) for dataset, own in zip(datasets, columns, strict=True)]
    numbers: dict[tuple[str, ...], dict[object, int]] = {}
    for names in dict.fromkeys(columns):
        alike = dict.fromkeys(key for own, each in zip(columns, keys, strict=True) if own == names for key in each)
        numbers[names] = dict(zip(alike, np.random.default_rng(settings.seed).permutation(len(alike)), strict=True))
    groups = [np.array([numbers[own][key] for key in each]) for own, each in zip(columns, keys, strict=True)]
    return [Groups(own, each, each % max(settings.folds, 1)) for own, each in zip(columns, groups, strict=True)]


def fallback_notes(datasets: Sequence[Dataset], groups: Sequence[Groups]) -> list[str]:
    """For each table whose held-out rows have their shapes among the fitted ones, though nobody asked for that."""
    notes = []
    for dataset, own in zip(datasets, groups, strict=True):
        data, shape = dataset.data, _shape(dataset.data)
        if dataset.hold_out or own.columns == shape or not data.kind.shape_arguments:
            continue
        shapes = len(set(_keys(data, shape))) or 1
        instead = "single rows" if own.columns == (EACH_ROW,) else f"groups by {', '.join(own.columns)}"
        advice = f" To hold out each value in turn, give --hold-out {','.join(shape)}, or hold_out in a recipe."
        notes.append(
            f"{data.table.name} has only {shapes} value{'s' * (shapes > 1)} of "
            f"{', '.join(shape or data.kind.shape_arguments)}, so {instead} were held out instead, and a new value "
            f"may fare worse.{advice * (shapes > 1)}"
        )
    return notes


def _shape(data: Measurements) -> tuple[str, ...]:
    return tuple(
        name for name in data.kind.shape_arguments if name in {*data.texts, *data.numbers, *data.table.columns}
    )


def _columns(dataset: Dataset) -> tuple[str, ...]:
    data = dataset.data
    if dataset.hold_out:
        with located(data.table.place):
            refuse_unknown("column to hold out", dataset.hold_out, {**data.table.columns, **data.numbers, **data.texts})
            if len(set(_keys(data, dataset.hold_out))) < 2:
                raise InputError(f"every row has the same {', '.join(dataset.hold_out)}. Hold out another column.")
        return dataset.hold_out
    for names in (_shape(data), (*data.texts, *data.numbers)):
        if len(set(_keys(data, names))) >= FEWEST_SHAPES:
            return names
    return (EACH_ROW,)


def _keys(data: Measurements, names: tuple[str, ...]) -> list[object]:
    if names == (EACH_ROW,) and EACH_ROW not in data.table.columns:
        return list(data.table.lines)
    columns = []
    for name in names:
        if name in data.numbers:
            columns.append(np.nan_to_num(data.numbers[name], nan=-1).tolist())
        elif name in data.texts:
            columns.append(data.texts[name])
        else:
            meanings = {cell: comparable(cell) for cell in set(data.table.columns[name])}
            columns.append([meanings[cell] for cell in data.table.columns[name]])
    return list(zip(*columns, strict=True))
