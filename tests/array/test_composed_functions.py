"""Functions of several steps, on the inputs that a random test is unlikely to draw."""

import numpy as np
import pytest

import cuelist as cl
from cuelist import linalg
from tests.support.checks import assert_same, assert_works, raises

HALVES = pytest.mark.parametrize("dtype", [cl.float16, cl.bfloat16], ids=str)


@pytest.mark.parametrize(("count", "dtype"), [(21, "float32"), (21, "int64"), (5001, "float32")])
def test_a_line_is_fitted_over_calendar_years(engine, count, dtype):
    years = 2000 + np.arange(count) % 21
    design = cl.asarray(np.stack([years, np.ones(count)], 1).astype(dtype))
    heights = cl.asarray((3 * years - 5993).astype(dtype))
    solution, residuals, rank, _ = linalg.lstsq(design, heights)
    assert (solution.dtype, int(rank), residuals.shape) == (cl.float32, 2, (1,))
    assert solution.tolist() == [3, -5993]
    expected = np.linalg.pinv(design.numpy().astype(float))
    np.testing.assert_allclose(linalg.pinv(design).numpy(), expected, 2**-23, 1e-9)


def test_the_cutoff_of_pinv_does_not_grow_with_the_rows(engine):
    x = cl.eye(1000, 2, cl.float64) * cl.asarray([1, 1e-14], cl.float64)
    assert float(linalg.pinv(x)[1, 1]) == pytest.approx(1e14)


@pytest.mark.parametrize("dtype", [cl.bfloat16, cl.float16, cl.int8], ids=str)
def test_a_narrow_identity_has_full_rank(engine, dtype):
    assert int(linalg.matrix_rank(cl.eye(128, dtype=dtype))) == 128
    assert int(linalg.matrix_rank(cl.ones((128, 128), dtype))) == 1


def test_the_rank_of_integers_is_found_in_float64(engine):
    assert int(linalg.matrix_rank(cl.asarray([[2**26, 2**26], [2**26, 2**26 + 1]]))) == 2


def test_a_number_is_an_array_to_dot_and_its_kin(engine):
    x = cl.asarray([200], cl.uint8)
    for product in (cl.dot(x, 2), cl.dot(2, x), cl.outer(x, 2)[0], cl.tensordot(x, 2, 0)):
        assert_same(product, [400], cl.int64)
    assert_same(cl.einsum("i,", x, 2), [400], cl.int64)
    assert_same(cl.dot(cl.ones(1, cl.float16), 0.5), [0.5], cl.float16)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("cl.einsum('i,i,i', h([300]), h([300]), h([2**-10]))", 90000 / 1024),
        ("cl.einsum('i,j->', h([2**15] * 4), h([0.25]))", 2**15),
        ("cl.dot([100000], h([0.5]))", 50000),
        ("cl.matmul([100000], h([0.5]))", 50000),
        ("cl.matmul(h([[1, -1]]), [4097, 4096], out=h([0]))", [1]),
        ("cl.outer([100000], h([0.5]))", [[50000]]),
        ("cl.vecdot([100000], h([0.5]))", 50000),
        ("cl.tensordot([100000], h([0.5]), 1)", 50000),
        ("cl.cross(h([0, 256, 256]), h([0, 256, 258]))", [512, 0, 0]),
        ("cl.cross(h([0, 129, 130]), h([0, 128, 129]))", [1, 0, 0]),
        ("cl.diff(h([2**15]), prepend=2**16 + 1024)", [-(2**15) - 1024]),
        ("cl.diff(h([-(2**11), 0.5, 2**11]), 2)", [-1]),
        ("linalg.solve(h([[4]]), [100000])", [25000]),
        ("linalg.lstsq(h([[4]]), [100000])[0]", [25000]),
        ("linalg.pinv(h([[2**15, 2**15], [2**15, 2**15]]))", [[2**-17] * 2] * 2),
        ("linalg.matrix_power(h([[0, 512, 0], [0, 0, 512], [0, 0, 0]]), 3)", [[0] * 3] * 3),
        ("cl.layer_norm([100000, 100002], h([1, 1]), None, 0)", [-1, 1]),
    ],
)
@HALVES
def test_only_the_result_is_rounded_to_16_bits(engine, line, expected, dtype):
    names = {"cl": cl, "linalg": linalg, "h": lambda values: cl.asarray(values, dtype)}
    assert_same(eval(line, names), np.asarray(expected, float).astype(dtype))


@pytest.mark.parametrize(
    "line",
    [
        "xp.ravel(x[:, 0])",
        "x[::-1, 0].ravel()",
        "xp.ravel(x[1:])",
        "xp.einsum('ij->j', x[:1])",
        "xp.einsum('ij->ji', x)",
        "xp.einsum('ii->i', x)",
        "xp.einsum('ij->', x[:1, :1])",
        "xp.diff(x, n=0, prepend=0)",
        "xp.linalg.matrix_power(x, 1)",
        "xp.unstack(x[0])[1]",
        "xp.tril(x[1])",
        "xp.triu(x[1], 1)",
    ],
)
def test_a_write_to_a_result_reaches_the_source_only_if_it_does_in_numpy(engine, line):
    outcomes = []
    for xp in (np, cl):
        x = xp.arange(9).reshape(3, 3)
        result = eval(line, {"xp": xp, "x": x})
        result += 1
        outcomes.append((x.tolist(), result.tolist()))
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("function", [cl.sort, cl.argsort, cl.cumsum])
def test_a_result_along_the_first_axis_is_written_through_its_ravel(engine, function):
    result = function(cl.ones((300, 2)), axis=0)
    result.ravel()[:] = 7
    assert result.tolist() == [[7, 7]] * 300


