"""PyTorch's matrix products, convolutions, attention and recurrent layers."""

import math
from functools import cache

from perfmodel.formats.graphs.aten_registry import Operands, translates
from perfmodel.operators.graph.builder import Builder
from perfmodel.operators.graph.graph import Product, Scores, Tensor, Work
from perfmodel.operators.graph.recurrent import recurrence
from perfmodel.operators.graph.vector_work import NORM, ONE_OP, pointwise_work


def _transposed(built: Builder, matrix: Tensor) -> Tensor:
    return built.permute(matrix, range(len(matrix.shape))[::-1])


@translates("linear (linalg_)?matmul mm bmm mv v?dot addmm(_activation)? baddbmm addmv int_mm scaled_mm(_v2)?")
@translates("mkldnn_linear weight_int8pack_mm")
def _matmul(built: Builder, op: str, given: Operands) -> Tensor:
    tensors = [*given.tensors[1:], given.first] if "add" in op else given.tensors
    right = _transposed(built, tensors[1]) if op.endswith(("linear", "pack_mm")) else tensors[1]
    return built.matmul(tensors[0], right, given.result.dtype, *tensors[2:])


@translates(r"weight_int4pack_mm\w* dyn_quant_matmul_4bit")
def _four_bit_matmul(built: Builder, op: str, given: Operands) -> Tensor:
    rows, packed, *scales = given.tensors
    weights = built.unpacked(packed, (given.result.shape[-1], rows.shape[-1]), "int4")
    return built.matmul(rows, _transposed(built, weights), given.result.dtype, *scales)


@translates("(scaled_)?grouped_mm(_v2)?")
@translates("grouped_mm_fallback", "transformers")
def _grouped_matmul(built: Builder, op: str, given: Operands) -> Tensor:
    """Offsets cut the operands of two axes into groups: the left by rows, the right by columns, or both by terms."""
    (left, right), result = given.tensors[:2], given.result
    (m, k), n = left.shape[-2:], right.shape[-1]
    if len(left.shape) == len(right.shape) == 3:
        return built.matmul(left, right, result.dtype, *given.tensors[2:])
    if len(right.shape) == 3:
        return built.grouped_matmul(given.tensors, result, right.shape[0], m, n, k)
    groups = (left if len(left.shape) == 3 else result).shape[0]
    sizes = Product(groups, m, n / groups, k) if len(left.shape) == 3 else Product(groups, m, n, k / groups)
    return built.add("product", "grouped_matmul", given.tensors, result, detail=sizes)


@translates("einsum outer ger")
def _einsum(built: Builder, op: str, given: Operands) -> Tensor:
    equation, path = given.arguments.get("equation", "i,j->ij"), given.arguments.get("path") or ()
    return built.einsum(equation, given.tensors, given.result, path)


@translates("addbmm addr")
def _summed_products(built: Builder, op: str, given: Operands) -> Tensor:
    addend, left, right = given.tensors
    labels = ("bmk", "bkn", "mn") if op == "addbmm" else ("m", "n", "mn")
    return built.contract(left, right, labels, given.result.dtype, addend)


@translates("tensordot inner")
def _tensordot(built: Builder, op: str, given: Operands) -> Tensor:
    left, right = ([(side, at) for at in range(len(each.shape))] for side, each in enumerate(given.tensors))
    last = [-1] if left and right else []
    for one, other in zip(given.arguments.get("dims_self", last), given.arguments.get("dims_other", last), strict=True):
        right[other] = left[one]
    kept = [each for each in left + right if (left + right).count(each) == 1]
    return built.contract(given.first, given.tensors[1], (left, right, kept), given.result.dtype)


@translates("bilinear trilinear")
def _bilinear(built: Builder, op: str, given: Operands) -> Tensor:
    """The first input meets the weights of [outputs, first, second], and then the second input meets that product."""
    if op == "trilinear" and [given.arguments[f"expand{at}"] for at in (1, 2, 3)] != [[1, 3], [0], [1, 2]]:
        return built.add("unknown", "aten._trilinear", given.tensors, given.result)
    first, second, weights, *bias = given.tensors if op == "bilinear" else (given.tensors[at] for at in (0, 2, 1))
    lead, dtype = [*range(len(first.shape) - 1)], given.result.dtype
    halfway = built.contract(first, weights, ([*lead, "i"], "oij", [*lead, "o", "j"]), dtype)
    return built.contract(halfway, second, ([*lead, "o", "j"], [*lead, "j"], [*lead, "o"]), dtype, *bias)


