"""Whole requests, as a prefill and then decode steps, and the `llm-batch` workload."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from perfmodel.core.dtypes import GGUF_TYPES, element_bytes
from perfmodel.core.fields import quantity
from perfmodel.core.numerics import Scalar, larger, smaller
from perfmodel.hardware.chip import Chip
from perfmodel.operators.program import Block, Call, Program
from perfmodel.operators.roofline import roofline_ns
from perfmodel.workloads.common import count, data_type
from perfmodel.workloads.llm.base import LlmWorkload, step_activation_bytes
from perfmodel.workloads.llm.forward import UNIFORM, ExpertTraffic, Forward
from perfmodel.workloads.llm.mixers import Tokens
from perfmodel.workloads.llm.shard import Shard, Types

USUAL_ACCEPTANCE = 0.7


class Phase(NamedTuple):
    """One call of the host."""

    blocks: tuple[Block, ...]
    roofline_ns: Scalar
    operations: Scalar
    least_matrix_ns: Scalar
    """Its operations at the peak rates."""


class Requests(LlmWorkload):
    built_from: ClassVar[tuple[str, ...]] = ("llm-step",)

    input_tokens: Array = count("tokens of each prompt", default=1024)
    output_tokens: Array = count("tokens generated for each", default=1024)
    dtype: str = data_type("type of the weights and their inputs, and from 8 bits down an fp8 cache", default=None)
    prefix_tokens: Array | None = count(
        "tokens that all prompts share, and that are cached", 0, default=None, kw_only=True
    )
    draft_tokens: Array | None = count(
        "tokens that speculative decoding proposes a step", 0, default=None, kw_only=True
    )
    draft_acceptance: Array | None = quantity(
        "shape", "chance that a proposed token stands", 0, 1, default=None, kw_only=True
    )

    def __post_init__(self) -> None:
        if self.dtype is None:  # the types are then those of `llm-step`
            self.weight_dtype, inputs, self.kv_dtype, _ = super().types
            if self.weight_dtype not in GGUF_TYPES:  # whose inputs the software chooses
                self.activation_dtype = inputs
            self.dtype = self.weight_dtype

    @property
    def types(self) -> Types:
        """A `dtype` is read as servers name it: fp4 has its scales, and int4 and mxfp4 are for the weights alone."""
        dtype, narrow = "nvfp4" if self.dtype == "fp4" else self.dtype, element_bytes(self.dtype) < 2
        weights_alone = dtype in ("int4", "mxfp4", *GGUF_TYPES)
        inputs, cache = "bf16" if weights_alone else dtype, "bf16" if weights_alone else "fp8" if narrow else dtype
        if (checkpoint := self.model.checkpoint) is not None and dtype == checkpoint.main.weights:
            inputs = checkpoint.main.inputs if self.weight_dtype in (None, dtype) else "bf16"
            cache = checkpoint.cache or ("bf16" if inputs == "bf16" else cache)
        return Types(
            self.weight_dtype or dtype, self.activation_dtype or inputs, self.kv_dtype or cache, self.ffn_weight_dtype
        )

    def longest_sequence(self) -> int:
        return int(self.input_tokens) + int(self.output_tokens)

    def _rules(self) -> Iterator[tuple[Any, str]]:
        yield from super()._rules()
        if self.prefix_tokens is not None:
            yield self.prefix_tokens >= self.input_tokens, "prefix_tokens must be fewer than input_tokens."
        if self.draft_tokens is None:
            yield self.draft_acceptance is not None, "draft_acceptance needs draft_tokens."

    @property
    def mean_share(self) -> Scalar:
        """The requests' mean lengths, as a share of the stated ones."""
        return 1.0

    @property
    def mean_input(self) -> Scalar:
        return self.input_tokens * self.mean_share

    @property
    def mean_output(self) -> Scalar:
        return self.output_tokens * self.mean_share

    @property
    def _prefix(self) -> Scalar:
        return 0.0 if self.prefix_tokens is None else self.prefix_tokens

    def _held_bytes(self, shard: Shard) -> Scalar:
        """What a device holds however many requests run."""
        return shard.weight_bytes + self.reserved_bytes + self._prefix_bytes(shard)

    def _prefix_bytes(self, shard: Shard) -> Scalar:
        """Only the layers that see every token can share their entries, and those grow in proportion to the tokens."""
        if self.prefix_tokens is None:
            return 0.0
        return shard.cache_bytes(self.input_tokens) - shard.cache_bytes(self.input_tokens - self.prefix_tokens)

    def _request_bytes(self, shard: Shard, generated_share: Scalar = 1.0, length_share: Scalar | None = None) -> Scalar:
        """Of a request with the mean lengths, or with `length_share` of the stated ones."""
        tokens = self.input_tokens + generated_share * self.output_tokens
        tokens *= self.mean_share if length_share is None else length_share
        return shard.cache_bytes(tokens) - self._prefix_bytes(shard)

    def decode_steps(self, tokens: Scalar) -> Scalar:
        """Return the mean number of steps that give a request so many tokens.

        A step proposes k tokens, each of which stands with the chance a, and so yields m = 1 + a + ... + a^k of them
        (Leviathan et al., 2023). The first token takes a whole step. Each of the next k takes another if it is
        rejected, which is exact, and later ones take 1 / m of a step each, which holds in the long run.
        """
        if self.draft_tokens is None:
            return tokens
        chance = USUAL_ACCEPTANCE if self.draft_acceptance is None else self.draft_acceptance
        log_chance = jnp.log(smaller(larger(chance, 1e-6), 1 - 1e-6))
        yielded = jnp.expm1((self.draft_tokens + 1) * log_chance) / jnp.expm1(log_chance)
        first, early = smaller(tokens, 1.0), smaller(tokens, self.draft_tokens + 1)
        return first + (early - first) * (1 - chance) + (tokens - early) / yielded

    def expert_traffic(self, chip: Chip) -> ExpertTraffic:
        return UNIFORM

    def phase(self, chip: Chip, name: str, shard: Shard, tokens: Tokens) -> Phase:
        return _phase(chip, name, Forward(shard, tokens, chip.dies, self.expert_traffic(chip)))

    def prefill(self, chip: Chip, shard: Shard, prompts: Scalar) -> Phase:
        return self.phase(
            chip, "prefill", shard, Tokens(False, prompts, self.input_tokens - self._prefix, self._prefix)
        )

    def decode(self, chip: Chip, batch: Scalar) -> Phase:
        """A step at the mean context. Each proposed token takes a pass through one further layer and the head, as in
        EAGLE and DeepSeek's multi-token prediction, and the step then checks them all.
        """
        shard, tokens = (
            self.shard(chip),
            Tokens(True, batch, 1.0, larger(self.mean_input + self.mean_output / 2 - 1, 0.0)),
        )
        if self.draft_tokens is None:
            return self.phase(chip, "decode", shard, tokens)
        step = self.phase(chip, "decode", shard, tokens._replace(new=1 + self.draft_tokens))
        drafter = shard._replace(model=shard.model.last_layer_alone(), pp=1.0)
        drafts = (
            block._replace(repeats=self.draft_tokens, places=(), footprint=step.blocks[0].footprint)
            for block in self.phase(chip, "draft", drafter, tokens).blocks[2:]
        )
        return step._replace(blocks=(*step.blocks, *drafts))

    def _program(self, chip: Chip, *phases: tuple[Phase, Scalar]) -> Program:
        """Each phase with its repeats."""
        shard = self.shard(chip)
        return Program(
            tuple(block for phase, _ in phases for block in phase.blocks),
            sum(repeats * phase.roofline_ns for phase, repeats in phases),
            memory_bytes=self.memory_bytes(chip),
            rates={"tflops": sum(repeats * phase.operations for phase, repeats in phases) * 1e-12},
            valid=self.valid(),
            devices=shard.stage_devices,
            stages=shard.pp,
            calls=tuple(Call(len(phase.blocks), repeats) for phase, repeats in phases),
            placement=self.placement,
        )


