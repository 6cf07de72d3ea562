"""Builds a workload from its name and arguments."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from perfmodel.components.fields import Quantity, plain_number, required, specs
from perfmodel.engine.program import Workload
from perfmodel.errors import InputError, all_faults, located, refuse_unknown, unknown_name
from perfmodel.formats.amdgpu.assembly import load_kernel
from perfmodel.formats.amdgpu.reuse_histogram import load_histogram
from perfmodel.formats.models.model_config import load_model
from perfmodel.formats.models.operator_list import checked_operators, load_operators
from perfmodel.formats.networks.network_file import captured_network, load_network
from perfmodel.formats.traces.noc_trace import load_trace
from perfmodel.formats.traces.transfer_list import load_transfers
from perfmodel.formats.values import read_values
from perfmodel.workloads import WORKLOADS

# For a field that is neither a number nor a choice: the arguments that can fill it, and how each is read.
_READERS: dict[str, dict[str, Any]] = {
    "model": {"model": load_model},
    "network": {"file": load_network, "function": captured_network},
    "operators": {"file": load_operators, "operators": lambda entries, beside: checked_operators(entries)},
    "transfers": {"file": load_transfers, "transfers": load_transfers},
    "events": {"file": load_trace},
    "code": {"file": load_kernel},
    "reuse": {"reuse": load_histogram},
}
_READER_OPTIONS = {"code": ("kernel",), "network": ("inputs", "dims")}
"""Further arguments that a field's reader takes."""


def workload(name: str, /, **arguments: Any) -> Workload:
    """Work to predict, such as `workload("gemm", m=4096, n=4096, k=4096)`. `perfmodel list` shows them all."""
    return build_workload(name, arguments)


def workload_kind(name: object) -> type[Workload]:
    if not isinstance(name, str) or name.lower() not in WORKLOADS:
        raise unknown_name("workload", name, WORKLOADS)
    return WORKLOADS[name.lower()]


def build_workload(
    name: object, arguments: Mapping[str, Any], beside: Path = Path(), *, check: bool = True
) -> Workload:
    """Relative paths start from the folder `beside`. Without `check`, arguments may contradict each other."""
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
            if given:
                options = {key: arguments[key] for key in _READER_OPTIONS.get(field, ()) if key in arguments}
                fields[field] = ways[given[0]](arguments[given[0]], beside, **options)
        if missing := [_argument_name(field) for field in required(kind) if field not in fields]:
            raise InputError(f"missing {', '.join(missing)}. Give {' '.join(f'{key}=...' for key in missing)}")
        built = kind(**fields)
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
    named = {"model": model.name} if (model := getattr(work, "model", None)) else {}
    named |= {"network": network.name} if (network := getattr(work, "network", None)) else {}
    return named | {
        name: plain_number(value) if isinstance(spec, Quantity) else value
        for name, spec in specs(work).items()
        if (value := getattr(work, name)) is not None
    }


def _readers_of(kind: type[Workload]) -> dict[str, dict[str, Any]]:
    return {field.name: _READERS[field.name] for field in dataclasses.fields(kind) if field.name in _READERS}


def _argument_name(field: str) -> str:
    return next(iter(_READERS.get(field, [field])))
