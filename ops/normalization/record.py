"""Checks and records softmax and the norms."""

from numbers import Real

from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import contiguous
from cuelist.engine.runtime.runtime import View
from cuelist.ops.checks import check_axis
from cuelist.ops.elementwise.record import as_type
from cuelist.ops.normalization.operation import Normalization
from cuelist.ops.promotion import as_float, check_real, result_type, scalar_word


def softmax(x: View, axis: int) -> View:
    check_real("softmax", x.layout.dtype)
    operation = Normalization("softmax", check_axis(axis, len(x.layout.shape)))
    return _record(operation, [as_type(x, as_float(x.layout.dtype, x.runtime.default_float))], b"")


def norm(kind: str, x: View, weight: View | None, bias: View | None, eps: float) -> View:
    shape = x.layout.shape
    if not shape:
        raise ShapeError(f"{kind} needs at least one axis; got a 0-d matrix.")
    if not isinstance(eps, Real) or not eps >= 0:
        raise ArgumentError(f"eps is a number, 0 or more; got {eps!r}.")
    parameters = [view for view in (weight, bias) if view is not None]
    for view in parameters:
        if view.layout.shape != shape[-1:]:
            raise ShapeError(
                f"{kind} of the shape {shape} needs a weight and a bias of shape {shape[-1:]}; "
                f"got {view.layout.shape}."
            )
    dtype = as_float(
        result_type([view.layout.dtype for view in (x, *parameters)]), x.runtime.default_float
    )
    check_real(kind, dtype)
    operation = Normalization(kind, len(shape) - 1, weight is not None, bias is not None)
    # Integers beside 16-bit floats are converted to float32, so that only the result is rounded.
    wide = dtypes.arithmetic_type(dtype)
    working = dtype if all(view.layout.dtype == dtype for view in (x, *parameters)) else wide
    operands = [as_type(view, working) for view in (x, *parameters)]
    return as_type(_record(operation, operands, scalar_word(eps, wide)), dtype)


def _record(operation: Normalization, operands: list[View], scalar: bytes) -> View:
    reads, x = tuple([view.layout for view in operands]), operands[0]
    step = make_step(operation, reads, (contiguous(x.layout.dtype, x.layout.shape),), bool(scalar))
    return x.runtime.compute(step, operands, scalar)
