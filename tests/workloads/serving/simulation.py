"""A server with continuous batching, step by step. It shares no code with the closed forms that it checks."""

import heapq
from collections import deque
from dataclasses import dataclass

import numpy as np


@dataclass
class Request:
    arrived: float
    prompt_left: float
    tokens: int
    client_turn: int = 0
    first: float = 0.0


def latencies(step_time, *, input_tokens, output_tokens, slots, step_tokens=8192, length_ratio=1.0, mixes=True,
              hold_steps=0, clients=None, requests_per_client=None, arrival_rate=None,
              requests=6000, seed=0):  # fmt: skip
    """Return each request's time to its first token, and its mean time for each later one.

    `step_time(decoding, prompt_tokens)` is the length of a step. Scheduling is one step ahead, so a request is seen
    only once a step has ended that began after it came. Without `requests_per_client`, clients start one by one, and
    the first fifth of the requests are left out.
    """
    draw, coming, waiting, ending, found = np.random.default_rng(seed), deque(), deque(), [], []

    def request(time, turn=0):
        input_share, output_share = draw.uniform(length_ratio, 1, 2)
        return Request(time, input_share * input_tokens, max(round(output_share * output_tokens), 2), turn)

    if arrival_rate:
        coming.extend(map(request, draw.exponential(1 / arrival_rate, requests).cumsum()))
    elif requests_per_client:
        waiting.extend(request(0.0) for _ in range(clients))
    else:
        life = output_tokens * step_time(min(clients, slots), 0) + min(clients, slots) * step_time(0, input_tokens)
        coming.extend(map(request, np.sort(draw.uniform(0, life, clients))))
    now = seen_until = 0.0
    decoded = held = admitted = 0
    while (coming or waiting or ending) and (requests_per_client or len(found) < requests):
        if not waiting and not ending:
            seen_until = max(now, coming[0].arrived)
            now = seen_until + step_time(1, 0)
        while coming and coming[0].arrived <= seen_until:
            waiting.append(coming.popleft())
        room, budget, prefilled = slots - len(ending), step_tokens, []
        held = held + 1 if waiting and room else 0
        is_held = ending and held <= hold_steps and sum(each.prompt_left for each in waiting) < step_tokens
        while waiting and budget > 0 and len(prefilled) < room and not is_held:
            taken = min(waiting[0].prompt_left, budget)
            waiting[0].prompt_left, budget, held = waiting[0].prompt_left - taken, budget - taken, 0
            if waiting[0].prompt_left <= 0:
                prefilled.append(waiting.popleft())
        decodes = bool(ending) and (mixes or budget == step_tokens)
        seen_until = now
        now += step_time(len(ending) * decodes, step_tokens - budget)
        decoded += decodes
        for each in prefilled:
            each.first, admitted = now, admitted + 1
            heapq.heappush(ending, (decoded + each.tokens - 1, admitted, each))
        while ending and ending[0][0] <= decoded:
            done = heapq.heappop(ending)[2]
            found.append((done.first - done.arrived, (now - done.first) / (done.tokens - 1)))
            if clients and done.client_turn + 1 != requests_per_client:
                coming.insert(sum(each.arrived <= now for each in coming), request(now, done.client_turn + 1))
    return np.array(found[0 if requests_per_client else len(found) // 5 :]).T
