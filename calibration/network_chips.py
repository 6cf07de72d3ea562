"""The chips on which networks were measured, each from its data sheet, and the software that they start from."""

import dataclasses
import functools
import tomllib
from typing import Any

from converters.csv_rows import read_rows
from folders import HERE, reference

import perfmodel as pm
from perfmodel.core.sourced_value import LEFT_OUT
from perfmodel.formats.chips.profile_file import find_profile, read_profile, software_figures, with_software
from perfmodel.hardware.chip import origin_of, with_origin
from perfmodel.software.profile import Profile
from perfmodel.software.terms import KERNELS, work_kind_of

_PRIORS = tomllib.loads((HERE / "network_software.toml").read_text())
_ARCHITECTURES = {
    "rtx": "blackwell-rtx", "a100": "ampere", "l4": "ada", "v100": "volta", "t4": "turing", "p100": "pascal",
    "p4": "pascal", "mi100": "cdna1", "mi210": "cdna2", "mi250": "cdna2",
}  # fmt: skip
"""By the first word of a device's name."""
_RATES = {"fp32": "fp32_tflops", "fp16": "fp16_tflops", "fp8": "fp8_tflops", "int8": "int8_tops"}


@functools.cache
def from_sheet(name: str) -> pm.Chip:
    """As `perfmodel new` makes it, from our own sheet or else from its row of devices.csv."""
    if (path := HERE / "sheets" / f"{name}.toml").exists():
        return pm.new_chip(path)
    rows = read_rows(reference() / "networks" / "devices.csv")
    return pm.new_chip(_sheet(next(row for row in rows if row["device"] == name)))


def _sheet(row: dict[str, str]) -> dict[str, Any]:
    """A capacity that is not given is taken as 16 GiB."""
    rates = {unit: float(row[column]) for unit, column in _RATES.items() if row[column]}
    memory = {"type": row["memory_type"], "bandwidth_gb_s": float(row["mem_bw_gb_per_s"])}
    return {
        "name": row["device"],
        "architecture": _ARCHITECTURES[row["device"].partition("_")[0]],
        "cores": int(row["cores"]),
        "clock_ghz": float(row["clock_ghz"]),
        "tflops": rates | ({"fp32": float(row["fp32_matrix_tflops"])} if row["fp32_matrix_tflops"] else {}),
        "cache_mib": [float(row["l2_or_shared_sram_mb"])],
        "memory": memory | {"capacity_gib": float(row["mem_capacity_gb"] or 16)},
    } | ({"tdp_w": float(row["tdp_w"])} if row["tdp_w"] else {})


def _entries(name: str) -> dict[str, Any]:
    own = dict(_PRIORS[name])
    return (_entries(own.pop("from")) if "from" in own else {}) | own


def prior_profile(name: str) -> Profile:
    entries, tuned = _entries(name), software_figures([find_profile("tuned", {})])
    base = {
        path: dataclasses.replace(figure, note="as in the profile tuned")
        for path, figure in tuned.items()
        if work_kind_of(path) == KERNELS and figure.note != LEFT_OUT
    }
    description = entries.pop("description")
    given = {
        f"software.{term}": {"note": "a prior"} | {key: value for key, value in entry.items() if key != "fixed"}
        for term, entry in entries.items()
    }
    return read_profile(name, description, given, Profile(name, "", base))


def free_terms(name: str, *but: str) -> list[str]:
    entries = {key: each for key, each in _entries(name).items() if key not in ("description", *but)}
    return [f"software.{key}" for key, each in entries.items() if "range" in each and not each.get("fixed")]


def with_profiles(chip: pm.Chip, *profiles: Profile, default: bool = True) -> pm.Chip:
    """With `default`, the first of them runs its kernels."""
    origin = origin_of(chip)
    own = {**origin.own_profiles, **{each.name: dataclasses.replace(each, shipped=False) for each in profiles}}
    chip = with_origin(chip.replace({}), dataclasses.replace(origin, own_profiles=own))
    return with_software(chip, own[profiles[0].name]) if default else chip
