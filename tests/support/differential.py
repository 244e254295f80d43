"""Calls a function of cuelist and of NumPy with the same random arguments, and compares them.

A table is a list `CASES` in a file tests/array/test_differential_*.py, which ends with
`test_against_numpy = differential_test(CASES)`. Its `REASONS` say why other names have no case.

    Case("roll", array(), integer(-7, 7), axis=axis)

Shapes, types, values, refusals, writes to the arguments, and views against copies must all agree.
`DIFFERENTIAL_TRIALS=2000 pytest tests/array -k differential` searches further.
"""

import inspect
import os
import re
import warnings
import zlib
from dataclasses import dataclass, field
from functools import reduce
from operator import attrgetter

import numpy as np
import pytest

import cuelist as cl
from cuelist.engine.dtypes import real_type
from tests.support.checks import COMPLEXES, EPSILON, FLOATS, open_engine
from tests.support.operands import MATRIX_FORMS, Draw, Operand

TRIALS = int(os.environ.get("DIFFERENTIAL_TRIALS", "24"))
GPU_TRIALS = 4  # each may compile new kernels
KEYWORD_TRIALS = 400  # these run only NumPy, and stop once each keyword has shown an effect
BAD_ARGUMENTS = ("bad", 1.5, -9, (0, 0))
# NumPy's errors for a flag such as 1.5, which we take as true.
ANY_TRUTH = "integer argument expected|interpreted as an integer"


class Case:
    """A public name such as "linalg.solve", with generators for its arguments and keywords.

    Each keyword is passed in half of the trials. Now and then an argument is replaced by a bad one.

    call:       `call(xp, *arguments, **keywords)`, in place of the function of that name
    reference:  what stands for NumPy's function, if NumPy lacks it or spells it differently
    accepts:    a pattern for those of NumPy's errors where we give a result on purpose
    refuses:    a pattern for those of our errors where NumPy gives a result
    no_effect:  the reason for each keyword that cannot change NumPy's result, or is not drawn
    own_types:  the reason why a float result may keep one operand's type, or have the default
    ulps:       the error allowed in float32 and float64, relative to the largest value or 1
    complex_ulps: the same for complex results, if that must be more
    """

    def __init__(
        self, name, /, *arguments, call=None, reference=None, accepts=None, refuses=None,
        no_effect=(), own_types=None, ulps=8, complex_ulps=None, **keywords,
    ):  # fmt: skip
        self.name, self.arguments, self.keywords = name, arguments, keywords
        self.call, self.reference, self.accepts, self.refuses = call, reference, accepts, refuses
        self.no_effect, self.own_types, self.ulps = dict(no_effect), own_types, ulps
        self.complex_ulps = complex_ulps or ulps

    def function(self, xp):
        if xp is np and self.reference:
            return self.reference
        if self.call:
            return lambda *arguments, **keywords: self.call(xp, *arguments, **keywords)
        return attrgetter(self.name)(xp)

    def trial(self, number):
        draw = Draw(np.random.default_rng([zlib.crc32(self.name.encode()), number]))
        for generator in self.arguments:
            draw.arguments.append(draw.value(generator))
        keywords = {name: draw.value(g) for name, g in self.keywords.items() if draw.chance(0.5)}
        trial = Trial(draw.arguments, keywords)
        places = [(trial.arguments, n) for n in range(1, len(trial.arguments))]
        places += [(keywords, name) for name in keywords]
        if places and draw.chance(0.1):
            holder, key = draw.pick(*places)
            if not isinstance(holder[key], Operand):
                holder[key], trial.is_spoiled = draw.pick(*BAD_ARGUMENTS), True
        return trial


@dataclass
class Trial:
    arguments: list
    keywords: dict
    is_spoiled: bool = False  # NumPy takes some bad arguments, such as any value for a flag


@dataclass
class Outcome:
    """`sources` holds each operand with its storage, and `values` the results on the host."""

    sources: list = field(default_factory=list)
    results: list = field(default_factory=list)
    values: list = field(default_factory=list)
    error: Exception | None = None


def run(case, trial, xp, floats=None):
    """With `floats`, NumPy gets all float operands in that type."""
    outcome = Outcome()

    def build(item):
        if type(item) in (list, tuple):
            return type(item)(map(build, item))
        if not isinstance(item, Operand):
            return item
        source = item.source.copy()
        if xp is np and item.dtype in FLOATS and (floats or item.dtype == cl.bfloat16):
            source = source.astype(floats or np.float32)  # NumPy has no bfloat16 of its own
        elif xp is np and item.dtype in COMPLEXES and floats:
            source = source.astype(np.result_type(floats, np.complex64))
        elif xp is cl and item.form in MATRIX_FORMS:
            source = cl.asarray(source)
        outcome.sources.append((item, source))
        return item.view(xp, source)

    arguments, keywords = build(trial.arguments), {k: build(v) for k, v in trial.keywords.items()}
    refusals = Exception if xp is np else (cl.Error, np.exceptions.ComplexWarning)
    try:
        with warnings.catch_warnings():
            if xp is np:
                warnings.simplefilter("ignore")
            # We refuse to drop imaginary parts, except in an explicit cast, which warns.
            warnings.simplefilter("error", np.exceptions.ComplexWarning)
            outcome.results = _flattened(case.function(xp)(*arguments, **keywords))
        outcome.values = [np.array(result) for result in outcome.results]
        if xp is cl:
            cl.current_engine().submit()
            cl.current_engine().wait()
    except refusals as error:
        outcome.error = error
    return outcome


