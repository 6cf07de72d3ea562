"""Which of a chip's parameters are uncertain, and how strongly each row of a table depends on them."""

from collections.abc import Sequence

import numpy as np

from perfmodel.core.fit_record import ELECTRICAL
from perfmodel.core.sourced_value import LEFT_OUT
from perfmodel.hardware.budget import is_budget
from perfmodel.hardware.chip import QUANTITIES, figures_of
from perfmodel.software.terms import work_kind_of
from perfmodel.studies.fitting.unknowns import FreeParameter
from perfmodel.studies.validation.batches import Batch
from perfmodel.studies.whatif.interval import LogTimes

LONGEST_STEP = 0.5
"""In the logarithm of a parameter."""


def uncertain_paths(batches: Sequence[Batch]) -> list[str]:
    """Return the parameters that a table of these rows might improve.

    Those are the software's terms, and the hardware's that have a range. Counts and granularities are steps in the
    model, parameters that are tied to another have no value of their own, and prices matter only to a table of power.
    """
    paths, given = dict[str, None](), {name for batch in batches for name in batch.rows.columns}
    for batch in batches:
        figures, is_electrical = figures_of(batch.chip), batch.rows.target.metric in ELECTRICAL
        tied = {name for path, each in figures.items() if each.inverse_of for name in (path, each.inverse_of)}
        for path, figure in figures.items():
            if path not in QUANTITIES or QUANTITIES[path].kind in ("count", "shape") or path in tied | given:
                continue
            if (kind := work_kind_of(path)) is not None:
                is_uncertain = kind == batch.rows.workload.work_kind and figure.note != LEFT_OUT
            else:
                is_uncertain = figure.range is not None and figure.range[0] < figure.range[1]
                is_uncertain &= not is_budget(path) or (is_electrical and path.startswith("power."))
            paths |= {path: None} if is_uncertain else {}
    return list(paths)


def ends_of(unknown: FreeParameter) -> tuple[float, float, float]:
    """Return values about one prior width below and above the start, and the distance between their logarithms."""
    start, step = unknown.log(unknown.start.value), min(unknown.prior_width, LONGEST_STEP)
    low, high = unknown.value(start - step), unknown.value(start + step)
    return low, high, unknown.log(high) - unknown.log(low)


def slopes_of(unknowns: Sequence[FreeParameter | None], log_values: LogTimes) -> np.ndarray:
    """Return the Jacobian d `log_values` / d ln parameter, with a column for each unknown, and zeros for a None.

    Each slope is a central difference across the prior. Unlike the derivative at one point, it notices a resource that
    does not limit yet but might, and it needs no gradient to be compiled.
    """
    ends = {column: (each.path, *ends_of(each)) for column, each in enumerate(unknowns) if each is not None}
    found = log_values([{}, *({path: end} for path, *both, _ in ends.values() for end in both)])
    changes, slopes = np.nan_to_num(found[1:] - found[0]), np.zeros((*found.shape[1:], len(unknowns)))
    for (column, (*_, distance)), at_low, at_high in zip(ends.items(), changes[::2], changes[1::2], strict=True):
        slopes[..., column] = (at_high - at_low) / distance
    return slopes


def batch_slopes(owner: str, batch: Batch, unknowns: Sequence[FreeParameter]) -> np.ndarray:
    """Return rows by unknowns, for a batch of the chip named `owner`."""
    acting = [each if each.acts_on(owner, batch) else None for each in unknowns]
    return slopes_of(acting, batch.log_ratios)
