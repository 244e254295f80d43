"""Lowers a product to the launches of the route that the router picks."""

from attrs import evolve

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.nest import Nest, Term
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.codegen.expression import expression_of
from cuelist.ops.gemm import router
from cuelist.ops.gemm.job import Job
from cuelist.ops.gemm.problem import Problem
from cuelist.ops.gemm.routes.tensor_maps import bulk_result, is_plain
from cuelist.ops.normalization.operation import Normalization

ACCESS_INSTRUCTIONS = 8  # what a load or store of one element costs, with its wait


def emit_product(
    group: Group, lowering: Lowering, problem: Problem, norm: Normalization | None
) -> None:
    a, b = (min(lowering.reader_count(m.lead.reads[n]) for m in group.members) for n in (0, 1))
    problem = evolve(
        problem,
        products=len(group.members),
        result_is_plain=all(map(is_plain, group.members)),
        result_suits_tma=all(map(bulk_result, group.members)),
        fused_instructions=_coarse(_fused_instructions(group.members[0].fused.nest)),
        sharers=(_coarse(a), _coarse(b)),
    )
    route, swaps_ab, reason, microseconds = router.choose(problem, lowering.target)
    seen = problem.swapped() if swaps_ab else problem
    job = Job(
        group,
        lowering,
        seen,
        norm,
        splits=route.splits,
        route=route.family(seen),
        reason=reason,
        microseconds=microseconds,
    )
    route.emit(job)


def _fused_instructions(nest: Nest) -> int:
    """Beyond the one store that every product has."""
    terms = sum(expression_of(node).instructions for node in nest.nodes if isinstance(node, Term))
    return int(terms) + ACCESS_INSTRUCTIONS * (len(nest.loads) + len(nest.stores) - 1)


def _coarse(count: int) -> int:
    """Rounded down to a power of two, so that similar products share the router's answer."""
    return 1 << count.bit_length() >> 1
