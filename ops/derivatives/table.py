"""The rule for each class of operation. One that is not here cannot be differentiated."""

from collections.abc import Sequence

from cuelist.engine.ir.operation import Operation, Step
from cuelist.ops.attention.operation import Attention, AttentionWithLogSumExp
from cuelist.ops.derivatives import (
    attention,
    elementwise,
    indexing,
    linalg,
    orthogonal,
    products,
    reductions,
)
from cuelist.ops.derivatives.rule import CONSTANT, RESULT, Backward, Cotangent, Rule
from cuelist.ops.elementwise.operation import Apply, Concat
from cuelist.ops.fft.operation import Fourier
from cuelist.ops.fft.scale import Scale
from cuelist.ops.gemm.expansion import Expand
from cuelist.ops.gemm.operation import Product
from cuelist.ops.indexing.operation import Put, Take
from cuelist.ops.linalg import composite
from cuelist.ops.linalg import operation as factorisations
from cuelist.ops.normalization.composite import LogSoftmax
from cuelist.ops.normalization.operation import Normalization
from cuelist.ops.random.rejection import RejectionDraw
from cuelist.ops.reduce.correlation import Correlate
from cuelist.ops.reduce.operation import Reduction
from cuelist.ops.refusal import Refusal
from cuelist.ops.scan.operation import Compact, Scan
from cuelist.ops.scatter.operation import ScatterAdd
from cuelist.ops.sort.interpolation import Interpolate
from cuelist.ops.sort.operation import Sort
from cuelist.ops.transforms.markers import StopGradient


def _passed_on(backward: Backward) -> Sequence[Cotangent]:
    """A check reads the result that it guards last, and leaves it as it is."""
    return [*[None] * (len(backward.wanted) - 1), backward.cotangent]


def _by_scale(backward: Backward) -> Sequence[Cotangent]:
    """A draw from the gamma distribution is its scale, the last read, times one of scale 1."""
    standard = backward.values[RESULT] / backward.values[len(backward.wanted) - 1]
    return [*[None] * (len(backward.wanted) - 1), backward.cotangent * standard]


GAMMA = Rule(_by_scale, lambda step, wanted: (len(wanted) - 1, RESULT))

RULES: dict[type[Operation], Rule] = {
    Apply: elementwise.APPLY,
    StopGradient: CONSTANT,
    Concat: elementwise.CONCAT,
    Refusal: Rule(_passed_on, keeps_mask=True),
    Reduction: reductions.REDUCTION,
    Scan: reductions.SCAN,
    Correlate: reductions.CORRELATE,
    Normalization: reductions.NORMALIZATION,
    LogSoftmax: reductions.LOG_SOFTMAX,
    Take: indexing.TAKE,
    Put: indexing.PUT,
    ScatterAdd: indexing.SCATTER_ADD,
    Compact: indexing.COMPACT,
    Sort: indexing.SORT,
    Interpolate: indexing.INTERPOLATE,
    Product: products.PRODUCT,
    Expand: products.EXPAND,
    Fourier: products.FOURIER,
    Scale: products.SCALE,
    Attention: attention.ATTENTION,
    AttentionWithLogSumExp: attention.ATTENTION,
    factorisations.Cholesky: linalg.CHOLESKY,
    factorisations.Solve: linalg.SOLVE,
    factorisations.SolveTriangular: linalg.SOLVE_TRIANGULAR,
    factorisations.ChoSolve: linalg.CHO_SOLVE,
    factorisations.LuFactor: linalg.LU_FACTOR,
    factorisations.LuSolve: linalg.LU_SOLVE,
    factorisations.SymmetricEigen: orthogonal.EIGH,
    factorisations.Svd: orthogonal.SVD,
    factorisations.Qr: orthogonal.QR,
    composite.Determinant: linalg.DETERMINANT,
    composite.LogDeterminant: linalg.LOG_DETERMINANT,
    composite.PseudoInverse: orthogonal.PSEUDO_INVERSE,
}


def rule_for(step: Step, varies: Sequence[bool]) -> Rule | None:
    """Return the step's rule, or None if it has none for the reads that `varies` marks."""
    operation = step.operation
    if isinstance(operation, RejectionDraw):
        first_varies = operation.is_matrix[0] and varies[1]
        return GAMMA if operation.sampler == "gamma" and not first_varies else None
    return next((RULES[base] for base in type(operation).__mro__ if base in RULES), None)
