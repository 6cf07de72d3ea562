"""From a flow to its command: the law of probes, shaders, collectives, traffic on the NoC and the host's work."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp

from perfmodel.components import dram
from perfmodel.core.numerics import Scalar, closed_loop_time, larger, largest, largest_element, smaller, smooth_max
from perfmodel.engine.commands import Command, Stage
from perfmodel.engine.demand import DramTraffic, Flow, Mapped, Use
from perfmodel.hardware import routes
from perfmodel.hardware.machine import Machine
from perfmodel.hardware.resources import Resource

PAGE_ELEMENT_BYTES = 2
"""On a NoC of tiles, a probe's arrays lie in pages as a 16-bit tensor does."""


class Findings(NamedTuple):
    """What mapping and costing an operator add to the statements of its program."""

    roofline_ns: Scalar = 0.0
    metrics: Mapping[str, Scalar] = {}
    memory_bytes: Scalar = 0.0
    valid: Any = True


class FlowCosts:
    def __init__(self, machine: Machine, resources: dict[str, Resource]) -> None:
        self._machine, self._resources = machine, resources

    def operator(self, mapped: Mapped) -> tuple[Stage, Findings]:
        commands, metrics, valid = dict[str, Any](), dict(mapped.metrics), mapped.valid
        dram_bytes: Scalar = 0.0
        for flow in mapped.flows:
            if flow.items_per_ns is None:
                commands[flow.role] = self._closed_loop(flow)
                dram_bytes += 0.0 if flow.dram is None else flow.items * flow.dram.size_bytes
            else:
                commands[flow.role], metrics["dram_load"] = self._open_loop(flow, flow.items_per_ns)
                metrics["latency_ns"], valid = commands[flow.role].duration_ns, valid & (metrics["dram_load"] <= 1)
        first = mapped.flows[0]
        metrics |= {name: sum(map(self._time_ns, uses)) for name, uses in mapped.time_metrics.items()}
        for name, use in mapped.busy_metrics.items():
            metrics[name] = first.items * self._time_ns(use) / commands[first.role].duration_ns
        roofline_ns = largest(*map(self._time_ns, mapped.least)) if mapped.least else 0.0
        return Stage(**commands, dram_bytes=dram_bytes), Findings(roofline_ns, metrics, mapped.memory_bytes, valid)

    def _closed_loop(self, flow: Flow) -> Command:
        """Return the command of a flow whose requesters wait for their answers. Each item takes

            sum(in turn) + closed_loop_time(smooth_max(side by side), smooth_max(the way to DRAM), waits x Q)

        The ports work beside the requesters, and the DRAM's queue, whose queueing time is Q, comes last. That is
        Little's law with a queue, as in `dram.sustained_ns_per_byte`. A part that serves several uses at once is held
        for the longest of them.
        """
        busy = dict[str, Scalar]()
        for use in flow.in_turn:
            busy |= {part: busy.get(part, 0.0) + each for part, each in self._held_ns(use).items()}
        to_dram = {} if flow.dram is None else self._to_dram_ns(flow.dram)
        for held in (to_dram, *map(self._held_ns, (*flow.side_by_side, *flow.included))):
            busy |= {part: larger(busy[part], each) if part in busy else each for part, each in held.items()}
        item_ns = self._together_ns(flow.side_by_side)
        if flow.dram is not None and to_dram:
            queue_ns = self._queue_ns(dram.STREAMING_ACCESS_BYTES) * flow.dram.waits
            item_ns = closed_loop_time(item_ns, smooth_max(*to_dram.values()), queue_ns)
        item_ns = sum(map(self._time_ns, flow.in_turn), item_ns)
        if jnp.ndim(item_ns):
            item_ns = largest_element(jnp.asarray(item_ns))
            busy = {part: smaller(largest_element(jnp.asarray(each)), item_ns) for part, each in busy.items()}
        return Command(flow.items * item_ns, {part: flow.items * each for part, each in busy.items() if part})

    def _open_loop(self, flow: Flow, items_per_ns: Scalar) -> tuple[Command, Scalar]:
        """Return one access that queues behind the items at the slowest part of their way, and the load there."""
        assert flow.dram is not None
        held_ns = largest(smooth_max(*self._to_dram_ns(flow.dram).values()), *map(self._time_ns, flow.side_by_side))
        idle_ns, load = sum(map(self._time_ns, flow.in_turn)), items_per_ns * held_ns
        latency_ns = dram.loaded_latency_ns(idle_ns, self._queue_ns(flow.dram.run_bytes), load)
        return Command(latency_ns, {"latency": latency_ns}), load

    def _held_ns(self, use: Use) -> dict[str, Scalar]:
        held = {part: use.amount * ns_per_unit for part, ns_per_unit in self._resources[use.resource].items()}
        return held if use.part is None else {use.part: self._time_ns(use)}

    def _time_ns(self, use: Use) -> Scalar:
        return use.amount * largest(*self._resources[use.resource].values() or [0.0])

    def _together_ns(self, uses: Iterable[Use]) -> Scalar:
        times_ns = list(map(self._time_ns, uses))
        return smooth_max(*times_ns) if len(times_ns) > 1 else sum(times_ns, 0.0)

    def _queue_ns(self, access_bytes: Scalar) -> Scalar:
        chip = self._machine.chip
        return 0.0 if chip.dram is None else routes.memory_path(chip, self._machine.placement, access_bytes).queue_ns

    def _to_dram_ns(self, traffic: DramTraffic) -> dict[str, Scalar]:
        """Return how long the DRAM, and the links and DMA engines on the way, are held. They cost a kernel the same."""
        held, memory = dict[str, Scalar](), self._machine.chip.dram
        if memory is not None:
            held = {part: traffic.size_bytes * each for part, each in self._path(traffic).busy_ns_per_byte.items()}
            held["dram"] /= traffic.efficiency
            if traffic.write_bytes is not None:
                mixing = dram.mixing_of(traffic.read_bytes, traffic.write_bytes)
                mixed = dram.service_ns_per_byte(memory, traffic.run_bytes, mixing)
                held["dram"] *= mixed / dram.service_ns_per_byte(memory, traffic.run_bytes)
        return held | (self._held_ns(Use("dma", traffic.dma_bytes)) if "dma" in self._resources else {})

    def _path(self, traffic: DramTraffic) -> routes.MemoryPath:
        machine, chip = self._machine, self._machine.chip
        if "dma" not in self._resources:
            return routes.memory_path(chip, machine.placement, traffic.run_bytes)
        path = machine.memory_path(traffic.run_bytes)
        if machine.page_elements is None:
            return path
        page_bytes = machine.page_elements * PAGE_ELEMENT_BYTES
        return routes.with_request_limit(
            chip, path, page_bytes if traffic.request_bytes is None else traffic.request_bytes
        )
