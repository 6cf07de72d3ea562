"""The calls in a profiler's trace, and how long each kind of command is busy. Slices overlap, so times are unions."""

import bisect
import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

from perfmodel.core.errors import InputError
from perfmodel.formats.tables.table import Table, check_size
from perfmodel.formats.traces import profiler_layout as layout
from perfmodel.formats.traces.profiler_layout import Slice
from perfmodel.formats.traces.profiler_trace import load_slices

SUFFIXES = (".pb", ".pftrace", ".perfetto-trace")
COMMAND, WHOLE_CALL = "command", "all"
"""A table's column that says whose busy time a row measures, and its value for a call's whole time."""
LEAST_SHARE = 0.02
"""A kind of command that is busy for less of its call is not compared: its error would say nothing about the time."""

Intervals = list[tuple[int, int]]


def union(slices: Iterable[Slice]) -> Intervals:
    joined: Intervals = []
    for start_ns, end_ns in sorted((each.start_ns, each.end_ns) for each in slices):
        if joined and start_ns <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], end_ns)
        else:
            joined.append((start_ns, end_ns))
    return joined


def busy_s(slices: Iterable[Slice]) -> float:
    return sum(end_ns - start_ns for start_ns, end_ns in union(slices)) / 1e9


def busy_by_command_s(slices: Iterable[Slice]) -> dict[str, float]:
    """How long any die of any device runs each kind of command."""
    groups = grouped(slices, lambda each: each.track)
    return {kind: busy_s(groups[kind]) for kind in layout.COMMANDS if kind in groups}


def grouped(slices: Iterable[Slice], key: Callable[[Slice], Hashable]) -> dict[Any, list[Slice]]:
    groups = defaultdict(list)
    for each in slices:
        groups[key(each)].append(each)
    return dict(groups)


def calls_of(slices: Sequence[Slice]) -> list[dict[str, Any]]:
    """A call's latency starts with the host's first command since the call before it began."""
    calls = [each for each in slices if each.track == layout.DEVICE_WORKLOAD]
    commands = sorted((each for each in slices if each.track in layout.COMMANDS), key=lambda each: each.start_ns)
    found, host_starts, since_ns = [], [each.start_ns for each in commands if each.track == layout.HOST], 0
    starts = [each.start_ns for each in commands]
    by_name = grouped(sorted(calls, key=lambda each: each.start_ns), lambda each: each.name)
    for name, own in by_name.items():
        start_ns, end_ns = own[0].start_ns, max(each.end_ns for each in own)
        place = bisect.bisect_left(host_starts, since_ns)
        begun_ns, since_ns = min([start_ns, *host_starts[place : place + 1]]), start_ns
        times = {"device_s": (end_ns - start_ns) / 1e9, "latency_s": (end_ns - begun_ns) / 1e9}
        during = commands[bisect.bisect_left(starts, begun_ns) : bisect.bisect_left(starts, end_ns)]
        found.append(
            {"name": name, **times, "busy_by_command_s": busy_by_command_s(during), "arguments": _arguments(own[0])}
        )
    return found


def _arguments(call: Slice) -> dict[str, Any]:
    try:
        arguments = json.loads(dict(call.annotations).get(layout.ARGUMENTS, "{}"))
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}


def table_of_calls(path: Path) -> Table:
    """Return a row for each call's whole time, and one for the busy time of each kind of command in it."""
    calls, rows = calls_of([each for each in load_slices(path) if not each.name.startswith(layout.OVERHEAD)]), []
    if not calls:
        raise InputError(f"has no {layout.DEVICE_WORKLOAD} slice, so its calls cannot be told apart.")
    for call in calls:
        busy = {
            kind: each for kind, each in call["busy_by_command_s"].items() if each > LEAST_SHARE * call["latency_s"]
        }
        rows += [
            {**call["arguments"], "call": call["name"], COMMAND: kind, "latency_us": round(time_s * 1e6, 3)}
            for kind, time_s in ({WHOLE_CALL: call["latency_s"]} | busy).items()
        ]
    names = dict.fromkeys(name for row in rows for name in row)
    check_size(len(rows), len(names))
    note = (
        f"Read as a profiler's trace of {len(calls):,} call(s). Each has a row for its whole time, and one for each "
        f"kind of command that is busy for over {LEAST_SHARE:.0%} of it. --where command=all keeps the first."
    )
    columns, recorded = {name: [str(row.get(name, "")) for row in rows] for name in names}, frozenset(names)
    implied = recorded - {"call", COMMAND, "latency_us"}
    return Table(
        columns, list(range(1, len(rows) + 1)), 0, implied, (note,), usual_target="latency_us", consulted=recorded
    )
