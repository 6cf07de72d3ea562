"""How a module declares its parameters: what each is called in words, and which values make sense.

A numeric field is a float leaf of the pytree. A choice is static, so each of its values compiles separately.
"""

import dataclasses
import math
import numbers
import re
from collections.abc import Mapping
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from perfmodel.core.errors import InputError, quoted, unknown_name

Kind = Literal["rate", "size", "delay", "efficiency", "loss", "count", "shape"]

_BOUND_SLACK = 1e-5

_UP_AND_DOWN: dict[Kind, tuple[str, str]] = {
    "rate": ("faster", "slower"),
    "size": ("larger", "smaller"),
    "delay": ("longer", "shorter"),
    "efficiency": ("higher", "lower"),
    "loss": ("higher", "lower"),
    "count": ("more", "fewer"),
    "shape": ("larger", "smaller"),
}


@dataclasses.dataclass(frozen=True)
class Quantity:
    """A numeric parameter. `low` and `high` are wide physical bounds, not what is plausible today.

    More of a rate, size or efficiency never costs time, and more of a delay or loss never saves any.
    A count is whole. A count or a shape (a granularity, a format's dimension) may cut either way.
    """

    kind: Kind
    noun: str
    low: float
    high: float

    @property
    def is_count(self) -> bool:
        return self.kind == "count"

    @property
    def rounded_bounds(self) -> tuple[float, float]:
        """Wider by what float32 may add to a value on a bound, as when an optimiser takes exp(log(value))."""
        return self.low * (1 - _BOUND_SLACK), self.high * (1 + _BOUND_SLACK)

    def changed(self, up: bool) -> str:
        """Words for a change, such as "faster DRAM pins"."""
        return f"{_UP_AND_DOWN[self.kind][0 if up else 1]} {self.noun}"

    def checked(self, name: str, value: object) -> float:
        if isinstance(value, bool | np.bool_) or not isinstance(value, numbers.Real):
            raise InputError(f"{name} must be a number, not {quoted(value)}.")
        try:
            number = float(value)
        except OverflowError:
            number = math.inf
        if not math.isfinite(number):
            raise InputError(f"{name} must be a finite number, not {number}.")
        if number <= 0 < self.low:
            raise InputError(f"{name} must be greater than zero, not {number:g}.")
        if number < 0:
            raise InputError(f"{name} must not be negative, but is {number:g}.")
        if self.is_count and not number.is_integer():
            raise InputError(f"{name} counts {self.noun}, so it must be a whole number, not {number}.")
        if not self.low <= number <= self.high:
            raise InputError(f"{name} must lie between {self.low:g} and {self.high:g}, not {number:g}.")
        return number

    def check_relaxed(self, name: str, values: np.ndarray) -> None:
        """As `checked`, for an optimiser's values: counts may be fractions, and bounds are met up to rounding."""
        low, high = self.rounded_bounds
        for number in values[~((low <= values) & (values <= high))][:1]:
            dataclasses.replace(self, kind="shape").checked(name, float(number))


@dataclasses.dataclass(frozen=True)
class Choice:
    """A parameter that takes one of a few names."""

    noun: str
    options: tuple[str, ...]

    def checked(self, name: str, value: object) -> str:
        text = str(value).strip().lower()
        if text not in self.options:
            raise unknown_name(name, value, self.options)
        return text


@dataclasses.dataclass(frozen=True)
class Index(Choice):
    """A whole number that decides a structure, such as a tile's column. Like a choice, it is static."""

    options: tuple[str, ...] = ()
    low: int = 0
    high: int = 4096
    optional: bool = False

    def checked(self, name: str, value: object) -> Any:
        text = str(value).strip().lower()
        if self.optional and text in ("", "none", "nan"):
            return None
        match = re.fullmatch(
            r"([0-9]{1,9})(\.0*)?", {"true": "1", "false": "0"}.get(text, text) if self.high == 1 else text
        )
        if not (match and self.low <= int(match[1]) <= self.high):
            raise InputError(f"{name} must be a whole number from {self.low} to {self.high}, not {quoted(value)}.")
        return int(match[1])


