"""What `predict` says, as JSON values and as tables."""

from collections.abc import Mapping
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import Any

from rich.console import Console

from perfmodel.core.errors import InputError
from perfmodel.engine.commands import RESOURCES
from perfmodel.engine.prediction import predict_on_host
from perfmodel.engine.timeline import timeline
from perfmodel.formats.atomic import check_writable
from perfmodel.hardware.chip import Chip
from perfmodel.operators.program import Workload
from perfmodel.report import units
from perfmodel.report.network import plot_roofline, print_layers
from perfmodel.report.noc_grid import print_noc_loads
from perfmodel.report.shader import print_cache_levels, print_shader
from perfmodel.report.terminal import console, print_inputs, print_notes, print_outcome, print_table
from perfmodel.studies.whatif.context import context, outcome, under_measured_software
from perfmodel.studies.whatif.details import details_of
from perfmodel.studies.whatif.interval import interval

MOST_OPERATORS_SHOWN = 24
MOST_ASSUMPTIONS_SHOWN = 5

_BREAKDOWN_LABELS = {"area_mm2": "Area, mm2", "power_w": "Power, W", "cost_usd": "Cost, USD"}
_METRIC_LABELS = {
    "model_parameters": "Model parameters",
    "matrix_operations": "Matrix operations",
    "kernels": "Kernels",
    "samples_per_s": "Samples a second",
    "devices": "Devices",
    "running_requests": "Requests that run at once",
    "requests_per_s": "Requests served a second",
    "weight_bytes": "Weights on a device",
    "kv_cache_bytes": "KV cache on a device",
    "kv_bytes_per_token": "KV bytes per token",
    "state_bytes": "Recurrent state of a sequence",
    "ttft_ms": "Time to the first token, ms",
    "ttft_p99_ms": "  its 99th percentile",
    "tpot_p99_ms": "99th percentile of the time per token, ms",
    "bubble_share": "Share of the time in pipeline bubbles",
    "memory_needed_bytes": "DRAM needed",
    "memory_reserved_bytes": "DRAM kept by the runtime",
    "memory_capacity_bytes": "DRAM on the chip",
    "dram_bytes": "DRAM traffic",
    "tflops": "Useful TFLOPS",
    "bandwidth_gb_s": "Bandwidth, GB/s",
    "cycles": "NoC cycles",
    "bytes_per_cycle": "Bytes per cycle",
    "throughput_gop_s": "Operations, 10^9 a second",
    "wave_issue_cycles": "Cycles until one wave alone has issued",
    "wave_cycles": "Cycles until one wave alone retires",
    "resident_waves_per_simd": "Waves per SIMD",
    "filled_slot_share": "Share of a bundle's slots filled",
    "latency_cycles": "Latency, cycles",
    "saturation": "Saturating load, flits a cycle from each sender",
    "latency_ns": "Latency, ns",
    "dram_load": "Share of the sustainable load",
    "experts_read": "Experts read",
    "flit_efficiency": "Flit efficiency",
    "protocol_efficiency": "Protocol efficiency",
    "energy_pj_per_bit": "Energy, pJ per bit on the wire",
    "link_edge_mm": "Die edge per link, mm",
    "energy_j": "Energy, J (assumed prices)",
    "power_w": "Mean power, W",
    "peak_power_w": "Peak power, W",
    "sustained_clock_ghz": "Sustained clock, GHz",
    "area_mm2": "Area of all dies, mm2",
    "edge_share": "Share of the die edge needed",
    "build_share": "Share of the nearest limit of manufacture",
    "cost_usd": "Cost to make, USD",
    "usd_per_hour": "Cost to own and run, USD an hour",
}


def prediction_report(
    chip: Chip, workload: Workload, *, commands: bool = False, trace: Path | None = None, plot: Path | None = None
) -> dict[str, Any]:
    if plot is not None:
        if workload.name != "graph":
            raise InputError("--plot draws a network's layers on the roofline, so it needs the workload graph.")
        check_writable(plot, ".png")
    prediction = predict_on_host(chip, workload)
    report = context(chip, workload) | outcome(chip, workload, prediction)
    report |= _floats(prediction.metrics) | workload.exact_counts()
    report |= {
        "utilization": _floats(prediction.utilization),
        "time_by_operator_s": _floats(prediction.time_by_operator_s),
        "breakdown": {total: _floats(parts) for total, parts in prediction.breakdown.items()},
    }
    report |= details_of(chip, workload, report["time_s"])
    found = interval(chip, workload)
    report["interval_90_s"] = [found.low_s, found.high_s]
    report["uncertainty"] = {"scatter": found.scatter, "fit": found.fit, "assumptions": found.assumptions}
    report["uncertainty"]["transfer"] = found.transfer
    if found.unknown_operators:
        report["uncertainty"]["unknown_operators"] = found.unknown_operators
    report["widest_assumptions"] = [asdict(each) for each in found.widest]
    report["warnings"] = found.warnings
    for profile, time_s in under_measured_software(chip, workload).items():
        report.setdefault("measured_software_time_s", {})[profile] = time_s
        report["notes"].append(
            f"With the software measured on this chip (--software {profile}), it takes {units.duration(time_s)}."
        )
    if trace is not None:
        from perfmodel.report.schedule_files import write_schedule

        report |= write_schedule(chip, workload, trace)
    if plot is not None:
        plot_roofline(report, plot)
        report["plot"] = str(plot)
    if commands:
        report["blocks"] = [
            {"name": block.name, "repeats": block.repeats, "length_s": block.length_s}
            | {"commands": [command._asdict() for command in block.commands]}
            for block in timeline(chip, workload)
        ]
    return report


