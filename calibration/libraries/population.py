"""Fits one population of populations.toml, and scores each table on the rows that were held out."""

import dataclasses
import math
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from libraries import joint_fit
from libraries.members import Chips, Member, members_of
from libraries.priors import prior_library
from perfmodel.core.fit_record import log_offset
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.hardware.chip import QUANTITIES, figures_of
from perfmodel.software.library import Library, Variation
from perfmodel.studies.fitting.unknowns import FreeParameter
from perfmodel.studies.whatif.interval import Z_90

POPULATIONS = tomllib.loads(Path(__file__).with_name("populations.toml").read_text())
WEIGHTS = {"all": 1.0, "library": 0.7, "tag": 0.25, "library and tag": 0.25, "chip": 0.06, "trait": 0.2}
"""The standard deviation of each kind of feature's effect, as a share of the width of the term's prior. For a trait it
is for each unit of its logarithm. They are chosen, with the tables in view."""
WIDEST_PRIOR = 1.2


class Feature(NamedTuple):
    kind: str
    library: str = ""
    name: str = ""
    """Of the tag, the chip or the trait."""


class PopulationFit:
    """The first lane sees all rows, and each further one leaves out a fold, or a list of devices."""

    def __init__(self, population: Mapping[str, Any], chips: Chips) -> None:
        self.population, (self.members, self.rows) = population, members_of(population, chips)
        self.paths = [path if "." in path else f"software.{path}" for path in population["free"]]
        self.spans = {name: self._span(name) for name in population.get("traits", ())}
        self.features = list(dict.fromkeys(each for member in self.members for each in self._features_of(member)))
        self.member, self.table = (
            self._by_row([getattr(each, name) for each in self.rows]) for name in ("member", "table")
        )
        self.groups = np.concatenate([each.groups for each in self.rows])
        self.left_out = self._left_out()
        problem = self._problem()
        start, _ = problem.model(joint_fit.values_of(self.paths, problem.starts)[0][None, self.member])
        self.runnable = start.fits[0] > 0
        self.solution = joint_fit.solve(problem, self._weights() * ~self.left_out)

    def _by_row(self, values: Sequence[int]) -> np.ndarray:
        return np.repeat(values, [len(each.groups) for each in self.rows])

    def _span(self, name: str) -> tuple[float, ...]:
        logs = np.log([member.traits[name] for member in self.members])
        return tuple(float(f"{math.exp(each):.4g}") for each in (logs.min(), logs.mean(), logs.max()))

    def _features_of(self, member: Member) -> dict[Feature, float]:
        """A tag that every member has would only repeat `all`, and with one library, so would that."""
        several, tags = (
            len(self.population["libraries"]) > 1,
            member.tags * self.population.get("by_architecture", True),
        )
        tags = tuple(tag for tag in tags if not all(tag in each.tags for each in self.members))
        found = [Feature("all"), *(Feature("tag", "", tag) for tag in tags)]
        if several:
            found += [
                Feature("library", member.library),
                *(Feature("library and tag", member.library, tag) for tag in tags),
            ]
        found += [Feature("chip", member.library, member.name)] * self.population.get("each_chip", False)
        traits = {
            Feature("trait", "", name): math.log(member.traits[name] / span[1]) for name, span in self.spans.items()
        }
        return dict.fromkeys(found, 1.0) | traits

    def _prior_exponents(self, trait: str) -> np.ndarray:
        given = self.population.get("exponents", {}).get(trait, {})
        return np.array([given.get(path.removeprefix("software."), 0.0) for path in self.paths])

    def _problem(self) -> joint_fit.Problem:
        figures = [[own[path] for path in self.paths] for own in (figures_of(member.chip) for member in self.members)]
        priors = [
            [FreeParameter("", path, (), None, each) for path, each in zip(self.paths, own, strict=True)]
            for own in figures
        ]
        is_free = np.array([[each.range is not None for each in own] for own in figures])
        widths = np.array([[each.prior_width for each in own] for own in priors])
        self.widths = np.minimum((widths * is_free).sum(axis=0) / np.maximum(is_free.sum(axis=0), 1), WIDEST_PRIOR)
        features = np.array(
            [[own.get(each, 0.0) for each in self.features] for own in map(self._features_of, self.members)]
        )
        starts = np.array([[each.log(each.start.value) for each in own] for own in priors])
        for name in self.spans:
            starts += is_free * np.outer(
                features[:, self.features.index(Feature("trait", "", name))], self._prior_exponents(name)
            )
        scales = np.outer([WEIGHTS[each.kind] for each in self.features], self.widths)
        is_hardware = np.array([not path.startswith("software.") for path in self.paths])
        scales[np.ix_(np.array([each.kind.startswith("library") for each in self.features]), is_hardware)] = 0
        model = joint_fit.Model([each.batch for each in self.rows], self.paths)
        return joint_fit.Problem(model, self.paths, self.member, features, starts, scales, is_free)

    def _left_out(self) -> np.ndarray:
        """Return lanes by rows. Tables that hold out the same column share its folds."""
        if "left_out" in self.population:
            lanes: list[list[str]] = [[], *self.population["left_out"]]
            return np.array([np.isin(self.groups, each) for each in lanes])
        folds, tables = np.zeros(len(self.groups), int), self.population["tables"]
        for column in dict.fromkeys(table["hold_out"] for table in tables):
            rows = np.array([table["hold_out"] == column for table in tables])[self.table]
            names, which = np.unique(self.groups[rows], return_inverse=True)
            folds[rows] = np.random.default_rng(0).permutation(len(names))[which] % self.population["folds"]
        return np.arange(-1, self.population["folds"])[:, None] == folds

    def _weights(self) -> np.ndarray:
        is_fitted = self.runnable & np.array([each.get("fit", True) for each in self.population["tables"]])[self.table]
        _, which = np.unique([self.member, self.table], axis=1, return_inverse=True)
        return (
            is_fitted
            * np.minimum(self.population["rows_worth"] / np.maximum(np.bincount(which, is_fitted), 1), 1)[which]
        )

    def effects_on(self, stem: str, lane: int = 0) -> dict[str, Any]:
        """Return a library's fitted logarithms by path: its `base`, `deviations` and `exponents`.

        `width` is that of the base on an architecture that no fit saw. Terms without a range, or that no row depends
        on, keep their priors.
        """
        effects, library = self.solution.effects[lane], prior_library(stem)
        own = [at for at, each in enumerate(self.features) if each.library in ("", stem) and each.kind != "chip"]
        in_base = [at for at in own if self.features[at].kind in ("all", "library")]
        variance = np.einsum("fjgj->j", self.solution.covariance[in_base][:, :, in_base])
        variance += (WEIGHTS["tag"] * self.widths) ** 2 + (len(in_base) == 1 < len(self.population["libraries"])) * (
            WEIGHTS["library"] * self.widths
        ) ** 2
        deviations = dict[str, np.ndarray]()
        for at in (at for at in own if self.features[at].kind.endswith("tag")):
            deviations[self.features[at].name] = deviations.get(self.features[at].name, 0.0) + effects[at]

        def by_path(values: np.ndarray) -> dict[str, float]:
            free = (
                not path.startswith("software.") or (path in library.figures and library.figures[path].range)
                for path in self.paths
            )
            return {
                path: round(float(each), 3)
                for path, each, is_free in zip(self.paths, values, free, strict=True)
                if is_free
            }

        exponents = {
            name: effects[self.features.index(Feature("trait", "", name))] + self._prior_exponents(name)
            for name in self.spans
        }
        return {
            "base": by_path(effects[in_base].sum(axis=0)),
            "width": by_path(np.sqrt(variance)),
            "deviations": {tag: by_path(each) for tag, each in deviations.items()},
            "exponents": {name: by_path(each) for name, each in exponents.items()},
            "spans": self.spans,
            "chips": sorted({member.name for member in self.members if member.library == stem}),
        }


