"""Reads a study: a chip, its workloads, the parameters to vary and the goal."""

import dataclasses
import itertools
import math
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax

from perfmodel.core.errors import InputError, all_faults, located, quoted, refuse_unknown
from perfmodel.core.fields import Choice, Quantity, Spec, specs
from perfmodel.formats.arguments import arguments_to_rebuild, as_plain, build_workload, read_arguments, workload_kind
from perfmodel.formats.chips.chip_file import load_chip_from
from perfmodel.formats.documents import PathLike, as_table, dotted, find, read_toml, shipped
from perfmodel.formats.migrations import migrate, retired_in, with_retired
from perfmodel.formats.values import SEED, read_value, read_values
from perfmodel.hardware.chip import PARAMETERS, Chip
from perfmodel.operators.program import Workload
from perfmodel.studies.designs.derive_table import Derivation, in_order, read_derivations
from perfmodel.studies.designs.goal_table import read_goal
from perfmodel.studies.designs.space import WORKLOAD_PREFIX, some_values
from perfmodel.studies.designs.study import VERDICTS, Job, Study, Variant, own_arguments
from perfmodel.studies.designs.study_axes import Varied, read_axes

EXAMPLE_STUDIES = shipped(Path(__file__).parents[2] / "studies" / "examples")
MOST_VARIANTS = 256
MOST_WORKLOADS = 64
KEEP = Choice("what to keep", ("all", "front"))

_KEYS = ("chip", "software", "set", "workload", "workloads", "vary", "derive", "sample", "goal", "keep")
_SAMPLE = {"points": Quantity("count", "designs", 1, 2**31), "seed": SEED}
_WEIGHT = Quantity("size", "weight", 1e-12, 1e12)


class _Entry(NamedTuple):
    kind: type[Workload]
    arguments: dict[str, Any]
    label: str
    weight: float

    @property
    def known(self) -> dict[str, Spec | None]:
        return {**dict.fromkeys(read_arguments(self.kind)), **specs(self.kind)}

    @property
    def table(self) -> dict[str, Any]:
        return {"name": self.kind.name, "label": self.label, "weight": self.weight} | as_plain(self.arguments)


def load_study(
    study: PathLike | Mapping[str, Any],
    *,
    chip: Chip | None = None,
    software: PathLike | None = None,
    changes: Mapping[str, Any] | None = None,
    sample: Mapping[str, Any] | None = None,
    keep: str | None = None,
    beside: Path = Path(),
) -> Study:
    """The keyword arguments override the study's own `chip`, `software` and `keep`, and entries of its tables.

    Paths start from the study file's folder, or for a dict from `beside`.
    """
    if isinstance(study, Mapping):
        place, document = "study", dict(study)
    else:
        path = find("study", study, EXAMPLE_STUDIES)
        place, beside, document = str(path), path.parent, read_toml(path)
    with located(place):
        migrate("study", document)
        retired = retired_in(document)
        document |= {} if chip is None else {"chip": chip}
        if software is not None and os.path.isfile(software):  # noqa: PTH113 (Path.is_file raises for a long name)
            software = Path(software).absolute()
        with all_faults() as check:
            with check():
                refuse_unknown("key", document, _KEYS)
            if "workloads" in document:
                if "workload" in document:
                    raise InputError("has both [workload] and [[workloads]]. Keep one.")
                document["workload"] = document["workloads"]
            if missing := [key for key in ("chip", "workload", "vary") if not document.get(key)]:
                raise InputError(f"lacks {', '.join(missing)}. A study needs a chip, a [workload] and a [vary] table.")
            with check():
                software = document.get("software") if software is None else software
                loaded = with_retired(load_chip_from(beside, document["chip"], software), retired)
            with check():
                given = dotted(as_table("[set]", document.get("set", {}))) | dict(changes or {})
                fixed = read_values(given, PARAMETERS, "parameter")
            with check():
                sampling = _sample(as_table("[sample]", document.get("sample", {})) | dict(sample or {}))
            with check():
                kept = KEEP.checked("keep", keep or document.get("keep", "all"))
            entries = _entries(document["workload"])
            varied = read_axes(document["vary"], _variable(entries))
        if both := fixed.keys() & {*varied.axes, *varied.choices}:
            raise InputError(f"{min(both)} is both set and varied. Keep one.")
        derived = read_derivations(document.get("derive", {}), _variable(entries), {*fixed, *varied.axes})
        variants = _variants(loaded := loaded.replace(fixed), entries, varied, derived, beside)
        numbers = variants[0].parameters(dict.fromkeys([*varied.axes, *derived], 1.0))
        _refuse_unstated(derived, numbers)
        metrics = _metrics(variants, varied)
        work = entries[0].kind.name if len(entries) == 1 else "these workloads together"
        goal, formulas = read_goal(as_table("[goal]", document.get("goal", {})), metrics, numbers, work)
        variants = tuple(dataclasses.replace(each, formulas=formulas) for each in variants)
        metrics += tuple(text for text in formulas if text not in varied.axes)
        tables = tuple(each.table for each in entries)
        return Study(loaded, variants, varied.axes, goal, metrics, varied.steps, sampling, kept, place, tables, beside)


