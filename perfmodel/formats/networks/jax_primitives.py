"""JAX's primitives, as nodes of our graph."""

import math
from collections.abc import Mapping
from typing import Any

from perfmodel.formats.values import spelling
from perfmodel.networks.builder import Builder
from perfmodel.networks.graph import Kind, Product, Tensor, Work
from perfmodel.networks.vector_work import ONE_OP, pointwise_work

_UNCHANGED = """reshape squeeze expand_dims stop_gradient copy copy_p name reduce_precision sharding_constraint
    device_put pvary optimization_barrier random_wrap random_unwrap bitcast_convert_type""".split()
_SIMPLE: dict[str, tuple[Kind, Work]] = {
    **dict.fromkeys(("concatenate", "stack", "pad", "rev", "tile"), ("copy", Work())),
    **dict.fromkeys(("scatter", "scatter_add", "scatter_mul", "scatter_max", "scatter_min"), ("copy", ONE_OP)),
    **dict.fromkeys(("cumsum", "cumprod", "cummax", "cummin"), ("norm", ONE_OP)),
    **dict.fromkeys(("argmax", "argmin", "reduce"), ("reduce", ONE_OP)),
    **dict.fromkeys(
        (f"reduce_{each}" for each in ["sum", "max", "min", "prod", "and", "or", "xor"]), ("reduce", ONE_OP)
    ),
    **dict.fromkeys(("iota", "random_seed", "random_split", "random_fold_in", "empty"), ("pointwise", ONE_OP)),
    "random_bits": ("pointwise", Work(40.0)),  # twenty rounds of Threefry
    "gather": ("gather", ONE_OP),
}


def tensor_like(array: Any) -> Tensor:
    name = str(array.dtype)
    narrow = next((ours for ours in ("fp8", "fp4") if name.startswith(f"float{ours[2]}_")), None)
    other = (
        "int32" if name.startswith(("key", "[")) else "int4" if name.endswith("int2") else spelling(name.lstrip("u"))
    )
    return Tensor(tuple(map(int, array.shape)), narrow or other)


def translated(
    built: Builder, op: str, settings: Mapping[str, Any], inputs: list[Tensor], results: list[Tensor]
) -> list[Tensor]:
    op = "add" if op == "add_any" else op.replace("-", "_")
    if not results:
        return []
    if op in _UNCHANGED:
        return [built.view("reshape", source, each.shape) for source, each in zip(inputs, results, strict=False)]
    if op in ("slice", "dynamic_slice", "split", "unstack"):
        return [built.view("slice", inputs[0], each.shape) for each in results]
    if len(results) == 1 and (made := _single(built, op, settings, inputs, results[0])):
        return [made]
    built.add("unknown", op, inputs, *results)
    return results


def _single(
    built: Builder, op: str, settings: Mapping[str, Any], inputs: list[Tensor], result: Tensor
) -> Tensor | None:
    if op in _SIMPLE:
        return built.add(_SIMPLE[op][0], op, inputs, result, detail=_SIMPLE[op][1])
    if (work := pointwise_work(op)) is not None:
        return built.add("pointwise", op, inputs, result, detail=work)
    if op.startswith(("reduce_window", "select_and_")):
        name = "max_pool" if op.endswith("max") else "avg_pool"
        return built.add("pool", name, inputs, result, detail=Work(math.prod(settings["window_dimensions"])))
    match op:
        case "transpose":
            return built.permute(inputs[0], settings["permutation"])
        case "convert_element_type":
            return built.cast(inputs[0], result.dtype)
        case "broadcast_in_dim":
            sizes = dict(zip(settings["broadcast_dimensions"], inputs[0].shape, strict=True))
            aligned = built.view("reshape", inputs[0], tuple(sizes.get(axis, 1) for axis in range(len(result.shape))))
            return built.view("expand", aligned, result.shape)
        case "dynamic_update_slice":
            written = built.add("copy", op, inputs[1:2], inputs[1].like())
            return built.add("view", "collect", [written, inputs[0]], result)
        case "dot_general":
            return _dot(built, settings, inputs, result)
        case "conv_general_dilated":
            return _convolution(built, settings, inputs, result)
    return None


def _dot(built: Builder, settings: Mapping[str, Any], inputs: list[Tensor], result: Tensor) -> Tensor:
    summed, stacked = settings["dimension_numbers"]
    left, right = ([(side, axis) for axis in range(len(each.shape))] for side, each in enumerate(inputs))
    for one, other in (*zip(*summed, strict=True), *zip(*stacked, strict=True)):
        right[other] = left[one]
    kept = [left[axis] for axis in stacked[0]] + [each for each in left + right if (left + right).count(each) == 1]
    return built.contract(inputs[0], inputs[1], (left, right, kept), result.dtype)


def _convolution(built: Builder, settings: Mapping[str, Any], inputs: list[Tensor], result: Tensor) -> Tensor:
    """Its axes are only named anew: the workload's `layout` says how an image lies, whatever the function's order."""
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
