"""Reads the files of this folder. A file lays its entries over those of its `base`."""

import functools
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perfmodel.core.sourced_value import SourcedValue

GB_PER_GIB = 2**30 / 1e9
_FOLDER = Path(__file__).parent


def _names(kind: str) -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in (_FOLDER / kind).glob("*.toml")))


PROCESSES, MEMORY_STANDARDS, ATTACHMENTS = map(_names, ("processes", "memories", "attachments"))


@dataclass(frozen=True)
class MemoryStandard:
    """What a kind of DRAM has in common on every chip. For memory on the board, a stack is one package."""

    name: str
    usual_pin_gbps: float
    pin_gbps: tuple[float, float]
    """The slowest and the fastest parts."""
    usual_stack_gib: float
    largest_stack_gib: float
    package: str
    """The least that it needs."""
    figures: Mapping[str, SourcedValue]
    """Its organisation, timings, energy and prices, by their paths."""

    @property
    def stack_width_bits(self) -> float:
        return float(self.figures["dram.stack_width_bits"].value)


@functools.cache
def read_standard(name: str) -> MemoryStandard:
    entries, shown = _entries("memories", name.lower()), name.upper()
    usual_gbps, (slowest, fastest), largest_gib = (
        entries[key] for key in ("usual_pin_gbps", "pin_gbps", "largest_stack_gib")
    )
    figures = figures_in("memories", name.lower()) | {
        "power.nominal_pin_gbps": SourcedValue(usual_gbps, note=f"usual for {shown}"),
        "cost.fastest_pin_gbps": SourcedValue(fastest, note=f"of {shown}"),
        "cost.largest_stack_gb": SourcedValue(round(largest_gib * GB_PER_GIB, 3), note=f"of {shown}"),
    }
    return MemoryStandard(
        shown, usual_gbps, (slowest, fastest), entries["usual_stack_gib"], largest_gib, entries["package"], figures
    )


def figures_in(kind: str, name: str) -> dict[str, SourcedValue]:
    """Return the entries of a file's tables, by their dotted paths."""
    return {
        path: SourcedValue(each["value"], "assumed", tuple(each.get("range", ())) or None, each["note"])
        for path, each in _entries(kind, name).items()
        if "." in path
    }


@functools.cache
def _entries(kind: str, name: str) -> dict[str, Any]:
    document = tomllib.loads((_FOLDER / kind / f"{name}.toml").read_text(encoding="utf-8"))
    entries = dict(_entries(kind, document.pop("base"))) if "base" in document else {}
    for key, entry in document.items():
        entries |= {f"{key}.{name}": each for name, each in entry.items()} if isinstance(entry, dict) else {key: entry}
    return entries


def delivery_figure(name: str) -> SourcedValue:
    entry = _entries(".", "delivery")
    return SourcedValue(entry[f"{name}.value"], "assumed", tuple(entry[f"{name}.range"]), entry[f"{name}.note"])
