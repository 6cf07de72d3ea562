"""Runs a program on a chip: how long it takes, what each operator adds, and how long each resource is held."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.core.numerics import (
    Scalar,
    indicator,
    is_zero,
    larger,
    largest,
    materialise,
    multiply_add,
    overlapped,
    smaller,
    smooth_max,
)
from perfmodel.engine.auxiliaries import MachineRates, auxiliary_stage
from perfmodel.engine.commands import Stage
from perfmodel.engine.cost.flows import Findings
from perfmodel.engine.cost.kernels import Usage
from perfmodel.engine.cost.throttling import least_program_ns, power_limit_w
from perfmodel.engine.kernel_scan import Row, Scanned, scan_kernels, scan_table
from perfmodel.engine.schedule import Placed, Queues, place
from perfmodel.hardware.chip import Chip, cache_levels
from perfmodel.hardware.machine import Machine
from perfmodel.operators.graph_kernels import TableRow
from perfmodel.operators.kinds import Kernel
from perfmodel.operators.program import OWN_TIME, Call, Program

_NEVER_OVERBOOKED = ("compute", "vector", "transcendental", "power", "host", "link", "network", "latency")
"""One queue holds each of these units and links, each kernel meets the power limit, and waits are no resource."""


class ProgramStep(NamedTuple):
    """One operator of a program. It is a row of the scan, or else one of the distinct interludes."""

    block: int
    name: str
    is_kernel: bool
    position: int


class Run(NamedTuple):
    time_ns: Array
    busy_ns: dict[str, Scalar]
    cache_busy_ns: dict[str, Scalar]
    """For each cache level that kernels pass."""
    dram_bytes: Scalar
    """Of the mean die."""
    usage: Usage | None
    """Of the operators, if the program has any."""
    steps: tuple[ProgramStep, ...]
    kernels: Placed | None
    interludes: list[Placed]
    """Each as if it started at time zero."""
    stretch: Array
    """The factor on every time in `kernels` and `interludes`."""
    calls: list[tuple[int, Scalar]]
    """For each block, the number of its call and how often that is made."""
    hidden_repeats: Scalar
    """How many repeats of the first block run under the call before them."""
    findings: Findings
    """The program's own statements, with what its operators' mappers added."""
    slowdown: Scalar | None = None
    """The part of the stretch that the power limit gives a program without kernels."""

    def added_ns(self) -> Array:
        """What one repeat of each step adds to its block, before the stretch."""
        return self.of_steps(lambda placed: placed.added_ns)

    def of_steps(self, figure: Callable[[Placed], Scalar]) -> Array:
        kernels = jnp.zeros(0) if self.kernels is None else jnp.asarray(figure(self.kernels))
        order = [step.position + (0 if step.is_kernel else len(kernels)) for step in self.steps]
        return jnp.concatenate([kernels, jnp.asarray([figure(each) for each in self.interludes])])[np.array(order)]


class _Auxiliary(NamedTuple):
    stage: Stage
    usage: Usage | None
    findings: Findings
    placed: Placed
    repeats: list[Scalar]
    """Of each place where it stands."""


def run_program(chip: Chip, program: Program) -> Run:
    """Blocks run one after another, and each is worked out once and multiplied by its repeats.

    Commands of different queues can share a resource (a prefetch and an exchange both use the mesh). If that would
    hold one for longer than the program lasts, the whole schedule is stretched to match.
    """
    if program.cores is not None:
        chip = chip.replace({"compute.cores": program.cores})
    pricing, made = MachineRates(Machine(chip, program.placement)), program.calls or (Call(len(program.blocks)),)
    calls = [(number, call.repeats) for number, call in enumerate(made) for _ in range(call.blocks)]
    repeats = [block.repeats * call_repeats for block, (_, call_repeats) in zip(program.blocks, calls, strict=True)]
    steps, rows, interludes = _laid_out(pricing, program, repeats)
    scanned = scan_kernels(pricing, rows) if rows else None
    if program.table is not None:
        scanned = scan_table(pricing, program.table, program.table_footprint)
    time_ns, busy_ns, cache_busy_ns, dram_bytes, usage = _totals(pricing, scanned, interludes)
    run = Run(
        time_ns, busy_ns, cache_busy_ns, dram_bytes, usage, tuple(steps), scanned and scanned.placed,
        [each.placed for each in interludes], jnp.ones(()), calls, 0.0, _findings(program, interludes),
    )  # fmt: skip
    if made[0].queued and chip.dma is not None and chip.dma.queued_calls is not None:
        run = _with_calls_overlapped(run, made[0].repeats, chip.dma.queued_calls)
    shared_ns = (each for name, each in busy_ns.items() if name not in _NEVER_OVERBOOKED)
    length_ns = largest(materialise(run.time_ns), *shared_ns)
    if program.table is not None:  # the host starts each kernel while the device runs those before it
        kernels = sum(each.repeats.sum() for each in program.table.rows.values())
        busy_ns["host"] += kernels * chip.software.host_operator_us * 1e3
        length_ns = smooth_max(length_ns, busy_ns["host"])
    length_ns = _with_others_work(pricing, program, length_ns, busy_ns)
    run = run._replace(time_ns=length_ns, stretch=length_ns / larger(run.time_ns, 1e-6))
    limit_w = power_limit_w(chip)
    run = run if scanned or limit_w is None else _throttled_as_a_whole(chip, limit_w, program, run)
    return run if program.from_calls is None else _with_its_own_findings(program, run, program.from_calls)


def _with_its_own_findings(program: Program, run: Run, from_calls: Callable[..., Mapping[str, Scalar]]) -> Run:
    blocks = np.array([step.block for step in run.steps])
    steps_ns = run.added_ns() * jnp.asarray([block.repeats for block in program.blocks])[blocks] * run.stretch
    calls = np.array([call for call, _ in run.calls])[blocks]
    chosen = [calls == call for call in range(max(len(program.calls), 1))]
    chosen += [chosen[-1] & np.isin([step.name for step in run.steps], program.timed_apart)] * bool(program.timed_apart)
    metrics = dict(from_calls([steps_ns[each].sum() for each in chosen]))
    if (time_ns := metrics.pop(OWN_TIME, None)) is not None:
        run = run._replace(time_ns=jnp.asarray(time_ns), stretch=run.stretch * time_ns / larger(run.time_ns, 1e-6))
    return run._replace(findings=run.findings._replace(metrics={**run.findings.metrics, **metrics}))


def _findings(program: Program, auxiliaries: list[_Auxiliary]) -> Findings:
    """A program that states a roofline has counted all that belongs in it."""
    found = [each.findings for each in auxiliaries]
    return Findings(
        sum((each.roofline_ns for each in found), 0.0) if is_zero(program.roofline_ns) else program.roofline_ns,
        {name: value for each in found for name, value in each.metrics.items()} | dict(program.metrics),
        sum((each.memory_bytes for each in found if not is_zero(each.memory_bytes)), program.memory_bytes),
        functools.reduce(jnp.logical_and, (each.valid for each in found if each.valid is not True), program.valid),
    )


def _with_others_work(pricing: MachineRates, program: Program, length_ns: Array, busy_ns: dict[str, Scalar]) -> Array:
    """Add a pipeline's bubbles, and the collectives that overlap the blocks by `software.training_overlap_exponent`."""
    length_ns, beside_ns = jnp.asarray(multiply_add(length_ns, length_ns, program.idle_share)), jnp.zeros(())
    for sent, repeats in program.beside:
        for command in auxiliary_stage(pricing, sent)[0].commands().values():
            beside_ns += repeats * command.duration_ns
            for name in command.busy_ns.keys() - {"latency"}:
                busy_ns[name] = multiply_add(busy_ns.get(name, 0.0), repeats, command.busy_ns[name])
    exponent = pricing.machine.chip.software.training_overlap_exponent
    return overlapped(length_ns, beside_ns, exponent) if program.beside else length_ns


