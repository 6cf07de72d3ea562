"""What each limit costs, from the designs that a search has seen."""

import dataclasses
from typing import Any

import numpy as np

from perfmodel.core.fields import plain_number
from perfmodel.studies.designs.evaluator import Columns
from perfmodel.studies.designs.goal import Goal

RELAXATION = 0.1
LEAST_GAIN = 0.002
DROPPED = 1e6
"""A factor by which no limit still matters."""


def relaxed(goal: Goal, index: int, factor: float) -> Goal:
    limit = goal.limits[index]
    bound, size = limit.bound, abs(limit.bound) or 1.0
    if bound > 0 and factor < DROPPED:
        loose = limit._replace(tightened=bound * factor if limit.upper else bound / factor)
    else:
        loose = limit._replace(tightened=bound + (size if limit.upper else -size) * (factor - 1))
    return dataclasses.replace(goal, limits=(*goal.limits[:index], loose, *goal.limits[index + 1 :]))


def limit_reports(goal: Goal, seen: Columns) -> list[dict[str, Any]]:
    """With a feasible design, a limit binds if relaxing it by a tenth improves the first objective.

    Without one, it is at fault if the other limits can be met. `nearest` is then how near those designs come to it.
    """
    feasible, cost, reports = goal.feasible(seen), goal.costs(seen)[0].astype(float), []
    for index, limit in enumerate(goal.limits):
        report: dict[str, Any] = {"metric": limit.metric, "at_most" if limit.upper else "at_least": limit.value}
        if feasible.any():
            best = np.flatnonzero(feasible)[cost[feasible].argmin()]
            looser = cost[relaxed(goal, index, 1 + RELAXATION).feasible(seen)].min()
            gain = float((cost[best] - looser) / max(abs(cost[best]), 1e-30))
            report |= {
                "value": plain_number(seen[limit.metric][best]),
                "binds": gain > LEAST_GAIN,
                "gain_if_relaxed": gain,
            }
        else:
            others_met = relaxed(goal, index, DROPPED).feasible(seen)
            values = seen[limit.metric][others_met if others_met.any() else seen["fits"]]
            nearest = plain_number(values.min() if limit.upper else values.max()) if len(values) else None
            alone_unmet = nearest is not None and not limit.met({limit.metric: nearest})
            report |= {"at_fault": bool(others_met.any() or alone_unmet), "nearest": nearest}
        reports.append(report)
    return reports
