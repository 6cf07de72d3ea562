"""A study: chips to vary, the work that they run, and a goal."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from perfmodel.core.fields import specs
from perfmodel.core.numerics import larger, largest
from perfmodel.engine.commands import RESOURCES
from perfmodel.engine.prediction import Prediction, longest_held, predict_trusted
from perfmodel.hardware.chip import Chip
from perfmodel.hardware.standards import within_standards
from perfmodel.operators.program import Workload
from perfmodel.studies.designs.derive_table import Derivation
from perfmodel.studies.designs.expression import Expression, round_up
from perfmodel.studies.designs.goal import Goal
from perfmodel.studies.designs.layout import axes_of_results
from perfmodel.studies.designs.space import WORKLOAD_PREFIX, Axis
from perfmodel.tape.function import Taped

VERDICTS = ("fits", "within_standards", "bottleneck")
"""What an outcome has beside its numbers."""
_SUMS = ("time_s", "energy_j", "dram_bytes")
_RATES = (
    "power_w",
    "usd_per_hour",
    "tokens_per_s",
    "samples_per_s",
    "requests_per_s",
    "tflops",
    "bandwidth_gb_s",
    "throughput_gop_s",
    "bytes_per_cycle",
)


class Job(NamedTuple):
    workload: Workload
    label: str = ""
    weight: float = 1.0
    """How often it runs."""

    def own(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Its arguments among `values`: `workload.NAME` is for every job with one, `workload.LABEL.NAME` for one."""
        return own_arguments(values, self.label, specs(self.workload))

    def steps_in_a_run(self, result: Prediction) -> Any:
        """Return how many times its `time_s` one run takes. A server's clients also wait to be admitted."""
        if "requests_per_s" not in result.metrics:
            return 1.0
        clients = getattr(self.workload, "concurrency", None)
        return (1.0 if clients is None else clients) / larger(result.tokens_per_s * result.time_s, 1e-30)

    def following(self, paths: Iterable[str]) -> dict[str, frozenset[str]]:
        """Its defaults that follow some of these numeric paths, each with those that it follows."""
        names = [name for name in sorted(self.workload.left_out) if isinstance(getattr(self.workload, name), Array)]

        def defaults(values: Mapping[str, Array]) -> list[Array]:
            changed = self.workload.replace_trusted(self.own(values))
            return [getattr(changed, name) for name in names]

        followed = axes_of_results(defaults, list(paths)) if names else []
        return {name: each for name, each in zip(names, followed, strict=True) if each}


def own_arguments(values: Mapping[str, Any], label: str, names: Any) -> dict[str, Any]:
    prefixes = WORKLOAD_PREFIX, f"{WORKLOAD_PREFIX}{label}."
    return {name: values[prefix + name] for prefix in prefixes for name in names if prefix + name in values}


