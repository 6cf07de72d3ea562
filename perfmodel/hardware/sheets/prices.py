"""The budget of a chip from a data sheet: the other chip's prices, held to the sheet's area."""

import math

from perfmodel.hardware import budget, die_area
from perfmodel.hardware.sheets.draft import Draft, around

RETICLE_MM2 = 858
"""26 x 33 mm."""
_LEAST_OTHER_SHARE = 0.1
"""Of a die, for what the model does not count: control, clocks, test and the host's interface."""
_LIMITS = ("area.reticle_mm2", "area.largest_package_mm2")
_EDGE_MARGIN = 1.02
DELIVERY = "power.delivery_factor"


def add_budget(draft: Draft) -> None:
    """A chip without `tdp_w` has no power limit. No energy follows from that limit."""
    draft.assume("power.nominal_clock_ghz", draft.sheet.clock_ghz, None, "the sheet's clock")
    draft.figures.pop("power.limit_w", None)
    _add_die_area(draft)
    _add_joined_dies(draft)
    if draft.sheet.tdp_w is not None:
        draft.state("power.limit_w", draft.sheet.tdp_w, "tdp_w")


def _add_die_area(draft: Draft) -> None:
    """Without a published area, what the model does not count takes the same share of the die as on the other chip."""
    chip, die_mm2 = draft.chip(), draft.sheet.die_mm2
    counted_mm2 = float(die_area.die_area_mm2(chip)) - draft["area.other_mm2"]
    if die_mm2 is None:
        like_mm2 = float(die_area.die_area_mm2(draft.like))
        other_share = min(float(draft.like_figures["area.other_mm2"].value) / like_mm2, 0.5)
        estimate_mm2 = counted_mm2 / (1 - other_share)
        estimate_mm2 *= max(_EDGE_MARGIN * float(budget.edge_share(chip, estimate_mm2)), 1) ** 2
        note = f"its share of the die on {draft.like_name}, or what gives the PHYs enough edge"
        draft.assume("area.other_mm2", estimate_mm2 - counted_mm2, around(estimate_mm2 - counted_mm2, 3), note)
        return
    if (shrink := (1 - _LEAST_OTHER_SHARE) * die_mm2 / counted_mm2) < 1:
        for path, figure in list(draft.figures.items()):
            if path.startswith("area.") and "_mm2" in path and path not in _LIMITS:
                ends = figure.range and (shrink * figure.range[0], figure.range[1])
                draft.assume(path, shrink * draft[path], ends, f"{figure.note}; shrunk to fit the sheet's die")
        counted_mm2 = float(die_area.die_area_mm2(draft.chip())) - draft["area.other_mm2"]
    draft.assume("area.other_mm2", die_mm2 - counted_mm2, None, f"solved for the sheet's die of {die_mm2:,g} mm2")


def _add_joined_dies(draft: Draft) -> None:
    """A sheet that gives no `dies` may be of several that work as one, as the B200's two do."""
    joined = 1 if draft.sheet.dies else math.ceil(float(die_area.die_area_mm2(draft.chip())) / RETICLE_MM2)
    draft.assume("area.joined_dies", joined, None, "as many as its area takes")
    draft.assume("area.reticle_mm2", RETICLE_MM2, None, "26 x 33 mm, as commonly quoted")
