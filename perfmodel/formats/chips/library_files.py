"""Reads the shipped architectures, the libraries, and the records of the presets' fits."""

import dataclasses
import functools
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from perfmodel.components.cache import KIB
from perfmodel.core.errors import unknown_name
from perfmodel.core.fit_record import FitRecord, TableRecord
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.formats.chips.figure_entries import FIGURE_KEYS, read_figures
from perfmodel.formats.documents import dotted, read_toml
from perfmodel.formats.values import spelling
from perfmodel.hardware.architecture import Architecture
from perfmodel.software.library import Library, Variation
from perfmodel.technology.catalogue import delivery_figure

T = TypeVar("T")
_PACKAGE = Path(__file__).parents[2]
LIBRARIES, RECORDS = _PACKAGE / "software" / "libraries", _PACKAGE / "hardware" / "presets" / "records"
ARCHITECTURE_FITS = _PACKAGE / "hardware" / "architecture_fits.toml"
_ARCHITECTURES = _PACKAGE / "hardware" / "architectures.toml"


def read_once(read: Callable[[Path], T]) -> Callable[[Path], T]:
    """Keep what was read of a shipped file, until the calibration writes that file again."""
    kept = functools.lru_cache(256)(lambda path, _version: read(path))
    return lambda path: kept(path, path.stat().st_mtime_ns)


def generated_versions() -> tuple[int, ...]:
    """Return a value that changes whenever the calibration writes a preset, a profile, a library or a record."""
    folders = LIBRARIES, RECORDS, RECORDS.parent, LIBRARIES.with_name("profiles")
    return tuple(entry.stat().st_mtime_ns for folder in folders for entry in os.scandir(folder))


@functools.cache
def architectures() -> dict[str, Architecture]:
    def read(name: str, table: dict[str, Any]) -> Architecture:
        cores = tuple(
            {"matrix_ops_per_cycle": ops, "scratchpad_bytes": kib * KIB, "clock_ghz": ghz, "shared_levels": levels}
            for ops, kib, ghz, levels in table["cores"]
        )
        lists = (*table["tags"], name), tuple(table["templates"]), tuple(table["software"])
        figures = read_figures(dotted(table.get("figures", {}), FIGURE_KEYS))
        figures["process"] = SourcedValue(table["process"], note=f"usual for {name}")
        figures["power.delivery_factor"] = delivery_figure(table["delivery"])
        return Architecture(name, *lists, cores, table.get("managed", False), figures)

    return {name: read(name, table) for name, table in read_toml(_ARCHITECTURES).items()}


def find_architecture(name: str) -> Architecture:
    """Spaces and capitals do not count, so "RDNA 3" is found too."""
    by_letters = {_letters(each): found for each, found in architectures().items()}
    if _letters(name) not in by_letters:
        raise unknown_name("architecture", name, architectures())
    return by_letters[_letters(name)]


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, spelling(name).lower()))


def libraries_on(architecture: Architecture) -> list[Library]:
    """Return those that can run on it. The others' files are not read."""
    runs_on = _document(LIBRARIES / "index.toml")["runs_on"]
    return [_library(LIBRARIES / f"{stem}.toml") for stem, tags in runs_on.items() if {*tags} & {*architecture.tags}]


_document = read_once(read_toml)


@read_once
def _library(path: Path) -> Library:
    document, records = read_toml(path), path.with_suffix(".json")
    return Library(
        document.get("name", path.stem),
        document["description"],
        read_figures(dotted({"software": document["software"]}, FIGURE_KEYS)),
        variation_of(document, "software."),
        document.get("on_kernels", False),
        tuple(document.get("measured_on", ())),
        _records(records)[0].tables if records.exists() else (),
    )


def variation_of(document: dict[str, Any], prefix: str = "") -> Variation:
    deviations, exponents = (
        {
            name: {prefix + path: each for path, each in dotted(table).items()}
            for name, table in document.get(key, {}).items()
        }
        for key in ("deviations", "exponents")
    )
    return Variation(deviations, exponents, {name: tuple(each) for name, each in document.get("spans", {}).items()})


def fitted_hardware() -> Variation:
    """Return how the hardware that no sheet gives differs between architectures."""
    return variation_of(_document(ARCHITECTURE_FITS))


def population_spread() -> dict[str, list[float]]:
    """Return the `distances` from a measured chip, and the `half_widths` of the errors on chips that no fit saw."""
    return _document(ARCHITECTURE_FITS)["spread"]


def preset_records(name: str) -> tuple[FitRecord, ...]:
    return _records(RECORDS / f"{name}.json")


@read_once
def _records(path: Path) -> tuple[FitRecord, ...]:
    """The calibration wrote the file, so it needs none of the checks of a user's."""

    def frozen(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: frozen(each) for key, each in value.items()}
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    fits = (FitRecord(**frozen(each)) for each in json.loads(path.read_bytes()))
    return tuple(dataclasses.replace(fit, tables=tuple(TableRecord(**t) for t in fit.tables)) for fit in fits)  # type: ignore[arg-type]
