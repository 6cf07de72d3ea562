"""Pools the terms that recipes fitted chip by chip, such as a server's, into a library's values and deviations.

Each chip's fit counts as one observation of the term's logarithm, with its own standard error. The deviations have the
priors of `population.WEIGHTS`, so the posterior is a ridge regression.
"""

import dataclasses
import math
from collections.abc import Collection, Mapping

import numpy as np

import perfmodel as pm
from libraries.population import WEIGHTS, WIDEST_PRIOR, merged, variation_of
from perfmodel.core.fit_record import log_offset
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.formats.chips.library_files import architectures
from perfmodel.hardware.chip import QUANTITIES, origin_of
from perfmodel.software.library import Library, scaled
from perfmodel.software.terms import KERNELS
from perfmodel.studies.fitting.uncertainty import Z_99
from perfmodel.studies.fitting.unknowns import FreeParameter
from perfmodel.studies.whatif.interval import Z_90

OF_WHOLE_MODELS = tuple(f"software.{each}" for each in ("step_us", "sequence_us", "layer_us", "serving_", "training_"))
"""A server's other terms stand for its choice of kernels, which is another on other hardware."""
EXPERT_TRAFFIC = {"software.serving_routing_skew": 3.0, "software.serving_expert_overhead": 2.0}
"""Terms that were fitted under one server and are assumed of all other software, within these factors."""


def own_fitted(chip: pm.Chip, profile: str) -> dict[str, SourcedValue]:
    """Return the terms of a profile that this very chip's rows set."""
    figures = getattr(origin_of(chip).own_profiles.get(profile), "figures", {})
    return {path: each for path, each in figures.items() if each.source == "fitted" and "not measured" not in each.note}


def with_pooled_terms(library: Library, chips: Mapping[str, pm.Chip], settled: Collection[str]) -> Library:
    """`chips` are the presets that can run the library. The terms in `settled` were fitted across chips already."""
    fitted = {name: own_fitted(chip, library.name) for name, chip in chips.items()}
    figures, effects = dict(library.figures), dict[str, dict[str, float]]()
    for path in dict.fromkeys(path for own in fitted.values() for path in own if path not in settled):
        seen = {name: own[path] for name, own in fitted.items() if path in own}
        tags = {name: architectures()[origin_of(chips[name]).architecture].tags for name in seen}
        kernels = {name: getattr(origin_of(chips[name]).profile(KERNELS), "figures", {}) for name in seen}
        if library.on_kernels and not path.startswith(OF_WHOLE_MODELS) and all(path in e for e in kernels.values()):
            for name, figure in seen.items():
                usual = kernels[name][path].value
                effects.setdefault(tags[name][-1], {})[path] = _log(path, figure.value) - _log(path, usual)
            continue
        figures[path], deviations = _pooled(path, figures.get(path), seen, tags)
        for tag, deviation in deviations.items():
            effects.setdefault(tag, {})[path] = deviation
    paths = {path for own in effects.values() for path in own}
    variation = variation_of({"deviations": effects, "exponents": {}, "spans": {}}, paths)
    measured = (name for name, chip in chips.items() if _has_records(chip, library.name))
    return dataclasses.replace(
        library, figures=figures, variation=merged(library.variation, variation), measured_on=tuple(measured)
    )


def _has_records(chip: pm.Chip, software: str) -> bool:
    origin = origin_of(chip)
    return any((table.software, table.chip) == (software, origin.name) for fit in origin.fits for table in fit.tables)


def _log(path: str, value: float | str) -> float:
    return math.log(float(value) + log_offset(path, QUANTITIES[path].low))


def _pooled(
    path: str, prior: SourcedValue | None, seen: Mapping[str, SourcedValue], tags: Mapping[str, tuple[str, ...]]
) -> tuple[SourcedValue, dict[str, float]]:
    """The common value has no prior of its own, since each chip's fit has used it."""
    width = min(FreeParameter("", path, (), None, prior).prior_width, WIDEST_PRIOR) if prior else WIDEST_PRIOR / 2
    names = [tag for tag in dict.fromkeys(sum(tags.values(), ())) if not all(tag in own for own in tags.values())]
    features = np.array([[1.0, *(tag in tags[chip] for tag in names)] for chip in seen])
    logs = np.array([_log(path, each.value) for each in seen.values()])
    ends = np.array([[_log(path, end) for end in each.range or (each.value,) * 2] for each in seen.values()])
    weighted = features.T / ((np.ptp(ends, axis=1) / (2 * Z_99)) ** 2 + (WEIGHTS["tag"] * width / 2) ** 2)
    covariance = np.linalg.inv(weighted @ features + np.diag([0, *[(WEIGHTS["tag"] * width) ** -2] * len(names)]))
    base, *deviations = covariance @ weighted @ logs
    reach = Z_90 * math.sqrt(covariance[0, 0] + max(2 * (WEIGHTS["tag"] * width) ** 2, np.var(logs)))
    first = SourcedValue(next(iter(seen.values())).value)
    low, value, high = (
        float(scaled(path, first, math.exp(base + each - logs[0])).value) for each in (-reach, 0, reach)
    )
    note = f"as fitted on {', '.join(seen)}" if len(seen) < 4 else f"pooled from the fits to {len(seen)} chips"
    return SourcedValue(value, "assumed", (low, high), note), dict(zip(names, deviations, strict=True))


def with_expert_traffic(library: Library, server: Library) -> Library:
    figures = dict(library.figures)
    for path, factor in EXPERT_TRAFFIC.items():
        figure = server.figures[path]
        low, high = (float(scaled(path, figure, each).value) for each in (1 / factor, factor))
        figures[path] = SourcedValue(figure.value, range=(low, high), note=f"{figure.note} under {server.name}")
    return dataclasses.replace(library, figures=figures)
