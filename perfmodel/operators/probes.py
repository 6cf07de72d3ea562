"""The operators of microbenchmarks: passes over arrays, single loads, and single messages between dies."""

from typing import Literal, NamedTuple

from perfmodel.core.numerics import Scalar, larger

Histogram = tuple[tuple[Scalar, Scalar], ...]
"""Reuse distances in bytes, each with its share of the accesses."""


class Locality(NamedTuple):
    """Of one die. A distance is what one core touches between two uses of a line."""

    footprint_bytes: Scalar
    distances: Histogram
    """Empty if no line is used twice."""
    cores: Scalar
    """A cache that k of these share sees k times each distance, unless that passes the footprint."""
    dependent: bool = False
    """Whether each line waits for the one before. Otherwise lines come at the cache's full rate."""


def swept(footprint_bytes: Scalar, cores: Scalar) -> Locality:
    """All of the data, again and again, by every core."""
    return Locality(footprint_bytes, ((footprint_bytes, 1.0),), cores)


def cold(footprint_bytes: Scalar) -> Locality:
    """Data that is read once, and starts in the outermost memory."""
    return Locality(footprint_bytes, (), 1.0)


class Accesses(NamedTuple):
    """Some memory instructions of a group of lanes."""

    number: Scalar
    lane_bytes: Scalar
    writes: bool


Mover = Literal["threads", "cp_async", "tma"]


class Streaming(NamedTuple):
    """Groups of lanes move `size_bytes` in all, and each lane has one element of each array in flight.

    A lane is a thread of a workgroup, or a stage of a block of asynchronous copies.
    """

    size_bytes: Scalar
    mover: Mover
    groups_per_core: Scalar
    lanes: Scalar
    element_bytes: Scalar
    read_streams: Scalar = 1.0
    write_streams: Scalar = 0.0
    loads: Scalar = 1.0
    """Of each lane. Those beyond `read_streams` hit in the first level."""
    lds_bytes: Scalar = 0.0

    @property
    def streams(self) -> Scalar:
        return larger(self.read_streams + self.write_streams, 1.0)

    @property
    def group_bytes(self) -> Scalar:
        return self.lanes * self.element_bytes * self.streams

    @property
    def accesses(self) -> list[Accesses]:
        return [
            Accesses(self.read_streams, self.element_bytes, writes=False),
            Accesses(self.write_streams, self.element_bytes, writes=True),
        ]


class DependentLoad(NamedTuple):
    """One load of a lone thread that follows pointers."""

    locality: Locality
    stride_bytes: Scalar


class LoadedRead(NamedTuple):
    """One read from DRAM, among other traffic that comes at a fixed rate in contiguous accesses of one size."""

    bandwidth_gb_s: Scalar
    read_share: Scalar
    access_bytes: Scalar


class DieMessage(NamedTuple):
    """One message between like routers of two dies."""

    size_bytes: Scalar
    crossings: Scalar
    writing: bool
    both_ways: bool


Probe = Streaming | DependentLoad | LoadedRead | DieMessage
