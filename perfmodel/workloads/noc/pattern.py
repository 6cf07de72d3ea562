"""The `noc-pattern` workload."""

import dataclasses
from typing import ClassVar, NamedTuple

from jax import Array

from perfmodel.components import noc, topology
from perfmodel.components.noc import Noc, RouteLoads
from perfmodel.core.fields import choice, quantity
from perfmodel.core.numerics import Scalar, larger, smaller
from perfmodel.hardware.chip import Chip, component_of
from perfmodel.operators.noc_traffic import DramLoad, Load, NocTraffic, PatternTraffic
from perfmodel.operators.program import Program, Workload
from perfmodel.workloads.noc.routed import noc_program

PATTERNS = ("uniform", "neighbour", "all-to-all", "to-dram", "transpose", "from-dram")
_ENDLESS_PACKETS = 1e6


class Routes(NamedTuple):
    loads: RouteLoads
    mean_hops: Scalar
    senders: Scalar
    port_share: Scalar
    """Of a sender's bytes, on the busier of its NoCs."""
    convoy_size: Scalar = 1.0
    """Senders that visit the same targets."""


def routes_of(network: Noc, pattern: str) -> Routes:
    every, share = network.columns * network.rows, noc.port_share(network)
    if pattern == "to-dram":
        return Routes(noc.to_edge_route_loads(network), noc.edge_mean_hops(network, topology.one()), every, 1.0)
    if pattern == "from-dram":
        hops = noc.edge_mean_hops(network, topology.one())
        return Routes(noc.from_edge_route_loads(network), hops, network.rows, 1.0)
    if pattern == "neighbour":
        return Routes(noc.neighbour_route_loads(network), 1.0, every, share)
    if pattern == "transpose":
        side = smaller(network.columns, network.rows)
        square = dataclasses.replace(network, columns=side, rows=side)
        return Routes(noc.transpose_route_loads(network), noc.mean_hops(square), side * side, share)
    return Routes(noc.uniform_route_loads(network), noc.mean_hops(network), every, share, convoy_size=every)


class NocPattern(Workload):
    """Synthetic traffic on one die, with loads in closed form, so that a sweep can vary the grid.

    Each router sends `size_bytes` in all, evenly to every router (`uniform`), to its four neighbours, to DRAM along one
    edge, or to its mirror image in the grid's largest square (`transpose`). In `all-to-all` it sends that much to each.
    In `from-dram` only the routers on that edge send. The bytes are posted in full packets, which no software issues.

    `saturation` is the most flits a cycle that the NoC takes from each sender, whatever the DRAM could do, and
    `latency_cycles` is a packet's mean from head to tail at `load`. A load beyond the saturation does not fit.
    """

    name: ClassVar[str] = "noc-pattern"
    takes_kernel_quality: ClassVar[bool] = False
    uses_dram: ClassVar[bool] = False

    size_bytes: Array = quantity("count", "bytes from each router", 1, 1e15, default=2**20)
    pattern: str = choice("who sends to whom", PATTERNS, default="uniform")
    load: Array = quantity("shape", "flits a cycle from each sending router", 0, 1e3, default=0)

    def lower(self, chip: Chip) -> Program:
        network = component_of(chip, "noc", self.name)
        routes = routes_of(network, self.pattern)
        endless = self._demand(chip, routes, _ENDLESS_PACKETS * network.flit_bytes * network.packet_flits)
        traffic = self.demand(chip)
        return noc_program(chip, PatternTraffic(traffic, endless, _ENDLESS_PACKETS, self.load), traffic.size_bytes)

    def demand(self, chip: Chip) -> NocTraffic:
        routes = routes_of(component_of(chip, "noc", self.name), self.pattern)
        return self._demand(chip, routes, self.size_bytes * (routes.senders if self.pattern == "all-to-all" else 1))

    def _demand(self, chip: Chip, routes: Routes, router_bytes: Scalar) -> NocTraffic:
        network, (loads, hops, senders, port_share, convoy_size) = component_of(chip, "noc", self.name), routes
        port_bytes, reading = router_bytes * port_share, self.pattern == "from-dram"
        txn_bytes = smaller(port_bytes, network.flit_bytes * network.packet_flits)

        def load(share: Scalar) -> Load:
            return Load(share * port_bytes / txn_bytes, txn_bytes)

        dram = None
        if self.pattern in ("to-dram", "from-dram"):
            banks = component_of(chip, "dram", self.name).stacks
            bank = load(senders / banks)
            dram = DramLoad(1.0, bank, banks, reads=bank.txns * reading, writes=bank.txns * (not reading))
        return NocTraffic(
            own=load(1.0),
            link=load(larger(loads.x_link, loads.y_link)),
            sending=load(1.0),
            receiving=load(loads.receiving),
            crossing=load(larger(loads.joining - loads.busiest, 0.0) / convoy_size),
            convoy=load((1 - 1 / convoy_size) ** 2),
            whole_noc=load(senders),
            ring_load=(loads.x_link + loads.y_link) / larger(loads.receiving, 1.0),
            hops=hops,
            size_bytes=router_bytes * senders,
            roofline_bytes=port_bytes * loads.busiest,
            reading=float(reading),
            posted=1.0,
            crossing_share=loads.crossing_share,
            dram=dram,
        )

    def notes(self) -> list[str]:
        return ["No software issues this traffic. Its latency under load follows a simulator, and no silicon."]
