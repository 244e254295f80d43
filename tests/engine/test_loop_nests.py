"""What the loop-nest compiler promises: few launches, little memory, and its reasons."""

import tracemalloc

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import assert_close, assert_same, whole_numbers
from tests.support.offline import H100, launches_for, schedule_for

F32 = cl.float32


def softmax(xp, x, axis):
    powers = xp.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def logsumexp(xp, x, axis):
    peak = x.max(axis, keepdims=True)
    return peak + xp.log(xp.exp(x - peak).sum(axis, keepdims=True))


def norm(xp, x, axis):
    centred = x - x.mean(axis, keepdims=True)
    return centred / xp.sqrt((centred**2).mean(axis, keepdims=True) + 1e-5)


def distances(a, b):
    return ((a[:, None] - b) ** 2).sum(-1)


def reduced_both_ways(a, b):
    squares = distances(a, b)
    return squares.min(0).sum() + squares.min(1).sum()


def kernel_weights(a, b):
    squares = distances(a, b)
    return (squares - squares.min(1, keepdims=True)).sum(1)


ALL_PAIRS = [lambda a, b: distances(a, b).argmin(1), reduced_both_ways, kernel_weights]


@pytest.mark.parametrize("function", [softmax, logsumexp, norm])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((4096, 10), 1), ((4096, 3000), 1), ((200, 40_000), 0), ((32, 512, 64), (0, 2))],
    ids=str,
)
def test_work_on_a_row_that_fits_on_chip_is_one_launch(function, shape, axis):
    assert len(launches_for(H100, lambda x: function(cl, x, axis), (shape, F32))) == 1


@pytest.mark.emulated
@pytest.mark.parametrize("function", [softmax, logsumexp, norm])
@pytest.mark.parametrize("axis", [0, 2, (0, 2)], ids=str)
def test_row_work_written_by_hand_is_right(engine, rng, function, axis):
    x = rng.standard_normal((9, 14, 75), np.float32)
    assert_close(function(cl, cl.asarray(x), axis), function(np, x.astype(np.float64), axis), 2e-6)


@pytest.mark.parametrize("function", ALL_PAIRS)
@pytest.mark.parametrize("count", [20_000, 200_000, 1_000_000])
def test_all_pairs_need_memory_in_proportion_to_the_points(function, count):
    scratch = schedule_for(H100, function, *[((count, 3), F32)] * 2).arena_bytes
    assert scratch <= (32 << 20) + 100 * count


@pytest.mark.parametrize("function", ALL_PAIRS)
def test_all_pairs_are_right_and_never_whole_on_the_host(engine, rng, function):
    a, b = whole_numbers(rng, (2, 2500, 3), largest=4)
    expected, found = function(a, b), function(cl.asarray(a), cl.asarray(b))
    tracemalloc.start()
    try:
        assert_same(found, np.asarray(expected))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2500 * 2500 * 3 * 4 / 2


def test_a_stencil_in_place_is_one_launch_a_step():
    def steps(count, u):
        u = u.copy()
        for _ in range(count):
            u[1:-1] = u[2:] + u[:-2]
        return u

    few, many = (launches_for(H100, lambda u, n=n: steps(n, u), ((1 << 22,), F32)) for n in (4, 10))
    assert len(many) - len(few) <= 6


@pytest.mark.parametrize("side", [2, 5, 16])
def test_many_small_products_are_one_nest(side):
    matrices, vectors = ((10**6, side, side), F32), ((10**6, side, 1), F32)
    for other in (matrices, vectors):
        (launch,) = launches_for(H100, lambda a, b: a @ b + 1, matrices, other)
        assert launch.route == "nest"


def test_a_small_loop_is_one_launch():
    def iterate(a, x):
        return cl.while_loop(
            lambda x: cl.max(x) > 0, lambda x: (a @ x / cl.sum(x),), (x,), max_steps=9
        )

    loop = launches_for(H100, iterate, ((256, 256), F32), ((256,), F32))[-1]
    assert loop.name == "while_loop" and loop.schedule.startswith("resident in")


