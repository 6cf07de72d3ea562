"""What a fit minimises, for several positions at once: a Cauchy loss on log ratios, and a prior on each unknown.

    loss = sum over rows of (c / s)^2 ln(1 + (r / c)^2) / 2  +  sum over unknowns of (v + 1) ln(1 + d^2 / v) / 2

r is ln(predicted / measured), and d an unknown's distance from its start, in prior widths. A row's pull falls once it
is more than c off, so gross outliers do not bias the fit. The prior is Student's t, whose tails let data overrule it.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.hardware.chip import Chip
from perfmodel.studies.fitting.unknowns import Coordinates, FreeParameter
from perfmodel.studies.validation.batches import MOST_STEPS_OF_A_ROW, Batch, Rows, compare_row, one_row
from perfmodel.tape.function import Taped

OUTLIER_SCALE = 0.1
"""c."""
NOMINAL_NOISE = 0.05
"""s, which weighs the rows against the priors."""
PRIOR_DEGREES = 4
"""v."""
BLOCK_POINTS = 2**14
USUAL_STEPS = 100
"""About how often a fit evaluates its loss."""


class Term(eqx.Module):
    """A batch, and which unknowns act on it."""

    chip: Chip
    rows: Rows
    paths: tuple[str, ...] = eqx.field(static=True)
    slots: tuple[int, ...] = eqx.field(static=True)


class Local(NamedTuple):
    """A loss around a position."""

    loss: Array
    gradient: Array
    curvature: Array
    """Gauss-Newton's, so never negative."""


class Linearised(NamedTuple):
    """A term in each lane, in the values of its own unknowns."""

    sums: Local
    residuals: Array
    """Lanes by rows."""
    slopes: Array
    """Of the first lane only: unknowns by rows."""


def terms_of(batches: Sequence[tuple[str, Batch]], unknowns: Sequence[FreeParameter]) -> list[Term]:
    terms = []
    for chip, batch in batches:
        acting = {each.path: slot for slot, each in enumerate(unknowns) if each.acts_on(chip, batch)}
        terms.append(Term(batch.chip, batch.rows, tuple(acting), tuple(acting.values())))
    return terms


def row_residual(term: Term, own_values: Array, row: dict[str, Array], measured: Array) -> Array:
    chip = term.chip.replace(dict(zip(term.paths, own_values, strict=True)))
    return compare_row(chip, term.rows, row, measured).log_ratio


def _residual_of_a_point(point: tuple[Array, Any], term: Term) -> Array:
    return row_residual(term, point[0], *point[1])


_taped_residual = Taped(_residual_of_a_point, most_steps=MOST_STEPS_OF_A_ROW, calls=USUAL_STEPS)


class TapedTerm:
    """A term whose rows and slopes come from a tape, if one can hold its model. It holds its inputs on the host."""

    def __init__(self, term: Term) -> None:
        mapped, rest = one_row(term.rows)
        points = np.zeros((len(term.rows.measured), len(term.slots)), np.float32), mapped
        self._traced, leaves, columns = _taped_residual.traced_over(points, Term(term.chip, rest, term.paths, ()))
        self._leaves, self._columns = jax.device_get(leaves), {at: each for at, each in columns.items() if at}

    @property
    def has_tape(self) -> bool:
        return self._traced.tape is not None

    def linearised(self, weights: np.ndarray, own_values: np.ndarray, scale: float) -> Linearised:
        (lanes, rows), parts = weights.shape, []
        for block in (slice(first, first + BLOCK_POINTS) for first in range(0, rows, BLOCK_POINTS)):
            own_weights = weights[:, block]
            varied = {at: np.concatenate([each[block]] * lanes) for at, each in self._columns.items()}
            varied[0] = np.repeat(own_values, own_weights.shape[1], axis=0)
            residuals, slopes = self._traced.with_slopes(self._leaves, varied, (0,))
            residuals, slopes = residuals.reshape(lanes, -1), slopes.reshape(-1, *own_weights.shape).swapaxes(0, 1)
            with np.errstate(all="ignore"):
                parts.append((_cauchy(residuals, slopes, own_weights, scale, np), residuals, slopes[0]))
        sums, *per_row = zip(*parts, strict=True)
        joined: list[Any] = [np.concatenate(each, axis=1) for each in per_row]
        return Linearised(jax.tree.map(lambda *each: sum(each), *sums), *joined)


