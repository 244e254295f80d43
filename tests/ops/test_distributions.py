"""Seeded statistical tests of the distributions against SciPy, at extreme parameters too.

The CPU's values are tested against the exact distributions. The kernels make the same attempts from
the same bits, so the emulator needs only a few values to show that they agree with the CPU. A GPU
draws many, and takes the statistical tests itself.
"""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

import cuelist as cl
from cuelist.ops.random import permutation, rejection
from cuelist.ops.random.permutation import LEAST_LENGTH, Permutation
from cuelist.ops.random.streams import Streams
from tests.support.checks import open_engine

LEAST_P_VALUE = 1e-6
TAILS = np.array([1e-5, 1e-4, 1e-3, 1e-2])
LEVELS = np.concatenate([TAILS, np.linspace(0.025, 0.975, 39), 1 - TAILS])

REAL_CASES = [
    ("uniform", (-3, 5), stats.uniform(-3, 8)),
    ("normal", (2, 3), stats.norm(2, 3)),
    ("lognormal", (1, 2), stats.lognorm(2, scale=np.e)),
    ("exponential", (1e-3,), stats.expon(scale=1e-3)),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    ("chisquare", (0.5,), stats.chi2(0.5)),
    ("standard_t", (0.1,), stats.t(0.1)),
    *[("gamma", (a, 3), stats.gamma(a, scale=3)) for a in (1e-5, 1e-3, 0.5, 1, 2.5, 100)],
    # At this shape the skewness is 2e-4, which no test of this size can tell from a normal's.
    ("gamma", (1e8, 1), stats.norm(1e8, 1e4)),
    *[
        ("beta", pair, stats.beta(*pair))
        for pair in [(1e-3, 1e-3), (1e-5, 3e-5), (0.5, 0.5), (1, 1), (0.01, 50), (2, 5), (3, 1e8)]
    ],
    ("beta", (1e8, 1e8), stats.norm(0.5, (8e8 + 4) ** -0.5)),
]
COUNT_CASES = [
    *[("poisson", (lam,), stats.poisson(lam)) for lam in (1e-3, 0.7, 9, 31.9, 32, 100.5, 1e5)],
    *[("poisson", (lam,), stats.norm(lam - 0.5, lam**0.5)) for lam in (1e12, 2.0**52)],
    *[
        ("binomial", pair, stats.binom(*pair))
        for pair in [(1, 0.3), (10, 0.9), (63, 0.5), (64, 0.5), (1000, 0.033), (10**6, 0.7)]
    ],
    *[("binomial", (2**40, mean / 2**40), stats.poisson(mean)) for mean in (0.01, 20, 50)],
    ("binomial", (2**40, 0.25), stats.norm(2**38 - 0.5, (3 * 2**36) ** 0.5)),
    ("binomial", (2**52, 2.0**-51 / 7), stats.poisson(2 / 7)),
    *[("geometric", (p,), stats.geom(p)) for p in (1e-12, 0.3)],
]


def labels(cases):
    return [f"{name}{parameters}" for name, parameters, _ in cases]


@pytest.fixture
def count(device):
    return 2_000_000 if device == "cuda" else 60_000


@pytest.fixture
def generator(engine):
    return cl.random.default_rng(28)


def assert_frequencies(observed, probabilities):
    """A chi-squared test. A class that is too rare for it is held to its binomial tails instead."""
    observed, probabilities = np.asarray(observed), np.asarray(probabilities)
    total = observed.sum()
    each = stats.binom(total, probabilities)
    assert np.minimum(each.cdf(observed), each.sf(observed - 1)).min() > LEAST_P_VALUE / len(
        observed
    )
    is_common = probabilities * total >= 20
    expected = probabilities[is_common] * total
    statistic = np.sum((observed[is_common] - expected) ** 2 / expected)
    assert stats.chi2.sf(statistic, is_common.sum()) > LEAST_P_VALUE


def assert_follows(values, exact):
    """Counts the values between quantiles of the exact distribution, out to its far tails."""
    if values.dtype.kind == "i":
        edges = bounds = np.unique(np.floor(exact.ppf(LEVELS)))
    else:
        # The values have been rounded. One that is at most an edge was below the midpoint between
        # that edge and the next float. Next to 1, that midpoint is not a float64.
        limits = np.finfo(values.dtype)
        least, most = exact.support()
        most = 1 - 1024 * limits.eps if most == 1 else limits.max / 2
        least = limits.tiny if least == 0 else -most
        edges = np.unique(np.clip(exact.ppf(LEVELS), least, most).astype(values.dtype))
        bounds = edges + np.abs(np.spacing(edges)).astype(np.float64) / 2
    assert not np.isnan(values).any()
    observed = np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1)
    assert_frequencies(observed, np.diff(exact.cdf(bounds), prepend=0, append=1).clip(0))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # SciPy's quantiles underflow
