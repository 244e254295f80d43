"""An error on the device is never lost, and no value that rests on it can be read."""

import gc

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import assert_works, open_engine, raises


@pytest.fixture
def table(engine):
    return cl.asarray([1.0, 2.0, 3.0])


def bad_rows():
    return cl.asarray([0, 7])


def assert_failed(matrix):
    for _ in range(2):
        with raises(cl.OutOfRangeError, "Index 7"):
            matrix.numpy()


@pytest.mark.emulated(quick=True)
def test_a_failed_result_raises_at_every_read_until_it_is_overwritten(engine, table):
    picked = table[bad_rows()]
    assert_failed(picked)
    for read in (picked.tolist, picked[1].item, picked[::-1].numpy, picked.__dlpack__):
        with raises(cl.OutOfRangeError, "Index 7"):
            read()
    assert "failed: Index 7" in repr(picked)
    assert_works(engine)
    picked[0] = 4
    assert picked[0].item() == 4
    assert_failed(picked)
    picked[1] = 5
    gc.collect()  # the errors' tracebacks hold the copies that were read
    assert picked.tolist() == [4, 5]
    assert not engine._runtime.timeline.failed_results.is_logging


@pytest.mark.parametrize("learns", ["at once", "after a submit", "after a wait"])
def test_what_is_computed_from_a_failed_result_fails_too(engine, table, learns):
    picked, total, unrelated = table[bad_rows()], cl.zeros(()), table * 2
    if learns != "at once":
        event = engine.submit()
    doubled = picked * 2
    if learns == "after a wait":
        with raises(cl.OutOfRangeError):
            event.wait()
    total += doubled.sum()
    del picked, doubled
    assert_failed(total)
    assert_failed(cl.jit(lambda x: x + 1)(total))
    with raises(cl.OutOfRangeError):
        (total + table[cl.asarray(0)]).__dlpack__()
    assert unrelated.tolist() == [2, 4, 6]
    engine.wait()


@pytest.mark.emulated(quick=True)
def test_a_good_look_up_beside_bad_ones_keeps_its_values(engine, table):
    engine._runtime.tiers.always_plans_fully = False
    before, first = table[cl.asarray([2, 1])], table[bad_rows()]
    between, second = table[cl.asarray([1, 0])], table[bad_rows()] + 1
    assert_failed(second)
    assert_failed(first)
    assert (before.tolist(), between.tolist()) == ([3, 2], [2, 1])


def test_each_of_many_look_ups_fails_by_itself(engine, table):
    rows = cl.asarray([7 if number in (5, 33, 63) else 1 for number in range(64)])
    engine.submit()
    picked = [table[rows[number : number + 1]] for number in range(64)]
    for number in (63, 33, 5):
        assert_failed(picked.pop(number))
    assert cl.concat(picked).tolist() == [2] * 61


def test_an_export_raises_a_new_error_once_beside_an_older_one(engine, table):
    older = table[bad_rows()]
    assert_failed(older)
    with raises(cl.OutOfRangeError, "Index 8"):
        table[cl.asarray([8])].__dlpack__()
    assert_works(engine)


def test_only_the_elements_that_were_written_fail(table):
    grid = cl.ones((2, 3))
    grid[:, 1] = table[bad_rows()]
    assert_failed(grid)
    assert grid[:, 2].tolist() == [1, 1]
    double = cl.jit(lambda x: x * 2)
    assert double(grid[:, 0]).tolist() == [2, 2]
    assert_failed(double(grid[:, 1]))
    grid[cl.asarray([0])] = 9  # which row that mends is known only on the device
    assert_failed(grid[1])
    grid[:, 1] = 0
    assert grid.tolist() == [[9, 0, 9], [1, 0, 1]]


def test_a_skipped_write_leaves_its_target_readable(engine, table):
    table[bad_rows()] = 5
    with raises(cl.OutOfRangeError):
        table.numpy()
    assert table.tolist() == [5, 2, 3]