def _phase(chip: Chip, name: str, step: Forward) -> Phase:
    blocks = tuple(
        block._replace(name=f"{name} {block.name}", operators={f"{name}.{n}": e for n, e in block.operators.items()})
        for block in step.blocks
    )
    least_ns = roofline_ns(chip, step.operations_by_type, step.least_bytes, warm=True)
    return Phase(blocks, least_ns, step.operations, roofline_ns(chip, step.operations_by_type, 0.0))


class LlmBatch(Requests):
    """One fixed batch of requests, from the start of their prefill to their last token."""

    name: ClassVar[str] = "llm-batch"
    shape_arguments: ClassVar[tuple[str, ...]] = ("input_tokens", "output_tokens")
    shrinkable: ClassVar[tuple[str, ...]] = ("batch", "input_tokens", "output_tokens")

    batch: Array = count("requests", default=1)

    def lower(self, chip: Chip) -> Program:
        shard, steps = self.shard(chip), self.decode_steps(self.output_tokens - 1)
        program = self._program(
            chip, (self.prefill(chip, shard, self.batch), 1.0), (self.decode(chip, self.batch), steps)
        )
        return program._replace(
            metrics={"kv_cache_bytes": self._cache_bytes(shard), **self.size_metrics()},
            rates={"tokens_per_s": self.batch * self.output_tokens, **program.rates},
        )

    def activation_bytes(self, chip: Chip, shard: Shard) -> Scalar:
        return step_activation_bytes(shard, shard.own_sequences(self.batch), self.input_tokens - self._prefix)

    def memory_bytes(self, chip: Chip) -> Scalar:
        return self._held_bytes(self.shard(chip)) + self._cache_bytes(self.shard(chip))

    def _cache_bytes(self, shard: Shard) -> Scalar:
        return shard.own_sequences(self.batch) * self._request_bytes(shard)
