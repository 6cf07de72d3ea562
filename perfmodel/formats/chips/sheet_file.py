"""Reads a data sheet, and reports all that is missing or wrong in it at once."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from perfmodel.components.compute import MATRIX_UNIT_BITS
from perfmodel.core.errors import InputError, all_faults, located, quoted, unknown_name
from perfmodel.core.fields import Quantity
from perfmodel.formats.chips.chip_file import CHIP_PRESETS
from perfmodel.formats.chips.library_files import find_architecture
from perfmodel.formats.chips.templates import read_die_links
from perfmodel.formats.documents import as_text, dotted, find, read_toml
from perfmodel.formats.migrations import migrate
from perfmodel.formats.units import BYTE_UNITS, Unit, in_unit, split_number, split_unit
from perfmodel.formats.values import parsed, read_value, spelling
from perfmodel.hardware.chip import PARAMETERS
from perfmodel.hardware.sheets.data_sheet import SRAM, DataSheet, Memory
from perfmodel.hardware.sheets.on_chip import SHARED_LEVELS
from perfmodel.technology.catalogue import MEMORY_STANDARDS, read_standard

_TFLOPS = Quantity("rate", "TFLOPS", 1e-3, 1e7)
_CACHE_MIB = Quantity("size", "MiB", 1e-3, 1e6)
_GB_S = Quantity("rate", "GB/s", 0.01, 1e8)
_CAPACITIES = {f"memory.capacity_{unit.lower()}": BYTE_UNITS[unit] for unit in ("GiB", "GB", "MiB", "MB")}
_NUMBERS = {
    "cores": Quantity("count", "cores", 1, 2**20),
    "dies": Quantity("count", "dies", 1, 4096),
    "clock_ghz": Quantity("rate", "GHz", 0.01, 20),
    **{f"tflops.{dtype}": _TFLOPS for dtype in ("bf16", *MATRIX_UNIT_BITS)},
    "vector_tflops": _TFLOPS,
    "exponentials_per_cycle": Quantity("rate", "exponentials", 1e-3, 1e6),
    "scratchpad_kib": Quantity("size", "KiB", 1, 1e8),
    "memory.bandwidth_gb_s": _GB_S,
    **{key: Quantity("size", "capacity", 1e6 / size, 1e14 / size) for key, size in _CAPACITIES.items()},
    "memory.stacks": Quantity("count", "stacks", 1, 4096),
    "tdp_w": Quantity("rate", "watts", 0.1, 1e6),
    "link_gb_s": _GB_S,
    "host_gb_s": _GB_S,
    "d2d_gb_s": _GB_S,
    "devices_per_node": Quantity("count", "devices", 1, 2**16),
    "network_gb_s": _GB_S,
    "die_mm2": Quantity("size", "mm2", 1, 1e5),
}
_PHYSICAL_UNITS = {"clock_ghz": "GHz", "tdp_w": "W", "die_mm2": "mm**2"}
_EXAMPLES = {
    "cores": "cores = 148",
    "clock_ghz": "clock_ghz = 1.9",
    "tflops": "tflops = { bf16 = 2250, fp8 = 4500 }",
    "memory": 'memory = { type = "HBM3E", bandwidth_gb_s = 7700, capacity_gib = 179 }',
}
_KEY_LISTS = ("assumed", "derived")
_BINARY_OVER_DECIMAL = 1.08
"""Scratchpads may exceed a sheet's SRAM by so much, as it may have called GiB GB."""


def read_sheet(path: Path) -> DataSheet:
    return sheet_of(read_toml(path), path)


def sheet_of(document: dict[str, Any], path: Path) -> DataSheet:
    """`path` names the sheet, and its folder is where `like` is looked for."""
    with located(path), all_faults() as check:
        migrate("sheet", document)
        for table in ("tflops", "memory"):
            with check():
                if not isinstance(document.get(table, {}), Mapping):
                    written, document[table] = document[table], {"": None}
                    raise InputError(f"{table} must be a table, as in {_EXAMPLES[table]}, not {quoted(written)}.")
        given, values = dotted(document), dict[str, Any]()
        for key, entry in given.items():
            with check():
                if entry is not None:
                    name = _our_spelling(key)
                    if values.setdefault(name, value := _read(name, entry, path.parent)) != value:
                        raise InputError(f"{name} is given twice, with different values. Remove one.")
        keys = {*map(_our_spelling, given), *document}
        if faults := [*_missing(keys, values), *_contradictions(keys, values)]:
            raise InputError(*faults)
    return _sheet({"name": path.stem, "decimal_sizes": tuple(_decimal_sizes(given))} | values)


