"""Equal work is done once, and work that only looks equal is not."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import assert_same, whole_numbers
from tests.support.offline import H100, launches_for

SQUARE = (64, 64), cl.float32


def products(xp, x, w):
    return (abs(x @ w) + (x @ w) * (x @ w),)


def products_of_equal_operands(xp, x, w):
    return ((x - w).T @ w + (x - w).T @ w,)


def the_later_one_is_kept(xp, x, w):
    return -(x @ w), x @ w, abs(x @ w)


def the_earlier_one_is_kept(xp, x, w):
    return x @ w, -(x @ w)


def both_are_kept(xp, x, w):
    return x @ w, x @ w


def an_operand_changes(xp, x, w):
    first = x @ w
    x[0] += w[0]
    return (first - x @ w,)


def the_earlier_one_changes(xp, x, w):
    first = x @ w
    first[0] = w[0]
    return (first - x @ w,)


def the_later_one_changes(xp, x, w):
    first, second = x @ w, x @ w
    second[0] = w[0]
    return (first - second,)


def scalars_differ(xp, x, w):
    return ((x * 2) @ w - (x * 3) @ w,)


def views_differ(xp, x, w):
    y = x + w
    return (y[:32] @ w - y[32:] @ w,)


def the_later_one_replaces_what_was_read(xp, x, w):
    first = -(x @ x)
    old = w.sum(0)
    xp.matmul(x, x, out=w)
    return first, old


def sorts(xp, x, w):
    return (xp.sort(x * w, axis=1) * xp.sort(x * w, axis=1)[::-1],)


def sums(xp, x, w):
    return (x - (x * w).sum(0)) @ w, (w - (x * w).sum(0)) @ x


# With the number of products that must be left.
PROGRAMS = {
    products: 1,
    products_of_equal_operands: 1,
    the_later_one_is_kept: 1,
    the_earlier_one_is_kept: 1,
    both_are_kept: 2,
    an_operand_changes: 2,
    the_earlier_one_changes: 2,
    the_later_one_changes: 2,
    scalars_differ: 2,
    views_differ: 1,  # two halves
    the_later_one_replaces_what_was_read: 2,
    sorts: 0,
    sums: 2,
}


@pytest.mark.parametrize("program", PROGRAMS)
def test_results_equal_numpy(engine, rng, program):
    hosts = list(whole_numbers(rng, (2, 64, 64), largest=3))
    matrices = [cl.asarray(host.copy()) for host in hosts]
    plan = engine.capture(lambda: program(cl, *matrices))
    engine.submit(plan)
    for got, expected in zip(
        (*plan.outputs, *matrices), (*program(np, *hosts), *hosts), strict=True
    ):
        assert_same(got, expected)


@pytest.mark.parametrize(("program", "count"), PROGRAMS.items())
def test_only_equal_products_are_merged(program, count):
    launches = launches_for(H100, lambda x, w: program(cl, x, w), SQUARE, SQUARE)
    assert sum(launch.flops for launch in launches if launch.route) == count * 2 * 64**3


@pytest.mark.parametrize("function", [cl.sort, cl.cumsum, cl.softmax, cl.argmax])
def test_a_repeat_adds_no_work(function):
    def work(program):
        launches = launches_for(H100, program, ((3, 100_000), cl.float32))
        return [(launch.name, launch.flops) for launch in launches]

    def once(x):
        y = function(abs(x), axis=1)
        return y[1:] + y[:-1]

    assert work(lambda x: function(abs(x), axis=1)[1:] + function(abs(x), axis=1)[:-1]) == work(
        once
    )


def test_equal_draws_stay_apart(engine):
    plan = engine.capture(lambda: cl.randn(100) - cl.randn(100))
    engine.submit(plan)
    assert plan.outputs.numpy().all()


def test_element_wise_work_is_merged_only_if_it_is_stored_anyway():
    def inlined(x, y):
        return (x * y).sum(1), (x * y).T.copy(), (x * y) @ y

    def stored(x, y):
        return cl.tanh(x) @ y, y @ cl.tanh(x)

    operands = [((2048, 2048), cl.float32)] * 2
    assert sum("multiply" in launch.name for launch in launches_for(H100, inlined, *operands)) > 1
    written = [
        launch.writes for launch in launches_for(H100, stored, *operands) if not launch.route
    ]
    assert [len(regions) for regions in written] == [1]