@translates("linalg_multi_dot chain_matmul")
def _matrix_chain(built: Builder, op: str, given: Operands) -> Tensor:
    """PyTorch multiplies in the order with the fewest operations. A vector at either end is a row or a column."""
    matrices = given.tensors
    sides = [math.prod(matrices[0].shape[:-1]), *(each.shape[-1] for each in matrices[:-1])]
    sides.append(math.prod(matrices[-1].shape[1:]))

    @cache
    def cheapest(start: int, end: int) -> tuple[int, int]:
        """The multiplications for the matrices from `start` to before `end`, and where that chain is cut last."""
        costs = (
            (cheapest(start, cut)[0] + cheapest(cut, end)[0] + sides[start] * sides[cut] * sides[end], cut)
            for cut in range(start + 1, end)
        )
        return min(costs, default=(0, start))

    def product(start: int, end: int) -> Tensor:
        if end - start == 1:
            return matrices[start]
        cut = cheapest(start, end)[1]
        return built.matmul(product(start, cut), product(cut, end), given.result.dtype)

    return product(0, len(matrices))


@translates("linalg_solve_triangular")
def _triangular_solve(built: Builder, op: str, given: Operands) -> Tensor:
    return built.triangular_solve(given.first, given.tensors[1], given.result)


@translates("cdist(_forward)? euclidean_dist")
def _distances(built: Builder, op: str, given: Operands) -> Tensor:
    """Euclidean distances come from a product of the two sets of points. Other norms take each pair's differences."""
    left, right = given.tensors
    if given.arguments.get("p", 2) != 2:
        return built.add("pointwise", "cdist", given.tensors, given.result, detail=Work(3.0 * left.shape[-1]))
    axes = [*range(len(right.shape) - 2), -1, -2]
    products = built.matmul(left, built.permute(right, axes), given.result.dtype)
    return built.add("pointwise", "sqrt", [products], given.result, detail=Work(6.0, 1.0))


@translates("linalg_vecdot cosine_similarity pairwise_distance")
def _row_products(built: Builder, op: str, given: Operands) -> Tensor:
    """These run on the vector units, as PyTorch multiplies element by element and then sums."""
    largest_first = sorted(given.tensors, key=lambda each: -each.elements)
    return built.add("reduce", op, largest_first, given.result, detail=Work(2.0 if "vecdot" in op else 6.0))


@translates("kron")
def _kronecker(built: Builder, op: str, given: Operands) -> Tensor:
    return built.add("pointwise", "mul", given.tensors, given.result, detail=ONE_OP)


@translates(r"conv(_transpose|_depthwise)?\dd convolution(_mode|_overrideable)? (slow|thnn)_conv\w*\dd(_forward)?")
@translates(r"(cudnn|miopen|mkldnn|mps)_(depthwise_)?convolution(_transpose|_relu|_add_relu)?")
@translates("deform_conv2d", "torchvision")
def _convolution(built: Builder, op: str, given: Operands) -> Tensor:
    transposed = "transpose" in op or given.arguments.get("transposed", False)
    groups = given.arguments.get("groups", given.first.shape[1] if "conv_depthwise" in op else 1)
    inputs = [*given.tensors[:2], *given.named("bias")]
    if op == "deform_conv2d":
        inputs[0] = built.deformed(given.first, given.named("offset", "mask"), inputs[1], given.result)
    return built.convolution(inputs, given.result, groups, transposed=transposed)


@translates("conv_tbc")
def _steps_first_convolution(built: Builder, op: str, given: Operands) -> Tensor:
    inputs = [built.permute(given.first, (1, 2, 0)), built.permute(given.tensors[1], (2, 1, 0)), *given.tensors[2:]]
    steps, *others = given.result.shape
    return built.permute(built.convolution(inputs, given.result.like((*others, steps)), 1), (2, 0, 1))


@translates(r"scaled_dot_product_\w*attention(_for_cpu|_math|_math_for_mps|_overrideable)? cudnn_attention_forward")
def _attention(built: Builder, op: str, given: Operands) -> Tensor:
    return built.attention(given.tensors, given.result, causal=given.arguments.get("is_causal", False))


