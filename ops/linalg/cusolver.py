"""`eigh`, `qr` and `svd` of large or complex matrices, through cuSOLVER, on the engine's stream.

cuSOLVER stores matrices by columns, so each of its matrices is the transpose of a contiguous one.
That is the plain transpose for complex matrices too, and not the conjugate one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.devices.cuda import libraries
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import DeviceError, Error
from cuelist.engine.layout import contiguous
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.transfer import download, submit_for
from cuelist.ops.arrange import swap_last_axes
from cuelist.ops.complex_parts import REAL, part_of
from cuelist.ops.creation.record import arange
from cuelist.ops.elementwise.record import apply, assign, convert, full
from cuelist.ops.linalg.meaning import not_converged
from cuelist.ops.reduce.record import reduce

MISSING = (
    'This factorisation needs cuSOLVER on a GPU. Install it with pip install "cuelist[linalg]".'
)

try:
    from nvmath.bindings import cusolver, cusolverDn
except ImportError as error:
    raise DeviceError(MISSING, "DEVICE_NOT_FOUND") from error

LOWER = 0
DATA_TYPES = {dtypes.float32: 0, dtypes.float64: 1, dtypes.complex64: 4, dtypes.complex128: 5}
MAKES_Q = {
    dtypes.float32: "sorgqr",
    dtypes.float64: "dorgqr",
    dtypes.complex64: "cungqr",
    dtypes.complex128: "zungqr",
}
MAX_BATCHED_ELEMENTS = 2**31 - 1  # the most that the batched eigh takes

# The polar method is for large matrices. Only complex ones come here with fewer elements than this.
MIN_POLAR_ELEMENTS = 1 << 13

_handles: dict[str, list[tuple[int, int]]] = {}  # idle ones, by GPU


class Solver:
    def __init__(self, runtime: Runtime, dtype: DType) -> None:
        self._runtime, self._dtype, self._type = runtime, dtype, DATA_TYPES[dtype]
        self._real_type = DATA_TYPES[dtypes.real_type(dtype)]  # of eigenvalues and singular values
        self._workspaces: list[Any] = []

    def eigh(self, a: View, *, vectors: bool) -> list[View]:
        (batch, n, _), t = a.layout.shape, self._type
        basis, values, infos = _by_columns(_hermitian(a)), self._values(batch, n), self._infos(a)
        _require_finite(basis, "eigh")
        # In float64, the batched call takes as long as four single ones for large matrices.
        is_double = self._dtype == dtypes.widest_type(self._dtype)
        is_slow_as_batch = batch == 1 or (is_double and batch < 4 and n > 128)
        in_turn = is_slow_as_batch or a.layout.size > MAX_BATCHED_ELEMENTS
        with self._calling(basis, values, infos) as (context, matrices):
            for matrix, found, info in matrices if in_turn else matrices[:1]:
                arguments = (
                    *context,
                    int(vectors),
                    LOWER,
                    n,
                    t,
                    matrix,
                    n,
                    self._real_type,
                    found,
                    t,
                )
                if in_turn:
                    self._run("xsyevd", arguments, info)
                else:
                    self._run("xsyev_batched", arguments, info, batch)
        if download(infos).any():
            raise not_converged("eigh")
        return [values, swap_last_axes(basis)][: 1 + vectors]

    def qr(self, a: View, *, full: bool) -> list[View]:
        (batch, m, n), t, make_q = a.layout.shape, self._type, MAKES_Q[self._dtype]
        k, columns = min(m, n), m if full else min(m, n)
        packed, scales, infos = _by_columns(a), self._new(batch, k), self._infos(a)
        with self._calling(packed, scales, infos) as (context, matrices):
            for matrix, tau, info in matrices:
                self._run("xgeqrf", (*context, m, n, t, matrix, m, t, tau, t), info)
        r = swap_last_axes(packed.with_layout(packed.layout.narrow(2, 0, columns)))
        q = self._new(batch, columns, m)
        assign(*(x.with_layout(x.layout.narrow(1, 0, k)) for x in (q, packed)))
        with self._calling(q, scales, infos) as ((handle, _), matrices):
            for matrix, tau, info in matrices:
                arguments = handle, m, columns, k, matrix, m, tau
                size = getattr(cusolverDn, f"{make_q}_buffer_size")(*arguments)
                room = self._room(size * self._dtype.itemsize, 0)[0]
                getattr(cusolverDn, make_q)(*arguments, room, size, info)
        return [swap_last_axes(q), apply("where", _compare_places("less_equal", r), r, 0)]

    def svd(self, a: View, *, vectors: bool, full: bool) -> list[View]:
        (batch, m, n), t = a.layout.shape, self._type
        if m < n:  # cuSOLVER takes only tall matrices
            results = self.svd(swap_last_axes(a), vectors=vectors, full=full)[::-1]
            return [swap_last_axes(x) if len(x.layout.shape) == 3 else x for x in results]
        if (double := dtypes.widest_type(self._dtype)) != self._dtype:
            # In float64 it takes about as long, and a float32 matrix is seldom near to singular.
            wide = Solver(self._runtime, double)
            results = wide.svd(convert(a, double), vectors=vectors, full=full)
            return [
                convert(x, self._dtype if x.layout.dtype == double else dtypes.float32)
                for x in results
            ]
        _require_finite(a, "svd")
        suits_polar = m * (m if full else n) >= MIN_POLAR_ELEMENTS
        if suits_polar and (quick := self._polar_svd(a, vectors=vectors, full=full)):
            return quick
        job = ord("N" if not vectors else "A" if full else "S")
        u = self._new(batch, (m if full else n) if vectors else 0, m)
        spoilt, values, vh, infos = (
            _by_columns(a),
            self._values(batch, n),
            self._new(batch, n, n),
            self._infos(a),
        )
        with self._calling(spoilt, values, u, vh, infos) as (context, matrices):
            for matrix, found, left, right, info in matrices:
                operands = t, matrix, m, self._real_type, found, t, left, m, t, right, n, t
                self._run("xgesvd", (*context, job, job, m, n, *operands), info)
        if download(infos).any():
            raise not_converged("svd")
        return [swap_last_axes(u), values, swap_last_axes(vh)] if vectors else [values]

    def _polar_svd(self, a: View, *, vectors: bool, full: bool) -> list[View] | None:
        """Through the polar decomposition, which is several times quicker than the classic method.

        It perturbs a matrix that is nearly singular, and then there is no result.
        """
        (batch, m, n), t = a.layout.shape, self._type
        spoilt, values, infos = _by_columns(a), self._values(batch, n), self._infos(a)
        u, v = self._new(batch, m if full else n, m), self._new(batch, n, n)
        with self._calling(spoilt, values, u, v, infos) as (context, matrices):
            for matrix, found, left, right, info in matrices:
                operands = t, matrix, m, self._real_type, found, t, left, m, t, right, n, t
                arguments = *context, int(vectors), int(not full), m, n, *operands
                if self._run("xgesvdp", arguments, info):
                    return None
        if download(infos).any() or not np.isfinite(download(values)).all():
            return None
        # This routine gives V itself. Stored by columns, that is already the transpose.
        return [swap_last_axes(u), values, apply("conj", v)] if vectors else [values]

    @contextmanager
    def _calling(self, *batches: View) -> Iterator[tuple[tuple[int, int], list[tuple[int, ...]]]]:
        """Gives a handle with its parameters, and for each matrix its address in every batch."""
        runtime, device = self._runtime, self._runtime.device
        with runtime.lock:
            starts = [
                (submit_for(x, "factorise"), x.layout.nbytes // x.layout.shape[0]) for x in batches
            ]
            count, idle = batches[0].layout.shape[0], _handles.setdefault(device.label, [])
            device.make_current()
            context = idle.pop() if idle else _new_handle()
            try:
                cusolverDn.set_stream(context[0], device.dlpack_stream)
                yield context, [tuple([at + n * size for at, size in starts]) for n in range(count)]
            except Error:
                raise
            except (
                cusolver.cuSOLVERError,
                RuntimeError,
            ) as error:  # an old library lacks functions
                raise DeviceError(f"cuSOLVER failed: {error}") from None
            finally:
                while not device.reached(None, 1.0):  # it still uses the handle and the workspaces
                    pass
                idle.append(context)
                self._workspaces.clear()

    def _run(self, name: str, arguments: tuple[int, ...], info: int, *batch: int) -> Any:
        room = self._room(*getattr(cusolverDn, f"{name}_buffer_size")(*arguments, *batch))
        return getattr(cusolverDn, name)(*arguments, *room, info, *batch)

    def _room(self, device_bytes: int, host_bytes: int) -> tuple[int, int, int, int]:
        """The matrices of a batch have one size, and take turns in one workspace."""
        if not self._workspaces:
            on_device = self._runtime.new_view(contiguous(dtypes.uint8, (max(device_bytes, 1),)))
            self._workspaces = [on_device, np.empty(max(host_bytes, 1), np.uint8)]
        on_device, on_host = self._workspaces
        return submit_for(on_device, "factorise"), device_bytes, on_host.ctypes.data, host_bytes

    def _new(self, *shape: int) -> View:
        return self._runtime.new_view(contiguous(self._dtype, shape))

    def _values(self, batch: int, count: int) -> View:
        return self._runtime.new_view(contiguous(dtypes.real_type(self._dtype), (batch, count)))

    def _infos(self, a: View) -> View:
        return full(self._runtime, a.layout.shape[:1], 0, dtypes.int32)


def _compare_places(comparison: str, view: View) -> View:
    """Compare the row of each element of a matrix with its column."""
    rows, columns = (arange(view.runtime, 0, n, 1, dtypes.int64) for n in view.layout.shape[1:])
    return apply(comparison, rows.with_layout(rows.layout.insert_axis(1)), columns)


def _hermitian(a: View) -> View:
    """Return the whole matrix that the lower triangle stands for, with a real diagonal."""
    whole = apply("where", _compare_places("less", a), apply("conj", swap_last_axes(a)), a)
    if a.layout.dtype.kind != "c":
        return whole
    return apply("where", _compare_places("equal", a), part_of(a, REAL), whole)


def _require_finite(a: View, name: str) -> None:
    """Raise what the CPU raises for NaN or Inf. cuSOLVER does not promise to report them."""
    if not download(reduce("all", apply("isfinite", a), None, False)):
        raise not_converged(name)


def _by_columns(view: View) -> View:
    return convert(swap_last_axes(view))


def _new_handle() -> tuple[int, int]:
    try:
        libraries.prefer_matching("cusolver")
        return cusolverDn.create(), cusolverDn.create_params()
    except (cusolver.cuSOLVERError, OSError, RuntimeError) as error:
        package = libraries.package_name("nvidia-cusolver")
        raise DeviceError(
            f"cuSOLVER cannot be started ({error}). This factorisation needs free memory on the "
            f"GPU, and the library that matches the CUDA bindings: pip install {package}.",
            "DEVICE_NOT_FOUND",
        ) from None