@dataclass(frozen=True)
class Variant:
    """One combination of the choices that are not numbers. Each is compiled on its own."""

    chip: Chip
    jobs: tuple[Job, ...]
    choices: Mapping[str, str]
    derived: Mapping[str, Derivation] = field(default_factory=dict)
    """Each after those that it needs."""
    formulas: Mapping[str, Expression] = field(default_factory=dict)
    """The goal's expressions."""

    def parameters(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Every number of the chip and the workloads by its path, with `values` laid over them."""
        found: dict[str, Any] = dict(self.chip.parameters())
        for job in reversed(self.jobs):
            changed = job.workload.replace_trusted(given := job.own(values))
            own = {name: getattr(changed, name) for name in specs(changed)} | given
            numbers = {name: value for name, value in own.items() if not isinstance(value, str | None)}
            for prefix in (WORKLOAD_PREFIX, f"{WORKLOAD_PREFIX}{job.label}."):
                found |= {prefix + name: value for name, value in numbers.items()}
        return found | dict(values)

    def completed(self, values: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
        """`values` with the derived parameters, and whether those all lie within their bounds.

        A count is rounded up. A derived parameter that `values` gives as a number, and not as NaN, keeps that.
        """
        values, valid = dict(values), jnp.asarray(True)
        for path, (expression, spec) in self.derived.items():
            value = expression(self.parameters(values))
            value = round_up(value) if spec.is_count else value
            value = jnp.where(jnp.isnan(values[path]), value, values[path]) if path in values else value
            inside = (spec.rounded_bounds[0] <= value) & (value <= spec.rounded_bounds[1])
            values[path], valid = (
                jnp.where(inside, value, jnp.clip(jnp.nan_to_num(value), spec.low, spec.high)),
                valid & inside,
            )
        return values, valid

    def design(self, values: Mapping[str, Any]) -> tuple[Chip, list[Workload]]:
        """The chip and the workloads at one point, whose derived parameters are among `values`."""
        chip = self.chip.replace({path: each for path, each in values.items() if not path.startswith(WORKLOAD_PREFIX)})
        return chip, [job.workload.replace(own) if (own := job.own(values)) else job.workload for job in self.jobs]

    def outcome(self, values: Mapping[str, Any]) -> dict[str, Array]:
        """The metrics, the derived parameters, the goal's expressions and the `VERDICTS` at one point."""
        values, valid = self.completed(values)
        chip, workloads = self.design(values)
        found = self._joined([predict_trusted(chip, workload) for workload in workloads])
        found |= {path: values[path] for path in self.derived}
        if self.formulas:
            named = self.parameters(values) | found
            found |= {text: formula(named) for text, formula in self.formulas.items()}
        return found | {"fits": found["fits"] & valid, "within_standards": jnp.asarray(within_standards(chip))}

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets the study without the tapes that were made here."""
        return {name: value for name, value in vars(self).items() if name != "on_tape"}

    @cached_property
    def on_tape(self) -> Taped:
        """`outcome` for concrete values, with nothing to compile."""
        return Taped(self.outcome)

    def _joined(self, results: list[Prediction]) -> dict[str, Array]:
        """Of several jobs, times and energies add by weight, rates are means over time, and the rest the largest.

        A server counts by its throughput: one run of it is a token for each of the clients that the study states.
        """
        if len(results) == 1 and self.jobs[0].weight == 1:
            return outcome_columns(results[0])
        columns = list(map(outcome_columns, results))
        runs = [job.weight * job.steps_in_a_run(result) for job, result in zip(self.jobs, results, strict=True)]
        times_s = [each * result.time_s for each, result in zip(runs, results, strict=True)]
        joined: dict[str, Any] = {}
        for name in ["time_s", *(name for name in results[0].metrics if all(name in each for each in columns))]:
            amounts = [each[name] for each in columns]
            if name in _SUMS:
                joined[name] = sum(map(jnp.multiply, runs, amounts))
            elif name in _RATES:
                joined[name] = sum(map(jnp.multiply, times_s, amounts)) / larger(sum(times_s), 1e-30)
            else:
                joined[name] = largest(*amounts)
        held_s: dict[str, Any] = {}
        for job, result, time_s in zip(self.jobs, results, times_s, strict=True):
            own = {"time_s": result.time_s, **result.metrics}
            joined |= {f"{job.label}.{name}": value for name, value in own.items()}
            for resource, share in result.utilization.items():
                if resource == "power":  # it counts only for the work that it limits
                    share = share * (result._bottleneck_index == list(RESOURCES).index(resource))
                held_s[resource] = held_s.get(resource, 0.0) + share * time_s
        return joined | {"fits": jnp.stack([each.fits for each in results]).all(), "bottleneck": longest_held(held_s)}


def outcome_columns(result: Prediction) -> dict[str, Array]:
    """`bottleneck` is an index into `RESOURCES`."""
    return {"time_s": result.time_s, **result.metrics, "fits": result.fits, "bottleneck": result._bottleneck_index}


@dataclass(frozen=True)
class Study:
    chip: Chip
    """As it is, before anything is varied or derived."""
    variants: tuple[Variant, ...]
    axes: Mapping[str, Axis]
    """The numeric ones."""
    goal: Goal
    metrics: tuple[str, ...]
    """Those that every variant has, and then the derived parameters and the goal's expressions."""
    steps: Mapping[str, int]
    """Of the ranges that state them, for a full grid."""
    sample: tuple[int, int] | None = None
    """Points and seed, in place of the grid."""
    keep: str = "all"
    place: str = "study"
    work_tables: tuple[Mapping[str, Any], ...] = ()
    """The workloads as they were given, in plain values."""
    beside: Path = Path()
    """The folder from which their files' paths start."""

    @property
    def derived(self) -> list[str]:
        return list(self.variants[0].derived)

    def variant_of(self, design: Mapping[str, Any]) -> Variant:
        return next(each for each in self.variants if each.choices.items() <= design.items())

    @property
    def choices(self) -> dict[str, list[str]]:
        return {
            path: list(dict.fromkeys(each.choices[path] for each in self.variants)) for path in self.variants[0].choices
        }
