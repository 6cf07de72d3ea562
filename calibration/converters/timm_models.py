"""Builds timm's models without weights, and exports them."""

import importlib.abc
import importlib.machinery
import importlib.util
import io
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from perfmodel.formats.atomic import replacing


class _AnyName(type):
    """A class that has every attribute."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _AnyName(name, (), {})


class _EmptyTorchvision(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """timm imports torchvision to load images, which no model needs, and the CPU build of torch has none to match."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        is_ours = name.partition(".")[0] == "torchvision"
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if is_ours else None

    def exec_module(self, module: types.ModuleType) -> None:
        vars(module)["__getattr__"] = _AnyName("torchvision", (), {}).__getattr__


def import_timm() -> Any:
    """Import transformers and diffusers before this, or they take the empty torchvision for a real one."""
    if "timm" not in sys.modules and importlib.util.find_spec("torchvision") is None:
        sys.meta_path.append(_EmptyTorchvision())
    return importlib.import_module("timm")


def timm_model(name: str, *, fused_attention: bool = True) -> torch.nn.Module:
    timm = import_timm()
    timm.layers.set_fused_attn(fused_attention)
    try:
        with torch.device("meta"):
            model = timm.create_model(name)
    except (NotImplementedError, RuntimeError):  # some work out their widths with tensors
        model = timm.create_model(name)
    return model.to("meta").eval()


def exported(model: torch.nn.Module, *inputs: torch.Tensor) -> torch.export.ExportedProgram:
    torch.fx.config.do_not_emit_stack_traces = True  # they are slow to make, and nothing here reads them
    return torch.export.export(model, inputs, strict=False)


def save_once(path: Path, export: Callable[[], torch.export.ExportedProgram]) -> None:
    if not path.exists():
        torch.export.save(export(), contents := io.BytesIO())
        with replacing(path) as temporary:
            temporary.write_bytes(contents.getvalue())


def images(size: int) -> torch.Tensor:
    return torch.empty(2, 3, size, size, device="meta")
