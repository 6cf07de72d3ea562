"""Reads the JSON of Tenstorrent's NoC profiler. Events are taken as they are parsed, to keep memory small."""

import json
import re
from array import array
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from perfmodel.components.floorplan import ETHERNET, Tile
from perfmodel.core.errors import InputError, did_you_mean, located, quoted
from perfmodel.formats.documents import decoded, find, read_bytes
from perfmodel.workloads.noc.transfers import MECHANISMS, OPS, ROUTE_COLUMNS, Transfers

LARGEST_TRACE_BYTES = 512 * 2**20
_COLUMNS = (*ROUTE_COLUMNS, "txn_bytes", "time", "processor", "barriers", "number")
_NOCS = {"NOC_0": 0, "NOC_1": 1}
_RECTANGLE = ("mcast_start_x", "mcast_start_y", "mcast_end_x", "mcast_end_y")
_WORD_BYTES = 4
_CAPPED_BYTES = 255 * 32
"""The profiler keeps a size in eight bits, as a count of 32-byte chunks."""
_FABRIC = "Events that go to other chips count only as far as this chip's Ethernet tile"
_NO_CHANNEL = "Fabric events that name no Ethernet channel are sent to channel 0"
_NO_RECTANGLE = "Multicasts of which the profiler recorded one corner are timed as writes to that tile"
_EMPTY = "Transfers of no bytes are skipped"
_UNSUPPORTED = "Events that the profiler could not describe are skipped"
_CAPPED = f"{_CAPPED_BYTES:,} bytes is the profiler's cap on a size, so transfers of that size may have been longer"
# The first pattern that matches a type gives its role.
_ROLES = {
    r"(READ|WRITE|ATOMIC|FULL)_BARRIER(_START|_WITH_TRID)?|WRITE_FLUSH(_WITH_TRID)?": "barrier",
    r"(READ|WRITE|ATOMIC|FULL)_BARRIER_END|SEMAPHORE_WAIT|(READ|WRITE)_SET_TRID": "nothing",
    r"FABRIC_ROUTING_FIELDS(_[12]D)?": "nothing",
    r"UNDEF|UNSUPPORTED": "unsupported",
    r"(READ|WRITE)(_[A-Z]+)*_SET_STATE": "set state",
    r"(READ|WRITE)(_[A-Z]+)*_WITH_STATE(_AND_TRID)?": "with state",
    r"READ|WRITE_?|WRITE_WITH_TRID|WRITE_MULTICAST": "transfer",
    r"WRITE_INLINE|SEMAPHORE_[A-Z_]+": "word",
    r"FABRIC_[A-Z_]+": "fabric",
}
_COMMON_TYPES = ["READ", "WRITE", "WRITE_MULTICAST", "READ_BARRIER_START", "WRITE_BARRIER_START", "SEMAPHORE_INC"]


def load_trace(source: object, beside: Path) -> Transfers:
    """Events count from 1, in the file's order."""
    path, reader = find("trace", source, {}, beside), _Reader()
    with located(path):
        text = decoded(read_bytes(path, LARGEST_TRACE_BYTES))
        try:
            events = json.loads(text, object_hook=reader.take)
        except InputError as error:
            raise InputError(f"event {reader.events}: {error}") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"event {reader.events + 1} is cut off or is not valid JSON: {error}.") from None
        if not isinstance(events, list) or events.count(reader) != len(events):
            raise InputError("a trace is one flat JSON array of events, each an object.")
        return reader.transfers(str(path))


@lru_cache(maxsize=256)
def _role(kind: str) -> str:
    for pattern, role in _ROLES.items():
        if re.fullmatch(pattern, kind):
            return role
    raise InputError(f"unknown event type {quoted(kind)}.{did_you_mean(kind, _COMMON_TYPES)}")


def _whole(event: dict[str, Any], key: str, default: int | None = None) -> int:
    value = event.get(key, default)
    if type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is not int or not -1 <= value < 2**62:
        raise InputError(f"{key} must be a whole number, not {quoted(value)}." if key in event else f"it has no {key}.")
    return value


def _noc(event: dict[str, Any]) -> int:
    if (noc := _NOCS.get(str(event.get("noc")))) is None:
        raise InputError(f"noc must be NOC_0 or NOC_1, not {quoted(event.get('noc'))}.")
    return noc


