"""Reads a recipe: chips, tables, and the parameters to fit, some of them shared between chips."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from perfmodel.core.errors import InputError, all_faults, located, quoted, refuse_unknown
from perfmodel.formats.arguments import workload_kind
from perfmodel.formats.chips.chip_file import load_chip_from
from perfmodel.formats.chips.profile_file import chip_running, copied_profile, read_profile, with_software
from perfmodel.formats.documents import PathLike, as_table, as_text, dotted, find, read_toml
from perfmodel.formats.migrations import migrate, retired_in, with_retired
from perfmodel.formats.tables.measurements import Selection, load_measurements
from perfmodel.formats.tables.table import column_name
from perfmodel.formats.values import read_values
from perfmodel.hardware.chip import PARAMETERS, QUANTITIES, Chip
from perfmodel.studies.fitting.recipe import SETTINGS, Dataset, Free, Recipe, Settings

_CHIP_KEYS = ("start", "set", "free", "out", "keep_defaults")
_TABLE_KEYS = (
    "chip",
    "workload",
    "file",
    "where",
    "columns",
    "arguments",
    "lookup",
    "target",
    "encoding",
    "sheet",
    "software",
    "hold_out",
    "new_profile",
    "profile_terms",
)


def load_recipe(recipe: PathLike | Mapping[str, Any], settings: Mapping[str, Any] | None = None) -> Recipe:
    """`settings` override the recipe's own."""
    if isinstance(recipe, Mapping):
        place, beside, document = "recipe", Path(), dict(recipe)
    else:
        path = find("recipe", recipe, {})
        place, beside, document = str(path), path.parent, read_toml(path)
    with located(place):
        migrate("recipe", document)
        retired = retired_in(document)
        if not (document.get("chips") and document.get("tables")):
            raise InputError(
                "a recipe needs [chips.NAME] and [[tables]]. To fit one table, give CHIP WORKLOAD TABLE instead."
            )
        chips, free, outputs, keeping, datasets = {}, [], {}, set(), []
        with all_faults() as check:
            with check():
                refuse_unknown("key", document, ["chips", "shared", "tables", *SETTINGS])
            with check():
                chosen = read_settings(
                    {key: document[key] for key in SETTINGS if key in document} | {**(settings or {})}
                )
            for name, entry in as_table("[chips]", document["chips"]).items():
                with check(), located(f"[chips.{as_text('a name', name)}]"):
                    entry = _keyed(entry, _CHIP_KEYS)
                    chips[name] = with_retired(starting_chip(name, entry, beside), retired)
                    free += [Free(path, (name,)) for path in free_paths(entry.get("free", []))]
                    if not isinstance(entry.get("keep_defaults", False), bool):
                        raise InputError("keep_defaults must be true or false.")
                    keeping |= {name} if entry.get("keep_defaults") else set()
                    if "out" in entry:
                        outputs[name] = beside / as_text("out", entry["out"])
        with all_faults() as check:  # these need the chips
            with check():
                free = [each for entry in _listed("shared", document) for each in _shared(entry, chips)] + free
                _refuse_overlap(free)
            for number, entry in enumerate(_listed("tables", document), 1):
                with check(), located(f"table {number}"):
                    datasets.append(_dataset(_keyed(entry, _TABLE_KEYS), chips, beside))
        return Recipe(chips, tuple(datasets), tuple(free), chosen, outputs, frozenset(keeping))


def single_recipe(name: str, chip: Chip, table: Mapping[str, Any], free: Any, settings: Mapping[str, Any]) -> Recipe:
    """One chip and one entry of `[[tables]]`."""
    unknowns = tuple(Free(path, (name,)) for path in free_paths(free))
    _refuse_overlap(unknowns)
    return Recipe({name: chip}, (_dataset(table, {name: chip}, Path()),), unknowns, read_settings(settings))


def read_settings(given: Mapping[str, Any]) -> Settings:
    settings = Settings(**{name: int(value) for name, value in read_values(given, SETTINGS, "setting").items()})
    if settings.folds == 1:
        raise InputError("folds must be 2 or more, or 0 to hold nothing out.")
    return settings


