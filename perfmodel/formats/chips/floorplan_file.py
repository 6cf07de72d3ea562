"""Reads a floorplan: the `[floorplan]` of a chip file, or a tt-metal SoC descriptor."""

import dataclasses
import re
from pathlib import Path
from typing import Any

from perfmodel.components.floorplan import TILE_KINDS, Floorplan, Tile
from perfmodel.core.errors import InputError, located, quoted, unknown_name
from perfmodel.formats.documents import DEEPEST_NESTING, as_table, decoded, read_bytes, too_deep
from perfmodel.formats.typed_entries import read_typed

LONGEST_SIDE = 64
_PRESETS = {"blackhole": "blackhole", "wormhole": "wormhole", "wormhole_b0": "wormhole"}
_LETTERS = {"functional_workers": "T", "eth": "E", "pcie": "P", "l2cpu": "C", "arc": "A", "security": "S"}


def read_floorplan(table: object, base: Floorplan | None) -> Floorplan:
    """Keys that the table leaves out are the base's."""
    with located("[floorplan]"):
        plan: Floorplan = read_typed("floorplan", floorplan_table(base) | as_table("it", table), Floorplan)
        if not (
            0 < len(plan.tiles) <= LONGEST_SIDE
            and 0 < len(plan.tiles[0]) <= LONGEST_SIDE
            and len(set(map(len, plan.tiles))) == 1
        ):
            raise InputError(f"tiles must be rows of equal length, up to {LONGEST_SIDE} each way.")
        if strange := set("".join(plan.tiles)) - TILE_KINDS.keys():
            raise unknown_name("tile letter", min(strange), TILE_KINDS)
        for tile in plan.controller_of:
            if plan.kind(plan.raw(tile, routed_to=False)) != "D":
                raise InputError(f"dram_controllers names {tile}, which is no DRAM tile.")
        if strays := [tile for bank in plan.dram_banks for tile in bank if tile not in plan.controller_of]:
            raise InputError(f"dram_banks names {strays[0]}, which belongs to no controller.")
        known = (
            *dataclasses.replace(plan, harvested_columns=(), harvested_rows=()).live_lines,
            range(len(plan.dram_controllers)),
        )
        for name, allowed in zip(("columns", "rows", "controllers"), known, strict=True):
            given = getattr(plan, f"harvested_{name}")
            if not set(given) <= set(allowed) or len(set(given)) < len(given):
                raise InputError(f"harvested_{name} must be distinct ones of {', '.join(map(str, allowed))}.")
        if len(plan.translated_origin) not in (0, 2):
            raise InputError("translated_origin must be [x, y].")
        return plan


def floorplan_table(plan: Floorplan | None) -> dict[str, Any]:
    def listed(value: Any) -> Any:
        return [listed(each) for each in value] if isinstance(value, tuple) else value

    return {} if plan is None else {name: listed(value) for name, value in dataclasses.asdict(plan).items()}


def descriptor_as_chip(path: Path) -> dict[str, Any]:
    """The contents of an equivalent chip file. The preset of its `arch_name` gives the rates."""
    with located(path):
        document = _yaml_table(decoded(read_bytes(path, 2**20)))
        if missing := [key for key in ("arch_name", "grid", "functional_workers", "dram") if key not in document]:
            raise InputError(f"lacks {', '.join(missing)}. Is it a tt-metal SoC descriptor?")
        if (arch := _text(document["arch_name"]).lower()) not in _PRESETS:
            raise unknown_name("arch_name", arch, _PRESETS)
        width, height = (
            _number(key, as_table("grid", document["grid"]).get(key), LONGEST_SIDE) for key in ("x_size", "y_size")
        )
        controllers = [_tiles("dram", each) for each in _list("dram", document["dram"])[:LONGEST_SIDE]]
        harvested = _tiles("harvested_workers", document.get("harvested_workers") or [])
        placed = [(tile, letter) for key, letter in _LETTERS.items() for tile in _tiles(key, document.get(key) or [])]
        letters: dict[Tile, str] = dict.fromkeys(harvested, "T")
        for tile, letter in [*placed, *((tile, "D") for tiles in controllers for tile in tiles)]:
            if tile[0] >= width or tile[1] >= height or letters.setdefault(tile, letter) != letter:
                raise InputError(
                    f"tile {tile[0]}-{tile[1]} is off the {width} x {height} grid, or is listed as two kinds."
                )
        live = {tile for tile, letter in letters.items() if letter == "T"} - set(harvested)
        columns, rows = ({tile[side] for tile in harvested} - {tile[side] for tile in live} for side in (0, 1))
        if not live or not all(controllers) or any(x not in columns and y not in rows for x, y in harvested):
            raise InputError(
                "it needs live workers and a tile for each DRAM group, and harvesting must take whole lines."
            )
        plan = {
            "tiles": ["".join(letters.get((x, y), ".") for x in range(width)) for y in range(height)],
            "dram_controllers": [[list(tile) for tile in tiles] for tiles in controllers],
            "harvested_columns": sorted(columns),
            "harvested_rows": sorted(rows),
            "harvested_controllers": [],
            "ethernet_channels": [list(tile) for tile, letter in placed if letter == "E"],
        }
        if "dram_views" in document:
            plan["dram_banks"] = [
                _bank(view, controllers) for view in _list("dram_views", document["dram_views"])[:256]
            ]
        figures = {
            "noc.columns": width,
            "noc.rows": height,
            "compute.cores": len(live),
            "dram.stacks": len(controllers),
        }
        if "worker_l1_size" in document:
            figures["sram.scratchpad_mib"] = _number("worker_l1_size", document["worker_l1_size"], 2**36) / 2**20  # type: ignore[assignment]
        entries = {
            name: {"value": value, "source": "published", "note": "the SoC descriptor"}
            for name, value in figures.items()
        }
        return {"base": _PRESETS[arch], "floorplan": plan, **entries}


