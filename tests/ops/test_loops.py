"""Loops that run on the device."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import assert_close, assert_same, assert_works, raises, whole_numbers

pytestmark = pytest.mark.emulated


@pytest.fixture(autouse=True, params=["resident", "launched"])
def either_form(request):
    if request.param == "launched":
        request.getfixturevalue("no_resident_loops")


def always(*state):
    return cl.full((), True)


@pytest.mark.parametrize(
    ("start", "max_steps", "turns"), [(1, 100, 7), (1, 7, 7), (1, 3, 3), (1, 0, 0), (500, 9, 0)]
)
def test_the_test_comes_before_each_step_and_max_steps_is_quiet(engine, start, max_steps, turns):
    x = cl.asarray(start)
    (final,), steps = cl.while_loop(
        lambda v: v < 100, lambda v: (v * 2,), (x,), max_steps=max_steps
    )
    assert_same(final, np.array(start * 2**turns))
    assert_same(steps, np.array(turns))
    assert x.item() == start


def test_cond_and_body_are_called_once_and_work_on_a_copy(engine):
    x, calls = cl.asarray(0), []

    def cond(count):
        calls.append("cond")
        return count < 5

    def body(count):
        calls.append("body")
        count += 1
        return (count,)

    (final,), _ = cl.while_loop(cond, body, (x,), max_steps=10)
    assert (final.item(), x.item(), sorted(calls)) == (5, 0, ["body", "cond"])


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(lambda a, b, c: (b, a, c), id="swapped"),
        pytest.param(lambda a, b, c: (c, a, b), id="rotated"),
        pytest.param(lambda a, b, c: (b, a + b, a), id="fibonacci"),
        pytest.param(lambda a, b, c: (b.T, a[::-1], c.T), id="views"),
        pytest.param(lambda a, b, c: (a + 1,) * 3, id="one result thrice"),
    ],
)
def test_the_whole_state_changes_at_once(engine, rng, body):
    expected = tuple(whole_numbers(rng, (3, 40, 40)))
    state, _ = cl.while_loop(always, body, tuple(map(cl.asarray, expected)), max_steps=5)
    for _ in range(5):
        expected = body(*expected)
    for got, values in zip(state, expected, strict=True):
        assert_same(got, values)


def test_the_body_reads_and_writes_other_matrices_in_program_order(engine):
    log, scale = cl.zeros(6, cl.int64), cl.asarray(1)

    def body(turn):
        fresh = cl.asarray([5])
        fresh += 1
        log[turn] = turn * scale + fresh[0]
        return (turn + 1,)

    scale += 9
    log += 1
    cl.while_loop(lambda turn: turn < 4, body, (cl.asarray(0),), max_steps=100)
    scale[...] = 0
    log *= 2
    assert log.tolist() == [12, 32, 52, 72, 2, 2]


def test_nested_loops(engine):
    def outer(row, total):
        (_, inner), _ = cl.while_loop(
            lambda column, _: column <= row,
            lambda column, part: (column + 1, part + row * column),
            (cl.asarray(0), total),
            max_steps=100,
        )
        return row + 1, inner

    zero = cl.asarray(0)
    (_, total), steps = cl.while_loop(lambda row, _: row < 6, outer, (zero, zero), max_steps=100)
    assert steps.item() == 6
    assert total.item() == sum(row * column for row in range(6) for column in range(row + 1))


def test_a_captured_loop_starts_afresh_and_follows_its_inputs(engine):
    start = cl.asarray(1)

    def collatz():
        def body(n):
            return (cl.where(n % 2 == 0, n // 2, 3 * n + 1),)

        return cl.while_loop(lambda n: n != 1, body, (start,), max_steps=1000)[1] + 1

    plan = engine.capture(collatz)
    for value, length in ((27, 112), (1, 1), (6, 9), (6, 9)):
        start[...] = value
        engine.submit(plan, repeat=2)
        assert plan.outputs.item() == length


def test_independent_and_chained_loops_in_one_plan(engine):
    def doubled(x, turns):
        return cl.while_loop(always, lambda v: (v * 2,), (x,), max_steps=turns)[0][0]

    x = cl.asarray(1)
    plan = engine.capture(lambda: x.__iadd__(doubled(doubled(x, 1), 2) + doubled(x, 0)))
    engine.submit(plan, repeat=3)
    assert x.item() == 1000


def test_each_turn_draws_what_a_plain_call_would(device):
    with cl.Engine(device, seed=4):
        plain = [cl.rand(9).numpy() for _ in range(5)]
    with cl.Engine(device, seed=4):
        log = cl.empty((4, 9))

        def body(turn):
            log[turn] = cl.rand(9)
            return (turn + 1,)

        cl.while_loop(always, body, (cl.asarray(0),), max_steps=4)
        assert_same(cl.concat([log, cl.rand((1, 9))]), np.stack(plain))


def test_products_and_reductions_in_a_loop(engine, rng):
    a = rng.random((200, 200))
    matrix = cl.asarray(a)

    def body(vector, _):
        image = matrix @ vector
        image /= cl.sum(image)
        return image, cl.max(abs(image - vector))

    state = cl.ones(200, cl.float64), cl.ones((), cl.float64)
    (vector, _), steps = cl.while_loop(lambda _, change: change > 1e-14, body, state, max_steps=99)
    values, vectors = np.linalg.eig(a)
    leading = vectors[:, values.real.argmax()].real
    assert 3 < steps.item() < 30
    assert_close(vector, leading / leading.sum(), 1e-11)


def test_a_bad_index_in_a_loop_is_reported(engine):
    log = cl.zeros(3)

    def body(turn):
        log[turn] = 1
        return (turn + 1,)

    cl.while_loop(always, body, (cl.asarray(0),), max_steps=4)
    with raises(cl.OutOfRangeError, 3):
        log.numpy()
    assert_same(log, [1, 1, 1])


def test_a_refused_loop_records_nothing(engine):
    x, touched = cl.ones(2), cl.zeros(())

    def loop(cond=always, result=lambda v: (v,), state=(x,), max_steps=3):
        def body(v):
            touched.__iadd__(1)
            return result(v)

        return cl.while_loop(cond, body, state, max_steps=max_steps)

    for kind, mention, options in (
        (cl.ShapeError, "(2,)", {"cond": lambda v: v > 0}),
        (cl.DTypeError, "float32", {"cond": cl.sum}),
        (cl.DTypeError, "True", {"cond": lambda v: True}),
        (cl.ShapeError, "(1,)", {"result": lambda v: (v[:1],)}),
        (cl.ShapeError, "2", {"result": lambda v: (v, v)}),
        (cl.DTypeError, "int32", {"result": lambda v: (v.astype(cl.int32),)}),
        (cl.ArgumentError, "tuple", {"result": lambda v: v}),
        (cl.StateError, "loop", {"result": lambda v: (v * float(v[0]),)}),
        (cl.ArgumentError, "tuple", {"state": x}),
        (cl.DTypeError, "float", {"state": (1.0,)}),
        (cl.ArgumentError, "-1", {"max_steps": -1}),
    ):
        with raises(kind, mention):
            loop(**options)
    assert touched.item() == 0
    assert_works(engine)


def test_matrices_made_in_the_body_stay_there(engine):
    made = []
    cl.while_loop(always, lambda v: made.append(v + 1) or made, (cl.ones(2),), max_steps=2)
    with raises(cl.StateError, "state"):
        made[0].numpy()
