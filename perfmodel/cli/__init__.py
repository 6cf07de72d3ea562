"""The command line: parse, call, print. Commands import the model when they run, so `--help` needs no JAX."""

import gc
import io
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import click

from perfmodel.cli import fitting, measure, new, plan, profile, studies, suggest
from perfmodel.cli.common import (
    chip_and_workload,
    emit,
    json_option,
    load_inputs,
    load_set_chip,
    set_option,
    software_option,
)
from perfmodel.cli.interrupts import exiting_on_interrupt
from perfmodel.core.errors import InputError, InputWarning, unknown_name

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
"""Importing JAX and tracing make many objects that stay, and searching them for cycles slows every command."""


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The entry point of the process."""
        with exiting_on_interrupt():
            try:
                return super().__call__(*args, **kwargs)
            finally:
                gc.freeze()  # or Python's shutdown would search all those objects for cycles, several times

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in self.commands and not args[0].startswith("-") and not ctx.resilient_parsing:
            raise unknown_name("command", args[0], self.commands)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings(action="ignore", category=InputWarning):
                return super().invoke(ctx)
        except InputError as error:
            raise _BadInput(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="perfmodel")
def main() -> None:
    """How long will this take on that chip, what limits it, what should change, and how sure is that?

    \b
      perfmodel predict rebel100 llm-step model=llama-3.1-70b weight_dtype=fp8 batch=8
      perfmodel sweep llama-70b-decode --out results
      perfmodel calibrate h200 gemm runs.csv --out mine.toml
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a user's label may have letters that the terminal's encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")


@main.command("list")
@json_option
def list_command(as_json: bool) -> None:
    """List the chips, profiles, workloads, models and example studies."""
    from perfmodel.report.catalogue import catalogue, print_catalogue

    emit(catalogue(), as_json, print_catalogue)


@main.command()
@click.argument("chip")
@set_option
@software_option
@json_option
def show(chip: str, changes: tuple[str, ...], software: str | None, as_json: bool) -> None:
    """Print a chip's parameters with their ranges and sources.

    CHIP is a preset or a TOML file.
    """
    from perfmodel.report.catalogue import chip_sheet, print_chip_sheet

    emit(chip_sheet(load_set_chip(chip, changes, software)), as_json, print_chip_sheet)


@main.command()
@chip_and_workload
@click.option("--commands", is_flag=True, help="Also list the commands that each die runs.")
@click.option(
    "--trace",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write the schedule for Perfetto, and a picture of it.",
)
@click.option(
    "--plot", type=click.Path(path_type=Path), metavar="FILE.png", help="Draw a network's layers on the roofline."
)
@json_option
def predict(commands: bool, trace: Path | None, plot: Path | None, as_json: bool, **inputs: Any) -> None:
    """Predict the time of WORKLOAD on CHIP, and what limits it.

    `perfmodel list` gives each workload's arguments.
    """
    from perfmodel.report.prediction import prediction_report, print_prediction

    report = prediction_report(*load_inputs(**inputs), commands=commands, trace=trace, plot=plot)
    emit(report, as_json, print_prediction)


@main.command()
@chip_and_workload
@click.option("--top", default=10, show_default=True, type=click.IntRange(min=1), help="Rows in each table.")
@click.option(
    "--page", type=click.Path(path_type=Path), metavar="FILE.html", help="Write a page on which to drag the parameters."
)
@json_option
def explain(top: int, page: Path | None, as_json: bool, **inputs: Any) -> None:
    """Rank CHIP's parameters by what they are worth for WORKLOAD."""
    from perfmodel.report.explanation import explanation_report, print_explanation

    report = explanation_report(*(loaded := load_inputs(**inputs)))
    if page is not None:
        from perfmodel.report.live import write_live_page

        write_live_page(*loaded, page)
        report["page"] = str(page)
    emit(report, as_json, partial(print_explanation, top=top))
    if page is not None and not as_json:
        click.echo(f"\nWrote {page}.")


for command in (
    new.new,
    studies.compare,
    studies.sweep,
    studies.optimize,
    plan.plan,
    studies.report,
    fitting.validate,
    fitting.calibrate,
    suggest.suggest,
    measure.measure,
    profile.trace,
):
    main.add_command(command)
