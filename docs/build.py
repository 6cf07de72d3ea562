"""Writes the parts of the manual that follow from others: the reference, the notebooks and the components' plots.

    python docs/build.py

The tests fail if the reference or a notebook is out of date.
"""

import ast
import contextlib
import dataclasses
import inspect
import itertools
import json
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import perfmodel as pm
from perfmodel import parts
from perfmodel.core.presentable import Presentable
from perfmodel.studies.exact.search import ExactResult
from perfmodel.studies.fitting.recipe_runner import Calibration
from perfmodel.studies.fitting.suggest import Suggestion
from perfmodel.studies.search.optimize import OptimizeResult
from perfmodel.studies.sweep.run import SweepResult
from perfmodel.studies.validation.errors_by_row import Validation
from perfmodel.studies.whatif.compare import Comparison
from perfmodel.studies.whatif.explain import Explanation
from perfmodel.studies.whatif.interval import Interval

DOCS = Path(__file__).resolve().parent
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```\n", re.DOTALL | re.MULTILINE)
SECTIONS: dict[str, list[Any]] = {
    "Chips and workloads": [pm.load_chip, pm.new_chip, pm.Chip, pm.workload, pm.Workload],
    "One design": [pm.predict, pm.Prediction, pm.interval, Interval, pm.explain, Explanation, pm.compare, Comparison],
    "Many designs": [pm.sweep, SweepResult, pm.read_points, pm.optimize, OptimizeResult, ExactResult, pm.ParameterMap],
    "Measurements": [pm.validate, Validation, pm.calibrate, Calibration, pm.suggest, Suggestion],
    "Parts, in perfmodel.parts": [getattr(parts, name) for name in parts.__all__],
    "Your own workloads and components": [
        pm.CustomWorkload, pm.Step, pm.register_workload, pm.Component, pm.register_component, pm.parameter, pm.choice,
    ],
    "Errors": [pm.InputError],
}  # fmt: skip
MEMBERS: dict[Any, str] = {
    pm.Chip: "replace parameters save",
    pm.Workload: "replace sizes exact_counts",
    pm.Prediction: "bottleneck buildable time_by_operator_s",
    pm.ParameterMap: "to_vector to_chip to_workload",
    Explanation: "write_page",
    Calibration: "chip save",
    Suggestion: "save",
    pm.CustomWorkload: "steps memory_bytes",
    pm.Component: "area_mm2 busy_power_w cost_usd effective_values replace",
}
"""The public methods and properties."""
_CODE_CELL: dict[str, Any] = {"cell_type": "code", "execution_count": None, "outputs": []}
_MADE_BY_USERS = (pm.ParameterMap, pm.Step)
_HEAD = """# Reference

`docs/build.py` writes this page from the docstrings. [Python](python.md) shows how the names work together. They are
all in `perfmodel`, except the parts, and the classes of results, which only the functions make.

Chips, predictions and results print as a short table, display in a notebook, and have these two methods.
"""


def arguments_of(thing: Any) -> list[inspect.Parameter]:
    if isinstance(thing, property) or (isinstance(thing, type) and thing not in _MADE_BY_USERS):
        return []
    return [each for name, each in inspect.signature(thing).parameters.items() if name != "self"]


def _signature(name: str, thing: Any) -> str:
    if isinstance(thing, property) or (isinstance(thing, type) and thing not in _MADE_BY_USERS):
        return name
    return name + str(inspect.Signature([each.replace(annotation=each.empty) for each in arguments_of(thing)]))


def _as_markdown(docstring: str) -> Iterator[str]:
    for paragraph in docstring.split("\n\n"):
        if paragraph.startswith("Args:\n"):
            entries = re.split(r"\n    (?=\S)", paragraph)[1:]
            yield "\n".join("- `{}`: {}".format(*" ".join(entry.split()).split(": ", 1)) for entry in entries)
        elif paragraph.startswith((">>>", "    ")):
            yield f"```{'pycon' if paragraph[0] == '>' else 'text'}\n{textwrap.dedent(paragraph)}\n```"
        else:
            yield paragraph


def _attributes(kind: type) -> str:
    """Return a list of the fields that have a docstring."""
    body = ast.parse(inspect.getsource(kind)).body[0].body  # type: ignore[attr-defined]
    return "\n".join(
        f"- `{ast.unparse(field.target)}`: {' '.join(ast.literal_eval(text.value).split())}"
        for field, text in itertools.pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    )


def _entry(name: str, thing: Any, level: int) -> Iterator[str]:
    yield f"{'#' * level} {name}"
    if (signature := _signature(name, thing)) != name:
        yield f"`{signature}`"
    yield from _as_markdown(inspect.getdoc(thing) or "")
    if isinstance(thing, type) and dataclasses.is_dataclass(thing) and not issubclass(thing, pm.Workload):
        yield from filter(None, [_attributes(thing)])
    for member in MEMBERS.get(thing, "").split():
        yield from _entry(f"{name}.{member}", inspect.getattr_static(thing, member), level + 1)


def reference() -> str:
    paragraphs = [_HEAD.strip()]
    for method in (Presentable.to_frame, Presentable.plot):
        paragraphs += _entry(method.__name__, method, 3)
    for title, things in SECTIONS.items():
        paragraphs += [f"## {title}", *(text for thing in things for text in _entry(thing.__name__, thing, 3))]
    return "\n\n".join(paragraphs) + "\n"


def notebook(page: Path) -> str:
    """Return a tutorial as a notebook: its Python blocks are the code cells, and the text between them the others."""
    cells: list[dict[str, Any]] = []
    for place, text in enumerate(PYTHON_BLOCK.split(page.read_text())):
        kind = _CODE_CELL if place % 2 else {"cell_type": "markdown"}
        if text.strip():
            cells.append({"id": f"cell-{place}", **kind, "metadata": {}, "source": text.strip().splitlines(True)})
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    document = {"cells": cells, "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(document, indent=1) + "\n"


def generated() -> dict[Path, Callable[[], str]]:
    pages = sorted(DOCS.glob("tutorials/*.md"))
    notebooks = {page.with_suffix(".ipynb"): lambda page=page: notebook(page) for page in pages}
    return {DOCS / "reference.md": reference, **notebooks}


def main() -> None:
    for path, text in generated().items():
        path.write_text(text(), encoding="utf-8")
    with contextlib.chdir(DOCS / "figures"):  # each page's example saves its plot
        for page in sorted(DOCS.glob("components/*.md")):
            exec("\n".join(PYTHON_BLOCK.findall(page.read_text())), {})


if __name__ == "__main__":
    main()
