"""Reads TOML values into a record whose type annotations say what each key must hold."""

import dataclasses
import math
import typing
from collections.abc import Mapping
from typing import Any

from perfmodel.core.errors import InputError, all_faults, each_checked, quoted, refuse_unknown
from perfmodel.core.fields import required
from perfmodel.formats.documents import as_table, as_text


def read_typed(name: str, value: Any, expected: Any) -> Any:
    container, inner = typing.get_origin(expected), typing.get_args(expected)
    if container is tuple:
        if not isinstance(value, list) or (inner[-1] is not ... and len(value) != len(inner)):
            raise InputError(f"{name} must be a list{'' if inner[-1] is ... else ' of two'}, not {quoted(value)}.")
        return tuple(each_checked(read_typed, [(name, each, inner[0]) for each in value]))
    if container is Mapping:
        return {as_text(name, key): read_typed(name, each, inner[1]) for key, each in as_table(name, value).items()}
    if isinstance(expected, type) and dataclasses.is_dataclass(expected):
        table, hints = as_table(name, value), typing.get_type_hints(expected)
        with all_faults() as check:
            with check():
                refuse_unknown(f"key of {name}", table, hints)
            with check():
                values = each_checked(read_typed, [(key, table[key], hints[key]) for key in table if key in hints])
            if missing := [key for key in required(expected) if key not in table]:
                raise InputError(f"{name} lacks {', '.join(missing)}.")
        return expected(**dict(zip(table, values, strict=True)))
    if expected is str:
        return as_text(name, value)
    if type(value) not in (expected, int) or not (abs(value) < 1e300 and math.isfinite(value)):
        raise InputError(f"{name} must be {'true or false' if expected is bool else 'a number'}, not {quoted(value)}.")
    return value
