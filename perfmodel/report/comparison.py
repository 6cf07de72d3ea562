"""What `compare` says, as JSON values and as tables."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from perfmodel.core.fields import plain_number
from perfmodel.engine.budget_metrics import BUDGET_METRICS
from perfmodel.formats.documents import FORMAT_VERSION
from perfmodel.hardware.chip import Chip
from perfmodel.operators.program import Workload
from perfmodel.report import units
from perfmodel.report.terminal import console, print_notes, print_table
from perfmodel.studies.whatif.compare import compare
from perfmodel.studies.whatif.context import context, outcome

LEAST_PART = 5e-4


def comparison_report(chips: Sequence[Chip], workload: Workload) -> dict[str, Any]:
    entries = []
    for chip, found in zip(chips, compare(chips, workload), strict=True):
        by_component: dict[str, float] = defaultdict(float)
        for path, part in found.attribution.items():
            by_component[path.partition(".")[0]] += part
        values = [each.parameters() for each in (chips[0], chip)]
        entries.append(
            context(chip, workload)
            | outcome(chip, workload, found.prediction)
            | {name: float(value) for name, value in found.prediction.metrics.items()}
            | {"time_ratio": found.time_ratio, "attribution": found.attribution, "structure": found.structure}
            | {"attribution_by_component": dict(sorted(by_component.items(), key=lambda each: -abs(each[1])))}
            | {"values": {path: [plain_number(each[path]) for each in values] for path in found.attribution}}
        )
    return {
        "format_version": FORMAT_VERSION,
        "workload": workload.name,
        "arguments": entries[0]["arguments"],
        "chips": entries,
    }


def print_comparison(report: Mapping[str, Any], top: int) -> None:
    out, chips = console(), report["chips"]
    out.print(report["workload"], style="bold")
    out.print(" ".join(f"{name}={value}" for name, value in report["arguments"].items()), soft_wrap=True)
    names = (
        "software",
        "time_s",
        "time_ratio",
        "fits",
        "bottleneck",
        "tokens_per_s",
        "tflops",
        "bandwidth_gb_s",
        *BUDGET_METRICS,
    )
    rows = [
        (name, *(units.by_name(name, each.get(name, "-")) for each in chips))
        for name in names
        if any(name in each for each in chips)
    ]
    print_table(out, ("", *(each["chip"] for each in chips)), rows, " " + "r" * len(chips))
    for each in chips[1:]:
        parts = [(path, part) for path, part in each["attribution"].items() if abs(part) > LEAST_PART][:top]
        rest = sum(each["attribution"].values()) - sum(part for _, part in parts)
        shown = [(path, " to ".join(map(units.number, each["values"][path])), _factor(part)) for path, part in parts]
        others = {"other parameters": rest, "components and choices that differ": each["structure"]}
        shown += [(name, "", _factor(part)) for name, part in others.items() if abs(part) > LEAST_PART]
        print_table(out, (f"From {chips[0]['chip']} to {each['chip']}", "", "Factor on the time"), shown, " rr")
        components = (
            f"{name} {_factor(part)}"
            for name, part in each["attribution_by_component"].items()
            if abs(part) > LEAST_PART
        )
        out.print(f"By component: {', '.join(components) or 'no difference'}.")
    print_notes(out, [f"{each['chip']}: {note}" for each in chips for note in (*each.get("flags", ()), *each["notes"])])


def _factor(log_part: float) -> str:
    return f"{math.exp(log_part):.3f}"
