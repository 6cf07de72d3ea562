"""The commands of the operators between kernels: the host's work, exchanges, norms and gathers."""

from functools import cached_property

from jax import Array

from perfmodel.chips.machine import Machine
from perfmodel.components.numerics import Scalar
from perfmodel.engine import devices
from perfmodel.engine.cost import Costs, Usage
from perfmodel.engine.mapper import unshaped
from perfmodel.engine.mapper.rates import Rates
from perfmodel.engine.program import Command, Stage, host_stage
from perfmodel.engine.residency import Residency, residency
from perfmodel.operators import kinds


class Pricing:
    """A machine's rates and costs, each worked out only if some operator needs it."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self._residencies = machine, dict[int, Residency]()

    @cached_property
    def rates(self) -> Rates:
        return Rates(self.machine)

    @cached_property
    def costs(self) -> Costs:
        return Costs(self.machine)

    def kept(self, footprint: kinds.Footprint | None) -> Residency:
        if id(footprint) not in self._residencies:
            self._residencies[id(footprint)] = residency(self.machine, footprint)
        return self._residencies[id(footprint)]


def interlude_stage(
    pricing: Pricing, operator: kinds.Interlude | Stage, footprint: kinds.Footprint | None
) -> tuple[Stage, Usage | None]:
    """The resources that it holds are in the usage, or else in its commands."""
    machine, software = pricing.machine, pricing.machine.chip.software
    match operator:
        case Stage():
            return operator, None
        case kinds.Launch(sequences):
            step_us = 0.0 if sequences is None else software.step_us + software.sequence_us * sequences
            return host_stage(software.launch_us + step_us), None
        case kinds.HostCopy(size_bytes, to_device):
            copy = _host_copy(pricing, size_bytes)
            return Stage(upload=copy) if to_device else Stage(download=copy), None
        case kinds.Overhead("layer"):
            return Stage(compute=_wait(software.layer_us)), None
        case kinds.Overhead():
            return Stage(decide=_wait(software.operator_us)), None
        case kinds.Collective():
            return devices.in_step(machine.chip, operator), None
        case kinds.ExpertExchange():
            memory = pricing.rates.dram_cost("memory_efficiency", "bf16")
            return devices.expert_exchange(machine.chip, operator, 0.0 if memory is None else memory.ns_per_byte), None
        case kinds.Recurrence():
            return pricing.costs.operator(unshaped.recurrence_demand(pricing.rates, pricing.kept(footprint), operator))
        case kinds.DieSum(size_bytes):
            exchange, usage = pricing.costs.all_reduce(size_bytes)
            return Stage(exchange=exchange), usage
        case kinds.Elementwise():
            return pricing.costs.operator(unshaped.elementwise_demand(pricing.rates, pricing.kept(footprint), operator))
        case kinds.Gather():
            return pricing.costs.operator(unshaped.gather_demand(pricing.rates, pricing.kept(footprint), operator))


def _wait(time_us: Array) -> Command:
    return Command(time_us * 1e3, {"latency": time_us * 1e3})


def _host_copy(pricing: Pricing, size_bytes: Scalar) -> Command | None:
    """Between the host's memory and the device's: one transfer's wait, and the bytes at the host link's rate."""
    if (link := pricing.machine.chip.link) is None:
        return None
    link_ns = size_bytes / (link.bandwidth_gb_s if link.host_gb_s is None else link.host_gb_s)
    memory = pricing.rates.dram_cost("memory_efficiency", "bf16")
    wait_ns = 0.0 if memory is None else memory.wait_ns
    return Command(wait_ns + link_ns, {"link": link_ns, "latency": wait_ns})
