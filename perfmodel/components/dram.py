"""DRAM: HBM2e, HBM3, HBM3E and GDDR6 differ in their figures, not their equations."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from perfmodel.core.fields import choice, quantity
from perfmodel.core.numerics import Scalar, ceil_with_slope, closed_loop_time, is_zero, larger, smaller, smooth_max
from perfmodel.core.part import Part
from perfmodel.technology.catalogue import MEMORY_STANDARDS

STREAMING_ACCESS_BYTES = float(2**20)
"""The contiguous run in which packed tensors are read: many DRAM rows long."""
FULL_LOAD = 0.9999
USUAL_QUEUE_BURSTS, LONG_RUN_BURSTS = 128.0, 32.0
"""The depth of queue at which `turnaround_loss` holds, and the run in one row from which it does."""


class Constants(NamedTuple):
    """Fitted to DRAMsim3's tables of HBM3E, which are simulated data: see `calibration/pages/simulators.py`."""

    run_share: float = 0.17
    mixed_group_loss: float = 0.36


FITTED = Constants()
WAITING_RUNS = 0.32
"""What a read waits of another access's run at half of the saturating load. It too follows DRAMsim3."""


class Dram(Part):
    """The memory attached to one die. For GDDR6, a stack is one package."""

    stacks: Array = quantity("count", "DRAM stacks per die", 1, 4096)
    stack_width_bits: Array = quantity("count", "data pins per stack", 1, 2**21)
    enabled_share: Array = quantity("efficiency", "share of DRAM pins enabled", 1e-4, 1)
    pin_rate_gbps: Array = quantity("rate", "DRAM pins", 1e-3, 1e5)
    stack_capacity_gb: Array = quantity("size", "DRAM stacks", 1e-4, 1e6)
    channels: Array = quantity("count", "pseudo-channels per stack", 1, 2**16)
    banks: Array = quantity("count", "banks per pseudo-channel", 1, 2**16)
    burst_bytes: Array = quantity("shape", "DRAM bursts", 1e-2, 1e6)
    row_bytes: Array = quantity("size", "DRAM rows", 1e-1, 1e7)
    latency_ns: Array = quantity("delay", "DRAM latency on a row hit", 0, 1e7)
    row_miss_ns: Array = quantity("delay", "row-miss penalty (tRP + tRCD)", 0, 1e6)
    row_cycle_ns: Array = quantity("delay", "row cycle (tRC)", 0, 1e6)
    activate_window_ns: Array = quantity("delay", "four-activate window (tFAW)", 0, 1e6)
    queue_ns: Array = quantity("delay", "DRAM queueing time", 0, 1e6)
    refresh_ns: Array = quantity("delay", "refreshes (tRFC)", 0, 1e6)
    refresh_interval_ns: Array = quantity("size", "refresh interval (tREFI)", 1, 1e8)
    refresh_stall_share: Array = quantity("loss", "share of a refresh that stalls the bus", 0, 1)
    turnaround_loss: Array = quantity("loss", "read/write turnaround loss", 0, 1)
    efficiency: Array = quantity("efficiency", "DRAM controller efficiency", 1e-4, 1)
    queue_bursts: Array | None = quantity("count", "bursts in a pseudo-channel's queue", 1, 2**20, default=None)
    bank_groups: Array | None = quantity("count", "bank groups per pseudo-channel", 1, 2**16, default=None)
    group_gap_ns: Array | None = quantity(
        "delay", "gap between bursts of one bank group (tCCD_L)", 0, 1e6, default=None
    )
    interleave_bytes: Array | None = quantity("shape", "run of addresses in one pseudo-channel", 1, 1e12, default=None)
    standard: str | None = choice("memory standard", MEMORY_STANDARDS, default=None)


def peak_gb_s(dram: Dram) -> Array:
    """stacks x pins x enabled share x pin rate / 8."""
    return dram.stacks * dram.stack_width_bits * dram.enabled_share * dram.pin_rate_gbps / 8


def capacity_bytes(dram: Dram) -> Array:
    return dram.stacks * dram.stack_capacity_gb * 1e9


def service_ns_per_byte(dram: Dram, access_bytes: Scalar, mixing: Scalar = 0.0, constants: Constants = FITTED) -> Array:
    """Time for which a saturated memory is held by each useful byte, in contiguous accesses of a bytes.

    An access holds a pseudo-channel for the slowest of these, with b a burst's time and N its bursts in one row:

        bus      = bursts x max(b, (row miss + N b) / (N + q)) x (1 + x `turnaround_loss`)
        activate = rows x max(tRC / banks, tFAW / 4)
        group    = bursts x tCCD_L x (1 / groups + u / (1 + u)) (1 + 0.36 x),    u = 0.17 run / q

    Banks hide the row misses until their cycle time or the activate window limits, and only as far ahead as the queue
    of q bursts sees. Bursts of one bank group are further apart than the bus needs, so a run that fills the queue
    leaves no other group to turn to. `mixing` is x = 4 r (1 - r) at a read share r. Refresh takes a share s of
    F = tRFC + row miss in every tREFI; s is small where the banks refresh one at a time.

    Accesses are aligned, and spread evenly over the channels. The queue and the groups count only where the chip
    states them. A simulator stands behind short accesses and bank groups, and no measurement.
    """
    channels, bursts = _channels(dram), ceil_with_slope(access_bytes / dram.burst_bytes)
    burst_ns, rows = _burst_ns(dram), ceil_with_slope(access_bytes / dram.row_bytes)
    if dram.queue_bursts is not None:
        in_row = bursts / rows
        burst_ns = larger((dram.row_miss_ns + in_row * burst_ns) / (in_row + dram.queue_bursts), burst_ns)
    held_ns = [
        bursts * burst_ns * (1.0 if is_zero(mixing) else 1 + mixing * turnaround_loss(dram, access_bytes)),
        rows * larger(dram.row_cycle_ns / dram.banks, dram.activate_window_ns / 4),
    ]
    if dram.group_gap_ns is not None:
        filled = constants.run_share * _run_bursts(dram, access_bytes) / _queue_bursts(dram)
        same_group = 1 / (1.0 if dram.bank_groups is None else dram.bank_groups) + filled / (1 + filled)
        held_ns.append(bursts * dram.group_gap_ns * same_group * (1 + constants.mixed_group_loss * mixing))
    working_share = larger(1 - dram.refresh_stall_share * _refresh_ns(dram) / dram.refresh_interval_ns, 1e-2)
    return smooth_max(*held_ns) / (channels * access_bytes * dram.efficiency * working_share)


