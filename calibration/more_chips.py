"""The chips of the reference folder `hardware/`, which go through the B200's recipes with tables of their own."""

import csv
import dataclasses
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from budget_tables import with_budget, with_its_dies
from folders import HERE, RECIPES

import perfmodel as pm
from perfmodel.formats.chips.new_chip import architecture_of
from perfmodel.formats.chips.profile_file import read_profile, with_software
from perfmodel.formats.chips.sheet_file import read_sheet
from perfmodel.hardware.chip import origin_of, with_origin
from perfmodel.hardware.sheets.whole_chip import chip_from_sheet
from perfmodel.software.profile import Profile
from perfmodel.software.terms import work_kind_of

KERNEL_RECIPES = ("gemm", "attention", "moe", "collectives")
_TABLES = {
    "gemm": {"gemm": "gemm"},
    "attention": {"attention-prefill": "attention_prefill", "attention-decode": "attention_decode"},
    "moe": {"moe": "moe"},
    "collectives": {"collective": "collectives"},
}


class Source(NamedTuple):
    device: str
    """Its name in the tables."""
    start: str
    """A chip file, or the chip that completes its data sheet. No kernel of either has been fitted."""
    software: tuple[str, ...] = ()
    """Profiles of software.toml, if it does not run NVIDIA's."""


SOURCES = {
    "a100": Source("a100_sxm", "build/memory/a100.toml"),
    "l40s": Source("l40s", "chips/l40s.toml"),
    "gb200": Source("gb200", "b200"),
    "b300": Source("b300_sxm", "b200"),
    "b60": Source("b60", "l40s", ("vllm", "oneccl")),
    "mi300x": Source("mi300x", "h200", ("aiter",)),
    "mi355x": Source("mi355x", "h200", ("aiter",)),
}
STARTS = {"h200": "build/memory/h200.toml", "b200": "build/memory/b200.toml"}


def starting_chip(name: str) -> pm.Chip:
    """With its budget, as its power limit takes part in the fit."""
    start = STARTS.get(name) or SOURCES[name].start
    if start.endswith(".toml"):
        return with_budget(name, pm.load_chip(HERE / start))
    sheet = read_sheet(HERE / "sheets" / f"{name}.toml")
    chip = with_its_dies(name, chip_from_sheet(sheet, starting_chip(start), architecture_of(sheet)))
    origin = origin_of(chip)
    own = [prior_profile(each, origin.own_profiles) for each in SOURCES[name].software]
    chip = with_origin(
        chip, dataclasses.replace(origin, own_profiles={**origin.own_profiles, **{p.name: p for p in own}})
    )
    for profile in own:
        chip = with_software(chip, profile)
    return chip


def prior_profile(name: str, known: Any) -> Profile:
    """Return a profile of software.toml. `known` are NVIDIA's, of which it starts from one."""
    entries = tomllib.loads((HERE / "software.toml").read_text())[name]
    base, description = known[entries.pop("from")], entries.pop("description")
    kind = work_kind_of(f"software.{next(iter(entries))}")
    base = Profile(name, "", {path: each for path, each in base.figures.items() if work_kind_of(path) == kind})
    return read_profile(name, description, {f"software.{key}": each for key, each in entries.items()}, base)


def recipe_for(name: str, chip: pm.Chip, recipe: str, reference: Path) -> dict[str, Any] | None:
    """The B200's free parameters, and the chip's rows. A term that its profile states without a range stays."""
    device, tables = SOURCES[name].device, []
    for workload, stem in _TABLES[recipe].items():
        path = reference / "chips" / f"{stem}.csv"
        with path.open(newline="") as lines:
            frameworks = dict.fromkeys(row["framework"] for row in csv.DictReader(lines) if row["device"] == device)
        for framework in frameworks:
            where = [f"device={device}", *[f"framework={framework}"] * (len(frameworks) > 1)]
            tables.append({"workload": workload, "file": path, "where": where})
    figures = origin_of(chip).figures
    listed = tomllib.loads((RECIPES / f"{recipe}.toml").read_text())["chips"]["b200"]["free"]
    listed = ["power.delivery_factor"] * (recipe == "gemm") + listed  # without measured power, only throttling shows it
    free = [path for path in listed if figures[path].range]
    return (
        {"starts": 3, "folds": 3, "chips": {name: {"start": chip, "free": free}}, "tables": tables} if tables else None
    )
