"""The `noc-burst` workload."""

from collections.abc import Mapping
from functools import lru_cache
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.chips.chip import Chip, component_of
from perfmodel.components import niu, torus
from perfmodel.components.fields import choice, index
from perfmodel.components.floorplan import Floorplan, Tile
from perfmodel.components.numerics import any_of, larger, slowest
from perfmodel.engine.program import Program
from perfmodel.errors import InputError, located
from perfmodel.workloads.common import count
from perfmodel.workloads.noc.routed import (
    Geometry,
    Routed,
    Traffic,
    dram_cycles_per_byte,
    dram_latency_cycles,
    in_cycles,
    message_cycles,
    round_trip_cycles,
)

Rectangle = tuple[int, int, int, int]


class NocBurst(Routed):
    """A rectangle of Tensix tiles, each issuing transactions back to back and then waiting once for the responses.

    Coordinates are logical. The time is one initiator's: the median over them in L1, and first start to last end in
    DRAM. `slowest` joins the issue loop with the time on the links; the methods below give each mechanism's terms.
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
    noc: int = index("NoC", 0, 1, default=0)
    stateful: int = index("1 if the loop reuses the NIU's registers", 0, 1, default=0)
    includes_self: int = index("1 if an initiator among the targets is its own target too", 0, 1, default=0)
    init_x0: int = index("first column of initiators", default=0)
    init_y0: int = index("first row of initiators", default=0)
    init_w: int = index("columns of initiators", 1, default=1)
    init_h: int = index("rows of initiators", 1, default=1)
    tgt_x0: int | None = index("first column of targets in L1", default=None)
    tgt_y0: int | None = index("first row of targets in L1", default=None)
    tgt_w: int | None = index("columns of targets (1)", 1, default=None)
    tgt_h: int | None = index("rows of targets (1)", 1, default=None)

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
            plan, self.noc, self.op == "read", self.memory, self.mechanism != "unicast", bool(self.includes_self),
            (self.init_x0, self.init_y0, self.init_w, self.init_h), targets,
        )  # fmt: skip

    def routed(self, plan: Floorplan) -> Geometry:
        return self._laid_out(plan).geometry | {"stateful": self.stateful}

    def traffic(self, plan: Floorplan) -> Traffic:
        each_bytes = float(self.txn_bytes) * float(self.txns_per_initiator)
        return Traffic(*(each * each_bytes for each in self._laid_out(plan).traffic))

    def timed(self, chip: Chip, geometry: Mapping[str, Array]) -> Program:
        network, software = component_of(chip, "noc", self.name), chip.software
        link_cycles = message_cycles(network, self.txn_bytes) / software.burst_efficiency
        each = _Transaction(niu.packets(network, self.txn_bytes), link_cycles)
        mechanism = (
            self._dram if self.memory != "l1" else self._unicast if self.mechanism == "unicast" else self._multicast
        )
        cycles, busy = mechanism(chip, geometry, each)
        wait_cycles = software.burst_start_cycles + round_trip_cycles(network, geometry["hops"])
        own_bytes = self.txn_bytes * self.txns_per_initiator
        return in_cycles(
            chip, wait_cycles + cycles, busy | {"latency": wait_cycles}, own_bytes * geometry["initiators"], own_bytes
        )

    def _issue_cycles(self, chip: Chip, geometry: Mapping[str, Array]) -> Array:
        software = chip.software
        if self.op == "read":
            return software.burst_read_cycles
        return jnp.where(geometry["stateful"] > 0, software.burst_stateful_write_cycles, software.burst_write_cycles)

    def _unicast(
        self, chip: Chip, geometry: Mapping[str, Array], each: "_Transaction"
    ) -> tuple[Array, dict[str, Array]]:
        """Initiators start at slightly different times, so blocking of c cycles costs c^2 / (c + stagger)."""
        interface, software, issue_cycles = (
            component_of(chip, "niu", self.name),
            chip.software,
            self._issue_cycles(chip, geometry),
        )
        slowdown = niu.blocking(
            interface, geometry["initiators"], geometry["x_load"] + geometry["y_load"], reading=self.op == "read"
        )
        blocked = self.txns_per_initiator * (each.link_cycles + each.packets * interface.ack_cycles) * slowdown
        links = self.txns_per_initiator * each.link_cycles + blocked * (
            blocked / (blocked + software.burst_stagger_cycles + 1e-3)
        )
        issuing = (
            self.txns_per_initiator * each.packets * issue_cycles + geometry["targets"] * software.burst_target_cycles
        )
        return slowest(issuing + each.link_cycles, issue_cycles + links), {"issue": issuing, "noc": links}

    def _multicast(
        self, chip: Chip, geometry: Mapping[str, Array], each: "_Transaction"
    ) -> tuple[Array, dict[str, Array]]:
        """Every packet reserves its tree, unless it is linked to the one before; the last transaction is never linked.

        Acknowledgements hold the sender's NIU, and those that cross the tree hold its links. Senders whose trees
        overlap take turns.
        """
        interface, issue_cycles = component_of(chip, "niu", self.name), chip.software.burst_multicast_cycles
        depth = geometry["depth"]
        reserving = each.packets * (niu.reservation_cycles(interface, depth) + interface.release_hop_cycles * depth)
        held = each.link_cycles + each.packets * interface.ack_cycles * geometry["crossing_acks"]
        if self.mechanism == "multicast":
            held = each.link_cycles + slowest(reserving, held - each.link_cycles)
        issuing, acknowledging = each.packets * issue_cycles, each.packets * interface.ack_cycles * geometry["targets"]
        turns = 1 + interface.multicast_turn_share * larger(larger(geometry["x_load"], geometry["y_load"]) - 1, 0.0)
        earlier = self.txns_per_initiator - 1
        cycles = (earlier * slowest(issuing, acknowledging, held) + issue_cycles + reserving + each.link_cycles) * turns
        links = (earlier * larger(held, acknowledging) + reserving + each.link_cycles) * turns
        return cycles, {"issue": self.txns_per_initiator * issuing, "noc": links}

    def _dram(self, chip: Chip, geometry: Mapping[str, Array], each: "_Transaction") -> tuple[Array, dict[str, Array]]:
        """A transaction takes the slowest of its own link, the busiest link and the busiest bank or controller.

        A write too short to fill the bank's unit is taken to read it first, which is slow.
        """
        interface, software, reading = component_of(chip, "niu", self.name), chip.software, self.op == "read"
        issue_cycles = software.burst_dram_read_cycles if reading else software.burst_dram_write_cycles
        issue_cycles += software.burst_interleave_cycles * (self.memory == "dram_interleaved")
        others = 1 - 1 / geometry["initiators"]
        bank = slowest(
            geometry["dram_load"] * self.txn_bytes * dram_cycles_per_byte(chip),
            others * geometry["bank_load"] * (interface.dram_read_cycles if reading else interface.dram_write_cycles),
        )
        if not reading:
            partial = geometry["bank_load"] * interface.dram_partial_write_cycles
            bank = larger(bank, jnp.where(self.txn_bytes < interface.dram_whole_write_bytes, partial, 0.0))
        if self.channels == "dynamic" and not reading:
            bank *= 1 + interface.dynamic_channel_loss * any_of(geometry["initiators"] - 1)
        blocking = interface.dram_read_blocking if reading else interface.dram_write_blocking
        shared = others * blocking * larger(geometry["x_load"], geometry["y_load"])
        link = larger(each.link_cycles, shared * (each.link_cycles + each.packets * interface.ack_cycles))
        txns, issuing = self.txns_per_initiator, self.txns_per_initiator * each.packets * issue_cycles
        skew = (geometry["initiators"] - 1) * software.burst_skew_cycles
        cycles = slowest(issuing + each.link_cycles, issue_cycles + txns * slowest(link, bank), skew)
        latency = dram_latency_cycles(chip, float(reading), float(not reading))
        return latency + cycles, {"issue": issuing, "noc": txns * link, "dram": txns * bank}


class _Transaction(NamedTuple):
    packets: Array
    link_cycles: Array


class _Layout(NamedTuple):
    geometry: Geometry
    traffic: Traffic
    """In units of one initiator's bytes."""


