"""ONNX's operators, as nodes of our graph."""

import math

from perfmodel.formats.graphs import onnx_layers as layers
from perfmodel.formats.graphs.onnx_call import OnnxCall
from perfmodel.operators.graph.builder import Builder
from perfmodel.operators.graph.graph import Kind, Tensor, Work
from perfmodel.operators.graph.vector_work import (
    NORM,
    ONE_OP,
    RANDOM,
    SOFTMAX,
    fourier_work,
    pointwise_work,
    sorting_work,
)


def _all(names: str, kind: Kind, work: Work, op: str = "") -> dict[str, tuple[Kind, str, Work]]:
    return {name: (kind, op or name.lower(), work) for name in names.split()}


_SIMPLE = {
    **_all("LayerNormalization MeanVarianceNormalization", "norm", NORM, "layer_norm"),
    **_all("RMSNormalization SimplifiedLayerNormalization LpNormalization", "norm", NORM, "rms_norm"),
    **_all("GroupNormalization InstanceNormalization", "norm", NORM, "group_norm"),
    **_all("Softmax", "norm", SOFTMAX),
    **_all("LogSoftmax", "norm", SOFTMAX, "log_softmax"),
    **_all("CumSum CumProd Hardmax", "norm", ONE_OP),
    **_all("LogCumSumExp", "norm", SOFTMAX),
    **_all("SoftmaxCrossEntropyLoss NegativeLogLikelihoodLoss", "reduce", SOFTMAX),
    **_all("ReduceMean GlobalAveragePool", "reduce", ONE_OP, "mean"),
    **_all("ReduceSum ReduceMax ReduceMin ReduceProd GlobalMaxPool ArgMax ArgMin", "reduce", ONE_OP),
    **_all("ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum ReduceLogSumExp GlobalLpPool", "reduce", Work(2.0)),
    **_all("Gather GatherElements GatherND", "gather", ONE_OP),
    **_all("RoiAlign MaxRoiPool", "gather", Work(4.0)),
    **_all("Concat Pad Tile DepthToSpace SpaceToDepth OneHot Col2Im", "copy", Work()),
    **_all("CenterCropPad ReverseSequence MaxUnpool Pack Unpack", "copy", Work()),
    **_all("Resize Upsample GridSample", "pool", Work(4.0), "upsample"),
    **_all("LRN", "pool", Work(8.0, 1.0)),
    **_all("RotaryEmbedding AffineGrid", "pointwise", Work(3.0)),
    **_all("Range ConstantOfShape EyeLike HannWindow HammingWindow BlackmanWindow MelWeightMatrix", "pointwise",
    ONE_OP), **_all("RandomNormal RandomNormalLike RandomUniform RandomUniformLike", "pointwise", RANDOM),
}  # fmt: skip
_VIEWS = {
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout"), "reshape"),
    **dict.fromkeys(("Slice", "Split"), "slice"),
    "Expand": "expand",
}
_DOMAINS = ("", "ai.onnx", "ai.onnx.preview", "com.microsoft")
_UNTRAINED_INPUTS = {
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear", "Resize", "Upsample", "RotaryEmbedding"), (1, 2)),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul"), (1, 2, 4, 5, 6, 7)),
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), (2, 3)),
    "BatchNormalization": (3, 4),
}


def translated(built: Builder, call: OnnxCall, domain: str, results: list[Tensor]) -> list[Tensor]:
    """Return the node's results, or its first few. `results` has their shapes and types."""
    op, inputs, result = call.op if domain in _DOMAINS else "", call.tensors, results[0]
    call.untrained(*_UNTRAINED_INPUTS.get(op, ()))
    if op in _VIEWS:
        return [built.view(_VIEWS[op], inputs[0], each.shape) for each in results[: None if op == "Split" else 1]]
    if op == "Gather" and not inputs[1].shape:  # one slice of a tensor
        return [built.select(inputs[0], call.settings.get("axis", 0))]
    if op in _SIMPLE:
        kind, name, work = _SIMPLE[op]
        made = built.add(kind, name, inputs, result, detail=work)
        return [made, *(built.view("slice", made, each.shape) for each in results[1:])]
    if (pointwise := pointwise_work(op)) is not None:
        pointwise = ONE_OP if op == "Pow" and inputs[1].elements == 1 else pointwise
        return [built.add("pointwise", op.lower(), inputs, result, detail=pointwise)]
    if several := _several(built, op, call, results):
        return several
    if single := _product(built, op, call, result) or _single(built, op, call, result):
        return [single]
    built.add("unknown", call.op, inputs, *results)
    return results


