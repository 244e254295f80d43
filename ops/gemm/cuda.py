"""Lowers a group of products to kernel launches.

It takes the fuser's group, which is one product with its epilogue or several fused horizontally. It
adds to the problem what only the group can tell, asks the router for a route, and has the route
append its launches to the `Lowering`.

For `relu(a @ b.T)` in float32 with M = N = 128 and K = 8192, the router picks "wgmma-x6" with
split-K by 16 on an H100. Two launches come out: `gemm_wgmma_x6` stores 16 partial results, and
`gemm_finish_relu` adds them and applies the epilogue.
"""

from attrs import evolve

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.nest import Nest, Term
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.codegen.expression import expression_of
from cuelist.ops.gemm import router
from cuelist.ops.gemm.emitter import ProductEmitter
from cuelist.ops.gemm.problem import GemmProblem
from cuelist.ops.gemm.routes.tensor_maps import is_only_stored, result_for_tma
from cuelist.ops.normalization.operation import Normalization

ACCESS_INSTRUCTIONS = 8  # the cost of loading or storing one element, its wait included


def emit_product(
    group: Group, lowering: Lowering, problem: GemmProblem, norm: Normalization | None
) -> None:
    """Append the launches of `group`. `norm` is a normalization of A that is fused in front."""
    readers_of_a, readers_of_b = (
        min(lowering.reader_count(member.lead.reads[operand]) for member in group.members)
        for operand in (0, 1)
    )
    problem = evolve(
        problem,
        products=len(group.members),
        result_is_plain=all(map(is_only_stored, group.members)),
        result_suits_tma=all(map(result_for_tma, group.members)),
        fused_instructions=_round_down(_fused_instructions(group.members[0].fused.nest)),
        readers=(_round_down(readers_of_a), _round_down(readers_of_b)),
    )
    route, swaps_ab, reason, microseconds = router.choose(problem, lowering.target)
    oriented = problem.swapped() if swaps_ab else problem
    emitter = ProductEmitter(
        group,
        lowering,
        oriented,
        norm,
        splits=route.splits,
        route=route.family(oriented),
        reason=reason,
        microseconds=microseconds,
    )
    route.emit(emitter)


def _fused_instructions(nest: Nest) -> int:
    """Estimate the epilogue's instructions for each result, not counting its first store."""
    terms = sum(expression_of(node).instructions for node in nest.nodes if isinstance(node, Term))
    return int(terms) + ACCESS_INSTRUCTIONS * (len(nest.loads) + len(nest.stores) - 1)


def _round_down(count: int) -> int:
    """Round down to a power of two, so that similar products share the router's cached answer."""
    return 1 << count.bit_length() >> 1
