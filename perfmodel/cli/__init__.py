"""The command line: parse, call, print. Commands import the model when they run, so `--help` needs no JAX."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from perfmodel.cli import compile_cache
from perfmodel.errors import InputError, located, unknown_name

if TYPE_CHECKING:
    from perfmodel import Chip, Workload


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in self.commands and not args[0].startswith("-") and not ctx.resilient_parsing:
            raise unknown_name("command", args[0], self.commands)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise _BadInput(str(error)) from None


_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
_set = click.option(
    "--set", "changes", multiple=True, metavar="PATH=VALUE", help="Change a chip parameter. Repeatable."
)
_software = click.option("--software", metavar="NAME", help="A software profile, by name or file.")


def _chip_and_workload(command: Callable[..., None]) -> Callable[..., None]:
    arguments = click.argument("arguments", nargs=-1, metavar="[ARG=VALUE]...")
    return click.argument("chip")(click.argument("workload")(arguments(_set(_software(command)))))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="perfmodel")
def main() -> None:
    """How long will this take on that chip, what limits it, and what should change?

    \b
      perfmodel predict rebel100 llm-step model=llama-3.1-70b weight_dtype=fp8 batch=8
      perfmodel sweep llama-70b-decode --out results
    """


@main.command("list")
@_json
def list_command(as_json: bool) -> None:
    """List the chips, profiles, workloads, models and example studies."""
    from perfmodel.report.catalogue import catalogue, print_catalogue

    _print(catalogue(), as_json, print_catalogue)


@main.command()
@click.argument("chip")
@_set
@_software
@_json
def show(chip: str, changes: tuple[str, ...], software: str | None, as_json: bool) -> None:
    """Print a chip's parameters with their ranges and sources.

    CHIP is a preset or a TOML file.
    """
    from perfmodel.report.catalogue import chip_sheet, print_chip_sheet

    _print(chip_sheet(_load_chip(chip, changes, software)), as_json, print_chip_sheet)


@main.command()
@_chip_and_workload
@click.option("--commands", is_flag=True, help="Also list the commands that each die runs.")
@_json
def predict(commands: bool, as_json: bool, **inputs: Any) -> None:
    """Predict the time of WORKLOAD on CHIP, and what limits it.

    `perfmodel list` gives each workload's arguments.
    """
    from perfmodel.report.prediction import prediction_report, print_prediction

    _print(prediction_report(*_load(**inputs), commands=commands), as_json, print_prediction)


@main.command()
@_chip_and_workload
@click.option("--top", default=10, show_default=True, type=click.IntRange(min=1), help="Rows in each table.")
@_json
def explain(top: int, as_json: bool, **inputs: Any) -> None:
    """Rank CHIP's parameters by what they are worth for WORKLOAD."""
    from perfmodel.report.explanation import explanation_report, print_explanation

    _print(explanation_report(*_load(**inputs)), as_json, partial(print_explanation, top=top))


@main.command()
@click.argument("study")
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="Folder for the results.")
@click.option("--samples", metavar="N", help="Take N quasi-random designs, not the full grid.")
@click.option("--seed", metavar="N", help="Seed of the sample.  [default: 0]")
@click.option("--overwrite", is_flag=True, help="Replace another study's results in DIR.")
@_set
@_software
@_json
def sweep(
    study: str,
    out: Path,
    samples: str | None,
    seed: str | None,
    overwrite: bool,
    changes: tuple[str, ...],
    software: str | None,
    as_json: bool,
) -> None:
    """Evaluate every design of STUDY and write them as Parquet.

    STUDY is a TOML file, or an example from `perfmodel list`.
    """
    from perfmodel.formats.study_file import load_study
    from perfmodel.formats.values import assignments
    from perfmodel.report.sweep_plot import plot_sweep
    from perfmodel.report.sweep_summary import print_sweep, progress_bar
    from perfmodel.studies.sweep import run_sweep

    compile_cache.enable()
    sample = {key: value for key, value in (("points", samples), ("seed", seed)) if value is not None}
    loaded = load_study(study, software=software, changes=assignments(changes), sample=sample)
    with progress_bar() as progress:
        _, summary = run_sweep(loaded, out, overwrite=overwrite, progress=progress, plot=plot_sweep)
    _print(summary, as_json, partial(print_sweep, folder=out))


def _load_chip(chip: str, changes: tuple[str, ...], software: str | None) -> "Chip":
    from perfmodel.chips.chip import PARAMETERS
    from perfmodel.formats.chip_file import load_chip
    from perfmodel.formats.values import assignments, parsed_all

    compile_cache.enable()
    loaded = load_chip(chip, software=software)
    with located("--set"):
        return loaded.replace(parsed_all(assignments(changes), PARAMETERS))


def _load(
    chip: str, workload: str, arguments: tuple[str, ...], changes: tuple[str, ...], software: str | None
) -> tuple["Chip", "Workload"]:
    from perfmodel.chips.chip import PARAMETERS
    from perfmodel.formats.arguments import build_workload
    from perfmodel.formats.values import assignments

    given = assignments(arguments)
    if misplaced := [name for name in given if name in PARAMETERS]:
        raise InputError(f"{misplaced[0]} belongs to the chip. Write --set {misplaced[0]}={given[misplaced[0]]}")
    return _load_chip(chip, changes, software), build_workload(workload, given)


def _print(result: Mapping[str, Any], as_json: bool, as_text: Callable[[Mapping[str, Any]], None]) -> None:
    if as_json:
        click.echo(json.dumps(result, indent=2))
    else:
        as_text(result)
