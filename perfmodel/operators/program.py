"""What a workload lowers to: blocks of operators.

All dies run the same stream, and the one with the largest share sets the time, so one die's stream stands for all and
the number of dies can be traced. The stream's structure is static; sizes and repeat counts are arrays.
"""

import abc
import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import equinox as eqx
import jax
from jax import Array

from perfmodel.core.fields import Quantity, checked_changes, specs, with_arguments
from perfmodel.core.numerics import Scalar
from perfmodel.hardware.chip import Chip
from perfmodel.hardware.totals import memory_capacity_bytes
from perfmodel.operators.graph_kernels import KernelTable, TableRow
from perfmodel.operators.kinds import AuxiliaryOperator, Collective, Footprint, Kernel
from perfmodel.operators.noc_traffic import NocTraffic, PatternTraffic
from perfmodel.operators.probes import Probe
from perfmodel.operators.reserve import NO_RESERVE, Reserve
from perfmodel.operators.shader.launches import ShaderLaunch
from perfmodel.software.terms import KERNELS

Operator = Kernel | TableRow | AuxiliaryOperator | Probe | ShaderLaunch | NocTraffic | PatternTraffic

OWN_TIME = "time_ns"


class Block(NamedTuple):
    """Operators that run in turn, some number of times. A list under one name is reported as one operator."""

    name: str
    operators: Mapping[str, Operator | list[Operator]]
    repeats: Scalar = 1.0
    places: tuple[int, ...] = ()
    """Of a model's layers, those that its repeats stand for."""
    footprint: Footprint | None = None
    """Without one, its weights start cold in DRAM."""
    dependencies: tuple[tuple[int, ...], ...] | None = None
    """For each operator, the earlier ones whose results it needs, if not all. The block then holds all of the
    program's kernels, and nothing else."""

    def in_order(self) -> Iterator[tuple[str, Operator]]:
        for name, parts in self.operators.items():
            yield from ((name, part) for part in (parts if isinstance(parts, list) else [parts]))


class Call(NamedTuple):
    """Consecutive blocks that the host starts as one, some number of times. The first block is the host's part."""

    blocks: int
    repeats: Scalar = 1.0
    queued: bool = False
    """Whether the host need not wait for a call's results before it starts the next. It is then the only call."""


class Turn(NamedTuple):
    """One repeat of a block, for a trace."""

    block: int
    label: str = ""
    devices: range = range(1)


class Program(NamedTuple):
    """Blocks run one after another, and so do a block's repeats."""

    blocks: tuple[Block, ...]
    roofline_ns: Scalar = 0.0
    """The plain roofline's answer for its kernels: the least work at the data sheet's peak rates."""
    memory_bytes: Scalar = 0.0
    """DRAM that the work needs, over all dies."""
    metrics: Mapping[str, Scalar] = {}
    rates: Mapping[str, Scalar] = {}
    """Metrics that are an amount divided by the time in seconds, as that amount."""
    valid: Array | bool = True
    """False where swept arguments contradict each other."""
    fills_dram: bool = True
    """False for work that may hold DRAM but says nothing of its contents."""
    calls: tuple[Call, ...] = ()
    """They share out the blocks. Without any, the blocks are one call."""
    devices: Scalar = 1.0
    stages: Scalar = 1.0
    """Devices that run the program at once, and groups of them that take turns."""
    placement: str = "local"
    """Where a die's data lies."""
    table: KernelTable | None = None
    """A network's kernels, which are then all of the program's. Blocks name its rows only to say where they stand."""
    table_footprint: Footprint | None = None
    idle_share: Scalar = 0.0
    """How long a device waits for the others of a pipeline, as a share of the time for which it works."""
    beside: tuple[tuple[Collective, Scalar], ...] = ()
    """Collectives that run beside the blocks, each with its repeats."""
    from_calls: Callable[[Sequence[Array]], Mapping[str, Scalar]] | None = None
    """Gives further metrics, from how many ns one repeat of each call takes. One named `OWN_TIME` is the program's
    time, to which its schedule is then stretched."""
    timed_apart: tuple[str, ...] = ()
    """Operators of the last call, whose ns in one repeat of it `from_calls` gets after the calls' own."""
    most_copied_bytes: Scalar = 0.0
    """The copies that the dies' split makes of operands add to `memory_bytes` up to this, as kernels can share one."""
    cores: Scalar | None = None
    """Of each die, if the work does not take them all."""


