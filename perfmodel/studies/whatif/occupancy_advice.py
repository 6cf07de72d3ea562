"""What limits a kernel's occupancy, and what it must give up for one more workgroup."""

from typing import Any

import jax
import numpy as np
from jax import Array

from perfmodel.components import occupancy
from perfmodel.components.occupancy import Pool

_CANDIDATES = 2**12
_NEED_OF = {"vgprs": "vgprs", "sgprs": "sgprs", "lds": "lds_bytes"}


def describe(pool: Pool) -> dict[str, Any]:
    """`next_step` has the most of each limiting resource with which one more workgroup fits; all must be met.

    It is None if slots or barriers limit. Only another workgroup size can help then, and only if slots stay empty.
    """
    needs = {name: float(getattr(pool.needs, need)) for name, need in _NEED_OF.items()}
    grains = {"vgprs": 1.0, "sgprs": 1.0, "lds": float(pool.lds.granule_bytes)}
    candidates = {name: np.minimum(np.arange(_CANDIDATES) * grains[name], needs[name]) for name in needs}
    limits, tried, group_share = jax.device_get(_limits(pool, candidates))
    groups = int(min(limits.values()))
    limiters = [name for name, limit in limits.items() if limit == groups]
    next_step: dict[str, float] | None = None
    if set(limiters) <= set(needs) and all((tried[name] > groups).any() for name in limiters):
        given_up = {name: int(candidates[name][tried[name] > groups].max()) for name in limiters}
        reached = [tried[name][tried[name] > groups].min() if name in limiters else limits[name] for name in limits]
        next_step = {_NEED_OF[name]: most for name, most in given_up.items()}
        next_step["resident_waves_per_simd"] = round(float(min(reached) * group_share), 2)
    return {
        "occupancy": {
            "mode": pool.needs.mode if float(pool.cores) > 1 else "cu",
            "needs": {name: int(value) for name, value in pool.needs._asdict().items() if name != "mode"},
            "wave_slots": int(pool.occupancy.wave_slots),
            "workgroups": groups,
            "workgroups_by_limit": {name: int(each) for name, each in limits.items() if each < occupancy.NO_LIMIT},
            "limiters": limiters,
            "next_step": next_step,
        }
    }


def _limits(pool: Pool, candidates: dict[str, Any]) -> tuple[dict[str, Array], dict[str, Array], Array]:
    """Each limit depends on one need alone, so all candidates go through at once."""
    tried = pool._replace(needs=pool.needs._replace(**{_NEED_OF[name]: each for name, each in candidates.items()}))
    return occupancy.group_limits(pool), occupancy.group_limits(tried), pool.group_waves / pool.simds
