"""How long requests wait in a server with continuous batching, given how long its steps take.

These are closed forms for means and 99th percentiles. `tests/workloads/serving/simulation.py` is their independent
check, and no measured percentile stands behind them. R is the number of requests that run on a worker, O their mean
output, and W the number of requests that each client of a benchmark sends.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from perfmodel.components.queues import Z_99, poisson_p99, waiting_share
from perfmodel.core.numerics import Scalar, indicator, larger, overlapped, smaller

STRIDES = 16
_TINY = 1e-9


class Traffic(NamedTuple):
    """What the clients ask of one worker, and its scheduler's habits."""

    output_tokens: Scalar
    steps_a_token: Scalar
    """Below 1 with speculative decoding."""
    output_spread: Scalar
    """The standard deviation of the outputs' lengths, as a share of their mean."""
    budget_prompts: Scalar
    """How many prompts fill a step's budget of tokens. Below 1, a prompt is prefilled in chunks."""
    stages: Scalar
    mixes: Scalar
    """1 if a step that prefills also decodes, and 0 if the others wait for it."""
    poll_steps: Scalar
    hold_steps: Scalar
    requests_per_client: Scalar | None
    """None in a steady state."""

    @property
    def first_share(self) -> Scalar:
        """Of all requests, those that come with a benchmark's start."""
        return 0.0 if self.requests_per_client is None else 1 / self.requests_per_client

    @property
    def most_running(self) -> Scalar:
        """Where steps are mixed, each admits no more than its budget, and so no more than this many ever decode."""
        return 1 + self.budget_prompts * self.stages * self.output_tokens * self.steps_a_token + (1 - self.mixes) * 1e12

    def stalls(self, running: Scalar) -> Scalar:
        """Return the others' prompts that one token waits for. A benchmark's first prompts all precede any token."""
        return larger(running - 1, 0.0) / (self.output_tokens * self.stages) * (1 - self.first_share / 2)

    def arrivals(self, running: Scalar) -> Scalar:
        """Return the others' prompts that arrive in the same step as one does.

        That is (R - 1) / O in a steady state. Clients that started together drift apart only as their lengths differ.
        """
        others, per_step = larger(running - 1, 0.0) / self.stages, 1 / (self.output_tokens * self.steps_a_token)
        if self.requests_per_client is None:
            return others * per_step
        drift = jnp.sqrt(jnp.pi) * (jnp.sqrt(self.requests_per_client) + 1) * self.output_spread
        in_step = others * overlapped(per_step, per_step / larger(drift, _TINY), 4.0)
        return larger(others * per_step, smaller(in_step, smaller(others, self.budget_prompts)))

    def prompts(self, running: Scalar) -> Scalar:
        """Return how many a step that prefills has: those that came since the scheduler last took any."""
        arrivals = self.arrivals(running)
        polled = arrivals * self.poll_steps + 1e-3
        held = indicator(self.hold_steps) * (1 + arrivals * (self.poll_steps + self.hold_steps))
        # It lies within these bounds anyway, but interval arithmetic would not see that.
        taken = smaller(larger(polled / -jnp.expm1(-polled), larger(polled, 1.0)), 1 + polled)
        return smaller(larger(taken, held), smaller(self.budget_prompts, larger(running, 1.0)))

    def waited_steps(self, running: Scalar) -> Scalar:
        """Return those before its own: the one that is already scheduled, and those for which it is not taken."""
        held = self.hold_steps / 2 * (1 + 1 / (1 + self.arrivals(running) * self.hold_steps))
        return 1 + held + (self.poll_steps - 1) / 2


class Steps(NamedTuple):
    """In ns."""

    decode: Scalar
    prompt: Scalar
    """What each prompt adds to the steps that prefill it."""
    front: Scalar
    """The server's work outside its steps."""


class Latencies(NamedTuple):
    """In ns."""

    first: Scalar
    token: Scalar
    first_p99: Scalar
    token_p99: Scalar


def token_ns(traffic: Traffic, steps: Steps, running: Scalar) -> Scalar:
    return traffic.steps_a_token * steps.decode + traffic.stalls(running) * steps.prompt


def _own_prefill_ns(traffic: Traffic, steps: Steps) -> Scalar:
    """Each chunk of a prompt shares its step with the decoding requests."""
    return traffic.mixes * steps.decode / smaller(traffic.budget_prompts, 1.0) + steps.prompt


