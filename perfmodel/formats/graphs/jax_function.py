"""Imports a JAX function through its jaxpr."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax.extend import core

from perfmodel.core.errors import InputError
from perfmodel.formats.graphs.jax_primitives import Equation, tensor_like, translated
from perfmodel.operators.graph.builder import Builder
from perfmodel.operators.graph.finishing import finished, is_triangle
from perfmodel.operators.graph.graph import Network, Tensor
from perfmodel.operators.graph.roles import assign_roles


def network_of_function(name: str, function: Callable[..., Any], arguments: Sequence[Any]) -> Network:
    """Arrays that the function holds or closes over are weights. `assign_roles` sorts out those among its arguments."""
    arrays, others = eqx.partition((function, *arguments), _is_array)

    def call(*arrays: Any) -> Any:
        own, *given = eqx.combine(arrays, others)
        return eqx.filter(own(*given), eqx.is_array)

    closed = jax.make_jaxpr(call)(*arrays)
    held, *given = ([tensor_like(leaf) for leaf in jax.tree.leaves(each)] for each in arrays)
    leaves = [*held, *(leaf for argument in given for leaf in argument)]
    paths = (
        jax.tree_util.keystr(path[1:], simple=True, separator=".") for path, _ in jax.tree.leaves_with_path(arrays)
    )
    path_of = dict(zip(leaves, paths, strict=True))
    walker = _Walker(dict(path_of))
    outputs = walker.run(closed, leaves, "")
    names = _argument_names(function, len(given))
    for own, argument in zip(names, given, strict=True):
        for tensor in argument:
            tensor.name = ".".join(filter(None, (own, path_of[tensor])))
    walker.built.notes += assign_roles(walker.built.nodes, dict(zip(names, given, strict=True)))
    for tensor in held:
        tensor.role = "weight" if tensor.is_float and tensor.shape else "buffer"
    if count := sum(each.elements for each in (*held, *walker.constants.values()) if each.role == "weight"):
        walker.built.notes.append(f"The arrays that the function holds are taken for weights: {count:,} parameters.")
    return finished(name, walker.built, [*leaves, *walker.constants.values()], outputs, may_hold_gradients=True)


def _argument_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # a built-in has no signature
        parameters = inspect.Signature().parameters.values()
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return [*names, *(f"argument {place + 1}" for place in range(len(names), count))][:count]


def _is_array(leaf: Any) -> bool:
    return eqx.is_array(leaf) or isinstance(leaf, jax.ShapeDtypeStruct)


class _Walker:
    def __init__(self, paths: dict[Tensor, str]) -> None:
        self.built, self.constants, self._paths = Builder(), dict[int, Tensor](), paths
        """The paths of the arguments' arrays name the layers that are in no named scope."""

    def run(self, closed: Any, inputs: Sequence[Tensor], scope: str) -> list[Tensor]:
        jaxpr = getattr(closed, "jaxpr", closed)
        tensors = dict(zip(jaxpr.invars, inputs, strict=True))
        tensors |= zip(jaxpr.constvars, map(self._constant, getattr(closed, "consts", ())), strict=True)

        def read(atom: Any) -> Tensor:
            return self._constant(atom.val) if isinstance(atom, core.Literal) else tensors[atom]

        for equation in jaxpr.eqns:
            own = "/".join(filter(None, (scope, str(equation.source_info.name_stack))))
            results = self._equation(equation, list(map(read, equation.invars)), own)
            tensors |= zip(equation.outvars, results, strict=True)
        return list(map(read, jaxpr.outvars))

    def _constant(self, value: Any) -> Tensor:
        if not np.ndim(value):
            return Tensor((), tensor_like(jax.typeof(value)).dtype, "buffer")
        if id(value) not in self.constants:
            tensor = self.constants[id(value)] = tensor_like(value)
            tensor.triangular = not isinstance(value, jax.core.Tracer) and is_triangle(value)
            tensor.role = "weight" if tensor.is_float and not tensor.triangular else "buffer"
        return self.constants[id(value)]

    def _equation(self, equation: Any, inputs: list[Tensor], scope: str) -> list[Tensor]:
        op, settings, built = equation.primitive.name, equation.params, self.built
        path = next((self._paths[each] for each in inputs[::-1] if self._paths.get(each)), "")
        built.name = "/".join(filter(None, (scope, path if path[:1].isalpha() else f"{op}.{path}".rstrip("."))))
        results = [tensor_like(each.aval) for each in equation.outvars]
        if op == "scan":
            return self._scan(settings["jaxpr"], settings["length"], inputs, results, scope)
        if op == "cond":
            return built.costliest([partial(self.run, each, inputs[1:], scope) for each in settings["branches"]])
        if op == "while":
            raise InputError(
                f"{built.name}: the trips of a while loop depend on the data. Use scan, or fori_loop with fixed bounds."
            )
        if op == "shard_map":
            return self._shards(settings, inputs, results, scope)
        inner = next((settings[key] for key in ("jaxpr", "call_jaxpr", "fun_jaxpr", "call") if key in settings), None)
        if inner is not None and op not in ("pallas_call", "reduce", "reduce_window"):
            return self.run(inner, inputs, scope)
        before, made = len(built.nodes), translated(built, Equation(op, settings, inputs, results))
        if path and all(node.kind in ("view", "cast") for node in built.nodes[before:]):
            self._paths |= dict.fromkeys(made, path)
        return made

    def _scan(self, body: Any, trips: int, inputs: list[Tensor], results: list[Tensor], scope: str) -> list[Tensor]:
        """The inputs are constants, carries and stacked arrays. Only the last differ in shape from the body's."""
        built, jaxpr = self.built, getattr(body, "jaxpr", body)
        carries = sum(each.aval.shape == result.shape for each, result in zip(jaxpr.outvars, results, strict=True))
        whole = sum(own.aval.shape == each.shape for own, each in zip(jaxpr.invars, inputs, strict=True))

        def trip(carried: list[Tensor]) -> list[Tensor]:
            slices = [built.select(built.steps(each, 0) if carries else each, 0) for each in inputs[whole:]]
            self._paths |= {own: self._paths.get(each, "") for own, each in zip(slices, inputs[whole:], strict=True)}
            return self.run(body, [*inputs[: whole - carries], *carried, *slices], scope)

        return built.loop(trips, inputs[whole - carries : whole], trip)

    def _shards(self, settings: Any, inputs: list[Tensor], results: list[Tensor], scope: str) -> list[Tensor]:
        """Our one device runs the program of each of the mesh's devices in turn."""
        built, body = self.built, settings["jaxpr"]
        axes = settings.get("newly_manual_axes") or settings["mesh"].axis_names
        if (devices := math.prod(settings["mesh"].shape[axis] for axis in axes)) > 1:
            built.notes.append(f"One device runs all {devices} shards of {built.name} in turn, and sends nothing.")

        def shard(_: list[Tensor]) -> list[Tensor]:
            shapes = (each.aval.shape for each in getattr(body, "jaxpr", body).invars)
            return self.run(body, [built.view("slice", *each) for each in zip(inputs, shapes, strict=True)], scope)

        made = built.loop(devices, [], shard)
        return [built.view("slice", each, result.shape) for each, result in zip(made, results, strict=True)]
