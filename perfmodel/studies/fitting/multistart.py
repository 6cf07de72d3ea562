"""Runs the optimiser from several starts on all rows, then once for each fold without that fold's rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jax import Array

from perfmodel.hardware.chip import QUANTITIES
from perfmodel.studies.fitting import lbfgs
from perfmodel.studies.fitting.loss import Problem, TapedTerm, terms_of
from perfmodel.studies.fitting.recipe import Settings
from perfmodel.studies.fitting.unknowns import FreeParameter, coordinates_of
from perfmodel.studies.validation.batches import Batch, float_array

WIDEST_START = 0.7
"""Starts are drawn from the priors, but spread by no more than this in the logarithm."""

Progress = Callable[[str, int, int], None]


class Solution(NamedTuple):
    values: np.ndarray
    loss: float
    converged: bool
    residuals: list[np.ndarray]
    """For each batch."""


class Solver:
    """Every run has `settings.starts` lanes, so that they share one compilation."""

    def __init__(
        self,
        batches: Sequence[tuple[str, Batch]],
        unknowns: Sequence[FreeParameter],
        settings: Settings,
        progress: Progress,
    ) -> None:
        self.terms, self.coordinates = terms_of(batches, unknowns), coordinates_of(unknowns)
        self._taped = list(map(TapedTerm, self.terms))
        self._specs, self._settings, self._progress = [QUANTITIES[each.path] for each in unknowns], settings, progress

    def starts(self) -> np.ndarray:
        """The given values first."""
        start, low, high = (np.asarray(getattr(self.coordinates, name)) for name in ("start", "low", "high"))
        draws = np.random.default_rng(self._settings.seed).normal(size=(self._settings.starts - 1, len(start)))
        others = start + draws * np.minimum(np.asarray(self.coordinates.prior_width), WIDEST_START)
        return np.vstack([start, np.clip(others, low, high)])

    def best(self, counted: Sequence[np.ndarray]) -> Solution:
        """`counted` says, for each term, which rows to fit."""
        solutions = self._run("Fitting", self.starts(), [counted] * self._settings.starts)
        return min(solutions, key=lambda solution: np.nan_to_num(solution.loss, nan=np.inf))

    def each(self, subsets: Sequence[Sequence[np.ndarray]]) -> list[Solution]:
        """A fit to each subset of the rows. It starts from the given values, so it owes nothing to the other rows."""
        lanes, solutions = self._settings.starts, []
        for first in range(0, len(subsets), lanes):
            padded = [subsets[min(index, len(subsets) - 1)] for index in range(first, first + lanes)]
            solutions += self._run("Holding out", np.tile(self.starts()[0], (lanes, 1)), padded)
        return solutions[: len(subsets)]

    def slopes(self, values: np.ndarray) -> list[np.ndarray]:
        """For each batch, rows by all the unknowns, in ln(value + offset)."""
        lanes = np.tile(values, (self._settings.starts, 1))
        everything = [np.ones(len(term.rows.measured)) for term in self.terms]
        parts = self._problem([everything] * len(lanes)).linearised(float_array(lanes))
        slopes = [np.zeros((len(term.rows.measured), len(values))) for term in self.terms]
        for whole, term, part in zip(slopes, self.terms, parts, strict=True):
            whole[:, np.array(term.slots, int)] = np.asarray(part.slopes).T
        return [whole * (values + np.asarray(self.coordinates.offset))[None] for whole in slopes]

    def _run(self, stage: str, starts: np.ndarray, counted: Sequence[Sequence[np.ndarray]]) -> list[Solution]:
        """Counts are relaxed, then rounded and held while the rest settle."""
        problem, total = self._problem(counted), lbfgs.ADAM_STEPS + self._settings.iterations
        steps = iter(range(1, 2 * total))

        def tick() -> None:
            self._progress(stage, min(next(steps), total), total)

        positions = lbfgs.descend(problem, float_array(starts), tick)
        found = lbfgs.polish(problem, positions, self._settings.iterations, tick)
        if any(whole := [spec.is_count for spec in self._specs]):
            held = np.where(whole, np.round(self._bounded(problem.values(found.positions))), np.nan)
            problem = eqx.tree_at(lambda problem: problem.held, problem, float_array(held))
            found = lbfgs.polish(problem, found.positions, self._settings.iterations, tick)
        values = self._bounded(problem.values(found.positions))
        parts = jax.device_get(problem.linearised(float_array(values)))
        return [
            Solution(
                values[lane], float(found.loss[lane]), bool(found.converged[lane]),
                [np.asarray(part.residuals[lane]) for part in parts],
            )
            for lane in range(len(starts))
        ]  # fmt: skip

    def _problem(self, counted: Sequence[Sequence[np.ndarray]]) -> Problem:
        weights = [float_array(np.stack(lanes)) for lanes in zip(*counted, strict=True)]
        held = float_array(np.full((len(counted), len(self._specs)), np.nan))
        return Problem(self.terms, self._taped, self.coordinates, weights, held)

    def _bounded(self, values: Array) -> np.ndarray:
        low, high = np.transpose([(spec.low, spec.high) for spec in self._specs])
        return np.clip(np.asarray(values, float), low, high)
