"""Which tile sits at which router of a chip's tori, and the three ways of naming it. None of this is traced."""

from dataclasses import dataclass
from functools import cached_property

from perfmodel.core.errors import InputError

Tile = tuple[int, int]
"""x and y in raw NoC 0 coordinates."""

TILE_KINDS = {
    "T": "Tensix",
    "D": "DRAM",
    "E": "Ethernet",
    "P": "PCIe",
    "C": "CPU",
    "A": "ARC",
    "S": "security",
    ".": "router",
}
COORDINATES = ("raw", "logical", "translated")
ETHERNET = -2
"""In any coordinates, `(ETHERNET, channel)` names the tile of that Ethernet channel."""
_TRANSLATED_DRAM_ROWS = 12


@dataclass(frozen=True)
class Floorplan:
    """A harvested tile is fused off, but its router still routes."""

    tiles: tuple[str, ...]
    """A letter of `TILE_KINDS` for each router, row by row."""
    dram_controllers: tuple[tuple[Tile, ...], ...] = ()
    """The tiles that share each controller's bandwidth."""
    dram_banks: tuple[tuple[Tile, Tile], ...] = ()
    """The tile that software addresses for each bank, on NoC 0 and on NoC 1."""
    harvested_columns: tuple[int, ...] = ()
    harvested_rows: tuple[int, ...] = ()
    harvested_controllers: tuple[int, ...] = ()
    translated_origin: tuple[int, ...] = ()
    """Where the first Tensix tile appears in translated coordinates. If empty, live columns close up in place."""
    ethernet_channels: tuple[Tile, ...] = ()
    """The tile of each channel. Unless all of them are Ethernet tiles, channels count those row by row."""

    @property
    def size(self) -> Tile:
        return len(self.tiles[0]), len(self.tiles)

    def kind(self, tile: Tile) -> str:
        return self.tiles[tile[1]][tile[0]]

    @cached_property
    def controller_of(self) -> dict[Tile, int]:
        return {tile: number for number, tiles in enumerate(self.dram_controllers) for tile in tiles}

    @cached_property
    def live_banks(self) -> list[tuple[Tile, Tile]]:
        return [bank for bank in self.dram_banks if not self.is_harvested(bank[0])]

    @cached_property
    def _tensix_lines(self) -> tuple[list[int], list[int]]:
        tensix = [(x, y) for y, row in enumerate(self.tiles) for x, letter in enumerate(row) if letter == "T"]
        return sorted({x for x, _ in tensix}), sorted({y for _, y in tensix})

    @cached_property
    def live_lines(self) -> tuple[list[int], list[int]]:
        """The raw column of each logical x, and the raw row of each logical y."""
        columns, rows = self._tensix_lines
        return [x for x in columns if x not in self.harvested_columns], [
            y for y in rows if y not in self.harvested_rows
        ]

    @property
    def live_controllers(self) -> int:
        return len(self.dram_controllers) - len(self.harvested_controllers)

    def is_harvested(self, tile: Tile) -> bool:
        if self.kind(tile) == "T":
            return tile[0] in self.harvested_columns or tile[1] in self.harvested_rows
        return self.controller_of.get(tile) in self.harvested_controllers

    def raw(self, tile: Tile, coordinates: str = "raw", *, routed_to: bool = True) -> Tile:
        """A tile's raw place. With `routed_to`, it must be one that can send and receive."""
        place = tile
        if tile[0] == ETHERNET:
            place = self._ethernet_tile(tile[1])
        elif coordinates == "logical":
            place = self._from_logical(tile, f"logical tile {tile}")
        elif coordinates == "translated":
            place = self._from_translated(tile)
        if not all(0 <= each < side for each, side in zip(place, self.size, strict=True)):
            raise InputError(f"tile {tile} is off the grid, which is {self.size[0]} x {self.size[1]}.")
        if routed_to and self.is_harvested(place):
            raise InputError(f"tile {tile} is harvested on this chip.")
        if routed_to and self.kind(place) == ".":
            raise InputError(f"tile {tile} is only a router, with nothing to send or receive.")
        return place

    def receivers(self, corner: Tile, other: Tile) -> list[Tile]:
        """The live Tensix tiles of a multicast rectangle, given by two opposite raw corners."""
        columns, rows = (range(min(ends), max(ends) + 1) for ends in zip(corner, other, strict=True))
        tiles = [(x, y) for y in rows for x in columns if self.kind((x, y)) == "T" and not self.is_harvested((x, y))]
        if not tiles:
            raise InputError(f"the multicast rectangle from {corner} to {other} holds no live Tensix tile.")
        return tiles

    def _ethernet_tile(self, channel: int) -> Tile:
        tiles = [(x, y) for y, row in enumerate(self.tiles) for x, letter in enumerate(row) if letter == "E"]
        if self.ethernet_channels and set(self.ethernet_channels) <= set(tiles):
            tiles = list(self.ethernet_channels)
        if not 0 <= channel < len(tiles):
            raise InputError(f"there is no Ethernet channel {channel}: this chip has {len(tiles)}.")
        return tiles[channel]

    def _from_logical(self, tile: Tile, name: str) -> Tile:
        columns, rows = self.live_lines
        if not (0 <= tile[0] < len(columns) and 0 <= tile[1] < len(rows)):
            raise InputError(f"{name} is off the grid of live Tensix tiles, which is {len(columns)} x {len(rows)}.")
        return columns[tile[0]], rows[tile[1]]

    def _from_translated(self, tile: Tile) -> Tile:
        """Harvested lines come last. Without an origin, DRAM tiles follow the grid, four controllers to a column."""
        (x, y), (width, height) = tile, self.size
        if self.translated_origin:
            shifted = x - self.translated_origin[0], y - self.translated_origin[1]
            return self._from_logical(shifted, f"translated tile {tile}") if min(shifted) >= 0 else tile
        if x >= width and y >= height:
            live = [tile for tiles in self.dram_controllers for tile in tiles if not self.is_harvested(tile)]
            number = (x - width) * _TRANSLATED_DRAM_ROWS + y - height
            return live[number] if number < len(live) and y - height < _TRANSLATED_DRAM_ROWS else tile
        columns, rows = self._tensix_lines
        if x not in columns or y not in rows:
            return tile
        live_columns, live_rows = self.live_lines
        return (
            [*live_columns, *sorted(self.harvested_columns)][columns.index(x)],
            [*live_rows, *sorted(self.harvested_rows)][rows.index(y)],
        )
