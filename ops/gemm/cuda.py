"""Lowers a product to the launches of the route that the router picks."""

from attrs import evolve

from cuelist.engine.ir.group import Group
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.gemm import router
from cuelist.ops.gemm.job import Job
from cuelist.ops.gemm.problem import Problem
from cuelist.ops.gemm.routes.tensor_maps import bulk_result, is_plain
from cuelist.ops.normalization.operation import Normalization


def emit_product(
    group: Group, lowering: Lowering, problem: Problem, norm: Normalization | None
) -> None:
    a, b = (min(lowering.reader_count(m.lead.reads[n]) for m in group.members) for n in (0, 1))
    sharers = 1 << a.bit_length() - 1, 1 << b.bit_length() - 1
    problem = evolve(
        problem,
        result_is_plain=all(map(is_plain, group.members)),
        result_suits_tma=all(map(bulk_result, group.members)),
        sharers=sharers,
    )
    route, swaps_ab, reason = router.choose(problem, lowering.target)
    seen = problem.swapped() if swaps_ab else problem
    family = route.family(seen)
    route.emit(Job(group, lowering, seen, norm, splits=route.splits, route=family, reason=reason))
