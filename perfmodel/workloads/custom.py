"""The base class of users' own workloads."""

import abc
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from perfmodel.core.dtypes import DTYPE_NAMES, element_bytes, result_bytes
from perfmodel.core.errors import InputError, quoted, refuse_unknown
from perfmodel.core.numerics import Scalar, is_zero
from perfmodel.hardware.chip import Chip, component_of
from perfmodel.operators.kinds import ComponentStep, Contraction, CountedOperator, DieSum, Launch
from perfmodel.operators.program import Block, Operator, Program, Workload
from perfmodel.operators.roofline import roofline_ns
from perfmodel.workloads.kernels.operators import OWN_STAGES


class Step(NamedTuple):
    """One step of a `CustomWorkload`: a matrix product, amounts of work, or time on a registered component.

    Sizes and amounts are for the whole chip, and may be traced. Data starts and ends in DRAM.

    Args:
        name: Its name in `time_by_operator_s` and in traces.
        matmul: The `(m, n, k)` of a matrix product, which is tiled and timed as the `gemm` workload is.
        operations: Matrix operations without a shape, two for each multiply-add.
        vector_operations: Element-wise operations.
        read_bytes: Bytes that the cores read.
        write_bytes: Bytes that the cores write.
        dtype: The type of the matrix operations.
        component: The name of the registered component that does this step.
        time_s: How long that component takes.
        repeats: How often the step runs.
    """

    name: str
    matmul: tuple[Scalar, Scalar, Scalar] | None = None
    operations: Scalar = 0.0
    vector_operations: Scalar = 0.0
    read_bytes: Scalar = 0.0
    write_bytes: Scalar = 0.0
    dtype: str = "bf16"
    component: str | None = None
    time_s: Scalar = 0.0
    repeats: Scalar = 1.0


class CustomWorkload(Workload):
    """The base class of your own workloads.

    Give the class a `name`, declare its arguments with `parameter` and `choice`, and write `steps`. List the registered
    components that it reads in `needs`, so that a chip without one gets a clear error.
    """

    needs: ClassVar[tuple[str, ...]] = ()

    @abc.abstractmethod
    def steps(self, chip: Chip) -> Sequence[Step]:
        """Return the steps of one call, which run one after another. JAX traces this method.

        Args:
            chip: The chip that runs them.
        """

    def memory_bytes(self, chip: Chip) -> Scalar:
        """Return the DRAM that the work needs. If the chip has less, `fits` is false.

        Args:
            chip: The chip that runs it.
        """
        return 0.0

    def lower(self, chip: Chip) -> Program:
        for name in self.needs:
            component_of(chip, name, self.name)
        steps = [_with_float_amounts(step) for step in self.steps(chip)]
        names = Counter([*OWN_STAGES, *(step.name for step in steps)])
        if repeated := [name for name, times in names.items() if times > 1]:
            raise InputError(f"{self.name} has two steps named {quoted(repeated[0])}. Rename one.")
        blocks = (Block(step.name, {step.name: _operator(chip, step)}, step.repeats) for step in steps)
        operations = sum((step.repeats * _operations(step) for step in steps), 0.0)
        return Program(
            (Block("call", {"launch": Launch()}), *blocks, Block("end", {"sync": DieSum()})),
            sum((step.repeats * _least_ns(chip, step) for step in steps), 0.0),
            memory_bytes=self.memory_bytes(chip),
            rates={} if is_zero(operations) else {"tflops": operations * 1e-12},
        )


def _with_float_amounts(step: Step) -> Step:
    step = Step._make(float(each) if isinstance(each, int) else each for each in step)
    return step if step.matmul is None else step._replace(matmul=tuple(1.0 * each for each in step.matmul))  # type: ignore[arg-type]


def _operator(chip: Chip, step: Step) -> Operator:
    refuse_unknown("dtype", [step.dtype], DTYPE_NAMES)
    amounts = step.operations, step.vector_operations, step.read_bytes, step.write_bytes
    kinds = step.matmul is not None, not all(map(is_zero, amounts)), step.component is not None
    if sum(kinds) != 1 or kinds[-1] == is_zero(step.time_s):
        raise InputError(f"step {quoted(step.name)} needs one of: matmul, amounts of work, or component with time_s.")
    if step.component is not None:
        refuse_unknown("component of this chip", [step.component], chip.custom or ())
        return ComponentStep(step.component, step.time_s)
    if step.matmul is None:
        return CountedOperator(step.name, *amounts, dtype=step.dtype)  # type: ignore[arg-type]
    return Contraction(
        *step.matmul, step.dtype, step.dtype, split="fastest", inputs="external", outputs="external",
        quantises="alone" if element_bytes(step.dtype) <= 1 else "no",
    )  # fmt: skip


def _operations(step: Step) -> Scalar:
    return step.operations if step.matmul is None else 2 * step.matmul[0] * step.matmul[1] * step.matmul[2]


def _least_ns(chip: Chip, step: Step) -> Scalar:
    if step.component is not None:
        return step.time_s * 1e9
    size_bytes = step.read_bytes + step.write_bytes
    if step.matmul is not None:
        m, n, k = step.matmul
        size_bytes = k * (m + n) * element_bytes(step.dtype) + m * n * result_bytes(step.dtype)
    return roofline_ns(chip, {step.dtype: _operations(step)}, size_bytes)