def _our_spelling(key: str) -> str:
    table, _, name = key.partition(".")
    return f"tflops.{spelling(name)}" if table == "tflops" and f"tflops.{spelling(name)}" in _NUMBERS else key


def _read(key: str, entry: Any, beside: Path) -> Any:
    others: dict[str, Callable[[], Any]] = {
        "name": lambda: as_text(key, entry),
        "description": lambda: as_text(key, entry),
        "like": lambda: _like(entry, beside),
        "architecture": lambda: find_architecture(as_text(key, entry)).name,
        "cache_mib": lambda: tuple(read_value(key, each, _CACHE_MIB) for each in _as_list(entry)),
        "managed": lambda: _flag(key, entry),
        "memory.type": lambda: _memory_type(entry),
        "source": lambda: as_text(key, entry),
        "process": lambda: read_value(key, entry, PARAMETERS["process"]),
        "link_topology": lambda: read_value(key, entry, PARAMETERS["link.topology"]),
        **dict.fromkeys(_KEY_LISTS, lambda: [_our_spelling(as_text(f"each key in {key}", e)) for e in _as_list(entry)]),
    }
    if key in others:
        return others[key]()
    if key not in _NUMBERS:
        table = key.partition(".")[0]
        known = [*_NUMBERS, *others]
        raise unknown_name("key", key, [each for each in known if each.startswith(f"{table}.")] or known)
    value = _NUMBERS[key].checked(key, _number(key, entry))
    return int(value) if _NUMBERS[key].is_count else value


def _number(key: str, entry: Any) -> Any:
    """Return the entry in the key's unit. Clocks, powers, areas and rates in bits are left to `in_unit`."""
    spec = _NUMBERS[key]
    if not isinstance(entry, str):
        return entry
    unit = "GB/s" if spec is _GB_S and _unit_in(entry, "bandwidth") is None else _PHYSICAL_UNITS.get(key)
    if unit is not None and (number := in_unit(entry, unit)) is not None:
        return number
    if unit is not None and "," not in entry and re.match(r"\s*[\d.]+\s*[^\deE\s.]", entry):
        raise InputError(f"{key} is in {spec.noun}, and {quoted(entry)} cannot be converted to that.")
    return parsed(key, entry, spec, split_unit("tflops")[1] if key.startswith("tflops.") else None)


def _unit_in(entry: Any, dimension: str) -> Unit | None:
    unit = split_unit(split_number(entry.strip())[1])[1] if isinstance(entry, str) else None
    return unit if unit is not None and unit.dimension == dimension else None


def _decimal_sizes(given: Mapping[str, Any]) -> Iterator[str]:
    """Yield the keys whose sizes are in kB, MB or GB, by their own unit or else by the key's."""
    for key in (*_CAPACITIES, "scratchpad_kib", "cache_mib"):
        entries = [each for each in _as_list(given.get(key)) if each is not None]
        units = (_unit_in(each, "size") or split_unit(key)[1] for each in entries)
        if any(unit is not None and unit.size % 1000 == 0 for unit in units):
            yield key


def _as_list(entry: Any) -> list[Any]:
    return entry if isinstance(entry, list) else [entry]


def _flag(key: str, entry: Any) -> bool:
    if not isinstance(entry, bool):
        raise InputError(f"{key} must be true or false, not {quoted(entry)}.")
    return entry


def _like(entry: Any, beside: Path) -> str:
    with located("like"):
        path = find("chip", as_text("it", entry), CHIP_PRESETS, beside)
    return path.stem if path in CHIP_PRESETS.values() else str(path.absolute())


def _memory_type(entry: Any) -> str:
    names = [*map(str.upper, MEMORY_STANDARDS), SRAM]
    if (name := spelling(as_text("memory.type", entry)).upper()) not in names:
        raise unknown_name("memory.type", entry, names)
    return name


def _missing(keys: set[str], values: Mapping[str, Any]) -> Iterator[str]:
    """`keys` also holds those whose values could not be read, so that no fault is reported twice."""
    for key in ("cores", "clock_ghz"):
        if key not in keys:
            yield f"{key} is missing. Add it, as in {_EXAMPLES[key]}."
    if not any(key.startswith("tflops.") for key in keys):
        yield f"tflops is missing. Add the dense rates of the whole chip, as in {_EXAMPLES['tflops']}."
    if not any(key.startswith("memory.") for key in keys):
        if "scratchpad_kib" not in keys and not values.get("cache_mib", "cache_mib" in keys):
            yield f"memory is missing. Add it, as in {_EXAMPLES['memory']}. Its type may be SRAM."
    elif "memory." not in keys:
        if "memory.type" not in keys:
            yield f"memory.type is missing. Choose from: {', '.join(map(str.upper, MEMORY_STANDARDS))}, {SRAM}."
        if "memory.bandwidth_gb_s" not in keys and values.get("memory.type") != SRAM:
            yield "memory.bandwidth_gb_s is missing. Add the peak rate of the whole chip."
        if keys.isdisjoint(_CAPACITIES):
            yield "memory.capacity_gib is missing. Add it, or capacity_gb in 10^9 bytes, or capacity_mib."


