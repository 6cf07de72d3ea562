"""The `llm-serving` workload."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from perfmodel.components.queues import settled_population, waiting_share
from perfmodel.core.fields import quantity
from perfmodel.core.numerics import Scalar, ceil_with_slope, indicator, larger, smaller
from perfmodel.engine.run import run_program
from perfmodel.hardware.chip import Chip
from perfmodel.hardware.totals import memory_capacity_bytes
from perfmodel.operators.kinds import DeviceTransfer
from perfmodel.operators.program import Block, Program
from perfmodel.operators.reserve import runtime_bytes
from perfmodel.workloads.common import LARGEST_COUNT, count
from perfmodel.workloads.llm.base import STEP_SEQUENCES, STEP_TOKENS, degree, step_activation_bytes
from perfmodel.workloads.llm.forward import ExpertTraffic
from perfmodel.workloads.llm.requests import Phase, Requests
from perfmodel.workloads.llm.shard import Shard

_LEAST_DECODING_SHARE = 1e-3
"""Of the time. It keeps the figures finite on a worker that its prefills overload."""


class LlmServing(Requests):
    """The time per output token under continuous batching, and the time to the first token.

        TPOT = decode step of ceil(R / pp) + serving_stall_share x (R - 1) / (output tokens x pp x G) x one prefill

    R requests run on a worker, and each waits for the others' prefills, which its G data-parallel groups run side by
    side. R is the worker's share of the concurrency, or as many as have room in `serving_memory_share` of the memory
    that the weights and the runtime leave, when each takes that of its prompt and of `serving_reserved_share` of its
    output. The rest queue. With an arrival rate, or with workers that only prefill, R is where the flow settles.

    Requests are conserved. One lasts TTFT + (output tokens - 1) x TPOT, clients finish them at their number over that
    time (Little, 1961), and arrivals leave as fast as they come, unless the workers cannot keep up.
    """

    name: ClassVar[str] = "llm-serving"
    shape_arguments: ClassVar[tuple[str, ...]] = ("tp",)
    shrinkable: ClassVar[tuple[str, ...]] = ("input_tokens", "output_tokens")
    usual_target: ClassVar[str | None] = "tpot_ms"

    concurrency: Array | None = count("requests in the system (1), or with arrivals the most that run", default=None)
    arrival_rate: Array | None = quantity("shape", "requests that arrive a second, at random", 1e-6, 1e9, default=None)
    workers: Array | None = degree("copies of the model that decode")
    prefill_workers: Array | None = degree("copies of the model that only prefill")
    prefill_tp: Array | None = degree("tp of those, if not the same")
    prefill_moe_ep: Array | None = degree("moe_ep of those, if not the same")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.concurrency is None and self.arrival_rate is None:
            self.concurrency = jnp.ones(())

    def lower(self, chip: Chip) -> Program:
        shard, software = self.shard(chip), chip.software
        free_bytes = self.available_bytes(chip) - self._held_bytes(shard)
        request_bytes = larger(self._request_bytes(shard, software.serving_reserved_share), 1.0)
        room = free_bytes * software.serving_memory_share / request_bytes * shard.groups
        most = smaller(self._offered, larger(room, 1.0))
        is_plain = self.arrival_rate is None and self.prefill_workers is None
        program, decoding = self._closed(chip, most) if is_plain else self._settled(chip, most)
        return program._replace(
            metrics={"kv_cache_bytes": shard.own_sequences(decoding) * self._request_bytes(shard, 0.5)},
            devices=self._devices(chip),  # every stage works on some part of the requests
            stages=1.0,
        )

    def activation_bytes(self, chip: Chip, shard: Shard) -> Scalar:
        """A server sets aside those of its largest step before any client comes.

        Where that would take over half of what the weights leave, it is taken to be set to smaller steps.
        """
        left_bytes = chip.software.usable_memory_share * memory_capacity_bytes(chip) - self._held_bytes(shard)
        left_bytes -= runtime_bytes(chip, shard.stage_devices * shard.pp)
        return smaller(step_activation_bytes(shard, STEP_SEQUENCES, STEP_TOKENS), larger(left_bytes, 0.0) / 2)

    @property
    def _offered(self) -> Scalar:
        """The most requests that the clients let one worker run."""
        return LARGEST_COUNT if self.concurrency is None else self.concurrency / self._workers

    @property
    def _later_tokens(self) -> Scalar:
        """Those after the first, over which the time per token is a mean. A request without any counts as one."""
        return larger(self.output_tokens - 1, 1.0)

    @property
    def _steps_a_token(self) -> Scalar:
        return 1.0 if self.draft_tokens is None else self.decode_steps(self._later_tokens) / self._later_tokens

    def _flow(self, requests_per_ns: Scalar, first_ns: Scalar, token_ns: Scalar, running: Scalar) -> dict[str, Scalar]:
        return {
            "tokens_per_s": requests_per_ns * 1e9 * self.output_tokens,
            "requests_per_s": requests_per_ns * 1e9,
            "running_requests": running,
            "tpot_ms": token_ns * 1e-6,
            "ttft_ms": first_ns * 1e-6,
        }

    def expert_traffic(self, chip: Chip) -> ExpertTraffic:
        """Real text favours some experts, and a server fuses or overlaps much of the work around them."""
        return ExpertTraffic(chip.software.serving_routing_skew, chip.software.serving_expert_overhead)

    @property
    def _workers(self) -> Scalar:
        return 1.0 if self.workers is None else self.workers

    def _prefill_shard(self, chip: Chip | None) -> Shard:
        shard, own = (
            self.shard(chip),
            {"tp": self.prefill_tp, "ep": self.prefill_moe_ep if self.model.experts else None},
        )
        given: dict[str, Any] = {name: each if chip else float(each) for name, each in own.items() if each is not None}
        return shard._replace(**given)

    def _devices(self, chip: Chip | None) -> Scalar:
        shard, prefilling = self.shard(chip), 0.0 if self.prefill_workers is None else self.prefill_workers
        return (self._workers * shard.stage_devices + prefilling * self._prefill_shard(chip).stage_devices) * shard.pp

    def _step(self, chip: Chip, running: Scalar) -> Phase:
        return self.decode(chip, larger(running / self.shard(chip).pp, 1.0))

    def _closed(self, chip: Chip, running: Scalar) -> tuple[Program, Scalar]:
        """A client sends its next request as soon as the last has ended. Their prompts then come in bursts:

            TTFT = serving_request_us + step + prefill x (1 + serving_burst_share x (sqrt(R / G) - 1)) + wait for room

        The burst's term is empirical. A first token waits for the others' prefills no less than a later one does, and
        the worker cannot finish requests faster than its matrix units do their arithmetic.
        """
        shard, software, others = self.shard(chip), chip.software, larger(running - 1, 0.0)
        prompts = 1.0 if self.moe_ep is None else smaller(shard.groups, larger(others, 1.0))
        step = (
            self.decode(chip, ceil_with_slope(running / shard.pp)) if self.pp is not None else self._step(chip, running)
        )
        prefill, steps = self.prefill(chip, shard, prompts), self._steps_a_token
        stalls = software.serving_stall_share * others / (self.output_tokens * shard.pp * prompts)
        program = self._program(chip, (prefill, stalls), (step, steps))
        least_ns = running / (shard.pp * prompts) * prefill.least_matrix_ns
        least_ns += self.decode_steps(self.output_tokens - 1) * step.least_matrix_ns

        def flow(times_ns: Sequence[Array]) -> dict[str, Scalar]:
            prefill_ns, step_ns = times_ns
            token_ns, ahead = stalls * prefill_ns + steps * step_ns, jnp.sqrt(larger(running / prompts, 1.0)) - 1
            waited_ns = prefill_ns * larger(software.serving_burst_share * ahead, stalls)
            later_ns = (self.output_tokens - 1) * token_ns
            first_ns = larger(software.serving_request_us * 1e3 + step_ns + prefill_ns + waited_ns, least_ns - later_ns)
            served_ns = first_ns + later_ns
            first_ns += (self._offered / running - 1) * served_ns
            return self._flow(running * self._workers / served_ns, first_ns, token_ns, running * self._workers)

        return program._replace(from_calls=flow), running

    def _settled(self, chip: Chip, most: Scalar) -> tuple[Program, Scalar]:
        """R = rate x (output tokens - 1) x TPOT(R) requests decode. The rate is that of the arrivals, or else what the
        clients and the prefilling workers allow.

        Where prefills take the share p of a worker's time, TPOT is a decode step over 1 - p. A worker that only
        prefills stalls no other, and then sends the prompt's cache. Random arrivals queue for their prefill as at a
        server with a fixed time (M/D/1). Their wait for one of the `concurrency` slots is not modelled.
        """
        shard, is_apart, steps = self._prefill_shard(chip), self.prefill_workers is not None, self._steps_a_token
        prefill = self.prefill(chip, shard, shard.groups)
        prefill_ns = self._time_ns(chip, prefill)
        pool = self._workers if self.prefill_workers is None else self.prefill_workers
        clients = 1.0 if self.concurrency is None else self.concurrency
        prefills_per_ns = pool * shard.groups * shard.pp / prefill_ns
        arrivals_per_ns = None if self.arrival_rate is None else self.arrival_rate * 1e-9
        load = 0.0 if arrivals_per_ns is None else arrivals_per_ns / prefills_per_ns
        stall_share = 0.0 if is_apart else chip.software.serving_stall_share
        first_ns = chip.software.serving_request_us * 1e3 + prefill_ns
        if is_apart:
            sent_bytes = larger(*(each.cache_bytes(self.input_tokens) for each in (shard, self.shard(chip))))
            sending = Block("transfer", {"cache": DeviceTransfer(sent_bytes, self._devices(chip))})
            first_ns += run_program(chip, Program((sending,))).time_ns

        def offered_per_ns(later_ns: Scalar) -> Scalar:
            wanted = clients / (first_ns + later_ns) if arrivals_per_ns is None else arrivals_per_ns
            return smaller(wanted, prefills_per_ns)

        def in_flight(decoding: Array) -> Array:
            step_ns = self._time_ns(chip, self._step(chip, decoding))
            later_ns = self._later_tokens * steps * step_ns / larger(1 - stall_share * load, _LEAST_DECODING_SHARE)
            return offered_per_ns(later_ns) * later_ns / self._workers

        decoding, is_steady = settled_population(in_flight, most)
        stalls = stall_share * decoding / (self._later_tokens * shard.pp * shard.groups)
        step = self._step(chip, decoding)
        program = self._program(chip, *[(prefill, stalls)] * (not is_apart), (step, steps))
        if arrivals_per_ns is not None:
            step_share = arrivals_per_ns / self._workers * self.decode_steps(self.output_tokens - 1)
            matrix_share = step_share * step.least_matrix_ns / larger(decoding, 1.0)
            matrix_share += load * prefill.least_matrix_ns / prefill_ns * (not is_apart)
            slots = decoding * indicator(self.output_tokens - 1) + load * shard.groups * shard.pp * (not is_apart)
            is_steady = (is_steady | (self.output_tokens < 2)) & (load < 1) & (matrix_share < 1) & (slots <= most)
            program = program._replace(valid=program.valid & is_steady)

        def flow(times_ns: Sequence[Array]) -> dict[str, Scalar]:
            token_ns = steps * times_ns[-1] + stalls * prefill_ns
            later_ns = (self.output_tokens - 1) * token_ns
            slot_ns = larger(later_ns + prefill_ns * (not is_apart), 1e-6)
            rate = smaller(offered_per_ns(later_ns), most * self._workers / slot_ns)
            if arrivals_per_ns is None:  # the clients that are not being decoded for are waiting for their first token
                waited_ns = larger(clients / rate - later_ns, first_ns)
            else:
                waited_ns = first_ns + prefill_ns * waiting_share(load) + times_ns[-1] * (not is_apart)
            return self._flow(rate, waited_ns, token_ns, rate * (prefill_ns + later_ns))

        return program._replace(from_calls=flow), decoding

    def _time_ns(self, chip: Chip, phase: Phase) -> Array:
        return run_program(chip, Program(phase.blocks, phase.roofline_ns, placement=self.placement)).time_ns

    def least_prefill_ns(self, chip: Chip) -> Scalar:
        return self.prefill(chip, self._prefill_shard(chip), 1.0).roofline_ns

    def memory_bytes(self, chip: Chip) -> Scalar:
        """The least with which it runs at all: one request, on whichever worker is fuller."""
        shards = [self.shard(chip), *[self._prefill_shard(chip)] * (self.prefill_workers is not None)]
        needed = [self._held_bytes(each) + self._request_bytes(each, 1.0 - at) for at, each in enumerate(shards)]
        return larger(*needed) if len(needed) > 1 else needed[0]

    def _rules(self) -> Iterator[tuple[Any, str]]:
        yield from super()._rules()
        if self.prefill_tp is not None or self.prefill_moe_ep is not None:
            yield self.prefill_workers is None, "prefill_tp and prefill_moe_ep need prefill_workers."
            names = (
                name if getattr(self, f"prefill_{name}") is None else f"prefill_{name}" for name in ("tp", "moe_ep")
            )
            yield from self._split_rules(*names)

    def exact_counts(self) -> dict[str, int]:
        return super().exact_counts() | {"devices": round(float(self._devices(None)))}

    def details(self, chip: Chip, time_s: float) -> dict[str, float]:
        return {"tpot_ms": time_s * 1e3}

    def notes(self) -> list[str]:
        return [*super().notes(), "The time and its interval are per output token. Both latencies are means."]

    def notes_on(self, chip: Chip) -> list[str]:
        if self.arrival_rate is None or self.lower(chip).valid:
            return []
        return ["Requests arrive faster than they can be served, so their queue grows without end. Add workers."]
