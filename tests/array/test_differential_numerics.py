"""Reductions that leave out NaN, percentiles, bins and numerical methods, against NumPy."""

import numpy as np
import pytest

import cuelist as cl
from cuelist._functions.quantiles import METHODS
from tests.support.checks import COMPLEXES, FLOATS, INTEGERS
from tests.support.differential import ANY_TRUTH, Case, differential_test
from tests.support.operands import (
    WRITABLE_FORMS,
    array,
    axes,
    axis,
    flag,
    integer,
    of_rank,
    one_of,
    partner,
)

SIGNED = [*FLOATS, cl.int64, cl.int32, cl.int16]
WIDE_FLOATS = [cl.float64, cl.float32]
finite = array(special=False)
vector = array(one_of(of_rank(1, 1, 1, 1, 1, 0, 2), (9,)))
mask = partner([cl.bool])
float_type = one_of(*WIDE_FLOATS)
mode = one_of("full", "same", "valid")
NEVER_OVERWRITTEN = {"overwrite_input": "It permits a write that we never need"}
OWN_OUT = {"out": "tests/array/test_numerics.py checks it"}


def gappy(low=-8, high=8, infinities=True):
    """Make a generator of operands in which floats are often NaN."""

    def generate(draw):
        dtype = draw.pick(draw.dtype, *WIDE_FLOATS)
        values = draw.values(draw.shape, dtype, low, high, special=infinities)
        if dtype in FLOATS + COMPLEXES:
            values[draw.rng.random(draw.shape) < 0.3] = np.nan
        return draw.operand(values)

    return generate


def like_first(types=SIGNED, **options):
    return lambda draw: draw.array(draw.arguments[0].shape, types, **options)


def weights(draw):
    shape = draw.arguments[0].shape
    return draw.array(draw.pick(shape, shape, shape[-1:]), SIGNED, low=0, special=False)


def shares(whole):
    def generate(draw):
        values = whole * draw.rng.integers(0, 9 + draw.chance(0.1), draw.new_shape(0, 1, 1)) / 8
        return draw.pick(0.3 * whole, whole, draw.operand(values, ("plain", "python", "array")))

    return generate


def rising(length=None, types=SIGNED, may_fall=False):
    def generate(draw):
        count = draw.integer(3, 6) if length is None else length(draw)
        values = (np.cumsum(draw.rng.integers(1, 4, count)) - 6).astype(draw.pick(*types))
        if may_fall:
            values = draw.pick(values, values, values[::-1], draw.rng.permutation(values))
        return draw.operand(values, (*WRITABLE_FORMS, "array", "python"))

    return generate


def last_size(draw):
    return (1, *draw.arguments[0].shape)[-1]


def first_size(draw):
    return (*draw.arguments[0].shape, 1)[0]


def without_overflow(function):
    """NumPy adds or subtracts narrow integers in their own type, before it converts to floats."""

    def widened(x):
        is_exact = isinstance(x, np.ndarray | list) and np.asarray(x).dtype.kind in "biu"
        return np.asarray(x, np.int64) if is_exact else x

    return lambda y, **options: function(widened(y), **options)


def in_floats(function):
    """For integers NumPy calls the plain function, which gives Inf if ddof is too large."""

    def reference(x, **options):
        x = np.asarray(x)
        return function(x if x.dtype.kind in "fc" else x.astype(float), **options)

    return reference


def on_array(name):
    """For a list, NumPy takes another path, on which values that are all NaN beat `initial`."""
    return lambda x, **options: getattr(np, name)(np.asarray(x), **options)


def with_axes_of_q(name, **fixed):
    """For an operand with no elements, NumPy's functions that skip NaN lose the axes of `q`."""

    def reference(x, q, **options):
        function = getattr(np, name if np.size(x) else name.removeprefix("nan"))
        return function(x, q, **fixed, **options)

    return reference


def histogram2d(x, y, **options):
    """Our edges have at least 32 bits."""
    common = np.result_type(np.asarray(x), np.asarray(y))
    if common != np.float16:
        return np.histogram2d(x, y, **options)
    return np.histogram2d(np.asarray(x, np.float32), np.asarray(y, np.float32), **options)


def quantile_cases(name, whole, values):
    options = {
        "axis": axes,
        "keepdims": flag,
        "no_effect": NEVER_OVERWRITTEN | OWN_OUT,
        "own_types": "q is not data",
        "refuses": "empty axis|bools cannot",
        "accepts": "cannot reshape",
    }
    return [
        Case(
            name,
            values,
            shares(whole),
            method=one_of(*METHODS),
            reference=with_axes_of_q(name),
            **options,
        ),
        Case(
            name,
            values,
            shares(whole),
            call=lambda xp, x, q, **more: getattr(xp, name)(x, q, method="inverted_cdf", **more),
            reference=with_axes_of_q(name, method="inverted_cdf"),
            weights=lambda draw: draw.array(draw.shape, SIGNED, low=1, special=False),
            **options,
        ),
    ]


points = array((12,), SIGNED, special=False)
samples = array(one_of((5,), (3, 4), (4, 3, 3), of_rank(0, 1, 2)), [*FLOATS, *INTEGERS, *COMPLEXES])
reducing = {"axis": axes, "keepdims": flag, "where": mask, "no_effect": OWN_OUT}

