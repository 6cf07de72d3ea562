"""Digests of what a result was made from: chips, tables and code."""

import ast
import functools
import hashlib
import json
from collections.abc import Collection, Iterable
from pathlib import Path

from folders import HERE, PACKAGE, reference

import perfmodel as pm
from perfmodel.hardware.chip import figures_of, origin_of
from perfmodel.software.terms import work_kind_of
from perfmodel.workloads import WORKLOADS

_STUDIES = ("designs", "exact", "results", "search", "sweep")
_NOT_THE_MODEL = ("cli", "report", "measure", *(f"studies/{each}" for each in _STUDIES))
_ONLY_FOR = {
    "workloads/llm": ("llm-",),
    "formats/models": ("llm-",),
    "workloads/serving": ("llm-serving",),
    "workloads/graphs": ("graph", "conv"),
    "formats/graphs": ("graph",),
    "operators/graph": ("graph", "conv", "llm-training"),
}
"""Folders of the package that only the workloads whose names start so can reach."""
_FITTING = ("folds", "loss", "lbfgs", "records", "multistart", "table_fit", "uncertainty", "unknowns")


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=repr).encode()).hexdigest()[:16]


def files_digest(paths: Iterable[Path]) -> str:
    return digest([(path.name, _file_digest(path)) for path in sorted(paths, key=Path.as_posix) if path.is_file()])


@functools.cache
def _file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def tables_digest(*folders: str) -> str:
    """Digest whole folders of the reference, as a table's rows can name other files, and the converters' code."""
    converters = [*(HERE / "converters").glob("*.py"), HERE.parent / "experiments" / "kernels" / "convolution.s"]
    return files_digest([*converters, *(path for each in folders for path in (reference() / each).rglob("*"))])


def model_digest(workloads: Collection[str]) -> str:
    """Digest the source of all of the package that can change a prediction of these workloads."""
    unused = [folder for folder, names in _ONLY_FOR.items() if not any(each.startswith(names) for each in workloads)]
    left_out = [PACKAGE / folder for folder in (*_NOT_THE_MODEL, *unused)]
    return files_digest(path for path in PACKAGE.rglob("*.py") if not any(map(path.is_relative_to, left_out)))


def chip_digest(chip: pm.Chip, workload: str) -> str:
    """Digest the hardware and the software in use for this workload, with their ranges and without their notes."""
    kinds = None, WORKLOADS[workload].work_kind
    figures = {path: each for path, each in figures_of(chip).items() if work_kind_of(path) in kinds}
    return digest({path: (each.value, each.source, each.range) for path, each in figures.items()}, repr(chip.floorplan))


def records_digest(chip: pm.Chip, workload: str) -> str:
    """Digest the records of fits that can set this workload's interval. Whole models' runs say nothing of a kernel."""
    tables = [table for fit in origin_of(chip).fits for table in fit.tables]
    return digest([each for each in tables if workload.startswith("llm-") or not each.workload.startswith("llm-")])


@functools.cache
def method_digest() -> str:
    """Digest the names, operators and numbers in the code that fits, so that rewording a docstring refits nothing."""
    trees = (ast.parse((PACKAGE / "studies" / "fitting" / f"{name}.py").read_bytes()) for name in _FITTING)
    return digest([word for tree in trees for node in ast.walk(tree) if (word := _word(node))])


def _word(node: ast.AST) -> str | None:
    if isinstance(node, ast.Constant):
        return None if isinstance(node.value, str) else repr(node.value)
    if isinstance(node, ast.operator | ast.unaryop | ast.cmpop | ast.boolop):
        return type(node).__name__
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", None)
