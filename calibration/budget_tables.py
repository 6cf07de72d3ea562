"""The [area], [power] and [cost] tables of a preset, from calibration/budgets/. Nothing is fitted here."""

import dataclasses
import tomllib
from pathlib import Path
from typing import Any

import perfmodel as pm
from perfmodel.core.fields import plain_number
from perfmodel.formats.chips.figure_entries import FIGURE_KEYS, read_figures
from perfmodel.formats.documents import dotted
from perfmodel.hardware import budget, die_area
from perfmodel.hardware.chip import COMPONENTS, origin_of, with_origin
from perfmodel.hardware.energy import Energy
from perfmodel.hardware.sheets.prices import ENERGY, throttling_energy

BUDGETS = Path(__file__).with_name("budgets")


def with_budget(name: str, chip: pm.Chip) -> pm.Chip:
    """A chip from a data sheet has its budget already."""
    if chip.power is not None:
        return chip
    own = _read("anchors")[name]
    die, peak, entries = own.pop("die_mm2", None), own.pop("limit_w", None), dict[str, Any]()
    for table in (*map(_read, ["common", *(files := own.pop("files", []))]), own):
        entries |= dotted(table, FIGURE_KEYS)
    for path, source in (("nominal_clock_ghz", "compute.clock_ghz"), ("nominal_pin_gbps", "dram.pin_rate_gbps")):
        entries[f"power.{path}"] = {"value": plain_number(chip.parameters()[source]), "note": "the preset's own"}
    if die is not None:
        parts = die_area.die_area_parts_mm2(_priced(chip, entries))
        other_mm2 = die["value"] - float(sum(parts.values()) - parts["other"])
        entries["area.other_mm2"] = _solved(other_mm2, f"die of {die['value']} mm2 ({die['basis']})")
    if peak is not None:
        source = "published" if peak["basis"] == "the data sheet" else "assumed"
        entries["power.limit_w"] = {"value": peak["value"], "source": source, "note": peak["basis"]}
    if "gpu" in files:
        return _with_energy_prior(_priced(chip, entries))
    if peak is not None:
        without_w, with_w = (_peak_w(_priced(chip, entries | {"power.delivery_factor": each})) for each in (0, 1))
        factor = (peak["value"] - without_w) / (with_w - without_w)
        entries["power.delivery_factor"] = _solved(factor, f"peak of {peak['value']} W ({peak['basis']})")
    return _priced(chip, entries)


def _with_energy_prior(chip: pm.Chip) -> pm.Chip:
    """So high that large products throttle at the start: below the limit, a fit has no slope towards it."""
    origin, energy = origin_of(chip), throttling_energy(chip)
    figures = {**origin.figures, ENERGY: energy}
    return with_origin(chip.replace({ENERGY: energy.value}), dataclasses.replace(origin, figures=figures))


def _peak_w(chip: pm.Chip) -> float:
    return float(sum(Energy(chip).peak_parts_w().values()))


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((BUDGETS / f"{name}.toml").read_text())


def _solved(value: float, total: str) -> dict[str, Any]:
    """Rounded down, so that the chip meets a limit set at its own total."""
    return {"value": int(value * 1e4) / 1e4, "note": f"solved for a {total}"}


def _priced(chip: pm.Chip, entries: dict[str, Any]) -> pm.Chip:
    figures, origin = read_figures(entries), origin_of(chip)
    parts = {
        name: COMPONENTS[name](**{p.partition(".")[2]: f.value for p, f in figures.items() if p.startswith(f"{name}.")})
        for name in budget.BUDGET_COMPONENTS
    }
    priced = dataclasses.replace(chip, **parts)  # type: ignore[arg-type]
    return with_origin(priced, dataclasses.replace(origin, figures=dict(origin.figures) | figures))
