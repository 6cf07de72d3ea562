"""What the workloads with tiles share: their routes are worked out once, on the host, and reduced to loads."""

import abc
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.components import dram, torus
from perfmodel.components.floorplan import TILE_KINDS, Floorplan
from perfmodel.core.numerics import Scalar, largest
from perfmodel.hardware.chip import Chip, component_of
from perfmodel.operators.noc_traffic import DramLoad, IssuedRequests, Load, Multicasts, NocTraffic, PatternTraffic
from perfmodel.operators.program import Block, Program, Workload
from perfmodel.workloads.noc.streams import Geometry, Streams, bank_count


class LinkLoads(NamedTuple):
    """Bytes over the whole run."""

    places: np.ndarray
    """In the shape of `torus.shape`."""
    controllers: np.ndarray


class Routed(Workload):
    """Tiles are static, so a new placement compiles again. Rates, latencies and sizes stay differentiable."""

    uses_dram: ClassVar[bool] = False

    geometry: Geometry | None = eqx.field(default=None, kw_only=True)
    """Stands in for `routed`, so that a table's rows with different tiles can share one `vmap`."""

    @abc.abstractmethod
    def routed(self, plan: Floorplan) -> Geometry: ...

    @abc.abstractmethod
    def traffic(self, plan: Floorplan) -> LinkLoads: ...

    @abc.abstractmethod
    def demand(self, chip: Chip, geometry: Mapping[str, Array]) -> NocTraffic: ...

    def lower(self, chip: Chip) -> Program:
        component_of(chip, "niu", self.name)
        geometry = self.geometry or self.routed(component_of(chip, "floorplan", self.name))
        columns = {name: jnp.asarray(value, dtype=float) for name, value in geometry.items()}
        traffic = self.demand(chip, columns)
        return noc_program(chip, traffic, traffic.size_bytes)

    def details(self, chip: Chip, time_s: float) -> dict[str, Any]:
        """Each place's payload as a share of what it could carry in that time, and the busiest by name."""
        plan, network = component_of(chip, "floorplan", self.name), component_of(chip, "noc", self.name)
        traffic, time_ns = self.traffic(plan), max(time_s * 1e9, 1e-9)
        shares = traffic.places / (float(network.flit_bytes * network.clock_ghz) * time_ns)
        busiest = {"name": torus.named(plan.size, int(shares.argmax())), "load": float(shares.max())}
        if traffic.controllers.any():
            load = (
                traffic.controllers.max()
                * plan.live_controllers
                / (float(dram.peak_gb_s(component_of(chip, "dram", self.name))) * time_ns)
            )
            if load > shares.max():
                busiest = {"name": f"DRAM controller {traffic.controllers.argmax()}", "load": float(load)}
        width, height = plan.size
        tiles = [
            "".join("x" if plan.is_harvested((x, y)) else plan.kind((x, y)) for x in range(width))
            for y in range(height)
        ]
        kinds = ("x_links", "y_links", "sending", "receiving")
        return {
            "busiest": busiest,
            "tiles": tiles,
            "tile_kinds": {
                letter: name for letter, name in (TILE_KINDS | {"x": "harvested"}).items() if letter in "".join(tiles)
            },
            "noc_loads": [dict(zip(kinds, each.tolist(), strict=True)) for each in shares],
        }


def noc_program(chip: Chip, traffic: NocTraffic | PatternTraffic, size_bytes: Scalar) -> Program:
    size_gb, clock_ghz = size_bytes * 1e-9, component_of(chip, "noc", "traffic on the NoC").clock_ghz
    return Program(
        (Block("traffic", {"traffic": traffic}),),
        rates={"bandwidth_gb_s": size_gb, "bytes_per_cycle": size_gb / clock_ghz},
        fills_dram=False,
        from_calls=lambda times_ns: {"cycles": times_ns[0] * clock_ghz},
    )


def traffic_of(streams: Streams, scale: float) -> LinkLoads:
    plan, size_bytes = streams.plan, streams.summed(streams.routes.size_bytes) * scale
    controllers = np.bincount(streams.controller + 1, size_bytes, len(plan.dram_controllers) + 1)[1:]
    return LinkLoads(streams.at_places(size_bytes).reshape(torus.shape(plan.size)), controllers)


def routed_demand(
    chip: Chip, geometry: Mapping[str, Array], requests: IssuedRequests, size_scale: Scalar, count_scale: Scalar = 1.0
) -> NocTraffic:
    """State the demand of routed streams, with factors on the size and on the number of their transactions."""

    def load(name: str) -> Load:
        return Load(geometry[f"{name}_txns"] * count_scale, geometry[f"{name}_bytes"] * size_scale)

    def counts(*names: str) -> dict[str, Any]:
        return {name: geometry[name] * count_scale for name in names}

    link, sending, receiving = load("link"), load("sending"), load("receiving")
    return NocTraffic(
        own=load("own"),
        link=link,
        sending=sending,
        receiving=receiving,
        crossing=load("crossing"),
        convoy=load("convoy"),
        whole_noc=load("whole_noc"),
        ring_load=geometry["ring_load"],
        hops=geometry["hops"],
        size_bytes=geometry["all_bytes"] * size_scale * count_scale,
        roofline_bytes=largest(*(each.txns * each.txn_bytes for each in (link, sending, receiving))).max(),
        reading=geometry["reading"],
        posted=geometry["posted"],
        requests=requests,
        multicasts=Multicasts(
            txn_bytes=load("multicast").txn_bytes,
            linked=geometry["linked"],
            linked_hops=geometry["linked_hops"],
            own_hops=geometry["own_hops"],
            **counts("reserved", "reserved_hops", "linked_txns", "crossing_acks", "own_acks"),
        ),
        dram=DramLoad(
            used=geometry["in_dram"],
            bank=load("bank"),
            banks=float(bank_count(component_of(chip, "floorplan", "routed traffic"))),
            reads=geometry["dram_reads"] * count_scale,
            writes=geometry["dram_writes"] * count_scale,
        ),
    )
