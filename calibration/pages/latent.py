"""Latent attention, which no fit sees. Its errors on each chip are recorded, so that its intervals hold them."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from converters.csv_rows import read_rows
from digests import chip_digest, model_digest, tables_digest
from folders import reference
from ledger import Ledger
from libraries.held_out import half_width

import perfmodel as pm
from pages.table_rows import row
from perfmodel.core.fit_record import FitRecord, TableRecord
from perfmodel.core.model_version import MODEL_VERSION
from perfmodel.formats.typed_entries import read_typed
from perfmodel.hardware.chip import origin_of
from perfmodel.hardware.chip_distance import traits
from perfmodel.report import units
from perfmodel.studies.fitting.fitted_chips import with_fit

WORKLOAD, PHASES = "attention-latent", ("prefill", "decode")


def with_latent_records(ledger: Ledger, chips: Mapping[str, pm.Chip]) -> dict[str, pm.Chip]:
    """Return the chips that have rows of latent attention, each with the record of its errors there."""
    devices = {
        each.removesuffix("_sxm"): each
        for each in (line["device"] for line in read_rows(reference() / "chips" / "mla.csv"))
    }
    inputs = [
        model_digest([WORKLOAD]),
        tables_digest("chips"),
        *(chip_digest(chips[name], WORKLOAD) for name in devices),
    ]
    found = ledger.score(
        "latent",
        inputs,
        lambda: {name: [_record(chips[name], devices[name], each) for each in PHASES] for name in devices},
    )
    tables = {name: read_typed(name, own, tuple[TableRecord, ...]) for name, own in found.items()}
    return {name: with_fit(chips[name], FitRecord(own, model_version=MODEL_VERSION)) for name, own in tables.items()}


def _record(chip: pm.Chip, device: str, phase: str) -> dict[str, Any]:
    path, where = reference() / "chips" / "mla.csv", (f"device={device}", f"phase={phase}")
    result = pm.validate(chip, WORKLOAD, path, where=where)
    errors = np.log(result.columns["predicted"] / result.columns["measured"])
    merit = {name: round(each, 3) for name, each in result.summary().items() if name.endswith("_error_pct")}
    record = TableRecord(
        path.name, hashlib.sha256(path.read_bytes()).hexdigest(), WORKLOAD, result.software[0], result.rows, **merit,
        coverage_90=round(float((np.abs(errors) <= half_width(errors)).mean()), 3), scatter=half_width(errors),
        chip=origin_of(chip).name, where=where, skipped=result.skipped, held_out=("workload",),
        choices={"phase": (phase,)},
        design={name: float(f"{each:.5g}") for name, each in traits(chip).items()}, includes_assumptions=True,
    )  # fmt: skip
    return dataclasses.asdict(record)


def latent_rows(presets: Mapping[str, pm.Chip]) -> Iterator[str]:
    for name, chip in presets.items():
        own = [
            each
            for fit in origin_of(chip).fits
            for each in fit.tables
            if (each.workload, each.chip) == (WORKLOAD, name)
        ]
        cells = (
            (
                f"{each.rows:,}",
                f"**{units.errors(vars(each))}**",
                units.errors(vars(each), "roofline_"),
                f"{np.exp(2 * each.scatter):.2f}",
            )
            for each in own
        )
        yield from [row(name, *sum(cells, ()))] * bool(own)
