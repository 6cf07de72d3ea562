"""The `noc-trace` workload."""

from collections.abc import Mapping
from functools import lru_cache
from typing import ClassVar

import equinox as eqx
import numpy as np
from jax import Array

from perfmodel.components.floorplan import COORDINATES, Floorplan
from perfmodel.core.fields import choice, quantity
from perfmodel.core.numerics import Scalar
from perfmodel.hardware.chip import Chip
from perfmodel.operators.noc_traffic import InOrder, IssuedRequests, IssueLoop, NocTraffic
from perfmodel.workloads.noc.order import ends_in_order
from perfmodel.workloads.noc.routed import LinkLoads, Routed, routed_demand, traffic_of
from perfmodel.workloads.noc.streams import Geometry, Streams, deciding, with_mean_sizes
from perfmodel.workloads.noc.transfers import OPS, Transfers, routes_of

MOMENTS = 2048
"""A replay looks at the backlog at up to this many issue times, spread evenly over the transfers."""
_LAST_MOMENTS = 4
"""These are always kept, since an earlier transfer may have the longer route."""


class NocTrace(Routed):
    """A trace from Tenstorrent's NoC profiler, from its first event until its last transfer has ended.

    By default no timestamp is used, and each processor issues its transfers and waits at its barriers. A replay takes
    the latest of (issue time + time of the *backlog*), which is all the transfers that are issued from then on.
    Either takes at least as long as its reads do in their order (`order.py`).
    """

    name: ClassVar[str] = "noc-trace"
    work_kind: ClassVar[str] = "noc-trace"

    events: Transfers = eqx.field(static=True)
    replay: str = choice("whether transfers start at their recorded times", ("false", "true"), default="false")
    coordinates: str = choice("how tiles are named", COORDINATES, default="raw")
    size_scale: Array = quantity("shape", "factor on every transfer's size", 1e-6, 1e6, default=1)

    def notes(self) -> list[str]:
        writes = (self.events.columns["op"] != OPS.index("read")).any()
        return [*self.events.notes, *["Only traces of reads have been measured; this one also writes."] * bool(writes)]

    def traffic(self, plan: Floorplan) -> LinkLoads:
        return traffic_of(Streams(plan, routes_of(self.events, plan, self.coordinates)), float(self.size_scale))

    def routed(self, plan: Floorplan) -> Geometry:
        return _last_streams(self.events, plan, self.coordinates, self.replay == "true")

    def demand(self, chip: Chip, geometry: Mapping[str, Array]) -> NocTraffic:
        loop = IssueLoop(chip.software.trace_start_cycles, chip.software.trace_issue_cycles)
        unit_cycles: Scalar
        if self.replay == "true":
            requests, unit_cycles = IssuedRequests(loop, recorded_cycles=geometry["time"]), 1.0
        else:
            requests, unit_cycles = IssuedRequests(loop, barriers=geometry["barriers"]), loop.request_cycles
        paces, ends = (geometry[name] * unit_cycles for name in ("order_paces", "order_ends"))
        in_order = InOrder(paces / self.size_scale, ends, geometry["order_hops"])
        return routed_demand(chip, geometry, requests, self.size_scale)._replace(in_order=in_order)


@lru_cache(maxsize=8)
def _last_streams(events: Transfers, plan: Floorplan, coordinates: str, replay: bool) -> Geometry:
    streams = Streams(plan, routes_of(events, plan, coordinates))
    if replay:
        geometry = _backlogs(streams, events.columns["time"])
    else:
        geometry = deciding(streams.geometry() | {"barriers": _inner_barriers(events)[streams.processor]})
    times = events.columns["time"].astype(float) if replay else _turns(events)
    return with_mean_sizes(geometry) | ends_in_order(streams, times) | {"all_bytes": events.size_bytes.sum()}


def _turns(events: Transfers) -> np.ndarray:
    """Count, for each transfer, those that its processor issues before it."""
    order = np.argsort(processor := events.columns["processor"], kind="stable")
    turns = np.empty(len(events))
    turns[order] = np.arange(len(events)) - np.searchsorted(processor[order], processor[order])
    return turns


def _inner_barriers(events: Transfers) -> np.ndarray:
    """Count each processor's barriers, but for one after its last transfer, which is the final wait."""
    processor, barriers = events.columns["processor"], events.columns["barriers"].copy()
    barriers[len(events) - 1 - np.unique(processor[::-1], return_index=True)[1]] = 0
    return np.bincount(processor, barriers)


def _backlogs(streams: Streams, times: np.ndarray) -> Geometry:
    """Return the streams that may end last, at each moment that may decide the end, with the loads from then on."""
    parts = []
    for moment in _deciding_moments(streams, times):
        waiting = times >= moment
        part = deciding(streams.geometry(waiting), streams.summed(waiting) > 0)
        parts.append(part | {"time": np.full(len(part["hops"]), moment)})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _deciding_moments(streams: Streams, times: np.ndarray) -> np.ndarray:
    """Return the moments at which issue time + backlog is largest, for some speed of the links or of the DRAM."""
    from scipy import sparse

    moments = np.unique(np.sort(times)[np.linspace(0, len(times) - 1, MOMENTS).astype(int)])
    numbers, routes = np.arange(len(streams.ways)), streams.routes
    links = sparse.csr_array((np.ones(len(streams.places)), (streams.places, np.repeat(numbers, streams.lengths))))
    controllers = sparse.csr_array((1.0 * (streams.controller >= 0), (streams.controller + 1, numbers)))
    entries = streams.stream_of, np.searchsorted(moments, times, "right") - 1
    kept = {0, *range(len(moments))[-_LAST_MOMENTS:]}
    for amounts, least_cycles, most_cycles in ((routes.size_bytes, 1e-4, 1.0), (routes.txns, 1.0, 1e3)):
        cycles_per_unit = np.geomspace(least_cycles, most_cycles, 48)[:, None]
        issued = sparse.csr_array((amounts, entries), (len(numbers), len(moments)))
        for holding in (links, controllers):
            backlog = (holding @ issued).toarray()[:, ::-1].cumsum(axis=1)[:, ::-1].max(axis=0)
            kept.update((moments + cycles_per_unit * backlog).argmax(axis=1).tolist())
    return moments[sorted(kept)]
