"""Ctrl-C that lands while launches are being made."""

import pytest

import cuelist as cl
from tests.support.checks import raises


@pytest.fixture
def interrupt_next_start(engine, monkeypatch):
    """The next work to start is interrupted right after its first call to the device."""
    timeline = engine._runtime.timeline
    start = timeline.start

    class Interrupted:
        def __init__(self, calls):
            self.calls, self.has_fired = calls, False

        def __iter__(self):
            return self

        def __next__(self):
            result = next(self.calls)
            if not self.has_fired:
                self.has_fired = True
                raise KeyboardInterrupt
            return result

    def once(calls, *others):
        monkeypatch.setattr(timeline, "start", start)
        return start(Interrupted(calls), *others)

    return lambda: monkeypatch.setattr(timeline, "start", once)


def test_pending_work_runs_whole_and_once(engine, interrupt_next_start):
    x = cl.asarray([[1.0, 1.0], [0.0, 1.0]])
    x += x @ x @ x
    interrupt_next_start()
    with pytest.raises(KeyboardInterrupt):
        engine.submit()
    assert x.tolist() == [[2, 4], [0, 2]]


def test_a_plan_runs_all_its_repeats_and_still_reports_its_bad_index(engine, interrupt_next_start):
    count, table, index = cl.asarray(0), cl.asarray([5, 6]), cl.asarray(9)
    engine.submit()
    plan = engine.capture(lambda: count.__iadd__(1) + table[index])
    interrupt_next_start()
    with pytest.raises(KeyboardInterrupt):
        engine.submit(plan, repeat=3)
    with raises(cl.OutOfRangeError, 9):
        engine.wait()
    assert count.item() == 3
    assert table[cl.asarray(1)].item() == 6
