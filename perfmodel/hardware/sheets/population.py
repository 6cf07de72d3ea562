"""What no data sheet says, pooled from the chips that were measured: kernel quality, launch costs, and energy.

A term takes the weighted mean of its logarithm over the chips on which it was fitted, with the weights

    w = 1 / ((NEAR + d^2 + OTHER_SOFTWARE)^2 (s^2 + LEAST_SPREAD^2))

d is the `likeness.distance`, and s the fit's own standard error. A sibling therefore decides nearly alone, and far from
every chip all of them count alike. A chip that ran other software counts as that much further away.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from perfmodel.core.fit_record import FitRecord, TableRecord, log_offset
from perfmodel.hardware.chip import QUANTITIES, Chip, origin_of, with_origin
from perfmodel.hardware.chip_distance import FARTHEST_SIBLING, distance, traits
from perfmodel.hardware.origin import Profile, SourcedValue
from perfmodel.software.terms import KERNELS, work_kind_of

NEAR, OTHER_SOFTWARE, LEAST_SPREAD = 0.02, 9.0, 0.3
ENERGY_EXPONENT = 0.5
"""From one design to another, an operation's energy goes with this power of the limit over the peak rate. It is
empirical, from the nine chips' fits. Siblings share their silicon, so between them it does not apply."""
ENERGY = "power.delivery_factor"
EXPERT_TRAFFIC = {"software.serving_routing_skew": 3.0, "software.serving_expert_overhead": 2.0}
"""Terms that were fitted under one server and are assumed of all other software, within these factors."""
MEMORY_RULE = ("software.usable_memory_share", "software.serving_memory_share")
"""Terms that say how a server shares out the memory, which it does alike on every chip."""
_Z_90, _Z_99 = 1.645, 2.576
_COPIED = "copied from"


class _Lender(NamedTuple):
    chip: Chip
    distance: float

    @property
    def name(self) -> str:
        return origin_of(self.chip).name


class _Vote(NamedTuple):
    lender: _Lender
    figure: SourcedValue
    ran_other_software: bool = False


def with_population(chip: Chip, measured: Sequence[Chip], twin: Chip | None = None) -> Chip:
    """`chip` with every kernel library and collective library that `measured` ran.

    Its own fitted values stay. `twin` lends as if it were at no distance.
    """
    origin = origin_of(chip)
    is_measured = any(each is chip for each in measured)
    lenders = [_Lender(each, distance(chip, each)) for each in measured if each is not chip]
    if twin is not None:
        lenders = [_Lender(twin, 0.0), *(each for each in lenders if each.name != origin_of(twin).name)]
    lenders.sort(key=lambda each: each.distance)
    own_libraries = _libraries(chip) if is_measured else []
    profiles, fits = dict(origin.own_profiles), list(origin.fits)
    default = origin.software()
    if not is_measured:  # the covariance of another chip's fit says nothing of pooled values
        fits = [_errors_alone(fit, fit.tables) for fit in fits if fit.tables]
    servers = {name: lender for lender in reversed(lenders) for name in _servers(lender.chip) if name != default}
    libraries = {name: lender for lender in reversed(lenders) for name in _libraries(lender.chip)}
    for name, nearest in libraries.items():
        if name in servers:
            continue
        own = profiles[name] if name in own_libraries else None
        profiles[name] = _pooled_profile(own or origin_of(nearest.chip).own_profiles[name], lenders, is_own=bool(own))
    for name, nearest in servers.items():
        is_common = sum(name in _servers(lender.chip) for lender in lenders) > 1
        is_wanted = is_common or name in libraries or name in _measured_software(nearest.chip, "llm-training")
        is_own = is_measured and name in _servers(chip)
        if default in profiles and not is_own and (is_wanted or (name in profiles and not is_measured)):
            profiles[name] = _on_kernels(profiles[default], nearest, name)
    for name, nearest in (libraries | servers).items():
        if name in profiles and not any(table.software == name for fit in fits for table in fit.tables):
            fits = _records_of(nearest.chip, name) + fits
    profiles = _with_expert_traffic(profiles, measured)

    in_use = tuple(profiles.get(each.name, each) for each in origin.in_use)
    figures = dict(origin.figures)
    for path in (path for path in figures if (kind := work_kind_of(path)) and origin.software(kind) in profiles):
        figures[path] = profiles[origin.software(work_kind_of(path) or KERNELS)].figures.get(path, figures[path])
    if not is_measured:
        figures[ENERGY] = _pooled_energy(chip, lenders) or figures[ENERGY]
    changed = {path: figure.value for path, figure in figures.items() if figure != origin.figures[path]}
    origin = dataclasses.replace(origin, figures=figures, in_use=in_use, own_profiles=profiles, fits=tuple(fits))
    return with_origin(chip.replace(changed), origin)


def _with_expert_traffic(profiles: dict[str, Profile], measured: Sequence[Chip]) -> dict[str, Profile]:
    """That server's own profiles are left as they are, since each was fitted to runs of expert models."""
    lent, servers = dict[str, SourcedValue](), set[str]()
    for origin in map(origin_of, measured):
        for (name, profile), (path, factor) in itertools.product(origin.own_profiles.items(), EXPERT_TRAFFIC.items()):
            if (figure := profile.figures.get(path)) and figure.source == "fitted":
                value, note = float(figure.value), f"as fitted under {name} on {origin.name}"
                low, high = (float(f"{min(value * each, QUANTITIES[path].high):.4g}") for each in (1 / factor, factor))
                lent[path] = SourcedValue(value, range=(low, high), note=note)
                servers.add(name)
    return {
        name: dataclasses.replace(profile, figures={**profile.figures, **lent})
        if profile.covers(KERNELS) and name not in servers
        else profile
        for name, profile in profiles.items()
    }


