"""The `moe` workload."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from perfmodel.chips.chip import Chip
from perfmodel.chips.software import Software
from perfmodel.components import compute
from perfmodel.components.dtypes import element_bytes, result_bytes
from perfmodel.components.fields import choice
from perfmodel.components.numerics import larger, overlapped, smaller, whole_steps
from perfmodel.engine.die import Die, Work
from perfmodel.engine.program import Program, Workload
from perfmodel.errors import InputError
from perfmodel.workloads.common import count, data_placement, data_type, roofline_ns, single_kernel

MATRICES = 3
"""Gate, up and down."""


class Moe(Workload):
    """One layer of gated experts on the busiest of its devices, without communication.

    Sizes are before sharding: `moe_ep` devices share out the experts, and `moe_tp` each expert's width. The weights of
    each expert that gets a token are read once, while its batch, padded to whole tiles, is multiplied.
    Routing, permuting and gating cost `moe_us`, a start for each expert and passes over the activations, none of
    which overlaps.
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
    routing: str = choice("how tokens fall on experts", ("balanced", "power_law_1.01"), default="balanced")
    placement: str = data_placement()

    def _pairs_and_experts(self, software: Software) -> tuple[Array, Array]:
        """The (token, expert) pairs on the busiest device, and how many of its E experts they reach.

        Balanced, p pairs reach min(p, E). Under the power law the device gets 1 + moe_skew (1 - 1 / ep) / sqrt(E)
        times its share, and they reach p E / (p^s + E^s)^(1/s), with s = moe_spread_exponent. Both are empirical.
        """
        all_pairs, held = self.tokens * self.top_k, self.experts / self.moe_ep
        if self.routing == "balanced":
            pairs = whole_steps(all_pairs / self.moe_ep)
            return pairs, smaller(pairs, held)
        excess = software.moe_skew * (1 - 1 / self.moe_ep) / jnp.sqrt(held)
        pairs = smaller(all_pairs / self.moe_ep * (1 + excess), all_pairs)
        reached = pairs * held / overlapped(pairs, held, software.moe_spread_exponent)
        return pairs, larger(reached, self.top_k / self.moe_ep)

    def lower(self, chip: Chip) -> Program:
        die, software = Die(chip, self.placement), chip.software
        pairs, reached = self._pairs_and_experts(software)
        width = self.intermediate / self.moe_tp
        expert_weights, value_bytes = MATRICES * self.hidden * width, result_bytes(self.dtype)
        expert_bytes = expert_weights * element_bytes(self.dtype)
        token_bytes = smaller(self.tokens, pairs) * self.hidden * value_bytes
        tiles = pairs / (reached * die.compute.tile_m)
        # Uneven batches fill their last tile by half, on average.
        tiles = whole_steps(tiles) if self.routing == "balanced" else larger(tiles + 0.5, 1.0)
        padded_operations = 2 * expert_weights * reached * tiles * die.compute.tile_m
        passed = software.moe_token_passes * self.tokens * self.hidden + pairs * (
            software.moe_hidden_passes * self.hidden + software.moe_intermediate_passes * width
        )
        peak = compute.peak_ops_per_ns(die.compute, self.dtype)
        work = Work(
            matrix_ns=padded_operations * die.share / (peak * software.moe_compute_efficiency),
            vector_ops=0.0,
            stored_bytes=reached * expert_bytes * die.share,
            read_bytes=token_bytes * die.share,
            write_bytes=token_bytes * die.share,
            feed_bytes=2 * token_bytes * die.share,
            setup_ns=software.moe_us * 1e3 + software.moe_expert_ns * reached,
            pass_bytes=passed * value_bytes * die.share,
            memory_efficiency=software.moe_memory_efficiency,
            overlap_exponent=software.moe_overlap_exponent,
        )
        operations = 2 * expert_weights * pairs
        return Program(
            single_kernel(die, "moe", work),
            roofline_ns(die, self.dtype, operations, reached * expert_bytes + 2 * token_bytes),
            memory_bytes=self.experts / self.moe_ep * expert_bytes + 2 * token_bytes,
            metrics={"experts_read": reached},
            rates={"tflops": operations * 1e-12},
            valid=(self.top_k <= self.experts) & (self.moe_ep <= self.experts),
        )

    def check(self) -> None:
        for name in ("top_k", "moe_ep"):
            if jnp.any(getattr(self, name) > self.experts):
                raise InputError(
                    f"{name} ({getattr(self, name).astype(int)}) must not exceed experts ({self.experts.astype(int)})."
                )
