"""Making, reducing and indexing matrices, their methods, and the layers, against NumPy."""

import copy
import operator
import pickle

import numpy as np

import cuelist as cl
from tests.support.checks import FLOATS, INTEGERS
from tests.support.differential import Case, differential_test
from tests.support.operands import (
    MATRIX_FORMS,
    NUMPY_TYPES,
    WRITABLE_FORMS,
    Draw,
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

REASONS = {
    "attention": "tests/ops/test_attention.py compares it with its formula",
    "isdtype": "The array API standard's tests cover it",
    **dict.fromkeys(("rand", "randn", "randint"), "Their values are not NumPy's"),
}
PLACE = dict.fromkeys(("engine", "device"), "NumPy has no engines")
LAYOUT = PLACE | {"order": "It changes only the layout, which test_views.py checks"}

matrix, target = array(forms=MATRIX_FORMS), array(forms=WRITABLE_FORMS)
convertible = array(None, NUMPY_TYPES, MATRIX_FORMS, low=0, special=False)
finite = array(special=False)
lines = array(of_rank(1, 2, 3), special=False)
shape = one_of(Draw.new_shape, Draw.new_shape, integer(-1, 4))
number = one_of(integer(-5, 9), integer(0, 9), 0.25, -1.5, np.int64(3))
indices = array(of_rank(0, 1, 1, 2), INTEGERS, low=-2, high=2, special=False)


def filled(draw):
    """The trial's shape with no empty axis, beside which no index is read, good or bad."""
    return tuple([size or 2 for size in draw.shape])


def index(draw):
    """Basic and advanced items, mostly within the axes of the first argument."""

    def item(size):
        ends = [draw.pick(None, draw.integer(-4, 4)) for _ in range(2)]
        return draw.pick(
            draw.integer(-size, max(size - 1, 0)),
            slice(*ends, draw.pick(None, 2, -1)),
            draw.array(of_rank(0, 1, 1, 2), INTEGERS, low=-1, high=size > 1, special=False),
            draw.array((size,), [cl.bool]),
            draw.pick(None, ...),
        )

    sizes = draw.arguments[0].shape
    if draw.chance(0.15):
        return draw.array(sizes, [cl.bool])
    return tuple([item(size) for size in sizes[: draw.integer(0, len(sizes))]])


def method(name, *arguments, first=matrix, **options):
    def call(xp, x, *arguments, **keywords):
        found = getattr(x, name)
        return found(*arguments, **keywords) if callable(found) else found

    return Case(f"Matrix.{name}", first, *arguments, call=call, **options)


def protocol(name, function, *arguments, **options):
    return Case(f"Matrix.{name}", *arguments, call=lambda xp, *given: function(*given), **options)


def with_text(name, describe=str):
    """Compares a result that is no array by the bytes of its description."""
    return lambda xp, *given: np.frombuffer(describe(getattr(xp, name)(*given)).encode(), np.uint8)


def blanked(name):
    def call(xp, *arguments, **keywords):
        result = getattr(xp, name)(*arguments, **keywords)
        result[...] = 0
        return result

    return call


def in_floats(formula):
    def reference(x, *arguments, **options):
        x = np.asarray(x)
        result = formula(x.astype(float), *arguments, **options)
        return result.astype(x.dtype if x.dtype.kind == "f" else float)

    return reference


def logsumexp(x, axis=None, keepdims=False):
    return np.log(np.exp(x).sum(axis, keepdims=keepdims))


def log_softmax(x, axis=-1):
    return x - logsumexp(x, operator.index(axis), True)


def layer_norm(x, weight, bias, eps=1e-5):
    return rms_norm(x - x.mean(-1, keepdims=True), weight, eps) + bias


def rms_norm(x, weight, eps=1e-5):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight


def one_float_type(shape):
    return array(shape, [cl.float32], MATRIX_FORMS, special=False)


def row_of(dtype):
    return array((4,), [dtype], WRITABLE_FORMS)


rows, weights = one_float_type((3, 4)), one_float_type((4,))
numpy_floats = one_of(*[x for x in FLOATS if x in NUMPY_TYPES])
TOTALS, EXTREMES = ("sum", "prod", "mean"), ("max", "min", "any", "all")
PLACES = "argmax", "argmin"
small = array(forms=MATRIX_FORMS, low=0, high=2, special=False)

CASES = [
    Case(
        "asarray",
        array(None, NUMPY_TYPES, special=False),
        dtype=dtype,
        copy=one_of(None, True, False),
        no_effect=PLACE,
    ),
    Case(
        "array", finite, dtype=dtype, copy=one_of(None, True), ndmin=integer(0, 3), no_effect=LAYOUT
    ),
    Case("empty", shape, dtype=dtype, call=blanked("empty"), no_effect=LAYOUT),
    Case("empty_like", array(), dtype=dtype, call=blanked("empty_like"), no_effect=PLACE),
    *[Case(name, shape, dtype=dtype, no_effect=LAYOUT) for name in ("zeros", "ones")],
    *[Case(name, array(), dtype=dtype, no_effect=PLACE) for name in ("zeros_like", "ones_like")],
    Case(
        "full",
        lambda draw: draw.shape,
        partner(low=0, special=False),
        dtype=dtype,
        no_effect=LAYOUT,
    ),
    Case(
        "full_like",
        array(types=NUMPY_TYPES),
        partner(low=0, special=False),
        dtype=dtype,
        no_effect=PLACE,
    ),
    Case(
        "eye",
        integer(-1, 4),
        one_of(None, integer(0, 4)),
        k=integer(-5, 5),
        dtype=dtype,
        no_effect=PLACE,
    ),
    Case("arange", number, dtype=dtype),
    Case("arange", number, number, step=number, dtype=numpy_floats, no_effect=PLACE),
    Case(
        "linspace",
        number,
        number,
        num=integer(-1, 7),
        endpoint=flag,
        retstep=flag,
        dtype=dtype,
        no_effect=PLACE,
    ),
    Case("astype", convertible, dtype, copy=flag, no_effect=PLACE),
    Case("can_cast", dtype, dtype),
    Case(
        "result_type",
        *[array(None, [cl.bool, *INTEGERS], ["plain", "array", "scalar"])] * 2,
        call=with_text("result_type"),
    ),
    Case("iinfo", dtype, call=with_text("iinfo", lambda x: f"{x.bits} {x.min} {x.max} {x.dtype}")),
    Case(
        "finfo",
        dtype,
        call=with_text(
            "finfo", lambda x: str([x.bits, *map(float, (x.eps, x.min, x.max, x.tiny))])
        ),
    ),
    *[Case(name, array(), axis=axes, keepdims=flag) for name in (*EXTREMES, "count_nonzero")],
    *[Case(name, array(), axis=one_of(None, axis), keepdims=flag) for name in PLACES],
    *[
        Case(name, array(low=0, high=2, special=False), axis=axes, keepdims=flag, dtype=dtype)
        for name in TOTALS
    ],
    *[Case(name, array(low=-2, high=2), axis=axes) for name in TOTALS],
    *[method(name, first=small, axis=axes, keepdims=flag, dtype=dtype) for name in TOTALS],
    *[method(name, axis=axes, keepdims=flag) for name in EXTREMES],
    *[method(name, axis=axis, keepdims=flag) for name in PLACES],
    *[method(name, 0, first=rows, out=row_of(cl.float64)) for name in (*TOTALS, *EXTREMES)],
    *[method(name, 0, first=rows, out=row_of(cl.int64)) for name in PLACES],
    Case("take", array(filled), indices, axis=axis, refuses="take needs an axis"),
    Case(
        "take_along_axis",
        array(forms=(*MATRIX_FORMS, "array")),
        partner(INTEGERS, MATRIX_FORMS, low=-1, high=1, special=False),
        axis=one_of(axis, None),
    ),
    Case(
        "add_at",
        array(filled, forms=WRITABLE_FORMS),
        index,
        array((), low=0, special=False),
        reference=np.add.at,
        refuses="cannot be stored",
    ),
    Case("nonzero", array(), no_effect=dict.fromkeys(("size", "fill_value"), "NumPy lacks it")),
    Case("flatnonzero", array()),
    Case(
        "searchsorted",
        lambda draw: draw.operand(np.sort(draw.values((5,), draw.pick(*NUMPY_TYPES)))),
        array(),
        side=one_of("left", "right"),
    ),
    Case(
        "searchsorted",
        lambda draw: draw.operand([5, -1, 2]),
        array(),
        "left",
        lambda draw: draw.operand([1, 2, 0]),
    ),
    Case(
        "softmax",
        lines,
        axis=axis,
        reference=in_floats(lambda x, axis=-1: np.exp(log_softmax(x, axis))),
    ),
    Case("log_softmax", lines, axis=axis, reference=in_floats(log_softmax)),
    Case("logsumexp", finite, axis=axes, keepdims=flag, reference=in_floats(logsumexp)),
    Case("layer_norm", rows, weights, weights, eps=0.5, reference=in_floats(layer_norm)),
    Case("rms_norm", rows, weights, eps=0.5, reference=in_floats(rms_norm)),
    *map(method, ("T", "mT", "copy", "flatten", "conj", "item", "size", "ndim")),
    method("transpose", one_of(None, lambda draw: draw.rng.permutation(len(draw.shape)).tolist())),
    method("reshape", one_of(-1, (-1, 1), (2, -1), (), lambda draw: draw.shape[::-1])),
    method("astype", dtype, first=convertible, copy=flag),
    method("fill", array((), low=0, special=False)),
    method(
        "sort",
        axis=axis,
        kind="stable",
        no_effect=dict.fromkeys(("kind", "stable"), "Every sort is stable"),
    ),
    method("take", indices, first=array(filled, forms=MATRIX_FORMS), axis=axis),
    protocol("__getitem__", operator.getitem, matrix, index),
    protocol(
        "__setitem__",
        operator.setitem,
        target,
        index,
        array(of_rank(0, 0, 0, 1), low=0, special=False),
        accepts="with a sequence",
    ),
    protocol("__iter__", list, matrix),
    protocol("__copy__", copy.copy, matrix),
    protocol("__deepcopy__", copy.deepcopy, matrix),
    protocol("__reduce__", lambda x: pickle.loads(pickle.dumps(x)), matrix),
    *[
        protocol(
            f"__{f.__name__}__",
            f,
            array(forms=MATRIX_FORMS, special=False),
            accepts="only 0-dimensional",
        )
        for f in (len, bool, int, float, operator.index)
    ],
    protocol(
        "__matmul__",
        operator.matmul,
        array(forms=MATRIX_FORMS),
        array(lambda draw: draw.shape[-1:] + draw.new_shape(0, 1)),
    ),
    protocol(
        "__rmatmul__",
        operator.matmul,
        array(),
        array(lambda draw: draw.shape[-1:] + draw.new_shape(0, 1), forms=MATRIX_FORMS),
    ),
    protocol(
        "__imatmul__",
        operator.imatmul,
        array(None, NUMPY_TYPES, WRITABLE_FORMS),
        array(lambda draw: draw.shape[-1:] * 2),
    ),
]

test_against_numpy = differential_test(CASES)
