"""The `noc-pattern` workload."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from perfmodel.chips.chip import Chip, component_of
from perfmodel.components import noc, topology
from perfmodel.components.fields import choice, quantity
from perfmodel.components.numerics import Scalar, slowest
from perfmodel.engine.program import Program, Workload
from perfmodel.workloads.noc.routed import dram_cycles_per_byte, in_cycles


class NocPattern(Workload):
    """Synthetic traffic from every router of one die, in closed form, so that a sweep can vary the grid.

    Each router sends `size_bytes` in all, evenly to every router (`uniform`), to its four neighbours, or to DRAM along
    one edge. In `all-to-all` it sends that much to each. The time is the mean latency plus the busiest link's or
    the DRAM's; links share ideally, so blocking and software make real traffic slower.
    """

    name: ClassVar[str] = "noc-pattern"
    uses_dram: ClassVar[bool] = False

    size_bytes: Array = quantity("count", "bytes from each router", 1, 1e15)
    pattern: str = choice("who sends to whom", ("uniform", "neighbour", "all-to-all", "to-dram"), default="uniform")

    def lower(self, chip: Chip) -> Program:
        network, one_die = component_of(chip, "noc", self.name), topology.Grid(jnp.ones(()), jnp.ones(()))
        routers = network.columns * network.rows
        all_bytes = self.size_bytes * routers * (routers if self.pattern == "all-to-all" else 1)
        hops: Scalar
        if self.pattern == "to-dram":
            load, hops = noc.edge_link_load(network, one_die), noc.edge_mean_hops(network, one_die)
        elif self.pattern == "neighbour":
            load, hops = noc.port_share(network) / routers, 1.0
        else:
            load, hops = noc.uniform_link_load(network, one_die), noc.mean_hops(network)
        busy = {"noc": all_bytes * load * noc.link_ns_per_byte(network) * network.clock_ghz}
        if self.pattern == "to-dram":
            busy["dram"] = all_bytes * dram_cycles_per_byte(chip)
        waiting = noc.latency_ns(network, hops) * network.clock_ghz
        return in_cycles(
            chip, waiting + slowest(*busy.values()), busy | {"latency": waiting}, all_bytes, all_bytes * load
        )

    def notes(self) -> list[str]:
        return ["Links share ideally here, so this is a bound. noc-burst has the blocking that was measured."]
