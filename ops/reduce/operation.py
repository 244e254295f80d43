"""A reduction, as part of a nest or as the root of an expression tree."""

from collections.abc import Sequence
from math import prod
from typing import Any, ClassVar

import numpy as np
from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array, DType
from cuelist.engine.ir.affine import Affine
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.nest import Index, Reduce, Term
from cuelist.engine.ir.operation import Step
from cuelist.engine.layout import Layout, Shape, row_major_strides
from cuelist.engine.passes.fusion.fusible import Point
from cuelist.ops.codegen.combiners import COMBINERS
from cuelist.ops.codegen.nest_operation import NestOperation
from cuelist.ops.codegen.parameters import cuda_type
from cuelist.ops.elementwise.operation import Apply, converted
from cuelist.ops.quick.node import NodeCode
from cuelist.ops.quick.reduction import ReducingNode


@frozen(cache_hash=True)
class Reduction(NestOperation, ReducingNode):
    """It reduces the axes of its operands that come after the result's. A "dot" takes two."""

    reduces: ClassVar = True
    kind: str

    @property
    def name(self) -> str:
        return self.kind

    def define(self, point: Point) -> int:
        _, reads, ((_, result),), *_ = point.command
        source, shape = reads[0].layout.dtype, reads[0].layout.shape[len(result.shape) :]
        index, dtype = point.reduction_index(shape), self._total_type(source)
        axes = tuple([axis for form in index for axis in form.axes])
        arguments = [
            converted(point, point.load(n, index), source, dtype) for n in range(len(reads))
        ]
        if self.kind.startswith("arg"):
            dtype = dtypes.index_type(prod(shape))
            place = Affine.total(0, zip(index, row_major_strides(shape), strict=True))
            arguments.append(point.add(Index(place, dtype)))
        total = point.add(
            Reduce("sum" if self.kind == "mean" else self.kind, axes, dtype, tuple(arguments))
        )
        if self.kind == "mean":
            count = point.add(Index(Affine(prod(shape)), dtypes.int64))
            total = point.add(
                Term(Apply("divide", (dtype,) * 2, (False,) * 2, dtype), dtype, (total, count))
            )
        return converted(point, total, dtype, result.dtype)

    def cuda_state(self, code: NodeCode) -> tuple[str, str]:
        total = cuda_type(self._total_type(code.accesses[0].dtype))
        if self.kind == "mean":
            return f"Sum<{total}>", f"state.result() / {total}(length)"
        place = ", Config::Index" * self.kind.startswith("arg")
        return f"{COMBINERS[self.kind].cuda}<{total}{place}>", "state.result()"

    def cuda_at_point(self, code: NodeCode) -> str:
        total = cuda_type(self._total_type(code.accesses[0].dtype))
        values = [f"cast<{total}>({access.value()})" for access in code.accesses]
        return f"state.take({', '.join(values)}{', place' * self.kind.startswith('arg')});"

    def numpy_on_arrays(
        self, step: Step, operands: Sequence[Array], scalars: Sequence[Any], frame: Frame
    ) -> Array:
        (source, whole, _, _), shape = step.reads[0], step.writes[0].shape
        dtype, axes = self._total_type(source), tuple(range(len(shape), len(whole)))
        values = [operand.astype(dtype, copy=False) for operand in operands]
        if self.kind.startswith("arg"):
            return np.asarray(getattr(values[0].reshape(*shape, -1), self.kind)(-1))
        combiner = COMBINERS["sum" if self.kind == "mean" else self.kind]
        total = np.asarray(combiner.numpy(axes, *values), dtype).reshape(shape)
        return total / dtype.type(prod(whole[len(shape) :])) if self.kind == "mean" else total

    def _total_type(self, dtype: DType) -> DType:
        if dtype in dtypes.INEXACT:
            return dtypes.arithmetic_type(dtype)
        if self.kind == "mean":
            return dtypes.float64
        return dtypes.int64 if self.kind in ("sum", "prod") else dtypes.register_type(dtype)


def reduced_last(layout: Layout, axes: Shape, keepdims: bool) -> Layout:
    """The operand of a `Reduction` over these axes."""
    dtype, shape, strides, offset = layout
    kept, reduced = [], []
    for axis, pair in enumerate(zip(shape, strides, strict=True)):
        if axis not in axes:
            kept.append(pair)
            continue
        if keepdims:
            kept.append((1, 0))
        if pair[0] != 1:
            reduced.append(pair)
    shape, strides = zip(*kept, *reduced, strict=True) if kept or reduced else ((), ())
    return Layout(dtype, shape, strides, offset)