@dataclasses.dataclass(frozen=True)
class Flags(Choice):
    """Any of its options, or none, with spaces or commas between them."""

    def checked(self, name: str, value: object) -> str:
        words = value if isinstance(value, list | tuple) else re.findall(r"[^\s,;+]+", str(value))
        return " ".join(sorted({super(Flags, self).checked(name, word) for word in words if word != "none"}))


Spec = Quantity | Choice


def quantity(kind: Kind, noun: str, low: float, high: float, **options: Any) -> Any:
    """Declare a numeric field. With `default=None`, a module may lack it."""
    return eqx.field(converter=_as_leaf, metadata={"spec": Quantity(kind, noun, low, high)}, **options)


def optional_delay(noun: str, high: float = 1e7) -> Any:
    """A delay that is zero unless given."""
    return quantity("delay", noun, 0, high, default=0)


def optional_loss(noun: str, high: float = 1e3) -> Any:
    """A loss that is zero unless given."""
    return quantity("loss", noun, 0, high, default=0)


def choice(noun: str, names: tuple[str, ...], **options: Any) -> Any:
    return eqx.field(static=True, metadata={"spec": Choice(noun, names)}, **options)


def flags(noun: str, names: tuple[str, ...]) -> Any:
    return eqx.field(static=True, default="", metadata={"spec": Flags(noun, names)})


def static_integer(noun: str, low: int = 0, high: int = 4096, *, default: int | None, **options: Any) -> Any:
    spec = Index(noun, (), low, high, default is None)
    return eqx.field(static=True, default=default, metadata={"spec": spec}, **options)


def specs(module: Any) -> dict[str, Spec]:
    """The declared parameters of a module or its class, in order."""
    return {field.name: field.metadata["spec"] for field in dataclasses.fields(module) if "spec" in field.metadata}


def required(module: Any) -> list[str]:
    """The fields of a module or its class that have no default."""
    fields = dataclasses.fields(module)
    return [field.name for field in fields if field.default is field.default_factory is dataclasses.MISSING]


def checked_changes(changes: Mapping[str, Any], known: Mapping[str, Spec], what: str) -> dict[str, Any]:
    """Check names and values. In a JAX array a count may be a fraction. `bounds.py` tests traced ones."""
    checked = {}
    for name, value in changes.items():
        if name not in known:
            raise unknown_name(what, name, known)
        spec = known[name]
        if isinstance(spec, Quantity) and isinstance(value, np.ndarray):
            for number in np.unique(value):
                spec.checked(name, number)
        elif isinstance(spec, Choice) or not isinstance(value, jax.Array):
            value = spec.checked(name, value)
        elif not isinstance(value, jax.core.Tracer):
            spec.check_relaxed(name, np.asarray(value))
        checked[name] = value
    return checked


def with_arguments(name: str, module: Any, **others: object) -> str:
    """Return a module as a call of `name`, with the values of its declared parameters."""

    def shown(value: Any) -> str:
        if isinstance(value, jax.core.Tracer) or not isinstance(value, jax.Array | np.ndarray):
            return repr(value)
        return f"array{value.shape}" if value.ndim else str(plain_number(value))

    values = others | {field: getattr(module, field) for field in specs(module)}
    return f"{name}({', '.join(f'{key}={shown(each)}' for key, each in values.items() if each is not None)})"


def plain_number(leaf: Any) -> float:
    """A concrete scalar leaf as the shortest number that it holds: 0.98, not 0.9800000190734863; 16, not 16.0."""
    number = float(str(np.asarray(leaf)[()]))
    return int(leaf) if number.is_integer() else number


def _as_leaf(value: Any) -> jax.Array | None:
    dtype = jax.dtypes.canonicalize_dtype(float)
    if type(value) in (int, float):  # converting it in JAX would compile a program
        return jax.device_put(np.asarray(value, dtype))
    if isinstance(value, jax.Array) and value.dtype == dtype and not value.weak_type:  # every copy of a part comes here
        return value
    return None if value is None else jnp.asarray(value, dtype=float)
