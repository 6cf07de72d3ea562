"""The `d2d-transfer` workload."""

from typing import ClassVar

from jax import Array

from perfmodel.core.fields import choice, quantity
from perfmodel.hardware.chip import Chip
from perfmodel.operators.probes import DieMessage
from perfmodel.operators.program import Block, Program, Workload
from perfmodel.workloads.common import count


class D2dTransfer(Workload):
    """One message between two dies, over UCIe and the mesh, with no DMA or software cost.

    It runs between like routers of the two dies, over all the rows of the mesh, until its last byte arrives.
    A read first sends its request the other way.
    """

    name: ClassVar[str] = "d2d-transfer"
    takes_kernel_quality: ClassVar[bool] = False
    uses_dram: ClassVar[bool] = False

    size_bytes: Array = quantity("count", "bytes", 1, 1e15)
    crossings: Array = count("links crossed (2 to a diagonal die)", default=1)
    traffic: str = choice("kind of transfer", ("write", "read"), default="write")
    direction: str = choice("whether the same traffic also flows back", ("one-way", "both-ways"), default="one-way")

    def lower(self, chip: Chip) -> Program:
        writing, both_ways = self.traffic == "write", self.direction == "both-ways"
        message = DieMessage(self.size_bytes, self.crossings, writing, both_ways)
        return Program((Block("transfer", {"transfer": message}),), rates={"bandwidth_gb_s": self.size_bytes * 1e-9})

    def notes(self) -> list[str]:
        return [
            "The link is set from the UCIe specification and single published figures; no measurement calibrates it."
        ]
