"""Reads a study's [goal]."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from perfmodel.core.errors import InputError, located, quoted, refuse_unknown
from perfmodel.core.fields import Quantity
from perfmodel.engine.budget_metrics import BUDGET_METRICS
from perfmodel.formats.documents import as_table, as_text, dotted
from perfmodel.formats.values import read_value
from perfmodel.studies.designs.expression import Expression, parse
from perfmodel.studies.designs.goal import BUILD_SHARE, Goal, Limit, Objective

_LIMIT = Quantity("size", "limit", 1e-30, 1e30)
_CONFIDENCE = Quantity("size", "confidence", 0.5, 0.99)
_SIDES = ("at_least", "at_most")
_DIRECTIONS = ("minimize", "maximize")


def read_goal(
    table: Mapping[str, Any], metrics: Sequence[str], parameters: Collection[str], work: str
) -> tuple[Goal, dict[str, Expression]]:
    """The goal, and those of its objectives and limits that are no plain metric."""
    with located("[goal]"):
        refuse_unknown("key", table, [*_DIRECTIONS, "limits", "confidence", "allow_unbuildable"])
        objectives = [
            Objective(as_text("an objective", metric), key == "maximize")
            for key, listed in table.items()
            if key in _DIRECTIONS
            for metric in (listed if isinstance(listed, list | tuple) else [listed])
        ] or [Objective("time_s")]
        entries = dotted(as_table("limits", table.get("limits", {})), frozenset(_SIDES))
        named = [*(each.metric for each in objectives), *entries]
        formulas = {text: _formula(text, metrics, parameters, work) for text in named if text not in metrics}
        if repeated := [name for place, name in enumerate(named[: len(objectives)]) if name in named[:place]]:
            raise InputError(f"{repeated[0]} is an objective twice. Keep one.")
        limits = tuple(limit for name, entry in entries.items() for limit in _limits(name, entry, name in formulas))
        if not isinstance(allowed := table.get("allow_unbuildable", False), bool):
            raise InputError(f"allow_unbuildable must be true or false, not {quoted(allowed)}.")
        building = (Limit(BUILD_SHARE, 1.0),) * (BUILD_SHARE in metrics and not allowed)
        confidence = read_value("confidence", table["confidence"], _CONFIDENCE) if "confidence" in table else None
        return Goal(tuple(objectives), limits, building, allowed, confidence), formulas


def _formula(text: str, metrics: Sequence[str], parameters: Collection[str], work: str) -> Expression:
    known = [*metrics, *parameters, *BUDGET_METRICS]
    if text.isidentifier() and text not in known:
        refuse_unknown(f"metric of {work}", [text], metrics)
    formula = parse(text, known, f"parameter or metric of {work}")
    if lacking := [name for name in formula.names if name in BUDGET_METRICS and name not in metrics]:
        raise InputError(f"{lacking[0]} needs [area], [power] and [cost] in the chip's file. The presets have them.")
    return formula


def describe_goal(goal: Goal) -> dict[str, Any]:
    """The key of the first objective comes first."""
    described: dict[str, Any] = {}
    for metric, maximize in goal.objectives:
        described.setdefault("maximize" if maximize else "minimize", []).append(metric)
    described["limits"] = {each.metric: each.value for each in goal.limits if each.upper}
    if lower := {each.metric: each.value for each in goal.limits if not each.upper}:
        described["lower_limits"] = lower
    if goal.confidence is not None:
        described["confidence"] = goal.confidence
    if goal.allow_unbuildable:
        described["allow_unbuildable"] = True
    return described


def described_goal(described: Mapping[str, Any]) -> Goal:
    sides = {"limits": True, "lower_limits": False}
    return Goal(
        tuple(Objective(each, key == "maximize") for key in described if key in _DIRECTIONS for each in described[key]),
        tuple(
            Limit(name, value, upper) for key, upper in sides.items() for name, value in described.get(key, {}).items()
        ),
        allow_unbuildable=described.get("allow_unbuildable", False),
        confidence=described.get("confidence"),
    )


def _limits(metric: str, entry: object, signed: bool) -> Iterator[Limit]:
    """A metric is positive, but an expression need not be."""
    sides: Mapping[str, Any] = entry if isinstance(entry, Mapping) else {"at_most": entry}
    refuse_unknown(f"key of the limit on {metric}", sides, _SIDES)
    values = {
        side: float(value)
        if signed and type(value) in (int, float) and abs(value) <= _LIMIT.high
        else read_value(metric, value, _LIMIT)
        for side, value in sides.items()
    }
    if values.get("at_least", -_LIMIT.high) > values.get("at_most", _LIMIT.high):
        raise InputError(f"{metric} cannot be at least {values['at_least']:g} and at most {values['at_most']:g}.")
    return (Limit(metric, value, side == "at_most") for side, value in values.items())
