"""PyTorch's operators, as nodes of our graph."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from perfmodel.networks.builder import Builder
from perfmodel.networks.graph import Kind, Tensor, Work
from perfmodel.networks.vector_work import NORM, ONE_OP, SOFTMAX, pointwise_work


class Operands(NamedTuple):
    arguments: dict[str, Any]
    results: list[Tensor]
    """As the program declares them."""

    @property
    def tensors(self) -> list[Tensor]:
        values = (each for value in self.arguments.values() for each in (value if isinstance(value, list) else [value]))
        return [each for each in values if isinstance(each, Tensor)]

    @property
    def first(self) -> Tensor:
        return self.tensors[0]

    @property
    def result(self) -> Tensor:
        return self.results[0]


Translation = Callable[[Builder, str, Operands], Tensor | list[Tensor]]
_TRANSLATIONS: list[tuple[re.Pattern[str], Translation]] = []


def translated(built: Builder, target: str, given: Operands) -> list[Tensor]:
    """Return the operator's results, or its first few: the statistics that a norm also returns are left out."""
    space, _, name = target.partition(".")
    op = name.strip("_")
    translation = next((each for names, each in _TRANSLATIONS if names.fullmatch(op) and space == "aten"), None)
    if translation is not None:
        made = translation(built, op, given)
        return made if isinstance(made, list) else [made]
    if space == "aten" and (work := pointwise_work(op)) is not None:
        return [built.add("pointwise", op, given.tensors, given.result, detail=work)]
    built.add("unknown", target, given.tensors, *given.results)
    return given.results


def _translates(names: str) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        _TRANSLATIONS.append((re.compile("|".join(names.split())), translation))
        return translation

    return register


def _simply(kind: Kind, work: Work, names: str, as_op: str = "") -> None:
    _translates(names)(lambda built, op, given: built.add(kind, as_op or op, given.tensors, given.result, detail=work))


@_translates("(unsafe_)?view(_as|_copy)? reshape(_as)? (un)?flatten ravel (un)?squeeze alias detach lift_fresh(_copy)?")
@_translates("view_as_(real|complex) resolve_(conj|neg)")
def _reshape(built: Builder, op: str, given: Operands) -> Tensor:
    if given.first.dtype != given.result.dtype:
        return built.add("view", "relabel", [given.first], given.result, detail=False)
    return built.view("reshape", given.first, given.result.shape)


@_translates("(native_|feature_|alpha_)?dropout")
def _dropout(built: Builder, op: str, given: Operands) -> Tensor:
    if not given.arguments.get("p"):
        return given.first
    return built.add("view", "dropout", [given.first], given.result)


@_translates("permute transpose swapaxes swapdims t mT mH numpy_T movedim moveaxis")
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


@_translates("slice narrow (unsafe_|tensor_)?split(_with_sizes)? (unsafe_)?chunk select unbind")
def _slice(built: Builder, op: str, given: Operands) -> list[Tensor]:
    if op not in ("select", "unbind"):
        return [built.view("slice", given.first, each.shape) for each in given.results]
    axis = given.arguments.get("dim", 0) % len(given.first.shape)
    parts = (built.view("slice", given.first, (*each.shape[:axis], 1, *each.shape[axis:])) for each in given.results)
    return [built.view("reshape", part, given.result.shape) for part in parts]


@_translates("expand(_as)? broadcast_to broadcast_tensors meshgrid unfold as_strided diagonal")
def _repeating_view(built: Builder, op: str, given: Operands) -> list[Tensor]:
    form = "expand" if op.startswith(("expand", "broadcast")) else "windows"
    return [built.view(form, source, each.shape) for source, each in zip(given.tensors, given.results, strict=False)]


@_translates("contiguous clone")
def _contiguous(built: Builder, op: str, given: Operands) -> Tensor:
    """A clone that names a memory format is what a decomposed program has for `contiguous`."""
    if op == "clone" and "memory_format" not in given.arguments:
        return built.add("copy", op, [given.first], given.result)
    return built.add("view", "contiguous", [given.first], given.result)


@_translates("to(_copy)? type_as")
def _cast(built: Builder, op: str, given: Operands) -> Tensor:
    if op == "type_as":
        return built.add("cast", op, [given.first, built.view("slice", given.tensors[1], ())], given.result)
    return built.cast(given.first, given.result.dtype)


@_translates(
    "(new_)?(zeros|ones|full|empty|rand|randn|randint)(_like|_strided)? arange eye linspace scalar_tensor zero"
)
def _fill(built: Builder, op: str, given: Operands) -> Tensor:
    filled = built.add("pointwise", op, [], given.result, detail=ONE_OP)
    return built.add("view", "update", [filled, given.first], filled.like()) if op.endswith("_like") else filled


@_translates("copy")
def _assign(built: Builder, op: str, given: Operands) -> Tensor:
    return built.add("copy", op, given.tensors[1:], given.result)


@_translates("linear matmul mm bmm mv dot addmm baddbmm addmv int_mm scaled_mm")
def _matmul(built: Builder, op: str, given: Operands) -> Tensor:
    tensors = [*given.tensors[1:], given.first] if "add" in op else given.tensors
    right = built.permute(tensors[1], range(len(tensors[1].shape))[::-1]) if op == "linear" else tensors[1]
    return built.matmul(tensors[0], right, given.result.dtype, *tensors[2:])


@_translates("einsum outer")
def _einsum(built: Builder, op: str, given: Operands) -> Tensor:
    return built.einsum(given.arguments.get("equation", "i,j->ij"), given.tensors, given.result)


