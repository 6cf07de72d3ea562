"""What `suggest` says, as JSON values and as a table."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from perfmodel.formats.documents import FORMAT_VERSION
from perfmodel.report import units
from perfmodel.report.terminal import console, print_notes, print_table
from perfmodel.studies.fitting.suggest import Suggestion


def suggestion_report(result: Suggestion, out: Path | None) -> dict[str, Any]:
    public = {name: value for name, value in vars(result).items() if not name.startswith("_")}
    return {"format_version": FORMAT_VERSION, **public, "out": out and str(out)}


def suggestion_findings(report: Mapping[str, Any]) -> list[str]:
    before, after = map(units.percent, (report["uncertainty"], report["runs"][-1]["uncertainty"]))
    sentences = [
        f"{len(report['runs']):,} of {report['candidates']:,} runs, picked to narrow {report['question']}",
        f"The parameters now add {before} to a 90% interval, and should add {after} after these runs. The model's own "
        "error comes on top.",
    ]
    return sentences + [f"{report['skipped']:,} further rows do not fit on the chip."] * bool(report["skipped"])


def print_suggestion(report: Mapping[str, Any]) -> None:
    out, (heading, *sentences) = console(), suggestion_findings(report)
    out.print(heading, style="bold", soft_wrap=True)
    out.print("\n".join(sentences), soft_wrap=True)
    rows = (
        (
            str(run["line"]),
            units.assignments(run["inputs"]),
            units.duration(run["predicted_s"]), units.percent(run["gain"]), units.percent(run["uncertainty"]),
        )
        for run in report["runs"]
    )  # fmt: skip
    print_table(out, ("Line", "Inputs", "Predicted", "Removes", "Uncertainty left"), rows, "r rrr")
    if report["out"]:
        out.print(
            f"\nWrote {report['out']}. Measure its runs, add a column such as latency_us, and give it to calibrate.",
            soft_wrap=True,
        )
    print_notes(out, report["notes"])
