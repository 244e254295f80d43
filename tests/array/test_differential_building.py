"""Making, assembling, picking from and writing into matrices, against NumPy."""

import numpy as np

import cuelist as cl
from tests.support.checks import COMPLEXES, INTEGERS
from tests.support.differential import Case, differential_test
from tests.support.operands import (
    FORMS,
    MATRIX_FORMS,
    WRITABLE_FORMS,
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

WIDE_TYPES = [cl.float64, cl.float32, cl.int64, *COMPLEXES]
ON_HOST = ("array", "python")
ENGINE = {"engine": "tests/array/test_building.py passes it"}
ONLY_SAVES_WORK = {"assume_unique": "It gives the same result for operands that keep its promise"}
NO_BFLOAT16 = "NumPy gets float32 in place of bfloat16, and the other operand does not count"
NO_AXES = "rank 0"  # NumPy lets these functions take a number as a vector

size, offset = integer(0, 5), integer(-6, 6)
axis_or_none = one_of(axis, axis, None)
vector = array(of_rank(1, 1, 1, 1, 0, 2))
repeating = array(low=-2, high=2)
shaped = array(forms=[*MATRIX_FORMS, "array"])  # for functions of NumPy's that misread a list
target = array(forms=WRITABLE_FORMS, special=False)
small_values = partner(low=0, special=False)  # every type holds these, unless they are complex
sections = one_of(integer(0, 4), [1], [1, 3], (3, 1), [-1], [], np.array([2, 9]))
mode = one_of("raise", "wrap", "clip")
order = one_of("C", "F")


def several(generator, least=1, most=5):
    return lambda draw: [draw.value(generator) for _ in range(draw.integer(least, most))]


def integers(shape, low, high, forms=FORMS):
    kinds = [kind for kind in INTEGERS if kind.kind == "i"]  # NumPy fails on some unsigned ones
    return array(shape, kinds, forms, low=low, high=high, special=False)


def indices(shape, low, high):
    """Any that may be out of range stay on the host, since on the device they raise only later."""
    return one_of(integers(shape, low, high, ON_HOST), integers(shape, 0, 0))


def shape(draw):
    return draw.new_shape(1, 2, 2, 3)


def span(draw):
    step = draw.pick(None, 1, 2, -1, 0.5, 1j, 4j, 3.5j)
    start, stop = draw.pick((None, 3), (1, 4), (-1.5, 2), (2, 2))
    return slice(stop, start or 0, step) if step == -1 else slice(start, stop, step)


def joined_items(draw):
    items = several(one_of(span, 2, 1.5, array(of_rank(0, 1), WIDE_TYPES)), 1, 3)
    items = draw.value(one_of(items, several(array(types=WIDE_TYPES), 1, 3)))
    options = draw.pick(*[[]] * 5, ["0,2"], ["1,2,0"], ["-1"], ["0,3,1"], ["0,3,-2"])
    return (*options, *items)


def places(draw):
    """What ``insert`` and ``delete`` take as ``obj``."""
    masks = array(
        one_of(draw.shape[:1], draw.shape[-1:]), [cl.bool], ["array"] if 0 in draw.shape else FORMS
    )
    slices = one_of(slice(1, 3), slice(None, None, 2), slice(None, None, -1), slice(2, 1))
    length = min(*draw.shape, 3) if draw.shape else 0
    valid = integers(one_of((), (1,), (2,), (3,)), -length, length - 1) if length else 0
    anywhere = integers(of_rank(0, 1), -4, 4, ON_HOST)
    return draw.value(one_of(anywhere, valid, valid, slices, masks, []))


def blocks(draw):
    rows, columns = (draw.value(several(integer(1, 3), 1, 3)) for _ in range(2))
    grid = [[draw.array((m, n), forms=WRITABLE_FORMS) for n in columns] for m in rows]
    return draw.pick(grid, grid, grid[0], [grid, grid], grid[0][0], [grid[0], 1], [], [1, 2.5])


def along_indices(draw):
    shape = [draw.pick(size, size, 1) for size in draw.arguments[0].shape]
    length = min(draw.shape, default=0)
    return draw.value(integers(tuple(shape), -length, max(length - 1, 0), WRITABLE_FORMS))


def distinct(draw):
    values = draw.rng.permutation(6)[: draw.size()]
    return draw.operand(values.astype(draw.pick(*WIDE_TYPES, cl.uint8)))


def conditions(draw):
    return [draw.array(types=[cl.bool], forms=WRITABLE_FORMS) for _ in range(2)]


def as_sort(partition, sort):
    """Our partitions sort, so NumPy's own only checks the arguments."""

    def reference(x, kth, axis=-1, **options):
        partition(x, kth, axis, **options)
        return sort(x, axis, stable=True)

    return reference


def in_memory_order(xp, x, **options):
    """A copy, and then the copy after a write that shows whether it lies in memory by rows."""
    result = xp.copy(x, **options)
    if options.get("order") in ("C", "F"):
        xp.ravel(result)[:1] = 1
    return result


def powers_case(name, bounds, **keywords):
    return Case(
        name,
        array(types=WIDE_TYPES, special=False, **bounds),
        partner(WIDE_TYPES, special=False, **bounds),
        num=size,
        endpoint=flag,
        dtype=one_of(cl.float32, cl.float64, cl.complex128),
        axis=one_of(0, -1, 1),
        no_effect=ENGINE,
        own_types="A float32 bound is not widened by the other, or by the base",
        ulps=32,
        **keywords,
    )


def brackets(name):
    return lambda xp, key: getattr(xp, name)[key]


CASES = [
    Case("identity", size, dtype=dtype, no_effect=ENGINE),
    Case("tri", size, M=size, k=offset, dtype=dtype, no_effect=ENGINE),
    Case("vander", vector, N=size, increasing=flag, own_types="Floats keep their type"),
    Case("diagflat", array(), k=integer(-2, 2)),
    *[
        Case(name, integer(-1, 12), no_effect=ENGINE)
        for name in ("hanning", "hamming", "blackman", "bartlett")
    ],
    powers_case("logspace", {"low": -3, "high": 3}, base=one_of(2, 0.5, 10.0)),
    powers_case("geomspace", {"low": -1}),
    Case("indices", shape, dtype=one_of(cl.int8, cl.float32), sparse=flag, no_effect=ENGINE),
    Case(
        "fromfunction",
        lambda draw: lambda *parts, first=0: parts[0] - parts[-1] * (first == 2),
        shape,
        dtype=one_of(cl.int32, cl.float32),
        first=2,
        no_effect=ENGINE,
    ),
    Case("ix_", one_of(integers(of_rank(1), -3, 3), array(of_rank(1, 1, 2), [cl.bool])), [1, 0]),
    *[
        Case(name, one_of(span, lambda draw: tuple(several(span, 1, 3)(draw))), call=brackets(name))
        for name in ("mgrid", "ogrid")
    ],
    *[
        Case(name, joined_items, call=brackets(name), own_types="A range has the default float")
        for name in ("r_", "c_")
    ],
    Case("copy", array(), order=one_of("K", "A", "C", "F"), call=in_memory_order),
    Case("ascontiguousarray", array(special=False, low=0), dtype=dtype, no_effect=ENGINE),
    Case(
        "copyto",
        target,
        small_values,
        refuses="'safe' .* into bfloat16",  # NumPy's target is float32
        casting=one_of("safe", "unsafe", "same_kind", "no"),
        where=partner([cl.bool]),
        no_effect={"casting": "It only chooses what is refused"},
    ),
    Case("put", target, indices(of_rank(0, 1, 1, 2), -3, 4), small_values, mode=mode),
    Case("put", target, integers(of_rank(1, 2), -9, 9), small_values, one_of("wrap", "clip")),
    Case(
        "put_along_axis",
        target,
        along_indices,
        small_values,
        axis,
        accepts=r"result of shape \(.*0",
    ),
    Case(
        "fill_diagonal",
        array(one_of(of_rank(2, 2, 1), (3, 3, 3), (7, 2)), forms=WRITABLE_FORMS),
        small_values,
        wrap=flag,
    ),
    *[Case(f"atleast_{rank}d", array()) for rank in (1, 2, 3)],
    Case("atleast_2d", array(), array(of_rank(0, 1, 3)), own_types=NO_BFLOAT16),
    Case("fliplr", array()),
    Case("flipud", array()),
    Case("rot90", array(of_rank(1, 2, 2, 3)), k=offset, axes=one_of(axes, (1, 0), (-1, 0))),
    Case("rollaxis", shaped, axis, start=integer(-3, 3)),
    Case("array_split", shaped, sections, axis=axis),
    Case("hsplit", shaped, sections),
    Case("vsplit", shaped, sections),
    Case("dsplit", array(of_rank(2, 3, 3, 4), forms=MATRIX_FORMS), sections),
    Case(
        "append", array(), one_of(array(), partner()), axis=axis_or_none, own_types="As for concat"
    ),
    Case(
        "insert",
        array(),
        places,
        small_values,
        axis=axis_or_none,
        own_types=NO_BFLOAT16,
        accepts="no attribute 'ndim'",
        refuses=r"broadcast to \(.*0",
    ),
    Case("delete", array(), places, axis=axis_or_none),
    Case("column_stack", several(array())),
    Case("dstack", several(array())),
    Case("block", blocks),
    Case("argwhere", repeating),
    *[
        Case(f"{name}_indices", size, k=offset, m=size, no_effect=ENGINE)
        for name in ("tril", "triu")
    ],
    *[Case(f"{name}_indices_from", array(forms=["plain"]), k=offset) for name in ("tril", "triu")],
    Case("diag_indices", size, ndim=integer(0, 3), no_effect=ENGINE),
    Case("unravel_index", integers(None, 0, 5), shape, order=order),
    Case(
        "ravel_multi_index",
        one_of(several(indices(None, -1, 3), 2, 2), integers((2, 3), 0, 2)),
        one_of((3, 4), (4, 5), (4,)),
        mode=one_of(mode, ("wrap", "clip")),
        order=order,
    ),
    *[
        Case(
            partition.__name__,
            array(),
            one_of(integer(-3, 3), integers(of_rank(0, 1), -1, 1)),
            axis=axis_or_none,
            kind="introselect",
            refuses=NO_AXES,
            reference=as_sort(partition, sort),
            no_effect={"kind": "It has one value"},
        )
        for partition, sort in [(np.partition, np.sort), (np.argpartition, np.argsort)]
    ],
    Case(
        "lexsort",
        one_of(several(repeating, 0, 3), array(of_rank(2, 3), high=1)),
        axis=axis,
        refuses=NO_AXES,
    ),
    Case(
        "select",
        conditions,
        several(partner(), 2, 2),
        default=one_of(5, partner()),
        accepts="Cannot cast scalar",
    ),
    Case(
        "piecewise",
        array(forms=WRITABLE_FORMS, types=WIDE_TYPES, special=False),
        conditions,
        several(one_of(3, lambda draw: abs, lambda draw: lambda v: v - v.max()), 2, 3),
    ),
    Case(
        "compress",
        array(of_rank(1, 1, 1, 2), low=0, high=1),
        array(),
        axis=axis_or_none,
        refuses=NO_AXES,
        own_types=NO_BFLOAT16,
    ),
    Case("extract", repeating, array(), own_types=NO_BFLOAT16),
    Case("union1d", array(of_rank(1, 2), high=1), array(of_rank(1, 2))),
    Case("intersect1d", repeating, repeating, return_indices=flag, no_effect=ONLY_SAVES_WORK),
    Case("intersect1d", distinct, distinct, assume_unique=flag, return_indices=flag),
    Case("setdiff1d", array(), repeating, own_types=NO_BFLOAT16),
    Case("setdiff1d", distinct, distinct, assume_unique=flag),
    Case("setxor1d", repeating, repeating, no_effect=ONLY_SAVES_WORK),
    Case("setxor1d", distinct, distinct, assume_unique=flag),
    Case(
        "lib.stride_tricks.sliding_window_view",
        array(of_rank(1, 1, 2, 2, 3)),
        one_of(integer(0, 3), (2, 1), (2, 2)),
        axis=one_of(axis, (0, -1), (0, 0)),
        no_effect={"writeable": "True is refused"},
    ),
]
REASONS = dict.fromkeys(
    ["load", "save", "savez", "savez_compressed"],
    "tests/array/test_files.py passes files to and from NumPy",
)

test_against_numpy = differential_test(CASES)
