"""Each library before any fit, from libraries.toml."""

import functools
import tomllib
from pathlib import Path
from typing import Any

from folders import HERE
from more_chips import prior_profile

import perfmodel as pm
from perfmodel.formats.chips.profile_file import find_profile, read_profile
from perfmodel.hardware.chip import origin_of
from perfmodel.software.library import Library, Variation
from perfmodel.software.profile import Profile
from perfmodel.software.terms import KERNELS, work_kind_of

_WRITTEN = tomllib.loads(Path(__file__).with_name("libraries.toml").read_text())


def _whole(entry: dict[str, Any]) -> dict[str, Any]:
    base = _whole(_WRITTEN[entry["from"]]) if "from" in entry else {}
    inherited = {key: base[key] for key in ("start", "kinds") if key in base}
    return inherited | entry | {"terms": base.get("terms", {}) | entry.get("terms", {})}


SPECS = {stem: _whole(entry) for stem, entry in _WRITTEN.items() if entry.keys() & {"runs_on", "presets"}}
"""By the stem of the library's file."""


@functools.cache
def prior_library(stem: str) -> Library:
    spec = SPECS[stem]
    start = _start(spec.get("start", ""))
    kinds = spec.get("kinds") or ([KERNELS] if spec.get("start") == "tuned" else None)
    figures = {path: each for path, each in start.figures.items() if kinds is None or work_kind_of(path) in kinds}
    terms = {f"software.{name}": entry for name, entry in spec["terms"].items()}
    if terms:
        required = find_profile("ideal", {}).figures if spec.get("on_kernels") else {}
        own = read_profile(stem, "", terms, Profile(stem, "", {**required, **figures})).figures
        figures |= {path: own[path] for path in terms}
    stated = {
        tag: {f"software.{name}": each for name, each in table.items()} for tag, table in spec.get("stated", {}).items()
    }
    description = spec.get("description", start.description)
    return Library(spec.get("name", stem), description, figures, Variation(stated), spec.get("on_kernels", False))


def _start(name: str) -> Profile:
    file, _, profile = name.rpartition(":")
    if not file:
        return find_profile(profile, {}) if profile else Profile("", "", {})
    own = origin_of(pm.load_chip(HERE / "chips" / f"{'b200' if file == 'software' else file}.toml")).own_profiles
    return prior_profile(profile, own) if file == "software" else own[profile]
