"""Numbers in the units that people use."""

import math
import re
from collections.abc import Mapping
from typing import Any

from perfmodel.formats.units import PREFIXES, TIME_UNITS


def number(value: float) -> str:
    """Four significant digits, or all of a whole part.

    >>> number(418.206), number(70553706496), number(1e-15)
    ('418.2', '70,553,706,496', '1e-15')
    """
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def time_unit(seconds: float) -> tuple[str, float]:
    return _unit(seconds, TIME_UNITS)


def duration(seconds: float) -> str:
    """
    >>> duration(0.019129), duration(2.9e-6)
    ('19.13 ms', '2.9 us')
    """
    name, scale = time_unit(seconds)
    return f"{number(seconds / scale)} {name}"


def size(size_bytes: float) -> str:
    """Decimal units: a GB is 10^9 bytes."""
    prefix, scale = _unit(size_bytes, PREFIXES)
    return f"{number(size_bytes / scale)} {prefix}B"


def by_name(name: str, value: float | str) -> str:
    """A value in the unit that its name implies."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not re.fullmatch(r"[\w.-]+", name):  # an expression
        return number(value)
    if name.endswith("time_s"):
        return duration(value)
    return size(value) if name.endswith("_bytes") and value >= 1e5 else number(value)


def assignments(values: Mapping[str, Any]) -> str:
    """
    >>> assignments({"m": 4096.0, "dtype": "fp8"})
    'm=4096 dtype=fp8'
    """
    return " ".join(
        f"{name}={each:.12g}" if isinstance(each, float) else f"{name}={each}" for name, each in values.items()
    )


def percent(share: float) -> str:
    """
    >>> percent(0.0812), percent(0.00031), percent(0.0)
    ('8.1%', '0.03%', '0%')
    """
    if share == 0:
        return "0%"
    return "<0.01%" if share < 5e-5 else f"{share:.2%}" if share < 1e-3 else f"{share:.1%}"


def errors(result: Mapping[str, Any], prefix: str = "") -> str:
    """
    >>> errors({"median_error_pct": 4.04, "p90_error_pct": 2165.9})
    '4.0 / 2,166'
    """
    both = (result[f"{prefix}{name}_error_pct"] for name in ("median", "p90"))
    return " / ".join(f"{each:,.{0 if each >= 99.95 else 1}f}" for each in both)


def time_change(change: float) -> str:
    if math.isclose(change, 0, abs_tol=5e-5):
        return "no change"
    return f"{percent(abs(change))} {'less' if change < 0 else 'more'} time"


def _unit(value: float, units: Mapping[str, float]) -> tuple[str, float]:
    """The largest that the value reaches. `units` run from large to small."""
    return next((unit for unit in units.items() if value >= unit[1] * 0.99995), [*units.items()][-1])
