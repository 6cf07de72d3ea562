"""Fits the software that runs whole networks, and writes its profiles, three presets and docs/network-accuracy.md.

Its chips are made from data sheets and the other presets, so it comes after those.
"""

import dataclasses
import gc
from collections.abc import Callable, Mapping
from typing import Any

from budget_tables import with_budget
from converters.csv_rows import read_rows
from converters.network_tables import ATOM, TRANSFORMERS, VISION, network_tables
from folders import DOCS, HERE, reference, write
from generated_files import write_preset, write_profile
from ledger import Fitted, Ledger, Step
from network_chips import free_terms, from_sheet, prior_profile, with_profiles
from pages.network_accuracy_page import Transfer, accuracy_page, atom_rows, set_aside_errors
from preset_chips import with_own_library

import perfmodel as pm
from perfmodel.hardware.chip import origin_of
from perfmodel.software.library import Library
from perfmodel.software.profile import Profile

EAGER, COMPILED, MAX_Q = "torch-eager", "torch-compile", "rtx_pro6000_maxq"
IN_TRAINING = ("convolution_gradient_efficiency", "channel_element_ops")
FP32 = "relative_32bit_efficiency"
SETTINGS = {"starts": 1, "folds": 4}
OBJECTS_BETWEEN_COLLECTIONS = 500_000
"""Hundreds of graphs stay in memory, and each collection walks through them."""

Results = Mapping[str, Fitted]


def chip_of(name: str, *profiles: Profile) -> pm.Chip:
    return with_profiles(from_sheet(name), *profiles or map(prior_profile, (EAGER, COMPILED)))


def vision_rows(chip: str, framework: str, phase: str = "inference") -> dict[str, Any]:
    where = [f"device={chip}", f"framework={framework}", f"phase={phase}"]
    return {"chip": chip, "workload": "graph", "file": VISION, "where": where, "hold_out": "family"}


def fitted_profile(result: Fitted, name: str) -> Profile:
    own = (origin_of(chip).own_profiles for chip in result.chips.values())
    return next(profiles[name] for profiles in own if name in profiles)


def rtx4090(_: Results) -> dict[str, Any]:
    free = [*free_terms(EAGER, FP32, *IN_TRAINING), "software.host_operator_us", "dram.turnaround_loss"]
    tables = [vision_rows("rtx4090", framework) for framework in (EAGER, COMPILED)]
    return SETTINGS | {"chips": {"rtx4090": {"start": chip_of("rtx4090"), "free": free}}, "tables": tables}


def rtx3090(_: Results) -> dict[str, Any]:
    chip = {
        "start": chip_of("rtx3090", prior_profile(EAGER)),
        "free": [*free_terms(EAGER, FP32), "dram.turnaround_loss"],
    }
    tables = [vision_rows("rtx3090", EAGER, phase) for phase in ("inference", "training")]
    return SETTINGS | {"chips": {"rtx3090": chip}, "tables": tables}


def any_gpu(_: Results) -> dict[str, Any]:
    """One set of terms for all three cards, on the hardware that `new` makes of their sheets."""
    tables = [vision_rows(chip, framework) for chip in ("rtx4090", MAX_Q) for framework in (EAGER, COMPILED)]
    tables += [vision_rows("rtx3090", EAGER, phase) for phase in ("inference", "training")]
    chips = {name: {"start": chip_of(name)} for name in ("rtx4090", "rtx3090", MAX_Q)}
    shared = [{"free": [*free_terms(EAGER, FP32), "software.host_operator_us"]}]
    return SETTINGS | {"folds": 0, "shared": shared, "chips": chips, "tables": tables}


def transformer_devices(seen_by_neusight: bool) -> list[str]:
    rows = read_rows(reference() / "networks" / "transformer_steps.csv")
    own = (row for row in rows if row["framework"] == EAGER and not row["model"].startswith("switch"))
    return list(
        dict.fromkeys(row["device"] for row in own if (row["peer_trained_on_device"] == "1") == seen_by_neusight)
    )


def fp32(earlier: Results) -> dict[str, Any]:
    """One term, on GPUs that NeuSight was trained on, so that both meet the same unseen ones. AMD's library differs."""
    names = [name for name in transformer_devices(True) if not name.startswith("mi")]
    chips = {name: {"start": chip_of(name, fitted_profile(earlier["any-gpu"], EAGER))} for name in names}
    tables = [
        {"chip": name, "workload": "graph", "file": TRANSFORMERS, "where": [f"device={name}", f"framework={EAGER}"]}
        for name in chips
    ]
    return SETTINGS | {"folds": 0, "shared": [{"free": [f"software.{FP32}"]}], "chips": chips, "tables": tables}