def compare(case, trial):
    """Runs one trial on the current engine. Returns whether it gave results to compare."""
    expected, precise = run(case, trial, np), run(case, trial, np, np.float64)
    got = run(case, trial, cl)
    if got.error:
        is_stated = case.refuses and re.search(case.refuses, str(got.error))
        assert expected.error or trial.is_spoiled or is_stated, f"only we refuse: {got.error!r}"
        for operand, source in got.sources:
            assert _same(source, operand.source), "a refused call changed an argument"
        return False
    has_own_types = bool(case.own_types)
    if expected.error:
        is_stated = case.accepts and re.search(case.accepts, str(expected.error))
        assert is_stated, f"only NumPy refuses: {expected.error!r}"
        if precise.error:
            return False
        expected, has_own_types = precise, True
    precise = expected if precise.error else precise
    operands = [operand for operand, _ in got.sources]
    # A float32 result does not gain digits by being stored in a float64 `out`.
    inputs = [operand for operand in operands if operand is not trial.keywords.get("out")]
    inputs = inputs if any(operand.dtype.kind in "fc" for operand in inputs) else operands
    assert len(got.values) == len(expected.values), "the number of results differs"
    for ours, theirs, exact in zip(got.values, expected.values, precise.values, strict=True):
        assert ours.shape == theirs.shape, f"the shape is {ours.shape}, not {theirs.shape}"
        _check_type(ours.dtype, theirs.dtype, operands, has_own_types)
        _check_values(ours, theirs, exact, case, inputs)
    for (_, ours), (_, theirs), (_, exact) in zip(
        got.sources, expected.sources, precise.sources, strict=True
    ):
        _check_values(np.array(ours), theirs, exact, case, inputs)
    for ours, theirs in zip(got.results, expected.results, strict=True):
        if isinstance(ours, cl.Matrix) and ours.size:
            _check_sharing(ours, theirs, got.sources, expected.sources)
    return True


def check(case, device, numbers):
    """Even trials have float32 as the default float, and odd ones float64."""
    compared = 0
    for parity, default_float in enumerate((cl.float32, cl.float64)):
        with open_engine(device, default_float=default_float):
            for number in (number for number in numbers if number % 2 == parity):
                trial = case.trial(number)
                try:
                    compared += compare(case, trial)
                except Exception as error:
                    error.add_note(f"{case.name}, trial {number}, {default_float}: {trial}")
                    raise
    return compared


def differential_test(cases):
    @pytest.mark.parametrize("case", cases, ids=attrgetter("name"))
    def test(device, case):
        compared = check(case, device, range(TRIALS if device == "cpu" else GPU_TRIALS))
        assert compared or device != "cpu", "every trial was refused"

    return test


def idle_keywords(cases):
    """The optional parameters of one function that its cases would let it ignore."""
    try:
        parameters = inspect.signature(attrgetter(cases[0].name)(cl)).parameters.values()
    except (AttributeError, TypeError):  # the case names an operator or a property
        return set()
    filled = max(len(case.arguments) for case in cases)
    idle = {
        parameter.name
        for place, parameter in enumerate(parameters)
        if parameter.default is not parameter.empty
        and (place >= filled or parameter.kind is parameter.KEYWORD_ONLY)
    }
    idle = idle.difference(*[case.no_effect for case in cases])
    for case, number in ((case, number) for number in range(KEYWORD_TRIALS) for case in cases):
        if not idle & case.keywords.keys():
            continue
        trial = case.trial(number)
        if trial.is_spoiled or (outcome := run(case, trial, np)).error:
            continue
        for name in idle & trial.keywords.keys():
            others = {key: value for key, value in trial.keywords.items() if key != name}
            if _summary(run(case, Trial(trial.arguments, others), np)) != _summary(outcome):
                idle.remove(name)
    return idle


def _summary(outcome):
    arrays = [*outcome.values, *[source for _, source in outcome.sources]]
    shared = [np.shares_memory(x, source) for x in outcome.results for _, source in outcome.sources]
    return [(x.dtype, x.shape, x.tobytes()) for x in arrays], shared


def _flattened(result):
    if isinstance(result, list | tuple):
        return [leaf for item in result for leaf in _flattened(item)]
    return [] if result is None else [result]


