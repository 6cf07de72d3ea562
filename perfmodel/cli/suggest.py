"""The command that says what to measure next."""

import shlex
from pathlib import Path
from typing import Any

import click

from perfmodel.cli.common import emit, json_option, load_set_chip, workload_arguments
from perfmodel.cli.fitting import parsed_options, table_options
from perfmodel.core.errors import InputError, located


@click.command()
@click.argument("chip")
@click.argument("workload")
@click.argument("candidates")
@table_options
@click.option("--runs", default="24", show_default=True, metavar="N", help="How many runs to pick.")
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE.csv", help="Write the picked rows.")
@click.option("--question", metavar="'WORKLOAD ARG=VALUE...'", help="Narrow the time of this work instead.")
@click.option("--study", metavar="STUDY", help="Narrow this study's winner on CHIP, and its lead, instead.")
@json_option
def suggest(
    chip: str, workload: str, candidates: str, changes: tuple[str, ...], out: Path | None, as_json: bool, **options: Any
) -> None:
    """Pick the runs of WORKLOAD that are most worth measuring on CHIP.

    CANDIDATES is a table of the runs that you could measure, as validate takes it, but it needs no measured column.
    The runs that are picked are those that most narrow the predictions of them all.
    """
    from perfmodel.formats.atomic import check_writable
    from perfmodel.report.suggestion import print_suggestion, suggestion_report
    from perfmodel.studies.fitting.suggest import suggest as suggested

    if out is not None:
        if out.suffix.lower() != ".csv" or out.resolve() == Path(candidates).resolve():
            raise InputError(f"--out takes a .csv file that is not the table of candidates, unlike {out}.")
        check_writable(out, ".csv")
    if options["question"] is not None:
        options["question"] = _question(options["question"])
    result = suggested(load_set_chip(chip, changes, None), workload, candidates, **parsed_options(options))
    if out is not None:
        result.save(out)
    emit(suggestion_report(result, out), as_json, print_suggestion)


def _question(text: str) -> dict[str, str]:
    with located("--question"):
        try:
            name, *arguments = shlex.split(text)
        except ValueError:
            raise InputError("give a workload and its arguments in quotes, as in 'gemm m=8 n=4096 k=4096'.") from None
        return workload_arguments(tuple(arguments)) | {"name": name}
