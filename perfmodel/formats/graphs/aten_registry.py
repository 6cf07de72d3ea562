"""The table of PyTorch's operators that we know, which `aten_operators` and `aten_products` fill."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from perfmodel.operators.graph.builder import Builder
from perfmodel.operators.graph.graph import Tensor


class Operands(NamedTuple):
    arguments: dict[str, Any]
    results: list[Tensor]
    """As the program declares them."""
    in_place: bool = False
    """Whether the result overwrites the first argument."""

    @property
    def tensors(self) -> list[Tensor]:
        values = (each for value in self.arguments.values() for each in (value if isinstance(value, list) else [value]))
        return [each for each in values if isinstance(each, Tensor)]

    @property
    def first(self) -> Tensor:
        return self.tensors[0]

    @property
    def result(self) -> Tensor:
        return self.results[0]

    def named(self, *names: str) -> list[Tensor]:
        """The tensors that were given under any of these names."""
        return [each for name in names if isinstance(each := self.arguments.get(name), Tensor)]


Translation = Callable[[Builder, str, Operands], Tensor | list[Tensor]]
_TRANSLATIONS: list[tuple[str, re.Pattern[str], Translation]] = []


def translates(names: str, space: str = "aten") -> Callable[[Translation], Translation]:
    """Register a translation for the operators that match any of these patterns, without their outer underscores."""

    def register(translation: Translation) -> Translation:
        _TRANSLATIONS.append((space, re.compile("|".join(names.split())), translation))
        return translation

    return register


@cache
def translation_of(space: str, op: str) -> Translation | None:
    return next((each for own, names, each in _TRANSLATIONS if own == space and names.fullmatch(op)), None)
