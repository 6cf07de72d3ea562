"""PyTorch's operators, as nodes of our graph. Those with matrix products are in `aten_products`."""

import math

import numpy as np

from perfmodel.formats.graphs import aten_products
from perfmodel.formats.graphs.aten_registry import Operands, translates, translation_of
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


def translated(built: Builder, target: str, given: Operands) -> list[Tensor]:
    """Return the operator's results, or its first few: the statistics that a norm also returns are left out."""
    space, _, name = target.partition(".")
    op = name.strip("_").removeprefix("special_")
    if (translation := translation_of(space, op)) is not None:
        made = translation(built, op, given)
        return made if isinstance(made, list) else [made]
    if space == "aten" and (work := pointwise_work(op)) is not None:
        return [built.add("pointwise", op, given.tensors, given.result, detail=work)]
    built.add("unknown", target, given.tensors, *given.results)
    return given.results


def multiplies_matrices(target: str) -> bool:
    space, _, name = target.partition(".")
    return getattr(translation_of(space, name.strip("_")), "__module__", None) == aten_products.__name__


def _simply(kind: Kind, work: Work, names: str, as_op: str = "") -> None:
    translates(names)(lambda built, op, given: built.add(kind, as_op or op, given.tensors, given.result, detail=work))


@translates("(unsafe_)?view(_as|_copy)? reshape(_as)? (un)?flatten ravel (un)?squeeze alias(_copy)? lift_fresh(_copy)?")
@translates(r"view_as_(real|complex) resolve_(conj|neg) (un)?squeeze_copy reshape_alias atleast_\dd")
def _reshape(built: Builder, op: str, given: Operands) -> Tensor:
    if given.first.dtype != given.result.dtype:
        return built.add("view", "relabel", [given.first], given.result, detail=False)
    return built.view("reshape", given.first, given.result.shape)


@translates("detach(_copy)? data")
def _detach(built: Builder, op: str, given: Operands) -> Tensor:
    return built.detach(given.first)


@translates("(native_|feature_)?(alpha_)?dropout")
def _dropout(built: Builder, op: str, given: Operands) -> Tensor:
    if not given.arguments.get("p"):
        return given.first
    return built.add("view", "dropout", [given.first], given.result)


@translates("permute transpose swapaxes swapdims t mT mH matrix_H adjoint numpy_T movedim moveaxis")
def _permute(built: Builder, op: str, given: Operands) -> Tensor:
    rank, values = len(given.first.shape), list(given.arguments.values())[1:]
    axes = list(range(rank))
    if op == "permute":
        axes = values[0]
    elif op in ("t", "numpy_T") or rank < 2:
        axes.reverse()
    elif op.startswith("move"):
        sources, places = ([at % rank for at in (each if isinstance(each, list) else [each])] for each in values)
        axes = [axis for axis in axes if axis not in sources]
        for place, source in sorted(zip(places, sources, strict=True)):
            axes.insert(place, source)
    else:
        one, other = values or (-2, -1)
        axes[one], axes[other] = axes[other], axes[one]
    return built.permute(given.first, axes)


@translates("slice narrow (unsafe_|tensor_)?split(_with_sizes)? [hvd]split (unsafe_)?chunk select unbind")
def _slice(built: Builder, op: str, given: Operands) -> list[Tensor]:
    if op not in ("select", "unbind"):
        return [built.view("slice", given.first, each.shape) for each in given.results]
    axis = given.arguments.get("dim", 0) % len(given.first.shape)
    return [built.select(given.first, axis) for _ in given.results]


@translates("expand(_as)? broadcast_to broadcast_tensors meshgrid unfold as_strided diagonal")
def _repeating_view(built: Builder, op: str, given: Operands) -> list[Tensor]:
    form = "expand" if op.startswith(("expand", "broadcast")) else "windows"
    return [built.view(form, source, each.shape) for source, each in zip(given.tensors, given.results, strict=False)]


@translates("contiguous clone")
def _contiguous(built: Builder, op: str, given: Operands) -> Tensor:
    """A clone that names a memory format is what a decomposed program has for `contiguous`."""
    if op == "clone" and "memory_format" not in given.arguments:
        return built.add("copy", op, [given.first], given.result)
    return built.add("view", "contiguous", [given.first], given.result)


@translates("to(_copy)? type_as")
def _cast(built: Builder, op: str, given: Operands) -> Tensor:
    if op == "type_as":
        other = built.detach(built.view("slice", given.tensors[1], ()))
        return built.add("cast", op, [given.first, other], given.result)
    return built.cast(given.first, given.result.dtype)