def _throttled_as_a_whole(chip: Chip, limit_w: Scalar, program: Program, run: Run) -> Run:
    per_ns = 1 / larger(run.time_ns, 1e-6)
    shares = {name: run.findings.metrics.get(f"{name}_busy_share", 0.0) for name in cache_levels(chip)}
    shares |= {name: smaller(held_ns * per_ns, 1.0) for name, held_ns in run.busy_ns.items()}
    dram_gb_s = chip.dies * run.dram_bytes * per_ns if "dram" in shares and program.fills_dram else 0.0
    least_ns = least_program_ns(chip, limit_w, run.time_ns, shares, dram_gb_s)
    slowdown = larger(least_ns * per_ns, 1.0)
    busy_ns = run.busy_ns | {"power": least_ns}
    return run._replace(
        time_ns=run.time_ns * slowdown, busy_ns=busy_ns, stretch=run.stretch * slowdown, slowdown=slowdown
    )


def _laid_out(
    pricing: MachineRates, program: Program, repeats: list[Scalar]
) -> tuple[list[ProgramStep], list[Row], list[_Auxiliary]]:
    """An interlude that stands in several places is costed once, and so is a run of them before a kernel."""
    steps, rows, interludes = list[ProgramStep](), list[Row](), list[_Auxiliary]()
    positions, gaps_ns = dict[tuple[int, int], int](), dict[tuple[int, ...], Scalar]()
    for number, block in enumerate(program.blocks):
        first_row, waiting = len(rows), tuple[int, ...]()
        for name, operator in block.in_order():
            if isinstance(operator, TableRow):
                steps.append(ProgramStep(number, name, True, operator.number))
                continue
            if isinstance(operator, Kernel):
                if waiting not in gaps_ns:
                    gaps_ns[waiting] = sum((interludes[each].placed.added_ns for each in waiting), 0.0)
                own = None if block.dependencies is None else block.dependencies[len(rows) - first_row]
                needs = None if own is None else tuple(first_row + each for each in own)
                steps.append(ProgramStep(number, name, True, len(rows)))
                rows.append(
                    Row(operator, block.footprint, repeats[number], gaps_ns[waiting], len(rows) == first_row, needs)
                )
                waiting = ()
                continue
            position = positions.setdefault((id(operator), id(block.footprint)), len(interludes))
            if position == len(interludes):
                stage, usage, findings = auxiliary_stage(pricing, operator, block.footprint)
                interludes.append(_Auxiliary(stage, usage, findings, place(stage, 0.0, Queues())[0], []))
            interludes[position].repeats.append(repeats[number])
            steps.append(ProgramStep(number, name, False, position))
            waiting += (position,)
    return steps, rows, interludes


