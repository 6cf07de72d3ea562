"""Draws a chip's grid with each link's load, for each NoC."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.text import Text

from perfmodel.report import units

_ARROWS = ((">", "v"), ("<", "^"))


def print_noc_loads(out: Console, report: Mapping[str, Any]) -> None:
    busiest, tiles = report["busiest"], report["tiles"]
    out.print(f"\nBusiest: {busiest['name']}, carrying {units.percent(busiest['load'])} of its raw rate", style="bold")
    for number, loads in enumerate(report["noc_loads"]):
        if not any(map(any, loads["sending"])):
            out.print(f"\nNoC {number} is idle.")
            continue
        out.print(f"\nNoC {number}: each link's load in percent. The last column and row wrap around to the first.")
        out.print("   " + "".join(f"{x:<5}" for x in range(len(tiles[0]))), soft_wrap=True)
        for y, row in enumerate(tiles):
            # NoC 1's links lead back, so the one drawn after a tile leaves the next tile.
            along = [_link(loads["x_links"][y][(x + number) % len(row)], _ARROWS[number][0]) for x in range(len(row))]
            down = [_link(load, _ARROWS[number][1]) for load in loads["y_links"][(y + number) % len(tiles)]]
            out.print(
                Text.assemble(f"{y:>2} ", *(Text(tile) + link for tile, link in zip(row, along, strict=True))),
                soft_wrap=True,
            )
            out.print(Text.assemble("   ", *(link + " " for link in down)), soft_wrap=True)
    out.print(", ".join(f"{letter} {name}" for letter, name in report["tile_kinds"].items()))


def _link(load: float, arrow: str) -> Text:
    words = f"{arrow}{max(round(100 * load), 1)}" if load > 0 else ""
    return Text(f"{words:<4}"[:4], style="bold red" if load > 0.7 else "yellow" if load > 0.35 else "")
