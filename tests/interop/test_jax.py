"""Exchange with JAX, on each device. It is imported late, since that takes seconds."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import TYPES, assert_same, count_slowly, raises, whole_numbers


@pytest.fixture
def jax(device, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or it takes most of the GPU
    module = pytest.importorskip("jax")
    if device == "cuda" and module.default_backend() != "gpu":
        pytest.skip("this build of JAX has no CUDA")
    return module


@pytest.fixture
def put(jax, device):
    return lambda values: jax.device_put(values, jax.devices(device)[0])


def test_each_type_is_shared_both_ways(engine, jax, put, rng):
    for dtype in set(TYPES) - {cl.float64, cl.int64, cl.uint64}:  # JAX narrows these by default
        values = whole_numbers(rng, (4, 6), dtype)
        assert_same(cl.from_dlpack(put(values)), values)
        assert_same(cl.asarray(put(values)), values)
        ours = cl.asarray(values)
        theirs = jax.numpy.from_dlpack(ours)
        assert (theirs.dtype, theirs.tolist()) == (dtype, values.tolist())
        assert theirs.unsafe_buffer_pointer() == ours._view.buffer.address


def test_its_arrays_stay_immutable(engine, put):
    shared = cl.from_dlpack(put(np.ones(3, np.float32)))
    with raises(cl.ArgumentError, "read-only"):
        shared += 1


def test_asarray_crosses_devices_and_casts(engine, put):
    short = put(np.int16([1, 2]))
    assert_same(cl.asarray(short), np.int16([1, 2]))
    assert_same(cl.asarray(put(np.complex64([1j]))), np.complex64([1j]))
    assert_same(cl.asarray(short, cl.int32), np.int32([1, 2]))
    with cl.Engine("cpu"):
        assert_same(cl.asarray(put(np.float32([1, 2]))), np.float32([1, 2]))


def test_work_in_flight_is_ordered_both_ways(engine, jax, put):
    @jax.jit
    def slowly_add_one(x):
        start = jax.numpy.full((1024, 1024), x[0])
        return jax.lax.fori_loop(0, 512, lambda _, y: y + 1 / 512, start)[0, :1]

    theirs, ours = put(np.float32([0])), cl.asarray(np.int32([0]))
    for turn in (1, 2, 3):  # a first use loads kernels, which may synchronise
        theirs = slowly_add_one(theirs)
        assert cl.from_dlpack(theirs).item() == turn
        count_slowly(ours, 0.05)
        assert (jax.numpy.from_dlpack(ours) + 10).item() == turn + 10
