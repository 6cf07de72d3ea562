"""The fits of order.toml, in turn: the recipes, and the chips of more_chips.py."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import more_chips
from converters.convolution_table import write_convolutions
from converters.serving_tables import write_serving_tables
from converters.trace_files import write_traces
from folders import BUILD, DOCS, HERE, RECIPES, REFERENCE_VARIABLE, reference, write
from generated_files import write_tuned
from ledger import Fitted, Ledger, Step
from pages.accuracy_page import one_initiator_errors

from perfmodel.formats.chips.chip_writer import chip_text
from perfmodel.report.fit_plot import plot_validation
from perfmodel.studies.validation.errors_by_row import Validation

ORDER = tomllib.loads((HERE / "order.toml").read_text())["steps"]
_CONVERTED_FROM = {"traces": "noc", "build": "rdna"}
"""For the folder of a converted table, that of its source in the reference."""


def chip_fits(ledger: Ledger) -> Iterator[tuple[str, Fitted]]:
    """Yield each fit with its name. The chips that later recipes start from are written to build/ on the way."""
    write_traces(reference(), BUILD / "traces")
    write_serving_tables(reference(), BUILD)
    write_convolutions(reference(), BUILD / "convolution_tuning.csv")
    for name in ORDER:
        if name in more_chips.SOURCES:
            yield from _fits_of_chip(ledger, name)
            continue
        if name == "gemm":
            for chip in more_chips.STARTS:
                write(BUILD / "start" / f"{chip}.toml", chip_text(more_chips.starting_chip(chip)))
        step = recipe_step(name)
        fitted = ledger.fit(step)
        for chip, entry in step.recipe["chips"].items():
            if "out" in entry:
                write(RECIPES / entry["out"], chip_text(fitted.chips[chip]))
        if name == "collectives":
            write_tuned(fitted.chips["h200"])
        yield name, fitted


def _fits_of_chip(ledger: Ledger, name: str) -> Iterator[tuple[str, Fitted]]:
    chip = more_chips.starting_chip(name)
    for kernels in more_chips.KERNEL_RECIPES:
        if recipe := more_chips.recipe_for(name, chip, kernels, reference()):
            fitted = ledger.fit(Step(f"{name}-{kernels}", recipe, ("chips",), group=name))
            chip = fitted.chips[name]
            yield f"{name}-{kernels}", fitted
    write(BUILD / "more" / f"{name}.toml", chip_text(chip))


def recipe_step(name: str) -> Step:
    recipe = _with_whole_paths(tomllib.loads((RECIPES / f"{name}.toml").read_text()))
    folders = {entry["file"].parent.name for entry in recipe["tables"]}
    details = {"gemm": _plotted, "noc-bursts": one_initiator_errors}.get(name)
    return Step(name, recipe, tuple(sorted(_CONVERTED_FROM.get(each, each) for each in folders)), details=details)


def _with_whole_paths(entry: Any, key: str = "") -> Any:
    if isinstance(entry, Mapping):
        return {name: _with_whole_paths(each, name) for name, each in entry.items()}
    if isinstance(entry, list):
        return list(map(_with_whole_paths, entry))
    if key not in ("start", "file"):
        return entry
    in_reference = re.fullmatch(rf"\${REFERENCE_VARIABLE}/(.*)", entry)
    return reference() / in_reference[1] if in_reference else Path(RECIPES, entry).resolve()


def _plotted(table: Validation) -> dict[str, float]:
    """Only a fit has each row's held-out prediction, so the page's plot is drawn when the products are fitted."""
    if table.chip == "h200":
        plot_validation(table, DOCS / "figures" / "accuracy.png")
    return {}
