"""The errors of a population's tables, each row predicted by the fit that left its fold out."""

import dataclasses
import hashlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from folders import reference

from libraries.population import PopulationFit
from libraries.priors import prior_library
from perfmodel.core.fit_record import TableRecord
from perfmodel.studies.fitting.uncertainty import scatter
from perfmodel.studies.validation.batches import numbers_of

FEWEST_ROWS_OF_A_LIBRARY = 30
"""With fewer, a library's interval is that of the whole table."""


def errors_pct(log_ratios: np.ndarray) -> list[float]:
    return np.percentile(100 * np.abs(np.expm1(log_ratios)), [50, 90]).round(3).tolist()


def half_width(log_ratios: np.ndarray) -> float:
    return round(scatter(log_ratios, np.zeros_like(log_ratios)), 4)


class HeldOut:
    def __init__(self, fit: PopulationFit) -> None:
        self._fit, self._fold = fit, fit.left_out.argmax(axis=0)
        self._model = np.take_along_axis(np.asarray(fit.solution.compared.log_ratio), self._fold[None], axis=0)[0]
        self._roofline = np.asarray(fit.solution.compared.roofline_log_ratio)[0]

    def lines(self) -> Iterator[dict[str, Any]]:
        """Yield each table's errors, and those of the architectures whose names start as its `also` says."""
        fit = self._fit
        for number, table in enumerate(fit.population["tables"]):
            rows = fit.table == number
            yield self._line(table, rows, rows)
            if "also" in table:
                is_own = np.array([each.tags[-1].startswith(table["also"]) for each in fit.members])[fit.member]
                yield self._line(table, rows & is_own, rows) | {"only": table["also"]}

    def _line(self, table: Mapping[str, Any], rows: np.ndarray, whole: np.ndarray) -> dict[str, Any]:
        """The roofline's efficiency and the interval are set from the table's other folds, as the model's terms are."""
        fit, counted = self._fit, rows & self._fit.runnable
        fitted, inside = self._roofline.copy(), np.zeros(len(rows), bool)
        for fold in np.unique(self._fold[counted]):
            own, others = self._fold == fold, whole & fit.runnable & (self._fold != fold)
            others = others if others.any() else whole & fit.runnable
            fitted[own] -= np.median(self._roofline[others])
            inside[own] = np.abs(self._model[own]) <= half_width(self._model[others])
        return {
            **{key: table.get(key, ()) for key in ("file", "workload", "where", "hold_out")},
            "is_fitted": table.get("fit", True),
            "chips": sorted({fit.members[each].name for each in fit.member[rows]}),
            "rows": int(counted.sum()),
            "skipped": int((rows & ~counted).sum()),
            "model": errors_pct(self._model[counted]),
            "bias": round(float(np.expm1(np.median(self._model[counted]))), 3),
            "roofline": errors_pct(fitted[counted]),
            "coverage": round(float(inside[counted].mean()), 3),
            "width": round(float(np.exp(2 * half_width(self._model[whole & fit.runnable]))), 2),
        }

    def records(self, stem: str) -> Iterator[dict[str, Any]]:
        """Yield a library's record of each kind of table: tables of one workload and one phase count as one."""
        fit, tables = self._fit, self._fit.population["tables"]
        kinds = [(each["workload"], *(w for w in each.get("where", ()) if w.startswith("phase="))) for each in tables]
        for kind in dict.fromkeys(kinds):
            numbers = [at for at, each in enumerate(kinds) if each == kind]
            alike = np.isin(fit.table, numbers) & fit.runnable
            own = [each for each in fit.rows if each.table in numbers and fit.members[each.member].library == stem]
            members = sorted({each.member for each in own})
            by_device = all(tables[each.table]["hold_out"] == "device" for each in own)
            for group in [members] * bool(members) if by_device else ([each] for each in members):
                rows, first = alike & np.isin(fit.member, group), next(each for each in own if each.member == group[0])
                inputs = [numbers_of(each.batch.rows) for each in own if each.member in group]
                yield dataclasses.asdict(
                    self._record(stem, tables[first.table], group, rows, alike if by_device else rows, inputs)
                )

    def _record(
        self,
        stem: str,
        table: Mapping[str, Any],
        group: list[int],
        rows: np.ndarray,
        alike: np.ndarray,
        inputs: list[Any],
    ) -> TableRecord:
        """Where whole chips were held out, the errors are already those of a chip that no fit saw."""
        members, path, by_device = (
            [self._fit.members[each] for each in group],
            reference() / table["file"],
            table["hold_out"] == "device",
        )
        width = half_width(self._model[rows if rows.sum() >= FEWEST_ROWS_OF_A_LIBRARY else alike])
        spans = {
            name: np.concatenate([each.get(name, []) for each in inputs])
            for name in dict.fromkeys(itertools.chain(*inputs))
        }
        phases = tuple(each.removeprefix("phase=") for each in table.get("where", ()) if each.startswith("phase="))
        (median, p90), (roofline_median, roofline_p90) = errors_pct(self._model[rows]), errors_pct(self._roofline[rows])
        return TableRecord(
            path.name, hashlib.sha256(path.read_bytes()).hexdigest(), table["workload"], prior_library(stem).name,
            int(rows.sum()), median, p90, roofline_median, roofline_p90,
            coverage_90=round(float((np.abs(self._model[rows]) <= width).mean()), 3),
            scatter=width,
            chip=members[0].name if len(members) == 1 else f"{len(members)} chips",
            where=tuple(table.get("where", ())),
            held_out=(table["hold_out"],),
            inputs={name: (float(each.min()), float(each.max())) for name, each in spans.items()},
            choices={"phase": phases} if phases else {},
            interval_ratio=round(float(np.exp(2 * width)), 3),
            design={} if by_device else {name: float(f"{each:.5g}") for name, each in members[0].traits.items()},
            includes_assumptions=True,
        )  # fmt: skip
