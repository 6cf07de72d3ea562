"""The model against the tables of BookSim2, DRAMsim3 and SCALE-Sim. All of them are simulated, and none is silicon.

    PERFMODEL_REFERENCE=FOLDER python calibration/pages/simulators.py

fits the constants of `components/routers.py` to the 4 x 4 meshes, and those of `components/dram.py` to HBM3E, and
prints them. The 8 x 8 meshes and HBM2 are held out. The systolic forms have no constants.
"""

import csv
import dataclasses
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.optimize import least_squares

import perfmodel as pm
from perfmodel.components import dram, noc, routers
from perfmodel.hardware.chip import component_of
from perfmodel.workloads.noc.pattern import routes_of

Columns = dict[str, np.ndarray]

PATTERNS = {
    "uniform": "uniform",
    "transpose": "transpose",
    "neighbor_adjacent": "neighbour",
    "to_memory_column": "to-dram",
    "from_memory_column": "from-dram",
}
CURVE = ("pattern", "side_routers", "packet_flits", "vc_buffer_flits", "vcs", "hop_cycles", "seed")
SATURATION = "saturation_flits_per_source_cycle"
STEADY_SHARE = 0.9
"""Of the simulated saturation. Beyond it, the simulated latency has not settled."""
LEAST_MOVE = 0.05
"""A trend counts where the simulator or the model moves by more."""
TURNAROUND_SCALE = 1.54
"""A simulated device's `turnaround_loss` is this x (tRTW + tWTR_L) / (burst time x sqrt(run x queue x banks)), with
the run and the queue in bursts."""


class Comparison(NamedTuple):
    quantity: str
    held_out: str
    ratios: np.ndarray
    """Predicted / simulated, on the rows that were held out."""
    trend_ratios: np.ndarray
    """The same for the change between two of those rows."""
    seen_ratios: np.ndarray
    """On the rows that the constants were fitted to."""


def read(reference: Path, name: str, keep: Callable[[Columns], np.ndarray]) -> Columns:
    with (reference / "simulated" / f"{name}.csv").open(newline="") as lines:
        rows = list(csv.DictReader(lines))
    columns = {}
    for key in rows[0]:
        try:
            columns[key] = np.array([float(row[key] or "nan") for row in rows])
        except ValueError:
            columns[key] = np.array([row[key] for row in rows])
    return rows_of(columns, keep(columns))


def rows_of(columns: Columns, rows: np.ndarray) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def each_row(columns: Columns, choice: str, model: Callable[[str, Mapping[str, Any]], Any]) -> np.ndarray:
    """`model` is mapped over the rows' numbers, for each value of one column of text."""
    found = np.empty(len(columns[choice]))
    for name in np.unique(columns[choice]):
        own = rows_of(columns, rows := columns[choice] == name)
        numbers = {key: values for key, values in own.items() if values.dtype.kind == "f"}
        found[rows] = jax.vmap(lambda row, name=name: model(str(name), row))(numbers)
    return found


def doubled_pairs(columns: Columns, knobs: Sequence[str], same: Sequence[str] = ()) -> list[tuple[int, int]]:
    """Rows that differ in one knob alone, which is two or four times as large in the second."""
    values = np.stack([columns[each] for each in knobs], axis=1)
    return [
        (first, second)
        for first, second in itertools.permutations(range(len(values)), 2)
        if all(columns[each][first] == columns[each][second] for each in same)
        and sorted(values[second] / values[first]) in ([*[1] * (len(knobs) - 1), factor] for factor in (2, 4))
    ]


def compared(
    quantity: str, held_out: str, found: np.ndarray, simulated: np.ndarray, seen: np.ndarray, pairs: Sequence[Any]
) -> Comparison:
    first, second = np.array([pair for pair in pairs if not seen[pair[1]]], int).reshape(-1, 2).T
    ours, theirs = found[second] / found[first], simulated[second] / simulated[first]
    moves = np.maximum(np.abs(ours - 1), np.abs(theirs - 1)) > LEAST_MOVE
    return Comparison(quantity, held_out, (found / simulated)[~seen], (ours / theirs)[moves], (found / simulated)[seen])


def _is_ours(columns: Columns) -> np.ndarray:
    """BookSim's tori are two-way, and ours one-way."""
    return (columns["topology"] == "mesh") & np.isin(columns["pattern"], list(PATTERNS))


def noc_tables(reference: Path) -> tuple[Columns, Columns]:
    curves = read(reference, "noc_saturation", _is_ours)
    loads = read(reference, "noc_load_latency", lambda each: _is_ours(each) & (each["mode"] == "latency"))
    saturations = dict(zip(zip(*map(curves.get, CURVE), strict=True), curves[SATURATION], strict=True))
    loads["share"] = loads["offered_flits_per_source_cycle"] / [
        saturations[key] for key in zip(*map(loads.get, CURVE), strict=True)
    ]
    return curves, rows_of(loads, (loads["share"] < STEADY_SHARE) & np.isfinite(loads["packet_latency_cycles"]))


