"""Runs on XLA what a tape cannot hold."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_LARGEST_QUICK_ARRAY = 2**12
# XLA refuses an option that it has dropped, and the older emitters are on their way out.
QUICK_TO_COMPILE: dict[str, Any] = {"xla_backend_optimization_level": 0} | (
    {
        "xla_cpu_use_fusion_emitters": False,
        "xla_cpu_parallel_codegen_split_count": 1,
        "xla_llvm_disable_expensive_passes": True,
        "xla_disable_hlo_passes": "algsimp,simplification,constant_folding,post_scatter_expansion_simplification",
    }
    if jax.__version_info__ < (0, 11)
    else {}
)
"""Arithmetic on scalars takes microseconds however it is compiled, and these options take a fifth of the time."""


class OnXla:
    """Points go through one at a time, so that one compilation serves any number of them, in the memory of one."""

    def __init__(self, function: Callable[..., Any], structure: Any) -> None:
        self._function, self._structure = function, structure
        self._compiled = dict[tuple[int, ...], Callable[..., Any]]()

    def __call__(
        self, leaves: Sequence[Any], varied: Mapping[int, np.ndarray], places: tuple[int, ...]
    ) -> tuple[Any, np.ndarray]:
        """As `TracedFunction.with_slopes` does."""
        if places not in self._compiled:
            is_small = all(math.prod(np.shape(leaf)) <= _LARGEST_QUICK_ARRAY for leaf in leaves)
            options = QUICK_TO_COMPILE if is_small and jax.default_backend() == "cpu" else None
            self._compiled[places] = jax.jit(functools.partial(self._with_slopes, places), compiler_options=options)
        # Options apply only to an outermost call, which this is even while the caller is being traced.
        with jax.core.eval_context():
            given, run = jax.device_put(list(leaves)), self._compiled[places]
            if not varied:
                return jax.device_get(run(given))
            found, own = [], list(given)
            for point in range(len(next(iter(varied.values())))):
                for place, values in varied.items():
                    own[place] = np.asarray(values[point], given[place].dtype)
                found.append(jax.device_get(run(own)))
        results, slopes = jax.tree.map(lambda *each: np.stack(each), *found)
        return results, slopes.T

    def _with_slopes(self, places: tuple[int, ...], leaves: list[Any]) -> tuple[Any, Any]:
        def first_result(moved: dict[int, Any]) -> tuple[Any, Any]:
            own = [moved.get(place, leaf) for place, leaf in enumerate(leaves)]
            results = self._function(*jax.tree.unflatten(self._structure, own))
            return jax.tree.leaves(results)[0], results

        if not places:
            return first_result({})[1], jnp.zeros(0)
        slopes, results = jax.grad(first_result, has_aux=True)({place: leaves[place] for place in places})
        return results, jnp.concatenate([slopes[place].ravel() for place in places])
