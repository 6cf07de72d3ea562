"""The shape of each ONNX node's results, from the `onnx` package's inference.

Exporters work shapes out inside the graph, in small integer tensors. Those are evaluated here, as inference needs them.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from perfmodel.errors import InputError, quoted
from perfmodel.networks.finishing import is_triangle
from perfmodel.networks.graph import Tensor

MOST_EVALUATED_ELEMENTS = 4096
_MOST_SCALES = 8
_EVALUATED = frozenset(
    """Abs Add And Cast CastLike Ceil Clip Concat Constant ConstantOfShape Div Equal Expand Flatten Floor
    Gather Greater GreaterOrEqual Identity Less LessOrEqual Max Min Mod Mul Neg Not Or Pow Range
    Reciprocal ReduceMax ReduceMin ReduceProd ReduceSum Reshape Round ScatterND Slice Split Sqrt
    Squeeze Sub Tile Transpose Unsqueeze Where""".split()
)
_TYPES = {"FLOAT": "fp32", "FLOAT16": "fp16", "BFLOAT16": "bf16", "DOUBLE": "fp64", "STRING": "int64", "INT2": "int4"}
_SHAPED_AS_THEIR_INPUT = ("Gelu", "FastGelu", "BiasGelu", "QuickGelu", "SkipLayerNormalization", "LayerNormalization")
"""ONNX Runtime's own operators have no schema in the package."""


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


def constant(stored: TensorProto, *, is_trained: bool) -> Value:
    tensor = Tensor(tuple(stored.dims), type_name(stored.data_type), "buffer")
    is_numeric = tensor.is_float or (tensor.dtype in ("int8", "int4") and len(tensor.shape) > 1)
    is_here = stored.data_location != TensorProto.EXTERNAL and stored.ByteSize() > tensor.elements // 2
    is_small = tensor.elements <= (_MOST_SCALES if is_numeric else MOST_EVALUATED_ELEMENTS)
    is_square = len(tensor.shape) > 1 and tensor.elements == tensor.shape[-1] ** 2
    values = numpy_helper.to_array(stored) if is_here and (is_small or is_square) else None
    tensor.triangular = values is not None and is_triangle(values)
    if is_trained and is_numeric and tensor.elements > 1 and not tensor.triangular:
        tensor.role = "weight"
    return Value(tensor, stored.data_type, values if is_small else None)


class Shapes:
    def __init__(self, model: onnx.ModelProto, sizes: Mapping[str, int]) -> None:
        self._imports, self._sizes, self._declared = list(model.opset_import), sizes, dict[str, onnx.TypeProto]()
        self._versions = {
            each.domain.replace("ai.onnx", "") if each.domain == "ai.onnx" else each.domain: each.version
            for each in self._imports
        }

    def declare(self, graph: onnx.GraphProto) -> None:
        """What a graph says of its tensors serves where inference has no answer."""
        self._declared |= {each.name: each.type for each in (*graph.value_info, *graph.output)}

    def results(self, node: onnx.NodeProto, inputs: Sequence[Value | None]) -> list[Value]:
        given = {name: value for name, value in zip(node.input, inputs, strict=True) if value is not None}
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            return [constant(node.attribute[0].t, is_trained=False)]
        if node.op_type in ("Shape", "Size"):
            ends = {each.name: each.i for each in node.attribute}
            shape = given[node.input[0]].tensor.shape[ends.get("start") : ends.get("end")]
            return [_known(np.array(shape if node.op_type == "Shape" else math.prod(shape), np.int64))]
        inferred = self._inferred(node, given)
        results = [self._value(node, name, inferred, given) for name in node.output]
        is_small = all(each.tensor.elements <= MOST_EVALUATED_ELEMENTS for each in results)
        if is_small and node.op_type in _EVALUATED and all(each.known is not None for each in given.values()):
            evaluator = ReferenceEvaluator(self._alone(node, given))
            with np.errstate(all="ignore"):
                values = evaluator.run(None, {name: each.known for name, each in given.items()})
            return [_known(np.asarray(each)) for each in values]
        return results

    def _alone(self, node: onnx.NodeProto, given: Mapping[str, Value]) -> onnx.ModelProto:
        inputs = [helper.make_tensor_value_info(name, each.kind, each.tensor.shape) for name, each in given.items()]
        graph = helper.make_graph([node], "alone", inputs, [onnx.ValueInfoProto(name=name) for name in node.output])
        return helper.make_model(graph, opset_imports=self._imports)

    def _inferred(self, node: onnx.NodeProto, given: Mapping[str, Value]) -> dict[str, onnx.TypeProto]:
        domain = "" if node.domain == "ai.onnx" else node.domain
        try:
            schema = onnx.defs.get_schema(node.op_type, self._versions[domain], domain)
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
            kind = found.tensor_type
            sizes = [
                each.dim_value if each.HasField("dim_value") else self._sizes.get(each.dim_param, -1)
                for each in kind.shape.dim
            ]
            if kind.HasField("shape") and min(sizes, default=0) >= 0:
                return Value(Tensor(tuple(sizes), type_name(kind.elem_type)), kind.elem_type)
        if node.op_type in (*_SHAPED_AS_THEIR_INPUT, "Dropout", "GroupNormalization"):
            return Value(given[node.input[0]].tensor.like(), given[node.input[0]].kind)
        cause = (
            "It depends on the data" if inferred else "The operator is not ONNX's own, and the file does not state it"
        )
        raise InputError(f"the shape that {_place(node)} gives is unknown. {cause}.")


def _place(node: onnx.NodeProto) -> str:
    return f"the node {quoted(node.name or node.output[0])} ({quoted(node.op_type)[1:-1]})"


def _known(values: np.ndarray) -> Value:
    kind = helper.np_dtype_to_tensor_dtype(values.dtype)
    return Value(Tensor(values.shape, type_name(kind), "buffer", triangular=is_triangle(values)), kind, values)
