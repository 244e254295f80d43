"""Opening, submitting, waiting and closing."""

import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cuelist as cl
from cuelist.engine.devices import discovery
from cuelist.engine.limits import MAX_IN_FLIGHT, MAX_PENDING_OPERATIONS
from tests.support.checks import assert_same, assert_works, count_slowly, raises


def test_the_opening_example(engine):
    a, b = cl.full((2, 3), 1.0), cl.full((2, 3), 2.0)
    c = cl.matmul_nt(a, b)
    engine.wait(engine.submit())
    assert_same(c, np.full((2, 2), 6, np.float32))
    plan = engine.capture(lambda: cl.matmul_nt(a, b))
    for step in range(100):
        a[...] = step
        engine.wait(engine.submit(plan))
    assert_same(plan.outputs, np.full((2, 2), 594, np.float32))


def test_an_engine_names_its_device(engine, device):
    assert engine.device == {"cpu": "cpu", "cuda": "cuda:0"}[device]
    assert engine.device_name.strip() and engine.device_name in repr(engine)
    assert cl.zeros(1).engine is engine


@pytest.mark.parametrize("spelling", ["cpu", "CPU", " cpu\n"])
def test_the_environment_sets_what_auto_means(monkeypatch, spelling):
    monkeypatch.setenv("CUELIST_DEVICE", spelling)
    with cl.Engine() as chosen, cl.Engine(spelling) as named:
        assert chosen.device == named.device == "cpu"


def test_a_bad_device_in_the_environment_is_named(monkeypatch):
    monkeypatch.setenv("CUELIST_DEVICE", "tpu")
    with raises(cl.ArgumentError, "tpu", "CUELIST_DEVICE"):
        cl.Engine()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("device", device) for device in ("gpu", "cuda:", "cuda:-1", "", 0, None)],
        *[("precision", precision) for precision in ("tf32", None, 32)],
        *[("seed", seed) for seed in (-1, 2**64, 1.5, "7")],
    ],
)
def test_a_bad_option_is_named(name, value):
    with raises(cl.ArgumentError, repr(value)):
        cl.Engine(**{"device": "cpu", name: value})


def test_a_missing_gpu_never_falls_back():
    with pytest.raises(cl.DeviceError) as caught:
        cl.Engine("cuda:99")
    assert caught.value.code == "DEVICE_NOT_FOUND" and isinstance(caught.value, RuntimeError)


def test_auto_warns_only_of_a_gpu_that_is_there_but_unusable(monkeypatch):
    def refuse(ordinal):
        raise cl.DeviceError("The driver is too old.", "DEVICE_NOT_FOUND")

    monkeypatch.delenv("CUELIST_DEVICE", raising=False)
    monkeypatch.setattr(discovery, "_open_gpu", refuse)
    monkeypatch.setattr(discovery, "gpu_is_present", lambda: False)
    with cl.Engine() as quiet:
        assert quiet.device == "cpu"
    monkeypatch.setattr(discovery, "gpu_is_present", lambda: True)
    with pytest.warns(RuntimeWarning, match="too old") as warned, cl.Engine() as loud:
        assert loud.device == "cpu"
    assert warned[0].filename == __file__


def test_the_current_engine_is_the_threads_newest_else_the_processs(engine):
    older = cl.ones(2)
    with cl.Engine("cpu") as newer, ThreadPoolExecutor(1) as thread:
        assert cl.current_engine() is cl.ones(2).engine is newer
        assert (older + np.ones(2, np.float32)).engine is cl.ones(2, engine=engine).engine is engine
        assert thread.submit(cl.current_engine).result() is newer
        with thread.submit(cl.Engine, "cpu").result() as elsewhere:
            assert thread.submit(cl.current_engine).result() is elsewhere
            assert cl.current_engine() is newer
    assert cl.current_engine() is engine


