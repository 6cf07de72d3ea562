"""A differentiable performance model of AI accelerators and GPUs.

The names in `__all__` are the public interface, and so are those of `perfmodel.parts`. Other subpackages are internal.
Each name is imported on first use, so that `perfmodel --help` never loads JAX.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perfmodel.core.errors import InputError
    from perfmodel.core.part import Component
    from perfmodel.engine.prediction import Prediction
    from perfmodel.formats.arguments import workload
    from perfmodel.formats.chips.chip_file import load_chip
    from perfmodel.formats.chips.new_chip import new_chip
    from perfmodel.formats.plugins import choice, parameter, register_component, register_workload
    from perfmodel.hardware.chip import Chip
    from perfmodel.operators.program import Workload
    from perfmodel.studies.fitting.calibrate import calibrate
    from perfmodel.studies.fitting.suggest import suggest
    from perfmodel.studies.fitting.unconstrained import ParameterMap
    from perfmodel.studies.results.stored_results import read_points
    from perfmodel.studies.search.optimize import optimize
    from perfmodel.studies.sweep.run import sweep
    from perfmodel.studies.validation.validate import validate
    from perfmodel.verbs import compare, explain, interval, predict
    from perfmodel.workloads.custom import CustomWorkload, Step

__all__ = [
    "Chip",
    "Component",
    "CustomWorkload",
    "InputError",
    "ParameterMap",
    "Prediction",
    "Step",
    "Workload",
    "calibrate",
    "choice",
    "compare",
    "explain",
    "interval",
    "load_chip",
    "new_chip",
    "optimize",
    "parameter",
    "predict",
    "read_points",
    "register_component",
    "register_workload",
    "suggest",
    "sweep",
    "validate",
    "workload",
]

_MODULES = {
    "Chip": "hardware.chip",
    "Component": "core.part",
    "InputError": "core.errors",
    "ParameterMap": "studies.fitting.unconstrained",
    "Prediction": "engine.prediction",
    "Workload": "operators.program",
    "calibrate": "studies.fitting.calibrate",
    "load_chip": "formats.chips.chip_file",
    "new_chip": "formats.chips.new_chip",
    "optimize": "studies.search.optimize",
    "read_points": "studies.results.stored_results",
    "suggest": "studies.fitting.suggest",
    "sweep": "studies.sweep.run",
    "validate": "studies.validation.validate",
    "workload": "formats.arguments",
    **dict.fromkeys(("CustomWorkload", "Step"), "workloads.custom"),
    **dict.fromkeys(("choice", "parameter", "register_component", "register_workload"), "formats.plugins"),
    **dict.fromkeys(("compare", "explain", "interval", "predict"), "verbs"),
}


def __getattr__(name: str) -> Any:
    if name == "parts":
        return import_module("perfmodel.parts")
    if name not in _MODULES:
        raise AttributeError(f"module 'perfmodel' has no attribute {name!r}")
    if (module := f"perfmodel.{_MODULES[name]}") not in sys.modules:
        with import_module("perfmodel.core.interrupts").interruptible():  # importing JAX takes seconds
            import_module(module)
    return getattr(import_module(module), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "parts"])
