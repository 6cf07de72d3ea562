"""Where a chip's figures come from. This travels beside the pytree, never in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

SOURCES = ("published", "fitted", "assumed")
SET_BY_USER = "set by the user"


@dataclass(frozen=True)
class Figure:
    """One parameter as a file gave it."""

    value: float | str
    source: str = "assumed"
    range: tuple[float, float] | None = None
    """What is plausible for this chip; None where the file states only the value."""
    note: str = ""


@dataclass(frozen=True)
class Origin:
    name: str = "custom"
    description: str = ""
    software: str = "custom"
    figures: Mapping[str, Figure] = field(default_factory=dict)
