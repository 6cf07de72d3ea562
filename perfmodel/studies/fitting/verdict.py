"""Whether a fit can be trusted. Reaching a minimum is not enough: a table in the wrong unit has one too."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from perfmodel.hardware.chip import QUANTITIES
from perfmodel.studies.fitting.fitted_chips import Estimate
from perfmodel.studies.fitting.uncertainty import on_bound
from perfmodel.studies.validation.errors_by_row import Validation

Status = Literal["converged", "on_bound", "implausible", "gross_errors", "not_converged"]

GROSS_MEDIAN_FACTOR = 1.5
GROSS_FACTOR, GROSS_SHARE = 2.0, 0.25
"""Errors are gross if the median row is off by the first factor, or over this share of the rows by the second."""
IMPLAUSIBLE_FACTOR = 30.0
"""A rate or an efficiency that moves this far from its start has more likely absorbed a wrong unit."""


class Verdict(NamedTuple):
    status: Status
    """The gravest finding."""
    reasons: list[str]

    @property
    def is_usable(self) -> bool:
        """A value on a bound, such as an efficiency of 1, still predicts the rows."""
        return self.status in ("converged", "on_bound")


def verdict_of(reached_minimum: bool, estimates: Sequence[Estimate], tables: Sequence[Validation]) -> Verdict:
    """A cost that falls to zero is on a bound too, but that is a finding: the rows do not have that cost."""
    unsettled = "The fit did not converge. Allow more iterations or starts, or free fewer parameters."
    findings: dict[Status, list[str]] = {
        "not_converged": [] if reached_minimum else [unsettled],
        "gross_errors": [reason for table in tables if (reason := _gross_errors(table))],
        "implausible": [
            f"{each.unknown.label} went from {each.fitted.start:.4g} to {each.fitted.value:.4g}. Check the units of "
            "the table's columns, or start it nearer."
            for each in estimates
            if QUANTITIES[each.unknown.path].kind in ("rate", "efficiency")
            and each.fitted.start > 0
            and not 1 / IMPLAUSIBLE_FACTOR < each.fitted.value / each.fitted.start < IMPLAUSIBLE_FACTOR
        ],
        "on_bound": [
            f"{each.unknown.label} ran to its bound, {each.fitted.value:.3g}, so the rows ask for more than it can "
            "give. Check the table and the chip's other parameters, or free one of those."
            for each in estimates
            if on_bound(each.unknown, each.fitted.value) and each.fitted.value >= each.unknown.offset
        ],
    }
    status: Status = next((status for status, reasons in findings.items() if reasons), "converged")
    return Verdict(status, [reason for reasons in findings.values() for reason in reasons])


def _gross_errors(table: Validation) -> str:
    ratios = table.columns["predicted"] / table.columns["measured"]
    factors = np.maximum(ratios, 1 / ratios)
    median, share = np.median(factors), np.mean(factors > GROSS_FACTOR)
    if median <= GROSS_MEDIAN_FACTOR and share <= GROSS_SHARE:
        return ""
    return (
        f"{table.table}: the median row is still off by a factor of {median:.3g}, and {share:.0%} of the rows by more "
        f"than {GROSS_FACTOR:g}. Check what {table.target} measures and its unit, or free other parameters."
    )
