"""Arguments and call structure that several workloads share."""

from typing import Any

from perfmodel.core.dtypes import DTYPE_NAMES
from perfmodel.core.fields import choice, quantity, static_integer
from perfmodel.core.numerics import Scalar, ceil_with_slope
from perfmodel.hardware.routes import PLACEMENTS
from perfmodel.operators.kinds import DieSum, Footprint, Launch
from perfmodel.operators.program import Block, Operator

USUAL_GRID_SIZE = 2**20
LARGEST_COUNT = 2**24
"""float32 holds every whole number up to here."""


def count(noun: str, least: int = 1, **options: Any) -> Any:
    return quantity("count", noun, least, LARGEST_COUNT, **options)


def thread_count(default: int | None = USUAL_GRID_SIZE) -> Any:
    return quantity("count", "threads in all", 1, 1e15, default=default)


def size_kib(noun: str, default: float | None = None) -> Any:
    return quantity("shape", noun, 1e-3, 1e12, default=default)


def data_type(noun: str, default: str | None = "bf16") -> Any:
    return choice(noun, DTYPE_NAMES, default=default)


def data_placement() -> Any:
    return choice("where a die's data lies", PLACEMENTS, default="local")


def warm_copies() -> Any:
    return count("copies of the weights or the cache among which a benchmark's reruns rotate", default=None)


def fuses_attention() -> Any:
    return static_integer("0 if attention writes its scores to memory", 0, 1, default=None, kw_only=True)


def cache_block() -> Any:
    return count("tokens in a block of a paged KV cache", default=None, kw_only=True)


def reserved_tokens(tokens: Scalar, block_tokens: Scalar | None) -> Scalar:
    """A paged cache gives each sequence whole blocks."""
    return tokens if block_tokens is None else ceil_with_slope(tokens / block_tokens) * block_tokens


def rerun_footprint(copies: Scalar | None, lasting_bytes: Scalar, tensor_bytes: Scalar) -> Footprint | None:
    """Of a kernel that a benchmark runs again and again. Without copies it runs once, and starts cold."""
    if copies is None:
        return None
    return Footprint(copies * lasting_bytes + tensor_bytes, 0.0, one_run_bytes=lasting_bytes + tensor_bytes)


def single_kernel(name: str, kernel: Operator | list[Operator], footprint: Footprint | None) -> tuple[Block, ...]:
    """A call that runs one operator, after which the dies synchronise."""
    return Block("call", {"launch": Launch()}), Block("kernel", {name: kernel, "sync": DieSum()}, footprint=footprint)
