"""Reads the tracks and slices of a Perfetto protobuf, however its writer named and timed them."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from perfmodel.core.errors import InputError, quoted

LARGEST_TRACE_BYTES = 2**29
_DEEPEST_TRACKS = 64
_TRACK_EVENT_PHASES = {1: "B", 2: "E"}

TrackKey = int | tuple[str, int]
"""A uuid, or a thread or process by its number."""


class RawSlice(NamedTuple):
    track: tuple[str, ...]
    """Names from the top group down."""
    name: str
    start_ns: int
    end_ns: int
    annotations: tuple[tuple[str, str], ...]


class _Event(NamedTuple):
    time_ns: int
    phase: str
    name: str
    annotations: tuple[tuple[str, str], ...]
    duration_ns: int


@dataclass
class _Sequence:
    """What one writer's packets may take from its earlier ones."""

    names: dict[tuple[str, int], str] = field(default_factory=dict)
    defaults: Any = None
    thread: TrackKey | None = None
    thread_time_us: int = 0
    clocks: dict[int, Any] = field(default_factory=dict)
    elapsed: dict[int, int] = field(default_factory=dict)
    """For each clock of its own, its description, and its count since the snapshot."""
    snapshot_ns: int = 0


def read_slices(data: bytes) -> list[RawSlice]:
    reader = _Reader()
    for packet in _packets(_inflated(data, zlib.MAX_WBITS | 16) if data.startswith(b"\x1f\x8b") else data):
        reader.take(packet)
    return [each for key, events in reader.events.items() for each in _paired(reader.path(key), events)]


def _packets(data: bytes, *, nested: bool = False) -> Iterator[Any]:
    from google.protobuf.message import DecodeError
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

    try:
        packets = Trace.FromString(data).packet
    except DecodeError:
        kind = "JSON, not" if data.lstrip()[:1] in (b"{", b"[") else "cut short, damaged or not"
        raise InputError(f"is {kind} a Perfetto protobuf. Give the profiler's whole .pb file.") from None
    room_bytes = LARGEST_TRACE_BYTES
    for packet in packets:
        if packet.compressed_packets and not nested:
            inner = _inflated(packet.compressed_packets, zlib.MAX_WBITS, room_bytes)
            room_bytes -= len(inner)
            yield from _packets(inner, nested=True)
        else:
            yield packet


def _inflated(data: bytes, format_bits: int, room_bytes: int = LARGEST_TRACE_BYTES) -> bytes:
    inflater = zlib.decompressobj(format_bits)
    try:
        whole = inflater.decompress(data, room_bytes + 1)
    except zlib.error as error:
        raise InputError(f"its compressed data is damaged: {error}.") from None
    if len(whole) > room_bytes:
        raise InputError(f"unpacks to more than the limit of {LARGEST_TRACE_BYTES // 2**20} MiB.")
    if not inflater.eof:
        raise InputError("its compressed data is cut short.")
    return whole


