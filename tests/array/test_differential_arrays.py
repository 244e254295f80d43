"""Views, joins, sorts, sets, running totals and statistics, against NumPy."""

import numpy as np

import cuelist as cl
from tests.support.checks import INTEGERS
from tests.support.differential import ANY_TRUTH, Case, differential_test
from tests.support.operands import (
    array,
    axes,
    axis,
    dtype,
    flag,
    integer,
    of_rank,
    one_of,
    partner,
)

finite = array(special=False)
vector = array(of_rank(1, 1, 1, 1, 0, 2))
offset = integer(-3, 3)
axis_or_none = one_of(axis, axis, None)
repeating = array(low=-1, high=1)


def several(generator, least=1, most=5):
    return lambda draw: [draw.value(generator) for _ in range(draw.integer(least, most))]


def permutation(draw):
    return draw.rng.permutation(len(draw.shape) + draw.chance(0.05)).tolist()


def same_size(draw):
    shape = draw.rng.permutation(draw.shape).astype(int).tolist()
    return draw.pick(shape, -1, (1, -1), (*shape[:1], -1), (*shape, 1), (2, -1), draw.shape)


def each_element(**options):
    return lambda draw: draw.array(draw.arguments[0].shape, **options)


def edges(draw):
    values = draw.values(draw.integer(2, 5), draw.pick(cl.float64, cl.float32, cl.int64))
    values = np.nan_to_num(values, nan=0, posinf=9, neginf=-9)
    return draw.operand(values if draw.chance(0.2) else np.unique([*values, *(values + 1)]))


def shares(draw):
    values = draw.rng.integers(0, 9 + draw.chance(0.1), draw.new_shape(0, 1, 1, 2)) / 8
    return draw.pick(0.3, 0.5, 0, 1, draw.operand(values, ("plain", "python", "array")))


def ordered(x, axis=-1, kind=None, *, descending=False, stable=None):
    """Return the stable order with NaN last, by NumPy, which has no `descending`."""
    np.sort(x, axis, kind, stable=stable)
    x = np.ravel(x) if axis is None else np.asarray(x)
    keys = -x.astype(np.result_type(x, float)) if descending else x
    return x, np.argsort(keys, -1 if axis is None else axis, stable=True)


def sort(x, axis=-1, **options):
    return np.take_along_axis(*ordered(x, axis, **options), -1 if axis is None else axis)


def topk(x, k, axis=-1):
    values = np.asarray(x, float)
    keys = np.where(np.isnan(values), -np.inf, -np.clip(values, -1e9, 1e9))
    order = np.moveaxis(np.argsort(keys, axis, stable=True), axis, -1)
    if not 0 <= k <= order.shape[-1]:
        raise IndexError
    places = np.moveaxis(order[..., :k], -1, axis)
    return np.take_along_axis(np.asarray(x), places, axis), places


def histogram(x, weights=None, **options):
    """Our edges have at least 32 bits, and our totals do not overflow a narrow type of weight."""

    def widened(values):
        values = np.asarray(values)
        return values.astype(np.float32) if values.dtype == np.float16 else values

    if weights is not None:
        weights = widened(weights)
        weights = weights.astype(weights.sum().dtype)
    return np.histogram(widened(x), weights=weights, **options)


def unique_all(x):
    """NumPy's newer functions need not sort."""
    return np.unique(x, True, True, True, equal_nan=False)


def broadcast_arrays(*arrays):
    """NumPy warns about writes to the broadcast ones, and means to refuse them."""
    arrays = list(map(np.asarray, arrays))
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    return [x if np.shape(x) == shape else np.broadcast_to(x, shape) for x in arrays]


def bincount(x, weights=None, minlength=0):
    """An empty `x` may have any type here, and its weights still give floats."""
    counts = np.bincount(x if np.size(x) else np.asarray(x, int), weights, minlength)
    return counts if weights is None else counts.astype(float)


def concat(parts, axis=0):
    """NumPy would squeeze a Python int into the type of the others, even if it does not fit."""
    return np.concat(list(map(np.asarray, parts)), axis)


def taking_lists(function):
    """Some of NumPy's functions fail on a list, or return it, by oversight."""
    return lambda x, *arguments, **options: function(np.asarray(x), *arguments, **options)


JOINED = {"own_types": "A NumPy scalar is joined as a matrix of its type"}
SEPARATE = {"own_types": "Each operand has a result of its own"}
NO_ELEMENTS = "reshape array of size 0|zero-size array"  # NumPy fails on some empty results
SORT_OPTIONS = {
    "axis": axis_or_none,
    "kind": one_of("stable", "quicksort", "mergesort", "heapsort"),
    "descending": flag,
    "stable": flag,
    "no_effect": dict.fromkeys(["kind", "stable"], "A stable sort satisfies each choice"),
}

