"""One scan over all of a program's kernels, which maps, costs and schedules each in turn."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.core.numerics import Scalar, indicator, is_zero, largest_element, multiply_add
from perfmodel.engine.auxiliaries import MachineRates
from perfmodel.engine.commands import Command, Stage
from perfmodel.engine.cost.kernels import Usage
from perfmodel.engine.demand import Demand
from perfmodel.engine.mappers import attention, contraction, counted, graph_kernels
from perfmodel.engine.mappers.rates import Rates
from perfmodel.engine.residency import residency
from perfmodel.engine.schedule import Placed, Queues, place
from perfmodel.operators import kinds
from perfmodel.operators.graph_kernels import KernelRows, KernelTable
from perfmodel.operators.table import RecordTable, entry


class Row(NamedTuple):
    kernel: kinds.Kernel
    footprint: kinds.Footprint | None
    repeats: Scalar
    gap_ns: Scalar
    """The interludes since the kernel before, under which its weights may be fetched."""
    opens_block: bool
    needs: tuple[int, ...] | None
    """The earlier rows whose results it waits for; None for all of them."""


class Scanned(NamedTuple):
    time_ns: Array
    usage: Usage
    """Both are for all repeats, without the interludes."""
    placed: Placed
    """Arrays over the rows, for one repeat. Times count from the end of the kernel before, or with dependencies from
    the start of the block."""


class _Mapper(NamedTuple):
    bind: Callable[..., Any]
    demands: Callable[[Rates, Any], list[Demand]]
    """One for each way of mapping the kernel."""


class _Place(NamedTuple):
    repeats: Scalar
    gap_ns: Scalar
    continues: float


def scan_kernels(pricing: MachineRates, rows: Sequence[Row]) -> Scanned:
    """Each block starts with empty buffers.

    The commonest kind of kernel is mapped inside the scan. The others are costed first, by a scan for each kind, and
    only scheduled in it: a `lax.switch` between kinds would double the cost of the backward pass.
    """
    costs, by_kind = pricing.costs, dict[_Mapper, list[int]]()  # before the scan, as its values outlive that
    for number, row in enumerate(rows):
        by_kind.setdefault(_mapper(row.kernel), []).append(number)
    (mapper, numbers), *others = sorted(by_kind.items(), key=lambda each: -len(each[1]))
    bound = RecordTable([_bound(pricing, mapper, rows[each]) for each in numbers], numbers, len(rows))
    usage, stages = Usage((0.0,) * len(costs.machine.levels)), dict[int, Stage]()
    for other_mapper, other_numbers in others:
        usage, own = _costed_first(pricing, other_mapper, [rows[each] for each in other_numbers], usage)
        stages |= zip(other_numbers, own, strict=True)
    ready = RecordTable(list(stages.values()), list(stages), len(rows)) if stages else None
    mapped_here = RecordTable([float(number not in stages) for number in range(len(rows))], range(len(rows)), len(rows))
    places = RecordTable(
        [_Place(row.repeats, row.gap_ns, float(not row.opens_block)) for row in rows], range(len(rows)), len(rows)
    )

    def costed(row: Array) -> tuple[Stage, Usage, Scalar]:
        stage, used = _costed(pricing, mapper, bound.at(row))
        if ready is not None:
            stage = _either(jnp.asarray(mapped_here.at(row) > 0), stage, ready.at(row))
        return stage, used, mapped_here.at(row)

    return _scan(costed, places.at, len(rows), _needs(rows), 0.0, usage)


def scan_table(pricing: MachineRates, table: KernelTable, footprint: kinds.Footprint | None) -> Scanned:
    """Scan a graph's kernels, a kind at a time. Like ones are costed once, wherever they stand, so each starts with
    empty buffers.
    """
    scanned, parts = Scanned(jnp.zeros(()), Usage((0.0,) * len(pricing.costs.machine.levels)), None), list[Any]()  # type: ignore[arg-type]
    kept = pricing.kept(footprint)
    copies = graph_kernels.Copies(table.copies_fit, kept)
    if footprint is not None and pricing.machine.exchange is not None:
        on_every_die = footprint._replace(lasting_bytes=footprint.lasting_bytes * pricing.machine.chip.dies)
        copies = copies._replace(kept=residency(pricing.machine, on_every_die))

    def costed(rows: KernelRows, dtype: str, row: Array) -> tuple[Stage, Usage, Scalar]:
        demands = graph_kernels.demands(pricing.rates, kept, copies, dtype, rows.at(row, table.batch))
        return *_fastest(pricing, demands), 1.0

    def alone(rows: KernelRows, row: Array) -> _Place:
        return _Place(entry(rows.repeats, row), 0.0, 0.0)

    for label, rows in sorted(table.rows.items()):
        graph_kernels.look_up_rates(pricing.rates, dtype := label.split()[-1])
        scanned = _scan(partial(costed, rows, dtype), partial(alone, rows), len(rows.repeats), None, *scanned[:2])
        parts.append(scanned.placed)
    return scanned._replace(placed=jax.tree.map(lambda *columns: jnp.concatenate(columns), *parts))


def _scan(
    costed: Callable[[Array], tuple[Stage, Usage, Scalar]],
    place_of: Callable[[Array], _Place],
    length: int,
    needs: np.ndarray | None,
    time_ns: Scalar,
    usage: Usage,
) -> Scanned:
    """Schedule each row in turn, and add it to the totals. `costed` also says whether its usage is still to count."""

    def step(carry: tuple[Any, Array, Usage, Any], row: Array) -> tuple[Any, Placed]:
        (queues, time_ns, usage, done_ns), (repeats, gap_ns, continues) = carry, place_of(row)
        stage, used, counts = costed(row)
        usage = _added(usage, repeats * counts, used)
        if needs is not None:
            placed, queues = place(stage, largest_element(done_ns[jnp.asarray(needs)[row]]), queues)
            done_ns = done_ns.at[row].set(placed.done_ns)
        elif is_zero(continues):
            placed, _ = place(stage, gap_ns, Queues(all_done_ns=gap_ns))
        else:
            # Times count from the end of the kernel before, so only the memory's queue is carried.
            placed, after = place(stage, gap_ns, Queues(queues * continues, 0.0, 0.0, gap_ns))
            queues = after.memory_ns - after.all_done_ns
        usage = usage._replace(throttled_ns=multiply_add(usage.throttled_ns, repeats, placed.throttled_ns))
        return (queues, time_ns + repeats * placed.added_ns, usage, done_ns), placed

    queues, done_ns = (0.0, None) if needs is None else (Queues(), np.zeros(length + 1))
    (_, total_ns, usage, _), placed = _scan_rows(step, (queues, time_ns, usage, done_ns), length)
    return Scanned(total_ns, usage, placed)


def _scan_rows(step: Callable[[Any, Array], tuple[Any, Any]], start: Any, length: int) -> tuple[Any, Any]:
    """Over the rows' numbers. The backward pass works a row out again, which is cheaper than storing it."""

    def body(carry: Any, row: Array) -> tuple[Any, Any]:
        return jax.tree.map(_floats, step(carry, row))

    start = jax.tree.map(_floats, start)
    if length == 1:
        carry, result = body(start, jnp.zeros((), int))
        return carry, jax.tree.map(lambda each: each[None], result)
    return jax.lax.scan(jax.checkpoint(body, prevent_cse=False), start, np.arange(length))


