"""The base classes of hardware parts: ours, and those that users register."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import equinox as eqx

from perfmodel.core.fields import checked_changes, specs, with_arguments
from perfmodel.core.numerics import Scalar


class Part(eqx.Module):
    """One part of a chip, as a pytree whose leaves are its numeric parameters."""

    def replace(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with some parameters changed. A value outside its bounds raises `InputError`.

        Args:
            changes: New values by name, such as `{"pin_rate_gbps": 9.6}`. They may be arrays, or traced.
        """
        return dataclasses.replace(self, **checked_changes(changes, specs(self), "parameter"))

    def __repr__(self) -> str:
        return with_arguments(type(self).__name__, self)


class Component(Part):
    """The base class of your own hardware. Declare its fields with `parameter` and `choice`, then register it.

    It describes one die. Override the methods that apply: by default it is free, and changes nothing else.
    """

    def area_mm2(self) -> Scalar:
        """Return the area that it adds to the die. The die's cost and leakage follow from that."""
        return 0.0

    def busy_power_w(self) -> Scalar:
        """Return the power that it draws while a `Step` keeps it busy."""
        return 0.0

    def cost_usd(self) -> Scalar:
        """Return what it costs apart from its area on the die."""
        return 0.0

    def effective_values(self, chip: Any) -> Mapping[str, Scalar]:
        """Return the values that other parameters appear to have, which is how it speeds up built-in workloads.

        Times are worked out with these values, and area and cost with the chip's own.

        Args:
            chip: The `Chip` that has this component. A compression engine might return
                `{"dram.pin_rate_gbps": self.ratio * chip.dram.pin_rate_gbps}`.
        """
        return {}
