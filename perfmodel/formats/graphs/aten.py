"""Walks a PyTorch program: its subgraphs, its writes in place, and the roles of its inputs."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

from perfmodel.core.errors import InputError
from perfmodel.formats.graphs.aten_operators import multiplies_matrices, translated
from perfmodel.formats.graphs.aten_registry import Operands
from perfmodel.formats.graphs.torch_calls import Calls, Name, Program, TorchCall
from perfmodel.operators.graph.builder import Builder
from perfmodel.operators.graph.finishing import finished
from perfmodel.operators.graph.graph import Network, Tensor

_WITHOUT_WORK = ("aten.", "prim", "profiler.", "_operator.", "higher_order.", "vmap.")
"""Calls of these that return no tensor are checks, or sums on sizes. Any other may write into an argument."""


def network_of_program(name: str, program: Program) -> Network:
    graph, built = program.graph, Builder()
    sources = {each: _declared(graph, each) for each in graph.inputs if each is not None}
    for own, tensor in sources.items():
        tensor.role, tensor.name = program.roles.get(own, "input"), own
        tensor.requires_grad = own in program.requiring_gradients
    outputs = _walk(built, graph, [sources.get(each or "") for each in graph.inputs], _written_back(program))
    return finished(name, built, _without_tied(sources, graph), [*filter(None, outputs)], from_torch=True)


def _written_back(program: Program) -> set[str]:
    """A decomposed program has a chain of copies, ending in a mutation, for what the model wrote in place."""
    names = set(program.mutations)
    for call in reversed(program.graph.calls if names else ()):
        if not names.isdisjoint(call.results) and any(each in call.target for each in ("index_", "scatter")):
            read = [each.text for each in _names(call.arguments.values())]
            names.update(read[: 2 if call.target.endswith("_scatter") else 1])
    return names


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


def _walk(
    built: Builder, graph: Calls, inputs: Sequence[Tensor | None], written_back: Collection[str] = ()
) -> list[Tensor | None]:
    tensors = {name: each for name, each in zip(graph.inputs, inputs, strict=True) if name and each}
    bases = dict[str, str]()
    """For each view, the tensor in which it lies."""

    _refuse_mapped_products(graph)

    def resolved(value: Any) -> Any:
        if isinstance(value, Name):
            return tensors[value.text]
        return list(map(resolved, value)) if isinstance(value, list) else value

    for call in (each for each in graph.calls if any(each.results) or _may_write(each)):
        op, first = call.target.partition(".")[2], next(_names(call.arguments.values()), Name("")).text
        built.name = (
            call.module if call.is_whole_module and call.module else f"{call.module}.{op.strip('_')}".lstrip(".")
        )
        arguments, before = {name: resolved(each) for name, each in call.arguments.items()}, len(built.nodes)
        named, in_place = [each for each in call.results if each], op.endswith("_") and not op.endswith("__")
        if not named:
            read = Operands(arguments, []).tensors or [Tensor((), "bool", "buffer")]
            built.add("unknown", call.target, read, read[0].like())
            continue
        if any(isinstance(each, Calls) for each in arguments.values()) and op != "flex_attention":
            results = _higher_order(built, call, list(arguments.values()))
        else:
            declared = [_declared(graph, each) for each in named]
            given = Operands(arguments, declared, in_place or named[0] in written_back)
            made = (
                [_flex_attention(built, given)] if op == "flex_attention" else translated(built, _target(call), given)
            )
            results = [*made, *(Tensor(each.shape, each.dtype, "buffer") for each in declared[len(made) :])]
        tensors |= zip(named, filter(None, results), strict=True)
        if first and all(node.kind == "view" for node in built.nodes[before:]):
            bases |= dict.fromkeys(named, bases.get(first, first))
        elif first in bases and in_place:
            base = tensors[bases[first]]
            tensors[bases[first]] = built.add("view", "update", [base, tensors[named[0]]], base.like())
    return [tensors[each] if each else None for each in graph.outputs]


def _target(call: TorchCall) -> str:
    """A decomposed program wraps an operator that writes into its arguments, and names it in the first."""
    inner = next(iter(call.arguments.values()), None)
    is_wrapped = call.target.startswith("higher_order.") and isinstance(inner, str)
    return f"{call.target} ({str(inner).removeprefix('torch.ops.')})" if is_wrapped else call.target


def _refuse_mapped_products(graph: Calls) -> None:
    """Inside torch.vmap, a program's shapes lack the mapped axis. Masks are built so, and cost little either way."""
    mapped = set[str | None]()
    for call in graph.calls if any(call.target.startswith("vmap.") for call in graph.calls) else ():
        is_inside = any(each.text in mapped for each in _names(call.arguments.values()))
        if is_inside and multiplies_matrices(call.target):
            raise InputError(
                f"{call.target} runs inside torch.vmap. Call run_decompositions() on the exported program."
            )
        is_last_level = call.target == "vmap._remove_batch_dim" and list(call.arguments.values())[1] in (None, 1)
        mapped.update(call.results if (is_inside and not is_last_level) or call.target == "vmap._add_batch_dim" else ())


def _may_write(call: TorchCall) -> bool:
    is_own_kernel = "triton" in call.target
    return is_own_kernel or (not call.target.startswith(_WITHOUT_WORK) and any(_names(call.arguments.values())))


def _flex_attention(built: Builder, given: Operands) -> Tensor:
    """The mask is causal if its function compares the query's position with the key's, and allows nothing else."""
    mask = list(given.arguments.values())[4][-1]
    positions = {Name(each) for each in mask.inputs[2:4]}
    comparisons = (call for call in mask.calls if call.target in ("aten.ge", "aten.gt", "aten.le", "aten.lt"))
    orders = any(set(_names(call.arguments.values())) == positions for call in comparisons)
    causal = orders and not any(call.target.strip("_").endswith("_or") for call in mask.calls)
    return built.attention(given.tensors[:3], given.result, causal=causal)


def _higher_order(built: Builder, call: TorchCall, arguments: list[Any]) -> list[Tensor | None]:
    graphs = [each for each in arguments if isinstance(each, Calls)]
    after = arguments[max((at for at, each in enumerate(arguments) if isinstance(each, Calls)), default=0) + 1 :]
    if call.target == "higher_order.cond":
        return built.costliest([partial(_walk, built, graph, after[0]) for graph in graphs])
    if call.target == "higher_order.wrap_with_set_grad_enabled" and not arguments[0]:
        return [each and built.detach(each) for each in _walk(built, graphs[0], after)]
    if call.target.startswith(("higher_order.wrap", "higher_order.tag_activation")) and len(graphs) == 1:
        return _walk(built, graphs[0], after)
    if call.target in ("higher_order.scan", "higher_order.map_impl"):
        initial, (stacked, others) = after[0] if len(after) > 2 else [], after[-2:]
        stacked = [built.steps(each, 0) for each in stacked] if initial else stacked

        def body(carried: list[Tensor]) -> list[Tensor]:
            return [*filter(None, _walk(built, graphs[0], [*carried, *(built.select(e, 0) for e in stacked), *others]))]

        return [*built.loop(stacked[0].shape[0], initial, body)]
    advice = "Write its body in plain Python, where a loop of a fixed length is unrolled."
    raise InputError(f"{built.name}: {call.target} cannot be followed. {advice}")
