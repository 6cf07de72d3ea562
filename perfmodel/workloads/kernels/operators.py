"""The `operators` workload."""

from typing import ClassVar

import equinox as eqx
from jax import Array

from perfmodel.hardware.chip import Chip
from perfmodel.operators.kinds import CountedOperator, DieSum, Footprint, Launch
from perfmodel.operators.program import Block, Program, Workload
from perfmodel.operators.roofline import list_roofline_ns
from perfmodel.workloads.common import count, data_placement

OWN_STAGES = ("launch", "sync")
"""Names that the call itself uses, around the user's operators."""


class Operators(Workload):
    """Your own list of operators, each with its operations, bytes and dependencies.

    Each is shared evenly between the dies. It has no shape, so no tile is padded and no operand is read twice.
    Weights that fit stay on the chip after the first run of the list.
    """

    name: ClassVar[str] = "operators"

    operators: tuple[CountedOperator, ...] = eqx.field(static=True)
    repeats: Array = count("runs of the whole list", default=1)
    placement: str = data_placement()

    def lower(self, chip: Chip) -> Program:
        weight_bytes = float(sum(operator.weight_bytes for operator in self.operators))
        listed = Block(
            "operators",
            {operator.name: operator for operator in self.operators},
            self.repeats,
            footprint=Footprint(weight_bytes, 0.0, warm_share=1 - 1 / self.repeats),
            dependencies=tuple(operator.dependencies for operator in self.operators),
        )
        return Program(
            (Block("call", {"launch": Launch()}), listed, Block("end", {"sync": DieSum()})),
            list_roofline_ns(chip, self.operators, self.repeats),
            memory_bytes=weight_bytes,
            rates={"tflops": self.repeats * (sum(operator.operations for operator in self.operators) * 1e-12)},
            placement=self.placement,
        )
