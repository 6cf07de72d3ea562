"""What `list` and `show` say, as JSON values and as tables."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from perfmodel.core.fields import Choice, plain_number, specs
from perfmodel.core.fit_record import refit_advice
from perfmodel.core.retired_terms import RETIRED
from perfmodel.core.sourced_value import LEFT_OUT
from perfmodel.formats.arguments import read_arguments, required_arguments
from perfmodel.formats.chips.chip_file import CHIP_PRESETS, load_chip
from perfmodel.formats.chips.profile_file import SOFTWARE_PROFILES, find_profile
from perfmodel.formats.documents import FORMAT_VERSION
from perfmodel.hardware.buildability import unbuildable
from perfmodel.hardware.chip import PARAMETERS, Chip, figures_of, origin_of
from perfmodel.hardware.design_choices import DESIGN_CHOICES, PROPERTIES
from perfmodel.hardware.standards import outside_standards
from perfmodel.hardware.totals import totals_on_host
from perfmodel.operators.program import Workload
from perfmodel.report import units
from perfmodel.report.terminal import console, print_notes, print_table
from perfmodel.software.terms import WORK_KINDS
from perfmodel.studies.designs.study_file import EXAMPLE_STUDIES
from perfmodel.workloads import WORKLOADS
from perfmodel.workloads.llm.presets import MODELS


def catalogue() -> dict[str, Any]:
    origins = {name: origin_of(load_chip(name)) for name in CHIP_PRESETS}
    software: dict[str, Any] = {
        name: {"description": find_profile(name, {}).description, "chips": list(origins)} for name in SOFTWARE_PROFILES
    }
    for chip, origin in origins.items():
        for name, profile in origin.own_profiles.items():
            chips = software.setdefault(name, {"description": profile.description, "chips": []})["chips"]
            chips += [chip] * (chip not in chips)
    return {
        "format_version": FORMAT_VERSION,
        "chips": {name: {"description": origin.description} for name, origin in origins.items()},
        "software": software,
        "workloads": {name: _describe_workload(kind) for name, kind in WORKLOADS.items()},
        "models": {name: {"model_parameters": model.parameters} for name, model in MODELS.items()},
        "studies": {name: {"path": str(path)} for name, path in EXAMPLE_STUDIES.items()},
    }


def _describe_workload(kind: type[Workload]) -> dict[str, Any]:
    defaults = {field.name: field.default for field in dataclasses.fields(kind)}
    known, needed = specs(kind), required_arguments(kind)
    arguments: dict[str, dict[str, Any]] = {name: {"required": True} for name in needed}
    arguments |= {name: {"required": False, "default": None} for name in read_arguments(kind) if name not in needed}
    for name, spec in known.items():
        entry = arguments.setdefault(name, {"required": False, "default": defaults[name]})
        entry["meaning"] = spec.noun
        if isinstance(spec, Choice) and spec.options:
            entry["options"] = list(spec.options)
    return {"description": (kind.__doc__ or kind.name).splitlines()[0], "arguments": arguments}


def print_catalogue(listed: Mapping[str, Any]) -> None:
    out = console()
    print_table(out, ("Chip", ""), ((name, entry["description"]) for name, entry in listed["chips"].items()))
    profiles = (
        (name, "any" if name in SOFTWARE_PROFILES else ", ".join(entry["chips"]), entry["description"])
        for name, entry in listed["software"].items()
    )
    print_table(out, ("Software profile", "Chips", ""), profiles)
    workloads = (
        (name, f"{entry['description']}\n{' '.join(_usage(*each) for each in entry['arguments'].items())}")
        for name, entry in listed["workloads"].items()
    )
    print_table(out, ("Workload", "Arguments, with [optional=default]"), workloads)
    models = ((name, units.number(entry["model_parameters"])) for name, entry in listed["models"].items())
    print_table(out, ("Model (or the path of a config.json)", "Parameters"), models, " r")
    print_table(out, ("Example study", "File"), ((name, entry["path"]) for name, entry in listed["studies"].items()))


def _usage(name: str, argument: Mapping[str, Any]) -> str:
    if argument["required"]:
        return f"{name}=..."
    options = argument.get("options", [])
    default = "|".join(options) if len(options) == 2 else argument["default"]
    return f"[{name}={'...' if default is None else default}]"


def chip_sheet(chip: Chip) -> dict[str, Any]:
    origin = origin_of(chip)
    parameters, choices = {}, {}
    found = {name: plain_number(value) for name, value in totals_on_host(chip).items()}
    for path, figure in figures_of(chip).items():
        spec = PARAMETERS[path]
        entry: dict[str, Any] = {"value": figure.value, "source": figure.source, "note": figure.note}
        if path in DESIGN_CHOICES or path in PROPERTIES:
            entry |= {"design_choice": path in DESIGN_CHOICES, "property_of": PROPERTIES.get(path)}
        if isinstance(spec, Choice):
            choices[path] = entry | {"options": list(spec.options)}
        else:
            plausible = figure.range or (figure.value, figure.value)
            parameters[path] = entry | {"range": list(plausible), "bounds": [spec.low, spec.high]}
    return {
        "format_version": FORMAT_VERSION,
        "chip": origin.name,
        "description": origin.description,
        "software": origin.software(),
        "profiles": {kind: origin.software(kind) for kind in WORK_KINDS},
        "totals": found,
        "parameters": parameters,
        "choices": choices,
        "retired": {
            name: {"entry": entry, "replaced_by": RETIRED[name.partition("@")[0]].replacement}
            for name, entry in origin.retired.items()
        },
        "measurements": [
            {key: value for key, value in vars(table).items() if key not in ("scatter_by", "tested")}
            for fit in origin.fits
            for table in fit.tables
        ],
        "notes": refit_advice(origin.name, origin.fits)
        + origin_of(chip).retired_notes
        + outside_standards(chip)
        + unbuildable(chip),
    }


def print_chip_sheet(sheet: Mapping[str, Any]) -> None:
    out = console()
    out.print(": ".join(filter(None, (sheet["chip"], sheet["description"]))), style="bold")
    kinds = {
        name: [kind for kind in WORK_KINDS if sheet["profiles"][kind] == name] for name in sheet["profiles"].values()
    }
    out.print("Software profiles: " + "; ".join(f"{name} for {', '.join(each)}" for name, each in kinds.items()))
    totals = ((name, units.number(value)) for name, value in sheet["totals"].items())
    print_table(out, ("Total (d2d: one link, each way)", "Value"), totals, " r")
    entries = sheet["parameters"] | sheet["choices"]
    rows = (
        (path, _value(entry["value"]), _alternatives(entry), entry["source"], entry["note"])
        for path in PARAMETERS
        if (entry := entries.get(path)) and entry["note"] != LEFT_OUT
    )
    print_table(out, ("Parameter (per die)", "Value", "Range", "Source", "Basis"), rows, " r")
    if left_out := [path for path, entry in entries.items() if entry["note"] == LEFT_OUT]:
        out.print(f"\nLeft out of the profiles, so that they add no cost: {', '.join(left_out)}")
    measured = [
        (
            " ".join([each["table"], *each["where"]]), each["chip"], each["workload"], units.number(each["rows"]),
            units.errors(each) + " (fitted)" * (not each["held_out"]), units.errors(each, "roofline_"),
        )
        for each in sheet["measurements"]
    ]  # fmt: skip
    if measured:
        headers = ("Fitted to", "Chip", "Workload", "Rows", "Held-out error, %: median / p90", "Roofline's")
        print_table(out, headers, measured, "   rrr")
    print_notes(out, sheet["notes"])


def _value(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def _alternatives(entry: Mapping[str, Any]) -> str:
    if "options" in entry:
        return ", ".join(entry["options"])
    low, high = entry["range"]
    return f"{low:g}" if low == high else f"{low:g} to {high:g}"
