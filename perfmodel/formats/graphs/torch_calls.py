"""A program of torch.export as plain data, which both the reader of files and that of live programs write."""

from typing import Any, NamedTuple

from perfmodel.operators.graph.graph import Role


class Name(NamedTuple):
    """An argument that is a tensor."""

    text: str


class TorchCall(NamedTuple):
    target: str
    """Such as aten.conv2d, or higher_order.cond."""
    arguments: dict[str, Any]
    """By their names in the operator's schema, or else by position. Those that take their default are absent."""
    results: list[str | None]
    module: str
    """The path of the innermost module that made it."""
    is_whole_module: bool
    """Whether that is one of torch.nn's own."""


class Calls(NamedTuple):
    inputs: list[str | None]
    calls: list[TorchCall]
    outputs: list[str | None]
    """None stands for a value that is no tensor."""
    tensors: dict[str, tuple[tuple[int | None, ...], str]]
    """Each one's shape and type. A size that depends on the data is None."""


class Program(NamedTuple):
    graph: Calls
    roles: dict[str, Role]
    requiring_gradients: set[str]
    """The inputs and parameters that have `requires_grad`."""
    mutations: set[str]
    """In a decomposed program, the results that are written back into an input or a buffer."""
