"""The derivatives of `eigh`, `qr`, `svd` and `pinv`, whichever kernel or library computed them.

Vectors have no derivative where their values are equal, and the formulas then divide by zero, as
PyTorch's do. Parts of a result that are arbitrary have none either, and a loss that uses them is
refused when the gradient runs.
"""

from collections.abc import Iterable, Sequence

from cuelist.engine.errors import ArgumentError, failure_code
from cuelist.engine.ir.operation import Step
from cuelist.ops.arrange import as_contiguous
from cuelist.ops.derivatives.linalg import (
    below_diagonal,
    diagonal,
    onto_lower_triangle,
    over_adjoint,
    triangle,
)
from cuelist.ops.derivatives.rule import Backward, Cotangent, Rule, needing_reads
from cuelist.ops.derivatives.tensor import Tensor, call, concat, where
from cuelist.ops.elementwise.record import convert
from cuelist.ops.linalg import record
from cuelist.ops.refusal import refuse_where

USES_PHASE = (
    "The result depends on the phase of a complex eigenvector or singular vector, which is "
    "arbitrary and has no gradient. Use such a vector only through abs(), or with its conjugate."
)
USES_EXTRA_VECTORS = (
    "The result depends on the extra vectors of a full svd or a complete qr, which are arbitrary "
    "and have no gradient. Pass full_matrices=False or mode='reduced'."
)
for _message in (USES_PHASE, USES_EXTRA_VECTORS):  # a stored schedule may report one
    failure_code(ArgumentError, _message)
PHASE_TOLERANCE = 1e-3  # of the size of the vectors' cotangent


def _refused_where(cotangent: Tensor, faults: Iterable[tuple[Tensor, str]]) -> Tensor:
    """Return the cotangent, as a matrix that raises if any of these conditions holds anywhere."""
    for is_bad, message in faults:
        cotangent = Tensor(convert(cotangent.view))
        refuse_where(as_contiguous(is_bad.view), ArgumentError, message, result=cotangent.view)
    return cotangent


def _phase_faults(overlaps: Tensor, *of_vectors: Tensor) -> list[tuple[Tensor, str]]:
    """`overlaps` is Vᴴ dV. The imaginary part of its diagonal is the cotangent of the phases."""
    if not overlaps.is_complex:
        return []
    size = sum(call("abs", g).reduce("max", (-2, -1)) for g in of_vectors)
    return [(call("abs", diagonal(overlaps).imag) > size * PHASE_TOLERANCE, USES_PHASE)]


def _over_gaps(x: Tensor, gaps: Tensor) -> Tensor:
    """Divide, but not on the diagonal. 0 / 0 must stay NaN, as its limit need not be zero."""
    quotients: Tensor = x / where(below_diagonal(x) == 0, 1, gaps)
    return quotients


def _on_diagonal(row: Tensor, others: Tensor) -> Tensor:
    matrix: Tensor = where(below_diagonal(others) == 0, row, others)
    return matrix


def _needs(step: Step, wanted: Sequence[bool]) -> Iterable[int]:
    """The results, or else the operand, from which to find the vectors that were left out."""
    return range(1, len(step.writes) + 1) if len(step.writes) > 1 else (0,)


def _eigh(backward: Backward) -> Sequence[Cotangent]:
    if backward.operation.vectors:
        values, vectors = backward.values[1], backward.values[2]
    else:
        values, vectors = map(Tensor, record.eigh(backward.values[0].view, vectors=True))
    of_values, of_vectors = [*backward.cotangents, None][:2]
    row = values.constant(0) if of_values is None else of_values.with_axis(-2)
    if of_vectors is None:
        return [onto_lower_triangle((vectors * row) @ vectors.mH)]
    overlaps = vectors.mH @ of_vectors
    gaps = values.with_axis(-2) - values.with_axis(-1)
    inner = _on_diagonal(row, _over_gaps((overlaps - overlaps.mH) * 0.5, gaps))
    cotangent = onto_lower_triangle(vectors @ inner @ vectors.mH)
    return [_refused_where(cotangent, _phase_faults(overlaps, of_vectors))]


def _leading(
    vectors: Tensor, g: Tensor | None, count: int, faults: list[tuple[Tensor, str]]
) -> tuple[Tensor, Tensor]:
    """Return the first `count` columns and their cotangent. The others must have none."""
    if g is None:
        g = vectors.constant(0).broadcast(vectors.shape)
    elif vectors.shape[-1] > count:
        faults.append((g.sliced(-1, count) != 0, USES_EXTRA_VECTORS))
    return vectors.sliced(-1, 0, count), g.sliced(-1, 0, count)


