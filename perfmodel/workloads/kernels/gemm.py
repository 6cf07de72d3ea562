"""The `gemm` workload."""

from typing import ClassVar

from jax import Array

from perfmodel.chips.chip import Chip
from perfmodel.components.dtypes import element_bytes, result_bytes
from perfmodel.engine.program import Program, Workload
from perfmodel.engine.roofline import roofline_ns
from perfmodel.operators.kinds import Contraction
from perfmodel.workloads.common import count, data_placement, data_type, rerun_footprint, single_kernel, warm_copies


class Gemm(Workload):
    """One matrix product, [m, k] x [k, n], from DRAM to DRAM.

    The dies share out one operand, whichever is faster, and each reads all of the other, from its own copy if `local`.
    With a type of 8 bits or fewer, the software may first quantise the left operand from 16 bits, at a fixed cost
    and some passes over it.
    """

    name: ClassVar[str] = "gemm"
    shape_arguments: ClassVar[tuple[str, ...]] = ("n", "k")

    m: Array = count("rows of the result")
    n: Array = count("columns of the result")
    k: Array = count("terms of each dot product")
    dtype: str = data_type("type of both operands")
    placement: str = data_placement()
    warm_copies: Array | None = warm_copies()

    def lower(self, chip: Chip) -> Program:
        width = element_bytes(self.dtype)
        product = Contraction(
            self.m, self.n, self.k, self.dtype, self.dtype, split="fastest", inputs="external", outputs="external",
            quantises="alone" if width <= 1 else "no",
        )  # fmt: skip
        output_bytes = self.m * self.n * result_bytes(self.dtype)
        reruns = rerun_footprint(self.warm_copies, product.weight_bytes, self.m * self.k * width + output_bytes)
        least_bytes = self.k * (self.m + self.n) * width + output_bytes
        return Program(
            single_kernel("gemm", product, reruns),
            roofline_ns(chip, {self.dtype: product.operations}, least_bytes, warm=reruns is not None),
            memory_bytes=least_bytes,
            most_copied_bytes=(chip.dies - 1) * least_bytes,
            rates={"tflops": product.operations * 1e-12},
            placement=self.placement,
        )
