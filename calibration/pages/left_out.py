"""Leave one chip out: each is made from its data sheet and libraries fitted without it, and meets its rows."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import more_chips
import numpy as np
from folders import reference
from libraries.files import write_architecture_fits
from libraries.members import Chips
from libraries.population import PopulationFit, hardware_variation, with_effects
from libraries.priors import prior_library

import perfmodel as pm
from pages.layers import PHASES, Results, kernels_of, layer_times, speed_ups
from pages.table_rows import beside_the_roofline, row
from perfmodel.formats.chips.new_chip import with_libraries
from perfmodel.hardware.chip import origin_of
from perfmodel.hardware.chip_distance import FARTHEST_GENERATION, FARTHEST_SIBLING, distance_between, relation
from perfmodel.report import units
from perfmodel.studies.validation.errors_by_row import RESULT_COLUMNS, Validation

KERNELS = {
    "GEMM": ("gemm", "gemm", ["dtype=bf16,fp8"]),
    "Prefill": ("attention-prefill", "attention_prefill", []),
    "Decode": ("attention-decode", "attention_decode", []),
}
DISTANCES = (0.0, 0.05, 0.3, 1.0, 1.5)
"""From a measured chip: itself, the nearest and the usual sibling, the next generation, and another design."""
FEWEST_SHARED_ROWS = 30


class Scored(NamedTuple):
    case: str
    nearest: str
    relation: str
    kernel: str
    result: Validation
    shared_rows: int
    """Those whose shape was also measured on the nearest chip. The next two are for these, in percent."""
    scaled_errors: np.ndarray | None
    """Of the nearest chip's measured time, scaled by the ratio of the two rooflines."""
    ratio_errors: np.ndarray | None
    """Of the predicted ratio of the two chips' times."""


class _Case(NamedTuple):
    label: str
    name: str
    lane: int
    library: str
    others: dict[str, float]
    """The presets that ran its library and stay in the fit, with their distances."""


def left_out_figures(fit: PopulationFit, chips: Chips) -> dict[str, Any]:
    """Return the spread of the errors on chips that were left out, and the rows of the accuracy page's three tables."""
    cases = list(_cases(fit))
    spread = _spread(fit, cases)
    write_architecture_fits(hardware_variation(fit.effects_on("trtllm")), spread)
    scored = [each for case in cases for each in _scored(fit, chips, case)]
    results = {(each.case, each.kernel): each.result.columns for each in scored}
    single = {key: each for key, each in results.items() if key[0] in chips.presets}
    return {
        "spread": spread,
        "left_out": list(map(_left_out_row, scored)),
        "layers": list(_layer_rows(results)),
        "speed_ups": [_speed_up_row(single, phase) for phase in PHASES],
    }


def _preset(device: str) -> str:
    return device.removesuffix("_sxm")


def _cases(fit: PopulationFit) -> Iterator[_Case]:
    for lane, devices in enumerate(fit.population["left_out"], 1):
        own = next(each for each in fit.members if each.name == devices[0])
        others = (each for each in fit.members if each.library == own.library and each.name not in devices)
        label = _preset(own.name) + ", from the older chips" * (len(devices) > 1)
        yield _Case(
            label,
            own.name,
            lane,
            own.library,
            {_preset(each.name): distance_between(own.traits, each.traits) for each in others},
        )


def _spread(fit: PopulationFit, cases: Sequence[_Case]) -> dict[str, list[float]]:
    """Return the half-width, in ln time, that holds nine in ten rows at each distance. Each table counts alike.

    Only chips whose library was measured on several others count: the rest show how libraries differ, not chips.
    """
    by_relation: list[list[np.ndarray]] = [[], [], []]
    for case in (case for case in cases if len(case.others) > 1):
        errors = np.abs(fit.solution.compared.log_ratio[case.lane])
        place = np.searchsorted([FARTHEST_SIBLING, FARTHEST_GENERATION], min(case.others.values()))
        for table in np.unique(fit.table[rows := (fit.groups == case.name) & fit.runnable]):
            by_relation[place].append(np.percentile(errors[rows & (fit.table == table)], np.arange(0.5, 100)))
    sibling, generation, other = (
        np.maximum.accumulate([np.percentile(each, 90) for each in by_relation]).round(3).tolist()
    )
    return {"distances": list(DISTANCES), "half_widths": [0, sibling, sibling, generation, other]}


