"""The schedule behind a prediction, written out as a list of commands."""

from typing import Any, NamedTuple

import jax

from perfmodel.core.fields import plain_number
from perfmodel.engine.commands import COMMAND_KINDS
from perfmodel.engine.run import ProgramStep, Run, run_program
from perfmodel.hardware.chip import Chip, as_it_performs
from perfmodel.operators.program import Workload
from perfmodel.tape.function import taped_with_labels


class TimedCommand(NamedTuple):
    operator: str
    kind: str
    start_s: float
    end_s: float
    """Times count from the start of one repeat of the block."""
    after: tuple[int, ...]
    """Commands of the block that must end before this one starts."""
    streams_from: tuple[int, ...]
    """Commands whose data it consumes as that arrives, and so cannot end before."""


class TimedBlock(NamedTuple):
    name: str
    repeats: float
    """In all; a mean where only some steps run it."""
    length_s: float
    commands: list[TimedCommand]
    call: int
    calls: float
    call_repeats: float
    """Which of the program's calls it is part of, how often that is made, and its repeats in each."""
    hidden_s: float
    """How much of it runs under the call before."""
    places: tuple[int, ...]


def timeline(chip: Chip, workload: Workload) -> list[TimedBlock]:
    """What each die runs, for concrete inputs. Repeats times length, less what is hidden, sums to `time_s`."""
    outlines, run = jax.device_get(_outlined(chip, workload))
    timed, seconds = [], float(run.stretch) * 1e-9
    for number, ((name, repeats, places, dependencies), (call, calls)) in enumerate(
        zip(outlines, run.calls, strict=True)
    ):
        steps = [step for step in run.steps if step.block == number]
        commands, length_ns = _timed_commands(run, steps, dependencies, seconds)
        length_s, repeats, calls = length_ns * seconds, plain_number(repeats), plain_number(calls)
        hidden_s = 0.0 if number else length_s * float(run.hidden_repeats) / max(calls - 1, 1)
        timed.append(TimedBlock(name, repeats * calls, length_s, commands, call, calls, repeats, hidden_s, places))
    return timed


@taped_with_labels
def _outlined(chip: Chip, workload: Workload) -> tuple[list[Any], Run]:
    """What the host needs of each block, without its operators, and the run."""
    program = workload.lower(chip := as_it_performs(chip))
    outlines = [(block.name, block.repeats, block.places, block.dependencies) for block in program.blocks]
    return outlines, run_program(chip, program)


def _spans_ns(run: Run, step: ProgramStep, offset_ns: float) -> tuple[dict[str, tuple[float, float]], float]:
    """A step's commands, moved by `offset_ns` onto its block's clock, and what it adds to that clock."""
    if step.is_kernel:
        assert run.kernels is not None
        placed = jax.tree.map(lambda rows: rows[step.position], run.kernels)
    else:
        placed = run.interludes[step.position]
    spans_ns = {
        role: (float(start) + offset_ns, float(end) + offset_ns)
        for role, (start, end) in placed.spans_ns.items()
        if end > start
    }
    return spans_ns, float(placed.added_ns)


def _timed_commands(
    run: Run, steps: list[ProgramStep], dependencies: tuple[tuple[int, ...], ...] | None, seconds: float
) -> tuple[list[TimedCommand], float]:
    """With the block's length in ns. `seconds` is what one of those becomes."""
    commands, clock_ns, kernel_end_ns = list[TimedCommand](), 0.0, 0.0
    results: list[tuple[int, ...]] = []  # for each step, the commands whose end completes it
    for index, step in enumerate(steps):
        needs = range(index)[-1:] if dependencies is None else dependencies[index]
        inputs = tuple(sorted({command for needed in needs for command in results[needed]}))
        spans_ns, added_ns = _spans_ns(run, step, kernel_end_ns if step.is_kernel else clock_ns)
        clock_ns, transfers = clock_ns + added_ns, tuple[int, ...]()
        kernel_end_ns = clock_ns if step.is_kernel and dependencies is None else kernel_end_ns
        for role, kind in COMMAND_KINDS.items():
            if role not in spans_ns:
                continue
            start_s, end_s = (time_ns * seconds for time_ns in spans_ns[role])
            after, streams_from = () if role == "load" else inputs, transfers if role == "compute" else ()
            commands.append(TimedCommand(step.name, kind.value, start_s, end_s, after, streams_from))
            if role in ("load", "move"):
                transfers += (len(commands) - 1,)
            else:
                inputs = (len(commands) - 1,)
        results.append(inputs)
    return commands, clock_ns
