"""Writes a schedule as a Perfetto trace, in the layout of Rebellions' profiler."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from perfmodel.engine.commands import CommandKind
from perfmodel.engine.trace_spans import TraceSpan
from perfmodel.formats.atomic import replacing
from perfmodel.formats.documents import FORMAT_VERSION
from perfmodel.formats.traces import profiler_layout as layout
from perfmodel.formats.traces.profiler_layout import Slice

Flow = tuple[int, int]
"""From one slice to another, by their places."""


def slices_of(spans: Sequence[TraceSpan], dies: int, arguments: Mapping[str, Any]) -> tuple[list[Slice], list[Flow]]:
    """A chip of several dies has Rebel100's layout, and one of a single die ATOM's flat one."""
    slices, flows, copies, numbers = list[Slice](), list[Flow](), list[range](), Counter[tuple[int, str]]()
    for span in spans:
        on_host, key = span.kind == layout.HOST, (span.call, span.layer)
        name = f"{span.call}_{f'W{span.call}_' * (dies > 1 and not on_host)}{span.layer}_{numbers[key]}"
        numbers[key] += 1
        chiplets: list[str | None] = [None] if on_host or dies == 1 else [f"Chiplet {die}" for die in range(dies)]
        first = len(slices)
        slices += [
            Slice(f"Device {device}", chiplet, span.kind, name, span.start_ns, span.end_ns)
            for device in span.devices
            for chiplet in chiplets
        ]
        copies.append(own := range(first, len(slices)))
        for sources in (copies[each] for each in span.after):
            flows += [(sources[place * len(sources) // len(own)], each) for place, each in enumerate(own)]
    return [*slices, *_calls(spans, dies, arguments), *(_collectives(spans) if dies > 1 else ())], flows


def write_trace(slices: Sequence[Slice], flows: Sequence[Flow], path: Path) -> None:
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

    trace, leaving, arriving = Trace(), defaultdict(list), defaultdict(list)
    for number, (source, target) in enumerate(flows, 1):
        leaving[source].append(number)
        arriving[target].append(number)
    tracks = _Tracks(trace, slices)
    for place in sorted(range(len(slices)), key=lambda place: slices[place].start_ns):
        each = slices[place]
        uuid = tracks.free_row(each)
        begin = trace.packet.add(timestamp=each.start_ns, trusted_packet_sequence_id=1).track_event
        begin.type, begin.track_uuid, begin.name = TrackEvent.TYPE_SLICE_BEGIN, uuid, each.name
        begin.flow_ids.extend(leaving.get(place, ()))
        begin.terminating_flow_ids.extend(arriving.get(place, ()))
        for name, value in each.annotations:
            begin.debug_annotations.add(name=name, string_value=value)
        end = trace.packet.add(timestamp=each.end_ns, trusted_packet_sequence_id=1).track_event
        end.type, end.track_uuid = TrackEvent.TYPE_SLICE_END, uuid
    with replacing(path) as temporary:
        temporary.write_bytes(trace.SerializeToString())


def _calls(spans: Sequence[TraceSpan], dies: int, arguments: Mapping[str, Any]) -> Iterator[Slice]:
    extents: dict[tuple[int, int], tuple[int, int]] = {}
    for span in spans:
        for device in span.devices if span.kind != layout.HOST else ():
            start_ns, end_ns = extents.get((span.call, device), (span.start_ns, span.end_ns))
            extents[span.call, device] = min(start_ns, span.start_ns), max(end_ns, span.end_ns)
    annotations = ("perfmodel format_version", str(FORMAT_VERSION)), (layout.ARGUMENTS, json.dumps(arguments))
    track = layout.DEVICE_WORKLOAD if dies > 1 else layout.HOST
    for (call, device), extent in extents.items():
        yield Slice(f"Device {device}", None, track, f"{layout.DEVICE_WORKLOAD}_{call}", *extent, annotations)


def _collectives(spans: Sequence[TraceSpan]) -> Iterator[Slice]:
    """The workload lasts until the synchronisation ends, and its command stream is the transfer."""
    for place, span in enumerate(spans):
        if span.kind == CommandKind.DEVICE_HDMA.value:
            synced = [each for each in spans[place + 1 : place + 2] if each.kind == CommandKind.DEVICE_SYNC.value]
            name = f"{span.call}_W{span.call}_{span.layer}_0"
            for device in span.devices:
                for track, last in ((layout.CCL_WORKLOAD, [span, *synced][-1]), (layout.CCL_COMMAND, span)):
                    yield Slice(f"Device {device}", None, track, name, span.start_ns, last.end_ns)


class _Tracks:
    """Every track of the layout, used or not. Overlapping slices get further rows, which Perfetto joins."""

    def __init__(self, trace: Any, slices: Sequence[Slice]) -> None:
        self._trace, self._count = trace, 0
        self._parents: dict[tuple[str, str | None, str], int] = {}
        self._rows: dict[tuple[str, str | None, str], dict[int, int]] = {}
        chiplets = list(dict.fromkeys(each.chiplet for each in slices if each.chiplet))
        has_collectives = any(each.track == layout.CCL_WORKLOAD for each in slices)
        for device in dict.fromkeys(each.device for each in slices):
            top = self._described(device, None)
            on_top = (layout.HOST, layout.DEVICE_WORKLOAD, *[layout.CCL_WORKLOAD] * has_collectives)
            self._add(device, None, top, on_top if chiplets else layout.COMMANDS)
            if has_collectives:
                self._add(device, None, self._described(layout.CCL_GROUP, top), [layout.CCL_COMMAND])
            for chiplet in chiplets:
                self._add(device, chiplet, self._described(chiplet, top), layout.COMMANDS[1:])

    def free_row(self, each: Slice) -> int:
        key = each.device, each.chiplet, each.track
        free = (uuid for uuid, busy_until_ns in self._rows[key].items() if busy_until_ns <= each.start_ns)
        uuid = next(free, None) or self._described(each.track, self._parents[key])
        self._rows[key][uuid] = each.end_ns
        return uuid

    def _add(self, device: str, chiplet: str | None, parent: int, names: Sequence[str]) -> None:
        for name in names:
            self._parents[device, chiplet, name] = parent
            self._rows[device, chiplet, name] = {self._described(name, parent): 0}

    def _described(self, name: str, parent: int | None) -> int:
        self._count += 1
        track = self._trace.packet.add(trusted_packet_sequence_id=1).track_descriptor
        track.uuid, track.name = self._count, name
        track.sibling_order_rank, track.child_ordering = self._count, track.EXPLICIT
        if parent is not None:
            track.parent_uuid = parent
        return self._count
