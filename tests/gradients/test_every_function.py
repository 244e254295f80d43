"""Each public function has first and second derivatives that agree with differences, or a reason.

The arguments come from the tables of tests/array/test_differential_*.py, in double precision and
moved a little off their ties. `GRADIENT_TRIALS=20 pytest tests/gradients` searches further.
"""

import os
import warnings
from collections import defaultdict

import numpy as np
import pytest

import cuelist as cl
from cuelist.ops.derivatives.elementwise import PARTIALS
from cuelist.ops.elementwise.table import FUNCTIONS, Takes
from tests.array.test_differential import CASES, is_our_function
from tests.support.checks import open_engine
from tests.support.derivatives import NotSmooth, check_derivatives, inexact_leaves
from tests.support.operands import MATRIX_FORMS, Operand

WANTED = int(os.environ.get("GRADIENT_TRIALS", "1"))  # trials with a gradient, for each case
DRAWN = 60 * WANTED

BY_NAME = defaultdict(list)
for case in CASES:
    BY_NAME[case.name].append(case)


def because(reason, names):
    return dict.fromkeys(names.split(), reason)


def methods(functions, names):
    return " ".join(f"{f}.{name}" for f in functions.split() for name in names.split())


LOGIC = "logical_and logical_or logical_xor"
# These run under a gradient too, which must be zero.
CONSTANT = because(
    "Its results are bools, integers or constants",
    methods("Matrix", "__bool__ __contains__ __int__ __len__ argmax argmin ndim size")
    + " " + methods("Matrix", "__eq__ __ge__ __gt__ __le__ __lt__ __ne__")
    + """ allclose argmax argmin argpartition argsort argwhere array_equal count_nonzero digitize
    flatnonzero greater_equal isclose iscomplex iscomplexobj isin isreal isrealobj isscalar
    less.outer lexsort linalg.matrix_rank nanargmax nanargmin ndim nonzero ones_like searchsorted
    shape size tril_indices_from triu_indices_from zeros_like""",
)  # fmt: skip
REASONS = {
    **because(
        "It takes no float matrix, or gives only bools",
        methods("Matrix", "__and__ __iand__ __rand__ __or__ __ior__ __ror__ __index__ __invert__")
        + " " + methods("Matrix", "__xor__ __ixor__ __rxor__ __lshift__ __ilshift__ __rlshift__")
        + " " + methods("Matrix", "__rshift__ __irshift__ __rrshift__")
        + " " + methods("bitwise_and bitwise_or bitwise_xor", "accumulate at reduce")
        + " " + methods(LOGIC, "accumulate at reduce")
        + """ arange bartlett bitwise_or bitwise_right_shift blackman broadcast_shapes can_cast
        current_engine diag_indices empty empty_like errstate eye finfo fromfunction fromiter
        genfromtxt hamming hanning identity iinfo indices isdtype issubdtype ix_ load loadtxt mgrid
        ogrid ones promote_types rand randint randn ravel_multi_index result_type seterr tri
        tril_indices triu_indices unravel_index zeros""",
    ),
    **because(
        "It leaves the device or has no rule, so it is refused, as test_refusals.py shows",
        """Matrix.__float__ Matrix.__reduce__ Matrix.item from_dlpack linalg.eig linalg.eigvals
        save savez savez_compressed vectorize""",
    ),
    **because(
        "Its table suits no differences, so test_rules.py has cases for it",
        "Matrix.__floordiv__ Matrix.__rfloordiv__ Matrix.flat astype attention intersect1d",
    ),
    **because(
        "It is a draw, whose parameters test_rules.py checks and test_refusals.py refuses",
        methods("random", """beta binomial chisquare choice dirichlet exponential gamma geometric
        laplace lognormal multivariate_normal normal permutation poisson shuffle standard_gamma
        standard_t uniform"""),
    ),
    **because(
        "It is a draw with no float parameter",
        methods("random", """default_rng rand randint randn random random_sample seed
        standard_exponential standard_normal"""),
    ),
    "vmap": "It is a transform, whose gradients tests/vmap checks",
    **because(
        "It is a transform, with tests of its own in this folder",
        "checkpoint cond custom_vjp grad jit scan stop_gradient value_and_grad vjp while_loop",
    ),
}  # fmt: skip


