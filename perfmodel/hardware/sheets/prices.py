"""The budget of a chip from a data sheet: the other chip's prices, held to the sheet's area and power."""

import math

from perfmodel.hardware import budget, die_area
from perfmodel.hardware.sheets.draft import Draft, around
from perfmodel.hardware.totals import totals_on_host

RETICLE_MM2 = 858
"""26 x 33 mm."""
_LEAST_OTHER_SHARE = 0.1
"""Of a die, for what the model does not count: control, clocks, test and the host's interface."""
_LIMITS = ("area.reticle_mm2", "area.largest_package_mm2")
_EDGE_MARGIN = 1.02
_MOST_STATIC_SHARE, _MOST_DRAM_SHARE = 0.25, 0.5
"""Of a published power limit: a little more than leakage and the DRAM at its full rate take of the B200's."""


def add_budget(draft: Draft) -> None:
    draft.assume("power.nominal_clock_ghz", draft.sheet.clock_ghz, None, "the sheet's clock")
    _add_die_area(draft)
    _add_reticle(draft)
    _add_power_limit(draft)
    _hold_to_the_limit(draft)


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


def _add_reticle(draft: Draft) -> None:
    """A sheet that gives no `dies` may be of several that work as one, as the B200's two do. Each yields by itself."""
    joined = 1 if draft.sheet.dies else math.ceil(float(die_area.die_area_mm2(draft.chip())) / RETICLE_MM2)
    like_joined = max(round(draft["area.reticle_mm2"] / RETICLE_MM2), 1)
    if joined != like_joined:
        note = f"its area takes {joined} dies, which are modelled as one" if joined > 1 else "for a single die"
        draft.assume("area.reticle_mm2", joined * RETICLE_MM2, None, note)
        defects = draft["cost.defects_per_cm2"] * like_joined / joined
        draft.assume("cost.defects_per_cm2", defects, around(defects, 2), f"as on {draft.like_name}; {note}")


def _add_power_limit(draft: Draft) -> None:
    """Without a published limit, the chip is taken to throttle as much as the other does."""
    path = "power.limit_w"
    if draft.sheet.tdp_w is not None:
        draft.state(path, draft.sheet.tdp_w, "tdp_w")
    elif path in draft.like_figures:
        growth = float(totals_on_host(draft.chip())["peak_power_w"] / totals_on_host(draft.like)["peak_power_w"])
        limit_w = float(draft.like_figures[path].value) * growth
        draft.assume(path, limit_w, around(limit_w, 1.6), f"the same share of the peak power as on {draft.like_name}")


def _hold_to_the_limit(draft: Draft) -> None:
    """A chip that is sold at a low power does not leak, or feed its memory, like a large GPU."""
    if draft.sheet.tdp_w is None:
        return
    parts_w = totals_on_host(draft.chip())
    shares = {"static": ("static_w_per_mm2", _MOST_STATIC_SHARE), "dram": ("dram_pj_per_bit", _MOST_DRAM_SHARE)}
    for part, (name, share) in shares.items():
        if (excess := float(parts_w.get(f"peak_power_w.{part}", 0)) / (share * draft.sheet.tdp_w)) > 1:
            value = draft[f"power.{name}"] / excess
            draft.assume(f"power.{name}", value, (value / 2, 1.3 * value), f"held to {share:.0%} of the power limit")
