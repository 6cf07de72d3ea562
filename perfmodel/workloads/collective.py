"""The `collective` workload."""

from typing import ClassVar

from jax import Array

from perfmodel.chips.chip import Chip, component_of
from perfmodel.components.fields import choice, quantity
from perfmodel.components.numerics import any_of
from perfmodel.components.sram import MIB
from perfmodel.engine.die import launch
from perfmodel.engine.program import Chain, Command, Program, Stage, Workload
from perfmodel.workloads.common import count, data_type


class Collective(Workload):
    """One collective between like devices of a node.

    Each of n devices sends v = size (n - 1) / n bytes in n - 1 steps of a ring, and twice that in an all-reduce
    (Patarasuk and Yuan, 2009). An all-to-all sends the same bytes directly, for a fixed number of steps and
    with a ramp of its own.

        t = launch + steps x step + v / (link x efficiency x (1 - 2 pair_loss / n)) + ramp x size / (size + ramp size)

    The loss among few devices and the ramp, which stands for protocols and channels that only large messages
    fill, are empirical. The DRAM is taken to keep up. One device pays nothing but the launch.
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
        link, software = component_of(chip, "link", self.name), chip.software
        rounds = 2 if self.op == "all_reduce" else 1
        steps = rounds * (self.devices - 1)
        sent_bytes = self.size_bytes * steps / self.devices
        several, ramp_us, ramp_mib = any_of(steps), software.collective_ramp_us, software.collective_ramp_mib
        if self.op == "alltoall":
            steps = several * software.collective_direct_steps
            ramp_us, ramp_mib = software.collective_direct_ramp_us, software.collective_direct_ramp_mib
        pair_share = several * 2 / self.devices
        efficiency = software.collective_efficiency * (1 - software.collective_pair_loss * pair_share)
        link_ns = sent_bytes / (link.bandwidth_gb_s * efficiency)
        filled = several * self.size_bytes / (self.size_bytes + ramp_mib * MIB)
        wait_ns = (steps * software.collective_step_us + filled * ramp_us) * 1e3
        exchange = Command(wait_ns + link_ns, {"link": link_ns, "latency": wait_ns})
        return Program(
            (launch(software.collective_launch_us), Chain("collective", {self.op: Stage(exchange=exchange)})),
            sent_bytes / link.bandwidth_gb_s,
            rates={"bandwidth_gb_s": self.size_bytes * 1e-9},
        )