def with_effects(library: Library, effects: Mapping[str, Any]) -> Library:
    """Return a library with its software's part of what `PopulationFit.effects_on` gives."""
    chips, figures = effects["chips"], dict(library.figures)
    note = (
        f"fitted across {len(chips)} chips"
        if len(chips) > 3
        else f"fitted on {', '.join(chips) or 'the other libraries'}"
    )
    for path in figures.keys() & effects["base"]:
        spec = QUANTITIES[path]
        offset, reach = log_offset(path, spec.low), Z_90 * effects["width"][path]
        centre = math.log(float(figures[path].value) + offset) + effects["base"][path]
        low, value, high = (
            float(f"{joint_fit.values_of([path], np.array([centre + each]))[0][0]:.4g}") for each in (-reach, 0, reach)
        )
        figures[path] = SourcedValue(value, "assumed", (low, high), note)
    return dataclasses.replace(
        library, figures=figures, variation=merged(library.variation, variation_of(effects, figures))
    )


def variation_of(effects: Mapping[str, Any], paths: Any) -> Variation:
    """Deviations under half a percent are left out."""
    deviations = {
        tag: {path: round(math.exp(each), 3) for path, each in own.items() if path in paths and abs(each) > 0.005}
        for tag, own in effects["deviations"].items()
    }
    exponents = {
        name: {path: each for path, each in own.items() if path in paths and each}
        for name, own in effects["exponents"].items()
    }
    spans = {name: tuple(each) for name, each in effects["spans"].items()}
    return Variation({tag: own for tag, own in deviations.items() if own}, exponents, spans)


def merged(first: Variation, second: Variation) -> Variation:
    """The two are for different paths."""
    tags = dict.fromkeys([*first.deviations, *second.deviations])
    deviations = {tag: {**first.deviations.get(tag, {}), **second.deviations.get(tag, {})} for tag in tags}
    return Variation(deviations, {**first.exponents, **second.exponents}, {**first.spans, **second.spans})


def hardware_variation(effects: Mapping[str, Any]) -> Variation:
    """Return the hardware's part of what `PopulationFit.effects_on` gives. Its base is the deviation of every GPU."""
    paths = [path for path in effects["base"] if not path.startswith("software.")]
    return variation_of({**effects, "deviations": {"gpu": effects["base"], **effects["deviations"]}}, paths)
