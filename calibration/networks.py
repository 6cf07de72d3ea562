"""Fits the software that runs whole networks, and writes its profiles, three presets and docs/network-accuracy.md.

    pip install -e ".[torch]" transformers && pip install --no-deps timm==1.0.22
    PERFMODEL_REFERENCE=FOLDER python calibration/networks.py [STEP...]

Run it after regenerate.py, as it starts from the presets. The steps are `tables`, which exports the models, the fits
of `FITS`, and `write`. Each keeps its result in build/networks/.
"""

import dataclasses
import gc
import json
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import tomlkit
from budget_tables import with_budget
from csv_rows import read_rows
from network_accuracy_page import Transfer, accuracy_page
from network_chips import free_terms, from_sheet, prior_profile, with_profiles
from regenerate import CHIPS, DOCS, HERE, preset_text, run, write

import perfmodel as pm
from perfmodel.chips.chip import origin_of
from perfmodel.chips.origin import Profile
from perfmodel.cli import compile_cache
from perfmodel.errors import refuse_unknown
from perfmodel.formats.chips.chip_writer import profile_table
from perfmodel.formats.documents import FORMAT_VERSION
from perfmodel.studies.fitting.recipe_file import load_recipe
from perfmodel.studies.fitting.run import Calibration

BUILD = HERE / "build" / "networks"
REFERENCE = Path(os.environ.get("PERFMODEL_REFERENCE", ""))
VISION, TRANSFORMERS = str(BUILD / "vision.csv"), str(BUILD / "transformers.csv")
EAGER, COMPILED, MAX_Q = "torch-eager", "torch-compile", "rtx_pro6000_maxq"
IN_TRAINING = ("convolution_gradient_efficiency", "channel_element_ops")
FP32 = "relative_32bit_efficiency"
SETTINGS = {"starts": 1, "folds": 4}
OBJECTS_BETWEEN_COLLECTIONS = 500_000
"""Hundreds of graphs stay in memory, and each collection walks through them."""


def chip_of(name: str, *profiles: Profile) -> pm.Chip:
    return with_profiles(from_sheet(name, REFERENCE, BUILD), *profiles or map(prior_profile, (EAGER, COMPILED)))


def vision_rows(chip: str, framework: str, phase: str = "inference") -> dict[str, Any]:
    where = [f"device={chip}", f"framework={framework}", f"phase={phase}"]
    return {"chip": chip, "workload": "graph", "file": VISION, "where": where, "hold_out": "family"}


def result_of(step: str) -> Calibration:
    return pickle.loads((BUILD / f"{step}.pickle").read_bytes())


def fitted_profile(step: str, name: str) -> Profile:
    chips = result_of(step).chips.values()
    return next(origin_of(chip).own_profiles[name] for chip in chips if name in origin_of(chip).own_profiles)


def rtx4090() -> dict[str, Any]:
    free = [*free_terms(EAGER, FP32, *IN_TRAINING), "software.host_operator_us", "dram.turnaround_loss"]
    tables = [vision_rows("rtx4090", framework) for framework in (EAGER, COMPILED)]
    return SETTINGS | {"chips": {"rtx4090": {"start": chip_of("rtx4090"), "free": free}}, "tables": tables}


def rtx3090() -> dict[str, Any]:
    chip = {
        "start": chip_of("rtx3090", prior_profile(EAGER)),
        "free": [*free_terms(EAGER, FP32), "dram.turnaround_loss"],
    }
    tables = [vision_rows("rtx3090", EAGER, phase) for phase in ("inference", "training")]
    return SETTINGS | {"chips": {"rtx3090": chip}, "tables": tables}


def any_gpu() -> dict[str, Any]:
    """One set of terms for all three cards, on the hardware that `new` makes of their sheets."""
    tables = [vision_rows(chip, framework) for chip in ("rtx4090", MAX_Q) for framework in (EAGER, COMPILED)]
    tables += [vision_rows("rtx3090", EAGER, phase) for phase in ("inference", "training")]
    chips = {name: {"start": chip_of(name)} for name in ("rtx4090", "rtx3090", MAX_Q)}
    shared = [{"free": [*free_terms(EAGER, FP32), "software.host_operator_us"]}]
    return SETTINGS | {"folds": 0, "shared": shared, "chips": chips, "tables": tables}


def transformer_devices(seen_by_neusight: bool) -> list[str]:
    rows = read_rows(Path(TRANSFORMERS))
    return list(
        dict.fromkeys(row["device"] for row in rows if (row["peer_trained_on_device"] == "1") == seen_by_neusight)
    )


def fp32() -> dict[str, Any]:
    """One term, on GPUs that NeuSight was trained on, so that both meet the same unseen ones. AMD's library differs."""
    names = [name for name in transformer_devices(True) if not name.startswith("mi")]
    chips = {name: {"start": chip_of(name, fitted_profile("any-gpu", EAGER))} for name in names}
    tables = [
        {"chip": name, "workload": "graph", "file": TRANSFORMERS, "where": [f"device={name}", f"framework={EAGER}"]}
        for name in chips
    ]
    return SETTINGS | {"folds": 0, "shared": [{"free": [f"software.{FP32}"]}], "chips": chips, "tables": tables}


