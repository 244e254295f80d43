"""A matrix as a Python object: reading, printing and pickling."""

import copy
import pickle

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import TYPES, assert_same, raises, whole_numbers


def test_numpy_is_always_a_contiguous_copy_of_its_own(engine):
    x = cl.asarray([[1.0, 2.0], [3.0, 4.0]])
    for host in (x.numpy(), x.T.numpy(), np.asarray(x), np.array(x, np.float64)):
        assert host.flags.c_contiguous
        host[...] = 0
    assert x.tolist() == [[1, 2], [3, 4]]
    with raises(cl.ArgumentError):
        np.asarray(x, copy=False)


def test_one_element_is_a_python_number(engine):
    items = [cl.asarray([[1]], dtype).item() for dtype in TYPES]
    assert [type(item) for item in items] == [float] * 4 + [int] * 8 + [bool]
    assert f"{cl.asarray(2.5):.2f} {cl.asarray(3)}" == "2.50 3"
    assert "abc"[cl.asarray(1)] == "b" and not cl.asarray(0.0)
    for read in (cl.Matrix.item, float, bool):
        with raises(cl.ShapeError, (2,)):
            read(cl.ones(2))


def test_length_and_iteration_follow_the_first_axis(engine):
    x = cl.asarray([[1, 2], [3, 4], [5, 6]])
    assert len(x) == 3 and [row.tolist() for row in x] == x.tolist()
    assert 4 in x and 7 not in x
    for misuse in (len, list):
        with pytest.raises(TypeError):
            misuse(x[0, 0])


@pytest.mark.parametrize(
    "shape", [(), (0, 3), (5,), (2, 3), (2000,), (40, 50), (8, 3, 90)], ids=str
)
def test_repr_shows_what_numpy_would(engine, shape):
    values = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    heading, _, shown = repr(cl.asarray(values)).partition("\n")
    assert all(part in heading for part in (str(shape), "int32", engine.device))
    assert shown == np.array2string(values, separator=", ")


def test_repr_of_bfloat16(engine):
    assert repr(cl.asarray([1.5, -2], cl.bfloat16)).endswith("[ 1.5, -2. ]")


def test_repr_reads_only_what_it_prints(engine):
    vast = cl.broadcast_to(cl.asarray(7), (10**7, 10**7))
    assert repr(vast).count("7") == 36
    assert vast._repr_html_().count("<td>7</td>") == 100
    assert engine.memory().reserved < 1 << 20


def test_repr_shows_the_state_where_there_are_no_values(engine):
    x, shown = cl.ones(2), []

    def step():
        shown.append(repr(x))
        return x + 1

    plan = engine.capture(step)
    assert "capture" in shown[0] and "(2,)" in shown[0]
    assert "not been submitted" in repr(plan.outputs)


def test_repr_does_not_swallow_an_error(engine):
    x = cl.asarray([1.0, 2.0])
    picked = x[cl.asarray(5)]
    assert "[1., 2.]" in repr(x) and "out of range" in repr(picked)
    with raises(cl.OutOfRangeError, 5):
        picked.numpy()


@pytest.mark.parametrize("dtype", [cl.float32, cl.bfloat16, cl.bool], ids=str)
def test_pickles_go_by_value_into_the_current_engine(engine, rng, dtype):
    values = whole_numbers(rng, (3, 4), dtype)
    x = cl.asarray(values)
    pickled = pickle.dumps({"view": x.T})
    x[...] = 0
    with cl.Engine("cpu") as other:
        loaded = pickle.loads(pickled)["view"]
        assert loaded.engine is other
        assert_same(loaded, values.T)


def test_copies_have_storage_of_their_own(engine):
    x = cl.asarray([1.0])
    copies = [copy.copy(x), copy.deepcopy([x])[0], x.copy()]
    x += 1
    assert [matrix.item() for matrix in copies] == [1, 1, 1]


def test_errors_survive_pickling():
    error = pickle.loads(pickle.dumps(cl.DeviceError("No GPU.", "DEVICE_NOT_FOUND")))
    assert (type(error), str(error), error.code) == (cl.DeviceError, "No GPU.", "DEVICE_NOT_FOUND")


def test_numpy_functions_take_a_matrix_and_write_in_place(engine):
    x, array = cl.asarray([1.0, 2.0, 4.0]), np.zeros(3, np.float32)
    alias = array
    array += x
    assert array is alias and array.tolist() == [1, 2, 4]
    assert isinstance(array - x, cl.Matrix) and (array < x * 2).tolist() == [True] * 3
    assert np.log2(x).tolist() == [0, 1, 2]
    assert [float(f(x)) for f in (np.sum, np.max, np.min, np.argmax, np.all)] == [7, 4, 1, 2, 1]
    assert np.sum(x, dtype=np.float64).dtype == cl.float64
    assert round(np.mean(x), 2) == 2.33
    with raises(cl.DTypeError, "np.add"):
        np.add(array, 1, out=x)


def test_common_slips_are_named(engine):
    with raises(cl.DTypeError, "asarray"):
        cl.Matrix([[1, 2]])
    with raises(cl.DTypeError, "(2, 3)"):
        cl.zeros(2, 3)
