"""What an operator asks of one die, once it is mapped. Time, utilisation and energy all follow from it.

A tiled kernel, whose operands stream through the levels while it computes, states a `Demand`. All other work states
a `Flow`. Both count cycles, bytes and operations, and only `cost` turns those into durations.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from perfmodel.core.numerics import Scalar


class DramCost(NamedTuple):
    """What a byte of DRAM traffic costs a class of kernel, whose efficiency and size of access are its own."""

    ns_per_byte: Scalar
    busy_ns_per_byte: Scalar
    """Of the DRAM itself."""
    wait_ns: Scalar
    """For the first byte of a transfer."""


class Demand(NamedTuple):
    """For the die with the largest share. Cycles are those of its busiest core."""

    level_bytes: tuple[Scalar, ...]
    """Through the port of each of the machine's levels."""
    dram: DramCost | None
    """None on a chip without DRAM."""
    matrix_cycles: Scalar = 0.0
    """With padding and the kernel's efficiency."""
    matrix_ops: Scalar = 0.0
    """The useful ones, which take the energy, counted as 16-bit operations."""
    vector_ops: Scalar = 0.0
    exponentials: Scalar = 0.0
    job_cycles: Scalar = 0.0
    """For which the cores are held but do no arithmetic."""
    early_bytes: Scalar = 0.0
    """Weights and caches from DRAM, which wait for no other operator."""
    read_bytes: Scalar = 0.0
    write_bytes: Scalar = 0.0
    """Other DRAM traffic."""
    pass_bytes: Scalar = 0.0
    """The traffic of helper kernels, which overlaps nothing: quantising, permuting, rotating."""
    far_pass_share: Scalar = 1.0
    """The share of that traffic that reaches DRAM."""
    start_ns: Scalar = 0.0
    """A serial wait before the operator, beyond its dispatch."""
    exchange_bytes: Scalar = 0.0
    """The size of a buffer that is then summed over the dies."""
    prefetches: Scalar = 1.0
    """0 if even the weights are not known until the operator before has ended."""
    copied_bytes: Scalar = 0.0
    """Over all dies: the DRAM that further copies of an external operand take, because every die reads all of it."""


class Use(NamedTuple):
    """So many units of work on one of `resources_of` a machine."""

    resource: str
    amount: Scalar
    part: str | None = None
    """The name under which its time counts in `utilization`, if not the resource's own. Empty for none."""


class DramTraffic(NamedTuple):
    read_bytes: Scalar
    write_bytes: Scalar | None
    run_bytes: Scalar
    """The size of each contiguous access."""
    request_bytes: Scalar | None = None
    """Where DRAM takes requests at a limited rate, the size of one, if not a page."""
    dma_bytes: Scalar = 0.0
    waits: Scalar = 0.0
    """How many waits for DRAM lie on the critical path."""
    efficiency: Scalar = 1.0
    """Of the kernel on DRAM."""

    @property
    def size_bytes(self) -> Scalar:
        return self.read_bytes if self.write_bytes is None else self.read_bytes + self.write_bytes


class Flow(NamedTuple):
    """One command, as what each of its `items` asks. Amounts may be arrays over streams, of which the last counts."""

    role: str
    """The command's place in its `Stage`."""
    in_turn: tuple[Use, ...] = ()
    """Waits that nothing overlaps."""
    side_by_side: tuple[Use, ...] = ()
    """The requesters' own pace, and the ports and links that serve them."""
    dram: DramTraffic | None = None
    included: tuple[Use, ...] = ()
    """Work whose time the others already include. It only counts in `utilization`."""
    items: Scalar = 1.0
    items_per_ns: Scalar | None = None
    """If the items arrive at this rate whatever becomes of them, the command is one access among them."""


class Mapped(NamedTuple):
    """An operator that is no tiled kernel, with what its mapper found out."""

    flows: tuple[Flow, ...]
    least: tuple[Use, ...] = ()
    """For the plain roofline, which is the longest of these."""
    metrics: Mapping[str, Scalar] = {}
    time_metrics: Mapping[str, tuple[Use, ...]] = {}
    """Metrics in ns, each of which is the sum of some uses."""
    busy_metrics: Mapping[str, Use] = {}
    """Metrics that are the share of the first flow's time for which a use of each of its items lasts."""
    memory_bytes: Scalar = 0.0
    valid: Any = True
