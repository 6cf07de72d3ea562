"""The command that makes a chip from a data sheet."""

from pathlib import Path

import click

from perfmodel.cli import compile_cache
from perfmodel.cli.common import emit, json_option
from perfmodel.core.errors import all_faults, located


@click.command()
@click.argument("sheet_path", metavar="SHEET", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="CHIP.toml", help="The chip to write.")
@click.option("--overwrite", is_flag=True, help="Replace CHIP.toml if it exists.")
@json_option
def new(sheet_path: Path, out: Path, overwrite: bool, as_json: bool) -> None:
    """Make a whole chip from a data sheet, and say which assumptions matter most.

    SHEET is a TOML file. Its rates are dense, and for the whole chip:

    \b
      cores = 148
      clock_ghz = 1.9
      tflops = { bf16 = 2250, fp8 = 4500 }
      memory = { type = "HBM3E", bandwidth_gb_s = 7700, capacity_gib = 179 }

    It may also give architecture, scratchpad_kib, cache_mib, tdp_w, link_gb_s, dies and more: see docs/new-chips.md.
    """
    from perfmodel.formats.chips.new_chip import check_destination, chip_and_donor, write_new_chip
    from perfmodel.formats.chips.sheet_file import read_sheet
    from perfmodel.report.new_chip import new_chip_report, print_new_chip

    compile_cache.enable()
    with all_faults() as check:
        with check():
            sheet = read_sheet(sheet_path)
        check_destination(out, sheet_path, overwrite)
    with located(sheet_path):
        chip, like = chip_and_donor(sheet)
        report = new_chip_report(sheet, like, chip)
    write_new_chip(chip, out)
    emit(report | {"out": str(out)}, as_json, print_new_chip)