def _totals(
    pricing: MachineRates, scanned: Scanned | None, interludes: list[_Auxiliary]
) -> tuple[Array, dict[str, Scalar], dict[str, Scalar], Scalar, Usage | None]:
    time_ns, usage = (jnp.zeros(()), None) if scanned is None else scanned[:2]
    busy_ns = dict[str, Scalar]()
    dram_bytes: Scalar = 0.0

    def hold(busy: Any, repeats: Scalar) -> None:
        busy_ns.update({name: multiply_add(busy_ns.get(name, 0.0), repeats, held_ns) for name, held_ns in busy.items()})

    for stage, own_usage, _, placed, places in interludes:
        repeats = sum(places[1:], places[0])
        time_ns, dram_bytes = time_ns + repeats * placed.added_ns, multiply_add(dram_bytes, repeats, stage.dram_bytes)
        for command in stage.commands().values():
            hold(command.busy_ns, repeats)
        if own_usage is not None:
            usage = jax.tree.map(
                lambda total, own, repeats=repeats: multiply_add(total, repeats, own), usage, own_usage
            )
    if usage is None:
        return time_ns, busy_ns, {}, dram_bytes, None
    hold(pricing.costs.busy_ns(usage, pricing.rates.streaming_path), 1.0)
    return (
        time_ns,
        jax.tree.map(materialise, busy_ns),
        pricing.costs.level_busy_ns(usage),
        dram_bytes + usage.dram_bytes,
        usage,
    )


def _with_calls_overlapped(run: Run, calls: Scalar, queued_calls: Array) -> Run:
    """On a device that accepts several calls at once, the host's part of each runs under the rest of the last."""
    host_ns = sum(run.interludes[step.position].added_ns for step in run.steps if step.block == 0)
    share = indicator(queued_calls - 1) * smaller((run.time_ns / calls - host_ns) / larger(host_ns, 1e-6), 1.0)
    return run._replace(time_ns=run.time_ns - (calls - 1) * share * host_ns, hidden_repeats=(calls - 1) * share)
