"""`predict`: the one function that explaining differentiates and sweeping maps."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.core.bounds import traced_in_bounds
from perfmodel.core.errors import InputError
from perfmodel.core.numerics import Scalar, larger, multiply_add, smaller
from perfmodel.core.presentable import Presentable
from perfmodel.engine.budget_metrics import budget_metrics
from perfmodel.engine.commands import COMMAND_KINDS, RESOURCES, CommandKind
from perfmodel.engine.run import Run, run_program
from perfmodel.engine.schedule import Placed
from perfmodel.hardware.chip import Chip, as_it_performs
from perfmodel.hardware.totals import memory_capacity_bytes
from perfmodel.operators.program import Program, Workload
from perfmodel.operators.reserve import NO_RESERVE
from perfmodel.tape.function import Taped

LEAST_THROTTLED_SHARE = 0.01
"""Of the time, which the power limit must add to count as the bottleneck."""


class Prediction(Presentable, eqx.Module):
    """The result of `predict`, as a pytree of arrays. Its table and its plot show where the time goes."""

    time_s: Array
    """From the launch of the call until all dies are done."""
    fits: Array
    """False if a traced value is out of bounds, or if memory is short: the time is then that with enough of it."""
    utilization: dict[str, Array]
    """The share of the time for which each resource is held, padding and protocol losses included."""
    metrics: dict[str, Array]
    """The workload's other figures, such as `tokens_per_s` and `cost_usd`. Each is also an attribute."""
    breakdown: dict[str, dict[str, Array]]
    """For each of `area_mm2`, `power_w` and `cost_usd` that the chip has, the parts that sum to it."""
    _bottleneck_index: Array
    _operator_times_s: Array
    _roofline_s: Array
    _operators: tuple[str, ...] = eqx.field(static=True)

    @property
    def bottleneck(self) -> Any:
        """The name of the resource held longest; an array of names after `vmap`. Not available under `jit`."""
        names = np.array(list(RESOURCES))[np.asarray(self._bottleneck_index)]
        return names if names.ndim else str(names)

    @property
    def buildable(self) -> Array:
        """Whether the chip is within every limit of manufacture. One without [area] has none."""
        return self.metrics.get("build_share", jnp.zeros_like(self.time_s)) <= 1

    @property
    def time_by_operator_s(self) -> dict[str, Array]:
        """What each operator adds to `time_s`, over all its repeats."""
        times_s: dict[str, Array] = {}
        for index, name in enumerate(self._operators):
            times_s[name] = times_s.get(name, 0) + self._operator_times_s[..., index]
        return times_s

    def __getattr__(self, name: str) -> Array:
        try:
            return self.__dict__["metrics"][name]
        except KeyError:
            raise AttributeError(f"this prediction has no {name!r}") from None


def predict(chip: Chip, workload: Workload) -> Prediction:
    """Return how long `workload` takes on `chip`, and why."""
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((chip, workload))):
        with jax.core.eval_context():  # the result is concrete even while the caller is being traced
            return jax.device_put(predict_on_host(chip, workload))
    prediction = predict_trusted(chip, workload)
    return dataclasses.replace(prediction, fits=prediction.fits & traced_in_bounds(chip, workload))


def _predict(chip: Chip, workload: Workload) -> Prediction:
    for path, leaf in jax.tree.leaves_with_path({"chip": chip, "workload": workload}):
        if jnp.ndim(leaf) and not (name := jax.tree_util.keystr(path, simple=True, separator=".")).startswith(
            "workload.geometry."
        ):
            raise InputError(f"{name} is an array, but predict takes one design. Map it over many with jax.vmap.")
    performing = as_it_performs(chip)
    program = workload.lower(performing)
    run = run_program(performing, program)
    time_s, per_ns = run.time_ns * 1e-9, 1 / larger(run.time_ns, 1e-6)
    busy_ns = {resource: run.busy_ns[resource] for resource in RESOURCES if resource in run.busy_ns}
    metrics = {name: amount * (per_ns * 1e9) for name, amount in program.rates.items()} | _stated_metrics(run)
    fits = jnp.asarray(run.findings.valid)
    if chip.d2d is None:
        fits &= chip.dies <= 1
    metrics |= {f"{name}_busy_share": held_ns * per_ns for name, held_ns in run.cache_busy_ns.items()}
    if run.kernels is not None or ("dram" in busy_ns and program.fills_dram):
        metrics["dram_bytes"] = chip.dies * run.dram_bytes
        copied_bytes = 0.0 if run.usage is None else smaller(run.usage.copied_bytes, program.most_copied_bytes)
        metrics["memory_needed_bytes"] = needed_bytes = multiply_add(run.findings.memory_bytes, 1.0, copied_bytes)
        available_bytes = capacity_bytes = memory_capacity_bytes(performing)
        if (reserve := workload.reserve(performing)) is not NO_RESERVE:
            available_bytes = reserve.available_bytes(capacity_bytes)
            metrics["memory_reserved_bytes"] = capacity_bytes - available_bytes
        fits &= needed_bytes <= available_bytes
    # Fixed waits on different queues can overlap, so their sum alone may pass the time.
    utilization = {resource: smaller(held_ns * per_ns, 1.0) for resource, held_ns in busy_ns.items()}
    if chip.compute is not None:
        metrics["sustained_clock_ghz"] = chip.compute.clock_ghz * _clock_share(run)
    matrix_ops_per_ns = None if run.usage is None else run.usage.matrix_ops * per_ns
    totals, parts = budget_metrics(chip, program, time_s, utilization, metrics, matrix_ops_per_ns)
    metrics |= totals
    if "power" in busy_ns:
        busy_ns["power"] = jnp.where(_is_throttled(run), busy_ns["power"], 0.0)

    return Prediction(
        time_s=time_s,
        fits=fits,
        utilization=utilization,
        metrics={name: jnp.asarray(value, dtype=time_s.dtype) for name, value in metrics.items()},
        breakdown=jax.tree.map(lambda each: jnp.asarray(each, dtype=time_s.dtype), parts),
        _bottleneck_index=longest_held(busy_ns),
        _operator_times_s=_operator_times_ns(program, run) * 1e-9,
        _roofline_s=jnp.asarray(run.findings.roofline_ns * 1e-9, dtype=time_s.dtype),
        _operators=tuple(step.name for step in run.steps),
    )


