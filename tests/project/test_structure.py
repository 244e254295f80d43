"""Rules on the source that the linters cannot check: no import circle, and distinct class names."""

import ast
import os
import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# Ways to reach a module without an import statement, which would hide an import from all checks.
LOOKUP = re.compile(r"\b(import_module|__import__|resolve_name|sys\.modules|sys import modules)\b")
# The modules that may use them, and why. Only the first looks up a module of ours.
MAY_LOOK_UP = {
    "cuelist": "does `import cuelist.dask` for the user, at the first use of `cl.dask`",
    "cuelist._jit.compiled": "finds the user's function by name, to pickle it",
    "cuelist._tools.cli.files": "checks that Matplotlib is installed",
    "cuelist._tools.cli.lab": "checks that the packages of an extra are installed",
    "cuelist.engine.devices.foreign_capture": "asks PyTorch and CuPy, if they are loaded",
    "cuelist.engine.python_state.host_inputs": "watches the generators of loaded libraries",
    "cuelist.engine.python_state.reachable": "follows the imports of the user's function",
    "cuelist.engine.python_state.user_code": "tells the user's modules from libraries",
}
# Classes that take the name of another on purpose, because another library's interface has it.
MIRRORS = {
    "cuelist.oa.Engine",
    "cuelist._dask.random.Generator",
    "cuelist._dask.random.RandomState",
}


@pytest.fixture(scope="module")
def modules():
    """The syntax tree of each module of the package, by its name."""
    modules = {}
    for folder, _, names in os.walk(ROOT / "cuelist", followlinks=True):
        for path in [Path(folder, name) for name in names if name.endswith(".py")]:
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
            modules[name] = ast.parse(path.read_text("utf-8"))
    return modules


def imports_of(tree, modules):
    """Our modules that it imports anywhere, even inside a function or only for type checkers."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from [alias.name for alias in node.names if alias.name in modules]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"Line {node.lineno} has a relative import."
            for alias in node.names:
                if (submodule := f"{node.module}.{alias.name}") in modules:
                    yield submodule
                elif node.module in modules:
                    yield node.module


def test_no_module_imports_itself_by_way_of_others(modules):
    """Unlike the linter's rule, this covers a module that imports the package above it."""
    graph = {name: set(imports_of(tree, modules)) for name, tree in modules.items()}
    assert "cuelist._array.matrix" in graph["cuelist"]
    TopologicalSorter(graph).prepare()  # raises CycleError, which lists the circle


def test_only_the_listed_modules_reach_others_without_an_import_statement(modules):
    found = {name for name, tree in modules.items() if LOOKUP.search(ast.unparse(tree))}
    assert found == set(MAY_LOOK_UP)


def test_no_two_classes_share_a_name(modules):
    places = defaultdict(list)
    for module, tree in modules.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef) and f"{module}.{node.name}" not in MIRRORS:
                places[node.name].append(module)
    shared = [f"{name}: {', '.join(where)}" for name, where in places.items() if len(where) > 1]
    assert not shared, "\n".join(shared)
