"""Builds a workload from its name and arguments."""

import dataclasses
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from perfmodel.core.errors import InputError, all_faults, located, quoted, refuse_unknown, unknown_name
from perfmodel.core.fields import Quantity, plain_number, required, specs
from perfmodel.formats.plugins import load_plugins
from perfmodel.formats.values import read_values
from perfmodel.operators.program import Workload
from perfmodel.workloads import WORKLOADS

_READERS = {
    "model": {"model": "models.model_config:load_model"},
    "network": {"file": "graphs.network_file:load_network", "function": "graphs.network_file:captured_network"},
    "operators": {"file": "models.operator_list:load_operators", "operators": "models.operator_list:given_operators"},
    "transfers": dict.fromkeys(("file", "transfers"), "traces.transfer_list:load_transfers"),
    "events": {"file": "traces.noc_trace:load_trace"},
    "code": {"file": "amdgpu.assembly:load_kernel"},
    "reuse": {"reuse": "amdgpu.reuse_histogram:load_histogram"},
}
"""For a field that is neither a number nor a choice: the arguments that can fill it, and the function in `formats`
that reads each. It is imported when it is first needed."""
_READER_OPTIONS = {"code": ("kernel",), "network": ("inputs", "dims")}
"""Further arguments that a field's reader takes."""


def workload(name: str, /, **arguments: Any) -> Workload:
    """Describe work to predict.

    Args:
        name: The kind of work. `perfmodel list` shows them all, with their arguments.
        **arguments: Numbers, choices and files. A language `model` may also be a dict with a config's contents, and the
            `function` of a `graph` is a JAX function or a PyTorch module.

    >>> workload("gemm", m=1, n=4096, k=4096)
    gemm(m=1, n=4096, k=4096, dtype='bf16', placement='local', activations_in='dram')
    """
    return build_workload(name, arguments)


class _AlreadyRead(NamedTuple):
    value: Any


def as_workload(work: object) -> Workload:
    """Return a workload as it is, or make it from a dict of its name and arguments, or from its name alone."""
    if isinstance(work, Workload):
        return work
    if isinstance(work, str):
        return build_workload(work, {})
    if not (isinstance(work, Mapping) and "name" in work):
        raise InputError(f"a workload comes from workload(...), or is a dict with a name, not {quoted(work)}.")
    return build_workload(work["name"], {key: value for key, value in work.items() if key != "name"})


def arguments_to_rebuild(work: Workload) -> dict[str, Any]:
    """Return the arguments from which `build_workload` makes this concrete workload again, without reading a file."""
    read = {_argument_name(field): getattr(work, field) for field in _readers_of(type(work))}
    plain = {name: value for name, value in arguments_of(work).items() if name in specs(work).keys() - work.left_out}
    return plain | {name: _AlreadyRead(value) for name, value in read.items() if value is not None}


def as_plain(value: Any) -> Any:
    """Return arguments as JSON's values. Of an object only its name is kept, which finds it again if it is shipped."""
    if isinstance(value, _AlreadyRead):
        return getattr(value.value, "name", None)
    if isinstance(value, Mapping):
        return {str(key): as_plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_plain, value))
    if isinstance(value, np.generic | np.ndarray | jax.Array) and not value.ndim:
        return value.item()
    return str(value) if isinstance(value, Path) else value if isinstance(value, str | int | float) else None


def workload_kind(name: object) -> type[Workload]:
    load_plugins()
    name = name.name if isinstance(name, Workload) else name
    if not isinstance(name, str) or name.lower() not in WORKLOADS:
        raise unknown_name("workload", name, WORKLOADS)
    return WORKLOADS[name.lower()]


def build_workload(
    name: object,
    arguments: Mapping[str, Any],
    beside: Path = Path(),
    *,
    check: bool = True,
    folders: Mapping[str, Path] | None = None,
) -> Workload:
    """Relative paths start from the folder `beside`, or from the argument's own among `folders`.

    Without `check`, arguments may contradict each other.
    """
    kind = workload_kind(name)
    known = specs(kind)
    readers = _readers_of(kind)
    with located(name):
        with all_faults() as check_alone:
            with check_alone():
                refuse_unknown("argument", arguments, [*read_arguments(kind), *known])
            plain = {key: value for key, value in arguments.items() if key in known and value is not None}
            fields = read_values(plain, known, "argument")
        for field, ways in readers.items():
            given = [key for key in ways if arguments.get(key) is not None]
            if len(given) > 1:
                raise InputError(f"give only one of {' and '.join(given)}.")
            if given and isinstance(arguments[given[0]], _AlreadyRead):
                fields[field] = arguments[given[0]].value
            elif given:
                options = {key: arguments[key] for key in _READER_OPTIONS.get(field, ()) if key in arguments}
                folder = (folders or {}).get(given[0], beside)
                read = pkgutil.resolve_name(f"perfmodel.formats.{ways[given[0]]}")
                fields[field] = read(arguments[given[0]], folder, **options)
        if missing := [_argument_name(field) for field in required(kind) if field not in fields]:
            raise InputError(f"missing {', '.join(missing)}. Give {' '.join(f'{key}=...' for key in missing)}")
        open_defaults = {name for name in known if kind.__dataclass_fields__[name].default is None}
        with jax.ensure_compile_time_eval():  # plain numbers can be checked inside a caller's `jax.jit` too
            built = kind(**fields, left_out=frozenset(open_defaults - fields.keys()))
            if check and not any(isinstance(value, jax.Array) for value in fields.values()):
                built.check()
        return built


def required_arguments(kind: type[Workload]) -> list[str]:
    return [_argument_name(field) for field in required(kind)]


def read_arguments(kind: type[Workload]) -> list[str]:
    """Those that are neither numbers nor choices."""
    return [key for field, ways in _readers_of(kind).items() for key in (*ways, *_READER_OPTIONS.get(field, ()))]


def arguments_of(work: Workload) -> dict[str, Any]:
    """A concrete workload's arguments, defaults included, as they are reported."""
    named = {name: getattr(work, name).name for name in ("model", "network") if name in _readers_of(type(work))}
    return named | {
        name: plain_number(value) if isinstance(spec, Quantity) else value
        for name, spec in specs(work).items()
        if (value := getattr(work, name)) is not None
    }


def _readers_of(kind: type[Workload]) -> dict[str, dict[str, str]]:
    undeclared = (field.name for field in dataclasses.fields(kind) if field.name not in specs(kind))
    return {name: _READERS[name] for name in undeclared if name in _READERS}


def _argument_name(field: str) -> str:
    return next(iter(_READERS.get(field, [field])))
