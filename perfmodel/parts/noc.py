"""Latency and throughput of a network on a chip."""

from typing import Any

from perfmodel.components import noc, routers
from perfmodel.components.noc import Noc
from perfmodel.core.errors import refuse_unknown
from perfmodel.core.numerics import larger
from perfmodel.parts.shapes import Result, Values, floats
from perfmodel.workloads.noc.pattern import routes_of

_PATTERNS = ("uniform", "neighbour", "transpose", "to-dram", "from-dram")


def mesh(columns: int = 8, rows: int = 8, **changes: Any) -> Noc:
    """Return a mesh at 1 GHz with 64-byte flits, packets of a header and 7 data flits, and routers of 3 cycles.

    Each port has 4 virtual channels of 8 flits. These are round figures of a textbook router, and no product's.

    Args:
        columns: Routers in each row.
        rows: Routers in each column.
        **changes: Other values for its parameters, such as `flit_bytes=128`.

    >>> int(mesh(4, 2).columns)
    4
    """
    values: dict[str, Any] = {
        "columns": 1, "rows": 1, "clock_ghz": 1, "flit_bytes": 64, "packet_flits": 7, "header_flits": 1,
        "hop_cycles": 3, "port_cycles": 2, "virtual_channels": 4, "buffer_flits": 8,
    }  # fmt: skip
    return Noc(**values).replace({"columns": columns, "rows": rows} | changes)


def mesh_transfer_ns(network: Noc, size_bytes: Values, hops: Values | None = None) -> Result:
    """Return the time until the last byte of a message arrives, on an otherwise idle network.

        t = (2 x port cycles + hops x hop cycles + data flits + header flits) / clock

    Routers are cut-through, so the flits are paid for once and not at every hop (Dally and Towles, 2004). Stalls in
    buffers shorter than a credit's round trip are left out.

    Args:
        network: The mesh.
        size_bytes: The payload.
        hops: The links that it crosses. By default, the mean between two routers drawn at random.

    4 cycles in the ports, 15 in five routers, and one packet of 8 flits:

    >>> float(mesh_transfer_ns(mesh(), 448, hops=5))
    27.0
    """
    distance = noc.mean_hops(network) if hops is None else floats(hops)
    return noc.latency_ns(network, distance) + noc.message_ns(network, floats(size_bytes))


def mesh_saturation(network: Noc, pattern: str = "uniform") -> Result:
    """Return the most flits per cycle that the network accepts from each sending router.

        saturation = 1 / (max(busiest link's load, port's load x stalls) x (1 + blocking))

    The loads under XY routing are closed forms. Stalls and blocking come from finite buffers, and are empirical forms
    that follow the simulator BookSim2.

    Args:
        network: The mesh.
        pattern: Who sends to whom: `uniform`, `neighbour`, `transpose`, `to-dram` or `from-dram`.

    With ample buffers, uniform traffic on a k x k mesh reaches the bisection's limit of 4 / k:

    >>> round(float(mesh_saturation(mesh(8, 8, buffer_flits=2**20))), 2)
    0.5
    """
    refuse_unknown("pattern", [pattern], _PATTERNS)
    loads, _, _, port_share, _ = routes_of(network, pattern)
    link, port = larger(loads.x_link, loads.y_link), larger(loads.receiving, 1.0)
    return 1 / (port_share * routers.saturated(network, link, port, loads.crossing_share))


def mesh_latency_cycles(network: Noc, load: Values = 0.0, pattern: str = "uniform") -> Result:
    """Return a packet's mean latency under load, from its head's departure to its tail's arrival.

        T = 2 x port cycles + hops x hop cycles + L + 1.02 L r / (1 - 0.56 r),   r = load / saturation

    L is the packet's length in flits. The wait follows BookSim2, and holds up to r = 0.9.

    Args:
        network: The mesh.
        load: Flits per cycle from each sending router.
        pattern: As in `mesh_saturation`.

    Without load, 4 cycles in the ports, 5.25 hops of 3 cycles, and 8 flits:

    >>> float(mesh_latency_cycles(mesh(8, 8)))
    27.75
    """
    waiting_cycles = routers.waiting_cycles(network, floats(load) / mesh_saturation(network, pattern))
    head_cycles = noc.latency_ns(network, routes_of(network, pattern).mean_hops) * network.clock_ghz
    return head_cycles + routers.packet_cycles(network) + waiting_cycles
