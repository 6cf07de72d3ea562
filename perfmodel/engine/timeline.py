"""The schedule behind a prediction, written out as a list of commands."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from perfmodel.chips.chip import Chip
from perfmodel.engine.program import COMMAND_KINDS, Block, Chain, Workload, operator_names
from perfmodel.engine.schedule import Placed, schedule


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
    repeats: int
    length_s: float
    commands: list[TimedCommand]


def timeline(chip: Chip, workload: Workload) -> list[TimedBlock]:
    """What each die runs, for concrete inputs. Repeats times length, summed over the blocks, is `time_s`."""
    return [_timed_block(*block) for block in jax.device_get(_scheduled(chip, workload))]


@eqx.filter_jit
def _scheduled(chip: Chip, workload: Workload) -> list[tuple[Any, ...]]:
    blocks = [(block, schedule(block)) for block in workload.lower(chip).blocks]
    return [
        (
            block.name,
            block.repeats,
            operator_names(block),
            _dependencies(block),
            plan.placed,
            plan.length_ns,
            plan.stretch,
        )
        for block, plan in blocks
    ]


def _dependencies(block: Block) -> tuple[tuple[int, ...], ...]:
    if isinstance(block, Chain):
        return ((), *((index,) for index in range(len(block.stages) - 1)))
    return block.dependencies


def _timed_block(
    name: str,
    repeats: float,
    operators: tuple[str, ...],
    dependencies: tuple[tuple[int, ...], ...],
    placed: list[Placed] | Placed,
    length_ns: float,
    stretch: float,
) -> TimedBlock:
    commands: list[TimedCommand] = []
    results: list[tuple[int, ...]] = []  # for each operator, the commands whose end completes it
    for index, operator in enumerate(operators):
        inputs = tuple(sorted({command for needed in dependencies[index] for command in results[needed]}))
        if isinstance(placed, Placed):
            spans_ns = {role: np.asarray(span)[:, index] for role, span in placed.spans_ns.items()}
        else:
            spans_ns = {role: np.asarray(span) for role, span in placed[index].spans_ns.items()}
        transfers: tuple[int, ...] = ()
        for role, kind in COMMAND_KINDS.items():
            if role not in spans_ns or spans_ns[role][1] <= spans_ns[role][0]:
                continue
            start_s, end_s = (float(time_ns) * float(stretch) * 1e-9 for time_ns in spans_ns[role])
            after, streams_from = () if role == "load" else inputs, transfers if role == "compute" else ()
            commands.append(TimedCommand(operator, kind.value, start_s, end_s, after, streams_from))
            if role in ("load", "move"):
                transfers += (len(commands) - 1,)
            else:
                inputs = (len(commands) - 1,)
        results.append(inputs)
    return TimedBlock(name, int(repeats), float(length_ns) * 1e-9, commands)
