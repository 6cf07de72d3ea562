"""How many requests run on a worker under each kind of load, and what the server then delivers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from perfmodel.components.queues import Z_99, settled_population
from perfmodel.core.numerics import Scalar, indicator, larger, overlapped, smaller
from perfmodel.workloads.serving import queueing
from perfmodel.workloads.serving.queueing import Latencies, Pool, Steps
from perfmodel.workloads.serving.worker import Worker

_TINY = 1e-9


class Demand(NamedTuple):
    workers: Scalar
    slots: Scalar
    """The most requests that one worker may run."""
    clients: Scalar | None
    arrivals_per_ns: Scalar | None
    """Of all workers. If it is given, the clients only limit the slots."""


class Served(NamedTuple):
    latencies: Latencies
    requests_per_ns: Scalar
    running: Scalar
    """Both are of all workers."""


class Load(NamedTuple):
    running: Scalar
    """On a worker, as one of those requests sees it. The steps are costed for so many."""
    held: Scalar
    """Their mean over time, whose caches the worker holds."""
    is_steady: Any
    served: Callable[[Steps, Scalar], Served]
    """Takes the steps' times, and that of a prompt in a full step."""


def in_one_pool(worker: Worker, demand: Demand) -> Load:
    traffic = worker.traffic
    slots = smaller(demand.slots, traffic.most_running)
    if demand.arrivals_per_ns is not None:
        busy = demand.workers * smaller(demand.slots, 1.0)  # fewer slots than workers leave some idle
        own = demand._replace(workers=busy, slots=larger(slots, 1.0))
        return _with_arrivals(worker, own, demand.arrivals_per_ns / busy)
    assert demand.clients is not None

    def served(steps: Steps, burst_prompt_ns: Scalar) -> Served:
        clients = larger(demand.clients / demand.workers, slots)  # type: ignore[operator]
        found, cycle_ns = queueing.with_clients(traffic, steps, slots, clients, burst_prompt_ns)
        return Served(found, clients * demand.workers / cycle_ns, slots * demand.workers)

    return Load(slots, slots, True, served)


def _with_arrivals(worker: Worker, demand: Demand, rate: Scalar) -> Load:
    """A request meets R = rate x its own time in a slot others, and so runs among 1 + R, or among all slots."""
    traffic, slots, decode_ns = worker.traffic, demand.slots, worker.decode_curve(demand.slots)
    prompts = traffic.prompts(slots)
    prefill = worker.prefill(prompts)
    prompt_ns = worker.steps(1.0, prefill, (worker.time_ns(prefill), decode_ns(1.0), 0.0)).prompt
    prompt_ns *= traffic.prompts(1.0) / prompts

    def held_ns(running: Scalar, steps: Steps | None = None) -> Scalar:
        own = steps or Steps(decode_ns(running), prompt_ns, 0.0)
        return queueing.least_cycle_ns(traffic, own, running)

    def seen(running: Scalar) -> Scalar:
        """Those that come while it waits for its prefill also stall it."""
        steps = Steps(decode_ns(running), prompt_ns, 0.0)
        ahead = queueing.prompts_ahead(traffic, steps, rate * prompt_ns / traffic.stages, slots)
        return 1 + rate * (held_ns(running) + ahead * prompt_ns)

    others, load = settled_population(seen, 4 * slots)[0] - 1, rate * held_ns(slots) / slots
    most_others = (slots - 1) * smaller(load, 1.0) ** 0.5 + _TINY
    running = 1 + 1 / overlapped(1 / (others + _TINY), 1 / most_others, 3.0)

    def served(steps: Steps, _: Scalar) -> Served:
        own_ns = held_ns(running, steps)
        slope = (held_ns(1.1 * running) - held_ns(running / 1.1)) / (running * (1.1 - 1 / 1.1))
        wait, wait_p99 = queueing.for_a_slot(rate, slots, held_ns, traffic.output_spread)
        first, first_p99 = queueing.with_arrivals(traffic, steps, running, rate * steps.prompt / traffic.stages, slots)
        token = queueing.token_ns(traffic, steps, running)
        first = larger(first, own_ns - (traffic.output_tokens - 1) * token)
        more = smaller(queueing.further_requests_p99(running - 1, rate * slope), slots - running)
        at_p99 = steps._replace(decode=steps.decode * decode_ns(running + 0.8 * more) / decode_ns(running))
        token_p99 = queueing.token_ns(traffic, at_p99, running + more)
        together_p99 = wait + first + jnp.hypot(larger(wait_p99 - wait, 0.0) + _TINY, larger(first_p99 - first, 0.0))
        served_rate = rate / larger(load, 1.0)
        found = Latencies(first + wait, token, together_p99, token_p99)
        return Served(found, served_rate * demand.workers, smaller(served_rate * own_ns, slots) * demand.workers)

    return Load(running, smaller(rate * held_ns(running), slots), load < 1, served)


