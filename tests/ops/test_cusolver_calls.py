"""What we pass to cuSOLVER, and what we make of its results.

On the CPU, a stand-in takes the place of the library. On a GPU the same tests call the real one.
"""

import runpy
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import cuelist as cl
from cuelist import linalg
from tests.support.checks import assert_close, raises
from tests.support.fake_cusolver import FakeCusolver
from tests.support.hard_matrices import normal

libraries = pytest.importorskip("cuelist.engine.devices.cuda.libraries")

BOUNDS = {cl.float32: 3e-5, cl.float64: 1e-12, cl.complex64: 3e-5, cl.complex128: 1e-12}
each_type = pytest.mark.parametrize("dtype", BOUNDS, ids=str)


@pytest.fixture(autouse=True)
def library(engine, monkeypatch):
    device, name = engine._runtime.device, "cuelist.ops.linalg.cusolver"
    if device.dlpack_stream is not None:
        return None
    fake = FakeCusolver(device)
    nvmath = SimpleNamespace(cusolver=SimpleNamespace(cuSOLVERError=OSError), cusolverDn=fake)
    monkeypatch.setitem(sys.modules, "nvmath.bindings", nvmath)
    monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setitem(sys.modules, name, SimpleNamespace(**runpy.run_module(name)))
    monkeypatch.setattr(libraries, "prefer_matching", lambda name: None)
    monkeypatch.setattr(device, "dlpack_stream", 1)
    return fake


def assert_orthonormal(columns, bound):
    gram = columns.conj().mT @ columns
    assert_close(gram, np.broadcast_to(np.eye(gram.shape[-1]), gram.shape), bound)


@each_type
@pytest.mark.parametrize("batch", [(), (2,)])
def test_eigh(library, rng, batch, dtype):
    noise, bound = normal(rng, (*batch, 40, 40), dtype), BOUNDS[dtype]
    a = noise + noise.conj().mT
    # Neither the other triangle nor the imaginary parts of the diagonal may be read.
    lower = np.where(np.tri(40), a + (noise - noise.real) * np.eye(40), np.nan).astype(dtype)
    for x, triangle in ((lower, "L"), (lower.conj().mT, "U")):
        values, vectors = (part.numpy() for part in linalg.eigh(cl.asarray(x), triangle))
        assert (values.dtype, vectors.dtype) == (a.real.dtype, dtype)
        assert_close(vectors * values[..., None, :] @ vectors.conj().mT, a, bound)
        assert_close(linalg.eigvalsh(cl.asarray(x), triangle), np.linalg.eigvalsh(a), bound)
    assert not library or set(library.calls) == {"xsyev_batched" if batch else "xsyevd"}


@each_type
@pytest.mark.parametrize("shape", [(2, 140, 120), (90, 100), (2, 3, 5), (1, 1)], ids=str)
def test_qr_and_svd(library, rng, shape, dtype):
    a, bound, count = normal(rng, shape, dtype), BOUNDS[dtype], min(shape[-2:])
    x = cl.asarray(a)
    for mode in ("reduced", "complete"):
        q, r = (part.numpy() for part in linalg.qr(x, mode))
        u, s, vh = (part.numpy() for part in linalg.svd(x, mode == "complete"))
        expected = *np.linalg.qr(a, mode), *np.linalg.svd(a, mode == "complete")
        assert [(m.shape, m.dtype) for m in (q, r, u, s, vh)] == [
            (m.shape, m.dtype) for m in expected
        ]
        assert not np.tril(r, -1).any()
        assert_close(q @ r, a, bound)
        assert_close(u[..., :count] * s[..., None, :] @ vh[..., :count, :], a, bound)
        for columns in (q, u, vh.mT):
            assert_orthonormal(columns, bound)
    assert_close(linalg.svdvals(x), np.linalg.svdvals(a), bound)
    assert not library or ("xgesvdp" in library.calls) == (count > 5)


@pytest.mark.parametrize("rank", [0, 2])
def test_a_singular_matrix_takes_the_classic_svd(library, rng, rank):
    a = normal(rng, (100, rank), cl.complex128) @ normal(rng, (rank, 95), cl.complex128)
    if library:
        library.perturbs = True
    u, s, vh = (part.numpy() for part in linalg.svd(cl.asarray(a), False))
    assert_close(u * s @ vh, a, 1e-12)
    assert_orthonormal(u, 1e-12)
    assert not library or library.calls == ["xgesvdp", "xgesvd"]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("dtype", [cl.float32, cl.complex128], ids=str)
def test_a_matrix_that_is_not_finite_raises(bad, dtype):
    x = cl.eye(100, dtype=dtype)
    x[7, 3] = bad
    for name in ("eigh", "svd", "eig"):
        with raises(cl.LinAlgError, f"{name} did not converge"):
            getattr(linalg, name)(x)
