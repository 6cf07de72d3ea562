"""What a fit minimises, for several positions at once: a Cauchy loss on log ratios, and a prior on each unknown.

    loss = sum over rows of (c / s)^2 ln(1 + (r / c)^2) / 2  +  sum over unknowns of (v + 1) ln(1 + d^2 / v) / 2

r is ln(predicted / measured), and d an unknown's distance from its start, in prior widths. A row's pull falls once it
is more than c off, so gross outliers do not bias the fit. The prior is Student's t, whose tails let data overrule it.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.chips.chip import Chip
from perfmodel.studies.batches import Batch, Rows, compare_row
from perfmodel.studies.fitting.unknowns import Coordinates, Unknown

OUTLIER_SCALE = 0.1
"""c."""
NOMINAL_NOISE = 0.05
"""s, which weighs the rows against the priors."""
PRIOR_DEGREES = 4
"""v."""


class Term(eqx.Module):
    """A batch, and which unknowns act on it."""

    chip: Chip
    rows: Rows
    paths: tuple[str, ...] = eqx.field(static=True)
    slots: tuple[int, ...] = eqx.field(static=True)


class Linearised(NamedTuple):
    """A term at each position."""

    residuals: Array
    """Positions by rows."""
    slopes: Array
    """Positions by the term's unknowns by rows, in the unknowns' own values."""


class Local(NamedTuple):
    """The loss around a position."""

    loss: Array
    gradient: Array
    curvature: Array
    """Gauss-Newton's, so never negative."""


def terms_of(batches: Sequence[tuple[str, Batch]], unknowns: Sequence[Unknown]) -> list[Term]:
    terms = []
    for chip, batch in batches:
        acting = {each.path: slot for slot, each in enumerate(unknowns) if each.acts_on(chip, batch)}
        terms.append(Term(batch.chip, batch.rows, tuple(acting), tuple(acting.values())))
    return terms


def row_residual(term: Term, own_values: Array, row: dict[str, Array], measured: Array) -> Array:
    chip = term.chip.replace(dict(zip(term.paths, own_values, strict=True)))
    return compare_row(chip, term.rows, row, measured).log_ratio


@jax.jit
def linearise(terms: list[Term], values: Array) -> list[Linearised]:
    """Every row of every term at every position, in one call. It is the only place where a fit compiles the model."""

    def at(values: Array) -> list[Linearised]:
        over_rows = jax.vmap(jax.value_and_grad(row_residual, argnums=1), in_axes=(None, None, 0, 0), out_axes=(0, 1))
        return [
            Linearised(*over_rows(term, values[np.array(term.slots, int)], term.rows.columns, term.rows.measured))
            for term in terms
        ]

    return jax.vmap(at)(values)


class Problem(eqx.Module):
    """One loss for each of several lanes, which differ in the rows that count and in the unknowns held fixed."""

    terms: list[Term]
    coordinates: Coordinates
    weights: list[Array]
    """For each term, lanes by rows: 1 for a row that counts."""
    held: Array
    """Lanes by unknowns: the value at which one is held, or NaN."""

    def __call__(self, positions: Array, outlier_scale: float = OUTLIER_SCALE) -> Local:
        slots = tuple(term.slots for term in self.terms)
        parts = linearise(self.terms, self.values(positions))
        return _local(slots, self.coordinates, outlier_scale, parts, self.weights, self.held, positions)

    def values(self, positions: Array) -> Array:
        return _values(self.coordinates, self.held, positions)


@jax.jit
def _values(coordinates: Coordinates, held: Array, positions: Array) -> Array:
    return jnp.where(jnp.isnan(held), jax.vmap(coordinates.values)(positions), held)


def _lane_local(
    slots: tuple[tuple[int, ...], ...],
    coordinates: Coordinates,
    scale: Array,
    parts: list[Linearised],
    weights: list[Array],
    held: Array,
    position: Array,
) -> Local:
    loss, gradient, curvature = jnp.zeros(()), jnp.zeros_like(position), jnp.zeros(position.shape * 2)
    for own, part, weight in zip(slots, parts, weights, strict=True):
        index, residuals = np.array(own, int), jnp.where(weight > 0, part.residuals, 0)
        excess = (residuals / scale) ** 2
        pulling = part.slopes * (weight / (1 + excess) / NOMINAL_NOISE**2)[None, :]
        loss += jnp.log1p(excess).sum() * (scale / NOMINAL_NOISE) ** 2 / 2
        gradient = gradient.at[index].add(pulling @ residuals)
        curvature = curvature.at[np.ix_(index, index)].add(jnp.matmul(pulling, part.slopes.T, precision="highest"))

    def slopes(position: Array) -> Array:
        return jax.jvp(coordinates.logs, (position,), (jnp.ones_like(position),))[1]

    slope, bend = jax.jvp(slopes, (position,), (jnp.ones_like(position),))
    per_log = jnp.where(jnp.isnan(held), jnp.exp(coordinates.logs(position)), 0)
    distance = (position - coordinates.start) / coordinates.prior_width
    stiffness = (PRIOR_DEGREES + 1) / (PRIOR_DEGREES + distance**2) / coordinates.prior_width**2
    return Local(
        loss + (PRIOR_DEGREES + 1) / 2 * jnp.log1p(distance**2 / PRIOR_DEGREES).sum(),
        gradient * per_log * slope + stiffness * (position - coordinates.start),
        # Near a bound the transform's own bend is most of the curvature.
        curvature * jnp.outer(per_log * slope, per_log * slope)
        + jnp.diag(stiffness + jnp.abs(gradient * per_log * bend)),
    )


@partial(jax.jit, static_argnums=0)
def _local(slots: tuple[tuple[int, ...], ...], coordinates: Coordinates, scale: Array, *lanes: Any) -> Local:
    return jax.vmap(partial(_lane_local, slots, coordinates, scale))(*lanes)
