"""Options and steps that the commands share."""

import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import click

from perfmodel.cli import compile_cache
from perfmodel.core.errors import InputError, located

if TYPE_CHECKING:
    from perfmodel import Chip, Workload

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
set_option = click.option(
    "--set", "changes", multiple=True, metavar="PATH=VALUE", help="Change a chip parameter. Repeatable."
)
software_option = click.option("--software", metavar="NAME", help="A software profile, by name or file.")


def chip_and_workload(command: Callable[..., None]) -> Callable[..., None]:
    arguments = click.argument("arguments", nargs=-1, metavar="[ARG=VALUE]...")
    return click.argument("chip")(click.argument("workload")(arguments(set_option(software_option(command)))))


def load_set_chip(chip: str, changes: tuple[str, ...], software: str | None) -> "Chip":
    from perfmodel.formats.chips.chip_file import load_chip
    from perfmodel.formats.values import assignments, read_values
    from perfmodel.hardware.chip import PARAMETERS

    compile_cache.enable()
    loaded = load_chip(chip, software=software)
    with located("--set"):
        return loaded.replace(read_values(assignments(changes), PARAMETERS, "parameter"))


def load_inputs(
    chip: str, workload: str, arguments: tuple[str, ...], changes: tuple[str, ...], software: str | None
) -> tuple["Chip", "Workload"]:
    from perfmodel.formats.arguments import build_workload
    from perfmodel.formats.chips.profile_file import refuse_uncovered
    from perfmodel.hardware.chip import origin_of

    loaded, built = load_set_chip(chip, changes, software), build_workload(workload, workload_arguments(arguments))
    if software is not None:
        refuse_uncovered(origin_of(loaded).in_use[0], built.work_kind)
    return loaded, built


def workload_arguments(arguments: tuple[str, ...]) -> dict[str, str]:
    from perfmodel.formats.values import assignments
    from perfmodel.hardware.chip import PARAMETERS

    given = assignments(arguments)
    if misplaced := [name for name in given if name in PARAMETERS]:
        raise InputError(f"{misplaced[0]} belongs to the chip. Write --set {misplaced[0]}={given[misplaced[0]]}")
    return given


def emit(result: Mapping[str, Any], as_json: bool, as_text: Callable[[Mapping[str, Any]], None]) -> None:
    if as_json:
        click.echo(json.dumps(result, indent=2))
    else:
        as_text(result)
