"""The `pointer-chase` workload."""

from typing import ClassVar

import equinox as eqx
from jax import Array

from perfmodel.components.cache import KIB
from perfmodel.core.fields import quantity
from perfmodel.hardware.chip import Chip
from perfmodel.operators.probes import DependentLoad, Histogram, Locality
from perfmodel.operators.program import Block, Program, Workload
from perfmodel.workloads.common import count, data_placement


class PointerChase(Workload):
    """One load of a thread that follows a cycle of pointers, `stride_bytes` apart, in random order of lines.

    Pointers in one line are taken in turn, so with a stride below the first cache's line the others hit there.
    """

    name: ClassVar[str] = "pointer-chase"
    work_kind: ClassVar[str] = "shader"
    shape_arguments: ClassVar[tuple[str, ...]] = ("working_set_kib",)
    usual_target: ClassVar[str | None] = "latency_cycles"

    working_set_kib: Array = quantity("shape", "memory that the cycle spans", 1e-3, 1e12)
    stride_bytes: Array = count("bytes between pointers", default=128)
    placement: str = data_placement()
    reuse: Histogram | None = eqx.field(static=True, default=None)

    def lower(self, chip: Chip) -> Program:
        size_bytes = self.working_set_kib * KIB
        locality = Locality(size_bytes, self.reuse or ((size_bytes, 1.0),), 1.0, dependent=True)
        return Program((Block("load", {"load": DependentLoad(locality, self.stride_bytes)}),), placement=self.placement)
