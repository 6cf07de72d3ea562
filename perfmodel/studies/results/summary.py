"""What the results of a sweep or an optimisation say about their study."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from perfmodel.core.fields import specs
from perfmodel.core.model_version import MODEL_VERSION
from perfmodel.formats.arguments import arguments_of
from perfmodel.hardware.buildability import unbuildable
from perfmodel.hardware.chip import Chip, figures_of
from perfmodel.hardware.design_choices import PROPERTIES
from perfmodel.hardware.standards import outside_standards
from perfmodel.operators.program import Workload
from perfmodel.software.terms import work_kind_of
from perfmodel.studies.designs.goal_table import describe_goal
from perfmodel.studies.designs.space import WORKLOAD_PREFIX, Axis, Span, some_values
from perfmodel.studies.designs.study import Job, Study
from perfmodel.studies.results.reasons import reasons
from perfmodel.studies.results.single_designs import SingleDesigns
from perfmodel.studies.whatif.context import context

Design = Mapping[str, Any]

SLICE_POINTS = 7


def describe_study(study: Study, axes: Mapping[str, Axis]) -> dict[str, Any]:
    """Everything that decides the rows, as JSON values. Two studies are the same if this is."""
    first = study.variants[0]
    # A model's shape or a list of operators may come from a file that changes under the same name.
    structure = [
        repr(value)
        for variant in study.variants
        for job in variant.jobs
        for name, value in vars(job.workload).items()
        if name not in {*specs(job.workload), "left_out"}
    ]
    structure += [repr(first.chip.floorplan)] if first.chip.floorplan else []
    workloads = [_describe_workload(job, [*axes, *first.derived]) for job in first.jobs]
    described = {
        "parameters": {path: figure.value for path, figure in figures_of(first.chip).items()},
        "workload": workloads[0],
        "workload_sha256": hashlib.sha256(" ".join(structure).encode()).hexdigest(),
        "vary": [*map(list, study.choices.items()), *([path, _describe_axis(axis)] for path, axis in axes.items())],
        "sample": study.sample and dict(zip(("points", "seed"), study.sample, strict=True)),
        "goal": describe_goal(study.goal),
    }
    if first.derived:
        described["derive"] = {path: each.expression.text for path, each in first.derived.items()}
    if len(first.jobs) > 1 or first.jobs[0].weight != 1:
        described["workloads"] = [
            {"label": job.label, "weight": job.weight} | each for job, each in zip(first.jobs, workloads, strict=True)
        ]
    return described


def _describe_workload(job: Job, paths: Sequence[str]) -> dict[str, Any]:
    """A default that follows one of `paths` has no single value, and is left out."""
    following, arguments = job.following(paths), arguments_of(job.workload)
    return {"name": job.workload.name} | {name: value for name, value in arguments.items() if name not in following}


def study_context(
    study: Study,
    axes: Mapping[str, Axis],
    designs: Sequence[Design],
    standard: Design | None,
    also: Sequence[Design] = (),
) -> dict[str, Any]:
    """The inputs, the chip as it is beside the best `designs`, why they win, and what is assumed.

    `standard` is the best design within the standards. The caveats are those of all these, and of those in `also`.
    """
    paths, reported = [*study.axes, *study.derived], [*designs, *([standard] if standard else []), *also]
    first = study.variant_of(designs[0]) if designs else study.variants[0]
    varied = {path: [each[path] for each in reported] for path in paths}
    chip, workloads = _design(study, designs[0]) if designs else (first.chip, [job.workload for job in first.jobs])
    each = [
        context(first.chip, workload, varied | _as_workloads(job.own(varied)))
        for job, workload in zip(first.jobs, workloads, strict=True)
    ]
    stated: dict[str, Any] = each[0] | {"notes": list(dict.fromkeys(note for own in each for note in own["notes"]))}
    stated["notes"] += [
        f"{path} is a property of {PROPERTIES[path]}, so no price holds it back."
        for path in paths
        if path in PROPERTIES
    ]
    stated["model_version"] = MODEL_VERSION
    swept = first.jobs[0].own(varied | study.choices) | first.jobs[0].following(paths)
    stated["arguments"] = {name: value for name, value in stated["arguments"].items() if name not in swept}
    stated["set"] = {path: value for path, value in stated["set"].items() if path not in first.choices}
    if len(each) > 1:
        stated |= {"workload": " + ".join(f"{job.weight:g} x {job.label}" for job in first.jobs), "arguments": {}}
    kinds, moved = {None, *(job.workload.work_kind for job in first.jobs)}, set(paths)
    stated["assumptions"] = [
        {"path": path, "value": figure.value, "range": list(figure.range), "source": figure.source, "note": figure.note}
        for path, figure in figures_of(first.chip).items()
        if figure.range and figure.source != "published" and path not in moved and work_kind_of(path) in kinds
    ]
    if study.goal.confidence is not None:
        tightened = (each for each in study.goal.enforced if each.tightened is not None)
        stated["margins"] = [
            {"metric": each.metric, "at_most" if each.upper else "at_least": each.value, "held_to": each.tightened}
            for each in tightened
        ]
    baseline = (single := SingleDesigns(study)).baseline(axes)
    stated |= {"baseline": baseline, "reasons": reasons(single, designs, baseline), "best_within_standards": standard}
    if not designs:
        return stated | {"flags": []}
    return stated | {
        "sensitivity": _sensitivity(single, designs[0]),
        "buildable": designs[0]["buildable"],
        "flags": unbuildable(chip) + outside_standards(chip),
    }


def _design(study: Study, design: Design) -> tuple[Chip, list[Workload]]:
    return study.variant_of(design).design({path: design[path] for path in (*study.axes, *study.derived)})


def _as_workloads(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {WORKLOAD_PREFIX + name: value for name, value in arguments.items()}


def _sensitivity(single: SingleDesigns, best: Design) -> dict[str, Any]:
    """The first objective as each axis alone moves from the best design over its range."""
    study, variant = single.study, single.study.variant_of(best)
    metric, values, slices = study.goal.objectives[0].metric, {path: best[path] for path in study.axes}, {}
    for path, axis in study.axes.items():
        along = np.unique(some_values(axis))
        spread = along[np.unique(np.linspace(0, len(along) - 1, SLICE_POINTS).round().astype(int))]
        slices[path] = [
            {"value": design[path]} | {name: design[name] for name in (metric, "feasible", "bottleneck")}
            for design in (single.evaluate(variant, values | {path: each}) for each in spread.tolist())
            if math.isfinite(design[metric])
        ]
    return {"metric": metric, "slices": slices}


def _describe_axis(axis: Axis) -> list[float] | dict[str, Any]:
    if isinstance(axis, Span):
        return {"from": axis.start, "to": axis.stop, "scale": "log" if axis.logarithmic else "linear"}
    return list(axis)
