"""Float32 in three products: each tile is checked, and falls back to six where it must."""

from functools import partial

import numpy as np
import pytest
from attrs import evolve
from numpy.testing import assert_array_equal

import cuelist as cl
from benchmarks.fallbacks import suits_float16
from tests.kernels.test_planted_faults import change_calls
from tests.support.routes import PLAIN, Route, case, each, exact

F32 = cl.float32
M, N, K = 136, 72, 200
SPLIT, PACKED = (
    Route(f"wgmma-scaled-x3 tiles 128x64x64{a}(?!.*K across){PLAIN}")
    for a in (", A split", "(?!, A)")
)

# Its second piece is 2⁻¹¹ in either type. Three products leave out the square of that; six do not.
TELLTALE = 1 + 2**-11


def product(forced, a, b):
    left, right = cl.asarray(a, F32), cl.asarray(b, F32)
    return forced(lambda: left @ right.mT).numpy()


def worst_error(got, a, b):
    """Of any element, relative to its own sum of magnitudes."""
    a, b = a.astype(F32), b.astype(F32)
    return np.max(np.abs(got - exact(a, b)) / np.maximum(exact(abs(a), abs(b)), 1e-300))


def graded_columns(a, b):
    grades = 2.0 ** np.linspace(-40, 40, K)
    return a * grades, b / grades


def outlier_meets_zero(a, b):
    a[:, 7], b[:, 7] = 1e9, 0
    return a, b


def one_bad_row(a, b):
    a[M - 3, 7], b[:, 7] = 1e9, 0
    return a, b


def one_bad_column(a, b):
    b[N - 3, K - 1], a[:, K - 1] = 1e9, 0
    return a, b


def few_values_meet_small_ones(a, b):
    a[:, 60:] = 0
    b[:, :60] *= 1e-8
    return a, b


def extreme_rows(a, b):
    return a * 1e-25, b


HAZARDS = [
    graded_columns,
    outlier_meets_zero,
    one_bad_row,
    one_bad_column,
    few_values_meet_small_ones,
    extreme_rows,
]
each_hazard = pytest.mark.parametrize("hazard", HAZARDS, ids=lambda hazard: hazard.__name__)


@pytest.fixture
def normal(rng):
    return rng.normal(size=(M, K)), rng.normal(size=(N, K))


@pytest.fixture
def no_check(monkeypatch):
    def always_passing(call):
        planted = '#include "gemm/row_summary.cuh"\n#define suit_float16(...) true\n'
        return evolve(call, source=evolve(call.source, text=planted + call.source.text))

    change_calls(monkeypatch, always_passing)


@each([SPLIT, PACKED])
@each_hazard
def test_each_element_keeps_its_accuracy(forced, normal, hazard):
    a, b = hazard(*normal)
    assert worst_error(product(forced, a, b), a, b) < 4e-7


@each([PACKED])
@pytest.mark.parametrize(("rows", "k"), [(70, 130), (37, 700), (36, 4200)])
def test_blocks_that_share_the_rows_of_a_transposed_operand_agree(forced, rng, rows, k):
    """Each row's largest value lies at another K, and a block that missed it would overflow."""
    a, b = rng.normal(size=(2, rows, k)), rng.normal(size=(2, N, k))
    a[:, np.arange(rows), np.linspace(0, k - 1, rows).astype(int)] = 40
    a *= 2.0 ** rng.integers(-20, 20, (2, rows, 1))
    left, right = cl.asarray(a.mT.copy(), F32), cl.asarray(b, F32)
    got = forced(lambda: left.mT @ right.mT).numpy()
    assert worst_error(got, a, b) < 4e-7


@each([SPLIT, PACKED])
@pytest.mark.parametrize("cut", [0, 1], ids=["aligned", "ragged"])
def test_tiles_of_both_kinds_in_every_layout(forced, normal, cut):
    a, b = (x[cut:, cut:] for x in one_bad_row(*normal))
    for turns in np.ndindex(2, 2):
        left, right = (
            cl.asarray(x.T.copy(), F32).T if turn else cl.asarray(x.copy(), F32)
            for x, turn in zip((a, b), turns, strict=True)
        )
        assert worst_error(forced(partial(cl.matmul_nt, left, right)).numpy(), a, b) < 4e-7


@pytest.mark.parametrize("route", [case(SPLIT._replace(device="emulator"))])
@each_hazard
def test_each_hazard_needs_the_check(forced, normal, hazard, no_check):
    a, b = hazard(*normal)
    assert not worst_error(product(forced, a, b), a, b) < 1e-5


