"""Chooses the parameters to fit where the user names none."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from perfmodel.core.errors import InputError
from perfmodel.studies.fitting.experiment_design import ROW_NOISE
from perfmodel.studies.fitting.recipe import Free, Recipe
from perfmodel.studies.fitting.sensitivity import batch_slopes, uncertain_paths
from perfmodel.studies.fitting.table_fit import TableFit
from perfmodel.studies.fitting.unknowns import FreeParameter, unknowns_of
from perfmodel.studies.validation.batches import BLOCK_ROWS, Batch, blocks_of

MOST_INDEPENDENT_ROWS = 200
"""Rows err together, so a longer table counts as this many."""
LEAST_SIGNAL = 0.5
"""Prior width / standard error. At this ratio, the rows remove a fifth of a parameter's variance."""
LEAST_SOFTWARE_WIDTH = 0.2
"""However well a sibling chip's software is known, the user's version of it may differ."""
SPARE_ROWS, MOST_UNKNOWNS = 2, 24
"""A fit needs so many more rows than unknowns, to show its error."""
_NO_EFFECT = 1e-3


def uncertain_unknowns(recipe: Recipe, batches: Sequence[tuple[str, Batch]]) -> list[FreeParameter]:
    paths = {name: uncertain_paths([batch for owner, batch in batches if owner == name]) for name in recipe.chips}
    free = tuple(Free(path, (name,)) for name, own in paths.items() for path in own)
    return [
        each if each.profile is None else dataclasses.replace(each, least_width=LEAST_SOFTWARE_WIDTH)
        for each in unknowns_of(dataclasses.replace(recipe, free=free), batches)
    ]


def chosen_unknowns(recipe: Recipe, tables: Sequence[TableFit]) -> tuple[list[FreeParameter], dict[str, str]]:
    """Return the unknowns that the rows determine, and for each other one that they depend on, why it is kept.

    The columns of the Jacobian are scaled to prior width / row noise. As in a QR factorisation with pivoting, the
    longest is taken, and what it explains is removed from the others, until none is longer than `LEAST_SIGNAL` (Yao et
    al., 2003). So of two parameters that act alike, the less certain one is fitted. No measurement enters the choice.
    """
    unknowns = uncertain_unknowns(recipe, [(table.dataset.chip, each) for table in tables for each in table.batches])
    blocks = []
    for table in tables:
        weight = min(1, MOST_INDEPENDENT_ROWS / table.runnable.sum()) ** 0.5 / ROW_NOISE
        unseen = table.runnable.copy()
        for batch in itertools.chain.from_iterable(map(blocks_of, table.batches)):
            slopes = weight * batch_slopes(table.dataset.chip, batch, unknowns)[unseen[batch.places]]
            unseen[batch.places] = False
            # The triangular factor has the same lengths and angles between its columns, in far fewer rows.
            blocks.append(np.linalg.qr(slopes, mode="r") if len(unseen) > BLOCK_ROWS else slopes)
    scaled = np.vstack(blocks) * [each.prior_width for each in unknowns]
    rows = sum(int(table.runnable.sum()) for table in tables)
    alone, most = np.linalg.norm(scaled, axis=0), min(max(rows - SPARE_ROWS, 1), MOST_UNKNOWNS)
    if not alone.max(initial=0) > _NO_EFFECT:
        raise InputError(
            "no uncertain parameter changes these rows. Name some with --free PATH,..., or give them a range in the "
            "chip's file; `perfmodel show` lists them."
        )
    chosen, signals = list[int](), alone
    while not chosen or (len(chosen) < most and signals.max() > LEAST_SIGNAL):
        chosen.append(int(signals.argmax()))
        direction = scaled[:, chosen[-1]] / signals.max()
        scaled = scaled - np.outer(direction, direction @ scaled)
        signals = np.linalg.norm(scaled, axis=0)
    kept = {
        each.label: _reason(alone[at], signals[at])
        for at, each in sorted(enumerate(unknowns), key=lambda entry: -alone[entry[0]])
        if at not in chosen and alone[at] > _NO_EFFECT
    }
    return [unknowns[at] for at in chosen], kept


def _reason(signal_alone: float, signal_left: float) -> str:
    if signal_left > LEAST_SIGNAL:
        return "more rows are needed to fit it too"
    return "it acts like the fitted parameters" if signal_alone > LEAST_SIGNAL else "the rows hardly depend on it"
