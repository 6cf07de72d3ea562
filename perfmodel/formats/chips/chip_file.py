"""Reads chips: presets, and users' TOML files."""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax

from perfmodel.components.floorplan import Floorplan
from perfmodel.core.errors import InputError, all_faults, located, quoted, warn
from perfmodel.core.fit_record import FitRecord, refit_advice
from perfmodel.core.sourced_value import DEFAULTED, SourcedValue
from perfmodel.formats.chips.figure_entries import FIGURE_KEYS, read_figures, refuse_missing
from perfmodel.formats.chips.fit_entries import read_fits
from perfmodel.formats.chips.floorplan_file import descriptor_as_chip, read_floorplan, with_banks
from perfmodel.formats.chips.library_files import (
    RECORDS,
    find_architecture,
    generated_versions,
    libraries_on,
    preset_records,
)
from perfmodel.formats.chips.profile_file import (
    DEFAULT_PROFILE,
    find_profile,
    read_profile,
    software_figures,
    with_software,
)
from perfmodel.formats.documents import (
    PathLike,
    as_table,
    as_text,
    dotted,
    find,
    read_toml,
    shipped,
)
from perfmodel.formats.migrations import chip_changes, migrate, retired_in
from perfmodel.formats.plugins import REGISTERED, load_plugins
from perfmodel.hardware.architecture import lent_records, profiles_on
from perfmodel.hardware.budget import BUDGET_COMPONENTS
from perfmodel.hardware.chip import COMPONENTS, PARAMETERS, Chip, component_of, origin_of, with_origin
from perfmodel.hardware.chip_distance import traits
from perfmodel.hardware.origin import Origin
from perfmodel.software.profile import Profile
from perfmodel.technology.choices import with_choices

CHIP_PRESETS = shipped(Path(__file__).parents[2] / "hardware" / "presets")
DEEPEST_BASES = 32
ChipLike = Chip | PathLike | Mapping[str, Any]

_OTHER_KEYS = (
    "base", "name", "description", "target", "architecture", "libraries", "software.profile", "profiles", "fits",
    "floorplan",
)  # fmt: skip


class _ChipFile(NamedTuple):
    name: str = ""
    description: str = ""
    figures: dict[str, SourcedValue] = {}  # noqa: RUF012 (never changed)
    in_use: tuple[Profile, ...] = ()
    own_profiles: dict[str, Profile] = {}  # noqa: RUF012
    fits: tuple[FitRecord, ...] = ()
    floorplan: Floorplan | None = None
    target: str = ""
    retired: dict[str, Any] = {}  # noqa: RUF012
    architecture: str = ""


def load_chip(chip: ChipLike, *, software: PathLike | None = None) -> Chip:
    """Load a chip.

    Args:
        chip: A preset's name, a chip file, a tt-metal SoC descriptor, a dict with a chip file's contents, or a `Chip`.
        software: A profile's name or file. For the kinds of work that it covers, it replaces the chip's own choice,
            with any `software.*` values in the chip's file.

    >>> int(load_chip({"base": "rebel100", "dram": {"stacks": 2}}).dram.stacks)
    2
    """
    return load_chip_from(Path(), chip, software)


def as_chip(chip: ChipLike) -> Chip:
    return chip if isinstance(chip, Chip) else load_chip(chip)


def load_chip_from(beside: Path, chip: object, software: object = None) -> Chip:
    """As `load_chip`, with relative paths starting from the folder `beside`."""
    load_plugins()
    with jax.ensure_compile_time_eval():  # a file's values stay concrete inside a caller's `jax.jit`
        return _loaded(beside, chip, software)


def _loaded(beside: Path, chip: object, software: object) -> Chip:
    if isinstance(chip, Chip):
        own_profiles = origin_of(chip).own_profiles
        return chip if software is None else with_software(chip, find_profile(software, own_profiles, beside))
    if isinstance(chip, Mapping):
        path, file = Path("chip"), _read_document({"name": "custom"} | _copied(chip), beside / "chip", ())
    else:
        file = _read_chip(path := find("chip", chip, CHIP_PRESETS, beside), ())
    chosen = [] if software is None else [find_profile(software, file.own_profiles, beside)]
    with located(path):
        loaded = _chip_of(file, chosen)
    warn(f"{path}: {note}" for note in origin_of(loaded).retired_notes)
    return loaded


