"""The product as an operation."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from attrs import evolve, frozen

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.operation import Command, Region, Role
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, Shape
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.codegen.numpy_nest import with_epilogue
from cuelist.ops.codegen.terms import kernel_name
from cuelist.ops.gemm import meaning
from cuelist.ops.gemm.nest_shapes import suits_a_nest
from cuelist.ops.gemm.problem import MAX_NORM_BYTES, K, Problem, has_vectors
from cuelist.ops.normalization.operation import Normalization
from cuelist.ops.reduce.operation import Reduction

MAX_FUSED_PRODUCTS = 8
MAX_FUSED_FLOPS = 1 << 33  # a larger product fills any GPU alone

# Every team of a GEMV repeats a fused norm. For more columns, a launch of its own is cheaper.
MAX_COLUMNS_WITH_NORM = 16384
MAX_K_IN_HALVES = 32768  # a longer sum may need split-K


@frozen(cache_hash=True)
class Product(Primitive):
    """Reads A as [batch, M, K] and B as [batch, N, K]; then the parameters of a norm of A."""

    role: ClassVar = Role.TAKES_EPILOGUE
    precision: str
    norm: Normalization | None = None
    pairs_halves: bool = False

    @property
    def name(self) -> str:
        return "a product"

    def result_grid(self, command: Command) -> Shape:
        a, b = command.reads[0].layout, command.reads[1].layout
        return (*a.shape[:2], b.shape[1] >> self.pairs_halves)

    def horizontal_fusion_limit(self, command: Command) -> int:
        is_small = self._problem(command).flops <= MAX_FUSED_FLOPS
        return MAX_FUSED_PRODUCTS if is_small else 1

    def absorb(self, command: Command, feeder: Command) -> Command | None:
        """A product of one row takes in the norm that makes that row."""
        norm, (a, b, *_) = feeder.operation, command.reads
        if self.norm or not isinstance(norm, Normalization) or norm.kind == "softmax":
            return None
        (row, *parameters), normed, (batch, n, k) = feeder.reads, feeder.writes[0], b.layout.shape
        if (
            (row.layout.size, row.layout.shape[-1]) != (k, k)
            or a.layout.squeeze() != normed.layout.squeeze()
            or (batch, a.layout.shape[1]) != (1, 1)
            or n > MAX_COLUMNS_WITH_NORM
            or row.layout.nbytes > MAX_NORM_BYTES
            or row.layout.nbytes % 16
            or not has_vectors(b.layout, K)
            or any(layout.offset % 16 or not layout.is_contiguous for _, layout in feeder.reads)
        ):
            return None
        reads = (Region(row.slot, a.layout._replace(offset=row.layout.offset)), b, *parameters)
        merged = evolve(self, norm=norm)
        return command._replace(operation=merged, reads=reads, first_scalar=feeder.first_scalar)

    def in_halves(self, command: Command) -> Command | None:
        problem, (slot, result) = self._problem(command), command.writes[0]
        if (
            (problem.batch, problem.m, problem.n % 2) != (1, 1, 0)
            or problem.k > MAX_K_IN_HALVES
            or not has_vectors(problem.b, K)
            or not result.is_contiguous
        ):
            return None
        half = Region(slot, result._replace(shape=(problem.n // 2,), strides=(1,)))
        return command._replace(operation=evolve(self, pairs_halves=True), writes=(half,))

    def decompose(
        self, command: Command, target: Target, scratch: Callable[[Layout], Region]
    ) -> list[Command]:
        if self.norm or not suits_a_nest(self._problem(command), target):
            return [command]
        (a, b), (slot, result) = command.reads, command.writes[0]
        batch, m, n = grid = self.result_grid(command)
        shape, on_grid = (batch, m, n, a.layout.shape[K]), result.reshape(grid)
        assert on_grid is not None
        reads = tuple(
            [
                Region(x.slot, x.layout.insert_axis(axis).broadcast(shape))
                for x, axis in ((a, 2), (b, 1))
            ]
        )
        return [
            command._replace(
                operation=Reduction("dot"), reads=reads, writes=(Region(slot, on_grid),)
            )
        ]

    def in_numpy(self, group: Group) -> HostLaunch:
        name = kernel_name(group, "gemm_numpy", *([self.norm.kind] if self.norm else []))
        run = with_epilogue(group, partial(meaning.multiply, self.norm))
        flops = self._problem(group.lead).flops * len(group.members)
        return HostLaunch(name, run, flops, "numpy", "the CPU multiplies through NumPy's BLAS")

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        from cuelist.ops.gemm.cuda import emit_product  # late, to keep our import quick

        problem = evolve(self._problem(group.lead), products=len(group.members))
        emit_product(group, lowering, problem, self.norm)

    def _problem(self, command: Command) -> Problem:
        # Only the alignment of an address matters to a route.
        a, b = (layout._replace(offset=layout.offset % 16) for _, layout in command.reads[:2])
        return Problem(
            a, b, self.precision, has_norm=bool(self.norm), pairs_halves=self.pairs_halves
        )
