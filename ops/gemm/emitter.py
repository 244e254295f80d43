"""Builds the parts of a product's launches that are the same for every route.

A route gives its kernel's file, its own configuration and its grid. The emitter adds the operands,
the sizes and the epilogue, and appends the launch with the regions that it reads and writes. A
product has up to three launches:

1. One that packs or scales the operands, if the route emits it with `emit_call`.
2. The main kernel, from `emit_main`.
3. With split-K, gemm/finish.cu. The main kernel then only stores partial results to scratch memory,
   and this launch adds them and runs the epilogue.
"""

from collections.abc import Mapping, Sequence
from math import prod

from cuelist.engine import dtypes
from cuelist.engine.ir.affine import Access, Affine, address_of
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import KernelCall
from cuelist.engine.ir.nest import BoundNest, Nest, Produced, Store
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import ceil_div, contiguous
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.codegen.epilogue import Epilogue
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.parameters import Struct, Value, divisor
from cuelist.ops.codegen.terms import kernel_name
from cuelist.ops.gemm.problem import GemmProblem
from cuelist.ops.normalization.operation import Normalization

FINISH_THREADS = 128


class ProductEmitter:
    """Emits the launches of one group of products, on the route that the router chose.

    `a` and `b` list the operands of each product in the group. Like `problem`, they are as the
    kernel sees them, so they are exchanged if the route swaps A and B. `route`, `reason` and
    `microseconds` label the launches for `explain()`.
    """

    def __init__(
        self,
        group: Group,
        lowering: Lowering,
        problem: GemmProblem,
        norm: Normalization | None,
        *,
        splits: int,
        route: str,
        reason: str,
        microseconds: float,
    ) -> None:
        self.group, self.lowering, self.problem, self.norm = group, lowering, problem, norm
        self.a = [member.lead.reads[int(problem.swaps_ab)] for member in group.members]
        self.b = [member.lead.reads[int(not problem.swaps_ab)] for member in group.members]
        self._splits, self._route, self._reason = splits, route, reason
        self._microseconds = microseconds  # for all the launches, but charged to the main one
        self._first_launch = len(lowering.launches)
        self._grid = batch, m, n = group.lead.operation.result_grid(group.lead)
        self._epilogues = [member.fused for member in group.members]
        self._codes = list(map(Epilogue, self._epilogues))
        layout = contiguous(dtypes.arithmetic_type(problem.dtype), (batch * splits, m, n))
        self._partials = [lowering.scratch(layout) for _ in group.members] if splits > 1 else []

    @property
    def has_prepared_operands(self) -> bool:
        """Whether a launch has packed or scaled the operands. Ask this before `emit_main`."""
        return len(self.lowering.launches) > self._first_launch

    def emit_main(
        self,
        file: str,
        config: Config,
        parameters: Mapping[str, Value],
        *,
        blocks: int,
        threads: int,
        shared_bytes: int = 0,
        packed: Sequence[Region] = (),
        more_inputs: Sequence[Mapping[str, Value]] = (),
    ) -> None:
        """Emit the main kernel, and the launch that ends split-K if there is one.

        What gemm/problem.cuh expects is added to the route's own `config` and `parameters`.
        `packed` names the prepared operands that the kernel reads. `more_inputs` has further
        members for each product's struct.
        """
        problem = self.problem
        epilogues = [_store_to(region) for region in self._partials] or self._epilogues
        codes = list(map(Epilogue, epilogues)) if self._partials else self._codes
        products: list[Value] = [
            Struct("Product", formula=code.struct, a=input_struct(a), b=input_struct(b), **more)
            for code, a, b, more in zip(
                codes, self.a, self.b, more_inputs or [{}] * len(codes), strict=True
            )
        ]
        sizes = Struct(
            "Sizes",
            batch=divisor(problem.batch),
            m=problem.m,
            n=problem.n,
            k=problem.k,
            splits=divisor(self._splits),
            k_per_split=problem.k_per_split(self._splits),
        )
        common: Config = {
            "Element": problem.dtype,
            "PRODUCTS": problem.products,
            "SWAPS_AB": problem.swaps_ab,
            "WIDTH": _vector_width(codes),
        }
        name = "_".join(
            ["gemm", self._route.replace("-", "_"), *([self.norm.kind] if self.norm else [])]
        )
        call = kernel_call(
            name if self._partials else kernel_name(self.group, name),
            file,
            common | config,
            {"products": products, "sizes": sizes, **parameters},
            blocks=blocks,
            block=threads,
            shared_bytes=shared_bytes,
        )
        operands = [region for member in self.group.members for region in member.lead.reads]
        self.emit_call(
            call,
            [*operands, *packed, *(region for epilogue in epilogues for region in epilogue.reads)],
            [region for epilogue in epilogues for region in epilogue.writes],
            problem.flops,
            self._microseconds,
        )
        if self._partials:
            self._emit_finish()

    def emit_call(
        self,
        call: KernelCall,
        reads: Sequence[Region],
        writes: Sequence[Region],
        flops: int = 0,
        microseconds: float = 0.0,
    ) -> None:
        """Append one launch, labelled with the route and the reason for choosing it."""
        self.lowering.emit(
            self.group,
            call.source.name,
            call,
            reads=reads,
            writes=writes,
            route=self._route,
            reason=self._reason,
            flops=flops,
            microseconds=microseconds,
        )

    def _emit_finish(self) -> None:
        """Emit the launch that adds the partial results of split-K and runs the epilogue."""
        codes, width = self._codes, min(_vector_width(self._codes), 4)
        products: list[Value] = [
            Struct("Product", formula=code.struct, partials=partials)
            for code, partials in zip(codes, self._partials, strict=True)
        ]
        call = kernel_call(
            kernel_name(self.group, "gemm_finish"),
            "gemm/finish.cu",
            {"Sum": self._partials[0].layout.dtype, "WIDTH": width, "PRODUCTS": len(codes)},
            {"products": products, "shape": list(self._grid), "splits": self._splits},
            blocks=len(codes) * ceil_div(prod(self._grid), FINISH_THREADS * width),
            block=FINISH_THREADS,
        )
        self.emit_call(
            call,
            [
                *self._partials,
                *(region for epilogue in self._epilogues for region in epilogue.reads),
            ],
            [region for epilogue in self._epilogues for region in epilogue.writes],
        )


def input_struct(operand: Region, name: str = "Input") -> Struct:
    """Describe an operand of [batch, rows, K] to a kernel, as a pointer and three strides."""
    batch, row, k = operand.layout.strides_in_use
    return Struct(name, data=operand, batch_stride=batch, row_stride=row, k_stride=k)


def _store_to(region: Region) -> BoundNest:
    """Return an epilogue that only stores the kernel's sums in `region`."""
    dtype, shape, *_ = layout = region.layout
    access = Access(0, dtype, address_of(layout, list(map(Affine.along, range(len(shape))))))
    return BoundNest(Nest(shape, (Produced(dtype),), (Store(access, (0,)),)), (region.slot,), ())


def _vector_width(codes: Sequence[Epilogue]) -> int:
    """Return how many neighbouring results all these epilogues can load and store at once."""
    widest = codes[0].vector_width
    return next(w for w in (widest, widest // 2, 1) if all(c.allows_vectors(w) for c in codes))
