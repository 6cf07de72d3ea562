"""Walks a PyTorch program: its subgraphs, its writes in place, and the roles of its inputs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from perfmodel.errors import InputError
from perfmodel.formats.networks.aten_operators import Operands, translated
from perfmodel.formats.networks.torch_calls import Call, Calls, Name, Program
from perfmodel.networks.builder import Builder
from perfmodel.networks.finishing import finished
from perfmodel.networks.graph import Network, Tensor


def network_of_program(name: str, program: Program) -> Network:
    graph, built = program.graph, Builder()
    sources = {each: _declared(graph, each) for each in graph.inputs if each is not None}
    for own, tensor in sources.items():
        tensor.role = program.roles.get(own, "input")
    outputs = _walk(built, graph, [sources.get(each or "") for each in graph.inputs])
    return finished(name, built, _without_tied(sources, graph), [*filter(None, outputs)], from_torch=True)


def _without_tied(sources: dict[str, Tensor], graph: Calls) -> list[Tensor]:
    """A tied weight is listed under each of its names, and then only one of those is used, several times."""
    uses = Counter(each.text for call in graph.calls for each in _names(call.arguments.values()))
    shared = {each.shape for name, each in sources.items() if each.role == "weight" and uses[name] > 1}
    return [each for name, each in sources.items() if uses[name] or each.role != "weight" or each.shape not in shared]


def _declared(graph: Calls, name: str) -> Tensor:
    shape, dtype = graph.tensors[name]
    if None in shape:
        raise InputError(
            f"the shape of {name} depends on the data. Export a model whose shapes follow from its inputs'."
        )
    return Tensor(tuple(size for size in shape if size is not None), dtype)


def _names(values: Any) -> Iterator[Name]:
    for value in values:
        if isinstance(value, Name):
            yield value
        elif isinstance(value, list):
            yield from _names(value)


def _walk(built: Builder, graph: Calls, inputs: Sequence[Tensor | None]) -> list[Tensor | None]:
    tensors = {name: each for name, each in zip(graph.inputs, inputs, strict=True) if name and each}
    bases = dict[str, str]()
    """For each view, the tensor in which it lies."""

    def resolved(value: Any) -> Any:
        if isinstance(value, Name):
            return tensors[value.text]
        return list(map(resolved, value)) if isinstance(value, list) else value

    for call in (each for each in graph.calls if any(each.results)):
        op, first = call.target.partition(".")[2], next(_names(call.arguments.values()), Name("")).text
        built.name = (
            call.module if call.is_whole_module and call.module else f"{call.module}.{op.strip('_')}".lstrip(".")
        )
        arguments, before = {name: resolved(each) for name, each in call.arguments.items()}, len(built.nodes)
        if call.target.startswith("higher_order."):
            results = _higher_order(built, call, list(arguments.values()))
        else:
            declared = [_declared(graph, each) for each in call.results if each]
            made = translated(built, call.target, Operands(arguments, declared))
            results = [*made, *(Tensor(each.shape, each.dtype, "buffer") for each in declared[len(made) :])]
        named = [each for each in call.results if each]
        tensors |= zip(named, filter(None, results), strict=True)
        if first and all(node.kind == "view" for node in built.nodes[before:]):
            bases |= dict.fromkeys(named, bases.get(first, first))
        elif first in bases and op.endswith("_") and not op.endswith("__"):
            base = tensors[bases[first]]
            tensors[bases[first]] = built.add("view", "update", [base, tensors[named[0]]], base.like())
    return [tensors[each] if each else None for each in graph.outputs]


def _higher_order(built: Builder, call: Call, arguments: list[Any]) -> list[Tensor | None]:
    graphs = [each for each in arguments if isinstance(each, Calls)]
    after = arguments[max((at for at, each in enumerate(arguments) if isinstance(each, Calls)), default=0) + 1 :]
    if call.target == "higher_order.cond":
        return built.costliest([partial(_walk, built, graph, after[0]) for graph in graphs])
    if call.target.startswith("higher_order.wrap") and len(graphs) == 1:
        return _walk(built, graphs[0], after)
    raise InputError(f"{built.name}: {call.target} cannot be followed. Write it as a Python loop, which is unrolled.")