@translates(
    "(new_)?(zeros|ones|full|empty|rand|randn|randint)(_like|_strided|_permuted)? arange eye scalar_tensor zero"
)
@translates(r"(lin|log)space fill randperm \w+_window tri[lu]_indices fft_r?fftfreq")
def _fill(built: Builder, op: str, given: Operands) -> Tensor:
    filled = built.add("pointwise", op, [], given.result, detail=ONE_OP)
    if not op.endswith("_like"):
        return filled
    return built.add("view", "update", [filled, built.detach(given.first)], filled.like())


@translates("copy")
def _assign(built: Builder, op: str, given: Operands) -> Tensor:
    return built.add("copy", op, given.tensors[1:], given.result)


@translates("(unsafe_)?index_put(_impl)? index_(add|copy|fill|reduce) put scatter(_add|_reduce)?")
@translates("(slice|select|diagonal|as_strided)_scatter")
def _write(built: Builder, op: str, given: Operands) -> Tensor:
    """In place, only the elements that are written move. Otherwise the whole tensor is copied."""
    base, *read = given.tensors
    if not given.in_place:
        return built.add("copy", op, given.tensors, given.result)
    adds = op.endswith(("add", "reduce")) or bool(given.arguments.get("accumulate") or given.arguments.get("reduce"))
    written = built.written_part(op, base, _written_elements(op, given), read, adds=adds)
    return built.add("view", "update", [base, written], given.result)


def _written_elements(op: str, given: Operands) -> int:
    base, first_read = given.tensors[:2]
    if "indices" in given.arguments:
        indices = {axis: each for axis, each in enumerate(given.arguments["indices"]) if each is not None}
        if any(each.dtype == "bool" for each in indices.values()):  # a mask may pick any number
            return base.elements
        places = math.prod(np.broadcast_shapes(*(each.shape for each in indices.values())))
        return places * math.prod(size for axis, size in enumerate(base.shape) if axis not in indices)
    if op.startswith("index"):
        return first_read.elements * base.elements // max(base.shape[given.arguments["dim"]], 1)
    return first_read.elements


@translates("embedding_bag(_forward_only)?")
def _embedding_bag(built: Builder, op: str, given: Operands) -> Tensor:
    rows_per_bag = given.tensors[1].elements / max(given.result.shape[0], 1)
    return built.add("gather", "embedding_bag", given.tensors, given.result, detail=Work(rows_per_bag))


@translates("(arg|m)?sort topk kthvalue (nan)?median mode")
def _sort(built: Builder, op: str, given: Operands) -> list[Tensor]:
    length = given.arguments["k"] if op == "topk" else (given.first.shape or (1,))[given.arguments.get("dim", -1) or 0]
    built.add("norm" if "sort" in op else "reduce", op, [given.first], *given.results, detail=sorting_work(length))
    return given.results


@translates("searchsorted bucketize")
def _search(built: Builder, op: str, given: Operands) -> Tensor:
    edges = given.named("sorted_sequence", "boundaries")[0].shape[-1]
    return built.add("pointwise", op, given.tensors, given.result, detail=sorting_work(edges))


@translates("fft_(i?[rh]?fft[2n]?|[rc]2[rc]) i?stft")
def _fourier(built: Builder, op: str, given: Operands) -> Tensor:
    larger = max(given.first, given.result, key=lambda each: each.elements)
    usual = range(len(larger.shape)) if op.endswith("n") else [-2, -1] if op.endswith("2") else [-1]
    axes = np.atleast_1d(usual if given.arguments.get("dim") is None else given.arguments["dim"])
    points = given.arguments.get("n_fft") or math.prod(larger.shape[axis] for axis in axes)
    work = Work(fourier_work(points).vector_ops * larger.elements / max(given.first.elements, 1))
    return built.add("norm", "fft", given.tensors, given.result, detail=work)


@translates(r"(de)?quantize_per_\w+", "quantized_decomposed")
def _quantise(built: Builder, op: str, given: Operands) -> Tensor:
    """The operator after a dequantisation runs on the narrow values, as it does once a backend has fused the two."""
    return given.first if op.startswith("de") else built.cast(given.first, given.result.dtype)


@translates("add_batch_dim", "vmap")
def _enter_map(built: Builder, op: str, given: Operands) -> Tensor:
    return built.view("slice", given.first, given.result.shape)