def test_explain_gives_each_schedule_and_why_a_value_is_stored(engine):
    x = cl.asarray(np.ones((256, 256), np.float32))
    text = engine.capture(lambda: cl.sum(cl.tanh(x) @ x, 1)).explain()
    assert text.count("schedule: ") == 2
    for reason in ("a product reads it from memory", "it is still held"):
        assert reason in text


@pytest.mark.emulated
def test_a_constant_index_gathers(engine, rng):
    x = whole_numbers(rng, (4, 5, 6))
    assert_same(cl.take(cl.asarray(x), cl.full((), 7) % 5, 1), x[:, 2])


@pytest.mark.emulated
def test_a_product_may_meet_a_concatenation(engine, rng):
    a = whole_numbers(rng, (80, 80))
    x = cl.asarray(a)
    assert_same(x @ x + cl.concat([x[5:], -x[:5]]), a @ a + np.concat([a[5:], -a[:5]]))


def test_totals_of_two_shapes_may_update_in_place():
    def update(a, b, row, column, table):
        row += a.sum(0)
        column += b.sum(0)
        table *= 2

    shapes = (64, 128), (64, 10), (128,), (10,), (10, 128)
    assert len(launches_for(H100, update, *[(shape, F32) for shape in shapes])) <= 3


@pytest.mark.emulated
def test_parts_of_one_matrix_with_other_strides_may_be_copied(engine, rng):
    a = whole_numbers(rng, (16, 16))
    x = cl.asarray(a)
    for each in (a, x):
        each[1:8:2, 12:] = each[7:11, 3::-1]
    assert_same(x, a)


@pytest.mark.emulated
@pytest.mark.parametrize("power", [3, -1, -2, 1.5, -0.5, -1.5])
def test_quick_powers_keep_the_special_values(engine, power):
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -2.0, 1e-30, 1e30, 3.0, 1e-42], np.float32)
    with np.errstate(all="ignore"):
        expected = np.power(x.astype(np.float64), np.full(len(x), power)).astype(np.float32)
    np.testing.assert_allclose((cl.asarray(x) ** power).numpy(), expected, rtol=4e-7)


@pytest.mark.emulated
@pytest.mark.parametrize("divisor", [0.3, -7.0, 1 - 2**-24, 2**-30 * 1.1, 3e-38, 1e-42, 3e38, 0.0])
def test_a_quotient_by_a_number_is_rounded_correctly_in_all_pairs(engine, rng, divisor):
    """There it is found from the reciprocal. The products of these cover every magnitude."""
    specials = np.array([0.0, -0.0, np.inf, np.nan, 3e38, 1e-45, 2**-60, 2**-91], np.float32)
    a = np.concatenate([rng.standard_normal(120, np.float32), specials])
    b = np.ldexp(rng.uniform(1, 2, 96), np.r_[-140:128:4, [0] * 29]).astype(np.float32)
    plan = engine.capture(lambda: cl.asarray(a)[:, None] * cl.asarray(b) / divisor)
    engine.submit(plan)
    with np.errstate(all="ignore"):
        expected, found = a[:, None] * b / np.float32(divisor), plan.outputs.numpy()
    is_number = ~np.isnan(expected)
    assert (np.isnan(found) == ~is_number).all()
    assert (found.view(np.uint32) == expected.view(np.uint32))[is_number].all()


@pytest.mark.emulated
@pytest.mark.parametrize("length", [0, 1, 2, 700])
def test_a_sum_of_zeros_or_of_their_squares_is_a_positive_zero(engine, length):
    zeros = cl.asarray(np.full((5, length), -0.0, np.float32))
    for terms in (lambda: zeros * zeros, lambda: zeros**2, lambda: zeros * abs(zeros)):
        assert not cl.sum(terms(), axis=1).numpy().view(np.uint32).any()
