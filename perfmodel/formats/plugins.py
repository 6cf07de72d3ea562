"""Registers users' workloads and components, from their own code or from installed packages."""

import dataclasses
import re
from importlib.metadata import entry_points
from typing import Any, NamedTuple, TypeVar, get_args

from perfmodel.core import fields
from perfmodel.core.errors import InputError, quoted, refuse_unknown
from perfmodel.core.fields import Kind, Quantity, specs
from perfmodel.core.part import Component
from perfmodel.engine.commands import RESOURCES
from perfmodel.hardware.chip import COMPONENTS, PARAMETERS, QUANTITIES, Chip
from perfmodel.workloads import WORKLOADS
from perfmodel.workloads.custom import CustomWorkload

ENTRY_POINT_GROUP = "perfmodel.plugins"
_OTHER_KEYS = ("base", "name", "description", "target", "profiles", "fits", "workload", "other", "cores", "static")

WorkloadKind = TypeVar("WorkloadKind", bound=type[CustomWorkload])


class Registered(NamedTuple):
    workloads: dict[str, type[CustomWorkload]]
    components: dict[str, type[Component]]


REGISTERED = Registered({}, {})
_loaded_groups = set[str]()


def parameter(kind: Kind, noun: str, low: float, high: float, default: float | None = None) -> Any:
    """Declare a numeric field of a `Component` or a `CustomWorkload`.

    Args:
        kind: `rate`, `size`, `efficiency`, `delay`, `loss`, `count` (a whole number) or `shape` (any other).
        noun: What it is, for sentences such as "10% faster NOUN".
        low: The least value that makes physical sense, which is zero or more. Smaller ones are refused.
        high: The largest.
        default: Its value when none is given. Without one, it is required.
    """
    refuse_unknown("kind of parameter", [kind], get_args(Kind))
    if not 0 <= low < high < float("inf"):
        raise InputError(f"the bounds of {quoted(noun)} must be finite, with 0 <= low < high.")
    given = {} if default is None else {"default": Quantity(kind, noun, low, high).checked(noun, default)}
    return fields.quantity(kind, noun, low, high, kw_only=True, **given)


def choice(noun: str, options: tuple[str, ...], default: str | None = None) -> Any:
    """Declare a field that takes one of a few names. Each name is compiled separately.

    Args:
        noun: What it chooses.
        options: The names, in lower case.
        default: Its value when none is given. Without one, it is required.
    """
    if any(option != option.strip().lower() for option in options):
        raise InputError(f"the options of {quoted(noun)} must be in lower case.")
    given = {} if default is None else {"default": fields.Choice(noun, tuple(options)).checked(noun, default)}
    return fields.choice(noun, tuple(options), kw_only=True, **given)


def register_workload(kind: WorkloadKind) -> WorkloadKind:
    """Make a workload known by its `name` to every function and command, and return it. It also works as a decorator.

    Args:
        kind: A subclass of `CustomWorkload`. It replaces one that you registered under the same name.
    """
    _check_class(kind, CustomWorkload)
    name = getattr(kind, "name", None)
    if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9-]*", name)):
        raise InputError(f'{kind.__name__} needs a name of lower-case letters, digits and hyphens: name = "my-kernel".')
    if name in WORKLOADS and name not in REGISTERED.workloads:
        raise InputError(f"{name} is a built-in workload. Choose another name.")
    REGISTERED.workloads[name] = WORKLOADS[name] = kind
    return kind


def register_component(name: str, kind: type[Component]) -> None:
    """Let chips have a component. Its parameters get the paths `NAME.FIELD`, and it is `chip.NAME` in Python.

    Args:
        name: Its table in a chip file, and its name as a bottleneck.
        kind: A subclass of `Component`. It replaces one that you registered under the same name.
    """
    _check_class(kind, Component)
    if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_]*", name)):
        raise InputError(f"a component's name has lower-case letters, digits and underscores, unlike {quoted(name)}.")
    if name not in REGISTERED.components and name in {*COMPONENTS, *RESOURCES, *PARAMETERS, *dir(Chip), *_OTHER_KEYS}:
        raise InputError(f"{name} already names a part of every chip. Choose another name.")
    for path in [path for path in PARAMETERS if path.startswith(f"{name}.")]:
        del PARAMETERS[path]
        QUANTITIES.pop(path, None)
    own = {f"{name}.{field}": spec for field, spec in specs(kind).items()}
    PARAMETERS.update(own)
    QUANTITIES.update({path: spec for path, spec in own.items() if isinstance(spec, Quantity)})
    REGISTERED.components[name] = COMPONENTS[name] = kind
    RESOURCES[name] = (kind.__doc__ or name).splitlines()[0].rstrip(".")


def _check_class(kind: Any, base: type[Component | CustomWorkload]) -> None:
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise InputError(f"{quoted(kind)} is not a subclass of perfmodel.{base.__name__}.")
    declared = {*specs(kind), *base.__dataclass_fields__}
    if plain := [field.name for field in dataclasses.fields(kind) if field.name not in declared]:
        raise InputError(f"declare {kind.__name__}.{plain[0]} with perfmodel.parameter or perfmodel.choice.")


def load_plugins() -> None:
    """Import, once, the modules that installed packages name as entry points. They register their own classes."""
    if ENTRY_POINT_GROUP in _loaded_groups:
        return
    _loaded_groups.add(ENTRY_POINT_GROUP)
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda each: each.name):
        try:
            entry.load()
        except Exception as error:
            raise InputError(
                f"the plugin {entry.name} ({entry.value}) failed to load: {type(error).__name__}: {error}. "
                "Mend it, or uninstall its package."
            ) from error


def adopt(registered: Registered) -> None:
    """Take over another process's classes. A bottleneck is a place among the resources, so their order must match."""
    for name in REGISTERED.components:
        RESOURCES.pop(name, None)
    for name, component in registered.components.items():
        register_component(name, component)
    for workload in registered.workloads.values():
        register_workload(workload)
