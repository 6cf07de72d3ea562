"""The `noc-flows` workload."""

from collections.abc import Mapping
from functools import lru_cache
from typing import ClassVar

import equinox as eqx
import numpy as np
from jax import Array

from perfmodel.components import arbitration, torus
from perfmodel.components.floorplan import COORDINATES, Floorplan
from perfmodel.core.fields import choice, quantity
from perfmodel.hardware.chip import Chip
from perfmodel.operators.noc_traffic import IssuedRequests, IssueLoop, NocTraffic
from perfmodel.workloads.noc.routed import LinkLoads, Routed, routed_demand, traffic_of
from perfmodel.workloads.noc.streams import Geometry, Streams, deciding, with_mean_sizes
from perfmodel.workloads.noc.transfers import OPS, Transfers, routes_of

_UNMEASURED_OPS = ("inline_write", "atomic")
_NOMINAL_FLIT_BYTES = 64
"""Arbitration is worked out once, in flits of this size with a header, so that a short transfer has its true weight."""


class NocFlows(Routed):
    """Any list of transfers that start together, until the last has ended."""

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

    def traffic(self, plan: Floorplan) -> LinkLoads:
        return traffic_of(Streams(plan, routes_of(self.transfers, plan, self.coordinates)), float(self.size_scale))

    def routed(self, plan: Floorplan) -> Geometry:
        return _last_flows(self.transfers, plan, self.coordinates)

    def each_routed(self, plan: Floorplan) -> list[Geometry]:
        """Return a geometry for each transfer, whose time and bytes are that transfer's own among the others.

        Round-robin arbitration says how much of its route's load is served before it ends. That depends on the routes
        and the relative sizes alone. Transfers on the same way end together.
        """
        streams, columns = Streams(plan, routes_of(self.transfers, plan, self.coordinates)), self.transfers.columns
        flits = streams.summed((np.ceil(columns["txn_bytes"] / _NOMINAL_FLIT_BYTES) + 1) * columns["txns"])
        steps = [_steps(number, way.turns) for number, way in enumerate(streams.ways)]
        served_share = np.minimum(arbitration.finish_times(steps, flits) / streams.busiest(flits), 1)
        geometry = with_mean_sizes(streams.geometry()) | {"served_share": served_share}
        return [
            {name: column[stream : stream + 1] for name, column in geometry.items()} | {"all_bytes": size_bytes}
            for stream, size_bytes in zip(streams.stream_of, self.transfers.size_bytes, strict=True)
        ]

    def demand(self, chip: Chip, geometry: Mapping[str, Array]) -> NocTraffic:
        loop = IssueLoop(chip.software.flow_start_cycles, chip.software.flow_issue_cycles)
        demand = routed_demand(chip, geometry, IssuedRequests(loop), self.size_scale)
        if "served_share" not in geometry:
            return demand
        return demand._replace(served_share=geometry["served_share"], roofline_bytes=demand.size_bytes)


@lru_cache(maxsize=8)
def _last_flows(transfers: Transfers, plan: Floorplan, coordinates: str) -> Geometry:
    streams = Streams(plan, routes_of(transfers, plan, coordinates))
    return with_mean_sizes(deciding(streams.geometry())) | {"all_bytes": transfers.size_bytes.sum()}


def _steps(number: int, turns: np.ndarray) -> np.ndarray:
    """Return rows of (input, place). Each stream enters its NIU by an input of its own."""
    places, before = np.divmod(turns, torus.KINDS)
    return np.c_[np.where(before == torus.RECEIVING, -1 - number, before), places]
