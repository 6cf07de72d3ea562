"""The `collective` and `expert-exchange` workloads."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from jax import Array

from perfmodel.core.dtypes import element_bytes, result_bytes
from perfmodel.core.fields import choice, quantity
from perfmodel.hardware.chip import Chip
from perfmodel.operators.kinds import Collective, ExpertExchange, Launch
from perfmodel.operators.program import Block, Program, Turn, Workload
from perfmodel.workloads.common import count, data_type


class StandaloneCollective(Workload):
    """One collective between like devices, in one node or in several.

    `engine/mappers/collectives.py` has the equation. One device pays nothing but the launch.
    """

    name: ClassVar[str] = "collective"
    work_kind: ClassVar[str] = "collective"
    uses_dram: ClassVar[bool] = False
    shape_arguments: ClassVar[tuple[str, ...]] = ("size_bytes",)

    size_bytes: Array = quantity("count", "bytes of the whole buffer (gathered, in an all-gather)", 1, 1e15)
    devices: Array = count("devices")
    op: str = choice("operation", ("all_reduce", "all_gather", "reduce_scatter", "alltoall"), default="all_reduce")
    dtype: str = data_type("type of the elements, which does not change the time")

    def lower(self, chip: Chip) -> Program:
        sent = Collective(self.op, self.size_bytes, self.devices, standalone=True)
        blocks = Block("call", {"launch": Launch(term="collective_launch_us")}), Block("collective", {self.op: sent})
        return Program(blocks, rates={"bandwidth_gb_s": self.size_bytes * 1e-9}, devices=self.devices)

    def turns(self, blocks: Sequence[Any]) -> Iterator[Turn]:
        return (turn._replace(devices=range(int(self.devices))) for turn in super().turns(blocks))


class TokenExchange(Workload):
    """The all-to-all of a layer of experts, as a step runs it: tokens go out, or their results come back."""

    name: ClassVar[str] = "expert-exchange"
    uses_dram: ClassVar[bool] = False
    shape_arguments: ClassVar[tuple[str, ...]] = ("devices",)

    tokens: Array = count("tokens on each device")
    hidden: Array = count("elements of a token")
    top_k: Array = count("experts of each token")
    devices: Array = count("devices that share out the experts")
    phase: str = choice("direction", ("dispatch", "combine"), default="dispatch")
    dtype: str = data_type("type in which tokens are dispatched; results have 16 bits")

    def lower(self, chip: Chip) -> Program:
        combines = self.phase == "combine"
        row_bytes = self.hidden * (result_bytes if combines else element_bytes)(self.dtype)
        sent = ExpertExchange(self.tokens, row_bytes, self.top_k, self.devices, combines)
        blocks = Block("call", {"launch": Launch()}), Block("exchange", {self.phase: sent})
        return Program(blocks, devices=self.devices)

    def turns(self, blocks: Sequence[Any]) -> Iterator[Turn]:
        return (turn._replace(devices=range(int(self.devices))) for turn in super().turns(blocks))