def _chip_of(file: _ChipFile, chosen: list[Profile]) -> Chip:
    """`chosen` holds the profile, if any, that replaces the file's own."""
    in_use = [*chosen, *file.in_use, find_profile(DEFAULT_PROFILE, file.own_profiles)]
    figures = software_figures(in_use) | file.figures | software_figures(chosen)
    figures |= _defaults(figures)
    origin = Origin(
        file.name,
        file.description,
        figures,
        tuple(in_use),
        file.own_profiles,
        file.fits,
        file.target,
        file.retired,
        file.architecture,
    )
    return with_origin(assembled(figures, file.floorplan), origin)


def _copied(value: Any) -> Any:
    """Return a user's dict as a TOML reader would give it. Reading takes entries out of it."""
    if isinstance(value, Mapping):
        return {key: _copied(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_copied, value))
    return value.tolist() if hasattr(value, "tolist") else value


@functools.lru_cache(len(CHIP_PRESETS))
def _read_preset(path: Path, _versions: tuple[int, ...]) -> _ChipFile:
    return _read_document(read_toml(path), path, ())


def _read_chip(path: Path, derived: tuple[Path, ...]) -> _ChipFile:
    """A preset is read once, unless the calibration writes it or a file that it may name again."""
    if path in CHIP_PRESETS.values():
        return _read_preset(path, generated_versions())
    document = descriptor_as_chip(path) if path.suffix.lower() in (".yaml", ".yml") else read_toml(path)
    return _read_document(document, path, derived)


def _read_document(document: dict[str, Any], path: Path, derived: tuple[Path, ...]) -> _ChipFile:
    """Lay one file's contents over its base. `derived` holds the files that build on it."""
    with located(path):
        if path.resolve() in derived or len(derived) > DEEPEST_BASES:
            raise InputError(
                f"base leads back to this file, or through over {DEEPEST_BASES} others. End it at a preset."
            )
        version, retired = migrate("chip", document), retired_in(document)
        profile_tables, fit_tables = as_table("[profiles]", document.pop("profiles", {})), document.pop("fits", [])
        plan_table = document.pop("floorplan", None)
        entries = dotted(document, FIGURE_KEYS)
        base = _ChipFile()
        if "base" in entries:
            base_path = find("chip", entries.pop("base"), CHIP_PRESETS, path.parent)
            base = _read_chip(base_path, (*derived, path.resolve()))
        names = entries.pop("software.profile", [])
        names = names if isinstance(names, list) else [names]
        architecture = base.architecture
        if "architecture" in entries:
            architecture = find_architecture(as_text("architecture", entries.pop("architecture"))).name
        takes_libraries = _takes_libraries(entries.pop("libraries", False), architecture)
        name = as_text("name", entries.pop("name", path.stem))
        description = as_text("description", entries.pop("description", base.name and f"Based on {base.name}"))
        target = as_text("target", entries.pop("target", base.target))
        plan = base.floorplan
        with all_faults() as check:
            with check():
                given = read_figures(entries, "parameter", [*PARAMETERS, *_OTHER_KEYS])
            with check():
                fits = tuple(_measured_on(name, fit) for fit in read_fits(fit_tables))
            if plan_table is not None:
                plan = read_floorplan(with_banks(as_table("[floorplan]", plan_table), plan), plan)
        if path not in CHIP_PRESETS.values():
            warn(refit_advice(str(path), fits[-1:]))
        elif path.parent == RECORDS.parent and (RECORDS / f"{path.stem}.json").exists():
            fits = preset_records(path.stem)
        figures = with_choices(base.figures, given) if base.figures else given
        file = _ChipFile(
            name, description, figures, (), base.own_profiles, base.fits + fits, plan, target, base.retired | retired,
            architecture,
        )  # fmt: skip
        file = _with_libraries(file, names, profile_tables) if takes_libraries else _with_own(file, profile_tables)
        in_use = (file.own_profiles[each.name] if each.name in profile_tables else each for each in base.in_use)
        file = file._replace(in_use=(*(find_profile(each, file.own_profiles, path.parent) for each in names), *in_use))
        return file._replace(figures=figures | chip_changes(version, lambda: _chip_of(file, [])))


