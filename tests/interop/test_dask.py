"""Dask arrays of matrices, on a real cluster of two workers."""

import os
import signal
import threading
import time

import dask
import dask.array as da
import distributed
import numpy as np
import pytest

import cuelist as cl
import cuelist.dask
from cuelist._dask.chunk import Chunk, as_chunk
from cuelist._dask.worker import spilling_store
from examples import principal_components

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)

LINES = """
x * 2 + xp.exp(-abs(x)) / 3, n / 2, n * 0.5, n // 3 - n % 2, xp.where(x > 0, x, n)
x.sum(), x.mean(0), x.std(1), x.var(), x.max(1), x.min(), n.sum(0), n.mean(), (x > 0).any(0)
x.argmax(), x.argmin(0), x.cumsum(0), xp.nansum(x), xp.clip(x, 0, 1), xp.maximum(x, 0), x.prod(0)
x[3:17:2, ::-1], x[[5, 1, 18]], x[4], x[:, None, 2], x.reshape(4, 5, 12), x.T, x.ravel()
xp.concatenate([x, n], 1), xp.stack([x, x]), xp.broadcast_to(x, (2, 20, 12)), x + np.arange(12)
x.T @ x, x @ np.ones(12), n @ n.T, xp.tensordot(x, x, (0, 0))
-x.astype("f4") ** 2, xp.dot(x, x.T), xp.einsum("ij,kj", x, n), xp.clip(n, 2, 5.1)
xp.nanmax(gaps, 1), xp.nanmin(gaps), xp.nanargmax(gaps, 0), xp.nancumsum(gaps, 0)
(z := x + 1j * n).conj().T @ z, z.real, z.imag, abs(z), xp.angle(z), z.mean(0), z.var(), xp.exp(z)
""".strip().splitlines()


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def client(request):
    if "cuelist" not in dask.backends.detect_entrypoints("dask.array.backends"):
        pytest.skip("cuelist is not installed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUELIST_DEVICE", request.param)
        cluster = cuelist.dask.cluster(workers=2, device_memory="1 MB")
        with cl.Engine(), cluster, distributed.Client(cluster) as opened:
            yield opened


def assert_stays_and_equals(array, expected):
    """Every block is a matrix on its worker, and no function went by way of the host."""
    is_matrix = [dask.delayed(isinstance)(block, cl.Matrix) for block in array.to_delayed().ravel()]
    assert all(dask.compute(*is_matrix))
    got = array.to_backend("numpy").compute()
    assert got.dtype == array.dtype == expected.dtype
    np.testing.assert_allclose(got, expected, rtol=1e-6)


@pytest.mark.parametrize("line", LINES, ids=lambda line: line[:20])
def test_operations_keep_their_chunks_on_the_device(client, rng, line):
    client.run(lambda: __import__("warnings").filterwarnings("error", "cuelist lacks"))
    arrays = {"x": rng.normal(size=(20, 12)), "n": rng.integers(9, size=(20, 12))}
    arrays["gaps"] = np.where(arrays["n"] > 5, np.nan, arrays["x"])
    arrays["gaps"][:10, 0] = np.nan  # all that one chunk has of this column
    chunked = {name: da.from_array(a, (10, 6)).to_backend("cuelist") for name, a in arrays.items()}
    results, expected = (
        eval(line, {"xp": xp, "np": np} | x) for xp, x in ((da, chunked), (np, arrays))
    )
    for got, wanted in zip(results, expected, strict=True):
        assert_stays_and_equals(got, wanted)
    assert_stays_and_equals(chunked["x"].rechunk((7, 12)), arrays["x"])


def test_creation(client):
    with dask.config.set({"array.backend": "cuelist"}):
        made = (
            da.ones((5, 4), chunks=2),
            da.zeros(3, dtype="f4"),
            da.full(4, 7),
            da.arange(9, chunks=4),
        )
        random = (
            da.random.default_rng(0).normal(3, 2, 9000, chunks=3000),
            da.random.random(9, chunks=5),
        )
    for got, expected in zip(
        made, (np.ones((5, 4)), np.zeros(3, "f4"), np.full(4, 7), np.arange(9)), strict=True
    ):
        assert_stays_and_equals(got, expected)
    for array in random:
        assert_stays_and_equals(array, values := array.to_backend("numpy").compute())
        assert len(set(values)) == array.size
    assert float(random[0].std().compute()) == pytest.approx(2, 0.05)


