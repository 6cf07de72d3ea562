"""Reads software profiles, and puts them to use on a chip."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from perfmodel.core.errors import InputError, located, warn
from perfmodel.core.sourced_value import LEFT_OUT, SET_BY_USER, SourcedValue
from perfmodel.formats.chips.figure_entries import FIGURE_KEYS, read_figures, refuse_missing
from perfmodel.formats.chips.library_files import read_once
from perfmodel.formats.documents import as_text, dotted, find, read_toml, shipped
from perfmodel.formats.migrations import migrate, retired_in
from perfmodel.hardware.chip import PARAMETERS, Chip, figures_of, origin_of, with_origin
from perfmodel.software.library import COPIED
from perfmodel.software.profile import Profile
from perfmodel.software.terms import KERNELS, WORK_KINDS, Software, work_kind_of

SOFTWARE_PROFILES = shipped(Path(__file__).parents[2] / "software" / "profiles")
DEFAULT_PROFILE = "tuned"
"""Covers every kind of work, so it stands last in every chip's list."""

_DEFAULTS = {
    f"software.{field.name}": SourcedValue(
        field.default if isinstance(field.default, str) else float(field.default), note=LEFT_OUT
    )
    for field in dataclasses.fields(Software)
    if field.default is not dataclasses.MISSING
}


def find_profile(name: object, own: Mapping[str, Profile], beside: Path = Path()) -> Profile:
    """One of the chip's own, else a shipped one, else a file."""
    for candidate in (name, str(name).lower()):
        if isinstance(candidate, str) and candidate in own:
            return own[candidate]
    path = find("software profile", name, dict.fromkeys(own, Path()) | SOFTWARE_PROFILES, beside)
    return _read_shipped(path) if path in SOFTWARE_PROFILES.values() else _read_file(path)


@read_once
def _read_shipped(path: Path) -> Profile:
    return dataclasses.replace(_read_file(path), shipped=True)


def _read_file(path: Path) -> Profile:
    document = read_toml(path)
    with located(path):
        migrate("profile", document)
        description, retired = document.pop("description", ""), tuple(retired_in(document))
        profile = read_profile(path.stem, description, dotted(document, FIGURE_KEYS))
    return dataclasses.replace(profile, retired=retired)


def read_profile(name: str, description: object, entries: Mapping[str, Any], base: Profile | None = None) -> Profile:
    given = read_figures(entries, "software parameter", [path for path in PARAMETERS if work_kind_of(path)])
    figures = dict(base.figures if base else {}) | given
    profile = Profile(name, as_text("description", description) or (base.description if base else ""), figures)
    if not figures or profile.covers(KERNELS):
        refuse_missing("software", figures)
    return profile


def software_figures(profiles: Sequence[Profile]) -> dict[str, SourcedValue]:
    """Every parameter of each kind of work that `profiles` cover, from the first that covers it."""
    defaults, given = dict[str, SourcedValue](), dict[str, SourcedValue]()
    for kind in WORK_KINDS:
        if profile := next((each for each in profiles if each.covers(kind)), None):
            entries = _in_step(profile) | dict(profile.figures)
            defaults |= {path: figure for path, figure in _DEFAULTS.items() if work_kind_of(path) == kind}
            given |= {path: figure for path, figure in entries.items() if work_kind_of(path) == kind}
    return defaults | given


def _in_step(profile: Profile) -> dict[str, SourcedValue]:
    """A profile's steps run its own collectives, unless it says otherwise."""
    return {
        alias: dataclasses.replace(figure, note=f"as {path} of this profile")
        for path, figure in profile.figures.items()
        if (alias := path.replace(".collective_", ".ccl_")) != path and alias in PARAMETERS
    }


def with_software(chip: Chip, profile: Profile) -> Chip:
    """The chip with `profile` first among its profiles. Values that the user set since loading stay."""
    origin = origin_of(chip)
    figures = dict(origin.figures) | software_figures([profile])
    kept = {path for path, figure in figures_of(chip).items() if figure.note == SET_BY_USER and path in origin.figures}
    values = {path: figure.value for path, figure in figures.items() if work_kind_of(path) and path not in kept}
    in_use = (profile, *(each for each in origin.in_use if each.name != profile.name))
    return with_origin(chip.replace(values), dataclasses.replace(origin, figures=figures, in_use=in_use))


def profile_for_framework(chip: Chip, framework: str, work_kind: str) -> Profile | None:
    """The profile of that name, else the longest name that it starts with, among those that cover the work."""
    origin = origin_of(chip)
    known = dict(origin.own_profiles) | {profile.name: profile for profile in origin.in_use}
    names = [name for name in {*known, *SOFTWARE_PROFILES} if framework.lower().startswith(name.lower())]
    profiles = (find_profile(name, known) for name in sorted(names, key=lambda name: (-len(name), name)))
    return next((profile for profile in profiles if profile.covers(work_kind)), None)


def copied_profile(chip: Chip, name: str, work_kind: str) -> Profile:
    """The start of a new profile, or of this kind of work in one of the chip's own: the values now in use."""
    origin = origin_of(chip)
    copied = {
        path: SourcedValue(figure.value, note=f"{COPIED} {origin.software(work_kind)}")
        for path, figure in figures_of(chip).items()
        if work_kind_of(path) == work_kind
    }
    earlier = origin.own_profiles.get(name)
    return Profile(name, f"Fitted to runs of {name}", {**(earlier.figures if earlier else {}), **copied})


def chip_running(chip: Chip, software: object, work_kind: str, beside: Path = Path()) -> Chip:
    """The chip under the profile `software`, if one is named."""
    if software is None:
        return chip
    profile = find_profile(software, origin_of(chip).own_profiles, beside)
    refuse_uncovered(profile, work_kind)
    warn(origin_of(running := with_software(chip, profile)).retired_notes)
    return running


def refuse_uncovered(profile: Profile, work_kind: str) -> None:
    if not profile.covers(work_kind):
        covered = ", ".join(kind for kind in WORK_KINDS if profile.covers(kind))
        raise InputError(f"the software profile {profile.name} is for {covered}, not {work_kind}. Choose another.")


def settled_profiles(chip: Chip) -> list[Profile]:
    """The profiles that some kind of work uses, each with the chip's present values for that work."""
    origin, figures = origin_of(chip), figures_of(chip)
    settled = {profile.name: profile for profile in reversed(origin.in_use)}
    for kind in WORK_KINDS:
        name = origin.software(kind)
        profile = settled.setdefault(name, Profile(name, "", {}))
        present = {path: figure for path, figure in figures.items() if work_kind_of(path) == kind}
        if not present.items() <= software_figures([profile]).items():
            given = {path: figure for path, figure in present.items() if figure.note != LEFT_OUT}
            settled[name] = Profile(name, profile.description, dict(profile.figures) | given)
    used = {origin.software(kind) for kind in WORK_KINDS}
    return [settled[name] for name in dict.fromkeys([*(each.name for each in origin.in_use), *used]) if name in used]
