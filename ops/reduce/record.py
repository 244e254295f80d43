"""Checks and records reductions."""

from functools import lru_cache
from typing import Any

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ShapeError
from cuelist.engine.ir.operation import Step, make_step
from cuelist.engine.layout import Layout, Shape, contiguous
from cuelist.engine.runtime.runtime import View
from cuelist.ops.checks import check_axes, check_axis, flag
from cuelist.ops.elementwise.record import as_type, full
from cuelist.ops.promotion import as_float, total_type
from cuelist.ops.reduce.operation import Reduction, reduced_last

OVER_NOTHING = {"sum": 0, "prod": 1, "mean": float("nan"), "any": False, "all": True}


def reduce(kind: str, view: View, axis: Any, keepdims: bool) -> View:
    keepdims = keepdims is not False and flag(keepdims, "keepdims")
    shape, rank = view.layout.shape, len(view.layout.shape)
    if axis is None:
        axes = tuple(range(rank))
    else:
        axes = (check_axis(axis, rank),) if kind.startswith("arg") else check_axes(axis, rank)
    kept = [1 if n in axes else e for n, e in enumerate(shape) if keepdims or n not in axes]
    result = contiguous(_result_type(kind, view), tuple(kept))
    if any(shape[n] == 0 for n in axes):
        if kind not in OVER_NOTHING:
            raise ShapeError(f"{kind} has no value over an empty axis; the shape is {shape}.")
        view.runtime.require_values(view)
        return full(view.runtime, result.shape, OVER_NOTHING[kind], result.dtype)
    if kind in ("any", "all"):
        view, kind = as_type(view, dtypes.boolean), "max" if kind == "any" else "min"
    step = _step(kind, view.layout, axes, bool(keepdims), result)
    return view.runtime.compute(step, (view,))


@lru_cache(maxsize=4096)
def _step(kind: str, operand: Layout, axes: Shape, keepdims: bool, result: Layout) -> Step:
    return make_step(Reduction(kind), (reduced_last(operand, axes, keepdims),), (result,))


def _result_type(kind: str, view: View) -> DType:
    dtype = view.layout.dtype
    if kind in ("any", "all"):
        return dtypes.boolean
    if kind == "mean":
        return as_float(dtype, view.runtime.default_float)
    if kind.startswith("arg"):
        return dtypes.int64
    return total_type(dtype) if kind in ("sum", "prod") else dtype


def reduce_as(kind: str, view: View, axis: Any, keepdims: bool, dtype: Any) -> View:
    """With the operand and the result converted to `dtype`, unless that is None."""
    if dtype is None:
        return reduce(kind, view, axis, keepdims)
    dtype = dtypes.resolve(dtype)
    return as_type(reduce(kind, as_type(view, dtype), axis, keepdims), dtype)
