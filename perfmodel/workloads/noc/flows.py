"""The `noc-flows` workload."""

from collections.abc import Mapping
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.chips.chip import Chip, component_of
from perfmodel.components import arbitration, niu, noc
from perfmodel.components.fields import choice, quantity
from perfmodel.components.floorplan import COORDINATES, Floorplan
from perfmodel.components.numerics import larger, slowest
from perfmodel.engine.program import Program
from perfmodel.workloads.noc.routed import (
    Geometry,
    Routed,
    Traffic,
    dram_cycles_per_byte,
    dram_latency_cycles,
    in_cycles,
)
from perfmodel.workloads.noc.transfers import MECHANISMS, OPS, Transfers, Way, per_transfer, traffic_of, ways_of

_UNMEASURED_OPS = ("inline_write", "atomic")
_NOMINAL_FLIT_BYTES = 64
"""Arbitration is worked out once, in flits of this size with a header, so that a short transfer has its true weight."""


class NocFlows(Routed):
    """Any list of transfers that start together, until the last has ended.

    A flow takes a start, its hops, any path reservations, and the slowest of its tile's issue loop, its DRAM
    controller, and its packets on the links. Those are slowed as round-robin arbitration among the flows dictates,
    which depends on their routes and relative sizes alone.
    """

    name: ClassVar[str] = "noc-flows"
    work_kind: ClassVar[str] = "noc-flows"
    shape_arguments: ClassVar[tuple[str, ...]] = ("case",)

    transfers: Transfers = eqx.field(static=True)
    coordinates: str = choice("how tiles are named", COORDINATES, default="raw")
    size_scale: Array = quantity("shape", "factor on every transaction's size", 1e-6, 1e6, default=1)

    def notes(self) -> list[str]:
        columns = self.transfers.columns
        kinds = [OPS[op] for op in np.unique(columns["op"]) if OPS[op] in _UNMEASURED_OPS]
        kinds += ["multicast among other flows"] * bool(len(self.transfers) > 1 and columns["mechanism"].any())
        return [f"No measurement covers {', '.join(kinds)}: each is timed as packets of a write."] * bool(kinds)

    def traffic(self, plan: Floorplan) -> Traffic:
        return traffic_of(self.transfers, plan, self.coordinates, float(self.size_scale))

    def routed(self, plan: Floorplan) -> Geometry:
        """An entry for each transfer. Those that take the same way share it, and end together."""
        columns, sizes = self.transfers.columns, self.transfers.size_bytes
        amounts = (np.ceil(columns["txn_bytes"] / _NOMINAL_FLIT_BYTES) + 1) * columns["txns"]
        ways, way_of = ways_of(self.transfers, plan, self.coordinates)
        finish = arbitration.finish_times(
            [_steps(number, way) for number, way in enumerate(ways)], np.bincount(way_of, amounts)
        )
        hops, depth, controller = per_transfer(ways, way_of)
        issuer = np.unique(np.c_[columns["src_x"], columns["src_y"], columns["noc"]], axis=0, return_inverse=True)[
            1
        ].ravel()
        reading = columns["op"] == OPS.index("read")
        reserved = np.isin(
            columns["mechanism"], [MECHANISMS.index("multicast"), MECHANISMS.index("multicast_reserved")]
        )
        return {
            "txn_bytes": columns["txn_bytes"],
            "txns": columns["txns"],
            "slowdown": finish[way_of] / amounts,
            "issued": np.bincount(issuer, columns["txns"])[issuer],
            "controller_bytes": np.bincount(controller + 1, sizes)[controller + 1]
            * (controller >= 0)
            * plan.live_controllers,
            "dram_read": (controller >= 0) & reading,
            "dram_write": (controller >= 0) & ~reading,
            "posted": columns["op"] == OPS.index("posted_write"),
            "reserved": reserved,
            "linked": columns["mechanism"] == MECHANISMS.index("multicast_linked"),
            "hops": hops,
            "depth": depth,
            "receivers": np.array([len(way.routes) for way in ways])[way_of],
        }

    def timed(self, chip: Chip, geometry: Mapping[str, Array]) -> Program:
        network, interface = (component_of(chip, name, self.name) for name in ("noc", "niu"))
        software, txns, posted, depth = chip.software, geometry["txns"], geometry["posted"], geometry["depth"]
        txn_bytes = geometry["txn_bytes"] * self.size_scale
        packets = txns * niu.packets(network, txn_bytes)
        sending = (
            txns * noc.message_ns(network, txn_bytes) * network.clock_ghz + (packets - 1) * interface.packet_gap_cycles
        )
        reserving = (geometry["reserved"] * packets + geometry["linked"]) * niu.reservation_cycles(interface, depth)
        reserving += geometry["reserved"] * (packets - 1) * interface.release_hop_cycles * depth
        acknowledging = (1 - posted) * packets * (geometry["receivers"] - 1) * interface.ack_cycles
        busy = {
            "noc": larger((sending + reserving) * geometry["slowdown"], acknowledging),
            "issue": (geometry["issued"] - 1) * software.flow_issue_cycles,
            "dram": geometry["controller_bytes"] * self.size_scale * dram_cycles_per_byte(chip),
        }
        waiting = (
            jnp.where(
                posted > 0, software.flow_posted_start_cycles, software.flow_start_cycles + 2 * network.port_cycles
            )
            + noc.latency_ns(network, geometry["hops"]) * network.clock_ghz
            + dram_latency_cycles(chip, geometry["dram_read"], geometry["dram_write"])
        )
        longest = {name: held.max() for name, held in (busy | {"latency": waiting}).items()}
        sizes = txn_bytes * txns
        return in_cycles(chip, (waiting + slowest(*busy.values())).max(), longest, sizes.sum(), sizes.max())


def _steps(number: int, way: Way) -> np.ndarray:
    """Each way enters its NIU by an input of its own."""
    steps = np.concatenate([np.c_[np.r_[-1 - number, route[:-1]], route] for route in way.routes])
    return steps if len(way.routes) == 1 else np.unique(steps, axis=0)