@pytest.mark.parametrize("dtype", [cl.float32, cl.float64], ids=str)
@pytest.mark.parametrize(("name", "parameters", "exact"), REAL_CASES, ids=labels(REAL_CASES))
def test_real_distributions(device, count, dtype, name, parameters, exact):
    with cl.Engine(device, default_float=dtype):
        values = getattr(cl.random.default_rng(28), name)(*parameters, size=count).numpy()
    assert values.dtype == dtype
    assert_follows(values, exact)


@pytest.mark.parametrize(("name", "parameters", "exact"), COUNT_CASES, ids=labels(COUNT_CASES))
def test_counting_distributions(generator, count, name, parameters, exact):
    values = getattr(generator, name)(*parameters, size=count).numpy()
    assert values.dtype == np.int64
    assert_follows(values, exact)
    if exact.std() > 1000:  # rounding would show in the last bits
        assert_frequencies(np.bincount(values % 8), [1 / 8] * 8)


def test_a_chance_near_one_keeps_its_few_failures(generator, count):
    failures = 2**40 - generator.binomial(2**40, 1 - 2.0**-38, count).numpy()
    assert_follows(failures, stats.poisson(4))


def test_the_ends_of_the_ranges_of_parameters(generator, count):
    assert int(generator.poisson(1e-8, count).sum()) <= 3
    assert generator.poisson(0, 3).tolist() == generator.gamma(0, 1, 3).tolist() == [0, 0, 0]
    assert generator.binomial([0, 7, 7, 2**53 - 1], [0.5, 0, 1, 1]).tolist() == [0, 0, 7, 2**53 - 1]
    assert generator.geometric([1, 1e-300]).tolist() == [1, 2**63 - 1]
    assert generator.gamma(1e300, 1e-300, 2).tolist() == [1, 1]
    assert generator.beta(1e308, 1e308, 2).tolist() == [0.5, 0.5]
    coins = generator.beta(1e-320, 3e-320, 20_000).numpy()
    assert_frequencies([np.sum(coins == 0), np.sum(coins != 0)], [0.75, 0.25])
    assert set(coins) == {0, 1}


def test_neighbours_and_successive_draws_are_independent(generator, count):
    first, second = (generator.gamma(2, 1, count).numpy() > stats.gamma(2).median() for _ in "12")
    classes = first[::2] + 2 * first[1::2] + 4 * second[::2] + 8 * second[1::2]
    assert_frequencies(np.bincount(classes), [1 / 16] * 16)


def test_the_streams_are_philox4x32():
    """The expected words are the known answer that its authors publish for a block of zeros."""
    low, high = Streams(0, 0, np.zeros(1, np.uint64)).block(0)
    assert (low[0], high[0]) == (0xE169C58D_6627E8D5, 0x9B00DBD8_BC57AC4C)


def draws_of_each_kernel(dtype):
    rng, size = cl.random.default_rng(3), (5, 7, 30)
    shapes = cl.asarray(np.array([1e-3, 0.3, 1, 1.5, 40, 1e8, 1e20], dtype))[:, None]
    yield rng.gamma(shapes, 2, size)
    yield rng.beta(shapes, shapes[1:6, None], size)
    yield from (rng.gamma(shape, 2, 999) for shape in (0.2, 3))
    yield from (rng.uniform(-1, 3, 999), rng.normal(9, 1, 999))
    yield from (rng.lognormal(1, 0.5, 999), rng.exponential(3, 999))
    if dtype == cl.float64:
        means = np.array([0, 1e-8, 3, 31, 33, 1e4, 1e12])[:, None]
        yield from (rng.poisson(means, size), rng.poisson(50, 999))
        trials = np.array([0, 5, 70, 1000, 2**40])[:, None, None]
        yield rng.binomial(
            trials, np.array([0, 1e-11, 0.04, 0.5, 0.6, 1 - 1e-11, 1])[:, None], size
        )
        yield from (rng.binomial(200, 0.7, 999), rng.integers(-5, 3 * 2**61, 999))
        yield from (rng.permutation(5000), rng.choice(2**63 - 1, 999, replace=False))


