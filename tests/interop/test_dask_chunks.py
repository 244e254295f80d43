"""NumPy's functions on one chunk, as a function given to `map_blocks` calls them."""

import dask.array as da
import numpy as np
import pytest

import cuelist as cl
from cuelist._dask.backend import Backend
from cuelist._dask.chunk import Chunk, as_chunk

ON_THE_DEVICE = """
np.clip(a, 2, 5.1), np.clip(a, b, None), a.clip(max=b), np.outer(a, b), a.dot(b.T)
np.take(a, [1, 2]), a.take([1, 2], 1), a.reshape(4, 3), a.flatten(), a.conj(), np.around(a, 1)
a.sum(), a.sum(0, float), a.prod(0), a.cumsum(), np.cumprod(a, 1), a.trace(), a.std(ddof=1)
np.fmax(a, b), np.fmin(b, a), np.fmax(b, 2.5), np.rint(b), np.exp2(a), np.radians(b), np.degrees(a)
np.nanmax(b, 1), np.nanmin(b, 0), np.nanargmin(b, 1), np.nancumprod(b), np.nan_to_num(b)
np.linalg.norm(a), np.nanmax(a)
""".strip().splitlines()
ON_THE_HOST = [
    'np.reshape(a, (4, 3), "F")',
    'a.reshape(4, 3, order="F")',
    'a.ravel(order="F")',
    'a.flatten("F")',
    "a.var(0, None, None, 1)",
    "a.max(0, initial=9)",
    "np.sum(a, 0, where=a > 2)",
    "np.array(a, ndmin=3, like=a)",
]


@pytest.fixture(params=["int64", "uint16", "float64"])
def arrays(request, rng):
    a, b = rng.uniform(0, 9, (2, 3, 4))
    b[:, 0] = b[1, 2] = np.nan
    return {"a": a.astype(request.param), "b": b.astype(np.float32)}


def on_chunks(line, arrays):
    return eval(line, {"np": np} | {name: as_chunk(x) for name, x in arrays.items()})


def assert_equals(got, expected):
    assert isinstance(got, Chunk)
    bound = 1e-5 if expected.dtype == np.float32 else 1e-12
    np.testing.assert_allclose(got.numpy(), expected, rtol=bound, strict=True)


@pytest.mark.usefixtures("engine")
@pytest.mark.filterwarnings("ignore:All-NaN slice")
@pytest.mark.parametrize("line", ON_THE_DEVICE, ids=lambda line: line[:20])
def test_values_and_types_are_numpys(arrays, line):
    for got, expected in zip(on_chunks(line, arrays), eval(line, {"np": np} | arrays), strict=True):
        assert_equals(got, expected)


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("line", ON_THE_HOST)
def test_an_option_that_we_lack_is_honoured_on_the_host(line):
    arrays = {"a": np.arange(12.0).reshape(3, 4)}
    with pytest.warns(RuntimeWarning, match="with these arguments, so it runs on the host"):
        assert_equals(on_chunks(line, arrays), eval(line, {"np": np} | arrays))


@pytest.mark.usefixtures("engine")
@pytest.mark.filterwarnings("ignore:cuelist lacks")
def test_no_write_is_lost():
    x, out = as_chunk(np.ones((2, 2))), np.zeros(2)
    x.sum(0, out=out)
    assert out.tolist() == [2, 2]
    for write in (
        lambda: np.fill_diagonal(x, 5),
        lambda: np.add.at(x, [0], 1),
        lambda: x.max(0, out=x[0]),
    ):
        with pytest.raises(cl.DTypeError, match="cannot write to a chunk"):
            write()
    with pytest.raises(ValueError, match="read-only"):
        np.sum(x, 0, None, x[0])
    assert x.tolist() == [[1, 1], [1, 1]]


@pytest.mark.usefixtures("engine")
@pytest.mark.filterwarnings("ignore:cuelist lacks")
@pytest.mark.parametrize(
    "function",
    [lambda x: da.percentile(x[:, 0], [25, 50]), lambda x: da.linalg.cholesky(x.T @ x)],
    ids=["percentile", "cholesky"],
)
def test_dasks_own_algorithms_run_on_chunks(rng, function):
    plain = da.from_array(rng.normal(size=(20, 12)), (10, 6))
    got, expected = (
        function(x).compute(scheduler="sync") for x in (Backend.to_backend(plain), plain)
    )
    np.testing.assert_allclose(got, expected, rtol=1e-10)
