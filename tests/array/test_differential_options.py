"""Keywords that many functions share, the methods of ufuncs, and small helpers, against NumPy."""

import numpy as np

import cuelist as cl
from tests.support.checks import INTEGERS
from tests.support.differential import ANY_TRUTH, Case, differential_test
from tests.support.operands import (
    MATRIX_FORMS,
    NUMPY_TYPES,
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

REASONS = {
    **dict.fromkeys(("errstate", "seterr", "issubdtype"), "tests/array/test_element_types.py"),
    **dict.fromkeys(("loadtxt", "genfromtxt"), "tests/array/test_files.py"),
}
WIDE = [cl.float64, cl.float32]
PLACE = {"engine": "NumPy has no engines"}
NEVER_OVERWRITTEN = {"overwrite_input": "It permits a write that we never need"}

matrix, target = array(forms=MATRIX_FORMS), array(None, NUMPY_TYPES, WRITABLE_FORMS)
small = array(forms=MATRIX_FORMS, low=0, high=2, special=False)
reals = array(None, WIDE, MATRIX_FORMS, special=False)
rows = array((3, 4), [cl.float32], MATRIX_FORMS, special=False)
vector = array(of_rank(1), [*WIDE, cl.int64], special=False)
mask = partner([cl.bool], (*MATRIX_FORMS, "array"))
order = one_of("C", "F")


def out_of(shape, dtype=cl.float64):
    return array(shape, [dtype], WRITABLE_FORMS)


def as_method(name):
    return lambda xp, x, *arguments, **keywords: getattr(x, name)(*arguments, **keywords)


def masked(name):
    """Without `out`, NumPy leaves the places that `where` skips undefined."""

    def call(xp, *operands):
        *values, out, where = operands
        return getattr(xp, name)(*values, out, where=where)

    return call


def update_at(name):
    def call(xp, x, index, values):
        getattr(xp, name).at(x, index, values)

    return call


def repeating_index(draw):
    def places(size):
        return draw.array((7,), [cl.int64], low=-size, high=size - 1, special=False)

    return draw.pick(places(3), (places(3), places(7)), (..., places(7)), (1, slice(None)))


def flat_assignment(xp, x, step):
    x.flat[::step] = 1
    return x.flat[1:], xp.array(x.flat).copy()


def sorted_in_part(xp, x, **keywords):
    x.partition(range(5), **keywords)


# The types for which each function is associative, but for rounding.
ORDER_FREE = {
    **dict.fromkeys(("add", "multiply", "subtract"), (*WIDE, cl.int64, cl.uint8, cl.complex64)),
    **dict.fromkeys(("maximum", "minimum", "fmax", "fmin"), (*WIDE, cl.float16, cl.int8, cl.bool)),
    **dict.fromkeys(("logical_and", "logical_or", "logical_xor"), (cl.bool, cl.int32)),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), (cl.bool, *INTEGERS)),
    **dict.fromkeys(("hypot", "logaddexp"), WIDE),
}


def cases_of_methods(name, types):
    def values(shape=None, types=types, forms=MATRIX_FORMS):
        return array(
            shape, list(types), forms, low=-2, high=2, special=name[-3:] in ("mum", "max", "min")
        )

    def like_target(draw):
        return draw.value(values(one_of((), (7,)), [draw.arguments[0].dtype]))

    yield Case(
        f"{name}.reduce", values(), axis=one_of(axis, axes), keepdims=flag, initial=one_of(0, 1)
    )
    for method, shape in (("reduce", (4,)), ("accumulate", (3, 4))):
        dtype = cl.bool if name.startswith("logical") else cl.int64 if "bit" in name else cl.float64
        options = {"dtype": dtype, "out": array(shape, [dtype], ["plain"])}
        no_effect = {"dtype": "The result is always bool"} if dtype == cl.bool else {}
        own = [cl.bool] if dtype == cl.bool else [cl.int8] if "bit" in name else [cl.float32]
        yield Case(f"{name}.{method}", values((3, 4), own), no_effect=no_effect, **options)
    yield Case(f"{name}.reduce", values(), initial=1, where=mask, accepts="to use a where mask")
    yield Case(
        f"{name}.accumulate", values(one_of((2, 13), (12,), (0, 2), (1,))), axis=axis, ulps=32
    )
    yield Case(
        f"{name}.at",
        values((3, 7), forms=WRITABLE_FORMS),
        repeating_index,
        like_target,
        call=update_at(name),
    )


