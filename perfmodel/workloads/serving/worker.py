"""The steps of one worker of a server, as phases to cost, and what their times mean for its queue."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.core.numerics import Scalar, ceil_with_slope, larger, overlapped, smaller
from perfmodel.engine.run import run_program
from perfmodel.hardware.chip import Chip
from perfmodel.operators.program import Program
from perfmodel.workloads.llm.mixers import Tokens
from perfmodel.workloads.llm.requests import Phase, Requests
from perfmodel.workloads.llm.shard import Shard, is_one
from perfmodel.workloads.serving.queueing import Steps, Traffic

ANCHORS = 6
"""A queue that must try many batches takes the step's time from so many, evenly spread in their logarithm."""
LEAST_ADDED_SHARE = 0.01
"""Of a step with prompts. A short one rides on the weights that a decode step reads anyway, but is never free."""
PER_SEQUENCE = tuple(f"decode.{name}" for name in ("attention", "indexer", "recurrence"))
"""The operators of a decode step that a prefill beside it cannot share."""


class Worker(NamedTuple):
    work: Requests
    chip: Chip
    shard: Shard
    traffic: Traffic
    prompt_tokens: Scalar
    """The mean of those that are not cached already."""
    prefix_tokens: Scalar

    def decode(self, running: Scalar) -> Phase:
        batch = larger(running, 1.0) if is_one(self.shard.pp) else ceil_with_slope(larger(running / self.shard.pp, 1.0))
        return self.work.decode(self.chip, batch)

    def prefill(self, prompts: Scalar, decoding: Scalar = 0.0) -> Phase:
        """Return a step with so many prompts, or with the mean chunk of one, and a token for each decoding request."""
        sequences, chunk = larger(prompts, 1.0), smaller(prompts, 1.0) * self.prompt_tokens
        beside = decoding / (self.shard.pp * larger(sequences, self.shard.groups))
        earlier_tokens = self.prompt_tokens * larger(1 - prompts, 0.0) / 2
        tokens = Tokens(False, sequences, chunk + beside, self.prefix_tokens + earlier_tokens)
        return self.work.phase(self.chip, "prefill", self.shard, tokens)

    def served_ns(self, kernels_ns: Scalar) -> Array:
        """Return a prefill's time in a server. It is not replayed as a graph, so the host's work sets a floor."""
        software, layers = self.chip.software, self.shard.model.depth
        return overlapped(
            software.serving_prefill_factor * kernels_ns, software.serving_host_layer_us * 1e3 * layers, 4.0
        )

    def steps(self, running: Scalar, prefill: Phase, times_ns: Sequence[Scalar]) -> Steps:
        """`times_ns` are of `prefill`, of the decode step, and of that one's operators in `PER_SEQUENCE`."""
        (prefill_ns, decode_ns, own_ns), software = times_ns, self.chip.software
        own_ns += software.sequence_us * 1e3 * self.shard.own_sequences(running / self.shard.pp)
        with_prompts_ns = larger(self.served_ns(prefill_ns), prefill.least_matrix_ns)
        added_ns = with_prompts_ns - self.traffic.mixes * larger(decode_ns - own_ns, 0.0)
        prompt_ns = larger(added_ns, LEAST_ADDED_SHARE * with_prompts_ns) / self.traffic.prompts(running)
        return Steps(decode_ns, prompt_ns, software.serving_request_us * 1e3)

    def time_ns(self, phase: Phase) -> Array:
        return run_program(self.chip, Program(phase.blocks, phase.roofline_ns, placement=self.work.placement)).time_ns

    def decode_curve(self, most: Scalar) -> Callable[[Scalar], Scalar]:
        """Return the decode step's time as a function of the requests that run, which is straight between anchors."""
        anchors = larger(most, 2.0) ** np.linspace(0, 1, ANCHORS)
        times_ns = jax.lax.map(lambda running: self.time_ns(self.decode(running)), anchors)
        slopes, widths = larger(jnp.diff(times_ns), 0.0) / jnp.diff(anchors), jnp.diff(anchors)
        return lambda running: times_ns[0] + (slopes * jnp.clip(running - anchors[:-1], 0.0, widths)).sum()
