"""The `trace` command."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from perfmodel.cli.common import emit, json_option
from perfmodel.core.errors import InputError


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="FILE... [ARG=VALUE]...")
@click.option("--out", type=click.Path(path_type=Path), metavar="TABLE.csv", help="Write a row for each call.")
@json_option
def trace(words: tuple[str, ...], out: Path | None, as_json: bool) -> None:
    """Sum up a Perfetto trace from Rebellions' profiler, or from predict --trace.

    With --out, the calls of every FILE become a table for calibrate. Each ARG=VALUE says what they ran.
    """
    from perfmodel.formats.atomic import check_writable
    from perfmodel.formats.tables.table_writer import write_table
    from perfmodel.formats.values import assignments
    from perfmodel.report.profile import measurement_rows, print_profile, profile_report

    files = [words[0], *(word for word in words[1:] if "=" not in word or word.endswith((".pb", ".pftrace")))]
    given = assignments(word for word in words if word not in files)
    if out is not None:
        check_writable(out, ".csv")
    elif given:
        raise InputError(f"{next(iter(given))}=... is a column of a table. Say where to write it with --out.")
    reports = [profile_report(Path(file)) for file in files]
    written = {}
    if out is not None:
        write_table([row for report in reports for row in measurement_rows(report, given)], out)
        written = {"table": str(out)}

    def as_text(_: Mapping[str, Any]) -> None:
        for report in reports:
            print_profile(report)
        if out is not None:
            click.echo(f"\nWrote {out}")

    emit((reports[0] if len(reports) == 1 else {"traces": reports}) | written, as_json, as_text)
