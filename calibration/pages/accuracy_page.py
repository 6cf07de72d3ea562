"""Fills the template of docs/accuracy.md with the recipes' results."""

import csv
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from digests import chip_digest, digest, files_digest, model_digest, records_digest, tables_digest
from folders import HERE, reference
from ledger import Ledger
from stored_fit import StoredFit, StoredTable

import perfmodel as pm
from pages.layers import PHASES, kernels_of, layer_times, speed_ups
from pages.left_out import CASES, Scored, leave_each_out
from pages.simulators import Comparison, comparisons
from pages.unseen_serving import Served, served_by, unseen_serving
from perfmodel.formats.chips.chip_file import CHIP_PRESETS, load_chip
from perfmodel.hardware.chip import origin_of
from perfmodel.hardware.totals import totals
from perfmodel.report import units
from perfmodel.studies.validation.errors_by_row import Validation, figures_of_merit
from perfmodel.workloads import WORKLOADS

TEMPLATE = Path(__file__).with_name("accuracy.template.md")
NEEDS = {
    "d2d": ("d2d-transfer",),
    "issue": ("roofline", "instruction-mix", "shader"),
    "link": ("collective", "expert-exchange"),
    "noc": ("noc-pattern",),
    "floorplan": ("noc-burst", "noc-flows", "noc-trace"),
}


def accuracy_page(ledger: Ledger, fits: Mapping[str, StoredFit], measured: Mapping[str, pm.Chip]) -> str:
    """`measured` are the chips whose kernels were fitted, before they borrow from each other."""
    tables, presets = [table for fit in fits.values() for table in fit.tables], {n: load_chip(n) for n in CHIP_PRESETS}
    return Template(TEMPLATE.read_text()).substitute(
        {name: "\n".join(rows) for name, rows in _scores(ledger, measured, presets).items()},
        errors="\n".join(row for table in tables for row in (_error_row(table), *_one_initiator_row(table))),
        areas="\n".join(row for name, chip in presets.items() if (row := _area_row(name, chip))),
        npe=_peer_errors(reference() / "noc"),
        unused="\n".join(_unused_rows(tables)),
        unmeasured="\n".join(_unmeasured_row(name, chip) for name, chip in presets.items()),
        open_parameters="\n".join(row for name, fit in fits.items() if (row := _open_row(name, fit))),
    )


def _scores(ledger: Ledger, measured: Mapping[str, pm.Chip], presets: Mapping[str, pm.Chip]) -> dict[str, list[str]]:
    """The rows of the tables that test the fitted chips on what they did not see."""
    folder, own_code = reference(), files_digest(Path(__file__).parent.glob("*.py"))
    gpus, sheets = [presets[name] for name in measured], files_digest((HERE / "sheets").iterdir())

    def score(name: str, chips: Iterable[pm.Chip], workload: str, *others: str, rows: Callable[[], Any]) -> list[str]:
        of_chips = [(chip_digest(chip, workload), records_digest(chip, workload)) for chip in chips]
        return ledger.score(name, [own_code, model_digest([workload]), digest(of_chips), *others], lambda: list(rows()))

    def left_out_score(name: str, rows: Callable[[], Any]) -> list[str]:
        return score(name, measured.values(), "gemm", sheets, tables_digest("chips", "workloads"), rows=rows)

    left_out = functools.cache(lambda: leave_each_out(measured, folder))
    servers = [load_chip(name, software=software) for name, software in served_by(folder)]
    return {
        "left_out": left_out_score("left-out", lambda: map(_left_out_row, left_out())),
        "layers": left_out_score("layers", lambda: _layer_rows(left_out())),
        "speed_ups": left_out_score("speed-ups", lambda: (_speed_up_row(left_out(), phase) for phase in PHASES)),
        "latent": score(
            "latent", gpus, "attention-latent", tables_digest("chips"),
            rows=lambda: _latent_rows(folder / "chips" / "mla.csv"),
        ),
        "serving": score(
            "serving", servers, "llm-serving", tables_digest("clusters"),
            rows=lambda: map(_served_row, unseen_serving(folder)),
        ),
        "simulated": score(
            "simulated", [presets["rebel100"]], "gemm", tables_digest("simulated"),
            rows=lambda: map(_simulated_row, comparisons(folder)),
        ),
    }  # fmt: skip


