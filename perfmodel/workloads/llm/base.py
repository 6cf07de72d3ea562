"""What the LLM workloads share: a model, its data types, and the devices that it is spread over."""

import abc
import bisect
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.core.dtypes import DTYPE_NAMES, GGUF_TYPES, element_bytes, result_bytes
from perfmodel.core.errors import InputError
from perfmodel.core.fields import choice, quantity
from perfmodel.core.numerics import Scalar, larger, smaller
from perfmodel.hardware.chip import Chip, component_of
from perfmodel.hardware.totals import memory_capacity_bytes
from perfmodel.operators.program import Turn
from perfmodel.operators.reserve import NO_RESERVE, Reserve, runtime_bytes
from perfmodel.workloads.common import data_placement, data_type, fuses_attention
from perfmodel.workloads.llm.decoder import Decoder
from perfmodel.workloads.llm.forward import PIPELINE
from perfmodel.workloads.llm.model_arguments import ModelWorkload
from perfmodel.workloads.llm.shard import EXACT, Shard, Types, is_one

SUGGESTED_DEGREES = (2, 4, 8, 16, 32, 64)
STEP_TOKENS, STEP_SEQUENCES = 8192.0, 1024.0
"""The most that a server's step takes, as in vLLM's defaults on a large GPU."""
SAMPLING_BYTES = 36
"""For each logit: the 32-bit logits, their sorted copy with its 64-bit indices, a softmax and its running sum, the
logits put back in order, their probabilities, and the noise that draws from those."""


def stored_weight_type(model: Decoder) -> str:
    if model.unread_quantisation:
        raise InputError(f"{model.name} {model.unread_quantisation}. Give the type of its weights as an argument.")
    return model.checkpoint.main.weights if model.checkpoint else "bf16"


def step_activation_bytes(shard: Shard, sequences: Scalar, prompt_tokens: Scalar) -> Scalar:
    """Return the larger of the activations of prefilling the prompts, a chunk at a time, and of sampling their tokens.

    A token in prefill holds four vectors of the model's width, and the gate, the up projection and their product.
    """
    model, sequences = shard.model, smaller(sequences, STEP_SEQUENCES)
    token_bytes = (4 * model.hidden + 3 * model.widest / shard.tp) * result_bytes(shard.types.inputs)
    prefill_bytes = smaller(sequences * prompt_tokens, STEP_TOKENS) * token_bytes
    return larger(prefill_bytes, sequences * float(model.vocab * SAMPLING_BYTES))


def runtime_reserve() -> Any:
    noun = "memory that the runtime keeps on each device, in place of the software's own rule"
    return quantity("size", noun, 0, 1e15, default=None, kw_only=True)


def degree(noun: str) -> Any:
    """Left out, it is 1, and the program has no collectives to compile."""
    return quantity("count", noun, 1, 2**16, default=None)


