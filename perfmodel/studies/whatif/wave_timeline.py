"""One wave's schedule written out: when each instruction first issues, and what it waited for."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from perfmodel.engine.mappers.shader.wave_schedule import WaveSchedule, layout_of
from perfmodel.operators.shader import loops
from perfmodel.operators.shader.code import ShaderCode
from perfmodel.operators.shader.wave_plan import Pass, wave_plan

_LEAST_STALL_CYCLES = 0.005
_RESULTS = {
    "load": "memory load", "sample": "texture sample", "store": "memory store", "atomic": "atomic",
    "lds": "LDS access", "scalar_load": "scalar load", "scalar": "scalar result",
    "transcendental": "transcendental result", "matrix": "matrix result",
}  # fmt: skip


def describe(kernel: ShaderCode, schedule: WaveSchedule, trips: Mapping[int, float]) -> dict[str, Any]:
    """A loop shows its first trip, and what follows it comes after all of them."""
    plan, layout = wave_plan(kernel), layout_of(kernel)
    issue_cycles, slots = schedule.issue_cycles.astype(float), schedule.slot_cycles[layout.kind].astype(float)
    stalls = np.maximum(issue_cycles - np.append(0, (issue_cycles + slots)[:-1]), 0)
    repeats = functools.cache(lambda part: float(part.repeats(trips[part.loop])))

    rows, by_cause, trip_cycles = list[dict[str, Any]](), defaultdict[str, float](float), {}
    clock, opened = 0.0, list[tuple[Pass, float]]()
    for place, (step, stall, slot) in enumerate(zip(plan.steps, stalls.tolist(), slots.tolist(), strict=True)):
        while opened and step.passes[: len(opened)] != tuple(each for each, _ in opened):
            ended, since = opened.pop()
            trip_cycles[ended.loop] = clock - since
            clock = since + (clock - since) * repeats(ended)
        opened += [(each, clock) for each in step.passes[len(opened) :]]
        cause, source = _cause(kernel, schedule, place) if stall > _LEAST_STALL_CYCLES else ("", "")
        if cause:
            by_cause[cause] += stall * np.prod([repeats(each) for each in step.passes])
        clock += stall
        if step.instruction is not None and all(each.trips != "later" for each in step.passes):
            instruction = kernel.instructions[step.instruction]
            row = {"line": instruction.line, "instruction": instruction.text, "class": step.kind.name}
            row |= {"issue_cycle": _tidy(clock), "slot_cycles": _tidy(slot), "stall_cycles": _tidy(stall)}
            rows.append(row | {"cause": f"{cause}{source}", "loop": step.passes[-1].loop if step.passes else None})
        clock += slot
    return {
        "issue_cycles": [row["issue_cycle"] for row in sorted(rows, key=lambda row: row["line"])],
        "timeline": rows,
        "stall_cycles": {
            cause: _tidy(cycles) for cause, cycles in sorted(by_cause.items(), key=lambda each: -each[1]) if cycles
        },
        "loops": [
            {
                "loop": loop.number,
                "depth": depth,
                "lines": [min(lines := [kernel.instructions[each].line for each in inside]), max(lines)],
                "instructions": len(inside),
                "trips": _tidy(trips[loop.number]),
                "trip_cycles": _tidy(trip_cycles[loop.number]),
            }
            for loop, depth in loops.loops_in(plan.body)
            if (inside := list(loops.instructions_in(loop.body)))
        ],
    }


def _cause(kernel: ShaderCode, schedule: WaveSchedule, place: int) -> tuple[str, str]:
    """The class of a step's longest wait, and what exactly was waited for."""
    steps, delays = wave_plan(kernel).steps, schedule.delay_cycles[layout_of(kernel).waited_delays[place]]
    if not (waits := steps[place].waits):
        return "", ""
    wait = waits[np.argmax([schedule.issue_cycles[each.step] + delays[column] for column, each in enumerate(waits)])]
    line = kernel.instructions[steps[wait.step].instruction or 0].line
    if wait.unit is not None:
        return f"{wait.unit} unit busy", f" (line {line})"
    return _RESULTS.get(wait.kind.name, "vector result"), f" ({wait.what}, line {line})"


def _tidy(cycles: float) -> float:
    rounded = round(float(cycles), 2)
    return int(rounded) if rounded.is_integer() else rounded
