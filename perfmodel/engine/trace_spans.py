"""A schedule with every repeat written out, on one clock."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from perfmodel.core.errors import InputError
from perfmodel.engine.timeline import TimedBlock, timeline
from perfmodel.hardware.chip import Chip
from perfmodel.operators.program import Workload

MOST_SLICES = 10**6


class TraceSpan(NamedTuple):
    """One command, which every die of its devices runs at once. Times are whole nanoseconds, as in a trace."""

    layer: str
    kind: str
    call: int
    start_ns: int
    end_ns: int
    devices: range
    after: tuple[int, ...]
    """The spans that must end before it starts."""


def unrolled(chip: Chip, workload: Workload) -> list[TraceSpan]:
    """A call that is made a fraction of a time, as the prefill within a time per token, is drawn that much shorter."""
    spans, clock_s, last, slices, dies = list[TraceSpan](), 0.0, tuple[int, ...](), 0, int(chip.dies)
    for call, (blocks, scale, hidden_s) in enumerate(_calls(timeline(chip, workload))):
        waiting, last, clock_s = (last, (), clock_s - hidden_s) if hidden_s else ((), last, clock_s)
        for turn in workload.turns(blocks):
            block, first = blocks[turn.block], len(spans)
            slices += max(len(block.commands), 1) * dies * len(turn.devices)
            if slices > MOST_SLICES:
                raise InputError(
                    f"the trace would have over {MOST_SLICES:,} slices. Trace one step, or fewer tokens or repeats."
                )
            start_ns, end_ns = round(clock_s * 1e9), round((clock_s + block.length_s * scale) * 1e9)
            for command in block.commands:
                after = tuple(first + each for each in command.after) or last
                # The schedule is in float32, so a start can round to just before what it follows.
                begins = max(
                    [
                        round((clock_s + command.start_s * scale) * 1e9),
                        start_ns,
                        *(spans[each].end_ns for each in after),
                    ]
                )
                ends = max(min(round((clock_s + command.end_s * scale) * 1e9), end_ns), begins)
                spans.append(
                    TraceSpan(turn.label + command.operator, command.kind, call, begins, ends, turn.devices, after)
                )
            if len(spans) > first:
                last = (max(reversed(range(first, len(spans))), key=lambda each: spans[each].end_ns), *waiting)
                waiting = ()
            clock_s += block.length_s * scale
    return spans


def _calls(blocks: Sequence[TimedBlock]) -> Iterator[tuple[list[TimedBlock], float, float]]:
    """Each call that is made: its blocks, its scale, and how long before the last one's end it starts."""
    for _, group in groupby(blocks, lambda block: block.call):
        own = list(group)
        for made in range(math.ceil(own[0].calls)):
            yield own, min(own[0].calls - made, 1.0), own[0].hidden_s if made else 0.0
