"""Fills the template of docs/accuracy.md with the recipes' results."""

import csv
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from digests import chip_digest, digest, files_digest, model_digest, records_digest, tables_digest
from folders import reference
from ledger import Ledger
from stored_fit import StoredFit, StoredTable

import perfmodel as pm
from pages.estimates import estimate_rows
from pages.latent import latent_rows
from pages.simulators import Comparison, comparisons
from pages.table_rows import row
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


def accuracy_page(ledger: Ledger, fits: Mapping[str, StoredFit], populations: Mapping[str, Any]) -> str:
    tables, presets = [table for fit in fits.values() for table in fit.tables], {n: load_chip(n) for n in CHIP_PRESETS}
    return Template(TEMPLATE.read_text()).substitute(
        {name: "\n".join(rows) for name, rows in _scores(ledger, presets).items()},
        **{name: "\n".join(populations["gpu-kernels"][name]) for name in ("left_out", "layers", "speed_ups")},
        latent="\n".join(latent_rows(presets)),
        libraries="\n".join(_library_row(line) for result in populations.values() for line in result["lines"]),
        errors="\n".join(line for table in tables for line in (_error_row(table), *_one_initiator_row(table))),
        estimates=estimate_rows(presets),
        areas="\n".join(line for name, chip in presets.items() if (line := _area_row(name, chip))),
        npe=_peer_errors(reference() / "noc"),
        unused="\n".join(_unused_rows(tables)),
        unmeasured="\n".join(_unmeasured_row(name, chip) for name, chip in presets.items()),
        open_parameters="\n".join(line for name, fit in fits.items() if (line := _open_row(name, fit))),
    )


def _library_row(line: Mapping[str, Any]) -> str:
    conditions = [f"`{each}`" for each in line["where"] if not each.startswith("device=")]
    conditions += [f"({line['only'].upper()} alone)"] if "only" in line else ["(not fitted)"] * (not line["is_fitted"])
    chips = ", ".join(line["chips"]) if len(line["chips"]) < 4 else f"{len(line['chips'])} GPUs"
    model, roofline = ("{:.1f} / {:.1f}".format(*line[key]) for key in ("model", "roofline"))
    rows = f"{line['rows']:,}" + f" ({line['skipped']} do not fit)" * bool(line["skipped"])
    return row(
        " ".join([f"`{line['file']}`", *conditions]), chips, rows, line["hold_out"], f"**{model}**", roofline,
        f"{line['coverage']:.0%}", f"{line['width']:.2f}",
    )  # fmt: skip


def _scores(ledger: Ledger, presets: Mapping[str, pm.Chip]) -> dict[str, list[str]]:
    """The rows of the tables that test the fitted chips on what they did not see."""
    folder, own_code = reference(), files_digest(Path(__file__).parent.glob("*.py"))

    def score(name: str, chips: Iterable[pm.Chip], workload: str, *others: str, rows: Callable[[], Any]) -> list[str]:
        of_chips = [(chip_digest(chip, workload), records_digest(chip, workload)) for chip in chips]
        return ledger.score(name, [own_code, model_digest([workload]), digest(of_chips), *others], lambda: list(rows()))

    servers = [load_chip(name, software=software) for name, software in served_by(folder)]
    return {
        "serving": score(
            "serving", servers, "llm-serving", tables_digest("clusters"),
            rows=lambda: map(_served_row, unseen_serving(folder)),
        ),
        "simulated": score(
            "simulated", [presets["rebel100"]], "gemm", tables_digest("simulated"),
            rows=lambda: map(_simulated_row, comparisons(folder)),
        ),
    }  # fmt: skip


def _served_row(served: Served) -> str:
    cells = []
    for ratios in (served.token_ratios, served.first_token_ratios):
        errors = " / ".join(f"{each:.1f}" for each in np.percentile(100 * np.abs(ratios - 1), [50, 90]))
        cells += [f"**{errors}**", f"{np.median(ratios) - 1:+.0%}"]
    counts = str(len(served.token_ratios)), str(served.skipped)
    return row(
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
            return np.array(
                [float(line[name]) for line in sorted(csv.DictReader(lines), key=lambda line: line["trace"])]
            )

    ratios = column("tt_npe_predictions.csv", "tt_npe_predicted_cycles") / column(
        "wormhole_b0_traces.csv", "duration_cycles"
    )
    return " / ".join(f"{each:.1f}" for each in np.percentile(100 * np.abs(ratios - 1), [50, 90]))


def _error_row(table: StoredTable) -> str:
    conditions = [f"`{each}`" for each in table.where if not each.startswith(("device=", "first_in_series="))]
    conditions += [f"`{table.target}`"] * (table.target in ("power_w", "ttft_ms"))
    conditions += [f"`{Path(table.file).name}`"] * (table.workload in ("noc-flows", "stream"))
    model, *others = _merit_cells(table.merit)
    label = " ".join([f"`{table.workload}`", *conditions])
    return row(label, table.chip, f"{table.rows:,}", ", ".join(table.held_out), f"**{model}**", *others)


def _merit_cells(merit: Mapping[str, float]) -> list[str]:
    errors = [
        units.errors(merit, each) if f"{each}p90_error_pct" in merit else "" for each in ("", "roofline_", "fitted_")
    ]
    return [*errors, f"{merit['coverage_90']:.1%}", f"{merit['interval_ratio']:.2f}"]


def one_initiator_errors(table: Validation) -> dict[str, float]:
    alone = (table.columns["init_w"] == "1") & (table.columns["init_h"] == "1")
    return {"rows": alone.sum()} | figures_of_merit({name: values[alone] for name, values in table.columns.items()})


def _one_initiator_row(table: StoredTable) -> list[str]:
    if table.workload != "noc-burst":
        return []
    rows, held_out = f"{table.details['rows']:,.0f}", ", ".join(table.held_out)
    return [row("of those, one initiator", table.chip, rows, held_out, *_merit_cells(table.details))]


def _unused_rows(tables: list[StoredTable]) -> list[str]:
    rows = []
    for file in dict.fromkeys(table.file for table in tables):
        own = [table for table in tables if table.file == file and table.target != "ttft_ms"]  # those are used twice
        total = own[0].rows + own[0].skipped + own[0].filtered
        used, skipped = (sum(getattr(table, name) for table in own) for name in ("rows", "skipped"))
        rows.append(row(f"`{file}`", f"{used:,}", f"{skipped:,}", f"{total - used - skipped:,}"))
    return rows


def _unmeasured_row(name: str, chip: pm.Chip) -> str:
    tables = [table for fit in origin_of(chip).fits for table in fit.tables if not table.electrical]
    own = {table.workload for table in tables if table.chip == name}
    profiles = {each: origin_of(chip).software(kind.work_kind) for each, kind in WORKLOADS.items()}
    borrowed = {table.workload for table in tables if table.software == profiles[table.workload]} - own
    lacking = {each for component, needing in NEEDS.items() if getattr(chip, component) is None for each in needing}
    groups = own, borrowed, set(WORKLOADS) - own - borrowed - lacking
    return row(
        f"`{name}`", *(", ".join(f"`{each}`" for each in WORKLOADS if each in group) or "none" for group in groups)
    )


def _open_row(recipe: str, fit: StoredFit) -> str | None:
    def listed(labels: Sequence[str]) -> str:
        return ", ".join(f"`{label.replace('software.', '')}`" for label in labels)

    cells = listed(fit.undetermined), listed(fit.at_bound), "; ".join(map(listed, fit.trade_offs))
    return row(f"`{recipe}`", *cells) if any(cells) else None
