"""The live view of a study: its winners and its front, each of which a fragment of the address loads."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from perfmodel.report.live import live_view
from perfmodel.report.live.contents import contents_of
from perfmodel.report.study_summary import best_designs
from perfmodel.studies.results.stored_inputs import stored_study

MOST_VARIANTS = 6
"""Each combination of choices is a model of its own, which takes some seconds and tens of KB for each workload."""
MOST_WORKLOADS = 4


class StudyView(NamedTuple):
    html: str
    paths: list[str]
    """Of all that the study varies or derives."""
    choices: list[Mapping[str, str]]
    """The combinations that the view holds."""

    def fragment(self, design: Mapping[str, Any]) -> str:
        """Return what loads the design, or nothing if the view lacks its choices."""
        is_held = any(each.items() <= design.items() for each in self.choices)
        return urlencode({path: design[path] for path in self.paths}) if is_held else ""


def study_view(folder: Path, summary: Mapping[str, Any]) -> StudyView:
    study = stored_study(folder, summary)
    numbers, held, contents = [*study.axes, *study.derived], list[Mapping[str, str]](), []
    for design in (*best_designs(summary), *summary.get("front", ())):
        variant = study.variant_of(design)
        if variant.choices in held or len(held) == MOST_VARIANTS:
            continue
        held.append(variant.choices)
        chip, workloads = variant.design({path: design[path] for path in numbers})
        for job, workload in list(zip(variant.jobs, workloads, strict=True))[:MOST_WORKLOADS]:
            own = {"choices": variant.choices, "work": job.label if len(workloads) > 1 else ""}
            contents.append(contents_of(chip, workload, numbers) | own)
    return StudyView(live_view(contents), [*study.choices, *numbers], held)
