"""Runs the passes over a network, and folds its like kernels into a table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from perfmodel.operators.graph.attention_pattern import with_fused_attention
from perfmodel.operators.graph.backward import training_step, with_dropout
from perfmodel.operators.graph.composites import with_biases, with_composites
from perfmodel.operators.graph.fusion import kernels_of
from perfmodel.operators.graph.graph import MATRIX_KINDS, Flow, Network, Node, Tensor
from perfmodel.operators.graph.kernels import GraphKernel, Kernels
from perfmodel.operators.graph.lifetimes import peak_bytes
from perfmodel.operators.graph.precision import with_types
from perfmodel.operators.graph.software_rules import (
    RULES,
    as_pytorch_launches,
    inductor_turns_channels_last,
    with_constants_folded,
)
from perfmodel.operators.graph.strides import Orders, with_copies
from perfmodel.operators.graph_kernels import KernelRows


class Options(NamedTuple):
    rules: str
    dtype: str | None
    layout: str
    optimizer: str | None
    """None in inference."""
    convolves_in_tf32: bool = False


class Plan(NamedTuple):
    kernels: tuple[GraphKernel, ...]
    """In the order in which they run."""
    row_numbers: tuple[int, ...]
    """For each kernel."""
    geometry: dict[str, Any]
    """All that the time depends on, as arrays: the table's `rows`, `weight_bytes`, `peak_bytes` and `operations`.

    `only_batch` is the captured batch if no other can be predicted, and otherwise 0.
    """


def plan_of(network: Network, options: Options) -> Plan:
    if options not in network.plans:
        network.plans[options] = _planned(network, options)
    return network.plans[options]


def _planned(network: Network, options: Options) -> Plan:
    rules, is_training = RULES[options.rules], options.optimizer is not None
    nodes: Sequence[Node] = network.nodes
    if rules.whole_graph or not network.from_torch:
        nodes = with_composites(nodes, network.outputs)
    if rules.whole_graph:
        nodes = with_fused_attention(nodes, network.outputs)
    if not is_training and (rules.whole_graph or not network.from_torch):
        nodes = with_biases(nodes, network.outputs, folding=rules.whole_graph)
    nodes, tensors = with_types(network, with_dropout(nodes) if is_training else nodes, options.dtype)
    sources, outputs = ([tensors[each] for each in own] for own in (network.sources, network.outputs))
    if not rules.whole_graph:
        is_last = options.layout == "nhwc"
        turns = rules.fuses and inductor_turns_channels_last(nodes)
        nodes = with_copies(nodes, network.batch, Orders(is_last, is_last or turns, rules.fuses))
        nodes = as_pytorch_launches(nodes, fuses=rules.fuses, training=is_training)
    if options.optimizer is not None:
        nodes, states, outputs = training_step(nodes, sources, outputs, options.optimizer)
        sources += states
    operations = _operations(nodes, network.batch)
    if rules.whole_graph and not is_training:
        nodes = with_constants_folded(nodes)
    flow = Flow(nodes, outputs)
    groups = kernels_of(nodes, flow, fuses=rules.fuses, epilogues=rules.whole_graph)
    kernels = [each for each in map(Kernels(nodes, flow, outputs).described, groups) if _does_work(each)]
    kernels = list(map(_in_tf32, kernels)) if options.convolves_in_tf32 else kernels
    saved = {
        tensor
        for tensor, readers in flow.readers.items()
        if nodes[readers[-1]].backward and tensor in flow.writers and not nodes[flow.writers[tensor]].backward
    }
    rows, row_numbers = _folded(kernels, network.batch)
    geometry = {
        "rows": rows,
        "weight_bytes": np.array(_constant_bytes(kernels)),
        "peak_bytes": peak_bytes(kernels, set(map(flow.storage, outputs)), saved, network.batch),
        "operations": operations,
        "only_batch": np.array(float(network.batch if network.samples.doubt else 0)),
    }
    return Plan(tuple(kernels), row_numbers, geometry)


def _in_tf32(kernel: GraphKernel) -> GraphKernel:
    is_cut = kernel.label == "product fp32" and getattr(kernel.captured, "convolves", False)
    return kernel._replace(label="product tf32") if is_cut else kernel


def _does_work(kernel: GraphKernel) -> bool:
    """A model may hold tensors without elements, and loops without trips."""
    sizes = kernel.captured[:4] if kernel.label != "traffic bf16" else [1]
    return kernel.repeats > 0 and all(sizes) and any(each.elements for each in kernel.writes)


def _constant_bytes(kernels: Sequence[GraphKernel]) -> float:
    constants: set[Tensor] = {each for kernel in kernels for each in kernel.reads if each.role in ("weight", "buffer")}
    return float(sum(each.elements * each.width_bytes for each in constants))


def _operations(nodes: Sequence[Node], batch: int) -> np.ndarray:
    """Of matrix products, as PyTorch's counter has them: those that are fixed, and those for each sample."""
    totals = np.zeros(2)
    for node in (each for each in nodes if each.kind in MATRIX_KINDS):
        grows = any(each.batched for each in node.inputs[:2])
        passes = 2 if node.kind == "attention" and node.backward else 1
        totals[int(grows)] += node.repeats * passes * node.detail.operations / (batch if grows else 1)
    return totals


def _folded(kernels: Sequence[GraphKernel], batch: int) -> tuple[dict[str, KernelRows], tuple[int, ...]]:
    repeats = dict[str, dict[tuple[Any, Any], float]]()
    for kernel in kernels:
        own, key = repeats.setdefault(kernel.label, {}), (kernel.empty, kernel.captured)
        own[key] = own.get(key, 0.0) + kernel.repeats
    rows, numbers = {}, dict[tuple[str, Any], int]()
    for label in sorted(repeats):
        numbers |= {(label, key): len(numbers) + place for place, key in enumerate(repeats[label])}
        empty, captured = (_as_columns(records) for records in zip(*repeats[label], strict=True))
        per_sample = jax.tree.map(lambda whole, fixed: (whole - fixed) / batch, captured, empty)
        rows[label] = KernelRows(empty, per_sample, np.array(list(repeats[label].values())))
    return rows, tuple(numbers[each.label, (each.empty, each.captured)] for each in kernels)


def _as_columns(records: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *values: np.array(values, float), *records)