@translates("remove_batch_dim", "vmap")
def _leave_map(built: Builder, op: str, given: Operands) -> Tensor:
    """What ran inside is costed as one pass over its whole result."""
    return built.add("pointwise", "vmap", [given.first], given.result, detail=ONE_OP)


@translates("(ps_)?roi_(align|pool)", "torchvision")
def _regions(built: Builder, op: str, given: Operands) -> Tensor:
    return built.add("gather", op, given.tensors, given.result, detail=Work(4.0))


@translates(r"(adaptive_)?(avg|max|lp)_pool\dd(_with_indices)?")
def _pool(built: Builder, op: str, given: Operands) -> Tensor:
    axes, source, result = int(op.partition("pool")[2][0]), given.first, given.result
    if op.startswith("adaptive") and math.prod(result.shape[-axes:]) == 1:
        return built.add("reduce", "mean", [source], result, detail=ONE_OP)
    sizes = given.arguments.get("kernel_size") or []
    sizes = sizes if isinstance(sizes, list) else [sizes]
    window = math.prod(sizes) ** (axes // len(sizes)) if sizes else max(source.elements / max(result.elements, 1), 1)
    return built.add("pool", "max_pool" if "max" in op else "avg_pool", [source], result, detail=Work(window))


@translates("max min")
def _extreme(built: Builder, op: str, given: Operands) -> Tensor:
    kind: Kind = "pointwise" if len(given.tensors) > 1 else "reduce"
    return built.add(kind, op, given.tensors, given.result, detail=ONE_OP)


@translates("pow")
def _power(built: Builder, op: str, given: Operands) -> Tensor:
    is_whole = given.arguments.get("exponent") in (2, 3, 4)
    return built.add("pointwise", op, given.tensors, given.result, detail=ONE_OP if is_whole else pointwise_work(op))


@translates("(var|std)(_mean)? aminmax")
def _moments(built: Builder, op: str, given: Operands) -> list[Tensor]:
    built.add("reduce", op, [given.first], *given.results, detail=Work(3.0))
    return given.results


_simply("pointwise", Work(2.0), r"(native_|cudnn_)?batch_norm\w*", "batch_norm")
_simply("norm", NORM, "(native_)?layer_norm", "layer_norm")
_simply("norm", NORM, "(native_)?group_norm instance_norm", "group_norm")
_simply("norm", NORM, "(fused_)?rms_norm weight_norm(_interface)?", "rms_norm")
_simply("norm", SOFTMAX, "(safe_)?softmax", "softmax")
_simply("norm", SOFTMAX, "log_softmax")
_simply("norm", ONE_OP, "cumsum cumprod cummax cummin")
_simply("norm", SOFTMAX, "logcumsumexp")
_simply("reduce", RANDOM, "multinomial")
_simply(
    "reduce", ONE_OP, "sum mean prod amax amin argmax argmin any all count_nonzero nansum nanmean trace histc bincount"
)
_simply("reduce", Work(2.0), "norm linalg_(vector_)?norm frobenius_norm dist")
_simply("reduce", SOFTMAX, "logsumexp cross_entropy_loss nll_loss(_nd|_forward|2d_forward)? kl_div")
_simply("reduce", SOFTMAX, "(mse|l1|smooth_l1|huber)_loss binary_cross_entropy(_with_logits)?")
_simply("pointwise", Work(4.0), r"fake_quantize_per_\w+ isin affine_grid_generator (linalg_)?cross prelu_kernel")
_simply("gather", ONE_OP, "embedding index index_select gather take(_along_dim)? unsafe_index")
_simply("pool", Work(1.0), r"upsample_nearest\w+", "upsample")
_simply("pool", Work(8.0), r"upsample_\w+ grid_sampler\w*", "upsample")
_simply("copy", Work(), "cat concat concatenate stack [hv]stack", "cat")
_simply("copy", Work(), r"(constant_|reflection_|replication_)?pad(_nd|\dd)? roll flip repeat(_interleave)? tile")
_simply("copy", Work(), r"pixel_(un)?shuffle channel_shuffle im2col col2im masked_scatter diff one_hot max_unpool\dd")
_simply("copy", Work(), "diag(_embed)? block_diag rot90 flip(lr|ud) fft_i?fftshift (d|column_|row_)stack")
_simply("copy", Work(), r"convert_weight_to_int4pack\w* (permute|transpose|t|slice|select|expand)_copy")
