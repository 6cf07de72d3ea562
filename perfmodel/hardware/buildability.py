"""What cannot be built. The model still times such a chip, but says so, and a study does not let it win."""

from typing import NamedTuple

from jax import Array

from perfmodel.components import power
from perfmodel.components.cache import KIB
from perfmodel.components.sram import ACCUMULATOR_BYTES
from perfmodel.core.numerics import Scalar, larger, largest, smaller
from perfmodel.hardware import budget, die_area
from perfmodel.hardware.chip import Chip, cache_levels, component_of
from perfmodel.hardware.energy import Energy
from perfmodel.hardware.machine import Machine
from perfmodel.tape.function import taped_with_labels


class Need(NamedTuple):
    """What a design takes of something that manufacture limits."""

    amount: Scalar
    most: Scalar
    sentence: str
    """For when it takes too much. Its fields are the amount and the most."""


def needs(chip: Chip, die_mm2: Scalar, energy: Energy | None) -> dict[str, Need]:
    area = component_of(chip, "area", "a budget")
    found = {
        "reticle": Need(
            budget.largest_die_mm2(chip, die_mm2), area.reticle_mm2,
            "A die of {:,.0f} mm2 is beyond the reticle's {:,.0f} mm2.",
        ),
        "edge": Need(
            budget.edge_share(chip, die_mm2), 1.0,
            "The PHYs do not fit the die's edge: they need {:.0%} of what they can use.",
        ),
        "package": Need(
            budget.package_mm2(chip, die_mm2), area.largest_package_mm2,
            "Dies and stacks of {:,.0f} mm2 are beyond the largest package's {:,.0f} mm2.",
        ),
    }  # fmt: skip
    if (unit := chip.compute) is not None and (chip.sram or chip.lds or cache_levels(chip)):
        results_bytes, step_bytes = (
            ACCUMULATOR_BYTES * unit.tile_m * unit.tile_n,
            2 * (unit.tile_m + unit.tile_n) * unit.tile_k,
        )
        found["tile"] = Need(
            larger(results_bytes, 2 * step_bytes) / KIB, Machine(chip).scratchpad_bytes / KIB,
            "A tile's results, or two steps of its operands, take {:,.4g} KiB, and do not fit a core's {:,.4g} KiB.",
        )  # fmt: skip
    return found if energy is None else found | _power_needs(chip, energy)


def _power_needs(chip: Chip, energy: Energy) -> dict[str, Need]:
    figures, peak_w = energy.figures, energy.peak_w
    drawn_w = peak_w if figures.limit_w is None else smaller(peak_w, figures.limit_w)
    found = {
        "power": Need(drawn_w, figures.largest_package_w, "It draws {:,.0f} W, and no package takes over {:,.0f} W.")
    }
    if figures.limit_w is not None:
        leakage_w = chip.dies * energy.nominal_static_w * figures.least_supply_share
        found["leakage"] = Need(leakage_w, figures.limit_w, "It leaks {:,.0f} W, and its power limit is {:,.0f} W.")
    for name, part in (("cores'", chip.compute), ("NoC's", chip.noc)):
        if part is not None:
            found[name] = Need(
                power.supply_share(figures, part.clock_ghz), figures.most_supply_share,
                f"The {name} clock needs {{:.2f}} times the nominal supply, and the process allows {{:.2f}}.",
            )  # fmt: skip
    return found


def build_share(chip: Chip, die_mm2: Scalar, energy: Energy | None) -> Array:
    """The largest share that the design takes of any limit of manufacture. Up to 1, it can be built."""
    return largest(*(each.amount / each.most for each in needs(chip, die_mm2, energy).values()))


def needs_of(chip: Chip) -> dict[str, Need]:
    return needs(chip, die_area.die_area_mm2(chip), None if chip.power is None else Energy(chip))


@taped_with_labels
def _needs_and_outer_edges(chip: Chip) -> tuple[list[tuple[str, Need]], Scalar]:
    return list(needs_of(chip).items()), 1.0 if chip.dram is None else budget.outer_edges_of(chip)


def unbuildable(chip: Chip) -> list[str]:
    """A sentence for each way in which a concrete chip cannot be made."""
    if chip.area is None:
        return []
    found, outer_edges = _needs_and_outer_edges(chip)
    broken = {name: each for name, each in found if each.amount / each.most > 1}
    sentences = {name: each.sentence.format(float(each.amount), float(each.most)) for name, each in broken.items()}
    if "edge" in broken and outer_edges < 1:
        sentences["edge"] = f"In a grid of {float(chip.dies):g} dies, those inside have no outer edge for their DRAM."
    return list(sentences.values())
