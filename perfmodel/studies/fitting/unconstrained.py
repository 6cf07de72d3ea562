"""A map between some parameters of a chip and a workload and a vector without bounds, for users' own optimisers."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from perfmodel.core.errors import InputError, quoted, refuse_unknown
from perfmodel.core.fields import Quantity, specs
from perfmodel.core.fit_record import log_offset
from perfmodel.formats.arguments import as_workload
from perfmodel.formats.chips.chip_file import as_chip
from perfmodel.hardware.chip import QUANTITIES, Chip
from perfmodel.operators.program import Workload
from perfmodel.studies.designs.space import WORKLOAD_PREFIX
from perfmodel.studies.designs.study import Job

_NEAREST_TO_A_BOUND = 0.99
"""A value on a bound moves inside, to where it has a slope."""


class ParameterMap:
    """Maps any real vector to a chip, and a workload, whose chosen parameters lie within their bounds, and back.

        ln value = middle + half x tanh(u / half)

    `middle` and `half` are those of the logarithms of the bounds. So a step of 0.01 in u changes a value by at most 1%,
    whatever its unit, and one learning rate suits all parameters. A parameter that may be zero has a small offset.

    Args:
        chip: The chip, whose other parameters stay as they are.
        parameters: A list of paths, or a dict of paths and their `(low, high)`. Without those, a parameter has the wide
            physical bounds that `perfmodel show --json` lists.
        workload: The work, if some paths are `workload.ARGUMENT`. A language model's size that was left out, such as
            `workload.layers`, starts at the model's own.

    >>> space = ParameterMap("rebel100", {"dram.pin_rate_gbps": (4, 16)})
    >>> [round(float(space.to_chip(jnp.array([u])).dram.pin_rate_gbps), 3) for u in (-100.0, 0.0, 100.0)]
    [4.0, 8.0, 16.0]
    """

    def __init__(self, chip: Any, parameters: Sequence[str] | Mapping[str, Any], workload: Any = None) -> None:
        self._chip, self._workload = as_chip(chip), None if workload is None else as_workload(workload)
        listed = [parameters] if isinstance(parameters, str) else parameters
        given = dict(listed) if isinstance(listed, Mapping) else dict.fromkeys(listed)
        if workload is None and (arguments := [path for path in given if str(path).startswith(WORKLOAD_PREFIX)]):
            raise InputError(f"{arguments[0]} is an argument of a workload, so give one: workload=...")
        self._specs = {path: QUANTITIES[path] for path in self._chip.parameters()} | _argument_specs(self._workload)
        refuse_unknown("parameter", given, self._specs)
        if not given:
            raise InputError("name at least one parameter.")
        self.paths = tuple(given)
        self._low, self._high = np.transpose([_bounds(path, self._specs[path], ends) for path, ends in given.items()])
        self._offset = np.array([log_offset(*each) for each in zip(self.paths, self._low, strict=True)])
        low, high = np.log(self._low + self._offset), np.log(self._high + self._offset)
        self._middle, self._half = (low + high) / 2, (high - low) / 2

    def to_vector(self, chip: Chip | None = None, workload: Workload | None = None) -> Float[Array, " parameters"]:
        """Return the vector of a chip's and a workload's values. A value on or beyond a bound is moved just inside.

        Args:
            chip: By default, the chip that the map was made from.
            workload: By default, the workload that the map was made from.
        """
        work = self._workload if workload is None else workload
        values = (self._chip if chip is None else chip).parameters() | _argument_values(work)
        if unset := [path for path in self.paths if path not in values]:
            raise InputError(f"{unset[0]} has no value to start from. Give it one.")
        logs = jnp.log(jnp.asarray([values[path] for path in self.paths], float) + self._offset)
        share = jnp.clip((logs - self._middle) / self._half, -_NEAREST_TO_A_BOUND, _NEAREST_TO_A_BOUND)
        return self._half * jnp.arctanh(share)

    def to_chip(self, vector: Float[Array, " parameters"], *, whole: bool = False) -> Chip:
        """Return the chip at a vector. `jax.grad`, `jit` and `vmap` apply.

        Args:
            vector: A real number for each of `paths`.
            whole: Whether to round counts, such as cores. Leave them fractional while you optimise.
        """
        values = self._values(vector, whole)
        return self._chip.replace({path: each for path, each in values.items() if path in QUANTITIES})

    def to_workload(self, vector: Float[Array, " parameters"], *, whole: bool = False) -> Workload:
        """Return the workload at a vector, as `to_chip` does the chip.

        Args:
            vector: A real number for each of `paths`.
            whole: Whether to round counts, such as layers.
        """
        if self._workload is None:
            raise InputError("this map has no workload. Make it with workload=...")
        return self._workload.replace(Job(self._workload).own(self._values(vector, whole)))

    def _values(self, vector: Array, whole: bool) -> dict[str, Array]:
        if jnp.shape(vector) != self._half.shape:
            raise InputError(f"the vector must have the shape {self._half.shape}, not {jnp.shape(vector)}.")
        values = jnp.exp(self._middle + self._half * jnp.tanh(vector / self._half)) - self._offset
        values = jnp.clip(values, self._low, self._high)
        if whole:
            values = jnp.where(np.array([self._specs[path].is_count for path in self.paths]), values.round(), values)
        return dict(zip(self.paths, values, strict=True))


def _argument_specs(work: Workload | None) -> dict[str, Quantity]:
    known = {} if work is None else specs(work)
    return {WORKLOAD_PREFIX + name: spec for name, spec in known.items() if isinstance(spec, Quantity)}


def _argument_values(work: Workload | None) -> dict[str, Any]:
    return {} if work is None else {WORKLOAD_PREFIX + name: value for name, value in work.sizes().items()}


def _bounds(path: str, spec: Quantity, ends: Any) -> tuple[float, float]:
    if ends is None:
        return float(spec.low), float(spec.high)
    if np.shape(ends) != (2,) or not spec.checked(path, ends[0]) < spec.checked(path, ends[1]):
        raise InputError(f"the bounds of {path} must be (low, high), not {quoted(ends)}.")
    return float(ends[0]), float(ends[1])
