"""What `new` says: the chip's totals, what it assumed, and which assumptions matter most."""

import dataclasses
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from perfmodel.engine.prediction import predict_on_host
from perfmodel.formats.arguments import build_workload
from perfmodel.formats.documents import FORMAT_VERSION
from perfmodel.hardware import chip_distance
from perfmodel.hardware.budget import is_budget
from perfmodel.hardware.chip import Chip, figures_of, origin_of, with_origin
from perfmodel.hardware.sheets.data_sheet import DataSheet
from perfmodel.report import units
from perfmodel.report.catalogue import chip_sheet
from perfmodel.report.terminal import console, print_notes, print_table
from perfmodel.software.terms import work_kind_of
from perfmodel.studies.whatif.interval import interval

_HEADS = {"q_heads": 32, "kv_heads": 8, "head_dim": 128}
TYPICAL_KERNELS: dict[str, tuple[str, dict[str, int]]] = {
    "large GEMM": ("gemm", {"m": 4096, "n": 8192, "k": 8192}),
    "skinny GEMM": ("gemm", {"m": 8, "n": 8192, "k": 8192}),
    "prefill": ("attention-prefill", {"seq_len": 4096, **_HEADS}),
    "decode": ("attention-decode", {"batch": 8, "kv_len": 4096, **_HEADS}),
}
MOST_SHOWN = 8
_SETTLED_BY = {
    "compute.vector_ops_per_cycle": "vector_tflops",
    "compute.exponentials_per_cycle": "exponentials_per_cycle",
    "sram.scratchpad_mib": "scratchpad_kib",
    "sram.shared_mib": "cache_mib",
    "power.limit_w": "tdp_w",
    "link.bandwidth_gb_s": "link_gb_s",
    "area.other_mm2": "die_mm2",
}
"""The sheet's optional keys, by the parameter that is assumed without them."""


def new_chip_report(sheet: DataSheet, like: Chip, chip: Chip) -> dict[str, Any]:
    shown, figures = chip_sheet(chip), figures_of(chip)
    assumed = {
        path: {"value": figure.value, "range": figure.range and list(figure.range), "note": figure.note}
        for path, figure in figures.items()
        if figure.source == "assumed" and not work_kind_of(path)
    }
    kernels, effects = _typical_kernels(chip, "bf16" if "fp16" in sheet.tflops else next(iter(sheet.tflops)))
    ranked = [
        {"path": path, "value": figures[path].value, "note": figures[path].note, **effect}
        for path, effect in effects.items()
        if figures[path].source == "assumed"
    ]
    return {
        "format_version": FORMAT_VERSION,
        "chip": sheet.name,
        "architecture": origin_of(chip).architecture,
        "architecture_was_chosen": sheet.architecture is None,
        "like": origin_of(like).name,
        "like_was_chosen": sheet.like is None,
        "distance": chip_distance.distance(chip, like),
        "software": shown["software"],
        "totals": shown["totals"],
        "kernels": kernels,
        "assumed": assumed,
        "widest_assumptions": sorted(ranked, key=_reach, reverse=True),
        "keys_left_out": [key for path, key in _SETTLED_BY.items() if path in assumed and getattr(sheet, key) is None],
        "notes": [*_notes(sheet, chip), *shown["notes"]],
    }


def _typical_kernels(chip: Chip, dtype: str) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Each kernel's prediction, and for each parameter what its range does to the kernel that it moves most."""
    origin = origin_of(chip)
    # An interval discounts what another chip's measurements have tested, which settles nothing about this one.
    fits = tuple(
        dataclasses.replace(
            fit, tables=tuple(dataclasses.replace(table, tested={}, includes_assumptions=False) for table in fit.tables)
        )
        for fit in origin.fits
    )
    untested = with_origin(dataclasses.replace(chip), dataclasses.replace(origin, fits=fits))
    kernels, effects = {}, dict[str, dict[str, Any]]()
    for label, (name, sizes) in TYPICAL_KERNELS.items():
        arguments = {**sizes, "dtype": dtype} | ({} if name == "gemm" else {"kv_dtype": dtype})
        workload = build_workload(name, arguments)
        result = predict_on_host(chip, workload)
        kernels[label] = {"workload": name, "arguments": arguments, "time_s": float(result.time_s)}
        kernels[label] |= {"tflops": float(result.tflops), "bottleneck": result.bottleneck}
        for each in interval(untested, workload).widest:
            effect = {**vars(each), "range": list(each.range), "kernel": label}
            effects[each.path] = max(effects.get(each.path, effect), effect, key=_reach)
    return kernels, effects


