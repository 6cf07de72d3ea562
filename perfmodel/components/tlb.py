"""Address translation."""

from jax import Array

from perfmodel.core.fields import quantity
from perfmodel.core.numerics import Scalar, larger, smaller
from perfmodel.core.part import Part


class Tlb(Part):
    """One level of a die's TLBs: the one whose misses matter most."""

    reach_mib: Array = quantity("size", "TLB reach", 1e-3, 1e9)
    page_kib: Array = quantity("size", "pages", 1e-2, 1e8)
    miss_cycles: Array = quantity("delay", "TLB misses", 0, 1e7)


def walk_cycles(tlb: Tlb, footprint_bytes: Scalar, step_bytes: Scalar | None) -> Array:
    """The mean wait of an access: miss cycles x max(0, 1 - reach / footprint) x min(1, step / page).

    Replacement is random. Accesses move on by `step_bytes`; without it each is to a page drawn at random.
    """
    new_pages = 1.0 if step_bytes is None else smaller(step_bytes / (tlb.page_kib * 2**10), 1.0)
    return tlb.miss_cycles * larger(1 - tlb.reach_mib * 2**20 / larger(footprint_bytes, 1.0), 0.0) * new_pages