def left_out_chip(fit: PopulationFit, chips: Chips, label: str) -> pm.Chip:
    """Return a chip as its data sheet gives it, with what was fitted to the other chips alone."""
    case = next(each for each in _cases(fit) if each.label == label)
    effects = fit.effects_on(case.library, case.lane)
    library = dataclasses.replace(with_effects(prior_library(case.library), effects), measured_on=tuple(case.others))
    chip = Chips(chips.presets, hardware_variation(effects)).from_sheet(case.name, "chips")
    return with_libraries(chip, [library], lambda preset: origin_of(chips.presets[preset]).fits)


def _scored(fit: PopulationFit, chips: Chips, case: _Case) -> Iterator[Scored]:
    chip, name = left_out_chip(fit, chips, case.label), _preset(case.name)
    nearest = min(case.others, key=case.others.__getitem__, default="")
    for kernel in KERNELS:
        if (result := _validated(chip, name, kernel, reference())) is not None:
            other = _own_result(chips, nearest, kernel) if nearest else None
            yield Scored(
                case.label,
                nearest,
                relation(case.others[nearest]) if nearest else "",
                kernel,
                result,
                *_against(result, other),
            )


@functools.cache
def _own_result(chips: Chips, name: str, kernel: str) -> Validation | None:
    return _validated(chips.presets[name], name, kernel, reference())


def _validated(chip: pm.Chip, name: str, kernel: str, reference: Path) -> Validation | None:
    workload, stem, where = KERNELS[kernel]
    device = more_chips.SOURCES[name].device if name in more_chips.SOURCES else f"{name}_sxm"
    path = reference / ("chips" if name in more_chips.SOURCES else "workloads") / f"{stem}.csv"
    if f"\n{device}," not in path.read_text():
        return None
    return pm.validate(chip, workload, path, where=[f"device={device}", *where])


def _against(own: Validation, other: Validation | None) -> tuple[int, np.ndarray | None, np.ndarray | None]:
    def places(result: Validation) -> dict[tuple[object, ...], int]:
        inputs = sorted(set(result.columns) - set(RESULT_COLUMNS))
        return {shape: at for at, shape in enumerate(zip(*(result.columns[name] for name in inputs), strict=True))}

    if other is None:
        return 0, None, None
    theirs = places(other)
    pairs = [(at, theirs[shape]) for shape, at in places(own).items() if shape in theirs]
    if len(pairs) < FEWEST_SHARED_ROWS:
        return len(pairs), None, None
    here, there = np.array(pairs).T
    ratios = {name: own.columns[name][here] / other.columns[name][there] for name in RESULT_COLUMNS[1:-1]}
    scaled, predicted = (100 * np.abs(ratios[name] / ratios["measured"] - 1) for name in ("roofline", "predicted"))
    return len(pairs), scaled, predicted


def _left_out_row(scored: Scored) -> str:
    summary, shared = scored.result.summary(), (scored.scaled_errors, scored.ratio_errors)
    on_shared = (
        "" if each is None else " / ".join(f"{p:.1f}" for p in np.percentile(each, [50, 90])) for each in shared
    )
    return row(
        scored.case, f"{scored.nearest}, {scored.relation}" if scored.nearest else "none",
        scored.kernel, f"{scored.result.rows:,}",
        f"**{units.errors(summary)}**", units.errors(summary, "roofline_"), *on_shared,
        f"{scored.result.coverage_90:.0%}", f"{scored.result.interval_ratio:.2f}",
    )  # fmt: skip


def _layer_rows(results: Results) -> Iterator[str]:
    by_phase = [kernels_of(results, phase) for phase in PHASES]
    for case in by_phase[0]:
        times = (layer_times(each[case]) for each in by_phase)
        yield row(
            case, *(cell for each in times for cell in (("", "") if each is None else beside_the_roofline(each[0])))
        )


def _speed_up_row(results: Results, phase: str) -> str:
    pairs = list(speed_ups(kernels_of(results, phase)))
    logs = np.log(ratios := np.vstack(pairs))
    close = logs[(np.abs(logs[:, 0]) > np.log(1.1)) & (np.abs(logs[:, 0]) < np.log(1.5))]
    in_order = (close[:, 1:] * close[:, :1] > 0).mean(axis=0)
    return row(phase, str(len(pairs)), *beside_the_roofline(ratios), *(f"{each:.0%}" for each in in_order))
