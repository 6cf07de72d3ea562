"""The `llm-training` workload."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.chips.chip import Chip
from perfmodel.chips.figures import memory_capacity_bytes
from perfmodel.components.dtypes import element_bytes
from perfmodel.components.fields import choice, flags
from perfmodel.components.numerics import Scalar, indicator, larger, smaller, whole_steps
from perfmodel.engine.program import Block, Operator, Program, Workload
from perfmodel.engine.roofline import roofline_ns
from perfmodel.errors import InputError
from perfmodel.operators.kinds import Collective, DieSum, Launch, Overhead
from perfmodel.operators.network_kernels import KernelRows, KernelTable, TableRow, TiledProduct, Traffic
from perfmodel.workloads.common import count, data_placement
from perfmodel.workloads.llm.decoder import Decoder
from perfmodel.workloads.llm.shard import Shard, Types
from perfmodel.workloads.llm.training_kernels import LOGIT_BYTES, SAVED_LOGIT_BYTES, MicroBatch, Named, keys_seen

SHARDINGS = ("none", "zero1", "zero2", "zero3")
OPTIONS = ("mixed_precision_pure", "mixed_precision_default", "unfused_attention", "sequence_parallel")
WEIGHT_BYTES, GRADIENT_BYTES, OPTIMIZER_BYTES = 2, 2, 12
"""For each parameter: Adam keeps a 32-bit copy and two moments (Rajbhandari et al., 2020)."""
UPDATE_BYTES, ACCUMULATING_BYTES = 30, 10
"""The traffic for each parameter of Adam's step, and of adding a micro-batch's gradient to a 32-bit sum."""

Part = tuple[str, Scalar, list[Named], dict[str, Operator]]
"""A block's name, its repeats, its kernels and its other operators."""


