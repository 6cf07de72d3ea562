"""Reads the graph in a file of torch.export.save, without PyTorch.

`torch.export.load` unpickles parts of the file and evaluates others, so either can run code. The graph itself is JSON,
with the shape of every tensor, and is all that we read.
"""

import json
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

from perfmodel.core.errors import InputError
from perfmodel.formats.graphs.torch_calls import Calls, Name, Program, TorchCall
from perfmodel.operators.graph.graph import Role

LARGEST_GRAPH_BYTES = 256 * 2**20
_GRAPH = re.compile(r"(.*/)?(models/[^/]+|serialized_exported_program)\.json")
_TYPES = {
    1: "int8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 6: "fp16", 7: "fp32", 8: "fp64", 9: "complex64",
    10: "complex64", 11: "complex128", 12: "bool", 13: "bf16", 28: "int16", 34: "int32", 35: "int64",
    **dict.fromkeys(range(29, 34), "fp8"),
}  # fmt: skip
_ROLES: dict[str, Role] = {"parameter": "weight", "buffer": "buffer", "tensor_constant": "buffer"}


def read_archive(path: Path) -> Program:
    try:
        with zipfile.ZipFile(path) as archive:
            entries = [each for each in archive.infolist() if _GRAPH.fullmatch(each.filename)]
            if len(entries) != 1:
                raise InputError(f"holds {len(entries)} exported programs. Write exactly one with torch.export.save.")
            if entries[0].file_size > LARGEST_GRAPH_BYTES:
                raise InputError(f"its graph is larger than the limit of {LARGEST_GRAPH_BYTES // 2**20} MiB.")
            module = json.loads(archive.read(entries[0]))["graph_module"]
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"is not a whole file of torch.export.save ({error}). Was it cut short?") from None
    specs = (_variant(each) for each in module["signature"]["input_specs"])
    roles = {spec["arg"]["name"]: _ROLES[kind] for kind, spec in specs if kind in _ROLES}
    requiring = {name for name, each in module["graph"]["tensor_values"].items() if each["requires_grad"]}
    results = (_variant(each) for each in module["signature"]["output_specs"])
    mutations = {spec["arg"]["name"] for kind, spec in results if kind.endswith("_mutation")}
    return Program(_calls(module["graph"]), roles, requiring, mutations)


def _variant(union: dict[str, Any]) -> tuple[str, Any]:
    ((kind, value),) = union.items()
    return kind, value


def _calls(graph: dict[str, Any]) -> Calls:
    tensors = {
        name: (tuple(map(_size, each["sizes"])), _TYPES.get(each["dtype"], "fp32"))
        for name, each in graph["tensor_values"].items()
    }
    return Calls(_names(graph["inputs"]), list(map(_call, graph["nodes"])), _names(graph["outputs"]), tensors)


def _size(size: dict[str, Any]) -> int | None:
    """A symbolic size is taken as it was in the example."""
    known = size if "as_int" in size else size["as_expr"].get("hint")
    return None if known is None else int(known["as_int"])


def _call(node: dict[str, Any]) -> TorchCall:
    arguments = {each["name"] or str(place): _value(each["arg"]) for place, each in enumerate(node["inputs"])}
    innermost = node.get("metadata", {}).get("nn_module_stack", ",,").rpartition(";")[2].split(",")
    target = ".".join(
        node["target"].removeprefix("torch.ops.").replace("torch._functorch.predispatch", "vmap").split(".")[:2]
    )
    return TorchCall(target, arguments, _names(node["outputs"]), innermost[-2], innermost[-1].startswith("torch.nn."))


def _names(arguments: list[dict[str, Any]]) -> list[str | None]:
    values = (_value(each) for each in arguments)
    flat = (each for value in values for each in (value if isinstance(value, list) else [value]))
    return [each.text if isinstance(each, Name) else None for each in flat]


def _value(argument: dict[str, Any]) -> Any:
    kind, value = _variant(argument)
    if kind == "as_tensor":
        return Name(value["name"])
    if kind == "as_tensors":
        return [Name(each["name"]) for each in value]
    if kind in ("as_optional_tensors", "as_sym_ints", "as_tuple"):
        return list(map(_value, value))
    if kind == "as_operator":
        return value
    if kind == "as_graph":
        return _calls(value["graph"])
    return value if kind.removesuffix("s") in ("as_int", "as_float", "as_bool", "as_string") else None
