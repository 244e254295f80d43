"""C = A B through cuelist, on row-major matrices. A is M x N and B is N x K."""

from importlib.resources import files
from math import ceil

import cuelist as cl

BLOCK = 16
MAX_GRID_Y = 65535

_naive_kernel = cl.Kernel(
    files("cuelist._tools.lab").joinpath("naive.cu").read_text("utf-8"), "naive"
)


def naive(a: cl.Matrix, b: cl.Matrix, c: cl.Matrix) -> None:
    (m, n), k = a.shape, b.shape[1]
    grid = ceil(k / BLOCK), min(ceil(m / BLOCK), MAX_GRID_Y)
    _naive_kernel(grid, (BLOCK, BLOCK), a, b, c, m, n, k)


def product(a: cl.Matrix, b: cl.Matrix, c: cl.Matrix) -> None:
    """cuelist's own, which runs on the CPU too."""
    cl.matmul(a, b, out=c)
