"""The `llm-training` workload."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.core.dtypes import element_bytes, result_bytes
from perfmodel.core.errors import InputError
from perfmodel.core.fields import choice, flags
from perfmodel.core.numerics import Scalar, ceil_with_slope, indicator, larger, smaller
from perfmodel.hardware.chip import Chip
from perfmodel.operators.graph_kernels import KernelRows, KernelTable, TableRow, TiledProduct, Traffic
from perfmodel.operators.kinds import Collective, DieSum, ExpertExchange, Launch, Overhead
from perfmodel.operators.program import Block, Operator, Program
from perfmodel.operators.reserve import NO_RESERVE, Reserve, runtime_bytes
from perfmodel.operators.roofline import roofline_ns
from perfmodel.workloads.common import count, data_placement
from perfmodel.workloads.llm.base import degree, runtime_reserve
from perfmodel.workloads.llm.decoder import Decoder
from perfmodel.workloads.llm.layers import Layer
from perfmodel.workloads.llm.model_arguments import ModelWorkload
from perfmodel.workloads.llm.shard import Shard, Types, is_one
from perfmodel.workloads.llm.training_kernels import (
    LOGIT_BYTES,
    SAVED_LOGIT_BYTES,
    MicroBatch,
    Named,
    attention_ops_per_token,
)
from perfmodel.workloads.llm.training_state import SHARDINGS, Replicated, StateBytes, state_bytes

OPTIONS = ("mixed_precision_pure", "mixed_precision_default", "unfused_attention", "sequence_parallel")
UPDATE_BYTES, ACCUMULATING_BYTES = 30, 10
"""The traffic for each parameter of Adam's step, and of adding a micro-batch's gradient to a 32-bit sum."""

Part = tuple[str, Scalar, list[Named], dict[str, Operator]]
"""A block's name, its repeats, its kernels and its other operators."""