@pytest.mark.parametrize("device", ["emulator", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("dtype", [cl.float32, cl.float64], ids=str)
def test_the_kernels_draw_what_the_cpu_does(device, dtype, monkeypatch):
    """Rounding can decide an attempt, so a rare value may differ."""
    for module in (rejection, permutation):  # so that even in these small draws a thread loops
        monkeypatch.setattr(module, "items_per_thread", lambda *_: 3)
    with cl.Engine("cpu", default_float=dtype):
        expected = [x.numpy() for x in draws_of_each_kernel(dtype)]
    with open_engine(device, default_float=dtype):
        for number, (x, wanted) in enumerate(
            zip(draws_of_each_kernel(dtype), expected, strict=True)
        ):
            assert x.dtype == wanted.dtype
            if x.dtype == cl.int64:
                agrees = x.numpy() == wanted
            else:
                limits = np.finfo(dtype)
                agrees = np.isclose(x.numpy(), wanted, 1000 * limits.eps, limits.tiny)
            assert agrees.mean() >= 0.998, number


def test_every_short_permutation_is_as_likely(generator):
    orders = Counter(tuple(x.tolist()) for x in [generator.permutation(3) for _ in range(300)])
    assert len(orders) == 6
    assert_frequencies(list(orders.values()), [1 / 6] * 6)


@pytest.mark.parametrize("length", [LEAST_LENGTH, 65**2, 100_003])
def test_a_long_permutation_has_no_pattern(generator, length):
    orders = np.array([generator.permutation(length).numpy() for _ in range(400_000 // length)])
    assert (np.sort(orders) == np.arange(length)).all()
    places = np.arange(length) * 8 // length
    cells = np.bincount((places * 8 + places[orders]).ravel())
    shares = np.bincount(places) / length
    assert_frequencies(cells, np.outer(shares, shares).ravel())
    # Positions that share a digit of the network are the likeliest to stay related.
    for lag in (1, Permutation(length).side):
        steps = (orders[:, lag:] - orders[:, :-lag]) % length
        assert_frequencies(
            np.bincount(steps.ravel() % 509), np.bincount(np.arange(1, length) % 509) / (length - 1)
        )


@pytest.mark.parametrize("kind", [np.array, cl.asarray], ids=["array", "matrix"])
def test_choice_follows_its_probabilities(generator, count, kind):
    p = np.array([0, 0.5, 0, 1e-4, 0.2, 0.2999, 0])
    assert_frequencies(np.bincount(generator.choice(7, count, p=kind(p)).numpy(), minlength=7), p)
    drawn = generator.choice(kind([5, 6, 7]), count).numpy()
    assert_frequencies(np.bincount(drawn - 5), [1 / 3] * 3)


def test_choice_without_replacement_draws_among_the_rest(engine, generator):
    p = np.array([0.6, 0.3, 0, 0.1])
    draw = cl.jit(lambda p: generator.choice(4, 2, replace=False, p=p))
    on_device = cl.asarray(p)
    first, second = np.array([draw(on_device).numpy() for _ in range(400)]).T
    exact = p[:, None] * p / (1 - p[:, None]) * (1 - np.eye(4))
    assert_frequencies(np.bincount(4 * first + second, minlength=16), exact.ravel())


@pytest.mark.parametrize("method", ["svd", "cholesky"])
@pytest.mark.parametrize("kind", [np.array, cl.asarray], ids=["array", "matrix"])
def test_multivariate_normal(generator, count, kind, method):
    mean, cov = np.array([1.0, -2, 3]), np.array([[4, 1.9, 0], [1.9, 1, 0.1], [0, 0.1, 9]])
    values = generator.multivariate_normal(kind(mean), kind(cov), count, method=method).numpy()
    whitened = np.linalg.solve(np.linalg.cholesky(cov), (values - mean).T)
    assert_follows(np.sum(whitened**2, axis=0), stats.chi2(3))
    assert_follows(np.sum(whitened, axis=0), stats.norm(0, 3**0.5))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("scale", [1e-4, 1])
def test_each_share_of_a_dirichlet_vector_is_beta(generator, count, scale):
    shares = generator.dirichlet(scale * np.array([1.0, 0, 2, 5]), count // 4).numpy()
    np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-12)
    assert not shares[:, 1].any()
    assert_follows(shares[:, 2], stats.beta(2 * scale, 6 * scale))
