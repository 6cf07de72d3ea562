"""Tests traced parameters against their bounds, inside the compiled program, where nothing can be refused."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cache, partial, reduce
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.core.fields import Quantity, specs

Bounds = tuple[float, float]
_MOST_CHAINED = 16
"""More comparisons than this compile faster as one array."""


def traced_in_bounds(*modules: eqx.Module) -> Array:
    """Whether every traced parameter of these modules lies within its bounds. NaN does not.

    Concrete parameters were checked when they were set, and add nothing to the program.
    """
    traced = list(_traced_quantities(modules))
    return _in_bounds([leaf for leaf, _ in traced], tuple(bounds for _, bounds in traced))


def _traced_quantities(tree: Any) -> Iterator[tuple[Array, Bounds]]:
    for module in jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, eqx.Module)):
        if isinstance(module, eqx.Module):
            values, (quantities, children) = vars(module), _layout(type(module))
            yield from ((values[name], each) for name, each in quantities if isinstance(values[name], jax.core.Tracer))
            yield from _traced_quantities([values[name] for name in children])


@cache
def _layout(kind: type) -> tuple[list[tuple[str, Bounds]], list[str]]:
    """A class's numeric fields with their bounds, and the fields that may hold other modules."""
    declared = specs(kind)
    return (
        [(name, spec.rounded_bounds) for name, spec in declared.items() if isinstance(spec, Quantity)],
        [each.name for each in dataclasses.fields(kind) if not (each.name in declared or each.metadata.get("static"))],
    )


@partial(jax.jit, static_argnums=1)
def _in_bounds(leaves: list[Array], bounds: tuple[Bounds, ...]) -> Array:
    if len(leaves) <= _MOST_CHAINED:
        return _chained(list(zip(leaves, bounds, strict=True)))

    @jax.custom_batching.custom_vmap
    def stacked(*leaves: Array) -> Array:
        values, (lows, highs) = jnp.stack(leaves), np.array(bounds).T
        return ((lows <= values) & (values <= highs)).all()

    @stacked.def_vmap
    def mapped(size: int, batched: Sequence[bool], *leaves: Array) -> tuple[Array, bool]:
        """What all designs share is tested once. Stacking it for each design would cost many times the model."""
        shared = [index for index, each in enumerate(batched) if not each]
        own = [(leaves[index], bounds[index]) for index, each in enumerate(batched) if each]
        return _in_bounds([leaves[at] for at in shared], tuple(bounds[at] for at in shared)) & _chained(own), bool(own)

    return stacked(*jax.lax.stop_gradient(leaves))


def _chained(parameters: list[tuple[Array, Bounds]]) -> Array:
    """Element by element, which fuses with the model under `vmap` where a reduction does not."""
    tests = ((low <= leaf) & (leaf <= high) for leaf, (low, high) in parameters)
    return reduce(jax.lax.bitwise_and, tests, jnp.asarray(True))