class LlmTraining(ModelWorkload):
    """One step of Adam on a decoder, under data, tensor, context, expert and pipeline parallelism.

        step = (a stage's layers + the head) / v x max(m v + pp - 1, pp v + m - 1)

    for m micro-batches and v virtual stages. The first term is Megatron-LM's interleaved schedule (Narayanan et al.,
    2021). The second holds with fewer micro-batches than stages, as each must still pass all pp v parts in turn.

    Tensor parallelism's all-reduces and the experts' all-to-alls stall the layers. The collectives of data parallelism,
    and the keys and values that context parallelism passes round, run beside them. Devices of a tensor-parallel group
    are neighbours, then come those that share a sequence, the replicas, and the stages. The experts lie on max(tp,
    moe_ep) neighbours, as in `Shard`.
    """

    name: ClassVar[str] = "llm-training"
    shape_arguments: ClassVar[tuple[str, ...]] = ("model",)

    devices: Array = count("devices in all", default=1)
    seq_len: Array = count("tokens of each sequence", default=2048)
    global_batch: Array = count("sequences in a step: by default one micro-batch for each replica", default=None)
    micro_batch: Array = count("sequences that a replica runs at once", default=1)
    tp: Array = count("devices that share each layer", default=1)
    pp: Array = count("pipeline stages", default=1)
    virtual_stages: Array = count("parts of the model on each stage", default=1)
    dtype: str = choice("type of the products", ("bf16", "fp16", "fp8", "fp32", "tf32"), default="bf16")
    sharding: str = choice("ZeRO's stage", SHARDINGS, default="none")
    recompute: str = choice("what the backward pass works out again", ("none", "attention", "full"), default="none")
    options: str = flags("further settings", OPTIONS)
    placement: str = data_placement()
    moe_ep: Array | None = degree("devices that share out the experts")
    cp: Array | None = degree("devices that share out each sequence's tokens")
    reserve_bytes: Array | None = runtime_reserve()

    def __post_init__(self) -> None:
        if self.global_batch is None:
            self.global_batch = self.micro_batch * larger(self.devices // self._replica_devices, 1.0)

    def lower(self, chip: Chip) -> Program:
        micro, passes = self._micro_batch(chip), self._micro_batches
        blocks, table = _tabled(list(self._parts(micro, chip.link is not None)))
        busy_slots = passes * self.virtual_stages
        bubbles = larger(self.pp - 1, self.pp * self.virtual_stages + passes - 1 - busy_slots) / busy_slots
        useful = self._useful_operations / self.devices
        return Program(
            (Block("call", {"launch": Launch(0.0)}), *blocks, Block("end", {"sync": DieSum()})),
            roofline_ns(chip, {self.dtype: useful}, 0.0),
            memory_bytes=self.memory_bytes(chip),
            metrics={"bubble_share": bubbles / (1 + bubbles), **self.size_metrics()},
            rates={"tokens_per_s": self.global_batch * self.seq_len, "tflops": useful * 1e-12},
            valid=self._is_possible & ((self.devices <= 1) | (chip.link is not None)),
            devices=self.devices,
            placement=self.placement,
            table=table,
            idle_share=bubbles,
            beside=tuple(self._overlapped_collectives(micro)) if chip.link else (),
        )

    @property
    def _cp(self) -> Scalar:
        return 1.0 if self.cp is None else self.cp

    @property
    def _replica_devices(self) -> Array:
        return self.tp * self.pp * self._cp

    @property
    def _replicas(self) -> Array:
        return larger(self.devices / self._replica_devices, 1.0)

    @property
    def _state_bytes(self) -> StateBytes:
        return state_bytes(self.dtype, wide_gradients="mixed_precision_default" in self.options)

    @property
    def _micro_batches(self) -> Array:
        return ceil_with_slope(self.global_batch / (self._replicas * self.micro_batch))

    @property
    def _layers_share(self) -> Array:
        return ceil_with_slope(self.decoder.depth / self.pp) / self.decoder.depth

    def _micro_batch(self, chip: Chip) -> MicroBatch:
        wide, options = "bf16" if element_bytes(self.dtype) < 2 else self.dtype, self.options.split()
        model = self.decoder if self.model.checkpoint is None else _unquantised(self.decoder)
        ep = self.moe_ep if self.moe_ep is not None and model.experts else 1.0
        shard = Shard(model, Types(self.dtype, self.dtype, wide), self.tp, self.pp, ep)
        share, fuses = 1 / self.tp if "sequence_parallel" in options else 1.0, "unfused_attention" not in options
        return MicroBatch(shard, chip.software, self.micro_batch, self.seq_len, fuses, share, self._cp)

    def _replicated(self, shard: Shard) -> list[Replicated]:
        """Return the parameters of one device of a stage. Experts that `moe_ep` spreads out have fewer copies."""
        wide, stage = shard._replace(types=Types("bf16", "bf16", "bf16")), SHARDINGS.index(self.sharding)

        def group(size_bytes: Scalar, devices: Scalar) -> Replicated:
            return Replicated(size_bytes / 2, larger(self.devices / (self.pp * devices), 1.0), devices, stage)

        if is_one(shard.ep):
            return [group(wide.weight_bytes, self.tp)]
        return [group(wide.weight_bytes - wide.expert_bytes, self.tp), group(wide.expert_bytes, shard.stage_devices)]

    def _parts(self, micro: MicroBatch, has_link: bool) -> Iterator[Part]:
        model, passes = micro.shard.model, self._micro_batches
        summed = Collective("all_reduce", micro.hidden_bytes, self.tp)
        sums: dict[str, Operator] = {"gaps": Overhead("layer")}
        sums |= dict.fromkeys(("attention_reduce", "ffn_reduce") if has_link else (), summed)
        for layer, _, number in model.layer_kinds:
            repeats, forward = passes * number * self._layers_share, list(micro.layer(layer, backward=False))
            again = [
                each
                for each in forward
                if self.recompute == "full" or (self.recompute == "attention" and each.is_attention)
            ]
            others = sums | (_exchanges(micro, layer) if has_link else {})
            yield "forward", repeats, forward, others
            yield "recomputed", repeats, again, others if self.recompute == "full" else {}
            yield "backward", repeats, list(micro.layer(layer, backward=True)), others
        head = [each for backward in (False, True) for each in micro.products(model.lm_head, None, backward=backward)]
        head.append(micro.traffic("loss", micro.tokens * model.vocab / self.tp * LOGIT_BYTES))
        updated, summed_up = (sum(each.kept(stage) for each in self._replicated(micro.shard)) for stage in (1, 2))
        head.append(micro.traffic("accumulation", summed_up * ACCUMULATING_BYTES))
        sent = Collective(
            "all_gather", 2 * micro.hidden_bytes / self.tp, 1 + indicator(self.pp - 1), self.devices / self.pp
        )
        yield "output", passes, head, {}
        yield "pipeline", 2 * passes * self.virtual_stages, [], {"send": sent} if has_link else {}
        yield "optimizer", 1.0, [micro.traffic("adam", updated * UPDATE_BYTES)], {}

    def _overlapped_collectives(self, micro: MicroBatch) -> Iterator[tuple[Collective, Scalar]]:
        """Under context parallelism each pass of attention gathers the keys and values, and the backward pass then
        scatters their gradients (Liu et al., 2023). A recurrence's state is taken to pass on for nothing.
        """
        layers, passes = self.decoder.depth * self._layers_share, self._micro_batches
        for group in self._replicated(micro.shard):
            yield from group.collectives(self._state_bytes, layers, passes)
        for layer, number in micro.shard.model.mixer_kinds if self.cp is not None else ():
            if layer.heads is not None:
                size_bytes, repeats = micro.key_value_bytes(layer.heads), passes * number * self._layers_share
                for op, times in (("all_gather", 2 + (self.recompute != "none")), ("reduce_scatter", 1)):
                    yield Collective(op, size_bytes, self._cp, self.tp), times * repeats

    @property
    def _useful_operations(self) -> Scalar:
        """Six for each token and active weight, and causal attention's, without what is recomputed."""
        model = self.decoder
        total: Scalar = 6.0 * model.hidden * model.vocab
        for layer, _, number in model.layer_kinds:
            top_k = layer.ffn.experts.top_k if layer.ffn and layer.ffn.experts else 1
            own: Scalar = sum(
                6.0 * m.inputs * m.outputs * (top_k if m.part == "experts" else 1) for m in layer.matrices(model.hidden)
            )
            if (heads := layer.heads) is not None:
                own += attention_ops_per_token(heads, self.seq_len)
            total += number * own
        return total * self.global_batch * self.seq_len

    def memory_bytes(self, chip: Chip) -> Scalar:
        """Of the first stage, which holds the activations of the most micro-batches."""
        micro, layers = self._micro_batch(chip), self.decoder.depth
        groups = self._replicated(micro.shard)
        held_bytes = sum(each.memory_bytes(self._state_bytes, layers * self._layers_share) for each in groups)
        held_bytes += 0.0 if self.reserve_bytes is None else self.reserve_bytes
        kinds = micro.shard.model.layer_kinds
        saved_bytes = sum(
            number * micro.saved_bytes(layer, with_scores=self.recompute == "none") for layer, _, number in kinds
        )
        working_bytes = sum(number * micro.saved_bytes(layer, with_scores=True) for layer, _, number in kinds) / layers
        if self.recompute == "full":
            saved_bytes = layers * micro.hidden_bytes * micro.residual_share
        interleaving = 1 + indicator(self.virtual_stages - 1) * (self.pp - 1) / (self.pp * self.virtual_stages)
        in_flight = smaller(self.pp * interleaving, self._micro_batches) * self._layers_share
        logit_bytes = SAVED_LOGIT_BYTES * micro.tokens * self.model.vocab / self.tp
        return held_bytes + in_flight * saved_bytes + larger(working_bytes, logit_bytes)

    def reserve(self, chip: Chip) -> Reserve:
        return Reserve(1.0, runtime_bytes(chip, self.devices)) if self.reserve_bytes is None else NO_RESERVE

    def _rules(self) -> Iterator[tuple[Any, str]]:
        yield from self._size_rules()
        model = self.decoder
        layers = f"{model.depth} " if self.layers is None else ""
        degrees = "tp x pp" if self.cp is None else "tp x cp x pp"
        yield self.devices % self._replica_devices != 0, f"devices must be a multiple of {degrees}."
        yield self.seq_len % self._cp != 0, "cp must divide seq_len."
        yield (
            self.pp * self.virtual_stages > model.depth,
            f"pp x virtual_stages must not exceed the model's {layers}layers.",
        )
        yield (
            self.global_batch % (self._replicas * self.micro_batch) != 0,
            f"global_batch must be a multiple of micro_batch x the replicas, which are devices / ({degrees}).",
        )
        if (ep := self.moe_ep) is not None and self.model.experts is None:
            yield ep > 1, "this model has no experts for moe_ep to share out. Use tp, cp or pp."
        elif ep is not None and (experts := model.experts) is not None:
            number = f"{experts.number} " if self.experts is None else ""
            yield experts.number % ep != 0, f"moe_ep must divide the {number}experts."
            yield (self.tp % ep != 0) & (ep % self.tp != 0), "one of tp and moe_ep must divide the other."
            yield self.devices % (ep * self.pp) != 0, "devices must be a multiple of moe_ep x pp."
        for queries in {layer.heads.queries for layer, _, _ in self.model.layer_kinds if layer.heads}:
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
        return {"model_parameters": round(self.exact_decoder.parameters), "devices": int(self.devices)}

    def notes(self) -> list[str]:
        experts = ["Every expert is taken to get as many tokens."]
        return [*self.model.notes, *experts * bool(self.model.experts)]

    def ways_to_fit(self, chip: Chip) -> list[str]:
        changes: list[dict[str, Any]] = [{"sharding": each} for each in SHARDINGS[1:]]
        changes += [{"recompute": "full"}, {"micro_batch": 1}, {"sharding": "zero3", "recompute": "full"}]
        if (experts := self.exact_decoder.experts) is not None:
            widest = math.gcd(experts.number, int(self.devices / self.pp))
            changes = [{"moe_ep": widest}] * (widest > int(self.tp) and widest % int(self.tp) == 0) + changes
        fitting = (each for each in changes if self.replace(each).memory_bytes(chip) <= self.available_bytes(chip))
        return [" ".join(f"{name}={value}" for name, value in each.items()) for each in fitting][:3]


def _exchanges(micro: MicroBatch, layer: Layer) -> dict[str, Operator]:
    """Tokens, or their gradients, go to their experts and back. A tensor-parallel group has them already."""
    shard = micro.shard
    if is_one(shard.ep) or layer.ffn is None or (experts := layer.ffn.experts) is None:
        return {}
    row_bytes = (experts.hidden or shard.model.hidden) * result_bytes(micro.wide_type)
    devices = 1 + indicator(shard.groups - 1) * (shard.ep - 1)
    return {
        name: ExpertExchange(micro.tokens / shard.tp, row_bytes, float(experts.top_k), devices, combines)
        for name, combines in (("expert_dispatch", False), ("expert_combine", True))
    }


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