def test_memory_is_taken_at_submit_and_reused(engine):
    x = cl.ones(1 << 20)
    assert engine.memory().in_use == 0
    engine.wait(engine.submit())
    held = engine.memory()
    assert x.nbytes <= held.in_use <= held.reserved
    del x
    assert engine.memory().in_use == 0
    for _ in range(20):
        assert cl.ones(1 << 20).numpy().all()
    assert engine.memory().reserved == held.reserved


def test_rounds_of_product_submit_and_wait_keep_memory_flat(engine):
    a = cl.asarray(np.ones((8, 8), np.float32))

    def usage_after(rounds):
        for _ in range(rounds):
            c = cl.matmul_nt(a, a)
            engine.wait(engine.submit())
        assert_same(c, np.full((8, 8), 8, np.float32))
        gc.collect()  # also empties Python's lists of free tuples, which count as allocated
        return engine.memory(), sys.getallocatedblocks()

    (device_before, host_before), (device_after, host_after) = usage_after(300), usage_after(1500)
    assert device_after == device_before
    assert host_after - host_before < 500


def test_nothing_to_do_is_no_error(engine):
    engine.wait()
    event = engine.submit()
    event.wait()
    assert event.is_complete()
    assert engine.submit(timed=True).elapsed_ms >= 0


def test_submit_does_not_wait_and_a_timeout_leaves_the_work_running(engine):
    counter = cl.asarray(np.int32(0))
    count_slowly(counter, 0.6)
    event = engine.submit(timed=True)
    assert not event.is_complete()
    for wait in (event.wait, lambda t: engine.wait(event, t), lambda t: engine.wait(timeout=t)):
        with raises(cl.WaitTimeout, 0.001):
            wait(0.001)
    engine.wait(event, timeout=60)
    assert event.is_complete() and counter.item() == 1
    assert 590 <= event.elapsed_ms < 60_000


def test_polling_with_a_timeout_never_turns_into_a_full_wait():
    may_end = threading.Event()
    with cl.Engine("cpu") as engine:
        cl.Kernel("__global__ void hold() {}", "hold", reference=lambda: may_end.wait(20))(1, 1)
        engine.submit()
        for _ in range(3 * MAX_IN_FLIGHT):
            with pytest.raises(cl.WaitTimeout):
                engine.wait(timeout=0)
        may_end.set()
        engine.wait(timeout=20)


def test_only_a_timed_submission_has_a_time(engine):
    with raises(cl.StateError, "timed=True"):
        _ = engine.submit().elapsed_ms


def test_submissions_in_flight_take_effect_in_order(engine):
    x, expected, events = cl.asarray(1), 1, []
    for step in range(2 * MAX_IN_FLIGHT):
        x[...] = (x * 3 + step) % 1009
        expected = (expected * 3 + step) % 1009
        events.append(engine.submit())
    events[-1].wait()
    assert all(event.is_complete() for event in events)
    assert x.item() == expected


def test_the_engine_submits_by_itself_past_the_stated_length(engine):
    x = cl.zeros(4)
    for _ in range(MAX_PENDING_OPERATIONS - 1):
        x += 1
    assert engine.memory().in_use == 0
    x += 1
    assert engine.memory().in_use > 0
    assert_same(x, [MAX_PENDING_OPERATIONS] * 4)


@pytest.mark.slow
def test_a_million_dependent_operations_need_no_submit(engine):
    x, one, usage = cl.asarray(0), cl.asarray(1), []
    for _ in range(10):
        for _ in range(100_000):
            x = x + one
        usage.append((engine.memory().reserved, sys.getallocatedblocks()))
    assert x.item() == 1_000_000
    assert usage[-1][0] == usage[0][0]
    assert usage[-1][1] - usage[0][1] < 50_000


@pytest.mark.parametrize("read", [cl.Matrix.numpy, cl.Matrix.item, float, int, bool, np.asarray])
def test_reading_submits_and_waits(engine, read):
    assert read(cl.asarray(np.float32(0)) + 1) == 1


def test_close_waits_for_submitted_work_and_runs_the_rest():
    host = np.zeros(1, np.int32)
    with cl.Engine("cpu") as engine:
        counter = cl.from_dlpack(host)
        count_slowly(counter, 0.05)
        engine.submit()
        counter += 10
    assert host[0] == 11


