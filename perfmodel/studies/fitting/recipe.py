"""What to fit to what, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from perfmodel.core.fields import Quantity
from perfmodel.formats.tables.measurements import Measurements
from perfmodel.formats.values import SEED
from perfmodel.hardware.chip import Chip

SETTINGS = {
    "seed": SEED,
    "starts": Quantity("count", "starts", 1, 256),
    "folds": Quantity("count", "folds", 0, 256),
    "iterations": Quantity("count", "iterations", 1, 10**6),
}


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    starts: int = 5
    folds: int = 5
    """0 holds nothing out."""
    iterations: int = 300
    """The most that L-BFGS takes."""


@dataclass(frozen=True)
class Dataset:
    chip: str
    """A key of `Recipe.chips`."""
    running: Chip
    """That chip, under the profile asked for if there is one."""
    data: Measurements
    by_framework: bool
    hold_out: tuple[str, ...] = ()


@dataclass(frozen=True)
class Free:
    """One unknown, which has the same value in each of `chips`. A software path is one for each profile."""

    path: str
    chips: tuple[str, ...]


@dataclass(frozen=True)
class Recipe:
    chips: Mapping[str, Chip]
    datasets: tuple[Dataset, ...]
    free: tuple[Free, ...]
    """If there are none, the fit chooses them."""
    settings: Settings = Settings()
    outputs: Mapping[str, Path] = field(default_factory=dict)
    keeping_defaults: frozenset[str] = frozenset()
    """Chips whose default profiles stay, though their rows ran under others."""
