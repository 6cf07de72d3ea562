"""Decides which results still hold, and makes the others again.

A result's *stamp* digests its recipe, its tables, its starting chips and the model's source. While the stamp is the
same, the stored result is used at once. Otherwise a fit is checked, which costs one pass over its rows. It still holds
if it poses the same *problem* (rows, folds, free parameters, priors and method), and if the model makes the same
predictions for those rows, at the starting values and at the fitted ones. So a change refits only what it reaches.
"""

import dataclasses
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from digests import chip_digest, digest, method_digest, model_digest, tables_digest
from folders import RESULTS, write
from stored_fit import Details, Starts, StoredFit, read_fit, stored, write_fit

import perfmodel as pm
from perfmodel.hardware.chip import figures_of
from perfmodel.hardware.chip_distance import traits
from perfmodel.report import units
from perfmodel.report.terminal import progress_bar
from perfmodel.studies.fitting.recipe import Recipe
from perfmodel.studies.fitting.recipe_file import load_recipe
from perfmodel.studies.fitting.recipe_runner import batch_on, batches_by_chip, fit_tables, tables_of
from perfmodel.studies.fitting.table_fit import TableFit
from perfmodel.studies.fitting.unknowns import unknowns_of
from perfmodel.studies.validation.batches import choices_of, compare, numbers_of

PROJECTIONS, TOLERANCE = 3, 5e-4
"""Predictions are compared by random projections of their logarithms, each of which moves by about the rows' root mean
square change. The tolerance is far below any error, and above the rounding of another processor."""


class Step(NamedTuple):
    name: str
    recipe: Mapping[str, Any]
    """As `load_recipe` takes it."""
    folders: tuple[str, ...]
    """Those of the reference from which its tables come."""
    group: str = ""
    """A name that asks for this step together with others."""
    details: Details | None = None
    prepare: Callable[[], object] | None = None
    """Writes tables that are costly to make, and so is called only when they must be read."""


class Fitted(NamedTuple):
    chips: dict[str, pm.Chip]
    fit: StoredFit


class Ledger:
    def __init__(self, forced: Collection[str] = (), folder: Path = RESULTS) -> None:
        self._forced, self._folder = forced, folder
        self.refitted = list[str]()

    def fit(self, step: Step) -> Fitted:
        """Return the step's result, which is fitted again only if it no longer holds or is asked for."""
        starts, path = Starts(step.recipe, Path()), self._folder / f"{step.name}.json"
        fit = None if {step.name, step.group} & {*self._forced} else read_fit(path)
        if fit is not None and not _has_layout_of(fit, step.recipe):
            fit = None
        if fit is not None and self._stamps().get(step.name) == _stamp(step, starts, fit):
            return Fitted(starts.fitted(fit), fit)
        if step.prepare is not None:
            step.prepare()
        recipe = load_recipe(step.recipe)
        tables = tables_of(recipe)
        if fit is not None and _holds(fit, recipe, tables, starts):
            print(f"{step.name}: still holds", flush=True)
        else:
            fit = _fitted(step, recipe, tables, starts)
            write_fit(fit, path)
            self.refitted.append(step.name)
        self._record(step.name, _stamp(step, starts, fit))
        jax.clear_caches()
        return Fitted(starts.fitted(fit), fit)

    def score(self, name: str, inputs: Sequence[str], compute: Callable[[], Any]) -> Any:
        """Return the figures of a test that fits nothing. They are worked out again if a digest in `inputs` changed."""
        path, stamp = self._folder / "scores" / f"{name}.json", digest(inputs)
        if name in self._forced or not path.exists() or self._stamps().get(f"scores/{name}") != stamp:
            print(f"{name}: scoring", flush=True)
            write(path, json.dumps(compute(), indent=1) + "\n")
            self._record(f"scores/{name}", stamp)
            jax.clear_caches()
        return json.loads(path.read_bytes())

    def _stamps(self) -> dict[str, str]:
        path = self._folder / "stamps.json"
        return json.loads(path.read_bytes()) if path.exists() else {}

    def _record(self, name: str, stamp: str) -> None:
        write(self._folder / "stamps.json", json.dumps(self._stamps() | {name: stamp}, indent=1, sort_keys=True) + "\n")


