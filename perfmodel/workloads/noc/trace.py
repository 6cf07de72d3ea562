"""The `noc-trace` workload."""

import functools
from collections.abc import Mapping
from typing import ClassVar

import equinox as eqx
import numpy as np
from jax import Array

from perfmodel.chips.chip import Chip, component_of
from perfmodel.components import niu, torus
from perfmodel.components.fields import choice, quantity
from perfmodel.components.floorplan import COORDINATES, Floorplan
from perfmodel.components.numerics import larger, overlapped, slowest
from perfmodel.engine.program import Program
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
from perfmodel.workloads.noc.transfers import OPS, Transfers, Way, per_transfer, traffic_of, ways_of

MOMENTS = 2048
"""A replay looks at the backlog at up to this many issue times, spread evenly over the transfers."""
BUSIEST_PROCESSORS = 8
HEAVIEST_WAYS = 256
_BACKLOGS = ("x_bytes", "y_bytes", "port_bytes", "controller_bytes")


class NocTrace(Routed):
    """A trace from Tenstorrent's NoC profiler, from its first event until its last transfer has ended.

    The *backlog* from some moment is the bytes still to be issued for the busiest x link, y link, NIU port and DRAM
    controller. Their times join as a p-norm, with p = `niu.blocking_exponent`, since blocked packets hold other links.
    A replay takes the latest of (issue time + backlog from then on). Otherwise no timestamp is used, and the time is
    the slowest of the whole backlog and of any processor's issues and barriers. There, a route also waits for
    `niu.crossing_share` of all the traffic that it meets anywhere, which is empirical.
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

    def traffic(self, plan: Floorplan) -> Traffic:
        return traffic_of(self.events, plan, self.coordinates, float(self.size_scale))

    def routed(self, plan: Floorplan) -> Geometry:
        columns, sizes = self.events.columns, self.events.size_bytes
        ways, way_of = ways_of(self.events, plan, self.coordinates)
        hops, depth, controller = per_transfer(ways, way_of)
        reading, reserved = columns["op"] == OPS.index("read"), columns["mechanism"] > 0
        amounts = (np.ones(len(sizes)), columns["barriers"], reserved, reserved * depth)
        processors = np.unique(np.transpose([np.bincount(columns["processor"], each) for each in amounts]), axis=0)
        busiest = processors[np.argsort(processors @ [1, 4, 0.05, 0.1])[-BUSIEST_PROCESSORS:]]
        times = columns["time"] if self.replay == "true" else np.zeros(len(sizes))
        return {
            **_backlogs(plan, ways, way_of, sizes, times),
            **dict(zip(("issues", "barriers", "reservations", "reserved_hops"), busiest.T, strict=True)),
            "crossing_bytes": _crossing_bytes(ways, np.bincount(way_of, sizes)),
            "hops": hops.mean(),
            "dram_read": np.mean((controller >= 0) & reading),
            "dram_write": np.mean((controller >= 0) & ~reading),
            "mean_bytes": sizes.mean(),
            "all_bytes": sizes.sum(),
        }

    def timed(self, chip: Chip, geometry: Mapping[str, Array]) -> Program:
        network, interface = (component_of(chip, name, self.name) for name in ("noc", "niu"))
        software = chip.software
        message = message_cycles(network, geometry["mean_bytes"] * self.size_scale)
        message = message / (software.trace_replay_efficiency if self.replay == "true" else software.trace_efficiency)
        links = [geometry[name] * (message / geometry["mean_bytes"]) for name in _BACKLOGS[:-1]]
        memory = geometry["controller_bytes"] * self.size_scale * dram_cycles_per_byte(chip)
        backlog = functools.reduce(
            lambda first, second: overlapped(first, second, interface.blocking_exponent), [*links, memory]
        )
        waiting = round_trip_cycles(network, geometry["hops"])
        dram_wait = dram_latency_cycles(chip, geometry["dram_read"], geometry["dram_write"])
        busy = {"noc": functools.reduce(larger, links).max(), "dram": memory.max(), "latency": waiting}
        if self.replay == "true":
            cycles = (geometry["time"] + backlog).max() + waiting + software.trace_end_cycles
            cycles += dram_wait * software.trace_dram_wait_share
            busy["issue"] = geometry["time"].max()
        else:
            waiting += dram_wait
            issuing = (geometry["issues"] + geometry["barriers"]) * software.trace_issue_cycles
            issuing += geometry["barriers"] * (waiting + message)
            issuing += geometry["reservations"] * niu.reservation_cycles(interface, 0.0)
            busy["issue"] = (issuing + geometry["reserved_hops"] * interface.reserve_hop_cycles).max()
            crossing = interface.crossing_share * geometry["crossing_bytes"] * (message / geometry["mean_bytes"])
            draining = slowest(backlog.max(), crossing)
            cycles = software.trace_start_cycles + slowest(busy["issue"], waiting + draining)
        link_bytes = functools.reduce(larger, (geometry[name] for name in _BACKLOGS[:-1])).max() * self.size_scale
        return in_cycles(chip, cycles, busy, geometry["all_bytes"] * self.size_scale, link_bytes)


def _crossing_bytes(ways: list[Way], way_bytes: np.ndarray) -> float:
    """The most traffic that shares any place with one route, among the heaviest routes."""
    places = np.concatenate([way.places for way in ways])
    owners = np.repeat(np.arange(len(ways)), [len(way.places) for way in ways])
    heaviest = np.argsort(-way_bytes, kind="stable")[:HEAVIEST_WAYS]
    return max(way_bytes[np.unique(owners[np.isin(places, ways[each].places)])].sum() for each in heaviest)


def _backlogs(plan: Floorplan, ways: list[Way], way_of: np.ndarray, sizes: np.ndarray, times: np.ndarray) -> Geometry:
    """Only the moments that can decide the end, for some speeds of link and DRAM, are kept."""
    from scipy import sparse

    moments = np.unique(np.sort(times)[np.linspace(0, len(times) - 1, MOMENTS).astype(int)])
    places = int(np.prod(torus.shape(plan.size)))
    held = [np.append(way.places, places + way.controller) if way.controller >= 0 else way.places for way in ways]
    entries = np.concatenate(held), np.repeat(np.arange(len(ways)), [len(each) for each in held])
    holding = sparse.csr_array(
        (np.ones(len(entries[0])), entries), (places + len(plan.dram_controllers) + 1, len(ways))
    )
    issued = sparse.csr_array(
        (sizes, (way_of, np.searchsorted(moments, times, "right") - 1)), (len(ways), len(moments))
    )
    waiting = (holding @ issued).toarray()[:, ::-1].cumsum(axis=1)[:, ::-1]
    by_kind = waiting[:places].reshape(torus.NOCS, 4, -1, len(moments)).max(axis=(0, 2))
    ports, controllers = by_kind[torus.SENDING :].max(axis=0), waiting[places:].max(axis=0) * plan.live_controllers
    backlogs = np.stack([by_kind[torus.X_LINK], by_kind[torus.Y_LINK], ports, controllers])
    deciding = {0, len(moments) - 1}
    for backlog in (
        *backlogs,
        backlogs[:-1].sum(axis=0),
        backlogs[:-1].sum(axis=0) + controllers / max(plan.live_controllers, 1),
    ):
        deciding.update((moments + np.geomspace(1e-4, 1, 48)[:, None] * backlog).argmax(axis=1).tolist())
    kept = sorted(deciding)
    return {"time": moments[kept], **dict(zip(_BACKLOGS, backlogs[:, kept], strict=True))}