def free_paths(given: Any) -> list[str]:
    paths = _names("free", given)
    refuse_unknown("parameter", paths, PARAMETERS)
    if choices := [path for path in paths if path not in QUANTITIES]:
        raise InputError(f"{choices[0]} is a choice, not a number, so it cannot be fitted. Try each of its values.")
    return paths


def _names(key: str, given: Any) -> list[str]:
    """A list of names, or one text with commas."""
    texts = given if isinstance(given, list | tuple) else [given]
    return list(dict.fromkeys(name.strip() for text in texts for name in as_text(key, text).split(",") if name.strip()))


def _keyed(entry: object, known: Sequence[str]) -> dict[str, Any]:
    table = as_table("it", entry)
    refuse_unknown("key", table, known)
    return table


def _listed(key: str, document: Mapping[str, Any]) -> Sequence[Any]:
    entries = document.get(key, [])
    if not isinstance(entries, list | tuple):
        raise InputError(f"{key} must be a list. Head each entry with [[{key}]].")
    return entries


def starting_chip(name: str, entry: Mapping[str, Any], beside: Path) -> Chip:
    """Return the chip that the entry [chips.NAME] describes."""
    changes = read_values(dotted(as_table("set", entry.get("set", {}))), PARAMETERS, "parameter")
    return load_chip_from(beside, entry.get("start", name)).replace(changes)


def running_chip(chip: Chip, entry: Mapping[str, Any], beside: Path) -> Chip:
    """Return the chip under the `software` or the `new_profile` of an entry of [[tables]]."""
    work_kind = workload_kind(entry["workload"]).work_kind
    running = chip_running(chip, entry.get("software"), work_kind, beside)
    if "new_profile" not in entry:
        if "profile_terms" in entry:
            raise InputError("profile_terms are those of a new profile. Add new_profile, or use the chip's `set`.")
        return running
    profile = copied_profile(running, as_text("new_profile", entry["new_profile"]), work_kind)
    terms = {f"software.{key}": each for key, each in as_table("profile_terms", entry.get("profile_terms", {})).items()}
    return with_software(running, read_profile(profile.name, "", terms, profile) if terms else profile)


def _shared(entry: object, chips: Mapping[str, Chip]) -> list[Free]:
    with located("[[shared]]"):
        table = _keyed(entry, ("free", "chips"))
        names = _names("chips", table["chips"]) if table.get("chips") else list(chips)
        refuse_unknown("chip", names, chips)
        return [Free(path, tuple(names)) for path in free_paths(table.get("free", []))]


def _refuse_overlap(free: Sequence[Free]) -> None:
    seen = set()
    for pair in ((each.path, chip) for each in free for chip in each.chips):
        if pair in seen:
            raise InputError(f"{pair[0]} is freed twice for {pair[1]}. Share it, or keep it the chip's own.")
        seen.add(pair)


def _dataset(entry: Mapping[str, Any], chips: Mapping[str, Chip], beside: Path) -> Dataset:
    if missing := [key for key in ("workload", "file", *["chip"] * (len(chips) > 1)) if entry.get(key) is None]:
        raise InputError(f"lacks {', '.join(missing)}.")
    name = as_text("chip", entry.get("chip", next(iter(chips))))
    refuse_unknown("chip", [name], chips)
    source, running = entry["file"], running_chip(chips[name], entry, beside)
    selection = Selection(**{key: entry[key] for key in vars(Selection()) if entry.get(key) is not None})
    data = load_measurements(
        entry["workload"], _expanded(source) if isinstance(source, str) else source, selection, beside, running
    )
    hold_out = tuple(map(column_name, _names("hold_out", entry.get("hold_out") or [])))
    by_framework = entry.get("software") is None and "new_profile" not in entry
    return Dataset(name, running, data, by_framework, hold_out)


def _expanded(file: str) -> str:
    """A path may start with an environment variable, as in $PERFMODEL_REFERENCE/hbm/devices.csv."""
    match = re.fullmatch(r"\$(\w+)(/.*)", file)
    if match and not os.environ.get(match[1]):
        raise InputError(f"{quoted(file)} needs the environment variable {match[1]}. Set it to that folder.")
    return str(Path(os.environ[match[1]] + match[2]).absolute()) if match else file
