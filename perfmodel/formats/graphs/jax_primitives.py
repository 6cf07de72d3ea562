"""JAX's primitives, as nodes of our graph."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from perfmodel.formats.values import spelling
from perfmodel.operators.graph.builder import Builder
from perfmodel.operators.graph.graph import Kind, Product, Scores, Tensor, Work
from perfmodel.operators.graph.vector_work import ONE_OP, RANDOM, SOFTMAX, fourier_work, pointwise_work, sorting_work


class Equation(NamedTuple):
    op: str
    settings: Mapping[str, Any]
    inputs: list[Tensor]
    results: list[Tensor]


Translation = Callable[[Builder, Equation], Tensor | list[Tensor]]
_TRANSLATIONS: dict[str, Translation] = {}


def tensor_like(array: Any) -> Tensor:
    name = str(array.dtype)
    narrow = next((ours for ours in ("fp8", "fp4") if name.startswith(f"float{ours[2]}_")), None)
    other = (
        "int32" if name.startswith(("key", "[")) else "int4" if name.endswith("int2") else spelling(name.lstrip("u"))
    )
    return Tensor(tuple(map(int, array.shape)), narrow or other)


def translation_of(primitive: str) -> Translation | None:
    op = _own_name(primitive)
    return _TRANSLATIONS.get(op) or (None if pointwise_work(op) is None else _pointwise)


def translated(built: Builder, given: Equation) -> list[Tensor]:
    if not given.results:
        return []
    made = (translation_of(given.op) or _unknown)(built, given._replace(op=_own_name(given.op)))
    return made if isinstance(made, list) else [made]


def _own_name(primitive: str) -> str:
    return "add" if primitive == "add_any" else primitive.replace("-", "_")


def _translates(names: str) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        _TRANSLATIONS.update(dict.fromkeys(names.split(), translation))
        return translation

    return register


def _node(built: Builder, given: Equation, kind: Kind, work: Work | None, op: str = "") -> list[Tensor]:
    built.add(kind, op or given.op, given.inputs, *given.results, detail=work)
    return given.results


def _simply(kind: Kind, work: Work, names: str) -> None:
    _translates(names)(lambda built, given: _node(built, given, kind, work))


def _unknown(built: Builder, given: Equation) -> list[Tensor]:
    return _node(built, given, "unknown", Work())


def _pointwise(built: Builder, given: Equation) -> list[Tensor]:
    return _node(built, given, "pointwise", pointwise_work(given.op))


_simply("copy", Work(), "concatenate stack pad rev tile")
_simply("copy", Work(), "all_gather all_gather_invariant all_gather_reduced all_to_all ppermute")
_simply("copy", ONE_OP, "psum psum_invariant unreduced_psum pmax pmin reduce_scatter unreduced_reduce_scatter")
_simply("norm", ONE_OP, "cumsum cumprod cummax cummin")
_simply("norm", SOFTMAX, "cumlogsumexp")
_simply("reduce", ONE_OP, "argmax argmin reduce reduce_sum reduce_max reduce_min reduce_prod")
_simply("reduce", ONE_OP, "reduce_and reduce_or reduce_xor")
_simply("pointwise", ONE_OP, "iota iota_2x32_shape empty empty2 random_seed random_split random_fold_in")
_simply(
    "pointwise", RANDOM, "random_bits rng_bit_generator rng_uniform threefry2x32 threefry4x32 philox2x32 philox4x32"
)
_simply("gather", ONE_OP, "gather")


@_translates("reshape squeeze expand_dims copy copy_p name reduce_precision optimization_barrier bitcast_convert_type")
@_translates("sharding_constraint reshard device_put layout_constraint relayout with_memory_space_constraint stage")
@_translates("pvary pbroadcast random_wrap random_unwrap random_clone to_edtype from_edtype xla_metadata_value")
@_translates("nonbatchable nondifferentiable_backward nontraceable")  # these three are Equinox's
def _unchanged(built: Builder, given: Equation) -> list[Tensor]:
    pairs = zip(given.inputs, given.results, strict=False)
    return [built.view("reshape", source, each.shape) for source, each in pairs]


@_translates("axis_index platform_index")
def _constant(built: Builder, given: Equation) -> Tensor:
    return Tensor((), "int32", "buffer")


@_translates("stop_gradient")
def _detach(built: Builder, given: Equation) -> Tensor:
    return built.detach(given.inputs[0])


@_translates("slice dynamic_slice split")
def _slice(built: Builder, given: Equation) -> list[Tensor]:
    return [built.view("slice", given.inputs[0], each.shape) for each in given.results]


@_translates("unstack")
def _unstack(built: Builder, given: Equation) -> list[Tensor]:
    return [built.select(given.inputs[0], given.settings["axis"]) for _ in given.results]


@_translates("transpose")
def _transpose(built: Builder, given: Equation) -> Tensor:
    return built.permute(given.inputs[0], given.settings["permutation"])


@_translates("convert_element_type")
def _cast(built: Builder, given: Equation) -> Tensor:
    return built.cast(given.inputs[0], given.results[0].dtype)


@_translates("broadcast_in_dim")
def _broadcast(built: Builder, given: Equation) -> Tensor:
    source, shape = given.inputs[0], given.results[0].shape
    sizes = dict(zip(given.settings["broadcast_dimensions"], source.shape, strict=True))
    aligned = built.view("reshape", source, tuple(sizes.get(axis, 1) for axis in range(len(shape))))
    return built.view("expand", aligned, shape)


@_translates("dynamic_update_slice scatter scatter_add scatter_sub scatter_mul scatter_max scatter_min")
def _update(built: Builder, given: Equation) -> Tensor:
    base, *others = given.inputs
    read = others[:1] if given.op == "dynamic_update_slice" else others
    return built.updated(given.op, base, read[-1].elements, read, adds=given.op.startswith("scatter_"))


@_translates("reduce_window reduce_window_sum reduce_window_max reduce_window_min")
@_translates("select_and_scatter select_and_scatter_add select_and_gather_add")
def _pool(built: Builder, given: Equation) -> list[Tensor]:
    window = Work(math.prod(given.settings["window_dimensions"]))
    return _node(built, given, "pool", window, "max_pool" if given.op.endswith("max") else "avg_pool")


@_translates("sort top_k approx_top_k")
def _sort(built: Builder, given: Equation) -> list[Tensor]:
    length = given.settings.get("k") or given.inputs[0].shape[given.settings.get("dimension", -1)]
    return _node(built, given, "norm" if given.op == "sort" else "reduce", sorting_work(length))


@_translates("fft")
def _fourier(built: Builder, given: Equation) -> list[Tensor]:
    return _node(built, given, "norm", fourier_work(math.prod(given.settings["fft_lengths"])))


@_translates("polynomial")
def _polynomial(built: Builder, given: Equation) -> list[Tensor]:
    """Horner's rule takes one multiply-add for each coefficient but the last."""
    return _node(built, given, "pointwise", Work(max(len(given.inputs) - 2.0, 1.0)))


