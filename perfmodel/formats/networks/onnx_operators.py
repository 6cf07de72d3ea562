"""ONNX's operators, as nodes of our graph."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from perfmodel.networks.builder import Builder
from perfmodel.networks.graph import Kind, Scores, Tensor, Work
from perfmodel.networks.recurrent import recurrence
from perfmodel.networks.vector_work import NORM, ONE_OP, SOFTMAX, pointwise_work


def _all(names: str, kind: Kind, work: Work, op: str = "") -> dict[str, tuple[Kind, str, Work]]:
    return {name: (kind, op or name.lower(), work) for name in names.split()}


_SIMPLE = {
    **_all("LayerNormalization SkipLayerNormalization", "norm", NORM, "layer_norm"),
    **_all("RMSNormalization SimplifiedLayerNormalization LpNormalization", "norm", NORM, "rms_norm"),
    **_all("GroupNormalization InstanceNormalization", "norm", NORM, "group_norm"),
    **_all("Softmax", "norm", SOFTMAX),
    **_all("LogSoftmax", "norm", SOFTMAX, "log_softmax"),
    **_all("CumSum", "norm", ONE_OP),
    **_all("ReduceMean GlobalAveragePool", "reduce", ONE_OP, "mean"),
    **_all("ReduceSum ReduceMax ReduceMin ReduceProd GlobalMaxPool ArgMax ArgMin", "reduce", ONE_OP),
    **_all("ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum ReduceLogSumExp", "reduce", Work(2.0)),
    **_all("Gather GatherElements GatherND", "gather", ONE_OP),
    **_all("Concat Pad Tile DepthToSpace SpaceToDepth ScatterND ScatterElements OneHot Col2Im", "copy", Work()),
    **_all("Resize Upsample GridSample", "pool", Work(4.0), "upsample"),
    **_all("LRN", "pool", Work(8.0, 1.0)),
    **_all("RotaryEmbedding", "pointwise", Work(3.0)),
    **_all("Range ConstantOfShape EyeLike", "pointwise", ONE_OP),
    **_all("RandomNormal RandomNormalLike RandomUniform RandomUniformLike", "pointwise", Work(40.0)),
}  # fmt: skip
_VIEWS = {
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout"), "reshape"),
    **dict.fromkeys(("Slice", "Split"), "slice"),
    "Expand": "expand",
}
_DOMAINS = ("", "ai.onnx", "com.microsoft")


def translated(
    built: Builder, node: Any, settings: Mapping[str, Any], given: Sequence[Tensor | None], results: list[Tensor]
) -> list[Tensor]:
    """Return the node's results, or its first few. An optional input that is left out is None."""
    op, inputs, result = node.op_type if node.domain in _DOMAINS else "", [*filter(None, given)], results[0]
    if op in _VIEWS:
        return [built.view(_VIEWS[op], inputs[0], each.shape) for each in results[: None if op == "Split" else 1]]
    if op == "Gather" and not inputs[1].shape:  # one slice of a tensor
        return [built.view("slice", inputs[0], result.shape)]
    if op in _SIMPLE:
        kind, name, work = _SIMPLE[op]
        made = built.add(kind, name, inputs, result, detail=work)
        return [made, *(built.view("slice", made, each.shape) for each in results[1:])]
    if (pointwise := pointwise_work(op)) is not None:
        pointwise = ONE_OP if op == "Pow" and inputs[1].elements == 1 else pointwise
        return [built.add("pointwise", op.lower(), inputs, result, detail=pointwise)]
    if op in ("LSTM", "GRU", "RNN"):
        return _recurrent(built, settings, inputs, results)
    if op == "DynamicQuantizeLinear":
        extremes = built.add("reduce", "range", inputs, results[1], detail=Work(2.0))
        quantised = built.add("pointwise", "quantize", [inputs[0], extremes], result, detail=Work(3.0))
        return [quantised, extremes, Tensor((), "int8", "buffer")]
    if single := _single(built, op, settings, inputs, result):
        return [single]
    built.add("unknown", node.op_type, inputs, *results)
    return results


def _single(
    built: Builder, op: str, settings: Mapping[str, Any], inputs: list[Tensor], result: Tensor
) -> Tensor | None:
    match op:
        case "Transpose":
            return built.permute(inputs[0], settings.get("perm", range(len(result.shape))[::-1]))
        case "Cast" | "CastLike" | "QuantizeLinear":
            return built.cast(inputs[0], result.dtype)
        case "DequantizeLinear":  # the operator after it runs on the narrow values
            return inputs[0]
        case "MatMul" | "MatMulInteger" | "QLinearMatMul":
            return built.matmul(inputs[0], inputs[3 if op.startswith("Q") else 1], result.dtype)
        case "Gemm":
            flags = (settings.get(name, 0) for name in ("transA", "transB"))
            left, right = (built.permute(each, (flag, 1 - flag)) for each, flag in zip(inputs, flags, strict=False))
            return built.matmul(left, right, result.dtype, *inputs[2:])
        case "Einsum":
            return built.einsum(settings["equation"].decode(), inputs, result)
        case "Conv" | "ConvTranspose" | "ConvInteger" | "QLinearConv":
            operands = [inputs[0], inputs[3]] if op.startswith("Q") else inputs[: 2 if op == "ConvInteger" else 3]
            return built.convolution(operands, result, settings.get("group", 1), transposed=op == "ConvTranspose")
        case "MaxPool" | "AveragePool" | "LpPool":
            name, window = "max_pool" if op == "MaxPool" else "avg_pool", math.prod(settings["kernel_shape"])
            return built.add("pool", name, inputs, result, detail=Work(window))
        case "BatchNormalization":
            for statistic in inputs[3:]:
                statistic.role = "buffer" if statistic.role == "weight" else statistic.role
            return built.add("pointwise", "batch_norm", inputs, result, detail=Work(2.0))
        case "Attention" if "num_heads" not in settings:  # ONNX Runtime's has other inputs
            return _attention(built, settings, inputs, result)
    return None


def _attention(built: Builder, settings: Mapping[str, Any], inputs: list[Tensor], result: Tensor) -> Tensor:
    """Operands are [batch, heads, tokens, depth], or [batch, tokens, heads x depth]. The fifth is any cached keys."""
    queries, keys, causal = inputs[0].shape, inputs[1].shape[-2], bool(settings.get("is_causal"))
    heads, joined = (queries[1], 1) if len(queries) == 4 else (settings["q_num_heads"],) * 2
    keys += inputs[-2].shape[-2] if len(inputs) > 4 and len(inputs[-2].shape) == 4 else 0
    scores = Scores(queries[0] * heads, queries[-2], keys, queries[-1] / joined, result.shape[-1] / joined, causal)
    return built.add("attention", "attention", inputs, result, detail=scores)


def _recurrent(
    built: Builder, settings: Mapping[str, Any], inputs: list[Tensor], results: list[Tensor]
) -> list[Tensor]:
    sequence, stacked = inputs[0], inputs[1:3]
    samples = sequence.shape[1 - settings.get("layout", 0)]
    state, passes = built.add("pointwise", "zeros", [], sequence.like((samples, stacked[1].shape[-1]))), []
    for _ in range(stacked[0].shape[0]):
        from_input, from_state = (built.view("slice", each, each.shape[1:]) for each in stacked)
        passes.append(recurrence(built, sequence, settings.get("layout", 0), state, from_input, from_state))
    return [built.add("view", "collect", passes, each) for each in results]