def cudnn(_: Results) -> dict[str, Any]:
    chips = {name: {"start": chip_of(name, prior_profile("cudnn"))} for name in ("v100_sxm2", "t4")}
    file = reference() / "networks" / "convolutions.csv"
    tables = [
        {"chip": name, "workload": "conv", "file": file, "where": [f"device={name}", f"dtype={dtype}"]}
        for name in chips
        for dtype in ("fp16", "fp32")
    ]
    unused = ("attention", "softmax", "element", "relayout", "direct")
    free = [path for path in free_terms("cudnn") if not any(word in path for word in unused)]
    return SETTINGS | {"starts": 3, "shared": [{"free": free}], "chips": chips, "tables": tables}


def atom(_: Results) -> dict[str, Any]:
    start = with_budget("atom", pm.load_chip(HERE / "chips" / "atom.toml"))
    start = with_profiles(start, prior_profile("rbln-sdk"), default=False)
    table = {"workload": "graph", "file": ATOM, "software": "rbln-sdk", "hold_out": "model,scenario"}
    chip = {"start": start, "free": free_terms("rbln-sdk"), "keep_defaults": True}
    return SETTINGS | {"chips": {"atom": chip}, "tables": [table]}


FITS: dict[str, Callable[[Results], dict[str, Any]]] = {
    "rtx4090": rtx4090, "rtx3090": rtx3090, "any-gpu": any_gpu, "fp32": fp32, "cudnn": cudnn, "atom": atom,
}  # fmt: skip
_DETAILS = {"rtx4090": set_aside_errors, "rtx3090": set_aside_errors, "atom": atom_rows}


def general_profile(results: Results, name: str) -> Profile:
    """On another chip, a fitted term is an assumption with the prior's range. The compiler borrows what only eager
    rows show.
    """
    fitted, prior = fitted_profile(results["cudnn" if name == "cudnn" else "any-gpu"], name), prior_profile(name)
    figures = dict(fitted.figures)
    if name != "cudnn":
        eager = fitted_profile(results["any-gpu"], EAGER).figures
        figures |= {f"software.{term}": eager[f"software.{term}"] for term in IN_TRAINING}
        figures[f"software.{FP32}"] = fitted_profile(results["fp32"], EAGER).figures[f"software.{FP32}"]
    for path, figure in figures.items():
        if figure.source == "fitted":
            ends, note = [*(prior.figures[path].range or ()), float(figure.value)], figure.note.partition(" to ")[0]
            figures[path] = dataclasses.replace(
                figure, source="assumed", range=(min(ends), max(ends)), note=f"as {note}"
            )
    return Profile(name, fitted.description, figures)


def transfers(results: Results) -> list[Transfer]:
    """Each card from its data sheet, under a profile that was fitted on another card alone."""
    cases = [("rtx3090", "rtx4090", EAGER), ("rtx4090", "rtx3090", EAGER)]
    cases += [(MAX_Q, "rtx4090", framework) for framework in (EAGER, COMPILED)]
    return [
        Transfer(
            source, chip_of(name, fitted_profile(results[source], framework)), vision_rows(name, framework)["where"]
        )
        for name, source, framework in cases
    ]


def write_networks(ledger: Ledger, of_atom: Library) -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    results = dict[str, Fitted]()
    for name, recipe in FITS.items():
        prepare = None if name == "cudnn" else network_tables
        results[name] = ledger.fit(Step(name, recipe(results), ("networks",), "", _DETAILS.get(name), prepare))
    profiles = [general_profile(results, name) for name in (EAGER, COMPILED, "cudnn")]
    for profile in profiles:
        write_profile(profile, "network_software.toml")
    for name in ("rtx3090", "rtx4090"):
        write_preset(name, results[name].chips[name])
    write_preset("atom", with_own_library(results["atom"].chips["atom"], of_atom))
    from_sheets = {name: chip_of(name, *profiles) for name in transformer_devices(False) + transformer_devices(True)}
    fits = {name: result.fit for name, result in results.items()}
    write(DOCS / "network-accuracy.md", accuracy_page(ledger, fits, transfers(results), from_sheets))
