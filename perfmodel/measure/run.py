"""Measures the device, and writes its tables, a starting chip and a recipe."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import tomlkit

from perfmodel.core.errors import InputError
from perfmodel.formats.atomic import check_writable, replacing
from perfmodel.formats.documents import FORMAT_VERSION
from perfmodel.formats.tables.table_writer import write_table
from perfmodel.measure.device import Device, device_at_hand
from perfmodel.measure.probes import cases
from perfmodel.measure.starting_chip import level_names, starting_chip
from perfmodel.measure.timing import timed

DEVICE, CHIP, RECIPE, FITTED = "device.json", "chip.toml", "recipe.toml", "fitted.toml"
_WORKLOADS = {"latency": "pointer-chase", "bandwidth": "stream", "launch": "stream", "gemm": "gemm"}
_FREE = (
    "dram.latency_ns", "dram.pin_rate_gbps", "software.stream_launch_us",
    "software.launch_us", "software.compute_efficiency", "software.tile_overhead_terms", "software.overlap_exponent",
)  # fmt: skip


def measure(
    out: Path, seconds: float, largest_bytes: int, overwrite: bool, progress: Callable[[str, int, int], None]
) -> dict[str, Any]:
    """Returns the contents of `device.json`. Nothing is written until all is measured."""
    names = [*(f"{table}.csv" for table in _WORKLOADS), CHIP, RECIPE, DEVICE]
    for path in (out / name for name in names):
        check_writable(path, path.suffix)
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Choose another folder, or use --overwrite.")
    device, started = device_at_hand(), time.perf_counter()
    tables = timed(cases(device, largest_bytes), seconds, progress)
    summary = {"format_version": FORMAT_VERSION, "device": asdict(device)}
    summary |= {"duration_s": round(time.perf_counter() - started, 1), "files": names}
    summary["tables"] = {
        name: {"rows": len(rows), "median_spread_pct": sorted(row["spread_pct"] for row in rows)[len(rows) // 2]}
        for name, rows in tables.items()
    }
    texts = {
        CHIP: _toml("A first guess at the device. Every value is assumed.", starting_chip(device, tables)),
        RECIPE: _toml(f"perfmodel calibrate {RECIPE}", _recipe(device)),
        DEVICE: json.dumps(summary, indent=2) + "\n",
    }
    for name, rows in tables.items():
        write_table([{"device": device.name} | row for row in rows], out / f"{name}.csv")
    for name, text in texts.items():
        with replacing(out / name) as temporary:
            temporary.write_text(text, encoding="utf-8")
    return summary


def _recipe(device: Device) -> dict[str, Any]:
    """The launch hides the first cache's rate, and a free `edge_width` would trade off with each size."""
    levels = level_names(device)
    free = [f"{level}.{name}" for level in levels for name in ("size_kib", "latency_cycles")]
    free += [*(f"{level}.bytes_per_cycle" for level in levels[1:]), f"{levels[-1]}.foreign_gb_s", *_FREE]
    free += ["tlb.reach_mib", "tlb.miss_cycles"] * device.is_cpu
    tables = [
        {"workload": workload, "file": f"{name}.csv", "hold_out": "n,k" if name == "gemm" else "working_set_bytes"}
        for name, workload in _WORKLOADS.items()
    ]
    chip = {"start": CHIP, "out": FITTED, "free": tomlkit.item(free).multiline(True)}
    return {"chips": {f"my-{device.platform}": chip}, "tables": tables}


def _toml(comment: str, document: dict[str, Any]) -> str:
    return f"# {comment}\n{tomlkit.dumps(_with_inline_figures({'format_version': FORMAT_VERSION} | document))}"


def _with_inline_figures(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table() if "value" in value else dict[str, Any]()
    table.update({name: _with_inline_figures(each) for name, each in value.items()})
    return table