class Problem(eqx.Module):
    """One loss for each of several lanes, which differ in the rows that count and in the unknowns held fixed."""

    terms: list[Term]
    taped: list[TapedTerm]
    coordinates: Coordinates
    weights: list[Array]
    """For each term, lanes by rows: 1 for a row that counts."""
    held: Array
    """Lanes by unknowns: the value at which one is held, or NaN."""

    def __call__(self, positions: Array, outlier_scale: float = OUTLIER_SCALE) -> Local:
        sums = [part.sums for part in self.linearised(self.values(positions), outlier_scale)]
        return _with_priors(tuple(term.slots for term in self.terms), self.coordinates, sums, self.held, positions)

    def values(self, positions: Array) -> Array:
        return _values(self.coordinates, self.held, positions)

    def linearised(self, values: Array, outlier_scale: float = OUTLIER_SCALE) -> list[Linearised]:
        compiled = [at for at, each in enumerate(self.taped) if not each.has_tape]
        found = dict[int, Linearised]()
        if compiled:
            terms, weights = ([each[at] for at in compiled] for each in (self.terms, self.weights))
            found |= zip(compiled, _linearised(terms, weights, values, outlier_scale), strict=True)
        on_host = np.asarray(values)
        return [
            found[at]
            if at in found
            else taped.linearised(np.asarray(weights), on_host[:, [*term.slots]], outlier_scale)
            for at, (term, taped, weights) in enumerate(zip(self.terms, self.taped, self.weights, strict=True))
        ]


@jax.jit
def _values(coordinates: Coordinates, held: Array, positions: Array) -> Array:
    return jnp.where(jnp.isnan(held), jax.vmap(coordinates.values)(positions), held)


@jax.jit
def _linearised(terms: list[Term], weights: list[Array], values: Array, scale: Array) -> list[Linearised]:
    """Every row of every term in every lane, in one call. It is the only place where XLA compiles a gradient."""
    return [
        _term_linearised(term, weight, values[:, np.array(term.slots, int)], scale)
        for term, weight in zip(terms, weights, strict=True)
    ]


def _term_linearised(term: Term, weights: Array, own_values: Array, scale: Array) -> Linearised:
    """On a CPU a long table goes through in blocks, the last padded, so that what a block needs stays in cache."""
    over_rows = jax.vmap(jax.value_and_grad(row_residual, argnums=1), in_axes=(None, None, 0, 0), out_axes=(0, 1))
    rows = len(term.rows.measured)
    blocks = math.ceil(weights.size / BLOCK_POINTS) if jax.default_backend() == "cpu" else 1

    def in_blocks(values: Array, padding: str) -> Array:
        padded = jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -rows % blocks)], padding)
        return jnp.moveaxis(padded.reshape(*values.shape[:-1], blocks, -1), -2, 0)

    def one_block(block: tuple[Any, Array]) -> Linearised:
        residuals, slopes = jax.vmap(over_rows, in_axes=(None, 0, None, None))(term, own_values, *block[0])
        return Linearised(_cauchy(residuals, slopes, block[1], scale, jnp), residuals, slopes[0])

    data = jax.tree.map(partial(in_blocks, padding="edge"), (term.rows.columns, term.rows.measured))
    sums, *per_row = jax.lax.map(one_block, (data, in_blocks(weights, "constant")))
    joined = (jax.lax.collapse(jnp.moveaxis(each, 0, 1), 1)[:, :rows] for each in per_row)
    return Linearised(jax.tree.map(partial(jnp.sum, axis=0), sums), *joined)


def _cauchy(residuals: Any, slopes: Any, weights: Any, scale: Any, xp: Any) -> Local:
    """For each lane. `xp` is NumPy or JAX's."""
    residuals = xp.where(weights > 0, residuals, 0)
    excess = (residuals / scale) ** 2
    pulling = slopes * (weights / (1 + excess) / NOMINAL_NOISE**2)[:, None]
    with jax.default_matmul_precision("highest"):
        gradient, curvature = (pulling @ residuals[..., None])[..., 0], pulling @ slopes.swapaxes(1, 2)
    return Local(xp.log1p(excess).sum(axis=1) * (scale / NOMINAL_NOISE) ** 2 / 2, gradient, curvature)


@partial(jax.jit, static_argnums=0)
@partial(jax.vmap, in_axes=(None, None, 0, 0, 0))
def _with_priors(
    slots: tuple[tuple[int, ...], ...], coordinates: Coordinates, sums: list[Local], held: Array, position: Array
) -> Local:
    """Joins the terms, carries them from values to coordinates, and adds the priors."""
    loss, gradient, curvature = jnp.zeros(()), jnp.zeros_like(position), jnp.zeros(position.shape * 2)
    for own, part in zip(slots, sums, strict=True):
        index = np.array(own, int)
        loss, gradient = loss + part.loss, gradient.at[index].add(part.gradient)
        curvature = curvature.at[np.ix_(index, index)].add(part.curvature)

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