def _inner(event: dict[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(value := event.get(key, {}), dict):
        raise InputError(f"{key} must be an object, not {quoted(value)}.")
    return value


class _Reader:
    def __init__(self) -> None:
        self.events = 0
        self._values = array("q")
        self._first_time = 2**62
        self._processors: dict[tuple[Tile, str], int] = {}
        self._last_transfer: dict[int, int] = {}
        self._states: dict[tuple[int, bool, str], dict[str, Any]] = {}
        self._device: object = None
        self._noted: Counter[str] = Counter()

    def take(self, event: dict[str, Any]) -> object:
        """An object inside an event, such as a fabric's details, has none of an event's keys and stays as it is."""
        if not any(key in event for key in ("type", "zone", "timestamp", "sx")):
            return event
        self.events += 1
        time = _whole(event, "timestamp")
        self._first_time = min(self._first_time, time)
        device = event.get("src_device_id", self._device)
        if self._device not in (None, device):
            raise InputError(
                f"it is from device {quoted(device)}, but earlier ones from {quoted(self._device)}. Keep one device."
            )
        self._device = device
        if "type" in event or "zone" not in event:
            if not isinstance(kind := event.get("type"), str):
                raise InputError("it has neither a type nor a zone.")
            self._act(event, kind, time)
        return self

    def _act(self, event: dict[str, Any], kind: str, time: int) -> None:
        role, issuer = _role(kind), (_whole(event, "sx"), _whole(event, "sy"))
        processor, reading = self._processor(issuer, str(event.get("proc")).strip().upper()), kind.startswith("READ")
        state = processor, reading, str(event.get("noc"))
        if role == "barrier":
            if processor in self._last_transfer:
                self._values[self._last_transfer[processor] + _COLUMNS.index("barriers")] = 1
        elif role == "unsupported":
            self._noted[_UNSUPPORTED] += 1
        elif role == "set state":
            self._states[state] = event
        elif role == "with state":
            if state not in self._states:
                raise InputError(f"{kind} has no earlier SET_STATE on its processor and NoC.")
            sized = event if _whole(event, "num_bytes", 0) > 0 else self._states[state]
            op, ends = "read" if reading else "write", self._ends(self._states[state], kind)
            self._add(processor, _noc(event), op, issuer, ends, _whole(sized, "num_bytes", 0), time)
        elif role == "fabric":
            self._leave_chip(event, processor, issuer, time)
        elif role == "transfer":
            op = "read" if reading else "posted_write" if event.get("posted") else "write"
            self._add(processor, _noc(event), op, issuer, self._ends(event, kind), _whole(event, "num_bytes"), time)
        elif role == "word" and min(ends := self._ends(event, kind, missing=-1)) >= 0:
            size_bytes = max(_whole(event, "num_bytes", 0), _WORD_BYTES)
            self._add(processor, _noc(event), "write", issuer, ends, size_bytes, time)

    def _processor(self, tile: Tile, name: str) -> int:
        return self._processors.setdefault((tile, name), len(self._processors))

    def _ends(self, event: dict[str, Any], kind: str, missing: int | None = None) -> tuple[int, ...]:
        """Return the remote tile, or the two corners of a multicast. A semaphore's multicast may lack the second."""
        if "MULTICAST" in kind:
            if _RECTANGLE[0] in event or "dx" not in event:
                return tuple(_whole(event, key, missing) for key in _RECTANGLE)
            self._noted[_NO_RECTANGLE] += 1
        return _whole(event, "dx", missing), _whole(event, "dy", missing)

    def _leave_chip(self, event: dict[str, Any], processor: int, issuer: Tile, time: int) -> None:
        """Add the write to an Ethernet tile. The event's `dx`, `dy` and `dst` are tiles of another chip.

        A packet may first go to a multiplexer on a Tensix tile, whose own write the profiler folds into this event.
        """
        send, size_bytes = _inner(event, "fabric_send"), max(_whole(event, "num_bytes", 0), _WORD_BYTES)
        self._noted.update([_FABRIC] if "eth_chan" in send else [_FABRIC, _NO_CHANNEL])
        noc = _noc(event)
        if multiplexer := _inner(send, "fabric_mux"):
            tile = _whole(multiplexer, "x"), _whole(multiplexer, "y")
            self._add(processor, noc, "write", issuer, tile, size_bytes, time)
            processor, noc, issuer = self._processor(tile, "multiplexer"), _noc(multiplexer), tile
        self._add(processor, noc, "write", issuer, (ETHERNET, _whole(send, "eth_chan", 0)), size_bytes, time)

    def _add(
        self, processor: int, noc: int, op: str, issuer: Tile, ends: tuple[int, ...], size_bytes: int, time: int
    ) -> None:
        if size_bytes < 0:
            raise InputError(f"num_bytes must not be negative, but it is {size_bytes}.")
        if size_bytes == 0:
            self._noted[_EMPTY] += 1
            return
        if size_bytes == _CAPPED_BYTES:
            self._noted[_CAPPED] += 1
        mechanism, corners = ("unicast", ends * 2) if len(ends) == 2 else ("multicast", ends)
        route = noc, OPS.index(op), MECHANISMS.index(mechanism), *issuer, *corners
        self._last_transfer[processor] = len(self._values)
        self._values.extend((*route, size_bytes, time, processor, 0, self.events))

    def transfers(self, place: str) -> Transfers:
        if not self._values:
            raise InputError(f"none of its {self.events} events moves any data.")
        columns = dict(zip(_COLUMNS, np.frombuffer(self._values, np.int64).reshape(-1, len(_COLUMNS)).T, strict=True))
        columns |= {"time": columns["time"] - self._first_time, "txns": np.ones(len(columns["noc"]), np.int8)}
        notes = tuple(f"{note} ({count:,} in this trace)." for note, count in self._noted.items())
        return Transfers(columns, place, "event", notes)
