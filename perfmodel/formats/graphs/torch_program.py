"""Reads a live program of torch.export."""

import operator
from typing import Any

import torch

from perfmodel.formats.graphs.torch_calls import Calls, Name, Program, TorchCall
from perfmodel.formats.values import spelling
from perfmodel.operators.graph.graph import Role

_ROLES: dict[str, Role] = {"PARAMETER": "weight", "BUFFER": "buffer", "CONSTANT_TENSOR": "buffer"}


def program_of(exported: torch.export.ExportedProgram) -> Program:
    specs = exported.graph_signature.input_specs
    roles = {each.arg.name: _ROLES[each.kind.name] for each in specs if each.kind.name in _ROLES}
    inputs = (node for node in exported.graph.nodes if node.op == "placeholder")
    requiring = {node.name for node in inputs if getattr(node.meta.get("val"), "requires_grad", False)}
    written = {each.arg.name for each in exported.graph_signature.output_specs if each.kind.name.endswith("_MUTATION")}
    return Program(_calls(exported.graph_module), roles, requiring, written)


def _calls(module: Any) -> Calls:
    found = Calls([], [], [], {})

    def named(name: str, value: Any) -> str | None:
        if not isinstance(value, torch.Tensor):
            return None
        sizes = tuple(each if isinstance(each, int) else each.node.hint for each in value.shape)
        found.tensors[name] = sizes, "fp8" if "float8" in str(value.dtype) else spelling(str(value.dtype)).lstrip("u")
        return name

    def argument(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(argument, value))
        if isinstance(value, torch._ops.OpOverload):
            return f"torch.ops.{value}"
        if not isinstance(value, torch.fx.Node):
            return value
        if value.op == "get_attr":
            return _calls(getattr(module, str(value.target)))
        is_item = value.target is operator.getitem
        name = f"{value.args[0]}.{value.args[1]}" if is_item else value.name
        return Name(name) if name in found.tensors else None

    for node in module.graph.nodes:
        value = node.meta.get("val")
        if node.op == "placeholder":
            found.inputs.append(named(node.name, value))
        elif node.op == "output":
            outputs = argument(node.args[0] if isinstance(node.args[0], list | tuple) else node.args[:1])
            found.outputs.extend(each.text if isinstance(each, Name) else None for each in outputs)
        elif node.op == "call_function" and node.target is not operator.getitem:
            listed = enumerate(value) if isinstance(value, list | tuple) else None
            results = [named(node.name, value)] if listed is None else [named(f"{node}.{at}", e) for at, e in listed]
            schema = getattr(node.target, "_schema", None)
            names = [each.name for each in schema.arguments] if schema else map(str, range(len(node.args)))
            arguments = dict(zip(names, node.args, strict=False)) | node.kwargs
            space = "vmap" if node.target.__module__ == "torch._functorch.predispatch" else "higher_order"
            target = schema.name.replace("::", ".") if schema else f"{space}.{node.target.__name__}"
            path, kind = [("", ""), *node.meta.get("nn_module_stack", {}).values()][-1]
            given = {name: argument(each) for name, each in arguments.items()}
            found.calls.append(TorchCall(target, given, results, path, str(kind).startswith("torch.nn.")))
    return found