class LlmTraining(Workload):
    """One step of Adam on a decoder, under data, tensor and pipeline parallelism.

        step = micro-batches x (a stage's layers + the head) x (1 + (pp - 1) / (virtual stages x micro-batches))

    The bubble is that of Megatron-LM's interleaved schedule (Narayanan et al., 2021). Tensor parallelism's all-reduces
    stall the layers, and the collectives of data parallelism run beside them. Devices of a tensor-parallel group are
    neighbours, then come the data-parallel groups, and then the stages.
    """

    name: ClassVar[str] = "llm-training"
    shape_arguments: ClassVar[tuple[str, ...]] = ("model",)

    model: Decoder = eqx.field(static=True)
    devices: Array = count("devices in all", default=1)
    seq_len: Array = count("tokens of each sequence", default=2048)
    global_batch: Array = count("sequences in a step: by default one micro-batch for each replica", default=None)
    micro_batch: Array = count("sequences that a replica runs at once", default=1)
    tp: Array = count("devices that share each layer", default=1)
    pp: Array = count("pipeline stages", default=1)
    virtual_stages: Array = count("parts of the model on each stage", default=1)
    dtype: str = choice("type of the products", ("bf16", "fp16", "fp8", "fp32"), default="bf16")
    sharding: str = choice("ZeRO's stage", SHARDINGS, default="none")
    recompute: str = choice("what the backward pass works out again", ("none", "attention", "full"), default="none")
    options: str = flags("further settings", OPTIONS)
    placement: str = data_placement()

    def __post_init__(self) -> None:
        if self.global_batch is None:
            self.global_batch = self.micro_batch * larger(self.devices // (self.tp * self.pp), 1.0)

    def lower(self, chip: Chip) -> Program:
        micro, passes = self._micro_batch(chip), self._micro_batches
        blocks, table = _tabled(list(self._parts(micro, chip.link is not None)))
        bubbles = (self.pp - 1) / (self.virtual_stages * passes)
        useful = self._useful_operations / self.devices
        return Program(
            (Block("call", {"launch": Launch(0.0)}), *blocks, Block("end", {"sync": DieSum()})),
            roofline_ns(chip, {self.dtype: useful}, 0.0),
            memory_bytes=self.memory_bytes(chip),
            metrics={"bubble_share": bubbles / (1 + bubbles)},
            rates={"tokens_per_s": self.global_batch * self.seq_len, "tflops": useful * 1e-12},
            valid=self._is_possible & ((self.devices <= 1) | (chip.link is not None)),
            devices=self.devices,
            placement=self.placement,
            table=table,
            idle_share=bubbles,
            beside=tuple(self._data_parallel_collectives(micro.shard)) if chip.link else (),
        )

    @property
    def _replicas(self) -> Array:
        return larger(self.devices / (self.tp * self.pp), 1.0)

    @property
    def _micro_batches(self) -> Array:
        return whole_steps(self.global_batch / (self._replicas * self.micro_batch))

    @property
    def _layers_share(self) -> Array:
        return whole_steps(len(self.model.layers) / self.pp) / len(self.model.layers)

    def _micro_batch(self, chip: Chip) -> MicroBatch:
        wide, options = "bf16" if element_bytes(self.dtype) < 2 else self.dtype, self.options.split()
        model = self.model if self.model.checkpoint is None else _unquantised(self.model)
        shard = Shard(model, Types(self.dtype, self.dtype, wide), self.tp, self.pp)
        share = 1 / self.tp if "sequence_parallel" in options else 1.0
        return MicroBatch(
            shard, chip.software, self.micro_batch, self.seq_len, "unfused_attention" not in options, share
        )

    def _parameters(self, shard: Shard) -> Scalar:
        """On one device of a stage, before ZeRO shares them out."""
        return shard._replace(types=Types("bf16", "bf16", "bf16")).weight_bytes / 2

    def _kept_share(self, from_stage: int) -> Scalar:
        return 1 / self._replicas if SHARDINGS.index(self.sharding) >= from_stage else 1.0

    def _parts(self, micro: MicroBatch, has_link: bool) -> Iterator[Part]:
        model, passes = micro.shard.model, self._micro_batches
        summed = Collective("all_reduce", micro.hidden_bytes, self.tp)
        sums: dict[str, Operator] = {"gaps": Overhead("layer")}
        sums |= dict.fromkeys(("attention_reduce", "ffn_reduce") if has_link else (), summed)
        for layer, places in model.layer_kinds.items():
            repeats, forward = passes * len(places) * self._layers_share, list(micro.layer(layer, backward=False))
            again = [
                each
                for each in forward
                if self.recompute == "full" or (self.recompute == "attention" and each.is_attention)
            ]
            yield "forward", repeats, forward, sums
            yield "recomputed", repeats, again, sums if self.recompute == "full" else {}
            yield "backward", repeats, list(micro.layer(layer, backward=True)), sums
        head = [each for backward in (False, True) for each in micro.products(model.lm_head, None, backward=backward)]
        head.append(micro.traffic("loss", micro.tokens * model.vocab / self.tp * LOGIT_BYTES))
        parameters = self._parameters(micro.shard)
        head.append(micro.traffic("accumulation", parameters * self._kept_share(2) * ACCUMULATING_BYTES))
        sent = Collective(
            "all_gather", 2 * micro.hidden_bytes / self.tp, 1 + indicator(self.pp - 1), self.devices / self.pp
        )
        yield "output", passes, head, {}
        yield "pipeline", 2 * passes * self.virtual_stages, [], {"send": sent} if has_link else {}
        yield "optimizer", 1.0, [micro.traffic("adam", parameters * self._kept_share(1) * UPDATE_BYTES)], {}

    def _data_parallel_collectives(self, shard: Shard) -> Iterator[tuple[Collective, Scalar]]:
        """Layer by layer. From stage 2 on, every micro-batch's gradients are scattered, and at stage 3 it gathers the
        weights for each of its two passes.
        """
        layers, stage = len(self.model.layers) * self._layers_share, SHARDINGS.index(self.sharding)
        size_bytes, passes = self._parameters(shard) / layers * WEIGHT_BYTES, self._micro_batches
        gradient_bytes = size_bytes * (1 + ("mixed_precision_default" in self.options))
        yield (
            Collective("reduce_scatter", gradient_bytes, self._replicas, self.tp),
            layers * (passes if stage > 1 else 1),
        )
        gathered = Collective("all_gather", size_bytes if stage else gradient_bytes, self._replicas, self.tp)
        yield gathered, layers * (2 * passes if stage > 2 else 1)

    @property
    def _useful_operations(self) -> Scalar:
        """Six for each token and active weight, and causal attention's, without what is recomputed."""
        model = self.model
        total: Scalar = 6.0 * model.hidden * model.vocab
        for layer, places in model.layer_kinds.items():
            top_k = layer.ffn.experts.top_k if layer.ffn and layer.ffn.experts else 1
            own: Scalar = sum(
                6.0 * m.inputs * m.outputs * (top_k if m.copies > 1 else 1) for m in layer.matrices(model.hidden)
            )
            if (heads := layer.heads) is not None:
                own += 3 * heads.queries * (heads.dim + heads.value_width) * keys_seen(heads, self.seq_len)
            total += len(places) * own
        return total * self.global_batch * self.seq_len

    def memory_bytes(self, chip: Chip) -> Scalar:
        """Of the first stage, which holds the activations of the most micro-batches."""
        micro, layers = self._micro_batch(chip), len(self.model.layers)
        parameters, sizes = self._parameters(micro.shard), (OPTIMIZER_BYTES, GRADIENT_BYTES, WEIGHT_BYTES)
        state_bytes = parameters * sum(size * self._kept_share(stage) for stage, size in enumerate(sizes, 1))
        gathered_bytes = (1 - self._kept_share(3)) * 2 * WEIGHT_BYTES * parameters / (layers * self._layers_share)
        kinds = micro.shard.model.layer_kinds.items()
        saved_bytes = sum(
            len(at) * micro.saved_bytes(layer, with_scores=self.recompute == "none") for layer, at in kinds
        )
        working_bytes = sum(len(at) * micro.saved_bytes(layer, with_scores=True) for layer, at in kinds) / layers
        if self.recompute == "full":
            saved_bytes = layers * micro.hidden_bytes * micro.residual_share
        interleaving = 1 + indicator(self.virtual_stages - 1) * (self.pp - 1) / (self.pp * self.virtual_stages)
        in_flight = smaller(self.pp * interleaving, self._micro_batches) * self._layers_share
        logit_bytes = SAVED_LOGIT_BYTES * micro.tokens * self.model.vocab / self.tp
        return state_bytes + gathered_bytes + in_flight * saved_bytes + larger(working_bytes, logit_bytes)

    def _rules(self) -> Iterator[tuple[Any, str]]:
        layers = len(self.model.layers)
        yield self.devices % (self.tp * self.pp) != 0, "devices must be a multiple of tp x pp."
        yield (
            self.pp * self.virtual_stages > layers,
            f"pp x virtual_stages must not exceed the model's {layers} layers.",
        )
        yield (
            self.global_batch < self._replicas * self.micro_batch,
            "global_batch must give each replica a micro_batch.",
        )
        for queries in {layer.heads.queries for layer in self.model.layer_kinds if layer.heads}:
            yield queries % self.tp != 0, f"tp must divide the model's {queries} query heads."

    @property
    def _is_possible(self) -> Array:
        return jnp.asarray(sum(jnp.asarray(broken) for broken, _ in self._rules()) == 0)

    def check(self) -> None:
        if faults := [message for broken, message in self._rules() if jnp.any(broken)]:
            raise InputError(*faults)

    def can_be_measured(self, chip: Chip, fits: Array) -> Array:
        """A run that was timed did fit, whatever our estimate of its memory."""
        return self._is_possible

    def exact_counts(self) -> dict[str, int]:
        return {"model_parameters": self.model.parameters, "devices": int(self.devices)}

    def notes(self) -> list[str]:
        experts = ["Tensor parallelism alone shares out the experts, and each takes as many tokens."]
        return [*self.model.notes, *experts * bool(self.model.experts)]

    def ways_to_fit(self, chip: Chip) -> list[str]:
        changes: list[dict[str, Any]] = [{"sharding": each} for each in SHARDINGS[1:]]
        changes += [{"recompute": "full"}, {"micro_batch": 1}, {"sharding": "zero3", "recompute": "full"}]
        fitting = (each for each in changes if self.replace(each).memory_bytes(chip) <= memory_capacity_bytes(chip))
        return [" ".join(f"{name}={value}" for name, value in each.items()) for each in fitting][:3]


def _unquantised(model: Decoder) -> Decoder:
    return dataclasses.replace(model, layers=tuple(each._replace(stored=()) for each in model.layers), checkpoint=None)


def _tabled(parts: Sequence[Part]) -> tuple[list[Block], KernelTable]:
    def label(named: Named) -> str:
        kind = {Traffic: "traffic", TiledProduct: "product"}.get(type(named.kernel), "attention")
        return f"{kind} {named.dtype}"

    repeats_of, by_label = dict[int, Scalar](), dict[str, list[Named]]()
    for _, repeats, kernels, _ in parts:
        for named in kernels:
            by_label.setdefault(label(named), []).extend([named] * (id(named) not in repeats_of))
            repeats_of[id(named)] = repeats_of.get(id(named), 0.0) + repeats
    numbers = {id(named): at for at, named in enumerate(each for key in sorted(by_label) for each in by_label[key])}
    rows, blocks = {}, []
    for key, listed in by_label.items():
        columns = jax.tree.map(_column, *(each.kernel for each in listed))
        nothing = jax.tree.map(lambda each: np.zeros(len(each)), columns)
        rows[key] = KernelRows(columns, nothing, _column(*(repeats_of[id(each)] for each in listed)))
    for name, repeats, kernels, others in (part for part in parts if part[2] or part[3]):
        operators = dict[str, Any]()
        for named in kernels:
            operators.setdefault(f"{name}.{named.name}", []).append(TableRow(numbers[id(named)]))
        blocks.append(Block(name, operators | {f"{name}.{own}": each for own, each in others.items()}, repeats))
    return blocks, KernelTable(rows, 0.0)


def _column(*values: Scalar) -> Any:
    return np.array(values) if all(isinstance(each, float) for each in values) else jnp.asarray(values, float)
