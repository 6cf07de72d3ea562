"""What the live view's script is given about one chip and one workload."""

import re
import secrets
from collections.abc import Collection
from typing import Any

import tomlkit

from perfmodel.engine.commands import RESOURCES
from perfmodel.formats.chips.chip_writer import chip_document
from perfmodel.hardware.buildability import needs_of
from perfmodel.hardware.chip import Chip
from perfmodel.hardware.design_choices import natural_values
from perfmodel.operators.program import Workload
from perfmodel.report.live.model_table import controls_of, model_table
from perfmodel.report.terminal import input_lines
from perfmodel.studies.whatif.context import context
from perfmodel.studies.whatif.interval import interval

SLIDER_FACTOR = 8
"""A slider reaches this far to either side. Its number field takes any value within the parameter's bounds."""


def contents_of(chip: Chip, workload: Workload, varied: Collection[str] = ()) -> dict[str, Any]:
    controls, about, spread = controls_of(chip, workload, varied), context(chip, workload), interval(chip, workload)
    described = []
    for path, (value, spec) in controls.items():
        low, high = max(value / SLIDER_FACTOR, spec.low), min(SLIDER_FACTOR * (value or 1), spec.high)
        described.append(
            {"path": path, "noun": spec.noun, "value": float(f"{value:.7g}"), "whole": spec.is_count}
            | {"bounds": [spec.low, spec.high], "slider": [low, high], "natural": natural_values(path, low, high)}
        )
    needs = needs_of(chip) if chip.area is not None else {}
    return {
        "choices": {},
        "work": "",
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
