"""Says in words why each of a study's best designs wins."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from perfmodel.hardware.chip import origin_of
from perfmodel.studies.designs.study import Study
from perfmodel.studies.results.shortlist import BUDGETS, LEAST_SAVING
from perfmodel.studies.results.single_designs import SingleDesigns

Design = Mapping[str, Any]

CAUSES_NAMED = 3
_LEAST_CHANGE = 0.01
_NEAR_A_LIMIT = 0.03


def reasons(single: SingleDesigns, designs: Sequence[Design], baseline: Design) -> list[str]:
    """The first design is set against the chip as it is, and each other against the first."""
    study = single.study
    others = [(baseline, origin_of(study.chip).name), *[(designs[0], "#1")] * (len(designs) - 1)] if designs else []
    return [
        " ".join(
            filter(None, (_gain(study, design, other, name), _causes(single, design, other), _held(study, design)))
        )
        for design, (other, name) in zip(designs, others, strict=True)
    ]


def _compared(study: Study) -> list[str]:
    """The objectives, and the cost if that is none."""
    return list(dict.fromkeys([*(each.metric for each in study.goal.objectives), *{"cost_usd"} & set(study.metrics)]))


def _gain(study: Study, design: Design, other: Design, name: str) -> str:
    changes = [_change(design[metric], other[metric], metric) for metric in _compared(study)]
    saved = (each for each in BUDGETS if each in design and design[each] < (1 - LEAST_SAVING) * other[each])
    changes += [_change(design[each], other[each], each) for each in saved if each not in _compared(study)]
    return f"Against {name}{'' if other['feasible'] else ', which is not feasible'}, it has {_listed(changes)}."


def _change(value: float, other: float, metric: str) -> str:
    if not (value > 0 and other > 0):
        return f"{metric} of {value:.4g}, not {other:.4g}"
    if abs((ratio := value / other) - 1) < _LEAST_CHANGE / 2:
        return f"the same {metric}"
    if ratio >= 2:
        return f"{ratio:.1f} times the {metric}"
    return f"{abs(ratio - 1):.0%} {'more' if ratio > 1 else 'less'} {metric}"


def _causes(single: SingleDesigns, design: Design, other: Design) -> str:
    """The parameters that, when each alone is set back, move the compared metrics most."""
    study, effects = single.study, {}
    values = {path: design[path] for path in study.axes}
    for path in (path for path in study.axes if not math.isclose(design[path], other[path], rel_tol=1e-6)):
        without = single.evaluate(study.variant_of(design), values | {path: other[path]})
        sizes = ((without[name], design[name]) for name in _compared(study))
        effects[path] = max(abs(old - new) / max(abs(old), abs(new), 1e-30) for old, new in sizes)
    moving = sorted((path for path in effects if effects[path] > _LEAST_CHANGE), key=lambda path: -effects[path])
    causes = [f"{path} ({design[path]}, not {other[path]})" for path in study.choices if design[path] != other[path]]
    causes += [f"{path} ({design[path]:.4g}, not {other[path]:.4g})" for path in moving[:CAUSES_NAMED]]
    return f"That comes mostly from {_listed(causes)}." if causes else ""


def _held(study: Study, design: Design) -> str:
    near = [
        "what can be built" if each in study.goal.building else each.metric
        for each in study.goal.enforced
        if abs(design[each.metric] - each.bound) <= _NEAR_A_LIMIT * abs(each.bound)
    ]
    at_limits = f", and it is at the limit on {_listed(near)}" if near else ""
    return f"Its bottleneck is {design['bottleneck']}{at_limits}."


def _listed(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else words[0]
