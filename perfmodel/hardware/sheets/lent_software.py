"""The software of a chip from a data sheet: another chip's profiles, and the records of their fits."""

import dataclasses
from collections.abc import Mapping

from perfmodel.hardware.chip import Chip, origin_of, with_origin
from perfmodel.hardware.chip_distance import matrix_ops_per_cycle
from perfmodel.hardware.machine import Machine
from perfmodel.hardware.origin import Profile, SourcedValue
from perfmodel.software.terms import work_kind_of

LARGEST_PLAIN_CORE_OPS = 16384
"""16-bit operations a cycle: twice those of the largest core whose kernels were measured, the B200's."""


def with_software_of(chip: Chip, like: Chip) -> Chip:
    """Give `chip`, which already has `like`'s software values, their sources, profiles and fit records too.

    Each record keeps the name of the chip that was measured.
    """
    own, lent = origin_of(chip), origin_of(like)
    figures = {**own.figures, **{path: each for path, each in lent.figures.items() if work_kind_of(path)}}
    kept = {"name": own.name, "description": own.description, "figures": figures, "target": ""}
    return with_origin(chip, dataclasses.replace(lent, **kept))  # type: ignore[arg-type]


def with_jobs_suited(chip: Chip, like: Chip) -> Chip:
    """The chip with the cost of setting up attention's jobs fitted to its core: see `_job_shares`."""
    own, shares = origin_of(chip), _job_shares(chip, like)

    def resized(figures: Mapping[str, SourcedValue]) -> dict[str, SourcedValue]:
        return {
            path: _smaller_cost(figure, shares[path]) if path in shares and figure.value else figure
            for path, figure in figures.items()
        }

    def suited(profile: Profile) -> Profile:
        figures = resized(profile.figures)
        return profile if figures == profile.figures else Profile(profile.name, profile.description, figures)

    origin = dataclasses.replace(
        own,
        figures=resized(own.figures),
        in_use=tuple(map(suited, own.in_use)),
        own_profiles={name: suited(profile) for name, profile in own.own_profiles.items()},
    )
    return with_origin(chip.replace({path: origin.figures[path].value for path in shares}), origin)


def _job_shares(chip: Chip, like: Chip) -> dict[str, float]:
    """By how much the cycles that set up a job shrink, for each term in which they do.

    A core takes one job at a time, and a job of prefill is one tile's rows. So a core as large as sixteen GPU cores, or
    a tile of one row, would do little but set jobs up. Kernels for such a core take many jobs in one set-up.
    """
    by_size = min(max(matrix_ops_per_cycle(like), LARGEST_PLAIN_CORE_OPS) / matrix_ops_per_cycle(chip), 1.0)
    by_rows = min(float(Machine(chip).units.tile_m / Machine(like).units.tile_m), 1.0)
    paths = (path for path in like.parameters() if path.endswith("_job_cycles"))
    shares = {path: by_size * (by_rows if path.startswith("software.prefill_") else 1.0) for path in paths}
    return {path: share for path, share in shares.items() if share < 1}


def _smaller_cost(figure: SourcedValue, share: float) -> SourcedValue:
    value = share * float(figure.value)
    note = f"{share:.2g} of a GPU's, as kernels for this core would take several jobs in one set-up"
    return SourcedValue(value, range=(value / 4, min(4 * value, float(figure.value))), note=note)
