"""The derivatives of matrix products and Fourier transforms.

A complex product is recorded as real ones, so only the expansion of its operand needs a rule.
"""

from collections.abc import Sequence

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import Layout, contiguous
from cuelist.ops.derivatives.elementwise import PARTIALS
from cuelist.ops.derivatives.rule import Backward, Cotangent, Rule, needing_the_other
from cuelist.ops.derivatives.tensor import Tensor, where
from cuelist.ops.fft.cuda import lengths_of
from cuelist.ops.fft.record import transform
from cuelist.ops.fft.stages import AxisTransform


def _product(backward: Backward) -> Sequence[Cotangent]:
    """For A @ B.T, the cotangent of A is g @ B, and that of B is g.T @ A."""
    (a, b), precision = backward.step.reads, backward.operation.precision
    g = backward.cotangent.astype(a.dtype).reshape(*a.shape[:2], b.shape[1])

    def of_operand(layout: Layout, left: Tensor, right: Tensor) -> Tensor:
        batch, rows, inner = left.shape
        if batch > 1 and not layout.strides[0]:  # the sum over the batch joins the product's own
            left = left.permuted([1, 0, 2]).reshape(1, rows, batch * inner)
            right = right.reshape(1, batch * inner, right.shape[2])
        # The result lies in memory as the operand does, so that nothing has to be transposed.
        _, by_rows, by_columns = map(abs, layout.strides_in_use)
        if 0 < by_rows < by_columns:
            return right.mT.matmul(left.mT, precision).mT
        return left.matmul(right, precision)

    # The tape saves equal reads once, so this finds A @ A.T, for which one product does for both.
    if all(backward.wanted[:2]) and backward.values[0].view is backward.values[1].view:
        return [of_operand(a, g + g.mT, backward.values[0]), None]
    return [
        of_operand(a, g, backward.values[1]) if backward.wanted[0] else None,
        of_operand(b, g.mT, backward.values[0]) if backward.wanted[1] else None,
    ]


def _expand(backward: Backward) -> Sequence[Cotangent]:
    halves = []
    for half, name in enumerate(backward.operation.functions):
        (partial,) = PARTIALS[name]
        assert partial is not None
        halves.append(partial(backward.cotangent.sliced(-2, half, half + 1)))
    return [halves[0] + halves[1]]


def _fourier(backward: Backward) -> Sequence[Cotangent]:
    """The adjoint of a transform with no normalisation is the one in the other direction."""
    g, is_inverse = backward.cotangent, backward.operation.is_inverse
    source, result = backward.step.reads[0], backward.step.writes[-1]
    *whole, last = [AxisTransform(*pair) for pair in enumerate(lengths_of(source, result), 1)]

    def transformed(x: Tensor, *axes: AxisTransform) -> Tensor:
        precision = dtypes.real_type(source.dtype)
        return Tensor(transform(x.view, axes, precision, is_inverse=not is_inverse, scale=1))

    if result.dtype.kind == "c" and result.shape == source.shape:
        return [transformed(g, *whole, last)]
    # Half a spectrum stands for the whole. Each term counts twice, unless it is its own mirror.
    halved = last._replace(is_halved=True)
    terms = g.arange(halved.terms)
    is_single = (terms == 0) | (terms * 2 == halved.length)
    if is_inverse:
        spectrum = transformed(g, halved, *whole)
        return [where(is_single, spectrum, spectrum + spectrum)]
    return [transformed(where(is_single, g, g * 0.5), *whole, halved)]


def _scale(backward: Backward) -> Sequence[Cotangent]:
    g = backward.cotangent
    step = make_step(backward.operation, (g.layout,), (contiguous(g.dtype, g.shape),), 1)
    return [Tensor(g.runtime.compute(step, (g.view,), backward.scalars))]


PRODUCT = Rule(_product, needing_the_other)
EXPAND = Rule(_expand)
FOURIER = Rule(_fourier)
SCALE = Rule(_scale, keeps_mask=True)
