"""What the differential table of test_differential_building.py cannot see: captures, checks on the
device, engines, large sizes and the last digits.
"""

import doctest

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view as numpy_windows

import cuelist as cl
from cuelist.lib.stride_tricks import sliding_window_view
from tests.support.checks import assert_close, assert_same, assert_works, raises, whole_numbers


def written(write):
    """Turn a function that writes in place into one that returns a changed copy."""

    def call(xp, x, i):
        write(xp, copy := x.copy(), i)
        return copy

    return call


# Each gets a float32 matrix of shape (4, 5), and three int64 indices from 0 to 3.
FIXED_SHAPES = {
    "triu_indices": lambda xp, x, i: x[xp.triu_indices(4, 1, 5)],
    "tril_indices": lambda xp, x, i: x[xp.tril_indices_from(x, -1)],
    "ix_": lambda xp, x, i: x[xp.ix_([True, False, True, True], i)],
    "delete a list": lambda xp, x, i: xp.delete(x, [0, -1, 4], axis=1),
    "delete a slice": lambda xp, x, i: xp.delete(x, xp.s_[::2], axis=0),
    "delete a mask": lambda xp, x, i: xp.delete(x, [True, False, False, True], axis=0),
    "delete one on the device": lambda xp, x, i: xp.delete(x, i[0], axis=1),
    "insert one": lambda xp, x, i: xp.insert(x, -1, 7, axis=1),
    "insert a list": lambda xp, x, i: xp.insert(x, [5, 0, 0], [7, 8, 9], axis=1),
    "insert on the device": lambda xp, x, i: xp.insert(x, i, x[:3], axis=0),
    "compress": lambda xp, x, i: xp.compress([0, 1, 1], x, axis=0),
    "unravel_index": lambda xp, x, i: x[xp.unravel_index(i * 6, x.shape)],
    "ravel_multi_index": lambda xp, x, i: xp.ravel_multi_index((i, [4, 0, 2]), x.shape),
    "lexsort": lambda xp, x, i: xp.lexsort(x),
    "partition": lambda xp, x, i: xp.partition(x, 2)[:, 2],
    "select": lambda xp, x, i: xp.select([x < 0, x < 2], [-x, 9], x),
    "piecewise": lambda xp, x, i: xp.piecewise(
        x, [x < 0, x < -2], [lambda v, a: xp.where(v < -1, v * a, 1), 7, lambda v, a: a], 3
    ),
    "r_": lambda xp, x, i: xp.r_[x[0], 1.5, x[1, 1]],
    "put": written(lambda xp, x, i: xp.put(x.T, i * 5, [7, 8])),
    "put_along_axis": written(lambda xp, x, i: xp.put_along_axis(x, i[None], 7, 1)),
    "fill_diagonal": written(lambda xp, x, i: xp.fill_diagonal(x[:, :1], i, wrap=True)),
    "copyto": written(lambda xp, x, i: xp.copyto(x, x[::-1], where=x > 0)),
}


@pytest.mark.parametrize("name", FIXED_SHAPES)
def test_a_result_of_fixed_shape_is_captured_and_follows_its_inputs(engine, rng, name):
    function, x, i = FIXED_SHAPES[name], cl.zeros((4, 5)), cl.zeros(3, cl.int64)
    plan = engine.capture(lambda: function(cl, x, i))
    for _ in range(2):
        x[...], i[...] = values, indices = whole_numbers(rng, (4, 5)), rng.integers(0, 4, 3)
        engine.submit(plan)
        assert_same(plan.outputs, function(np, values, indices))


def test_a_range_with_bounds_on_the_device_is_captured(engine):
    x = cl.ones(2)
    plan = engine.capture(lambda: (cl.geomspace(x[0], x[1], 4), cl.logspace(0, x[0], 3)))
    x[...] = [2, 16]
    engine.submit(plan)
    assert_close(plan.outputs[0], [2, 4, 8, 16], 1e-7)
    assert_close(plan.outputs[1], [1, 10, 100], 1e-7)


@pytest.mark.parametrize(
    "piece", [lambda v: v - v.mean(), lambda v: v[::-1], lambda v: v + v[0], cl.cumsum]
)
def test_a_piece_that_mixes_elements_is_refused_in_a_capture(engine, piece):
    x = cl.arange(4.0)
    with raises(cl.StateError, "element by element", "cl.select"):
        engine.capture(lambda: cl.piecewise(x, x > 1, [piece]))


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (cl.ArgumentError, lambda i: cl.unravel_index(i, (2, 3))[1]),
        (cl.ArgumentError, lambda i: cl.ravel_multi_index((i, 0), (2, 3))),
        (cl.ArgumentError, lambda i: cl.partition([1, 2], i)),
        (cl.OutOfRangeError, lambda i: cl.insert([1, 2], i, 0)),
        (cl.OutOfRangeError, lambda i: cl.delete([1, 2], i[1])),
        (cl.OutOfRangeError, lambda i: cl.put(cl.zeros(2), i, 1)),
    ],
)
def test_a_bad_index_on_the_device_raises_at_the_next_wait(engine, kind, call):
    indices = cl.asarray([0, 6])
    with raises(kind, "Index 6"):
        _result = call(indices)
        engine.wait(engine.submit())
    assert_works(engine)


def test_a_geometric_range_refuses_a_zero_on_the_device(engine):
    with raises(cl.ArgumentError, "zero"):
        cl.geomspace(cl.zeros(()), 1).numpy()


