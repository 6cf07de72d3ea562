"""Bandwidth and latency of HBM and other DRAM."""

from typing import Any

from perfmodel.components import dram
from perfmodel.components.dram import Dram
from perfmodel.parts.shapes import Result, Values, floats
from perfmodel.technology.catalogue import read_standard


def hbm3e_stack(**changes: Any) -> Dram:
    """Return one HBM3E stack of 36 GiB, with 1,024 pins at 8 Gb/s.

    Its timings are those of Ramulator 2.1's HBM3 preset. Its latency and efficiency are typical of the GPUs that we
    fitted, as seen from their cores.

    Args:
        **changes: Other values for its parameters, such as `pin_rate_gbps=9.6` or `stacks=4`.

    >>> float(hbm3e_stack(pin_rate_gbps=9.6).pin_rate_gbps) > float(hbm3e_stack().pin_rate_gbps)
    True
    """
    figures = read_standard("hbm3e").figures
    values: dict[str, Any] = {path[5:]: each.value for path, each in figures.items() if path.startswith("dram.")}
    values |= {"stacks": 1, "pin_rate_gbps": 8.0, "stack_capacity_gb": 36 * 2**30 / 1e9}
    return Dram(**values).replace(changes)


def dram_bandwidth_gb_s(
    memory: Dram,
    access_bytes: Values = dram.STREAMING_ACCESS_BYTES,
    read_share: Values = 1.0,
    in_flight_bytes: Values | None = None,
) -> Result:
    """Return the useful bandwidth that the memory sustains.

        y = smooth_max(bus, row activation, bank group) / (channels x access bytes x efficiency x refresh share)
        bandwidth = 1 / y,   or with N bytes in flight, the B that solves B x latency(B y) = N

    The three terms are the times for which one access holds a pseudo-channel. The second line is Little's law (1961).
    Accesses are aligned and spread evenly over the channels. Long accesses are fitted to GPUs, and short ones follow
    the simulator DRAMsim3.

    Args:
        memory: The DRAM of one die.
        access_bytes: The contiguous size of each access. By default, a long stream.
        read_share: The share of the bytes that are read. Mixed traffic pays for turning the bus round.
        in_flight_bytes: The most that the requesters keep outstanding. By default, enough to saturate it.

    A stream gets 97% of the pins' 1,024 GB/s, less 1.2% for refresh:

    >>> round(float(dram_bandwidth_gb_s(hbm3e_stack())))
    981
    """
    access_bytes, read_share = floats(access_bytes), floats(read_share)
    ns_per_byte = dram.service_ns_per_byte(memory, access_bytes, 4 * read_share * (1 - read_share))
    if in_flight_bytes is not None:
        waits_ns = dram.idle_latency_ns(memory, access_bytes), dram.queueing_ns(memory, access_bytes)
        ns_per_byte = dram.sustained_ns_per_byte(ns_per_byte, *waits_ns, floats(in_flight_bytes))
    return 1 / ns_per_byte


def dram_latency_ns(memory: Dram, load: Values = 0.0, access_bytes: Values = 32.0) -> Result:
    """Return the mean latency of a read under load.

        T = row hit + miss share x (tRP + tRCD) + refresh wait + Q x load / (1 - load)

    The last term is the wait in a single-server queue, and Q is `queue_ns` with the waits for refresh and for another
    access's bursts. It grows without limit as the load nears 1, where a real controller's finite queue does not.

    Args:
        memory: The DRAM of one die.
        load: The traffic, as a share of `dram_bandwidth_gb_s`.
        access_bytes: The contiguous size of each access. Longer ones miss the open row less often.

    Without load, a random read takes 330 ns, 35.6 ns for its row miss, and 1.4 ns for refresh:

    >>> round(float(dram_latency_ns(hbm3e_stack())))
    367
    """
    access_bytes = floats(access_bytes)
    idle_ns, queue_ns = dram.idle_latency_ns(memory, access_bytes), dram.queueing_ns(memory, access_bytes)
    return dram.loaded_latency_ns(idle_ns, queue_ns, floats(load))
