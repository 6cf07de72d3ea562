"""Fits H200 GEMM rows beside the least squares of scipy and of optimistix: the same model, loss, priors and starts.

    pip install optimistix && PERFMODEL_REFERENCE=FOLDER python experiments/benchmarks/fit_speed.py

docs/benchmarks.md has the method and the current figures. Exits with 1 if a target is missed.
"""

import csv
import dataclasses
import os
import statistics
import sys
import time
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from checks import Check, report
from scipy.optimize import least_squares

import perfmodel as pm
from perfmodel.studies.fitting import loss
from perfmodel.studies.fitting.multistart import Solver
from perfmodel.studies.fitting.recipe import Settings
from perfmodel.studies.fitting.recipe_file import single_recipe
from perfmodel.studies.fitting.unknowns import unknowns_of
from perfmodel.studies.validation.batches import batches_of

CALIBRATION = Path(__file__).parents[2] / "calibration"
sys.path.append(str(CALIBRATION))
from budget_tables import with_budget  # noqa: E402

ROWS, ROUNDS = 10_000, 5
FLOAT32_LOSS_NOISE = 1e-6
"""Losses that differ by a smaller share are equal as far as float32 residuals can tell."""


class Job:
    """The H200's GEMM recipe, from its priors, on a seeded sample of the table."""

    def __init__(self, rows: int, starts: int) -> None:
        with Path(os.environ["PERFMODEL_REFERENCE"], "workloads", "gemm.csv").open(newline="") as file:
            measured = [row for row in csv.DictReader(file) if row["device"] == "h200_sxm"]
        drawn = np.random.default_rng(0).choice(len(measured), rows, replace=rows > len(measured))
        table = {name: [measured[index][name] for index in drawn] for name in measured[0]}
        chip = with_budget("h200", pm.load_chip(CALIBRATION / "chips" / "h200.toml"))
        free = tomllib.loads((CALIBRATION / "recipes" / "gemm.toml").read_text())["chips"]["h200"]["free"]
        recipe = single_recipe("h200", chip, {"workload": "gemm", "file": table}, free, {})
        batches = [("h200", batch) for batch in batches_of(chip, recipe.datasets[0].data, by_framework=True)]
        settings = dataclasses.replace(Settings(), starts=starts)
        self.solver = Solver(batches, unknowns_of(recipe, batches), settings, lambda *_: None)
        self.counted = [np.ones(len(batch.places), bool) for _, batch in batches]
        self.rows = rows
        self._residuals = jax.jit(self._rows_and_priors)
        self._jacobian = jax.jit(jax.jacfwd(self._rows_and_priors))

    def _rows_and_priors(self, position: jax.Array, terms: list[loss.Term]) -> jax.Array:
        """Scaled so that the loss is the sum of `_weights` x ln(1 + x^2) / 2."""
        coordinates = self.solver.coordinates
        values, over_rows = coordinates.values(position), jax.vmap(loss.row_residual, in_axes=(None, None, 0, 0))
        rows = [over_rows(term, values[np.array(term.slots)], term.rows.columns, term.rows.measured) for term in terms]
        priors = (position - coordinates.start) / (coordinates.prior_width * loss.PRIOR_DEGREES**0.5)
        return jnp.concatenate([jnp.concatenate(rows) / loss.OUTLIER_SCALE, priors])

    def _cauchy(self, squares: np.ndarray) -> np.ndarray:
        weights = np.full(len(squares), loss.PRIOR_DEGREES + 1.0)
        weights[: self.rows] = (loss.OUTLIER_SCALE / loss.NOMINAL_NOISE) ** 2
        return weights * np.stack([np.log1p(squares), 1 / (1 + squares), -1 / (1 + squares) ** 2])

    def _at(self, function: Callable[..., jax.Array]) -> Callable[[np.ndarray], np.ndarray]:
        return lambda position: np.asarray(function(position.astype(np.float32), self.solver.terms), float)

    def ours(self) -> float:
        return self.solver.best(self.counted).loss

    def scipy(self) -> float:
        residuals, jacobian = self._at(self._residuals), self._at(self._jacobian)
        starts = self.solver.starts().astype(float)
        return min(least_squares(residuals, start, jacobian, loss=self._cauchy).cost for start in starts)

    def levenberg_marquardt(self) -> Callable[[], float]:
        """optimistix's, on residuals whose squares sum to twice the same loss."""
        import optimistix

        def residuals(position: jax.Array, terms: list[loss.Term]) -> jax.Array:
            plain = self._rows_and_priors(position, terms)
            weights = self._cauchy(np.zeros(len(plain)))[1]
            return plain * jnp.sqrt(weights * jnp.log1p(plain**2 + 1e-6) / (plain**2 + 1e-6))

        @jax.jit
        def least_loss(start: jax.Array, terms: list[loss.Term]) -> jax.Array:
            solver: Any = optimistix.LevenbergMarquardt(rtol=1e-4, atol=1e-4)
            found: Any = optimistix.least_squares(residuals, solver, start, terms, max_steps=300, throw=False)
            return (residuals(found.value, terms) ** 2).sum() / 2

        return lambda: min(
            float(least_loss(each.astype(np.float32), self.solver.terms)) for each in self.solver.starts()
        )


def timed(*functions: Callable[[], Any]) -> list[float]:
    """Each one's median time, taken in turns, after a first call that compiles."""

    def seconds(function: Callable[[], Any]) -> float:
        started = time.perf_counter()
        function()
        return time.perf_counter() - started

    rounds = [[seconds(function) for function in functions] for _ in range(ROUNDS + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def against_scipy(starts: int) -> list[Check]:
    job, name = Job(ROWS, starts), f"{starts} start{'s' * (starts > 1)}"
    ours_s, scipy_s = timed(job.ours, job.scipy)
    ours, theirs = job.ours(), job.scipy()
    return [
        Check(f"{name}: perfmodel, ms", ours_s * 1e3),
        Check(f"{name}: scipy, ms", scipy_s * 1e3),
        Check(f"{name}: time / scipy's", ours_s / scipy_s, at_most=1),
        Check(f"{name}: scipy's loss", theirs),
        Check(f"{name}: excess over it, millionths", (ours / theirs - 1) * 1e6, at_most=FLOAT32_LOSS_NOISE * 1e6),
    ]


def against_optimistix(starts: int) -> list[Check]:
    job, name = Job(ROWS, starts), f"{starts} start{'s' * (starts > 1)}"
    theirs = job.levenberg_marquardt()
    ours_s, theirs_s = timed(job.ours, theirs)
    return [
        Check(f"{name}: time / optimistix's", ours_s / theirs_s, at_most=1),
        Check(f"{name}: its loss over ours, millionths", (theirs() / job.ours() - 1) * 1e6),
    ]


def scaling() -> list[Check]:
    small_s, large_s = timed(*(Job(rows, Settings().starts).ours for rows in (ROWS, 10 * ROWS)))
    return [Check("10^5 rows, ms", large_s * 1e3), Check("10^5 / 10^4 rows", large_s / small_s, at_most=11)]


if __name__ == "__main__":
    if not os.environ.get("PERFMODEL_REFERENCE"):
        sys.exit("Set PERFMODEL_REFERENCE to the folder of the measurement tables.")
    checks = [peer(starts) for peer in (against_scipy, against_optimistix) for starts in (Settings().starts, 1)]
    sys.exit(not all(list(map(report, [*checks, scaling()]))))