def _simulated_mesh(chip: pm.Chip, row: Mapping[str, Any]) -> pm.Chip:
    """BookSim counts no header apart, and takes a hop and a cycle to enter and leave the mesh."""
    side, hop = row["side_routers"], row["hop_cycles"]
    figures = {"columns": side, "rows": side, "packet_flits": row["packet_flits"], "header_flits": 0, "hop_cycles": hop}
    figures |= {"port_cycles": (hop + 1) / 2, "virtual_channels": row["vcs"], "buffer_flits": row["vc_buffer_flits"]}
    return chip.replace({f"noc.{name}": value for name, value in figures.items()})


def noc_comparisons(reference: Path) -> list[Comparison]:
    (curves, loads), chip = noc_tables(reference), pm.load_chip("rebel100")

    def predicted(columns: Columns, metric: str) -> np.ndarray:
        def model(pattern: str, row: Mapping[str, Any]) -> Any:
            load = row.get("offered_flits_per_source_cycle", 0)
            work = pm.workload("noc-pattern", pattern=PATTERNS[pattern]).replace({"load": load})
            return pm.predict(_simulated_mesh(chip, row), work).metrics[metric]

        return each_row(columns, "pattern", model)

    knobs, load = CURVE[1:-1], "offered_flits_per_source_cycle"
    return [
        compared(
            "NoC saturation (BookSim2)", "8 x 8, from 4 x 4", predicted(curves, "saturation"), curves[SATURATION],
            curves["side_routers"] == 4, doubled_pairs(curves, knobs, ("pattern", "seed")),
        ),
        compared(
            "NoC latency under load (BookSim2)", "8 x 8, from 4 x 4", predicted(loads, "latency_cycles"),
            loads["packet_latency_cycles"], loads["side_routers"] == 4,
            doubled_pairs(loads, (*knobs, load), ("pattern", "seed")),
        ),
    ]  # fmt: skip


def _simulated_memory(row: Mapping[str, Any], turnaround_scale: float = TURNAROUND_SCALE) -> dram.Dram:
    """One stack, with all-bank refresh, and with each run in one channel."""
    burst_ns = row["burst_bytes"] * row["channels"] / row["peak_gb_s"]
    batched = (dram.LONG_RUN_BURSTS * dram.USUAL_QUEUE_BURSTS * row["banks"]) ** 0.5
    figures: dict[str, Any] = dict(  # noqa: C408 (keywords read better here)
        stacks=1, stack_width_bits=row["channel_width_bits"] * row["channels"], enabled_share=1, stack_capacity_gb=1,
        pin_rate_gbps=row["pin_rate_gbps"], channels=row["channels"], banks=row["banks"],
        burst_bytes=row["burst_bytes"], row_bytes=row["row_bytes"], latency_ns=row["CL_ns"] + 3 * row["tCK_ns"],
        row_miss_ns=row["tRP_ns"] + row["tRCD_rd_ns"], row_cycle_ns=row["tRAS_ns"] + row["tRP_ns"],
        activate_window_ns=np.maximum(row["tFAW_ns"], 4 * row["tRRD_S_ns"]), queue_ns=0, refresh_ns=row["tRFC_ns"],
        refresh_interval_ns=row["tREFI_ns"], refresh_stall_share=1, efficiency=1,
        turnaround_loss=turnaround_scale * (row["tRTW_ns"] + row["tWTR_L_ns"]) / (burst_ns * batched),
        queue_bursts=row["trans_queue_bursts"], bank_groups=row["bank_groups"], group_gap_ns=row["tCCD_L_ns"],
        interleave_bytes=row["run_bytes"],
    )  # fmt: skip
    return dram.Dram(**figures)


def dram_table(reference: Path) -> Columns:
    """The model has no address mapping that interleaves the bank groups."""
    return read(
        reference, "dram_runs", lambda all_: (all_["arrivals"] == "saturating") & (all_["mapping"] == "row_contiguous")
    )


def dram_gb_s(
    runs: Mapping[str, Any], scale: float = TURNAROUND_SCALE, constants: dram.Constants = dram.FITTED
) -> np.ndarray:
    mixing = 4 * runs["read_fraction"] * (1 - runs["read_fraction"])
    return 1 / np.asarray(
        dram.service_ns_per_byte(_simulated_memory(runs, scale), runs["run_bytes"], mixing, constants)
    )


