"""Reads a user's list of operators, from a TOML or JSON file or from Python."""

import graphlib
import heapq
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from perfmodel.core.dtypes import DTYPE_NAMES
from perfmodel.core.errors import InputError, all_faults, located, quoted, refuse_unknown
from perfmodel.core.fields import Choice, Quantity, Spec
from perfmodel.formats.documents import as_table, as_text, find, read_json, read_toml
from perfmodel.formats.migrations import migrate
from perfmodel.formats.values import read_value
from perfmodel.operators.kinds import CountedOperator
from perfmodel.workloads.kernels.operators import OWN_STAGES

MOST_OPERATORS = 20_000
MOST_DEPENDENCIES = 1_000

_AMOUNTS = ("operations", "vector_operations", "bytes", "write_bytes", "weight_bytes", "exchange_bytes")
_FIELDS: dict[str, Spec] = {
    **{name: Quantity("count", name.rpartition("_")[2], 0, 1e21) for name in _AMOUNTS},
    "access_bytes": Quantity("count", "bytes", 1, 1e12),
    "dtype": Choice("type", DTYPE_NAMES),
}


def load_operators(file: object, beside: Path = Path()) -> tuple[CountedOperator, ...]:
    path = find("list of operators", file, {}, beside)
    if path.suffix.lower() not in (".toml", ".json"):
        raise InputError(f"{path}: a list of operators must be a .toml or .json file.")
    document = read_json(path) if path.suffix.lower() == ".json" else read_toml(path)
    with located(path):
        if isinstance(document, dict):
            migrate("operators", document)
            refuse_unknown("key", document, ["operators"])
            document = document.get("operators", [])
        return checked_operators(document)


def checked_operators(entries: object) -> tuple[CountedOperator, ...]:
    """Operators in the order given, except that each waits until those it depends on have been listed."""
    if isinstance(entries, str) or not isinstance(entries, Sequence) or not entries:
        raise InputError(
            "operators must be a list of one or more tables, each with a name and its operations or bytes."
        )
    if len(entries) > MOST_OPERATORS:
        raise InputError(
            f"{len(entries):,} operators is over the limit of {MOST_OPERATORS:,}. List one layer, and set repeats."
        )
    operators: dict[str, CountedOperator] = {}
    needs: dict[str, list[str]] = {}
    with all_faults() as check:
        for number, entry in enumerate(entries, 1):
            with check(), located(f"operator {number}"):
                operator, needed = _operator(as_table("it", entry), f"operator_{number}")
                if operator.name in operators or operator.name in OWN_STAGES:
                    owner = "an earlier operator" if operator.name in operators else "a step of every call"
                    raise InputError(f"{quoted(operator.name)} is already the name of {owner}. Choose another.")
                operators[operator.name], needs[operator.name] = operator, needed
    with all_faults() as check:
        for name, needed in needs.items():
            with check(), located(f"operator {quoted(name)}"):
                refuse_unknown("dependency", needed, operators)
    position = {name: index for index, name in enumerate(_in_order(needs))}
    return tuple(
        operators[name]._replace(dependencies=tuple(sorted({position[each] for each in needs[name]})))
        for name in position
    )


def _operator(entry: dict[str, Any], default_name: str) -> tuple[CountedOperator, list[str]]:
    refuse_unknown("field", entry, ["name", *_FIELDS, "dependencies"])
    name = as_text("name", entry.pop("name", default_name))
    needed = entry.pop("dependencies", [])
    needed = [needed] if isinstance(needed, str) else needed
    if not isinstance(needed, list | tuple) or len(needed) > MOST_DEPENDENCIES:
        raise InputError(f"dependencies must be a list of at most {MOST_DEPENDENCIES:,} names, not {quoted(needed)}.")
    values: dict[str, Any] = {key: read_value(key, value, _FIELDS[key]) for key, value in entry.items()}
    if not any(values.get(amount) for amount in _AMOUNTS):
        raise InputError(f"{quoted(name)} does no work. Give it one of {', '.join(_AMOUNTS)}.")
    return CountedOperator(name, **values), [as_text("a dependency", each) for each in needed]


def _in_order(needs: dict[str, list[str]]) -> list[str]:
    sorter = graphlib.TopologicalSorter(needs)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        raise InputError(f"dependencies form a cycle: {' -> '.join(error.args[1])}. Remove one of them.") from None
    listed = {name: index for index, name in enumerate(needs)}
    ready: list[tuple[int, str]] = []
    order = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (listed[name], name))
        order.append(heapq.heappop(ready)[1])
        sorter.done(order[-1])
    return order


def given_operators(entries: Any, beside: Path) -> Any:
    """Read a list that is given in place of a file, and so has no use for the folder."""
    return checked_operators(entries)
