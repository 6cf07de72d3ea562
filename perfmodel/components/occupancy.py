"""How many workgroups a core holds, and how fast they start."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from perfmodel.components.cache import KIB, Cache
from perfmodel.components.issue import Issue
from perfmodel.components.lds import Lds
from perfmodel.core.fields import quantity
from perfmodel.core.numerics import Scalar, ceil_with_slope, larger, round_down, smallest
from perfmodel.core.part import Part

REGISTER_BYTES = 4
NO_LIMIT = 1e6
MODES = ("wgp", "cu")


class Occupancy(Part):
    """Without `sgprs`, every wave slot has its own. `vgpr_granule` is for a native wave."""

    wave_slots: Array = quantity("count", "wave slots per SIMD", 1, 2**12)
    vgpr_kib: Array = quantity("size", "vector registers per SIMD", 1e-1, 1e7)
    vgpr_granule: Array = quantity("count", "VGPRs allocated at once", 1, 2**10)
    wave_vgprs: Array = quantity("count", "most VGPRs for one wave", 1, 2**16)
    barriers: Array = quantity("count", "workgroups of several waves per core", 1, 2**12)
    wgp_cores: Array = quantity("count", "cores that pool their SIMDs and LDS", 1, 64)
    workgroups_per_cycle: Array = quantity("rate", "workgroup dispatch per die", 1e-6, 1e5)
    wave_start_cycles: Array = quantity("delay", "start of each further wave of a workgroup", 0, 1e6)
    turnover_cycles: Array = quantity("delay", "turnover of a workgroup's slots", 0, 1e7)
    sgprs: Array | None = quantity("count", "scalar registers per SIMD", 1, 2**20, default=None)
    sgpr_granule: Array | None = quantity("count", "SGPRs allocated at once", 1, 2**10, default=None)


class Needs(NamedTuple):
    """What one workgroup asks for."""

    wave_size: Scalar
    workgroup_size: Scalar
    vgprs: Scalar = 1.0
    sgprs: Scalar = 1.0
    lds_bytes: Scalar = 0.0
    mode: str = "wgp"


class Pool(NamedTuple):
    """The cores that one workgroup may spread over: a WGP, or one CU."""

    occupancy: Occupancy
    issue: Issue
    lds: Lds
    first_cache: Cache
    needs: Needs

    @property
    def cores(self) -> Scalar:
        return self.occupancy.wgp_cores if self.needs.mode == "wgp" else 1.0

    @property
    def simds(self) -> Array:
        return self.cores * self.issue.simds

    @property
    def group_waves(self) -> Array:
        return ceil_with_slope(self.needs.workgroup_size / self.needs.wave_size)


def group_limits(pool: Pool) -> dict[str, Array]:
    """The whole workgroups that each resource has room for, with the hardware's granules. The least of them holds."""
    occupancy, lds, needs = pool.occupancy, pool.lds, pool.needs
    lds_bytes = jnp.where(needs.lds_bytes > 0, _rounded_up(needs.lds_bytes, lds.granule_bytes), 0.0)
    limits = _limits_but_registers(pool, lds_bytes)
    limits["lds"] *= needs.lds_bytes <= lds.workgroup_kib * KIB
    for name, waves in _register_waves(pool, occupancy.sgpr_granule).items():
        limits[name] = round_down(waves * pool.simds / pool.group_waves)
    limits["vgprs"] *= needs.vgprs <= occupancy.wave_vgprs
    return limits


def resident_groups(pool: Pool) -> Array:
    return smallest(*group_limits(pool).values())


def compiler_waves(pool: Pool) -> Array:
    """LLVM's `Occupancy`: max(1, min(slots, waves by each register file, ceil(workgroups x waves / SIMDs))).

    It is an upper bound, as it ignores the granules of LDS and SGPRs, and that registers go to whole workgroups.
    """
    groups = smallest(*_limits_but_registers(pool, pool.needs.lds_bytes).values())
    by_groups = ceil_with_slope(groups * pool.group_waves / pool.simds)
    return larger(smallest(pool.occupancy.wave_slots, by_groups, *_register_waves(pool, None).values()), 1.0)


def _limits_but_registers(pool: Pool, lds_bytes: Scalar) -> dict[str, Array]:
    room_bytes = pool.cores * pool.lds.size_kib * KIB
    return {
        "wave_slots": round_down(pool.occupancy.wave_slots * pool.simds / pool.group_waves),
        "workgroups": jnp.where(pool.group_waves > 1, pool.occupancy.barriers * pool.cores, NO_LIMIT),
        "lds": jnp.where(lds_bytes > 0, round_down(room_bytes / larger(lds_bytes, 1.0)), NO_LIMIT),
    }


def _register_waves(pool: Pool, sgpr_granule: Array | None) -> dict[str, Array]:
    occupancy, needs = pool.occupancy, pool.needs
    vgprs = _rounded_up(needs.vgprs, occupancy.vgpr_granule * pool.issue.wave_size / needs.wave_size)
    waves = {"vgprs": round_down(occupancy.vgpr_kib * KIB / (REGISTER_BYTES * needs.wave_size * vgprs))}
    if occupancy.sgprs is not None:
        sgprs = _rounded_up(needs.sgprs, 1.0 if sgpr_granule is None else sgpr_granule)
        waves["sgprs"] = round_down(occupancy.sgprs / sgprs)
    return waves


def _rounded_up(amount: Scalar, granule: Scalar) -> Array:
    return ceil_with_slope(amount / granule) * granule