CASES = [
    Case("reshape", array(), same_size, copy=one_of(None, True, False)),
    Case("ravel", array()),
    Case("permute_dims", array(), permutation),
    Case("transpose", array(), axes=permutation),
    Case("matrix_transpose", array()),
    Case("swapaxes", array(), axis, axis),
    Case("moveaxis", array(), axis, axis),
    Case("moveaxis", array(), permutation, permutation),
    Case("expand_dims", array(), one_of(integer(-3, 3), several(integer(-4, 3), 0, 2))),
    Case("squeeze", partner(), axis=axes),
    Case("flip", array(), axis=axes),
    Case("broadcast_to", partner(), lambda draw: draw.shape),
    Case("broadcast_shapes", *[lambda draw: draw.broadcastable()] * 3),
    Case("broadcast_arrays", array(), partner(), partner(), reference=broadcast_arrays, **SEPARATE),
    Case("unstack", array(), axis=axis, reference=taking_lists(np.unstack)),
    Case(
        "split",
        array(),
        one_of(integer(0, 3), several(integer(-4, 6), 0, 3)),
        axis=axis,
        reference=taking_lists(np.split),
    ),
    Case("diagonal", array(of_rank(1, 2, 3, 3)), offset=offset, axis1=axis, axis2=axis),
    Case(
        "concat",
        several(one_of(*[array()] * 9, partner())),
        axis=axis_or_none,
        reference=concat,
        **JOINED,
    ),
    Case("stack", several(one_of(*[array()] * 9, partner())), axis=integer(-3, 3), **JOINED),
    Case("hstack", several(array(), 0), **JOINED),
    Case("vstack", several(one_of(array(), array(), partner()), 0), **JOINED),
    Case(
        "roll",
        array(),
        one_of(integer(-7, 7), several(offset, 1, 2)),
        axis=axes,
        accepts="not enough values to unpack",
    ),
    Case("tile", array(), one_of(integer(0, 3), several(integer(0, 2), 0, 4))),
    Case("repeat", array(), integer(0, 3), axis=axis_or_none),
    Case(
        "repeat",
        array((3, 3)),
        array(
            one_of((3,), (3,), (), (1,), (2,)),
            [cl.int64, cl.uint8, cl.bool],
            low=0,
            high=3,
            special=False,
        ),
        axis=axis,
    ),
    Case(
        "pad",
        array(of_rank(1, 2, 3)),
        one_of(
            integer(-1, 7),
            several(integer(0, 7), 1, 2),
            several(several(integer(0, 3), 2, 2), 1, 2),
        ),
        mode=one_of("constant", "constant", "edge", "reflect", "symmetric", "wrap"),
        constant_values=one_of(3, 2.5, (1, 2)),
    ),
    Case("meshgrid", vector, vector, vector, indexing=one_of("xy", "ij"), sparse=flag, **SEPARATE),
    Case("meshgrid", vector, indexing=one_of("xy", "ij")),
    *[Case(name, array(), k=offset) for name in ("tril", "triu", "diag")],
    *[
        Case(name, array(low=0, high=4, special=False), axis=axis_or_none, dtype=dtype)
        for name in ("cumsum", "cumprod")
    ],
    *[
        Case(name, array(of_rank(0, 1, 1, 2)), axis=axis, include_initial=flag)
        for name in ("cumulative_sum", "cumulative_prod")
    ],
    *[
        Case(name, array(low=0, high=2, special=False), axis=axis, dtype=dtype)
        for name in ("cumulative_sum", "cumulative_prod")
    ],
    Case(
        "diff",
        array(),
        n=integer(-1, 4),
        axis=axis,
        prepend=one_of(array(()), array()),
        append=one_of(array(()), array()),
        reference=taking_lists(np.diff),
        own_types="With n=0, nothing is joined to x",
    ),
    Case("sort", repeating, reference=sort, **SORT_OPTIONS),
    Case("argsort", repeating, reference=lambda *a, **k: ordered(*a, **k)[1], **SORT_OPTIONS),
    Case("topk", repeating, integer(0, 3), axis=axis, reference=topk),
    Case("unique", repeating, return_index=flag, return_inverse=flag, return_counts=flag),
    Case("unique_all", repeating, reference=unique_all),
    Case("unique_values", repeating, reference=lambda x: unique_all(x)[0]),
    Case("unique_counts", repeating, reference=lambda x: unique_all(x)[::3]),
    Case("unique_inverse", repeating, reference=lambda x: unique_all(x)[::2]),
    Case("isin", repeating, array(of_rank(0, 1, 2), low=-1, high=1), invert=flag),
    *[
        Case(name, array(), axis=axes, keepdims=flag, ddof=one_of(0, 1, 1.5, 9), accepts=ANY_TRUTH)
        for name in ("var", "std")
    ],
    *[Case(name, array(), axis=axes, correction=one_of(1, 0.5)) for name in ("var", "std")],
    Case("median", array(), axis=axes, keepdims=flag, accepts=NO_ELEMENTS),
    Case(
        "quantile",
        finite,
        shares,
        axis=axes,
        keepdims=flag,
        accepts=NO_ELEMENTS,
        own_types="q is not data",
    ),
    Case("cov", array(of_rank(1, 2, 2, 2, 3)), rowvar=flag, bias=flag, ddof=integer(0, 2)),
    Case("cov", array(), array(), rowvar=flag),
    Case(
        "bincount",
        array(of_rank(1, 1, 1, 1, 1, 2), [*INTEGERS, cl.bool, cl.float32], low=0),
        weights=each_element(),
        minlength=integer(-1, 12),
        reference=bincount,
        refuses="takes integers|takes real numbers",
    ),
    Case(
        "histogram",
        array(),
        bins=one_of(integer(0, 8), edges),
        range=one_of((-4, 4), (0, 8), (1, 1), (2, 1), (0, np.inf)),
        density=flag,
        weights=each_element(special=False, low=0),
        reference=histogram,
        refuses="takes real numbers|would drop the imaginary",
        own_types="The edges and the weights have results of their own",
    ),
]

test_against_numpy = differential_test(CASES)
