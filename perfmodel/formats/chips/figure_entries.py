"""A parameter's entry in a chip file or a profile: a bare value, or a table with its source and range."""

from collections.abc import Collection, Mapping
from typing import Any

from perfmodel.core.errors import InputError, each_checked, refuse_unknown, unknown_name
from perfmodel.core.fields import Choice, Quantity, required
from perfmodel.core.sourced_value import SOURCES, SourcedValue
from perfmodel.formats.documents import as_text
from perfmodel.formats.values import read_value
from perfmodel.hardware.chip import COMPONENTS, PARAMETERS, QUANTITIES

FIGURE_KEYS = frozenset({"value", "source", "range", "note", "inverse_of"})


def read_figures(
    entries: Mapping[str, Any], what: str = "parameter", known: Collection[str] = PARAMETERS
) -> dict[str, SourcedValue]:
    """`known` are the names that the file may use here, and `what` is what a message calls one."""

    def read(path: str, entry: Any) -> SourcedValue:
        refuse_unknown(what, [path], known)
        return _figure(path, entry if isinstance(entry, dict) else {"value": entry})

    return dict(zip(entries, each_checked(read, entries.items()), strict=True))


def refuse_missing(component: str, given: Mapping[str, Any]) -> None:
    if missing := [name for name in required(COMPONENTS[component]) if f"{component}.{name}" not in given]:
        remedy = "" if component == "software" else ', or start from a preset with base = "rebel100"'
        raise InputError(f"[{component}] lacks {', '.join(missing)}. Add them{remedy}.")


def _figure(path: str, entry: dict[str, Any]) -> SourcedValue:
    spec = PARAMETERS[path]
    refuse_unknown(f"key of {path}", entry, sorted(FIGURE_KEYS))
    if "value" not in entry:
        raise InputError(f"{path} has no value. Write it as {{ value = ..., source = ... }}.")
    value = read_value(path, entry["value"], spec)
    source = entry.get("source", "assumed")
    if source not in SOURCES:
        raise unknown_name(f"source of {path}", source, SOURCES)
    plausible = inverse_of = None
    if "range" in entry or "inverse_of" in entry:
        if isinstance(spec, Choice) or isinstance(value, str):
            raise InputError(f"{path} is a choice, so it has no range. Remove it.")
        if "range" in entry:
            plausible = _range(path, spec, entry["range"], value)
        if "inverse_of" in entry:
            inverse_of = as_text(f"inverse_of of {path}", entry["inverse_of"])
            refuse_unknown(f"inverse_of of {path}", [inverse_of], QUANTITIES)
    return SourcedValue(value, source, plausible, as_text(f"the note of {path}", entry.get("note", "")), inverse_of)


def _range(path: str, spec: Quantity, ends: object, value: float) -> tuple[float, float]:
    if not (isinstance(ends, list) and len(ends) == 2):
        raise InputError(f"the range of {path} must be [low, high].")
    low, high = (spec.checked(f"the range of {path}", end) for end in ends)
    if not low <= value <= high:
        raise InputError(f"the range of {path}, {low:g} to {high:g}, must hold its value, {value:g}.")
    return low, high
