"""`cl.random`'s generators, which take and refuse what NumPy's do."""

import copy

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import raises

pytestmark = pytest.mark.usefixtures("engine")

KINDS = pytest.mark.parametrize("kind", [list, np.array, cl.asarray], ids=lambda f: f.__name__)
COUNT = 20_000


@pytest.fixture
def generator(engine):
    return cl.random.default_rng(0)


@KINDS
def test_each_element_of_a_parameter_gets_a_draw_of_its_own(generator, kind):
    zeros = kind([0] * 50)
    for values in (
        generator.normal(zeros),
        generator.uniform(zeros),
        generator.integers(zeros, 2**40),
    ):
        assert type(values) is cl.Matrix and len(set(values.tolist())) == 50


@KINDS
def test_parameters_broadcast_to_the_size(generator, kind):
    normal = generator.normal(kind([[-5.0], [9.0]]), kind([1.0, 3.0]), (COUNT, 2, 2)).numpy()
    np.testing.assert_allclose(normal.mean(0), [[-5, -5], [9, 9]], atol=0.1)
    np.testing.assert_allclose(normal.std(0), [[1, 3], [1, 3]], rtol=0.03)
    uniform = generator.uniform(kind([-1.0, 2.0]), 4, (COUNT, 2)).numpy()
    np.testing.assert_allclose([uniform.min(0), uniform.max(0)], [[-1, 2], [4, 4]], atol=0.01)
    whole = generator.integers(kind([-3, 1]), kind([0, 2]), (500, 2), cl.int8, endpoint=True)
    assert whole.dtype == cl.int8
    assert [set(column) for column in whole.T.tolist()] == [{-3, -2, -1, 0}, {1, 2}]


def test_vast_ranges_are_even(generator):
    for low, high in ((0, 3 * 2**62), (0, 2**64), (2**63, 2**64)):
        values = generator.integers(np.array([low], np.uint64), high, COUNT, cl.uint64).numpy()
        for parts in ((values - low) // ((high - low) // 3 + 1), values % 3):
            np.testing.assert_allclose(np.bincount(parts.astype(int)), COUNT / 3, rtol=0.05)


def test_rounding_never_reaches_the_upper_bound(generator):
    assert generator.uniform(2.0**24, 2.0**24 + 2, 100).tolist() == [2**24] * 100


def test_types_and_shapes(generator):
    assert (generator.random().shape, generator.random().dtype) == ((), cl.float32)
    assert generator.normal([0.5], np.float64(2)).dtype == cl.float32
    assert generator.normal(np.zeros(2)).dtype == cl.float64
    assert generator.standard_normal(2, cl.float16).dtype == cl.float16
    assert generator.integers(1e6, size=(2, 0)).dtype == cl.int64
    assert set(generator.integers(2, size=99, dtype=bool).tolist()) == {False, True}


@pytest.mark.parametrize("method", ["random", "standard_normal"])
def test_out_is_filled_and_returned(method):
    expected = getattr(cl.random.default_rng(1), method)(3, cl.float64).tolist()
    for out in (cl.zeros((3, 2), cl.float64)[:, 1], np.zeros(3)):
        assert getattr(cl.random.default_rng(1), method)(out=out) is out
        assert out.tolist() == expected


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        ("normal(0, -1)", cl.ArgumentError),
        ("normal(0, [1, -1])", cl.ArgumentError),
        ("normal([0, 0, 0], 1, 1)", cl.ShapeError),
        ("normal([0, 0, 0], [1, 1])", cl.ShapeError),
        ("normal(None)", cl.DTypeError),
        ("uniform(1, 0)", cl.ArgumentError),
        ("uniform(0, np.inf)", cl.ArgumentError),
        ("uniform(np.nan)", cl.ArgumentError),
        ("integers(0)", cl.ArgumentError),
        ("integers([0, 3], 3)", cl.ArgumentError),
        ("integers([-1], 3, dtype='u1')", cl.ArgumentError),
        ("integers(0, [257], dtype='u1')", cl.ArgumentError),
        ("integers(0, 256, dtype='u1', endpoint=True)", cl.ArgumentError),
        ("integers(2.5)", cl.DTypeError),
        ("integers(3, dtype=float)", cl.DTypeError),
        ("random(dtype=int)", cl.DTypeError),
        ("random(2, out=cl.zeros(3))", cl.ShapeError),
        ("random(dtype='f8', out=cl.zeros(3))", cl.DTypeError),
    ],
)
def test_a_bad_argument_is_refused_and_draws_nothing(generator, call, kind):
    with pytest.raises(kind):
        eval(f"generator.{call}")
    assert generator.random(2).tolist() == cl.random.default_rng(0).random(2).tolist()


@pytest.mark.parametrize("method", ["normal", "uniform", "integers"])
def test_a_bad_value_on_the_device_is_raised_by_a_replay(engine, generator, method):
    second = cl.asarray([1, 2])
    plan = engine.capture(lambda: getattr(generator, method)(0, second))
    engine.wait(engine.submit(plan))
    second[1] = -1
    with raises(cl.ArgumentError, method):
        engine.wait(engine.submit(plan))


def test_replays_draw_what_plain_calls_would(engine, generator):
    twin = copy.deepcopy(generator)
    plan = engine.capture(lambda: (generator.random(3), cl.random.default_rng(5).random(3)))
    for _ in range(2):
        engine.submit(plan)
        assert plan.outputs[0].tolist() == twin.random(3).tolist()
        assert plan.outputs[1].tolist() == cl.random.default_rng(5).random(3).tolist()


def test_seeds(generator):
    assert cl.random.default_rng(generator) is generator
    draws = [cl.random.default_rng(seed).random(4).tolist() for seed in (None, None, 1, [1, 2])]
    assert len(set(map(tuple, draws))) == 4
    with raises(cl.ArgumentError, "seed"):
        cl.random.default_rng(-1)
