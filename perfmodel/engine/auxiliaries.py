"""Maps and costs the operators that are no rows of the scan. Each runs alone."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from perfmodel.engine.commands import Stage
from perfmodel.engine.cost.flows import Findings, FlowCosts
from perfmodel.engine.cost.kernels import Costs, Usage
from perfmodel.engine.demand import Demand, Flow, Mapped, Use
from perfmodel.engine.mappers import collectives, counted, latency_probes, noc_contention, streams
from perfmodel.engine.mappers.rates import Rates
from perfmodel.engine.mappers.shader.counted import map_counted
from perfmodel.engine.mappers.shader.listed import map_listed
from perfmodel.engine.residency import Residency, residency
from perfmodel.hardware.machine import Machine
from perfmodel.hardware.resources import Resource, resources_of
from perfmodel.operators import kinds, noc_traffic, probes
from perfmodel.operators.shader import launches


class MachineRates:
    """A machine's rates and costs, each worked out only if some operator needs it."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self._residencies = machine, dict[int, Residency]()

    @cached_property
    def resources(self) -> dict[str, Resource]:
        return resources_of(self.machine)

    @cached_property
    def rates(self) -> Rates:
        return Rates(self.machine)

    @cached_property
    def costs(self) -> Costs:
        return Costs(self.machine, self.resources)

    def kept(self, footprint: kinds.Footprint | None) -> Residency:
        if id(footprint) not in self._residencies:
            self._residencies[id(footprint)] = residency(self.machine, footprint)
        return self._residencies[id(footprint)]


def _map_launch(machine: Machine, launch: kinds.Launch) -> Mapped:
    software = machine.chip.software
    time_us = getattr(software, launch.term) * launch.share
    if launch.sequences is not None:
        time_us += software.step_us + software.sequence_us * launch.sequences
    return Mapped((Flow("host", (Use("delay", time_us, "host"),)),))


def _map_host_copy(machine: Machine, copy: kinds.HostCopy) -> Mapped:
    """Between the host's memory and the device's: one transfer's wait, and the bytes at the host link's rate."""
    uses = Use("host_link", copy.size_bytes), *[Use("transfer", 1.0)] * (machine.chip.dram is not None)
    return Mapped((Flow("upload" if copy.to_device else "download", uses * (machine.chip.link is not None)),))


def _map_overhead(machine: Machine, overhead: kinds.Overhead) -> Mapped:
    software = machine.chip.software
    if overhead.kind == "decision":
        return Mapped((Flow("decide", (Use("delay", software.operator_us, "latency"),)),))
    time_us = software.layer_us if overhead.kind == "layer" else software.layer_us + software.prefill_layer_us
    return Mapped((Flow("compute", (Use("delay", time_us, "latency"),)),))


def _map_component_step(_: Machine, step: kinds.ComponentStep) -> Mapped:
    uses = (Use("delay", step.time_s * 1e6, step.component),)
    return Mapped((Flow("compute", uses),))


_DEMANDS: dict[type, Callable[[Rates, Residency, Any], Demand]] = {
    kinds.Elementwise: counted.elementwise_demand,
    kinds.Gather: counted.gather_demand,
    kinds.Recurrence: counted.recurrence_demand,
}
_FLOWS: dict[type, Callable[[Machine, Any], Mapped]] = {
    kinds.Launch: _map_launch,
    kinds.HostCopy: _map_host_copy,
    kinds.Overhead: _map_overhead,
    kinds.ComponentStep: _map_component_step,
    kinds.Collective: collectives.map_collective,
    kinds.ExpertExchange: collectives.map_expert_exchange,
    kinds.DeviceTransfer: collectives.map_device_transfer,
    probes.Streaming: streams.map_stream,
    probes.DependentLoad: latency_probes.map_dependent_load,
    probes.LoadedRead: latency_probes.map_loaded_read,
    probes.DieMessage: latency_probes.map_die_message,
    launches.ListedShader: map_listed,
    launches.CountedShader: map_counted,
    noc_traffic.NocTraffic: noc_contention.map_traffic,
    noc_traffic.PatternTraffic: noc_contention.map_pattern,
}


def auxiliary_stage(
    rates: MachineRates, operator: Any, footprint: kinds.Footprint | None = None
) -> tuple[Stage, Usage | None, Findings]:
    """Return an operator's commands. The resources that it holds are in the usage, or else in those commands."""
    if isinstance(operator, kinds.DieSum):
        exchange, usage = rates.costs.all_reduce(operator.size_bytes)
        return Stage(exchange=exchange), usage, Findings()
    if demand_of := _DEMANDS.get(type(operator)):
        return *rates.costs.operator(demand_of(rates.rates, rates.kept(footprint), operator)), Findings()
    mapped = _FLOWS[type(operator)](rates.machine, operator)
    stage, findings = FlowCosts(rates.machine, rates.resources).operator(mapped)
    return stage, None, findings
