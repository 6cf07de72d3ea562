"""Reads a study: a chip, a workload, the parameters to vary and the goal."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from perfmodel.chips.chip import PARAMETERS, Chip, figures_of
from perfmodel.components.fields import Choice, Quantity, Spec, specs
from perfmodel.engine.prediction import predict
from perfmodel.engine.program import Workload
from perfmodel.errors import InputError, located, quoted, refuse_unknown
from perfmodel.formats.arguments import arguments_of, build_workload, workload_kind
from perfmodel.formats.chip_file import load_chip_from
from perfmodel.formats.documents import PathLike, as_table, dotted, find, read_toml, shipped, take_format_version
from perfmodel.formats.values import parsed_all, read_value
from perfmodel.studies.space import WORKLOAD_PREFIX, Axis, FullGrid, Goal, Sample, Space, Span, Study, some_values

EXAMPLE_STUDIES = shipped(Path(__file__).parents[1] / "studies" / "examples")
MOST_POINTS = 10**12

_RANGE_KEYS = ("from", "to", "steps", "scale")
_STEPS = Quantity("count", "values", 1, 10**6)
_SAMPLE = {"points": Quantity("count", "designs", 1, 2**31), "seed": Quantity("count", "seeds", 0, 2**53)}
_LIMIT = Quantity("size", "limit", 1e-30, 1e30)


def load_study(
    study: PathLike | Mapping[str, Any],
    *,
    software: PathLike | None = None,
    changes: Mapping[str, Any] | None = None,
    sample: Mapping[str, Any] | None = None,
) -> Study:
    """The keyword arguments override the study's `software`, and entries of its `[set]` and `[sample]`."""
    if isinstance(study, Mapping):
        place, beside, document = "study", Path(), dict(study)
    else:
        path = find("study", study, EXAMPLE_STUDIES)
        place, beside, document = str(path), path.parent, read_toml(path)
    with located(place):
        take_format_version(document)
        refuse_unknown("key", document, ["chip", "software", "set", "workload", "vary", "sample", "goal"])
        if missing := [key for key in ("chip", "workload", "vary") if not document.get(key)]:
            raise InputError(f"lacks {', '.join(missing)}. A study needs a chip, a [workload] and a [vary] table.")
        if software is not None and os.path.isfile(software):  # noqa: PTH113 (Path.is_file raises for a long name)
            software = Path(software).absolute()
        chip = load_chip_from(beside, document["chip"], document.get("software") if software is None else software)
        changes = dotted(as_table("[set]", document.get("set", {}))) | dict(changes or {})
        chip = chip.replace(parsed_all(changes, PARAMETERS))

        arguments = as_table("[workload]", document["workload"])
        if "name" not in arguments:
            raise InputError('[workload] lacks a name, such as name = "llm-step".')
        kind = workload_kind(arguments.pop("name"))
        known = PARAMETERS | {WORKLOAD_PREFIX + name: spec for name, spec in specs(kind).items()}
        sampling = as_table("[sample]", document.get("sample", {})) | dict(sample or {})
        space = _space(dotted(as_table("[vary]", document["vary"]), frozenset(_RANGE_KEYS)), known, sampling)
        if both := changes.keys() & space.axes.keys():
            raise InputError(f"{min(both)} is both set and varied. Keep one.")

        workload = _workload(kind, arguments, space, beside)
        with located("[vary]"):
            chip.replace({path: max(some_values(axis)) for path, axis in space.axes.items() if path in PARAMETERS})
        return Study(chip, workload, space, _goal(as_table("[goal]", document.get("goal", {})), chip, workload))


def describe_study(study: Study) -> dict[str, Any]:
    """Everything that decides a sweep's rows, as JSON values. Two studies are the same if this is."""
    space = study.space
    # A model's shape or a list of operators may come from a file that changes under the same name.
    structure = [repr(value) for name, value in vars(study.workload).items() if name not in specs(study.workload)]
    structure += [repr(study.chip.floorplan)] if study.chip.floorplan else []
    return {
        "parameters": {path: figure.value for path, figure in figures_of(study.chip).items()},
        "workload": {"name": study.workload.name, **arguments_of(study.workload)},
        "workload_sha256": hashlib.sha256(" ".join(structure).encode()).hexdigest(),
        "vary": [[path, _describe_axis(axis)] for path, axis in space.axes.items()],
        "sample": {"points": space.points, "seed": space.seed} if isinstance(space, Sample) else None,
        "goal": {
            "maximize" if study.goal.maximize else "minimize": [study.goal.metric],
            "limits": dict(study.goal.limits),
        },
    }


