"""The parameters of a fit: their names, their priors, and the unbounded coordinates that the optimiser moves in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.core.errors import InputError
from perfmodel.core.fit_record import log_offset, with_profile
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.hardware.chip import QUANTITIES, figures_of, origin_of
from perfmodel.software.terms import work_kind_of
from perfmodel.studies.fitting.recipe import Recipe
from perfmodel.studies.validation.batches import Batch
from perfmodel.studies.whatif.interval import Z_90

SOFTNESS = 0.03
"""How near a bound, in the logarithm, the transform starts to bend."""
WIDE_PRIOR = float(np.log(10)) / Z_90
"""For a parameter without a plausible range: within a factor of ten of its start, nine times in ten."""
WIDE_PRIOR_FROM_ZERO = 3.0
NARROWEST_PRIOR = 0.02


@dataclass(frozen=True)
class FreeParameter:
    label: str
    """The path, with CHIP: before and @PROFILE after it where the fit needs them to tell its unknowns apart."""
    path: str
    chips: tuple[str, ...]
    profile: str | None
    start: SourcedValue
    least_width: float = NARROWEST_PRIOR

    @property
    def offset(self) -> float:
        return log_offset(self.path, QUANTITIES[self.path].low)

    def log(self, value: float | str) -> float:
        return float(np.log(float(value) + self.offset))

    def value(self, log: float) -> float:
        spec = QUANTITIES[self.path]
        return float(np.clip(np.exp(log) - self.offset, spec.low, spec.high))

    @property
    def prior_width(self) -> float:
        """The range's farther end is the 90% point. An earlier fit's interval is about other data, so it is ignored."""
        start = self.start
        if start.range is None or start.source == "fitted":
            return WIDE_PRIOR if float(start.value) > 0 else WIDE_PRIOR_FROM_ZERO
        return max(self.least_width, *(abs(self.log(end) - self.log(start.value)) / Z_90 for end in start.range))

    def acts_on(self, chip: str, batch: Batch) -> bool:
        same_work = work_kind_of(self.path) == batch.rows.workload.work_kind
        return chip in self.chips and (self.profile is None or (same_work and self.profile == batch.software))


def unknowns_of(recipe: Recipe, batches: Sequence[tuple[str, Batch]]) -> list[FreeParameter]:
    """`batches` pairs each batch with its chip's name. A shared unknown starts where its first chip has it."""
    found = []
    for free in recipe.free:
        for chip in free.chips:
            if free.path not in recipe.chips[chip].parameters():
                raise InputError(f"{chip} has no {free.path} to fit. Give it a starting value in the chip's file.")
        own = [batch for chip in free.chips for name, batch in batches if name == chip]
        if any(free.path in batch.rows.columns for batch in own):
            raise InputError(f"{free.path} is a column of the table, so it cannot also be fitted.")
        kind, first = work_kind_of(free.path), recipe.chips[free.chips[0]]
        running = {batch.software: batch.chip for batch in reversed(own) if batch.rows.workload.work_kind == kind}
        starts = dict(reversed(running.items())) or {kind and origin_of(first).software(kind): first}
        prefix = "" if len(free.chips) == len(recipe.chips) else "+".join(free.chips) + ":"
        found += [
            FreeParameter(
                prefix + with_profile(free.path, profile if len(starts) > 1 else None),
                free.path, free.chips, profile, figures_of(chip)[free.path],
            )
            for profile, chip in starts.items()
        ]  # fmt: skip
    return found


class Coordinates(NamedTuple):
    """u, on the whole real line, maps to z = ln(value + offset), which it equals except near a bound."""

    offset: Array
    low: Array
    high: Array
    """The bounds of z."""
    start: Array
    """In u."""
    prior_width: Array

    def logs(self, position: Array) -> Array:
        below, above = ((sign * (position - bound)) / SOFTNESS for sign, bound in ((-1, self.low), (1, self.high)))
        return position + SOFTNESS * (jax.nn.softplus(below) - jax.nn.softplus(above))

    def values(self, position: Array) -> Array:
        return jnp.maximum(jnp.exp(self.logs(position)) - self.offset, 0)


def coordinates_of(unknowns: Sequence[FreeParameter]) -> Coordinates:
    """A start on a bound moves 1% inside, where it has a slope."""
    low, high = (
        np.array([each.log(getattr(QUANTITIES[each.path], end)) for each in unknowns]) for end in ("low", "high")
    )
    logs = np.clip([each.log(each.start.value) for each in unknowns], low + 0.01, high - 0.01)
    start = logs + SOFTNESS * (np.log(-np.expm1((low - logs) / SOFTNESS)) - np.log(-np.expm1((logs - high) / SOFTNESS)))
    offsets, widths = [each.offset for each in unknowns], [each.prior_width for each in unknowns]
    return Coordinates(*(jnp.asarray(np.array(each), dtype=float) for each in (offsets, low, high, start, widths)))
