"""Which measurements stand behind a prediction, and where it leaves their range."""

from collections.abc import Mapping, Sequence
from statistics import median

from perfmodel.core.fit_record import ELECTRICAL, FitRecord, Span, TableRecord, refit_advice
from perfmodel.core.sourced_value import LEFT_OUT
from perfmodel.formats.arguments import arguments_of
from perfmodel.formats.chips.profile_file import with_software
from perfmodel.hardware.budget import is_budget
from perfmodel.hardware.chip import Chip, figures_of, origin_of
from perfmodel.operators.program import Workload
from perfmodel.software.terms import work_kind_of
from perfmodel.studies.designs.space import WORKLOAD_PREFIX

_ROUNDING = 1e-5
NEW_MODEL_SCATTER = 0.3
"""In ln time: the least for a language model that a table lacks, unless its fit held whole models out. It is empirical,
from serving expert models with a model held out (docs/accuracy.md)."""


def matching_record(chip: Chip, workload: Workload, electrical: str = "") -> tuple[FitRecord, TableRecord] | None:
    """A table of this workload and profile: one with its choices, from this chip, of the latest fit, the first."""
    origin, arguments = origin_of(chip), arguments_of(workload) | workload.regime()
    candidates = [
        (fit, table)
        for fit in reversed(origin.fits)
        for table in fit.tables
        if (table.workload, table.electrical) == (workload.name, electrical)
        and (electrical in ELECTRICAL or table.software == origin.software(workload.work_kind))
    ]

    def distance(candidate: tuple[FitRecord, TableRecord]) -> tuple[int, bool, bool]:
        table = candidate[1]
        unlike = sum(arguments.get(name) not in options for name, options in table.choices.items())
        return unlike, table.chip != origin.name, not table.tested

    return min(candidates, key=distance, default=None)


def scatter_of(chip: Chip, workload: Workload, electrical: str = "") -> float:
    """How far nine in ten measurements lie from the model, in ln time.

    Without a table of this work, it is the median over the tables of the same software, else over all that the
    chip's DRAM behaviour rests on.
    """
    if matched := matching_record(chip, workload, electrical):
        table, chosen = (
            matched[1],
            {f"{name}={value}" for name, value in (arguments_of(workload) | workload.regime()).items()},
        )
        own = next((each for label, each in table.scatter_by.items() if set(label.split()) <= chosen), table.scatter)
        is_new_model = "model" in table.choices and chosen.isdisjoint(
            f"model={each}" for each in table.choices["model"]
        )
        return max(own, NEW_MODEL_SCATTER) if is_new_model and "model" not in table.held_out else own
    origin = origin_of(chip)
    tables = [table for fit in origin.fits for table in fit.tables] if workload.uses_dram else []
    powers = [table for table in tables if table.electrical in ELECTRICAL]
    tables = powers if electrical in ELECTRICAL and powers else [table for table in tables if not table.electrical]
    alike = [table for table in tables if table.software == origin.software(workload.work_kind)]
    return median(table.scatter for table in alike or tables) if tables else 0.0


def young_software(chip: Chip, workload: Workload) -> dict[str, Chip]:
    """Return the chip under each profile that was fitted to such work, if no kernel shows that its software is better.

    The default of a chip without any timed product only assumes mature software. What was measured instead, such as
    Rebel100's early steps, is then a real outcome, which its interval must hold.
    """
    origin = origin_of(chip)
    tables, in_use = [table for fit in origin.fits for table in fit.tables], origin.software(workload.work_kind)
    if any(table.workload == "gemm" or table.software == in_use for table in tables):
        return {}
    measured = {table.software for table in tables if table.workload in (workload.name, *workload.built_from)}
    return {
        name: with_software(chip, origin.own_profiles[name]) for name in sorted(measured & origin.own_profiles.keys())
    }


def provenance_notes(chip: Chip) -> list[str]:
    """One note if the chip has no record of its figures' sources."""
    note = (
        "This chip has no record of its sources, ranges, profiles and fits, so intervals leave out their uncertainty. "
        "A chip loses that record in `jit`, `vmap` or a stack of chips. To keep it, put the values back into the chip "
        "that you loaded: loaded.replace(chip.parameters())."
    )
    return [note] if origin_of(chip).lost else []


def calibration_notes(chip: Chip, workload: Workload) -> list[str]:
    """Once this work has been refitted, its errors are today's, whichever version made the chip's other fits."""
    origin, matched = origin_of(chip), matching_record(chip, workload)
    return refit_advice(origin.name, matched[:1] if matched else origin.fits) + _basis_notes(chip, workload)


def _basis_notes(chip: Chip, workload: Workload) -> list[str]:
    """Which measurements and assumptions this work rests on."""
    origin, matched = origin_of(chip), matching_record(chip, workload)
    if matched is not None:
        fit, table = matched
        notes = [] if fit.converged else ["The fit behind this chip did not converge to a plausible result."]
        if table.chip != origin.name:
            notes.append(f"Calibrated on {table.chip}: no measurement of {workload.name} on {origin.name} was used.")
        return notes
    sources = [
        figure.source
        for path, figure in figures_of(chip).items()
        if work_kind_of(path) in (None, workload.work_kind) and figure.note != LEFT_OUT and not is_budget(path)
    ]
    fitted = f"{sources.count('fitted')} fitted to other work or chips" if "fitted" in sources else "none is fitted"
    notes = [
        f"Not calibrated for {workload.name}: {sources.count('assumed')} of the {len(sources)} parameters are "
        f"assumed, and {fitted}. `perfmodel show` lists them."
    ]
    profile = origin.profile(workload.work_kind)
    if profile is not None and profile.shipped:
        notes.append(f"{profile.description} (software profile {profile.name}).")
    return notes


def outside_calibration(
    chip: Chip, workload: Workload, varied: Mapping[str, Sequence[float]] | None = None
) -> list[str]:
    """A sentence for each input beyond what was measured. The values in `varied` stand in for the given ones."""
    matched = matching_record(chip, workload)
    taken: dict[str, Sequence[float | str]] = {path: [figure.value] for path, figure in figures_of(chip).items()}
    taken |= {name: [value] for name, value in arguments_of(workload).items()}
    taken |= {path.removeprefix(WORKLOAD_PREFIX): values for path, values in (varied or {}).items()}
    spans: dict[str, Span] = {}
    choices: Mapping[str, tuple[str, ...]] = {}
    if matched is not None:
        spans, choices = {**matched[0].hardware, **matched[1].inputs}, matched[1].choices
    elif workload.uses_dram:
        fits = origin_of(chip).fits
        of_hardware = (fit for fit in fits if not all(map(work_kind_of, (*fit.parameters, *fit.borrowed))))
        spans = {path: span for fit in of_hardware for path, span in fit.hardware.items()}
    notes = []
    for name, (low, high) in spans.items():
        measured = f"{low:g}" if low == high else f"{low:g} to {high:g}"
        for value in map(float, taken.get(name, ())):
            if not low * (1 - _ROUNDING) <= value <= high * (1 + _ROUNDING):
                side = "below" if value < low else "above"
                notes.append(f"{name} = {value:g} is {side} every measured value ({measured})")
                break
    notes += [
        f"{name} = {taken[name][0]} was not measured (only {', '.join(options)})"
        for name, options in choices.items()
        if name in taken and taken[name][0] not in options
    ]
    return [f"Outside the calibrated range: {note}." for note in notes]
