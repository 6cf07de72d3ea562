"""Every preset that is made before the networks' fits, with its budget and with its own fits alone."""

import dataclasses
from collections.abc import Mapping

from budget_tables import with_budget
from folders import HERE
from more_chips import SOURCES
from network_chips import with_profiles

import perfmodel as pm
from perfmodel.core.fit_record import FitRecord
from perfmodel.core.model_version import MODEL_VERSION
from perfmodel.formats.chips.new_chip import architecture_of
from perfmodel.formats.chips.sheet_file import read_sheet
from perfmodel.hardware.chip import origin_of, with_origin
from perfmodel.hardware.sheets.whole_chip import chip_from_sheet
from perfmodel.software.library import Library
from perfmodel.studies.fitting.fitted_chips import with_fit

FROM_FILES = """rebel100 atom h200 b200 blackhole blackhole-p150 wormhole rx5700xt rx6900xt rx7900xtx rx9070xt vega64
    w6600""".split()


def preset_chips(fitted: Mapping[str, pm.Chip]) -> dict[str, pm.Chip]:
    """`fitted` are the chips that recipes gave. The others come from their files."""
    chips = {
        name: fitted.get(name) or pm.load_chip(HERE / "chips" / f"{name}.toml") for name in (*FROM_FILES, *SOURCES)
    }
    chips = {name: with_budget(name, chip) for name, chip in chips.items()}
    return chips | {"tpu-v5e": _tpu(chips["atom"])}


def _tpu(atom: pm.Chip) -> pm.Chip:
    """ATOM lends its scratchpads and DMA engines. Their latencies are left out, so that a probe's arrays stay in HBM.

    A TPU loads the next weights while its arrays work, so a tile takes no time to fill.
    """
    sheet = read_sheet(HERE / "sheets" / "tpu-v5e.toml")
    assert atom.sram is not None
    sram = dataclasses.replace(atom.sram, scratchpad_latency_cycles=None, shared_latency_cycles=None)
    like = with_origin(dataclasses.replace(atom, sram=sram), origin_of(atom)).replace({"compute.tile_fill_cycles": 0})
    return chip_from_sheet(sheet, like, architecture_of(sheet))


def with_own_library(chip: pm.Chip, library: Library) -> pm.Chip:
    """Return the chip with a library that runs on it alone as its default, and with that one's records."""
    chip = with_profiles(chip, library.profile((), {}))
    return with_fit(chip, FitRecord(library.tables, model_version=MODEL_VERSION))
