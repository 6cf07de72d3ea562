"""Arguments and call structure that several workloads share."""

from typing import Any

from perfmodel.components.dtypes import DTYPE_NAMES
from perfmodel.components.fields import choice, quantity
from perfmodel.engine.die import Die, Work
from perfmodel.engine.program import Block, Chain
from perfmodel.engine.routes import PLACEMENTS

LARGEST_COUNT = 2**24
"""float32 holds every whole number up to here."""


def count(noun: str, least: int = 1, **options: Any) -> Any:
    return quantity("count", noun, least, LARGEST_COUNT, **options)


def data_type(noun: str, default: str | None = "bf16") -> Any:
    return choice(noun, DTYPE_NAMES, default=default)


def data_placement() -> Any:
    return choice("where a die's data lies", PLACEMENTS, default="local")


def single_kernel(die: Die, name: str, work: Work) -> tuple[Block, ...]:
    """A call that runs one operator, after which the dies synchronise."""
    return die.launch(), Chain("kernel", {name: die.operator(work), "sync": die.all_reduce(0.0)})
