"""The `noc-burst` workload."""

from collections.abc import Mapping
from functools import lru_cache
from typing import ClassVar, NamedTuple

import numpy as np
from jax import Array

from perfmodel.components.floorplan import Floorplan, Tile
from perfmodel.core.errors import InputError, located
from perfmodel.core.fields import choice, static_integer
from perfmodel.hardware.chip import Chip
from perfmodel.operators.noc_traffic import IssuedRequests, IssueLoop, NocTraffic
from perfmodel.software.terms import Software
from perfmodel.workloads.common import count
from perfmodel.workloads.noc.routed import LinkLoads, Routed, routed_demand, traffic_of
from perfmodel.workloads.noc.streams import Geometry, Streams, deciding, with_mean_sizes
from perfmodel.workloads.noc.transfers import Routes, way_between

Rectangle = tuple[int, int, int, int]


class NocBurst(Routed):
    """A rectangle of Tensix tiles, each issuing transactions back to back and then waiting once for the responses.

    Coordinates are logical. The time is from the first start to the last end, except that multicasters that take turns
    get the median of their own times, which is what tt-metal's tests report.
    """

    name: ClassVar[str] = "noc-burst"
    work_kind: ClassVar[str] = "noc-burst"
    shape_arguments: ClassVar[tuple[str, ...]] = ("test",)

    txn_bytes: Array = count("bytes of each transaction")
    txns_per_initiator: Array = count("transactions of each initiator, over all its targets", default=1)
    op: str = choice("operation", ("write", "read"), default="write")
    memory: str = choice("what the targets are", ("l1", "dram_interleaved", "dram_sharded"), default="l1")
    mechanism: str = choice("how targets are reached", ("unicast", "multicast", "multicast_linked"), default="unicast")
    channels: str = choice("how virtual channels are allocated", ("static", "dynamic"), default="static")
    noc: int = static_integer("NoC", 0, 1, default=0)
    stateful: int = static_integer("1 if the loop reuses the NIU's registers", 0, 1, default=0)
    includes_self: int = static_integer("1 if an initiator among the targets is its own target too", 0, 1, default=0)
    init_x0: int = static_integer("first column of initiators", default=0)
    init_y0: int = static_integer("first row of initiators", default=0)
    init_w: int = static_integer("columns of initiators", 1, default=1)
    init_h: int = static_integer("rows of initiators", 1, default=1)
    tgt_x0: int | None = static_integer("first column of targets in L1", default=None)
    tgt_y0: int | None = static_integer("first row of targets in L1", default=None)
    tgt_w: int | None = static_integer("columns of targets (1)", 1, default=None)
    tgt_h: int | None = static_integer("rows of targets (1)", 1, default=None)

    def check(self) -> None:
        if self.memory == "l1" and None in (self.tgt_x0, self.tgt_y0):
            raise InputError("targets in L1 need tgt_x0 and tgt_y0. Give them, or memory=dram_interleaved.")
        if self.mechanism != "unicast" and (self.op, self.memory) != ("write", "l1"):
            raise InputError("a multicast can only write, and only to the L1 of Tensix tiles.")

    def regime(self) -> dict[str, str]:
        return {"initiators": "one" if self.init_w * self.init_h == 1 else "many"}

    def notes(self) -> list[str]:
        return ["Dynamic channels are set from one published figure; no table calibrates them."] * (
            self.channels == "dynamic"
        )

    def _laid_out(self, plan: Floorplan) -> "_Layout":
        self.check()
        targets = (self.tgt_x0 or 0, self.tgt_y0 or 0, self.tgt_w or 1, self.tgt_h or 1)
        return _layout(
            plan, self.noc, self.op, self.memory, self.mechanism, bool(self.includes_self),
            (self.init_x0, self.init_y0, self.init_w, self.init_h), targets,
        )  # fmt: skip

    def routed(self, plan: Floorplan) -> Geometry:
        return self._laid_out(plan).geometry | {"stateful": self.stateful}

    def traffic(self, plan: Floorplan) -> LinkLoads:
        each_bytes = float(self.txn_bytes) * float(self.txns_per_initiator)
        return LinkLoads(*(each * each_bytes for each in self._laid_out(plan).traffic))

    def demand(self, chip: Chip, geometry: Mapping[str, Array]) -> NocTraffic:
        requests = IssuedRequests(
            self._loop(chip.software),
            targets=geometry["targets"],
            stateful=geometry["stateful"],
            initiators=geometry["all_bytes"],
        )
        demand = routed_demand(chip, geometry, requests, self.txn_bytes, self.txns_per_initiator)
        assert demand.multicasts is not None and demand.dram is not None
        mixed_writers = geometry["other_writers"] * (self.channels == "dynamic")
        return demand._replace(
            roofline_bytes=self.txn_bytes * self.txns_per_initiator,
            multicasts=None if self.mechanism == "unicast" else demand.multicasts._replace(median=True),
            dram=None if self.memory == "l1" else demand.dram._replace(interleaved_writers=mixed_writers),
        )

    def _loop(self, software: Software) -> IssueLoop:
        if self.memory == "l1":
            request_cycles = software.burst_read_cycles if self.op == "read" else software.burst_write_cycles
            return IssueLoop(software.burst_start_cycles, request_cycles, target_cycles=software.burst_target_cycles)
        return IssueLoop(
            software.burst_start_cycles,
            software.burst_write_cycles,
            page_cycles=software.burst_interleave_cycles if self.memory == "dram_interleaved" else 0.0,
            skew_cycles=software.burst_skew_cycles,
        )


class _Layout(NamedTuple):
    """For one transaction of one byte from each initiator."""

    geometry: Geometry
    traffic: LinkLoads


@lru_cache(maxsize=256)
def _layout(
    plan: Floorplan, network: int, op: str, memory: str, mechanism: str,
    with_self: bool, senders: Rectangle, receivers: Rectangle,
) -> _Layout:  # fmt: skip
    initiators = _tiles(plan, "initiators", senders)
    remotes = _tiles(plan, "targets", receivers) if memory == "l1" else [bank[network] for bank in plan.live_banks]
    if not remotes:
        raise InputError("this chip's floorplan has no live DRAM bank.")
    ways, processors, shares = [], [], []
    for number, tile in enumerate(initiators):
        targets = [target for target in remotes if with_self or target != tile]
        if memory == "dram_sharded":
            targets = [remotes[number % len(remotes)]]
        if not targets:
            raise InputError("the only target is the initiator itself. Choose another, or give includes_self=1.")
        groups = [[target] for target in targets] if mechanism == "unicast" else [targets]
        ways += [way_between(plan.size, network, op, mechanism, tile, group) for group in groups]
        processors += [number] * len(groups)
        shares += [1 / len(groups)] * len(groups)
    streams = Streams(plan, Routes(ways, np.arange(len(ways)), np.array(processors), *np.array([shares, shares])))
    geometry = with_mean_sizes(deciding(streams.geometry())) | {"all_bytes": len(initiators)}
    return _Layout(geometry, traffic_of(streams, 1.0))


def _tiles(plan: Floorplan, what: str, rectangle: Rectangle) -> list[Tile]:
    x0, y0, width, height = rectangle
    with located(what):
        plan.raw((x0 + width - 1, y0 + height - 1), "logical")
        return [plan.raw((x, y), "logical") for y in range(y0, y0 + height) for x in range(x0, x0 + width)]
