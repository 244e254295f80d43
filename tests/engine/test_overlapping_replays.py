"""A short plan's replay may start while its own last one still runs."""

import numpy as np
import pytest

import cuelist as cl
from cuelist.engine.devices.cuda.overlap import overlap_seconds
from cuelist.engine.plan import replay_of
from cuelist.engine.runtime import replay
from tests.support.checks import assert_same
from tests.support.offline import A100, H100, schedule_for

ROUNDS, SUBMITS, REPEAT = 12, 4, 3


def runnable_of(engine, plan):
    return replay_of(plan, engine._runtime).runnable()


def replay_after(engine, other, plan):
    engine.submit(other)
    for _ in range(SUBMITS):
        engine.submit(plan)
    engine.submit(plan, repeat=REPEAT)


@pytest.mark.parametrize(
    ("target", "function", "size", "dtype", "overlaps"),
    [
        pytest.param(H100, cl.matmul, 1024, cl.float32, True, id="packing and a product"),
        pytest.param(H100, cl.add, 4096, cl.float32, True, id="many blocks"),
        pytest.param(A100, cl.add, 4096, cl.float32, False, id="no dependent launch"),
        pytest.param(H100, cl.matmul, 256, cl.bfloat16, False, id="quicker than the host"),
        pytest.param(H100, cl.matmul, 500, cl.float64, False, id="few small blocks"),
        pytest.param(H100, lambda a, b: a @ b @ b @ b, 1024, cl.bfloat16, False, id="a chain"),
    ],
)
def test_which_plans_overlap(target, function, size, dtype, overlaps):
    schedule = schedule_for(target, function, *[((size, size), dtype)] * 2)
    assert bool(overlap_seconds(schedule, target)) == overlaps


def test_only_a_replay_that_closely_follows_its_own_overlaps(monkeypatch):
    with cl.Engine("cpu") as engine:
        count, clock, overlapped = cl.asarray(0), [0.0], []
        plan, other = (engine.capture(lambda: count.__iadd__(1)) for _ in range(2))
        runnable = runnable_of(engine, plan)
        runnable.overlap_seconds = 1.0
        runnable.ready_overlapping = lambda: overlapped.append(clock[0]) or runnable.ready(1)
        monkeypatch.setattr(replay, "perf_counter", lambda: clock[0])

        def submit_at(*times):
            for clock[0] in times:
                engine.submit(plan)

        engine.submit()
        submit_at(0.0, 0.1)
        engine.submit(other)
        submit_at(0.2, 0.3)
        count += 1
        submit_at(0.4, 5.0, 5.1)
        assert overlapped == [0.1, 0.3, 5.1]
        assert count.item() == 9


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
def test_each_replay_sees_the_last_result_and_the_latest_weights(engine, rng):
    """The products fetch their weights early. These rotate the columns, by ever more places."""
    size = 1024
    values = rng.integers(100, size=(size, size))
    x, weights = cl.asarray(values, cl.bfloat16), cl.eye(size, dtype=cl.bfloat16)
    rotate = engine.capture(lambda: weights.__setitem__(..., cl.roll(weights, 1, axis=0)))
    plan = engine.capture(lambda: cl.matmul_nt(cl.matmul_nt(x, weights), weights, out=x))
    for _ in range(ROUNDS):
        replay_after(engine, rotate, plan)
    places = 2 * (SUBMITS + REPEAT) * sum(range(ROUNDS + 1))
    assert_same(x.astype(cl.int64), np.roll(values, places, axis=1))
    if engine._runtime.device.target.has_dependent_launch:
        assert runnable_of(engine, plan).overlap_seconds


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
@pytest.mark.parametrize(("rows", "size"), [(1, 4096), (512, 512), (1024, 1024), (2048, 2048)])
def test_each_replay_adds_to_the_last_ones_total(engine, rows, size):
    a, b, total = cl.ones((rows, size)), cl.zeros((size, size)), cl.zeros((rows, size))
    grow = engine.capture(lambda: b.__iadd__(1))
    plan = engine.capture(lambda: total.__iadd__(a @ b.T))
    for _ in range(ROUNDS):
        replay_after(engine, grow, plan)
    expected = size * (SUBMITS + REPEAT) * sum(range(ROUNDS + 1))
    assert_same(total, np.full((rows, size), expected, np.float32))
    if engine._runtime.device.target.has_dependent_launch:
        assert runnable_of(engine, plan).overlap_seconds