@_translates("tensordot")
def _tensordot(built: Builder, op: str, given: Operands) -> Tensor:
    left, right = ([(side, at) for at in range(len(each.shape))] for side, each in enumerate(given.tensors))
    for one, other in zip(given.arguments["dims_self"], given.arguments["dims_other"], strict=True):
        right[other] = left[one]
    kept = [each for each in left + right if (left + right).count(each) == 1]
    return built.contract(given.first, given.tensors[1], (left, right, kept), given.result.dtype)


@_translates(r"conv(_transpose)?\dd convolution")
def _convolution(built: Builder, op: str, given: Operands) -> Tensor:
    transposed = "transpose" in op or given.arguments.get("transposed", False)
    return built.convolution(given.tensors, given.result, given.arguments.get("groups", 1), transposed=transposed)


@_translates(r"scaled_dot_product_\w*attention(_for_cpu)?")
def _attention(built: Builder, op: str, given: Operands) -> Tensor:
    return built.attention(given.tensors, given.result, causal=given.arguments.get("is_causal", False))


@_translates("lstm gru rnn_tanh rnn_relu")
def _recurrent(built: Builder, op: str, given: Operands) -> list[Tensor]:
    sequence, directions = given.first, 1 + given.arguments["bidirectional"]
    steps, samples = sequence.shape[:2][:: -1 if given.arguments["batch_first"] else 1]
    matrices = [each for each in given.arguments["params"] if len(each.shape) == 2]
    own = len(matrices) // (given.arguments["num_layers"] * directions)
    for first in range(0, len(matrices), own * directions):
        state = built.add("pointwise", "zeros", [], sequence.like((samples, matrices[first + 1].shape[1])))
        starts = range(first, first + own * directions, own)
        passes = [built.recurrence(steps, sequence, matrices[at], matrices[at + 1], state) for at in starts]
        sequence = built.add("view", "collect", passes, given.result.like())
    return [sequence, *(built.view("slice", sequence, each.shape) for each in given.results[1:])]


@_translates("(lstm|gru|rnn_tanh|rnn_relu)_cell")
def _cell(built: Builder, op: str, given: Operands) -> list[Tensor]:
    state = built.recurrence(1, given.first, given.arguments["w_ih"], given.arguments["w_hh"], given.tensors[1])
    return [built.view("reshape", state, each.shape) for each in given.results]


@_translates(r"(adaptive_)?(avg|max|lp)_pool\dd(_with_indices)?")
def _pool(built: Builder, op: str, given: Operands) -> Tensor:
    axes, source, result = int(op.partition("pool")[2][0]), given.first, given.result
    if op.startswith("adaptive") and math.prod(result.shape[-axes:]) == 1:
        return built.add("reduce", "mean", [source], result, detail=ONE_OP)
    sizes = given.arguments.get("kernel_size") or []
    sizes = sizes if isinstance(sizes, list) else [sizes]
    window = math.prod(sizes) ** (axes // len(sizes)) if sizes else max(source.elements / max(result.elements, 1), 1)
    return built.add("pool", "max_pool" if "max" in op else "avg_pool", [source], result, detail=Work(window))


@_translates("max min")
def _extreme(built: Builder, op: str, given: Operands) -> Tensor:
    kind: Kind = "pointwise" if len(given.tensors) > 1 else "reduce"
    return built.add(kind, op, given.tensors, given.result, detail=ONE_OP)


@_translates("pow")
def _power(built: Builder, op: str, given: Operands) -> Tensor:
    is_whole = given.arguments.get("exponent") in (2, 3, 4)
    return built.add("pointwise", op, given.tensors, given.result, detail=ONE_OP if is_whole else pointwise_work(op))


@_translates("(var|std)(_mean)?")
def _moments(built: Builder, op: str, given: Operands) -> list[Tensor]:
    built.add("reduce", op, [given.first], *given.results, detail=Work(3.0))
    return given.results


_simply("pointwise", Work(2.0), r"(native_|cudnn_)?batch_norm\w*", "batch_norm")
_simply("norm", NORM, "(native_)?layer_norm", "layer_norm")
_simply("norm", NORM, "(native_)?group_norm instance_norm", "group_norm")
_simply("norm", NORM, "(fused_)?rms_norm weight_norm", "rms_norm")
_simply("norm", SOFTMAX, "(safe_)?softmax", "softmax")
_simply("norm", SOFTMAX, "log_softmax")
_simply("norm", ONE_OP, "cumsum cumprod")
_simply("reduce", ONE_OP, "sum mean prod amax amin argmax argmin any all count_nonzero")
_simply("reduce", Work(2.0), "norm linalg_(vector_)?norm")
_simply("reduce", SOFTMAX, "logsumexp cross_entropy_loss nll_loss(_nd|_forward)? mse_loss")
_simply("gather", ONE_OP, "embedding index index_select gather take(_along_dim)? unsafe_index")
_simply("pool", Work(1.0), r"upsample_nearest\w+", "upsample")
_simply("pool", Work(8.0), r"upsample_\w+ grid_sampler\w*", "upsample")
_simply("copy", Work(), "cat concat concatenate stack [hv]stack", "cat")
_simply("copy", Work(), r"(constant_|reflection_|replication_)?pad(_nd|\dd)? roll flip repeat(_interleave)? tile")
_simply(
    "copy", Work(), r"pixel_(un)?shuffle channel_shuffle im2col col2im index_(put|add|copy) \w*scatter\w* diff one_hot"
)
