"""The links between devices of one node: NVLink, Infinity Fabric, PCIe and the like."""

from jax import Array

from perfmodel.core.fields import choice, quantity
from perfmodel.core.numerics import Scalar, indicator, larger, smaller
from perfmodel.core.part import Part

TOPOLOGIES = ("switch", "mesh", "ring", "line")


class Link(Part):
    """A whole device's ports to the others of its node. Their latency is part of the software's step time."""

    bandwidth_gb_s: Array = quantity("rate", "links between devices", 1e-3, 1e8)
    """Of all the ports together, each way."""
    host_gb_s: Array | None = quantity("rate", "link to the host, if it is another", 1e-3, 1e8, default=None)
    topology: str = choice("how the links join a node's devices", TOPOLOGIES, default="switch")
    neighbour_gb_s: Array | None = quantity(
        "rate", "links that a collective uses to each neighbour", 1e-3, 1e8, default=None
    )
    """On a line or a ring, where that is less than half of the total."""


def group_gb_s(link: Link, devices: Scalar, node_devices: Scalar, stride: Scalar = 1.0, *, direct: bool) -> Scalar:
    """Return the rate at which each of a group of n devices sends to the others, in a node of N.

        switch: B        mesh: B (n - 1) / (N - 1)        line: B / (2 stride)        ring: as a line, twice if closed

    A switch does not block. A mesh has a link of B / (N - 1) to each peer, so those to devices outside the group idle
    (ROCm blog, "Understanding RCCL Bandwidth and xGMI Performance"). A line or a ring has B / 2 to each neighbour,
    which groups of members `stride` apart share. Only a group that spans the ring can use both ways round it.

    In a `direct` exchange every device sends to every other. The middle link of a line then carries n^2 / 4 messages,
    where a device sends n - 1. Traffic is never routed through devices outside the group, and hops add no latency.
    """
    if link.topology == "switch":
        return link.bandwidth_gb_s
    peers = larger(devices - 1, 1.0)
    if link.topology == "mesh":
        return link.bandwidth_gb_s * smaller(peers / larger(node_devices - 1, 1.0), 1.0)
    ways = ring_ways(link, devices, node_devices, stride)
    share = 4 * peers / (peers + 1) ** 2 if direct else 1.0
    each_way_gb_s = link.bandwidth_gb_s / 2
    each_way_gb_s = each_way_gb_s if link.neighbour_gb_s is None else smaller(each_way_gb_s, link.neighbour_gb_s)
    return each_way_gb_s * ways * share / smaller(stride, node_devices)


def ring_ways(link: Link, devices: Scalar, node_devices: Scalar, stride: Scalar) -> Scalar:
    """Return 2 for a group that spans a ring of three or more devices, and so sends both ways round it. Otherwise 1."""
    if link.topology != "ring":
        return 1.0
    return 1 + indicator(devices * stride - node_devices + 1) * indicator(node_devices - 2)
