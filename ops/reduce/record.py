"""Reductions. Element-wise work that feeds one runs inside its kernel."""

from math import prod
from typing import Any, ClassVar

import numpy as np
from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array, DType
from cuelist.engine.errors import ShapeError
from cuelist.engine.ir.formula import Group
from cuelist.engine.ir.launch import Frame, HostCall
from cuelist.engine.ir.operation import Operation, Role, make_step
from cuelist.engine.layout import contiguous
from cuelist.engine.passes.lowering import Lowering
from cuelist.engine.runtime.storage import View
from cuelist.ops.checks import check_axes, check_axis
from cuelist.ops.codegen.cuda_formula import formula_name
from cuelist.ops.codegen.numpy_formula import HostFormula
from cuelist.ops.elementwise.record import as_type, full
from cuelist.ops.promotion import as_float

OVER_NOTHING = {"sum": 0, "mean": float("nan"), "any": False, "all": True}


def reduce(kind: str, view: View, axis: Any, keepdims: bool) -> View:
    shape, rank = view.layout.shape, len(view.layout.shape)
    if axis is None:
        axes = tuple(range(rank))
    else:
        axes = (check_axis(axis, rank),) if kind.startswith("arg") else check_axes(axis, rank)
    kept = [1 if n in axes else e for n, e in enumerate(shape) if keepdims or n not in axes]
    result = contiguous(_result_type(kind, view.layout.dtype), tuple(kept))
    if any(shape[n] == 0 for n in axes):
        if kind not in OVER_NOTHING:
            raise ShapeError(f"{kind} has no value over an empty axis; the shape is {shape}.")
        view.runtime.require_values(view)
        return full(view.runtime, result.shape, OVER_NOTHING[kind], result.dtype)
    if kind in ("any", "all"):
        view, kind = as_type(view, dtypes.boolean), "max" if kind == "any" else "min"
    is_reduced = tuple([n in axes for n, extent in enumerate(shape) if extent != 1])
    step = make_step(Reduce(kind, is_reduced), (view.layout,), (result,))
    return view.runtime.compute(step, (view,))


def _result_type(kind: str, dtype: DType) -> DType:
    if kind in ("any", "all"):
        return dtypes.boolean
    if kind == "mean":
        return as_float(dtype)
    counts = kind.startswith("arg") or (kind == "sum" and dtype not in dtypes.FLOATS)
    return dtypes.int64 if counts else dtype


@frozen
class Reduce(Operation):
    """`is_reduced` has an entry for each axis whose size is not 1."""

    role: ClassVar = Role.CONSUMER
    kind: str
    is_reduced: tuple[bool, ...]

    def lower(self, group: Group, lowering: Lowering) -> None:
        name = formula_name(group.formula, "reduce", self.kind)
        if not lowering.target.is_cpu:
            from cuelist.ops.reduce.cuda import emit_reduction  # late, as only a GPU needs it

            emit_reduction(group, lowering, name, self.kind, self.is_reduced)
            return
        formula, result = HostFormula(group.formula), group.lead.writes[0]

        def run(frame: Frame) -> None:
            def consume(values: Array) -> None:
                frame.array(result)[...] = np.reshape(self._evaluate(values), result.layout.shape)

            formula.run(frame, consume=consume)

        lowering.emit(group, name, HostCall(run), flops=prod(group.formula.shape))

    def _evaluate(self, values: Array) -> Any:
        axes = tuple([axis for axis, is_reduced in enumerate(self.is_reduced) if is_reduced])
        values = values.astype(dtypes.arithmetic_type(values.dtype), copy=False)
        if self.kind in ("sum", "mean"):
            # NumPy adds rows one after another, which in float32 would lose more than the GPU does.
            wide = np.float64 if self.kind == "mean" or values.dtype.kind == "f" else np.int64
            return getattr(np, self.kind)(values, axes, wide)
        if self.kind in ("max", "min"):
            return getattr(np, self.kind)(values, axes)
        if not axes:
            return np.zeros(values.shape, np.int64)
        return getattr(np, self.kind)(values, axes[0] if len(axes) == 1 else None)
