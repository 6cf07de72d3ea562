"""The budget of a chip from a data sheet: the other chip's prices, held to the sheet's area and power."""

import math

from perfmodel.core.sourced_value import SourcedValue
from perfmodel.hardware import budget, die_area
from perfmodel.hardware.chip import Chip
from perfmodel.hardware.chip_distance import traits
from perfmodel.hardware.levels import is_sram_a_cache
from perfmodel.hardware.machine import Machine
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
ENERGY = "power.delivery_factor"
USUAL_PJ, ENERGY_EXPONENT = 1.15, 0.5
"""A GPU's 16-bit operation takes about so many pJ, times this power of its limit in W for each TFLOPS. Both are round
figures near the fits to nine GPUs, and the fitted deviations of each architecture correct them."""


def add_budget(draft: Draft) -> None:
    """A chip without `tdp_w` has no power limit."""
    draft.assume("power.nominal_clock_ghz", draft.sheet.clock_ghz, None, "the sheet's clock")
    draft.figures.pop("power.limit_w", None)
    _add_die_area(draft)
    _add_reticle(draft)
    if draft.sheet.tdp_w is not None:
        draft.state("power.limit_w", draft.sheet.tdp_w, "tdp_w")
        _hold_to_the_limit(draft, draft.sheet.tdp_w)


def throttling_energy(chip: Chip) -> SourcedValue:
    """Return the `delivery_factor` of a GPU with a power limit, at which its large products throttle."""
    assert chip.power is not None
    operation_pj = USUAL_PJ * (1e3 * traits(chip)["energy_per_op"]) ** ENERGY_EXPONENT
    factor = round(operation_pj / float(chip.power.matrix_pj_per_op), 2)
    return SourcedValue(factor, range=around(factor, 1.5), note="as large GPUs throttle, for its limit and its rate")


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


def _hold_to_the_limit(draft: Draft, limit_w: float) -> None:
    """A chip that is sold at a low power does not leak, or feed its memory, like a large GPU.

    Only GPUs with tensor cores were measured while they throttle. Any other chip is taken to reach its peak rates
    within its limit, as its vendor says that it does.
    """
    parts_w = totals_on_host(draft.chip())
    shares = {"static": ("static_w_per_mm2", _MOST_STATIC_SHARE), "dram": ("dram_pj_per_bit", _MOST_DRAM_SHARE)}
    for part, (name, share) in shares.items():
        if (excess := float(parts_w.get(f"peak_power_w.{part}", 0)) / (share * limit_w)) > 1:
            value = draft[f"power.{name}"] / excess
            draft.assume(f"power.{name}", value, (value / 2, 1.3 * value), f"held to {share:.0%} of the power limit")
    if is_sram_a_cache(Machine(draft.like)):
        draft.figures[ENERGY] = throttling_energy(draft.chip())
        return
    without_w, with_w = (float(totals_on_host(draft.chip().replace({ENERGY: each}))["peak_power_w"]) for each in (0, 1))
    if 0 < (most := math.floor((limit_w - without_w) / (with_w - without_w) * 1e4) / 1e4) < draft[ENERGY]:
        draft.assume(ENERGY, most, None, f"the most at which the peak stays within {limit_w:g} W")
