"""The operators that ONNX Runtime's optimiser and quantisers write.

The `onnx` package has no schema for them, and files seldom state their results' shapes, so each translation works those
out.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from perfmodel.formats.graphs import onnx_layers as layers
from perfmodel.formats.graphs.onnx_call import OnnxCall
from perfmodel.formats.graphs.onnx_shapes import standard_shape, type_name
from perfmodel.operators.graph.builder import Builder
from perfmodel.operators.graph.graph import Shape, Tensor, Work
from perfmodel.operators.graph.vector_work import NORM, ONE_OP, SOFTMAX, pointwise_work

DOMAINS = ("com.microsoft", "com.microsoft.nchwc")
Translation = Callable[[Builder, OnnxCall], Sequence[Tensor]]
TRANSLATIONS: dict[str, Translation] = {
    "LinearAttention": layers.linear_attention,
    "CausalConvWithState": layers.causal_convolution,
}


def _translates(names: str) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        TRANSLATIONS.update(dict.fromkeys(names.split(), translation))
        return translation

    return register


def _narrow_type(bits: int) -> str:
    return "int8" if bits > 4 else "int4"


@_translates("FusedMatMul FusedMatMulActivation TransposeMatMul FusedGemm GemmFastGelu GemmFloat8 MatMulInteger16")
def _product(built: Builder, call: OnnxCall) -> list[Tensor]:
    dtype = {"MatMulInteger16": "int32", "GemmFloat8": type_name(call.settings.get("dtype", 1))}.get(call.op)
    made = layers.general_product(built, call, call.tensors, dtype or call.dtype(0))
    return [layers.activated(built, made, b"gelu" if call.op == "GemmFastGelu" else call.settings.get("activation"))]


@_translates("QGemm")
def _quantised_gemm(built: Builder, call: OnnxCall) -> list[Tensor]:
    inputs = [*call.at(0, 3, 6), *call.untrained(4, 5)]
    return [layers.general_product(built, call, inputs, call.dtype(8) if call.at(8) else "fp32")]


@_translates("MatMulIntegerToFloat")
def _integer_product(built: Builder, call: OnnxCall) -> list[Tensor]:
    return [layers.general_product(built, call, [*call.at(0, 1, 6), *call.untrained(2, 3, 4, 5)], call.dtype(2))]


@_translates("DynamicQuantizeMatMul")
def _dynamic_product(built: Builder, call: OnnxCall) -> list[Tensor]:
    rows, scale = layers.dynamically_quantised(built, call.first)
    return [layers.general_product(built, call, [rows, *call.at(1, 4), scale, *call.untrained(2, 3)], call.dtype(0))]


@_translates("MatMulNBits MatMulBnb4")
def _weight_only_product(built: Builder, call: OnnxCall) -> list[Tensor]:
    shape = call.settings["N"], call.settings["K"]
    weights = built.unpacked(call.at(1)[0], shape, _narrow_type(call.settings.get("bits", 4)))
    right = layers.transposed(built, weights, call.settings.get("transB", 1))
    return [built.matmul(call.first, right, call.dtype(0), *call.at(5), *call.untrained(2, 3, 4))]


@_translates("GatherBlockQuantized")
def _quantised_gather(built: Builder, call: OnnxCall) -> list[Tensor]:
    (table, indices), axis = call.at(0, 1), call.settings.get("gather_axis", 0)
    if table.dtype == "int8" and (bits := call.settings.get("bits", 4)) < 8:
        table = built.unpacked(table, (*table.shape[:-1], table.shape[-1] * 8 // bits), "int4")
    call.untrained(2, 3)
    shape = *table.shape[:axis], *indices.shape, *table.shape[axis:][1:]
    return [built.add("gather", "gather", [table, indices], Tensor(shape, call.dtype(2)), detail=ONE_OP)]


def _is_last(call: OnnxCall) -> bool:
    return call.op.startswith("Nhwc") or bool(call.settings.get("channels_last"))


def _channels_first(built: Builder, image: Tensor, is_last: bool) -> Tensor:
    """Only the axes' names change, since the workload's `layout` says how an image lies."""
    shape = image.shape[0], image.shape[-1], *image.shape[1:-1]
    return built.add("view", "relabel", [image], image.like(shape), detail=True) if is_last else image


def _as_it_came(built: Builder, image: Tensor, is_last: bool) -> Tensor:
    shape = image.shape[0], *image.shape[2:], image.shape[1]
    return built.add("view", "relabel", [image], image.like(shape), detail=False) if is_last else image


@_translates("FusedConv NhwcConv NhwcFusedConv QLinearConv Conv")
def _convolution(built: Builder, call: OnnxCall) -> list[Tensor]:
    """`Conv` is that of the blocked layout, which pads the channels of its filters."""
    is_quantised, groups = call.op == "QLinearConv", call.settings.get("group", 1)
    filters, *others = [*call.at(3, 8), *call.untrained(4, 5)] if is_quantised else call.at(1, 2)
    image, filters = (
        _channels_first(built, call.first, _is_last(call)),
        _channels_first(built, filters, "Nhwc" in call.op),
    )
    padded = image.shape[0], filters.shape[1] * groups, *image.shape[2:]
    result = Tensor(standard_shape("Conv", [padded, filters.shape], call.settings), call.dtype(7 * is_quantised))
    made = _as_it_came(built, built.convolution([image, filters, *others], result, groups), _is_last(call))
    for addend in () if is_quantised else call.at(3):
        made = built.add("pointwise", "add", [made, addend], made.like(), detail=ONE_OP)
    return [layers.activated(built, made, call.settings.get("activation"))]


@_translates(
    "QLinearAveragePool QLinearGlobalAveragePool NhwcMaxPool MaxPool AveragePool GlobalAveragePool GlobalMaxPool"
)
def _pool(built: Builder, call: OnnxCall) -> list[Tensor]:
    image, op = _channels_first(built, call.first, _is_last(call)), call.op.removeprefix("QLinear").removeprefix("Nhwc")
    result = image.like(standard_shape(op, [image.shape], call.settings))
    if op.startswith("Global"):
        built.add("reduce", "mean", [image], result, detail=ONE_OP)
    else:
        window = Work(math.prod(call.settings["kernel_shape"]))
        built.add("pool", "max_pool" if op == "MaxPool" else "avg_pool", [image], result, detail=window)
    return [_as_it_came(built, result, _is_last(call))]


@_translates("ReorderInput ReorderOutput")
def _reorder(built: Builder, call: OnnxCall) -> list[Tensor]:
    image = _channels_first(built, call.first, _is_last(call) and call.op == "ReorderInput")
    shape = image.shape[0], call.settings.get("channels", image.shape[1]), *image.shape[2:]
    made = built.add("copy", "reorder", [image], image.like(shape))
    return [_as_it_came(built, made, _is_last(call) and call.op == "ReorderOutput")]


@_translates("Upsample")
def _upsample(built: Builder, call: OnnxCall) -> list[Tensor]:
    shape = tuple(size * scale for size, scale in zip(call.first.shape, call.settings["scales"], strict=True))
    return [built.add("pool", "upsample", [call.first], call.first.like(shape), detail=Work(4.0))]


def _broadcast(operands: Sequence[Tensor]) -> Shape:
    return np.broadcast_shapes(*(each.shape for each in operands))


@_translates("QLinearAdd QLinearMul QLinearSigmoid QLinearLeakyRelu QLinearWhere")
def _quantised_pointwise(built: Builder, call: OnnxCall) -> list[Tensor]:
    op = call.op.removeprefix("QLinear").lower()
    operands = call.at(*{"add": (0, 3), "mul": (0, 3), "where": (0, 1, 4)}.get(op, (0,)))
    return [built.add("pointwise", op, operands, operands[-1].like(_broadcast(operands)), detail=pointwise_work(op))]


@_translates("QLinearConcat")
def _quantised_concatenation(built: Builder, call: OnnxCall) -> list[Tensor]:
    parts = call.at(*range(2, len(call.values), 3))
    shape = standard_shape("Concat", [each.shape for each in parts], call.settings)
    return [built.add("copy", "concat", parts, parts[0].like(shape))]


@_translates("QLinearReduceMean")
def _quantised_mean(built: Builder, call: OnnxCall) -> list[Tensor]:
    shape = standard_shape("ReduceMean", [call.first.shape], call.settings, opset=13)
    return [built.add("reduce", "mean", [call.first], call.first.like(shape), detail=ONE_OP)]


@_translates("QLinearSoftmax BiasSoftmax")
def _softmax(built: Builder, call: OnnxCall) -> list[Tensor]:
    return [built.add("norm", "softmax", call.tensors, call.first.like(), detail=SOFTMAX)]


@_translates("Gelu FastGelu BiasGelu QuickGelu BiasSplitGelu BiasAdd RotaryEmbedding")
def _pointwise(built: Builder, call: OnnxCall) -> list[Tensor]:
    shape, inputs = call.first.shape, call.tensors
    if call.op == "BiasSplitGelu":
        shape = *shape[:-1], shape[-1] // 2
    if call.op == "RotaryEmbedding":  # it reads its tables of sines and cosines only at the tokens' positions
        inputs = call.at(0, 1)
        call.untrained(2, 3)
    work = pointwise_work(call.op) or Work(3.0)
    return [built.add("pointwise", call.op.lower(), inputs, Tensor(shape, call.dtype(0)), detail=work)]


@_translates("SkipLayerNormalization SkipSimplifiedLayerNormalization GroupNorm SkipGroupNorm")
def _norm(built: Builder, call: OnnxCall) -> list[Tensor]:
    """The last result, if it is wanted, is the sum that was normalised."""
    op = "group_norm" if "Group" in call.op else "rms_norm" if "Simplified" in call.op else "layer_norm"
    is_summed = len(call.stated_shapes) == (2 if op == "group_norm" else 4)
    results = [Tensor(call.first.shape, call.dtype(0)) for _ in range(1 + is_summed)]
    built.add("norm", op, call.tensors, *results, detail=NORM)
    statistics = [] if op == "group_norm" else [Tensor((*call.first.shape[:-1], 1), "fp32", "buffer")] * 2
    return [results[0], *statistics, results[-1]]


@_translates("EmbedLayerNormalization QEmbedLayerNormalization")
def _embeddings(built: Builder, call: OnnxCall) -> list[Tensor]:
    """Return the normalised sum of the words', positions' and segments' rows, each sample's length, and that sum."""
    tokens, dtype = call.first, call.dtype(8 if call.op.startswith("Q") else 5)
    like = Tensor((*tokens.shape, call.at(2)[0].shape[-1]), dtype)
    rows = [built.add("gather", "gather", [table, tokens], like.like(), detail=ONE_OP) for table in call.at(2, 3, 4)]
    summed = built.add("pointwise", "add", [*rows, *call.at(1)], like.like(), detail=Work(len(rows) - 1.0))
    lengths = built.add("reduce", "sum", call.at(7) or [tokens], Tensor(tokens.shape[:1], "int32"), detail=ONE_OP)
    return [built.add("norm", "layer_norm", [summed, *call.at(5, 6)], like, detail=NORM), lengths, summed]


def _parts(built: Builder, joined: Tensor, widths: Sequence[int]) -> list[Tensor]:
    return [built.view("slice", joined, (*joined.shape[:2], width)) for width in widths]


def _cached_tokens(call: OnnxCall, new: Tensor, past: Sequence[Tensor]) -> int:
    """The keys in all: as many as the file states for the new cache, which may be a buffer of a fixed length."""
    if past and (stated := [*call.stated_shapes, None][1]) is not None:
        return stated[-2]
    is_shared = past and call.settings.get("past_present_share_buffer")
    return sum(each.shape[-2] for each in past[:1]) + (0 if is_shared else new.shape[-2])


@_translates("Attention QAttention")
def _projected_attention(built: Builder, call: OnnxCall) -> list[Tensor]:
    """One matrix of weights makes the queries, keys and values. Keys and values share one cache."""
    is_quantised, heads = call.op == "QAttention", call.settings["num_heads"]
    masks, past = (call.at(5), call.at(8)) if is_quantised else (call.at(3, 5), call.at(4))
    dtype, scales = call.dtype(2, 0), call.untrained(3, 4, 6, 7) if is_quantised else []
    projected = built.matmul(call.first, call.at(1)[0], dtype, *call.at(2), *scales)
    widths = call.settings.get("qkv_hidden_sizes") or [projected.shape[-1] // 3] * 3
    operands = [layers.heads_first(built, each, heads) for each in _parts(built, projected, widths)]
    keys, causal = _cached_tokens(call, operands[1], past), call.settings.get("unidirectional")
    made = layers.attention(built, [*operands, *masks, *past], keys, dtype, causal=causal, joined=True)
    return [made, layers.cache_after(built, built.view("slice", projected, (2, *operands[1].shape)), past, keys)]


@_translates("MultiHeadAttention DecoderMaskedMultiHeadAttention GroupQueryAttention")
def _attention(built: Builder, call: OnnxCall) -> list[Tensor]:
    """Queries, keys and values may be packed into the first input, and keys and values into the second."""
    settings, operands, is_grouped = call.settings, call.at(0, 1, 2), call.op == "GroupQueryAttention"
    heads = [settings["num_heads"], *[settings.get("kv_num_heads", settings["num_heads"])] * 2]
    operands = [each for each in operands if each.shape != (0,)]
    if len(operands) < 3:
        packed = operands.pop()
        own = heads[len(operands) :]
        depth = math.prod(packed.shape[2:]) // sum(own)
        operands += _parts(built, packed, [each * depth for each in own])
    operands = [layers.heads_first(built, each, count) for each, count in zip(operands, heads, strict=True)]
    places = {"GroupQueryAttention": (3, 4, 10), "MultiHeadAttention": (6, 7, 3, 4, 5)}.get(call.op, (5, 6, 3, 4, 10))
    past, others = call.at(*places[:2]), call.at(*places[2:])
    call.untrained(*(7, 8) if is_grouped else ())
    keys = _cached_tokens(call, operands[1], past)
    causal = settings.get("causal", 1) if is_grouped else settings.get("unidirectional")
    made = layers.attention(built, [*operands, *others, *past], keys, call.dtype(0), causal=causal, joined=True)
    return [made, *(layers.cache_after(built, new, past[at : at + 1], keys) for at, new in enumerate(operands[1:]))]


@_translates("DynamicQuantizeLSTM")
def _quantised_lstm(built: Builder, call: OnnxCall) -> list[Tensor]:
    call.untrained(8, 9, 10, 11)
    return layers.recurrent(built, call, *(layers.transposed(built, each) for each in call.at(1, 2)))


@_translates("MoE QMoE")
def _experts(built: Builder, call: OnnxCall) -> list[Tensor]:
    """Each token goes to k experts, whose weights are [experts, outputs, inputs]. A third matrix is a separate gate."""
    tokens, dtype, step = call.first, call.dtype(0), 3 if call.op == "QMoE" else 2
    width, chosen = tokens.shape[-1], call.settings.get("k", 1)
    rows = tokens.elements // width * chosen

    def product(number: int, source: Tensor, outputs: int | None = None) -> list[Tensor]:
        """No product if the node lacks that matrix."""
        made, place = [], 2 + step * (number - 1)
        for weights in call.at(place):
            experts, terms, bits = weights.shape[0], source.shape[-1], weights.width_bytes * 8
            if step == 3:
                own = call.settings.get(f"fc{number}_expert_weight_bits") or call.settings.get("expert_weight_bits", 4)
                columns = outputs or round(weights.elements * bits / own / (experts * terms))
                weights = built.unpacked(weights, (experts, columns, terms), _narrow_type(own))
            columns = weights.elements // (experts * terms)
            inputs = [source, layers.transposed(built, weights), *call.at(place + step - 1)]
            inputs += call.untrained(place + 1, 10 + number) if step == 3 else []
            made.append(built.grouped_matmul(inputs, Tensor((rows, columns), dtype), experts, rows, columns, terms))
        return made

    routed = built.add("gather", "route", call.at(0, 1), Tensor((rows, width), dtype), detail=ONE_OP)
    wide = [*product(1, routed), *product(3, routed)]
    is_fused = len(wide) == 1 and call.settings.get("activation_type", b"").endswith(b"glu")
    inner = Tensor((rows, wide[0].shape[-1] // (1 + is_fused)), dtype)
    built.add("pointwise", "activation", wide, inner, detail=pointwise_work("silu"))
    return [built.add("reduce", "sum", product(2, inner, width), tokens.like(dtype=dtype), detail=Work(2.0))]
