"""The shape of each ONNX node's results, from the `onnx` package's inference.

Exporters work shapes out inside the graph, in small integer tensors. Those are evaluated here, as inference needs them.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from perfmodel.core.errors import InputError, quoted
from perfmodel.operators.graph.finishing import is_triangle
from perfmodel.operators.graph.graph import Shape, Tensor

MOST_EVALUATED_ELEMENTS = 4096
_MOST_SCALES = 8
_EVALUATED = frozenset(
    """Abs Add And Cast CastLike Ceil Clip Concat Constant ConstantOfShape Div Equal Expand Flatten Floor
    Gather Greater GreaterOrEqual Identity Less LessOrEqual Max Min Mod Mul Neg Not Or Pow Range
    Reciprocal ReduceMax ReduceMin ReduceProd ReduceSum Reshape Round ScatterND Slice Split Sqrt
    Squeeze Sub Tile Transpose Unsqueeze Where""".split()
)
_TYPES = {"FLOAT": "fp32", "FLOAT16": "fp16", "BFLOAT16": "bf16", "DOUBLE": "fp64", "STRING": "int64", "INT2": "int4"}
_SHAPED_AS_THEIR_INPUT = ("LayerNormalization", "SimplifiedLayerNormalization", "Dropout", "GroupNormalization")
"""The package infers nothing for some versions of these. ONNX Runtime writes the first two into any opset."""
_AS_IN_ONNX = ("QuantizeLinear", "DequantizeLinear", "GatherND", "Trilu", "Range", "GridSample")
"""ONNX Runtime has operators of its own by these names, which give the same shapes."""


class Value(NamedTuple):
    tensor: Tensor
    kind: int
    """ONNX's number for the type."""
    known: np.ndarray | None = None


def type_name(kind: int) -> str:
    name = TensorProto.DataType.Name(kind).removeprefix("U")
    if name == "NDEFINED":
        raise InputError("a tensor has no type. Is it the right file?")
    return _TYPES.get(name) or (f"fp{name[5]}" if name.startswith("FLOAT") else name.lower())


def constant(stored: TensorProto) -> Value:
    tensor = Tensor(tuple(stored.dims), type_name(stored.data_type), "buffer")
    is_numeric = tensor.is_float or (tensor.dtype in ("int8", "int4") and len(tensor.shape) > 1)
    is_here = stored.data_location != TensorProto.EXTERNAL and stored.ByteSize() > tensor.elements // 2
    is_small = tensor.elements <= (_MOST_SCALES if is_numeric else MOST_EVALUATED_ELEMENTS)
    is_square = len(tensor.shape) > 1 and tensor.elements == tensor.shape[-1] ** 2
    values = numpy_helper.to_array(stored) if is_here and (is_small or is_square) else None
    tensor.triangular = values is not None and is_triangle(values)
    if is_numeric and tensor.elements > 1 and not tensor.triangular:
        tensor.role = "weight"
    return Value(tensor, stored.data_type, values if is_small else None)


def standard_shape(op: str, shapes: Sequence[Shape], settings: Mapping[str, Any], opset: int = 19) -> Shape:
    """Return the shape that ONNX's own operator gives for inputs of these shapes, with the settings that it knows."""
    schema = onnx.defs.get_schema(op, opset)
    types = {f"input{at}": helper.make_tensor_type_proto(TensorProto.FLOAT, each) for at, each in enumerate(shapes)}
    known = {name: value for name, value in settings.items() if name in schema.attributes and value != []}
    try:
        found = onnx.shape_inference.infer_node_outputs(
            schema, helper.make_node(op, [*types], ["result"], **known), types
        )
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise InputError(f"a {op} of ONNX Runtime does not suit its inputs: {quoted(str(error))}.") from None
    return tuple(each.dim_value for each in found["result"].tensor_type.shape.dim)


