"""A profile: the values of the software's terms for some kinds of work, on one chip."""

from collections.abc import Mapping
from dataclasses import dataclass

from perfmodel.core.sourced_value import SourcedValue
from perfmodel.software.terms import work_kind_of


@dataclass(frozen=True)
class Profile:
    """Software figures for some kinds of work."""

    name: str
    description: str
    figures: Mapping[str, SourcedValue]
    shipped: bool = False
    """Whether its name alone finds it, on any chip."""
    retired: tuple[str, ...] = ()
    """The retired terms that its own file gives."""

    def covers(self, work_kind: str) -> bool:
        return any(work_kind_of(path) == work_kind for path in self.figures)
