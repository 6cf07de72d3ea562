"""What the cost function makes of an operator: commands with durations, and the resources that they hold."""

import enum
from collections.abc import Mapping
from typing import NamedTuple

from perfmodel.core.numerics import Scalar

RESOURCES = {
    "compute": "matrix units",
    "vector": "vector units",
    "sram": "shared SRAM bandwidth",
    "dram": "DRAM bandwidth",
    "dma": "DMA engines, and bytes in flight",
    "noc": "the busiest NoC link",
    "d2d": "the busiest die-to-die link",
    "latency": "fixed waits: set-up, dispatch, first byte, synchronisation",
    "host": "launching the call",
    "link": "the links to other devices and the host",
    "issue": "issuing NoC requests, or fetching instructions",
    "cache": "the busiest cache level",
    "lds": "LDS bandwidth",
    "scalar": "scalar units and their cache",
    "transcendental": "transcendental units, such as those for exponentials",
    "texture": "texture filters",
    "dispatch": "starting workgroups",
    "power": "the power limit",
    "network": "the network between nodes",
}


class CommandKind(enum.Enum):
    """The RBLN profiler's kinds of command, under its names."""

    HOST = "Host"
    ENGINE = "Neural Engine Clusters"
    NEURAL_DMA = "Neural DMA"
    TASK_DMA = "Task DMA"
    EXTERNAL_HDMA = "External HDMA"
    DEVICE_HDMA = "Device HDMA"
    DEVICE_SYNC = "Device Sync"
    GENERAL = "General Compute Engine"


class Command(NamedTuple):
    duration_ns: Scalar
    busy_ns: Mapping[str, Scalar] = {}
    """How long it holds each of `RESOURCES`, unless its operator's `Usage` says so."""


class Stage(NamedTuple):
    """The commands of one operator, any of which may be absent. `schedule.place` has their dependencies."""

    host: Command | None = None
    load: Command | None = None
    """Data that no operator of this call produces (weights, cached keys and values), DRAM to scratchpad."""
    move: Command | None = None
    """The operator's inputs and outputs, between DRAM and shared SRAM."""
    compute: Command | None = None
    exchange: Command | None = None
    """Results sent to the other dies, and the wait for theirs."""
    dispatch_ns: Scalar = 0.0
    """What the cores spend before `compute` proper starts."""
    prefetch_ns: Scalar = 0.0
    """How much DMA may run before `compute` starts, until the buffers are full."""
    overlap_exponent: Scalar = 1.0
    dram_bytes: Scalar = 0.0
    move_weight: Scalar = 1.0
    """The move's share of the bandwidth, against 1 for the load, while both run."""
    feed_ns: tuple[Scalar, ...] = ()
    """How long the operands take through each level's port, while `compute` runs."""
    least_ns: Scalar | None = None
    """The least that the power limit allows for the dispatch and `compute` together."""
    upload: Command | None = None
    """Inputs from the host."""
    decide: Command | None = None
    """What the Command Processor works out from the results."""
    send: Command | None = None
    sync: Command | None = None
    """A collective's transfer between devices, and the confirmation that it has ended."""
    download: Command | None = None

    def commands(self) -> dict[str, Command]:
        return {role: command for role in COMMAND_KINDS if (command := getattr(self, role)) is not None}


COMMAND_KINDS = {
    "host": CommandKind.HOST,
    "upload": CommandKind.EXTERNAL_HDMA,
    "load": CommandKind.NEURAL_DMA,
    "move": CommandKind.TASK_DMA,
    "compute": CommandKind.ENGINE,
    "exchange": CommandKind.TASK_DMA,
    "decide": CommandKind.GENERAL,
    "send": CommandKind.DEVICE_HDMA,
    "sync": CommandKind.DEVICE_SYNC,
    "download": CommandKind.EXTERNAL_HDMA,
}