@pytest.mark.usefixtures("client")
def test_the_parameters_of_random_arrays_broadcast_and_are_checked():
    steps = 100 * np.arange(6)
    with dask.config.set({"array.backend": "cuelist"}):
        rng = da.random.default_rng(0)
        drawn = (
            rng.normal(steps, 1, (4, 6), chunks=3),
            rng.integers(steps, 1000, (4, 6), chunks=3),
            da.random.uniform(steps + 9, steps, (4, 6), chunks=3),
        )
        with pytest.raises(cl.ArgumentError, match="scale"):
            rng.normal(0, -1, 3)
        with pytest.raises(cl.ArgumentError, match="out="):
            rng.random(3, out=np.zeros(3)).compute()
        assert type(da.ones(3, meta=np.empty(0))._meta) is np.ndarray
    assert [x.dtype for x in drawn] == [np.float64, np.int64, np.float64]
    normal, whole, uniform = (x.to_backend("numpy").compute() - steps for x in drawn)
    assert abs(normal).max() < 6 and len(np.unique(normal)) == 24
    assert whole.min() >= 0 and (whole + steps).max() < 1000
    assert uniform.min() >= 0 and uniform.max() < 9


def test_the_operations_of_a_task_fuse(client):
    def pending(chunk):
        return np.full(1, len(chunk.engine._runtime.pending.steps))

    x = da.from_array(np.ones(4)).to_backend("cuelist")
    assert da.exp(x * 2 + 1).map_blocks(pending, meta=np.empty(0), chunks=(1,)).compute() >= 3


def test_chunks_spill_to_the_host_and_come_back(client):
    x = da.arange(10**6, chunks=50_000).to_backend("cuelist").persist()
    distributed.wait(x)
    held = client.run(
        lambda dask_worker: (dask_worker.data.fast.total_weight, len(dask_worker.data.slow))
    )
    assert all(nbytes <= 10**6 for nbytes, _ in held.values())
    assert sum(spilled for _, spilled in held.values()) >= 14
    assert_stays_and_equals(x + 1, np.arange(10**6) + 1)


@pytest.mark.usefixtures("engine")
def test_whatever_a_task_gives_survives_spilling():
    store, lock = spilling_store(0), threading.Lock()
    store.update(function=lambda x: x + 1, array=np.arange(3), lock=lock)
    store["nested"] = {"chunk": as_chunk(np.arange(3))}
    assert len(store.slow) == 4
    assert store["function"](1) == 2 and store["lock"] is lock
    assert store["array"].tolist() == [0, 1, 2] and store["array"].flags.writeable
    assert isinstance(chunk := store["nested"]["chunk"], Chunk) and chunk.tolist() == [0, 1, 2]


def test_a_bad_index_reaches_the_caller_and_the_workers_live_on(client):
    x, workers = da.from_array(np.arange(8), 4).to_backend("cuelist"), client.run(os.getpid)
    with pytest.raises(cl.OutOfRangeError, match="size 4"):
        x.map_blocks(lambda chunk: chunk[chunk], meta=x._meta).sum().compute()
    assert int(x.sum().compute()) == 28
    assert client.run(os.getpid) == workers


def test_a_killed_worker_changes_no_result(client):
    def slowly(chunk):
        time.sleep(0.05)
        return chunk

    x = principal_components.samples(800, 8).rechunk(25).map_blocks(slowly, dtype="f4")
    gram = (x.T @ x).to_backend("numpy")
    future = client.compute(gram)
    while not any(client.has_what().values()):
        time.sleep(0.01)
    os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
    assert not future.done()
    survived = future.result()
    del future
    np.testing.assert_array_equal(survived, (gram + 0).compute())
    client.wait_for_workers(2)


@pytest.mark.usefixtures("client")
def test_the_example_finds_the_planted_components(capsys):
    principal_components.main(["--gigabytes", "0.004", "--columns", "16", "--workers", "1"])
    spreads = np.array(capsys.readouterr().out.splitlines()[-1].split(), float)
    np.testing.assert_allclose(spreads, np.sqrt([65, 17, 5, 1]), rtol=0.03)
