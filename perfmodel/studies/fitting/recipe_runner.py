"""Carries out a recipe: the fit, the same fit without each fold, and what they say."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from perfmodel.core.errors import InputError, unknown_name, warn
from perfmodel.core.presentable import Presentable
from perfmodel.formats.atomic import check_writable
from perfmodel.formats.chips.chip_writer import write_chip
from perfmodel.formats.chips.profile_file import find_profile, with_software
from perfmodel.formats.documents import PathLike
from perfmodel.hardware.chip import QUANTITIES, Chip, origin_of
from perfmodel.studies.fitting import uncertainty
from perfmodel.studies.fitting.fitted_chips import Estimate, FittedParameter, SoftwareRun, fitted_chip, with_record
from perfmodel.studies.fitting.folds import fallback_notes, grouped
from perfmodel.studies.fitting.multistart import Progress, Solution, Solver
from perfmodel.studies.fitting.recipe import Recipe
from perfmodel.studies.fitting.records import measured_hardware, table_records
from perfmodel.studies.fitting.selection import SPARE_ROWS, chosen_unknowns
from perfmodel.studies.fitting.table_fit import TableFit
from perfmodel.studies.fitting.unknowns import FreeParameter, unknowns_of
from perfmodel.studies.fitting.verdict import Status, Verdict, verdict_of
from perfmodel.studies.validation.batches import Batch
from perfmodel.studies.validation.errors_by_row import Validation
from perfmodel.studies.whatif.interval import Z_90
from perfmodel.studies.whatif.trust import provenance_notes

DIGITS = 5
POOR_FIT_PCT = 25


@dataclass(frozen=True, repr=False)
class Calibration(Presentable):
    """The result of `calibrate`. Its table lists the fitted parameters, and its plot is that of its first table."""

    parameters: dict[str, FittedParameter]
    """Each fitted parameter's `value`, its `start`, and the `low` and `high` of its 99% interval."""
    converged: bool
    """Whether `status` is "converged"."""
    loss: float
    """At the result."""
    undetermined: list[str]
    """Parameters that the rows alone leave open, so that their values owe much to their priors."""
    trade_offs: list[uncertainty.TradeOff]
    """Pairs of parameters that the rows can hardly tell apart."""
    at_bound: list[str]
    """Parameters that ran to a physical bound."""
    tables: list[Validation]
    """Each table's errors, every row predicted by a fit that did not see its group."""
    notes: list[str]
    """Caveats, and the reasons for the status."""
    chips: dict[str, Chip] = field(repr=False)
    """By name, each fitted to all rows."""
    status: Status = "converged"
    """`converged`, or the gravest fault: `not_converged`, `gross_errors`, `implausible` or `on_bound`."""
    kept_at_prior: dict[str, str] = field(default_factory=dict)
    """Without `free`: the uncertain parameters that affect the rows but were not fitted, each with the reason."""

    @property
    def chip(self) -> Chip:
        """The fitted chip; of a recipe's several, the first."""
        return next(iter(self.chips.values()))

    def save(self, path: PathLike, chip: str | None = None) -> None:
        """Write the fitted chip as a file that `load_chip` reads.

        Args:
            path: A `.toml` file, which is replaced if it exists.
            chip: The name of one of a recipe's chips. By default, the first.
        """
        if chip is not None and chip not in self.chips:
            raise unknown_name("chip", chip, self.chips)
        check_writable(Path(path), ".toml")
        write_chip(self.chip if chip is None else self.chips[chip], Path(path))


def run_recipe(recipe: Recipe, progress: Progress | None = None) -> Calibration:
    report = progress or (lambda stage, done, total: None)
    report("Compiling", 0, 0)
    return fit_tables(recipe, tables_of(recipe), report)[0]


def tables_of(recipe: Recipe) -> list[TableFit]:
    """Divide each of the recipe's tables into batches and folds, and find the rows that its chip can run."""
    tables = list[TableFit]()
    for dataset, groups in zip(recipe.datasets, grouped(recipe.datasets, recipe.settings), strict=True):
        tables.append(TableFit(dataset, groups, sum(len(table.batches) for table in tables)))
    return tables


