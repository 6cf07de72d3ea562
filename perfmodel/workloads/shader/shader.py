"""The `shader` workload."""

from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from perfmodel.components import cache
from perfmodel.components.occupancy import MODES, Needs
from perfmodel.core.errors import InputError
from perfmodel.core.fields import choice, quantity
from perfmodel.core.numerics import Scalar, ceil_with_slope
from perfmodel.hardware.chip import Chip, component_of
from perfmodel.operators.kinds import Launch
from perfmodel.operators.probes import Histogram
from perfmodel.operators.program import Block, Program, Workload
from perfmodel.operators.shader import loops
from perfmodel.operators.shader.code import ShaderCode
from perfmodel.operators.shader.launches import NUMBERED_LOOPS, Addressing, ListedShader, ShaderLaunch, TiledShape
from perfmodel.operators.shader.wave_plan import wave_plan
from perfmodel.workloads.common import USUAL_GRID_SIZE, count, data_placement, size_kib, thread_count
from perfmodel.workloads.shader.foreign_code import foreign_code_notes
from perfmodel.workloads.shader.product import input_bytes, main_loop, main_trips, wave_operations

USUAL_WORKGROUP_SIZE = 256
_PRODUCT = ("m", "n", "k", "tile_m", "tile_n")
_LDS_DATA = ("ds_read", "ds_write", "ds_load", "ds_store")


def _trips(noun: str) -> Any:
    return quantity("shape", noun, 0, 1e9, default=None)


def _stride(noun: str) -> Any:
    return quantity("count", noun, 0, 2**24, default=None)


