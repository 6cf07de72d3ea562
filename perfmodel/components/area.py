"""What each part takes of a die's area and of its edge."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from perfmodel.core.fields import quantity
from perfmodel.core.numerics import Scalar
from perfmodel.core.part import Part


def _price(noun: str, **options: Any) -> Any:
    return quantity("shape", noun, 0, 1e6, **options)


class Area(Part):
    """Areas hold at the nominal clock and pin rate, and add. `hardware/die_area.py` counts the parts."""

    core_mm2: Array = _price("area of a core's control")
    matrix_mm2_per_kop: Array = _price("area for 1,000 16-bit matrix operations a cycle")
    vector_mm2_per_kop: Array = _price("area for 1,000 vector operations a cycle")
    sram_mm2_per_mib: Array = _price("area of a MiB of SRAM")
    port_mm2_per_kib: Array = _price("area for a KiB a cycle out of SRAM, a cache or the DMA engines")
    router_mm2_per_kib: Array = _price("area of a narrow router, for each KiB of its flit")
    dram_mm2_per_kpin: Array = _price("area of the PHY for 1,024 DRAM pins")
    d2d_mm2_per_klane: Array = _price("area of the PHY for 1,024 UCIe lanes each way")
    link_mm2_per_tb_s: Array = _price("area of the PHY for a TB/s to other devices")
    other_mm2: Array = _price("area of all else on a die")
    dram_edge_mm_per_kpin: Array = _price("die edge for 1,024 DRAM pins")
    usable_edge_share: Array = quantity("shape", "share of the edge that DRAM and UCIe may take", 1e-3, 1)
    spare_d2d_links: Array = quantity("count", "UCIe links beyond a die's neighbours", 0, 16)
    reticle_mm2: Array = quantity("shape", "largest die", 1, 1e6)
    largest_package_mm2: Array = quantity("shape", "most area of dies and stacks in a package", 1, 1e9, default=4720)
    queue_mm2_per_mib: Array = _price("area of a MiB of queues, buffers and accumulators", default=5)
    further_type_share: Array = quantity("shape", "share of its own area that a further type adds", 0, 1, default=0.15)
    wire_share_per_mm: Array = _price("growth of a core's area with its side", default=0.06)
    link_mm2_per_kib_mm: Array = _price("area of the repeaters on a mm of NoC link, for each KiB of flit", default=0.15)
    speed_share: Array = quantity("shape", "share of logic that grows with the clock", 0, 1, default=0.05)
    phy_rate_share: Array = quantity("shape", "share of a PHY that grows with its rate", 0, 1, default=0.5)
    joined_dies: Array = quantity("count", "like dies that work as one, and are described as one", 1, 64, default=1)
    link_edge_mm_per_tb_s: Array = _price("die edge for a TB/s to other devices and the host", default=0)
    engine_share: Array = _price("control of a DMA engine, against a core's", default=0.1)
    tracked_share: Array = _price("state that is kept for each byte in flight", default=0.25)
    exponential_ops: Array = _price("vector operations that are as large as an exponential", default=4)
    channel_control_flits: Array = _price("a virtual channel's state and allocators, as flits of buffer", default=1)
    multicast_tap_bytes: Array = _price("branch to each core of a multicast, as bytes of port", default=128)
    wave_state_bytes: Array = _price("instruction buffer and counters of a wave", default=512)
    barrier_bytes: Array = _price("state of a workgroup's barrier", default=64)
    tlb_entry_bytes: Array = _price("translation of a page, as bytes of buffer", default=16)
    lookup_bytes: Array = _price("tags of a line that is looked up, as bytes of port", default=16)
    bank_bytes: Array = _price("decoder of a bank, as bytes of port", default=4)
    doubled_ways_share: Array = _price("growth of a cache with each doubling of its ways", default=0.01)


def speed_factor(area: Area, clock_ratio: Scalar) -> Array:
    """1 + s (r^3 - 1) for logic at r times the nominal clock, which needs larger cells and more pipeline registers.

    The form is assumed. With s = 0.05 it saves 4% at half the clock, and costs 35% at twice.
    """
    return 1 + area.speed_share * (clock_ratio**3 - 1)


def phy_factor(area: Area, rate_ratio: Scalar) -> Array:
    """1 + s (r^2 - 1) / 2 for pins at r times the nominal rate: their bumps stay, and their equalisers grow faster.

    The form is assumed. With s = 0.5, a PHY gives most bandwidth for its area at 1.7 times the nominal rate.
    """
    return 1 + area.phy_rate_share * (rate_ratio**2 - 1) / 2


def with_wires_mm2(area: Area, logic_mm2: Scalar) -> Array:
    """A (1 + w sqrt(A)): the wires and repeaters across a block grow with its side. The form is assumed."""
    return logic_mm2 * (1 + area.wire_share_per_mm * jnp.sqrt(logic_mm2 + 1e-9))
