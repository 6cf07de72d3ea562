"""Completes a data sheet with what its architecture's template and the memory's standard can lend."""

import dataclasses
from collections.abc import Iterable

from perfmodel.components.cache import KIB
from perfmodel.components.compute import MATRIX_UNIT_BITS
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.hardware.architecture import Architecture
from perfmodel.hardware.budget import BUDGET_COMPONENTS, is_budget
from perfmodel.hardware.chip import CACHE_LEVELS, Chip, component_of, origin_of, with_origin
from perfmodel.hardware.chip_distance import distance_between, traits
from perfmodel.hardware.sheets import cores, main_memory, mesh, on_chip, prices, wave_caches
from perfmodel.hardware.sheets.data_sheet import DataSheet
from perfmodel.hardware.sheets.draft import BORROWED_FACTOR, Draft, around
from perfmodel.software.library import Variation
from perfmodel.software.terms import work_kind_of
from perfmodel.technology.choices import PROCESS, with_choices

_NOT_LENT = frozenset(
    {"software", "network", "d2d", "io_die", "area.spare_d2d_links", "area.joined_dies"}
    | {"dram.queue_bursts", "dram.bank_groups", "dram.group_gap_ns", "dram.interleave_bytes"}
)
"""Components and parameters that describe the template's own design. A data sheet's chip goes without them."""
_OF_WAVES = frozenset({*CACHE_LEVELS, *(f"compute.{unit}_ops_per_cycle" for unit in MATRIX_UNIT_BITS)})
"""Only a template with SIMDs lends these: its caches, and its packed arithmetic."""
LARGEST_GPU_CORE_OPS = 32768
"""16-bit operations a cycle: four times those of the B200's cores."""


def sheet_traits(sheet: DataSheet) -> dict[str, float]:
    """Return those of `chip_distance.traits` that the sheet states."""
    found = {"matrix_ops_per_cycle": sheet.core_ops_per_cycle, "clock_ghz": sheet.clock_ghz, "cores": sheet.cores}
    if sheet.scratchpad_kib is not None:
        found["scratchpad_bytes"] = sheet.scratchpad_kib * KIB
    if sheet.cache_mib is not None:
        found["shared_levels"] = max(len(sheet.cache_mib), 1)
    return found


def nearest_architecture(sheet: DataSheet, known: Iterable[Architecture]) -> Architecture:
    """Return the one whose usual core is nearest, among those that manage their memories as the sheet's chip does."""
    own, managed = sheet_traits(sheet), on_chip.is_managed(sheet)
    managed = sheet.core_ops_per_cycle >= LARGEST_GPU_CORE_OPS if managed is None else managed
    alike = (each for each in known if each.managed == managed and each.cores)
    return min(alike, key=lambda each: min(distance_between(own, core) for core in each.cores))


def nearest_template(sheet: DataSheet, templates: Iterable[Chip]) -> Chip:
    return min(templates, key=lambda chip: distance_between(sheet_traits(sheet), traits(chip)))


def chip_from_sheet(
    sheet: DataSheet, like: Chip, architecture: Architecture | None = None, fitted: Variation | None = None
) -> Chip:
    """Return a chip whose totals are the sheet's, with `like`'s components, software, records, energies and prices.

    What follows from the sheet is published. Every other hardware parameter is assumed, with a range and a note.
    `architecture` gives its own figures, and `fitted` how its energy differs from other architectures'.
    """
    for component in ("compute", *BUDGET_COMPONENTS):
        component_of(like, component, f"like = {origin_of(like).name!r}")
    draft, lent = Draft(sheet, like), origin_of(like)
    _borrow_everything(draft)
    own = dict(architecture.figures) if architecture else {}
    if sheet.process is not None:
        own[PROCESS] = SourcedValue(
            sheet.process, "published" if sheet.publishes(PROCESS) else "assumed", note=sheet.source
        )
    draft.figures = with_choices(draft.figures, own)
    cores.add_cores(draft)
    if sheet.memory is not None and sheet.dram is not None:
        main_memory.add_dram(draft, sheet.memory, sheet.dram)
    main_memory.add_links(draft)
    if like.issue is not None:
        wave_caches.add_shared_caches(draft)
    else:
        on_chip.add_levels(draft)
        on_chip.add_rates(draft)
    if like.noc is not None:
        mesh.add_mesh(draft)
    prices.add_budget(draft)
    if architecture and fitted and "tensor-cores" in architecture.tags:
        factor = draft[prices.DELIVERY] * fitted.ratio(prices.DELIVERY, architecture.tags, traits(draft.chip()))
        draft.assume(prices.DELIVERY, factor, around(factor, 1.5), "as fitted across the GPUs with tensor cores")
    origin = dataclasses.replace(
        lent,
        name=sheet.name,
        description=sheet.description or f"{sheet.name}, from its data sheet and {draft.like_name}",
        figures=draft.figures | {path: each for path, each in lent.figures.items() if work_kind_of(path)},
        target=lent.target if like.issue is not None else "",
        architecture=architecture.name if architecture else lent.architecture,
    )
    return with_origin(draft.chip(), origin)


def _borrow_everything(draft: Draft) -> None:
    """So a parameter for which no later step has a rule still carries over.

    The SIMDs, their caches and a Tensix core belong to an architecture, and keep their ranges. Any other figure that
    affects time gets a wide one.
    """
    is_of_a_family = draft.like.issue is not None or draft.like.niu is not None
    left_out = _NOT_LENT | ({"dram"} if draft.sheet.dram is None else set())
    left_out |= _OF_WAVES if draft.like.issue is None else set()
    for path, figure in draft.like_figures.items():
        if left_out.isdisjoint((path, path.partition(".")[0])):
            is_kept = is_of_a_family or is_budget(path) or path.startswith("noc.") or isinstance(figure.value, str)
            draft.borrow(path, None if is_kept else around(float(figure.value), BORROWED_FACTOR))
    draft.assume("area.spare_d2d_links", 0, None, "none")
    if "compute.tile_fill_cycles" not in draft.figures:
        draft.assume("compute.tile_fill_cycles", 0, None, "part of software.tile_overhead_terms")
