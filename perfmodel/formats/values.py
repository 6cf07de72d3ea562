"""Numbers, choices and NAME=VALUE pairs as people type them."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from perfmodel.core.errors import InputError, each_checked, quoted
from perfmodel.core.fields import Choice, Index, Quantity, Spec, checked_changes
from perfmodel.formats.units import BYTE_UNITS, Unit, split_number, split_unit

SEED = Quantity("count", "seeds", 0, 2**53)

# What PyTorch, NumPy, CUDA, rocBLAS, Triton and tt-metal call our types, as patterns for a name without its separators.
_TYPE_SPELLINGS = {
    "fp64": "float64|f64r?|double",
    "fp32": "float32|f32r?|float|single",
    "tf32": "tensorfloat32|tfloat32|xf32",
    "fp16": "float16|f16r?|half",
    "bf16": "bfloat16|bf16r",
    "fp8": "(float8|fp8|f8)?(e4m3|e5m2)(fn|fnuz)?|float8|f8r?",
    "fp4": "(float4|fp4|f4)?e2m1(fn|fnx2)?|float4",
    "bfp8": "(bfloat8|bfp8)b",
    "bfp4": "(bfloat4|bfp4)b",
    "int32": "i32|s32",
    "int8": "i8r?|s8",
    "int4": "i4|s4",
}


def parsed(name: str, value: Any, spec: Spec | None, own_unit: Unit | None = None) -> Any:
    """Turn text into a number if `spec` wants one, or into our spelling of a choice.

    A number may carry any unit of the same dimension as `own_unit`, which is by default the one that ends the name.

    >>> anything = Quantity("size", "bytes", 0, 1e15)
    >>> parsed("size_bytes", "2GB", anything), parsed("set_kib", "2 GiB", anything), parsed("step_us", "1 ms", anything)
    (2000000000.0, 2097152.0, 1000.0)
    """
    if not isinstance(value, str) or spec is None:
        return value
    if isinstance(spec, Index):
        with suppress(ValueError):
            return f"{float(value):.15g}"
    if isinstance(spec, Choice):
        return next((option for option in spec.options if spelling(option) == spelling(value)), value)
    with suppress(ValueError):
        return float(value)
    own_unit = own_unit or split_unit("bytes" if name == "bytes_moved" else name)[1]
    (digits, written), scale = split_number(value.strip()), 1.0
    if (unit := split_unit(written)[1]) and own_unit and unit.dimension == own_unit.dimension:
        scale = unit.size / own_unit.size
    else:
        digits = value
    try:
        number = float(digits.replace("\uff0e", "."))  # Python reads full-width digits, but not their point
    except ValueError:
        hint = f" Its unit may be {', '.join(BYTE_UNITS)}." if own_unit and own_unit.dimension == "size" else ""
        hint = " Write decimals with a point, and no thousands separators." if "," in digits else hint
        raise InputError(f"{name} must be a number, not {quoted(value)}.{hint}") from None
    return number if scale == 1 else float(f"{number * scale:.15g}")


@lru_cache(maxsize=4096)
def spelling(choice: str) -> str:
    """Return a key that is the same for all the usual ways to write a choice.

    >>> spelling("torch.bfloat16"), spelling("AllReduce") == spelling("all_reduce")
    ('bf16', True)
    """
    text = re.sub(r"^(torch|jnp|np|numpy|tl|ttnn|datatype)\.|[\s_-]", "", unicodedata.normalize("NFKC", choice).lower())
    return next((ours for ours, theirs in _TYPE_SPELLINGS.items() if re.fullmatch(theirs, text)), text)


def read_value(name: str, value: object, spec: Spec) -> Any:
    """One value from a file, parsed and then checked."""
    return spec.checked(name, parsed(name, value, spec))


def read_values(values: Mapping[str, Any], known: Mapping[str, Spec], what: str) -> dict[str, Any]:
    """Parse and check each value, and raise the faults of all names and values together. JAX arrays pass through."""

    def read(name: str, value: Any) -> Any:
        return checked_changes({name: parsed(name, value, known.get(name))}, known, what)[name]

    return dict(zip(values, each_checked(read, values.items()), strict=True))


def assignments(pairs: Iterable[str]) -> dict[str, str]:
    """`["batch=8"]` as `{"batch": "8"}`."""
    values: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals and value):
            raise InputError(f"expected NAME=VALUE, with no spaces around the =, but got {quoted(pair)}.")
        if values.setdefault(name, value) != value:
            raise InputError(f"{name} is given twice, as {quoted(values[name])} and {quoted(value)}. Keep one.")
    return values
