"""The derivatives of the solves, the triangular factors and determinants.

Each is the derivative of what the operation computes. So if that reads only one triangle of a
matrix, the other one gets zeros.
"""

from collections.abc import Sequence

import numpy as np

from cuelist.engine import dtypes
from cuelist.ops.derivatives.rule import RESULT, Backward, Cotangent, Rule, needing
from cuelist.ops.derivatives.tensor import Tensor, call, concat, where
from cuelist.ops.linalg import record


def below_diagonal(x: Tensor) -> Tensor:
    """Return how far each element of a matrix like `x` lies below the diagonal."""
    return x.arange(x.shape[-2]).with_axis(1) - x.arange(x.shape[-1])


def triangle(x: Tensor, *, lower: bool, strict: bool = False) -> Tensor:
    depth = below_diagonal(x)
    kept: Tensor = where(depth >= int(strict) if lower else depth <= -int(strict), x, 0)
    return kept


def diagonal(x: Tensor) -> Tensor:
    """Return a view of the diagonal of each matrix, as one row."""
    *batch, rows, columns = x.layout.strides
    shape = (*x.shape[:-2], 1, min(x.shape[-2:]))
    return x.viewed(x.layout._replace(shape=shape, strides=(*batch, 0, rows + columns)))


def identity_like(x: Tensor) -> Tensor:
    return (below_diagonal(x) == 0).astype(x.dtype).broadcast(x.shape)


def onto_lower_triangle(g: Tensor) -> Tensor:
    """Turn the cotangent of a Hermitian matrix into that of the triangle from which it was read."""
    depth = below_diagonal(g)
    folded: Tensor = where(depth > 0, g + g.mH, where(depth == 0, g.real, 0))
    return folded


def substitute(a: Tensor, b: Tensor, *, lower: bool, unit_diagonal: bool = False) -> Tensor:
    """Return a⁻¹ b, for one triangle of a."""
    return Tensor(record.solve_triangular(a.view, b.view, lower=lower, unit_diagonal=unit_diagonal))


def over_adjoint(b: Tensor, upper: Tensor) -> Tensor:
    """Return b U⁻ᴴ, for the upper triangle U."""
    return substitute(upper, b.mH, lower=False).mH


def _cholesky(backward: Backward) -> Sequence[Cotangent]:
    adjoint = backward.values[RESULT].mH
    inner = adjoint @ triangle(backward.cotangent, lower=True)
    depth = below_diagonal(inner)
    halved = where(depth > 0, inner, where(depth == 0, inner * 0.5, 0))
    return [onto_lower_triangle(over_adjoint(substitute(adjoint, halved, lower=False), adjoint))]


def _solve(backward: Backward) -> Sequence[Cotangent]:
    of_b = Tensor(record.solve(backward.values[0].mH.view, backward.cotangent.view))
    return [-of_b @ backward.values[RESULT].mH if backward.wanted[0] else None, of_b]


def _solve_triangular(backward: Backward) -> Sequence[Cotangent]:
    lower, has_ones = backward.operation.is_lower, backward.operation.unit_diagonal
    a, x = backward.values[0], backward.values[RESULT]
    of_b = substitute(a.mH, backward.cotangent, lower=not lower, unit_diagonal=has_ones)
    if not backward.wanted[0]:
        return [None, of_b]
    return [triangle(-of_b @ x.mH, lower=lower, strict=has_ones), of_b]


def _cho_solve(backward: Backward) -> Sequence[Cotangent]:
    factor, x = backward.values[0], backward.values[RESULT]
    of_b = Tensor(record.cho_solve(factor.view, backward.cotangent.view))
    if not backward.wanted[0]:
        return [None, of_b]
    factor = triangle(factor, lower=True)
    return [triangle(-(of_b @ (x.mT @ factor) + x @ (of_b.mT @ factor)), lower=True), of_b]


def _lu_solved(factors: Tensor, pivots: Tensor, b: Tensor, *, transposes: bool) -> Tensor:
    return Tensor(record.lu_solve(factors.view, pivots.view, b.view, transposes=transposes))


def _exchanged(x: Tensor, pivots: Tensor, *, undoes: bool) -> Tensor:
    """Exchange the rows of `x` as the pivots say, by solving with factors that are identities."""
    rows, count = x.shape[-2], pivots.shape[-1]
    rest = x.arange(rows).sliced(0, count).astype(pivots.dtype)
    pivots = concat([pivots, rest.broadcast((*pivots.shape[:-1], rows - count))], -1)
    ones = identity_like(x.constant(0).broadcast((*x.shape[:-1], rows)))
    return _lu_solved(ones, pivots, x, transposes=undoes)


def _unpacked(factors: Tensor) -> tuple[Tensor, Tensor]:
    count = min(factors.shape[-2:])
    columns = factors.sliced(-1, 0, count)
    lower = triangle(columns, lower=True, strict=True) + identity_like(columns)
    return lower, triangle(factors.sliced(-2, 0, count), lower=False)


