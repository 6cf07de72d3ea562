"""Reads a study's [derive]: parameters that follow others."""

import graphlib
from collections.abc import Collection, Mapping
from typing import NamedTuple

from perfmodel.core.errors import InputError, all_faults, located, refuse_unknown
from perfmodel.core.fields import Quantity, Spec
from perfmodel.formats.documents import as_table
from perfmodel.studies.designs.expression import Expression, parse
from perfmodel.studies.designs.study_axes import flattened


class Derivation(NamedTuple):
    expression: Expression
    spec: Quantity


def read_derivations(table: object, known: Mapping[str, Spec | None], taken: Collection[str]) -> dict[str, Derivation]:
    """By path. `taken` are the paths that the study sets or varies."""
    numbers, found = [path for path, spec in known.items() if isinstance(spec, Quantity)], {}
    with located("[derive]"), all_faults() as check:
        for path, text in flattened(as_table("[derive]", table)):
            with check():
                refuse_unknown("parameter", [path], known)
                if not isinstance(spec := known[path], Quantity):
                    raise InputError(f"{path} is a choice, and only a number can be derived.")
                if path in taken:
                    raise InputError(f"{path} is derived, and also set or varied. Keep one.")
                with located(path):
                    found[path] = Derivation(parse(text, numbers, "parameter"), spec)
    return found


def in_order(derived: Mapping[str, Derivation], defaults: Mapping[str, Collection[str]]) -> dict[str, Derivation]:
    """Each after those that it needs, whether itself or through one of `defaults`, which follow the paths given."""
    needs = {
        path: [name for name in each.expression.names if name in derived or name in defaults]
        for path, each in derived.items()
    }
    try:
        order = graphlib.TopologicalSorter({**defaults, **needs}).static_order()
        return {path: derived[path] for path in order if path in derived}
    except graphlib.CycleError as error:
        circle = " needs ".join(reversed(error.args[1]))
        raise InputError(f"[derive]: {circle}, which is a circle. Set or vary one of them.") from None
