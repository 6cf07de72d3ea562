"""Lets a function declare that it is monotonic, so that bounds over a box need only its values at two corners."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax

Function = TypeVar("Function", bound=Callable[..., Any])
RISES, FALLS, EITHER = 1, -1, 0


class Declaration(NamedTuple):
    function: Callable[..., Any]
    signs: tuple[int, ...]


DECLARED: dict[str, Declaration] = {}
"""By the name that the function has in a jaxpr. The tests try each declaration on random arguments."""


def monotonic(*signs: int) -> Callable[[Function], Function]:
    """Return a decorator that works as `jax.jit` does, and declares how the result follows each scalar argument.

    The last sign holds for any further arguments. The claim holds up to rounding, and while the arguments that may go
    `EITHER` way are fixed. The others must never be negative, or else count as zero where they are.
    """

    def declare(function: Any) -> Any:
        def named(*arguments: Any) -> Any:
            return function(*arguments)

        named.__name__ = f"monotonic {function.__module__}.{function.__name__}"
        compiled: Any = jax.jit(named)
        compiled.__doc__ = function.__doc__
        DECLARED[named.__name__] = Declaration(compiled, signs)
        return compiled

    return declare


def signs_of(name: str, arguments: int) -> tuple[int, ...] | None:
    signs = DECLARED[name].signs if name in DECLARED else ()
    return (*signs, *signs[-1:] * arguments)[:arguments] or None
