"""C = A B through cuBLAS, on column-major matrices. A is M x N, B is N x K, C starts as zeros."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import addressof, c_double

from nvmath.bindings import cublas

import cuelist as cl
from cuelist._array import dlpack
from cuelist.engine.devices.cuda import libraries

DOUBLE = 8  # bytes
DEFAULT_STREAM = 1  # DLPack's name for the stream that a new cuBLAS handle works on

_ONE, _ZERO = c_double(1), c_double(0)


class Borrowed:
    """A column-major matrix's memory, lent by `Matrix.__dlpack__` for as long as this lives.

    The export makes cuBLAS's stream wait for all that was recorded on the matrix before it.
    """

    def __init__(self, matrix: cl.Matrix) -> None:
        self._capsule, layout, _ = dlpack.request(matrix, stream=DEFAULT_STREAM)
        self.rows, self.columns = layout.shape
        self.address = layout.offset

    def at(self, row: int, column: int) -> int:
        return self.address + DOUBLE * (row + column * self.rows)


def ddot(handle: int, a: Borrowed, b: Borrowed, c: Borrowed) -> None:
    """Each element of C is a row of A times a column of B: M K calls."""
    m, n, k = a.rows, a.columns, b.columns
    cublas.set_pointer_mode(handle, cublas.PointerMode.DEVICE)  # results go straight into C
    for j in range(k):
        for i in range(m):
            cublas.ddot(handle, n, a.at(i, 0), m, b.at(0, j), 1, c.at(i, j))


def daxpy(handle: int, a: Borrowed, b: Borrowed, c: Borrowed) -> None:
    """Each column of C is a sum of scaled columns of A: N K calls."""
    m, n, k = a.rows, a.columns, b.columns
    cublas.set_pointer_mode(handle, cublas.PointerMode.DEVICE)  # scales come straight from B
    for j in range(k):
        for p in range(n):
            cublas.daxpy(handle, m, b.at(p, j), a.at(0, p), 1, c.at(0, j), 1)


def dgemm(handle: int, a: Borrowed, b: Borrowed, c: Borrowed) -> None:
    """One call. cuBLAS names the sizes in another order: the inner one comes last."""
    m, n, k = a.rows, a.columns, b.columns
    plain, alpha, beta = cublas.Operation.N, addressof(_ONE), addressof(_ZERO)
    cublas.set_pointer_mode(handle, cublas.PointerMode.HOST)
    cublas.dgemm(
        handle, plain, plain, m, k, n, alpha, a.address, m, b.address, n, beta, c.address, m
    )


@contextmanager
def opened() -> Iterator[int]:
    """A handle on the GPU of the engine that this thread used last."""
    try:
        libraries.prefer_matching("cublas")
        handle = cublas.create()
    except (OSError, RuntimeError, cublas.cuBLASError) as error:
        cause, package = str(error).partition("\n")[0], libraries.package_name("nvidia-cublas")
        raise cl.DeviceError(f"cuBLAS cannot start ({cause}). Install {package}.") from None
    try:
        yield handle
    finally:
        cublas.destroy(handle)


def bind(
    method: Callable[..., None], handle: int, a: cl.Matrix, b: cl.Matrix, c: cl.Matrix
) -> Callable[[], None]:
    """Exports now, so that the call which this returns times cuBLAS alone."""
    operands, first_value = [Borrowed(matrix) for matrix in (a, b, c)], c_double()

    def run() -> None:
        method(handle, *operands)
        # The calls only queue work. A copy to the host waits for it, so cuelist may then read C.
        cublas.get_vector(1, DOUBLE, operands[2].address, 1, addressof(first_value), 1)

    return run
