"""The `llm-serving` workload."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from perfmodel.core.fields import quantity
from perfmodel.core.numerics import Scalar, indicator, larger, smaller
from perfmodel.engine.run import run_program
from perfmodel.hardware.chip import Chip
from perfmodel.hardware.totals import memory_capacity_bytes
from perfmodel.operators.kinds import DeviceTransfer
from perfmodel.operators.program import OWN_TIME, Block, Program
from perfmodel.operators.reserve import runtime_bytes
from perfmodel.workloads.common import LARGEST_COUNT, count
from perfmodel.workloads.llm.base import STEP_SEQUENCES, STEP_TOKENS, degree, step_activation_bytes
from perfmodel.workloads.llm.forward import ExpertTraffic
from perfmodel.workloads.llm.requests import Requests
from perfmodel.workloads.llm.shard import Shard
from perfmodel.workloads.serving import loads
from perfmodel.workloads.serving.queueing import Pool, Traffic
from perfmodel.workloads.serving.worker import PER_SEQUENCE, Worker

LARGEST_PREFILL_BATCH = 256


class LlmServing(Requests):
    """The times to the first token and for each later one, under continuous batching.

    A worker runs as many requests as its clients, its own cap and its memory allow. The cache gets
    `serving_memory_share` of what the weights and the runtime leave, and each request takes that of its prompt and of
    `serving_reserved_share` of its output. The engine gives the times of that worker's steps, `loads` finds how many
    requests run, and `queueing` has the waits.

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
    prefill_workers: Array | None = quantity("count", "copies of the model that only prefill", 0, 2**16, default=None)
    prefill_tp: Array | None = degree("tp of those, if not the same")
    prefill_moe_ep: Array | None = degree("moe_ep of those, if not the same")
    requests_per_client: Array | None = count(
        "requests that each client of a benchmark sends", default=None, kw_only=True
    )
    length_ratio: Array | None = quantity(
        "shape", "shortest length, as a share of the stated one", 0, 1, default=None, kw_only=True
    )
    hold_steps: Array | None = count("steps for which a prompt may be held for others", 0, default=None, kw_only=True)
    step_tokens: Array | None = count("most tokens of prompts in a step", default=None, kw_only=True)
    max_running: Array | None = count("most requests that a worker runs", default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.concurrency is None and self.arrival_rate is None:
            self.concurrency = jnp.ones(())

    @property
    def mean_share(self) -> Scalar:
        return 1.0 if self.length_ratio is None else (1 + self.length_ratio) / 2

    def lower(self, chip: Chip) -> Program:
        """The program is a token's share of each kind of step. Its time is then what the queue makes of theirs."""
        worker, apart = self._worker(chip, self.shard(chip)), self._apart
        traffic, load = worker.traffic, self._load(chip, worker)
        running, prompts = load.running, traffic.prompts(load.running)
        prefill, decode = worker.prefill(prompts, traffic.mixes * running), worker.decode(running)
        prefills = (1 - apart) * traffic.stalls(running) / prompts
        phases = [(prefill, prefills), (decode, larger(traffic.steps_a_token - traffic.mixes * prefills, 0.0))]
        together = smaller(running, traffic.budget_prompts)
        if self.requests_per_client is not None:
            phases.insert(1, (worker.prefill(together), 0.0))

        def flow(times_ns: Sequence[Array]) -> dict[str, Scalar]:
            steps = worker.steps(running, prefill, (times_ns[0], *times_ns[-2:]))
            burst_ns = steps.prompt
            if self.requests_per_client is not None:
                burst_ns = (worker.served_ns(times_ns[1]) + traffic.mixes * times_ns[-1] / 2) / together
            served = load.served(steps, burst_ns)
            first, token, first_p99, token_p99 = served.latencies
            return {
                OWN_TIME: token,
                "tokens_per_s": served.requests_per_ns * 1e9 * traffic.output_tokens,
                "requests_per_s": served.requests_per_ns * 1e9,
                "running_requests": served.running,
                "tpot_ms": token * 1e-6,
                "ttft_ms": first * 1e-6,
                "tpot_p99_ms": larger(token_p99, token) * 1e-6,
                "ttft_p99_ms": larger(first_p99, first) * 1e-6,
            }

        program = self._program(chip, *phases)
        return program._replace(
            metrics={
                "kv_cache_bytes": worker.shard.own_sequences(load.held) * self._request_bytes(worker.shard, 0.5),
                "devices": self._devices(chip),
                **self.size_metrics(),
            },
            valid=program.valid & load.is_steady,
            devices=self._devices(chip),  # every stage works on some part of the requests
            stages=1.0,
            from_calls=flow,
            timed_apart=PER_SEQUENCE,
        )

    def _worker(self, chip: Chip, shard: Shard) -> Worker:
        software, prompt_tokens = chip.software, larger(self.mean_input - self._prefix, 1.0)
        later_tokens = larger(self.mean_output - 1, 1.0)
        spread = 0.0 if self.length_ratio is None else (1 - self.length_ratio) / (12**0.5 * self.mean_share)
        budget_tokens = software.serving_step_tokens if self.step_tokens is None else self.step_tokens
        traffic = Traffic(
            larger(self.mean_output, 1.0),
            1.0 if self.draft_tokens is None else self.decode_steps(later_tokens) / later_tokens,
            spread,
            shard.groups * budget_tokens / prompt_tokens,
            shard.pp,
            software.serving_mixed_share,
            software.serving_poll_steps,
            0.0 if self.hold_steps is None else self.hold_steps,
            self.requests_per_client if self.arrival_rate is None else None,
        )
        return Worker(self, chip, shard, traffic, prompt_tokens, self._prefix)

    def _load(self, chip: Chip, worker: Worker) -> loads.Load:
        shard, software = worker.shard, chip.software
        free_bytes = (self.available_bytes(chip) - self._held_bytes(shard)) * software.serving_memory_share
        room = free_bytes / larger(self._request_bytes(shard, software.serving_reserved_share), 1.0) * shard.groups
        cap = software.serving_max_running * shard.groups * shard.pp if self.max_running is None else self.max_running
        offered = LARGEST_COUNT if self.concurrency is None else self.concurrency / self._workers
        slots = smaller(offered, smaller(larger(room, 1.0), cap))
        demand = loads.Demand(
            self._workers, slots, self.concurrency, None if self.arrival_rate is None else self.arrival_rate * 1e-9
        )
        shared = loads.in_one_pool(worker, demand)
        if self.prefill_workers is None:
            return shared
        return loads.either(self._apart, loads.in_two_pools(worker, demand, *self._prefill_pool(chip)), shared)

    def _prefill_pool(self, chip: Chip) -> tuple[Pool, Scalar]:
        """Return the pool, and the time of all else before a first token: the front end, and sending the cache."""
        worker = self._worker(chip, shard := self._prefill_shard(chip))
        budget, workers = worker.traffic.budget_prompts, larger(self.prefill_workers, 1.0)
        prompts = jnp.stack([smaller(budget, 1.0), smaller(budget, LARGEST_PREFILL_BATCH * shard.groups)])
        alone_ns, each_ns = jax.lax.map(
            lambda own: worker.served_ns(worker.time_ns(worker.prefill(own))) / own, prompts
        )
        sent_bytes = larger(*(each.cache_bytes(self.mean_input) for each in (shard, self.shard(chip))))
        sending = Block("transfer", {"cache": DeviceTransfer(sent_bytes, self._devices(chip))})
        fixed_ns = (chip.software.serving_request_us + chip.software.serving_handover_us) * 1e3
        pool = Pool(workers * shard.pp, alone_ns, smaller(each_ns, alone_ns) / (workers * shard.pp), prompts[1])
        return pool, fixed_ns + run_program(chip, Program((sending,))).time_ns

    @property
    def _apart(self) -> Scalar:
        """1 if other workers prefill, and else 0."""
        return 0.0 if self.prefill_workers is None else indicator(self.prefill_workers)

    def activation_bytes(self, chip: Chip, shard: Shard) -> Scalar:
        """A server sets aside those of its largest step before any client comes.

        Where that would take over half of what the weights leave, it is taken to be set to smaller steps.
        """
        left_bytes = chip.software.usable_memory_share * memory_capacity_bytes(chip) - self._held_bytes(shard)
        left_bytes -= runtime_bytes(chip, shard.stage_devices * shard.pp)
        return smaller(step_activation_bytes(shard, STEP_SEQUENCES, STEP_TOKENS), larger(left_bytes, 0.0) / 2)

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

    def least_prefill_ns(self, chip: Chip) -> Scalar:
        return self.prefill(chip, self._prefill_shard(chip), 1.0).roofline_ns

    def memory_bytes(self, chip: Chip) -> Scalar:
        """The least with which it runs at all: one request, on whichever worker is fuller."""
        shards = [self.shard(chip), *[self._prefill_shard(chip)] * (self.prefill_workers is not None)]
        needed = [self._held_bytes(each) + self._request_bytes(each, 1.0 - at, 1.0) for at, each in enumerate(shards)]
        return larger(needed[0], self._apart * needed[1]) if len(needed) > 1 else needed[0]

    def _rules(self) -> Iterator[tuple[Any, str]]:
        yield from super()._rules()
        if self.requests_per_client is not None:
            yield self.arrival_rate is not None, "requests_per_client is for clients. Leave it out with arrival_rate."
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
        return [*super().notes(), "The time and its interval are per output token."]

    def notes_on(self, chip: Chip) -> list[str]:
        if self.arrival_rate is None or self.lower(chip).valid:
            return []
        return ["Requests arrive faster than they can be served, so their queue grows without end. Add workers."]
