"""Lowers attention to kernel launches: picks a route by fixed rules, and has it emit them.

Unlike products, the families of routes are not compared by estimated times. Few queries take
"decode". Others take the tensor cores if the type and the size of a head allow, and otherwise
"fma".
"""

import re
from collections.abc import Iterator

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.target import Target
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.attention.emitter import AttentionEmitter, AttentionRoute
from cuelist.ops.attention.problem import AttentionProblem
from cuelist.ops.attention.routes import decode, fma, tensor_cores

FEW_QUERIES = 8


def emit_attention(group: Group, lowering: Lowering, problem: AttentionProblem) -> None:
    route = choose(problem, lowering.target)
    route.emit(AttentionEmitter(group, lowering, problem, route))


def choose(problem: AttentionProblem, target: Target) -> AttentionRoute:
    """Return the first candidate whose name matches `target.forced_route`, or else the first."""
    routes = list(candidates(problem, target))
    names = (f"{route.family(problem)} {route.description()}" for route in routes)
    forced = (
        r for r, name in zip(routes, names, strict=True) if re.match(target.forced_route, name)
    )
    return next(forced, routes[0])


def candidates(problem: AttentionProblem, target: Target) -> Iterator[AttentionRoute]:
    """Yield the legal routes, best first.

    "decode" comes first for few queries, since only it can spread one query's keys over many SMs.
    It also comes last, since only it fits heads of any size.
    """
    leaves_sms_idle = problem.queries <= FEW_QUERIES and 2 * problem.total_heads < target.sm_count
    if problem.queries == 1 or leaves_sms_idle:
        yield from decode.candidates(problem, target)
    yield from tensor_cores.candidates(problem, target)
    yield from fma.candidates(problem, target)
    yield from decode.candidates(problem, target)
