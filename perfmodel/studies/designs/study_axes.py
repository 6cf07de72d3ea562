"""Reads a study's [vary]."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from perfmodel.core.errors import InputError, all_faults, located, quoted, refuse_unknown
from perfmodel.core.fields import Choice, Quantity, Spec
from perfmodel.formats.documents import as_table, as_text
from perfmodel.formats.values import read_value
from perfmodel.hardware.design_choices import natural_values
from perfmodel.studies.designs.space import MOST_STEPS, Axis, Span

_RANGE_KEYS = ("from", "to", "steps", "scale")
_STEPS = Quantity("count", "values", 1, MOST_STEPS)


class Varied(NamedTuple):
    axes: dict[str, Axis]
    steps: dict[str, int]
    choices: dict[str, list[Any]]


def read_axes(table: object, known: Mapping[str, Spec | None]) -> Varied:
    """An entry of `known` without a spec is a name or a file, such as a model."""
    varied = Varied({}, {}, {})
    with located("[vary]"), all_faults() as check:
        entries = dict(flattened(as_table("[vary]", table)))
        if not entries:
            raise InputError("names no parameter.")
        for path, entry in entries.items():
            with check():
                refuse_unknown("parameter", [path], known)
                if isinstance(spec := known[path], Quantity):
                    varied.axes[path] = _axis(path, entry, spec)
                    if isinstance(entry, Mapping) and "steps" in entry:
                        varied.steps[path] = int(read_value(f"steps of {path}", entry["steps"], _STEPS))
                    if isinstance(span := varied.axes[path], Span):
                        varied.axes[path] = _in_natural_steps(path, span, varied.steps.get(path))
                else:
                    listed = _listed(path, entry, "is a choice, so it must be a list of its values")
                    values = (as_text(path, each) if spec is None else read_value(path, each, spec) for each in listed)
                    varied.choices[path] = list(dict.fromkeys(values))
    return varied


def flattened(table: Mapping[str, Any], prefix: str = "") -> list[tuple[str, Any]]:
    """Paths have up to three names, as in workload.LABEL.batch, and may be written quoted or not."""
    entries: list[tuple[str, Any]] = []
    for key, value in table.items():
        path = f"{prefix}{key}"
        is_section = isinstance(value, Mapping) and set(_RANGE_KEYS).isdisjoint(value) and "." not in str(key)
        entries += flattened(value, f"{path}.") if is_section and path.count(".") < 2 else [(path, value)]
    paths = [path for path, _ in entries]
    if repeated := [path for path in paths if paths.count(path) > 1]:
        raise InputError(f"{repeated[0]} is given twice. Remove one.")
    return entries


def _axis(path: str, entry: object, spec: Quantity) -> Axis:
    if not isinstance(entry, Mapping):
        listed = _listed(path, entry, "must be a list of values or { from = ..., to = ..., steps = ... }")
        return tuple(read_value(path, value, spec) for value in listed)
    refuse_unknown(f"key of {path}", entry, _RANGE_KEYS)
    if "from" not in entry or "to" not in entry:
        raise InputError(f"{path} needs both ends: {{ from = ..., to = ..., steps = ... }}.")
    start, stop = read_value(path, entry["from"], spec), read_value(path, entry["to"], spec)
    scale = Choice("scale", ("linear", "log")).checked(f"scale of {path}", entry.get("scale", "linear"))
    if scale == "log" and min(start, stop) == 0:
        raise InputError(f"{path} cannot reach zero on a log scale. Start above it, or list the values.")
    return Span(start, stop, scale == "log", spec.is_count)


def _in_natural_steps(path: str, span: Span, steps: int | None) -> Axis:
    """A tile, a width or a flit takes only values that are built: its `steps`, or else its natural ones."""
    if (natural := natural_values(path, *sorted((span.start, span.stop)))) is None:
        return span
    return span.steps(steps) if steps else natural or span.steps(2)


def _listed(path: str, entry: Any, rule: str) -> Any:
    entry = entry.tolist() if hasattr(entry, "tolist") else entry
    if not isinstance(entry, list | tuple | range) or not 0 < len(entry) <= MOST_STEPS:
        raise InputError(f"{path} {rule}, not {quoted(entry)}.")
    return entry
