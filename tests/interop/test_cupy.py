"""Exchange with CuPy. It is imported late, since that takes seconds."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import TYPES, assert_same, count_slowly, raises, whole_numbers

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("device", ["cuda"])]

SLOW_INCREMENT = """extern "C" __global__ void slow_increment(int* counter) {
    for (long long start = clock64(); clock64() - start < 100000000;) {}
    *counter += 1;
}"""


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def test_each_type_is_shared_both_ways(engine, cupy, rng):
    for dtype in set(TYPES) - {cl.bfloat16}:
        values = whole_numbers(rng, (4, 6), dtype)
        array = cupy.asarray(values)
        shared = cl.from_dlpack(array)
        assert_same(shared, values)
        assert cupy.from_dlpack(shared).data.ptr == array.data.ptr
        np.testing.assert_array_equal(
            cupy.from_dlpack(cl.asarray(values)).get(), values, strict=True
        )


def test_reversed_views_are_shared_both_ways(engine, cupy):
    expected = np.arange(24, dtype=np.float32).reshape(4, 6)
    array, ours = cupy.asarray(expected), cl.asarray(expected)
    shared, theirs = cl.from_dlpack(array[::-1, 1::2].T), cupy.from_dlpack(ours[::-1, 1::2].T)
    for view in (shared, theirs, expected[::-1, 1::2].T):
        view[0] += 100
    engine.wait(engine.submit())
    np.testing.assert_array_equal(array.get(), expected)
    assert_same(cl.from_dlpack(theirs), expected[::-1, 1::2].T)
    assert_same(ours, expected)


def test_asarray_takes_a_snapshot_on_either_device_and_casts(engine, cupy):
    array, short = cupy.asarray([1.0, 2.0]), cupy.asarray(np.int16([1, 2]))
    with cl.Engine("cpu") as host:
        matrices = [cl.asarray(array, engine=chosen) for chosen in (engine, host)]
        array.set(np.zeros(2))
        assert [matrix.tolist() for matrix in matrices] == [[1, 2]] * 2
        with raises(cl.ArgumentError, "cuda:0", "asarray"):
            cl.from_dlpack(array, engine=host)
    assert_same(cl.asarray(short), np.int16([1, 2]))
    assert_same(cl.asarray(cupy.asarray(np.complex64([1j]))), np.complex64([1j]))
    assert_same(cl.asarray(short, cl.int32), np.int32([1, 2]))


def test_streams_are_ordered_both_ways(engine, cupy):
    increment = cupy.RawKernel(SLOW_INCREMENT, "slow_increment")
    for stream in (
        cupy.cuda.Stream.null,
        cupy.cuda.Stream.ptds,
        cupy.cuda.Stream(non_blocking=True),
    ):
        with stream:
            theirs, ours = cupy.zeros(1, np.int32), cl.asarray(np.int32([0]))
            for turn in (1, 2):  # a first use loads kernels, which may synchronise
                increment((1,), (1,), (theirs,))
                assert cl.from_dlpack(theirs).item() == turn
                count_slowly(ours, 0.05)
                assert cupy.from_dlpack(ours).get().item() == turn


def test_an_import_goes_back_to_the_pool_only_after_the_work(engine, cupy):
    pool, counter = cupy.cuda.MemoryPool(), cl.asarray(np.int32(0))
    with cupy.cuda.using_allocator(pool.malloc):
        count_slowly(counter, 0.05)
        result = cl.from_dlpack(cupy.asarray(np.full(1024, 2, np.float32))) + counter
    engine.submit()
    assert pool.used_bytes() == 4096
    assert (result.numpy() == 3).all()
    engine.wait()
    assert pool.used_bytes() == 0
