"""The [area], [power] and [cost] tables of a preset, from calibration/budgets/. Nothing is fitted here."""

import dataclasses
import tomllib
from pathlib import Path
from typing import Any

from scipy.optimize import brentq

import perfmodel as pm
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.formats.chips.chip_file import assembled
from perfmodel.formats.chips.figure_entries import FIGURE_KEYS, read_figures
from perfmodel.formats.chips.library_files import architectures
from perfmodel.formats.documents import dotted
from perfmodel.hardware import budget, die_area
from perfmodel.hardware.chip import figures_of, origin_of, with_origin
from perfmodel.hardware.sheets.prices import DELIVERY
from perfmodel.technology.catalogue import figures_in, read_standard
from perfmodel.technology.choices import PROCESS, STANDARD, package_of, with_choices

OTHER = "area.other_mm2"
BUDGETS = Path(__file__).with_name("budgets")


def with_budget(name: str, chip: pm.Chip) -> pm.Chip:
    """A chip from a data sheet has its budget already."""
    if chip.power is not None:
        return chip
    own, origin = _read("anchors")[name], origin_of(chip)
    die, peak, process, memory = own.pop("die_mm2", None), own.pop("limit_w"), own.pop("process"), own.pop("memory")
    figures = figures_of(chip) | {STANDARD: SourcedValue(memory, "published", note="the data sheet")}
    figures |= {path: each for path, each in read_standard(memory).figures.items() if budget.is_budget(path)}
    package = package_of({path: each.value for path, each in figures.items()})
    for kind, file in (("packages", "advanced"), ("packages", package), ("processes", "n5")):
        shared = figures_in(kind, file).items()
        figures |= {
            path: each
            for path, each in shared
            if path.startswith("cost.") or (budget.is_budget(path) and file == "advanced")
        }
    for file in ("common", *own.pop("files", [])):
        figures |= read_figures(dotted(_read(file), FIGURE_KEYS))
    source = "published" if peak["basis"] == "the data sheet" else "assumed"
    figures |= {
        PROCESS: SourcedValue("n5"),
        DELIVERY: architectures()[origin.architecture].figures[DELIVERY],
        "power.limit_w": SourcedValue(peak["value"], source, note=peak["basis"]),
        "power.nominal_clock_ghz": SourcedValue(figures["compute.clock_ghz"].value, note="the preset's own"),
    }
    figures = with_choices(figures, {PROCESS: SourcedValue(process, note="as commonly quoted")})
    chip = _made_of(with_choices(figures, read_figures(dotted(own, FIGURE_KEYS))), chip)
    return chip if die is None else _held_to(chip, die["value"], die["basis"])


def with_its_dies(name: str, chip: pm.Chip) -> pm.Chip:
    """Return a chip from a data sheet with the dies that its sheet cannot describe."""
    if not (own := _read("anchors").get(name)):
        return chip
    die = own.pop("die_mm2")
    chip = _made_of(with_choices(figures_of(chip), read_figures(dotted(own, FIGURE_KEYS))), chip)
    return _held_to(chip, die["value"], die["basis"])


def _held_to(chip: pm.Chip, die_mm2: float, basis: str) -> pm.Chip:
    """Rounded down, so that the chip meets a limit set at its own total."""
    other_mm2 = brentq(
        lambda each: float(die_area.die_area_mm2(chip.replace({OTHER: each}))) - die_mm2, 0, die_mm2, xtol=1e-5
    )
    solved = SourcedValue(int(other_mm2 * 1e3) / 1e3, note=f"solved for a die of {die_mm2} mm2 ({basis})")
    return _made_of(figures_of(chip) | {OTHER: solved}, chip)


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((BUDGETS / f"{name}.toml").read_text())


def _made_of(figures: dict[str, SourcedValue], like: pm.Chip) -> pm.Chip:
    rounded = {
        path: dataclasses.replace(each, value=float(f"{each.value:.5g}")) if "; scaled to" in each.note else each
        for path, each in figures.items()
    }
    return with_origin(assembled(rounded, like.floorplan), dataclasses.replace(origin_of(like), figures=rounded))
