"""The local data share: a banked memory in each core, which workgroups divide between them."""

from jax import Array

from perfmodel.components.cache import BANK_BYTES, bank_conflicts
from perfmodel.core.fields import quantity
from perfmodel.core.numerics import Scalar, larger
from perfmodel.core.part import Part


class Lds(Part):
    size_kib: Array = quantity("size", "LDS per core", 1e-2, 1e7)
    workgroup_kib: Array = quantity("size", "most LDS for one workgroup", 1e-2, 1e7)
    granule_bytes: Array = quantity("shape", "LDS allocation granule", 1, 2**20)
    banks: Array = quantity("count", "LDS banks", 1, 2**16)
    latency_cycles: Array = quantity("delay", "LDS latency", 0, 1e7)


def access_cycles(lds: Lds, lanes: Scalar, lane_bytes: Scalar, stride_bytes: Scalar | None) -> Array:
    """lanes / banks x max(words for each lane, lanes on the busiest bank). A bank moves one word a cycle."""
    words = larger(lane_bytes / BANK_BYTES, 1.0)
    conflicts = 1.0 if stride_bytes is None else bank_conflicts(lds.banks, stride_bytes)
    return lanes / lds.banks * larger(words, conflicts)
