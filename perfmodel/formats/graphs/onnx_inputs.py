"""The inputs of an ONNX model: their open sizes, and the axes that the file calls the batch."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import onnx

from perfmodel.core.errors import InputError, quoted, refuse_unknown
from perfmodel.core.fields import Quantity
from perfmodel.formats.graphs.onnx_shapes import Value, type_name
from perfmodel.formats.values import read_value
from perfmodel.operators.graph.graph import Tensor

USUAL_TOKENS = 128
_SIZE = Quantity("count", "elements along an axis", 0, 2**31)
_BATCH = re.compile(r"(?!.*(\*|\+| x )).*batch.*|bsz?|b", re.IGNORECASE)


def named_batch_axis(declared: onnx.ValueInfoProto) -> int | None:
    names = (axis.dim_param for axis in declared.type.tensor_type.shape.dim)
    return next((axis for axis, name in enumerate(names) if _BATCH.fullmatch(name)), None)


def open_sizes(inputs: Sequence[onnx.ValueInfoProto], dims: Any, notes: list[str]) -> dict[str, int]:
    """The size for each name among the inputs' shapes.

    The batch is captured as 1. It is an axis that is named so or, in an input without one, the first.
    """
    axes = [each.type.tensor_type.shape.dim for each in inputs]
    names = dict.fromkeys(axis.dim_param for own in axes for axis in own if axis.dim_param)
    batches = {own[named_batch_axis(each) or 0].dim_param for each, own in zip(inputs, axes, strict=True) if own}
    batches -= {axis.dim_param for own in axes for axis in own[1:] if not _BATCH.fullmatch(axis.dim_param)}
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
        elif name in batches:
            sizes[name] = 1
            if not _BATCH.fullmatch(name):
                notes.append(f"The file leaves {name} open, and it is taken as 1. Set it with dims={name}:N.")
    if missing := [name for name in names if name not in sizes]:
        example = ",".join(f"{name}:N" for name in missing)
        raise InputError(
            f"its inputs' shapes are unknown until you give their open sizes: {quoted(f'dims={example}')}."
        )
    return sizes


def input_value(declared: onnx.ValueInfoProto, sizes: Mapping[str, int]) -> Value:
    kind = declared.type.tensor_type
    shape = [
        each.dim_value
        if each.HasField("dim_value") and each.dim_value >= 0
        else sizes.get(each.dim_param, -1 if at or named_batch_axis(declared) else 1)
        for at, each in enumerate(kind.shape.dim)
    ]
    if not kind.HasField("shape") or -1 in shape:
        raise InputError(
            f"the shape of the input {quoted(declared.name)} is unknown. Export it with its sizes, or name them."
        )
    return Value(Tensor(tuple(shape), type_name(kind.elem_type), "input", name=declared.name), kind.elem_type)
