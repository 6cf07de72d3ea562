"""What results/ keeps of a fit: enough to make its chips and its lines of the accuracy pages without fitting."""

import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from folders import write

import perfmodel as pm
from perfmodel.core.fit_record import FitRecord
from perfmodel.core.model_version import MODEL_VERSION
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.formats.chips.profile_file import copied_profile, profile_for_framework, with_software
from perfmodel.formats.typed_entries import read_typed
from perfmodel.hardware.chip import origin_of
from perfmodel.studies.fitting.fitted_chips import Estimate, FittedParameter, SoftwareRun, fitted_chip, with_fit
from perfmodel.studies.fitting.recipe_file import running_chip, starting_chip
from perfmodel.studies.fitting.recipe_runner import Calibration
from perfmodel.studies.fitting.unknowns import FreeParameter
from perfmodel.studies.validation.errors_by_row import Validation, figures_of_merit
from perfmodel.workloads import WORKLOADS

Details = Callable[[Validation], Mapping[str, float]]
"""Gives the further figures that a page shows of a table, such as the errors of some of its rows."""


@dataclass(frozen=True)
class StoredEstimate:
    label: str
    path: str
    profile: str
    """Empty for hardware."""
    chips: tuple[str, ...]
    measured_on: tuple[str, ...]
    tables: tuple[str, ...]
    fitted: FittedParameter

    def estimate(self, slot: int) -> Estimate:
        unknown = FreeParameter(
            self.label, self.path, self.chips, self.profile or None, SourcedValue(self.fitted.start)
        )
        return Estimate(unknown, self.fitted, self.measured_on, self.tables, slot)


@dataclass(frozen=True)
class StoredTable:
    """A table's errors, with every row predicted by a fit that did not see its group."""

    file: str
    chip: str
    workload: str
    software: tuple[str, ...]
    target: str
    where: tuple[str, ...]
    held_out: tuple[str, ...]
    rows: int
    skipped: int
    filtered: int
    merit: Mapping[str, float]
    details: Mapping[str, float]


@dataclass(frozen=True)
class StoredFit:
    estimates: tuple[StoredEstimate, ...]
    tables: tuple[StoredTable, ...]
    records: Mapping[str, FitRecord]
    """For each chip."""
    undetermined: tuple[str, ...]
    at_bound: tuple[str, ...]
    trade_offs: tuple[tuple[str, ...], ...]
    problem: str = ""
    predictions: tuple[float, ...] = ()
    """These two say what was fitted: see `ledger.Ledger`."""


def stored(result: Calibration, estimates: Sequence[Estimate], details: Details | None) -> StoredFit:
    moved = {label for label, each in result.parameters.items() if each.value != each.start}
    return StoredFit(
        tuple(
            StoredEstimate(
                unknown.label, unknown.path, unknown.profile or "", unknown.chips, each.measured_on, each.tables,
                each.fitted,
            )
            for each in estimates
            for unknown in [each.unknown]
        ),
        tuple(_stored_table(table, details(table) if details else {}) for table in result.tables),
        {name: origin_of(chip).fits[-1] for name, chip in result.chips.items()},
        tuple(label for label in result.undetermined if label in moved),
        tuple(result.at_bound),
        tuple(tuple(each.parameters) for each in result.trade_offs),
    )  # fmt: skip


def _stored_table(table: Validation, details: Mapping[str, float]) -> StoredTable:
    merit, details = ({k: round(float(v), 5) for k, v in e.items()} for e in (_merit(table), details))
    return StoredTable(
        "/".join(Path(table.table).parts[-2:]), table.chip, table.workload, tuple(table.software), table.target,
        tuple(table.where), tuple(table.held_out), table.rows, table.skipped, table.filtered, merit, details,
    )  # fmt: skip


def _merit(table: Validation) -> dict[str, float]:
    """The roofline's one efficiency is its median on these very rows, which favours it a little."""
    ratios = table.columns["roofline"] / table.columns["measured"]
    median, p90 = np.percentile(100 * np.abs(ratios / np.median(ratios) - 1), [50, 90])
    return figures_of_merit(table.columns) | {"fitted_median_error_pct": median, "fitted_p90_error_pct": p90}


def read_fit(path: Path) -> StoredFit | None:
    return read_typed(path.name, json.loads(path.read_bytes()), StoredFit) if path.exists() else None


def write_fit(fit: StoredFit, path: Path) -> None:
    """An estimate, a table or a chip's record takes one line, so that a refit's differences can be read."""

    def lines(value: Any) -> str:
        if isinstance(value, dict):
            return "{\n" + ",\n".join(f"  {json.dumps(key)}: {json.dumps(each)}" for key, each in value.items()) + "\n}"
        is_long = isinstance(value, tuple) and value and isinstance(value[0], dict)
        return "[\n" + ",\n".join(f"  {json.dumps(each)}" for each in value) + "\n]" if is_long else json.dumps(value)

    write(
        path, "{\n" + ",\n".join(f'"{key}": {lines(each)}' for key, each in dataclasses.asdict(fit).items()) + "\n}\n"
    )


class Starts:
    """A recipe's chips before the fit. Nothing here reads a table."""

    def __init__(self, recipe: Mapping[str, Any], beside: Path) -> None:
        self._recipe, self._beside = recipe, beside
        self.chips = {name: starting_chip(name, entry, beside) for name, entry in recipe["chips"].items()}

    def runs(self, fit: StoredFit) -> Iterator[tuple[StoredTable, SoftwareRun]]:
        """Yield each profile that each table's rows ran under."""
        for entry, table in zip(self._recipe["tables"], fit.tables, strict=True):
            chip, kind = running_chip(self.chips[table.chip], entry, self._beside), WORKLOADS[table.workload].work_kind
            for software in table.software:
                under = chip
                if software != origin_of(chip).software(kind):
                    profile = profile_for_framework(chip, software, kind) or copied_profile(chip, software, kind)
                    under = with_software(chip, profile)
                yield table, SoftwareRun(kind, software, under)

    def fitted(self, fit: StoredFit) -> dict[str, pm.Chip]:
        """Return the chips with the fit's values. The ledger has shown that the fit holds for the present model."""
        estimates, runs = [each.estimate(slot) for slot, each in enumerate(fit.estimates)], list(self.runs(fit))
        chips = {}
        for name, chip in self.chips.items():
            own, keeps = [run for table, run in runs if table.chip == name], self._recipe["chips"][name]
            chip = fitted_chip(name, chip, own, estimates, keeps.get("keep_defaults", False))
            chips[name] = with_fit(chip, dataclasses.replace(fit.records[name], model_version=MODEL_VERSION))
        return chips