def dram_comparison(reference: Path) -> Comparison:
    runs = dram_table(reference)
    traffic = list(zip(runs["device"], runs["run_bytes"], runs["read_fraction"], strict=True))
    bases = {traffic[row]: row for row in np.flatnonzero(runs["study"] == "run_length")}
    turned = np.flatnonzero((runs["study"] == "knob") & np.isin(runs["knob_factor"], (0.5, 2)))
    pairs = [(bases[traffic[row]], row) for row in turned if traffic[row] in bases]
    seen = runs["device"] == "HBM3E"
    return compared(
        "DRAM bandwidth (DRAMsim3)", "HBM2, from HBM3E", dram_gb_s(runs), runs["achieved_gb_s"], seen, pairs
    )


def systolic_comparison(reference: Path) -> Comparison:
    runs = read(reference, "systolic_cycles", lambda all_: all_["compute_cycles"] > 0)
    one_core = {"dies": 1, "compute.cores": 1, "compute.tile_fill_cycles": 0, "sram.scratchpad_bytes_per_cycle": 1e6}
    chip = pm.load_chip("rebel100", software="ideal").replace(one_core)

    def model(dataflow: str, row: Mapping[str, Any]) -> Any:
        rows, columns, weights_stay = row["array_rows"], row["array_columns"], dataflow == "ws"
        figures = {"dataflow": "weight-stationary" if weights_stay else "output-stationary", "tile_n": columns}
        figures |= {"tile_m": row["m"], "tile_k": rows} if weights_stay else {"tile_m": rows, "tile_k": 1}
        figures |= {"fp16_ops_per_cycle": 2 * rows * columns}
        array = chip.replace({f"compute.{name}": value for name, value in figures.items()})
        found = pm.predict(array, pm.workload("gemm", m=1, n=1, k=1).replace({name: row[name] for name in "mnk"}))
        return found.utilization["compute"] * found.time_s * 1e9 * array.parameters()["compute.clock_ghz"]

    pairs = doubled_pairs(runs, ("array_rows", "array_columns"), ("dataflow", "m", "n", "k"))
    none_seen = np.zeros(len(runs["m"]), bool)
    found = each_row(runs, "dataflow", model)
    return compared("Systolic cycles (SCALE-Sim)", "all: no constants", found, runs["compute_cycles"], none_seen, pairs)


def comparisons(reference: Path) -> list[Comparison]:
    return [*noc_comparisons(reference), dram_comparison(reference), systolic_comparison(reference)]


def _fitted(log_ratios: Callable[[np.ndarray], Any], start: Sequence[float]) -> list[float]:
    return least_squares(log_ratios, start, loss="soft_l1", f_scale=0.05, diff_step=1e-3).x.round(2).tolist()


def router_constants(reference: Path) -> routers.Constants:
    curves, loads = (rows_of(each, each["side_routers"] == 4) for each in noc_tables(reference))
    chip = pm.load_chip("rebel100")

    def saturation(pattern: str, row: Mapping[str, Any], constants: routers.Constants) -> Any:
        network = component_of(_simulated_mesh(chip, row), "noc", "a mesh")
        along = routes_of(network, PATTERNS[pattern]).loads
        link, port = jax.numpy.maximum(along.x_link, along.y_link), jax.numpy.maximum(along.receiving, 1)
        return 1 / routers.saturated(network, link, port, along.crossing_share, constants)

    def latency(pattern: str, row: Mapping[str, Any], constants: routers.Constants) -> Any:
        network = dataclasses.replace(component_of(_simulated_mesh(chip, row), "noc", "a mesh"), clock_ghz=1)
        share = row["offered_flits_per_source_cycle"] / saturation(pattern, row, constants)
        head_cycles = noc.latency_ns(network, routes_of(network, PATTERNS[pattern]).mean_hops)
        return head_cycles + routers.packet_cycles(network) + routers.waiting_cycles(network, share, constants)

    def log_ratios(columns: Columns, model: Callable[..., Any], simulated: str, *values: float) -> np.ndarray:
        found = each_row(columns, "pattern", lambda *row: model(*row, routers.Constants(*values)))
        return np.log(found / columns[simulated])

    first = _fitted(lambda values: log_ratios(curves, saturation, SATURATION, *values), (1, 0.3))
    second = _fitted(lambda values: log_ratios(loads, latency, "packet_latency_cycles", *first, *values), (1, 0.5))
    return routers.Constants(*first, *second)


def dram_constants(reference: Path, device: str) -> tuple[float, dram.Constants]:
    runs = dram_table(reference)
    runs = rows_of(runs, runs["device"] == device)
    scale, *others = _fitted(
        lambda values: np.log(dram_gb_s(runs, values[0], dram.Constants(*values[1:])) / runs["achieved_gb_s"]),
        (1.2, 0.2, 0.4),
    )
    return scale, dram.Constants(*others)


if __name__ == "__main__":
    folder = Path(os.environ["PERFMODEL_REFERENCE"])
    print(router_constants(folder), *dram_constants(folder, "HBM3E"), sep="\n")
