"""Sharing memory with NumPy, and between engines, through DLPack."""

import gc
import weakref

import numpy as np
import pytest

import cuelist as cl
from cuelist._array import dlpack
from tests.support.checks import TYPES, assert_same, count_slowly, raises, run_script, whole_numbers


class Producer:
    """Offers a matrix as another library would, so that it really goes through a capsule."""

    def __init__(self, matrix):
        self.__dlpack__, self.__dlpack_device__ = matrix.__dlpack__, matrix.__dlpack_device__


@pytest.fixture
def cpu():
    with cl.Engine("cpu") as engine:
        yield engine


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_another_engine_shares_a_pending_view_of_each_type(engine, device, rng, dtype):
    values = whole_numbers(rng, (4, 6), dtype)
    x = cl.asarray(values).copy()
    assert x.__dlpack_device__() == {"cpu": (1, 0), "cuda": (2, 0)}[device]
    with cl.Engine(device):
        shared = cl.from_dlpack(Producer(x[1:, ::-2]))
        assert_same(shared, values[1:, ::-2])
        shared[...] = values[1:, ::-2] = 1
        assert_same(shared, values[1:, ::-2])
    assert_same(x, values)


def test_a_consumer_sees_slow_work_with_no_wait(engine, device):
    counter = cl.asarray(np.int32(0))
    count_slowly(counter, 0.1)
    with cl.Engine(device):
        assert cl.from_dlpack(Producer(counter)).item() == 1


def test_an_export_outlives_its_matrix_and_its_engine(engine, device):
    with cl.Engine(device):
        shared = cl.from_dlpack(Producer(cl.full(1000, 3.0)), engine=engine)
        assert (cl.full(1000, 4.0).numpy() == 4).all()
    assert (cl.full(1000, 5.0).numpy() == 5).all()
    assert (shared.numpy() == 3).all()


def test_an_export_that_comes_back_keeps_program_order(engine):
    x = cl.asarray([1.0, 2.0, 3.0])
    alias = cl.from_dlpack(Producer(x[1:]))
    x += 1
    alias *= 10
    x[1:] = x[:-1] + alias
    assert_same(x, [2, 32, 70])


def test_numpy_can_ask_for_a_copy_on_the_host(engine):
    x = cl.asarray([1.0, 2.0])
    host = np.from_dlpack(x, device="cpu", copy=True)
    x += 1
    assert (x.tolist(), host.tolist()) == ([2, 3], [1, 2])


@pytest.mark.gpu
def test_host_memory_is_not_shared_with_a_gpu():
    with cl.Engine("cuda"), raises(cl.ArgumentError, "asarray"):
        cl.from_dlpack(np.ones(2))


def test_numpy_and_the_cpu_share_both_ways(cpu):
    host = np.arange(12.0).reshape(3, 4)
    x = cl.from_dlpack(host[::-1, 1:].T)
    x += 100
    assert host[0, 1] == 1
    host[0, 1] = 50
    exported = np.from_dlpack(x)
    assert np.shares_memory(exported, host) and host[0].tolist() == [0, 150, 102, 103]
    ours = cl.zeros(2)
    np.from_dlpack(ours)[1] = 7
    assert_same(ours, [0, 7])


def test_the_same_memory_imported_twice_keeps_program_order(cpu):
    host, expected = np.arange(100.0), np.arange(100.0)
    first, second = cl.from_dlpack(host[:-1]), cl.from_dlpack(host[1:])

    def change(a, b):
        a += 1
        b += a
        a *= 2

    change(first, second)
    change(expected[:-1], expected[1:])
    cpu.wait(cpu.submit())
    np.testing.assert_array_equal(host, expected)


@pytest.mark.parametrize("captured", [False, True])
def test_an_import_lives_until_its_work_has_ended_and_no_longer(cpu, captured):
    hosts = [np.full(1000, 2.0)]
    alive = weakref.ref(hosts[0])
    count_slowly(counter := cl.asarray(np.int32(0)), 0.05)

    def step():
        return cl.sum(cl.from_dlpack(hosts.pop())) + counter

    plan = cpu.capture(step) if captured else None
    total = plan.outputs if plan else step()
    cpu.submit(plan)
    del plan
    gc.collect()
    assert alive() is not None
    assert total.item() == 2001
    cpu.wait()
    assert alive() is None


def test_read_only_memory_stays_read_only(cpu):
    host = np.ones(3)
    host.flags.writeable = False
    x = cl.from_dlpack(host)
    with raises(cl.ArgumentError, "read-only"):
        x[1:] += 1
    assert not np.from_dlpack(x).flags.writeable
    assert not np.from_dlpack(cl.broadcast_to(cl.ones(1), (3,))).flags.writeable


def test_an_export_that_numpy_refuses_raises_its_error_and_leaks_nothing(engine, monkeypatch):
    monkeypatch.setattr(engine._runtime.device, "dlpack_device", (2, 0))  # the CPU poses as a GPU
    with pytest.raises((BufferError, RuntimeError), match="Unsupported device") as caught:
        np.from_dlpack(cl.ones(1000))
    assert not isinstance(caught.value, cl.Error)
    del caught
    gc.collect()
    engine.wait()
    assert engine.memory().in_use == 0


def test_what_cannot_be_shared_is_named(cpu):
    with raises(cl.DTypeError, "asarray"):
        cl.from_dlpack([1.0])
    with raises(cl.ArgumentError):
        cl.from_dlpack(np.ones(2, ">f4"))
    assert cl.from_dlpack(np.ones((0, 2))).shape == (0, 2)


def test_closing_lets_go_of_imports_whose_work_never_ran():
    host = np.ones(3)
    alive = weakref.ref(host)
    with cl.Engine("cpu") as engine:
        cl.from_dlpack(host) + 1
        del host
    assert alive() is None, engine


def test_an_export_says_whether_it_is_a_copy_and_an_empty_one_has_no_address(engine):
    x = cl.asarray([1.0, 2.0])
    for options, flags in (({}, 0), ({"copy": False}, 0), ({"copy": True}, 2)):
        capsule = x.__dlpack__(max_version=(1, 0), **options)
        assert dlpack._open(capsule)[1].flags == flags
    capsule = x[:0].__dlpack__()
    assert dlpack._open(capsule)[0].data is None
    assert np.from_dlpack(x[:0], device="cpu").shape == (0,)


def test_a_consumer_that_knows_no_flags_gets_no_read_only_memory(engine):
    with raises(cl.ArgumentError, "read-only", ".copy()") as caught:
        cl.broadcast_to(cl.ones(1), (3,)).__dlpack__()
    assert isinstance(caught.value, BufferError)


def test_asarray_takes_a_producer_that_has_nothing_but_dlpack(engine):
    x = cl.asarray([1.0, 2.0], cl.bfloat16)
    with cl.Engine("cpu") as host:
        copies = [cl.asarray(Producer(x), engine=chosen) for chosen in (engine, host)]
        x[...] = 0
        engine.wait(engine.submit())
        assert [(copy.dtype, copy.tolist()) for copy in copies] == [(cl.bfloat16, [1, 2])] * 2


def test_matrices_cross_to_a_spawned_worker_and_back(device):
    script = """
        import multiprocessing, operator
        import cuelist as cl

        x = cl.asarray([[1.0, 2.0], [3.0, 4.0]], cl.bfloat16) + 1
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            result = pool.apply(operator.mul, (x.T, 2))
            pool.close()
            pool.join()
        print(result.tolist(), result.dtype, result.engine is x.engine)
    """
    assert run_script(script, device) == ["[[4.0, 8.0], [6.0, 10.0]] bfloat16 True"]
