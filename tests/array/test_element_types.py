"""The public types can be called, and still act as NumPy's dtypes. Missing names say so."""

import copy
import pickle

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import COMPLEXES, TYPES, assert_same, raises


@pytest.mark.parametrize("ours", TYPES + COMPLEXES, ids=str)
def test_a_type_acts_as_the_dtype_of_its_name(ours):
    real = np.dtype(ours.name)
    assert ours == real and real == ours and ours == real.type and ours == real.name
    assert not (ours != real or real != ours) and ours != np.dtype("U1") and ours != "no type"
    assert {real: 1}[ours] == {ours: 1}[real] == 1 and isinstance(ours, np.dtype)
    for name in ("itemsize", "name", "kind", "type", "str", "char"):
        assert getattr(ours, name) == getattr(real, name)
    assert (str(ours), repr(ours), f"{ours}") == (str(real), repr(real), str(real))
    assert np.zeros(3, ours).dtype == np.ones(1).astype(ours).dtype == np.result_type(ours) == real
    assert pickle.loads(pickle.dumps(ours)) is copy.deepcopy(ours) is ours
    assert (ours <= cl.complex128, ours > cl.bool) == (True, real > np.dtype(bool))


def test_calling_a_type_converts(engine):
    assert_same(cl.float32([1, 2]), np.float32([1, 2]))
    assert_same(cl.uint8(cl.asarray([1.75, 200])), np.uint8([1, 200]))
    assert_same(cl.double(0.1) * cl.ones(1), np.array([0.1]))
    total = start = cl.int32(2.75)
    total += 1
    assert (total.item(), start.item(), cl.bool_().item()) == (3, 2, False)
    assert isinstance(start, cl.int32) and isinstance(np.int32(1), cl.int32)
    assert not isinstance(start, cl.int64) and not isinstance(cl.int32([1]), cl.int32)
    with raises(cl.ArgumentError, "300", "int8"):
        cl.int8(300)


def test_a_type_can_be_an_argument_or_a_global_of_a_jit_function(engine):
    traces, half = [], cl.float16

    @cl.jit
    def convert(x, dtype):
        traces.append(None)
        return dtype(x) * half(2)

    results = [convert(cl.ones(2), dtype) for dtype in (cl.float64, cl.int8, cl.float64)]
    assert [x.dtype for x in results] == [cl.float64, cl.float16, cl.float64] and len(traces) == 2


def test_families_of_types():
    for dtype in [x for x in TYPES + COMPLEXES if x != cl.bfloat16]:
        for family in (cl.floating, cl.integer, cl.signedinteger, cl.complexfloating, cl.float32):
            assert cl.issubdtype(dtype, family) == np.issubdtype(dtype.type, family)
    assert cl.issubdtype(cl.bfloat16, cl.number) and not cl.issubdtype(cl.bfloat16, cl.float16)
    assert cl.dtype("f4") == cl.single and cl.intp == np.intp and cl.ndarray is cl.Matrix


def test_an_explicit_cast_drops_imaginary_parts_with_a_warning_at_the_users_line(engine):
    z = cl.asarray([1 + 2j, 3j])
    for cast in (
        lambda: z.astype(float),
        lambda: cl.astype(z, float),
        lambda: cl.asarray(z, dtype=float),
        lambda: cl.array(z.numpy(), float),
        lambda: cl.float64(z),
    ):
        with pytest.warns(np.exceptions.ComplexWarning) as caught:
            assert_same(cast(), np.array([1.0, 0.0]))
        assert [warning.filename for warning in caught] == [__file__]


def test_a_scalar_is_a_key_and_an_array_is_not(engine):
    labels = cl.asarray([1, 0, 1])
    assert [{0: "a", 1: "b"}[label] for label in labels] == ["b", "a", "b"]
    assert len(set(labels)) == 2
    for array in (labels, cl.asarray(1)):
        with raises(cl.DTypeError, "hashable"):
            hash(array)


@pytest.mark.parametrize("settings", [cl.errstate, cl.seterr])
def test_only_ignoring_float_errors_is_silent(settings):
    with np.errstate():
        with raises(cl.ArgumentError, "divide='raise'", "isfinite"):
            settings(over="ignore", divide="raise")
        with pytest.warns(RuntimeWarning, match="does not detect"):
            settings(all="warn")
        settings(all="ignore")


def test_a_missing_name_says_whether_numpy_has_it(engine):
    x = cl.ones(2)
    for owner, name in ((cl, "busday_count"), (cl.fft, "test"), (cl.random, "zipf"), (x, "ctypes")):
        assert not hasattr(owner, name) and not hasattr(owner, "nonsense")
        with pytest.raises(
            AttributeError, match=rf"does not have NumPy's {name}\. .*(numpy|NumPy)"
        ):
            getattr(owner, name)
        with pytest.raises(AttributeError, match="has no attribute 'nonsense'"):
            owner.nonsense  # noqa: B018
