"""The `llm-step` workload."""

from typing import ClassVar

from jax import Array

from perfmodel.core.fields import choice
from perfmodel.core.numerics import Scalar, larger
from perfmodel.hardware.chip import Chip
from perfmodel.hardware.machine import Machine
from perfmodel.operators.program import Call, Program
from perfmodel.operators.roofline import roofline_ns
from perfmodel.workloads.common import cache_block, count, data_type
from perfmodel.workloads.llm.base import LlmWorkload, step_activation_bytes, stored_weight_type
from perfmodel.workloads.llm.forward import Forward, footprint_of
from perfmodel.workloads.llm.mixers import Tokens
from perfmodel.workloads.llm.shard import Shard

DEFAULT_NEW_AND_CONTEXT_TOKENS = {"decode": (1, 1024), "prefill": (512, 0)}


class LlmStep(LlmWorkload):
    """One forward pass of a decoder: a decode step, or the prefill of a chunk of each prompt."""

    name: ClassVar[str] = "llm-step"
    shape_arguments: ClassVar[tuple[str, ...]] = ("context_tokens",)
    shrinkable: ClassVar[tuple[str, ...]] = ("batch", "context_tokens", "new_tokens")

    weight_dtype: str = data_type("type of the weights: by default the checkpoint's, or bf16", default=None)
    kv_dtype: str = data_type("type of the KV cache: by default the checkpoint's, or bf16", default=None)
    phase: str = choice("phase", ("decode", "prefill"), default="decode")
    batch: Array = count("sequences", default=1)
    new_tokens: Array = count("tokens computed per sequence", default=None)
    context_tokens: Array = count("tokens already cached per sequence", least=0, default=None)
    calls: Array | None = count("like steps in a row", default=None)
    kv_block_tokens: Array | None = cache_block()

    def __post_init__(self) -> None:
        new_tokens, context_tokens = DEFAULT_NEW_AND_CONTEXT_TOKENS[self.phase]
        if self.weight_dtype is None:
            self.weight_dtype = stored_weight_type(self.model)
        if self.kv_dtype is None:
            self.kv_dtype = (self.model.checkpoint and self.model.checkpoint.cache) or "bf16"
        if self.new_tokens is None:
            self.new_tokens = new_tokens
        if self.context_tokens is None:
            self.context_tokens = context_tokens

    def activation_bytes(self, chip: Chip, shard: Shard) -> Scalar:
        """Those of the steps that filled the cache. `memory_bytes` has the activations of this one."""
        return step_activation_bytes(shard, shard.own_sequences(self.batch), self.context_tokens)

    @property
    def _tokens(self) -> Tokens:
        return Tokens(self.phase == "decode", self.batch, self.new_tokens, self.context_tokens, self.kv_block_tokens)

    def lower(self, chip: Chip) -> Program:
        shard, calls = self.shard(chip), 1.0 if self.calls is None else self.calls
        step = Forward(shard, self._tokens, chip.dies)
        return Program(
            step.blocks,
            calls * roofline_ns(chip, step.operations_by_type, step.least_bytes, warm=True),
            memory_bytes=self.memory_bytes(chip),
            metrics={"kv_cache_bytes": self._cache_bytes(shard), **self.size_metrics()}
            | ({"experts_read": step.experts_read} if self.model.experts else {}),
            rates={"tokens_per_s": calls * self.batch * self.new_tokens, "tflops": calls * step.operations * 1e-12},
            valid=self.valid(),
            devices=shard.stage_devices,
            stages=shard.pp,
            calls=() if self.calls is None else (Call(len(step.blocks), self.calls, queued=True),),
            placement=self.placement,
        )

    def memory_bytes(self, chip: Chip) -> Scalar:
        """Weights, cache, and what the widest operator's activations spill from the memory that the cores share."""
        lasting_bytes, live_bytes, *_ = footprint_of(self.shard(chip), self._tokens, chip.dies)
        shared_bytes = 0.0 if chip.dram is None else Machine(chip).storage.shared_bytes
        return self.reserved_bytes + lasting_bytes + chip.dies * larger(live_bytes - shared_bytes, 0.0)

    def longest_sequence(self) -> int:
        return int(self.context_tokens) + int(self.new_tokens)

    def exact_counts(self) -> dict[str, int]:
        shard = self.shard()
        cache_bytes = shard.own_sequences(int(self.batch)) * shard.cache_bytes(self.longest_sequence())
        return super().exact_counts() | {"kv_cache_bytes": round(float(cache_bytes))}

    def _cache_bytes(self, shard: Shard) -> Scalar:
        """After the step, so with the new tokens."""
        return shard.own_sequences(self.batch) * shard.cache_bytes(self.context_tokens + self.new_tokens)
