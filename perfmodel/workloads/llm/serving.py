"""The `llm-serving` workload."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from perfmodel.chips.chip import Chip
from perfmodel.chips.figures import memory_capacity_bytes
from perfmodel.components.fields import quantity
from perfmodel.components.numerics import Scalar, larger, smaller, whole_steps
from perfmodel.components.queues import settled_population, waiting_share
from perfmodel.engine.devices import point_to_point_ns
from perfmodel.engine.program import Program
from perfmodel.engine.run import run_program
from perfmodel.workloads.common import LARGEST_COUNT, count
from perfmodel.workloads.llm.base import degree
from perfmodel.workloads.llm.forward import ExpertTraffic
from perfmodel.workloads.llm.requests import Phase, Requests
from perfmodel.workloads.llm.shard import Shard


class LlmServing(Requests):
    """The time per output token under continuous batching, and the time to the first token.

        TPOT = decode step of ceil(R / pp) + serving_stall_share x (R - 1) / (output tokens x pp x G) x one prefill

    R requests run on a worker, and each waits for the others' prefills, which its G data-parallel groups run side by
    side. R is the worker's share of the concurrency, or as many as have room in `serving_memory_share` of the free
    memory, when each takes that of its prompt and of `serving_reserved_share` of its output. The rest queue. With an
    arrival rate, or with workers that only prefill, R is where the flow of requests settles, by Little's law.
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
        free_bytes = (memory_capacity_bytes(chip) - self._held_bytes(shard)) * software.serving_memory_share
        room = free_bytes / larger(self._request_bytes(shard, software.serving_reserved_share), 1.0) * shard.groups
        offered = LARGEST_COUNT if self.concurrency is None else self.concurrency / self._workers
        most = smaller(offered, larger(room, 1.0))
        is_plain = self.arrival_rate is None and self.prefill_workers is None
        program, running = self._closed(chip, offered, most) if is_plain else self._settled(chip, most)
        cache_bytes = shard.own_sequences(running) * self._request_bytes(shard, 0.5)
        return program._replace(
            metrics={"running_requests": running * self._workers, "kv_cache_bytes": cache_bytes},
            rates={"tokens_per_s": running * self._workers, **program.rates},
            devices=self._devices(chip),  # every stage works on some part of the requests
            stages=1.0,
        )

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

    def _stalls(self, chip: Chip, others: Scalar, prompts: Scalar) -> Scalar:
        """How many prefills of so many prompts a request waits for, for each of its tokens."""
        return chip.software.serving_stall_share * others / (self.output_tokens * self.shard(chip).pp * prompts)

    def _closed(self, chip: Chip, offered: Scalar, running: Scalar) -> tuple[Program, Scalar]:
        """A client sends its next request as soon as the last has ended. Their prompts then come in bursts:

            TTFT = serving_request_us + step + prefill x (1 + serving_burst_share x (sqrt(R / G) - 1)) + wait for room

        The burst's term is empirical.
        """
        shard, software, others = self.shard(chip), chip.software, larger(running - 1, 0.0)
        prompts = 1.0 if self.moe_ep is None else smaller(shard.groups, larger(others, 1.0))
        step = self.decode(chip, whole_steps(running / shard.pp)) if self.pp is not None else self._step(chip, running)
        stalls, steps = self._stalls(chip, others, prompts), 1 / self.tokens_a_step
        program = self._program(chip, (self.prefill(chip, shard, prompts), stalls), (step, steps))

        def latencies(times_ns: Sequence[Array]) -> dict[str, Scalar]:
            prefill_ns, step_ns = times_ns
            token_ns, ahead = stalls * prefill_ns + steps * step_ns, jnp.sqrt(larger(running / prompts, 1.0)) - 1
            first_ns = (
                software.serving_request_us * 1e3 + step_ns + prefill_ns * (1 + software.serving_burst_share * ahead)
            )
            first_ns += (offered / running - 1) * (first_ns + self.output_tokens * token_ns)
            return {"tpot_ms": token_ns * 1e-6, "ttft_ms": first_ns * 1e-6}

        return program._replace(from_calls=latencies), running

    def _settled(self, chip: Chip, most: Scalar) -> tuple[Program, Scalar]:
        """R = rate x output tokens x TPOT(R). The rate is that of the arrivals, or else what the clients and the
        prefilling workers allow. Random arrivals queue for their prefill as at a server with a fixed time (M/D/1).

        A worker that only prefills stalls no other, and then sends the prompt's cache.
        """
        shard, is_apart, steps = self._prefill_shard(chip), self.prefill_workers is not None, 1 / self.tokens_a_step
        prefill = self.prefill(chip, shard, shard.groups)
        prefill_ns = self._time_ns(chip, prefill)
        pool = self._workers if self.prefill_workers is None else self.prefill_workers
        clients = 1.0 if self.concurrency is None else self.concurrency
        most_per_ns = pool * shard.groups * shard.pp / prefill_ns
        first_ns = chip.software.serving_request_us * 1e3 + prefill_ns
        if is_apart:
            sent_bytes = larger(*(each.cache_bytes(self.input_tokens) for each in (shard, self.shard(chip))))
            first_ns += point_to_point_ns(chip, sent_bytes, self._devices(chip))

        def stalls(running: Scalar) -> Scalar:
            return 0.0 if is_apart else self._stalls(chip, running, shard.groups)

        def in_flight(running: Array) -> Array:
            token_ns = steps * self._time_ns(chip, self._step(chip, running)) + stalls(running) * prefill_ns
            request_ns = self.output_tokens * token_ns
            if self.arrival_rate is not None:
                return self.arrival_rate * 1e-9 * request_ns / self._workers
            return smaller(clients / (first_ns + request_ns), most_per_ns) * request_ns / self._workers

        running, is_steady = settled_population(in_flight, most)
        phases = [(prefill, stalls(running))] * (not is_apart) + [(self._step(chip, running), steps)]
        program = self._program(chip, *phases)
        load: Scalar = 0.0
        if self.arrival_rate is not None:
            load = self.arrival_rate * 1e-9 / most_per_ns
            program = program._replace(valid=program.valid & is_steady & (load < 1))

        def latencies(times_ns: Sequence[Array]) -> dict[str, Scalar]:
            token_ns = steps * times_ns[-1] + stalls(running) * prefill_ns
            if self.arrival_rate is not None:
                waited_ns = first_ns + prefill_ns * waiting_share(load) + times_ns[-1] * (not is_apart)
            else:  # the clients that are not being decoded for are waiting for their first token
                waited_ns = larger((clients / (running * self._workers) - 1) * self.output_tokens * token_ns, first_ns)
            return {"tpot_ms": token_ns * 1e-6, "ttft_ms": waited_ns * 1e-6}

        return program._replace(from_calls=latencies), running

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
