"""A parameter's value with its source, its plausible range and a note."""

from dataclasses import dataclass

SOURCES = ("published", "fitted", "assumed")
SET_BY_USER = "set by the user"
DEFAULTED = "left out, so it takes the default"
LEFT_OUT = "left out of the profile, so it has its default"


@dataclass(frozen=True)
class SourcedValue:
    """One parameter as a file gave it."""

    value: float | str
    source: str = "assumed"
    range: tuple[float, float] | None = None
    """What is plausible for this chip; None where the file states only the value."""
    note: str = ""
    inverse_of: str | None = None
    """A parameter with which this one has a known product, so that the two are uncertain together."""
