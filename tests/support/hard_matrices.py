"""Matrices that are hard to factor, and the residuals by which a factorisation is judged."""

import numpy as np

KINDS = ("random", "dominant", "ill-conditioned", "graded", "badly scaled", "tiny", "huge")


def double(dtype):
    return np.result_type(dtype, np.float64)


def normal(rng, shape, dtype):
    """Real or complex values, whose mean square is 1."""
    values = rng.normal(size=shape)
    if np.dtype(dtype).kind == "c":
        values = (values + 1j * rng.normal(size=shape)) / 2**0.5
    return values.astype(dtype)


def orthogonal(rng, n, dtype):
    return np.linalg.qr(normal(rng, (n, n), double(dtype))).Q


def _scales(rng, kind, n, dtype):
    """Of the rows, and of the columns."""
    digits, exponent = np.finfo(dtype).precision, np.log10(np.finfo(dtype).max)
    if kind == "graded":
        return [np.logspace(0, -digits, n)] * 2
    if kind == "badly scaled":
        return 10 ** rng.uniform(-exponent / 5, exponent / 5, (2, n))
    factor = {"tiny": 10 ** (-exponent / 3), "huge": 10 ** (exponent / 3)}.get(kind, 1)
    return [np.full(n, factor)] * 2


def _spectrum(n, dtype):
    return np.logspace(0, 1.5 - np.finfo(dtype).precision, n)


def general(rng, kind, n, dtype):
    a = normal(rng, (n, n), double(dtype))
    if kind == "dominant":
        a += n * np.eye(n)
    if kind == "ill-conditioned":
        a = orthogonal(rng, n, dtype) * _spectrum(n, dtype) @ orthogonal(rng, n, dtype)
    rows, columns = _scales(rng, kind, n, dtype)
    return (rows[:, None] * a * columns).astype(dtype)


def definite(rng, kind, n, dtype):
    root = normal(rng, (n, n), double(dtype))
    a = root @ root.conj().T / n + (10 if kind == "dominant" else 0.1) * np.eye(n)
    if kind == "ill-conditioned":
        basis = orthogonal(rng, n, dtype)
        a = basis * _spectrum(n, dtype) @ basis.conj().T
    scales, _ = _scales(rng, kind, n, dtype)
    a = scales[:, None] * a * scales
    below = np.tril(a, -1)
    return (below + np.diag(a.diagonal().real) + below.conj().T).astype(dtype)


def product_minus(a, b, c):
    """`a @ b - c`, with far less rounding than any of the three has.

    Complex operands give the magnitudes.
    Float64 operands are split, so that the product of their leading parts is exact.
    """
    if a.dtype.kind == "c":  # as a real product, with the imaginary parts below the real ones
        blocks = np.block([[a.real, -a.imag], [a.imag, a.real]])
        parts = product_minus(blocks, np.vstack([b.real, b.imag]), np.vstack([c.real, c.imag]))
        return np.hypot(*np.split(parts, 2))
    is_double = a.dtype == np.float64
    a, b, c = (np.asarray(x, np.float64) for x in (a, b, c))
    if not is_double:
        return a @ b - c

    def leading(x, axis):
        unit = np.ldexp(1.0, np.frexp(np.abs(x).max(axis, keepdims=True))[1] - 18)
        return np.rint(x / unit) * unit

    high_a, high_b = leading(a, -1), leading(b, -2)
    return (high_a @ high_b - c) + ((a - high_a) @ b + high_a @ (b - high_b))


def relative_residual(a, b, c):
    """The root mean square of `a @ b - c`, with each element held against its `|a| @ |b|`.

    So the small rows and columns of a graded matrix count as much as the large ones.
    """
    sizes = np.abs(a).astype(np.float64) @ np.abs(b).astype(np.float64)
    return np.sqrt(np.mean((product_minus(a, b, c) / np.where(sizes, sizes, 1)) ** 2))


def normwise_residual(a, b, c):
    largest = np.abs(c).max().astype(np.float64)
    return np.linalg.norm(product_minus(a, b, c) / largest) / np.linalg.norm(c / largest)


def lu_terms(a, factors, pivots):
    """L, U, and the rows of `a` in the order whose product they are."""
    rows, count = list(range(len(a))), len(pivots)
    for row, other in enumerate(pivots):
        rows[row], rows[other] = rows[other], rows[row]
    lower = np.tril(factors[:, :count], -1) + np.eye(len(a), count, dtype=a.dtype)
    return lower, np.triu(factors[:count]), a[rows]
