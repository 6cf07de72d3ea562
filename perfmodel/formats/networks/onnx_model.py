"""Imports an ONNX model, node by node. Weights in other files are never opened."""

import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from perfmodel.components.fields import Quantity
from perfmodel.errors import InputError, quoted, refuse_unknown
from perfmodel.formats.documents import read_bytes
from perfmodel.formats.networks.onnx_operators import translated
from perfmodel.formats.networks.onnx_shapes import Shapes, Value, constant, type_name
from perfmodel.formats.values import read_value
from perfmodel.networks.builder import Builder
from perfmodel.networks.finishing import finished
from perfmodel.networks.graph import Network, Tensor
from perfmodel.networks.roles import assign_roles

LARGEST_FILE_BYTES = 2**31
"""Protocol buffers hold no more."""
USUAL_TOKENS = 128
_SIZE = Quantity("count", "elements along an axis", 0, 2**31)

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
    model, built = onnx.inliner.inline_local_functions(model) if model.functions else model, Builder()
    stored = {each.name for each in model.graph.initializer}
    given = [each for each in model.graph.input if each.name not in stored]
    sizes = _open_sizes(given, dims, built.notes)
    inputs = [_input(each, sizes) for each in given]
    walker = _Walker(built, Shapes(model, sizes))
    outputs = walker.run(model.graph, ChainMap({each.name: own for each, own in zip(given, inputs, strict=True)}))
    if not any(each.role == "weight" and len(each.shape) > 1 for each in walker.constants):
        built.notes += assign_roles(built.nodes, {each.tensor.name: [each.tensor] for each in inputs})
    sources = [*(each.tensor for each in inputs), *walker.constants]
    return finished(name, built, sources, [each.tensor for each in outputs])


def _open_sizes(inputs: Sequence[onnx.ValueInfoProto], dims: Any, notes: list[str]) -> dict[str, int]:
    """The size for each name among the inputs' shapes. A leading axis is the batch, which is captured as 1."""
    axes = [each.type.tensor_type.shape.dim for each in inputs]
    names = dict.fromkeys(axis.dim_param for own in axes for axis in own if axis.dim_param)
    if isinstance(dims, str):
        dims = dict(pair.strip().rpartition(":")[::2] for pair in dims.split(","))
    if dims is not None and not (isinstance(dims, Mapping) and all(dims)):
        raise InputError("dims must name each open size, as in dims=height:224,width:224.")
    refuse_unknown("open size", dims or {}, names)
    sizes = {name: int(read_value(name, value, _SIZE)) for name, value in (dims or {}).items()}
    for name in (each for each in names if each not in sizes):
        if re.search("seq|tokens", name, re.IGNORECASE) and not re.search("past|total|batch", name, re.IGNORECASE):
            sizes[name] = USUAL_TOKENS
            notes.append(f"The file leaves {name} open, and it is taken as {USUAL_TOKENS}. Set it with dims={name}:N.")
        elif any(own and own[0].dim_param == name for own in axes):
            sizes[name] = 1
    if missing := [name for name in names if name not in sizes]:
        example = ",".join(f"{name}:N" for name in missing)
        raise InputError(
            f"its inputs' shapes are unknown until you give their open sizes: {quoted(f'dims={example}')}."
        )
    return sizes


def _input(declared: onnx.ValueInfoProto, sizes: Mapping[str, int]) -> Value:
    kind = declared.type.tensor_type
    shape = [
        each.dim_value
        if each.HasField("dim_value") and each.dim_value >= 0
        else sizes.get(each.dim_param, -1 if at else 1)
        for at, each in enumerate(kind.shape.dim)
    ]
    if not kind.HasField("shape") or -1 in shape:
        raise InputError(
            f"the shape of the input {quoted(declared.name)} is unknown. Export it with its sizes, or name them."
        )
    return Value(Tensor(tuple(shape), type_name(kind.elem_type), "input", name=declared.name), kind.elem_type)


