"""When each step of a wave's plan issues: a scan, whose cost to compile does not grow with the kernel."""

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.components import issue
from perfmodel.components.issue import Timing
from perfmodel.core.numerics import Scalar, larger
from perfmodel.operators.shader.code import MEMORY_CLASSES, Kind, ShaderCode
from perfmodel.operators.shader.launches import NUMBERED_LOOPS
from perfmodel.operators.shader.wave_plan import CARRY, END, Pass, WavePlan, wave_plan

Trips = Callable[[int], Scalar]
"""Of a loop, by its number."""
Key = TypeVar("Key", bound=Hashable)


class StraightRun(NamedTuple):
    """Consecutive steps that a wave passes equally often, with no barrier before the last."""

    passes: tuple[Pass, ...]
    phase: int
    """The barriers before it."""
    steps: range


class Delay(NamedTuple):
    """From one step to a later one that needs its result, or the unit named."""

    first: Kind
    second: Kind
    unit: str | None
    across: tuple[tuple[int, tuple[Pass, ...]], ...]
    """For a memory access, the runs of loops that lie wholly between the two, each with those loops' passes."""


class Layout(NamedTuple):
    """A plan as arrays. Issue cycles are kept in cells, each used again once nothing more waits for its step."""

    kinds: tuple[Kind, ...]
    delays: tuple[Delay, ...]
    runs: tuple[StraightRun, ...]
    kind: np.ndarray
    cell: np.ndarray
    waited_cells: np.ndarray
    waited_delays: np.ndarray
    """Steps by waits. Cell 0 and delay 0 stay zero, and pad the rows."""


class WaveSchedule(NamedTuple):
    run_cycles: Array
    """From the end of the run before it to the end of its own last issue slot."""
    issue_cycles: Array
    """For each step, as if every step ran once."""
    slot_cycles: Array
    delay_cycles: Array
    """For each of the layout's kinds, and for each of its delays."""


def repeats_of(each_passes: Iterable[tuple[Pass, ...]], trips: Trips) -> Array:
    """How often a wave makes each of these passes."""
    alike = (
        tuple(sorted(each._replace(loop=min(each.loop, NUMBERED_LOOPS + 1)) for each in passes))
        for passes in each_passes
    )
    return _traced_once(alike, lambda passes: math.prod(each.repeats(trips(each.loop)) for each in passes))


def _traced_once(keys: Iterable[Key], value_of: Callable[[Key], Scalar]) -> Array:
    """The keys' values as an array. Equal keys share one, so that thousands of loops compile as quickly as ten."""
    places: dict[Key, int] = {}
    chosen = np.array([places.setdefault(key, len(places)) for key in keys], np.int32)
    values = jnp.stack([jnp.asarray(value_of(key), float) for key in places])
    return values if len(places) == len(chosen) else values[chosen]


@functools.lru_cache(maxsize=64)
def layout_of(kernel: ShaderCode) -> Layout:
    plan = wave_plan(kernel)
    runs = tuple(_runs(plan))
    run_of = [place for place, run in enumerate(runs) for _ in run.steps]
    needed_until = {wait.step: place for place, step in enumerate(plan.steps) for wait in step.waits}
    needed_until |= {run.steps[-1]: len(plan.steps) for run in runs}
    kinds = {kind: place for place, kind in enumerate(dict.fromkeys([*(step.kind for step in plan.steps), CARRY]))}
    delays: dict[Delay, int] = {}
    cells, free, unused, spare = list[int](), list[int](), itertools.count(2), 1
    waited = np.zeros((2, len(plan.steps), max(len(step.waits) for step in plan.steps)), np.int32)
    for place, step in enumerate(plan.steps):
        for column, wait in enumerate(step.waits):
            long = wait.unit is None and wait.kind.name in MEMORY_CLASSES
            across = tuple(_loops_between(runs, run_of[wait.step], run_of[place])) if long else ()
            delay = delays.setdefault(Delay(wait.kind, step.kind, wait.unit, across), len(delays) + 1)
            waited[:, place, column] = cells[wait.step], delay
        free += sorted({cells[wait.step] for wait in step.waits if needed_until[wait.step] == place})
        cells.append(spare if place not in needed_until else free.pop() if free else next(unused))
    kind = np.array([kinds[step.kind] for step in plan.steps], np.int32)
    return Layout(tuple(kinds), tuple(delays), runs, kind, np.array(cells, np.int32), *waited)


def wave_schedule(layout: Layout, timings: Mapping[Kind, Timing], trips: Trips) -> WaveSchedule:
    """An instruction issues at the latest of: the end of the slot before it, its operands, and its unit coming free.

    An access that is awaited only after a loop is hidden by all of its trips. A second pass takes them off its delay.
    """
    slots = jnp.stack([jnp.asarray(timings[kind].slot, float) for kind in layout.kinds])

    def delay_cycles(between: tuple[Kind, Kind, str | None] | None) -> Scalar:
        if between is None:
            return 0.0
        first, second, unit = between
        return issue.dependent_cycles(timings[first], timings[second]) if unit is None else timings[first].busy[unit]

    delays = _traced_once([None, *(delay[:3] for delay in layout.delays)], delay_cycles)
    schedule = _scanned(layout, slots, delays)
    crossings = [(place, run, passes) for place, each in enumerate(layout.delays, 1) for run, passes in each.across]
    if not crossings:
        return schedule
    places, runs, passes = zip(*crossings, strict=True)
    unseen = (repeats_of(passes, trips) - 1) * schedule.run_cycles[np.array(runs)]
    hidden = jax.ops.segment_sum(unseen, np.array(places), len(delays), indices_are_sorted=True)
    return _scanned(layout, slots, delays - hidden)


def _scanned(layout: Layout, slots: Array, delays: Array) -> WaveSchedule:
    at = functools.partial(jax.lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)

    def issued(carry: tuple[Array, Array], step: Any) -> tuple[tuple[Array, Array], Array]:
        (cycle, cells), (kind, cell, waited_cells, waited_delays) = carry, step
        for column in range(len(waited_cells)):
            cycle = larger(at(cells, waited_cells[column]) + at(delays, waited_delays[column]), cycle)
        cells = jax.lax.dynamic_update_index_in_dim(cells, cycle, cell, 0, allow_negative_indices=False)
        return (cycle + at(slots, kind), cells), cycle

    steps = layout.kind, layout.cell, layout.waited_cells, layout.waited_delays
    (_, cells), issue_cycles = jax.lax.scan(issued, (jnp.zeros(()), jnp.zeros(layout.cell.max() + 1)), steps)
    lasts = np.array([run.steps[-1] for run in layout.runs])
    ends = cells[layout.cell[lasts]] + slots[layout.kind[lasts]]
    return WaveSchedule(jnp.diff(ends, prepend=0.0), issue_cycles, slots, delays)


def _runs(plan: WavePlan) -> Iterator[StraightRun]:
    """The end is a run of its own."""
    first = phase = 0
    for stop, (step, following) in enumerate(itertools.pairwise(plan.steps), 1):
        if step.passes != following.passes or step.kind.name == "barrier" or following.kind == END:
            yield StraightRun(step.passes, phase, range(first, stop))
            first, phase = stop, phase + (step.kind.name == "barrier")
    yield StraightRun((), phase, range(first, first + 1))


def _loops_between(runs: tuple[StraightRun, ...], first: int, last: int) -> Iterator[tuple[int, tuple[Pass, ...]]]:
    around = {each.loop for end in (first, last) for each in runs[end].passes}
    for place in range(first + 1, last):
        if passes := tuple(each for each in runs[place].passes if each.loop not in around):
            yield place, passes