def print_prediction(report: Mapping[str, Any]) -> None:
    out = console()
    print_inputs(out, report)
    print_outcome(out, report)
    metrics = (
        (label, units.by_name(name, report[name]))
        for name, label in _METRIC_LABELS.items()
        if name in report and (report[name] or name != "state_bytes")
    )
    print_table(out, ("Figure", "Value"), metrics, " r")
    operators = (
        (name, units.duration(time_s), units.percent(time_s / report["time_s"])) for name, time_s in _operators(report)
    )
    if "layers" in report:
        print_layers(out, report)
    else:
        print_table(out, ("Operator", "Time", "Share"), operators, " rr")
    busiest = sorted(report["utilization"].items(), key=lambda entry: -entry[1])
    print_table(
        out, ("Resource", "Busy", ""), ((name, units.percent(share), RESOURCES[name]) for name, share in busiest), " r"
    )
    _print_breakdown(out, report["breakdown"])
    print_cache_levels(out, report)
    if "timeline" in report:
        print_shader(out, report, whole="blocks" in report)
    if "noc_loads" in report:
        print_noc_loads(out, report)
    _print_uncertainty(out, report)
    for block in report.get("blocks", []):
        out.print(
            f"\nEach die runs {block['name']}: {block['repeats']:g} x {units.duration(block['length_s'])}", style="bold"
        )
        headers = ("#", "Operator", "Command", "Start", "End", "After", "Streams from")
        print_table(out, headers, (_command_row(*each) for each in enumerate(block["commands"])), "r  rr")
    if "trace" in report:
        busy = ((kind, units.duration(time_s)) for kind, time_s in report["busy_by_command_s"].items())
        print_table(out, ("Command", "Busy"), busy, " r")
        out.print(f"\nWrote {report['trace']}, for ui.perfetto.dev, and {report['trace_picture']}")
    if "plot" in report:
        out.print(f"\nWrote {report['plot']}")
    print_notes(out, report["notes"])


def _print_breakdown(out: Console, breakdown: Mapping[str, Mapping[str, float]]) -> None:
    """The three lists stand side by side, each with its largest part first."""
    headers, columns = list[str](), list[list[tuple[str, str]]]()
    for total in (each for each in _BREAKDOWN_LABELS if each in breakdown):
        parts = sorted(breakdown[total].items(), key=lambda part: -part[1])
        headers += [_BREAKDOWN_LABELS[total], ""]
        columns.append([(name, units.number(value)) for name, value in parts if value])
    if columns:
        rows = ([cell for part in row for cell in part] for row in zip_longest(*columns, fillvalue=("", "")))
        print_table(out, headers, rows, " r" * len(columns))


def _print_uncertainty(out: Console, report: Mapping[str, Any]) -> None:
    causes = {name: units.percent(share) for name, share in report["uncertainty"].items()}
    out.print(
        f"\nThe interval joins the scatter of measurements ({causes['scatter']}), the fit's uncertainty "
        f"({causes['fit']}), the distance from a measured chip ({causes['transfer']}), and what assumptions add "
        f"to those ({causes['assumptions']})."
    )
    if "unknown_operators" in causes:
        out.print(f"Its upper end also holds what the unknown operators could add ({causes['unknown_operators']}).")
    rows = [
        (
            each["path"],
            " to ".join(map(units.number, each["range"])),
            *(units.time_change(each[f"time_change_at_{end}"]) for end in ("low", "high")),
        )
        for each in report["widest_assumptions"][:MOST_ASSUMPTIONS_SHOWN]
    ]
    if rows:
        print_table(out, ("Assumption that widens it", "Range", "At the low end", "At the high end"), rows)


def _operators(report: Mapping[str, Any]) -> list[tuple[str, float]]:
    """In program order; of a long list, the slowest and one row for the rest."""
    times_s = list(report["time_by_operator_s"].items())
    if len(times_s) <= MOST_OPERATORS_SHOWN:
        return times_s
    times_s.sort(key=lambda entry: -entry[1])
    rest = times_s[MOST_OPERATORS_SHOWN - 1 :]
    return [*times_s[: MOST_OPERATORS_SHOWN - 1], (f"{len(rest):,} others", sum(time_s for _, time_s in rest))]


def _command_row(index: int, command: Mapping[str, Any]) -> tuple[str, ...]:
    times = (units.duration(command[key]) for key in ("start_s", "end_s"))
    links = (", ".join(map(str, command[key])) for key in ("after", "streams_from"))
    return str(index), command["operator"], command["kind"], *times, *links


def _floats(values: Mapping[str, Any]) -> dict[str, float]:
    return {name: float(value) for name, value in values.items()}