@pytest.mark.parametrize(
    ("call", "good", "bad", "mention"),
    [
        (lambda x: cl.histogram([1.0, 2.0], x)[0], [0, 1.5, 3], [0, 3, 1.5], "must not decrease"),
        (lambda x: cl.histogram(x, 2)[0], [1, 2], [1, np.nan], "not all finite"),
        (lambda x: cl.histogram(x, 2)[0], [1, 2], [1, np.inf], "not all finite"),
        (lambda x: cl.histogram(x, 2)[0], [1, 2], [1e10, 1e10], "too narrow"),
        (lambda q: cl.quantile([1.0, 1.0], q), [0, 1], [0, 1.5], "from 0 to 1"),
    ],
)
@pytest.mark.parametrize("is_captured", [False, True])
def test_bad_values_on_the_device_are_refused(engine, call, good, bad, mention, is_captured):
    x = cl.asarray(good, cl.float32)
    plan = engine.capture(lambda: call(x)) if is_captured else None

    def run():
        engine.submit(plan)
        return (plan.outputs if is_captured else call(x)).tolist()

    assert run() == [1, 1]
    x[...] = bad
    with raises(cl.ArgumentError, mention):
        run()
    assert_works(engine)


def test_integer_weights_are_summed_exactly(engine):
    weights = cl.asarray([2**24 + 1, -(2**24)])
    assert_same(cl.histogram([0, 0], 1, weights=weights)[0], [1], cl.int64)
    assert_same(cl.bincount([0, 0], weights), [1], cl.float32)


def test_large_integers_are_not_rounded_before_they_are_compared(engine):
    assert float(cl.median([-(2**30), 2**30 + 2])) == 1
    assert int(cl.quantile([0, 2**60 + 1], 1)) == 2**60 + 1
    assert cl.histogram([2**60, 2**60 + 1], [0, 2**60 + 1, 2**61])[0].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("call", "mention"),
    [
        (lambda x: cl.pad(x, 1, "edge", constant_values=1), "constant_values"),
        (lambda x: cl.einsum("ij->ji", x, precision="best"), "best"),
        (lambda x: cl.einsum("ij->ji", x, optimize="best"), "optimize"),
        (lambda x: cl.sort(x, stable="yes"), "stable"),
        (lambda x: linalg.svd(x, "thin", compute_uv=False), "full_matrices"),
    ],
)
def test_a_keyword_that_cannot_be_followed_is_refused(engine, call, mention):
    with raises(cl.ArgumentError, mention):
        call(cl.eye(2))


@pytest.mark.parametrize(
    ("call", "error", "mention"),
    [
        (lambda: cl.where([True], 1), cl.ArgumentError, "both x and y"),
        (lambda: cl.pad(cl.zeros((2, 0)), 1, "wrap"), cl.ShapeError, "Axis 1 is empty"),
        (lambda: cl.histogram([1.0, 2.0], "auto"), cl.ArgumentError, "histogram_bin_edges"),
    ],
)
def test_a_refusal_names_its_cause(engine, call, error, mention):
    with raises(error, mention):
        call()


def test_pad_reads_its_constants_on_the_device(engine):
    x, ends = cl.zeros(1), cl.asarray([1.0, 2.0])
    forms = [lambda: ends[1], lambda: ends, lambda: (7, ends[0])]
    plan = engine.capture(lambda: [cl.pad(x, 1, constant_values=form()) for form in forms])
    ends *= 2
    engine.submit(plan)
    assert [y.tolist() for y in plan.outputs] == [[4, 0, 4], [2, 0, 4], [7, 0, 2]]
    assert cl.grad(lambda c: cl.pad(x, (2, 3), constant_values=c).sum())(ends).tolist() == [2, 3]


@pytest.mark.parametrize("p", [None, 1])
def test_a_singular_matrix_has_an_infinite_condition_number(engine, p):
    batch = [np.diag([2.0, 0.0]), np.zeros((2, 2)), np.diag([4.0, 1.0])]
    assert linalg.cond(np.stack(batch), p).tolist() == pytest.approx([np.inf, np.inf, 4])


def test_multi_dot_takes_the_cheap_order(engine):
    # The other order would make a matrix of 2**40 elements.
    column, out = cl.ones((2**20, 1)), cl.zeros((2**20, 1))
    assert linalg.multi_dot([column, column.T, column], out=out) is out
    assert bool((out == 2**20).all())
    assert bool((linalg.multi_dot([column.T, column, column.T]) == 2**20).all())