def _refuse_unstated(derived: Mapping[str, Derivation], numbers: Collection[str]) -> None:
    for path, (expression, _) in derived.items():
        if lacking := [name for name in expression.names if name not in numbers]:
            raise InputError(f"[derive]: {path} needs {lacking[0]}, which has no value here. Set or vary it.")


def _variable(entries: list[_Entry]) -> dict[str, Spec | None]:
    """Every path that [vary] may name."""
    known = dict[str, Spec | None](PARAMETERS)
    for entry in entries:
        prefixes = [WORKLOAD_PREFIX, f"{WORKLOAD_PREFIX}{entry.label}."][: len(entries)]
        known |= {prefix + name: spec for prefix in prefixes for name, spec in entry.known.items()}
    return known


def _entries(listed: object) -> list[_Entry]:
    tables = listed if isinstance(listed, list | tuple) else [listed]
    if len(tables) > MOST_WORKLOADS:
        raise InputError(f"has {len(tables)} workloads, and the limit is {MOST_WORKLOADS}.")
    entries: list[_Entry] = []
    for number, table in enumerate(tables, 1):
        arguments = as_table("[workload]", {"name": table} if isinstance(table, Workload) else table)
        if isinstance(work := arguments.get("name"), Workload):
            arguments = arguments_to_rebuild(work) | arguments
        if "name" not in arguments:
            raise InputError('[workload] lacks a name, such as name = "llm-step".')
        kind, label = workload_kind(arguments.pop("name")), arguments.pop("label", f"w{number}")
        if not (isinstance(label, str) and re.fullmatch(r"[\w-]{1,64}", label)) or label in (
            each.label for each in entries
        ):
            raise InputError(f"label {quoted(label)} must be a word that no other workload has.")
        entries.append(_Entry(kind, arguments, label, read_value("weight", arguments.pop("weight", 1), _WEIGHT)))
    return entries


def _sample(sampling: Mapping[str, Any]) -> tuple[int, int] | None:
    with located("[sample]"):
        refuse_unknown("key", sampling, _SAMPLE)
        if sampling and "points" not in sampling:
            raise InputError("a seed needs a number of points. Give points, or --samples.")
        numbers = {key: int(read_value(key, value, _SAMPLE[key])) for key, value in sampling.items()}
    return (numbers["points"], numbers.get("seed", 0)) if numbers else None


def _variants(
    chip: Chip, entries: list[_Entry], varied: Varied, derived: Mapping[str, Derivation], beside: Path
) -> tuple[Variant, ...]:
    """A varied or derived argument need not be given as well. Points at which they conflict get `fits` false."""
    if (count := math.prod(map(len, varied.choices.values()))) > MOST_VARIANTS:
        raise InputError(
            f"[vary]: the choices make {count:,} combinations, each compiled apart. The limit is {MOST_VARIANTS}."
        )
    firsts, variants = {path: some_values(axis)[0] for path, axis in varied.axes.items()}, []
    with located("[vary]"):
        chip.replace({path: max(some_values(axis)) for path, axis in varied.axes.items() if path in PARAMETERS})
    firsts |= {path: min(max(spec.low, 1), spec.high) for path, (_, spec) in derived.items()}
    with located("[derive]"):
        chip.replace({path: firsts[path] for path in derived if path in PARAMETERS})
    for values in itertools.product(*varied.choices.values()):
        choices, jobs = dict(zip(varied.choices, values, strict=True)), []
        for entry in entries:
            numbers, chosen = (own_arguments(each, entry.label, entry.known) for each in (firsts, choices))
            work = build_workload(entry.kind.name, numbers | entry.arguments | chosen, beside, check=not numbers)
            jobs.append(Job(work, entry.label, entry.weight))
        own = chip.replace({path: value for path, value in choices.items() if path in PARAMETERS})
        ordered = in_order(derived, _following(jobs, derived))
        variants.append(Variant(own, tuple(jobs), {path: str(value) for path, value in choices.items()}, ordered))
    return tuple(variants)


def _following(jobs: list[Job], paths: Collection[str]) -> dict[str, list[str]]:
    """The paths of the defaults that follow some of `paths`, each with those that it follows."""
    return {
        prefix + name: sorted(followed)
        for job in reversed(jobs if paths else [])
        for name, followed in job.following(paths).items()
        for prefix in (WORKLOAD_PREFIX, f"{WORKLOAD_PREFIX}{job.label}.")
    }


def _metrics(variants: tuple[Variant, ...], varied: Varied) -> tuple[str, ...]:
    point, derived = dict.fromkeys(varied.axes, 1.0), variants[0].derived
    each = [sorted(jax.eval_shape(variant.outcome, point)) for variant in variants]
    shared = (name for name in each[0] if name not in VERDICTS and all(name in names for names in each))
    return tuple(sorted(shared, key=lambda name: (name != "time_s", name in derived)))
