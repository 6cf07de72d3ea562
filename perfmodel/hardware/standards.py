"""What today's standards and parts offer. A design beyond them is timed and may win a study, but is marked."""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from perfmodel.components import ucie
from perfmodel.core.fields import plain_number
from perfmodel.core.numerics import Scalar
from perfmodel.hardware.chip import Chip

UCIE_MODULES = (1, 2, 4)
UCIE_LANE_RATES_GBPS = (4, 8, 12, 16, 24, 32, 48, 64)
SMALLEST_STACK_SHARE = 1 / 4
"""Of the largest: a stack has 4 to 16 dies."""
_SLACK = 1e-5
"""For what float32 adds to a value."""


class Offer(NamedTuple):
    """The values of one parameter that can be had: these alone or, if `between`, all from the first to the last."""

    values: tuple[Scalar, ...]
    between: bool
    source: str

    def has(self, value: Any) -> Any:
        if self.between:
            return (value >= self.values[0] * (1 - _SLACK)) & (value <= self.values[-1] * (1 + _SLACK))
        return functools.reduce(operator.or_, (abs(value - each) <= _SLACK * each for each in self.values))

    def words(self) -> str:
        numbers = [f"{float(each):.3g}" for each in self.values]
        allowed = ", ".join(numbers)
        if self.between:
            allowed = f"{numbers[0]} to {numbers[1]}" if self.values[0] else f"up to {numbers[1]}"
        return self.source.format(allowed)


def offers(chip: Chip) -> dict[str, Offer]:
    """By the parameter's path."""
    found = {}
    if chip.d2d is not None:
        lanes = ucie.PACKAGES[chip.d2d.package].module_lanes
        source = f"UCIe 3.0, which allows {{}} on the {chip.d2d.package} package"
        found["d2d.modules"] = Offer(UCIE_MODULES, False, source)
        found["d2d.lanes"] = Offer((lanes // 2, lanes), False, source)
        found["d2d.lane_rate_gbps"] = Offer(UCIE_LANE_RATES_GBPS, False, source)
    if chip.dram is not None and chip.cost is not None:
        source = "today's DRAM of this kind, which offers {}"
        if (fastest := chip.cost.fastest_pin_gbps) is not None:
            found["dram.pin_rate_gbps"] = Offer((0.0, fastest), True, source)
        if (largest := chip.cost.largest_stack_gb) is not None:
            found["dram.stack_capacity_gb"] = Offer((SMALLEST_STACK_SHARE * largest, largest), True, source)
    return found


def within_standards(chip: Chip) -> Any:
    """It may be traced."""
    values = chip.parameters()
    return functools.reduce(operator.and_, (each.has(values[path]) for path, each in offers(chip).items()), np.True_)


def outside_standards(chip: Chip, varied: Mapping[str, Sequence[float]] | None = None) -> list[str]:
    """A sentence for each parameter with a value that cannot be had. Those in `varied` stand in for the chip's own."""
    offered, values = offers(chip := jax.device_get(chip)), chip.parameters()
    taken = {path: [plain_number(values[path])] for path in offered} | dict(varied or {})
    return [
        f"{path} = {outside[0]:g}{' (among others)' * (len(set(outside)) > 1)} is outside {offer.words()}."
        for path, offer in offered.items()
        if (outside := [value for value in taken[path] if not offer.has(value)])
    ]
