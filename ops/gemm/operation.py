"""The recorded product, and its answers to the planners' questions.

The quick planner asks for a generic kernel (`generic_call`). The full planner first offers
rewrites: a product may become a plain reduction (`decompose`), take in the norm before it
(`absorb`), or pair the halves of its result (`in_halves`). Then it lowers the product, with its
epilogue, to NumPy (`in_numpy`) or to kernels (`lower_to_cuda`).
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from attrs import evolve, frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.chain import Call, Tree
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.operation import Command, OperandCopy, Region, Role, Step
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, Shape
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.engine.passes.quick.planner import Generic
from cuelist.ops.codegen.numpy_nest import with_epilogue
from cuelist.ops.codegen.terms import kernel_name
from cuelist.ops.gemm import meaning
from cuelist.ops.gemm.columns import columns_of
from cuelist.ops.gemm.nest_shapes import suits_a_nest
from cuelist.ops.gemm.padding import padded_copies
from cuelist.ops.gemm.problem import MAX_NORM_BYTES, ROWS, GemmProblem, K, has_vectors
from cuelist.ops.normalization.operation import Normalization
from cuelist.ops.quick.on_cpu import host_call
from cuelist.ops.quick.product import product_call
from cuelist.ops.reduce.operation import Reduction

MAX_FUSED_PRODUCTS = 8
MAX_FUSED_FLOPS = 1 << 33  # a larger product fills any GPU alone

# In a GEMV, every group of threads that shares a tile computes a fused norm again. With more
# columns than this, a separate launch for the norm is cheaper.
MAX_COLUMNS_WITH_NORM = 16384
MAX_K_IN_HALVES = 32768  # a longer K may need split-K, which cannot pair halves

# From this many results on, a second launch costs little beside the work of an epilogue.
MANY_RESULTS = 1 << 22

# A thin product of up to so many multiply-adds takes about 10 microseconds as a plain reduction.
MAX_GENERIC_DOT_TERMS = 1 << 23
DOT = Reduction("dot")


@frozen(cache_hash=True)
class Product(Primitive, Generic):
    """A batch of A @ B.T. It reads A as [batch, M, K] and B as [batch, N, K].

    With `norm`, A's one row is normalized first, and the norm's weight and bias follow B among the
    operands. With `pairs_halves`, the epilogue gets column j together with column j + N / 2.
    """

    role: ClassVar = Role.TAKES_EPILOGUE
    is_pure: ClassVar = True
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
        a, b = command.reads[0].layout, command.reads[1].layout
        is_small = 2 * a.size * b.shape[1] <= MAX_FUSED_FLOPS
        return MAX_FUSED_PRODUCTS if is_small else 1

    def cut_like(self, group: Group, other: Group) -> Sequence[Group]:
        a, b, narrow = (x.layout for x in (*group.lead.reads[:2], other.lead.reads[1]))
        count, rest = divmod(b.shape[ROWS], narrow.shape[ROWS])
        if (
            a.shape[:2] != (1, 1)
            or self.pairs_halves
            or b.strides[ROWS:] != narrow.strides[ROWS:]
            or rest
            or not 1 < count <= MAX_FUSED_PRODUCTS - 2  # that leaves room for keys and values
        ):
            return ()
        return [columns_of(group, number * narrow.shape[ROWS], other) for number in range(count)]

    def has_costly_epilogue(self, command: Command, target: Target) -> bool:
        """On Hopper, the tensor cores wait while a few warps run a 16-bit product's epilogue."""
        is_half = command.reads[0].layout.dtype in dtypes.HALF_FLOATS
        return target.capability == 90 and is_half and command.writes[0].layout.size >= MANY_RESULTS

    def absorb(self, command: Command, feeder: Command) -> Command | None:
        """Fuse the layer norm or RMS norm `feeder` into a product of one row, or return None.

        Only the GEMV kernel can do this. It holds the whole row in registers, and loads everything
        in aligned vectors.
        """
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

    def operand_copies(self, command: Command, target: Target) -> Sequence[OperandCopy]:
        return padded_copies(command.reads[0].layout, command.reads[1].layout, target)

    def in_halves(self, command: Command) -> Command | None:
        """Return a product whose epilogue gets both halves of the result at once, or None.

        That lets `silu(y[:n]) * y[n:]` fuse into the GEMV that computes `y`.
        """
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
        """Rewrite the product as a reduction over K, if its shape suits a loop nest."""
        if self.norm or not suits_a_nest(self._problem(command), target):
            return [command]
        (a, b), (slot, result) = command.reads, command.writes[0]
        left, right = _over_all_terms(a.layout, b.layout)
        reads = Region(a.slot, left), Region(b.slot, right)
        writes = (Region(slot, _on_grid(result, a.layout, b.layout)),)
        return [command._replace(operation=DOT, reads=reads, writes=writes)]

    def generic_call(self, tree: Tree, target: Target) -> Call | None:
        """Return the quick planner's call, or None if the product needs the full planner."""
        (a, b), (result,) = tree[0].reads, tree[0].writes
        if target.forced_route:
            return None
        on_grid = _on_grid(result, a, b)
        if target.is_cpu:
            return host_call(tree, 3, partial(meaning.multiply_into, a, b, on_grid))
        call = product_call(tree, a, b, on_grid, target)
        if call is None and on_grid.size * a.shape[K] <= MAX_GENERIC_DOT_TERMS:
            step = Step(DOT, _over_all_terms(a, b), (on_grid,), 0)
            return DOT.generic_call((step, None, None), target)
        return call

    def in_numpy(self, group: Group) -> HostLaunch:
        name = kernel_name(group, "gemm_numpy", *([self.norm.kind] if self.norm else []))
        run = with_epilogue(group, partial(meaning.multiply, self.norm))
        flops = self._problem(group.lead).flops * len(group.members)
        return HostLaunch(name, run, flops, "numpy", "the CPU multiplies through NumPy's BLAS")

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        from cuelist.ops.gemm.cuda import emit_product  # late, to keep our import quick

        emit_product(group, lowering, self._problem(group.lead), self.norm)

    def _problem(self, command: Command) -> GemmProblem:
        # Only the alignment of an address matters to a route.
        a, b = [x.shifted(x.offset % 16 - x.offset) for _, x in command.reads[:2]]
        return GemmProblem(
            a, b, self.precision, has_norm=bool(self.norm), pairs_halves=self.pairs_halves
        )


def _on_grid(result: Layout, a: Layout, b: Layout) -> Layout:
    """Reshape the result to [batch, M, N]."""
    on_grid = result.reshape((*a.shape[:2], b.shape[1]))
    assert on_grid is not None
    return on_grid


def _over_all_terms(a: Layout, b: Layout) -> tuple[Layout, Layout]:
    """Broadcast both operands to [batch, M, N, K], which has a point for each multiply-add."""
    shape = (*a.shape[:2], *b.shape[1:])
    return a.insert_axis(2).broadcast(shape), b.insert_axis(1).broadcast(shape)