def with_clients(
    traffic: Traffic, steps: Steps, running: Scalar, clients: Scalar, burst_prompt_ns: Scalar
) -> tuple[Latencies, Scalar]:
    """Return the latencies, and the time of a request, for clients that send one as soon as their last has ended.

        steady TTFT = front + waited steps + own prefill + the prompts in its step, or ahead of it
        first TTFT  = front + p (R + k) / 2,    for k prompts in a full step, each of which takes p

    The clients beyond R wait for a slot, for as long as Little's law says.
    """
    token, others, first_share = token_ns(traffic, steps, running), larger(running - 1, 0.0), traffic.first_share
    arrivals, budget = traffic.arrivals(running), traffic.budget_prompts
    period = traffic.poll_steps + traffic.hold_steps
    mates = smaller(arrivals * period, larger(budget - 1, 0.0))
    load = smaller(traffic.stalls(running) / (traffic.steps_a_token * budget), 0.99)
    each_ns = steps.prompt + traffic.mixes * steps.decode / budget
    overflow = (load + _TINY) ** larger(budget - 1, 0.0) * waiting_share(load) * each_ns
    alone = steps.front + traffic.waited_steps(running) * steps.decode + _own_prefill_ns(traffic, steps)
    ahead = steps.prompt * (mates + smaller(arrivals, budget)) + overflow
    most_ahead = others * larger(burst_prompt_ns, steps.prompt) / traffic.stages
    steady = alone + smaller(ahead, most_ahead / 2)
    steady_p99 = alone + smaller(steps.prompt * poisson_p99(ahead / steps.prompt), most_ahead)
    steady_p99 += (traffic.hold_steps + traffic.poll_steps - traffic.waited_steps(running)) * steps.decode
    together = smaller(running, larger(budget, 1.0))
    burst = steps.front + burst_prompt_ns * (larger(running - together, 0.0) / (2 * traffic.stages) + together)
    last_of_the_burst = smaller(running * (1 - 0.01 / larger(first_share, _TINY)) + together / 2, running)
    first, later = first_share * burst + (1 - first_share) * steady, (traffic.output_tokens - 1) * token
    first = larger(first, steps.front + least_cycle_ns(traffic, steps, running) - later)
    slot_ns = larger(clients / running - 1, 0.0) * (first + later)
    in_the_burst = indicator(100 * first_share - 1) * (
        steps.front + burst_prompt_ns * last_of_the_burst / traffic.stages
    )
    mean_wait = slot_ns * larger(1 - clients / running * first_share / 2, 0.5)
    spread = Z_99 * traffic.output_spread * jnp.sqrt(slot_ns * (first + later) / running + _TINY)
    first_p99 = larger(larger(steady_p99, first), in_the_burst) + slot_ns + spread
    token_p99 = token + _further_stalls(traffic, running, together) * steps.prompt
    return Latencies(first + mean_wait, token, first_p99, token_p99), first + slot_ns + later


def least_cycle_ns(traffic: Traffic, steps: Steps, running: Scalar) -> Scalar:
    """A worker finishes its R requests no faster than it prefills and decodes them."""
    prefill_steps = traffic.mixes * larger(running / (traffic.budget_prompts * traffic.stages), 1.0)
    decode_steps = (traffic.output_tokens - 1) * traffic.steps_a_token + traffic.mixes
    return running / traffic.stages * steps.prompt + larger(decode_steps, prefill_steps) * steps.decode


def _further_stalls(traffic: Traffic, running: Scalar, together: Scalar) -> Scalar:
    """Return how many more prompts each token waits for in the unluckiest request of a hundred.

    The first of a benchmark's requests sees the whole start. A long one also sees the next round, as far as the lengths
    differ by more steps than the start takes; the factor on that is empirical. In a steady state, each other client's
    prompt comes once, give or take the spread.
    """
    stalls, others = traffic.stalls(running), larger(running - 1, 0.0)
    drift_steps = 12**0.5 * traffic.output_spread * traffic.output_tokens
    sees_the_next = (drift_steps / (drift_steps + running / smaller(running, traffic.budget_prompts))) ** 2
    at_the_start = traffic.first_share / (2 - traffic.first_share) + 0.6 * sees_the_next * smaller(
        1.4 - together / running, 1.0
    )
    at_the_start *= indicator(100 * traffic.first_share - 1)
    further = stalls * larger(at_the_start, Z_99 * jnp.sqrt(1.2 * traffic.output_spread / larger(others, 1.0) + _TINY))
    return smaller(further, larger((traffic.most_running - 1) / (traffic.output_tokens * traffic.stages) - stalls, 0.0))


def prompts_ahead(traffic: Traffic, steps: Steps, load: Scalar, slots: Scalar) -> Scalar:
    """Return for how many prompts a random arrival waits, while prefills take the share `load` of the time.

    Each step has the prompts that came during an earlier one. So with S for a prompt, steps last T = D / (1 - load) on
    average, and an arrival meets one of T + S load / (1 - load^2). It waits for half of that, for the step already
    scheduled, and for the prompts that came with it. Where a step takes one prompt or less, the queue is M/D/1.
    """
    load = smaller(load, 0.999) * (1 - 1 / larger(slots, 1.0) ** 1.5)
    in_a_step, batched = load / (1 - load) * steps.decode / steps.prompt, 1 - 1 / larger(traffic.budget_prompts, 1.0)
    together = load / (1 - load**2) * (0.5 + load) + in_a_step * (1.5 + load)
    each = 1 + traffic.mixes * steps.decode / (steps.prompt * traffic.budget_prompts)
    in_turn = waiting_share(load * each) * each + in_a_step
    return smaller(batched * together + (1 - batched) * in_turn, 1e3)