CASES = [
    *[
        Case(name, values, dtype=float_type, initial=integer(0, 3), accepts=ANY_TRUTH, **reducing)
        for name, values in (("nansum", gappy()), ("nanprod", gappy(-1, 1)))
    ],
    Case("nanmean", gappy(), dtype=float_type, **reducing),
    *[
        Case(
            name,
            gappy(),
            dtype=float_type,
            ddof=one_of(1, 2, 0.5),
            correction=1,
            mean=1.5,
            refuses="would drop the imaginary parts",
            reference=in_floats(getattr(np, name)),
            **reducing,
        )
        for name in ("nanvar", "nanstd")
    ],
    *[
        Case(name, gappy(), initial=integer(0, 3), reference=on_array(name), **reducing)
        for name in ("nanmax", "nanmin")
    ],
    *[
        Case(name, gappy(), axis=axis, keepdims=flag, no_effect=OWN_OUT)
        for name in ("nanargmax", "nanargmin")
    ],
    *[
        Case(name, gappy(-1, 1), axis=axis, dtype=float_type, no_effect=OWN_OUT)
        for name in ("nancumsum", "nancumprod")
    ],
    Case(
        "nanmedian",
        gappy(),
        axis=axes,
        keepdims=flag,
        no_effect=NEVER_OVERWRITTEN | OWN_OUT,
        accepts="cannot reshape",
    ),
    *quantile_cases("percentile", 100, one_of(finite, finite, gappy(infinities=False))),
    *quantile_cases("nanpercentile", 100, gappy(infinities=False)),
    *quantile_cases("nanquantile", 1, gappy(infinities=False)),
    Case(
        "average",
        array(),
        axis=axes,
        weights=weights,
        returned=flag,
        keepdims=flag,
        accepts="division by zero",
    ),
    Case("ptp", array(), axis=axes, keepdims=flag, no_effect=OWN_OUT),
    # For no variables at all, NumPy's result is float64 whatever the operands and `dtype` are.
    Case(
        "corrcoef",
        array(one_of((4,), (3, 5), (1, 4), (2, 1), (2, 2, 2))),
        rowvar=flag,
        dtype=float_type,
    ),
    Case("corrcoef", array((3, 4)), array(one_of((4,), (3,), (3, 4))), rowvar=flag),
    Case(
        "array_equal",
        gappy(),
        one_of(lambda draw: draw.arguments[0], partner()),
        equal_nan=flag,
    ),
    Case("digitize", array(), rising(may_fall=True), right=flag),
    Case(
        "histogram2d",
        points,
        points,
        bins=one_of(integer(0, 4), (2, 4), rising(), lambda draw: [rising()(draw), 2]),
        range=one_of([(-4, 4), (0, 8)], [None, (1, 1)], [(2, 1), (0, 1)]),
        density=flag,
        weights=like_first(low=0, special=False),
        reference=histogram2d,
        own_types="The edges and the weights have results of their own",
    ),
    Case("convolve", vector, vector, mode=mode),
    Case("correlate", vector, vector, mode=mode),
    Case("gradient", samples, axis=axes, edge_order=integer(1, 3)),
    Case("gradient", samples, one_of(2, 0.5), edge_order=integer(1, 2)),
    Case(
        "gradient",
        samples,
        rising(last_size),
        call=lambda xp, f, x, **options: xp.gradient(f, x, axis=-1, **options),
        edge_order=integer(1, 2),
        own_types="The coordinates are not data",
    ),
    Case(
        "trapezoid",
        array(),
        x=one_of(rising(last_size), like_first()),
        dx=one_of(2, 0.25),
        axis=axis,
        reference=without_overflow(np.trapezoid),
    ),
    Case(
        "interp",
        array(),
        rising(one_of(1, 4, 4, 4)),
        lambda draw: draw.array(draw.arguments[1].shape),
        left=-20,
        right=0.5,
        period=one_of(16, -32.0),
    ),
    Case(
        "unwrap",
        array(None, SIGNED),
        discont=one_of(1, 5.5),
        axis=axis,
        period=one_of(4, 5, 2.5),
        ulps=32,
    ),
    Case(
        "polyval",
        array(one_of((1,), (3,), (4,), (3, 1), ()), low=-2, high=2),
        array(low=-2, high=2),
    ),
    Case(
        "polyfit",
        rising(lambda _: 7, WIDE_FLOATS),
        array(one_of((7,), (7,), (7, 2), (6,)), SIGNED, special=False),
        integer(0, 3),
        rcond=0.2,
        full=flag,
        w=like_first(low=1, special=False),
        call=lambda xp, *arguments, full=False, **options: (
            xp.polyfit(*arguments, full=True, **options)[:4]
            if full is True
            else xp.polyfit(*arguments, full=full, **options)
        ),
        own_types="The weights are not data",
        accepts="float16 is unsupported",
        ulps=256,
    ),
    Case(
        "polyfit",
        rising(lambda _: 7, WIDE_FLOATS),
        array(one_of((7,), (7, 2)), SIGNED + COMPLEXES, special=False),
        integer(0, 2),
        cov=one_of(True, "unscaled"),
        accepts="float16 is unsupported",
        ulps=256,
    ),
    Case("inner", array(), partner()),
    Case("vdot", array(), array()),
    Case("kron", array(), array(of_rank(0, 1, 2))),
]

pytestmark = pytest.mark.filterwarnings("ignore::numpy.exceptions.RankWarning")
test_against_numpy = differential_test(CASES)
