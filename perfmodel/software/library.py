"""A library: software that many chips share, and how its terms vary from one architecture to another."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from perfmodel.core.fields import Quantity, specs
from perfmodel.core.fit_record import TableRecord, log_offset
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.software.profile import Profile
from perfmodel.software.terms import KERNELS, Software, work_kind_of

COPIED = "copied from the profile"
_SPECS = {f"software.{name}": spec for name, spec in specs(Software).items()}


@dataclass(frozen=True)
class Variation:
    """How parameters differ between chips. For a chip with the tags T and the traits x, each is multiplied by

        product over t in T of deviation(t)  x  product over the traits of (x / usual x)^exponent

    A tag is a vendor, an architecture, or what several architectures have in common. Both factors are fitted across all
    measured chips at once. A trait is held within the span that was measured, so nothing is extrapolated.
    """

    deviations: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """By tag, then by path."""
    exponents: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """By trait, then by path."""
    spans: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """For each trait: the least, the usual and the most."""

    def ratio(self, path: str, tags: Collection[str], traits: Mapping[str, float]) -> float:
        ratio = math.prod(self.deviations.get(tag, {}).get(path, 1.0) for tag in tags)
        for name, exponents in self.exponents.items():
            least, usual, most = self.spans[name]
            ratio *= (min(max(traits.get(name, usual), least), most) / usual) ** exponents.get(path, 0.0)
        return ratio


@dataclass(frozen=True)
class Library:
    name: str
    description: str
    figures: Mapping[str, SourcedValue]
    variation: Variation = Variation()
    on_kernels: bool = False
    """Whether it is a server or a framework, which takes its other terms from the chip's default kernels."""
    measured_on: tuple[str, ...] = ()
    """The presets whose own records hold its errors."""
    tables: tuple[TableRecord, ...] = ()
    """The errors of its own fit, on rows that were held out."""

    def profile(self, tags: Collection[str], traits: Mapping[str, float], kernels: Profile | None = None) -> Profile:
        """Return its terms on one chip. `kernels` is that chip's default profile."""
        figures = dict(self.figures)
        if self.on_kernels and kernels is not None:
            note = f"{COPIED} {kernels.name}"
            own = {path: each for path, each in kernels.figures.items() if work_kind_of(path) == KERNELS}
            figures = {path: SourcedValue(each.value, note=note) for path, each in own.items()} | figures
        varied = {path: scaled(path, each, self.variation.ratio(path, tags, traits)) for path, each in figures.items()}
        return Profile(self.name, self.description, varied)


def scaled(path: str, figure: SourcedValue, ratio: float) -> SourcedValue:
    """Return a term with its value and its range multiplied as fits see them, and kept within its bounds."""
    spec = _SPECS[path]
    if ratio == 1 or not isinstance(spec, Quantity):
        return figure
    offset = log_offset(path, spec.low)

    def moved(value: float) -> float:
        value = min(max((value + offset) * ratio - offset, spec.low), spec.high)
        return float(round(value)) if spec.is_count else float(f"{value:.4g}")

    ends = figure.range and (moved(figure.range[0]), moved(figure.range[1]))
    return SourcedValue(moved(float(figure.value)), figure.source, ends, figure.note)
