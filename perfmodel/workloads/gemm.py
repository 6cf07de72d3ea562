"""The `gemm` workload."""

from typing import ClassVar

from jax import Array

from perfmodel.chips.chip import Chip
from perfmodel.components.dtypes import element_bytes, result_bytes
from perfmodel.components.numerics import larger, smaller
from perfmodel.engine.die import Die
from perfmodel.engine.program import Program, Workload
from perfmodel.workloads.common import count, data_placement, data_type, single_kernel
from perfmodel.workloads.kernels import Matmul, matmul_work


class Gemm(Workload):
    """One matrix product, [m, k] x [k, n], from DRAM to DRAM.

    The dies share out the larger operand, and each reads all of the smaller, from its own copy if `local`.
    """

    name: ClassVar[str] = "gemm"

    m: Array = count("rows of the result")
    n: Array = count("columns of the result")
    k: Array = count("terms of each dot product")
    dtype: str = data_type("type of both operands")
    placement: str = data_placement()

    def lower(self, chip: Chip) -> Program:
        die = Die(chip, self.placement)
        product = Matmul(self.m, self.n, self.k, self.dtype, self.dtype, by_rows=self.m > self.n)
        copies = chip.dies if self.placement == "local" else 1.0
        operands = self.k * (larger(self.m, self.n) + copies * smaller(self.m, self.n))
        return Program(
            single_kernel(die, "gemm", matmul_work(die, product, from_dram=True)),
            memory_bytes=operands * element_bytes(self.dtype) + self.m * self.n * result_bytes(self.dtype),
            rates={"tflops": product.operations * 1e-12},
        )
