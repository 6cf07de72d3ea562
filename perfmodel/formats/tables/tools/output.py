"""What the readers of benchmarks share."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from perfmodel.core.errors import InputError, quoted, refuse_unknown
from perfmodel.formats.tables.json_records import Record, unfinished
from perfmodel.formats.tables.table import ANY_NUMBER, Table, check_size, checked_column
from perfmodel.workloads.llm.decoder import Decoder

Cells = tuple[int, list[str]]
"""A line's number, and its cells."""
MOST_RESULTS = 100_000


class Wanted(NamedTuple):
    """What a benchmark's output is read for."""

    workload: str
    given: frozenset[str] = frozenset()
    """The arguments that the user gave for all rows."""
    model: Callable[[], Decoder | None] = lambda: None
    """Loads the language model among them."""


NO_WORKLOAD = Wanted("")


@dataclass
class Output:
    """A benchmark's output, and the rows that its reader has found."""

    text: str
    lines: list[str]
    wanted: Wanted
    records: Iterable[Record] = ()
    """Its objects, if it is JSON. It then has no `lines`."""
    usual_target: str | None = None
    consulted: frozenset[str] = frozenset()
    implied: dict[str, object] = field(default_factory=dict)
    """Arguments that the benchmark fixes in its source, and does not print."""
    overridable: set[str] = field(default_factory=set)
    """Further columns that an argument may replace."""
    notes: list[str] = field(default_factory=list)
    _rows: list[tuple[int, dict[str, object]]] = field(default_factory=list)
    _names: dict[str, None] = field(default_factory=dict)
    _left_out: dict[str, int] = field(default_factory=dict)

    @property
    def workload(self) -> str:
        return self.wanted.workload

    def numbered(self) -> Iterator[tuple[int, str]]:
        """Yield each line that holds anything, with its number and without its indentation."""
        return ((number, line.lstrip()) for number, line in enumerate(self.lines, 1) if line)

    def add(self, line: int, /, **cells: object) -> None:
        self._rows.append((line, cells))
        self._names |= dict.fromkeys(cells)
        check_size(len(self._rows), len(self._names))
        if len(self._rows) > MOST_RESULTS:
            raise InputError(f"is a benchmark's output past the limit of {MOST_RESULTS:,} results.")

    def add_with_labels(self, line: int, labels: Mapping[str, str], cells: Mapping[str, object]) -> None:
        """Add a result with the benchmark's other fields. One that is named like an argument gives way to it."""
        self.overridable |= labels.keys() - cells.keys()
        self.add(line, **{**labels, **cells})

    def leave_out(self, reason: str) -> None:
        self._left_out[reason] = self._left_out.get(reason, 0) + 1

    def without_unfinished_row(self, rows: list[Cells]) -> list[Cells]:
        """Check that all rows are as long as the first. A shorter last one is where the run was stopped."""
        if len(rows) > 1 and len(rows[-1][1]) < len(rows[0][1]):
            self.notes.append(unfinished(rows[-1][0]))
            rows = rows[:-1]
        for line, cells in rows:
            if len(cells) != len(rows[0][1]):
                raise cut_short(line)
        return rows

    def table(self, tool: str) -> Table:
        if not self._rows:
            cause = f"Left out: {'; '.join(self._left_out)}." if self._left_out else "Did the run finish?"
            raise InputError(f"is output of {tool}, but has no result for {self.workload}. {cause}")
        rows = [self.implied | cells for _, cells in self._rows]
        names = dict.fromkeys(name for row in rows for name, cell in row.items() if cell != "")
        assumed = " ".join(f"{name}={value}" for name, value in self.implied.items())
        notes = [
            f"Read as output of {tool}." + f" It implies {assumed}; an argument overrides that." * bool(assumed),
            *(f"{count:,} of its results left out: {reason}." for reason, count in self._left_out.items()),
            *dict.fromkeys(self.notes),
        ]
        columns, lines = {name: [str(row.get(name, "")) for row in rows] for name in names}, [n for n, _ in self._rows]
        implied = frozenset({*self.implied, *self.overridable})
        return Table(
            columns, lines, lines[0], implied, tuple(notes), usual_target=self.usual_target, consulted=self.consulted
        )


class Tool(NamedTuple):
    name: str
    signature: str | frozenset[str]
    """A pattern that only its output has, or the keys that only its JSON objects have."""
    workloads: tuple[str, ...]
    read: Callable[[Output], None]


def number(line: int, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < 1e30:
        raise InputError(f"line {line} has {quoted(text)} where the benchmark writes a number. Restore or remove it.")
    return value


def numeric_rows(table: Table, *names: str) -> Iterator[tuple]:
    """Each row's line, then its values in these columns."""
    refuse_unknown("column", names, table.columns)
    return zip(table.lines, *(checked_column(table, name, ANY_NUMBER) for name in names), strict=True)


def cut_short(line: int) -> InputError:
    return InputError(f"line {line} does not have the cells that the benchmark writes. Restore or remove it.")