def in_two_pools(worker: Worker, demand: Demand, pool: Pool, fixed_ns: Scalar) -> Load:
    """Requests pass the prefill pool and then a decoding worker. `fixed_ns` is all else before a first token."""
    traffic, workers, slots = worker.traffic, demand.workers, demand.slots
    decode_ns, first_share = worker.decode_curve(slots), traffic.first_share
    later_steps, arrivals = larger(traffic.output_tokens - 1, _TINY) * traffic.steps_a_token, demand.arrivals_per_ns
    clients = 1.0 if demand.clients is None else demand.clients

    def rate_per_ns(later_ns: Scalar) -> Scalar:
        if arrivals is None:
            return clients / queueing.cycle_ns(pool, clients, fixed_ns + later_ns)
        return smaller(arrivals, 1 / pool.each)

    def decoding(running: Scalar) -> Scalar:
        later_ns = later_steps * decode_ns(running)
        return rate_per_ns(later_ns) * later_ns / workers

    running, _ = settled_population(lambda seen: (arrivals is not None) + decoding(seen), slots)
    full = (
        0.0
        if arrivals is None
        else larger(arrivals * pool.each, arrivals * later_steps * decode_ns(slots) / (slots * workers))
    )

    def served(steps: Steps, _: Scalar) -> Served:
        token, later_ns = traffic.steps_a_token * steps.decode, later_steps * steps.decode
        rate = smaller(rate_per_ns(later_ns), slots * workers / later_ns)
        load = smaller(rate * pool.each, 1.0)
        if arrivals is None:
            steady = larger(clients / rate - later_ns, fixed_ns + pool.alone)
            start = fixed_ns + larger((clients + pool.together * pool.workers) * pool.each / 2, pool.alone)
            start = larger(start, steady / 2)
            first = first_share * start + (1 - first_share) * steady
            rate, waited = clients / (first + later_ns), steady - fixed_ns - pool.alone
            tail = smaller(
                queueing.queue_p99(waited / pool.alone, load),
                waited / pool.alone + Z_99 * jnp.sqrt(waited / pool.alone + _TINY),
            )
            in_the_start = indicator(100 * first_share - 1) * (fixed_ns + clients * pool.each)
            first_p99 = larger(fixed_ns + pool.alone * (1 + smaller(tail, clients - 1)), in_the_start)
        else:
            waited = queueing.in_the_prefill_pool(pool, load) - pool.alone
            wait, wait_p99 = queueing.for_a_slot(
                arrivals / workers,
                larger(slots, 1.0),
                lambda each: later_steps * decode_ns(each),
                traffic.output_spread,
            )
            first = fixed_ns + pool.alone + waited + wait
            first_p99 = fixed_ns + pool.alone * (1 + queueing.queue_p99(waited / pool.alone, load)) + wait_p99
        more = queueing.further_requests_p99(running, 0.0) * (
            1.0 if arrivals is not None else 1 - running * workers / clients
        )
        token_p99 = token * decode_ns(smaller(running + more, slots)) / decode_ns(running)
        return Served(Latencies(first, token, first_p99, token_p99), rate, rate * (pool.alone + later_ns))

    return Load(larger(running, _TINY), smaller(decoding(running), slots), full < 1, served)


def either(is_first: Scalar, first: Load, second: Load) -> Load:
    """Return the first load where `is_first` is 1, and the second where it is 0."""

    def chosen(one: Any, other: Any) -> Any:
        return jax.tree.map(lambda own, rest: jnp.where(is_first > 0.5, own, rest), one, other)

    def served(steps: Steps, burst_prompt_ns: Scalar) -> Served:
        return chosen(first.served(steps, burst_prompt_ns), second.served(steps, burst_prompt_ns))

    running, held, is_steady = chosen(first[:3], second[:3])
    return Load(running, held, is_steady, served)
