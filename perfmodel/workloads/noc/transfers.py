"""A list of NoC transfers, as columns, and their routes on a chip."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from perfmodel.components import torus
from perfmodel.components.floorplan import Floorplan, Tile
from perfmodel.errors import located
from perfmodel.workloads.noc.routed import Traffic

OPS = ("write", "read", "posted_write", "inline_write", "atomic")
MECHANISMS = ("unicast", "multicast", "multicast_reserved", "multicast_unreserved", "multicast_linked")
ROUTE_COLUMNS = ("noc", "op", "mechanism", "src_x", "src_y", "dst_x", "dst_y", "dst_x2", "dst_y2")
"""`src` issues the request and `dst` is the remote tile, so a read's data flows from `dst`. `op` and `mechanism` are
positions in their lists, and `dst_x2` and `dst_y2` a multicast rectangle's other corner."""


class Transfers:
    """Static: two lists with the same contents are equal, and share compiled code.

    Beside `ROUTE_COLUMNS` there are `txn_bytes`, `txns`, and `number`, by which a message names the transfer.
    """

    def __init__(self, columns: Mapping[str, np.ndarray], place: str, noun: str, notes: tuple[str, ...] = ()) -> None:
        self.columns, self.place, self.noun, self.notes = dict(columns), place, noun, notes
        digest = hashlib.sha256()
        for values in self.columns.values():
            digest.update(values.tobytes())
        self._digest = digest.hexdigest()

    def __len__(self) -> int:
        return len(self.columns["noc"])

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Transfers) and self._digest == other._digest

    def __repr__(self) -> str:
        return f"Transfers({len(self)}, sha256={self._digest})"

    @property
    def size_bytes(self) -> np.ndarray:
        return self.columns["txn_bytes"].astype(float) * self.columns["txns"]


class Way(NamedTuple):
    """What all transfers with the same `ROUTE_COLUMNS` have in common."""

    routes: list[np.ndarray]
    """The data's route to each receiver."""
    places: np.ndarray
    hops: int
    """Until the response is back or, for a posted write, until the data arrives."""
    depth: int
    controller: int
    """-1 unless the remote tile is DRAM."""


def ways_of(transfers: Transfers, plan: Floorplan, coordinates: str) -> tuple[list[Way], np.ndarray]:
    """The distinct ways, and which of them each transfer takes. The first transfer with a bad tile is named."""
    numbers: dict[tuple[int, ...], int] = {}
    keys = zip(*(transfers.columns[name].tolist() for name in ROUTE_COLUMNS), strict=True)
    way_of = np.fromiter((numbers.setdefault(key, len(numbers)) for key in keys), np.int32, len(transfers))
    ways = []
    for key, first in zip(numbers, np.unique(way_of, return_index=True)[1], strict=True):
        with located(f"{transfers.place}: {transfers.noun} {transfers.columns['number'][first]}"):
            ways.append(_way(plan, coordinates, *key))
    return ways, way_of


def per_transfer(ways: list[Way], way_of: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each transfer's hops, depth and controller."""
    hops, depth, controller = np.array([(way.hops, way.depth, way.controller) for way in ways])[way_of].T
    return hops, depth, controller


def traffic_of(transfers: Transfers, plan: Floorplan, coordinates: str, scale: float) -> Traffic:
    ways, way_of = ways_of(transfers, plan, coordinates)
    places, controllers = np.zeros(np.prod(torus.shape(plan.size))), np.zeros(len(plan.dram_controllers) + 1)
    for way, size_bytes in zip(ways, np.bincount(way_of, transfers.size_bytes * scale), strict=True):
        places[way.places] += size_bytes
        controllers[way.controller] += size_bytes
    return Traffic(places.reshape(torus.shape(plan.size)), controllers[:-1])


def _way(plan: Floorplan, coordinates: str, noc: int, op_number: int, mechanism_number: int, *ends: int) -> Way:
    op, mechanism, size = OPS[op_number], MECHANISMS[mechanism_number], plan.size
    issuer = plan.raw((ends[0], ends[1]), coordinates)
    remotes: list[Tile]
    if mechanism == "unicast":
        remotes = [plan.raw((ends[2], ends[3]), coordinates)]
    else:
        remotes = plan.receivers(*(plan.raw((ends[at], ends[at + 1]), coordinates, routed_to=False) for at in (2, 4)))
    routes = [torus.route(size, noc, *((remote, issuer) if op == "read" else (issuer, remote))) for remote in remotes]
    depth = max(len(route) for route in routes) - 2
    hops = depth if op == "posted_write" else max(torus.round_trip_hops(size, issuer, remote) for remote in remotes)
    places = routes[0] if len(routes) == 1 else np.unique(np.concatenate(routes))
    return Way(routes, places, hops, depth, plan.controller_of.get(remotes[0], -1))