def test_close_frees_memory_and_refuses_all_use(engine):
    x = cl.asarray([1.0, 2.0])
    plan = engine.capture(lambda: x + 1)
    event = engine.submit(plan)
    engine.close()
    engine.close()
    plan.close()
    assert engine.memory().reserved == 0
    for use in (
        *(engine.submit, engine.wait, engine.__enter__, event.wait, x.numpy, x.copy, x.__dlpack__),
        lambda: engine.submit(plan),
        lambda: engine.capture(x.copy),
        lambda: x.__setitem__(..., x),
        lambda: cl.empty(1, engine=engine),
        lambda: cl.rand(1, engine=engine),
        lambda: cl.asarray([1], engine=engine),
    ):
        with raises(cl.StateError, "closed"):
            use()
    assert x.shape == (2,) and "closed" in repr(x)


def test_things_of_another_engine_are_refused(engine):
    ours = cl.ones((2, 2))
    with cl.Engine("cpu") as other:
        theirs = cl.ones((2, 2))
        plan = other.capture(lambda: theirs + 1)
        for misuse in (
            lambda: ours + theirs,
            lambda: ours @ theirs,
            lambda: ours[:, :0] @ theirs[:0],
            lambda: cl.matmul(ours, ours, out=theirs),
            lambda: cl.concat([ours, theirs]),
            lambda: ours[theirs.astype(cl.int64)],
            lambda: ours.__setitem__(..., theirs),
            lambda: cl.while_loop(
                lambda a, b: a[0, 0] < 0, lambda *s: s, (ours, theirs), max_steps=1
            ),
            lambda: engine.submit(plan),
            lambda: engine.wait(other.submit()),
        ):
            with raises(cl.ArgumentError, "engine"):
                misuse()
        moved = cl.asarray(theirs, engine=engine)
    assert_same(ours + moved, np.full((2, 2), 2, np.float32))


def test_bad_arguments_lose_no_pending_work(engine):
    x = cl.asarray([1.0, 2.0])
    plan = engine.capture(lambda: x + 1)
    x += 1
    for misuse in (
        *[lambda n=n: engine.submit(plan, repeat=n) for n in (-1, 2.5, "2", None, 2**31)],
        *[lambda t=t: engine.wait(timeout=t) for t in (-1, "1", float("nan"))],
        lambda: engine.submit(repeat=2),
        lambda: engine.submit(x.copy),
        lambda: engine.wait(plan),
        lambda: engine.capture(None),
        lambda: cl.zeros(1, engine="cpu"),
    ):
        with raises(cl.ArgumentError):
            misuse()
    assert_same(x, [2, 3])
    assert_works(engine)


@pytest.mark.parametrize("kind", [cl.CompileError, cl.ArgumentError])
def test_an_operation_that_fails_at_submit_takes_no_other_with_it(engine, monkeypatch, kind):
    load = engine._runtime.device.load_chain

    def load_all_but_tanh(chain):
        if any("tanh" in repr(call.tree) for call in chain.calls):
            raise kind("No tanh today.")
        return load(chain)

    monkeypatch.setattr(engine._runtime.device, "load_chain", load_all_but_tanh)
    x = cl.asarray([1.0, 2.0])
    lost, unrelated = cl.tanh(x) + 1, x + 1
    for call in (engine.submit, lost.numpy):
        with raises(kind, "No tanh today."):
            call()
    assert_same(unrelated, [2, 3])
    assert_works(engine)


@pytest.mark.gpu
def test_the_quick_wait_never_ends_before_the_work():
    with cl.Engine("cuda") as engine:
        counter, device = cl.asarray(0, cl.int32), engine._runtime.device
        plan = engine.capture(lambda: count_slowly(counter, 20e-6))
        for _ in range(300):
            event = engine.submit(plan)
            after_the_work = device.record_event()
            engine.wait(event)
            assert device.reached(after_the_work, 0.0)
        assert counter.item() == 300