def _takes_libraries(entry: object, architecture: str) -> bool:
    if not isinstance(entry, bool):
        raise InputError(f"libraries must be true or false, not {quoted(entry)}.")
    if entry and not architecture:
        raise InputError('libraries = true needs the chip\'s architecture, as in architecture = "rdna3".')
    return entry


def _with_own(file: _ChipFile, tables: Mapping[str, Any]) -> _ChipFile:
    own = {name: _own_profile(name, table, file.own_profiles.get(name)) for name, table in tables.items()}
    return file._replace(own_profiles=file.own_profiles | own)


def _with_libraries(file: _ChipFile, defaults: list[str], tables: Mapping[str, Any]) -> _ChipFile:
    """Add the libraries of its architecture that it lacks. The file's own tables give only where it differs."""
    architecture = find_architecture(file.architecture)
    libraries = [each for each in libraries_on(architecture) if each.name not in file.own_profiles]
    own_traits = traits(jax.device_get(_chip_of(file, [])))  # NumPy's arithmetic needs no compiling

    def with_own_terms(profile: Profile) -> Profile:
        return _own_profile(profile.name, tables[profile.name], profile) if profile.name in tables else profile

    offered = profiles_on(architecture, own_traits, libraries, [*defaults, *architecture.software], with_own_terms)
    fits = lent_records(own_traits, libraries, preset_records, file.fits) + file.fits
    others = {name: table for name, table in tables.items() if name not in offered}
    return _with_own(file._replace(own_profiles=file.own_profiles | offered, fits=fits), others)


def _own_profile(name: str, table: object, base: Profile | None) -> Profile:
    name = as_text("a profile's name", name)
    with located(f"[profiles.{name}]"):
        entries = dict(as_table("a profile", table))
        description = entries.pop("description", "")
        return read_profile(name, description, {f"software.{key}": entry for key, entry in entries.items()}, base)


def _measured_on(name: str, fit: FitRecord) -> FitRecord:
    tables = tuple(dataclasses.replace(table, chip=table.chip or name) for table in fit.tables)
    return dataclasses.replace(fit, tables=tables)


def _defaults(figures: dict[str, SourcedValue]) -> dict[str, SourcedValue]:
    """Return the defaults of the figures that a budget, an interconnect or a registered component leaves out."""
    with_defaults = {*BUDGET_COMPONENTS, "link", "network", "niu", *REGISTERED.components}
    stated = {path.partition(".")[0] for path in figures} & with_defaults
    return {
        path: SourcedValue(field.default, note=DEFAULTED)
        for name in sorted(stated)
        for field in dataclasses.fields(COMPONENTS[name])
        if (path := f"{name}.{field.name}") not in figures and isinstance(field.default, int | float | str)
    }


def assembled(figures: dict[str, SourcedValue], floorplan: Floorplan | None) -> Chip:
    components: dict[str, Any] = {}
    for component, module in COMPONENTS.items():
        prefix = f"{component}."
        if values := {
            path.removeprefix(prefix): each.value for path, each in figures.items() if path.startswith(prefix)
        }:
            refuse_missing(component, figures)
            components[component] = module(**values)
    if list(components) == ["software"]:
        raise InputError('describes no hardware. Start from a preset with base = "rebel100", or give its components.')
    if "compute" in components and "issue" not in components and "compute.vector_ops_per_cycle" not in figures:
        raise InputError("[compute] lacks vector_ops_per_cycle. Add it, or an [issue] component that gives it.")
    dies: Any = figures["dies"].value if "dies" in figures else 1
    custom = {name: components.pop(name) for name in REGISTERED.components if name in components}
    process: Any = figures["process"].value if "process" in figures else None
    chip = Chip(dies=dies, process=process, floorplan=floorplan, custom=custom or None, **components)
    if chip.power is not None or chip.cost is not None:
        component_of(chip, "area", "[power] or [cost]")
    if dies > 1:
        component_of(chip, "d2d", "more than one die")
    return chip
