"""Reads back what a sweep, an optimisation or a calibration left in a folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from perfmodel.core.errors import InputError, located
from perfmodel.formats.documents import PathLike, as_table, read_json
from perfmodel.formats.migrations import migrate
from perfmodel.studies.results.design_table import read_designs
from perfmodel.studies.results.part_store import part_path
from perfmodel.studies.results.result_folder import POINTS, SAMPLE, SUMMARY, UNFINISHED

FIT_SUFFIX = ".fit.json"
_RUN_AGAIN = "Run the study again."


class StoredStudy(NamedTuple):
    summary: dict[str, Any]
    sample: dict[str, np.ndarray]
    """Choices and the bottleneck are text."""


def read_results(folder: Path) -> StoredStudy | list[dict[str, Any]]:
    """A study's results, or else the report of each calibration."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the one that sweep, optimize or calibrate wrote to.")
    if (folder / SUMMARY).exists():
        return StoredStudy(_document(folder / SUMMARY), _columns(folder / SAMPLE))
    _refuse_unfinished(folder)
    if fits := sorted(folder.glob(f"*{FIT_SUFFIX}")):
        return [_document(path) for path in fits]
    raise InputError(f"{folder} has no {SUMMARY} from sweep or optimize, and no *{FIT_SUFFIX} from calibrate.")


def read_points(folder: PathLike, columns: Sequence[str] | None = None) -> Any:
    """Read every design of a finished sweep, in order, as a `pyarrow.Table`. A missing or damaged part is refused.

    Args:
        folder: The `out` of the sweep.
        columns: The columns to read. By default, all of them.
    """
    import pyarrow as pa

    if not ((folder := Path(folder)) / SUMMARY).exists():
        _refuse_unfinished(folder)
    summary = _document(folder / SUMMARY)
    if summary.get("keep") != "all" or not isinstance(points := summary.get("points"), int):
        raise InputError(f'{folder} has no {POINTS}: only a sweep with keep = "all" writes them. See its {SAMPLE}.')
    names, rows, parts = [columns] if isinstance(columns, str) else columns, 0, list[Any]()
    while rows < points or not parts:
        parts.append(read_designs(path := part_path(folder / POINTS, len(parts)), _RUN_AGAIN, names))
        rows += parts[-1].num_rows
        if rows > points or parts[-1].schema != parts[0].schema:
            raise InputError(f"{path} does not match the summary or the parts before it. {_RUN_AGAIN}")
    return pa.concat_tables(parts)


def _refuse_unfinished(folder: Path) -> None:
    if (folder / UNFINISHED).exists():
        raise InputError(
            f"the sweep in {folder} is still running, or was cut short and needs the same command again to finish."
        )


def _document(path: Path) -> dict[str, Any]:
    document = read_json(path)
    with located(path):
        migrate("results", document := as_table("its contents", document))
    return document


def _columns(path: Path) -> dict[str, np.ndarray]:
    table = read_designs(path, _RUN_AGAIN)
    return {name: table[name].to_numpy() for name in table.column_names}