def batches_by_chip(tables: Sequence[TableFit]) -> list[tuple[str, Batch]]:
    return [(table.dataset.chip, batch) for table in tables for batch in table.batches]


def fit_tables(recipe: Recipe, tables: Sequence[TableFit], report: Progress) -> tuple[Calibration, list[Estimate]]:
    """Return the result, and the estimates from which `fitted_chip` made its chips."""
    settings, batches, groups = recipe.settings, batches_by_chip(tables), [table.groups for table in tables]
    unknowns, kept = (unknowns_of(recipe, batches), {}) if recipe.free else chosen_unknowns(recipe, tables)
    _refuse_too_few(tables, len(unknowns))
    caveats = [note for chip in recipe.chips.values() for note in provenance_notes(chip)]
    warn(caveats)

    solver = Solver(batches, unknowns, settings, report)
    best = solver.best([mask for table in tables for mask in table.counted()])
    folds = sorted({fold for table in tables for fold in table.groups.fold[table.runnable].tolist()})
    folds = folds if len(folds) > 1 else []
    caveats += fallback_notes(recipe.datasets, groups) if folds else []
    without = solver.each([[mask for table in tables for mask in table.counted(fold)] for fold in folds])

    report("Finding intervals", 0, 0)
    batch_slopes = solver.slopes(best.values)
    slopes = [table.part_of(batch_slopes) for table in tables]
    information = _information(tables, best, slopes)
    covariance = uncertainty.covariance(information, unknowns)
    parameters, estimates = _estimates(unknowns, best, covariance, tables, slopes)
    chips = {
        name: fitted_chip(name, chip, _runs(name, batches), estimates, name in recipe.keeping_defaults)
        for name, chip in recipe.chips.items()
    }

    validations, records, hardware = [], [], []
    for table, own_slopes in zip(tables, slopes, strict=True):
        residuals = table.part_of(best.residuals)
        for fold, solution in zip(folds, without, strict=True):
            residuals = np.where(table.groups.fold == fold, table.part_of(solution.residuals), residuals)
        fit_widths = Z_90 * np.sqrt(((own_slopes @ covariance) * own_slopes).sum(axis=1))
        chip = with_record(chips[table.dataset.chip], estimates, covariance)
        fitted = [batch_on(chip, batch) for batch in table.batches]
        validations.append(table.validation(fitted, residuals, fit_widths, held_out=bool(folds)))
        records += table_records(table, fitted, validations[-1], residuals, fit_widths)
        caveats += [note for batch in fitted for note in origin_of(batch.chip).retired_notes]
        hardware.append((table.dataset.chip, measured_hardware(fitted)))

    undetermined, trade_offs = uncertainty.diagnosed(information, unknowns)
    idle = [each.label for each in unknowns if each not in [estimate.unknown for estimate in estimates]]
    verdict = verdict_of(best.converged, estimates, validations)
    result = Calibration(
        parameters=parameters,
        converged=verdict.status == "converged",
        status=verdict.status,
        loss=best.loss,
        undetermined=undetermined,
        trade_offs=trade_offs,
        at_bound=[each.unknown.label for each in estimates if uncertainty.on_bound(each.unknown, each.fitted.value)],
        tables=validations,
        kept_at_prior=kept,
        notes=_notes(verdict, without, validations, idle) + list(dict.fromkeys(caveats)),
        chips={
            name: with_record(chip, estimates, covariance, records, hardware, verdict.is_usable)
            for name, chip in chips.items()
        },
    )
    return result, estimates


def _runs(chip: str, batches: Sequence[tuple[str, Batch]]) -> list[SoftwareRun]:
    own = (batch for owner, batch in batches if owner == chip)
    return [SoftwareRun(batch.rows.workload.work_kind, batch.software, batch.chip) for batch in own]