def _beside_the_roofline(figures: np.ndarray) -> tuple[str, str]:
    """Return the errors of rows of a measured figure, the predicted one and the roofline's."""
    errors_pct = np.percentile(100 * np.abs(figures[:, 1:] / figures[:, :1] - 1), [50, 90], axis=0)
    return "**{:.1f} / {:.1f}**".format(*errors_pct[:, 0]), "{:.1f} / {:.1f}".format(*errors_pct[:, 1])


def _layer_rows(scored: Sequence[Scored]) -> Iterator[str]:
    by_phase = [kernels_of(scored, phase) for phase in PHASES]
    for case in by_phase[0]:
        times = (layer_times(each[case]) for each in by_phase)
        yield _row(
            case, *(cell for each in times for cell in (("", "") if each is None else _beside_the_roofline(each[0])))
        )


def _speed_up_row(scored: Sequence[Scored], phase: str) -> str:
    """Each chip counts once, so the case that leaves a whole generation out does not."""
    pairs = list(speed_ups({case: each for case, each in kernels_of(scored, phase).items() if not CASES[case][1]}))
    logs = np.log(ratios := np.vstack(pairs))
    close = logs[(np.abs(logs[:, 0]) > np.log(1.1)) & (np.abs(logs[:, 0]) < np.log(1.5))]
    in_order = (close[:, 1:] * close[:, :1] > 0).mean(axis=0)
    return _row(phase, str(len(pairs)), *_beside_the_roofline(ratios), *(f"{each:.0%}" for each in in_order))


def _served_row(served: Served) -> str:
    cells = []
    for ratios in (served.token_ratios, served.first_token_ratios):
        errors = " / ".join(f"{each:.1f}" for each in np.percentile(100 * np.abs(ratios - 1), [50, 90]))
        cells += [f"**{errors}**", f"{np.median(ratios) - 1:+.0%}"]
    counts = str(len(served.token_ratios)), str(served.skipped)
    return _row(
        served.label, served.chip, f"`{served.software}`", *counts, *cells[:2], f"{served.coverage:.0%}", *cells[2:]
    )


def _simulated_row(found: Comparison) -> str:
    cells = [found.quantity, found.held_out]
    for ratios in (found.ratios, found.trend_ratios, found.seen_ratios):
        errors_pct = np.percentile(100 * np.abs(ratios - 1), [50, 90]) if len(ratios) else ()
        cells += [str(len(ratios) or ""), " / ".join(f"{each:.1f}" for each in errors_pct)]
    return f"| {' | '.join(cells)} |"


def _area_row(name: str, chip: pm.Chip) -> str | None:
    """For a chip whose die is known, which is when the uncounted rest was solved for it."""
    if "solved for" not in origin_of(chip).figures["area.other_mm2"].note or name == "h100":
        return None
    found = totals(chip)
    die_mm2, counted_mm2 = found["die_area_mm2"], found["die_area_mm2"] - found["die_area_mm2.other"]
    own_prices = origin_of(chip).figures["area.sram_mm2_per_mib"].value
    return f"| `{name}` | {die_mm2:,.0f} | {counted_mm2:,.0f} | {counted_mm2 / die_mm2:.0%} | {own_prices:.3g} |"


def _peer_errors(folder: Path) -> str:
    def column(file: str, name: str) -> np.ndarray:
        with (folder / file).open(newline="") as lines:
            return np.array([float(row[name]) for row in sorted(csv.DictReader(lines), key=lambda row: row["trace"])])

    ratios = column("tt_npe_predictions.csv", "tt_npe_predicted_cycles") / column(
        "wormhole_b0_traces.csv", "duration_cycles"
    )
    return " / ".join(f"{each:.1f}" for each in np.percentile(100 * np.abs(ratios - 1), [50, 90]))


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _left_out_row(scored: Scored) -> str:
    summary, shared = scored.result.summary(), (scored.scaled_errors, scored.ratio_errors)
    on_shared = (
        "" if each is None else " / ".join(f"{p:.1f}" for p in np.percentile(each, [50, 90])) for each in shared
    )
    return _row(
        scored.case, f"{scored.nearest}, {scored.relation}", scored.kernel, f"{scored.result.rows:,}",
        f"**{units.errors(summary)}**", units.errors(summary, "roofline_"), *on_shared,
        f"{scored.result.coverage_90:.0%}", f"{scored.result.interval_ratio:.2f}",
    )  # fmt: skip


