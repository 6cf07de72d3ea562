"""Reads a trace of Rebellions' profiler. It was written from the documentation: no real file was to be had."""

from pathlib import Path

from perfmodel.core.errors import InputError, located
from perfmodel.formats.documents import read_bytes
from perfmodel.formats.traces import profiler_layout as layout
from perfmodel.formats.traces.perfetto_events import LARGEST_TRACE_BYTES, RawSlice, read_slices
from perfmodel.formats.traces.profiler_layout import Slice


def load_profile(path: Path) -> list[Slice]:
    with located(path):
        return load_slices(path)


def load_slices(path: Path) -> list[Slice]:
    """As `load_profile`, for a caller that names the file in messages itself."""
    slices = list(map(_placed, read_slices(read_bytes(path, LARGEST_TRACE_BYTES))))
    if not slices:
        raise InputError("holds no slices. Give the .pb file that the profiler or predict --trace wrote.")
    if not any(each.track in layout.COMMANDS and not each.name.startswith(layout.OVERHEAD) for each in slices):
        found = ", ".join(list(dict.fromkeys(each.track or "unnamed" for each in slices))[:8])
        raise InputError(f"has no command on the profiler's tracks, such as Neural DMA. Its tracks are: {found}.")
    return slices


def _placed(raw: RawSlice) -> Slice:
    """A call is on the track `Host` in the flat layout, but it is the device's time."""
    known = [track for name in reversed(raw.track) for track in layout.TRACKS if name.startswith(track)]
    track = layout.DEVICE_WORKLOAD if raw.name.startswith(layout.DEVICE_WORKLOAD) else [*known, raw.track[-1]][0]
    chiplet = next((match[0] for name in raw.track if (match := layout.CHIPLET.search(name))), None)
    groups = [name for name in raw.track[:-1] if not layout.CHIPLET.fullmatch(name)]
    return Slice(groups[0] if groups else "Device", chiplet, track, *raw[1:])