def _bank(view: object, controllers: list[list[Tile]]) -> list[list[int]]:
    """Return the tile that workers address on each NoC. Current firmware uses the relocated ones."""
    entries = as_table("each of dram_views", view)
    key = next((each for each in ("relocated_worker_endpoint", "worker_endpoint") if each in entries), None)
    if key is None or "channel" not in entries:
        raise InputError("each of dram_views needs a channel and a worker_endpoint.")
    tiles = controllers[_place("channel", entries["channel"], len(controllers))]
    places = entries[key] if isinstance(entries[key], list) else [entries[key]] * 2
    if len(places) != 2:
        raise InputError(f"{key} in dram_views must be one place, or one for each of the two NoCs.")
    return [list(tiles[_place(key, each, len(tiles))]) for each in places]


def _place(key: str, value: object, count: int) -> int:
    if _text(value) not in map(str, range(count)):
        raise InputError(
            f"{key} in dram_views must be a whole number from 0 to {count - 1}, not {quoted(_text(value))}."
        )
    return int(_text(value))


def with_banks(table: dict[str, Any], base: Floorplan | None) -> dict[str, Any]:
    """New controllers without banks keep the base's if those still fit, and else get one bank on each first tile."""
    if "dram_banks" in table or base is None or not isinstance(controllers := table.get("dram_controllers"), list):
        return table
    if controllers == floorplan_table(base)["dram_controllers"]:
        return table
    return table | {"dram_banks": [[tiles[0], tiles[0]] for tiles in controllers if isinstance(tiles, list) and tiles]}


def _yaml_table(text: str) -> dict[str, Any]:
    import yaml

    try:
        depth = 0
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > DEEPEST_NESTING:
                raise too_deep()
        # Every scalar stays text, so that YAML's own rules cannot turn a tile such as 1-10 into anything else.
        document = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"not valid YAML: {' '.join(str(error).split())}.") from None
    if not isinstance(document, dict):
        raise InputError("does not hold names and values. Is it a tt-metal SoC descriptor?")
    return document


def _text(value: object) -> str:
    """Never the repr of a list, which aliases could make enormous."""
    return value if isinstance(value, str) else f"a {type(value).__name__}"


def _list(key: str, value: object) -> list[Any]:
    if not isinstance(value, list):
        raise InputError(f"{key} must be a list.")
    return value


def _number(key: str, value: object, most: int) -> int:
    if not (re.fullmatch(r"[0-9]{1,12}", _text(value)) and 0 < int(_text(value)) <= most):
        raise InputError(f"{key} must be a whole number from 1 to {most}, not {quoted(_text(value))}.")
    return int(_text(value))


def _tiles(key: str, value: object) -> list[Tile]:
    matches = [(each, re.fullmatch(r"([0-9]{1,4})-([0-9]{1,4})", _text(each))) for each in _list(key, value)]
    if bad := [each for each, match in matches if not match]:
        raise InputError(f"{key} holds {quoted(_text(bad[0]))}, which is not a tile written as x-y.")
    return [(int(match[1]), int(match[2])) for _, match in matches if match]
