"""`cl.random`'s generators, which take and refuse what NumPy's do."""

import copy
import pickle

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
        generator.lognormal(zeros),
        generator.laplace(zeros),
        generator.exponential(kind([2] * 50)),
        generator.gamma(kind([2] * 50)),
        generator.beta(1, kind([2] * 50)),
        generator.chisquare(kind([2] * 50)),
        generator.standard_t(kind([2] * 50)),
        generator.poisson(kind([10**15] * 50)),
        generator.binomial(kind([10**15] * 50), 0.5),
        generator.geometric(kind([1e-12] * 50)),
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


@pytest.mark.parametrize("method", ["random", "standard_normal", "standard_exponential"])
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
        ("lognormal(0, -1)", cl.ArgumentError),
        ("exponential([-1])", cl.ArgumentError),
        ("laplace(0, -1)", cl.ArgumentError),
        ("standard_exponential(method='zig')", cl.ArgumentError),
        ("gamma(np.nan)", cl.ArgumentError),
        ("gamma(cl.ones(2), -1)", cl.ArgumentError),
        ("standard_gamma([1, 2], out=cl.zeros(3))", cl.ShapeError),
        ("beta(1, 0)", cl.ArgumentError),
        ("chisquare(0)", cl.ArgumentError),
        ("standard_t(-1)", cl.ArgumentError),
        ("poisson([1, 1e16])", cl.ArgumentError),
        ("poisson(1j)", cl.ArgumentError),
        ("binomial(2.5, 0.5)", cl.ArgumentError),
        ("binomial(2**53, 0.5)", cl.ArgumentError),
        ("binomial(5, 1.1)", cl.ArgumentError),
        ("geometric(0)", cl.ArgumentError),
        ("dirichlet([0, 0])", cl.ArgumentError),
        ("multivariate_normal([0, 0], np.eye(3))", cl.ShapeError),
        ("multivariate_normal([0], [[-1]], check_valid='raise')", cl.ArgumentError),
        ("multivariate_normal([0], [[0]], method='cholesky')", cl.LinAlgError),
        ("choice(0)", cl.ArgumentError),
        ("choice(2.5)", cl.ArgumentError),
        ("choice(3, 4, replace=False)", cl.ArgumentError),
        ("choice(2, p=[1])", cl.ShapeError),
        ("choice(2, p=[0.5, 0.6])", cl.ArgumentError),
        ("choice(2, p=[-1, 2])", cl.ArgumentError),
        ("choice(2, 2, replace=False, p=[0, 1])", cl.ArgumentError),
        ("choice(['a', 'b'])", cl.DTypeError),
        ("permutation(3, axis=1)", cl.ArgumentError),
        ("shuffle((1, 2))", cl.DTypeError),
        ("shuffle(cl.broadcast_to(cl.ones(1), 3))", cl.ArgumentError),
        ("spawn(-1)", cl.ArgumentError),
        ("random(dtype=int)", cl.DTypeError),
        ("random(2, out=cl.zeros(3))", cl.ShapeError),
        ("random(dtype='f8', out=cl.zeros(3))", cl.DTypeError),
    ],
)
def test_a_bad_argument_is_refused_and_draws_nothing(generator, call, kind):
    with pytest.raises(kind):
        eval(f"generator.{call}")
    assert generator.random(2).tolist() == cl.random.default_rng(0).random(2).tolist()


@pytest.mark.parametrize(
    "call",
    [
        *("normal(0, x)", "uniform(0, x)", "integers(0, x)", "lognormal(0, x)", "exponential(x)"),
        *("laplace(0, x)", "gamma(x)", "beta(2, x)", "chisquare(x)", "standard_t(x)", "poisson(x)"),
        *("binomial(x, 0.5)", "geometric(x)", "dirichlet(x)", "choice(2, 3, p=x / 2)"),
        *("choice(2, replace=False, p=x / 2)", "multivariate_normal(x, cl.diag(x))"),
    ],
)
def test_a_bad_value_on_the_device_is_raised_by_a_replay(engine, generator, call):
    names = {"generator": generator, "cl": cl, "x": cl.asarray([1, 1])}
    plan = engine.capture(eval(f"lambda: generator.{call}", names))
    engine.wait(engine.submit(plan))
    names["x"][1] = -1
    with raises(cl.ArgumentError, call.partition("(")[0]):
        engine.wait(engine.submit(plan))
    with pytest.raises(cl.ArgumentError):
        plan.outputs.numpy()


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