def _latent_rows(table: Path) -> list[str]:
    with table.open(newline="") as lines:
        devices = dict.fromkeys(row["device"] for row in csv.DictReader(lines))
    rows = []
    for device in devices:
        name, cells = device.removesuffix("_sxm"), []
        for phase in ("prefill", "decode"):
            result = pm.validate(name, "attention-latent", table, where=[f"device={device}", f"phase={phase}"])
            summary = result.summary()
            cells += [f"{result.rows:,}", f"**{units.errors(summary)}**", units.errors(summary, "roofline_")]
            cells.append(f"{result.coverage_90:.0%}")
        rows.append(_row(name, *cells))
    return rows


def _error_row(table: StoredTable) -> str:
    conditions = [f"`{each}`" for each in table.where if not each.startswith(("device=", "first_in_series="))]
    conditions += [f"`{table.target}`"] * (table.target in ("power_w", "ttft_ms"))
    conditions += [f"`{Path(table.file).name}`"] * (table.workload in ("noc-flows", "stream"))
    model, *others = _merit_cells(table.merit)
    label = " ".join([f"`{table.workload}`", *conditions])
    return _row(label, table.chip, f"{table.rows:,}", ", ".join(table.held_out), f"**{model}**", *others)


def _merit_cells(merit: Mapping[str, float]) -> list[str]:
    errors = [units.errors(merit, prefix) for prefix in ("", "roofline_")]
    return [*errors, f"{merit['coverage_90']:.1%}", f"{merit['interval_ratio']:.2f}"]


def one_initiator_errors(table: Validation) -> dict[str, float]:
    alone = (table.columns["init_w"] == "1") & (table.columns["init_h"] == "1")
    return {"rows": alone.sum()} | figures_of_merit({name: values[alone] for name, values in table.columns.items()})


def _one_initiator_row(table: StoredTable) -> list[str]:
    if table.workload != "noc-burst":
        return []
    rows, held_out = f"{table.details['rows']:,.0f}", ", ".join(table.held_out)
    return [_row("of those, one initiator", table.chip, rows, held_out, *_merit_cells(table.details))]


def _unused_rows(tables: list[StoredTable]) -> list[str]:
    rows = []
    for file in dict.fromkeys(table.file for table in tables):
        own = [table for table in tables if table.file == file and table.target != "ttft_ms"]  # those are used twice
        total = own[0].rows + own[0].skipped + own[0].filtered
        used, skipped = (sum(getattr(table, name) for table in own) for name in ("rows", "skipped"))
        rows.append(_row(f"`{file}`", f"{used:,}", f"{skipped:,}", f"{total - used - skipped:,}"))
    return rows


def _unmeasured_row(name: str, chip: pm.Chip) -> str:
    tables = [table for fit in origin_of(chip).fits for table in fit.tables if not table.electrical]
    own = {table.workload for table in tables if table.chip == name}
    profiles = {each: origin_of(chip).software(kind.work_kind) for each, kind in WORKLOADS.items()}
    borrowed = {table.workload for table in tables if table.software == profiles[table.workload]} - own
    lacking = {each for component, needing in NEEDS.items() if getattr(chip, component) is None for each in needing}
    groups = own, borrowed, set(WORKLOADS) - own - borrowed - lacking
    return _row(
        f"`{name}`", *(", ".join(f"`{each}`" for each in WORKLOADS if each in group) or "none" for group in groups)
    )


def _open_row(recipe: str, fit: StoredFit) -> str | None:
    def listed(labels: Sequence[str]) -> str:
        return ", ".join(f"`{label.replace('software.', '')}`" for label in labels)

    cells = listed(fit.undetermined), listed(fit.at_bound), "; ".join(map(listed, fit.trade_offs))
    return _row(f"`{recipe}`", *cells) if any(cells) else None
