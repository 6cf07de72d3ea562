"""The layers with products that ONNX and ONNX Runtime have in common, though with inputs in different orders."""

import math
from collections.abc import Sequence

from perfmodel.formats.graphs.onnx_call import OnnxCall
from perfmodel.operators.graph.builder import Builder
from perfmodel.operators.graph.graph import Product, Scores, Tensor, Work
from perfmodel.operators.graph.recurrent import recurrence
from perfmodel.operators.graph.vector_work import pointwise_work


def transposed(built: Builder, matrices: Tensor, is_wanted: object = True) -> Tensor:
    """With the last two axes swapped. A vector stays as it is."""
    rank = len(matrices.shape)
    return built.permute(matrices, [*range(rank - 2), -1, -2]) if is_wanted and rank > 1 else matrices


def general_product(built: Builder, call: OnnxCall, inputs: Sequence[Tensor], dtype: str) -> Tensor:
    """The product of the first two inputs, each transposed as the node's attributes say, with any bias and scales."""
    operands = []
    for side, operand in zip("AB", inputs, strict=False):
        rank = len(operand.shape)
        if call.settings.get(f"transBatch{side}"):  # the rows come first, and the stacked axes after them
            operand = built.permute(operand, [*range(1, rank - 1), 0, rank - 1])
        operands.append(transposed(built, operand, call.settings.get(f"trans{side}")))
    return built.matmul(operands[0], operands[1], dtype, *inputs[2:])


def activated(built: Builder, tensor: Tensor, name: bytes | None) -> Tensor:
    """After the activation that an attribute names, if it names one."""
    if not name or (op := name.decode().lower()) in ("none", "identity"):
        return tensor
    return built.add("pointwise", op, [tensor], tensor.like(), detail=pointwise_work(op) or Work(8.0, 1.0))


def dynamically_quantised(built: Builder, tensor: Tensor) -> tuple[Tensor, Tensor]:
    """Return the tensor in 8 bits, and its scale. One pass finds its range, and another converts it."""
    scale = built.add("reduce", "range", [tensor], Tensor((), "fp32"), detail=Work(2.0))
    return built.add("pointwise", "quantize", [tensor, scale], tensor.like(dtype="int8"), detail=Work(3.0)), scale


def heads_first(built: Builder, operand: Tensor, heads: int) -> Tensor:
    """As [batch, heads, tokens, depth], from that or from [batch, tokens, heads x depth]."""
    if len(operand.shape) == 4:
        return operand
    split = built.view("reshape", operand, (*operand.shape[:2], heads, operand.shape[2] // heads))
    return built.permute(split, (0, 2, 1, 3))


def attention(
    built: Builder, inputs: Sequence[Tensor], keys: int, dtype: str, *, causal: object, joined: bool
) -> Tensor:
    """The first three inputs have their heads first. Any others are masks and caches, whose tokens `keys` includes.

    A `joined` result is [batch, tokens, heads x depth].
    """
    (batch, heads, queries, key_depth), value_depth = inputs[0].shape, inputs[2].shape[-1]
    scores = Scores(batch * heads, queries, keys, key_depth, value_depth, bool(causal))
    result = built.add(
        "attention", "attention", inputs, Tensor((batch, heads, queries, value_depth), dtype), detail=scores
    )
    if not joined:
        return result
    return built.view("reshape", built.permute(result, (0, 2, 1, 3)), (batch, queries, heads * value_depth))


def cache_after(built: Builder, new: Tensor, past: Sequence[Tensor], tokens: int) -> Tensor:
    """The cache of so many tokens, once the new keys or values have been written into it in place."""
    written = built.written_part("cache", new, new.elements, [new], adds=False) if past else new
    return built.add("view", "collect", [written, *past], new.like((*new.shape[:-2], tokens, new.shape[-1])))


def recurrent(built: Builder, call: OnnxCall, from_input: Tensor, from_state: Tensor) -> list[Tensor]:
    """Return all states, the last, and an LSTM's last cells. The weights are [directions, gates, inputs or state]."""
    sequence, steps_axis, dtype = call.first, call.settings.get("layout", 0), call.dtype(0)
    steps, samples = sequence.shape[steps_axis], sequence.shape[1 - steps_axis]
    directions, width = from_state.shape[0], from_state.shape[-1]
    states = [built.select(each, steps_axis) for each in call.at(5)]
    state = states[0] if states else built.add("pointwise", "zeros", [], Tensor((samples, width), dtype))
    passes = [
        recurrence(built, sequence, steps_axis, state, built.select(from_input, 0), built.select(from_state, 0))
        for _ in range(directions)
    ]
    every = built.add("view", "collect", passes, Tensor((steps, directions, samples, width), dtype))
    last = built.permute(built.select(every, 0), (1, 0, 2) if steps_axis else (0, 1, 2))
    return [built.permute(every, (2, 0, 1, 3)) if steps_axis else every, last, last]


def linear_attention(built: Builder, call: OnnxCall) -> list[Tensor]:
    """Return the result, the last state, and all states.

    For each token and head, a product of the key and the value updates a state of [key depth, value depth], and one
    with the query reads it. The delta rule first reads it with the key too. Products within a chunk are left out.
    """
    (queries, keys, values), settings, dtype = call.at(0, 1, 2), call.settings, call.dtype(0)
    (batch, tokens, _), heads = queries.shape, settings.get("v_num_heads") or settings["kv_num_heads"]
    key_depth, depth = keys.shape[-1] // settings["kv_num_heads"], values.shape[-1] // heads
    state = Tensor((batch, heads, key_depth, depth), dtype)
    update, read = Product(batch * heads, key_depth, depth, tokens), Product(batch * heads, tokens, depth, key_depth)
    if b"delta" in settings.get("update_rule", b"gated_delta"):
        before = built.add("view", "collect", [values, *call.at(3)], state.like())
        values = built.add("product", "linear_attention", [keys, before, values], values.like(), detail=read)
    built.add("product", "linear_attention", [keys, values, *call.at(3, 4, 5)], state, detail=update)
    reading = max(heads, settings["q_num_heads"])
    result = Tensor((batch, tokens, reading * depth), dtype)
    built.add("product", "linear_attention", [queries, state], result, detail=read._replace(count=batch * reading))
    return [result, state, built.add("copy", "states", [state], state.like((batch, tokens, *state.shape[1:])))]


def causal_convolution(built: Builder, call: OnnxCall) -> list[Tensor]:
    """Return the result of a depthwise convolution along the last axis, and the inputs that the next call needs."""
    image, filters = call.at(0, 1)
    made = built.convolution([image, filters, *call.at(2, 3)], image.like(), filters.shape[0])
    kept = (math.prod(filters.shape[2:]) - 1) * call.settings.get("dilation", 1)
    last = built.view("slice", image, (*image.shape[:2], kept))
    return [activated(built, made, call.settings.get("activation")), built.add("copy", "state", [last], last.like())]
