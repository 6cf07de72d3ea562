"""Runs a JAX function on concrete arguments without waiting for XLA's compiler."""

import functools
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np

from perfmodel.tape.fallback import OnXla
from perfmodel.tape.flatten import MOST_STEPS, flatten
from perfmodel.tape.operations import NotTapeableError, Tape
from perfmodel.tape.reverse import gradient
from perfmodel.tape.runner import Runner

Varied = Mapping[int, np.ndarray]
"""For some of the arguments' leaves, by their places: the value at each point, along a first axis."""
_KEPT_SIGNATURES = 64


class TracedFunction:
    """A function for one structure of arguments. It runs on a tape if one can hold it, and otherwise on XLA."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...], most_steps: int, calls: int) -> None:
        jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        self._results, self._structure = jax.tree.flatten(shapes)
        self._firsts = np.cumsum([0, *(math.prod(each.shape) for each in jaxpr.in_avals)]).tolist()
        self._on_xla, self._calls = OnXla(function, jax.tree.structure(arguments)), calls
        self._runners = dict[tuple[int, ...], Runner]()
        self.tape: Tape | None = None
        self.obstacle = ""
        """What keeps it off a tape."""
        try:
            self.tape = flatten(jaxpr, most_steps)
        except NotTapeableError as error:
            self.obstacle = str(error)

    def result_rows(self) -> Any:
        """Return the results, which must be scalars, as their rows on the tape."""
        assert self.tape is not None
        return jax.tree.unflatten(self._structure, self.tape.outputs)

    def __call__(self, leaves: Sequence[Any], varied: Varied) -> Any:
        """Return the results as NumPy arrays. If any leaf is varied, each has a first axis of points."""
        return self.with_slopes(leaves, varied, ())[0]

    def with_slopes(self, leaves: Sequence[Any], varied: Varied, places: tuple[int, ...]) -> tuple[Any, np.ndarray]:
        """Also return the derivatives of the first result, a scalar, in each element of the leaves at these places.

        They are a vector, or elements by points.
        """
        if self.tape is None:
            return self._on_xla(leaves, varied, places)
        points = len(next(iter(varied.values()))) if varied else None
        found, first, results = self._runner(self.tape, places)(_inputs(leaves, varied), points), 0, []
        for result in self._results:
            own, first = found[first : first + result.size], first + result.size
            results.append(own.T.reshape((*found.shape[1:], *result.shape)).astype(result.dtype, copy=False))
        return jax.tree.unflatten(self._structure, results), found[first:]

    def _runner(self, tape: Tape, places: tuple[int, ...]) -> Runner:
        if places not in self._runners:
            inputs = [row for place in places for row in tape.inputs[self._firsts[place] : self._firsts[place + 1]]]
            slopes = gradient(tape, tape.outputs[0], inputs) if inputs else []
            self._runners[places] = Runner(tape, [*tape.outputs, *slopes], self._calls)
        return self._runners[places]


def _inputs(leaves: Sequence[Any], varied: Varied) -> list[Any]:
    inputs: list[Any] = []
    for place, leaf in enumerate(leaves):
        if place in varied:
            values = np.asarray(varied[place], np.float32)
            inputs.extend(np.ascontiguousarray(values.reshape(len(values), -1).T))
        else:
            inputs.extend(np.asarray(leaf, np.float32).flat)
    return inputs


class Taped:
    """`jax.jit` for concrete arguments, and for jobs too small to repay compiling. Results are NumPy arrays.

    `most_steps` limits the length of a tape, and `calls` says about how often one will be run.
    """

    def __init__(self, function: Callable[..., Any], *, most_steps: int = MOST_STEPS, calls: int = 1) -> None:
        self._trace = functools.partial(TracedFunction, function, most_steps=most_steps, calls=calls)
        self._traced, self._lock = dict[Any, TracedFunction](), threading.RLock()

    def __call__(self, *arguments: Any) -> Any:
        traced, leaves = self.traced(*arguments)
        return traced(leaves, {})

    def over(self, mapped: Any, *arguments: Any) -> Any:
        """Map the function over the first axis of every leaf of its first argument."""
        traced, leaves, varied = self.traced_over(mapped, *arguments)
        return traced(leaves, varied)

    def traced_over(self, mapped: Any, *arguments: Any) -> tuple[TracedFunction, list[Any], Varied]:
        columns, structure = jax.tree.flatten(mapped)
        columns = [np.asarray(each, jax.dtypes.canonicalize_dtype(np.asarray(each).dtype)) for each in columns]
        first = jax.tree.unflatten(structure, [each[0] for each in columns])
        return *self.traced(first, *arguments), dict(enumerate(columns))

    def traced(self, *arguments: Any) -> tuple[TracedFunction, list[Any]]:
        """Return the function for arguments like these, and their leaves."""
        leaves, structure = jax.tree.flatten(arguments)
        kinds = [(leaf.shape, leaf.dtype) if hasattr(leaf, "dtype") else type(leaf) for leaf in leaves]
        with self._lock:
            traced = self._traced.pop(signature := (structure, tuple(kinds)), None) or self._trace(arguments)
            self._traced[signature] = traced
            if len(self._traced) > _KEPT_SIGNATURES:
                del self._traced[next(iter(self._traced))]
        return traced, leaves


@jax.tree_util.register_static
class _Labels:
    def __init__(self, tree: Any) -> None:
        self.tree = tree


def taped_with_labels(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `Taped` for a function whose results also hold names and Python's numbers, as `eqx.filter_jit` allows."""

    def parted(*arguments: Any) -> tuple[Any, _Labels]:
        arrays, others = eqx.partition(function(*arguments), eqx.is_array)
        return arrays, _Labels(others)

    taped = Taped(parted)

    @functools.wraps(function)
    def joined(*arguments: Any) -> Any:
        arrays, labels = taped(*arguments)
        return eqx.combine(arrays, labels.tree)

    return joined