class _Reader:
    def __init__(self) -> None:
        self.events: dict[TrackKey, list[_Event]] = defaultdict(list)
        self._names: dict[TrackKey, str] = {}
        self._parents: dict[TrackKey, TrackKey] = {}
        self._aliases: dict[TrackKey, TrackKey] = {}
        self._sequences: dict[int, _Sequence] = defaultdict(_Sequence)

    def take(self, packet: Any) -> None:
        if packet.incremental_state_cleared or packet.sequence_flags & packet.SEQ_INCREMENTAL_STATE_CLEARED:
            self._sequences[packet.trusted_packet_sequence_id].names.clear()
        state = self._sequences[packet.trusted_packet_sequence_id]
        if packet.HasField("trace_packet_defaults"):
            state.defaults = packet.trace_packet_defaults
        if packet.HasField("interned_data"):
            for table in ("event_names", "debug_annotation_names", "debug_annotation_string_values"):
                for entry in getattr(packet.interned_data, table):
                    state.names[table, entry.iid] = _text(entry.str if table.endswith("values") else entry.name)
        time_ns = _time_ns(packet, state)
        match packet.WhichOneof("data"):
            case "track_event":
                self._event(packet.track_event, time_ns, state)
            case "track_descriptor":
                self._track(packet.track_descriptor)
            case "process_descriptor":
                self._process(packet.process_descriptor)
            case "thread_descriptor":
                state.thread = self._thread(packet.thread_descriptor)
                state.thread_time_us = packet.thread_descriptor.reference_timestamp_us
            case "process_tree":
                for process in packet.process_tree.processes:
                    self._names.setdefault(("process", process.pid), _text(next(iter(process.cmdline), "")))
                for thread in packet.process_tree.threads:
                    self._names["thread", thread.tid] = _text(thread.name)
                    self._parents["thread", thread.tid] = "process", thread.tgid
            case "clock_snapshot":
                clocks = packet.clock_snapshot.clocks
                state.clocks, state.elapsed = {each.clock_id: each for each in clocks if each.clock_id >= 64}, {}
                state.snapshot_ns = next((each.timestamp for each in clocks if each.clock_id < 64), 0)

    def path(self, key: TrackKey | None) -> tuple[str, ...]:
        names: list[str] = []
        while key is not None:
            key = self._aliases.get(key, key)
            if isinstance(key, int) and key and key not in self._names:
                raise InputError(f"is damaged: track {key} is used but never described.")
            if len(names) > _DEEPEST_TRACKS:
                raise InputError("is damaged: its tracks are their own parents.")
            names.append(self._names.get(key) or (f"{key[0]} {key[1]}" if isinstance(key, tuple) else ""))
            key = self._parents.get(key)
        return tuple(reversed(names))

    def _track(self, track: Any) -> None:
        key: TrackKey = track.uuid
        if track.HasField("thread") or track.HasField("process"):
            key = self._thread(track.thread) if track.HasField("thread") else self._process(track.process)
            self._aliases[track.uuid] = key
        self._names[key] = _text(track.name or track.static_name) or self._names.get(key, "")
        if track.parent_uuid:
            self._parents[key] = track.parent_uuid

    def _process(self, process: Any) -> TrackKey:
        key = "process", process.pid
        self._names[key] = _text(process.process_name) or self._names.get(key, "")
        return key

    def _thread(self, thread: Any) -> TrackKey:
        """Devices may number their threads alike, so one with a name is known by its process too."""
        key = f"thread of {thread.pid}" if thread.thread_name else "thread", thread.tid
        self._names[key] = _text(thread.thread_name) or self._names.get(key, "")
        self._parents[key] = "process", thread.pid
        return key

    def _event(self, event: Any, time_ns: int, state: _Sequence) -> None:
        if event.HasField("timestamp_delta_us"):
            state.thread_time_us += event.timestamp_delta_us
            time_ns = 1000 * state.thread_time_us
        elif event.HasField("timestamp_absolute_us"):
            time_ns = 1000 * event.timestamp_absolute_us
        legacy = event.legacy_event
        phase = _TRACK_EVENT_PHASES.get(event.type) or {ord(each): each for each in "BEX"}.get(legacy.phase)
        if phase is None:
            return
        default = state.defaults.track_event_defaults.track_uuid if state.defaults is not None else 0
        key = event.track_uuid or default or state.thread or 0
        annotations = tuple(
            (
                _text(each.name) or _interned(state, "debug_annotation_names", each.name_iid),
                _text(each.string_value or each.legacy_json_value)
                or _interned(state, "debug_annotation_string_values", each.string_value_iid),
            )
            for each in event.debug_annotations
        )
        name = _text(event.name) or _interned(state, "event_names", event.name_iid or legacy.name_iid)
        self.events[key].append(_Event(time_ns, phase, name, annotations, 1000 * legacy.duration_us))


def _time_ns(packet: Any, state: _Sequence) -> int:
    """A sequence may count on a clock of its own, in larger units or from one packet to the next."""
    number = packet.timestamp_clock_id or (state.defaults.timestamp_clock_id if state.defaults is not None else 0)
    if (clock := state.clocks.get(number)) is None:
        return packet.timestamp
    before = state.elapsed.get(number, 0) if clock.is_incremental else -clock.timestamp
    state.elapsed[number] = before + packet.timestamp
    return state.snapshot_ns + state.elapsed[number] * (clock.unit_multiplier_ns or 1)


def _interned(state: _Sequence, table: str, number: int) -> str:
    if number and (table, number) not in state.names:
        raise InputError(f"is damaged: entry {number} of its {table} is used but never given. Is its start missing?")
    return state.names.get((table, number), "")


def _paired(track: tuple[str, ...], events: list[_Event]) -> Iterator[RawSlice]:
    opened: list[_Event] = []
    for event in sorted(events, key=lambda event: event.time_ns):
        if event.phase == "B":
            opened.append(event)
        elif event.phase == "X":
            yield RawSlice(
                track, event.name, event.time_ns, event.time_ns + max(event.duration_ns, 0), event.annotations
            )
        elif opened:
            begin = opened.pop()
            yield RawSlice(track, begin.name, begin.time_ns, event.time_ns, begin.annotations + event.annotations)
        else:
            raise InputError(f"is damaged: on {quoted(track[-1])}, a slice ends at {event.time_ns} ns but never began.")
    if opened:
        raise InputError(f"is cut short: on {quoted(track[-1])}, the slice {quoted(opened[0].name)} never ends.")


def _text(value: str | bytes) -> str:
    """Safe to print. Protobuf gives bytes for a string that is not UTF-8."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)