@lru_cache(maxsize=256)
def _layout(
    plan: Floorplan, network: int, reading: bool, memory: str, multicast: bool,
    with_self: bool, senders: Rectangle, receivers: Rectangle,
) -> _Layout:  # fmt: skip
    size, banks = plan.size, [bank[network] for bank in plan.live_banks]
    initiators, in_l1 = (
        _tiles(plan, "initiators", senders),
        _tiles(plan, "targets", receivers) if memory == "l1" else [],
    )
    if not (in_l1 or banks):
        raise InputError("this chip's floorplan has no live DRAM bank.")
    places, bank_loads, each = np.zeros(torus.shape(size)), np.zeros(max(len(banks), 1)), []
    for number, tile in enumerate(initiators):
        targets = [target for target in in_l1 if with_self or target != tile]
        if memory != "l1":
            chosen = list(range(len(banks))) if memory == "dram_interleaved" else [number % len(banks)]
            targets = [banks[bank] for bank in chosen]
            bank_loads[chosen] += 1 / len(chosen)
        if not targets:
            raise InputError("the only target is the initiator itself. Choose another, or give includes_self=1.")
        crossing_acks = 0.0
        if multicast:
            held = torus.loads(size, [torus.tree(size, network, tile, targets)])
            acks = torus.loads(size, (torus.route(size, network, target, tile) for target in targets))
            crossing_acks = (held * acks)[:, : torus.SENDING].max()
        else:
            ends = ((target, tile) if reading else (tile, target) for target in targets)
            held = torus.loads(size, (torus.route(size, network, *pair) for pair in ends)) / len(targets)
        places += held
        hops = max(torus.round_trip_hops(size, tile, target) for target in targets)
        each.append(
            (len(targets), hops, max(torus.hops(size, network, tile, target) for target in targets), crossing_acks)
        )
    controllers = np.zeros(max(len(plan.dram_controllers), 1))
    np.add.at(controllers, [plan.controller_of[bank] for bank in banks], bank_loads[: len(banks)])
    geometry = dict(zip(("targets", "hops", "depth", "crossing_acks"), np.median(each, axis=0), strict=True)) | {
        "initiators": len(initiators),
        "x_load": places[:, torus.X_LINK].max(),
        "y_load": places[:, torus.Y_LINK].max(),
        "bank_load": bank_loads.max(),
        "dram_load": max(bank_loads.max() * len(banks), controllers.max() * plan.live_controllers),
    }
    return _Layout(geometry, Traffic(places, controllers))


def _tiles(plan: Floorplan, what: str, rectangle: Rectangle) -> list[Tile]:
    x0, y0, width, height = rectangle
    with located(what):
        plan.raw((x0 + width - 1, y0 + height - 1), "logical")
        return [plan.raw((x, y), "logical") for y in range(y0, y0 + height) for x in range(x0, x0 + width)]
