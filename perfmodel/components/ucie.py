"""A UCIe die-to-die link, set from the specification. No measurement of UCIe silicon stands behind it."""

import itertools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.core.fields import choice, quantity
from perfmodel.core.numerics import Scalar, ceil_with_slope, larger, smaller, smooth_max
from perfmodel.core.part import Part


class FlitFormat(NamedTuple):
    """A flit's layout, from the UCIe 3.0 specification, section 3.3."""

    size_bytes: int
    streaming_bytes: int
    pcie_bytes: int
    first_check_bytes: int
    """Bytes that must arrive before the first CRC can be checked; 0 without CRC and retry."""


FLIT_FORMATS = {
    "1": FlitFormat(64, 64, 64, 0),  # raw; 64 is only a nominal width
    "2": FlitFormat(68, 64, 64, 68),
    "3": FlitFormat(256, 240, 236, 256),  # end header
    "4": FlitFormat(256, 240, 236, 256),  # start header
    "5": FlitFormat(256, 236, 236, 128),  # latency-optimised
    "6": FlitFormat(256, 250, 240, 128),  # latency-optimised, with optional bytes
}


class Package(NamedTuple):
    """Targets for one kind of package, from the UCIe 3.0 specification, Table 1-4, by lane rate in Gb/s."""

    module_lanes: int
    module_edge_mm: dict[int, float]
    low_supply_pj_per_bit: dict[int, float]
    high_supply_pj_per_bit: dict[int, float]


PACKAGES = {
    "standard": Package(16, {32: 0.571, 48: 0.691}, {16: 0.5, 32: 0.75}, {4: 0.5, 8: 1.0, 16: 1.0, 24: 1.25}),
    "advanced": Package(64, {32: 0.389}, {12: 0.25, 16: 0.3, 32: 0.3, 48: 0.5}, {12: 0.5, 16: 0.6}),
}
LOW_SUPPLY_V, HIGH_SUPPLY_V = 0.5, 0.7


class Ucie(Part):
    """The link between two neighbouring dies. Rates and credits hold for each direction."""

    package: str = choice("package", tuple(PACKAGES))
    flit_format: str = choice("flit format", tuple(FLIT_FORMATS))
    protocol: str = choice("protocol whose bytes fill the flits", ("streaming", "pcie"))
    modules: Array = quantity("count", "UCIe modules per link", 1, 2**14)
    lanes: Array = quantity("count", "lanes per UCIe module", 1, 2**17)
    lane_rate_gbps: Array = quantity("rate", "UCIe lanes", 1e-3, 1e5)
    stack_latency_ns: Array = quantity("delay", "UCIe stack latency", 0, 1e6)
    credit_kib: Array = quantity("size", "UCIe credit buffers", 1e-3, 1e6)
    bit_error_rate: Array = quantity("loss", "UCIe bit error rate", 0, 1e-3)
    burst_bytes: Array = quantity("shape", "bursts over UCIe", 1e-1, 1e7)
    data_overhead: Array = quantity("loss", "UCIe protocol overhead on data", 0, 1e3)
    request_bytes: Array = quantity("loss", "UCIe request size", 0, 1e5)
    response_bytes: Array = quantity("loss", "UCIe write-response size", 0, 1e5)
    supply_v: Array = quantity("shape", "UCIe supply voltage", 0.1, 2)


def raw_gb_s(link: Ucie) -> Array:
    """modules x lanes x lane rate / 8, each way."""
    return link.modules * link.lanes * link.lane_rate_gbps / 8


def flit_efficiency(link: Ucie) -> float:
    """The share of a flit that belongs to the protocol."""
    flit = FLIT_FORMATS[link.flit_format]
    return (flit.streaming_bytes if link.protocol == "streaming" else flit.pcie_bytes) / flit.size_bytes


def _burst_overhead_bytes(link: Ucie, writing: bool, both_ways: bool) -> Scalar:
    """Messages that travel with a burst's data: a write's request, and the reverse traffic's own."""
    if writing:
        return link.request_bytes + (link.response_bytes if both_ways else 0.0)
    return link.request_bytes if both_ways else 0.0


def protocol_efficiency(link: Ucie, *, writing: bool, both_ways: bool) -> Array:
    """1 / (1 + data overhead + message bytes per burst / burst bytes).

    Only messages that go the same way as the data count. This is the accounting of AXI over UCIe
    (tenstorrent/aou-rtl), with granules turned into bytes.
    """
    return 1 / (1 + link.data_overhead + _burst_overhead_bytes(link, writing, both_ways) / link.burst_bytes)


