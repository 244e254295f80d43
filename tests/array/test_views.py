"""Views, assignment, and the functions that arrange elements."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import assert_same, raises

VALUES = np.arange(120, dtype=np.float32).reshape(4, 5, 6)


@pytest.mark.parametrize(
    "index",
    [
        *(np.s_[1], np.s_[-1, 2], np.s_[1, 2, 3], np.s_[...], np.s_[()], np.s_[..., 2]),
        *(np.s_[1:3, ::2, -4:], np.s_[::-1], np.s_[3:0:-2, :, ::-5], np.s_[-100:100, 4:]),
        *(np.s_[None, 1, ..., None], np.s_[2:2], np.s_[:, 9:], np.s_[-9::-1], np.s_[:: 10**30]),
        np.s_[np.int32(1), np.array(2), np.int64(1) :],
    ],
    ids=str,
)
def test_basic_indices_read_and_write_as_in_numpy(engine, index):
    x, expected = cl.asarray(VALUES), VALUES.copy()
    assert_same(x[index], expected[index])
    x[index] = expected[index] = -expected[index]
    assert_same(x, expected)


@pytest.mark.parametrize(
    "view",
    [
        pytest.param(lambda x: x.T, id="T"),
        pytest.param(lambda x: x.mT, id="mT"),
        pytest.param(lambda x: x.transpose(1, -1, 0), id="transpose"),
        pytest.param(lambda x: x.transpose((2, 0, 1)).transpose(), id="transpose twice"),
        pytest.param(lambda x: x[1, ::-2, None], id="slice"),
        pytest.param(lambda x: x.reshape(-1, 3), id="reshape"),
        pytest.param(lambda x: x[..., ::2].reshape([60]), id="strided reshape"),
        pytest.param(lambda x: x.T.reshape(2, 3, 1, 5, 4), id="split axis"),
        pytest.param(lambda x: x[:, :2].reshape(4, 12), id="inner axes joined"),
        pytest.param(lambda x: x[:, :2].reshape(8, 6), id="reshape that copies"),
        pytest.param(lambda x: x.T.reshape(-1), id="flattened transpose copies"),
        pytest.param(lambda x: x.copy(), id="copy"),
        pytest.param(lambda x: x.astype(x.dtype), id="astype"),
    ],
)
def test_storage_is_shared_just_where_numpy_shares_it(engine, view):
    x, expected = cl.asarray(VALUES), VALUES.copy()
    part, expected_part = view(x), view(expected)
    for whole, piece in ((x, part), (expected, expected_part)):
        piece[...] += 1000
        whole[...] += 1
    assert_same(part, expected_part)
    assert_same(x, expected)


def test_a_view_keeps_a_pending_result_alive(engine):
    row = (cl.asarray(VALUES) + 1)[2][1:]
    assert_same(row, VALUES[2, 1:] + 1)


def test_assignment_takes_a_matrix_an_array_a_list_or_a_number(engine):
    x = cl.zeros((6, 3), cl.int32)
    x[0] = cl.asarray([1.9, -2.9, 3.0])
    x[1] = np.array([4, 5, 6], np.int16)
    x[2] = [[7, 8, 9]]
    x[3] = 2.7
    x[4:] = cl.asarray([[True], [False]])
    assert x.tolist() == [[1, -2, 3], [4, 5, 6], [7, 8, 9], [2, 2, 2], [1, 1, 1], [0, 0, 0]]


@pytest.mark.parametrize("side", [3, 1100])
def test_an_overlapping_assignment_reads_before_it_writes(engine, side):
    expected = np.arange(side * side, dtype=np.int32).reshape(side, side)
    x = cl.asarray(expected)
    for matrix in (x, expected):
        matrix[1:] = matrix[:-1]
        matrix[:, :-1] = matrix[:, 1:]
        matrix[...] = matrix.T
        matrix[...] = matrix[::-1]
    assert_same(x, expected)


def test_bad_indices_and_shapes_change_nothing(engine):
    x = cl.asarray(VALUES)
    with raises(cl.OutOfRangeError, 7, 5):
        x[0, 7]
    for index in (4, -5, 10**30, (0, 0, 0, 0), (..., ...), [0, 4], np.array([[-5]])):
        with raises(cl.OutOfRangeError):
            x[index] = 0
    for index in (1.0, "a", np.array(1.0), slice(0.5), [0.5], [0, [1]], x[0] > 0, x, [True]):
        with pytest.raises(cl.OutOfRangeError):
            x[index]
    with raises(cl.ArgumentError, "step"):
        x[::0]
    with raises(cl.ArgumentError, 32):
        x[(None,) * 30]
    with raises(cl.ShapeError, (5,), (5, 6)):
        x[0] = cl.ones(5)
    for shape in ((7, -1), (-1, -1), (121,), (-2, -60), (0, -1)):
        with raises(cl.ShapeError, (4, 5, 6)):
            x.reshape(shape)
    for misuse in (lambda: x.transpose(0, 1), lambda: x.transpose(0, 1, 1), lambda: x[0, 0].mT):
        with raises(cl.ShapeError):
            misuse()
    assert_same(x, VALUES)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_concat_and_stack(engine, axis):
    parts = [VALUES, -VALUES[::-1], VALUES + 1]
    x = cl.asarray(VALUES)
    matrices = [x, -x[::-1], parts[2]]
    assert_same(cl.concat(matrices, axis=axis), np.concat(parts, axis=axis))
    assert_same(cl.stack(matrices, axis=axis), np.stack(parts, axis=axis))


def test_joining_ragged_empty_and_many_parts(engine):
    x = cl.asarray(VALUES)
    joined = np.concat([VALUES[:, 3:], VALUES[:, :1]], 1)
    assert_same(cl.concat((x[:, 3:], x[:, :0], x[:, :1]), 1), joined)
    assert_same(cl.concat([x[0], x[1, 0]], axis=None), VALUES.reshape(-1)[:36])
    assert_same(cl.stack(list(x.reshape(-1)[:96])), VALUES.reshape(-1)[:96])
    for join in (cl.concat, cl.stack):
        with raises(cl.ShapeError, (4, 5, 6), (4, 5, 2)):
            join([x, x[..., :2]])
        with raises(cl.ArgumentError):
            join([])


def test_broadcast_to_is_a_view_that_cannot_be_written(engine):
    x = cl.asarray([[1.0], [2.0]])
    wide = cl.broadcast_to(x, (3, 2, 4))
    x += 1
    assert_same(wide, np.broadcast_to(np.float32([[2], [3]]), (3, 2, 4)))
    for write in (lambda: wide.__iadd__(1), lambda: wide[0].__setitem__([0], 1)):
        with raises(cl.ArgumentError, "read-only"):
            write()
    with raises(cl.ShapeError, (2, 1), (3, 4)):
        cl.broadcast_to(x, (3, 4))


def test_one_element_is_a_value_unless_an_ellipsis_asks_for_a_view(engine):
    x = cl.asarray([1.0, 2.0])
    x[0], x[1] = x[1], x[0]
    x[1] += 10
    x[0, ...][...] = 5
    assert x.tolist() == [5, 11]


def test_order_f_stores_a_new_matrix_by_columns(engine):
    values = np.arange(6).reshape(2, 3)
    for make in (
        lambda order: cl.empty((2, 3), order=order),
        lambda order: cl.zeros((2, 3), None, order),
        lambda order: cl.ones((2, 3), order=order),
        lambda order: cl.full((2, 3), values, order=order),
        lambda order: cl.array(values, order=order),
        lambda order: cl.asarray(values).copy(order),
    ):
        assert make("C")._view.layout.strides == (3, 1) and make("F")._view.layout.strides == (1, 2)
    assert cl.full((2, 3), values, order="F").tolist() == values.tolist()