@pytest.mark.parametrize(
    "call",
    [
        *("uniform(x, 7, 9)", "normal(1, x, 9)", "lognormal(1, x, 9)", "exponential(x, 9)"),
        *("gamma(x, x, 9)", "poisson(x, 9)"),
    ],
)
def test_a_parameter_gives_the_same_values_as_a_number_and_as_a_matrix(call):
    number, matrix = (
        eval(f"cl.random.default_rng(1).{call}", {"cl": cl, "x": x}).tolist()
        for x in (2.5, cl.asarray(2.5))
    )
    assert number == matrix


@pytest.mark.parametrize(
    "call",
    [
        *("gamma([1, 2], [[1], [2], [3]])", "standard_gamma([1, 2], (0, 2))", "beta(1, 2)"),
        *("poisson([])", "binomial(3, 0.5, ())", "geometric(0.5)", "standard_t(3, 2)"),
        *("choice(5)", "choice(0, 0)", "choice([], (0, 2))", "choice(9, (2, 3), False)"),
        *("choice(5000, 0, False)", "choice(2, 0, False, [0.5, 0.5])", "choice(2, p=[0.5, 0.5])"),
        *("choice(table)", "choice(table, (4, 5), axis=1)", "choice(table, 2, False, axis=-1)"),
        *("permutation(0)", "permutation(table, 1)", "permutation(range(3))"),
        *("dirichlet([1, 2])", "dirichlet([1, 2], (3, 0))", "multivariate_normal([0], [[1]])"),
        "multivariate_normal([0, 1], np.ones((2, 2)), (3, 4))",
    ],
)
def test_shapes_and_kinds_of_type_are_numpys(generator, call):
    got, expected = (
        eval(f"rng.{call}", {"rng": rng, "np": np, "table": np.ones((2, 3))})
        for rng in (generator, np.random.default_rng(0))
    )
    got, expected = got.numpy(), np.asarray(expected)
    assert (got.shape, got.dtype.kind) == (expected.shape, expected.dtype.kind)


def test_standard_gamma_takes_a_type_and_out(generator):
    out = cl.zeros(COUNT, cl.float16)
    assert generator.standard_gamma(3, out=out) is out
    assert out.numpy().mean(dtype=float) == pytest.approx(3, 0.03)
    assert generator.standard_gamma(3, dtype=cl.float64).dtype == cl.float64


def test_a_covariance_that_is_none_warns_unless_told_not_to(generator):
    for cov in ([[1, 2], [2, 1]], [[1, 0.5], [0, 1]]):
        with pytest.warns(RuntimeWarning, match="semidefinite"):
            generator.multivariate_normal([0, 0], cov)
        generator.multivariate_normal([0, 0], cl.asarray(cov), check_valid="ignore").numpy()


def test_a_singular_covariance_is_valid_despite_rounding(generator):
    direction = np.array([0.1, 70, 3.3], np.float32)
    for cov in (np.outer(direction, direction), cl.outer(direction, direction)):
        x = generator.multivariate_normal([0, 0, 0], cov, 50, check_valid="raise").numpy()
        np.testing.assert_allclose(x, x[:, 1:2] / 70 * direction, atol=0.3)


@pytest.mark.parametrize("kind", [np.array, cl.asarray], ids=["array", "matrix"])
def test_shuffle_moves_whole_slices_in_place(generator, kind):
    table = np.arange(120).reshape(3, 40)
    x = kind(table.copy())
    assert generator.shuffle(x[:, ::2], axis=1) is None
    x = np.asarray(x)
    assert (x[:, 1::2] == table[:, 1::2]).all() and (x != table).any()
    assert (x[:, np.argsort(x[0])] == table).all()


