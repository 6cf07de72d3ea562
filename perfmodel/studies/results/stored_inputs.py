"""What a folder of results keeps of its study's inputs, from which a report makes the model again."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from perfmodel.core.errors import InputError, located
from perfmodel.core.model_version import MODEL_VERSION
from perfmodel.formats.arguments import as_plain
from perfmodel.formats.chips.chip_writer import chip_document
from perfmodel.formats.documents import FORMAT_VERSION, as_table, read_json
from perfmodel.hardware.chip import origin_of
from perfmodel.studies.designs.study import Study
from perfmodel.studies.designs.study_file import load_study
from perfmodel.studies.results.summary import describe_study

INPUTS = "study-inputs.json"


def inputs_of(study: Study, folder: Path) -> dict[str, Any]:
    """The chip is kept whole. The files that workloads read, such as a network, stay where they are."""
    reads_files = any(
        os.path.exists(study.beside / value)  # noqa: PTH110 (Path.exists raises for a long name)
        for values in (*(table.values() for table in study.work_tables), *study.choices.values())
        for value in values
        if isinstance(value, str)
    )
    return {
        "format_version": FORMAT_VERSION,
        "chip": {"name": origin_of(study.chip).name} | as_plain(chip_document(study.chip)),
        "workloads": study.work_tables,
        "files_from": os.path.relpath(study.beside.resolve(), folder.resolve()) if reads_files else ".",
    }


def stored_study(folder: Path, summary: Mapping[str, Any]) -> Study:
    """Return the study whose results these are, or raise an InputError that says why it cannot be made again."""
    if summary.get("model_version") != MODEL_VERSION:
        raise InputError("these results come from another version of the model.")
    inputs, described = read_json(folder / INPUTS), summary["study"]
    with located(folder / INPUTS):
        inputs = as_table("its contents", inputs)
    tables = {"vary": dict(described["vary"]), "derive": described.get("derive", {})}
    tables |= {"chip": inputs["chip"], "workloads": inputs["workloads"]}
    study = load_study(tables, beside=(folder / inputs["files_from"]).resolve())
    if describe_study(study, study.axes)["workload_sha256"] != described["workload_sha256"]:
        raise InputError("a file that the workload reads has changed, or the workload was made in Python.")
    return study