def _has_layout_of(fit: StoredFit, recipe: Mapping[str, Any]) -> bool:
    chips = list(recipe["chips"])
    tables = [(entry.get("chip", chips[0]), entry["workload"]) for entry in recipe["tables"]]
    return list(fit.records) == chips and [(each.chip, each.workload) for each in fit.tables] == tables


def _stamp(step: Step, starts: Starts, fit: StoredFit) -> str:
    def portable(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: portable(each) for key, each in value.items() if key not in ("start", "out")}
        if isinstance(value, list):
            return list(map(portable, value))
        return value.name if isinstance(value, Path) else value

    workloads = [entry["workload"] for entry in step.recipe["tables"]]
    chips = [chip_digest(run.chip, table.workload) for table, run in starts.runs(fit)]
    borrowers = starts.chips.keys() - {table.chip for table in fit.tables}
    chips += [chip_digest(starts.chips[name], workloads[0]) for name in sorted(borrowers)]
    return digest(portable(step.recipe), chips, tables_digest(*step.folders), model_digest(workloads))


def _fitted(step: Step, recipe: Recipe, tables: Sequence[TableFit], starts: Starts) -> StoredFit:
    with progress_bar() as progress:
        result, estimates = fit_tables(recipe, tables, progress)
    if result.status == "not_converged":
        raise SystemExit(f"{step.name} did not converge. Its stored result was not changed.")
    if not result.converged:
        print(f"{step.name}: {result.status}. {' '.join(result.notes)}")
    for table in result.tables:
        print(f"{step.name}: {table.workload} on {table.chip}: {units.errors(table.summary())}", flush=True)
    fit = stored(result, estimates, step.details)
    return dataclasses.replace(
        fit, problem=_problem(recipe, tables, fit), predictions=tuple(_predictions(tables, result.chips))
    )


def _holds(fit: StoredFit, recipe: Recipe, tables: Sequence[TableFit], starts: Starts) -> bool:
    if fit.problem != _problem(recipe, tables, fit):
        return False
    return np.allclose(_predictions(tables, starts.fitted(fit)), fit.predictions, rtol=0, atol=TOLERANCE)


def _problem(recipe: Recipe, tables: Sequence[TableFit], fit: StoredFit) -> str:
    """Digest all that a fit and its records depend on, apart from the model's predictions."""
    priors = [
        (each.label, each.chips, f"{each.start.value:.4g}", f"{each.prior_width:.4g}")
        for each in unknowns_of(recipe, batches_by_chip(tables))
    ]
    tested = sorted({path for record in fit.records.values() for table in record.tables for path in table.tested})
    rows = [_rows_posed(table, tested) for table in tables]
    return digest(method_digest(), vars(recipe.settings), list(recipe.chips), priors, rows)


def _rows_posed(table: TableFit, tested: Sequence[str]) -> list[Any]:
    """`tested` are the assumed parameters that move a row. A record keeps how far their ranges do."""
    data, figures = table.dataset.data, figures_of(table.batches[0].chip)
    assumed = [figures[path] for path in tested if path in figures and figures[path].source == "assumed"]
    return [
        (table.dataset.chip, data.table.sha256, data.where, table.groups.fold.tolist(), table.runnable.tolist()),
        [(each.software, choices_of(each.rows.workload), sorted(numbers_of(each.rows))) for each in table.batches],
        {name: f"{each:.3g}" for name, each in traits(table.dataset.running).items()},
        [f"{end:.3g}" for each in assumed for end in each.range or ()],
    ]


def _predictions(tables: Sequence[TableFit], fitted: Mapping[str, pm.Chip]) -> list[float]:
    found = []
    for table in tables:
        at_start = [compare(batch.chip, batch.rows) for batch in table.batches]
        at_fit = [compare(batch_on(fitted[table.dataset.chip], batch).chip, batch.rows) for batch in table.batches]
        series = [
            np.concatenate([getattr(each, name) for each in compared])
            for compared, name in ((at_start, "log_ratio"), (at_fit, "log_ratio"), (at_fit, "roofline_log_ratio"))
        ]
        runnable = np.concatenate([table.runnable[batch.places] for batch in table.batches])
        weights = np.random.RandomState(0).normal(size=(runnable.sum(), PROJECTIONS)) / np.sqrt(runnable.sum())
        found += (
            np.round(np.nan_to_num(np.array(series)[:, runnable], neginf=0, posinf=0) @ weights, 5).ravel().tolist()
        )
    return found
