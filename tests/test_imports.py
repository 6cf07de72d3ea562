"""Imports point one way, as docs/architecture.md lays out."""

import ast
import graphlib
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "perfmodel"
LAYERS = [
    "core",
    "tape",
    "technology",
    "components",
    "software",
    "hardware",
    "operators",
    "engine",
    "workloads",
    "formats",
    "parts",
    "studies",
    "verbs",
    "measure",
    "report",
    "cli",
]
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imported_by(path):
    """Every module that a file imports, in a function or for annotations too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, path
            yield from (
                name if (name := f"{node.module}.{each.name}") in MODULES else node.module for each in node.names
            )


IMPORTS = {module: set(imported_by(path)) for module, path in MODULES.items()}


def layer_of(module):
    """The package's own top names count as the command line's, which alone may use them."""
    layer = [*module.split("."), "cli"][1]
    return LAYERS.index("cli" if layer == "__main__" else layer)


def test_every_part_of_the_package_has_a_layer():
    assert {path.stem for path in PACKAGE.glob("[a-z]*") if path.name != "py.typed"} == set(LAYERS)


def test_no_layer_imports_a_later_one():
    own = [(module, name) for module, names in IMPORTS.items() for name in names & MODULES.keys()]
    assert [(module, name) for module, name in own if layer_of(name) > layer_of(module)] == []


def test_imports_form_no_circle():
    graph = {module: names & MODULES.keys() for module, names in IMPORTS.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(MODULES)


def test_the_model_does_no_input_or_output():
    outside = {"os", "io", "pathlib", "json", "csv", "tomllib", "subprocess"}
    assert [
        module
        for module, names in IMPORTS.items()
        if LAYERS.index("tape") <= layer_of(module) <= LAYERS.index("workloads") and names & outside
    ] == ["perfmodel.technology.catalogue"]  # it reads only the figures that ship beside it


def test_only_servers_ask_the_engine_for_times():
    asking = {module for module, names in IMPORTS.items() if any(name.startswith("perfmodel.engine") for name in names)}
    assert {module.split(".")[2] for module in asking if module.startswith("perfmodel.workloads.")} == {"serving"}


def test_only_the_cost_function_makes_commands():
    """A command is the one record that holds a duration. The scan adds an empty one where dies exchange nothing."""
    making = [
        (module, ast.unparse(node))
        for module, path in MODULES.items()
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Command"
    ]
    assert {call for module, call in making if not module.startswith("perfmodel.engine.cost.")} <= {"Command(0.0)"}
    assert len(making) > 5
