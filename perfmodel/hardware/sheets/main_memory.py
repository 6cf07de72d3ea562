"""The DRAM of a chip from a data sheet, and its links to other dies and devices."""

import math

from perfmodel.components import ucie
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.hardware.chip import QUANTITIES
from perfmodel.hardware.sheets.data_sheet import Memory
from perfmodel.hardware.sheets.draft import Draft
from perfmodel.technology.catalogue import GB_PER_GIB, MemoryStandard, figures_in
from perfmodel.technology.choices import CHOICES, STANDARD, package_of, with_choices

PCIE_GB_S = (16.0, 64.0)
"""Each way, over 8 lanes of PCIe 4 and 16 lanes of PCIe 5."""


def add_dram(draft: Draft, memory: Memory, standard: MemoryStandard) -> None:
    """The standard gives the organisation, timings, energy and prices. If the other chip has the same family of memory,
    it lends what depends on the controller, which then takes the standard's ranges.
    """
    assert memory.bandwidth_gb_s is not None
    named = SourcedValue(standard.name.lower(), "published", note=draft.sheet.source)
    lent = {path: each for path, each in draft.figures.items() if path != STANDARD}
    draft.figures = with_choices(lent | {"dram.stacks": SourcedValue(1)}, {STANDARD: named})
    for path, figure in standard.figures.items():
        if draft.figures[path] is lent.get(path):
            draft.borrow(path, figure.range)
    dies = draft.sheet.die_count
    gbps_over_stacks = 8 * memory.bandwidth_gb_s / (dies * standard.stack_width_bits)
    if memory.stacks is not None:
        draft.state("dram.stacks", memory.stacks / dies, "memory.stacks", factor=1)
    else:
        for_capacity = memory.capacity_gb / (dies * standard.largest_stack_gib * GB_PER_GIB)
        fewest = math.ceil(max(gbps_over_stacks / standard.pin_gbps[1], for_capacity) - 1e-6)
        usual = max(round(gbps_over_stacks / standard.usual_pin_gbps), fewest, 1)
        note = f"what the bandwidth and the capacity take in {standard.name} at about {standard.usual_pin_gbps:g} Gb/s"
        draft.assume("dram.stacks", usual, None, f"{note}; the totals do not depend on it")
    stacks = draft["dram.stacks"]
    for name, total, key, note in (
        ("pin_rate_gbps", gbps_over_stacks, "bandwidth_gb_s", f"{memory.bandwidth_gb_s:,g} GB/s"),
        ("stack_capacity_gb", memory.capacity_gb / dies, "capacity", f"{memory.capacity_gb:,.4g} x 10^9 bytes"),
    ):
        draft.state(f"dram.{name}", total / stacks, f"memory.{key}", f"{note} in all")


def add_links(draft: Draft) -> None:
    sheet, like = draft.sheet, draft.like
    if sheet.link_gb_s is not None:
        draft.state("link.bandwidth_gb_s", sheet.link_gb_s, "link_gb_s", "each way")
    else:
        rate_gb_s, note = PCIE_GB_S[1], "PCIe 5 x16, each way"
        if like.link is not None:
            rate_gb_s, note = float(like.link.bandwidth_gb_s), f"as on {draft.like_name}"
        draft.assume("link.bandwidth_gb_s", rate_gb_s, (PCIE_GB_S[0], 2 * rate_gb_s), note)
    if sheet.link_topology is not None:
        source = "published" if sheet.publishes("link_topology") else "assumed"
        draft.figures["link.topology"] = SourcedValue(sheet.link_topology, source, note=sheet.source)
    if sheet.host_gb_s is not None:
        draft.state("link.host_gb_s", sheet.host_gb_s, "host_gb_s", "each way")
    _add_network(draft)
    if sheet.die_count > 1:
        draft.figures |= sheet.die_links
        if sheet.d2d_gb_s is not None:
            _fit_die_links(draft, sheet.d2d_gb_s)
    package = package_of({path: each.value for path, each in draft.figures.items() if path in CHOICES})
    prices = figures_in("packages", package)
    draft.figures |= {path: each for path, each in prices.items() if path.startswith("cost.")}


def _add_network(draft: Draft) -> None:
    for key, name, usual, ends, note in (
        ("devices_per_node", "devices_per_node", 8, None, "the usual server"),
        ("network_gb_s", "bandwidth_gb_s", 50, (25, 100), "400 Gb/s for each device, as is usual"),
    ):
        if (value := getattr(draft.sheet, key)) is not None:
            draft.state(f"network.{name}", value, key, factor=1)
        else:
            draft.assume(f"network.{name}", usual, ends, note)
    draft.assume("network.latency_us", 5, (2, 15), "usual for InfiniBand")
    draft.assume("network.message_ns", 100, (20, 400), "usual for InfiniBand")
    draft.assume("network.efficiency", 0.9, (0.7, 1), "usual for InfiniBand")


def _fit_die_links(draft: Draft, rate_gb_s: float) -> None:
    """As many of the template's modules as the rate needs, with their lanes slowed to meet it."""
    lanes = ucie.PACKAGES[str(draft.figures["d2d.package"].value)].module_lanes
    modules = min(math.ceil(8 * rate_gb_s / (lanes * draft["d2d.lane_rate_gbps"])), QUANTITIES["d2d.modules"].high)
    draft.assume("d2d.modules", modules, None, "as many as the sheet's rate needs")
    draft.state("d2d.lane_rate_gbps", 8 * rate_gb_s / (modules * lanes), "d2d_gb_s", f"{rate_gb_s:,g} GB/s each way")