predict_trusted = jax.jit(_predict)
"""`predict` without its test of traced values, for those of a study or a table, which were checked when read."""
TAPED = Taped(predict_trusted)


def predict_on_host(chip: Chip, workload: Workload) -> Prediction:
    """`predict` for concrete arguments, with NumPy arrays as its results."""
    return TAPED(chip, workload.as_if_given())


def _stated_metrics(run: Run) -> dict[str, Scalar]:
    """A program states them for the chip's own clock. Those that count cycles hold at a slower one too."""
    metrics = dict(run.findings.metrics)
    if run.slowdown is not None:
        metrics |= {name: each / run.slowdown for name, each in metrics.items() if name.endswith("_busy_share")}
        metrics |= {name: each * run.slowdown for name, each in metrics.items() if name.endswith("_ns")}
    return metrics


def _is_throttled(run: Run) -> Scalar:
    """A power limit that slows next to nothing is no bottleneck, though every kernel draws on it."""
    if run.slowdown is not None:
        return run.slowdown > 1
    return run.usage is not None and run.usage.throttled_ns > LEAST_THROTTLED_SHARE * run.time_ns


def _clock_share(run: Run) -> Scalar:
    """The mean over the cycles in which the cores work: what the power limit adds to those is a slower clock."""
    if run.slowdown is not None:
        return 1 / run.slowdown
    if run.usage is None or "power" not in run.busy_ns:
        return 1.0
    working_ns = run.usage.matrix_ns + run.usage.vector_ns + run.usage.wait_ns + 1e-6
    return working_ns / (working_ns + run.usage.throttled_ns)


def _operator_times_ns(program: Program, run: Run) -> Array:
    repeats = [block.repeats * calls for block, (_, calls) in zip(program.blocks, run.calls, strict=True)]
    repeats[0] -= run.hidden_repeats
    return run.added_ns() * run.stretch * jnp.asarray(repeats)[np.array([step.block for step in run.steps])]


def longest_held(busy_ns: dict[str, Scalar]) -> Array:
    """An argmax over `RESOURCES` as a chain of selections, which fuses under `vmap` where a reduction does not."""
    index, longest_ns = jnp.zeros((), jnp.int32), jnp.zeros(())
    for resource, held_ns in busy_ns.items():
        index = jnp.where(held_ns > longest_ns, list(RESOURCES).index(resource), index)
        longest_ns = larger(longest_ns, held_ns)
    return index


def command_busy_s(chip: Chip, workload: Workload, kind: str) -> Array:
    """Return how long one kind of command runs in the schedule, as a profiler's trace would show it."""
    program = workload.lower(performing := as_it_performs(chip))
    run = run_program(performing, program)

    def busy_ns(placed: Placed) -> Array:
        spans = (
            end - start for role, (start, end) in placed.spans_ns.items() if COMMAND_KINDS[role] == CommandKind(kind)
        )
        return jnp.asarray(sum(spans, jnp.zeros_like(placed.added_ns)))

    steps_ns = run.of_steps(busy_ns)
    repeats = [block.repeats * calls for block, (_, calls) in zip(program.blocks, run.calls, strict=True)]
    return (steps_ns * jnp.asarray(repeats)[np.array([step.block for step in run.steps])]).sum() * run.stretch * 1e-9
