"""Imports an ONNX model, node by node. Weights in other files are never opened."""

from collections import ChainMap
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from perfmodel.core.errors import InputError, quoted
from perfmodel.formats.documents import read_bytes
from perfmodel.formats.graphs import onnx_loops, onnx_runtime
from perfmodel.formats.graphs.onnx_call import OnnxCall
from perfmodel.formats.graphs.onnx_inputs import input_value, named_batch_axis, open_sizes
from perfmodel.formats.graphs.onnx_operators import translated
from perfmodel.formats.graphs.onnx_shapes import Shapes, Value, constant
from perfmodel.operators.graph.builder import MOST_NODES, Builder
from perfmodel.operators.graph.finishing import finished
from perfmodel.operators.graph.graph import Network, Tensor, downstream
from perfmodel.operators.graph.roles import assign_roles

LARGEST_FILE_BYTES = 2**31
"""Protocol buffers hold no more."""

Scope = ChainMap[str, Value]


def read_onnx(path: Path, dims: Any) -> Network:
    try:
        model = onnx.load_model_from_string(read_bytes(path, LARGEST_FILE_BYTES))
    except DecodeError:
        raise InputError("is not a whole ONNX model. Was it cut short, or is it a pointer of Git LFS?") from None
    return network_of_model(path.stem, model, dims)


def network_of_model(name: str, model: onnx.ModelProto, dims: Any) -> Network:
    if not model.graph.node:
        raise InputError("holds no ONNX graph.")
    walk = Walk(model, dims)
    built, stored = walk.built, [*walk.stored, *_weights_among_constants(walk)]
    if not _has_matrices(stored):
        built.notes += assign_roles(built.nodes, {each.name: [each] for each in walk.inputs}, walk.batch_axes)
    return finished(name, built, [*walk.inputs, *stored], walk.outputs, named_axes=walk.batch_axes)


def _has_matrices(tensors: list[Tensor]) -> bool:
    return any(each.role == "weight" and len(each.shape) > 1 for each in tensors)


def _weights_among_constants(walk: "Walk") -> list[Tensor]:
    """Return the `Constant` nodes' tensors that are weights, and make the others buffers.

    A weight is an operand of a product. Where all matrices are stored so, it is also any other tensor that a layer
    reads.
    """
    origins = {each: each for each in walk.literals if each.role == "weight"}
    read, operands = set[Tensor | None](), set[Tensor | None]()
    varying = downstream(walk.built.nodes, walk.inputs)
    for node in walk.built.nodes:
        own = [origins.get(each) for each in node.inputs]
        if node.kind in ("view", "cast") and node.op != "collect" and own[0] is not None:
            origins[node.output] = own[0]
        read.update(own)
        if node.kind in ("product", "convolution", "unknown") and not varying.isdisjoint(node.inputs):
            operands.update(own[:2])
    taken = read if operands - {None} and not _has_matrices(walk.stored) else operands
    for tensor in (each for each in walk.literals if each not in taken):
        tensor.role = "buffer"
    if weights := [each for each in walk.literals if each.role == "weight"]:
        walk.built.notes.append(f"{len(weights):,} of the file's Constant nodes are taken for weights.")
    return weights


class Walk:
    """Translates a model's nodes in their order."""

    def __init__(self, model: onnx.ModelProto, dims: Any) -> None:
        model, self.built = onnx.inliner.inline_local_functions(model) if model.functions else model, Builder()
        self.stored, self.literals = list[Tensor](), list[Tensor]()
        """The tensors of the initializers, and of the `Constant` nodes."""
        self._constants, self._walked = dict[tuple[Any, ...], Value](), 0
        initialized = {each.name for each in model.graph.initializer}
        given = [each for each in model.graph.input if each.name not in initialized]
        sizes = open_sizes(given, dims, self.built.notes)
        self._shapes, scope = Shapes(model, sizes), {each.name: input_value(each, sizes) for each in given}
        self.inputs = [each.tensor for each in scope.values()]
        axes = {scope[each.name].tensor: named_batch_axis(each) for each in given}
        self.batch_axes = {tensor: axis for tensor, axis in axes.items() if axis is not None}
        self.outputs = [each.tensor for each in self._run(model.graph, ChainMap(scope))]

    def _run(self, graph: onnx.GraphProto, outer: Scope) -> list[Value]:
        scope = outer.new_child({e.name: self._constant(graph, e.name, e, self.stored) for e in graph.initializer})
        self._shapes.declare(graph)
        for node in graph.node:
            self.built.name, self._walked = " ".join((node.name or node.output[0]).split())[-200:], self._walked + 1
            if self._walked > MOST_NODES:
                raise InputError(f"the graph has over {MOST_NODES:,} nodes, which is the limit. Predict it in parts.")
            if missing := [name for name in node.input if name and name not in scope]:
                raise InputError(f"{quoted(self.built.name)} reads {quoted(missing[0])}, which no earlier node writes.")
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                scope[node.output[0]] = self._constant(graph, node.output[0], node.attribute[0].t, self.literals)
            else:
                scope.update(zip(node.output, self._node(node, scope), strict=False))
        return [scope[each.name] for each in graph.output]

    def _constant(self, graph: onnx.GraphProto, name: str, stored: onnx.TensorProto, listed: list[Tensor]) -> Value:
        """A weight in the body of a loop is one tensor, however often the body is walked."""
        if (key := (graph.name, name, stored.data_type, *stored.dims)) in self._constants:
            return self._constants[key]
        value = constant(stored)
        listed.append(value.tensor)
        if value.known is None:
            self._constants[key] = value
        return value

    def _node(self, node: onnx.NodeProto, scope: Scope) -> list[Value]:
        inputs, built = [scope[name] if name else None for name in node.input], self.built
        settings = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        call, first = (
            OnnxCall(node.op_type, settings, inputs, self._shapes.stated(node)),
            next(filter(None, inputs), None),
        )

        def body(values: list[Value]) -> list[Value]:
            named = {each.name: value for each, value in zip(settings["body"].input, values, strict=True)}
            return self._run(settings["body"], scope.new_child(named))

        if node.op_type == "If" and first is not None:
            branches = [settings["then_branch"], settings["else_branch"]]
            taken = branches if first.known is None else [branches[not first.known.item()]]
            return built.costliest([partial(self._run, each, scope) for each in taken])
        if node.op_type == "Loop":
            return onnx_loops.loop(built, call, body)
        if node.op_type == "Scan":
            return onnx_loops.scan(built, call, body, self._shapes.opset)
        if node.op_type == "Identity" and first is not None and first.tensor.role == "weight":
            if built.repeats != 1 or first.tensor in self.literals:
                return [first]
            # Exporters store weights with equal values, such as untrained biases, only once.
            self.stored.append(Tensor(first.tensor.shape, first.tensor.dtype, "weight"))
            return [first._replace(tensor=self.stored[-1])]
        if node.domain in onnx_runtime.DOMAINS and node.op_type in onnx_runtime.TRANSLATIONS:
            return list(map(call.result, onnx_runtime.TRANSLATIONS[node.op_type](built, call)))
        results = self._shapes.results(node, inputs)
        if all(each.known is not None or each.tensor.role == "buffer" for each in results):
            return results
        made = translated(built, call, node.domain, [each.tensor for each in results])
        return [*(each._replace(tensor=own) for each, own in zip(results, made, strict=False)), *results[len(made) :]]
