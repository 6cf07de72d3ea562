"""What follows when a chip's process, memory standard, package or I/O dies are chosen anew.

A memory standard, a package and an attachment bring their own figures. A process scales the chip's areas and energies
by its ratio to the present one, so whatever is particular to the chip carries over.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from perfmodel.core.sourced_value import SourcedValue
from perfmodel.technology.catalogue import GB_PER_GIB, PROCESSES, figures_in, read_standard

PROCESS, STANDARD, PACKAGE = "process", "dram.standard", "d2d.package"
ATTACHMENT, IO_PROCESS, NO_IO_DIE = "io_die.attachment", "io_die.process", "none"
CHOICES = (PROCESS, STANDARD, PACKAGE, ATTACHMENT, IO_PROCESS)
USUAL_IO_PROCESS = "n6"

_LOGIC = ("core_mm2", "matrix_mm2_per_kop", "vector_mm2_per_kop", "port_mm2_per_kib", "router_mm2_per_kib")
_SCALED = {
    **{f"area.{name}": ("logic_area", 1.0) for name in (*_LOGIC, "link_mm2_per_kib_mm")},
    "area.other_mm2": ("logic_area", 0.5),  # partly logic, and partly analog circuits
    "area.sram_mm2_per_mib": ("sram_area", 1.0),
    "area.queue_mm2_per_mib": ("sram_area", 1.0),
    **{f"power.{name}": ("energy", 1.0) for name in ("matrix_pj_per_op", "vector_pj_per_op")},
    **{f"power.{name}": ("energy", 0.5) for name in ("sram_pj_per_bit", "hop_pj_per_byte")},  # half of each is wire
    "power.wire_pj_per_bit_mm": ("energy", 0.25),
}
"""Each path, with the ratio that it follows and the power of that."""
_OF_THE_CONTROLLER = ("latency_ns", "queue_ns", "refresh_stall_share", "turnaround_loss", "efficiency")
_OPTIONAL_DRAM = ("queue_bursts", "bank_groups", "group_gap_ns", "interleave_bytes")
_HBM_WIDTH_BITS = 1024


class Scaled(NamedTuple):
    """A figure that is another's times a factor, whose own range is `ends`."""

    of: str
    factor: float
    ends: tuple[float, float]
    process: str


Brought = dict[str, SourcedValue | Scaled | None]
"""By path. None removes a figure."""


def brought_by(chosen: Mapping[str, Any], present: Mapping[str, Any]) -> Brought:
    """Return what new choices bring to a chip with the `present` values. What `chosen` itself gives stays out."""
    new = {path: chosen[path] for path in CHOICES if path in chosen and chosen[path] != present.get(path)}
    after, found = {**present, **chosen}, Brought()
    if PROCESS in new:
        found |= _of_a_process(new[PROCESS], process_of(present))
    if STANDARD in new:
        found |= _of_a_standard(new[STANDARD], present)
    if PACKAGE in new:
        found |= {
            path: each for path, each in figures_in("packages", new[PACKAGE]).items() if not path.startswith("cost.")
        }
    if new.keys() & {STANDARD, PACKAGE, ATTACHMENT}:
        found |= {
            path: each for path, each in figures_in("packages", package_of(after)).items() if path.startswith("cost.")
        }
    components = {path.partition(".")[0] for path in present}
    found = {path: each for path, each in found.items() if path.partition(".")[0] in components}
    if new.get(ATTACHMENT) == NO_IO_DIE:
        found |= dict.fromkeys(path for path in present if path.startswith("io_die."))
    elif ATTACHMENT in new or (IO_PROCESS in new and ATTACHMENT in present):
        found |= _of_io_dies(new, present, after)
    return {path: each for path, each in found.items() if each is None or path not in chosen}


def _of_a_process(name: str, earlier: str) -> Brought:
    found = Brought({path: each for path, each in figures_in("processes", name).items() if path.startswith("cost.")})
    return found | {path: _scaled(path, ratio, power, name, earlier) for path, (ratio, power) in _SCALED.items()}


def _scaled(path: str, ratio: str, power: float, name: str, earlier: str) -> Scaled:
    new, old = (figures_in("processes", each)[f"ratios.{ratio}"] for each in (name, earlier))
    low, factor, high = ((float(each) / float(old.value)) ** power for each in _with_ends(new))
    return Scaled(path, factor, (low, high), name)


def _with_ends(figure: SourcedValue) -> tuple[float, float, float]:
    low, high = figure.range or (float(figure.value),) * 2
    return low, float(figure.value), high


