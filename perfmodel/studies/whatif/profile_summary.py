"""Where the time of a trace went. Slices overlap, so every figure is a union of intervals, never a sum."""

import bisect
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from perfmodel.engine.commands import CommandKind
from perfmodel.formats.traces import profiler_layout as layout
from perfmodel.formats.traces.calls import Intervals, busy_by_command_s, busy_s, calls_of, grouped, union
from perfmodel.formats.traces.profiler_layout import Slice

LONGEST_GAPS = 10
_DMA = tuple(name for name in layout.COMMANDS if name.endswith("DMA"))
_TRANSFER = re.compile(r":\s*(\d{1,15})\s*Byte")


def summarise(slices: Sequence[Slice]) -> dict[str, Any]:
    """Time in which only the profiler's own slices run counts neither as length nor as idle."""
    overhead = [each for each in slices if each.name.startswith(layout.OVERHEAD)]
    kept = [each for each in slices if not each.name.startswith(layout.OVERHEAD)]
    commands = [each for each in kept if each.track in layout.COMMANDS]
    calls = [each for each in kept if each.track == layout.DEVICE_WORKLOAD]
    first_ns, last_ns = min(each.start_ns for each in commands), max(each.end_ns for each in commands)
    clipped = [
        each._replace(start_ns=max(each.start_ns, first_ns), end_ns=min(each.end_ns, last_ns)) for each in overhead
    ]
    covered = union(commands + _outside([each for each in clipped if each.start_ns < each.end_ns], union(calls)))
    gaps = [(before[1], after[0]) for before, after in pairwise(covered)]
    idle_s = sum(end_ns - start_ns for start_ns, end_ns in gaps) / 1e9
    by_place = grouped(commands, lambda each: (each.device, each.chiplet))
    layers = grouped(
        commands, lambda each: match["layer"] if (match := layout.COMMAND_NAME.fullmatch(each.name)) else each.name
    )
    ignored = sorted({each.track for each in kept if each.track not in layout.TRACKS})
    return {
        "length_s": busy_s(commands) + idle_s,
        "busy_by_command_s": busy_by_command_s(commands),
        "busy_by_chiplet_s": {
            " / ".join(filter(None, place)): busy_by_command_s(own) for place, own in sorted(by_place.items(), key=str)
        },
        "busy_by_layer_s": dict(
            sorted(((name, busy_s(own)) for name, own in layers.items()), key=lambda each: -each[1])
        ),
        "overlap_s": max(map(_overlap_s, by_place.values())),
        "idle_s": idle_s,
        "idle_gaps": [
            {"start_s": (start_ns - first_ns) / 1e9, "length_s": (end_ns - start_ns) / 1e9}
            for start_ns, end_ns in sorted(gaps, key=lambda gap: gap[0] - gap[1])[:LONGEST_GAPS]
        ],
        "collectives_s": busy_s(each for each in kept if each.track == layout.CCL_WORKLOAD),
        "profiler_overhead_s": busy_s(overhead),
        "transferred_bytes": _transferred_bytes(commands),
        "calls": calls_of(kept),
        "notes": [f"Slices on other tracks are left out: {', '.join(ignored[:8])}."] if ignored else [],
    }


def _outside(slices: Sequence[Slice], intervals: Intervals) -> list[Slice]:
    """Their parts outside `intervals`. The profiler also waits during a call, whose gaps are the device's own."""
    parts, ends = [], [end_ns for _, end_ns in intervals]
    for each in slices:
        start_ns, place = each.start_ns, bisect.bisect_right(ends, each.start_ns)
        while place < len(intervals) and intervals[place][0] < each.end_ns:
            parts.append(each._replace(start_ns=start_ns, end_ns=intervals[place][0]))
            start_ns, place = intervals[place][1], place + 1
        parts.append(each._replace(start_ns=start_ns))
    return [each for each in parts if each.start_ns < each.end_ns]


def _overlap_s(slices: Sequence[Slice]) -> float:
    """How long the engines and some DMA of one die work at once."""
    engines, copies = ([each for each in slices if each.track in kinds] for kinds in ([CommandKind.ENGINE.value], _DMA))
    return max(busy_s(engines) + busy_s(copies) - busy_s(engines + copies), 0.0)


def _transferred_bytes(commands: Sequence[Slice]) -> dict[str, int]:
    totals: dict[str, int] = defaultdict(int)
    for each in commands:
        for _, text in each.annotations:
            for size in _TRANSFER.findall(text):
                totals[each.track] += int(size)
    return dict(totals)