CASES = [
    *[
        Case(name, small, axis=axes, initial=integer(0, 3), where=mask)
        for name in ("sum", "prod", "max", "min")
    ],
    *[Case(name, small, axis=axes, where=mask) for name in ("mean", "any", "all")],
    *[
        Case(name, reals, axis=axes, where=mask, ddof=1, dtype=cl.float64, accepts=ANY_TRUTH)
        for name in ("var", "std")
    ],
    *[
        Case(name, rows, 0, mean=array((1, 4), [cl.float32], MATRIX_FORMS, special=False))
        for name in ("var", "std")
    ],
    *[
        Case(name, rows, 0, out=out_of((4,)), no_effect=NEVER_OVERWRITTEN)
        for name in ("sum", "prod", "mean", "max", "min", "any", "all", "var", "std", "median")
    ],
    *[Case(name, rows, 0, out=out_of((4,), cl.int64)) for name in ("argmax", "argmin")],
    *[Case(name, rows, 0, cl.float64, out_of((1, 4)), True) for name in ("sum", "mean")],
    Case("max", rows, 0, None, True, 5),
    *[
        Case(name, array((4,), [cl.float32], low=0, high=2), out=out_of((4,)))
        for name in ("cumsum", "cumprod", "cumulative_sum", "cumulative_prod")
    ],
    Case(
        "quantile",
        rows,
        0.3,
        0,
        out=out_of((4,), cl.float32),
        method=one_of("lower", "hazen"),
        no_effect=NEVER_OVERWRITTEN,
    ),
    Case(
        "quantile",
        rows,
        0.5,
        0,
        call=lambda xp, *x, **k: xp.quantile(*x, None, False, "inverted_cdf", **k),
        weights=array((3,), [cl.int64], low=1, special=False),
    ),
    *[case for name, types in ORDER_FREE.items() for case in cases_of_methods(name, types)],
    *[Case(f"{name}.outer", matrix, array(forms=MATRIX_FORMS)) for name in ("subtract", "less")],
    *[Case(name, reals, reals, reals, mask, call=masked(name)) for name in ("divide", "less")],
    Case("negative", reals, reals, mask, call=masked("negative")),
    *[
        Case(name, small, small, dtype=one_of(cl.float64, cl.int64, cl.bool))
        for name in ("add", "divide")
    ],
    Case(
        "sqrt",
        array(None, [cl.int32, *WIDE], MATRIX_FORMS, low=0),
        dtype=one_of(cl.float64, cl.complex128, cl.int64),
    ),
    Case("clip", array(None, [cl.bool], MATRIX_FORMS), 0, partner([cl.int16], MATRIX_FORMS)),
    Case(
        "linspace",
        vector,
        array((), WIDE, special=False),
        integer(0, 5),
        endpoint=flag,
        retstep=flag,
        axis=integer(-2, 2),
        own_types="An array of bounds keeps its type",
    ),
    Case("eye", integer(0, 4), integer(0, 4), integer(-2, 2), dtype=cl.int8),
    Case("reshape", matrix, one_of(-1, (2, -1)), order=order),
    Case("Matrix.reshape", rows, (2, 6), order=order, call=as_method("reshape")),
    Case("ravel", matrix, order=order),
    Case("Matrix.flatten", matrix, order=order, call=as_method("flatten")),
    Case("Matrix.copy", matrix, order=order, call=as_method("copy"), no_effect={"order": "Layout"}),
    Case("Matrix.flat", target, integer(1, 3), call=flat_assignment),
    Case("Matrix.item", rows, one_of(5, -1, (1, 2)), call=lambda xp, x, at: np.array(x.item(at))),
    Case("Matrix.put", target, [0, -1], 1, call=as_method("put"), refuses="No index"),
    Case(
        "Matrix.partition",
        array((5, 5), WIDE, WRITABLE_FORMS),
        axis=axis,
        call=sorted_in_part,
        no_effect={"kind": "There is only one"},
    ),
    Case("Matrix.compress", rows, [True, False, True], axis=axis, call=as_method("compress")),
    *[Case(name, array(), shape=(2, 3)) for name in ("zeros_like", "ones_like")],
    Case("full_like", array(), 1, shape=(2, 3)),
    Case("empty_like", array(), shape=(2, 3), call=lambda xp, x, **k: xp.empty_like(x, **k).shape),
    Case(
        "dot",
        rows,
        array((4,), [cl.float32], MATRIX_FORMS, special=False),
        out=array((3,), [cl.float32], ["plain"]),
    ),
    Case("outer", rows, array((), [cl.float32], MATRIX_FORMS), out=out_of((12, 1))),
    Case("nan_to_num", array(of_rank(1, 2), WIDE, WRITABLE_FORMS), copy=flag),
    Case(
        "unique",
        array(None, [cl.int8, cl.float32], low=0, high=1, special=False),
        axis=axis,
        return_index=flag,
        return_inverse=flag,
        return_counts=flag,
    ),
    Case(
        "choose",
        array((4,), [cl.int64, cl.bool], low=-1, high=2, special=False),
        rows,
        mode=one_of("wrap", "clip"),
    ),
    Case("choose", [2, 0, 1, 0], rows, out=array((4,), [cl.float32], ["plain"])),
    Case("putmask", target, array(types=[cl.bool]), array(of_rank(0, 1), [cl.bool])),
    Case("modf", array(None, WIDE)),
    *[Case(name, array()) for name in ("isreal", "iscomplex", "iscomplexobj", "isrealobj")],
    *[Case(name, array()) for name in ("shape", "ndim", "isscalar")],
    Case("size", array(), axis=axis),
    Case("promote_types", *[one_of(*INTEGERS)] * 2, call=lambda xp, *x: xp.promote_types(*x).num),
    Case("real_if_close", array((3,), [cl.complex128], MATRIX_FORMS), tol=1e17),
    Case("polyder", vector, m=integer(0, 3), own_types="The powers do not widen a float"),
    Case("polyint", vector, m=integer(0, 2), k=one_of(2, [1, 3]), own_types="Nor do they here"),
    Case("apply_along_axis", reals, axis, call=lambda xp, x, n: xp.apply_along_axis(xp.diag, n, x)),
    Case("vectorize", rows, call=lambda xp, x: xp.vectorize(lambda v: max(v, 0.0), otypes="d")(x)),
    Case(
        "fromiter",
        integer(-1, 5),
        call=lambda xp, n: xp.fromiter(range(4), "f4", n),
        no_effect=PLACE | {"count": "It is the argument"},
    ),
]

test_against_numpy = differential_test(CASES)
