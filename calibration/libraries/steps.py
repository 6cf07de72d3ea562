"""Makes every library: the populations' fits, which results/ keeps, and then the pooled terms."""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from digests import chip_digest, digest, files_digest, model_digest, tables_digest
from folders import HERE, PACKAGE
from ledger import Ledger
from pages.left_out import left_out_figures

import perfmodel as pm
from libraries.files import write_architecture_fits, write_libraries
from libraries.held_out import HeldOut
from libraries.members import Chips
from libraries.pooling import with_expert_traffic, with_pooled_terms
from libraries.population import POPULATIONS, PopulationFit, hardware_variation, with_effects
from libraries.priors import SPECS, prior_library
from perfmodel.core.fit_record import TableRecord
from perfmodel.formats.chips.library_files import architectures
from perfmodel.formats.typed_entries import read_typed
from perfmodel.hardware.chip import origin_of
from perfmodel.software.library import Library

FIRST = "gpu-kernels"
"""It also fits the energy of chips from data sheets, which the other populations' chips then have."""


def fitted_libraries(ledger: Ledger, presets: Mapping[str, pm.Chip]) -> tuple[dict[str, Library], dict[str, Any]]:
    """Write the libraries, and return them with each population's results. `presets` have only their own fits."""
    results = {FIRST: _result(ledger, FIRST, Chips(presets), "")}
    hardware = hardware_variation(results[FIRST]["effects"]["trtllm"])
    write_architecture_fits(hardware, results[FIRST]["spread"])
    chips = Chips(presets, hardware)
    results |= {name: _result(ledger, name, chips, digest(hardware)) for name in POPULATIONS if name != FIRST}
    libraries = {stem: _library(stem, results, presets) for stem in SPECS}
    for stem, spec in SPECS.items():
        if donor := spec.get("borrows_from"):
            own, priors = libraries[stem].figures, prior_library(donor).figures
            lent = {path: libraries[donor].figures[path] for path, each in own.items() if each == priors.get(path)}
            libraries[stem] = dataclasses.replace(libraries[stem], figures={**own, **lent})
    for stem in POPULATIONS[FIRST]["libraries"]:
        libraries[stem] = with_expert_traffic(libraries[stem], libraries["sglang"])
    write_libraries(libraries)
    return libraries, results


def _result(ledger: Ledger, name: str, chips: Chips, earlier: str) -> dict[str, Any]:
    population = POPULATIONS[name]
    workloads, folders = (
        {each[key].partition("/")[0] for each in population["tables"]} for key in ("workload", "file")
    )
    own_files = [
        *(Path(__file__).with_name(f"{name}.py") for name in ("members", "joint_fit", "population", "held_out")),
        *(HERE / "sheets").iterdir(),
        PACKAGE / "hardware" / "architectures.toml",
        *(PACKAGE / "technology").rglob("*.toml"),
    ]
    inputs = [
        digest(population, earlier, [prior_library(stem) for stem in population["libraries"]]),
        digest([chip_digest(chip, "gemm") for chip in chips.presets.values()]),
        files_digest([*own_files, *(HERE / "pages").glob("l*.py")]),
        tables_digest(*sorted(folders)),
        model_digest(workloads),
    ]
    return ledger.score(f"library-{name}", inputs, functools.partial(population_result, name, chips))


def population_result(name: str, chips: Chips) -> dict[str, Any]:
    fit = PopulationFit(POPULATIONS[name], chips)
    effects = {stem: fit.effects_on(stem) for stem in fit.population["libraries"]}
    if name == FIRST:
        return {"effects": effects, "records": {}, "lines": []} | left_out_figures(fit, chips)
    held_out = HeldOut(fit)
    return {
        "effects": effects,
        "records": {stem: list(held_out.records(stem)) for stem in effects},
        "lines": list(held_out.lines()),
    }


def _library(stem: str, results: Mapping[str, Any], presets: Mapping[str, pm.Chip]) -> Library:
    library, settled = prior_library(stem), set[str]()
    for result in (each for each in results.values() if stem in each["effects"]):
        tables = read_typed("records", result["records"].get(stem, []), tuple[TableRecord, ...])
        library = dataclasses.replace(with_effects(library, result["effects"][stem]), tables=tables)
        settled |= result["effects"][stem]["base"].keys()
    tags = {*SPECS[stem].get("runs_on", ())}
    running = {
        name: chip for name, chip in presets.items() if tags & {*architectures()[origin_of(chip).architecture].tags}
    }
    return with_pooled_terms(library, running, settled)
