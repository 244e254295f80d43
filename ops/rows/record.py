"""Softmax and the norms: each row is read once, reduced, and written once."""

from math import prod
from numbers import Real

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import contiguous
from cuelist.engine.runtime.runtime import View
from cuelist.ops.arrange import as_shape
from cuelist.ops.checks import check_axis
from cuelist.ops.elementwise.record import apply, as_type, convert
from cuelist.ops.promotion import as_float, result_type, scalar_word
from cuelist.ops.reduce.record import reduce
from cuelist.ops.rows.function import RowFunction
from cuelist.ops.rows.operation import Rows

LONGEST_ROW = 1 << 18  # a block or a cluster takes a row; longer ones go to reductions


def softmax(x: View, axis: int) -> View:
    shape, dtype = x.layout.shape, as_float(x.layout.dtype)
    axis = check_axis(axis, len(shape))
    if x.layout.size == 0 or (prod(shape[axis + 1 :]) == 1 and shape[axis] <= LONGEST_ROW):
        return _record(RowFunction("softmax"), as_type(x, dtype), shape[axis], [], b"")
    wide = as_type(x, dtypes.arithmetic_type(dtype))
    powers = apply("exp", apply("subtract", wide, reduce("max", wide, axis, True)))
    return as_type(apply("divide", powers, reduce("sum", powers, axis, True)), dtype)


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
    dtype = as_float(result_type([view.layout.dtype for view in (x, *parameters)]))
    wide = dtypes.arithmetic_type(dtype)
    if shape[-1] > LONGEST_ROW:
        return as_type(_norm_in_steps(kind, as_type(x, wide), weight, bias, float(eps)), dtype)
    function = RowFunction(kind, weight is not None, bias is not None)
    parameters = [_dense(view, dtype) for view in parameters]
    return _record(function, as_type(x, dtype), shape[-1], parameters, scalar_word(eps, wide))


def _dense(view: View, dtype: DType) -> View:
    return as_type(view, dtype) if view.layout.is_contiguous else convert(view, dtype)


def _norm_in_steps(kind: str, x: View, weight: View | None, bias: View | None, eps: float) -> View:
    if kind == "layer_norm":
        x = apply("subtract", x, reduce("mean", x, -1, True))
    spread = apply("sqrt", apply("add", reduce("mean", apply("square", x), -1, True), eps))
    x = apply("divide", x, spread)
    x = apply("multiply", x, weight) if weight else x
    return apply("add", x, bias) if bias else x


def _record(
    function: RowFunction, x: View, length: int, parameters: list[View], scalars: bytes
) -> View:
    result = contiguous(x.layout.dtype, x.layout.shape)
    rows = as_shape(x, (x.layout.size // max(length, 1), length))
    if rows.layout.strides[1] != 1 and length > 1:
        rows = convert(rows)
    reads = tuple([view.layout for view in (rows, *parameters)])
    step = make_step(Rows(function), reads, (result,), len(scalars) // 8)
    return x.runtime.compute(step, (rows, *parameters), scalars)