def latency_ns(link: Ucie) -> Array:
    """One way over an idle link: the stack's fixed time, plus the bytes up to the first CRC at the raw rate."""
    return link.stack_latency_ns + FLIT_FORMATS[link.flit_format].first_check_bytes / raw_gb_s(link)


def wire_ns_per_byte(link: Ucie) -> Array:
    """Time per byte of flit, under credits and retry.

        t = smooth_max(1 / raw, R / C) + e (1 / raw + R / flit)

    for a round trip R and C bytes of credit over all modules (Little's law). A flit fails
    e = exp(bits x BER) - 1 times, and each failure replays it and one round trip's worth (go-back-N).
    """
    flit = FLIT_FORMATS[link.flit_format]
    raw_ns, round_trip_ns = 1 / raw_gb_s(link), 2 * latency_ns(link)
    flowing_ns = smooth_max(raw_ns, round_trip_ns / (link.modules * link.credit_kib * 1024))
    if not flit.first_check_bytes:
        return flowing_ns
    failures = jnp.expm1(8 * flit.size_bytes * link.bit_error_rate)
    return flowing_ns + failures * (raw_ns + round_trip_ns / flit.size_bytes)


def useful_ns_per_byte(link: Ucie, *, writing: bool, both_ways: bool) -> Array:
    """Time per byte of payload in a long stream, after flits, protocol, credits and retry."""
    share = flit_efficiency(link) * protocol_efficiency(link, writing=writing, both_ways=both_ways)
    return wire_ns_per_byte(link) / share


def wire_bytes(link: Ucie, size_bytes: Scalar, writing: bool, both_ways: bool) -> Array:
    """One message in whole bursts, and never less than the whole flits that its payload fills.

    Overheads are means over many bursts, such as a sixth of the data. They fill the last flit's padding first, and
    beyond that count in fractions of a flit, so the time has no steps in them. That is less than one flit short of
    padding the whole. Format 2 pads a stream that then pauses to 256 bytes.
    """
    flit, share = FLIT_FORMATS[link.flit_format], flit_efficiency(link)
    padded = ceil_with_slope(size_bytes / (flit.size_bytes * share)) * flit.size_bytes
    if link.flit_format == "2":
        padded = ceil_with_slope(padded / 256) * 256
    messages = ceil_with_slope(size_bytes / link.burst_bytes) * _burst_overhead_bytes(link, writing, both_ways)
    return larger((size_bytes * (1 + link.data_overhead) + messages) / share, padded)


def message_ns(link: Ucie, size_bytes: Scalar, *, writing: bool, both_ways: bool) -> Array:
    """How long one message holds the link."""
    return wire_bytes(link, size_bytes, writing, both_ways) * wire_ns_per_byte(link)


def energy_pj_per_bit(link: Ucie) -> Array:
    """The specification's target per bit on the wire, adapter to adapter.

    Linear in the lane rate between the rates that it lists and constant beyond them; a power law in
    the supply through its 0.5 V and 0.7 V columns.
    """
    package = PACKAGES[link.package]
    low = _at_lane_rate(link, package.low_supply_pj_per_bit)
    high = _at_lane_rate(link, package.high_supply_pj_per_bit)
    return low * (high / low) ** (jnp.log(link.supply_v / LOW_SUPPLY_V) / float(np.log(HIGH_SUPPLY_V / LOW_SUPPLY_V)))


def edge_mm(link: Ucie) -> Array:
    """Die edge that one link takes: the specification's shoreline at 45 um (advanced) or 110 um bump pitch."""
    package = PACKAGES[link.package]
    return link.modules * link.lanes / package.module_lanes * _at_lane_rate(link, package.module_edge_mm)


def _at_lane_rate(link: Ucie, targets: dict[int, float]) -> Array:
    """Interpolate linearly, and hold the ends. It is a sum of ramps, as a traced index would be slow to bound."""
    found: Scalar = next(iter(targets.values()))
    for (slow, first), (fast, second) in itertools.pairwise(targets.items()):
        if second != first:
            found += (second - first) / (fast - slow) * (smaller(larger(link.lane_rate_gbps, slow), fast) - slow)
    return jnp.asarray(found, float)
