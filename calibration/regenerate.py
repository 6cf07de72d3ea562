"""Runs the recipes of order.toml, then rewrites the fitted presets, the profile `tuned` and docs/accuracy.md.

    PERFMODEL_REFERENCE=FOLDER python calibration/regenerate.py [STEP...]

The folder holds the measurement tables, which are other people's and not part of this repository. A step is a recipe, a
chip of more_chips.py, `tuned` or `write`. Each keeps its result in build/, so some can be run again without the others.
"""

import itertools
import os
import pickle
import re
import sys
import tomllib
from pathlib import Path

import jax
import more_chips
import tomlkit
from accuracy_page import accuracy_page
from budget_tables import with_budget
from convolution_table import write_convolutions
from left_out import leave_each_out
from trace_files import write_traces

import perfmodel as pm
from perfmodel.chips.origin import Figure, Profile
from perfmodel.chips.sheets.population import with_population
from perfmodel.cli import compile_cache
from perfmodel.errors import refuse_unknown
from perfmodel.formats.atomic import replacing
from perfmodel.formats.chips.chip_writer import chip_text, profile_table
from perfmodel.formats.documents import FORMAT_VERSION
from perfmodel.report.fit_plot import plot_validation
from perfmodel.report.terminal import progress_bar
from perfmodel.studies.fitting.recipe import Recipe
from perfmodel.studies.fitting.recipe_file import load_recipe
from perfmodel.studies.fitting.run import Calibration, run_recipe

HERE = Path(__file__).parent
BUILD = HERE / "build"
CHIPS, DOCS = HERE.parent / "perfmodel" / "chips", HERE.parent / "docs"
PRESETS = (
    "rebel100",
    "h200",
    "b200",
    "blackhole",
    "wormhole",
    "rx5700xt",
    "rx6900xt",
    "rx7900xtx",
    "vega64",
    "w6600",
)
GENERATED = "# Written by calibration/{script} from calibration/{source}. Edit that, not this.\n"


def write(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def run(label: str, recipe: Recipe) -> Calibration:
    with progress_bar() as progress:
        result = run_recipe(recipe, progress)
    if result.status == "not_converged":
        raise SystemExit(f"{label} did not converge. No preset was changed.")
    if not result.converged:
        print(f"{label}: {result.status}. {' '.join(result.notes)}")
    for name, out in recipe.outputs.items():
        result.save(out, name)
    for table in result.tables:
        errors = f"{table.median_error_pct:.1f} / {table.p90_error_pct:.1f}"
        print(f"{label}: {table.workload} on {table.chip}: {errors}", flush=True)
    return result


def run_step(step: str, reference: Path) -> None:
    """Its results go to build/results/, by their labels."""
    results: dict[str, Calibration] = {}
    if step in more_chips.SOURCES:
        chip = more_chips.starting_chip(step)
        for name in more_chips.RECIPES:
            if recipe := more_chips.recipe_for(step, chip, name, reference):
                chip = results.setdefault(f"{name} ({step})", run(f"{name} ({step})", load_recipe(recipe))).chip
        write(BUILD / "more" / f"{step}.toml", chip_text(chip))
    else:
        if step == "gemm":
            for name in more_chips.STARTS:
                write(BUILD / "start" / f"{name}.toml", chip_text(more_chips.starting_chip(name)))
        results[step] = run(step, load_recipe(HERE / "recipes" / f"{step}.toml"))
    with replacing(BUILD / "results" / f"{step}.pickle") as temporary:
        temporary.write_bytes(pickle.dumps(results))


def preset_text(name: str, chip: pm.Chip, script: str = "regenerate.py") -> str:
    """The comment that opens the chip's own file, which lists its sources, opens the preset too."""
    start = more_chips.SOURCES[name].start if name in more_chips.SOURCES else f"{name}.toml"
    from_file = start.endswith(".toml") and (HERE / "chips" / f"{name}.toml").exists()
    source = f"{'chips' if from_file else 'sheets'}/{name}.toml"
    lines = (HERE / source).read_text().splitlines(keepends=True)
    sources = "".join(itertools.takewhile(lambda line: line.startswith("#"), lines))
    head = GENERATED.format(script=script, source=source)
    return head + sources + with_priors_noted(chip_text(chip if chip.power else with_budget(name, chip)))


def with_priors_noted(text: str) -> str:
    """The starting files give a bare range to each term that is meant to be fitted. Not every chip has rows for it."""
    return re.sub(r'(source = "assumed", range = \[[^]]*\])}', r'\1, note = "a prior that no fit moved"}', text)


def tuned_text(h200: pm.Chip) -> str:
    template, figures = tomllib.loads((HERE / "tuned.toml").read_text()), {}
    for name, entry in template["software"].items():
        value = entry["value"] if "value" in entry else float(f"{getattr(h200.software, name):.3g}")
        low, high = entry["range"]
        note = entry.get("note", "as in the h200 preset")
        figures[f"software.{name}"] = Figure(value, "assumed", (min(low, value), max(high, value)), note)
    table = profile_table(Profile("tuned", template["description"], figures))
    document = {"format_version": FORMAT_VERSION, "description": table.pop("description"), "software": table}
    return GENERATED.format(script="regenerate.py", source="tuned.toml") + tomlkit.dumps(document)


def main() -> None:
    compile_cache.enable()
    if not (reference := os.environ.get("PERFMODEL_REFERENCE")):
        sys.exit("Set PERFMODEL_REFERENCE to the folder of the measurement tables.")
    steps = tomllib.loads((HERE / "order.toml").read_text())["steps"]
    refuse_unknown("step", sys.argv[1:], [*steps, "write"])
    write_traces(Path(reference), BUILD / "traces")
    write_convolutions(Path(reference), BUILD / "convolution_tuning.csv")
    for step in sys.argv[1:] or [*steps, "write"]:
        if step == "write":
            write_all([each for each in steps if each != "tuned"], Path(reference))
        elif step == "tuned":
            write(CHIPS / "profiles" / "tuned.toml", tuned_text(pm.load_chip(BUILD / "collectives" / "h200.toml")))
        else:
            run_step(step, Path(reference))
        jax.clear_caches()


def write_all(steps: list[str], reference: Path) -> None:
    results: dict[str, Calibration] = {}
    for step in steps:
        results |= pickle.loads((BUILD / "results" / f"{step}.pickle").read_bytes())
    chips = {name: chip for result in results.values() for name, chip in result.chips.items()}
    measured = {name: chips[name] for name in (*more_chips.STARTS, *more_chips.SOURCES)}
    chips |= {name: with_population(measured[name], list(measured.values())) for name in measured}
    for name in (*PRESETS, *more_chips.SOURCES):
        chip = chips.get(name) or pm.load_chip(HERE / "chips" / f"{name}.toml")
        write(CHIPS / "presets" / f"{name}.toml", preset_text(name, chip))
    write(DOCS / "accuracy.md", accuracy_page(results, leave_each_out(measured, reference), reference))
    plot_validation(results["gemm"].tables[0], DOCS / "figures" / "accuracy.png")


if __name__ == "__main__":
    try:
        main()
    except pm.InputError as error:
        sys.exit(str(error))
