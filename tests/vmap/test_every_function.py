"""Each case of the differential tables gives under `vmap` what a Python loop gives, or is refused.

Floats are in double precision. `VMAP_TRIALS=10 pytest tests/vmap` searches further.
"""

import os
import warnings
from collections import defaultdict

import numpy as np
import pytest

import cuelist as cl
from cuelist.ops.batching import rules
from cuelist.ops.elementwise.record import assign
from cuelist.ops.sort.operation import Sort
from tests.array.test_differential import CASES
from tests.support.checks import open_engine
from tests.support.operands import MATRIX_FORMS, Operand
from tests.vmap.loop import assert_alike, by_loop, by_vmap

WANTED = int(os.environ.get("VMAP_TRIALS", "1"))  # checked trials, for each case
SIZE = 3

BY_NAME = defaultdict(list)
for case in CASES:
    if not case.name.startswith("random."):  # test_calls.py checks the draws
        BY_NAME[case.name].append(case)


def names(text):
    return set(text.split())


# Some of their forms give Python values, check values on the host, or have data-dependent shapes.
READS_ON_HOST = names(
    """Matrix.__bool__ Matrix.__contains__ Matrix.__float__ Matrix.__getitem__ Matrix.__index__
    Matrix.__int__ Matrix.__reduce__ Matrix.flat Matrix.item argwhere bincount compress extract
    flatnonzero histogram2d intersect1d nonzero piecewise polyfit real_if_close repeat setdiff1d
    setxor1d union1d unique unique_all unique_counts unique_inverse unique_values vectorize
    where add_at histogram insert ix_ linalg.lstsq"""
)
NEEDS_ORDER = names("digitize histogram histogram2d interp searchsorted")  # of an operand
# The trials of these have no matrix among their operands.
HAS_NO_MATRIX = names(
    """arange bartlett blackman broadcast_shapes can_cast diag_indices empty eye finfo fromfunction
    fromiter hamming hanning identity iinfo indices mgrid ogrid ones promote_types tri tril_indices
    triu_indices zeros"""
)


def operands_in(item):
    if type(item) in (list, tuple):
        return [operand for part in item for operand in operands_in(part)]
    return [item] if isinstance(item, Operand) and item.form in MATRIX_FORMS else []


def examples_of(source, rng, keeps_order):
    """Floats are scaled and integers shuffled, so that most examples are still valid operands."""
    if source.dtype.kind in "fcV":
        wide = source.astype(complex if source.dtype.kind == "c" else float)
        return np.stack([wide * scale for scale in (1, 0.75, 0.5)])
    if keeps_order:
        return np.stack([source, source // 2, source // 3]).astype(source.dtype)
    others = [rng.permutation(source.ravel()).reshape(source.shape) for _ in range(SIZE - 1)]
    return np.stack([source, *others])


def check_trial(case, trial, rng):
    """Return whether the trial could be checked, and had elements to check."""
    operands = operands_in([trial.arguments, list(trial.keywords.values())])
    if trial.is_spoiled or not operands:
        return False
    axes = [0 if rng.random() < 0.7 else None for _ in operands]
    axes[rng.integers(len(axes))] = 0
    arrays = [examples_of(operand.source, rng, case.name in NEEDS_ORDER) for operand in operands]
    arrays = [np.asarray(x[0]) if a is None else x for x, a in zip(arrays, axes, strict=True)]

    def call(*matrices):
        # The function works on copies, so that it may also write to those that are not mapped.
        copies = [x.reshape(-1).copy().reshape(x.shape) for x in matrices]
        sources = dict(zip(map(id, operands), copies, strict=True))

        def build(item):
            if type(item) in (list, tuple):
                return type(item)(map(build, item))
            if not isinstance(item, Operand):
                return item
            return item.view(cl, sources.get(id(item), item.source.copy()))

        keywords = {name: build(value) for name, value in trial.keywords.items()}
        return case.function(cl)(*build(trial.arguments), **keywords), copies

    try:
        expected = by_loop(call, arrays, axes)
        cl.current_engine().submit().wait()
    except (cl.Error, ValueError, TypeError):  # an example is invalid, or their shapes differ
        return False
    try:
        found = by_vmap(call, arrays, axes)
    except cl.StateError as error:
        if case.name in READS_ON_HOST and "inside vmap if it is mapped" in str(error):
            return True
        raise
    is_narrow = any(x.dtype.kind in "fc" and np.finfo(x.dtype).bits < 64 for x in expected)
    assert_alike(found, expected, 1e-5 if is_narrow else 1e-9)
    return all(x.size for x in arrays)


@pytest.mark.parametrize("name", sorted(BY_NAME))
def test_against_a_loop(name):
    total = 0
    for case in BY_NAME[name]:
        checked = 0
        for number in range(20 * WANTED):
            trial = case.trial(number)
            try:
                with open_engine("cpu", default_float=cl.float64), warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    checked += check_trial(case, trial, np.random.default_rng(number))
            except Exception as error:
                error.add_note(f"{name}, trial {number}: {trial}")
                raise
            if checked >= WANTED:
                break
        total += checked
    assert total or name in HAS_NO_MATRIX


def test_a_wrong_rule_is_found(monkeypatch):
    monkeypatch.setitem(rules.RULES, Sort, lambda mapped: assign(mapped.writes[0], 0))
    with pytest.raises(AssertionError):
        test_against_a_loop("sort")
