"""A chip's figures while they are being worked out from a data sheet, each with its source, range and note."""

import dataclasses
import math
from typing import Any

from perfmodel.components.floorplan import Floorplan
from perfmodel.core.errors import located
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.hardware.chip import COMPONENTS, QUANTITIES, Chip, figures_of, origin_of
from perfmodel.hardware.sheets.data_sheet import DataSheet

RECALLED_FACTOR = 1.2
"""How far off a figure may be that the sheet itself marks as assumed, unless the caller knows better."""
BORROWED_FACTOR = 2.0
"""How far off a figure may be that another chip lends."""


class Draft:
    def __init__(self, sheet: DataSheet, like: Chip) -> None:
        self.sheet, self.like, self.like_name = sheet, like, origin_of(like).name
        self.like_figures = figures_of(like)
        self.figures: dict[str, SourcedValue] = {}
        self.floorplan: Floorplan | None = None

    def __getitem__(self, path: str) -> float:
        return float(self.figures[path].value)

    def state(self, path: str, value: float, key: str, note: str = "", factor: float = RECALLED_FACTOR) -> None:
        """Set a parameter that follows from the sheet's `key`. One marked as assumed may be off by `factor`."""
        with located(key):
            value = QUANTITIES[path].checked(path, _rounded(path, value))
        detail = note and f": {note}"
        if key in self.sheet.derived:
            self.assume(path, value, None, f"derived from the sheet's other figures{detail}")
        elif self.sheet.publishes(key):
            self.figures[path] = SourcedValue(value, "published", note=f"{self.sheet.source}{detail}")
        else:
            self.assume(path, value, around(value, factor), f"the sheet marks it as assumed{detail}")

    def tie(self, path: str, other: str) -> None:
        """Only the product of the two is published, so where `other` is uncertain, `path` moves against it."""
        if self.figures[path].source == "published" and (ends := self.figures[other].range):
            product, note = self[path] * self[other], f"{self.figures[path].note}, at the assumed {other}"
            self.assume(path, self[path], (product / ends[1], product / ends[0]), note)
            self.figures[path] = dataclasses.replace(self.figures[path], inverse_of=other)

    def assume(self, path: str, value: float, ends: tuple[float, float] | None, note: str) -> None:
        """The range is widened to hold the value, and both are kept within the parameter's bounds."""
        spec = QUANTITIES[path]
        value, low, high = (
            _rounded(path, min(max(each, spec.low), spec.high)) for each in (value, *(ends or [value] * 2))
        )
        low, high = min(low, value), max(high, value)
        self.figures[path] = SourcedValue(value, "assumed", (low, high) if low < high else None, note)

    def borrow(self, path: str, ends: tuple[float, float] | None = None) -> None:
        """Take the other chip's value, with `ends` or else the range that it has there."""
        figure, note = self.like_figures[path], f"as on {self.like_name}"
        if isinstance(figure.value, str):
            self.figures[path] = SourcedValue(figure.value, note=note)
        else:
            self.assume(path, figure.value, ends or figure.range, note)

    def chip(self) -> Chip:
        """The components so far, under the other chip's software."""
        grouped: dict[str, dict[str, Any]] = {}
        for path, figure in self.figures.items():
            component, _, name = path.rpartition(".")
            grouped.setdefault(component, {})[name] = figure.value
        fields = grouped.pop("")
        fields |= {name: COMPONENTS[name](**values) for name, values in grouped.items()}
        return Chip(self.like.software, floorplan=self.floorplan, **fields)


def around(value: float, factor: float) -> tuple[float, float]:
    return value / factor, value * factor


def power_of_two_below(value: float) -> float:
    return 2.0 ** math.floor(math.log2(max(value, 1.0)))


def _rounded(path: str, value: float) -> float:
    return float(round(value)) if QUANTITIES[path].is_count else float(f"{value:.6g}")
