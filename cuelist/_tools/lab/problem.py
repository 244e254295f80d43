"""The operands of C = A B, and a check of C that shares no code with any method."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from cuelist._tools.tutorial.accuracy import relative_error
from cuelist.engine.dtypes import Array

Shape = tuple[int, int, int]  # M, N and K, where N is the inner size
Part = tuple[slice, slice]  # rows and columns of C

SEED = 0
TOLERANCE = 1e-13
SAMPLED = 64


class LabProblem:
    """The two operands of a product that the lab measures."""

    def __init__(self, a: Array, b: Array) -> None:
        self.a, self.b = a, b
        self.shape: Shape = a.shape[0], a.shape[1], b.shape[1]

    @classmethod
    def draw(cls, shape: Shape) -> LabProblem:
        """Integers from 1 to 10, as float64."""
        m, n, k = shape
        rng = np.random.default_rng(SEED)
        a, b = (rng.integers(1, 11, size, np.uint8) for size in ((m, n), (n, k)))
        return cls(a.astype(np.float64), b.astype(np.float64))

    @cached_property
    def column_major(self) -> tuple[Array, Array]:
        return np.asfortranarray(self.a), np.asfortranarray(self.b)

    def error_of(self, c: Array, part: Part) -> float:
        """Compares a lattice of elements one by one, and all of them through weighted row sums.

        `einsum` runs NumPy's own loops, not a BLAS. That is too slow for the whole of a large C,
        but C w = A (B w) holds for every vector w and takes only quadratic time.
        """
        a, b = self.a[part[0]], self.b[:, part[1]]
        rows, columns = (slice(None, None, -(-extent // SAMPLED)) for extent in c.shape)
        elements = np.einsum("ip,pj", a[rows], np.ascontiguousarray(b[:, columns]))
        # Whole weights keep the sums of whole numbers exact.
        weights = np.random.default_rng(SEED).integers(500, 1000, c.shape[1]).astype(np.float64)
        sums = np.einsum("ip,p", a, np.einsum("pj,j", b, weights))
        return max(
            relative_error(c[rows, columns], elements),
            relative_error(np.einsum("ij,j", c, weights), sums),
        )


def elements_in(shape: Shape) -> int:
    """Of A, B and C together."""
    m, n, k = shape
    return m * n + n * k + m * k
