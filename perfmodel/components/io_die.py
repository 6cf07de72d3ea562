"""A second kind of die, which holds the memory controllers, the last shared level and the links to other devices."""

from typing import Any

from jax import Array

from perfmodel.core.fields import choice, quantity
from perfmodel.core.part import Part
from perfmodel.technology.catalogue import ATTACHMENTS, PROCESSES
from perfmodel.technology.choices import NO_IO_DIE


def _price(noun: str) -> Any:
    return quantity("shape", noun, 0, 1e9)


class IoDie(Part):
    """The I/O dies of one compute die. All that it reads from them, or through them, crosses one link.

    No measurement stands behind the link's figures.
    """

    attachment: str = choice("where the I/O dies lie", (NO_IO_DIE, *ATTACHMENTS))
    process: str = choice("process of the I/O dies", PROCESSES)
    count: Array = quantity("count", "I/O dies", 1, 256)
    cache_share: Array = quantity("shape", "share of the last shared level that lies on the I/O dies", 0, 1)
    link_gb_s: Array = quantity("rate", "links to the I/O dies", 1e-3, 1e9)
    latency_ns: Array = quantity("delay", "crossing to an I/O die", 0, 1e6)
    pj_per_bit: Array = _price("energy of a bit to or from an I/O die")
    link_mm2_per_tb_s: Array = _price("area of a TB/s of link, on each side")
    link_edge_mm_per_tb_s: Array = _price("die edge for a TB/s of link")
    sram_mm2_per_mib: Array = _price("area of a MiB of SRAM on an I/O die")
    other_mm2: Array = _price("area of all else on each I/O die")
    wafer_usd: Array = _price("price of a wafer of I/O dies")
    defects_per_cm2: Array = quantity("shape", "density of the I/O dies' defects", 0, 100)
    bond_yield: Array = quantity("shape", "yield of bonding to one I/O die", 0.01, 1)
