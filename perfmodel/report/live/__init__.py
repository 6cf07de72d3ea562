"""One offline HTML page with the model inside it, on which a design's parameters can be dragged."""

import base64
import gzip
import json
import re
import secrets
from pathlib import Path
from string import Template
from typing import Any

import tomlkit

from perfmodel.core.errors import InputError
from perfmodel.engine.commands import RESOURCES
from perfmodel.formats.atomic import check_writable, replacing
from perfmodel.formats.chips.chip_writer import chip_document
from perfmodel.formats.documents import FORMAT_VERSION
from perfmodel.hardware.buildability import needs_of
from perfmodel.hardware.chip import Chip
from perfmodel.hardware.design_choices import natural_values
from perfmodel.operators.program import Workload
from perfmodel.report.live.model_table import controls_of, model_table
from perfmodel.report.terminal import input_lines
from perfmodel.studies.results.result_folder import is_our_page
from perfmodel.studies.whatif.context import context
from perfmodel.studies.whatif.interval import interval

SLIDER_FACTOR = 8
"""A slider reaches this far to either side. Its number field takes any value within the parameter's bounds."""
_FOLDER = Path(__file__).parent
_SCRIPTS = ("tape.js", "elements.js", "diagram.js", "view.js")


def write_live_page(chip: Chip, workload: Workload, path: Path) -> None:
    check_writable(path, ".html")
    if path.exists() and not is_our_page(path):
        raise InputError(f"{path} exists and is not one of our pages. Choose another name.")
    packed = gzip.compress(json.dumps(_contents(chip, workload), separators=(",", ":")).encode(), mtime=0)
    page = Template(_source("page.html")).substitute(
        format_version=FORMAT_VERSION,
        style=_source("style.css"),
        script="\n".join(map(_source, _SCRIPTS)),
        contents=base64.b64encode(packed).decode(),
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _source(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def _contents(chip: Chip, workload: Workload) -> dict[str, Any]:
    controls, about, spread = controls_of(chip, workload), context(chip, workload), interval(chip, workload)
    described = []
    for path, (value, spec) in controls.items():
        low, high = max(value / SLIDER_FACTOR, spec.low), min(SLIDER_FACTOR * (value or 1), spec.high)
        described.append(
            {"path": path, "noun": spec.noun, "value": float(f"{value:.7g}"), "whole": spec.is_count}
            | {"bounds": [spec.low, spec.high], "slider": [low, high], "natural": natural_values(path, low, high)}
        )
    needs = needs_of(chip) if chip.area is not None else {}
    return {
        "lines": input_lines(about),
        "notes": about["notes"],
        "chip": about["chip"],
        "controls": described,
        "interval": [spread.low_s / spread.time_s, spread.high_s / spread.time_s] if spread.time_s else [1, 1],
        "resources": list(RESOURCES.items()),
        "needs": {name: each.sentence for name, each in needs.items()},
        "file": _chip_file(chip, [path for path in controls if path in chip.parameters()]),
        "model": model_table(chip, workload, list(controls)),
    }


def _chip_file(chip: Chip, paths: list[str]) -> list[Any]:
    """Return the chip's file in pieces: text, and for each control its path and its entry while that is unchanged."""
    document, mark, entries = chip_document(chip), secrets.token_hex(), {}
    for path in paths:
        component, _, name = path.rpartition(".")
        table = document[component] if component else document
        entries[path], table[name] = tomlkit.item(table[name]).as_string(), f"{mark}{path}"
    pieces = re.split(f'"{mark}([^"]+)"', tomlkit.dumps(document))
    return [[each, entries[each]] if place % 2 else each for place, each in enumerate(pieces)]
