"""The model of one chip and one workload as a table of scalar operations, which a page's script can run."""

from collections.abc import Collection
from typing import Any

import jax
import numpy as np

from perfmodel.core.errors import InputError
from perfmodel.core.fields import Quantity, specs
from perfmodel.engine.prediction import predict_trusted
from perfmodel.hardware.buildability import needs_of
from perfmodel.hardware.chip import QUANTITIES, Chip
from perfmodel.hardware.design_choices import DESIGN_CHOICES
from perfmodel.operators.program import Workload
from perfmodel.studies.designs.space import WORKLOAD_PREFIX
from perfmodel.studies.designs.study import Job, Variant
from perfmodel.tape.function import Taped
from perfmodel.tape.operations import Tape
from perfmodel.tape.reverse import gradient
from perfmodel.tape.rewriting import runnable

MOST_STEPS = 400_000
"""A page with a longer tape would not follow a slider."""


def controls_of(chip: Chip, workload: Workload, varied: Collection[str]) -> dict[str, tuple[float, Quantity]]:
    """Return the design choices, the workload's sizes, and whatever else a study `varied`.

    A default that follows other arguments keeps following.
    """
    found = {
        path: (float(each), QUANTITIES[path])
        for path, each in chip.parameters().items()
        if path in DESIGN_CHOICES or path in varied
    }
    known: dict[str, Any] = specs(workload)
    sizes = {WORKLOAD_PREFIX + name: (float(value), known[name]) for name, value in workload.sizes().items()}
    following = {WORKLOAD_PREFIX + name for name in Job(workload).following(sizes)}
    return found | {path: each for path, each in sizes.items() if path not in following}


def model_table(chip: Chip, workload: Workload, paths: list[str]) -> dict[str, Any]:
    """Return the operations, and the place of each result among their outputs. `slopes` are those of the time."""
    variant = Variant(chip, (Job(workload),), {})

    def results(values: list[Any]) -> dict[str, Any]:
        own, (work,) = variant.design(design := dict(zip(paths, values, strict=True)))
        found = predict_trusted(own, work)
        needs = needs_of(own) if own.area is not None else {}
        return {
            "metrics": {"time_s": found.time_s, **found.metrics},
            "fits": variant.outcome(design)["fits"],
            "bottleneck": found._bottleneck_index,
            "utilization": found.utilization,
            "breakdown": found.breakdown | {"time_s": found.time_by_operator_s},
            "needs": {name: [jax.numpy.asarray(each, float) for each in need[:2]] for name, need in needs.items()},
        }

    traced, _ = Taped(results, most_steps=MOST_STEPS).traced([np.float32(1)] * len(paths))
    if (tape := traced.tape) is None:
        raise InputError(f"a live page cannot hold this workload, because of {traced.obstacle}.")
    rows = traced.result_rows()
    rows["slopes"] = gradient(tape, rows["metrics"]["time_s"], tape.inputs)
    outputs, structure = jax.tree.flatten(rows)
    return _columns(runnable(tape, outputs)) | {"results": jax.tree.unflatten(structure, range(len(outputs)))}


def _columns(tape: Tape) -> dict[str, Any]:
    """Values are numbered: inputs, constants, and then steps. An operand is counted back, so the table compresses."""
    steps = [row for row in tape.needed(tape.outputs) if len(tape.operations[row]) > 1]
    places = {row: place for place, row in enumerate([*tape.inputs, *tape.constants, *steps])}
    kinds = sorted({tape.operations[row][0] for row in steps})
    back = [[places[row] - places[each] for each in tape.operations[row][1:]] + [0, 0] for row in steps]
    return {
        "constants": np.array(list(tape.constants.values()), np.float32).view(np.int32).tolist(),
        "kinds": kinds,
        "steps": [kinds.index(tape.operations[row][0]) for row in steps],
        "operands": [[each[place] for each in back] for place in range(3)],
        "outputs": [places[row] for row in tape.outputs],
    }
