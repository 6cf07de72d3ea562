"""Picks the importer for a file, or for a model that is given in Python."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from perfmodel.core.errors import InputError, located, quoted
from perfmodel.formats.documents import find
from perfmodel.formats.graphs.aten import network_of_program
from perfmodel.formats.graphs.jax_function import network_of_function
from perfmodel.formats.graphs.torch_archive import read_archive
from perfmodel.operators.graph.graph import Network

NETWORKS_KEPT = 1024
_EXPORT_ADVICE = "Write the model with torch.export.save(torch.export.export(model, inputs), 'model.pt2'), or as ONNX."


def load_network(file: Any, beside: Path = Path(), *, inputs: Any = None, dims: Any = None) -> Network:
    """From an ONNX file or a file of torch.export. Nothing in either is ever run."""
    if isinstance(file, Network):
        return file
    if not isinstance(file, str | os.PathLike):
        return captured_network(file, beside, inputs=inputs, dims=dims)
    path = find("network", file, {}, beside)
    with located(path), _as_damage():
        if inputs is not None:
            raise InputError("inputs go with function. A file has its own, and dims gives their open sizes.")
        if path.suffix.lower() == ".onnx":
            return _onnx().read_onnx(path, dims)
        if path.suffix.lower() != ".pt2":
            raise InputError(
                f"is neither .onnx nor .pt2. Checkpoints hold no graph, or hold it as code. {_EXPORT_ADVICE}"
            )
        _refuse_dims(dims)
        status = path.stat()
        return _exported_network(path.absolute(), (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=NETWORKS_KEPT)
def _exported_network(path: Path, version: tuple[int, ...]) -> Network:
    """A file that has not changed gives the same object again, with its plans, as several tables may name it."""
    return network_of_program(path.stem, read_archive(path))


def captured_network(function: Any, beside: Path = Path(), *, inputs: Any = None, dims: Any = None) -> Network:
    """From a JAX function or a PyTorch module with its inputs, an exported program, or an ONNX model."""
    torch, onnx = sys.modules.get("torch"), sys.modules.get("onnx")
    if onnx is not None and isinstance(function, onnx.ModelProto):
        with _as_damage():
            return _onnx().network_of_model(function.graph.name, function, dims)
    _refuse_dims(dims)
    is_exported = torch is not None and isinstance(function, torch.export.ExportedProgram)
    if not is_exported and not callable(function):
        raise InputError(
            f"function must be a JAX function or a PyTorch model, not {quoted(function)}. For a path, use file."
        )
    if not is_exported and inputs is None:
        raise InputError("function needs inputs: a tuple of its arguments, as arrays or jax.ShapeDtypeStruct.")
    arguments = tuple(inputs) if type(inputs) in (tuple, list) else (inputs,)
    name = getattr(function, "__name__", type(function).__name__)
    if torch is None or not (is_exported or isinstance(function, torch.nn.Module)):
        return network_of_function(name, function, arguments)
    from perfmodel.formats.graphs.torch_program import program_of

    exported = function if is_exported else torch.export.export(function, arguments, strict=False)
    return network_of_program(name, program_of(exported))


def _refuse_dims(dims: Any) -> None:
    if dims is not None:
        raise InputError("dims is for ONNX. Other models have the sizes of the inputs with which they were captured.")


def _onnx() -> Any:
    try:
        from perfmodel.formats.graphs import onnx_model
    except ImportError:
        raise InputError('reading ONNX needs its package. In the clone, run: pip install ".[onnx]"') from None
    return onnx_model


@contextmanager
def _as_damage() -> Iterator[None]:
    """A graph whose parts contradict each other fails in whichever step first relies on them."""
    try:
        yield
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise InputError(
            f"its graph is damaged ({type(error).__name__}: {quoted(str(error))}). Export it again."
        ) from None
