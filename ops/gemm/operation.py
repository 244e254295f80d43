"""The product as an operation."""

from typing import ClassVar

import numpy as np
from attrs import evolve, frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.ir.formula import Group
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Command, Operation, Region, Role
from cuelist.engine.layout import Shape
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.codegen.cuda_formula import formula_name
from cuelist.ops.codegen.numpy_formula import host_producer
from cuelist.ops.gemm.problem import MAX_NORM_BYTES, K, Problem, has_vectors
from cuelist.ops.rows.record import RowFunction

MAX_SIBLINGS = 8
MAX_SIBLING_FLOPS = 1 << 33  # a larger product fills any GPU alone

# Every team of a GEMV repeats a fused norm. For more columns, a launch of its own is cheaper.
MAX_COLUMNS_WITH_NORM = 16384

# BLAS adds along K in float32. Past this length the pieces are added in float64 instead.
HOST_PIECE = 2048


@frozen(cache_hash=True)
class Product(Operation):
    """Reads A as [batch, M, K] and B as [batch, N, K]; then the parameters of a norm of A."""

    role: ClassVar = Role.PRODUCER
    precision: str
    norm: RowFunction | None = None

    def result_grid(self, command: Command) -> Shape:
        a, b = command.reads[0].layout, command.reads[1].layout
        return (*a.shape[:2], b.shape[1])

    def siblings_per_launch(self, command: Command) -> int:
        is_small = self._problem(command).flops <= MAX_SIBLING_FLOPS
        return MAX_SIBLINGS if is_small and not self.norm else 1

    def absorb(self, command: Command, feeder: Command) -> Command | None:
        """A product of one row takes in the norm that makes that row."""
        norm, (a, b, *_) = feeder.operation, command.reads
        if self.norm or not isinstance(norm, RowFunction) or norm.kind == "softmax":
            return None
        (row, *parameters), normed, (batch, n, k) = feeder.reads, feeder.writes[0], b.layout.shape
        if (
            row.layout.shape != (1, k)
            or (a.slot, a.layout.squeeze()) != (normed.slot, normed.layout.squeeze())
            or (batch, a.layout.shape[1]) != (1, 1)
            or n > MAX_COLUMNS_WITH_NORM
            or row.layout.nbytes > MAX_NORM_BYTES
            or row.layout.nbytes % 16
            or not has_vectors(b.layout, K)
            or any(region.layout.offset % 16 for region in feeder.reads)
        ):
            return None
        reads = (Region(row.slot, row.layout.insert_axis(0)), b, *parameters)
        merged = evolve(self, norm=norm)
        return command._replace(operation=merged, reads=reads, first_scalar=feeder.first_scalar)

    def lower(self, group: Group, lowering: Lowering) -> None:
        problem = evolve(self._problem(group.lead), siblings=len(group.members))
        if not lowering.target.is_cpu:
            from cuelist.ops.gemm.cuda import Job  # late, to keep our import quick

            Job(group, lowering, problem, self.norm).emit()
            return
        name = formula_name(group.formula, "gemm_numpy", *([self.norm.kind] if self.norm else []))
        work = host_producer(group, self._evaluate)
        reason = "the CPU multiplies through NumPy's BLAS"
        lowering.emit(group, name, work, route="numpy", reason=reason, flops=problem.flops)

    def _problem(self, command: Command) -> Problem:
        # Only the alignment of an address matters to a route.
        a, b = (layout._replace(offset=layout.offset % 16) for _, layout in command.reads[:2])
        return Problem(a, b, self.precision, has_norm=self.norm is not None)

    def _evaluate(self, command: Command, frame: Frame) -> Array:
        left, right, *parameters = command.reads
        a, dtype = frame.array(left), left.layout.dtype
        if self.norm:
            row = Region(left.slot, left.layout.select_axes([1, K]))
            normed = self.norm.evaluate(command._replace(reads=(row, *parameters)), frame)
            a = normed.astype(dtype)[None]
        wide = dtypes.arithmetic_type(dtype)
        a, b = a.astype(wide, copy=False), frame.array(right).astype(wide, copy=False)
        k = a.shape[K]
        if k <= 2 * HOST_PIECE or wide == dtypes.float64:
            return np.asarray(a @ b.mT)
        total = np.zeros(self.result_grid(command))
        for start in range(0, k, HOST_PIECE):
            total += a[..., start : start + HOST_PIECE] @ b[..., start : start + HOST_PIECE].mT
        return total
