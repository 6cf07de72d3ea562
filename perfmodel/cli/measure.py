"""The command that measures the device at hand."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from perfmodel.cli.common import emit, json_option


@click.command()
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="Folder for the results.")
@click.option("--seconds", default="120", show_default=True, metavar="N", help="About how long to take.")
@click.option("--largest", default="256MiB", show_default=True, metavar="SIZE", help="Of the pointer chase.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier run in DIR.")
@json_option
def measure(out: Path, seconds: str, largest: str, overwrite: bool, as_json: bool) -> None:
    """Time loads, streams, GEMMs and launches on this CPU or GPU, and write all that calibrate needs.

    It needs about eight times --largest of memory. Close other work first.
    """
    from perfmodel.core.fields import Quantity
    from perfmodel.formats.values import read_value
    from perfmodel.measure.run import RECIPE
    from perfmodel.measure.run import measure as measured
    from perfmodel.report.terminal import console, print_table, progress_bar

    budget_s = read_value("--seconds", seconds, Quantity("size", "time", 1, 86400))
    largest_bytes = int(read_value("--largest, in bytes", largest, Quantity("count", "bytes", 2**20, 2**32)))
    with progress_bar() as progress:
        summary = measured(out, budget_s, largest_bytes, overwrite, progress)

    def as_text(summary: Mapping[str, Any]) -> None:
        shown, device = console(), summary["device"]
        shown.print(f"{device['name']}, {device['cores']} cores: {summary['duration_s']:.0f} s", style="bold")
        rows = ((name, str(each["rows"]), f"{each['median_spread_pct']}%") for name, each in summary["tables"].items())
        print_table(shown, ("Table", "Rows", "Median spread"), rows, " rr")
        shown.print(f"\nNext: perfmodel calibrate {shlex.quote(str(out / RECIPE))}", soft_wrap=True)

    emit(summary, as_json, as_text)
