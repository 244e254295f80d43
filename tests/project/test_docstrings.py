"""Everything public has a NumPy-style docstring that fits its signature, and its examples run."""

import doctest
import gc
import inspect
import re
import sys
from types import ModuleType

import numpy as np
import pytest

import cuelist as cl
from docs.site.public_names import is_called_by_users, public_names

DOCUMENTED = [entry for entry in public_names() if not entry.is_constant and not entry.alias_of]
SECTIONS = (
    "Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns", "See Also", "Notes",
    "Examples",
)  # fmt: skip
HEADING = re.compile(r"^(\S.*)\n-{3,}\n", re.MULTILINE)

# These examples start a cluster or PyTorch's compiler, which have warnings of their own.
HEAVY = ("cuelist.dask.cluster", "cuelist.torch.explain")
HEAVY_MARKS = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def docstring_of(entry):
    """Its own: one that is inherited from a base class does not count."""
    return inspect.cleandoc(entry.value.__doc__ or "")


def sections_of(entry):
    _, *parts = HEADING.split(docstring_of(entry))
    return dict(zip(parts[::2], parts[1::2], strict=True))


def examples_of(entry):
    return doctest.DocTestParser().get_examples(docstring_of(entry))


def documented_parameters(entry):
    """An item starts with an unindented line, such as "x, y : array_like" or "*axes"."""
    items = re.findall(r"^\S.*", sections_of(entry).get("Parameters", ""), re.MULTILINE)
    return [name.strip(" \\*") for item in items for name in item.partition(":")[0].split(",")]


def real_parameters(entry):
    value = entry.value
    if not callable(value) or (inspect.isclass(value) and not is_called_by_users(value)):
        return []
    return [name for name in inspect.signature(value).parameters if name != "self"]


def returns_a_value(entry):
    if not inspect.isroutine(entry.value):
        return False
    annotation = inspect.signature(entry.value).return_annotation
    return str(annotation).removeprefix("typing.") not in ("None", "NoReturn")


def needs_no_example(entry):
    """Modules, errors, and element-wise functions with no options, such as `sin` and `add`."""
    value = entry.value
    if inspect.ismodule(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return True
    if entry.name == "__call__":  # the example of its class shows a call
        return True
    is_elementwise = getattr(value, "__module__", "") == cl.sin.__module__
    return is_elementwise and set(real_parameters(entry)) <= {"x", "y", "out", "where", "dtype"}


def faults_of(entry):
    lines, sections = docstring_of(entry).splitlines(), sections_of(entry)
    if not lines or not lines[0].endswith(".") or any(lines[1:2]):
        yield "it must start with a summary of one line that ends in a full stop"
    if list(sections) != [name for name in SECTIONS if name in sections]:
        yield f"its sections {list(sections)} must be among {SECTIONS}, in that order"
    if sorted(stated := documented_parameters(entry)) != sorted(real := real_parameters(entry)):
        yield f"it documents the parameters {stated}, but has {real}"
    if returns_a_value(entry) and "Returns" not in sections:
        yield "it has no section Returns"
    if not examples_of(entry) and not needs_no_example(entry):
        yield "it has no example"
    for example in examples_of(entry):
        if example.options.get(doctest.SKIP):
            yield "it skips an example"
        if "device=cpu" in example.want:
            yield "an example prints a matrix with its device, so it would fail on a GPU"


def test_everything_public_has_a_numpy_style_docstring():
    faults = [f"{entry.full_name}: {fault}" for entry in DOCUMENTED for fault in faults_of(entry)]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    "entry",
    [
        pytest.param(entry, id=entry.full_name, marks=HEAVY_MARKS * (entry.full_name in HEAVY))
        for entry in DOCUMENTED
        if examples_of(entry)
    ],
)
def test_the_examples_of_a_docstring_run(entry, engine, device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUELIST_DEVICE", device)  # for an example that opens an engine itself
    # PyTorch's compiler looks for a function's globals in the module that they name.
    module = ModuleType("docstring_example")
    module.cl, module.np = cl, np
    monkeypatch.setitem(sys.modules, module.__name__, module)
    test = doctest.DocTest(examples_of(entry), {}, entry.full_name, None, None, None)
    test.globs = vars(module)
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    # PyTorch's compiler keeps names of its own among the globals, and fails if they are cleared.
    assert not runner.run(test, out=report.append, clear_globs=False).failed, "".join(report)
    if entry.full_name in HEAVY:  # their leftovers must not warn during a later test
        del test
        gc.collect()
    assert cl.current_engine() is engine, "An example must close the engines that it opens."


def test_the_docstrings_name_the_attributes_of_instances():
    """An attribute that holds plain data has no docstring, so another one must describe it."""
    with cl.Engine("cpu") as engine:
        plan = engine.capture(lambda: cl.ones(2))
        profile, kernel = plan.profile(), cl.Kernel("__global__ void nothing() {}", "nothing")
        instances = engine, engine.submit(), plan, profile, kernel
        for instance in instances:
            assert undescribed(vars(instance), type(instance)) == set()
        assert undescribed(dir(engine.memory()), cl.Engine.memory) == set()
        assert undescribed(dir(profile[0]), cl.Plan.launches, type(profile)) == set()


def undescribed(names, *describers):
    words = re.findall(r"\w+", " ".join(describer.__doc__ for describer in describers))
    return {name for name in names if not name.startswith("_")} - set(words)