def _svd(backward: Backward) -> Sequence[Cotangent]:
    if backward.operation.vectors:
        u, values, vh = (backward.values[number] for number in (1, 2, 3))
        of_u, of_values, of_vh = backward.cotangents
    else:
        u, values, vh = map(Tensor, record.svd(backward.values[0].view, vectors=True, full=False))
        of_u, of_values, of_vh = None, backward.cotangent, None
    count, row = values.shape[-1], values.with_axis(-2)
    of_row = values.constant(0) if of_values is None else of_values.with_axis(-2)
    if of_u is None and of_vh is None:
        return [(u.sliced(-1, 0, count) * of_row) @ vh.sliced(-2, 0, count)]
    faults: list[tuple[Tensor, str]] = []
    uses_u, uses_v = of_u is not None, of_vh is not None
    u, of_u = _leading(u, of_u, count, faults)
    v, of_v = _leading(vh.mH, None if of_vh is None else of_vh.mH, count, faults)
    left, right = u.mH @ of_u, v.mH @ of_v
    faults += _phase_faults(left + right, of_u, of_v)
    turns = (left - left.mH) * row + row.mT * (right - right.mH)
    if u.is_complex and uses_u and uses_v:  # the phase between the two is not arbitrary
        of_row = of_row + diagonal(left).imag / row * 1j
    result = u @ _on_diagonal(of_row, _over_gaps(turns, (row - row.mT) * (row + row.mT)))
    if uses_u and u.shape[-2] > count:
        result += (of_u - u @ left) / row
    cotangent = result @ v.mH
    if uses_v and v.shape[-2] > count:
        cotangent += u @ ((of_v - v @ right) / row).mH
    return [_refused_where(cotangent, faults)]


def _pseudo_inverse(backward: Backward) -> Sequence[Cotangent]:
    """The inverse is V f(S) Uᴴ, where f is 1 / s for the values that count, and 0 for the others.

    Its derivative has the divided differences of f, which stay finite where values are equal.
    """
    u, values, vh = map(Tensor, record.svd(backward.values[0].view, vectors=True, full=False))
    row, g = values.with_axis(-2), backward.cotangent.mH
    counts = row > row.sliced(-1, 0, 1) * backward.values[1].with_axis(-1).with_axis(-1)
    f = where(counts, 1 / where(counts, row, 1), 0)
    is_alike, products = counts == counts.mT, f * f.mT
    over_gaps = where(is_alike, -products, (f - f.mT) / where(is_alike, 1, row - row.mT))
    over_sums = where(is_alike, products, (f + f.mT) / where(is_alike, 1, row + row.mT))
    on_right, on_left = g @ vh.mH, u.mH @ g
    inner = u.mH @ on_right
    within = (over_gaps * (inner + inner.mH) + over_sums * (inner - inner.mH)) * 0.5
    beyond_u, beyond_v = (on_right - u @ inner) * (f * f), (on_left - inner @ vh) * (f * f).mT
    return [(u @ within + beyond_u) @ vh + u @ beyond_v]


def _qr(backward: Backward) -> Sequence[Cotangent]:
    """The leading square of R is factored first. For a wide matrix, the rest of R is Qᴴ A."""
    (of_q, of_r), r = backward.cotangents, backward.values[2]
    count = min(backward.step.reads[0].shape[-2:])
    faults: list[tuple[Tensor, str]] = []
    q, of_q = _leading(backward.values[1], of_q, count, faults)
    of_r = r.constant(0).broadcast(r.shape) if of_r is None else triangle(of_r, lower=False)
    r, of_r, rest = r.sliced(-2, 0, count), of_r.sliced(-2, 0, count), []
    if r.shape[-1] > count:
        rest = [q @ of_r.sliced(-1, count)]
        of_q += q @ (r.sliced(-1, count) @ of_r.sliced(-1, count).mH)
        r, of_r = r.sliced(-1, 0, count), of_r.sliced(-1, 0, count)
    inner = r @ of_r.mH - of_q.mH @ q
    hermitian = _on_diagonal(inner.real, where(below_diagonal(inner) > 0, inner, inner.mH))
    return [_refused_where(concat([over_adjoint(of_q + q @ hermitian, r), *rest], -1), faults)]


EIGH = Rule(_eigh, _needs)
SVD = Rule(_svd, _needs)
QR = Rule(_qr, _needs)
PSEUDO_INVERSE = Rule(_pseudo_inverse, needing_reads, lambda step, number: number == 0)
