"""The `moe` workload."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from perfmodel.core.errors import InputError
from perfmodel.core.fields import choice
from perfmodel.hardware.chip import Chip
from perfmodel.operators.experts import ExpertBatch, balanced_load, power_law_load
from perfmodel.operators.kinds import DieSum
from perfmodel.operators.program import Program, Workload
from perfmodel.operators.roofline import roofline_ns
from perfmodel.workloads.common import count, data_placement, data_type, rerun_footprint, single_kernel, warm_copies

ROUTINGS = ("balanced", "power_law_1.01")


class Moe(Workload):
    """One layer of gated experts on the busiest of its devices, without communication between them.

    Sizes are before sharding: `moe_ep` devices share out the experts, and `moe_tp` each expert's width.
    """

    name: ClassVar[str] = "moe"
    shape_arguments: ClassVar[tuple[str, ...]] = ("hidden", "intermediate", "experts", "top_k")

    tokens: Array = count("tokens")
    hidden: Array = count("elements of a token")
    intermediate: Array = count("columns of an expert")
    experts: Array = count("experts")
    top_k: Array = count("experts per token")
    moe_tp: Array = count("devices that share each expert", default=1)
    moe_ep: Array = count("devices that share out the experts", default=1)
    dtype: str = data_type("type of the weights and their inputs")
    routing: str = choice("how tokens fall on experts", ROUTINGS, default="balanced")
    placement: str = data_placement()
    warm_copies: Array | None = warm_copies()

    def lower(self, chip: Chip) -> Program:
        routed = self.tokens, self.top_k, self.experts, self.moe_ep
        is_even = self.routing == "balanced"
        pairs, reached = (
            balanced_load(*routed) if is_even else power_law_load(*routed, chip.software.moe_reach_exponent)
        )
        width, even = self.intermediate / self.moe_tp, self.routing == "balanced"
        batch = ExpertBatch(self.tokens, pairs, reached, self.hidden, width, self.dtype, self.dtype, even)
        weight_bytes, token_bytes = reached * batch.expert_bytes, 2 * batch.token_bytes
        reruns = rerun_footprint(self.warm_copies, weight_bytes, token_bytes)
        return Program(
            single_kernel("moe", [*batch.contractions("external"), DieSum(batch.token_bytes)], reruns),
            roofline_ns(chip, {self.dtype: batch.operations}, weight_bytes + token_bytes, warm=reruns is not None),
            memory_bytes=self.experts / self.moe_ep * batch.expert_bytes + 2 * batch.token_bytes,
            metrics={"experts_read": reached},
            rates={"tflops": batch.operations * 1e-12},
            valid=(self.top_k <= self.experts) & (self.moe_ep <= self.experts),
            placement=self.placement,
        )

    def check(self) -> None:
        for name in ("top_k", "moe_ep"):
            if jnp.any(getattr(self, name) > self.experts):
                raise InputError(
                    f"{name} ({getattr(self, name).astype(int)}) must not exceed experts ({self.experts.astype(int)})."
                )