def cudnn() -> dict[str, Any]:
    chips = {name: {"start": chip_of(name, prior_profile("cudnn"))} for name in ("v100_sxm2", "t4")}
    file = str(REFERENCE / "networks" / "convolutions.csv")
    tables = [
        {"chip": name, "workload": "conv", "file": file, "where": [f"device={name}", f"dtype={dtype}"]}
        for name in chips
        for dtype in ("fp16", "fp32")
    ]
    unused = ("attention", "softmax", "element", "relayout", "direct")
    free = [path for path in free_terms("cudnn") if not any(word in path for word in unused)]
    return SETTINGS | {"starts": 3, "shared": [{"free": free}], "chips": chips, "tables": tables}


def atom() -> dict[str, Any]:
    start = with_budget("atom", pm.load_chip(HERE / "chips" / "atom.toml"))
    start = with_profiles(start, prior_profile("rbln-sdk"), default=False)
    table = {"workload": "graph", "file": str(BUILD / "atom.csv"), "software": "rbln-sdk", "hold_out": "model,scenario"}
    chip = {"start": start, "free": free_terms("rbln-sdk"), "keep_defaults": True}
    return SETTINGS | {"chips": {"atom": chip}, "tables": [table]}


FITS: dict[str, Callable[[], dict[str, Any]]] = {
    "rtx4090": rtx4090, "rtx3090": rtx3090, "any-gpu": any_gpu, "fp32": fp32, "cudnn": cudnn, "atom": atom,
}  # fmt: skip


def write_tables() -> None:
    from transformer_tables import write_atom_table, write_transformer_table
    from vision_tables import write_vision_table

    left_out = {"transformer_steps.csv": write_transformer_table(REFERENCE, Path(TRANSFORMERS))}
    write_atom_table(REFERENCE, BUILD / "atom.csv")
    left_out["vision_models.csv"] = write_vision_table(REFERENCE, Path(VISION))
    write(BUILD / "left_out.json", json.dumps(left_out))


def general_profile(name: str) -> Profile:
    """On another chip, a fitted term is an assumption with the prior's range. The compiler borrows what only eager
    rows show.
    """
    fitted, prior = fitted_profile("cudnn" if name == "cudnn" else "any-gpu", name), prior_profile(name)
    figures = dict(fitted.figures)
    if name != "cudnn":
        figures |= {
            f"software.{term}": fitted_profile("any-gpu", EAGER).figures[f"software.{term}"] for term in IN_TRAINING
        }
        figures[f"software.{FP32}"] = fitted_profile("fp32", EAGER).figures[f"software.{FP32}"]
    for path, figure in figures.items():
        if figure.source == "fitted":
            ends, note = [*(prior.figures[path].range or ()), float(figure.value)], figure.note.partition(" to ")[0]
            figures[path] = dataclasses.replace(
                figure, source="assumed", range=(min(ends), max(ends)), note=f"as {note}"
            )
    return Profile(name, fitted.description, figures)


def transfers() -> list[Transfer]:
    """Each card from its data sheet, under a profile that was fitted on another card alone."""
    cases = [("rtx3090", "rtx4090", EAGER), ("rtx4090", "rtx3090", EAGER)]
    cases += [(MAX_Q, "rtx4090", framework) for framework in (EAGER, COMPILED)]
    found = []
    for name, source, framework in cases:
        chip, rows = chip_of(name, fitted_profile(source, framework)), vision_rows(name, framework)
        found.append(Transfer(source, pm.validate(chip, "graph", VISION, where=rows["where"])))
    return found


def write_all() -> None:
    profiles = {name: general_profile(name) for name in (EAGER, COMPILED, "cudnn")}
    for name, profile in profiles.items():
        table = profile_table(profile)
        document = {"format_version": FORMAT_VERSION, "description": table.pop("description"), "software": table}
        head = "# Written by calibration/networks.py from calibration/network_software.toml. Edit that, not this.\n"
        write(CHIPS / "profiles" / f"{name}.toml", head + tomlkit.dumps(document))
    for name in ("rtx3090", "rtx4090", "atom"):
        write(CHIPS / "presets" / f"{name}.toml", preset_text(name, result_of(name).chip, "networks.py"))
    unseen = {
        name: pm.validate(chip_of(name, *profiles.values()), "graph", TRANSFORMERS, where=[f"device={name}"])
        for name in transformer_devices(False) + transformer_devices(True)
    }
    page = accuracy_page({step: result_of(step) for step in FITS}, transfers(), unseen, BUILD)
    write(DOCS / "network-accuracy.md", page)


def main() -> None:
    compile_cache.enable()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    if not (REFERENCE / "networks").is_dir():
        sys.exit("Set PERFMODEL_REFERENCE to the folder of the measurement tables.")
    BUILD.mkdir(parents=True, exist_ok=True)
    refuse_unknown("step", sys.argv[1:], steps := ["tables", *FITS, "write"])
    for step in sys.argv[1:] or steps:
        if step in FITS:
            (BUILD / f"{step}.pickle").write_bytes(pickle.dumps(run(step, load_recipe(FITS[step]()))))
        else:
            write_tables() if step == "tables" else write_all()
        jax.clear_caches()


if __name__ == "__main__":
    try:
        main()
    except pm.InputError as error:
        sys.exit(str(error))