def _information(tables: Sequence[TableFit], best: Solution, slopes: Sequence[np.ndarray]) -> np.ndarray:
    unknowns_per_row = len(best.values) / sum(table.runnable.sum() for table in tables)
    evidence = (
        uncertainty.Evidence(
            *(each[table.runnable] for each in (table.part_of(best.residuals), own, table.groups.group))
        )
        for table, own in zip(tables, slopes, strict=True)
    )
    return np.sum([uncertainty.information(each, unknowns_per_row) for each in evidence], axis=0)


def _refuse_too_few(tables: Sequence[TableFit], unknowns: int) -> None:
    rows = sum(table.runnable.sum() for table in tables)
    if rows < unknowns + SPARE_ROWS:
        data = tables[0].dataset.data
        lines = f"{data.table.line(0)} to {data.table.lines[-1]}" if len(data.measured) > 1 else data.table.line(0)
        raise InputError(
            f"{data.table.place}: too few rows: column {data.target.column} has {rows} that can be used ({lines}), "
            f"and fitting {unknowns} parameter{'s' * (unknowns > 1)} needs at least {unknowns + SPARE_ROWS}. "
            "Add rows, or free fewer parameters."
        )


def _estimates(
    unknowns: Sequence[FreeParameter],
    best: Solution,
    covariance: np.ndarray,
    tables: Sequence[TableFit],
    slopes: Sequence[np.ndarray],
) -> tuple[dict[str, FittedParameter], list[Estimate]]:
    """An unknown that acts on no row keeps its start, and is no estimate."""
    parameters: dict[str, FittedParameter] = {}
    estimates, acting = [], [uncertainty.has_effect(each) for each in slopes]
    for slot, unknown in enumerate(unknowns):
        datasets = [table.dataset for table, own in zip(tables, acting, strict=True) if own[slot]]
        chips = tuple(dict.fromkeys(dataset.chip for dataset in datasets))
        files = tuple(dict.fromkeys(dataset.data.table.name for dataset in datasets))
        start = float(unknown.start.value)
        value, reach = best.values[slot] if chips else start, uncertainty.Z_99 * np.sqrt(covariance[slot, slot])
        low, high = unknown.value(unknown.log(value) - reach), unknown.value(unknown.log(value) + reach)
        if QUANTITIES[unknown.path].is_count:
            value, low, high = float(value), float(np.floor(low)), float(np.ceil(high))
        else:
            value, low, high = (float(f"{each:.{DIGITS}g}") for each in (value, min(low, value), max(high, value)))
        parameters[unknown.label] = FittedParameter(value, low, high, start)
        if chips:
            estimates.append(Estimate(unknown, parameters[unknown.label], chips, files, slot))
    return parameters, estimates


def batch_on(chip: Chip, batch: Batch) -> Batch:
    """The batch on the fitted chip, under its own profile and with the choices that its rows set."""
    origin = origin_of(chip)
    if origin.software(batch.rows.workload.work_kind) != batch.software:
        chip = with_software(chip, find_profile(batch.software, origin.own_profiles))
    return batch._replace(chip=chip.replace(batch.chip_choices))


def _notes(
    verdict: Verdict, without: Sequence[Solution], tables: Sequence[Validation], idle: Sequence[str]
) -> list[str]:
    notes = list(verdict.reasons)
    if unsettled := sum(not solution.converged for solution in without):
        notes.append(f"{unsettled} of the {len(without)} held-out fits did not converge, so their errors may be high.")
    if not without:
        notes.append("Nothing was held out: the errors are on fitted rows, and new rows will fare worse.")
    if idle:
        notes.append(f"No row depends on {', '.join(idle)}: left unchanged.")
    if verdict.status != "gross_errors" and any(table.median_error_pct > POOR_FIT_PCT for table in tables):
        notes.append(
            f"The median error is over {POOR_FIT_PCT}%, so the intervals mean little. Check the measured column's "
            "unit, or free other parameters."
        )
    return notes
