"""Capture and replay."""

import gc

import numpy as np
import pytest

import cuelist as cl
from cuelist.engine.ir import operation
from cuelist.engine.runtime import recording
from tests.support.checks import (
    assert_close,
    assert_same,
    assert_works,
    count_slowly,
    raises,
    whole_numbers,
)


def test_capture_calls_once_and_runs_nothing(engine):
    x, calls = cl.asarray([0.0]), []
    plan = engine.capture(lambda: calls.append(x.__iadd__(1)))
    assert_same(x, [0])
    for _ in range(3):
        engine.submit(plan)
    assert_same(x, [3])
    assert len(calls) == 1 and plan.outputs is None


def test_earlier_work_stays_pending_and_runs_once_before_the_plan(engine):
    x = cl.asarray([1.0])
    x += 1
    plan = engine.capture(lambda: x.__imul__(10))
    engine.submit(plan)
    engine.submit(plan)
    assert_same(x, [200])


@pytest.mark.parametrize("repeat", [0, 1, 2, 7, np.int64(64), 1000])
def test_repeat_replays_that_many_times_after_the_pending_work(engine, repeat):
    x = cl.asarray([0.0])
    plan = engine.capture(lambda: x.__iadd__(1))
    x += 0.5
    assert engine.submit(plan, repeat=repeat, timed=True).elapsed_ms >= 0
    assert_same(x, [repeat + 0.5])


def test_outputs_are_what_was_returned_and_all_that_is_still_held(engine):
    x, held = cl.asarray([1.0, 2.0]), []

    def step():
        held.append((x + 1)[::-1])
        return {"twice": held[0] * 2, "label": "step"}

    plan = engine.capture(step)
    engine.submit(plan)
    kept, on_host = plan.outputs["twice"].copy(), plan.outputs["twice"].numpy()
    x[...] = 10
    engine.submit(plan)
    assert plan.outputs["label"] == "step"
    assert_same(plan.outputs["twice"], [22, 22])
    assert_same(held[0], [11, 11])
    assert kept.tolist() == on_host.tolist() == [6, 4]


def test_numbers_are_constants_and_0d_matrices_can_change(engine):
    x, rate, shift = cl.asarray([1.0]), cl.asarray(2.0), 1.0
    plan = engine.capture(lambda: x * rate + shift)
    rate[...], shift = 5, 100.0
    engine.submit(plan)
    assert_same(plan.outputs, [6])


def test_matrices_made_in_a_capture_start_afresh(engine):
    source = np.array([1.0, 2.0], np.float32)

    def step():
        made = [cl.zeros(2), cl.asarray(source)]
        for matrix in made:
            matrix[...] += 1
        return made

    plan = engine.capture(step)
    source[:] = 50
    engine.submit(plan, repeat=3)
    assert [matrix.tolist() for matrix in plan.outputs] == [[1, 1], [2, 3]]


def test_one_plan_feeds_another(engine):
    x = cl.asarray([1.0])
    first = engine.capture(lambda: x + 1)
    engine.submit(first)
    second = engine.capture(lambda: first.outputs * 2)
    x[...] = 4
    engine.submit(first)
    engine.submit(second)
    assert_same(second.outputs, [10])


def test_a_plan_keeps_its_inputs_alive(engine, rng):
    values = whole_numbers(rng, (32, 32))
    inputs = [cl.asarray(values), cl.asarray(values) + 1]
    plan = engine.capture(lambda: inputs[0] @ inputs[1])
    inputs.clear()
    gc.collect()
    others = [cl.full((32, 32), 7.0) for _ in range(8)]
    engine.submit(plan, repeat=2)
    assert_same(plan.outputs, values @ (values + 1))
    assert all((other.numpy() == 7).all() for other in others)


def test_a_plan_survives_another_closing_cleared_caches_and_larger_work(engine, rng):
    values = whole_numbers(rng, (48, 48), largest=2)
    x = cl.asarray(values)
    closed, kept = (engine.capture(lambda: x @ x @ x) for _ in range(2))
    assert closed.memory_bytes > 0 and kept.memory_bytes > 0
    engine.submit(closed)
    closed.close()
    engine._runtime.programs.clear()
    operation._interned.cache_clear()
    gc.collect()
    large = cl.ones((768, 768))
    assert (large @ large @ large).numpy().min() == 768**2
    engine.submit(kept)
    assert_same(kept.outputs, values @ values @ values)
    assert_same(closed.outputs, values @ values @ values)