class Shader(Workload):
    """A kernel in AMDGPU assembly: one wave's issue, then occupancy, caches and DRAM for the whole grid.

    Every vector memory instruction has the same stride and locality, and a load takes the mean latency. The first
    touch of the working set is at that distance, as when a kernel is launched again and again. Its other accesses
    come `reuse_kib` after the last use. `reuse` replaces both with a histogram.

    A kernel that makes a matrix product takes its shape and a workgroup's tile in place of the grid, the main loop's
    trips, the working set and the reuse.
    """

    name: ClassVar[str] = "shader"
    work_kind: ClassVar[str] = "shader"
    shape_arguments: ClassVar[tuple[str, ...]] = ("workgroup_size",)

    code: ShaderCode = eqx.field(static=True)
    grid_size: Array = thread_count(default=None)
    working_set_kib: Array | None = size_kib("distinct data, if less than all that is accessed")
    reuse_kib: Array | None = size_kib("data that a core touches between two uses of a line")
    trips: Array | None = _trips("trips of each loop")
    loop1_trips: Array | None = _trips("trips of loop 1")
    loop2_trips: Array | None = _trips("trips of loop 2")
    loop3_trips: Array | None = _trips("trips of loop 3")
    loop4_trips: Array | None = _trips("trips of loop 4")
    loop5_trips: Array | None = _trips("trips of loop 5")
    loop6_trips: Array | None = _trips("trips of loop 6")
    loop7_trips: Array | None = _trips("trips of loop 7")
    loop8_trips: Array | None = _trips("trips of loop 8")
    wave_size: Array | None = quantity("count", "threads per wave", 1, 2**12, default=None)
    mode: str | None = choice("what a workgroup spreads over", MODES, default=None)
    workgroup_size: Array | None = count("threads per workgroup", default=None)
    vgprs: Array | None = count("vector registers of a wave", least=0, default=None)
    sgprs: Array | None = count("scalar registers of a wave", least=0, default=None)
    lds_bytes: Array | None = count("bytes of LDS for a workgroup", least=0, default=None)
    stride_bytes: Array | None = _stride("bytes between neighbouring lanes' addresses in memory")
    lds_stride_bytes: Array | None = _stride("bytes between neighbouring lanes' addresses in LDS")
    lds_conflicts: Array = quantity("loss", "factor on the time of an LDS access", 1e-3, 2**12, default=1)
    constants_kib: Array = size_kib("data that scalar loads read", default=0.25)
    placement: str = data_placement()
    reuse: Histogram | None = eqx.field(static=True, default=None)
    m: Array | None = count("rows of the product that the kernel makes", default=None)
    n: Array | None = count("columns of that product", default=None)
    k: Array | None = count("terms of each of its sums", default=None)
    tile_m: Array | None = count("rows of the product for each workgroup", default=None)
    tile_n: Array | None = count("columns of the product for each workgroup", default=None)

    def __post_init__(self) -> None:
        if self.grid_size is None:
            product = self.product()
            self.grid_size = USUAL_GRID_SIZE if product is None else product.tiles * self._workgroup_size
            self.grid_size = jnp.asarray(self.grid_size, float)

    def lower(self, chip: Chip) -> Program:
        shader = self.demand(chip)
        program = shader_program(shader, self.placement)
        if not any(each.kind.matrix for each in self.code.instructions):
            return program
        needs = shader.needs
        waves = ceil_with_slope(self.grid_size / needs.workgroup_size) * ceil_with_slope(
            needs.workgroup_size / needs.wave_size
        )
        operations = waves * wave_operations(self.code, self.trips_of)
        useful = operations if shader.product is None else 2 * shader.product.m * shader.product.n * shader.product.k
        return program._replace(metrics={"matrix_operations": operations}, rates={"tflops": useful * 1e-12})

    def product(self) -> TiledShape | None:
        if any(each is None for each in (self.m, self.n, self.k, self.tile_m, self.tile_n)) or not main_loop(self.code):
            return None
        return TiledShape(self.m, self.n, self.k, self.tile_m, self.tile_n, input_bytes(self.code))  # type: ignore[arg-type]

    @property
    def _workgroup_size(self) -> Scalar:
        return first_given(self.workgroup_size, self.code.workgroup_size, USUAL_WORKGROUP_SIZE)

    def demand(self, chip: Chip) -> ListedShader:
        return ListedShader(
            code=self.code,
            needs=_needs(chip, self),
            threads=self.grid_size,
            product=self.product(),
            trips_of=self.trips_of,
            addressing=Addressing(self.stride_bytes, self.lds_stride_bytes, self.lds_conflicts),
            constant_bytes=self.constants_kib * cache.KIB,
            working_set_bytes=None if self.working_set_kib is None else self.working_set_kib * cache.KIB,
            reuse_bytes=None if self.reuse_kib is None else self.reuse_kib * cache.KIB,
            reuse=self.reuse,
        )

    def check(self) -> None:
        found = len(self.loop_numbers())
        for number in range(found + 1, NUMBERED_LOOPS + 1):
            if getattr(self, f"loop{number}_trips") is not None:
                raise InputError(f"loop{number}_trips is given, but {self.code.name} has {found} loop(s). Remove it.")
        if self.reuse is not None and self.reuse_kib is not None:
            raise InputError("give only one of reuse and reuse_kib.")
        if missing := [name for name in _PRODUCT if getattr(self, name) is None]:
            if len(missing) < len(_PRODUCT):
                raise InputError(f"a product's shape also needs {', '.join(missing)}. A tile is one workgroup's part.")
        elif main_loop(self.code) is None:
            raise InputError(
                f"{self.code.name} has no loop with matrix instructions, so leave out {', '.join(_PRODUCT)}."
            )

    def notes(self) -> list[str]:
        code, notes = self.code, list(self.code.notes)
        derived = main_loop(code) if self.product() else None
        if derived and self._given_trips(derived) is None:
            notes.append(f"The product takes {float(self.trips_of(derived)):g} trips of loop {derived}.")
        if unset := [str(each) for each in self.loop_numbers() if self._given_trips(each) is None and each != derived]:
            notes.append(f"No trip count for loop {', '.join(unset)}: taken as 1. Give trips=N, or loop1_trips=N, ...")
        if self.wave_size is not None and code.wave_size not in (None, float(self.wave_size)):
            notes.append(f"The code was compiled for wave{code.wave_size}, and is timed as it stands.")
        uses_lds = any(each.kind.name == "lds" and each.text.startswith(_LDS_DATA) for each in code.instructions)
        if uses_lds and self.lds_bytes is None and not code.lds_bytes:
            notes.append("The kernel uses LDS, and the file does not say how much. Give lds_bytes.")
        return notes

    def notes_on(self, chip: Chip) -> list[str]:
        return foreign_code_notes(chip, self.code)

    def trips_of(self, loop: int) -> Scalar:
        if self._given_trips(loop) is None and (product := self.product()) and loop == main_loop(self.code):
            is_mfma = any("mfma" in each.text for each in self.code.instructions)
            waves = self._workgroup_size / first_given(self.wave_size, self.code.wave_size, 64 if is_mfma else 32)
            tile_operations = 2 * product.tile_m * product.tile_n * product.k
            return main_trips(self.code, self._trips_or_one, tile_operations / ceil_with_slope(waves))
        return self._trips_or_one(loop)

    def _trips_or_one(self, loop: int) -> Scalar:
        return first_given(self._given_trips(loop), 1.0)

    def _given_trips(self, loop: int) -> Array | None:
        return first_given(getattr(self, f"loop{loop}_trips", None), self.trips)

    def loop_numbers(self) -> list[int]:
        return [loop.number for loop, _ in loops.loops_in(wave_plan(self.code).body)]


def shader_program(shader: ShaderLaunch, placement: str) -> Program:
    blocks = Block("call", {"launch": Launch(term="shader_launch_us")}), Block("kernel", {"kernel": shader})
    return Program(blocks, placement=placement)


def first_given(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


def _needs(chip: Chip, shader: Shader) -> Needs:
    """An argument, else what the file states, else what is usual."""
    usual = {
        "wave_size": component_of(chip, "issue", shader.name).wave_size,
        "workgroup_size": USUAL_WORKGROUP_SIZE,
        "mode": "wgp",
    }
    return Needs(*(first_given(getattr(shader, n), getattr(shader.code, n), usual.get(n)) for n in Needs._fields))