def _of_a_standard(name: str, present: Mapping[str, Any]) -> Brought:
    """Within one family of memory, the chip keeps what depends on its controller."""
    standard, earlier = read_standard(name), present.get(STANDARD)
    width_bits = read_standard(earlier).stack_width_bits if earlier else float(present.get("dram.stack_width_bits", 0))
    same_family = min(width_bits, _HBM_WIDTH_BITS) == min(standard.stack_width_bits, _HBM_WIDTH_BITS)
    kept = {f"dram.{each}" for each in (*_OF_THE_CONTROLLER, "queue_bursts")} if same_family else set()
    note = f"usual for {standard.name}"
    found: Brought = {
        **{path: None for each in _OPTIONAL_DRAM if (path := f"dram.{each}") in present},
        **standard.figures,
        "dram.pin_rate_gbps": SourcedValue(standard.usual_pin_gbps, note=note),
        "dram.stack_capacity_gb": SourcedValue(round(standard.usual_stack_gib * GB_PER_GIB, 3), note=note),
    }
    return {path: each for path, each in found.items() if path not in kept or path not in present}


def _of_io_dies(new: Mapping[str, Any], present: Mapping[str, Any], after: Mapping[str, Any]) -> Brought:
    found = Brought(figures_in("attachments", new[ATTACHMENT]) if ATTACHMENT in new else {})
    if IO_PROCESS in new or ATTACHMENT not in present:
        name = after.get(IO_PROCESS, USUAL_IO_PROCESS)
        prices = figures_in("processes", name)
        found |= {f"io_die.{each}": prices[f"cost.{each}"] for each in ("wafer_usd", "defects_per_cm2")}
        found["io_die.sram_mm2_per_mib"] = _scaled("area.sram_mm2_per_mib", "sram_area", 1.0, name, process_of(present))
        found[IO_PROCESS] = SourcedValue(name, note="a mature node, as PHYs and SRAM gain little from a newer one")
    return found


def process_of(values: Mapping[str, Any]) -> str:
    """A chip that names none has the one whose wafers cost most nearly what its own do."""
    if values.get(PROCESS) or "cost.wafer_usd" not in values:
        return str(values.get(PROCESS, "n5"))
    own_usd = max(float(values["cost.wafer_usd"]), 1.0)
    prices = {name: float(figures_in("processes", name)["cost.wafer_usd"].value) for name in PROCESSES}
    return min(prices, key=lambda name: abs(math.log(prices[name] / own_usd)))


def package_of(values: Mapping[str, Any]) -> str:
    """HBM, UCIe's advanced package and I/O dies on it each need an interposer."""
    if STANDARD in values:
        for_memory = read_standard(values[STANDARD]).package
    else:
        for_memory = "advanced" if float(values.get("cost.stack_mm2", 0)) else "standard"
    for_io_dies = "advanced" if values.get(ATTACHMENT) == "beside" else "standard"
    return "advanced" if "advanced" in (for_memory, values.get(PACKAGE), for_io_dies) else "standard"


def values_after(brought: Brought, present: Mapping[str, Any]) -> dict[str, Any]:
    """Return the new value of each path that is brought. `present` may be traced."""
    return {
        path: present[each.of] * each.factor if isinstance(each, Scaled) else each and each.value
        for path, each in brought.items()
        if not isinstance(each, Scaled) or each.of in present
    }


def figures_after(brought: Brought, figures: Mapping[str, SourcedValue]) -> dict[str, SourcedValue]:
    """Return all of a chip's figures, with the new sources and ranges. Two ranges add in quadrature, in logarithms."""
    after = dict(figures)
    for path, each in brought.items():
        if each is None:
            after.pop(path, None)
        elif not isinstance(each, Scaled):
            after[path] = each
        elif each.of in figures:
            after[path] = _figure_scaled(figures[each.of], each)
    return after


def _figure_scaled(figure: SourcedValue, scaled: Scaled) -> SourcedValue:
    low, old, high = _with_ends(figure)
    if not old:
        return figure
    value, ends = old * scaled.factor, None
    if low > 0:
        down, up = (
            math.hypot(math.log(own / old), math.log(end / scaled.factor))
            for own, end in zip((low, high), scaled.ends, strict=True)
        )
        ends = (float(f"{value * math.exp(-down):.4g}"), float(f"{value * math.exp(up):.4g}"))
    has_range = ends is not None and ends[0] < value < ends[1] and not figure.note.startswith("solved for")
    note = f"{figure.note.partition('; scaled to ')[0]}; scaled to {scaled.process}"
    return dataclasses.replace(figure, value=value, source="assumed", range=ends if has_range else None, note=note)


def with_choices(figures: Mapping[str, SourcedValue], given: Mapping[str, SourcedValue]) -> dict[str, SourcedValue]:
    """Return `figures` with those that are `given`, and with what the choices among those bring."""
    brought = brought_by(*({path: each.value for path, each in own.items()} for own in (given, figures)))
    after = figures_after(brought, figures) | dict(given)
    return {path: each for path, each in after.items() if (path, each.value) != (ATTACHMENT, NO_IO_DIE)}