@_translates("dot_general dot_general_ext scaled_dot scaled_matmul scaled_matmul_wrapper")
def _dot(built: Builder, given: Equation) -> Tensor | list[Tensor]:
    """Any inputs after the two operands are their blocks' scales. `scaled_matmul` takes [stack, rows, terms] twice."""
    if given.settings.get("sparsity_config") is not None:
        return _unknown(built, given)
    summed, stacked = given.settings.get("dimension_numbers", (((2,), (2,)), ((0,), (0,))))
    left, right = ([(side, axis) for axis in range(len(each.shape))] for side, each in enumerate(given.inputs[:2]))
    for one, other in (*zip(*summed, strict=True), *zip(*stacked, strict=True)):
        right[other] = left[one]
    kept = [left[axis] for axis in stacked[0]] + [each for each in left + right if (left + right).count(each) == 1]
    first, second, *scales = given.inputs
    return built.contract(first, second, (left, right, kept), given.results[0].dtype, *scales)


@_translates("ragged_dot_general")
def _ragged_dot(built: Builder, given: Equation) -> Tensor:
    """The groups share out the left operand's rows or, as in the weights' gradient, the terms of both."""
    (left, right, sizes), numbers = given.inputs[:3], given.settings["ragged_dot_dimension_numbers"]
    (summed, _), (stacked, _) = numbers.dot_dimension_numbers
    count, k = (math.prod(left.shape[axis] for axis in axes) for axes in (stacked, summed))
    groups = 1 if (ragged := numbers.lhs_ragged_dimensions[0]) in stacked else sizes.shape[-1]
    m, n = (each.elements / max(count * k, 1) for each in (left, right))
    shares = (m, n, k / groups) if ragged in summed else (m / groups, n / groups, k)
    return built.add(
        "product", "grouped_matmul", given.inputs, given.results[0], detail=Product(count * groups, *shares)
    )


@_translates("symmetric_product")
def _symmetric_product(built: Builder, given: Equation) -> Tensor:
    matrix, addend = given.inputs
    transposed = built.permute(matrix, [*range(len(matrix.shape) - 2), -1, -2])
    return built.matmul(matrix, transposed, given.results[0].dtype, addend)


@_translates("triangular_solve")
def _triangular_solve(built: Builder, given: Equation) -> Tensor:
    return built.triangular_solve(given.inputs[0], given.inputs[1], given.results[0])


@_translates("dot_product_attention_fwd_wrapper dot_product_attention_bwd_wrapper")
def _cudnn_attention(built: Builder, given: Equation) -> list[Tensor]:
    """In cuDNN's layout 0, the operands are [batch, tokens, heads, depth]. In layout 1, the heads come first."""
    tokens_axis, shapes = 2 if given.settings["layout"] else 1, [each.shape for each in given.inputs[:3]]
    heads, causal = shapes[0][0] * shapes[0][3 - tokens_axis], "CAUSAL" in given.settings["mask_type"].name
    scores = Scores(heads, shapes[0][tokens_axis], shapes[1][tokens_axis], shapes[0][-1], shapes[2][-1], causal)
    op = "attention" if tokens_axis == 2 else "tokens_first_attention"
    built.add("attention", op, given.inputs, *given.results, detail=scores)
    built.nodes[-1] = built.nodes[-1]._replace(backward="bwd" in given.op)
    return given.results


@_translates("conv_general_dilated")
def _convolution(built: Builder, given: Equation) -> Tensor:
    """Its axes are only named anew: the workload's `layout` says how an image lies, whatever the function's order."""
    settings, inputs, result = given.settings, given.inputs, given.results[0]
    orders, groups = settings["dimension_numbers"], settings["feature_group_count"] * settings["batch_group_count"]
    image, filters, made = (
        each.like(tuple(each.shape[axis] for axis in order))
        for each, order in zip((*inputs, result), orders, strict=True)
    )
    for source, named in zip(inputs, (image, filters), strict=True):
        built.add("view", "relabel", [source], named, detail=True)
    taps = math.prod(filters.shape[2:])
    outs, phases = made.shape[1] / groups, min(math.prod(settings["lhs_dilation"]), taps)
    rows = made.elements / made.shape[1] * phases / math.prod(settings["lhs_dilation"])
    product = Product(groups, rows, outs, filters.shape[1] * taps / phases, taps / phases)
    built.add("convolution", "convolution", [image, filters], made, detail=product)
    return built.add("view", "relabel", [made], result, detail=False)