def test_results_lie_on_the_engine_of_the_arguments(engine):
    with cl.Engine("cpu") as current:
        mask, index = cl.asarray([True, False], engine=engine), cl.asarray([1], engine=engine)
        made = [
            *[f(2, engine=engine) for f in (cl.identity, cl.tri, cl.hanning, cl.hamming)],
            *[f(2, engine=engine) for f in (cl.blackman, cl.bartlett, cl.ascontiguousarray)],
            *[f(2, engine=engine)[0] for f in (cl.tril_indices, cl.triu_indices, cl.diag_indices)],
            *[f(1, 2, engine=engine) for f in (cl.logspace, cl.geomspace)],
            cl.indices((2,), engine=engine),
            cl.fromfunction(abs, (2,), engine=engine),
            cl.r_[0:2, 1, index],
            *cl.ix_([0], index),
            cl.select([mask], [1], [2, 3]),
            cl.compress(mask, [1, 2]),
            cl.insert([1, 2], index, 0),
            cl.delete([1, 2], index),
            cl.ravel_multi_index(([0], index), (2, 2)),
            cl.logspace(0, index),
        ]
        assert current is not engine and all(x.engine is engine for x in made)


def test_whole_powers_are_exact_as_integers(engine):
    assert cl.logspace(0, 12, 13, dtype=cl.int64).tolist() == [10**n for n in range(13)]
    assert cl.geomspace(-1, -(3**9), 10, dtype=cl.int32).tolist() == [-(3**n) for n in range(10)]
    assert cl.geomspace(1, 10, 3, dtype=cl.int32).tolist() == [1, 3, 10]


def test_ranges_are_rounded_only_once(engine):
    exact = np.logspace(-30.1, 30.1, 7)
    assert np.abs(cl.logspace(-30.1, 30.1, 7).numpy() / exact - 1).max() < 2**-23
    assert cl.geomspace(0.1, 0.7, 3, dtype=cl.float64)[::2].tolist() == [0.1, 0.7]
    assert cl.r_[cl.ones(1, cl.float64), 0.1, 0.3:1:2j].tolist() == [1, 0.1, 0.3, 1]


def test_sets_keep_large_integers_apart_beside_floats(engine):
    integers, floats = cl.asarray([2**24 + 1]), cl.asarray([2.0**24])
    assert cl.intersect1d(integers, floats).tolist() == []
    assert cl.union1d(integers, floats).tolist() == [2**24, 2**24 + 1]
    assert cl.setdiff1d(integers, floats).tolist() == [2**24 + 1]


def test_a_flat_index_keeps_all_its_bits(engine):
    shape, last = (2**31, 2**31), 2**62 - 1
    assert [int(part) for part in cl.unravel_index(last, shape)] == [2**31 - 1] * 2
    assert int(cl.ravel_multi_index((-1, -1), shape, mode="wrap")) == last


def test_a_copy_keeps_an_order_by_columns(engine):
    for order, lies_by_rows in {"K": False, "A": False, "F": False, "C": True}.items():
        copy = cl.copy(cl.zeros((2, 3)).T, order)
        assert (cl.ascontiguousarray(copy) is copy) == lies_by_rows


@pytest.mark.emulated(quick=True)
def test_overlapping_windows_feed_sums_and_products(engine, rng):
    values, weights = whole_numbers(rng, 200), whole_numbers(rng, (32, 24))
    windows, expected = sliding_window_view(cl.asarray(values), 32), numpy_windows(values, 32)
    assert_same(windows.sum(-1), expected.sum(-1))
    assert_same(windows[::4] @ cl.asarray(weights), expected[::4] @ weights)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [cl.float32, cl.float16], ids=str)
def test_overlapping_windows_feed_a_large_product(rng, dtype):
    """These rows are aligned, so TMA may load them, with a stride that is below their length."""
    values, weights = (whole_numbers(rng, shape, dtype, 1) for shape in (2**15, (512, 1024)))
    with cl.Engine("cuda"):
        product = sliding_window_view(cl.asarray(values), 512)[::8] @ cl.asarray(weights)
        expected = numpy_windows(values, 512)[::8].astype(np.float32) @ weights.astype(np.float32)
        assert_same(product, expected.astype(dtype))


def test_windows_are_read_only_and_follow_their_source(engine):
    x = cl.arange(5)
    windows = sliding_window_view(x, 3)
    x[:3] += windows.sum(-1)
    x[1:4] = windows[:, 0]
    assert windows.tolist() == [[3, 3, 7], [3, 7, 11], [7, 11, 4]]
    with raises(cl.ArgumentError, "read-only"):
        windows[0] = 1
    with raises(cl.ArgumentError, "writeable"):
        sliding_window_view(x, 3, writeable=True)


@pytest.mark.parametrize(
    "owner", [cl.mgrid, cl.r_, sliding_window_view], ids=["mgrid", "r_", "windows"]
)
def test_the_examples_that_the_reference_does_not_list_run(engine, owner):
    test = doctest.DocTestParser().get_doctest(owner.__doc__, {"cl": cl}, "", None, None)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(test)
    assert attempted and not failed


def test_brackets_that_make_no_sense_are_refused(engine):
    for builder, key in [(cl.mgrid, 3), (cl.ogrid, np.s_[:2, 1]), (cl.r_, ("r", 1)), (cl.c_, ())]:
        with raises(cl.ArgumentError):
            builder[key]
