"""The members of a population: each chip with each library that it ran, and their rows."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
from converters.csv_rows import read_rows
from folders import HERE, reference

import perfmodel as pm
from libraries.priors import SPECS, prior_library
from perfmodel.formats.chips.library_files import architectures
from perfmodel.formats.chips.new_chip import architecture_of
from perfmodel.formats.chips.profile_file import with_software
from perfmodel.formats.chips.sheet_file import read_sheet
from perfmodel.formats.tables.measurements import Selection, load_measurements
from perfmodel.hardware.chip import origin_of
from perfmodel.hardware.chip_distance import traits
from perfmodel.hardware.sheets.whole_chip import chip_from_sheet, nearest_template
from perfmodel.software.library import Variation
from perfmodel.software.terms import KERNELS
from perfmodel.studies.validation.batches import Batch, groups_of


class Member(NamedTuple):
    name: str
    library: str
    """The stem of its file."""
    chip: pm.Chip
    """Under that library's priors."""
    tags: tuple[str, ...]
    traits: dict[str, float]


class MemberRows(NamedTuple):
    member: int
    table: int
    batch: Batch
    groups: list[str]
    """For each row, its cell of the column that is held out."""


class Chips:
    """Finds a device's chip: one of the presets, which are given by name, or one from its data sheet."""

    def __init__(self, presets: Mapping[str, pm.Chip], fitted: Variation | None = None) -> None:
        self.presets, self._fitted = presets, fitted
        self.from_sheet = functools.cache(self._from_sheet)

    def _from_sheet(self, device: str, folder: str) -> pm.Chip:
        path = reference() / folder / "sheets" / f"{device}.toml"
        sheet = read_sheet(path if path.exists() else HERE / "sheets" / f"{device.removesuffix('_sxm')}.toml")
        architecture = architecture_of(sheet)
        like = nearest_template(sheet, (self.presets[name] for name in architecture.templates))
        return chip_from_sheet(sheet, like, architecture, self._fitted)


def members_of(population: Mapping[str, Any], chips: Chips) -> tuple[list[Member], list[MemberRows]]:
    members, rows = dict[tuple[str, str], Member](), list[MemberRows]()
    for number, table in enumerate(population["tables"]):
        for device, framework in _runs(table):
            preset = population.get("presets", {}).get(device)
            stem = table.get("library") or _library_of(framework, population["libraries"])
            if (key := (preset or device, stem)) not in members:
                chip = chips.presets[preset] if preset else chips.from_sheet(device, table["file"].partition("/")[0])
                members[key] = _member(*key, chip)
            where = [*table.get("where", ()), f"device={device}", *[f"framework={framework}"] * bool(framework)]
            selection = Selection(where, table.get("columns", {}))
            data = load_measurements(table["workload"], reference() / table["file"], selection)
            cells = data.table.columns[table.get("hold_out", "device")]
            share = min(population.get("most_rows", len(cells)) / len(cells), 1)
            for group in groups_of(members[key].chip, data, by_framework=False):
                batch = group.part(slice(None, None, round(1 / share) | 1 if share < 0.5 else 1))
                rows.append(MemberRows([*members].index(key), number, batch, [cells[row] for row in batch.places]))
    return list(members.values()), rows


def _runs(table: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each device with each framework that it ran, among the rows that equal the table's plain conditions."""
    conditions = [each.replace("!", "").split("=") for each in table.get("where", ())]
    wanted = ["!" not in each for each in table.get("where", ())]
    rows = (
        row
        for row in read_rows(reference() / table["file"])
        if [row[column] in values.split(",") for column, values in conditions] == wanted
    )
    yield from dict.fromkeys((row["device"], row.get("framework", "")) for row in rows)


def _library_of(framework: str, stems: list[str]) -> str:
    return max((stem for stem in stems if framework.startswith(SPECS[stem].get("name", stem))), key=len)


def _member(name: str, stem: str, chip: pm.Chip) -> Member:
    tags, own = architectures()[origin_of(chip).architecture].tags, traits(jax.device_get(chip))
    library = prior_library(stem)
    running = with_software(chip, library.profile(tags, own, origin_of(chip).profile(KERNELS)))
    return Member(name, stem, running, tags, own)
