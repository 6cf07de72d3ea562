"""The commands that take tables of measurements."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from perfmodel.cli import compile_cache
from perfmodel.cli.common import emit, json_option, load_set_chip, set_option, software_option, workload_arguments
from perfmodel.core.errors import InputError

if TYPE_CHECKING:
    from perfmodel.studies.fitting.recipe import Recipe

_target_option = click.option("--target", metavar="COLUMN", help="The measured column, where there are several.")


def table_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        software_option,
        set_option,
        click.option("--sheet", metavar="NAME", help="The sheet of a workbook, where several hold tables."),
        click.option("--encoding", metavar="NAME", help="Of a table that is not UTF-8, such as cp1252 or cp949."),
        click.option("--column", "columns", multiple=True, metavar="THEIRS=OURS", help="Rename a column. Repeatable."),
        click.option(
            "--where", multiple=True, metavar="COLUMN=VALUE", help="Keep these rows; also != <= >= < >. Repeatable."
        ),
        click.argument("arguments", nargs=-1, metavar="[ARG=VALUE]..."),
    ):
        command = option(command)
    return command


@click.command()
@click.argument("chip")
@click.argument("workload")
@click.argument("table")
@table_options
@_target_option
@click.option("--plot", type=click.Path(path_type=Path), metavar="FILE.png", help="Draw the errors.")
@json_option
def validate(
    chip: str, workload: str, table: str, changes: tuple[str, ...], plot: Path | None, as_json: bool, **options: Any
) -> None:
    """Compare CHIP's predictions with TABLE, which holds measured runs of WORKLOAD.

    TABLE is CSV, Markdown, JSON, .xlsx or Parquet, or the output of a benchmark such as llama-bench or nccl-tests.

    Columns named like the workload's arguments are inputs, and the measured one has its unit in its name, as
    latency_us does. ARG=VALUE gives an argument for every row.
    """
    from perfmodel.formats.atomic import check_writable
    from perfmodel.report.fit_plot import plot_validation
    from perfmodel.report.fit_summary import print_validation, validation_report
    from perfmodel.studies.validation.validate import validate as validated

    if plot is not None:
        if plot.suffix.lower() != ".png":
            raise InputError(
                f"--plot writes a PNG file. Name it {plot.with_suffix('.png') if plot.name else 'fit.png'}."
            )
        check_writable(plot, ".png")
    result = validated(load_set_chip(chip, changes, None), workload, table, **parsed_options(options))
    if plot is not None:
        plot_validation(result, plot)
    emit(validation_report(result, plot), as_json, print_validation)


@click.command()
@click.argument("chip", metavar="CHIP|RECIPE")
@click.argument("workload", required=False)
@click.argument("table", required=False)
@table_options
@_target_option
@click.option(
    "--free", multiple=True, metavar="PATH,...", help="The parameters to fit.  [default: those that TABLE determines]"
)
@click.option("--out", type=click.Path(path_type=Path), help="The chip file to write; for a recipe, a folder.")
@click.option("--hold-out", multiple=True, metavar="COLUMN,...", help="Hold out whole values of these columns.")
@click.option("--folds", metavar="N", help="Fits that each leave out some groups; 0 for none.  [default: 5]")
@click.option("--starts", metavar="N", help="Starting points.  [default: 5]")
@click.option("--iterations", metavar="N", help="The most that L-BFGS takes.  [default: 300]")
@click.option("--seed", metavar="N", help="Seed of the starts and folds.  [default: 0]")
@json_option
def calibrate(
    chip: str, workload: str | None, table: str | None, out: Path | None, as_json: bool, **options: Any
) -> None:
    """Fit parameters of CHIP to TABLE, or carry out a RECIPE for several tables and chips.

    It writes a chip file that predict loads, and beside it a plot of the held-out errors and the figures for report.
    """
    from perfmodel.formats.atomic import check_writable
    from perfmodel.formats.chips.chip_file import CHIP_PRESETS
    from perfmodel.report.fit_plot import plot_validation
    from perfmodel.report.fit_summary import calibration_report, print_calibration, save_fit_report
    from perfmodel.report.terminal import progress_bar
    from perfmodel.studies.fitting.recipe_runner import run_recipe
    from perfmodel.studies.results.stored_results import FIT_SUFFIX

    settings = {
        name: value for name in ("folds", "starts", "iterations", "seed") if (value := options.pop(name)) is not None
    }
    if workload is None:
        recipe, outputs = _from_file(chip, out, settings, options)
    else:
        recipe, outputs = _from_options(chip, workload, table, out, settings, options)
    for path in outputs.values():
        check_writable(path, ".toml")
        if path.resolve() in {each.resolve() for each in CHIP_PRESETS.values()} | {Path(table or chip).resolve()}:
            raise InputError(f"{path} is a preset, the table or the recipe. Write the chip to another file.")
    with progress_bar() as progress:
        result = run_recipe(recipe, progress)
    for name, path in outputs.items():
        result.save(path, name)
    plots = {}
    for number, each in enumerate(result.tables):
        if each.chip in outputs:
            part = f"-{number + 1}-{each.workload}" if len(result.tables) > 1 else ""
            plots[number] = outputs[each.chip].with_suffix(f".fit{part}.png")
            plot_validation(each, plots[number])
    report = calibration_report(result, outputs, plots)
    for name, path in outputs.items():
        save_fit_report(result, report, name, path.with_suffix(FIT_SUFFIX))
    emit(report, as_json, print_calibration)


def _from_file(
    path: str, out: Path | None, settings: dict[str, str], options: dict[str, Any]
) -> tuple["Recipe", dict[str, Path]]:
    from perfmodel.formats.chips.chip_file import CHIP_PRESETS
    from perfmodel.studies.fitting.recipe_file import load_recipe

    if path in CHIP_PRESETS or any(options.values()):
        raise InputError(
            "give CHIP WORKLOAD TABLE, or a RECIPE alone: its tables' options and free paths go inside it."
        )
    compile_cache.enable()
    recipe = load_recipe(path, settings)
    if out is None and not recipe.outputs:
        raise InputError(f'{path}: no chip has an out = "FILE.toml". Add one, or give --out.')
    if out is None:
        return recipe, dict(recipe.outputs)
    if out.suffix.lower() == ".toml" and len(recipe.chips) == 1:
        return recipe, dict.fromkeys(recipe.chips, out)
    return recipe, {name: out / f"{name}.toml" for name in recipe.chips}


def _from_options(
    chip: str, workload: str, table: str | None, out: Path | None, settings: dict[str, str], options: dict[str, Any]
) -> tuple["Recipe", dict[str, Path]]:
    from perfmodel.hardware.chip import origin_of
    from perfmodel.studies.fitting.recipe_file import single_recipe

    if table is None or out is None:
        raise InputError("calibrate CHIP WORKLOAD needs a TABLE and --out CHIP.toml.")
    loaded, free = load_set_chip(chip, options.pop("changes"), None), options.pop("free")
    name, entry = origin_of(loaded).name, parsed_options(options) | {"workload": workload, "file": table}
    return single_recipe(name, loaded, entry, free, settings), {name: out}


def parsed_options(options: dict[str, Any]) -> dict[str, Any]:
    from perfmodel.formats.values import assignments

    return options | {"columns": assignments(options["columns"]), "arguments": workload_arguments(options["arguments"])}