def _floats(value: Scalar) -> Array:
    return jnp.asarray(value, float)


def _mapper(kernel: kinds.Kernel) -> _Mapper:
    if isinstance(kernel, kinds.Attention):
        return _Mapper(attention.bind, attention.decode_demands if kernel.decoding else attention.prefill_demands)
    module = contraction if isinstance(kernel, kinds.Contraction) else counted
    return _Mapper(module.bind, module.demands)


def _bound(pricing: MachineRates, mapper: _Mapper, row: Row) -> Any:
    return mapper.bind(pricing.rates, pricing.kept(row.footprint), row.kernel)


def _costed(pricing: MachineRates, mapper: _Mapper, bound: Any) -> tuple[Stage, Usage]:
    return _fastest(pricing, mapper.demands(pricing.rates, bound))


def _fastest(pricing: MachineRates, demands: Sequence[Demand]) -> tuple[Stage, Usage]:
    """Cost each way of mapping a kernel, and return the one that takes least time by itself. The first wins a tie."""
    best, *others = (_costed_demand(pricing, each) for each in demands)
    for other in others:
        best_ns, other_ns = (place(stage, 0.0, Queues())[0].added_ns for stage, _ in (best, other))
        best = _either(jnp.asarray(best_ns <= other_ns), best, other)
    return best


