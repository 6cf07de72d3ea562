"""The functions that take one chip and one workload, by name, as files, as dicts or as objects."""

from collections.abc import Sequence
from typing import Any

from perfmodel.core.errors import InputError
from perfmodel.core.interrupts import interruptible
from perfmodel.engine import prediction
from perfmodel.formats.arguments import as_workload
from perfmodel.formats.chips.chip_file import ChipLike, as_chip
from perfmodel.hardware.chip import Chip
from perfmodel.operators.program import Workload
from perfmodel.studies.whatif import compare as comparing
from perfmodel.studies.whatif import explain as explaining
from perfmodel.studies.whatif import interval as intervals

WorkloadLike = Workload | dict[str, Any] | str


@interruptible()
def predict(chip: ChipLike, workload: WorkloadLike) -> prediction.Prediction:
    """Predict how long a workload takes on a chip, and what limits it.

    It is a pure function, so `jax.jit`, `grad` and `vmap` apply. Outside of those, it waits for no compiler.

    Args:
        chip: A `Chip`, or anything that `load_chip` takes. Load it first if you call this more than once.
        workload: A `Workload`, or a dict of its `name` and arguments.

    >>> predict("h200", {"name": "gemm", "m": 1, "n": 16384, "k": 16384}).bottleneck
    'dram'
    """
    return prediction.predict(as_chip(chip), as_workload(workload))


@interruptible()
def interval(chip: ChipLike, workload: WorkloadLike) -> intervals.Interval:
    """Find the range in which nine of ten measurements should fall, and what makes it that wide.

    Args:
        chip: As in `predict`, but not traced.
        workload: The same.
    """
    return intervals.interval(as_chip(chip), as_workload(workload))


@interruptible()
def explain(chip: ChipLike, workload: WorkloadLike) -> explaining.Explanation:
    """Rank a chip's parameters by their effect on the time, and find how far each helps and at what price.

    Args:
        chip: As in `predict`, but not traced.
        workload: The same.
    """
    return explaining.explain(as_chip(chip), as_workload(workload))


@interruptible()
def compare(chips: Sequence[ChipLike], workload: WorkloadLike) -> list[comparing.Comparison]:
    """Compare each chip with the first, and attribute the difference in time to their parameters.

    A parameter's part is its Shapley value: what changing it adds to ln time, in the mean over orders of changing them.

    Args:
        chips: Two or more chips, each as in `predict`.
        workload: As in `predict`.
    """
    if isinstance(chips, str | Chip) or not isinstance(chips, Sequence) or len(chips) < 2:
        raise InputError("compare takes a list of two or more chips, then a workload.")
    return comparing.compare([as_chip(chip) for chip in chips], as_workload(workload))
