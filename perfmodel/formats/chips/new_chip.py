"""Chooses the preset that completes a data sheet, and writes the chip that results."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import tomlkit

from perfmodel.core.errors import InputError
from perfmodel.core.interrupts import interruptible
from perfmodel.formats.atomic import check_writable, replacing
from perfmodel.formats.chips.chip_file import CHIP_PRESETS, load_chip
from perfmodel.formats.chips.chip_writer import chip_text
from perfmodel.formats.chips.sheet_file import read_sheet, sheet_of
from perfmodel.formats.documents import PathLike, find
from perfmodel.hardware.chip import Chip, origin_of
from perfmodel.hardware.chip_distance import has_own_kernel_fit
from perfmodel.hardware.sheets.data_sheet import DataSheet
from perfmodel.hardware.sheets.whole_chip import nearest_lender, pooled_chip


def measured_presets() -> list[Chip]:
    """Those whose kernels were fitted to their own measurements.

    A preset with a NoC of tiles is passed over, as its fit rests on a floorplan that no data sheet gives.
    """
    return [chip for chip in map(load_chip, CHIP_PRESETS) if has_own_kernel_fit(chip) and chip.niu is None]


@interruptible()
def new_chip(sheet: PathLike | Mapping[str, Any]) -> Chip:
    """Make a whole chip from its data sheet, as `perfmodel new` does. The nearest fitted preset lends the rest.

    Args:
        sheet: A data sheet's TOML file, or the same as a dict. It needs `cores`, `clock_ghz`, `tflops` and `memory`.
    """
    if isinstance(sheet, Mapping):
        read = sheet_of({"name": "custom", **sheet}, Path("sheet"))
    else:
        read = read_sheet(find("data sheet", sheet, {}))
    with jax.ensure_compile_time_eval():  # a sheet's values stay concrete inside a caller's `jax.jit`
        return chip_and_lender(read)[0]


def chip_and_lender(sheet: DataSheet) -> tuple[Chip, Chip]:
    """Return the chip, and the one that lent what the sheet does not say: its `like`, else the nearest preset."""
    measured = measured_presets()
    like = nearest_lender(sheet, measured) if sheet.like is None else load_chip(sheet.like)
    return pooled_chip(sheet, like, measured), like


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
