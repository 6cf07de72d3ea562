"""Where a chip's figures come from. This is no leaf of the pytree, and never causes a compilation."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from perfmodel.core.fit_record import FitRecord, with_profile
from perfmodel.core.retired_terms import RETIRED
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.software.profile import Profile
from perfmodel.software.terms import KERNELS, WORK_KINDS, work_kind_of


@dataclass(frozen=True)
class Origin:
    name: str = "custom"
    description: str = ""
    figures: Mapping[str, SourcedValue] = field(default_factory=dict)
    in_use: tuple[Profile, ...] = ()
    """Each kind of work takes the first of these that covers it."""
    own_profiles: Mapping[str, Profile] = field(default_factory=dict)
    """Those that the chip's file defines, in use or not."""
    fits: tuple[FitRecord, ...] = ()
    """Oldest first."""
    target: str = ""
    """A compiler's name for the chip, such as gfx1030."""
    retired: Mapping[str, Any] = field(default_factory=dict)
    """The entries of retired terms that its files gave, as they stood, by path or by PATH@PROFILE."""
    architecture: str = ""
    """One of `architectures.toml`, which decides what shipped libraries can run on it."""
    lost: bool = False
    """Whether a JAX transformation dropped the origin, or the chip never had one."""

    def profile(self, work_kind: str) -> Profile | None:
        return next((profile for profile in self.in_use if profile.covers(work_kind)), None)

    def names_in_fits(self, paths: Collection[str]) -> dict[str, str]:
        """Map each name under which a fit may have recorded one of `paths` to that path.

        A software parameter is recorded with the profile in use for its kind of work.
        """
        return {with_profile(path, (kind := work_kind_of(path)) and self.software(kind)): path for path in paths}

    @property
    def retired_notes(self) -> list[str]:
        """One note on the retired terms that were given for the software in use, and what replaced them."""
        in_use, by_cause = {"", *map(self.software, WORK_KINDS)}, dict[str, list[str]]()
        given = [path for name in self.retired for path, _, profile in [name.partition("@")] if profile in in_use]
        for path in dict.fromkeys([*given, *(path for each in self.in_use for path in each.retired)]):
            by_cause.setdefault(RETIRED[path].replacement, []).append(path)
        listed = "; ".join(f"{', '.join(paths)} (replaced by {cause})" for cause, paths in by_cause.items())
        return [f"Retired, and without effect: {listed}."] if by_cause else []

    def software(self, work_kind: str = KERNELS) -> str:
        profile = self.profile(work_kind)
        return "custom" if profile is None else profile.name


LOST = Origin(lost=True)