class Shapes:
    def __init__(self, model: onnx.ModelProto, sizes: Mapping[str, int]) -> None:
        self._imports, self._sizes, self._declared = list(model.opset_import), sizes, dict[str, onnx.TypeProto]()
        self._versions = {
            each.domain.replace("ai.onnx", "") if each.domain == "ai.onnx" else each.domain: each.version
            for each in self._imports
        }

    @property
    def opset(self) -> int:
        return self._versions.get("", 1)

    def stated(self, node: onnx.NodeProto) -> list[Shape | None]:
        """The shapes that the file gives the node's results."""
        return [self._shape(self._declared.get(name)) for name in node.output]

    def _shape(self, found: onnx.TypeProto | None) -> Shape | None:
        if found is None or not found.tensor_type.HasField("shape"):
            return None
        axes = found.tensor_type.shape.dim
        sizes = [each.dim_value if each.HasField("dim_value") else self._sizes.get(each.dim_param, -1) for each in axes]
        return tuple(sizes) if min(sizes, default=0) >= 0 else None

    def declare(self, graph: onnx.GraphProto) -> None:
        """What a graph says of its tensors serves where inference has no answer."""
        self._declared |= {each.name: each.type for each in (*graph.value_info, *graph.output)}

    def results(self, node: onnx.NodeProto, inputs: Sequence[Value | None]) -> list[Value]:
        given = {name: value for name, value in zip(node.input, inputs, strict=True) if value is not None}
        if node.op_type in ("Shape", "Size"):
            ends = {each.name: each.i for each in node.attribute}
            shape = given[node.input[0]].tensor.shape[ends.get("start") : ends.get("end")]
            return [known_value(np.array(shape if node.op_type == "Shape" else math.prod(shape), np.int64))]
        inferred = self._inferred(node, given)
        results = [self._value(node, name, inferred, given) for name in node.output]
        is_small = all(each.tensor.elements <= MOST_EVALUATED_ELEMENTS for each in results)
        if is_small and node.op_type in _EVALUATED and all(each.known is not None for each in given.values()):
            evaluator = ReferenceEvaluator(self._alone(node, given))
            with np.errstate(all="ignore"):
                values = evaluator.run(None, {name: each.known for name, each in given.items()})
            return [known_value(np.asarray(each)) for each in values]
        return results

    def _alone(self, node: onnx.NodeProto, given: Mapping[str, Value]) -> onnx.ModelProto:
        inputs = [helper.make_tensor_value_info(name, each.kind, each.tensor.shape) for name, each in given.items()]
        graph = helper.make_graph([node], "alone", inputs, [onnx.ValueInfoProto(name=name) for name in node.output])
        return helper.make_model(graph, opset_imports=self._imports)

    def _inferred(self, node: onnx.NodeProto, given: Mapping[str, Value]) -> dict[str, onnx.TypeProto]:
        domain, versions = "" if node.domain == "ai.onnx" else node.domain, self._versions
        if domain == "com.microsoft" and node.op_type in _AS_IN_ONNX:
            kept = [each for each in node.attribute if each.name != "mode"]
            node, domain = (
                onnx.NodeProto(op_type=node.op_type, input=node.input, output=node.output, attribute=kept),
                "",
            )
            versions = {"": onnx.defs.onnx_opset_version()}
        try:
            schema = onnx.defs.get_schema(node.op_type, versions[domain], domain)
        except (onnx.defs.SchemaError, KeyError):
            return {}
        types = {name: helper.make_tensor_type_proto(each.kind, each.tensor.shape) for name, each in given.items()}
        data = {name: numpy_helper.from_array(each.known) for name, each in given.items() if each.known is not None}
        try:
            if not schema.has_type_and_shape_inference_function:  # it is defined by other operators
                model = onnx.shape_inference.infer_shapes(self._alone(node, given))
                return {each.name: each.type for each in model.graph.output}
            return onnx.shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=self._imports)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise InputError(f"{_place(node)} does not suit its inputs: {quoted(str(error))}.") from None

    def _value(
        self, node: onnx.NodeProto, name: str, inferred: Mapping[str, onnx.TypeProto], given: Mapping[str, Value]
    ) -> Value:
        if not name:
            return Value(Tensor((), "bool", "buffer"), TensorProto.BOOL)
        for found in filter(None, (inferred.get(name), self._declared.get(name))):
            if (shape := self._shape(found)) is not None:
                return Value(Tensor(shape, type_name(found.tensor_type.elem_type)), found.tensor_type.elem_type)
        if node.op_type in _SHAPED_AS_THEIR_INPUT:
            return Value(given[node.input[0]].tensor.like(), given[node.input[0]].kind)
        cause = (
            "It depends on the data" if inferred else "The operator is not ONNX's own, and the file does not state it"
        )
        raise InputError(f"the shape that {_place(node)} gives is unknown. {cause}.")


def _place(node: onnx.NodeProto) -> str:
    return f"the node {quoted(node.name or node.output[0])} ({quoted(node.op_type)[1:-1]})"


def known_value(values: np.ndarray) -> Value:
    kind = helper.np_dtype_to_tensor_dtype(values.dtype)
    return Value(Tensor(values.shape, type_name(kind), "buffer", triangular=is_triangle(values)), kind, values)