def check_trial(case, trial, rng):
    """Returns whether the results varied with the operands, or None if it could not be checked."""
    operands = []

    def collect(item):
        if type(item) in (list, tuple):
            for part in item:
                collect(part)
        elif isinstance(item, Operand) and item.dtype.kind in "fcV" and item.form != "python":
            operands.append(item)

    collect([trial.arguments, list(trial.keywords.values())])
    arrays = [x.source.astype(complex if x.dtype.kind == "c" else float) for x in operands]
    if trial.is_spoiled or not arrays or not all(np.isfinite(x).all() for x in arrays):
        return None
    arrays = [np.asarray(x + rng.uniform(1e-3, 0.05, x.shape)) for x in arrays]
    varies = False

    def call(*matrices):
        nonlocal varies
        sources = dict(zip(map(id, operands), matrices, strict=True))

        def build(item):
            if type(item) in (list, tuple):
                return type(item)(map(build, item))
            if not isinstance(item, Operand):
                return item
            source = cl.asarray(item.source) if item.form in MATRIX_FORMS else item.source.copy()
            return item.view(cl, sources.get(id(item), source))

        keywords = {name: build(value) for name, value in trial.keywords.items()}
        results = case.function(cl)(*build(trial.arguments), **keywords)
        if any(x.dtype not in (cl.float64, cl.complex128) for x in inexact_leaves(results)):
            raise NotSmooth  # too coarse for differences
        return results

    try:
        matrices = [cl.asarray(x) for x in arrays]
        before = [x.numpy() for x in (*inexact_leaves(call(*matrices)), *matrices)]
        matrices = [cl.asarray(x * (1 + 1e-7)) for x in arrays]
        after = [x.numpy() for x in inexact_leaves(call(*matrices))]
        cl.current_engine().submit().wait()
    except (cl.Error, NotSmooth):
        return None
    writes = any((x != y).any() for x, y in zip(before[len(after) :], arrays, strict=True))
    varies = writes or any(not np.array_equal(x, y) for x, y in zip(before, after, strict=False))
    try:
        check_derivatives(call, *arrays, order=2 if varies else 1)
    except NotSmooth:
        return None
    return varies


def checked_trials(case):
    """Returns how many of the checked trials had results that varied, and how many had none."""
    counts = {True: 0, False: 0, None: 0}
    for number in range(DRAWN):
        trial = case.trial(number)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                counts[check_trial(case, trial, np.random.default_rng(number))] += 1
        except Exception as error:
            error.add_note(f"{case.name}, trial {number}: {trial}")
            raise
        if counts[True] >= WANTED or (case.name in CONSTANT and counts[False] >= WANTED):
            break
    return counts[True], counts[False]


@pytest.mark.parametrize("name", sorted(BY_NAME.keys() - REASONS.keys()))
def test_against_differences(name):
    with open_engine("cpu", default_float=cl.float64):
        counts = [checked_trials(case) for case in BY_NAME[name]]
    varying, constant = map(sum, zip(*counts, strict=True))
    assert (constant and not varying) if name in CONSTANT else varying


def test_every_public_function_has_a_case_or_a_reason():
    modules = {"": cl, "linalg.": cl.linalg, "blas.": cl.blas, "fft.": cl.fft, "random.": cl.random}
    public = {
        prefix + name: getattr(module, name)
        for prefix, module in modules.items()
        for name in module.__all__
    }
    assert (REASONS.keys() | CONSTANT.keys()) - public.keys() - BY_NAME.keys() == set()
    covered = [public[name] for name in (BY_NAME.keys() | REASONS.keys()) & public.keys()]
    functions = {name: f for name, f in public.items() if is_our_function(name, f)}
    assert [name for name, f in functions.items() if not any(f is g for g in covered)] == []


def test_every_element_wise_function_of_floats_has_partial_derivatives():
    gives_floats = {
        name
        for name, function in FUNCTIONS.items()
        if not function.gives_bool and function.takes not in (Takes.AS_BOOL, Takes.INTEGERS)
    }
    assert gives_floats == PARTIALS.keys()


def test_a_wrong_rule_is_found(monkeypatch):
    monkeypatch.setitem(PARTIALS, "sin", (lambda g, x: g * x,))
    with pytest.raises(AssertionError):
        test_against_differences("sin")
