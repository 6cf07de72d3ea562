"""What each instruction of a wave waits for. It holds for any hardware, so it is worked out once, on the host."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from perfmodel.core.numerics import Scalar, larger, smaller
from perfmodel.operators.shader import loops
from perfmodel.operators.shader.code import LOADS, MEMORY_CLASSES, STORES, Kind, ShaderCode
from perfmodel.operators.shader.loops import Body, Loop

END = Kind("end")
"""Closes a plan: the wave retires once its memory accesses are done."""
DOUBLED_LEVELS = 3
CARRY = Kind("carry")
_UNITS = {
    "transcendental": ("transcendental",),
    "matrix": ("matrix",),
    "lds": ("lds",),
    **dict.fromkeys(("load", *STORES), ("cache",)),
    "sample": ("cache", "texture"),
}


class Pass(NamedTuple):
    """Which trips of a loop a step stands for."""

    loop: int
    trips: Literal["all", "first", "later"]

    def repeats(self, trips: Scalar) -> Scalar:
        return (
            trips if self.trips == "all" else smaller(trips, 1.0) if self.trips == "first" else larger(trips - 1, 0.0)
        )


class Wait(NamedTuple):
    step: int
    kind: Kind
    """That step's, or `CARRY`."""
    unit: str | None
    """The unit that the earlier step holds; None if its result is needed."""
    what: str
    """The register, counter or unit."""


class WaveStep(NamedTuple):
    instruction: int | None
    kind: Kind
    passes: tuple[Pass, ...]
    waits: tuple[Wait, ...]

    @property
    def waits_for_load(self) -> bool:
        return any(wait.unit is None and wait.kind.name in LOADS for wait in self.waits)


class WavePlan(NamedTuple):
    body: Body
    steps: tuple[WaveStep, ...]
    """The innermost `DOUBLED_LEVELS` of loops appear twice: a first trip, then one that stands for the rest."""


@functools.lru_cache(maxsize=64)
def wave_plan(kernel: ShaderCode) -> WavePlan:
    """Issue is in order, so a wait is dropped if an earlier one was for the same or a later result of its kind."""
    body, steps = loops.structure(kernel.instructions), list[WaveStep]()
    writer: dict[str, int] = {}
    user: dict[str, int] = {}
    outstanding: dict[str, list[int]] = defaultdict(list)
    awaited: dict[Kind, int] = {}

    def new_waits(results: list[tuple[int, str]]) -> Iterator[Wait]:
        for step, what in sorted(results, key=lambda each: -each[0]):
            kind = CARRY if what in kernel.instructions[steps[step].instruction or 0].carries else steps[step].kind
            if step > awaited.get(kind, -1):
                awaited[kind] = step
                yield Wait(step, kind, None, what)

    for index, kind, passes in _unrolled(kernel, body, ()):
        instruction = kernel.instructions[index]
        results = [(writer[register], register) for register in instruction.reads if register in writer]
        for counter, allowed in instruction.waits:
            done = max(len(outstanding[counter]) - allowed, 0)
            results += [(step, counter) for step in outstanding[counter][:done]]
            del outstanding[counter][:done]
        units = _UNITS.get(kind.name, ())
        held = (Wait(user[unit], steps[user[unit]].kind, unit, unit) for unit in units if unit in user)
        waits = (*new_waits(results), *held)
        writer |= dict.fromkeys(instruction.writes, len(steps))
        user |= dict.fromkeys(units, len(steps))
        if instruction.counter:
            outstanding[instruction.counter].append(len(steps))
        steps.append(WaveStep(index, kind, passes, waits))
    accesses = [(place, "the end") for place, step in enumerate(steps) if step.kind.name in MEMORY_CLASSES]
    return WavePlan(body, (*steps, WaveStep(None, END, (), tuple(new_waits(accesses)))))


def _unrolled(kernel: ShaderCode, body: Body, passes: tuple[Pass, ...]) -> Iterator[tuple[int, Kind, tuple[Pass, ...]]]:
    """The branch that ends a loop's body is taken; others fall through."""
    for place, each in enumerate(body, 1):
        if isinstance(each, Loop):
            levels = max(depth for _, depth in loops.loops_in((each,)))
            parts: tuple[Literal["all", "first", "later"], ...] = (
                ("first", "later") if levels <= DOUBLED_LEVELS else ("all",)
            )
            for trips in parts:
                yield from _unrolled(kernel, each.body, (*passes, Pass(each.number, trips)))
        else:
            instruction = kernel.instructions[each]
            taken = passes and place == len(body) and instruction.flow != "on"
            yield each, Kind("jump") if taken else instruction.kind, passes
