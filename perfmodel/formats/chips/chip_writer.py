"""Writes a chip as a TOML file that needs no other, so that a later change to a preset cannot alter it."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tomlkit

from perfmodel.core.errors import InputError
from perfmodel.core.fit_record import FitRecord
from perfmodel.core.model_version import MODEL_VERSION
from perfmodel.core.sourced_value import SET_BY_USER, SourcedValue
from perfmodel.formats.atomic import check_writable, replacing
from perfmodel.formats.chips.floorplan_file import floorplan_table
from perfmodel.formats.chips.profile_file import settled_profiles
from perfmodel.formats.documents import FORMAT_VERSION, PathLike
from perfmodel.hardware.chip import QUANTITIES, Chip, figures_of, origin_of
from perfmodel.software.profile import Profile

CHANGED_BY_HAND = "changed by hand"


def save_chip(chip: Chip, path: PathLike) -> None:
    """Write a user's chip, unless it could not be read back."""
    if Path(path).suffix.lower() != ".toml":
        raise InputError(f"a chip file is TOML. Name it {Path(path).stem or 'chip'}.toml.")
    check_writable(Path(path), ".toml")
    for name, leaf in chip.parameters().items():
        if isinstance(leaf, jax.core.Tracer) or np.ndim(leaf):
            raise InputError(f"{name} is an array or is traced, but a file holds one design. Pick one.")
        QUANTITIES[name].check_relaxed(name, np.asarray(leaf))
        if QUANTITIES[name].is_count:
            QUANTITIES[name].checked(name, float(leaf))
    write_chip(chip, Path(path))


def write_chip(chip: Chip, path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_text(chip_text(chip), encoding="utf-8")


def chip_text(chip: Chip) -> str:
    return tomlkit.dumps(chip_document(chip))


def chip_document(chip: Chip) -> dict[str, Any]:
    origin, figures = origin_of(chip), figures_of(chip)
    document: dict[str, Any] = {"format_version": FORMAT_VERSION, "model_version": MODEL_VERSION}
    document["description"] = origin.description
    if origin.target:
        document["target"] = origin.target
    if origin.architecture:
        document["architecture"] = origin.architecture
    for path, figure in figures.items():
        component, _, name = path.rpartition(".")
        if component != "software":
            (document.setdefault(component, {}) if component else document)[name] = _entry(figure)
    if chip.floorplan is not None:
        document["floorplan"] = {
            key: tomlkit.item(value).multiline(key.startswith(("tiles", "dram", "ethernet")))
            for key, value in floorplan_table(chip.floorplan).items()
        }
    in_use = settled_profiles(chip)
    document["software"] = {"profile": [profile.name for profile in in_use]}
    own = dict(origin.own_profiles) | {profile.name: profile for profile in in_use if not profile.shipped}
    if own:
        document["profiles"] = {name: profile_table(profile) for name, profile in own.items()}
    if origin.retired:
        document["retired"] = {
            name: _inline(entry) if isinstance(entry, Mapping) else entry for name, entry in origin.retired.items()
        }
    if origin.fits:
        document["fits"] = [_fit_table(fit, origin.name) for fit in origin.fits]
    return document


def profile_table(profile: Profile) -> dict[str, Any]:
    entries = {path.removeprefix("software."): _entry(figure) for path, figure in profile.figures.items()}
    return {"description": profile.description} | entries


def _entry(figure: SourcedValue) -> Any:
    if figure.note == SET_BY_USER:
        figure = dataclasses.replace(figure, note=CHANGED_BY_HAND)
    return _inline({key: value for key, value in vars(figure).items() if value not in (None, "")})


def _fit_table(fit: FitRecord, own_name: str) -> dict[str, Any]:
    tables = [
        {
            key: _inline(value) if isinstance(value, Mapping) else value
            for key, value in vars(table).items()
            if value not in ((), {}, "")
            and (key, value) not in (("chip", own_name), ("interval_ratio", 0), ("includes_assumptions", False))
        }
        for table in fit.tables
    ]
    lists = {
        key: tomlkit.item([_plain(each) for each in values]).multiline(True)
        for key in ("parameters", "spread", "borrowed")
        if (values := getattr(fit, key))
    }
    head = {"model_version": fit.model_version, "converged": fit.converged, "hardware": _inline(fit.hardware)}
    return head | lists | {"tables": tables}


def _inline(values: Mapping[str, Any]) -> Any:
    table = tomlkit.inline_table()
    table.update({key: _plain(value) for key, value in values.items()})
    return table


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value