def _several(built: Builder, op: str, call: OnnxCall, results: list[Tensor]) -> list[Tensor]:
    match op:
        case "LSTM" | "GRU" | "RNN":
            return layers.recurrent(built, call, *call.at(1, 2))
        case "Attention":
            return _attention(built, call, results)
        case "LinearAttention":
            return layers.linear_attention(built, call)
        case "CausalConvWithState":
            return layers.causal_convolution(built, call)
        case "DynamicQuantizeLinear":
            return [*layers.dynamically_quantised(built, call.first), Tensor((), "int8", "buffer")]
        case "TopK":
            work = sorting_work(results[0].shape[call.settings.get("axis", -1)])
            built.add("reduce", "topk", [call.first], *results, detail=work)
            return results
        case "MaxPool" | "AveragePool" | "LpPool":
            name, window = "max_pool" if op == "MaxPool" else "avg_pool", math.prod(call.settings["kernel_shape"])
            built.add("pool", name, call.tensors, *results, detail=Work(window))
            return results
    return []


def _product(built: Builder, op: str, call: OnnxCall, result: Tensor) -> Tensor | None:
    inputs, groups = call.tensors, call.settings.get("group", 1)
    match op:
        case "MatMul" | "MatMulInteger" | "QLinearMatMul":
            return layers.general_product(built, call, call.at(0, 3 if op.startswith("Q") else 1), result.dtype)
        case "Gemm":
            return layers.general_product(built, call, inputs, result.dtype)
        case "GroupedMatMul":
            weights = layers.transposed(built, inputs[1], call.settings.get("transB"))
            (experts, k, n), rows = weights.shape, inputs[2].elements
            return built.grouped_matmul([inputs[0], weights, *inputs[2:]], result, experts, rows, n, k)
        case "Einsum":
            return built.einsum(call.settings["equation"].decode(), inputs, result)
        case "Conv" | "ConvTranspose" | "ConvInteger" | "QLinearConv":
            operands = call.at(*{"QLinearConv": (0, 3, 8), "ConvInteger": (0, 1)}.get(op, (0, 1, 2)))
            return built.convolution(operands, result, groups, transposed=op == "ConvTranspose")
        case "DeformConv":
            image = built.deformed(inputs[0], call.at(2, 4), inputs[1], result)
            return built.convolution([image, *call.at(1, 3)], result, groups)
        case "FlexAttention":
            return built.attention(inputs, result, causal=False)
    return None


def _single(built: Builder, op: str, call: OnnxCall, result: Tensor) -> Tensor | None:
    inputs, settings = call.tensors, call.settings
    match op:
        case "Transpose":
            return built.permute(inputs[0], settings.get("perm", range(len(result.shape))[::-1]))
        case "Cast" | "CastLike" | "QuantizeLinear":
            return built.cast(inputs[0], result.dtype)
        case "BitCast":
            return built.add("view", "relabel", inputs, result, detail=False)
        case "DequantizeLinear":  # the operator after it runs on the narrow values
            return inputs[0]
        case "BatchNormalization":
            return built.add("pointwise", "batch_norm", inputs, result, detail=Work(2.0))
        case "ScatterND" | "ScatterElements" | "Scatter" | "TensorScatter":
            adds = settings.get("reduction", b"none") != b"none"
            updates = inputs[1 if op == "TensorScatter" else 2]
            return built.updated(op.lower(), inputs[0], updates.elements, inputs[1:], adds=adds)
        case "DFT" | "STFT":
            work = Work(fourier_work(max(result.shape[1:])).vector_ops * result.elements / max(inputs[0].elements, 1))
            return built.add("norm", "fft", inputs, result, detail=work)
    return None


def _attention(built: Builder, call: OnnxCall, results: list[Tensor]) -> list[Tensor]:
    """Its inputs are the queries, keys and values, a mask, the cached keys and values, and the keys' valid lengths."""
    settings, past = call.settings, call.at(4, 5)
    heads = settings.get("q_num_heads", 1), *[settings.get("kv_num_heads", 1)] * 2
    operands = [layers.heads_first(built, each, count) for each, count in zip(call.at(0, 1, 2), heads, strict=True)]
    keys = sum(each.shape[-2] for each in (operands[1], *past[:1]))
    causal, joined = settings.get("is_causal"), len(call.first.shape) == 3
    made = layers.attention(built, [*operands, *call.at(3, 4, 5)], keys, results[0].dtype, causal=causal, joined=joined)
    caches = [layers.cache_after(built, new, past[at : at + 1], keys) for at, new in enumerate(operands[1:])]
    return [made, *caches, *(built.add("copy", "scores", [made], each) for each in results[3:])]