class LlmWorkload(ModelWorkload):
    shape_arguments: ClassVar[tuple[str, ...]] = ("model", "tp")
    shrinkable: ClassVar[tuple[str, ...]]
    """Counts of which fewer need less memory."""

    weight_dtype: str | None = data_type("type of the weights", default=None)
    activation_dtype: str | None = data_type("type of the inputs to the weights", default=None)
    kv_dtype: str | None = data_type("type of the KV cache", default=None)
    tp: Array | None = degree("devices that share each layer")
    pp: Array | None = degree("pipeline stages")
    moe_ep: Array | None = degree("devices that share out the experts")
    placement: str = data_placement()
    reserve_bytes: Array | None = runtime_reserve()
    ffn_weight_dtype: str | None = choice(
        "type of the feed-forward weights, if another", DTYPE_NAMES, default=None, kw_only=True
    )
    flash_attention: int | None = fuses_attention()

    @property
    def reserved_bytes(self) -> Scalar:
        return 0.0 if self.reserve_bytes is None else self.reserve_bytes

    @property
    def types(self) -> Types:
        """Return the given types, else the checkpoint's.

        Inputs match the weights, but 4-bit and GGUF's meet bf16.
        """
        checkpoint, weights = self.model.checkpoint, self.weight_dtype or stored_weight_type(self.model)
        inputs = weights if element_bytes(weights) >= 1 and weights not in GGUF_TYPES else "bf16"
        if checkpoint is not None and weights == checkpoint.main.weights:
            inputs = checkpoint.main.inputs
        cache = (checkpoint and checkpoint.cache) or "bf16"
        return Types(weights, self.activation_dtype or inputs, self.kv_dtype or cache, self.ffn_weight_dtype)

    @abc.abstractmethod
    def activation_bytes(self, chip: Chip, shard: Shard) -> Scalar:
        """Return what the runtime sets aside for activations on each device, beyond `memory_bytes`."""

    def reserve(self, chip: Chip) -> Reserve:
        if self.reserve_bytes is not None:
            return NO_RESERVE
        shard = self.shard(chip)
        own_bytes = runtime_bytes(chip, shard.stage_devices * shard.pp)
        return Reserve(chip.software.usable_memory_share, own_bytes + self.activation_bytes(chip, shard))

    def can_be_measured(self, chip: Chip, fits: Array) -> Array:
        """A run that was timed did fit, even if it left the runtime less than our estimate."""
        needed_bytes = self.memory_bytes(chip)
        is_tight = (needed_bytes > self.available_bytes(chip)) & (needed_bytes <= memory_capacity_bytes(chip))
        return fits | (is_tight & self.valid())

    @abc.abstractmethod
    def memory_bytes(self, chip: Chip) -> Scalar:
        """What the fullest device needs."""

    @abc.abstractmethod
    def longest_sequence(self) -> int: ...

    def shard(self, chip: Chip | None = None) -> Shard:
        """Without a chip, in exact numbers for concrete arguments."""
        given = self.tp, self.pp, self.moe_ep if self.model.experts else None
        fused = self.flash_attention != 0
        if chip is None:
            tp, pp, ep = (1.0 if each is None else float(each) for each in given)
            return Shard(self.exact_decoder, self.types, tp, pp, ep, EXACT, fused)
        if any(each is not None for each in given):
            component_of(chip, "link", "tp, pp or moe_ep")
        tp_, pp_, ep_ = (1.0 if each is None else each for each in given)
        types = self.types
        if types.weights in GGUF_TYPES and self.activation_dtype is None:
            types = types._replace(inputs=chip.software.gguf_inputs)
        return Shard(self.decoder, types, tp_, pp_, ep_, fuses_attention=fused)

    def valid(self) -> Array:
        return jnp.asarray(sum(jnp.asarray(broken) for broken, _ in self._rules()) == 0)

    def check(self) -> None:
        for broken, message in self._rules():
            if jnp.any(broken):
                raise InputError(
                    message.format_map(
                        {name: np.asarray(each, int) for name, each in vars(self).items() if isinstance(each, Array)}
                    )
                )

    def _rules(self) -> Iterator[tuple[Any, str]]:
        """Whether each is broken, and what to say. An argument's name in braces stands for its value."""
        yield from self._size_rules()
        if self.pp is not None:
            layers = self.model.depth if self.layers is None else "{layers}"
            yield self.pp > self.decoder.depth, f"pp ({{pp}}) must not exceed the model's {layers} layers."
        yield from self._split_rules("tp", "moe_ep")

    def _split_rules(self, tp_name: str, ep_name: str) -> Iterator[tuple[Any, str]]:
        """For the two arguments of these names."""
        model, tp, ep = self.model, getattr(self, tp_name), getattr(self, ep_name)
        the_tp, the_ep = (f"{name} ({{{name}}})" for name in (tp_name, ep_name))
        for queries in {layer.heads.queries for layer, _, _ in model.layer_kinds if layer.heads and tp is not None}:
            ways = (each for each in range(1, min(queries, SUGGESTED_DEGREES[-1]) + 1) if queries % each == 0)
            listed = ", ".join(map(str, ways))
            yield queries % tp != 0, f"{the_tp} must divide the model's {queries} query heads. Choose from: {listed}."
        if ep is not None and model.experts is None:
            yield ep > 1, f"{ep_name} is {{{ep_name}}}, but this model has no experts. Use tp or pp."
        elif ep is not None and model.experts is not None:
            number, said = (model.experts.number,) * 2 if self.experts is None else (self.experts, "{experts}")
            yield ep > number, f"{the_ep} must not exceed the {said} experts."
            if tp is not None:
                yield (tp % ep != 0) & (ep % tp != 0), f"one of {the_tp} and {the_ep} must divide the other."

    def exact_counts(self) -> dict[str, int]:
        shard = self.shard()
        return {
            "model_parameters": round(shard.model.parameters),
            "devices": round(float(shard.stage_devices * shard.pp)),
            "weight_bytes": round(float(shard.weight_bytes)),
            "kv_bytes_per_token": round(float(shard.cache_bytes(1.0) - shard.cache_bytes(0.0))),
            "state_bytes": round(float(shard.cache_bytes(0.0))),
        }

    def notes(self) -> list[str]:
        notes, length = list(self.model.notes), self.longest_sequence()
        if self.model.max_tokens is not None and length > self.model.max_tokens:
            notes.append(f"{length:,} tokens a sequence is more than the model's {self.model.max_tokens:,}.")
        if wide := [part for part in self.model.unquantised if element_bytes(self.types.weights) < 2]:
            notes.append(f"As in the model's own checkpoint, these stay in 16 bits: {', '.join(wide)}.")
        if (checkpoint := self.model.checkpoint) is not None and self.types.weights == checkpoint.main.weights:
            notes.append(f"The weights are as the checkpoint stores them, mostly in {checkpoint.main.weights}.")
        return notes

    def ways_to_fit(self, chip: Chip) -> list[str]:
        def overflows(name: str, value: object) -> bool:
            try:
                changed = self.replace({name: value})
                return bool(changed.memory_bytes(chip) > changed.available_bytes(chip))
            except InputError:  # the change itself is not allowed
                return True

        options: dict[str, Sequence[object]] = {
            name: [dtype for dtype in ("bf16", "fp8", "int4") if element_bytes(dtype) < element_bytes(present)]
            for name, present in (("weight_dtype", self.types.weights), ("kv_dtype", self.types.cache))
        }
        options |= dict.fromkeys(("tp", "pp"), SUGGESTED_DEGREES)
        ways = [
            f"{name}={value}"
            for name, values in options.items()
            if (value := next((value for value in values if not overflows(name, value)), None))
        ]
        for name in self.shrinkable:
            if most := bisect.bisect(range(1, int(getattr(self, name))), False, key=partial(overflows, name)):
                ways.append(f"{name}={most} or less")
        return ways

    def turns(self, blocks: Sequence[Any]) -> Iterator[Turn]:
        """Layers run in the model's order, each on the devices of its pipeline stage."""
        shard, layers = self.shard(), self.exact_decoder.depth
        width, stages = round(float(shard.stage_devices)), round(float(shard.pp))
        block_of = {place: index for index, block in enumerate(blocks) for place in block.places}
        others = [index for index, block in enumerate(blocks) if not block.places]
        pipeline = [index for index in others if blocks[index].name.endswith(PIPELINE)]
        stage = 0

        def turn(index: int, label: str = "") -> Turn:
            return Turn(index, label, range(stage * width, (stage + 1) * width))

        yield from map(turn, others[:2])
        for place in range(layers):
            if not is_one(shard.pp) and place * stages // layers > stage:
                yield turn(pipeline[0])
                stage += 1
            yield turn(block_of[shard.model.own_place(place)], f"layer{place}.")
        for index in (each for each in others[2:] if each not in pipeline):
            yield from [turn(index)] * round(blocks[index].call_repeats)
