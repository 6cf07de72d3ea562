"""What `validate` and `calibrate` say, as JSON values and as tables."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.console import Console

from perfmodel.core.model_version import MODEL_VERSION
from perfmodel.formats.atomic import replacing
from perfmodel.formats.documents import FORMAT_VERSION
from perfmodel.formats.tables.table import listed_lines
from perfmodel.report import units
from perfmodel.report.terminal import console, print_notes, print_table
from perfmodel.studies.validation.errors_by_row import RESULT_COLUMNS, Validation, figures_of_merit

if TYPE_CHECKING:
    from perfmodel.studies.fitting.recipe_runner import Calibration

WORST_SHOWN = 5
ROWS_SAVED = 2000
_VERDICTS = {
    "converged": "The fit converged.",
    "on_bound": "The fit ran to a bound. See the notes before you use it.",
    "implausible": "The fit failed: it needs values that are not plausible. See the notes.",
    "gross_errors": "The fit failed: it leaves gross errors. See the notes.",
    "not_converged": "The fit did not converge.",
}


def validation_report(result: Validation, plot: Path | None) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, **result.summary(), "plot": plot and str(plot)}


def calibration_report(result: "Calibration", outputs: Mapping[str, Path], plots: Mapping[int, Path]) -> dict[str, Any]:
    """The errors at the top level are over the rows of all tables together."""
    pooled = {name: np.concatenate([table.columns[name] for table in result.tables]) for name in RESULT_COLUMNS}
    return {
        "format_version": FORMAT_VERSION,
        "model_version": MODEL_VERSION,
        "parameters": {label: asdict(each) for label, each in result.parameters.items()},
        "converged": result.converged,
        "status": result.status,
        "loss": result.loss,
        "undetermined": result.undetermined,
        "trade_offs": [asdict(each) for each in result.trade_offs],
        "at_bound": result.at_bound,
        "kept_at_prior": result.kept_at_prior,
        "rows": sum(table.rows for table in result.tables),
        "skipped": sum(table.skipped for table in result.tables),
        **figures_of_merit(pooled),
        "tables": [validation_report(table, plots.get(number)) for number, table in enumerate(result.tables)],
        "written": {name: str(path) for name, path in outputs.items()},
        "notes": result.notes,
    }


def save_fit_report(result: "Calibration", report: Mapping[str, Any], chip: str, path: Path) -> None:
    """The report for one chip's tables, each with a sample of its rows, for `perfmodel report`."""
    tables = [
        each | {"sample": {name: values[rows].tolist() for name, values in table.columns.items()}}
        for table, each in zip(result.tables, report["tables"], strict=True)
        for rows in [np.random.default_rng(0).permutation(table.rows)[:ROWS_SAVED]]
        if table.chip == chip
    ]
    with replacing(path) as temporary:
        temporary.write_text(json.dumps({**report, "chip": chip, "tables": tables}), encoding="utf-8")


def print_validation(report: Mapping[str, Any]) -> None:
    out = console()
    _print_table_errors(out, report)
    print_notes(out, report["notes"])


def print_calibration(report: Mapping[str, Any]) -> None:
    out = console()
    for table in report["tables"]:
        _print_table_errors(out, table)
        print_notes(out, table["notes"])
        out.print()
    verdict, *trade_offs = fit_findings(report)
    out.print(verdict, style="bold" if report["converged"] else "bold red")
    print_table(out, *parameter_table(report), " rr")
    if kept := report["kept_at_prior"]:
        out.print("\nThese were chosen as the parameters that the rows determine. All others keep their priors:")
        print_table(out, ("Kept at its prior", "Because"), kept.items())
    if trade_offs:
        out.print("\n" + "\n".join(trade_offs), soft_wrap=True)
    out.print(f"\nWrote {', '.join(report['written'].values())}", soft_wrap=True)
    print_notes(out, report["notes"])


