"""Counting, as part of a nest or an expression tree."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.nest import Index
from cuelist.engine.ir.operation import Step
from cuelist.engine.layout import Layout
from cuelist.engine.passes.fusion.fusible import Point
from cuelist.ops.codegen.nest_operation import NestOperation
from cuelist.ops.quick.node import NodeCode
from cuelist.ops.quick.pointwise import PointwiseNode


@frozen
class Iota(NestOperation, PointwiseNode):
    """0, 1, 2, ... as a vector of int64."""

    def define(self, point: Point) -> int:
        return point.add(Index(point.index[0], dtypes.int64))

    def accesses(self, step: Step) -> tuple[Sequence[Layout], Sequence[int]]:
        return [step.writes[0]._replace(dtype=dtypes.uint8)], ()

    def cuda_at_point(self, code: NodeCode) -> str:
        return code.accesses[0].position()

    def numpy_on_arrays(
        self, step: Step, operands: Sequence[Array], scalars: Sequence[Any], frame: Frame
    ) -> Array:
        return np.arange(step.writes[0].size)
