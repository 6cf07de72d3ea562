"""An architecture: what a family of chips has in common, and the software that runs on it."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from perfmodel.core.fit_record import FitRecord, TableRecord
from perfmodel.core.model_version import MODEL_VERSION
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.hardware.chip_distance import distance_between
from perfmodel.software.library import Library
from perfmodel.software.profile import Profile
from perfmodel.software.terms import KERNELS


@dataclass(frozen=True)
class Architecture:
    name: str
    tags: tuple[str, ...]
    """Its vendor and what it shares with others, and last its own name."""
    templates: tuple[str, ...]
    """Presets, of which the nearest lends a data sheet its components."""
    software: tuple[str, ...]
    """The default libraries. Each kind of work takes the first that covers it."""
    cores: tuple[Mapping[str, float], ...] = ()
    """The traits of its usual chips, by which a sheet that names no architecture is recognised."""
    managed: bool = False
    """Whether software decides what its on-chip memories hold."""
    figures: Mapping[str, SourcedValue] = field(default_factory=dict)
    """Where it differs from its templates."""


def profiles_on(
    architecture: Architecture,
    traits: Mapping[str, float],
    libraries: Sequence[Library],
    defaults: Iterable[str],
    with_own_terms: Callable[[Profile], Profile] = lambda profile: profile,
) -> dict[str, Profile]:
    """Return each library as it runs on one chip. Servers take the kernels of the first of `defaults` that has any."""
    tags = architecture.tags
    profiles = {each.name: with_own_terms(each.profile(tags, traits)) for each in libraries if not each.on_kernels}
    kernels = next((profiles[name] for name in defaults if name in profiles and profiles[name].covers(KERNELS)), None)
    servers = (each for each in libraries if each.on_kernels and kernels is not None)
    return profiles | {each.name: with_own_terms(each.profile(tags, traits, kernels)) for each in servers}


def lent_records(
    traits: Mapping[str, float],
    libraries: Sequence[Library],
    fits_of: Callable[[str], Sequence[FitRecord]],
    own: Sequence[FitRecord] = (),
) -> tuple[FitRecord, ...]:
    """Return the libraries' errors for the work that the chip's `own` fits lack: each from the nearest measured chip.

    A record keeps the name of that chip, and no covariance, which says nothing of a library's values on this one.
    """

    def work(table: TableRecord) -> tuple[str, ...]:
        return table.workload, table.software, table.electrical

    def distance(tables: Sequence[TableRecord]) -> float:
        return distance_between(traits, tables[0].design)

    known, lent = {work(table) for fit in own for table in fit.tables}, list[FitRecord]()
    for library in libraries:
        by_work = dict[tuple[str, ...], list[FitRecord]]()
        for fit in (
            FitRecord(library.tables, model_version=MODEL_VERSION),
            *(fit for name in library.measured_on for fit in fits_of(name)),
        ):
            for key, chip in dict.fromkeys(
                (work(each), each.chip) for each in fit.tables if each.software == library.name
            ):
                tables = tuple(each for each in fit.tables if (work(each), each.chip) == (key, chip))
                by_work.setdefault(key, []).append(
                    dataclasses.replace(fit, tables=tables, parameters=(), spread=(), borrowed=())
                )
        lent += [min(fits, key=lambda fit: distance(fit.tables)) for key, fits in by_work.items() if key not in known]
    return tuple(lent)
