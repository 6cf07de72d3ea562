"""Runs a sweep's parts on threads or on a Dask cluster. Workers write their own files, to a shared folder."""

import itertools
import logging
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import lru_cache, partial
from typing import Any

from perfmodel.core.errors import InputError, quoted
from perfmodel.formats.plugins import REGISTERED, adopt
from perfmodel.studies.designs.evaluator import usable_cores
from perfmodel.studies.sweep.part_runner import Done, PartRunner
from perfmodel.studies.sweep.parts import SweepPart

PARTS_AHEAD = 4
"""For each worker thread."""
CONNECT_TIMEOUT_S = 20
COUNT_WORKERS_EVERY_S = 1.0
MOST_LOCAL_PARTS = 8
"""At once; each holds its columns in memory."""
_IMPORT_ADVICE = "Define your own workloads and components in a module that every worker can import."


class Threads:
    """Several parts at once in this process, so that no core idles while another writes."""

    workers = 1

    def run(self, runner: PartRunner, parts: Iterable[SweepPart]) -> Generator[Done, None, None]:
        parts, cores = iter(parts), usable_cores()
        first = list(itertools.islice(parts, min(cores, MOST_LOCAL_PARTS)))
        self.workers = max(len(first), 1)
        pool, threads, stop = ThreadPoolExecutor(self.workers), -(-cores // self.workers), threading.Event()
        try:
            futures = (pool.submit(runner, part, threads, stop) for part in itertools.chain(first, parts))
            yield from _in_order(futures, lambda: PARTS_AHEAD * self.workers, lambda future: future.result())
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


class Cluster:
    """Joins the scheduler at an address, or starts so many workers here, on loopback only."""

    def __init__(self, scheduler: str | None, workers: int | None) -> None:
        if scheduler is not None and workers is not None:
            raise InputError("give only one of --scheduler and --workers.")
        try:
            import distributed
        except ImportError:
            raise InputError('a sweep on workers needs Dask. In the clone, run: pip install ".[dask]"') from None
        self._distributed, self._scheduler, self._local_workers = distributed, scheduler, workers
        self.workers = 1
        """The most threads that the cluster has had."""
        self._next_count_s, self._said_waiting = 0.0, False

    def run(self, runner: PartRunner, parts: Iterable[SweepPart]) -> Generator[Done, None, None]:
        """In the parts' order. The runner travels with every part, so that a worker's death loses no input."""
        packed = _packed(runner)
        with ExitStack() as stack:
            client = stack.enter_context(self._client(stack))
            self._count_workers(client)
            futures = (client.submit(_run_part, packed, part, pure=False, priority=-part.number) for part in parts)
            yield from _in_order(futures, lambda: PARTS_AHEAD * self.workers, partial(self._result, client))

    def _client(self, stack: ExitStack) -> Any:
        if self._scheduler is None:
            local = self._distributed.LocalCluster(
                n_workers=self._local_workers, threads_per_worker=1, processes=True, host="127.0.0.1",
                dashboard_address=None, memory_limit=None, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            )  # fmt: skip
            return self._distributed.Client(stack.enter_context(local))
        try:
            return self._distributed.Client(self._scheduler, timeout=CONNECT_TIMEOUT_S)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {quoted(self._scheduler)}: {error}") from None

    def _count_workers(self, client: Any) -> None:
        """Having none is no error: a batch queue may start them hours later, and an adaptive cluster waits for work."""
        if time.monotonic() < self._next_count_s:
            return
        threads = sum(client.nthreads().values())
        if not threads and not self._said_waiting and self._scheduler is not None:
            logging.getLogger("perfmodel").warning(
                "The scheduler at %s has no workers. Waiting for one: start it with `dask worker %s`, or press Ctrl-C.",
                self._scheduler,
                self._scheduler,
            )
        self.workers, self._said_waiting = max(self.workers, threads), not threads
        self._next_count_s = time.monotonic() + COUNT_WORKERS_EVERY_S

    def _result(self, client: Any, future: Any) -> Done:
        try:
            while not future.done():
                self._count_workers(client)
                with suppress(TimeoutError):
                    future.exception(timeout=COUNT_WORKERS_EVERY_S)
            return future.result()
        except (self._distributed.KilledWorker, self._distributed.client.FutureCancelledError, OSError) as error:
            raise InputError(f"the cluster lost a part ({error}). Run the same command again to resume.") from None


def _in_order(futures: Iterator[Any], ahead: Callable[[], int], result: Callable[[Any], Done]) -> Iterator[Done]:
    """Keep `ahead()` futures started, which grows as workers join."""
    waiting = deque(itertools.islice(futures, ahead()))
    while waiting:
        yield result(waiting.popleft())
        waiting.extend(itertools.islice(futures, ahead() - len(waiting)))


def _packed(runner: PartRunner) -> bytes:
    """Registered classes travel by name, so that each worker imports them and registers them as we did."""
    try:
        return pickle.dumps((REGISTERED, runner))
    except (pickle.PicklingError, AttributeError) as error:
        raise InputError(f"the study cannot be sent to workers ({error}). {_IMPORT_ADVICE}") from None


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> PartRunner:
    """On a worker, the runner of the sweep that it last served, with its compiled model."""
    try:
        registered, runner = pickle.loads(packed)
    except (ImportError, AttributeError) as error:
        raise InputError(f"a worker lacks a class of this study ({error}). {_IMPORT_ADVICE}") from None
    adopt(registered)
    return runner


def _run_part(packed: bytes, part: SweepPart) -> Done:
    return _unpacked(packed)(part)
