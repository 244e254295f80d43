"""The product as an operation."""

from typing import ClassVar

import numpy as np
from attrs import evolve, frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.launch import Frame
from cuelist.engine.layout import Shape
from cuelist.engine.operation import Command, Operation, Role
from cuelist.engine.passes.formula import Group
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.cuda_formula import formula_name
from cuelist.ops.gemm.problem import Problem
from cuelist.ops.host_formula import host_producer
from cuelist.ops.rows import RowFunction

MAX_SIBLINGS = 8
MAX_SIBLING_FLOPS = 1 << 33  # a larger product fills any GPU alone

# BLAS adds along K in float32. Past this length the pieces are added in float64 instead.
HOST_PIECE = 2048


@frozen(cache_hash=True)
class Product(Operation):
    """Reads A as [batch, M, K] and B as [batch, N, K]."""

    role: ClassVar = Role.PRODUCER
    precision: str

    def result_grid(self, command: Command) -> Shape:
        a, b = command.reads[0].layout, command.reads[1].layout
        return (*a.shape[:2], b.shape[1])

    def siblings_per_launch(self, command: Command) -> int:
        problem = Problem(command.reads[0].layout, command.reads[1].layout, self.precision)
        return MAX_SIBLINGS if problem.flops <= MAX_SIBLING_FLOPS else 1

    def lower(self, group: Group, lowering: Lowering) -> None:
        a, b = group.lead.reads[:2]
        problem = Problem(a.layout, b.layout, self.precision, len(group.members))
        if lowering.target.is_cpu:
            name, work = (
                formula_name(group.formula, "gemm_numpy"),
                host_producer(group, self._evaluate),
            )
            reason = "the CPU multiplies through NumPy's BLAS"
            lowering.emit(group, name, work, route="numpy", reason=reason, flops=problem.flops)
            return
        raise NotImplementedError

    def _evaluate(self, command: Command, frame: Frame) -> Array:
        wide = dtypes.arithmetic_type(command.reads[0].layout.dtype)
        a, b = (frame.array(region).astype(wide, copy=False) for region in command.reads[:2])
        k = a.shape[2]
        if k <= 2 * HOST_PIECE or wide == dtypes.float64:
            return np.asarray(a @ b.mT)
        total = np.zeros(self.result_grid(command))
        for start in range(0, k, HOST_PIECE):
            total += a[..., start : start + HOST_PIECE] @ b[..., start : start + HOST_PIECE].mT
        return total
