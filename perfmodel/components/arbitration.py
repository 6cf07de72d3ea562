"""How flows share the places of their routes, under round-robin arbitration at each router. Worked out on the host."""

import math
from collections.abc import Sequence

import numpy as np

_ROUNDS_OF_FILLING = 32
_ROUNDS_OF_SCALING = 8
_LEAST_WEIGHT = 2.0**-12
_FINISHING_SHARE = 0.02
"""Rates are worked out again after each flow that ends or, among many flows, after this share of them."""


def finish_times(steps: Sequence[np.ndarray], amounts: np.ndarray) -> np.ndarray:
    """When each flow ends, if all start together and every place moves one unit of amount in a unit of time.

    A flow's `steps` are rows of (the place that it comes from, a place that it holds). A router serves its *inputs* in
    turn, not its flows, so a flow's share halves at each merge of two inputs. Capacity that this leaves idle is shared
    in the same proportions. Buffers and the flits of requests and acknowledgements are ignored.
    """
    flow = np.repeat(np.arange(len(steps)), [len(each) for each in steps])
    inputs, input_of = np.unique(np.concatenate(steps), axis=0, return_inverse=True)
    input_of, left, finish, now = input_of.ravel(), amounts.astype(float), np.zeros(len(steps)), 0.0
    while (active := left > 0).any():
        live = active[flow]
        flow, input_of = flow[live], input_of[live]
        place = inputs[input_of, 1]
        merging = np.bincount(inputs[np.unique(input_of), 1])[place]
        weights = np.maximum(np.exp(-np.bincount(flow, np.log(merging), len(left))), _LEAST_WEIGHT)
        rates = _filled(flow, place, weights * active)
        needed = np.divide(left, rates, out=np.full(len(left), np.inf), where=active)
        step = np.sort(needed)[math.ceil(_FINISHING_SHARE * active.sum()) - 1]
        ending = needed <= step * (1 + 1e-9)
        finish[ending] = now + needed[ending]
        left, now = np.where(ending, 0, left - rates * step), now + step
    return finish


def _filled(flow: np.ndarray, place: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted max-min fairness: all rates rise in proportion, and a flow stops once a place that it holds is full.

    Each round fills one place. If the rounds run out, every flow is instead scaled up to its fullest place, repeatedly.
    """
    rates = np.zeros(len(weights))
    for _ in range(_ROUNDS_OF_FILLING):
        if not weights.any():
            return rates
        demand, room = np.bincount(place, weights[flow]), np.maximum(1 - np.bincount(place, rates[flow]), 0)
        rise = np.divide(room, demand, out=np.full(len(room), np.inf), where=demand > 0)
        rates = rates + weights * rise.min()
        weights = weights * (np.bincount(flow, rise[place] <= rise.min() * (1 + 1e-9), len(weights)) == 0)
    starts = np.flatnonzero(np.diff(flow, prepend=-1))
    for _ in range(_ROUNDS_OF_SCALING):
        rates[flow[starts]] /= np.maximum.reduceat(np.bincount(place, rates[flow])[place], starts)
    return rates
