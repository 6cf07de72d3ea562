"""The operators that launch a shader, whose waves are known by their instructions or only by the counts of those."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from perfmodel.components.occupancy import Needs
from perfmodel.core.numerics import Scalar, ceil_with_slope
from perfmodel.operators.probes import Histogram
from perfmodel.operators.shader.code import Kind, ShaderCode

NUMBERED_LOOPS = 8
"""So many of a shader's loops can have a trip count of their own."""


class Addressing(NamedTuple):
    """Without a stride, neighbouring lanes take neighbouring elements."""

    stride_bytes: Scalar | None = None
    lds_stride_bytes: Scalar | None = None
    lds_conflicts: Scalar = 1.0


class TiledShape(NamedTuple):
    """A matrix product of which each workgroup makes one tile. Workgroups take the tiles row by row."""

    m: Scalar
    n: Scalar
    k: Scalar
    tile_m: Scalar
    tile_n: Scalar
    input_bytes: float

    @property
    def tiles_in_a_row(self) -> Scalar:
        return ceil_with_slope(self.n / self.tile_n)

    @property
    def tiles(self) -> Scalar:
        return ceil_with_slope(self.m / self.tile_m) * self.tiles_in_a_row

    @property
    def result_bytes(self) -> Scalar:
        return self.m * self.n * max(self.input_bytes, 2)

    @property
    def size_bytes(self) -> Scalar:
        return (self.m + self.n) * self.k * self.input_bytes + self.result_bytes


class ListedShader(NamedTuple):
    """What is None follows from the code's accesses."""

    code: ShaderCode
    needs: Needs
    threads: Scalar
    trips_of: Callable[[int], Scalar]
    """By the loop's number."""
    addressing: Addressing
    constant_bytes: Scalar
    working_set_bytes: Scalar | None
    reuse_bytes: Scalar | None
    reuse: Histogram | None
    product: TiledShape | None = None


class CountedShader(NamedTuple):
    """Each thread runs so many instructions of each kind, in groups of `independent` that wait for one another."""

    needs: Needs
    threads: Scalar
    counts: Mapping[Kind, Scalar]
    independent: Scalar
    footprint_bytes: Scalar


ShaderLaunch = ListedShader | CountedShader
