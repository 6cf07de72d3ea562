"""Puts a fit's values, intervals and records into the chips."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from perfmodel.core.fit_record import FitRecord, Span, TableRecord, with_profile
from perfmodel.core.model_version import MODEL_VERSION
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.formats.chips.profile_file import settled_profiles, software_figures
from perfmodel.hardware.chip import QUANTITIES, Chip, figures_of, origin_of, with_origin
from perfmodel.software.profile import Profile
from perfmodel.software.terms import WORK_KINDS, work_kind_of
from perfmodel.studies.fitting.unknowns import FreeParameter


@dataclass(frozen=True)
class FittedParameter:
    value: float
    low: float
    high: float
    """The 99% interval, so that all of a handful of parameters lie in theirs about nineteen times in twenty."""
    start: float


@dataclass(frozen=True)
class Estimate:
    unknown: FreeParameter
    fitted: FittedParameter
    measured_on: tuple[str, ...]
    tables: tuple[str, ...]
    """The chips and the tables whose rows it acts on."""
    slot: int


class SoftwareRun(NamedTuple):
    """A profile that some of a fit's rows ran under, and the chip with that profile in use."""

    work_kind: str
    software: str
    chip: Chip


def fitted_chip(
    name: str, chip: Chip, runs: Sequence[SoftwareRun], estimates: Sequence[Estimate], keep_default: bool
) -> Chip:
    """`chip` with its estimates. A profile that its rows ran under becomes its own, and its default for that work."""
    origin, figures = origin_of(chip), figures_of(chip)
    settled = {profile.name: profile for profile in settled_profiles(chip)}
    in_use, profiles = list(settled), dict(origin.own_profiles) | settled
    for kind in WORK_KINDS:
        running = {run.software: run.chip for run in runs if run.work_kind == kind}
        for software, under in running.items():
            used = next(profile for profile in settled_profiles(under) if profile.name == software)
            own = {path: figure for path, figure in used.figures.items() if work_kind_of(path) == kind}
            earlier = profiles.get(software, used)
            profiles[software] = dataclasses.replace(earlier, figures=dict(earlier.figures) | own)
        if running and not keep_default and origin.software(kind) not in running:
            in_use.insert(0, next(iter(running)))
    for estimate in (each for each in estimates if name in each.unknown.chips):
        path = estimate.unknown.path
        if estimate.unknown.profile is None:
            figures[path] = _figure(name, estimate, figures[path])
        elif (profile := profiles.get(estimate.unknown.profile)) is not None:
            figure = _figure(name, estimate, profile.figures.get(path))
            profiles[profile.name] = Profile(profile.name, profile.description, {**profile.figures, path: figure})
    chosen = tuple(profiles[software] for software in dict.fromkeys(in_use))
    figures |= software_figures(chosen)
    own_profiles = {software: profile for software, profile in profiles.items() if not profile.shipped}
    origin = dataclasses.replace(origin, name=name, figures=figures, in_use=chosen, own_profiles=own_profiles)
    return with_origin(chip.replace({path: figure.value for path, figure in figures.items()}), origin)


def with_record(
    chip: Chip,
    estimates: Sequence[Estimate],
    covariance: np.ndarray,
    tables: Sequence[TableRecord] = (),
    measured_hardware: Sequence[tuple[str, Mapping[str, Span]]] = (),
    converged: bool = True,
) -> Chip:
    """Return the chip with a record of this fit: the part of it that concerns this chip."""
    origin = origin_of(chip)
    mine = [each for each in estimates if origin.name in each.unknown.chips]
    own = [each for each in mine if origin.name in each.measured_on]
    factor = np.linalg.cholesky(covariance[np.ix_(*[np.array([each.slot for each in own], int)] * 2)])
    related = {origin.name, *(name for each in mine for name in each.measured_on)}
    hardware: dict[str, Span] = {}
    for path, ends in (entry for name, spans in measured_hardware if name in related for entry in spans.items()):
        hardware[path] = min(*ends, *hardware.get(path, ())), max(*ends, *hardware.get(path, ()))
    if not own:  # a chip that only borrows has the donors' behaviour at its own rates, and nothing else of theirs
        lent = {each.unknown.path.partition(".")[0] for each in mine}
        hardware = {p: s for p, s in hardware.items() if p.partition(".")[0] in lent and QUANTITIES[p].kind == "rate"}
    record = FitRecord(
        tuple(
            table if table.chip == origin.name else dataclasses.replace(table, tested={})
            for table in tables
            if table.chip in related
        ),
        converged,
        hardware,
        parameters=tuple(with_profile(each.unknown.path, each.unknown.profile) for each in own),
        spread=tuple(
            tuple(round(float(each), 6) + 0.0 for each in row[: index + 1]) for index, row in enumerate(factor)
        ),
        borrowed=tuple(with_profile(each.unknown.path, each.unknown.profile) for each in mine if each not in own),
        model_version=MODEL_VERSION,
    )
    return with_fit(chip, record)


def with_fit(chip: Chip, record: FitRecord) -> Chip:
    """Add `record` to the chip's fits, and drop the tables that it supersedes."""
    origin = origin_of(chip)
    earlier = [
        dataclasses.replace(fit, tables=tuple(t for t in fit.tables if not _superseded(t, record)))
        for fit in origin.fits
    ]
    kept = [fit for fit in earlier if fit.tables or not set(fit.parameters) <= set(record.parameters)]
    return with_origin(chip.replace({}), dataclasses.replace(origin, fits=(*kept, record)))


def _superseded(old: TableRecord, fit: FitRecord) -> bool:
    """Whether `fit` has rows of the same work, software and choices."""
    return any(
        (new.workload, new.software, new.electrical) == (old.workload, old.software, old.electrical)
        and all(set(options) & set(new.choices.get(name, ())) for name, options in old.choices.items())
        for new in fit.tables
    )


def _figure(chip: str, estimate: Estimate, earlier: SourcedValue | None) -> SourcedValue:
    """A borrowed value keeps the chip's own plausible range, as other chips cannot show how well it carries."""
    fitted = estimate.fitted
    note = f"fitted on {', '.join(estimate.measured_on)}"
    if chip in estimate.measured_on:
        return SourcedValue(
            fitted.value, "fitted", (fitted.low, fitted.high), f"{note} to {', '.join(estimate.tables)}"
        )
    ends = [fitted.low, fitted.high, *(earlier.range if earlier and earlier.range else ())]
    return SourcedValue(fitted.value, "fitted", (min(ends), max(ends)), f"{note}; not measured on this chip")
