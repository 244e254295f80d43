"""Checks and records reductions."""

from functools import cache, lru_cache
from typing import Any

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ShapeError
from cuelist.engine.ir.operation import Step, make_step
from cuelist.engine.layout import Layout, Shape, contiguous
from cuelist.engine.runtime.runtime import View
from cuelist.ops.checks import check_axes, check_axis, flag
from cuelist.ops.elementwise.record import apply, as_type, full
from cuelist.ops.promotion import as_float, total_type
from cuelist.ops.reduce.operation import Reduction, reduced_last
from cuelist.ops.reduce.skipping_nan import NanReduction

OVER_NOTHING = {"sum": 0, "prod": 1, "mean": float("nan"), "any": False, "all": True}
AS_EXTREME = {"any": "max", "all": "min"}  # of bools

_reduction = cache(Reduction)


def reduce(kind: str, view: View, axis: Any, keepdims: bool) -> View:
    keepdims = keepdims is not False and flag(keepdims, "keepdims")
    layout, runtime = view.layout, view.runtime
    axes = None if axis is None else _checked_axes(kind, axis, len(layout.shape))
    if 0 in layout.shape and (axes is None or 0 in layout.select_axes(axes).shape):
        return _over_nothing(kind, view, axes, keepdims)
    if kind in AS_EXTREME:
        view, kind = as_type(view, dtypes.boolean), AS_EXTREME[kind]
    elif layout.dtype.kind == "c" and kind.startswith("arg"):
        view, kind = _is_extreme(kind.removeprefix("arg"), view, axis), "argmax"
    return runtime.compute(_step(kind, view.layout, axes, keepdims, runtime.default_float), (view,))


def reduce_skipping_nan(kind: str, view: View, axis: Any, keepdims: bool) -> View:
    """Records a `NanReduction` of float32 or float64 values, of which there is at least one."""
    keepdims = keepdims is not False and flag(keepdims, "keepdims")
    axes = None if axis is None else _checked_axes(kind, axis, len(view.layout.shape))
    step, scalars = _step_skipping_nan(kind, view.layout, axes, keepdims)
    return view.runtime.compute(step, (view,), scalars)


def _checked_axes(kind: str, axis: Any, rank: int) -> Shape:
    if type(axis) is int or kind.startswith("arg"):
        return (check_axis(axis, rank),)
    return check_axes(axis, rank)


def _is_extreme(kind: str, view: View, axis: Any) -> View:
    """Marks the complex numbers that equal their "max" or "min", or that are NaN.

    The first mark is their argmax or argmin. A single pass would need accumulators of 32 bytes, and
    the kernels have room for 16.
    """
    is_equal = apply("equal", view, reduce(kind, view, axis, True))
    return apply("logical_or", is_equal, apply("isnan", view))


def _over_nothing(kind: str, view: View, axes: Shape | None, keepdims: bool) -> View:
    runtime, shape = view.runtime, view.layout.shape
    if kind not in OVER_NOTHING:
        raise ShapeError(f"{kind} has no value over an empty axis; the shape is {shape}.")
    runtime.require_values(view)
    dtype = _result_type(kind, view.layout.dtype, runtime.default_float)
    return full(runtime, _result_shape(shape, axes, keepdims), OVER_NOTHING[kind], dtype)


@lru_cache(maxsize=4096)
def _step(
    kind: str, operand: Layout, axes: Shape | None, keepdims: bool, default_float: DType
) -> Step:
    dtype = _result_type(kind, operand.dtype, default_float)
    result = contiguous(dtype, _result_shape(operand.shape, axes, keepdims))
    axes = tuple(range(len(operand.shape))) if axes is None else axes
    read = reduced_last(operand, axes, keepdims)
    return make_step(_reduction(kind), (read,), (result,))


@lru_cache(maxsize=1024)
def _step_skipping_nan(
    kind: str, operand: Layout, axes: Shape | None, keepdims: bool
) -> tuple[Step, bytes]:
    plain = _step(kind, operand, axes, keepdims, operand.dtype)
    operation = NanReduction(kind, operand.dtype)
    step = make_step(operation, plain.reads, plain.writes, len(operation.scalar_types))
    return step, operation.scalar_words()


def _result_shape(shape: Shape, axes: Shape | None, keepdims: bool) -> Shape:
    kept: Shape = ()
    for axis, extent in enumerate(shape):
        if axes is not None and axis not in axes:
            kept += (extent,)
        elif keepdims:
            kept += (1,)
    return kept


@cache
def _result_type(kind: str, dtype: DType, default_float: DType) -> DType:
    if kind in ("any", "all"):
        return dtypes.boolean
    if kind == "mean":
        return as_float(dtype, default_float)
    if kind.startswith("arg"):
        return dtypes.int64
    return total_type(dtype) if kind in ("sum", "prod") else dtype


def reduce_as(kind: str, view: View, axis: Any, keepdims: bool, dtype: Any) -> View:
    """With the operand and the result converted to `dtype`, unless that is None."""
    if dtype is None:
        return reduce(kind, view, axis, keepdims)
    dtype = dtypes.resolve(dtype)
    return as_type(reduce(kind, as_type(view, dtype), axis, keepdims), dtype)
