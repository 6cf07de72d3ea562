"""The `instruction-mix` and `roofline` workloads: kernels known by their counts of instructions, not their order."""

from typing import Any, ClassVar

from jax import Array

from perfmodel.components.occupancy import MODES, Needs
from perfmodel.core.fields import choice, quantity
from perfmodel.core.numerics import Scalar, ceil_with_slope
from perfmodel.hardware.chip import Chip, component_of
from perfmodel.operators.program import Program, Workload
from perfmodel.operators.shader.code import Kind
from perfmodel.operators.shader.launches import CountedShader
from perfmodel.workloads.common import count, data_placement, size_kib, thread_count
from perfmodel.workloads.shader.shader import shader_program

WORD_BYTES = 4


def _each_thread(noun: str) -> Any:
    return quantity("shape", f"{noun} of each thread", 0, 1e12, default=0)


class InstructionMix(Workload):
    """So many instructions of each class for each thread, on a VLIW, GCN or RDNA chip. Accesses are of four bytes."""

    name: ClassVar[str] = "instruction-mix"
    work_kind: ClassVar[str] = "shader"

    vector: Array = _each_thread("simple vector instructions")
    packed: Array = _each_thread("packed 16-bit instructions")
    transcendental: Array = _each_thread("transcendentals")
    int_multiply: Array = _each_thread("integer multiplies")
    fp64: Array = _each_thread("fp64 instructions")
    scalar: Array = _each_thread("scalar instructions")
    lds: Array = _each_thread("LDS accesses")
    loads: Array = _each_thread("loads")
    stores: Array = _each_thread("stores")
    samples: Array = _each_thread("filtered texture samples")
    independent: Array = quantity("size", "mean run of independent instructions", 1, 1e6, default=2)
    grid_size: Array = thread_count()
    working_set_kib: Array | None = size_kib("distinct data, if less than all that is accessed")
    wave_size: Array | None = quantity("count", "threads per wave", 1, 2**12, default=None)
    mode: str = choice("what a workgroup spreads over", MODES, default="wgp")
    workgroup_size: Array = count("threads per workgroup", default=256)
    vgprs: Array = count("vector registers of a wave", least=0, default=32)
    lds_bytes: Array = count("bytes of LDS for a workgroup", least=0, default=0)
    placement: str = data_placement()

    def lower(self, chip: Chip) -> Program:
        classes = ("vector", "packed", "transcendental", "int_multiply", "fp64", "scalar")
        accesses = {"lds": self.lds, "load": self.loads, "store": self.stores, "sample": self.samples}
        counts = {Kind(name): getattr(self, name) for name in classes}
        counts |= {Kind(name, WORD_BYTES): each for name, each in accesses.items()}
        wave_size = component_of(chip, "issue", self.name).wave_size if self.wave_size is None else self.wave_size
        needs = Needs(wave_size, self.workgroup_size, self.vgprs, lds_bytes=self.lds_bytes, mode=self.mode)
        footprint_bytes = self.grid_size * WORD_BYTES * (self.loads + self.stores + self.samples)
        if self.working_set_kib is not None:
            footprint_bytes = self.working_set_kib * 1024
        shader = CountedShader(needs, self.grid_size, counts, self.independent, footprint_bytes)
        return shader_program(shader, self.placement)


_MULTIPLY_ADDS = {"fp32": ("vector",), "fp64": ("fp64",), "fp16x2": ("packed",), "int32": ("int_multiply", "vector")}


class Roofline(Workload):
    """Each element of an array is read once and gets a chain of multiply-adds, as in mixbench.

    That counts as 2 x mads + 1 operations, and twice as many for the two halves of `fp16x2`. A thread's elements are
    independent. Each also costs `shader_element_instructions`, for its address and the final sum.
    """

    name: ClassVar[str] = "roofline"
    work_kind: ClassVar[str] = "shader"
    shape_arguments: ClassVar[tuple[str, ...]] = ("mads_per_element",)
    usual_target: ClassVar[str | None] = "throughput_gop_s"

    mads_per_element: Array = count("multiply-adds for each element", least=0)
    dtype: str = choice("type of the elements", tuple(_MULTIPLY_ADDS), default="fp32")
    elements: Array = quantity("count", "elements", 1, 1e15, default=2**25)
    elements_per_thread: Array = count("elements of each thread", default=8)
    workgroup_size: Array = count("threads per workgroup", default=256)
    placement: str = data_placement()

    def lower(self, chip: Chip) -> Program:
        element_bytes, each = 8 if self.dtype == "fp64" else 4, self.elements_per_thread
        counts: dict[Kind, Scalar] = {Kind("load", element_bytes): each, Kind("vector"): 0.0}
        counts |= {Kind(name): each * self.mads_per_element for name in _MULTIPLY_ADDS[self.dtype]}
        counts[Kind("vector")] += each * chip.software.shader_element_instructions
        needs = Needs(component_of(chip, "issue", self.name).wave_size, self.workgroup_size, each * element_bytes / 4)
        threads, size_bytes = ceil_with_slope(self.elements / each), self.elements * element_bytes
        operations = self.elements * (2 * self.mads_per_element + 1) * (2 if self.dtype == "fp16x2" else 1)
        program = shader_program(CountedShader(needs, threads, counts, each, size_bytes), self.placement)
        return program._replace(rates={"throughput_gop_s": operations * 1e-9, "bandwidth_gb_s": size_bytes * 1e-9})
