"""One scan over all of a program's kernels, which maps, costs and schedules each in turn."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.components.numerics import Scalar, indicator, is_zero, largest_element, plus
from perfmodel.engine.cost import Usage
from perfmodel.engine.demand import Demand
from perfmodel.engine.interludes import Pricing
from perfmodel.engine.mapper import attention, contraction, unshaped
from perfmodel.engine.mapper.rates import Rates
from perfmodel.engine.program import Command, Stage
from perfmodel.engine.schedule import Placed, Queues, place
from perfmodel.operators import kinds
from perfmodel.operators.table import Table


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


def scan_kernels(pricing: Pricing, rows: Sequence[Row]) -> Scanned:
    """Each block starts with empty buffers.

    The commonest kind of kernel is mapped inside the scan. The others are costed first, by a scan for each kind, and
    only scheduled in it: a `lax.switch` between kinds would double the cost of the backward pass.
    """
    costs, by_kind = pricing.costs, dict[_Mapper, list[int]]()  # before the scan, as its values outlive that
    for number, row in enumerate(rows):
        by_kind.setdefault(_mapper(row.kernel), []).append(number)
    (mapper, numbers), *others = sorted(by_kind.items(), key=lambda each: -len(each[1]))
    bound = Table([_bound(pricing, mapper, rows[each]) for each in numbers], numbers, len(rows))
    usage, stages = Usage((0.0,) * len(costs.machine.levels)), dict[int, Stage]()
    for other_mapper, other_numbers in others:
        usage, costed = _costed_first(pricing, other_mapper, [rows[each] for each in other_numbers], usage)
        stages |= zip(other_numbers, costed, strict=True)
    ready = Table(list(stages.values()), list(stages), len(rows)) if stages else None
    mapped_here = Table([float(number not in stages) for number in range(len(rows))], range(len(rows)), len(rows))
    places = Table(
        [_Place(row.repeats, row.gap_ns, float(not row.opens_block)) for row in rows], range(len(rows)), len(rows)
    )
    needs = _needs(rows)

    def step(carry: tuple[Any, Array, Usage, Any], row: Array) -> tuple[Any, Placed]:
        (queues, time_ns, usage, done_ns), (repeats, gap_ns, continues) = carry, places.at(row)
        stage, used = _costed(pricing, mapper, bound.at(row))
        usage = added(usage, repeats * mapped_here.at(row), used)
        if ready is not None:
            stage = _either(jnp.asarray(mapped_here.at(row) > 0), stage, ready.at(row))
        if needs is None:
            # Times count from the end of the kernel before, so only the memory's queue is carried.
            placed, after = place(stage, gap_ns, Queues(queues * continues, 0.0, 0.0, gap_ns))
            queues = after.memory_ns - after.all_done_ns
        else:
            placed, queues = place(stage, largest_element(done_ns[jnp.asarray(needs)[row]]), queues)
            done_ns = done_ns.at[row].set(placed.done_ns)
        usage = usage._replace(throttled_ns=plus(usage.throttled_ns, repeats, placed.throttled_ns))
        return (queues, time_ns + repeats * placed.added_ns, usage, done_ns), placed

    queues, done_ns = (0.0, None) if needs is None else (Queues(), np.zeros(len(rows) + 1))
    (_, time_ns, usage, _), placed = scan_rows(step, (queues, 0.0, usage, done_ns), len(rows))
    return Scanned(time_ns, usage, placed)


def scan_rows(step: Callable[[Any, Array], tuple[Any, Any]], start: Any, length: int) -> tuple[Any, Any]:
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
    module = contraction if isinstance(kernel, kinds.Contraction) else unshaped
    return _Mapper(module.bind, module.demands)


def _bound(pricing: Pricing, mapper: _Mapper, row: Row) -> Any:
    return mapper.bind(pricing.rates, pricing.kept(row.footprint), row.kernel)


def _costed(pricing: Pricing, mapper: _Mapper, bound: Any) -> tuple[Stage, Usage]:
    return fastest(pricing, mapper.demands(pricing.rates, bound))


def fastest(pricing: Pricing, demands: Sequence[Demand]) -> tuple[Stage, Usage]:
    """Cost each way of mapping a kernel, and return the one that takes least time by itself. The first wins a tie."""
    best, *others = (_costed_demand(pricing, each) for each in demands)
    for other in others:
        best_ns, other_ns = (place(stage, 0.0, Queues())[0].added_ns for stage, _ in (best, other))
        best = _either(jnp.asarray(best_ns <= other_ns), best, other)
    return best


def _costed_demand(pricing: Pricing, demand: Demand) -> tuple[Stage, Usage]:
    """A kernel's commands, with the exchange between the dies that follows it."""
    stage, usage = pricing.costs.operator(demand)
    exchange, sent = pricing.costs.all_reduce(demand.exchange_bytes, indicator(demand.exchange_bytes))
    if is_zero(demand.exchange_bytes):
        return stage._replace(exchange=exchange and Command(0.0)), usage
    usage = usage._replace(wait_ns=usage.wait_ns + sent.wait_ns, sent_bytes=sent.sent_bytes)
    return stage._replace(exchange=exchange), usage


def _costed_first(pricing: Pricing, mapper: _Mapper, rows: Sequence[Row], usage: Usage) -> tuple[Usage, list[Stage]]:
    """The rows' stages, and `usage` with theirs added. A kernel that stands in several rows is costed once."""
    keys, distinct = [(id(row.kernel), id(row.footprint)) for row in rows], dict[tuple[int, int], Row]()
    for key, row in zip(keys, rows, strict=True):
        distinct[key] = row._replace(repeats=distinct[key].repeats + row.repeats) if key in distinct else row
    usage, stages = _costed_each(pricing, mapper, list(distinct.values()), usage)
    stage_of = dict(zip(distinct, stages, strict=True))
    return usage, [stage_of[key] for key in keys]


def _costed_each(pricing: Pricing, mapper: _Mapper, rows: Sequence[Row], usage: Usage) -> tuple[Usage, list[Stage]]:
    if len(rows) == 1:
        stage, used = _costed(pricing, mapper, _bound(pricing, mapper, rows[0]))
        return added(usage, rows[0].repeats, used), [stage]
    table = Table([(_bound(pricing, mapper, row), row.repeats) for row in rows], range(len(rows)), len(rows))

    def step(usage: Usage, row: Array) -> tuple[Usage, Stage]:
        bound, repeats = table.at(row)
        stage, used = _costed(pricing, mapper, bound)
        return added(usage, repeats, used), stage

    usage, stacked = scan_rows(step, usage, len(rows))
    columns, structure = jax.tree.flatten(stacked)
    return usage, [jax.tree.unflatten(structure, values) for values in zip(*map(jnp.unstack, columns), strict=True)]


def added(usage: Usage, repeats: Scalar, used: Usage) -> Usage:
    return jax.tree.map(lambda total, amount: plus(total, repeats, amount), usage, used)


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