class _Walker:
    def __init__(self, built: Builder, shapes: Shapes) -> None:
        self._built, self._shapes, self.constants = built, shapes, list[Tensor]()

    def run(self, graph: onnx.GraphProto, outer: Scope) -> list[Value]:
        scope = outer.new_child({each.name: constant(each, is_trained=True) for each in graph.initializer})
        self.constants += [scope[each.name].tensor for each in graph.initializer]
        self._shapes.declare(graph)
        for node in graph.node:
            self._built.name = " ".join((node.name or node.output[0]).split())[-200:]
            if missing := [name for name in node.input if name and name not in scope]:
                raise InputError(
                    f"{quoted(self._built.name)} reads {quoted(missing[0])}, which no earlier node writes."
                )
            scope.update(zip(node.output, self._node(node, scope), strict=False))
        return [scope[each.name] for each in graph.output]

    def _node(self, node: onnx.NodeProto, scope: Scope) -> list[Value]:
        inputs = [scope[name] if name else None for name in node.input]
        settings = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        first = next(filter(None, inputs), None)
        if node.op_type == "If" and first is not None:
            branches = [settings["then_branch"], settings["else_branch"]]
            taken = branches if first.known is None else [branches[not first.known.item()]]
            return self._built.costliest([partial(self.run, each, scope) for each in taken])
        if node.op_type in ("Loop", "Scan"):
            return self._loop(node, settings, inputs, scope)
        if node.op_type == "Identity" and first is not None and first.tensor.role == "weight":
            # Exporters store weights with equal values, such as untrained biases, only once.
            self.constants.append(Tensor(first.tensor.shape, first.tensor.dtype, "weight"))
            return [first._replace(tensor=self.constants[-1])]
        results = self._shapes.results(node, inputs)
        if all(each.known is not None or each.tensor.role == "buffer" for each in results):
            return results
        tensors = [each and each.tensor for each in inputs]
        made = translated(self._built, node, settings, tensors, [each.tensor for each in results])
        return [each._replace(tensor=tensor) for each, tensor in zip(results, made, strict=False)] + results[
            len(made) :
        ]

    def _loop(
        self, node: onnx.NodeProto, settings: dict[str, Any], inputs: list[Value | None], scope: Scope
    ) -> list[Value]:
        """The body is costed once, for the most trips that the loop allows."""
        built, body, given = self._built, settings["body"], [*filter(None, inputs[2 * (node.op_type == "Loop") :])]
        carries, own = len(given) - settings.get("num_scan_inputs", 0), list[Value]()
        if node.op_type == "Scan":
            trips = given[-1].tensor.shape[settings.get("scan_input_axes", [0])[-1]]
        elif inputs[0] is None or inputs[0].known is None or inputs[0].known.item() > 2**31:
            raise InputError(
                f"{quoted(built.name)}: the trips of this loop depend on the data. Export it with a fixed number."
            )
        else:
            trips = int(inputs[0].known.item())
            own += [
                Value(Tensor((), type_name(kind), "buffer"), kind)
                for kind in (onnx.TensorProto.INT64, onnx.TensorProto.BOOL)
            ]
        axes = settings.get("scan_input_axes", [0] * len(given))
        stacked = [
            (each._replace(tensor=built.steps(each.tensor, axis) if carries else each.tensor), axis)
            for each, axis in zip(
                given[carries:],
                (at % len(e.tensor.shape) for at, e in zip(axes, given[carries:], strict=False)),
                strict=False,
            )
        ]
        made = list[Value]()

        def trip(carried: list[Tensor]) -> list[Tensor]:
            values = own + [Value(tensor, each.kind) for tensor, each in zip(carried, given, strict=False)]
            values += [Value(built.select(each.tensor, axis), each.kind) for each, axis in stacked]
            inner = {each.name: value for each, value in zip(body.input, values, strict=True)}
            made.extend(self.run(body, scope.new_child(inner))[node.op_type == "Loop" :])
            return [each.tensor for each in made]

        results = built.loop(trips, [each.tensor for each in given[:carries]], trip)
        return [Value(tensor, each.kind) for tensor, each in zip(results, made, strict=True)]