def _costed_demand(pricing: MachineRates, demand: Demand) -> tuple[Stage, Usage]:
    """A kernel's commands, with the exchange between the dies that follows it."""
    stage, usage = pricing.costs.operator(demand)
    exchange, sent = pricing.costs.all_reduce(demand.exchange_bytes, indicator(demand.exchange_bytes))
    if is_zero(demand.exchange_bytes):
        return stage._replace(exchange=exchange and Command(0.0)), usage
    usage = usage._replace(wait_ns=usage.wait_ns + sent.wait_ns, sent_bytes=sent.sent_bytes)
    return stage._replace(exchange=exchange), usage


def _costed_first(
    pricing: MachineRates, mapper: _Mapper, rows: Sequence[Row], usage: Usage
) -> tuple[Usage, list[Stage]]:
    """The rows' stages, and `usage` with theirs added. A kernel that stands in several rows is costed once."""
    keys, distinct = [(id(row.kernel), id(row.footprint)) for row in rows], dict[tuple[int, int], Row]()
    for key, row in zip(keys, rows, strict=True):
        distinct[key] = row._replace(repeats=distinct[key].repeats + row.repeats) if key in distinct else row
    usage, stages = _costed_each(pricing, mapper, list(distinct.values()), usage)
    stage_of = dict(zip(distinct, stages, strict=True))
    return usage, [stage_of[key] for key in keys]


def _costed_each(
    pricing: MachineRates, mapper: _Mapper, rows: Sequence[Row], usage: Usage
) -> tuple[Usage, list[Stage]]:
    if len(rows) == 1:
        stage, used = _costed(pricing, mapper, _bound(pricing, mapper, rows[0]))
        return _added(usage, rows[0].repeats, used), [stage]
    table = RecordTable([(_bound(pricing, mapper, row), row.repeats) for row in rows], range(len(rows)), len(rows))

    def step(usage: Usage, row: Array) -> tuple[Usage, Stage]:
        bound, repeats = table.at(row)
        stage, used = _costed(pricing, mapper, bound)
        return _added(usage, repeats, used), stage

    usage, stacked = _scan_rows(step, usage, len(rows))
    columns, structure = jax.tree.flatten(stacked)
    return usage, [jax.tree.unflatten(structure, values) for values in zip(*map(jnp.unstack, columns), strict=True)]


def _added(usage: Usage, repeats: Scalar, used: Usage) -> Usage:
    return jax.tree.map(lambda total, amount: multiply_add(total, repeats, amount), usage, used)


def _either(is_first: Array, first: Any, second: Any) -> Any:
    return jax.tree.map(lambda one, other: one if one is other else jnp.where(is_first, one, other), first, second)


def _needs(rows: Sequence[Row]) -> np.ndarray | None:
    """Rows by their dependencies, padded with the index of a slot that stays at time zero."""
    if all(row.needs is None for row in rows):
        return None
    listed = [row.needs or () for row in rows]
    needs = np.full((len(rows), max(1, *map(len, listed))), len(rows), np.int32)
    for padded, own in zip(needs, listed, strict=True):
        padded[: len(own)] = own
    return needs