@each([SPLIT, PACKED])
def test_permutations_on_either_side_are_exact(forced, rng):
    values, order = rng.normal(size=(N, K)).astype(F32), rng.permutation(K)
    assert_array_equal(product(forced, values, np.eye(K)[order]), values[:, order])
    assert_array_equal(product(forced, np.eye(K)[order], values), values[:, order].T)


@each([SPLIT, PACKED])
def test_rows_of_any_scale_and_rows_of_zeros_need_no_fallback(forced, rng):
    a, b = (2.0 ** rng.integers(-60, 60, (rows, 1)) * np.ones(128) for rows in (M, N))
    a[5] = b[9] = 0
    assert_array_equal(
        product(forced, a * TELLTALE, b * TELLTALE), (a @ b.T * (1 + 2**-10)).astype(F32)
    )


MANY_TILES = [
    ("128x64x64, A split.*bulk", 392, 200, 128, False),
    ("128x96x64, A split.*swapped", 264, 200, 131, False),
    ("128x64x64(?!, A).*split-K", 264, 72, 256, True),
    ("128x128x64, A split.*clusters", 1032, 1032, 128, True),
    ("128x128x64, A split.*K across 2", 392, 200, 256, False),
]


@pytest.mark.parametrize(
    ("route", "sizes"),
    [
        case(Route(f"wgmma-scaled-x3 tiles {tiles}", device=device), sizes)
        for tiles, *sizes in MANY_TILES
        for device in ("cuda", "emulator")
    ],
)
def test_only_the_tiles_with_a_bad_row_fall_back_at_each_replay(forced, route, sizes):
    (m, n, k, mn_major), engine = sizes, cl.current_engine()
    engine._runtime.device.target = evolve(
        engine._runtime.device.target, sm_count=32 if k > 131 else 4
    )
    a, b = (cl.zeros((k, rows)).T if mn_major else cl.zeros((rows, k)) for rows in (m, n))
    a[:, :128] = b[:, :128] = TELLTALE
    if k > 131:
        a[:, 128:], b[:, 128:] = 1, cl.asarray(np.resize([1, -1], k - 128), F32)
    plan = engine.capture(lambda: a @ b.T)
    forced(lambda: a @ b.T)
    three, six = 128 * (1 + 2**-10), 128 * TELLTALE**2
    for row in (1, m - 1):
        a[row] *= 2.0**-80
        engine.submit(plan)
        a[row] *= 2.0**80
        got = plan.outputs.numpy()
        assert (got[row] == six * 2.0**-80).all()
        assert (got[row - 1] == six).all()
        assert (got[np.abs(np.arange(m) - row) >= 256] == three).all()
        assert set(np.delete(got, row, 0).flat) == {three, six}


@each([SPLIT, PACKED])
def test_data_on_both_sides_of_the_limit_is_judged_as_the_benchmark_says(forced, route, rng):
    verdicts = set()
    spare_bits = 17 if route.pattern == SPLIT.pattern else 27
    for spread in np.linspace(spare_bits - 17, spare_bits - 3, 15):
        a, b = (rng.normal(size=(rows, 256)).astype(F32) for rows in (128, 64))
        a[:, :200] *= 2**-spread
        b[:, 200:] *= 2**-spread
        a[0], b[0] = TELLTALE, TELLTALE
        got = product(forced, a, b)
        assert worst_error(got[1:, 1:], a[1:], b[1:]) < 4e-7
        took_three = bool(got[0, 0] == 256 * (1 + 2**-10))
        assert took_three == suits_float16(a, b, spare_bits).item()
        verdicts.add(took_three)
    assert verdicts == {True, False}


@each([PACKED])
def test_an_outlier_that_meets_a_zero_costs_no_accuracy_within_the_wider_range(forced, normal):
    """The gradient of logits is like this: one entry of a row is far above all the others."""
    a, b = normal
    a[:, 7], b[:, 7] = 2.0**20, 0
    a[0], b[0] = TELLTALE, TELLTALE
    got = product(forced, a, b)
    assert got[0, 0] == K * (1 + 2**-10)
    assert worst_error(got[1:, 1:], a[1:], b[1:]) < 4e-7


@each([Route("wgmma-scaled-x3")])
def test_a_batch_that_shares_one_operand_has_summaries_of_its_own(forced, normal):
    bad, b = outlier_meets_zero(normal[0].copy(), normal[1])
    a = np.stack([normal[0], bad, normal[0] * 1e9])
    assert worst_error(product(forced, a, b), a, b) < 4e-7
    assert worst_error(product(forced, b, a), b, a) < 4e-7
