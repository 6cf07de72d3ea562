"""Fits chips' parameters to tables of measurements."""

from collections.abc import Mapping, Sequence
from typing import Any

from perfmodel.core.errors import InputError
from perfmodel.core.interrupts import interruptible
from perfmodel.formats.chips.chip_file import ChipLike, as_chip
from perfmodel.formats.documents import PathLike
from perfmodel.hardware.chip import Chip, origin_of
from perfmodel.operators.program import Workload
from perfmodel.studies.fitting.multistart import Progress
from perfmodel.studies.fitting.recipe_file import load_recipe, single_recipe
from perfmodel.studies.fitting.recipe_runner import Calibration, run_recipe


@interruptible()
def calibrate(
    chip: ChipLike,
    workload: str | Workload | None = None,
    table: Any = None,
    *,
    free: Sequence[str] | str = (),
    where: Mapping[str, Any] | Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    arguments: Mapping[str, Any] | None = None,
    target: str | None = None,
    software: PathLike | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    hold_out: Sequence[str] | str = (),
    seed: int | None = None,
    starts: int | None = None,
    folds: int | None = None,
    iterations: int | None = None,
    progress: Progress | None = None,
) -> Calibration:
    """Fit a chip's parameters to a table of measured runs, and find its errors on rows that the fit did not see.

    Nothing is written: the result has the fitted `chip`, and `save`.

    Args:
        chip: A `Chip`, or anything that `load_chip` takes. Given alone, it is a recipe: a TOML file or a dict.
        workload: As in `validate`.
        table: As in `validate`.
        free: The paths of the parameters to fit. By default, the uncertain ones that the table determines.
        where: As in `validate`.
        columns: As in `validate`.
        arguments: As in `validate`.
        target: As in `validate`.
        software: As in `validate`.
        encoding: As in `validate`.
        sheet: As in `validate`.
        hold_out: Columns whose values are held out together. By default, those of the workload's shape.
        seed: The seed of the starts and the folds (0).
        starts: The number of starting points (5).
        folds: The number of further fits, which each leave out some of the rows (5). With 0, nothing is held out.
        iterations: The most steps that L-BFGS may take (300).
        progress: Called with a stage's name, its steps done, and the most that it may take.
    """
    given = {"seed": seed, "starts": starts, "folds": folds, "iterations": iterations}
    settings = {name: value for name, value in given.items() if value is not None}
    options = {
        "where": where, "columns": columns, "arguments": arguments, "target": target, "software": software,
        "encoding": encoding, "sheet": sheet, "hold_out": hold_out,
    }  # fmt: skip
    if workload is None and table is None and not isinstance(chip, Chip):
        if misplaced := [name for name, value in (options | {"free": free}).items() if value]:
            raise InputError(f"with a recipe, {misplaced[0]} belongs in the recipe.")
        return run_recipe(load_recipe(chip, settings), progress)
    if workload is None or table is None:
        raise InputError("calibrate takes a chip, a workload's name and a table, or a recipe alone.")
    chip = as_chip(chip)
    entry = options | {"workload": workload, "file": table}
    return run_recipe(single_recipe(origin_of(chip).name, chip, entry, free, settings), progress)
