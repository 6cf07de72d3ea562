"""Bandwidth, latency and energy of a UCIe die-to-die link. They follow the specification, and no measurement."""

from typing import Any

from perfmodel.components import ucie
from perfmodel.components.ucie import Ucie
from perfmodel.formats.chips.templates import read_die_links
from perfmodel.parts.shapes import Result, Values, floats


def ucie_module(**changes: Any) -> Ucie:
    """Return one UCIe module for an advanced package: 64 lanes at 32 Gb/s each way, carrying AXI in 256-byte flits.

    Args:
        **changes: Other values for its parameters, such as `modules=4`, or `package="standard", lanes=16`.

    >>> int(ucie_module().lanes)
    64
    """
    values: dict[str, Any] = {path[4:]: each.value for path, each in read_die_links().items() if path[:4] == "d2d."}
    return Ucie(**values).replace({"modules": 1} | changes)


def ucie_bandwidth_gb_s(link: Ucie, *, writing: bool = True, both_ways: bool = False) -> Result:
    """Return the payload's bandwidth in one direction, in a long stream.

        B = min(modules x lanes x lane rate / 8, credits / round trip) x flit share x protocol share, less retries

    The minimum is rounded by `smooth_max`. The flit's share is from UCIe 3.0, section 3.3, and the protocol's is that
    of AXI over UCIe. A flit with a bit error is sent again, with one round trip's worth of those behind it.

    Args:
        link: The link between two dies.
        writing: Whether the data are writes, which carry their requests, or the answers to reads.
        both_ways: Whether as much traffic runs the other way, whose requests and responses share this direction.

    That is 256 GB/s x 250 / 256 / (1 + 1 / 6 + 16 / 1024):

    >>> round(float(ucie_bandwidth_gb_s(ucie_module())))
    211
    """
    return 1 / ucie.useful_ns_per_byte(link, writing=writing, both_ways=both_ways)


def ucie_transfer_ns(link: Ucie, size_bytes: Values, *, both_ways: bool = False) -> Result:
    """Return the time until the last byte of a write has crossed the link.

        t = stack latency + bytes to the first CRC / raw rate + bytes on the wire x time per byte

    The bytes on the wire are whole flits, with the protocol's overheads. The dies' own networks are not included: the
    workload `d2d-transfer` adds those.

    Args:
        link: The link between two dies.
        size_bytes: The payload.
        both_ways: As in `ucie_bandwidth_gb_s`.

    64 bytes take 11 ns in the stack, 0.5 ns to the first CRC, and 1 ns for their flit:

    >>> round(float(ucie_transfer_ns(ucie_module(), 64)), 1)
    12.5
    """
    return ucie.latency_ns(link) + ucie.message_ns(link, floats(size_bytes), writing=True, both_ways=both_ways)


def ucie_energy_pj_per_bit(link: Ucie) -> Result:
    """Return the energy of one bit on the wire, from adapter to adapter.

    It is the target of UCIe 3.0, Table 1-4: linear between the lane rates that the table lists, and a power law in the
    supply voltage through its columns for 0.5 V and 0.7 V.

    Args:
        link: The link between two dies.

    >>> round(float(ucie_energy_pj_per_bit(ucie_module(lane_rate_gbps=16, supply_v=0.5))), 2)
    0.3
    """
    return ucie.energy_pj_per_bit(link)