def test_a_plan_may_be_dropped_while_it_runs(engine):
    counter = cl.asarray(np.int32(0))

    def step():
        hidden = cl.asarray(np.array([41], np.int32))
        count_slowly(hidden, 0.05)
        counter[...] = hidden

    event = engine.submit(engine.capture(step))
    gc.collect()
    others = [cl.asarray(np.full(1, 7, np.int32)) for _ in range(4)]
    event.wait()
    assert counter.item() == 42
    assert [other.item() for other in others] == [7] * 4


def test_replay_allocates_nothing_and_gives_the_same_bits(engine, rng):
    values = rng.standard_normal((200, 300), np.float32)
    x = cl.asarray(values)

    def step():
        return cl.sum(cl.softmax(cl.matmul_nt(x, x) / 300) @ x, axis=0)

    engine._runtime.tiers.always_plans_fully = True  # the quick planner adds in another order
    plain = step().numpy()
    plan = engine.capture(step)
    before = engine.memory()
    for _ in range(5):
        engine.submit(plan, repeat=3)
        assert plan.outputs.numpy().tobytes() == plain.tobytes()
    assert engine.memory() == before
    weights = np.exp(values.astype(np.float64) @ values.T / 300)
    assert_close(plan.outputs, (weights / weights.sum(1, keepdims=True) @ values).sum(0), 1e-5)


def test_closing_a_plan_frees_its_scratch_and_is_safe_to_repeat(engine):
    x = cl.asarray(np.ones((64, 64), np.float32))
    with engine.capture(lambda: x @ x @ x) as plan:
        held = engine.memory().in_use
    assert held - engine.memory().in_use >= plan.memory_bytes > 0
    plan.close()
    with raises(cl.StateError, "closed"):
        engine.submit(plan)


def test_what_needs_results_is_refused_in_a_capture(engine):
    x = cl.asarray([1.0])
    event = engine.submit()
    actions = [engine.submit, engine.wait, event.wait, x.numpy, x.item, x.tolist, x.__dlpack__]
    actions += [lambda read=read: read(x) for read in (float, bool, np.asarray)]
    for action in [*actions, lambda: engine.capture(x.copy)]:
        with raises(cl.StateError, "capture"):
            engine.capture(action)
    plan = engine.capture(lambda: x + 1)
    engine.submit(plan)
    assert_same(plan.outputs, [2])


def test_the_error_in_a_capture_points_at_the_users_line(engine):
    x = cl.asarray([1.0])

    def step():
        y = x + 1
        return y * float(y)

    with raises(cl.StateError) as caught:
        engine.capture(step)
    (frame,) = [entry for entry in caught.traceback if entry.name == "step"]
    assert "float(y)" in str(frame.statement)


def test_a_capture_goes_on_after_an_error_that_it_catches(engine):
    x = cl.asarray([1.0, 2.0])

    def step():
        with raises(cl.ShapeError):
            x + cl.ones(3)
        return x + 1

    plan = engine.capture(step)
    engine.submit(plan)
    assert_same(plan.outputs, [2, 3])


def test_a_capture_that_records_nothing_is_refused(engine):
    x = cl.asarray([1.0])
    for function in (lambda: None, lambda: x.T):
        with raises(cl.StateError, "no operation"):
            engine.capture(function)
    assert_works(engine)


def test_an_output_has_no_values_before_the_first_submit(engine):
    x = cl.asarray([1.0])
    plan = engine.capture(lambda: x + 1)
    engine.submit(plan, repeat=0)
    output = plan.outputs
    for use in (output.numpy, output[::-1].copy, lambda: x + output, output[:0].sum):
        with raises(cl.StateError, "not been submitted"):
            use()
    engine.submit(plan)
    assert_same(output, [2])


def test_a_failed_capture_changes_nothing_and_its_matrices_have_no_values(engine):
    x, leaked = cl.asarray([1.0]), []

    def step():
        leaked.append(x.__iadd__(1) * 2)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        engine.capture(step)
    for use in (leaked[0].numpy, leaked[0].copy, lambda: engine.capture(leaked[0].copy)):
        with raises(cl.StateError, "failed"):
            use()
    assert_same(x, [1])


def test_a_plan_has_a_stated_limit(engine, monkeypatch):
    monkeypatch.setattr(recording, "MAX_PLAN_OPERATIONS", 10)
    x = cl.asarray([1.0])
    with raises(cl.ArgumentError, 10, "repeat"):
        engine.capture(lambda: [x + 1 for _ in range(11)])
    assert_works(engine)


def test_a_capture_may_be_longer_than_the_pending_list(engine):
    x = cl.asarray(0)

    def step():
        for _ in range(3000):
            x.__iadd__(1)

    plan = engine.capture(step)
    assert x.item() == 0
    engine.submit(plan, repeat=2)
    assert x.item() == 6000
