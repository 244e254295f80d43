"""Recording's quick paths agree with NumPy, and with the general paths that they stand in for."""

import itertools
import math

import numpy as np
import pytest

import cuelist as cl
from cuelist.engine import dtypes
from cuelist.engine.layout import Layout
from cuelist.ops.checks import common_shape
from cuelist.ops.indexing.selection import basic_selection, select
from cuelist.ops.promotion import scalar_word

ITEMS = [
    *(0, -1, 3, np.int64(-2), None, ...),
    *(slice(None), slice(1, -1), slice(3, 1), slice(np.int64(1), 99), slice(0.5, None)),
    *(slice(None, None, step) for step in (-1, 2, -3, 9, 0)),
]


@pytest.mark.parametrize("shape", [(), (4,), (3, 0), (3, 5, 4), (1,) * 7])
def test_a_basic_index_selects_what_the_general_path_does(engine, shape):
    view = cl.empty(shape).T._view
    for count in range(4):
        for index in itertools.product(ITEMS, repeat=count):
            try:
                expected = select(view, index).view.layout
            except cl.Error:
                expected = None
            assert basic_selection(view.layout, index) == expected, index


def test_a_numpy_index_leaves_a_python_offset(engine):
    assert type(cl.empty((3, 2))[np.int64(1)]._view.layout.offset) is int


@pytest.mark.parametrize("dtype", dtypes.FLOATS)
def test_a_number_is_rounded_to_a_float_as_numpy_rounds_it(dtype, rng):
    edges = [0.0, -0.0, True, 2049, 2**24 + 1, 10**30, 65519.9, 65520.0, 2.0**-25, 3 * 2.0**-25]
    edges += [2.0**-150, 3.4028235e38, 3.4028236e38, -1e300, math.inf, math.nan]
    for number in edges + (rng.standard_normal(300) * 10.0 ** rng.integers(-9, 9, 300)).tolist():
        with np.errstate(over="ignore"):
            expected = dtype.type(float(number)).tobytes()
        assert scalar_word(number, dtype) == expected.ljust(8, b"\0"), number


@pytest.mark.parametrize("dtype", dtypes.INTEGERS)
def test_a_number_fits_an_integer_type_up_to_its_limits(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    for number in (low, high, True, 2.9):
        assert scalar_word(number, dtype) == dtype.type(int(number)).tobytes().ljust(8, b"\0")
    for number in (low - 1, high + 1, math.nan):
        with pytest.raises(OverflowError, match="does not fit"):
            scalar_word(number, dtype)


def test_shapes_broadcast_as_in_numpy():
    shapes = [s for rank in range(3) for s in itertools.product((0, 1, 3), repeat=rank)]
    for given in [*itertools.product(shapes, repeat=3), ((2**40, 1), (2**40,))]:
        try:
            expected = np.broadcast_shapes(*given)
        except ValueError:
            with pytest.raises(cl.ShapeError, match="do not broadcast"):
                common_shape(*given)
        else:
            assert common_shape(*given) == expected


def test_a_reshape_is_a_view_whenever_numpys_is():
    whole = np.arange(2 * 6 * 4, dtype=np.int8).reshape(2, 6, 1, 4)
    parts = [whole, whole[:, ::2], whole[:, :3], whole[..., 1:3], whole[::-1], whole[..., :1]]
    for part, order in itertools.product(parts, itertools.permutations(range(4))):
        array = part.transpose(order)
        layout = Layout(array.dtype, array.shape, array.strides)
        assert layout.is_contiguous == array.flags.c_contiguous
        for leading in itertools.product((1, 2, 3, 4), repeat=2):
            if array.size % math.prod(leading) == 0:
                expected = array.reshape(*leading, -1)
                reshaped = layout.reshape(expected.shape)
                assert bool(reshaped) == np.shares_memory(expected, whole)
                if reshaped:
                    strided = np.lib.stride_tricks.as_strided(array, *reshaped[1:3])
                    assert np.array_equal(strided, expected)


def test_cached_steps_tell_apart_what_only_looks_equal(engine):
    """NumPy's float64 compares equal to Python's float, and 1 to 1.0 and True."""
    x = cl.ones(3, cl.int8)
    others = [True, 1, 1.0, cl.ones(3, cl.bool), cl.ones(3, cl.int64), cl.ones(3, cl.float64)]
    expected = ["int8", "int8", "float32", "int8", "int64", "float64"]
    assert [(x * other).dtype.name for other in others] == expected
    assert (cl.concat([x, x]).shape, cl.stack([x, x]).shape) == ((6,), (2, 3))
    assert x.mean().dtype == cl.float32
    with cl.Engine("cpu", default_float="float64"):
        assert cl.ones(3, cl.int8).mean().dtype == cl.float64


def test_an_upload_converts_an_array_that_is_not_ready(engine):
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    for array in (values, values.T, values[:, ::2], values.astype(">f4")):
        assert cl.asarray(array).tolist() == array.tolist()
    assert cl.asarray(values, cl.int8).dtype == cl.int8
    with pytest.raises(cl.ArgumentError, match="no mask"):
        cl.asarray(np.ma.masked_equal(values, 1))
    with pytest.raises(cl.ArgumentError, match="at most 32 axes"):
        cl.asarray(np.zeros((1,) * 33))
