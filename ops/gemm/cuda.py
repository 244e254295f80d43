"""One product, or several siblings, on its way to launches. It holds what all routes share."""

from collections.abc import Mapping, Sequence

from attrs import evolve

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.formula import Formula, Group, Produced, Store, Term
from cuelist.engine.ir.launch import KernelCall, Word
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import ceil_div, contiguous
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.codegen.cuda_formula import CudaFormula, formula_name
from cuelist.ops.codegen.kernel_source import kernel_call, kernel_source
from cuelist.ops.elementwise.operation import is_plain_copy
from cuelist.ops.gemm import router
from cuelist.ops.gemm.problem import Problem, input_words
from cuelist.ops.gemm.routes.tensor_maps import copy_axis
from cuelist.ops.rows.record import RowFunction

FINISH_THREADS = 128


class Job:
    """`problem`, `a` and `b` are as the kernel sees them: swapped, if the choice is mirrored."""

    def __init__(
        self, group: Group, lowering: Lowering, problem: Problem, norm: RowFunction | None
    ) -> None:
        self.results = [_plain_result(member) for member in group.members]
        problem = evolve(problem, result_is_plain=all(self.results))
        choice = router.choose(problem, lowering.target)
        self.group, self.lowering, self.norm = group, lowering, norm
        self.problem = problem.mirrored() if choice.is_mirrored else problem
        self.a = [member.lead.reads[int(choice.is_mirrored)] for member in group.members]
        self.b = [member.lead.reads[int(not choice.is_mirrored)] for member in group.members]
        self._choice = choice
        self._family = choice.route.family(self.problem)
        self._grid = (problem.batch, problem.m, problem.n)
        self._sum_type = dtypes.arithmetic_type(problem.dtype)
        self._formulas = [member.formula for member in group.members]
        self._partials: list[Region] = []
        self._codes = [CudaFormula.over_grid(formula, self._grid) for formula in self._formulas]
        if (splits := choice.route.splits) > 1:
            layout = contiguous(self._sum_type, (problem.batch * splits, problem.m, problem.n))
            self._partials = [lowering.scratch(layout) for _ in group.members]

    def emit(self) -> None:
        self._choice.route.emit(self)
        if self._partials:
            self._emit_finish()

    def emit_main(
        self,
        file: str,
        config: Mapping[str, int | DType],
        *,
        blocks: int,
        threads: int,
        shared_bytes: int = 0,
        before: Sequence[Word] = (),
        after: Sequence[Word] = (),
        packed: Sequence[Region] = (),
    ) -> None:
        """The kernel's words are `before`, the siblings and sizes of gemm/problem.cuh, `after`."""
        problem, route = self.problem, self._choice.route
        formulas = [_store_to(region) for region in self._partials] or self._formulas
        codes = (
            [CudaFormula.over_grid(f, f.shape) for f in formulas] if self._partials else self._codes
        )
        words = list(before)
        for code, a, b in zip(codes, self.a, self.b, strict=True):
            words += [*code.words, *input_words(a), *input_words(b)]
        words += [
            problem.batch,
            problem.m,
            problem.n,
            problem.k,
            route.splits,
            route.k_per_split(problem),
        ]
        common: dict[str, int | DType] = {
            "Element": problem.dtype,
            "SIBLINGS": problem.siblings,
            "MIRRORED": self._choice.is_mirrored,
            "WIDTH": _width(codes),
        }
        anchor = [self._family.replace("-", "_"), *([self.norm.kind] if self.norm else [])]
        name = formula_name(formulas[0], "_".join(["gemm", *anchor]))
        source = kernel_source(name, file, {**common, **config}, codes[0].text)
        operands = [region for member in self.group.members for region in member.lead.reads]
        self.emit_call(
            kernel_call(source, blocks, threads, [*words, *after], shared_bytes),
            [*operands, *packed, *(region for formula in formulas for region in formula.reads)],
            [region for formula in formulas for region in formula.writes],
            problem.flops,
        )

    def emit_call(
        self, call: KernelCall, reads: Sequence[Region], writes: Sequence[Region], flops: int = 0
    ) -> None:
        name, reason = call.source.name, self._choice.reason
        self.lowering.emit(
            self.group,
            name,
            call,
            reads=reads,
            writes=writes,
            route=self._family,
            reason=reason,
            flops=flops,
        )

    def _emit_finish(self) -> None:
        codes, (batch, m, n) = self._codes, self._grid
        width = min(_width(codes), 4)
        config: dict[str, int | DType] = {
            "Sum": self._sum_type,
            "WIDTH": width,
            "SIBLINGS": len(codes),
        }
        name = formula_name(self._formulas[0], "gemm_finish")
        source = kernel_source(name, "gemm/finish.cu", config, codes[0].text)
        words = [w for code, p in zip(codes, self._partials, strict=True) for w in (*code.words, p)]
        words += [batch, m, n, self._choice.route.splits]
        blocks = len(codes) * ceil_div(batch * m * n, FINISH_THREADS * width)
        self.emit_call(
            kernel_call(source, blocks, FINISH_THREADS, words),
            [*self._partials, *(region for formula in self._formulas for region in formula.reads)],
            [region for formula in self._formulas for region in formula.writes],
        )


def _plain_result(group: Group) -> Region | None:
    """The result as [batch, M, N], if it is only stored, in whole and aligned lines of 16 bytes."""
    formula, command = group.formula, group.lead
    dtype = command.reads[0].layout.dtype
    only_copies = all(
        isinstance(node, Produced) or (isinstance(node, Term) and is_plain_copy(node))
        for node in formula.nodes
    )
    if not only_copies or len(formula.stores) != 1 or any(n.dtype != dtype for n in formula.nodes):
        return None
    slot, stored = formula.stores[0].region
    layout = stored.reshape(command.operation.result_grid(command))
    if layout is None or copy_axis(layout) != 2 or layout.shape[2] * dtype.itemsize % 16:
        return None
    return Region(slot, layout)


def _store_to(region: Region) -> Formula:
    return Formula(region.layout.shape, (Produced(region.layout.dtype),), (Store(region, 0),))


def _width(codes: Sequence[CudaFormula]) -> int:
    widest = codes[0].vector_width
    return next(w for w in (widest, widest // 2, 1) if all(c.allows_vectors(w) for c in codes))