class Workload(eqx.Module):
    """Work to predict, as `workload` makes it. Its numbers are leaves, so they can be swept and differentiated."""

    name: ClassVar[str]
    work_kind: ClassVar[str] = KERNELS
    """Which of a chip's software profiles applies."""
    uses_dram: ClassVar[bool] = True
    takes_kernel_quality: ClassVar[bool] = True
    """False for a probe that no kernel's software slows, so that it carries to another chip with the hardware."""
    shape_arguments: ClassVar[tuple[str, ...]] = ()
    """Measurements that agree in these are held out of a fit together."""
    built_from: ClassVar[tuple[str, ...]] = ()
    """Workloads whose measurements also say something about this one."""
    usual_target: ClassVar[str | None] = None
    """The measured column to take where a table has several."""

    left_out: frozenset[str] = eqx.field(static=True, default=frozenset(), kw_only=True, repr=False)
    """The arguments that were not given, and whose declared default is None. `__post_init__` may work such a default
    out from other arguments, which may be traced or arrays, and every changed copy has it worked out again."""

    @abc.abstractmethod
    def lower(self, chip: Chip) -> Program:
        """Return the operators of this work. They say what is to be done, and never how long it takes."""

    def replace(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with some arguments changed.

        Arguments that were given keep their values. A default that follows other arguments follows the new ones, so
        the result is what `workload` makes of the changed arguments.

        Args:
            changes: New values by name, such as `{"batch": 16}`. They are checked as in `Chip.replace`.
        """
        with jax.ensure_compile_time_eval():  # plain numbers can be checked inside a caller's `jax.jit` too
            changed = self.replace_trusted(checked_changes(changes, specs(self), f"{self.name} argument"))
            is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(changed))
            if not (is_traced or any(isinstance(value, jax.Array) for value in changes.values())):
                changed.check()
        return changed

    def replace_trusted(self, changes: Mapping[str, Any]) -> Self:
        """`replace` without its checks, for the values of a study or a table, which were checked when read."""
        left_out = self.left_out.difference(changes)
        return dataclasses.replace(self, left_out=left_out, **dict.fromkeys(left_out), **changes)

    def sizes(self) -> dict[str, Any]:
        """Return each numeric argument that has a value, even if that was left to a default or to the model."""
        numbers = (name for name, spec in specs(self).items() if isinstance(spec, Quantity))
        return {name: value for name in numbers if (value := getattr(self, name)) is not None}

    def as_if_given(self) -> Self:
        """Return a copy whose defaults count as given, so that equal work shares one compiled program."""
        object.__setattr__(given := copy.copy(self), "left_out", frozenset())
        return given

    def __repr__(self) -> str:
        named = {key: getattr(getattr(self, key, None), "name", None) for key in ("model", "network")}
        return with_arguments(getattr(self, "name", type(self).__name__), self, **named)

    def check(self) -> None:
        """Raise InputError if concrete arguments contradict each other."""

    def reserve(self, chip: Chip) -> Reserve:
        """Return the memory that the software keeps beside this work's own. A single kernel is timed without any."""
        return NO_RESERVE

    def available_bytes(self, chip: Chip) -> Scalar:
        """Return the most memory that this work may need on one device."""
        return self.reserve(chip).available_bytes(memory_capacity_bytes(chip))

    def can_be_measured(self, chip: Chip, fits: Array) -> Array:
        """Whether a table's row of this work is scored, given whether the model says that it fits."""
        return fits

    def exact_counts(self) -> dict[str, int]:
        """Return, as exact integers, the counts that float32 would round, such as a model's parameters."""
        return {}

    def regime(self) -> dict[str, str]:
        """Classes of arguments that the model meets so differently that each has a scatter of its own."""
        return {}

    def details(self, chip: Chip, time_s: float) -> dict[str, Any]:
        """More for `predict` to report, worked out on the host for concrete inputs."""
        return {}

    def notes_on(self, chip: Chip) -> list[str]:
        """Caveats that hold only on this chip."""
        return []

    def notes(self) -> list[str]:
        """What a user should know about these concrete arguments."""
        return []

    def ways_to_fit(self, chip: Chip) -> list[str]:
        """Changes to the arguments, any one of which makes the work fit in the chip's memory."""
        return []

    def turns(self, blocks: Sequence[Any]) -> Iterator[Turn]:
        """The order in which one call runs its timed blocks, and where, for concrete arguments."""
        return (Turn(index) for index, block in enumerate(blocks) for _ in range(round(block.call_repeats)))