def _describe_axis(axis: Axis) -> list[float] | dict[str, Any]:
    if isinstance(axis, Span):
        return {"from": axis.start, "to": axis.stop, "scale": "log" if axis.logarithmic else "linear"}
    return list(axis)


def _workload(kind: type[Workload], arguments: dict[str, Any], space: Space, beside: Path) -> Workload:
    """A varied argument need not be given as well. Points at which varied arguments conflict get `fits` false."""
    varied = {
        path.removeprefix(WORKLOAD_PREFIX): some_values(axis)[0]
        for path, axis in space.axes.items()
        if path not in PARAMETERS
    }
    return build_workload(kind.name, varied | arguments, beside, check=not varied)


def _space(vary: dict[str, Any], known: dict[str, Spec], sampling: dict[str, Any]) -> Space:
    with located("[vary]"):
        refuse_unknown("parameter", vary, known)
        if not vary:
            raise InputError("names no parameter.")
        axes = {path: _axis(path, entry, known[path]) for path, entry in vary.items()}
    if sampling:
        with located("[sample]"):
            refuse_unknown("key", sampling, _SAMPLE)
            if "points" not in sampling:
                raise InputError("a seed needs a number of points. Give points, or --samples.")
            numbers = {key: int(read_value(key, value, _SAMPLE[key])) for key, value in sampling.items()}
        return Sample(axes, numbers["points"], numbers.get("seed", 0))
    with located("[vary]"):
        grid = FullGrid({path: _grid_values(path, axis, vary[path]) for path, axis in axes.items()})
        if grid.points > MOST_POINTS:
            raise InputError(
                f"the grid has over {MOST_POINTS:.0e} points. Take fewer steps, or a sample with --samples."
            )
    return grid


def _axis(path: str, entry: object, spec: Spec) -> Axis:
    if isinstance(spec, Choice):
        raise InputError(f"{path} is a choice or a tile, not a quantity. Run a sweep for each of its values.")
    if isinstance(entry, Mapping):
        refuse_unknown(f"key of {path}", entry, _RANGE_KEYS)
        if "from" not in entry or "to" not in entry:
            raise InputError(f"{path} needs both ends: {{ from = ..., to = ..., steps = ... }}.")
        start, stop = read_value(path, entry["from"], spec), read_value(path, entry["to"], spec)
        scale = Choice("scale", ("linear", "log")).checked(f"scale of {path}", entry.get("scale", "linear"))
        if scale == "log" and min(start, stop) == 0:
            raise InputError(f"{path} cannot reach zero on a log scale. Start above it, or list the values.")
        return Span(start, stop, scale == "log", spec.is_count)
    if hasattr(entry, "tolist"):
        entry = entry.tolist()
    if not isinstance(entry, list | tuple | range) or not 0 < len(entry) <= _STEPS.high:
        raise InputError(
            f"{path} must be a list of values or {{ from = ..., to = ..., steps = ... }}, not {quoted(entry)}."
        )
    return tuple(read_value(path, value, spec) for value in entry)


def _grid_values(path: str, axis: Axis, entry: Any) -> tuple[float, ...]:
    if not isinstance(axis, Span):
        return axis
    if "steps" in entry:
        return axis.steps(int(read_value(f"steps of {path}", entry["steps"], _STEPS)))
    if axis.whole and abs(axis.stop - axis.start) < _STEPS.high and not axis.logarithmic:
        return axis.steps(int(_STEPS.high))
    raise InputError(f"{path} needs steps for a full grid. Add steps = ..., or take a sample with --samples.")


def _goal(table: dict[str, Any], chip: Chip, workload: Workload) -> Goal:
    metrics = ["time_s", *jax.eval_shape(predict, chip, workload).metrics]
    with located("[goal]"):
        refuse_unknown("key", table, ["minimize", "maximize", "limits"])
        objectives = [
            (metric, key == "maximize")
            for key in ("minimize", "maximize")
            if key in table
            for metric in (table[key] if isinstance(table[key], list | tuple) else [table[key]])
        ] or [("time_s", False)]
        limits = as_table("limits", table.get("limits", {}))
        refuse_unknown(f"metric of {workload.name}", [*(metric for metric, _ in objectives), *limits], metrics)
        if len(objectives) > 1:
            raise InputError("a sweep ranks by one objective. Keep one, and bound the others under limits.")
        return Goal(*objectives[0], tuple((name, read_value(name, value, _LIMIT)) for name, value in limits.items()))
