"""Dask draws its chunks with `cl.random`, in the types that NumPy would give."""

import dask
import dask.array as da
import numpy as np
import pytest

from cuelist._dask.chunk import Chunk

pytestmark = pytest.mark.usefixtures("engine")


@pytest.fixture(params=["default_rng", "RandomState"])
def rng(request):
    with dask.config.set({"array.backend": "cuelist", "scheduler": "synchronous"}):
        yield getattr(da.random, request.param)(0)


@pytest.mark.parametrize(
    ("name", "parameters", "mean", "dtype"),
    [
        ("gamma", (np.full(8000, 2.0), 3), 6, np.float64),
        ("standard_gamma", (2,), 2, np.float64),
        ("standard_exponential", (), 1, np.float64),
        ("beta", (1, 3), 0.25, np.float64),
        ("poisson", (50,), 50, np.int64),
        ("binomial", (10, 0.3), 3, np.int64),
        ("choice", (9,), 4, np.int64),
    ],
)
def test_each_chunk_has_a_stream_of_its_own(rng, name, parameters, mean, dtype):
    drawn = getattr(rng, name)(*parameters, size=8000, chunks=4000)
    assert type(drawn.blocks[0].compute()) is Chunk
    values = drawn.to_backend("numpy").compute()
    assert drawn.dtype == values.dtype == dtype
    assert values.mean() == pytest.approx(mean, 0.05)
    assert abs(np.corrcoef(values.reshape(2, -1))[0, 1]) < 0.1


def test_choice_with_probabilities(rng):
    drawn = rng.choice(3, size=10, p=np.array([0, 0, 1.0]), chunks=5)
    assert drawn.to_backend("numpy").compute().tolist() == [2] * 10


def test_a_sample_has_the_kind_of_chunks_that_its_population_has(rng):
    for population, kind in ((np.array(["a", "b"]), np.ndarray), (da.arange(2), Chunk)):
        drawn = rng.choice(population, size=60, chunks=30)
        assert type(drawn._meta) is type(drawn.compute()) is kind
        assert len(set(drawn.compute().tolist())) == 2


def test_permutation(rng):
    order = rng.permutation(20).to_backend("numpy").compute().tolist()
    assert order != sorted(order) == list(range(20))
