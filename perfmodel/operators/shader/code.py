"""A shader's instructions as plain data."""

import functools
import hashlib
from dataclasses import dataclass
from typing import Literal, NamedTuple

from perfmodel.components.matrix_core import MatrixStep

LOADS = ("load", "sample")
STORES = ("store", "atomic")
MEMORY_CLASSES = (*LOADS, *STORES, "lds", "scalar_load")


class Kind(NamedTuple):
    """All that an instruction's timing depends on."""

    name: str
    """One of `issue.VECTOR_CLASSES` or `MEMORY_CLASSES`, or matrix, dual, scalar, control, barrier, jump or carry."""
    lane_bytes: int = 0
    parts: int = 1
    """The addresses of an LDS access, or the cycles of an `s_nop`."""
    matrix: MatrixStep | None = None


class Instruction(NamedTuple):
    line: int
    text: str
    kind: Kind
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    counter: str | None = None
    """The counter that it raises until it is done: vmcnt, vscnt, lgkmcnt, or one of gfx12's."""
    waits: tuple[tuple[str, int], ...] = ()
    """Counters, each with the number that may stay outstanding."""
    flow: Literal["on", "branch", "jump", "end"] = "on"
    target: int | None = None
    """The instruction that it may go to."""
    carries: tuple[str, ...] = ()
    """Those of `writes` that are a carry out, which is ready as soon as a scalar result."""


@dataclass(frozen=True, eq=False, repr=False)
class ShaderCode:
    """Static under `jit`, so it is compared by a digest. What the file does not state is None."""

    name: str
    instructions: tuple[Instruction, ...]
    vgprs: int
    sgprs: int
    code_bytes: int
    lds_bytes: int = 0
    wave_size: int | None = None
    workgroup_size: int | None = None
    mode: str | None = None
    target: str | None = None
    notes: tuple[str, ...] = ()

    @functools.cached_property
    def _digest(self) -> str:
        fields = [value for name, value in vars(self).items() if name != "_digest"]
        return hashlib.sha256(repr(fields).encode()).hexdigest()

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ShaderCode) and self._digest == other._digest

    def __repr__(self) -> str:
        return f"Kernel({self.name!r}, {self._digest})"
