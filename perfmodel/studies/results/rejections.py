"""Why the designs that a study rejected could not be built."""

import functools
from collections import Counter
from typing import Any

import numpy as np

from perfmodel.hardware.buildability import needs
from perfmodel.hardware.die_area import die_area_mm2
from perfmodel.hardware.energy import Energy
from perfmodel.studies.designs.evaluator import Columns
from perfmodel.studies.designs.space import WORKLOAD_PREFIX
from perfmodel.studies.designs.study import Study, Variant
from perfmodel.tape.function import Taped

MOST_EXAMINED = 1024


def unbuildable_because(study: Study, sample: Columns) -> dict[str, float]:
    """Return, for each limit of manufacture, the share of the unbuildable designs that break it, most first."""
    rows, counts = np.flatnonzero(~sample["buildable"]), Counter[str]()
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, min(len(rows), MOST_EXAMINED)).astype(int))]
    paths = [path for path in (*study.axes, *study.derived) if not path.startswith(WORKLOAD_PREFIX)]
    for number in np.unique(sample["variant"][rows]).tolist():
        own, shares = rows[sample["variant"][rows] == number], Taped(functools.partial(_shares, study.variants[number]))
        found = shares.over({path: sample[path][own] for path in paths}) if paths else shares({})
        counts.update({name: int(np.broadcast_to(each > 1, own.shape).sum()) for name, each in found.items()})
    return {name: count / len(rows) for name, count in counts.most_common() if count}


def _shares(variant: Variant, values: Columns) -> dict[str, Any]:
    chip = variant.chip.replace(values)
    found = needs(chip, die_area_mm2(chip), None if chip.power is None else Energy(chip))
    return {name: each.amount / each.most for name, each in found.items()}