def _contradictions(keys: set[str], values: Mapping[str, Any]) -> Iterator[str]:
    dies, levels = values.get("dies", 1), values.get("cache_mib", ())
    for key in ("cores", "memory.stacks"):
        if values.get(key, 0) % dies:
            yield f"{key} = {values[key]} cannot be shared out evenly over {dies} dies. Change one, or leave dies out."
    if "d2d_gb_s" in keys and dies == 1 and ("dies" in values or "dies" not in keys):
        yield "d2d_gb_s needs more than one die. Add dies, or remove it."
    if len({values[key] for key in ("tflops.bf16", "tflops.fp16") if key in values}) > 1:
        yield "tflops.bf16 and tflops.fp16 differ, but one unit serves both. Keep that of the type that you will run."
    if len(capacities := sorted(keys & _CAPACITIES.keys())) > 1:
        yield f"{' and '.join(capacities)} give the same figure. Keep one."
    if len(levels) > len(SHARED_LEVELS):
        yield f"cache_mib has {len(levels)} levels, and the limit is {len(SHARED_LEVELS)}."
    if any(nearer > further for nearer, further in itertools.pairwise(levels)):
        yield "cache_mib must go from the nearest level to the furthest, and none may be smaller than the one before."
    for listing, key in ((name, key) for name in _KEY_LISTS for key in values.get(name, ())):
        if key not in keys | {each.partition(".")[0] for each in keys}:
            yield f"{listing}: {unknown_name('key of this sheet', key, sorted(keys - {*_KEY_LISTS}))}"
    if values.get("managed") is False and (values.get("memory.type") == SRAM or "memory" not in keys):
        yield "managed = false describes a cache, which needs DRAM behind it. Remove it."
    if values.get("memory.type") == SRAM:
        yield from _sram_contradictions(keys, values)
    elif "memory.type" in values and "memory.bandwidth_gb_s" in values:
        standard = read_standard(values["memory.type"])
        least_gb_s = standard.stack_width_bits * standard.pin_gbps[0] / 8
        if values["memory.bandwidth_gb_s"] < least_gb_s / 4:
            yield (
                f"memory.bandwidth_gb_s = {values['memory.bandwidth_gb_s']:g} is far below the {least_gb_s:,.0f} GB/s "
                f"of one slow stack of {standard.name}. Is it in TB/s?"
            )


def _sram_contradictions(keys: set[str], values: Mapping[str, Any]) -> Iterator[str]:
    if "memory.stacks" in keys:
        yield "memory.stacks is for DRAM. Remove it."
    scratchpads_bytes = values.get("cores", 0) * values.get("scratchpad_kib", 0) * BYTE_UNITS["KiB"]
    if 0 < (capacity_bytes := _capacity_bytes(values)) < scratchpads_bytes / _BINARY_OVER_DECIMAL:
        yield (
            f"the scratchpads hold {scratchpads_bytes / 2**20:,.0f} MiB, which is more than the memory's "
            f"{capacity_bytes / 2**20:,.0f} MiB. The capacity of an SRAM memory includes them."
        )


def _capacity_bytes(values: Mapping[str, Any]) -> float:
    return next((values[key] * size for key, size in _CAPACITIES.items() if key in values), 0.0)


def _sheet(values: Mapping[str, Any]) -> DataSheet:
    def own_key(key: str) -> str:
        return "memory.capacity" if key in _CAPACITIES else key.replace("bf16", "fp16")

    tflops = {own_key(key).removeprefix("tflops."): each for key, each in values.items() if key.startswith("tflops.")}
    memory = None
    if "memory.type" in values:
        standard = None if values["memory.type"] == SRAM else read_standard(values["memory.type"])
        capacity_gb = round(_capacity_bytes(values)) / 1e9
        memory = Memory(standard, capacity_gb, values.get("memory.bandwidth_gb_s"), values.get("memory.stacks"))
    return DataSheet(
        **{key: value for key, value in values.items() if "." not in key and key not in _KEY_LISTS},
        tflops=tflops,
        memory=memory,
        assumed=frozenset(map(own_key, values.get("assumed", ()))),
        derived=frozenset(map(own_key, values.get("derived", ()))),
        die_links=read_die_links(),
    )
