"""Reads the shipped template of the links between the dies of a chip from a data sheet."""

from pathlib import Path

from perfmodel.core.sourced_value import SourcedValue
from perfmodel.formats.chips.figure_entries import FIGURE_KEYS, read_figures
from perfmodel.formats.documents import dotted, read_toml


def read_die_links() -> dict[str, SourcedValue]:
    return read_figures(dotted(read_toml(Path(__file__).parents[2] / "hardware" / "sheets" / "ucie.toml"), FIGURE_KEYS))