def fit_findings(report: Mapping[str, Any]) -> list[str]:
    sentences = [_VERDICTS[report.get("status", "converged" if report["converged"] else "not_converged")]]
    for each in report["trade_offs"]:
        pair = " and ".join(each["parameters"])
        if each["only_as"]:
            sentences.append(f"{pair} appear only as a {each['only_as']}: fix one, or add other rows.")
        else:
            sentences.append(f"{pair} trade off (correlation {each['correlation']:+.2f}).")
    return sentences


def parameter_table(report: Mapping[str, Any]) -> tuple[Sequence[str], list[Sequence[str]]]:
    rows: list[Sequence[str]] = [
        (
            label, units.number(each["start"]), units.number(each["value"]),
            f"{units.number(each['low'])} to {units.number(each['high'])}", _remarks(report, label),
        )
        for label, each in report["parameters"].items()
    ]  # fmt: skip
    return ("Parameter", "Start", "Fitted", "99% interval", ""), rows


def table_findings(report: Mapping[str, Any]) -> list[str]:
    """A heading, then which rows were compared, and how."""
    sentences = [
        f"{report['workload']} on {report['chip']}, software profile {', '.join(report['software'])}",
        f"{report['target']} of {report['table']}: {report['rows']:,} rows compared",
        *_columns_read(report),
    ]
    if report["filtered"]:
        sentences.append(f"{report['filtered']:,} left out by {' '.join(report['where'])}")
    if lines := report["skipped_lines"]:
        sentences.append(f"{len(lines):,} skipped, as they do not fit on the chip: {listed_lines(lines)}")
    if report["held_out"]:
        sentences.append(f"Each row is predicted by a fit that saw no row with its {', '.join(report['held_out'])}.")
    return sentences


def _columns_read(report: Mapping[str, Any]) -> list[str]:
    """A fit that an earlier version saved does not say."""
    read_as = dict(report.get("read_as", {}))
    measured = read_as.pop(report["target"], None)
    lists = {
        "Measured": [f"{report['target']} as {measured}"] * bool(measured),
        "Inputs": [name if name == meaning else f"{name} as {meaning}" for name, meaning in read_as.items()],
        "Defaults": [f"{name}={value}" for name, value in report.get("defaults", {}).items()],
        "Labels, which change no prediction": report.get("unused_columns", []),
    }
    return [f"{title}: {', '.join(entries)}" for title, entries in lists.items() if entries]


def _remarks(report: Mapping[str, Any], label: str) -> str:
    remarks = {"not determined by the data": report["undetermined"], "on a bound": report["at_bound"]}
    return ", ".join(remark for remark, labels in remarks.items() if label in labels)


def _print_table_errors(out: Console, report: Mapping[str, Any]) -> None:
    heading, *sentences = table_findings(report)
    out.print(heading, style="bold")
    out.print("\n".join(sentences), soft_wrap=True)
    errors = [("Model", units.errors(report)), ("Roofline", units.errors(report, "roofline_"))]
    print_table(out, ("Absolute error, %", "Median / 90th percentile"), errors, " r")
    out.print(
        f"\nThe median signed error is {report['bias_pct']:+.1f}%, and the 90% intervals hold "
        f"{report['coverage_90']:.1%} of the rows. Their high / low is {report['interval_ratio']:.2f} in the median."
    )
    if by_command := report.get("by_command"):
        times = ((kind, each["measured_s"], each["predicted_s"]) for kind, each in by_command.items())
        rows = [(kind, *map(units.duration, (own, ours)), f"{ours / own - 1:+.1%}") for kind, own, ours in times]
        print_table(out, ("Busy in a call", "Measured", "Predicted", "Error"), rows, " rrr")
    headers = ("Worst: line", "Inputs", "Measured", "Predicted", "Error")
    print_table(out, headers, map(_worst_row, report["worst"][:WORST_SHOWN]), "r rrr")
    if report["plot"]:
        out.print(f"\nPlot: {report['plot']}", soft_wrap=True)


def _worst_row(row: Mapping[str, Any]) -> Sequence[str]:
    inputs = {name: value for name, value in row.items() if name not in RESULT_COLUMNS}
    values = (units.number(row[name]) for name in ("measured", "predicted"))
    return str(row["line"]), units.assignments(inputs), *values, f"{row['error_pct']:+,.0f}%"
