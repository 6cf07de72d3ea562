"""Maps operators that have no tiles: a user's own, element-wise work, gathers and recurrences."""

from typing import NamedTuple

from perfmodel.core.dtypes import element_bytes
from perfmodel.core.numerics import Scalar
from perfmodel.engine.demand import Demand
from perfmodel.engine.mappers.rates import Rates, dram_cost_of
from perfmodel.engine.residency import Residency, spilled_bytes
from perfmodel.operators.kinds import CountedOperator, Elementwise, Gather, Recurrence


class CountedInputs(NamedTuple):
    operations: float
    vector_operations: float
    read_bytes: float
    write_bytes: float
    weight_bytes: float
    exchange_bytes: float
    access_bytes: float
    width_bytes: float
    missing_share: Scalar
    remote_share: Scalar
    cycles_per_op: Scalar
    slowdown: Scalar
    energy_share: Scalar


def bind(rates: Rates, kept: Residency, operator: CountedOperator) -> CountedInputs:
    return CountedInputs(
        operator.operations, operator.vector_operations, operator.bytes, operator.write_bytes, operator.weight_bytes,
        operator.exchange_bytes, operator.access_bytes,
        width_bytes=element_bytes(operator.dtype),
        missing_share=kept.missing_share,
        remote_share=kept.remote_share,
        cycles_per_op=rates.cycles_per_op(operator.dtype),
        slowdown=rates.slowdown("compute_efficiency", operator.dtype),
        energy_share=rates.energy_share(operator.dtype),
    )  # fmt: skip


def demands(rates: Rates, row: CountedInputs) -> list[Demand]:
    """The dies take equal shares, and every byte passes each level once."""
    machine, share, dram = rates.machine, rates.per_die, None
    if machine.chip.dram is not None:
        path = machine.memory_path(row.access_bytes)
        dram = dram_cost_of(machine, machine.memory_route(path, rates.software.memory_efficiency, row.width_bytes))
    level_bytes = (row.read_bytes + row.write_bytes + row.weight_bytes * row.remote_share) * share
    demand = Demand(
        level_bytes=(level_bytes,) * len(machine.levels),
        dram=dram,
        matrix_cycles=row.operations * share * rates.per_core * row.cycles_per_op * row.slowdown,
        matrix_ops=row.operations * share * row.energy_share,
        vector_ops=row.vector_operations * share,
        early_bytes=row.weight_bytes * share * row.missing_share,
        read_bytes=row.read_bytes * share,
        write_bytes=row.write_bytes * share,
        exchange_bytes=row.exchange_bytes,
    )
    return [demand]


def elementwise_demand(rates: Rates, kept: Residency, operator: Elementwise) -> Demand:
    far_bytes = spilled_bytes(rates.machine, operator.tensor_bytes, kept.activation_bytes)
    return Demand(
        level_bytes=((operator.inputs + operator.outputs) * operator.tensor_bytes,) * len(rates.machine.levels),
        dram=rates.dram_cost("memory_efficiency", "bf16"),
        vector_ops=operator.vector_ops,
        read_bytes=operator.inputs * far_bytes,
        write_bytes=operator.outputs * far_bytes,
    )


def recurrence_demand(rates: Rates, kept: Residency, operator: Recurrence) -> Demand:
    state_bytes, tensor_bytes, operations = (each * rates.per_die for each in operator[:3])
    far_bytes = spilled_bytes(rates.machine, tensor_bytes / 2, kept.activation_bytes)
    demand = Demand(
        level_bytes=(2 * state_bytes * kept.remote_share + tensor_bytes,) * len(rates.machine.levels),
        dram=rates.dram_cost("memory_efficiency", "bf16"),
        read_bytes=state_bytes * kept.missing_share + far_bytes,
        write_bytes=state_bytes * kept.missing_share + far_bytes,
    )
    if not operator.chunked:
        return demand._replace(vector_ops=operations)
    cycles = operations * rates.per_core * rates.cycles_per_op("bf16") / rates.software.scan_efficiency
    return demand._replace(matrix_cycles=cycles, matrix_ops=operations)


def gather_demand(rates: Rates, kept: Residency, operator: Gather) -> Demand:
    elements = operator.elements * rates.per_die
    size_bytes = elements * element_bytes(operator.dtype)
    return Demand(
        level_bytes=(size_bytes,) * len(rates.machine.levels),
        dram=rates.dram_cost("memory_efficiency", operator.dtype),
        vector_ops=elements,
        read_bytes=size_bytes * kept.missing_share,
    )
