"""What `trace` says, as JSON values, as tables and as a table of measurements."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from perfmodel.core.errors import InputError
from perfmodel.formats.documents import FORMAT_VERSION
from perfmodel.formats.traces import profiler_layout as layout
from perfmodel.formats.traces.profiler_trace import load_profile
from perfmodel.report import units
from perfmodel.report.terminal import console, print_notes, print_table
from perfmodel.studies.whatif.profile_summary import summarise

MOST_ROWS_SHOWN = 12


def profile_report(path: Path) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "file": str(path)} | summarise(load_profile(path))


def measurement_rows(report: Mapping[str, Any], given: Mapping[str, str]) -> list[dict[str, Any]]:
    """A row for each call. `given` says what it ran, or overrides what one of our own traces records."""
    if not report["calls"]:
        raise InputError(f"{report['file']}: has no {layout.DEVICE_WORKLOAD} slice, so its calls cannot be told apart.")
    return [
        {"trace": Path(report["file"]).name, "call": call["name"], **call["arguments"], **given}
        | {"latency_us": round(call["latency_s"] * 1e6, 3)}
        for call in report["calls"]
    ]


def print_profile(report: Mapping[str, Any]) -> None:
    out, length_s = console(), max(report["length_s"], 1e-9)

    def shares(times_s: Mapping[str, float]) -> list[Sequence[str]]:
        return [(name, units.duration(each), units.percent(each / length_s)) for name, each in times_s.items()]

    out.print(f"{report['file']}: {units.duration(report['length_s'])} in {len(report['calls'])} call(s)", style="bold")
    print_table(out, ("Command", "Busy", "Share"), shares(report["busy_by_command_s"]), " rr")
    others = {
        "Engines and DMA at once": report["overlap_s"],
        "Collectives": report["collectives_s"],
        "Idle": report["idle_s"],
    }
    print_table(out, ("", "Time", "Share"), shares(others), " rr")
    kinds = [kind for kind in report["busy_by_command_s"] if kind != layout.HOST]
    places = [
        (place, *(units.duration(own.get(kind, 0)) for kind in kinds))
        for place, own in report["busy_by_chiplet_s"].items()
        if set(own) != {layout.HOST}
    ]
    print_table(out, (f"Where ({len(places)} in all)", *kinds), places[:MOST_ROWS_SHOWN], " " + "r" * len(kinds))
    layers = shares(report["busy_by_layer_s"])
    print_table(out, (f"Longest layers ({len(layers):,} in all)", "Busy", "Share"), layers[:MOST_ROWS_SHOWN], " rr")
    if report["idle_gaps"]:
        gaps = ([units.duration(each[key]) for key in ("start_s", "length_s")] for each in report["idle_gaps"])
        print_table(out, ("Longest idle gaps: from", "Length"), gaps, "rr")
    left_out = f"{units.duration(report['profiler_overhead_s'])} of the profiler's own slices are left out."
    print_notes(out, [*report["notes"], *[left_out] * bool(report["profiler_overhead_s"])])
