"""Building blocks for terminal output. Markup is off, so users' text stays text."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

from perfmodel.engine.commands import RESOURCES
from perfmodel.report import units

PIPED_WIDTH = 140


def console() -> Console:
    """Output to a file or a pipe gets a fixed width that holds the tables."""
    width = None if Console().is_terminal else PIPED_WIDTH
    return Console(markup=False, highlight=False, emoji=False, width=width)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """A bar on standard error, if that is a terminal. Call it with words, the steps done, and their total or 0."""
    errors = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Compiling", total=None)
        yield lambda words, done, total: bar.update(task, description=words, completed=done, total=total or None)


def print_table(out: Console, headers: Sequence[str], rows: Iterable[Sequence[str]], align: str = "") -> None:
    """`align` has an "r" in the place of each column of numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    rows = list(rows)
    for header, side in zip(headers, align.ljust(len(headers)), strict=True):
        table.add_column(header, justify="right" if side == "r" else "left", overflow="fold")
    longest_name = max((len(word) for row in rows for word in row[0].split()), default=0)
    table.columns[0].no_wrap = all(" " not in row[0] for row in rows) and longest_name < out.width / 3
    for row in rows:
        table.add_row(*row)
    out.print()
    out.print(table)


def print_inputs(out: Console, result: Mapping[str, Any]) -> None:
    title, *lines = input_lines(result)
    out.print(title, style="bold")
    for line in lines:
        out.print(line, soft_wrap=True)


def input_lines(result: Mapping[str, Any]) -> list[str]:
    given = (" ".join(f"{name}={value}" for name, value in result[key].items()) for key in ("arguments", "set"))
    return [f"{result['workload']} on {result['chip']}, software profile {result['software']}", *filter(None, given)]


def print_outcome(out: Console, result: Mapping[str, Any]) -> None:
    out.print()
    if not result["fits"] and "would_fit_with" not in result:
        out.print("Does not fit: it asks for more than the chip can carry.", style="bold red")
    elif not result["fits"]:
        needed, capacity, left = (units.size(result[f"memory_{n}_bytes"]) for n in ("needed", "capacity", "available"))
        kept = "" if left == capacity else f", of which the runtime leaves {left}"
        out.print(f"Does not fit: it needs {needed} of memory, and the chip has {capacity}{kept}.", style="bold red")
        out.print("It would fit with any one of:" if result["would_fit_with"] else "No single change makes it fit.")
        for way in result["would_fit_with"]:
            out.print(f"  {way}")
        out.print("The figures below are what it would take if it did fit.\n")
    for flag in result.get("flags", ()):
        out.print(flag, style="bold red")
    rate = f", {units.number(result['tokens_per_s'])} tokens/s" if "tokens_per_s" in result else ""
    bottleneck = result["bottleneck"]
    out.print(f"Time: {units.duration(result['time_s'])}{rate}", style="bold")
    if "interval_90_s" in result:
        out.print(f"90% interval: {' to '.join(map(units.duration, result['interval_90_s']))}", style="bold")
    out.print(f"Bottleneck: {bottleneck} ({RESOURCES[bottleneck]})", style="bold")


def print_notes(out: Console, notes: Sequence[str]) -> None:
    if notes:
        out.print()
    for note in notes:
        out.print(f"Note: {note}", style="dim", soft_wrap=True)
