"""`scan` and `cond`, and the gradients of all three kinds of loop."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cuelist as cl
from cuelist.ops.gradients import loops
from tests.support.derivatives import check_derivatives


@pytest.fixture
def little_room(monkeypatch):
    for name, value in {"COUNTED_BYTES": 0, "UNCOUNTED_BYTES": 0, "FEWEST_PLACES": 4}.items():
        monkeypatch.setattr(loops, name, value)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [0, 1, 5])
def test_scan_carries_trees_and_stacks_results(engine, rng, length, reverse):
    xs, calls = rng.normal(size=(length, 3)), []

    def step(carry, x):
        calls.append(1)
        return {"sum": carry["sum"] + x[0], "n": carry["n"] + x[1]}, (carry["sum"], None, 7)

    init = {"sum": np.zeros(3), "n": 0}
    carry, (before, nothing, sevens) = cl.scan(step, init, (xs, cl.arange(length)), reverse=reverse)
    order = slice(None, None, -1 if reverse else 1)
    assert_allclose(before.numpy(), (np.cumsum(xs[order], 0) - xs[order])[order], atol=1e-12)
    assert_allclose(carry["sum"].numpy(), xs.sum(0))
    assert (int(carry["n"]), nothing, len(calls)) == (sum(range(length)), None, 1)
    assert sevens.tolist() == [7] * length


def test_a_python_number_in_the_carry_takes_the_type_of_its_successor(engine):
    total, _ = cl.scan(lambda total, x: (total + x, None), 0.1, cl.zeros(2, cl.float64))
    assert (total.dtype, float(total)) == (cl.float64, 0.1)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((lambda c, x: (c, x), 0), cl.ArgumentError, "xs or a length"),
        ((lambda c, x: c, 0, np.ones(2)), cl.ArgumentError, "a pair"),
        ((lambda c, x: (c, x), 0, [np.ones(2), np.ones(3)]), cl.ShapeError, r"xs\[1\]"),
        ((lambda c, x: (x, x), 0, np.ones((2, 2))), cl.ShapeError, "changed from the shape"),
        ((lambda c, x: (x, x), np.int32(0), np.ones(2)), cl.DTypeError, "int32 to float64"),
        ((lambda c, x: ([c], x), 0, np.ones(2)), cl.ShapeError, "must be like"),
        ((lambda c, x: (c, x.fill(0)), 0, np.ones((2, 2))), cl.ArgumentError, "read-only"),
        ((lambda c, x: (c, float(x)), 0, np.ones(2)), cl.StateError, "loop body"),
    ],
)
def test_a_bad_scan(engine, arguments, error, message):
    with pytest.raises(error, match=message):
        cl.scan(*arguments)


def test_cond_runs_one_branch_at_each_replay(engine):
    flag, runs, x = cl.asarray(True), cl.zeros(2, cl.int32), cl.asarray([1.0, 2.0], cl.float64)

    def first(x, index):
        runs[0] += 1
        flag[...] = False  # the other branch must not run for that
        return {"y": x * 2, "n": 1}

    def second(x, index):
        runs[1] += 1
        return {"y": x[index], "n": x.sum()}

    index = cl.asarray([5, 0])  # out of range, which only the branch that runs may notice
    plan = engine.capture(lambda: cl.cond(flag, first, second, x, index))
    engine.submit(plan)
    assert (plan.outputs["y"].tolist(), float(plan.outputs["n"])) == ([2, 4], 1)
    index[0] = 1
    engine.submit(plan)
    assert (plan.outputs["y"].tolist(), float(plan.outputs["n"])) == ([2, 1], 3)
    assert runs.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("predicate", "other", "error"),
    [
        ([True], lambda x: x, cl.ShapeError),
        (True, lambda x: x[:1], cl.ShapeError),
        (True, lambda x: (x,), cl.ShapeError),
        (True, lambda x: x > 0, cl.DTypeError),
    ],
)
def test_a_bad_cond(engine, predicate, other, error):
    with pytest.raises(error):
        cl.cond(cl.asarray(predicate), lambda x: x, other, cl.ones(2))


def test_the_branch_that_does_not_run_adds_nothing_to_a_gradient(engine):
    slope = cl.jit(cl.grad(lambda x: cl.cond(x > 0, cl.sqrt, lambda x: x * 3, x)))
    assert [float(slope(cl.asarray(x))) for x in (4.0, -1.0, 0.0)] == [0.25, 3, 3]


def recurrent(hidden, xs, weight):
    def step(hidden, x):
        hidden = cl.tanh(hidden @ weight + x)
        return hidden, hidden[:2] * x[0]

    return cl.scan(step, hidden, xs, reverse=True)


def test_derivatives_of_a_scan(engine, rng):
    check_derivatives(recurrent, *[rng.normal(size=shape) for shape in (3, (6, 3), (3, 3))])


def test_derivatives_of_a_scan_whose_states_do_not_fit(engine, rng, little_room):
    order = 2 if engine.device == "cpu" else 1
    arrays = [rng.normal(size=shape) for shape in (3, (6, 3), (3, 3))]
    check_derivatives(recurrent, *arrays, order=order)


@pytest.mark.emulated
def test_a_captured_gradient_of_a_while_loop_follows_the_count(engine, little_room):
    limit, x = cl.asarray(0), cl.asarray([0.3, 1.2], cl.float64)

    def loss(x):
        state = cl.asarray(0), x
        (_, y), _ = cl.while_loop(
            lambda n, y: n < limit, lambda n, y: (n + 1, cl.sin(y) + x / 8), state, max_steps=10**9
        )
        return y.sum()

    plan = engine.capture(lambda: cl.grad(loss)(x))
    for count in (0, 1, 4, 5, 13):
        limit[...] = count
        engine.submit(plan)
        y, slope = x.numpy(), np.ones(2)
        for _ in range(count):
            y, slope = np.sin(y) + x.numpy() / 8, np.cos(y) * slope + 1 / 8
        assert_allclose(plan.outputs.numpy(), slope, rtol=1e-12)


def test_recomputing_takes_few_runs_of_each_turn(little_room):
    runs = []
    count = cl.Kernel(
        "__global__ void count(const int* n) {}", "count", reference=lambda n: runs.append(1)
    )

    def step(carry, _):
        count(1, 1, carry[1])
        return (cl.sin(carry[0]), carry[1]), None

    with cl.Engine("cpu"):
        init = cl.zeros(1, cl.int32)
        float(cl.grad(lambda x: cl.scan(step, (x, init), length=56)[0][0])(1.0))
    # Three free places reverse C(3 + 5, 3) = 56 turns at 5 runs each, besides the two passes.
    assert 2 * 56 < len(runs) <= 7 * 56


def test_a_measure_of_convergence_that_reaches_zero_leaves_the_gradient_finite(engine):
    def root(a):
        def newton(x, error):
            following = (x + a / x) / 2
            return following, cl.sqrt((following - x) ** 2)

        (x, _), _ = cl.while_loop(lambda x, error: error > 0, newton, (a, a), max_steps=30)
        return x

    assert float(cl.grad(root)(4.0)) == pytest.approx(0.25)


def test_a_loop_draws_the_same_values_when_it_is_reversed(engine):
    def loss(x):
        last, _ = cl.scan(lambda y, _: (y * (cl.rand(8) + 0.5), None), x, length=5)
        return last.sum(), last

    gradient, last = cl.grad(loss, has_aux=True)(cl.ones(8))
    assert_allclose(gradient.numpy(), last.numpy(), rtol=1e-6)


def test_a_gradient_inside_a_loop_inside_a_gradient(engine):
    def descended(rate):
        step = lambda x, _: (x - rate * cl.grad(lambda x: x * x)(x), None)  # noqa: E731
        return cl.scan(step, 1.0, length=3)[0]

    assert float(cl.grad(descended)(0.25)) == -6 * 0.5**2
