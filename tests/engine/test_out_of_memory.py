"""Running out of memory. A budget stands in for a full device, which other tests share."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import assert_works, raises

MIB = 1 << 20


@pytest.fixture
def small_engine(engine, monkeypatch):
    """An engine whose device has 10 MiB."""
    allocate = engine._runtime.device.allocate

    def within_budget(nbytes):
        return allocate(nbytes) if engine.memory().reserved + nbytes <= 10 * MIB else None

    monkeypatch.setattr(engine._runtime.device, "allocate", within_budget)
    return engine


def mebibytes(count, value=1):
    return cl.full(count * MIB, value, cl.uint8)


def test_more_than_the_device_has_is_refused_at_the_call(engine):
    tall, kept = cl.ones((10**6, 1)), []
    for request in (lambda: cl.zeros((10**6, 10**6)), lambda: tall + tall.T, lambda: tall @ tall.T):
        with raises(cl.OutOfMemoryError, 4 * 10**12, "GiB") as caught:
            request()
        kept.append(caught)
        assert_works(engine)


def test_idle_blocks_are_freed_before_giving_up(small_engine):
    for size in (6, 7, 8, 9):
        assert mebibytes(size, size).numpy().min() == size


def test_work_that_fits_still_runs_and_the_rest_says_why_not(small_engine):
    before, too_large = mebibytes(1, 3), mebibytes(12)
    dependent, after = too_large[:5] + 1, before + 1
    with raises(cl.OutOfMemoryError, "12.0 MiB") as kept:
        small_engine.submit()
    assert (before[-1].item(), after[-1].item()) == (3, 4)
    for lost in (too_large, dependent):
        with raises(cl.OutOfMemoryError, str(kept.value)):
            lost.numpy()
    assert_works(small_engine)


def test_a_capture_or_an_upload_that_does_not_fit_holds_nothing(small_engine):
    with raises(cl.OutOfMemoryError) as from_capture:
        small_engine.capture(lambda: [mebibytes(4) for _ in range(3)])
    with raises(cl.OutOfMemoryError) as from_upload:
        cl.asarray(np.ones(12 * MIB, np.uint8))
    assert small_engine.memory().in_use == 0, (from_capture, from_upload)
    assert mebibytes(9).numpy().all()


def test_snapshots_that_only_pending_work_holds_make_room(small_engine):
    total, batch = mebibytes(2, 0), np.ones(2 * MIB, np.uint8)
    small_engine.submit()
    for _ in range(12):
        total += batch
    assert (total.numpy() == 12).all()