def _measured_software(chip: Chip, *workloads: str) -> set[str]:
    origin = origin_of(chip)
    tables = (table for fit in origin.fits for table in fit.tables)
    return {table.software for table in tables if table.chip == origin.name and table.workload in workloads}


def _libraries(chip: Chip) -> list[str]:
    """The profiles whose kernels or collectives were timed one by one on this very chip."""
    return sorted(_measured_software(chip, "gemm", "collective"))


def _servers(chip: Chip) -> list[str]:
    """Those that were timed only as a whole, and started from another profile's kernels."""
    return sorted(_measured_software(chip, "llm-serving", "llm-batch", "llm-training") - set(_libraries(chip)))


def _pooled_profile(base: Profile, lenders: Sequence[_Lender], is_own: bool) -> Profile:
    """A term that the profile states outright, without a range, is a fact about that software, and stays."""
    figures = dict(base.figures)
    for path, figure in base.figures.items():
        if (figure.range or figure.note.startswith(_COPIED)) and not (is_own and figure.source == "fitted"):
            votes = [vote for lender in lenders if (vote := _vote(lender, base.name, path))]
            figures[path] = _pooled(path, votes) if votes else figure
    return dataclasses.replace(base, figures=figures)


def _vote(lender: _Lender, software: str, path: str) -> _Vote | None:
    origin = origin_of(lender.chip)
    ran_it = software in _libraries(lender.chip)
    profile = origin.own_profiles[software] if ran_it else origin.profile(work_kind_of(path) or KERNELS)
    figure = profile.figures.get(path) if profile else None
    return _Vote(lender, figure, not ran_it) if figure and figure.source == "fitted" else None


def _pooled(path: str, votes: Sequence[_Vote]) -> SourcedValue:
    """Its range is the votes' own spread, by the same weights, and no less than the nearest fit's interval."""
    spec = QUANTITIES[path]
    offset = log_offset(path, spec.low)
    logs = np.log([float(vote.figure.value) + offset for vote in votes])
    ends = np.log(np.array([vote.figure.range or (vote.figure.value,) * 2 for vote in votes], float) + offset)
    errors = (ends[:, 1] - ends[:, 0]) / (2 * _Z_99)
    remoteness = np.array([NEAR + vote.lender.distance**2 + OTHER_SOFTWARE * vote.ran_other_software for vote in votes])
    weights = 1 / (remoteness**2 * (errors**2 + LEAST_SPREAD**2))
    mean = np.average(logs, weights=weights)
    reach = _Z_90 * math.sqrt(np.average((logs - mean) ** 2 + errors**2, weights=weights))
    low, value, high = (
        float(f"{np.clip(math.exp(mean + each) - offset, spec.low, spec.high):.4g}") for each in (-reach, 0, reach)
    )
    lender = votes[weights.argmax()].lender.name
    return SourcedValue(
        value, "assumed", (low, high), f"pooled from {len(votes)} of the measured chips, most from {lender}"
    )


def _pooled_energy(chip: Chip, lenders: Sequence[_Lender]) -> SourcedValue | None:
    votes, own = [], traits(chip).get("energy_per_op")
    for lender in lenders:
        figure, theirs = origin_of(lender.chip).figures[ENERGY], traits(lender.chip).get("energy_per_op")
        if figure.source == "fitted" and figure.range:
            factor = (own / theirs) ** (ENERGY_EXPONENT * min(lender.distance, 1)) if own and theirs else 1.0
            ends = factor * figure.range[0], factor * figure.range[1]
            votes.append(_Vote(lender, SourcedValue(factor * float(figure.value), "fitted", ends)))
    return _pooled(ENERGY, votes) if votes else None


def _on_kernels(kernels: Profile, lender: _Lender, name: str) -> Profile:
    """The chip's own kernels, with the terms that were fitted to the lender's runs of a server.

    Efficiencies come only from a sibling: a server picks other kernels on other hardware.
    """
    lent, note = origin_of(lender.chip).own_profiles[name], f"as fitted on {lender.name}"
    copied = {
        path: SourcedValue(figure.value, note=f"{_COPIED} the profile {kernels.name}")
        for path, figure in kernels.figures.items()
        if work_kind_of(path) == KERNELS and path not in EXPERT_TRAFFIC
    }
    fitted = {
        path: SourcedValue(figure.value, "assumed", figure.range, note)
        for path, figure in lent.figures.items()
        if figure.source == "fitted" and (lender.distance <= FARTHEST_SIBLING or not path.endswith("_efficiency"))
    }
    rule = {path: lent.figures[path] for path in MEMORY_RULE if path in lent.figures}
    return Profile(name, lent.description, copied | rule | fitted)


def _records_of(lender: Chip, software: str) -> list[FitRecord]:
    """The lender's errors under one profile."""
    own = [(fit, [table for table in fit.tables if table.software == software]) for fit in origin_of(lender).fits]
    return [_errors_alone(fit, tables) for fit, tables in own if tables]


def _errors_alone(fit: FitRecord, tables: Sequence[TableRecord]) -> FitRecord:
    return FitRecord(tuple(tables), fit.converged, fit.hardware, model_version=fit.model_version)
