"""Lets a chip's origin pass through JAX's tree operations, without ever attaching it to the wrong chip.

The origin is static data that compares equal to any other, so chips from different files stack and share compiled
code. But a cached function rebuilds its results with the static data of the call that compiled it, and a stack takes
that of its first chip. So a chip that is rebuilt from traced leaves, or from arrays of designs, drops its origin.
"""

from dataclasses import dataclass
from typing import Any

import jax

from perfmodel.hardware.origin import LOST, Origin


@dataclass(frozen=True, eq=False)
class Carried:
    origin: Origin = LOST

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Carried)

    def __hash__(self) -> int:
        return 0


class KeptForOneDesign:
    """The descriptor of the field that holds a `Carried`. Equinox assigns it after the leaves, whenever it rebuilds."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __set__(self, chip: Any, carried: Carried) -> None:
        leaves = jax.tree.leaves([value for name, value in vars(chip).items() if name != "floorplan"])
        is_one = leaves and not any(isinstance(leaf, jax.core.Tracer) or getattr(leaf, "ndim", 0) for leaf in leaves)
        vars(chip)[self._name] = carried if is_one else Carried()