def with_arrivals(
    traffic: Traffic, steps: Steps, running: Scalar, load: Scalar, slots: Scalar
) -> tuple[Scalar, Scalar]:
    """Return the mean and the 99th percentile of the time to the first token of a request that finds a slot."""
    busy, ahead = -jnp.expm1(1 - running), prompts_ahead(traffic, steps, load, slots)
    alone = steps.front + (traffic.waited_steps(running) + busy / 2) * steps.decode + _own_prefill_ns(traffic, steps)
    ahead_p99 = smaller(queue_p99(ahead, load), slots - 1)
    return alone + steps.prompt * ahead, alone + busy / 2 * steps.decode + steps.prompt * ahead_p99


def queue_p99(mean: Scalar, load: Scalar) -> Scalar:
    """Return the 99th percentile of a wait with this mean, in prompts.

    Its variance is M/D/1's, mean x (mean + 2 / 3), and its tail a little longer than an exponential's: four
    deviations above the mean.
    """
    return (mean + 4 * jnp.sqrt(mean * (mean + 2 / 3) + _TINY)) * indicator(100 * load)


def further_requests_p99(others: Scalar, feedback: Scalar) -> Scalar:
    """Return how many more than the mean the unluckiest request of a hundred meets.

    Each that arrives keeps it running until `feedback` more have come, so their number is Borel and Tanner's. The
    percentile is Cornish and Fisher's.
    """
    feedback = smaller(feedback, 0.95)
    widened = 1 / (1 - feedback)
    return Z_99 * widened * jnp.sqrt(others + _TINY) + 0.735 * (1 + 2 * feedback) * widened**2 * smaller(
        10 * others, 1.0
    )


def for_a_slot(
    arrivals_per_ns: Scalar, slots: Scalar, held_ns: Callable[[Scalar], Scalar], spread: Scalar
) -> tuple[Array, Array]:
    """Return the mean and the 99th percentile of the wait of random arrivals for one of c slots.

    The chance of waiting is that of the birth-death chain in which n requests each hold a slot for `held_ns(n)`. The
    mean is then that of M/M/c, times (1 + spread^2) / 2 and Cosmetatos's (1975) correction for times that hardly vary.
    One slot gives Pollaczek and Khinchine's formula exactly. Above `STRIDES` slots, the chain is summed in strides.
    """
    stride, fewer = larger(slots / STRIDES, 1.0), jnp.zeros(())
    for number in reversed(range(STRIDES)):  # the chance of fewer than n requests, over that of n
        running = slots - number * stride - (stride - 1) / 2
        ratio = larger(running, _TINY) / (arrivals_per_ns * held_ns(larger(running, 1.0)))
        log_ratio = jnp.clip(jnp.log(ratio), -20.0, 20.0) + 1e-6
        growth = jnp.expm1(smaller(stride * log_ratio, 25.0))
        fewer = smaller((1 + growth) * fewer + ratio * growth / jnp.expm1(log_ratio), 1e12)
    full_ns = held_ns(slots)
    load = jnp.clip(arrivals_per_ns * full_ns / slots, _TINY, 0.999)
    chance, steady = 1 / (1 + (1 - load) * fewer), (1 - spread**2) * (1 - load) * (slots - 1) / (16 * load * slots)
    if_waiting = full_ns / (slots * (1 - load)) * (1 + spread**2) / 2
    if_waiting *= smaller(1 + steady * (jnp.sqrt(4 + 5 * slots) - 2), 2.0)
    tail = larger(jnp.log(100 * chance), 0.0)
    return chance * if_waiting, if_waiting * tail * (0.75 + 0.25 * load)


class Pool(NamedTuple):
    """The workers that only prefill. Times are in ns."""

    workers: Scalar
    alone: Scalar
    """The prefill of one prompt."""
    each: Scalar
    """Of each prompt in a full step, over all workers."""
    together: Scalar
    """The prompts of a full step."""


def in_the_prefill_pool(pool: Pool, load: Scalar) -> Scalar:
    """Return the mean time of a prompt in a pool of c workers, by Sakasegawa's (1977) form of M/D/c."""
    load = jnp.clip(load, _TINY, 0.999)
    waiting = load ** (jnp.sqrt(2 * (pool.workers + 1)) - 2) * waiting_share(load) / pool.workers
    return pool.alone + waiting * pool.each * pool.workers


def cycle_ns(pool: Pool, clients: Scalar, elsewhere_ns: Scalar) -> Scalar:
    """Return how long a client's request lasts, when it spends `elsewhere_ns` outside the pool.

    Alone it takes Z + P, and no less than C g for C clients. Between the two, an 8-norm gives the queue's share.
    """
    unloaded = elsewhere_ns + pool.alone
    others = larger(clients - 1, 0.0) * pool.each
    cycle = overlapped(unloaded, others, 8.0)
    return larger(cycle + pool.alone / 2 * (others / cycle) ** jnp.sqrt(pool.workers), clients * pool.each)
