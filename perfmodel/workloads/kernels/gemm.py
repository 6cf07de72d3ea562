"""The `gemm` workload."""

from typing import ClassVar

from jax import Array

from perfmodel.components import compute
from perfmodel.core.dtypes import element_bytes, result_bytes
from perfmodel.core.fields import choice
from perfmodel.core.numerics import Scalar
from perfmodel.hardware.chip import Chip
from perfmodel.hardware.machine import Machine
from perfmodel.operators.kinds import Contraction, Lifetime
from perfmodel.operators.program import Program, Workload
from perfmodel.operators.roofline import roofline_ns
from perfmodel.workloads.common import count, data_placement, data_type, rerun_footprint, single_kernel, warm_copies

PASSES = {"lofi": 1.0, "hifi2": 2.0, "hifi3": 3.0, "hifi4": 4.0}
_LIFETIMES: dict[str, Lifetime] = {"dram": "external", "l1": "activation"}


class Gemm(Workload):
    """One matrix product, [m, k] x [k, n], from DRAM to DRAM unless its activations lie on the chip.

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
    right_format: str | None = data_type("type of the right operand, if it is another", default=None)
    fidelity: str | None = choice("passes of a Tensix matrix unit, if not the type's own", tuple(PASSES), default=None)
    activations_in: str = choice("where the left operand and the result lie", ("dram", "l1"), default="dram")
    grid_cores: Array | None = count("cores of each die that take part, if not all", default=None)

    def lower(self, chip: Chip) -> Program:
        width, lifetime = element_bytes(self.dtype), _LIFETIMES[self.activations_in]
        product = Contraction(
            self.m, self.n, self.k, self.dtype, self.right_format or self.dtype, split="fastest", inputs=lifetime,
            outputs=lifetime, quantises="alone" if width <= 1 else "no", passes=PASSES.get(self.fidelity or ""),
        )  # fmt: skip
        tensor_bytes = self.m * (self.k * width + self.n * result_bytes(product.dtype))
        reruns = rerun_footprint(self.warm_copies, product.weight_bytes, tensor_bytes)
        size_bytes = product.weight_bytes + tensor_bytes
        return Program(
            single_kernel("gemm", product, reruns),
            self._roofline_ns(chip, product, size_bytes if lifetime == "external" else product.weight_bytes),
            memory_bytes=size_bytes,
            most_copied_bytes=(chip.dies - 1) * size_bytes,
            rates={"tflops": product.operations * 1e-12},
            placement=self.placement,
            cores=self.grid_cores,
        )

    def _roofline_ns(self, chip: Chip, product: Contraction, least_bytes: Scalar) -> Array:
        chip = chip if self.grid_cores is None else chip.replace({"compute.cores": self.grid_cores})
        operations, units = product.operations, Machine(chip).units
        if product.passes is not None:
            operations *= compute.ops_per_cycle(units, product.dtype) / compute.ops_in_passes(units, product.passes)
        return roofline_ns(chip, {product.dtype: operations}, least_bytes, warm=self.warm_copies is not None)