def _lu_factor(backward: Backward) -> Sequence[Cotangent]:
    """The leading square block is factored first. The rest of L or of U is then a solve."""
    g, factors, pivots = backward.cotangent, backward.values[1], backward.values[2]
    (rows, columns), count = g.shape[-2:], min(g.shape[-2:])
    block, of_block = (x.sliced(-2, 0, count).sliced(-1, 0, count) for x in (factors, g))
    lower, upper = _unpacked(block)
    of_lower, of_upper = (
        triangle(of_block, lower=True, strict=True),
        triangle(of_block, lower=False),
    )
    rest = []
    if columns > count:
        rest = [substitute(lower.mH, g.sliced(-1, count), lower=False, unit_diagonal=True)]
        of_lower -= triangle(rest[0] @ factors.sliced(-1, count).mH, lower=True, strict=True)
    elif rows > count:
        rest = [over_adjoint(g.sliced(-2, count), upper)]
        of_upper -= triangle(factors.sliced(-2, count).mH @ rest[0], lower=False)
    inner = where(below_diagonal(block) > 0, lower.mH @ of_lower, of_upper @ upper.mH)
    leading = over_adjoint(substitute(lower.mH, inner, lower=False, unit_diagonal=True), upper)
    whole = concat([leading, *rest], -1 if columns > count else -2)
    return [_exchanged(whole, pivots, undoes=True)]


def _lu_solve(backward: Backward) -> Sequence[Cotangent]:
    factors, pivots, x = backward.values[0], backward.values[1], backward.values[RESULT]
    transposes = backward.operation.transposes
    of_b = _lu_solved(factors.conjugate(), pivots, backward.cotangent, transposes=not transposes)
    if not backward.wanted[0]:
        return [None, None, of_b]
    # The factored matrix has the cotangent -left @ right.T. L U is that with rows exchanged.
    left, right = (x.conjugate(), of_b) if transposes else (of_b, x.conjugate())
    left, (lower, upper) = -_exchanged(left, pivots, undoes=False), _unpacked(factors)
    of_lower, of_upper = left @ (right.mT @ upper.mH), (lower.mH @ left) @ right.mT
    return [where(below_diagonal(factors) > 0, of_lower, of_upper), None, of_b]


def _factors_of(a: Tensor) -> tuple[Tensor, Tensor]:
    """Return LU factors with no zero on their diagonal, for a matrix within rounding of `a`."""
    factors, pivots = map(Tensor, record.lu_factor(a.view, refuses_singular=False))
    largest = call("abs", factors).reduce("max", (-2, -1))
    tiny = where(largest == 0, 1, largest) * float(np.finfo(dtypes.real_type(a.dtype)).eps)
    return factors + where((below_diagonal(a) == 0) & (factors == 0), tiny, 0), pivots


def _inverse_adjoint(factors: Tensor, pivots: Tensor) -> Tensor:
    return _lu_solved(factors, pivots, identity_like(factors), transposes=True).conjugate()


def _determinant(backward: Backward) -> Sequence[Cotangent]:
    """The derivative is the adjugate, det(A) A⁻¹, which stays finite as A becomes singular."""
    factors, pivots = _factors_of(backward.values[0].widened())
    entries = diagonal(factors).astype(dtypes.widest_type(factors.dtype))
    stays = (pivots == pivots.arange(pivots.shape[-1])).with_axis(-2)
    entries = where(stays, entries, -entries)
    size = call("exp", call("log", call("abs", entries)).sum(-1))  # no part of it can overflow
    determinant = call("sign", entries).reduce("prod", -1) * size
    g = backward.cotangent.reshape(*determinant.shape)
    return [g * determinant.conjugate() * _inverse_adjoint(factors, pivots)]


def _log_determinant(backward: Backward) -> Sequence[Cotangent]:
    a, (of_sign, of_logarithm) = backward.values[0].widened(), backward.cotangents
    if not a.is_complex and of_logarithm is None:
        return [None]
    g = a.constant(0) if of_logarithm is None else of_logarithm.astype(a.dtype)
    if a.is_complex and of_sign is not None:
        g = g + (backward.values[1].conjugate() * of_sign).imag * 1j
    factors, pivots = _factors_of(a)
    cotangent = g.with_axis(-1).with_axis(-1) * _inverse_adjoint(factors, pivots)
    # The logarithm is -inf at a singular matrix, and has no derivative there.
    is_singular = (backward.values[1] == 0).with_axis(-1).with_axis(-1)
    return [where(is_singular & (cotangent != 0), float("nan"), cotangent)]


CHOLESKY = Rule(_cholesky, needing(RESULT))
SOLVE = Rule(_solve, needing(0, RESULT))
SOLVE_TRIANGULAR = Rule(_solve_triangular, needing(0, RESULT))
CHO_SOLVE = Rule(_cho_solve, needing(0, RESULT))
LU_FACTOR = Rule(_lu_factor, needing(1, 2))
LU_SOLVE = Rule(_lu_solve, needing(0, 1, RESULT))
DETERMINANT = Rule(_determinant, needing(0))
LOG_DETERMINANT = Rule(_log_determinant, needing(0, 1))