def _reach(effect: Mapping[str, Any]) -> float:
    """The longest time over the shortest, within the parameter's range."""
    times = 1, 1 + effect["time_change_at_low"], 1 + effect["time_change_at_high"]
    return max(times) / min(times)


def _notes(sheet: DataSheet, chip: Chip) -> Iterator[str]:
    software = origin_of(chip).software()
    yield f"The software is {software}. No data sheet says how good a chip's kernels are, and that often matters most."
    if "fp16" not in sheet.tflops and "fp32" not in sheet.tflops:
        yield "The sheet has no bf16 or fp16 rate, so 16-bit products run on the vector unit."
    if chip.power is not None and chip.power.limit_w is None:
        yield "The sheet has no tdp_w, so the chip never throttles."
    if any(key.startswith("memory.") for key in sheet.decimal_sizes) and sheet.dram is not None:
        yield (
            "The capacity is in GB, and capacity_gb counts 10^9 bytes. A vendor's GB of DRAM are usually binary: if "
            "so, write capacity_gib with a plain number."
        )
    if on_chip := [key for key in sheet.decimal_sizes if sheet.dram is None or not key.startswith("memory.")]:
        yield (
            f"In {' and '.join(on_chip)}, KB and MB count 10^3 and 10^6 bytes. A vendor's sizes of SRAM are usually "
            "binary: if so, write KiB or MiB."
        )
    if chip.dram is None:
        yield "The chip has no DRAM, so work fits only if its SRAM holds all of the data."
    elif sheet.memory is not None and (standard := sheet.dram) is not None:
        (slowest, fastest), rate = standard.pin_gbps, float(chip.dram.pin_rate_gbps)
        if not slowest / 1.01 <= rate <= fastest * 1.01:
            yield (
                f"The DRAM's pins run at {rate:.3g} Gb/s, and those of {standard.name} at {slowest:g} to {fastest:g}. "
                "Check the memory's type, bandwidth, capacity and stacks."
            )


def print_new_chip(report: Mapping[str, Any]) -> None:
    out, like = console(), report["like"]
    out.print(f"Wrote {report['out']}: {report['chip']}, software profile {report['software']}", style="bold")
    relation = chip_distance.relation(report["distance"])
    why = "that architecture's template" if report["like_was_chosen"] else "as the sheet asks"
    if report["architecture"]:
        chosen = ", which is the nearest. If it is another, give architecture" * report["architecture_was_chosen"]
        out.print(f"Its architecture is {report['architecture']}{chosen}.")
    out.print(
        f"What the sheet does not say comes from {like} ({why}), at a distance of {report['distance']:.2f}: {relation}."
    )
    totals = ((name, units.number(value)) for name, value in report["totals"].items() if "." not in name)
    print_table(out, ("Total", "Value"), totals, " r")
    kernels = (
        (
            label, " ".join([each["workload"], *(f"{name}={value}" for name, value in each["arguments"].items())]),
            units.duration(each["time_s"]), units.number(each["tflops"]), each["bottleneck"],
        )
        for label, each in report["kernels"].items()
    )  # fmt: skip
    print_table(out, ("Kernel", "Workload", "Time", "TFLOPS", "Bottleneck"), kernels, "  rr")
    widest = (
        (
            each["path"], units.number(each["value"]), " to ".join(map(units.number, each["range"])),
            f"{each['time_change_at_low']:+z.0%} to {each['time_change_at_high']:+z.0%} in {each['kernel']}",
            each["note"],
        )
        for each in report["widest_assumptions"][:MOST_SHOWN]
    )  # fmt: skip
    print_table(out, ("Assumptions that matter most", "Value", "Range", "Change in time", "Basis"), widest, " r")
    prices = sum(map(is_budget, report["assumed"]))
    out.print(
        f"\n{len(report['assumed']) - prices} figures of the hardware are assumed, and {prices} of its area, power and "
        f"cost. To list them: perfmodel show {shlex.quote(report['out'])}",
        soft_wrap=True,
    )
    if report["keys_left_out"]:
        out.print(f"The sheet could also give: {', '.join(report['keys_left_out'])}.")
    print_notes(out, report["notes"])
