"""The `graph` workload."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from perfmodel.chips.chip import Chip
from perfmodel.chips.figures import memory_capacity_bytes
from perfmodel.chips.machine import Machine
from perfmodel.components import compute
from perfmodel.components.dtypes import DTYPE_NAMES
from perfmodel.components.fields import choice
from perfmodel.components.numerics import smaller
from perfmodel.engine.program import Block, Operator, Program, Workload
from perfmodel.networks.backward import OPTIMIZER_STATES
from perfmodel.networks.graph import Network
from perfmodel.networks.plan import Options, Plan, plan_of
from perfmodel.networks.precision import MIXED
from perfmodel.operators.kinds import DieSum, Footprint, Launch
from perfmodel.operators.network_kernels import KernelTable, TableRow
from perfmodel.workloads.common import count, data_placement
from perfmodel.workloads.networks.layers import layer_details, layer_names
from perfmodel.workloads.networks.table_program import replicated_weight_bytes, table_roofline_ns, useful_operations


class Graph(Workload):
    """Any neural network: a JAX function, an ONNX file, or a program from torch.export.

    One step among many like it, so weights that fit stay on the chip. Its inputs and results lie in the device's
    memory. `software.graph_rules` decides which kernels run.
    """

    name: ClassVar[str] = "graph"
    shape_arguments: ClassVar[tuple[str, ...]] = ("file",)
    built_from: ClassVar[tuple[str, ...]] = ("conv",)

    network: Network = eqx.field(static=True, repr=False)
    batch: Array = count("samples", default=None)
    dtype: str | None = choice("type to run in, if not the model's own", (*DTYPE_NAMES, *MIXED), default=None)
    layout: str = choice("order of an image's axes in memory", ("nchw", "nhwc"), default="nchw")
    phase: str = choice("phase", ("inference", "training"), default="inference")
    optimizer: str = choice("optimiser of a training step", tuple(OPTIMIZER_STATES), default="sgd")
    placement: str = data_placement()
    geometry: dict[str, Any] | None = eqx.field(default=None, kw_only=True)
    """Stands in for the plan's, so that a table's rows with different networks can share one `vmap`."""

    def __post_init__(self) -> None:
        if self.batch is None:
            self.batch = self.network.batch

    def plan(self, chip: Chip) -> Plan:
        optimizer = self.optimizer if self.phase == "training" else None
        return plan_of(self.network, Options(chip.software.graph_rules, self.dtype, self.layout, optimizer))

    def lower(self, chip: Chip) -> Program:
        geometry = self.geometry or self.plan(chip).geometry
        table = KernelTable(geometry["rows"], self.batch)
        live_bytes = jnp.max(geometry["peak_bytes"][:, 0] + self.batch * geometry["peak_bytes"][:, 1])
        copied_bytes = smaller(replicated_weight_bytes(table), geometry["weight_bytes"])
        weight_bytes = geometry["weight_bytes"] + (chip.dies - 1) * copied_bytes
        layers = () if self.geometry else tuple(_blocks(self.plan(chip)))
        return Program(
            (Block("call", {"launch": Launch()}), *layers, Block("end", {"sync": DieSum()})),
            table_roofline_ns(chip, table),
            memory_bytes=weight_bytes + live_bytes,
            metrics={
                "matrix_operations": geometry["operations"][0] + self.batch * geometry["operations"][1],
                "model_parameters": float(self.network.parameters),
            },
            rates={"tflops": sum(useful_operations(table).values(), 0.0) * 1e-12, "samples_per_s": self.batch},
            placement=self.placement,
            table=table,
            table_footprint=Footprint(weight_bytes, live_bytes / chip.dies),
        )

    def can_be_measured(self, chip: Chip, fits: Array) -> Array:
        """A run that was timed did fit, whatever our estimate of its memory."""
        return jnp.ones_like(fits)

    def exact_counts(self) -> dict[str, int]:
        return {"model_parameters": self.network.parameters}

    def details(self, chip: Chip, time_s: float) -> dict[str, Any]:
        return layer_details(chip, self, self.plan(chip), int(self.batch))

    def notes(self) -> list[str]:
        return list(self.network.notes)

    def notes_on(self, chip: Chip) -> list[str]:
        plan, units = self.plan(chip), Machine(chip).units
        notes = []
        if unknown := sorted({kernel.ops[0] for kernel in plan.kernels if kernel.is_unknown}):
            notes.append(f"These operators are unknown, and cost only the bytes that they move: {', '.join(unknown)}.")
        if "product fp32" in plan.geometry["rows"] and self.dtype is None and compute.unit_for(units, "bf16") == "fp16":
            notes.append("The products run in fp32, as the model has them. Give dtype=bf16 for the faster units.")
        return notes

    def ways_to_fit(self, chip: Chip) -> list[str]:
        room_bytes = float(memory_capacity_bytes(chip)) - self.plan(chip).geometry["weight_bytes"] * float(chip.dies)
        peaks = self.plan(chip).geometry["peak_bytes"]
        most = int(min((room_bytes - fixed) / max(per_sample, 1) for fixed, per_sample in peaks))
        return [f"batch={most} or less"] if most >= 1 else []


def _blocks(plan: Plan) -> Iterator[Block]:
    """A block for each run of kernels that are repeated alike."""
    steps = zip(plan.kernels, layer_names(plan), plan.row_numbers, strict=True)
    for repeats, run in groupby(steps, key=lambda step: step[0].repeats):
        operators = dict[str, Operator | list[Operator]]()
        for _, name, number in run:
            listed = operators.setdefault(name, [])
            assert isinstance(listed, list)
            listed.append(TableRow(number))
        yield Block("layers" if repeats == 1 else "loop", operators, repeats)