def test_a_plan_fails_its_outputs_until_a_good_replay(engine, table):
    rows, latest, previous = bad_rows(), cl.zeros(2), cl.zeros(2)

    def step():
        previous[...] = latest
        latest[...] = table[rows]

    plan, follower = engine.capture(step), engine.capture(lambda: latest + 1)
    good = table[cl.asarray([1])]
    engine.submit(follower)
    also_good = table[cl.asarray([2])]
    engine.submit(plan, repeat=2)
    engine.submit(follower)
    for matrix in (latest, previous, follower.outputs):
        assert_failed(matrix)
    assert (good.item(), also_good.item()) == (2, 3)
    rows[1] = 1
    engine.submit(plan, repeat=2)
    engine.submit(follower)
    assert previous.tolist() == [1, 2] and follower.outputs.tolist() == [2, 3]


def test_a_failed_call_of_jit_or_turn_of_a_loop_fails_its_results(engine, table):
    look_up = cl.jit(lambda rows: table[rows] * 2)
    good, bad = look_up(cl.asarray([0, 1])), look_up(bad_rows())
    assert_failed(bad)
    assert good.tolist() == [2, 4]
    (_, total), _ = cl.while_loop(
        lambda row, total: row < 10,
        lambda row, total: (row + 6, total + table[row]),
        (cl.asarray(1), cl.zeros(())),
        max_steps=9,
    )
    assert_failed(total)


def test_the_log_keeps_no_memory(engine, table):
    rows = bad_rows()
    engine.wait(engine.submit())
    before = engine.memory().in_use
    picked = table[rows] + cl.zeros((1000, 2))
    assert_failed(picked)
    del picked
    gc.collect()
    assert_works(engine)
    assert engine.memory().in_use == before
    assert not engine._runtime.timeline.failed_results.is_logging


CHECKS = {
    "cholesky": (cl.LinAlgError, lambda x, rows: cl.linalg.cholesky(-x)),
    "solve": (cl.LinAlgError, lambda x, rows: cl.linalg.solve(0 * x, x)),
    "read": (cl.OutOfRangeError, lambda x, rows: x[rows]),
    "part of a read": (cl.OutOfRangeError, lambda x, rows: x[rows][0] + 1),
    "write": (cl.OutOfRangeError, lambda x, rows: x.copy().__setitem__(rows, 1)),
}


@pytest.mark.emulated(quick=True)
@pytest.mark.parametrize("wrap", [lambda function: function, cl.jit], ids=["plain", "jit"])
@pytest.mark.parametrize("name", CHECKS)
def test_a_check_runs_although_its_result_is_unused(engine, name, wrap):
    kind, check = CHECKS[name]

    def function(x, rows):
        check(x, rows)
        return x + 1

    with raises(kind):
        wrap(function)(cl.eye(2), bad_rows()).numpy()
    assert_works(engine)


@pytest.mark.parametrize("submits", [True, False])
def test_close_raises_an_error_that_no_wait_has(device, submits):
    with raises(cl.OutOfRangeError, "Index 7"), open_engine(device) as engine:
        cl.ones(3)[bad_rows()]
        if submits:
            engine.submit()
    assert "closed" in repr(engine)
    engine.close()


def test_an_exception_that_leaves_the_block_is_not_replaced(device):
    with pytest.raises(KeyError), open_engine(device) as engine:
        cl.ones(3)[bad_rows()]
        engine.submit()
        raise KeyError


def test_leaving_the_block_runs_pending_writes_unless_by_an_exception():
    imported = np.ones(3)
    with cl.Engine("cpu"):
        shared, own = cl.from_dlpack(imported), cl.ones(3)
        exported = np.from_dlpack(own)
        shared *= 3
        own += 1
    assert (imported.tolist(), exported.tolist()) == ([3, 3, 3], [2, 2, 2])
    with pytest.raises(KeyError), cl.Engine("cpu"):
        shared = cl.from_dlpack(imported)
        shared *= 3
        raise KeyError
    assert imported.tolist() == [3, 3, 3]


@pytest.mark.gpu
def test_leaving_the_block_writes_to_a_tensor_on_the_gpu():
    torch = pytest.importorskip("torch")
    tensor = torch.ones(3, device="cuda")
    with cl.Engine("cuda"):
        shared = cl.from_dlpack(tensor)
        shared *= 3
    assert tensor.tolist() == [3, 3, 3]
