"""The names in a trace of Rebellions' profiler, as docs.rbln.ai v0.12 describes them."""

import re
from typing import NamedTuple

from perfmodel.engine.commands import CommandKind

HOST = CommandKind.HOST.value
COMMANDS = tuple(kind.value for kind in CommandKind)
DEVICE_WORKLOAD, CCL_WORKLOAD, CCL_GROUP, CCL_COMMAND = "Device Workload", "CCL Workload", "CCL", "CCL Command"
TRACKS = (*COMMANDS, DEVICE_WORKLOAD, CCL_WORKLOAD, CCL_COMMAND)
OVERHEAD = ("Profile Wait", "Profile Readback", "Profile Workload", "Profiling Overhead")
"""Slices that exist only while profiling."""
CHIPLET = re.compile(r"Chiplet \d+")
COMMAND_NAME = re.compile(r"(?:i\d+_)?\d+_(?:W\d+_)?(?P<layer>.*)_\d+", re.DOTALL)
ARGUMENTS = "perfmodel arguments"
"""Our own annotation on a call: the workload's arguments, as JSON."""


class Slice(NamedTuple):
    device: str
    chiplet: str | None
    track: str
    """One of `TRACKS`, or any other name."""
    name: str
    start_ns: int
    end_ns: int
    annotations: tuple[tuple[str, str], ...] = ()
