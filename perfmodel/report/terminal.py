"""Building blocks for terminal output. Markup is off, so users' text stays text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from perfmodel.engine.program import RESOURCES
from perfmodel.report import units

PIPED_WIDTH = 120


def console() -> Console:
    """Output to a file or a pipe gets a fixed width that holds the tables."""
    width = None if Console().is_terminal else PIPED_WIDTH
    return Console(markup=False, highlight=False, emoji=False, width=width)


def print_table(out: Console, headers: Sequence[str], rows: Iterable[Sequence[str]], align: str = "") -> None:
    """`align` has an "r" in the place of each column of numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header, side in zip(headers, align.ljust(len(headers)), strict=True):
        table.add_column(header, justify="right" if side == "r" else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    out.print()
    out.print(table)


def print_inputs(out: Console, result: Mapping[str, Any]) -> None:
    out.print(f"{result['workload']} on {result['chip']}, software profile {result['software']}", style="bold")
    for values in (result["arguments"], result["set"]):
        if values:
            out.print(" ".join(f"{name}={value}" for name, value in values.items()), soft_wrap=True)


def print_outcome(out: Console, result: Mapping[str, Any]) -> None:
    out.print()
    if not result["fits"]:
        needed, capacity = units.size(result["memory_needed_bytes"]), units.size(result["memory_capacity_bytes"])
        out.print(f"Does not fit: it needs {needed} of DRAM, and the chip has {capacity}.", style="bold red")
        out.print("It would fit with any one of:")
        for way in result["would_fit_with"]:
            out.print(f"  {way}")
        out.print("The figures below are what it would take if it did fit.\n")
    rate = f", {units.number(result['tokens_per_s'])} tokens/s" if "tokens_per_s" in result else ""
    bottleneck = result["bottleneck"]
    out.print(f"Time: {units.duration(result['time_s'])}{rate}", style="bold")
    out.print(f"Bottleneck: {bottleneck} ({RESOURCES[bottleneck]})", style="bold")


def print_notes(out: Console, notes: Sequence[str]) -> None:
    if notes:
        out.print()
    for note in notes:
        out.print(f"Note: {note}", style="dim", soft_wrap=True)
