"""What a calibration leaves in a chip: what was measured, how well the model met it, and how sure the fit is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from perfmodel.core.model_version import MODEL_VERSION, UNSTATED_MODEL_VERSION

Span = tuple[float, float]

ELECTRICAL = ("power_w", "energy_j")
"""Metrics that are measured beside the time, or in its place."""


@dataclass(frozen=True)
class TableRecord:
    """The rows of one table that ran under one software profile. Errors are absolute, in percent."""

    table: str
    sha256: str
    workload: str
    software: str
    rows: int
    median_error_pct: float
    p90_error_pct: float
    roofline_median_error_pct: float
    roofline_p90_error_pct: float
    coverage_90: float
    scatter: float
    """Nine in ten rows lay within this of the prediction, in ln time."""
    chip: str = ""
    """The chip that was measured. A file leaves out its own name."""
    where: tuple[str, ...] = ()
    skipped: int = 0
    filtered: int = 0
    held_out: tuple[str, ...] = ()
    """The columns whose values were held out together. If there are none, the errors are on fitted rows."""
    scatter_by: Mapping[str, float] = field(default_factory=dict)
    """`scatter` for choices such as "dtype=fp8" that have enough rows of their own."""
    inputs: Mapping[str, Span] = field(default_factory=dict)
    choices: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    tested: Mapping[str, float] = field(default_factory=dict)
    """For each uncertain parameter, the most that its range moves any row, in ln time. The scatter has seen that."""
    interval_ratio: float = 0.0
    """The median of the intervals' high / low; 0 in an older fit."""
    electrical: str = ""
    """The metric that was measured, if that was not the time: a power, an energy, or the time to the first token."""
    design: Mapping[str, float] = field(default_factory=dict)
    """The measured chip's `chip_distance.traits`, from which an interval knows how far another chip is."""
    includes_assumptions: bool = False
    """Whether the errors were made with every assumed parameter as it stands, so that no range adds to them."""


@dataclass(frozen=True)
class FitRecord:
    tables: tuple[TableRecord, ...]
    converged: bool = True
    hardware: Mapping[str, Span] = field(default_factory=dict)
    """The span of headline parameters over the measured chips."""
    parameters: tuple[str, ...] = ()
    """Those that this chip's own rows set: a path, or PATH@PROFILE for software."""
    spread: tuple[tuple[float, ...], ...] = ()
    """Rows of the lower Cholesky factor of their covariance, in ln(value + `log_offset`)."""
    borrowed: tuple[str, ...] = ()
    """Those that other chips' rows set."""
    model_version: int = UNSTATED_MODEL_VERSION
    """Of the equations that were fitted."""


def refit_advice(name: str, fits: Sequence[FitRecord]) -> list[str]:
    """One note if another version of the model made any of the chip's `fits`."""
    versions = " and ".join(map(str, sorted({fit.model_version for fit in fits} - {MODEL_VERSION})))
    note = (
        f"{name} has values fitted with model version {versions}. This is version {MODEL_VERSION}, so their recorded "
        "errors and intervals may not hold. Refit them with `perfmodel calibrate`."
    )
    return [note] if versions else []


def log_offset(path: str, lower_bound: float) -> float:
    """Fits work in ln(value + offset). It is 0 unless the value may be 0, and then small in the value's unit."""
    if lower_bound > 0:
        return 0.0
    return 1.0 if path.endswith(("_ns", "_cycles", "_terms", "_tokens")) else 0.01


def with_profile(path: str, profile: str | None) -> str:
    return path if profile is None else f"{path}@{profile}"
