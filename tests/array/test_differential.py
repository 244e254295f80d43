"""The tables in test_differential_*.py leave nothing out, and their harness finds faults."""

from collections import defaultdict
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import cuelist as cl
from tests.support.differential import Case, check, idle_keywords
from tests.support.operands import array, axis, integer

TABLES = [
    import_module(f"{__package__}.{path.stem}")
    for path in sorted(Path(__file__).parent.glob("test_differential_*.py"))
]
CASES = [case for table in TABLES for case in table.CASES]
REASONS = {
    "current_engine": "It computes nothing",
    "from_dlpack": "tests/interop/test_dlpack.py compares it with other libraries",
    "jit": "NumPy has nothing like it",
    **dict.fromkeys(
        ("checkpoint", "cond", "custom_vjp", "grad", "scan", "stop_gradient", "value_and_grad"),
        "NumPy has nothing like it",
    ),
    "vjp": "NumPy has nothing like it",
    "vmap": "tests/vmap compares it with a Python loop",
    "while_loop": "The random programs compare it with a Python loop",
}


def is_our_function(name, value):
    is_numpys = value is getattr(np, name, None)
    return callable(value) and not isinstance(value, type | np.dtype) and not is_numpys


def test_every_public_function_has_a_case_or_a_reason():
    modules = {"": cl, "linalg.": cl.linalg, "blas.": cl.blas, "fft.": cl.fft}
    public = {
        prefix + name: getattr(module, name)
        for prefix, module in modules.items()
        for name in module.__all__
    }
    named = {case.name for case in CASES}.union(
        REASONS, *[getattr(table, "REASONS", ()) for table in TABLES]
    )
    covered = [
        public[name] for name in named & public.keys()
    ]  # an alias shares its function's case
    functions = {name: f for name, f in public.items() if is_our_function(name, f)}
    assert [name for name, f in functions.items() if not any(f is g for g in covered)] == []


def test_every_keyword_changes_some_result():
    by_function = defaultdict(list)
    for case in CASES:
        name = case.name.removeprefix("Matrix.")
        is_function = getattr(cl.Matrix, name, None) is getattr(cl, name, case)
        by_function[name if is_function else case.name].append(case)
    idle = {name: idle_keywords(cases) for name, cases in by_function.items()}
    assert {name: keywords for name, keywords in idle.items() if keywords} == {}


def test_a_keyword_that_is_never_drawn_or_changes_nothing_is_found():
    assert idle_keywords([Case("flip", array())]) == {"axis"}
    assert idle_keywords([Case("flip", array(), axis=None)]) == {"axis"}
    assert idle_keywords([Case("flip", array(), axis=axis)]) == set()


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        (lambda x, axis: cl.flip(x, axis).copy(), "only ours is a copy"),
        (lambda x, axis: cl.flip(cl.flip(x, axis), axis), "the values are"),
        (lambda x, axis: cl.flip(x, axis)[None], "the shape is"),
        (lambda x, axis: cl.flip(x, axis).astype("int8"), "the type is"),
        (lambda x, axis: cl.flip(x, axis if axis in (0, -1) else ()), "only NumPy refuses"),
        (lambda x, axis: cl.flip(x, 5), "only we refuse"),
    ],
)
def test_a_planted_fault_is_found(fault, report):
    def call(xp, x, axis):
        return fault(x, axis) if xp is cl else xp.flip(x, axis)

    case = Case("flip", array((4,), [cl.float32], ["plain"]), integer(-1, 1), call=call)
    with pytest.raises(AssertionError, match=report):
        check(case, "cpu", range(24))
