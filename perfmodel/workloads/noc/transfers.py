"""A list of NoC transfers, as columns, and their routes on a chip."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from perfmodel.components import torus
from perfmodel.components.floorplan import Floorplan, Tile
from perfmodel.core.errors import located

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

    turns: np.ndarray
    """The data's route or tree, as in `torus.turns`."""
    noc: int
    op: str
    mechanism: str
    issuer: Tile
    remote: Tile
    """Of a multicast, the first receiver."""
    receivers: int
    hops: int
    """Until the response is back or, for a posted write, until the data arrives."""
    depth: int
    crossing_acks: int
    """The most acknowledgements of a multicast that come back over one link of its tree."""


class Routes(NamedTuple):
    """Transfers on a chip. Each array has an entry for each transfer."""

    ways: list[Way]
    way: np.ndarray
    processor: np.ndarray
    txns: np.ndarray
    size_bytes: np.ndarray


def way_between(size: Tile, noc: int, op: str, mechanism: str, issuer: Tile, remotes: Sequence[Tile]) -> Way:
    """Route a transfer between raw tiles."""
    ends = [(remote, issuer) if op == "read" else (issuer, remote) for remote in remotes]
    routes = [torus.turns(size, noc, *pair) for pair in ends]
    turns, depth, crossing_acks = routes[0], max(map(len, routes)) - 2, 0
    if len(routes) > 1:
        turns = np.unique(np.concatenate(routes))
        acks = torus.loads(size, (torus.route(size, noc, remote, issuer) for remote in remotes))
        acks[:, torus.SENDING :] = 0
        crossing_acks = int(acks.ravel()[turns // torus.KINDS].max())
    hops = depth if op == "posted_write" else max(torus.round_trip_hops(size, issuer, remote) for remote in remotes)
    return Way(turns, noc, op, mechanism, issuer, remotes[0], len(remotes), hops, depth, crossing_acks)


@lru_cache(maxsize=2)
def routes_of(transfers: Transfers, plan: Floorplan, coordinates: str) -> Routes:
    """Route every transfer, and name the first with a bad tile.

    Without a column `processor`, each tile has one processor for each NoC.
    """
    columns, numbers = transfers.columns, dict[tuple[int, ...], int]()
    keys = zip(*(columns[name].tolist() for name in ROUTE_COLUMNS), strict=True)
    way_of = np.fromiter((numbers.setdefault(key, len(numbers)) for key in keys), np.int32, len(transfers))
    ways = []
    for key, first in zip(numbers, np.unique(way_of, return_index=True)[1], strict=True):
        with located(f"{transfers.place}: {transfers.noun} {columns['number'][first]}"):
            ways.append(_way(plan, coordinates, *key))
    if (processor := columns.get("processor")) is None:
        issuers = np.c_[columns["src_x"], columns["src_y"], columns["noc"]]
        processor = np.unique(issuers, axis=0, return_inverse=True)[1].ravel()
    return Routes(ways, way_of, processor, columns["txns"].astype(float), transfers.size_bytes)


def _way(plan: Floorplan, coordinates: str, noc: int, op_number: int, mechanism_number: int, *ends: int) -> Way:
    issuer, mechanism = plan.raw((ends[0], ends[1]), coordinates), MECHANISMS[mechanism_number]
    if mechanism == "unicast":
        remotes = [plan.raw((ends[2], ends[3]), coordinates)]
    else:
        remotes = plan.receivers(*(plan.raw((ends[at], ends[at + 1]), coordinates, routed_to=False) for at in (2, 4)))
    return way_between(plan.size, noc, OPS[op_number], mechanism, issuer, remotes)
