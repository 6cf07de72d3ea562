"""Reads the `[[fits]]` of a chip file."""

from perfmodel.core.errors import InputError, located, refuse_unknown
from perfmodel.core.fit_record import FitRecord
from perfmodel.core.retired_terms import RETIRED
from perfmodel.formats.typed_entries import read_typed
from perfmodel.hardware.chip import QUANTITIES


def read_fits(entries: object) -> tuple[FitRecord, ...]:
    with located("[[fits]], which calibrate writes and which can be deleted"):
        fits: tuple[FitRecord, ...] = read_typed("fits", entries, tuple[FitRecord, ...])
        for fit in fits:
            paths = (name.partition("@")[0] for name in fit.parameters + fit.borrowed)
            refuse_unknown("parameter", [path for path in paths if path not in RETIRED], QUANTITIES)
            if [len(row) for row in fit.spread] != list(range(1, len(fit.parameters) + 1)):
                raise InputError("spread must be a triangle with a row for each of the parameters.")
        return fits
