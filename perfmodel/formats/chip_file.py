"""Reads chips and software profiles: presets, and users' TOML files."""

from pathlib import Path
from typing import Any, NamedTuple

from perfmodel.chips.chip import COMPONENTS, PARAMETERS, Chip, component_of, with_origin
from perfmodel.chips.origin import SOURCES, Figure, Origin
from perfmodel.components.fields import Choice, Quantity, required
from perfmodel.errors import InputError, located, refuse_unknown, unknown_name
from perfmodel.formats.documents import PathLike, as_text, dotted, find, read_toml, shipped, take_format_version
from perfmodel.formats.values import read_value

_CHIPS_FOLDER = Path(__file__).parents[1] / "chips"
CHIP_PRESETS = shipped(_CHIPS_FOLDER / "presets")
SOFTWARE_PROFILES = shipped(_CHIPS_FOLDER / "profiles")
DEFAULT_PROFILE = "tuned"
DEEPEST_BASES = 32

_FIGURE_KEYS = frozenset({"value", "source", "range", "note"})


class _ChipFile(NamedTuple):
    name: str
    description: str
    profile: Path
    figures: dict[str, Figure]


def load_chip(chip: PathLike, *, software: PathLike | None = None) -> Chip:
    """A chip from a preset's name or a TOML file.

    `software` is a profile's name or file. It replaces the chip's own, with any `software.*` values in the chip file.
    """
    path = find("chip", chip, CHIP_PRESETS)
    file = _read_chip(path, ())
    profile, figures = file.profile, file.figures
    if software is not None:
        profile = find("software profile", software, SOFTWARE_PROFILES)
        figures = {name: figure for name, figure in figures.items() if not name.startswith("software.")}
    figures = _read_profile(profile) | figures
    with located(path):
        return with_origin(_assemble(figures), Origin(file.name, file.description, profile.stem, figures))


def _read_chip(path: Path, derived: tuple[Path, ...]) -> _ChipFile:
    """One file laid over its base. `derived` holds the files that build on it."""
    document = read_toml(path)
    with located(path):
        if path.resolve() in derived or len(derived) > DEEPEST_BASES:
            raise InputError(
                f"base leads back to this file, or through over {DEEPEST_BASES} others. End it at a preset."
            )
        take_format_version(document)
        entries = dotted(document, _FIGURE_KEYS)
        base = _ChipFile("", "", SOFTWARE_PROFILES[DEFAULT_PROFILE], {})
        if "base" in entries:
            base_path = find("chip", entries.pop("base"), CHIP_PRESETS, path.parent)
            base = _read_chip(base_path, (*derived, path.resolve()))
        profile = base.profile
        if "software.profile" in entries:
            profile = find("software profile", entries.pop("software.profile"), SOFTWARE_PROFILES, path.parent)
        name = as_text("name", entries.pop("name", path.stem))
        description = as_text("description", entries.pop("description", base.name and f"Based on {base.name}"))
        refuse_unknown("parameter", entries, [*PARAMETERS, "base", "name", "description", "software.profile"])
        return _ChipFile(name, description, profile, base.figures | _figures(entries))


def _read_profile(path: Path) -> dict[str, Figure]:
    document = read_toml(path)
    with located(path):
        take_format_version(document)
        document.pop("description", None)
        entries = dotted(document, _FIGURE_KEYS)
        refuse_unknown("software parameter", entries, [name for name in PARAMETERS if name.startswith("software.")])
        _refuse_missing("software", entries)
        return _figures(entries)


def _figures(entries: dict[str, Any]) -> dict[str, Figure]:
    return {
        path: _figure(path, entry if isinstance(entry, dict) else {"value": entry}) for path, entry in entries.items()
    }


def _figure(path: str, entry: dict[str, Any]) -> Figure:
    spec = PARAMETERS[path]
    refuse_unknown(f"key of {path}", entry, sorted(_FIGURE_KEYS))
    if "value" not in entry:
        raise InputError(f"{path} has no value. Write it as {{ value = ..., source = ... }}.")
    value = read_value(path, entry["value"], spec)
    source = entry.get("source", "assumed")
    if source not in SOURCES:
        raise unknown_name(f"source of {path}", source, SOURCES)
    plausible = None
    if "range" in entry:
        if isinstance(spec, Choice) or isinstance(value, str):
            raise InputError(f"{path} is a choice, so it has no range. Remove it.")
        plausible = _range(path, spec, entry["range"], value)
    return Figure(value, source, plausible, as_text(f"the note of {path}", entry.get("note", "")))


def _range(path: str, spec: Quantity, ends: object, value: float) -> tuple[float, float]:
    if not (isinstance(ends, list) and len(ends) == 2):
        raise InputError(f"the range of {path} must be [low, high].")
    low, high = (spec.checked(f"the range of {path}", end) for end in ends)
    if not low <= value <= high:
        raise InputError(f"the range of {path}, {low:g} to {high:g}, must hold its value, {value:g}.")
    return low, high


def _refuse_missing(component: str, given: dict[str, Any]) -> None:
    if missing := [name for name in required(COMPONENTS[component]) if f"{component}.{name}" not in given]:
        remedy = "" if component == "software" else ', or start from a preset with base = "rebel100"'
        raise InputError(f"[{component}] lacks {', '.join(missing)}. Add them{remedy}.")


def _assemble(figures: dict[str, Figure]) -> Chip:
    components: dict[str, Any] = {}
    for component, module in COMPONENTS.items():
        prefix = f"{component}."
        if values := {
            path.removeprefix(prefix): each.value for path, each in figures.items() if path.startswith(prefix)
        }:
            _refuse_missing(component, figures)
            components[component] = module(**values)
    if list(components) == ["software"]:
        raise InputError('describes no hardware. Start from a preset with base = "rebel100", or give its components.')
    dies: Any = figures["dies"].value if "dies" in figures else 1
    chip = Chip(dies=dies, **components)
    if dies > 1:
        component_of(chip, "d2d", "more than one die")
    return chip