def _same(x, y):
    return np.array(x).tobytes() == np.array(y).tobytes()


def _float_type(operands):
    """The type of a float result by our rules: integers and single numbers never widen a float."""
    default = cl.current_engine().default_float
    types = [
        default if x.form == "python" else real_type(x.dtype)
        for x in operands
        if real_type(x.dtype) in FLOATS and (x.ndim or x.form not in ("python", "scalar"))
    ]
    return reduce(cl.result_type, types) if types else default


def _check_type(ours, theirs, operands, has_own_types):
    """Float types may differ only where our rules do. Otherwise they are NumPy's exactly."""
    if ours == theirs:
        return
    assert (ours in COMPLEXES) == (theirs in COMPLEXES), f"the type is {ours}, not {theirs}"
    is_complex, ours, theirs = ours in COMPLEXES, real_type(ours), real_type(theirs)
    rules_differ = cl.current_engine().default_float == cl.float32 or any(
        x.dtype.kind not in "fc" or (not x.ndim and x.form in ("python", "scalar"))
        for x in operands
    )
    allowed = [_float_type(operands)]
    # Without a matrix, a number stands in for one.
    if has_own_types or not any(x.form in MATRIX_FORMS for x in operands):
        allowed += [real_type(x.dtype) for x in operands] + [cl.current_engine().default_float]
    if cl.current_engine().default_float == cl.float32 and not any(
        real_type(x.dtype) == cl.float64 and x.form != "python" for x in operands
    ):
        allowed += [cl.float32] * (theirs == cl.float64)
    if is_complex:  # its parts have at least 32 bits
        allowed = [cl.float32 if dtype.itemsize == 2 else dtype for dtype in allowed]
    is_allowed = (rules_differ or has_own_types) and theirs in FLOATS and ours in FLOATS
    assert is_allowed and ours in allowed, f"the type is {ours}, not {theirs}"


def _check_values(ours, theirs, exact, case, operands):
    """Each value is NumPy's, or is near what NumPy gives in float64.

    A 16-bit result may be rounded once. Only the error of float32 grows with the largest value.
    """
    exact = exact if exact.shape == theirs.shape else theirs
    if ours.dtype in COMPLEXES:
        is_right = _are_close_complex(ours, theirs, exact, case.complex_ulps, operands)
    elif ours.dtype not in FLOATS:
        is_right = (ours == theirs) | (ours == exact)
    else:
        with np.errstate(all="ignore"):
            rounded, theirs = (x.astype(ours.dtype).astype(float) for x in (exact, theirs))
            wide, exact = ours.astype(float), exact.astype(float)
            is_double = ours.dtype == cl.float64 == _float_type(operands)
            scale = np.abs(exact[np.isfinite(exact)]).max(initial=1)
            bound = case.ulps * EPSILON[cl.float64 if is_double else cl.float32] * scale
            bound = bound + EPSILON[ours.dtype] / 2 * np.abs(exact)
            is_right = (wide == theirs) | (wide == rounded) | (np.isnan(wide) & np.isnan(exact))
            is_right |= np.isfinite(exact) & (np.abs(wide - exact) <= bound)
    assert np.all(is_right), f"the values are\n{ours!r}, not\n{exact!r}"


def _are_close_complex(ours, theirs, exact, ulps, operands):
    """Finite values are compared by their distance. The others only need to be not finite.

    Which parts of those are infinite and which are NaN rests on the order of the operations.
    tests/ops/test_complex_functions.py holds each function to its exact special values.
    """
    with np.errstate(all="ignore"):
        is_double = ours.dtype == cl.complex128 and _float_type(operands) == cl.float64
        scale = np.abs(exact[np.isfinite(exact)]).max(initial=1)
        bound = ulps * EPSILON[cl.float64 if is_double else cl.float32] * scale
        is_finite = np.isfinite(theirs.astype(ours.dtype)) & np.isfinite(exact.astype(ours.dtype))
        is_near = (ours == theirs) | (np.abs(ours - exact) <= bound)
        return is_near | (~is_finite & ~np.isfinite(ours))


def _check_sharing(ours, theirs, our_sources, their_sources):
    """Writes to a result and watches the sources. If NumPy's is read-only, the other way round."""
    is_writable = isinstance(theirs, np.ndarray) and theirs.flags.writeable
    for (operand, source), (_, their_source) in zip(our_sources, their_sources, strict=True):
        if operand.form in MATRIX_FORMS:
            written, watched = (ours, source) if is_writable else (source, ours)
            before = watched.numpy()
            written[...] = (written.numpy() == 0).astype(written.dtype)  # changes every element
            is_view = not _same(watched, before)
            kind = "a view" if is_view else "a copy"
            assert is_view == np.shares_memory(theirs, their_source), f"only ours is {kind}"
