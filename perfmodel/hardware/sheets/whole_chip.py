"""Completes a data sheet with what a similar chip and the memory's standard can lend."""

from collections import Counter
from collections.abc import Sequence

from perfmodel.components.compute import MATRIX_UNIT_BITS
from perfmodel.hardware.budget import BUDGET_COMPONENTS, is_budget
from perfmodel.hardware.chip import CACHE_LEVELS, Chip, component_of, origin_of, with_origin
from perfmodel.hardware.chip_distance import FARTHEST_SIBLING, distance
from perfmodel.hardware.origin import Origin
from perfmodel.hardware.sheets import cores, main_memory, on_chip, prices
from perfmodel.hardware.sheets.data_sheet import DataSheet
from perfmodel.hardware.sheets.draft import BORROWED_FACTOR, Draft, around
from perfmodel.hardware.sheets.lent_software import with_jobs_suited, with_software_of
from perfmodel.hardware.sheets.population import with_population

_NOT_LENT = frozenset(
    {"software", "issue", "occupancy", "lds", *CACHE_LEVELS, "scalar_cache", "instruction_cache", "tlb"}
    | {"network", "noc", "niu", "d2d", "area.spare_d2d_links"}
    | {"dram.queue_bursts", "dram.bank_groups", "dram.group_gap_ns", "dram.interleave_bytes"}
    | {f"compute.{unit}_ops_per_cycle" for unit in MATRIX_UNIT_BITS}
)
"""Components and parameters that describe the other chip's own design. A data sheet's chip goes without them."""


def nearest_lender(sheet: DataSheet, measured: Sequence[Chip]) -> Chip:
    """The nearest of the measured chips. Beyond a sibling, it is the nearest that ran the commonest kernel library,
    since the habits of a library that few chips ran say little about it.
    """
    distances = [distance(chip_from_sheet(sheet, chip), chip) for chip in measured]
    libraries = [origin_of(chip).software() for chip in measured]
    commonest = Counter(libraries).most_common(1)[0][0]
    eligible = [at for at, far in enumerate(distances) if libraries[at] == commonest or far <= FARTHEST_SIBLING]
    return measured[min(eligible, key=distances.__getitem__)]


def pooled_chip(sheet: DataSheet, like: Chip, measured: Sequence[Chip]) -> Chip:
    """`chip_from_sheet`, with the software and the energy that the measured chips suggest for it.

    If the sheet itself names `like`, that chip counts as if it were the very same design.
    """
    chip = chip_from_sheet(sheet, like)
    chip = with_population(chip, measured, like if sheet.like is not None else None)
    return with_jobs_suited(chip, like)


def chip_from_sheet(sheet: DataSheet, like: Chip) -> Chip:
    """A chip whose totals are the sheet's, with `like`'s software profiles, fit records, energies and prices.

    What follows from the sheet is published. Every other hardware parameter is assumed, with a range and a note.
    """
    for component in ("compute", *BUDGET_COMPONENTS):
        component_of(like, component, f"like = {origin_of(like).name!r}")
    draft = Draft(sheet, like)
    _borrow_everything(draft)
    cores.add_cores(draft)
    if sheet.memory is not None and sheet.dram is not None:
        main_memory.add_dram(draft, sheet.memory, sheet.dram)
    main_memory.add_links(draft)
    on_chip.add_levels(draft)
    on_chip.add_rates(draft)
    prices.add_budget(draft)
    description = sheet.description or f"{sheet.name}, from its data sheet and {draft.like_name}"
    return with_software_of(with_origin(draft.chip(), Origin(sheet.name, description, draft.figures)), like)


def _borrow_everything(draft: Draft) -> None:
    """So a parameter for which no later step has a rule still carries over, with a wide range if it affects time."""
    left_out = _NOT_LENT | ({"dram"} if draft.sheet.dram is None else set())
    for path, figure in draft.like_figures.items():
        if left_out.isdisjoint((path, path.partition(".")[0])):
            widened = not is_budget(path) and not isinstance(figure.value, str)
            draft.borrow(path, around(float(figure.value), BORROWED_FACTOR) if widened else None)
    draft.assume("area.spare_d2d_links", 0, None, "none")
    if "compute.tile_fill_cycles" not in draft.figures:
        draft.assume("compute.tile_fill_cycles", 0, None, "part of software.tile_overhead_terms")