def test_shuffle_takes_a_list_of_anything(generator):
    generator.shuffle(letters := list("abcdefghijklmnop"))
    assert letters != sorted(letters) == list("abcdefghijklmnop")


def draws_from(rng):
    """One draw by each kind of operation, as a vector."""
    parts = rng.normal(size=2), rng.gamma(2, size=2), rng.choice(10**6, 2, replace=False)
    return cl.concat(parts)


@pytest.mark.parametrize("source", ["generator", "module", "spawned"])
def test_calls_of_jit_and_turns_of_a_loop_draw_what_plain_calls_would(source):
    def seeded():
        cl.random.seed(9)
        rng = cl.random if source == "module" else cl.random.default_rng(9)
        return lambda: draws_from(rng.spawn(2)[1] if source == "spawned" else rng)

    draw = seeded()
    plain = [draw().tolist() for _ in range(3)]
    assert len({value for values in plain for value in values}) == 18
    draw = cl.jit(seeded())
    assert [draw().tolist() for _ in range(3)] == plain
    draw = seeded()
    (_, last), _ = cl.while_loop(
        lambda turn, _: turn < 3,
        lambda turn, _: (turn + 1, draw()),
        (cl.asarray(0), cl.zeros(6)),
        max_steps=9,
    )
    assert last.tolist() == plain[-1]


def test_jit_draws_from_the_generator_that_it_is_given():
    draw = cl.jit(lambda rng: rng.random(2))
    first, second, twin = (cl.random.default_rng(seed) for seed in (1, 2, 2))
    draw(first)
    assert [draw(second).tolist() for _ in "12"] == [twin.random(2).tolist() for _ in "12"]


def test_seed_restarts_the_engines_stream_for_earlier_plans_too(engine, device):
    plan = engine.capture(lambda: cl.random.rand(3))
    with cl.Engine(device, seed=2**64 - 1):
        expected = cl.rand(3).tolist()
    for _ in range(2):
        cl.random.seed(2**64 - 1)
        engine.submit(plan)
        assert plan.outputs.tolist() == expected


@pytest.mark.parametrize(("seed", "distinct"), [(3, 1), ([3, 4], 1), (None, 3)])
def test_a_function_that_seeds_repeats_only_with_a_seed(seed, distinct):
    @cl.jit
    def draw():
        cl.random.seed(seed)
        return cl.random.rand(2), cl.random.default_rng(seed).random(2)

    for draws in zip(*[draw() for _ in range(3)], strict=True):
        assert len({tuple(x.tolist()) for x in draws}) == distinct


def test_a_generator_of_another_engine_is_refused_in_a_capture(device, generator):
    with cl.Engine(device) as other, raises(cl.StateError, "another engine"):
        other.capture(lambda: cl.asarray(generator.random(3), engine=other))


def test_a_pickle_goes_on_where_the_generator_was(generator):
    for rng in (generator, generator.spawn(1)[0], cl.random.RandomState(1)):
        rng.random(2)
        loaded = pickle.loads(pickle.dumps(rng))
        assert type(loaded) is type(rng)
        assert draws_from(loaded).tolist() == draws_from(rng).tolist()


def test_spawned_streams_are_uncorrelated(generator):
    family = [generator, *generator.spawn(2), *generator.spawn(1)]
    family += family[1].spawn(2)
    correlations = np.corrcoef([rng.random(COUNT).numpy() for rng in family])
    np.testing.assert_allclose(correlations, np.eye(6), atol=5 / COUNT**0.5)


def test_the_old_uniform_takes_its_bounds_in_either_order():
    for high in (2, cl.asarray(2)):
        values = cl.random.uniform(3, high, 1000).numpy()
        assert values.dtype == cl.float32 and 2 <= values.min() < 2.1 and 2.9 < values.max() < 3
    with raises(cl.ArgumentError, "uniform"):
        cl.random.uniform(1, np.nan)


def test_a_missing_distribution_says_so(generator):
    for owner in (cl.random, generator):
        with pytest.raises(AttributeError, match="does not have NumPy's zipf"):
            _ = owner.zipf
