"""Counting, as part of a nest."""

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.nest import Index
from cuelist.engine.passes.fusion.fusible import Point
from cuelist.ops.codegen.nest_operation import NestOperation


@frozen
class Iota(NestOperation):
    """0, 1, 2, ... as a vector of int64."""

    def define(self, point: Point) -> int:
        return point.add(Index(point.index[0], dtypes.int64))
