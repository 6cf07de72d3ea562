"""Completes a data sheet with its architecture's template and libraries, and writes the chip that results."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import tomlkit

from perfmodel.core.errors import InputError
from perfmodel.core.fit_record import FitRecord
from perfmodel.core.interrupts import interruptible
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.formats.atomic import check_writable, replacing
from perfmodel.formats.chips.chip_file import load_chip
from perfmodel.formats.chips.chip_writer import chip_text
from perfmodel.formats.chips.library_files import architectures, fitted_hardware, libraries_on, preset_records
from perfmodel.formats.chips.profile_file import DEFAULT_PROFILE, find_profile, software_figures
from perfmodel.formats.chips.sheet_file import read_sheet, sheet_of
from perfmodel.formats.documents import PathLike, find
from perfmodel.hardware.architecture import Architecture, lent_records, profiles_on
from perfmodel.hardware.chip import Chip, origin_of, with_origin
from perfmodel.hardware.chip_distance import traits
from perfmodel.hardware.sheets.data_sheet import DataSheet
from perfmodel.hardware.sheets.whole_chip import (
    chip_from_sheet,
    nearest_architecture,
    nearest_template,
)
from perfmodel.software.library import Library


@interruptible()
def new_chip(sheet: PathLike | Mapping[str, Any]) -> Chip:
    """Make a whole chip from its data sheet, as `perfmodel new` does. Its architecture lends the rest.

    Args:
        sheet: A data sheet's TOML file, or the same as a dict. It needs `cores`, `clock_ghz`, `tflops` and `memory`.
    """
    if isinstance(sheet, Mapping):
        read = sheet_of({"name": "custom", **sheet}, Path("sheet"))
    else:
        read = read_sheet(find("data sheet", sheet, {}))
    with jax.ensure_compile_time_eval():  # a sheet's values stay concrete inside a caller's `jax.jit`
        return chip_and_donor(read)[0]


def chip_and_donor(sheet: DataSheet) -> tuple[Chip, Chip]:
    """Return the chip, and the one that lent what the sheet does not say: its `like`, else its architecture's template.

    A chip that is `like` another runs that one's software, unless the sheet names another architecture.
    """
    like = None if sheet.like is None else load_chip(sheet.like)
    if like is not None and sheet.architecture in (None, origin_of(like).architecture):
        return with_borrowed_software(chip_from_sheet(sheet, like), like), like
    architecture = architecture_of(sheet)
    like = like or nearest_template(sheet, map(load_chip, architecture.templates))
    return with_libraries(
        chip_from_sheet(sheet, like, architecture, fitted_hardware()), libraries_on(architecture)
    ), like


def architecture_of(sheet: DataSheet) -> Architecture:
    known = architectures()
    return nearest_architecture(sheet, known.values()) if sheet.architecture is None else known[sheet.architecture]


def with_libraries(
    chip: Chip, libraries: Sequence[Library], fits_of: Callable[[str], Sequence[FitRecord]] = preset_records
) -> Chip:
    """Return the chip with these libraries in place of all its software, under its architecture's defaults."""
    origin, own_traits = origin_of(chip), traits(jax.device_get(chip))
    architecture = architectures()[origin.architecture]
    profiles = profiles_on(architecture, own_traits, libraries, architecture.software)
    in_use = (
        *(profiles[name] for name in architecture.software if name in profiles),
        find_profile(DEFAULT_PROFILE, {}),
    )
    software, fits = software_figures(in_use), lent_records(own_traits, libraries, fits_of)
    origin = dataclasses.replace(
        origin, figures={**origin.figures, **software}, in_use=in_use, own_profiles=profiles, fits=fits
    )
    return with_origin(chip.replace({path: each.value for path, each in software.items()}), origin)


def with_borrowed_software(chip: Chip, like: Chip) -> Chip:
    """Return the chip with `like`'s fitted terms as assumptions, and with only the errors of that chip's fits."""
    origin, note = origin_of(chip), f"as fitted on {origin_of(like).name}"

    def assumed(figures: Mapping[str, SourcedValue]) -> dict[str, SourcedValue]:
        return {
            path: dataclasses.replace(each, source="assumed", note=note) if each.source == "fitted" else each
            for path, each in figures.items()
        }

    profiles = {
        name: dataclasses.replace(each, figures=assumed(each.figures)) for name, each in origin.own_profiles.items()
    }
    fits = tuple(dataclasses.replace(fit, parameters=(), spread=(), borrowed=()) for fit in origin.fits if fit.tables)
    in_use = tuple(profiles.get(each.name, each) for each in origin.in_use)
    origin = dataclasses.replace(
        origin, figures=assumed(origin.figures), in_use=in_use, own_profiles=profiles, fits=fits
    )
    return with_origin(chip, origin)


def check_destination(out: Path, sheet_path: Path, overwrite: bool) -> None:
    check_writable(out, ".toml")
    if out.exists() and sheet_path.exists() and out.samefile(sheet_path):
        raise InputError(f"{out} is the data sheet itself. Choose another name for the chip.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another name, or replace it with --overwrite.")


def write_new_chip(chip: Chip, out: Path) -> None:
    head = "# Written by `perfmodel new`. Replace an assumed figure with what you know, or fit it with `calibrate`.\n"
    with replacing(out) as temporary:
        temporary.write_text(head + tomlkit.dumps({"name": origin_of(chip).name}) + chip_text(chip), encoding="utf-8")