def _channels(dram: Dram) -> Array:
    return dram.stacks * dram.channels * dram.enabled_share


def _burst_ns(dram: Dram) -> Array:
    return 8 * dram.burst_bytes * dram.channels / (dram.stack_width_bits * dram.pin_rate_gbps)


def _queue_bursts(dram: Dram) -> Scalar:
    return USUAL_QUEUE_BURSTS if dram.queue_bursts is None else dram.queue_bursts


def _run_bursts(dram: Dram, access_bytes: Scalar) -> Scalar:
    """Of one access, in a row in one pseudo-channel. Without `interleave_bytes`, each burst goes to another."""
    if dram.interleave_bytes is None:
        return 1.0
    return larger(smaller(access_bytes, dram.interleave_bytes) / dram.burst_bytes, 1.0)


def _refresh_ns(dram: Dram) -> Array:
    """The rows are closed before a refresh, and opened again after it."""
    return dram.refresh_ns + dram.row_miss_ns


def mixing_of(read_bytes: Scalar, write_bytes: Scalar) -> Array:
    """4 r (1 - r) at a read share r: nothing for one-way traffic, and 1 for a copy."""
    per_byte = 1 / larger(read_bytes + write_bytes, 1.0)
    return 4 * (read_bytes * per_byte) * (write_bytes * per_byte)


def turnaround_loss(dram: Dram, access_bytes: Scalar) -> Array:
    """What a copy loses to changing the bus's direction. The chip states it for long runs and the usual queue.

    It goes with 1 / sqrt(bursts in a row x queue), as in DRAMsim3. Its size is from silicon.
    """
    in_row = smaller(LONG_RUN_BURSTS, larger(smaller(access_bytes, dram.row_bytes) / dram.burst_bytes, 1.0))
    return dram.turnaround_loss * jnp.sqrt(LONG_RUN_BURSTS * USUAL_QUEUE_BURSTS / (in_row * _queue_bursts(dram)))


def turnaround_bytes(loss: Scalar, read_bytes: Scalar, write_bytes: Scalar) -> Array:
    """Bus time that streams lose to changing direction, as the bytes that could have moved in it: 4 loss R W / (R + W).

    That is the bus's term of `service_ns_per_byte`, which is the one that limits a stream.
    """
    return 4 * loss * read_bytes * (write_bytes / larger(read_bytes + write_bytes, 1.0))


def refresh_wait_ns(dram: Dram) -> Array:
    """An access meets a refresh of F with the probability s F / tREFI, and then waits for half of it."""
    stalled_share = smaller(dram.refresh_stall_share * _refresh_ns(dram) / dram.refresh_interval_ns, 1.0)
    return stalled_share * _refresh_ns(dram) / 2


def idle_latency_ns(dram: Dram, access_bytes: Scalar) -> Array:
    """Mean latency of a burst without load: a row hit's, the penalty for the share that opens a row, and refresh."""
    miss_share = ceil_with_slope(access_bytes / dram.row_bytes) / ceil_with_slope(access_bytes / dram.burst_bytes)
    return dram.latency_ns + dram.row_miss_ns * smaller(miss_share, 1.0) + refresh_wait_ns(dram)


def queueing_ns(dram: Dram, access_bytes: Scalar) -> Array:
    """The Q of `loaded_latency_ns`: the chip's own, the wait for refresh, and part of a run that another has begun."""
    run_ns = (_run_bursts(dram, access_bytes) - 1) * _burst_ns(dram)
    return dram.queue_ns + refresh_wait_ns(dram) + WAITING_RUNS * run_ns


def loaded_latency_ns(idle_ns: Scalar, queue_ns: Scalar, load: Scalar) -> Array:
    """T = T0 + Q rho / (1 - rho) at a load rho: the waiting time of a single-server queue.

    Real queues are finite, so past `FULL_LOAD` the curve follows its tangent.
    """
    held = smaller(load, FULL_LOAD)
    return idle_ns + queue_ns * (held + (load - held) / (1 - held)) / (1 - held)


def sustained_ns_per_byte(
    saturated_ns_per_byte: Array, idle_ns: Scalar, queue_ns: Scalar, in_flight_bytes: Scalar
) -> Array:
    """1 / bandwidth for a requester that keeps N bytes in flight.

    Little's law (1961), B T(B) = N, with T from `loaded_latency_ns`, gives

        1 / B = queued(T0 / N, y, Q / N)

    with y the time per byte at saturation. The idle latency T0 is the requester's whole round trip, and all queueing on
    the way is lumped into Q.
    """
    return closed_loop_time(idle_ns / in_flight_bytes, saturated_ns_per_byte, queue_ns / in_flight_bytes)
