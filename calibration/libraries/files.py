"""Writes the libraries' files, and reduces a preset's profiles to where they differ from those."""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import tomlkit
from folders import write

import perfmodel as pm
from libraries.priors import SPECS
from perfmodel.core.fit_record import FitRecord
from perfmodel.core.model_version import MODEL_VERSION
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.formats.chips.chip_writer import profile_table
from perfmodel.formats.chips.library_files import ARCHITECTURE_FITS, LIBRARIES, architectures, libraries_on
from perfmodel.hardware.architecture import profiles_on
from perfmodel.hardware.chip import origin_of
from perfmodel.hardware.chip_distance import traits
from perfmodel.software.library import COPIED, Library, Variation
from perfmodel.software.profile import Profile
from perfmodel.software.terms import KERNELS

_HEAD = "# Written by calibration/regenerate.py from calibration/libraries/. Edit that, not this.\n"


def write_libraries(libraries: Mapping[str, Library]) -> None:
    """`libraries` are by their files' stems."""
    shared = {stem: library for stem, library in libraries.items() if "runs_on" in SPECS[stem]}
    for stem, library in shared.items():
        head: dict[str, Any] = {"name": library.name} if library.name != stem else {}
        head |= {"description": library.description} | ({"on_kernels": True} if library.on_kernels else {})
        head |= {"measured_on": list(library.measured_on)} if library.measured_on else {}
        terms = profile_table(Profile(stem, "", library.figures))
        del terms["description"]
        write(
            LIBRARIES / f"{stem}.toml", _HEAD + tomlkit.dumps(head | {"software": terms} | _tables(library.variation))
        )
        if library.tables:
            write(LIBRARIES / f"{stem}.json", records_text([FitRecord(library.tables, model_version=MODEL_VERSION)]))
    index = {"runs_on": {stem: SPECS[stem]["runs_on"] for stem in shared}}
    write(LIBRARIES / "index.toml", _HEAD + tomlkit.dumps(index))


def write_architecture_fits(hardware: Variation, spread: Mapping[str, Any]) -> None:
    write(ARCHITECTURE_FITS, _HEAD + tomlkit.dumps({"spread": dict(spread)} | _tables(hardware)))


def _tables(variation: Variation) -> dict[str, Any]:
    def short(table: Mapping[str, Mapping[str, float]]) -> dict[str, Any]:
        return {
            name: {path.removeprefix("software."): each for path, each in own.items()} for name, own in table.items()
        }

    tables = {"spans": {name: list(each) for name, each in variation.spans.items()}}
    tables |= {"exponents": short(variation.exponents), "deviations": short(variation.deviations)}
    return {name: table for name, table in tables.items() if table}


def records_text(fits: Iterable[FitRecord]) -> str:
    """A fit takes one line."""
    return "[\n" + ",\n".join(json.dumps(dataclasses.asdict(fit)) for fit in fits) + "\n]\n"


def own_terms(chip: pm.Chip, defaults: Sequence[str]) -> dict[str, Profile]:
    """Return what a preset must state of its profiles, beside the libraries that can run on it.

    That is all of a profile that was fitted on it and is no library. Of a library, it is the terms that were fitted for
    this chip, and those that its fits took to be otherwise than the library now has them.
    """
    origin, architecture = origin_of(chip), architectures()[origin_of(chip).architecture]
    libraries = {each.name: each for each in libraries_on(architecture)}
    fitted = {
        name: _fitted(profile) for name, profile in origin.own_profiles.items() if _fitted(profile) or name in defaults
    }

    def with_fitted(profile: Profile) -> Profile:
        return dataclasses.replace(profile, figures={**profile.figures, **fitted.get(profile.name, {})})

    shared = profiles_on(architecture, traits(jax.device_get(chip)), list(libraries.values()), defaults, with_fitted)
    of_kernels, own = fitted.get(origin.software(KERNELS), {}), dict[str, Profile]()
    for name, figures in fitted.items():
        profile = origin.own_profiles[name]
        if name not in shared:
            own[name] = profile
        elif figures:
            varied = {path for each in libraries[name].variation.deviations.values() for path in each}
            matters = {*libraries[name].figures, *varied, *of_kernels}
            stated = {
                path: each
                for path, each in profile.figures.items()
                if not each.range and (path in matters or not each.note.startswith(COPIED))
                and (path not in shared[name].figures or each.value != shared[name].figures[path].value)
            }  # fmt: skip
            own[name] = Profile(name, profile.description, stated | figures)
    return own


def _fitted(profile: Profile) -> dict[str, SourcedValue]:
    return {path: each for path, each in profile.figures.items() if each.source == "fitted"}
