"""One node of an ONNX graph, as its translation sees it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from onnx import TensorProto

from perfmodel.formats.graphs.onnx_shapes import Value, type_name
from perfmodel.operators.graph.graph import Shape, Tensor

_KINDS = {"fp32": TensorProto.FLOAT, "fp16": TensorProto.FLOAT16, "bf16": TensorProto.BFLOAT16}


class OnnxCall(NamedTuple):
    op: str
    settings: Mapping[str, Any]
    values: Sequence[Value | None]
    """Its inputs. An optional one that is left out is None, so each keeps its position."""
    stated_shapes: Sequence[Shape | None] = ()
    """For each result, the shape that the file states."""

    def at(self, *positions: int) -> list[Tensor]:
        """The inputs that are given at these positions."""
        return [value.tensor for at in positions if at < len(self.values) and (value := self.values[at]) is not None]

    @property
    def tensors(self) -> list[Tensor]:
        return self.at(*range(len(self.values)))

    @property
    def first(self) -> Tensor:
        return self.tensors[0]

    def dtype(self, *positions: int) -> str:
        """The type that ONNX gives the first of these inputs. Our tensor stays narrow after a dequantisation."""
        kinds = [value.kind for at in positions for value in self.values[at : at + 1] if value]
        return type_name(kinds[0])

    def untrained(self, *positions: int) -> list[Tensor]:
        """Return these inputs, which are scales, statistics or tables that the file stores as it does weights."""
        for tensor in (each for each in self.at(*positions) if each.role == "weight"):
            tensor.role = "buffer"
        return self.at(*positions)

    def result(self, tensor: Tensor) -> Value:
        """A result with the ONNX type of the last input like it: a quantised result's zero point comes last."""
        alike = [each.kind for each in self.values if each is not None and type_name(each.kind) == tensor.dtype]
        usual = _KINDS.get(tensor.dtype, TensorProto.INT32 if tensor.dtype == "int32" else TensorProto.INT8)
        return Value(tensor, alike[-1] if alike else usual)