@translates("(efficient|flash)_attention_forward")
@translates("varlen_attn", "torch_attn")
def _tokens_first_attention(built: Builder, op: str, given: Operands) -> Tensor:
    """Operands are [batch, tokens, heads, depth]. Sequences that are packed end to end are taken as equally long."""
    starts = given.named("cu_seqlens_q", "cum_seq_q", "cu_seq_q")
    causal = given.arguments.get("is_causal") or given.arguments.get("custom_mask_type")
    (*_, heads, depth), samples = given.first.shape, starts[0].elements - 1 if starts else given.first.shape[0]
    queries, keys = (math.prod(each.shape[:-2]) / samples for each in given.tensors[:2])
    scores = Scores(samples * heads, queries, keys, depth, given.result.shape[-1], bool(causal))
    inputs = [*given.tensors[:3], *given.named("bias")]
    return built.add("attention", "tokens_first_attention", inputs, given.result, detail=scores)


@translates("native_multi_head_attention transformer_encoder_layer_fwd")
def _attention_layer(built: Builder, op: str, given: Operands) -> Tensor:
    """The fast paths of nn.MultiheadAttention and nn.TransformerEncoderLayer, whose inputs have the batch first."""
    named, dtype = given.arguments, given.result.dtype
    heads, width = named.get("num_head") or named["num_heads"], named["embed_dim"]

    def linear(rows: Tensor, weights: Tensor, bias: str) -> Tensor:
        return built.matmul(rows, _transposed(built, weights), dtype, *given.named(bias))

    def split(rows: Tensor) -> Tensor:
        projected = linear(rows, built.view("slice", named["qkv_weight"], (width, width)), "qkv_bias")
        return built.permute(built.view("reshape", projected, (*rows.shape[:2], heads, width // heads)), (0, 2, 1, 3))

    def add_and_norm(rows: Tensor, before: Tensor, layer: int) -> Tensor:
        added = built.add("pointwise", "add", [rows, before], rows.like(), detail=ONE_OP)
        scales = given.named(f"norm_weight_{layer}", f"norm_bias_{layer}")
        return built.add("norm", "layer_norm", [added, *scales], rows.like(), detail=NORM)

    operands = [split(each) for each in given.named("query", "key", "value") or [given.first] * 3]
    attended = built.attention([*operands, *given.named("mask")], operands[0].like(), causal=False)
    joined = built.view("reshape", built.permute(attended, (0, 2, 1, 3)), given.result.shape)
    rows = linear(joined, named["proj_weight"], "proj_bias")
    if op == "native_multi_head_attention":
        return rows
    rows = add_and_norm(rows, given.first, 1)
    wide, name = linear(rows, named["ffn_weight_1"], "ffn_bias_1"), "gelu" if named["use_gelu"] else "relu"
    wide = built.add("pointwise", name, [wide], wide.like(), detail=pointwise_work(name))
    return add_and_norm(linear(wide, named["ffn_weight_2"], "ffn_bias_2"), rows, 2)


@translates("lstm gru rnn_tanh rnn_relu")
def _recurrent(built: Builder, op: str, given: Operands) -> list[Tensor]:
    sequence, directions = given.first, 1 + given.arguments["bidirectional"]
    matrices, layers = (
        [each for each in given.arguments["params"] if len(each.shape) == 2],
        given.arguments["num_layers"],
    )
    own, steps_axis = len(matrices) // (layers * directions), int(given.arguments["batch_first"])
    for first in range(0, len(matrices), own * directions):
        passes = [
            recurrence(built, sequence, steps_axis, built.select(given.tensors[1], 0), *matrices[at : at + own])
            for at in range(first, first + own * directions, own)
        ]
        sequence = built.add("view", "collect", passes, given.result.like())
    return [sequence, *(built.view("slice", sequence, each.shape) for each in given.results[1:])]


@translates("mkldnn_rnn_layer")
def _recurrent_layer(built: Builder, op: str, given: Operands) -> list[Tensor]:
    """One direction of one layer, with its steps first, as a decomposed program for the CPU has it."""
    states = recurrence(built, given.first, 0, given.arguments["hx_"], *given.named("weight0", "weight1"))
    return [built.view("slice", states, each.shape) for each in given.results[:3]]


@translates("(lstm|gru|rnn_tanh|rnn_relu)_cell")
def _cell(built: Builder, op: str, given: Operands) -> list[Tensor]:
    sequence = built.view("reshape", given.first, (1, *given.first.shape))
    state = recurrence(built, sequence, 0, given.tensors[1], *given.named("w_ih", "w_hh"))
    return [built.view("reshape", state, each.shape) for each in given.results]
