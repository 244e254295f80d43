"""One engine, used from several threads."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import permutations

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import assert_same, count_slowly, raises


def in_a_new_thread(function):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result(timeout=60)


def test_threads_record_capture_submit_and_read_at_once(engine):
    total, together = cl.asarray(0), threading.Barrier(4)

    def work(number):
        x = cl.asarray(np.full((8, 8), number, np.float32))
        together.wait(60)
        for step in range(40):
            total.__iadd__(1)
            if step % 4:
                result = x @ x + step
            else:
                plan = engine.capture(lambda step=step: x @ x + step)
                engine.submit(plan)
                result = plan.outputs
            assert (result.numpy() == 8 * number**2 + step).all()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    assert total.item() == 160


def test_a_capture_takes_only_its_own_threads_operations(engine):
    ours, theirs = cl.asarray([0.0]), cl.asarray([0.0])

    def step():
        ours.__iadd__(1)
        assert in_a_new_thread(lambda: theirs.__iadd__(10).item()) == 10
        in_a_new_thread(lambda: theirs.__iadd__(10))
        made = ours * 2
        with raises(cl.StateError, "another thread"):
            in_a_new_thread(made.copy)
        return made

    plan = engine.capture(step)
    engine.submit(plan, repeat=3)
    assert (ours.item(), plan.outputs.item(), theirs.item()) == (3, 6, 20)


def test_each_call_works_from_a_thread_that_is_new_to_the_device(engine):
    held = [in_a_new_thread(lambda: cl.asarray([1.0, 2.0]))]
    held.append(in_a_new_thread(lambda: engine.capture(lambda: held[0] + 1)))
    result = held[1].outputs
    event = in_a_new_thread(lambda: engine.submit(held[1], timed=True))
    in_a_new_thread(event.wait)
    assert in_a_new_thread(event.is_complete) and in_a_new_thread(lambda: event.elapsed_ms) >= 0
    in_a_new_thread(held.clear)
    doubled = result * 2
    in_a_new_thread(engine.submit)
    in_a_new_thread(engine.wait)
    assert in_a_new_thread(doubled.tolist) == [4, 6]
    in_a_new_thread(engine.close)
    assert engine.memory().reserved == 0


def test_a_waiting_thread_does_not_stop_another_from_submitting(engine):
    counter = cl.asarray(np.int32(0))
    plan = engine.capture(lambda: counter.__imul__(10))
    count_slowly(counter, 0.5)
    slow = engine.submit()
    with ThreadPoolExecutor(1) as thread:
        waited = thread.submit(slow.wait)
        engine.submit(plan)
        assert not waited.done()
        waited.result(60)
    assert_same(counter, np.int32(10))


def test_however_threads_interleave_their_work_nothing_more_is_compiled(engine):
    states = [cl.asarray(np.zeros(size)) for size in (3, 4, 5)]
    threads = [ThreadPoolExecutor(1) for _ in states]

    def step(state):
        state += state * 0 + 1

    def programs_after(*orders):
        for order in orders:
            for number in order:
                threads[number].submit(step, states[number]).result()
            engine.submit()
        return len(engine._runtime.tiers._batches)

    alone = programs_after([0], [1], [2])
    assert programs_after(*permutations(range(3))) == alone
    assert [state.tolist() for state in states] == [[7] * size for size in (3, 4, 5)]


def test_a_result_that_only_another_threads_pending_work_needs_is_kept(engine):
    x = cl.asarray([1.0, 2.0])
    doubled = in_a_new_thread(lambda: x * 2)
    x += 10
    total = in_a_new_thread(partial(cl.add, doubled, x))
    del doubled
    assert total.tolist() == [13, 16]


def test_a_bad_index_in_another_threads_work_is_raised_by_the_submits_event(engine):
    table, index = cl.asarray([5, 6]), cl.asarray(9)
    _picked = in_a_new_thread(lambda: table[index])
    table += 1
    with raises(cl.OutOfRangeError, 9):
        engine.submit().wait()
    assert table.tolist() == [6, 7]


@pytest.mark.parametrize("as_plan", [False, True])
def test_a_bad_index_reaches_its_own_thread_even_if_another_reads_first(engine, as_plan):
    table, index = cl.asarray([5, 6]), cl.asarray(9)
    if as_plan:
        plan = engine.capture(lambda: table[index])
        engine.submit(plan)
    picked = plan.outputs if as_plan else table[index]
    with ThreadPoolExecutor(1) as other:
        with raises(cl.OutOfRangeError, 9):
            other.submit(lambda: table.sum().item()).result()
        assert other.submit(lambda: table.sum().item()).result() == 11
    with raises(cl.OutOfRangeError, 9):
        picked.item()
    assert table.sum().item() == 11


def test_a_thread_is_not_told_of_a_bad_index_that_its_own_thread_has_seen(engine):
    table, index = cl.asarray([5, 6]), cl.asarray(9)
    total = table.sum()
    with raises(cl.OutOfRangeError, 9):
        in_a_new_thread(lambda: int(table[index]))
    assert total.item() == 11


def test_a_timed_submit_counts_every_threads_work(engine):
    counter = cl.zeros((), cl.int32)
    engine.submit()
    in_a_new_thread(lambda: count_slowly(counter, 0.05))
    counter += 1
    assert engine.submit(timed=True).elapsed_ms >= 45
