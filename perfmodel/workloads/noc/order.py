"""Follows the reads of a trace in their order, on the host, and reduces them to a curve of when the last one ends.

A tile answers its reads one after another, in the order in which they were issued. So an answer that shares a link
holds up all those behind it, whatever their routes, and readers that visit their sources in the same order load one
part of the NoC after another. Sums over the whole run show neither. Both grow with the number of sources.
A DRAM controller reorders its requests, so only reads from L1 are followed.
"""

import numpy as np

from perfmodel.workloads.noc.streams import Geometry, Streams

RELATIVE_PACES = 2 ** np.arange(-2, 6.1, 0.5)
"""The links' times for a byte, as multiples of the one at which the busiest just keeps up with the issue."""
STEPS = 256
"""About as many steps of time are taken, however long the trace is."""
SHARING_ROUNDS = 3


def ends_in_order(streams: Streams, times: np.ndarray) -> Geometry:
    """Return the columns of an `InOrder`. `times` are those at which the transfers are issued, in any unit."""
    from_l1 = streams.reading & (streams.controller < 0)
    reads = np.flatnonzero(from_l1[streams.stream_of])
    if not len(reads):
        nothing = np.zeros(len(RELATIVE_PACES) + 1)
        return {"order_paces": np.append(0, RELATIVE_PACES), "order_ends": nothing, "order_hops": nothing}
    queues, last_issue = _Queues(streams, reads, times[reads]), times[reads].max()
    busiest_bytes = streams.at_places(streams.summed(streams.routes.size_bytes) * from_l1).max()
    paces = RELATIVE_PACES * max(np.ptp(times[reads]), 1.0) / busiest_bytes
    ends, hops = queues.drained(paces, (np.ptp(times[reads]) + paces * busiest_bytes) / STEPS)
    return {
        "order_paces": np.append(0, paces),
        "order_ends": np.maximum.accumulate(np.append(last_issue, ends)),
        "order_hops": np.append(hops[0], hops),
    }


class _Queues:
    """The reads that wait at each answering tile. All queues lie end to end on one axis of bytes."""

    def __init__(self, streams: Streams, reads: np.ndarray, times: np.ndarray) -> None:
        source = np.unique(streams.endpoint[streams.stream_of[reads]], return_inverse=True)[1]
        # Requests of one moment arrive in any order. In the tiles' own, all sources would serve one reader.
        order = np.lexsort((np.random.default_rng(0).uniform(size=len(reads)), times, source))
        self.times, self.stream = times[order], streams.stream_of[reads][order]
        self.bytes_before = np.append(0, streams.routes.size_bytes[reads][order].cumsum())
        self.bounds = np.searchsorted(source[order], np.arange(source.max() + 2))
        self.period = times.max() + 1.0
        self.issue_keys = source[order] * self.period + self.times
        along = np.minimum(np.arange(streams.lengths.max()), streams.lengths[:, None])
        on_route = along < streams.lengths[:, None]
        self.places = np.where(on_route, streams.places[streams.starts[:, None] + along * on_route] + 1, 0)
        self.place_count, self.hops = streams.place_count + 1, streams.hops

    def drained(self, paces: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each pace, when the last answer has left and the hops of its round trip."""
        first, last, step = self.bounds[:-1], self.bounds[1:] - 1, steps[:, None]
        sent = np.tile(self.bytes_before[first], (len(paces), 1))
        ends, now, most_bytes = np.zeros(sent.shape), np.full_like(step, self.times.min()), step / paces[:, None]
        while (waiting := sent < self.bytes_before[last + 1]).any():
            keys = np.arange(len(first)) * self.period + np.minimum(now + step, self.period - 0.5)
            issued = self.bytes_before[np.searchsorted(self.issue_keys, keys, "right")]
            head = np.minimum(np.searchsorted(self.bytes_before, sent, "right") - 1, last)
            # An answer can use only the part of the step after its request.
            asked = np.clip(np.minimum((issued - sent) / most_bytes, (now + step - self.times[head]) / step), 0, 1)
            slowdown = self._slowdown(head, asked)
            left = (self.bytes_before[last + 1] - sent) * paces[:, None] * slowdown
            ends = np.where(waiting, np.maximum(now, self.times[head]) + left, ends)
            sent = np.minimum(sent + asked / slowdown * most_bytes * (1 + 1e-9), issued)
            now = now + step
        return ends.max(axis=1), self.hops[self.stream[last]][ends.argmax(axis=1)]

    def _slowdown(self, head: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """Each answer slows down by the load of its busiest place. What a slowed one leaves over goes to the others."""
        places = self.places[self.stream[head]]
        numbered, slowdown = places + self.place_count * np.arange(len(head))[:, None, None], np.ones(asked.shape)
        for _ in range(SHARING_ROUNDS):
            loads = np.bincount(numbered.ravel(), ((asked / slowdown)[..., None] * (places > 0)).ravel())
            slowdown = np.maximum(slowdown * loads[numbered].max(axis=-1), 1.0)
        return slowdown
