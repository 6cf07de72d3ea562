"""The `graph` workload."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from perfmodel.components import compute
from perfmodel.core.dtypes import DTYPE_NAMES
from perfmodel.core.errors import InputError
from perfmodel.core.fields import choice, static_integer
from perfmodel.hardware.chip import Chip
from perfmodel.hardware.machine import Machine
from perfmodel.operators.graph.backward import OPTIMIZER_STATES
from perfmodel.operators.graph.finishing import with_batch_axis
from perfmodel.operators.graph.gradient_paths import sources_with_gradients
from perfmodel.operators.graph.graph import Batch, Network
from perfmodel.operators.graph.plan import Options, Plan, plan_of
from perfmodel.operators.graph.precision import MIXED
from perfmodel.operators.graph.unknowns import unknowns_that_matter
from perfmodel.operators.graph_kernels import KernelTable, TableRow
from perfmodel.operators.kinds import DieSum, Footprint, Launch
from perfmodel.operators.program import Block, Operator, Program, Workload
from perfmodel.operators.reserve import Reserve, runtime_bytes
from perfmodel.workloads.common import count, data_placement
from perfmodel.workloads.graphs.table_program import (
    layer_names,
    table_roofline_ns,
    useful_operations,
    without_idle_groups,
)

MOST_OPERATORS_NAMED = 8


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
    batch_axis: int | None = static_integer("axis of the main input that holds the samples", high=63, default=None)
    unknown_operators: str = choice(
        "what to do with an unknown operator that could matter", ("refuse", "bytes"), default="refuse"
    )
    geometry: dict[str, Any] | None = eqx.field(default=None, kw_only=True)
    """Stands in for the plan's, so that a table's rows with different networks can share one `vmap`."""

    def __post_init__(self) -> None:
        if self.batch is None:
            self.batch = self.batched_network.batch
        if self.unknown_operators == "refuse" and (reasons := unknowns_that_matter(self.network)):
            listed = "; ".join(f"{op}, which {reason}" for op, reason in list(reasons.items())[:MOST_OPERATORS_NAMED])
            raise InputError(
                f"the graph has operators that we do not know: {listed}. Export the model without them, or give"
                " unknown_operators=bytes to count only the bytes that they move, with a wider interval."
            )
        if self.phase == "training" and not sources_with_gradients(self.network):
            raise InputError(
                "phase=training has nothing to train: the model has no weights, or they are frozen (requires_grad is"
                " False), or its results are detached from them (detach, no_grad or stop_gradient)."
            )

    @property
    def batched_network(self) -> Network:
        """The network with its samples along `batch_axis`."""
        return with_batch_axis(self.network, self.batch_axis)

    def check(self) -> None:
        samples = self.batched_network.samples
        if samples.doubt and jnp.any(self.batch != samples.size):
            raise InputError(
                f"batch cannot be changed, since {samples.doubt}. Give batch_axis, the axis of {samples.input_name}"
                " that holds the samples, counted from 0."
            )

    def plan(self, chip: Chip) -> Plan:
        optimizer = self.optimizer if self.phase == "training" else None
        rules, in_tf32 = chip.software.graph_rules, Machine(chip).convolves_in_tf32
        return plan_of(self.batched_network, Options(rules, self.dtype, self.layout, optimizer, in_tf32))

    def lower(self, chip: Chip) -> Program:
        geometry = self.geometry or self.plan(chip).geometry
        live_bytes = jnp.max(geometry["peak_bytes"][:, 0] + self.batch * geometry["peak_bytes"][:, 1])
        weight_bytes = geometry["weight_bytes"]
        copies_fit = chip.dies * weight_bytes + live_bytes <= self.available_bytes(chip)
        table = KernelTable(without_idle_groups(geometry["rows"], self.batch), self.batch, copies_fit)
        layers = () if self.geometry else tuple(_blocks(self.plan(chip)))
        return Program(
            (Block("call", {"launch": Launch()}), *layers, Block("end", {"sync": DieSum()})),
            table_roofline_ns(chip, table),
            memory_bytes=weight_bytes + live_bytes,
            most_copied_bytes=(chip.dies - 1) * weight_bytes,
            metrics={
                "matrix_operations": geometry["operations"][0] + self.batch * geometry["operations"][1],
                "model_parameters": float(self.network.parameters),
            },
            rates={"tflops": sum(useful_operations(table).values(), 0.0) * 1e-12, "samples_per_s": self.batch},
            valid=self._has_known_batch(geometry),
            placement=self.placement,
            table=table,
            table_footprint=Footprint(weight_bytes, live_bytes / chip.dies),
        )

    def reserve(self, chip: Chip) -> Reserve:
        return Reserve(1.0, runtime_bytes(chip))

    def can_be_measured(self, chip: Chip, fits: Array) -> Array:
        """A run that was timed did fit, whatever our estimate of its memory."""
        return jnp.ones_like(fits) & self._has_known_batch(self.geometry or self.plan(chip).geometry)

    def _has_known_batch(self, geometry: dict[str, Any]) -> Array:
        return (geometry["only_batch"] == 0) | (self.batch == geometry["only_batch"])

    def exact_counts(self) -> dict[str, int]:
        return {"model_parameters": self.network.parameters}

    def notes(self) -> list[str]:
        notes = [*self.network.notes, _batch_note(self.batched_network.samples)]
        if self.phase == "training":
            trained = sum(each.elements for each in sources_with_gradients(self.network) if each.role == "weight")
            rest = " The rest are frozen, or no gradient reaches them." * (trained < self.network.parameters)
            notes.append(f"The step trains {trained:,} of the {self.network.parameters:,} parameters.{rest}")
        return notes

    def notes_on(self, chip: Chip) -> list[str]:
        plan, units = self.plan(chip), Machine(chip).units
        notes = []
        if unknown := sorted({kernel.ops[0] for kernel in plan.kernels if kernel.is_unknown}):
            notes.append(
                f"These operators are unknown, and cost only the bytes that they move: {', '.join(unknown)}. The"
                " interval's upper end allows for more."
            )
        if "product fp32" in plan.geometry["rows"] and self.dtype is None and compute.unit_for(units, "bf16") == "fp16":
            notes.append("The products run in fp32, as the model has them. Give dtype=bf16 for the faster units.")
        return notes

    def ways_to_fit(self, chip: Chip) -> list[str]:
        room_bytes = float(self.available_bytes(chip)) - self.plan(chip).geometry["weight_bytes"]
        peaks = self.plan(chip).geometry["peak_bytes"]
        most = int(min((room_bytes - fixed) / max(per_sample, 1) for fixed, per_sample in peaks))
        return [f"batch={most} or less"] if most >= 1 else []


def _batch_note(samples: Batch) -> str:
    if samples.axis is None:
        return "The inputs are taken as one sample, with no axis for the batch. If they have one, give batch_axis."
    taken = f"The model's own batch of {samples.size:,} is taken from axis {samples.axis} of {samples.input_name}"
    if samples.doubt:
        return f"{taken}, but {samples.doubt}. Give batch_axis to settle it."
    return f"{taken}, {samples.reason}." if samples.reason else f"{taken}."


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
